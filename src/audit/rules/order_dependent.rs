use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::flow::At;
use super::{Check, Flow, Rule, Severity};
use crate::expr::{Expr, Op};
use crate::plan::{Source, Transformation};
use crate::sql;

pub const RULE: Rule = Rule {
    code: "order-dependent",
    severity: Severity::Medium,
    title: "Logic depends on an order that nothing sets",
    doc: "Variables that remember the previous row, running functions, FIRST, LAST and Sorted Input need rows in a known \
        order. A query without ORDER BY and a Union promise none, and another engine will give another. A file has an \
        order, so it is reported only where the logic needs it sorted. Plain row counters and constant keys are left alone.",
    remedy: "Put a Sorter before it, or an ORDER BY in the query.",
    check: Check::LiveNode(check),
};

/// What depends on the order, and whether it needs equal keys together.
fn dependence(flow: &Flow<'_>, node: usize) -> Option<(String, bool)> {
    // Rows are in the order of a constant key however they come.
    let varies = |port: usize| {
        let formula = flow.trail((node, port)).last().and_then(|at| flow.port(at).formula.as_ref());
        !formula.is_some_and(|it| matches!(it.expr.op, Op::Literal(_)))
    };
    match &flow.node(node).transformation {
        Transformation::Aggregator(it) if it.sorted_input && it.group_by.iter().any(|&port| varies(port)) => {
            return Some(("Sorted Input".into(), true));
        }
        Transformation::Joiner(it)
            if it.sorted_input && it.condition.iter().any(|it| varies(it.cached.0) || varies(it.probe.0)) =>
        {
            return Some(("Sorted Input".into(), true));
        }
        _ => {}
    }
    let is_variable = |at: At| flow.port(at).formula.is_some() && !flow.port(at).output;
    let mut found = None;
    for (at, expr) in flow.expressions(node).filter_map(|(at, expr)| Some((at?, expr))) {
        // A variable that comes later still holds the previous row's value.
        let remembers =
            |it: &Expr| matches!(it.op, Op::Port(port) if port >= at.1 && is_variable(at) && is_variable((node, port)));
        let reads_row = expr.any(&|it| matches!(it.op, Op::Port(port) if port != at.1));
        let mut function = None;
        expr.walk(&mut |it| match &it.op {
            Op::Running(it) if it.variable.is_none() && it.name != "RAND" => function = Some(it.name),
            Op::Aggregate(it) if ["FIRST", "LAST"].contains(&it.name) => function = Some(it.name),
            Op::Lead(_) => function = Some("LEAD"),
            _ => {}
        });
        let name = &flow.port(at).name;
        let cause = match function {
            Some(function) => (format!("{function} in {name}"), false),
            None if reads_row && expr.any(&remembers) => {
                let is_equality = |it: &Expr| matches!(&it.op, Op::Call(call) if ["=", "<>"].contains(&call.name));
                let is_key_test = |it: &Expr| {
                    is_equality(it)
                        && it.arguments.iter().any(remembers)
                        && it.arguments.iter().all(|it| matches!(it.op, Op::Port(_)))
                };
                (format!("{name}, which reads the previous row,"), expr.any(&is_key_test))
            }
            None => continue,
        };
        if flow.matters(at) && found.as_ref().is_none_or(|(_, needs_sort)| !needs_sort && cause.1) {
            found = Some(cause);
        }
    }
    found
}

/// The nearest node upstream whose rows come in no known order.
fn disorder(flow: &Flow<'_>, node: usize, needs_sort: bool) -> Option<String> {
    let graph = &flow.plan.graph;
    let (mut pending, mut seen) = (vec![NodeIndex::new(node)], hashbrown::HashSet::new());
    while let Some(index) = pending.pop() {
        for sender in graph.neighbors_directed(index, Incoming).filter(|&it| seen.insert(it)) {
            let name = &graph[sender].name;
            match &graph[sender].transformation {
                Transformation::Sorter(_) | Transformation::Aggregator(_) | Transformation::Rank(_) => {}
                Transformation::Query(query) if query.sql.iter().all(|it| sql::mentions(it, "ORDER")) => {}
                Transformation::Query(_) => return Some(format!("{name} has no ORDER BY")),
                Transformation::Union(_) => return Some(format!("the Union {name} keeps no order")),
                Transformation::Source(Source::File(_)) if needs_sort => {
                    return Some(format!("nothing sorts the file {name}"));
                }
                Transformation::Opaque => {}
                _ => pending.push(sender),
            }
        }
    }
    None
}

fn check(flow: &Flow<'_>, node: usize) -> Option<String> {
    let (cause, needs_sort) = dependence(flow, node)?;
    Some(format!("{cause} depends on the order of rows, and {}", disorder(flow, node, needs_sort)?))
}
