use super::flow::At;
use super::{Check, Flow, Rule, Severity, listed};
use crate::expr::{Expr, Op};
use crate::plan::Transformation;
use crate::value::{Type, Value};

pub const RULE: Rule = Rule {
    code: "silent-truncation",
    severity: Severity::Medium,
    title: "A link cuts strings",
    doc: "PowerCenter cuts a string that is longer than the port it enters, and says nothing. A link is reported if a \
        longer value can be traced to it from a column or a literal, through every port on the way, and it reaches a target.",
    remedy: "Widen the port, or make the cut explicit with SUBSTR.",
    check: Check::LiveNode(check),
};

/// How many ports are followed for one link.
const PATIENCE: usize = 300;

/// The most characters that a port is known to receive and keep.
fn port_width(flow: &Flow<'_>, at: At, patience: &mut usize) -> usize {
    let port = flow.port(at);
    if port.ty.datatype != Type::String || *patience == 0 {
        return 0;
    }
    *patience -= 1;
    let given = match (&port.formula, flow.copied(at), &flow.node(at.0).transformation) {
        (Some(formula), ..) => width(flow, at.0, &formula.expr, patience),
        (_, Some(from), _) => port_width(flow, from, patience),
        (.., Transformation::Union(union)) => {
            let inputs = union.groups.iter().flatten().filter(|it| it.1 == at.1);
            inputs.map(|it| port_width(flow, (at.0, it.0), patience)).max().unwrap_or(0)
        }
        _ => flow.column(at).map_or(0, |_| usize::MAX),
    };
    given.min(port.ty.precision as usize)
}

/// Nothing is known of most functions' results, so they count as empty.
fn width(flow: &Flow<'_>, node: usize, expr: &Expr, patience: &mut usize) -> usize {
    let mut of = |expr: &Expr| width(flow, node, expr, patience);
    let last = expr.arguments.len().saturating_sub(1);
    let mut widest = |is_result: &dyn Fn(usize) -> bool| {
        expr.arguments
            .iter()
            .enumerate()
            .filter(|it| it.0 == last || is_result(it.0))
            .map(|it| of(it.1))
            .max()
            .unwrap_or(0)
    };
    match &expr.op {
        Op::Literal(value) => {
            if let Value::String(text) = value.get() {
                text.chars().count()
            } else {
                0
            }
        }
        Op::If => widest(&|at| at % 2 == 1),
        Op::Decode => widest(&|at| at > 0 && at % 2 == 0),
        Op::Call(call) if call.name == "||" => expr.arguments.iter().map(of).sum(),
        Op::Call(call) if ["UPPER", "LOWER", "INITCAP"].contains(&call.name) => of(&expr.arguments[0]),
        Op::Port(port) => port_width(flow, (node, *port), patience),
        _ => 0,
    }
}

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let cut = |to: At| {
        let (from, link) = flow.link(to).filter(|_| flow.copied(to).is_some())?;
        let room = link.conversion.cut?;
        let given = match flow.port(from).formula.as_ref().filter(|_| link.unstored) {
            Some(formula) => width(flow, from.0, &formula.expr, &mut { PATIENCE }),
            None => port_width(flow, from, &mut { PATIENCE }),
        };
        (given > room && flow.matters(to))
            .then(|| format!("{} takes up to {given} characters from {}", flow.typed(to), flow.name(from)))
    };
    listed("", flow.ports(node).filter_map(cut))
}
