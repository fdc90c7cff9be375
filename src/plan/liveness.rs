//! Tells the logic that a session needs from dead logic, whose problems PowerCenter never meets.

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::bind::{Binder, Finding, Site};
use super::links::Graph;
use super::ports::null_formula;
use super::{FileTarget, Node, Target, Transformation, Writer};
use crate::diagnostic::Diagnostic;
use crate::expr::{Expr, Op};
use crate::repository::{Property, Role, TransformationKind as Kind};

/// Marks the live nodes, and keeps the problems of live logic. A dead port that did not compile becomes NULL.
pub(super) fn sift(binder: &Binder, graph: &mut Graph, mut findings: Vec<Finding>) -> Vec<Diagnostic> {
    let live = live_ports(binder, graph);
    for (node, ports) in graph.node_weights_mut().zip(&live) {
        node.live = ports.is_some();
    }
    findings.sort_by_key(|finding| finding.node);
    let mut problems = Vec::new();
    for Finding { node, port, problem } in findings {
        match (&live[node], port) {
            (Some(_), None) => problems.push(problem),
            (Some(ports), Some(port)) if ports[port] => problems.push(problem),
            (_, Some(port)) => {
                let port = &mut graph[NodeIndex::new(node)].ports[port];
                (port.formula, port.default) = (port.formula.as_ref().map(|_| Box::new(null_formula())), None);
            }
            (None, None) => {}
        }
    }
    problems
}

/// For each live node, which of its ports are live.
fn live_ports(binder: &Binder, graph: &Graph) -> Vec<Option<Vec<bool>>> {
    let mut live: Vec<Option<Vec<bool>>> = vec![None; graph.node_count()];
    // A node, and one of its ports that is needed.
    let mut pending: Vec<(usize, Option<usize>)> = Vec::new();
    pending.extend(binder.sites().filter(|&site| is_root(site, graph)).map(|site| (site.index, None)));
    while let Some((index, port)) = pending.pop() {
        let (site, node) = (binder.site(index), &graph[NodeIndex::new(index)]);
        let needs = |expr: &Expr, pending: &mut Vec<_>| {
            expr.walk(&mut |expr| match expr.op {
                Op::Port(port) => pending.push((index, Some(port))),
                Op::Lookup(lookup) => pending.push((lookup, None)),
                _ => {}
            });
        };
        let ports = live[index].get_or_insert_with(|| {
            let links = graph.edges_directed(NodeIndex::new(index), Incoming);
            pending.extend(links.map(|edge| (edge.source().index(), Some(edge.weight().from_port))));
            pending.extend(site.sources().map(|source| (source, None)));
            pending.extend(
                (0..node.ports.len()).filter(|&port| always_needed(site, node, port)).map(|port| (index, Some(port))),
            );
            node.transformation.conditions().into_iter().for_each(|condition| needs(condition, &mut pending));
            vec![false; node.ports.len()]
        });
        if let Some(port) = port.filter(|&port| !std::mem::replace(&mut ports[port], true)) {
            let port = &node.ports[port];
            port.formula.iter().chain(&port.default).for_each(|formula| needs(&formula.expr, &mut pending));
        }
    }
    live
}

fn is_root(site: Site, graph: &Graph) -> bool {
    let index = NodeIndex::new(site.index);
    let fed = graph.edges_directed(index, Incoming).next().is_some();
    match site.part.kind() {
        None => matches!(graph[index].transformation, Transformation::Target(_)),
        Some(Kind::StoredProcedure) => fed || site.part.properties.changed(Property::ProcedureType).is_some(),
        Some(Kind::Java | Kind::Sql | Kind::Other) => fed,
        _ => fed && (0..graph[index].ports.len()).any(|port| has_side_effect(site, &graph[index], port)),
    }
}

/// It goes by the text, since the expression may not have compiled.
fn has_side_effect(site: Site, node: &Node, port: usize) -> bool {
    const FUNCTIONS: [&str; 5] = ["ABORT", "SETVARIABLE", "SETMAXVARIABLE", "SETMINVARIABLE", "SETCOUNTVARIABLE"];
    let text = node.ports[port].formula.as_ref().and_then(|_| site.expression(port).ok()).unwrap_or_default();
    text.match_indices('(').any(|(end, _)| {
        let name = text[..end].trim_end().rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        FUNCTIONS.iter().any(|function| function.eq_ignore_ascii_case(name))
    })
}

/// Whether a live node needs a port that no link takes.
fn always_needed(site: Site, node: &Node, index: usize) -> bool {
    let Some(formula) = &node.ports[index].formula else { return node.ports[index].default.is_some() };
    let declared = &site.part.declared()[index];
    // A variable is evaluated for every row, so one that compiled is needed even if nothing reads it.
    let evaluated = declared.role == Role::Variable && !matches!(formula.expr.op, Op::Hole(_));
    evaluated || declared.group_by || declared.role == Role::Rank || has_side_effect(site, node, index)
}

impl Transformation {
    /// The expressions that belong to no port.
    pub fn conditions(&self) -> Vec<&Expr> {
        match self {
            Self::Filter(expression)
            | Self::TransactionControl(expression)
            | Self::UpdateStrategy { expression, .. } => vec![expression],
            Self::Router(router) => router.groups.iter().flat_map(|(_, condition)| condition).collect(),
            Self::Target(Target { writer: Writer::File(FileTarget { name_expression, .. }), .. }) => {
                name_expression.iter().collect()
            }
            Self::Lookup(super::Lookup { dynamic: Some(cache), .. }) => {
                let values = cache.associations.iter().flat_map(|association| &association.value);
                values.map(|formula| &formula.expr).chain([&cache.update_condition]).collect()
            }
            _ => Vec::new(),
        }
    }
}
