use super::flow::At;
use super::{Check, Flow, Rule, Severity, listed};
use crate::expr::{Expr, Op};
use crate::plan::Transformation;
use crate::settings::NullComparison;

pub const RULE: Rule = Rule {
    code: "null-comparison",
    severity: Severity::Medium,
    title: "A comparison misses NULL",
    doc: "A comparison with NULL is never true. So x = NULL selects nothing, and old <> new misses a change from or to \
        NULL. The second is reported for two columns of which one may be NULL, where the transformation tests neither \
        with ISNULL.",
    remedy: "Use ISNULL, or compare with DECODE(old, new, 0, 1), in which NULL matches NULL.",
    check: Check::LiveNode(check),
};

/// The port that an operand reads, through any implicit conversion.
fn port(expr: &Expr) -> Option<usize> {
    match &expr.op {
        Op::Port(port) => Some(*port),
        Op::Call(call) if call.name.starts_with("to ") => port(expr.arguments.first()?),
        _ => None,
    }
}

fn may_be_null(flow: &Flow<'_>, at: At) -> bool {
    let is_required = |(node, port): At| {
        let designed = flow.designed(node).and_then(|it| it.ports.get(port));
        matches!(flow.node(node).transformation, Transformation::Source(_))
            && designed.is_some_and(|it| it.facts.is_set("nullable"))
    };
    flow.trail(at).all(|it| flow.port(it).default.is_none()) && flow.column(at).is_some_and(|it| !is_required(it))
}

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    if flow.plan.language.service.null_in_comparisons != NullComparison::Null {
        return None;
    }
    let (mut tested, mut compared) = (Vec::new(), Vec::new());
    for (owner, expr) in flow.expressions(node) {
        expr.walk(&mut |expr| match (&expr.op, &expr.arguments[..]) {
            (Op::Call(call), [operand]) if call.name == "ISNULL" => tested.extend(port(operand)),
            (Op::Call(call), [a, b]) if ["=", "<>"].contains(&call.name) => compared.push((owner, call.name, a, b)),
            _ => {}
        });
    }
    let name = |port| &flow.port((node, port)).name;
    let missed = |(owner, operator, a, b): (Option<At>, &str, &Expr, &Expr)| {
        let is_null = |it: &Expr| matches!(&it.op, Op::Literal(value) if value.get().is_null());
        // A parameter that has no value yet is NULL too.
        let is_written = || {
            flow.designed(node).is_some_and(|it| {
                let written = [format!("{operator} NULL"), format!("NULL {operator}")];
                it.all_facts().any(|(_, fact)| written.iter().any(|text| fact.value.contains(text)))
            })
        };
        let found = match port(a).zip(port(b)) {
            Some((a, b)) if operator == "<>" && !tested.contains(&a) && !tested.contains(&b) => {
                let columns = [a, b].map(|it| (node, it));
                (columns.iter().all(|&it| flow.port(it).input && flow.column(it).is_some())
                    && columns.iter().any(|&it| may_be_null(flow, it)))
                .then(|| format!("{} <> {} is not true where one is NULL", name(a), name(b)))
            }
            _ => ((is_null(a) || is_null(b)) && is_written()).then(|| {
                format!("{} {operator} NULL is never true", port(a).or(port(b)).map_or("a value", |it| name(it)))
            }),
        };
        found.filter(|_| owner.is_none_or(|it| flow.matters(it)))
    };
    listed("", compared.into_iter().filter_map(missed))
}
