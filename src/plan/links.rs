//! Types the links, and checks that rows can flow along them.

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::bind::{Binder, Finding, Site};
use super::{Link, MatchPolicy, Node, Port, Source, Transformation};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{self, Conversion, Expr, Language, Op};
use crate::repository::{Property, TransformationKind as Kind};
use crate::value::Type;

pub(super) type Graph = DiGraph<Node, Link>;

pub(super) fn connect(binder: &Binder, graph: &mut Graph, findings: &mut Vec<Finding>) {
    let mut linked: Vec<_> = graph.node_weights().map(|node| vec![false; node.ports.len()]).collect();
    for wire in &binder.outline.wires {
        let ((from, from_port), (to, to_port)) = (wire.from, wire.to);
        let (sender, receiver) = (&graph[NodeIndex::new(from)], &graph[NodeIndex::new(to)]);
        let mut report = |mut problem: Diagnostic| {
            let (from, to) = (&sender.ports[from_port].name, &receiver.ports[to_port].name);
            problem.message = format!("the link from {}.{from} to {to}: {}", sender.name, problem.message);
            findings.push(binder.site(wire.to.0).finding(None, problem.at(&wire.xml.place())));
        };
        if std::mem::replace(&mut linked[to][to_port], true) {
            report(Diagnostic::new("port-linked-twice", "the port already has a link"));
        }
        let to_target = matches!(receiver.transformation, Transformation::Target(_));
        let converted = conversion(&sender.ports[from_port], &receiver.ports[to_port], to_target, &binder.language);
        let (unstored, mut conversion) = converted.map_err(report).unwrap_or_default();
        // Such a target must see the whole value, to reject it.
        conversion.cut = conversion.cut.filter(|_| !receiver.transformation.rejects_truncated());
        graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), Link { from_port, to_port, unstored, conversion });
    }
}

/// Whether the link takes a formula's result before it is stored, and what it does to the value.
fn conversion(from: &Port, to: &Port, to_target: bool, language: &Language) -> Result<(bool, Conversion)> {
    // A default that gives a value gives it in the port's type.
    let substitutes = from.default.as_ref().is_some_and(|default| default.expr.ty != Type::Null);
    let formula = from.formula.as_ref().filter(|_| to_target && !substitutes);
    match formula.and_then(|formula| expr::convert(formula.expr.ty, to.ty, language).ok()) {
        Some(conversion) => Ok((true, conversion)),
        None => Ok((false, expr::convert_between(from.ty, to.ty, language)?)),
    }
}

/// The output group of an active transformation, whose rows a passive one carries.
type Origin = (NodeIndex, usize);

/// Finds cycles, and branches that meet though their rows differ. Without `complete`, nodes are missing.
pub(super) fn check_flow(binder: &Binder, graph: &Graph, complete: bool, findings: &mut Vec<Finding>) -> Result<()> {
    let order = petgraph::algo::toposort(graph, None).map_err(|cycle| {
        let Node { name, place, .. } = &graph[cycle.node_id()];
        Diagnostic::new("cycle", format!("links lead from {name} back to itself")).at(place)
    })?;
    let mut origins: Vec<Option<Origin>> = vec![None; graph.node_count()];
    let nodes = binder.sites().zip(graph.node_weights());
    let active: Vec<_> = nodes.map(|(site, node)| is_active(site, node) || has_lead(node)).collect();
    for index in order {
        let (node, site) = (&graph[index], binder.site(index.index()));
        let mut groups: Vec<(usize, Origin)> = Vec::new();
        for edge in graph.edges_directed(index, Incoming) {
            let (sender, link) = (edge.source(), edge.weight());
            let is_joiner = binder.outline.parts[sender.index()].kind() == Some(Kind::Joiner);
            let output = if is_joiner { 0 } else { graph[sender].ports[link.from_port].group };
            let origin = if active[sender.index()] { Some((sender, output)) } else { origins[sender.index()] };
            let entry = origin.map(|origin| (node.ports[link.to_port].group, origin));
            groups.extend(entry.filter(|entry| !groups.contains(entry)));
        }
        groups.sort();
        origins[index.index()] = groups.first().map(|&(_, origin)| origin);
        let problems = [
            concatenation(graph, node, &groups),
            complete.then(|| unconnected(graph, site, node, &groups)).flatten(),
            nesting(node),
        ];
        findings.extend(problems.into_iter().flatten().map(|problem| site.finding(None, problem)));
        let computed = |expr: &Expr| matches!(expr.op, Op::Port(port) if !node.ports[port].input);
        let too_early = |expr: &Expr| is_lead(expr) && expr.any(&computed);
        for (number, port) in node.ports.iter().enumerate() {
            if port.formula.as_ref().is_some_and(|formula| formula.expr.any(&too_early)) {
                let problem = Diagnostic::new("unsupported-expression", "LEAD can read only input ports");
                findings.push(
                    site.finding(Some(number), problem.remedy("compute the value in an Expression before this one")),
                );
            }
        }
    }
    Ok(())
}

fn is_active(site: Site, node: &Node) -> bool {
    match (site.part.kind(), &node.transformation) {
        (_, Transformation::Lookup(lookup)) => lookup.policy == MatchPolicy::All,
        (
            Some(
                Kind::Expression
                | Kind::MappletInput
                | Kind::MappletOutput
                | Kind::Sequence
                | Kind::Lookup
                | Kind::StoredProcedure,
            ),
            _,
        ) => false,
        (Some(Kind::Java | Kind::Sql | Kind::Other), _) => site.flag(Property::IsActive).unwrap_or(true),
        _ => true,
    }
}

fn is_lead(expr: &Expr) -> bool {
    matches!(expr.op, Op::Lead(_))
}

/// Such an Expression holds its rows back, so they cannot meet those that went around it.
fn has_lead(node: &Node) -> bool {
    node.ports.iter().flat_map(|port| &port.formula).any(|formula| formula.expr.any(&is_lead))
}

fn is_file(node: &Node) -> bool {
    matches!(node.transformation, Transformation::Source(Source::File(_)))
}

fn concatenation(graph: &Graph, node: &Node, groups: &[(usize, Origin)]) -> Option<Diagnostic> {
    let pair = groups.windows(2).find(|pair| pair[0].0 == pair[1].0)?;
    let [first, second] = [0, 1].map(|side| &graph[pair[side].1.0]);
    match &node.transformation {
        // A database joins a qualifier's tables, and the other kinds have groups that are not modelled.
        Transformation::SourceQualifier | Transformation::Query(_) if !is_file(first) && !is_file(second) => None,
        Transformation::Opaque | Transformation::Target(super::Target { writer: super::Writer::Other, .. }) => None,
        _ if has_lead(first) || has_lead(second) => {
            let name = &if has_lead(first) { first } else { second }.name;
            let message = format!("one input takes ports both from {name}, which uses LEAD, and from around it");
            Some(Diagnostic::new("concatenation", message).remedy(format!("pass all the ports through {name}")))
        }
        _ => {
            let sides = if std::ptr::eq(first, second) {
                format!("two groups of {}", first.name)
            } else {
                format!("both {} and {}", first.name, second.name)
            };
            let message = format!("one input takes rows from {sides}, which are not the same rows");
            Some(Diagnostic::new("concatenation", message).remedy("bring them together with a Joiner or a Union"))
        }
    }
}

fn unconnected(graph: &Graph, site: Site, node: &Node, groups: &[(usize, Origin)]) -> Option<Diagnostic> {
    let fed = |group| groups.iter().any(|&(fed, _)| fed == group);
    let cause = match &node.transformation {
        Transformation::Source(_) | Transformation::Query(_) | Transformation::Opaque => return None,
        // A query needs no link from its table.
        Transformation::SourceQualifier if site.sources().any(|source| !is_file(&graph[NodeIndex::new(source)])) => {
            return None;
        }
        Transformation::Joiner(_) if !fed(0) || !fed(1) => "it needs both a master and a detail input",
        _ if groups.is_empty() && is_active(site, node) => "no source's rows reach it",
        _ => return None,
    };
    Some(Diagnostic::new("unconnected", cause))
}

/// Nested aggregates give one row in all, and plain ones a row for each group.
fn nesting(node: &Node) -> Option<Diagnostic> {
    fn depths(expr: &Expr, found: &mut [bool; 2]) {
        let is_aggregate = |expr: &Expr| matches!(expr.op, Op::Aggregate(_));
        if is_aggregate(expr) {
            found[usize::from(expr.arguments.iter().any(|argument| argument.any(&is_aggregate)))] = true;
        } else {
            expr.arguments.iter().for_each(|argument| depths(argument, found));
        }
    }
    let Transformation::Aggregator(_) = node.transformation else { return None };
    let mut found = [false; 2];
    node.ports.iter().flat_map(|port| &port.formula).for_each(|formula| depths(&formula.expr, &mut found));
    (found == [true; 2]).then(|| {
        Diagnostic::new("mixed-aggregates", "it has both nested and plain aggregate functions")
            .remedy("put them in two Aggregators")
    })
}

impl Site<'_> {
    /// The sources that a qualifier reads, linked or not.
    pub fn sources(self) -> impl Iterator<Item = usize> {
        let names = self.part.instance.sources.iter();
        names.filter_map(move |name| self.binder.outline.part(self.part.body, crate::repository::Class::Source, name))
    }
}
