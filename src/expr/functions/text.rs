//! Measuring, cutting, padding and recasing strings.

use std::sync::LazyLock;

use super::prelude::*;
use crate::expr::joined::Joined;
use crate::expr::operators::concatenation;
use crate::value::short::{WIDTH, character_offset, length, places};

/// The most characters that a String port holds.
pub const LONGEST: i64 = 104_857_600;

/// Stops a value that grows from call to call before it takes all the memory.
#[inline(always)]
pub fn within_limit(bytes: usize) -> Result<(), Box<RowError>> {
    if bytes as i64 <= LONGEST { Ok(()) } else { Err(RowError::skip("a value would be longer than 100 MiB")) }
}

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "SUBSTR",
        parameters: "text, start [, length]",
        doc: "Part of the text. Positions count from 1, and a negative `start` from the end. Nothing left is `''`.",
        examples: &[
            ("SUBSTR('harbour', 4, 3)", "'bou'"),
            ("SUBSTR('smörgås', -3)", "'gås'"),
            ("SUBSTR('oak', -9, 2)", "'oa'"),
        ],
        bind: |site| site.takes(&[Text, Whole])?.or(2, Value::Integer(i64::MAX)).strict(Type::String, substr),
    },
    Function {
        name: "INSTR",
        parameters: "text, search [, start, occurrence, comparison]",
        doc: "The position of an occurrence of `search`, or 0. A negative `start` counts from the end and searches \
              leftwards. An `occurrence` below 1 fails the session. Comparison is always binary.",
        examples: &[
            ("INSTR('banana', 'ana', 1, 2)", "4"),
            ("INSTR('å.b.c', '.', -1)", "4"),
            ("INSTR('kiwi', '')", "0"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Text, Text, Whole])?.or(2, Value::Integer(1)).or(3, Value::Integer(1));
            site.arguments.truncate(4);
            let is_safe = site.constant(3).is_some_and(|occurrence| occurrence.get().integer() > 0);
            site.fallible_if(!is_safe).strict(Type::Integer, instr)
        },
    },
    Function {
        name: "LTRIM",
        parameters: "text [, set]",
        doc: "Removes leading characters that are in `set`: by default the space and, in Unicode mode, U+3000.",
        examples: &[("LTRIM('  pier ')", "'pier '"), ("LTRIM('0-070', '-0')", "'70'")],
        bind: trim::<true>,
    },
    Function {
        name: "RTRIM",
        parameters: "text [, set]",
        doc: "As `LTRIM`, at the end of the text.",
        examples: &[("RTRIM(' pier ' || CHR(12288))", "' pier'"), ("RTRIM('café!é', 'é!')", "'caf'")],
        bind: trim::<false>,
    },
    Function {
        name: "LPAD",
        parameters: "text, length [, pad]",
        doc: "Fills the text on the left to `length` characters. A longer text keeps its first `length`, and a \
              negative `length` gives NULL.",
        examples: &[("LPAD(83, 5, 0)", "'00083'"), ("LPAD('x', 4, '-=')", "'-=-x'"), ("LPAD('harbour', 4)", "'harb'")],
        bind: padding::<true>,
    },
    Function {
        name: "RPAD",
        parameters: "text, length [, pad]",
        doc: "As `LPAD`, filling on the right.",
        examples: &[("RPAD('øl', 4)", "'øl  '"), ("RPAD('x', 4, '')", "'x'")],
        bind: padding::<false>,
    },
    Function {
        name: "CONCAT",
        parameters: "first, second",
        doc: "The same as `first || second`: a NULL is skipped, unless both are NULL.",
        examples: &[("CONCAT('bay ', 12)", "'bay 12'"), ("CONCAT(NULL, 'bay')", "'bay'")],
        bind: concatenation,
    },
    Function {
        name: "LENGTH",
        parameters: "text",
        doc: "The number of characters, blanks included.",
        examples: &[("LENGTH('señor ')", "6")],
        bind: |site| {
            site.takes(&[Text])?.strict(Type::Integer, |[text], _| Ok(Value::Integer(length(text.text()) as i64)))
        },
    },
    Function {
        name: "UPPER",
        parameters: "text",
        doc: "The text in upper case. A letter with no single capital stays as it is.",
        examples: &[("UPPER('straße à')", "'STRAßE À'"), ("UPPER('dock 4b')", "'DOCK 4B'")],
        bind: recase::<true>,
    },
    Function {
        name: "LOWER",
        parameters: "text",
        doc: "The text in lower case.",
        examples: &[("LOWER('ÅS')", "'ås'"), ("LOWER('DOCK 4B')", "'dock 4b'")],
        bind: recase::<false>,
    },
    Function {
        name: "INITCAP",
        parameters: "text",
        doc: "Puts the first character of each run of letters and digits in upper case, and the rest in lower.",
        examples: &[("INITCAP('anne-élise 2ND')", "'Anne-Élise 2nd'")],
        bind: |site| {
            let is_ascii = site.language.is_ascii();
            site.takes(&[Text])?.strict(Type::String, move |[text], context| {
                let mut in_word = false;
                let characters = text.text().chars().map(|character| {
                    let recased = if in_word {
                        in_case::<false>(character, is_ascii)
                    } else {
                        in_case::<true>(character, is_ascii)
                    };
                    in_word = if is_ascii { character.is_ascii_alphanumeric() } else { character.is_alphanumeric() };
                    recased
                });
                context.collected(text.text().len(), characters)
            })
        },
    },
    Function {
        name: "REVERSE",
        parameters: "text",
        doc: "The characters in the opposite order.",
        examples: &[("REVERSE('año')", "'oña'")],
        bind: |site| {
            site.takes(&[Text])?
                .strict(Type::String, |[text], context| context.collected(text.text().len(), text.text().chars().rev()))
        },
    },
    Function {
        name: "CHRCODE",
        parameters: "text",
        doc: "The code of the first character, or 0 for `''`.",
        examples: &[("CHRCODE('€5')", "8364"), ("CHRCODE('')", "0")],
        bind: first_code,
    },
    Function {
        name: "ASCII",
        parameters: "text",
        doc: "The same as `CHRCODE`.",
        examples: &[("ASCII('Zinc')", "90")],
        bind: first_code,
    },
    Function {
        name: "CHR",
        parameters: "code",
        doc: "The character with this code; in ASCII mode, the byte. A code that is no character is a row error.",
        examples: &[("CHR(8364)", "'€'"), ("CHR(-1)", "error")],
        bind: |site| {
            let is_ascii = site.language.is_ascii();
            let character = move |code: &Value<'_>| {
                char::from_u32(u32::try_from(if is_ascii { code.integer() & 0xFF } else { code.integer() }).ok()?)
            };
            let site = site.takes(&[Whole])?;
            let is_safe = is_ascii || site.constant(0).is_some_and(|code| character(&code.get()).is_some());
            site.fallible_if(!is_safe).strict(Type::String, move |[code], context| {
                let character =
                    character(code).ok_or_else(|| RowError::skip("CHR was given a code that is no character"))?;
                context.collected(character.len_utf8(), std::iter::once(character))
            })
        },
    },
];

/// How many characters precede `position`, which counts from 1 or, if negative, from the end.
#[inline]
fn characters_before(text: &str, position: i64) -> i64 {
    if position < 0 { length(text) as i64 + position } else { (position - 1).max(0) }
}

#[inline(always)]
fn substr<'a>([text, start, count]: [&Value<'a>; 3], _: &Context<'a>) -> Outcome<'a> {
    let text = text.text();
    let rest = &text[character_offset(text, characters_before(text, start.integer()).max(0) as usize)..];
    Ok(Value::String(&rest[..character_offset(rest, count.integer().max(0) as usize)]))
}

#[inline(always)]
fn instr<'a>([text, search, start, occurrence]: [&Value<'a>; 4], _: &Context<'a>) -> Outcome<'a> {
    if occurrence.integer() < 1 {
        return Err(RowError::abort("the occurrence of INSTR must be 1 or more"));
    }
    let (text, search, skipped) = (text.text(), search.bytes(), occurrence.integer() as usize - 1);
    let (Some((&first, others)), Ok(before)) =
        (search.split_first(), usize::try_from(characters_before(text, start.integer())))
    else {
        return Ok(Value::Integer(0));
    };
    let (bytes, from) = (text.as_bytes(), character_offset(text, before));
    let matches = |&at: &usize| others.is_empty() || bytes[at + 1..].starts_with(others);
    let found = match start.integer() {
        0.. if bytes.len() - from <= WIDTH => {
            let (mut bits, mut skipped) = (places(&bytes[from..], [first]), skipped);
            loop {
                let Some(at) = (bits != 0).then(|| from + bits.trailing_zeros() as usize) else { break None };
                bits &= bits - 1;
                match (matches(&at), skipped) {
                    (true, 0) => break Some(at),
                    (found, _) => skipped -= usize::from(found),
                }
            }
        }
        0.. => memchr::memchr_iter(first, &bytes[from..]).map(|at| from + at).filter(matches).nth(skipped),
        _ => memchr::memrchr_iter(first, &bytes[..=from]).filter(matches).nth(skipped),
    };
    Ok(Value::Integer(found.map_or(0, |at| length(&text[..at]) as i64 + 1)))
}

#[inline(always)]
fn strip<'a, const LEFT: bool>(text: &'a str, is_stripped: impl Fn(char) -> bool) -> Outcome<'a> {
    Ok(Value::String(if LEFT { text.trim_start_matches(is_stripped) } else { text.trim_end_matches(is_stripped) }))
}

fn trim<const LEFT: bool>(site: Site) -> Checked<Expr> {
    let mut site = site.takes(&[Text])?;
    if site.arguments.len() == 1 {
        return site
            .strict(Type::String, |[text], _| strip::<LEFT>(text.text(), |each| each == ' ' || each == '\u{3000}'));
    }
    let Some(set) = site.constant(1).filter(|set| set.get().text().is_ascii()) else {
        return site
            .strict(Type::String, |[text, set], _| strip::<LEFT>(text.text(), |each| set.text().contains(each)));
    };
    let members = set.get().bytes().iter().fold(0_u128, |members, byte| members | 1 << byte);
    site.build_in(1);
    site.strict(Type::String, move |[text], _| {
        strip::<LEFT>(text.text(), |each| each.is_ascii() && members >> each as u8 & 1 == 1)
    })
}

fn padding<const LEFT: bool>(site: Site) -> Checked<Expr> {
    let site = site.takes(&[Text, Whole, Text])?.or(2, Value::String(" "));
    let is_safe = site.constant(1).is_some_and(|width| width.get().integer() <= LONGEST);
    site.fallible_if(!is_safe).strict(Type::String, pad::<LEFT>)
}

#[inline]
fn pad<'a, const LEFT: bool>([text, width, pad]: [&Value<'a>; 3], context: &Context<'a>) -> Outcome<'a> {
    let (text, pad) = (text.text(), pad.text());
    let width = match width.integer() {
        ..0 => return Ok(Value::Null),
        width @ ..=LONGEST => width as usize,
        _ => return Err(RowError::skip("the padded string would be longer than a port can hold")),
    };
    let missing = width.saturating_sub(length(text));
    if missing == 0 || pad.is_empty() {
        return Ok(Value::String(&text[..character_offset(text, width)]));
    }
    let (mut padded, each) = (Joined::new(text.len() + missing, context.arena), length(pad));
    if !LEFT {
        padded.push(text);
    }
    match pad.chars().next() {
        Some(only) if each == 1 => padded.repeat(only, missing),
        _ => {
            (0..missing / each).for_each(|_| padded.push(pad));
            padded.push(&pad[..character_offset(pad, missing % each)]);
        }
    }
    if LEFT {
        padded.push(text);
    }
    Ok(padded.finish())
}

/// A letter with no single counterpart stays as it is.
fn counterpart<const UPPER: bool>(character: char) -> char {
    fn only(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
        if characters.len() == 1 { characters.next() } else { None }
    }
    if UPPER { only(character.to_uppercase()) } else { only(character.to_lowercase()) }.unwrap_or(character)
}

/// In ASCII mode only A to Z have a case.
#[inline(always)]
pub fn in_case<const UPPER: bool>(character: char, is_ascii: bool) -> char {
    /// Latin, Greek and Cyrillic, for which the standard library would search its tables each time.
    static COMMON: LazyLock<Vec<[char; 2]>> =
        LazyLock::new(|| ('\0'..'\u{530}').map(|it| [counterpart::<false>(it), counterpart::<true>(it)]).collect());
    if is_ascii || character.is_ascii() {
        return if UPPER { character.to_ascii_uppercase() } else { character.to_ascii_lowercase() };
    }
    COMMON.get(character as usize).map_or_else(|| counterpart::<UPPER>(character), |it| it[usize::from(UPPER)])
}

fn recase<const UPPER: bool>(site: Site) -> Checked<Expr> {
    let is_ascii = site.language.is_ascii();
    site.takes(&[Text])?.strict(Type::String, move |[text], context| {
        let mut recased = Joined::new(text.text().len(), context.arena);
        recased.push_in_case::<UPPER>(text.text(), |character| in_case::<UPPER>(character, is_ascii));
        Ok(recased.finish())
    })
}

fn first_code(site: Site) -> Checked<Expr> {
    site.takes(&[Text])?
        .strict(Type::Integer, |[text], _| Ok(Value::Integer(text.text().chars().next().map_or(0, u32::from).into())))
}
