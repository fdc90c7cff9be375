use super::flow::At;
use super::{Check, Flow, Rule, Severity, listed};
use crate::expr::{Expr, Op};
use crate::plan::Transformation;
use crate::value::{PortType, Type};

pub const RULE: Rule = Rule {
    code: "precision-lost",
    severity: Severity::Medium,
    title: "Decimals lose digits without high precision",
    doc: "Without high precision a Decimal is a Double, which keeps 15 digits. A target column of more is reported \
        if it is copied or computed from a column of 16 to 28 digits. Wider sources are left alone, since a database \
        declares any number so.",
    remedy: "Turn on Enable high precision in the session, or carry the value as a Bigint or a string.",
    check: Check::LiveNode(check),
};

fn is_wide(ty: PortType) -> bool {
    ty.datatype == Type::Decimal && (16..=28).contains(&ty.precision)
}

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    if flow.plan.language.high_precision || !matches!(flow.node(node).transformation, Transformation::Target(_)) {
        return None;
    }
    let is_read_wide = |at| flow.column(at).is_some_and(|it| is_wide(flow.port(it).ty));
    let is_computed_wide = |at: At| {
        let reads = |it: &Expr| matches!(it.op, Op::Port(port) if is_read_wide((at.0, port)));
        flow.port(at).formula.as_ref().is_some_and(|it| it.expr.ty == Type::Double && it.expr.any(&reads))
    };
    let loses = |&to: &At| {
        let PortType { datatype, precision, .. } = flow.port(to).ty;
        datatype == Type::Decimal
            && precision > 15
            && (is_read_wide(to) || flow.trail(to).last().is_some_and(is_computed_wide))
    };
    let lead = if flow.has_session {
        "only 15 digits reach "
    } else {
        "unless a session asks for more, only 15 digits reach "
    };
    listed(lead, flow.ports(node).filter(loses).map(|it| flow.typed(it)))
}
