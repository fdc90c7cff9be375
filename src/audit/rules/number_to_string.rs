use super::flow::At;
use super::{Check, Flow, Rule, Severity, listed};
use crate::expr::Op;
use crate::value::Type;

pub const RULE: Rule = Rule {
    code: "number-to-string",
    severity: Severity::Medium,
    title: "A number becomes a string without TO_CHAR",
    doc: "A Double, or a Decimal without high precision, enters a string port with all its binary digits, so 99.99 \
        arrives as 99.9899999 and 99 as 99.0000000. Other tools write it differently. Integers are not reported.",
    remedy: "Convert it with TO_CHAR, or give the port a numeric type.",
    check: Check::LiveNode(check),
};

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let converted = |to: At| {
        let cause = match (flow.link(to).filter(|_| flow.copied(to).is_some()), &flow.port(to).formula) {
            (Some((from, link)), _) => {
                let sender = flow.port(from);
                let computed = sender.formula.as_ref().filter(|_| link.unstored).map(|it| it.expr.ty);
                // A formula of a string port is reported where it stands.
                let is_double = computed.unwrap_or(sender.ty.holds(flow.plan.language.high_precision)) == Type::Double;
                (is_double && sender.ty.datatype != Type::String)
                    .then(|| format!("{}.{}", flow.node(from.0).name, flow.typed(from)))
            }
            (_, Some(it)) => (it.expr.ty == Type::Double && !matches!(it.expr.op, Op::Hole(_)))
                .then(|| "a numeric expression".into()),
            _ => None,
        };
        cause.filter(|_| flow.matters(to)).map(|cause| format!("{} takes {cause}", flow.typed(to)))
    };
    listed("", flow.ports(node).filter(|&it| flow.port(it).ty.datatype == Type::String).filter_map(converted))
}
