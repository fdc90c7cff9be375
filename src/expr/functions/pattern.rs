//! Perl-style regular expressions, and the patterns of SQL.

use fancy_regex::Regex;
use thread_local::ThreadLocal;

use super::prelude::*;
use crate::expr::joined::Joined;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "REG_MATCH",
        parameters: "text, pattern",
        doc: "1 if the pattern matches the whole text.",
        examples: &[
            (r"REG_MATCH('AB-204', '[A-Z]{2}-\d+')", "1"),
            (r"REG_MATCH('AB-204', '\d+')", "0"),
            (r"REG_MATCH('noon', '(.)(.)\2\1')", "1"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Text])?.fallible();
            let pattern = site.prepare(1, whole)?;
            site.strict(Type::Integer, move |[text, source], _| {
                pattern.with(source, |pattern| truth(pattern.own().is_match(text.text()).map_err(gave_up)?))
            })
        },
    },
    Function {
        name: "REG_EXTRACT",
        parameters: "text, pattern [, group, from_start]",
        doc: "The text of a group (1 by default; 0 is the whole match), or NULL if there is no match. The pattern must \
              match the whole text, unless `from_start` is given: 0 lets it match anywhere, and any other number at \
              the start. A group that the pattern lacks fails the session.",
        examples: &[
            (r"REG_EXTRACT('lot 58 of 90', '\D+(\d+)\D+(\d+)', 2)", "'90'"),
            (r"REG_EXTRACT('lot 58 of 90', '(\d+)')", "NULL"),
            (r"REG_EXTRACT('lot 58 of 90', '(\d+)', 1, 0)", "'58'"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Text, Text, Whole, Number])?.fallible();
            let is_whole = site.arguments.len() < 4;
            let pattern = site.prepare(1, if is_whole { whole } else { anywhere })?;
            site.constants.push(Expr::integer(is_whole));
            let site = site.or(2, Value::Integer(1)).or(3, Value::Integer(0));
            site.strict(Type::String, move |[text, source, group, from_start], _| {
                pattern
                    .with(source, |pattern| extract(text.text(), pattern.own(), group.integer(), from_start.is_true()))
            })
        },
    },
    Function {
        name: "REG_REPLACE",
        parameters: "text, pattern, new [, count]",
        doc: "Replaces every match, or the first `count`. `$1` in `new` is the text of the first group.",
        examples: &[
            (r"REG_REPLACE('Ng, Mai', '(\w+), (\w+)', '$2_$1')", "'Mai_Ng'"),
            ("REG_REPLACE('a;b;c', ';', '$', 1)", "'a$b;c'"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Text, Text, Text, Whole])?.or(3, Value::Integer(0)).fallible();
            let pattern = site.prepare(1, anywhere)?;
            site.strict(Type::String, move |[text, source, new, count], context| {
                let count = usize::try_from(count.integer()).ok().filter(|&count| count > 0).unwrap_or(usize::MAX);
                pattern.with(source, |pattern| replace(text.text(), pattern.own(), new.text(), count, context))
            })
        },
    },
    Function {
        name: "SQL_LIKE",
        parameters: "text, pattern [, escape]",
        doc: "1 if the pattern matches the whole text, where `%` is any run of characters and `_` is one. Case counts. \
              The character after `escape` stands for itself.",
        examples: &[
            ("SQL_LIKE('señor Ng', 'se_or%g')", "1"),
            ("SQL_LIKE('abab', '%ab')", "1"),
            ("SQL_LIKE('abc', 'a.')", "0"),
            ("SQL_LIKE('', '%')", "1"),
            ("SQL_LIKE('40%', '%!%', '!')", "1"),
            ("SQL_LIKE('40', '%!%', '!')", "0"),
            ("SQL_LIKE(NULL, '%')", "NULL"),
        ],
        bind: |site| {
            site.takes(&[Text])?.or(2, Value::String("")).strict(Type::Integer, |[text, pattern, escape], _| {
                truth(is_like(text.text(), pattern.text(), escape.text().chars().next()))
            })
        },
    },
];

fn is_like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Only the latest `%` ever needs to take more.
    let mut retry = None;
    loop {
        let matches = match pattern.next() {
            None if text.as_str().is_empty() => return true,
            None => false,
            wanted if wanted == escape => text.next() == pattern.next().or(escape),
            Some('%') if pattern.as_str().is_empty() => return true,
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            wanted => text.next() == wanted,
        };
        if !matches {
            let Some((rest, after)) = &mut retry else { return false };
            if rest.next().is_none() {
                return false;
            }
            if let Some(wanted) = after.clone().next().filter(|&it| it != '_' && it != '%' && Some(it) != escape) {
                let Some(at) = rest.as_str().find(wanted) else { return false };
                *rest = rest.as_str()[at..].chars();
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}

/// Compiled once for each thread, because threads that share one take turns at its scratch space.
struct Pattern {
    source: String,
    compiled: ThreadLocal<Regex>,
}

impl Pattern {
    fn own(&self) -> &Regex {
        self.compiled.get_or(|| Regex::new(&self.source).expect("it has compiled before"))
    }
}

fn anywhere(source: &str) -> Result<Pattern, Box<RowError>> {
    let compiled = ThreadLocal::new();
    let invalid = |why| RowError::abort(format!("'{source}' is not a regular expression: {why}"));
    compiled.get_or_try(|| Regex::new(source)).map_err(invalid)?;
    Ok(Pattern { source: source.into(), compiled })
}

fn whole(pattern: &str) -> Result<Pattern, Box<RowError>> {
    // Alone first, so that a stray `)` cannot close the group around it.
    anywhere(pattern)?;
    anywhere(&format!(r"\A(?:{pattern})\z"))
}

/// Backtracking has a limit, so that no row takes for ever.
fn gave_up(why: fancy_regex::Error) -> Box<RowError> {
    RowError::skip(format!("the regular expression could not be matched: {why}"))
}

fn extract<'a>(text: &'a str, pattern: &Regex, group: i64, from_start: bool) -> Outcome<'a> {
    let Some(group) = usize::try_from(group).ok().filter(|&group| group < pattern.captures_len()) else {
        return Err(RowError::abort(format!("the pattern of REG_EXTRACT has no group {group}")));
    };
    let groups = pattern.captures(text).map_err(gave_up)?;
    let groups = groups.filter(|groups| !from_start || groups.get(0).is_some_and(|all| all.start() == 0));
    Ok(groups.and_then(|groups| groups.get(group)).map_or(Value::Null, |found| Value::String(&text[found.range()])))
}

fn replace<'a>(text: &'a str, pattern: &Regex, new: &str, count: usize, context: &Context<'a>) -> Outcome<'a> {
    let mut replaced = Joined::new(text.len(), context.arena);
    let mut add = |pieces: [&str; 2]| {
        pieces.into_iter().for_each(|piece| replaced.push(piece));
        super::within_limit(replaced.bytes())
    };
    let mut copied = 0;
    if !new.contains('$') {
        for found in pattern.find_iter(text).take(count) {
            let found = found.map_err(gave_up)?;
            add([&text[copied..found.start()], new])?;
            copied = found.end();
        }
    } else {
        for groups in pattern.captures_iter(text).take(count) {
            let groups = groups.map_err(gave_up)?;
            let all = groups.get(0).map_or(copied..copied, |all| all.range());
            let mut pieces = new.split('$');
            add([&text[copied..all.start], pieces.next().unwrap_or_default()])?;
            for piece in pieces {
                add(match piece.chars().next().and_then(|first| first.to_digit(10)) {
                    Some(group) => [groups.get(group as usize).map_or("", |found| &text[found.range()]), &piece[1..]],
                    None => ["$", piece],
                })?;
            }
            copied = all.end;
        }
    }
    replaced.push(&text[copied..]);
    Ok(replaced.finish())
}
