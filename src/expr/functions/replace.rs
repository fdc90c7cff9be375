//! Replacing characters and substrings.

use super::prelude::*;
use super::text::{in_case, within_limit};
use crate::expr::joined::Joined;
use crate::value::short::{WIDTH, equal, places};

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "REPLACECHR",
        parameters: "case_flag, text, set, new",
        doc: "Replaces each character of `set` with the first of `new`, or removes it if `new` is NULL or empty. \
              A flag of 0 or NULL ignores case. Only a NULL `text` gives NULL.",
        examples: &[
            ("REPLACECHR(1, '(555) 01', '() ', NULL)", "'55501'"),
            ("REPLACECHR(0, 'Élan été', 'é', 'e?')", "'elan ete'"),
        ],
        bind: replace_characters,
    },
    Function {
        name: "REPLACESTR",
        parameters: "case_flag, text, old, ..., new",
        doc: "Replaces each `old` in one pass from the left; where several match, the first listed wins. The flag and \
              NULL act as in `REPLACECHR`.",
        examples: &[
            ("REPLACESTR(0, 'St. Kilda st.', 'st.', 'Saint')", "'Saint Kilda Saint'"),
            ("REPLACESTR(1, 'n/a, NA', 'n/a', 'NA', NULL)", "', '"),
        ],
        bind: replace_strings,
    },
];

#[derive(Clone, Copy)]
struct Case {
    matters: bool,
    is_ascii: bool,
}

impl Case {
    #[inline]
    fn same(self, a: char, b: char) -> bool {
        a == b || !self.matters && in_case::<true>(a, self.is_ascii) == in_case::<true>(b, self.is_ascii)
    }

    /// How many bytes at the start of `text` match `prefix`, which must not be empty.
    #[inline]
    fn prefix_length(self, text: &str, prefix: &str) -> Option<usize> {
        if self.matters {
            return text
                .as_bytes()
                .get(..prefix.len())
                .filter(|it| !it.is_empty() && equal(it, prefix.as_bytes()))
                .map(<[u8]>::len);
        }
        let mut rest = text.chars();
        let matches = prefix.chars().all(|wanted| rest.next().is_some_and(|found| self.same(found, wanted)));
        (matches && !prefix.is_empty()).then(|| text.len() - rest.as_str().len())
    }

    fn contains(self, set: &str, character: char) -> bool {
        set.chars().any(|member| self.same(member, character))
    }
}

/// The first bytes of the characters at which a match may start.
enum Starts {
    Few([u8; 4]),
    Many(Box<[bool; 256]>),
}

impl Starts {
    /// For matches that start with one of `firsts`, if those and the case flag are constant.
    fn new(known: Option<(Case, String)>) -> Self {
        let may_start = |byte: u8| match (&known, byte) {
            (_, 0x80..0xC0) => false,
            (None, _) => true,
            (Some((case, firsts)), ..0x80) => case.contains(firsts, byte.into()),
            (Some((case, _)), _) if !case.matters && !case.is_ascii => true,
            (Some((_, firsts)), _) => firsts.as_bytes().contains(&byte),
        };
        let bytes: Vec<u8> = (0..=u8::MAX).filter(|&byte| may_start(byte)).collect();
        match bytes.len() {
            count @ 1..=4 => Self::Few(std::array::from_fn(|at| bytes[at % count])),
            _ => Self::Many(Box::new(std::array::from_fn(|byte| may_start(byte as u8)))),
        }
    }

    /// A bit for each such byte among at most 32.
    #[inline(always)]
    fn within(&self, chunk: &[u8]) -> u32 {
        match self {
            Self::Few(bytes) => places(chunk, *bytes),
            Self::Many(table) => {
                chunk.iter().rev().fold(0, |bits, &byte| bits << 1 | u32::from(table[usize::from(byte)]))
            }
        }
    }

    /// `matched` gives the length of a match at the start of its argument. Text with no match is not copied.
    #[inline(always)]
    fn replace<'a>(
        &self,
        text: &'a str,
        new: &str,
        matched: impl Fn(&str) -> Option<usize>,
        context: &Context<'a>,
    ) -> Outcome<'a> {
        let (mut replaced, mut copied) = (None, 0);
        for (number, chunk) in text.as_bytes().chunks(WIDTH).enumerate() {
            let mut starts = self.within(chunk);
            while starts != 0 {
                let at = number * WIDTH + starts.trailing_zeros() as usize;
                starts &= starts - 1;
                if let Some(length) = text.get(at..).filter(|_| at >= copied).and_then(&matched) {
                    let replaced = replaced.get_or_insert_with(|| Joined::new(text.len() + new.len(), context.arena));
                    replaced.push(&text[copied..at]);
                    replaced.push(new);
                    within_limit(replaced.bytes())?;
                    copied = at + length;
                }
            }
        }
        let Some(mut replaced) = replaced else { return Ok(Value::String(text)) };
        replaced.push(&text[copied..]);
        Ok(replaced.finish())
    }
}

fn constant_case(site: &Site) -> Option<Case> {
    site.constant(0).map(|flag| Case { matters: flag.get().is_true(), is_ascii: site.language.is_ascii() })
}

fn replace_strings(site: Site) -> Checked<Expr> {
    let site = site.takes(&[Number, Text])?;
    let first = |at| site.constant(at).map(|old| old.get().text().chars().take(1).collect::<String>());
    let firsts: Option<String> = (2..site.arguments.len() - 1).map(first).collect();
    let (starts, is_ascii) = (Starts::new(constant_case(&site).zip(firsts)), site.language.is_ascii());
    if site.arguments.len() == 4 {
        return site.lenient(Type::String, move |[flag, text, old, new], context| {
            let (Value::String(text), case) = (text, Case { matters: flag.is_true(), is_ascii }) else {
                return Ok(Value::Null);
            };
            starts.replace(
                text,
                new.text(),
                #[inline(always)]
                |rest| case.prefix_length(rest, old.text()),
                context,
            )
        });
    }
    site.variadic(Type::String, move |values, context| {
        let [flag, Value::String(text), olds @ .., new] = values else { return Ok(Value::Null) };
        let case = Case { matters: flag.is_true(), is_ascii };
        let matched = |rest: &str| olds.iter().find_map(|old| case.prefix_length(rest, old.text()));
        starts.replace(text, new.text(), matched, context)
    })
}

fn replace_characters(site: Site) -> Checked<Expr> {
    let site = site.takes(&[Number, Text])?;
    let known = constant_case(&site).zip(site.constant(2).map(|set| set.get().text().to_owned()));
    let (is_known, starts, is_ascii) = (known.is_some(), Starts::new(known), site.language.is_ascii());
    site.lenient(Type::String, move |[flag, text, set, new], context| {
        let Value::String(text) = *text else { return Ok(Value::Null) };
        let (case, new) = (Case { matters: flag.is_true(), is_ascii }, new.text());
        let is_member = |&first: &char| is_known && first.is_ascii() || case.contains(set.text(), first);
        let matched = |rest: &str| rest.chars().next().filter(is_member).map(char::len_utf8);
        starts.replace(text, &new[..new.ceil_char_boundary(1)], matched, context)
    })
}
