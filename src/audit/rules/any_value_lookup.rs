use hashbrown::HashMap;

use super::{Check, Flow, Rule, Severity};
use crate::plan::{Operator, Source, Transformation};
use crate::repository::{Listed, Table, same_name};
use crate::sql;

pub const RULE: Rule = Rule {
    code: "any-value-lookup",
    severity: Severity::Low,
    title: "A Lookup takes any of its matches",
    doc: "With Use Any Value, which of several matching rows is returned is not defined, so a rewrite can differ without \
        being wrong. It is not reported if the condition covers a key that some definition of the table declares, if the \
        override aggregates its rows, or if only the compared columns are used.",
    remedy: "If the condition is meant to be unique, choose Report Error; otherwise choose the first or the last value.",
    check: Check::LiveNode(check),
};

/// The primary keys that sources and targets declare, by the table's lower-case name.
pub struct Keys(HashMap<String, Vec<Vec<String>>>);

impl Keys {
    pub fn new(listed: &[Listed<'_>]) -> Self {
        let mut keys: HashMap<_, Vec<_>> = HashMap::new();
        for table in listed.iter().filter_map(|it| it.get::<Table>()) {
            let key: Vec<_> = table.columns.iter().filter(|it| it.primary_key).map(|it| it.name.clone()).collect();
            let known = keys.entry(table.header.name.to_lowercase()).or_default();
            known.extend((!key.is_empty() && !known.contains(&key)).then_some(key));
        }
        Self(keys)
    }
}

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let Transformation::Lookup(lookup) = &flow.node(node).transformation else { return None };
    let facts = &flow.designed(node)?.facts;
    let equal: Vec<usize> =
        lookup.condition.iter().filter(|it| it.operator == Operator::Equal).map(|it| it.cached.0).collect();
    let name = |port: usize| flow.port((node, port)).name.as_str();
    let (table, is_grouped) = match &lookup.source {
        Source::Query(query) => (
            query.tables.first().map_or("", |it| &it.name),
            ["GROUP", "COUNT", "MAX", "MIN", "SUM"].iter().any(|word| sql::mentions(&query.sql[0], word)),
        ),
        _ => (facts.text("Lookup table name"), false),
    };
    let is_covered =
        |key: &Vec<String>| key.iter().all(|column| equal.iter().any(|&port| same_name(name(port), column)));
    let is_harmless = facts.text("Lookup policy on multiple match") != "Use Any Value"
        || lookup.dynamic.is_some()
        || is_grouped
        || flow.keys.0.get(&table.to_lowercase()).is_some_and(|keys| keys.iter().any(is_covered))
        || !lookup.columns.iter().any(|port| !equal.contains(port) && flow.matters((node, *port)));
    let compared: Vec<&str> = lookup.condition.iter().map(|it| name(it.cached.0)).collect();
    (!is_harmless).then(|| {
        format!(
            "nothing shows that {} picks one row of {}",
            compared.join(", "),
            if table.is_empty() { "its source" } else { table }
        )
    })
}
