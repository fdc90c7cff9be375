use super::{Check, Flow, Rule, Severity};
use crate::plan::Transformation;
use crate::value::Value;

pub const RULE: Rule = Rule {
    code: "ignored-update-strategy",
    severity: Severity::High,
    title: "The session ignores an Update Strategy",
    doc: "Unless Treat source rows as is Data driven, every row gets the session's one operation, so rows flagged for \
        update or delete are inserted, or the reverse. A strategy that always asks for that same operation is not reported.",
    remedy: "Set the session's Treat source rows as to Data driven, or remove the transformation.",
    check: Check::LiveNode(check),
};

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let Transformation::UpdateStrategy { expression, .. } = &flow.node(node).transformation else { return None };
    let treated = flow.plan.options.treat_source_rows_as?;
    let agrees = expression.constant().is_some_and(|it| it.get() == Value::Integer(treated as i64));
    (!agrees).then(|| format!("the session {} treats every row as {treated:?}", flow.plan.session))
}
