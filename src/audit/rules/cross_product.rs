use super::{Check, Flow, Rule, Severity};
use crate::plan::Transformation;

pub const RULE: Rule = Rule {
    code: "cross-product",
    severity: Severity::High,
    title: "A qualifier's sources are not joined",
    doc: "With no key, join or filter that relates them, each row of one table is paired with every row of the other.",
    remedy: "Give the Source Qualifier a User Defined Join.",
    check: Check::LiveNode(check),
};

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let Transformation::Query(query) = &flow.node(node).transformation else { return None };
    let tables: Vec<&str> = query.tables.iter().map(|it| it.name.as_str()).collect();
    query.is_cross_product.then(|| format!("nothing relates {}", tables.join(", ")))
}
