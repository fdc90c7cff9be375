//! Choosing, testing, and failing a row.

use std::cmp::Ordering;

use super::prelude::*;
use super::text::in_case;
use crate::value::numeral::Numeral;
use crate::value::{Owned, number};

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "IIF",
        parameters: "condition, then [, otherwise]",
        doc: "Evaluates `then` if the condition is true, and `otherwise` if it is false or NULL. A missing `otherwise` \
              is 0 for numbers, `''` for strings and NULL for dates.",
        examples: &[("IIF(2 > 1, 'yes', 1 / 0 || '')", "'yes'"), ("IIF(NULL, 'yes')", "''"), ("IIF(0, 8)", "0")],
        bind: iif,
    },
    Function {
        name: "DECODE",
        parameters: "value, search, result, ... [, default]",
        doc: "The result that follows the first search equal to `value`, else `default`, else NULL. NULL matches NULL. \
              Only the chosen result is evaluated.",
        examples: &[
            ("DECODE('N', 'S', 180, 'N', 0)", "0"),
            ("DECODE('E', 'S', 180)", "NULL"),
            ("DECODE(NULL, NULL, 1, 2)", "1"),
        ],
        bind: |site| {
            let last = (site.arguments.len() - 1) | 1;
            let mut site = site.or(last, Value::Null);
            site.unify(|index| index == 0 || index % 2 == 1 && index < last)?;
            let ty = site.unify(|index| index == last || index % 2 == 0 && index > 0)?;
            site.op(ty, Op::Decode)
        },
    },
    Function {
        name: "ERROR",
        parameters: "message",
        doc: "Skips the row and logs the message. It fits a branch of any type.",
        examples: &[("IIF(-4 < 0, ERROR('negative weight'), 4)", "error")],
        bind: |site| {
            site.takes(&[Text])?.fallible().lenient(Type::Null, |[why], _| Err(RowError::skip(why.text().to_owned())))
        },
    },
    Function {
        name: "ABORT",
        parameters: "message",
        doc: "Fails the session with the message. It fits a branch of any type.",
        examples: &[("ABORT('no trailer record')", "error")],
        bind: |site| {
            site.takes(&[Text])?.fallible().lenient(Type::Null, |[why], _| Err(RowError::abort(why.text().to_owned())))
        },
    },
    Function {
        name: "ISNULL",
        parameters: "value",
        doc: "1 for NULL and 0 for anything else, the empty string included.",
        examples: &[("ISNULL(4 * NULL)", "1"), ("ISNULL(SUBSTR('ab', 3))", "0")],
        bind: |site| site.lenient(Type::Integer, |[value], _| truth(value.is_null())),
    },
    Function {
        name: "IS_SPACES",
        parameters: "text",
        doc: "1 if the text is white space throughout, and not empty.",
        examples: &[("IS_SPACES(' ' || CHR(10))", "1"), ("IS_SPACES('')", "0")],
        bind: |site| {
            site.takes(&[Text])?.strict(Type::Integer, |[text], _| {
                truth(!text.bytes().is_empty() && text.bytes().iter().all(|byte| matches!(byte, b' ' | b'\t'..=b'\r')))
            })
        },
    },
    Function {
        name: "IS_NUMBER",
        parameters: "text",
        doc: "1 if the text is a number, with an optional sign, point, exponent and surrounding blanks.",
        examples: &[("IS_NUMBER(' -.5e2 ')", "1"), ("IS_NUMBER('4,200')", "0")],
        bind: |site| {
            site.takes(&[Text])?.strict(Type::Integer, |[text], _| {
                truth(number::is_double(text.bytes()) || Numeral::whole_text(text.bytes()).is_some())
            })
        },
    },
    Function {
        name: "IN",
        parameters: "value, candidate, ... [, case_flag]",
        doc: "1 if `value` equals a candidate, else 0; NULL for a NULL `value`. After strings, a number is the flag: \
              0 ignores case.",
        examples: &[("IN('nl', 'BE', 'NL')", "0"), ("IN('nl', 'BE', 'NL', 0)", "1"), ("IN(0, 7, 0)", "1")],
        bind: |site| membership(site, |place| (place > 0).into()),
    },
    Function {
        name: "INDEXOF",
        parameters: "value, candidate, ... [, case_flag]",
        doc: "The place of the first candidate equal to `value`, or 0. Otherwise as `IN`.",
        examples: &[("INDEXOF('M', 'S', 'M', 'L', 'M')", "2"), ("INDEXOF('XL', 'S', NULL)", "0")],
        bind: |site| membership(site, |place| place as i64),
    },
    Function {
        name: "CHOOSE",
        parameters: "index, text, ...",
        doc: "The text at that place in the list, or NULL if there is none.",
        examples: &[("CHOOSE(3, 'gold', 'silver', 'bronze')", "'bronze'"), ("CHOOSE(-1, 'gold')", "NULL")],
        bind: |site| {
            site.takes(&[Whole, Text])?.variadic(Type::String, |values, _| {
                let index = usize::try_from(values[0].integer()).ok().filter(|&index| index > 0);
                Ok(index.and_then(|index| values.get(index)).copied().unwrap_or_default())
            })
        },
    },
    Function {
        name: "GREATEST",
        parameters: "value, ... [, case_flag]",
        doc: "The greatest of numbers, strings or dates. After strings, a number is the flag: 0 ignores case.",
        examples: &[("GREATEST(4, 11.5, 9)", "11.5"), ("GREATEST('ash', 'Oak', 0)", "'Oak'")],
        bind: |site| extreme(site, Ordering::Greater),
    },
    Function {
        name: "LEAST",
        parameters: "value, ... [, case_flag]",
        doc: "The least of numbers, strings or dates, with the flag of `GREATEST`.",
        examples: &[("LEAST('ash', 'Oak')", "'Oak'"), ("LEAST(4, NULL, 9)", "NULL")],
        bind: |site| extreme(site, Ordering::Less),
    },
    Function {
        name: "LOOKUP",
        parameters: "result, search, value, ...",
        doc: "The obsolete table lookup. It parses, and a mapping that uses it does not run: use a Lookup transformation.",
        examples: &[],
        bind: |site| site.op(Type::Null, Op::Hole("LOOKUP".into())),
    },
];

fn iif(site: Site) -> Checked<Expr> {
    let otherwise = match site.ty(1) {
        Type::String => Value::String(""),
        ty if ty.is_number() => Value::Integer(0),
        _ => Value::Null,
    };
    let mut site = site.takes(&[Number, Any])?.or(2, otherwise);
    let ty = site.unify(|index| index > 0)?;
    if let Some(nested) = site.arguments.pop_if(|otherwise| matches!(otherwise.op, Op::If)) {
        site.arguments.extend(nested.arguments);
    }
    site.op(ty, Op::If)
}

/// Gives the values one type, and makes sure that a case flag follows them.
fn with_case_flag(mut site: Site) -> Checked<(Site, Type)> {
    let count = site.arguments.len();
    let has_strings = site.arguments[..count - 1].iter().any(|argument| argument.ty == Type::String);
    let values = count - usize::from(has_strings && site.ty(count - 1).is_number());
    let ty = site.unify(|index| index < values)?;
    Ok((site.or(values, Value::Integer(1)), ty))
}

fn compare(a: &Value<'_>, b: &Value<'_>, respects_case: bool, is_ascii: bool) -> Option<Ordering> {
    let fold = |character| in_case::<true>(character, is_ascii);
    match (a, b) {
        (Value::String(a), Value::String(b)) if !respects_case => Some(a.chars().map(fold).cmp(b.chars().map(fold))),
        _ => a.compare(b),
    }
}

/// `answer` is given the place of the first equal candidate, or 0.
fn membership(site: Site, answer: impl Fn(usize) -> i64 + Send + Sync + 'static) -> Checked<Expr> {
    let (mut site, _) = with_case_flag(site)?;
    let is_ascii = site.language.is_ascii();
    let constants: Option<Vec<Owned>> = site.arguments[1..].iter().map(Expr::constant).collect();
    if let Some([candidates @ .., flag]) = constants.as_deref()
        && flag.get().is_true()
    {
        let list = Candidates::new(candidates);
        site.build_in(1);
        return site.strict(Type::Integer, move |[value], _| Ok(Value::Integer(answer(list.place(value)))));
    }
    site.variadic(Type::Integer, move |values, _| match values {
        [value, candidates @ .., flag] if !value.is_null() => {
            let equals = |candidate| compare(value, candidate, flag.is_true(), is_ascii) == Some(Ordering::Equal);
            Ok(Value::Integer(answer(candidates.iter().position(equals).map_or(0, |index| index + 1))))
        }
        _ => Ok(Value::Null),
    })
}

/// A constant list, sorted, with the place that each value first had.
struct Candidates(Vec<(Owned, usize)>);

impl Candidates {
    fn new(list: &[Owned]) -> Self {
        let mut sorted: Vec<_> = list.iter().cloned().zip(1..).filter(|(value, _)| !value.get().is_null()).collect();
        sorted.sort_by(|(a, _), (b, _)| a.get().compare(&b.get()).unwrap_or(Ordering::Equal));
        sorted.dedup_by(|(a, _), (b, _)| a == b);
        Self(sorted)
    }

    #[inline]
    fn place(&self, value: &Value<'_>) -> usize {
        let found = match self.0.len() {
            ..=8 => self.0.iter().position(|(candidate, _)| candidate.get() == *value),
            _ => {
                self.0.binary_search_by(|(candidate, _)| candidate.get().compare(value).unwrap_or(Ordering::Less)).ok()
            }
        };
        found.map_or(0, |index| self.0[index].1)
    }
}

fn extreme(site: Site, side: Ordering) -> Checked<Expr> {
    let (site, ty) = with_case_flag(site)?;
    let is_ascii = site.language.is_ascii();
    site.variadic(ty, move |values, _| match values {
        [first, rest @ .., flag] if !values.iter().any(Value::is_null) => {
            let beats = |a, b| compare(a, b, flag.is_true(), is_ascii) == Some(side);
            Ok(*rest.iter().fold(first, |best, value| if beats(value, best) { value } else { best }))
        }
        _ => Ok(Value::Null),
    })
}
