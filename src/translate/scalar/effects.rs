//! What an expression does besides giving a value, which counts only in the branches that a row takes.

use super::sql::{Form, Sql};
use crate::translate::Platform;
use crate::value::Type;

#[derive(Clone, Debug)]
pub struct Lowered {
    pub sql: Sql,
    /// True on the rows that have an error.
    pub fails: Option<Sql>,
    /// The message, on the rows that fail the session.
    pub aborts: Option<Sql>,
    /// Mapping variables by their index, each with the value that a row gives it, or NULL.
    pub sets: Vec<(usize, Sql)>,
}

impl From<Sql> for Lowered {
    fn from(sql: Sql) -> Self {
        Self { sql, fails: None, aborts: None, sets: Vec::new() }
    }
}

pub fn first_present(values: impl IntoIterator<Item = Sql>) -> Option<Sql> {
    values
        .into_iter()
        .reduce(|a, b| Sql::atom(format!("coalesce({}, {})", a.text, b.text), a.ty).sized(a.size.max(b.size)))
}

impl Lowered {
    /// With the effects of what was evaluated before it.
    pub fn after(self, earlier: impl IntoIterator<Item = Self>) -> Self {
        let all: Vec<Self> = earlier.into_iter().chain([self.clone()]).collect();
        let fails: Vec<Sql> = all.iter().filter_map(|it| it.fails.clone()).collect();
        Self {
            sql: self.sql,
            fails: (!fails.is_empty()).then(|| Sql::connect("or", fails)),
            aborts: first_present(all.iter().filter_map(|it| it.aborts.clone())),
            sets: all.into_iter().flat_map(|it| it.sets).collect(),
        }
    }

    /// The value that a row leaves in a variable.
    pub fn set(&self, variable: usize) -> Option<Sql> {
        first_present(self.sets.iter().rev().filter(|it| it.0 == variable).map(|it| it.1.clone()))
    }

    fn tested(self) -> Self {
        Self { sql: self.sql.test(), ..self }
    }
}

/// One effect, for the rows that get as far as it. Each arm is a condition and its result.
fn through(arms: &[(Lowered, Lowered)], default: &Lowered, effect: impl Fn(&Lowered) -> Option<Sql>) -> Option<Sql> {
    let sample = arms.iter().flat_map(|(condition, result)| [condition, result]).chain([default]).find_map(&effect)?;
    let nothing = if sample.is_test { Sql::truth(false) } else { Sql::null(sample.ty) };
    let mut cases = Vec::new();
    for (condition, result) in arms {
        cases.extend(effect(condition).map(|own| match own.is_test {
            true => (own, Sql::truth(true)),
            false => (
                Sql::new(format!("{} is not null", own.within(Form::Atom)), Form::Operation, Type::Integer).testing(),
                own,
            ),
        }));
        cases.push((condition.sql.clone(), effect(result).unwrap_or(nothing.clone())));
    }
    let default = effect(default).unwrap_or(nothing.clone());
    while default == nothing && cases.last().is_some_and(|(_, result)| *result == nothing) {
        cases.pop();
    }
    Some(match &cases[..] {
        [(condition, result)] if sample.is_test && default == nothing => {
            Sql::connect("and", [condition.clone(), result.clone()])
        }
        [(condition, result)] if sample.is_test && *result == nothing => {
            Sql::connect("and", [condition.untrue(), default])
        }
        _ => Sql::case(None, &cases, &default),
    })
}

fn branches(sql: Sql, arms: &[(Lowered, Lowered)], default: &Lowered) -> Lowered {
    let all = arms.iter().flat_map(|(condition, result)| [condition, result]).chain([default]);
    let variables: std::collections::BTreeSet<usize> = all.flat_map(|it| &it.sets).map(|it| it.0).collect();
    let set = |variable| Some((variable, through(arms, default, |it| it.set(variable).map(|it| it.value()))?));
    Lowered {
        sql,
        fails: through(arms, default, |it| it.fails.clone()),
        aborts: through(arms, default, |it| it.aborts.clone()),
        sets: variables.into_iter().filter_map(set).collect(),
    }
}

fn values(arms: &[(Lowered, Lowered)]) -> Vec<(Sql, Sql)> {
    arms.iter().map(|(condition, result)| (condition.sql.clone(), result.sql.clone())).collect()
}

/// TO_DATE cannot fail under an IS_DATE of the same text and format, which is how most exports call it.
fn guarded((condition, mut result): (Lowered, Lowered)) -> (Lowered, Lowered) {
    let read = format!(" then {} is not null end", result.sql.text);
    if result.sql.text.starts_with("pc_to_date_")
        && condition.sql.form == Form::Atom
        && condition.sql.text.ends_with(&read)
    {
        result.fails = None;
    }
    (condition, result)
}

/// `IIF`: condition, result, ..., default.
pub fn choose(operands: Vec<Lowered>) -> Lowered {
    let (pairs, default) = operands.as_chunks();
    let arms: Vec<_> =
        pairs.iter().map(|[condition, result]| guarded((condition.clone().tested(), result.clone()))).collect();
    branches(Sql::case(None, &values(&arms), &default[0].sql), &arms, &default[0])
}

/// `DECODE`: value, search, result, ..., default.
pub fn decode(platform: Platform, mut operands: Vec<Lowered>) -> Lowered {
    let subject = operands.remove(0);
    let (pairs, default) = operands.as_chunks();
    let arm = |[search, result]: &[Lowered; 2]| {
        let template = match (subject.sql.text.as_str(), &search.sql) {
            ("1", search) if search.is_test => "?2",
            (_, search) if search.is_null() => "!1 is null",
            (_, search) if search.never_null || subject.sql.never_null => "#1 = #2",
            _ => "#1 is not distinct from #2",
        };
        guarded((
            Lowered { sql: platform.test(template, &[&subject.sql, &search.sql]), ..search.clone() },
            result.clone(),
        ))
    };
    let arms: Vec<_> = pairs.iter().map(arm).collect();
    let sql = match pairs.iter().all(|[search, _]| search.sql.never_null && !search.sql.is_test) {
        true => {
            let arms: Vec<_> = pairs.iter().map(|[search, result]| (search.sql.clone(), result.sql.clone())).collect();
            Sql::case(
                Some(&if subject.sql.is_null() { platform.typed(&subject.sql) } else { subject.sql.value() }),
                &arms,
                &default[0].sql,
            )
        }
        false => Sql::case(None, &values(&arms), &default[0].sql),
    };
    branches(sql, &arms, &default[0]).after([subject])
}

/// The second operand is evaluated unless the first decides.
pub fn logic(platform: Platform, is_or: bool, operands: Vec<Lowered>) -> Lowered {
    let [first, second] = <[Lowered; 2]>::try_from(operands).expect("two operands").map(Lowered::tested);
    let word = if is_or { "or" } else { "and" };
    // A chain of one operator needs no parentheses, and this one's chain was made by `connect`.
    let is_chain = |it: &Sql| it.form == Form::Logic && !it.text.contains(if is_or { "and " } else { "or " });
    let operand = |it: &Sql| if is_chain(it) { Sql { form: Form::Operation, ..it.clone() } } else { it.clone() };
    let mut sql = Sql::connect(word, [operand(&first.sql), operand(&second.sql)]);
    sql.form = if is_chain(&first.sql) || is_chain(&second.sql) { Form::Logic } else { sql.form };
    let decides = platform.test(if is_or { "?1" } else { "not ?1" }, &[&first.sql]);
    branches(sql, &[(Lowered { sql: decides, ..first }, Sql::null(Type::Null).into())], &second)
}
