//! Replacing characters and substrings.

use bumpalo::collections::String as BumpString;

use super::prelude::*;
use super::text::{upper_case, within_limit};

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
        bind: |site| {
            let is_ascii = site.language.is_ascii();
            site.takes(&[Number, Text])?.variadic(Type::String, move |values, context| {
                let [flag, Value::String(text), olds @ .., new] = values else { return Ok(Value::Null) };
                let (case, olds) = (Case { matters: flag.is_true(), is_ascii }, olds.iter().map(Argument::text));
                let matched = |rest: &str| olds.clone().find_map(|old| case.prefix_length(rest, old));
                replace(text, new.text(), matched, context)
            })
        },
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
        a == b || !self.matters && upper_case(a, self.is_ascii) == upper_case(b, self.is_ascii)
    }

    /// How many bytes at the start of `text` match `prefix`, which must not be empty.
    #[inline]
    fn prefix_length(self, text: &str, prefix: &str) -> Option<usize> {
        let mut rest = text.chars();
        let matches = prefix.chars().all(|wanted| rest.next().is_some_and(|found| self.same(found, wanted)));
        (matches && !prefix.is_empty()).then(|| text.len() - rest.as_str().len())
    }

    fn contains(self, set: &str, character: char) -> bool {
        set.chars().any(|member| self.same(member, character))
    }
}

/// `matched` gives the length of a match at the start of its argument. Text with no match is not copied.
#[inline(always)]
fn replace<'a>(
    text: &'a str,
    new: &str,
    matched: impl Fn(&str) -> Option<usize>,
    context: &Context<'a>,
) -> Outcome<'a> {
    let mut replaced = BumpString::new_in(context.arena);
    let (mut copied, mut rest) = (0, text.chars());
    while !rest.as_str().is_empty() {
        let Some(length) = matched(rest.as_str()) else {
            rest.next();
            continue;
        };
        if copied == 0 {
            replaced.reserve(text.len());
        }
        let at = text.len() - rest.as_str().len();
        replaced.push_str(&text[copied..at]);
        replaced.push_str(new);
        within_limit(replaced.len())?;
        copied = at + length;
        rest = text[copied..].chars();
    }
    if copied == 0 {
        return Ok(Value::String(text));
    }
    replaced.push_str(&text[copied..]);
    Ok(Value::String(replaced.into_bump_str()))
}

fn replace_characters(site: Site) -> Checked<Expr> {
    let site = site.takes(&[Number, Text])?;
    let is_ascii = site.language.is_ascii();
    let ascii_members = site.constant(0).zip(site.constant(2)).map(|(flag, set)| {
        let case = Case { matters: flag.get().is_true(), is_ascii };
        std::array::from_fn::<_, 128, _>(|code| case.contains(set.get().text(), char::from(code as u8)))
    });
    site.lenient(Type::String, move |[flag, text, set, new], context| {
        let Value::String(text) = *text else { return Ok(Value::Null) };
        let (case, new) = (Case { matters: flag.is_true(), is_ascii }, new.text());
        let matched = |rest: &str| match ascii_members
            .as_ref()
            .and_then(|members| members.get(usize::from(rest.as_bytes()[0])))
        {
            Some(is_member) => is_member.then_some(1),
            None => rest.chars().next().filter(|&first| case.contains(set.text(), first)).map(char::len_utf8),
        };
        replace(text, &new[..new.ceil_char_boundary(1)], matched, context)
    })
}
