//! The order in which a plan's nodes take their rows, which the engine and the translations both keep to.

use std::collections::{HashMap, HashSet};

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::{Formula, Link, MatchPolicy, Node, Plan, Source, Transformation};
use crate::expr::{Expr, Op};

/// An input group of a node.
pub type Inlet = (NodeIndex, usize);

/// For an output group of an active node: the Sequence Generators and consumers that draw for its rows.
pub type Shared = HashMap<(NodeIndex, usize), Vec<(NodeIndex, Inlet)>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visit {
    /// All that feeds a Joiner's master input has its steps.
    Master,
    Node,
}

pub struct Schedule {
    /// By node: a number for its target load order group.
    pub groups: Vec<usize>,
    pub visits: Vec<(NodeIndex, Visit)>,
    /// The nodes that take no rows but a Sequence Generator's, and so have their consumer's.
    pub rowless: HashSet<NodeIndex>,
    pub shared: Shared,
}

impl Node {
    /// Whether its rows are others than those that it receives.
    pub fn is_active(&self) -> bool {
        match &self.transformation {
            Transformation::Expression | Transformation::Sequence(_) => false,
            Transformation::Lookup(lookup) => lookup.policy == MatchPolicy::All,
            Transformation::Invocation(invocation) => invocation.most_rows.is_some(),
            _ => true,
        }
    }

    /// The output group that a port belongs to.
    pub fn output_group(&self, port: usize) -> usize {
        use Transformation::{Router, Source, SourceQualifier};
        if matches!(self.transformation, Router(_) | Source(_) | SourceQualifier) { self.ports[port].group } else { 0 }
    }
}

impl Plan {
    /// For a plan with no problems.
    pub fn schedule(&self) -> Schedule {
        let (groups, mut rowless) = (self.load_groups(), HashSet::new());
        let visits = self.order(&groups);
        let order: Vec<_> = visits.iter().filter(|(_, visit)| *visit == Visit::Node).map(|(index, _)| *index).collect();
        for &index in &order {
            let mut senders = self.graph.neighbors_directed(index, Incoming);
            if !self.graph[index].is_active() && senders.all(|sender| rowless.contains(&sender)) {
                rowless.insert(index);
            }
        }
        Schedule { shared: self.shared_sequences(&order, &rowless), groups, visits, rowless }
    }

    /// The links into a node, in port order.
    pub fn links(&self, index: NodeIndex) -> Vec<(NodeIndex, &Link)> {
        let edges = self.graph.edges_directed(index, Incoming);
        let mut links: Vec<_> = edges.map(|edge| (edge.source(), edge.weight())).collect();
        links.sort_by_key(|(_, link)| link.to_port);
        links
    }

    /// Those into one input group.
    pub fn links_into(&self, (index, group): Inlet) -> Vec<(NodeIndex, &Link)> {
        let mut links = self.links(index);
        links.retain(|(_, link)| self.graph[index].ports[link.to_port].group == group);
        links
    }

    /// The nodes that run.
    pub fn live_nodes(&self) -> impl Iterator<Item = &Node> {
        self.graph.node_weights().filter(|node| node.live)
    }

    /// The links from one port to nodes that run.
    pub fn links_from(&self, index: NodeIndex, port: usize) -> impl Iterator<Item = &Link> {
        let edges = self.graph.edges_directed(index, Outgoing).filter(move |edge| self.graph[edge.target()].live);
        edges.map(|edge| edge.weight()).filter(move |link| link.from_port == port)
    }

    /// Each node's target load order group. A Sequence Generator may serve several.
    fn load_groups(&self) -> Vec<usize> {
        let graph = &self.graph;
        let mut joined = petgraph::unionfind::UnionFind::new(graph.node_count());
        for edge in graph
            .edge_references()
            .filter(|edge| !matches!(graph[edge.source()].transformation, Transformation::Sequence(_)))
        {
            joined.union(edge.source().index(), edge.target().index());
        }
        joined.into_labeling()
    }

    /// Upstream first, by target load order. A master comes before its detail, so that the detail can stream.
    fn order(&self, groups: &[usize]) -> Vec<(NodeIndex, Visit)> {
        let graph = &self.graph;
        let mut order = Vec::new();
        let mut seen = HashSet::new();
        let mut roots: Vec<_> = self.load_order.iter().copied().chain(graph.node_indices()).collect();
        let first: HashMap<_, _> =
            roots.iter().enumerate().rev().map(|(at, root)| (groups[root.index()], at)).collect();
        roots.sort_by_key(|root| first[&groups[root.index()]]);
        for root in roots
            .into_iter()
            .filter(|&root| graph[root].live && graph.neighbors_directed(root, Incoming).next().is_some())
        {
            let mut stack = vec![(root, None)];
            while let Some((index, visit)) = stack.pop() {
                if let Some(visit) = visit {
                    order.push((index, visit));
                } else if !matches!(graph[index].transformation, Transformation::Source(Source::Table))
                    && seen.insert(index)
                {
                    stack.push((index, Some(Visit::Node)));
                    let mut links: Vec<_> = self
                        .links(index)
                        .into_iter()
                        .map(|(sender, link)| (sender, graph[index].ports[link.to_port].group))
                        .collect();
                    links.sort_by_key(|(_, group)| *group);
                    let is_joiner = matches!(graph[index].transformation, Transformation::Joiner(_));
                    let (masters, others): (Vec<_>, Vec<_>) =
                        links.into_iter().rev().partition(|(_, group)| is_joiner && *group > 0);
                    stack.extend(others.into_iter().map(|(sender, _)| (sender, None)));
                    stack.extend(is_joiner.then_some((index, Some(Visit::Master))));
                    stack.extend(masters.into_iter().map(|(sender, _)| (sender, None)));
                }
            }
        }
        order
    }

    /// The consumers of the counters that have several.
    fn shared_sequences(&self, order: &[NodeIndex], rowless: &HashSet<NodeIndex>) -> Shared {
        let graph = &self.graph;
        let mut consumers: Vec<(&str, NodeIndex, Inlet)> = Vec::new();
        for &index in order {
            for (sender, link) in self.links(index) {
                if let Transformation::Sequence(sequence) = &graph[sender].transformation
                    && link.from_port == sequence.nextval
                {
                    let consumer = (sequence.counter.as_str(), sender, (index, graph[index].ports[link.to_port].group));
                    consumers.extend(Some(consumer).filter(|consumer| !consumers.contains(consumer)));
                }
            }
        }
        let mut shared = Shared::new();
        for &(counter, sequence, inlet) in &consumers {
            if consumers.iter().filter(|(other, ..)| *other == counter).count() > 1
                && let Some(root) = self.root(inlet, rowless)
            {
                shared.entry(root).or_default().push((sequence, inlet));
            }
        }
        shared
    }

    /// The active output group whose rows reach an input.
    fn root(&self, mut inlet: Inlet, rowless: &HashSet<NodeIndex>) -> Option<(NodeIndex, usize)> {
        let graph = &self.graph;
        while rowless.contains(&inlet.0) {
            let edge = graph.edges_directed(inlet.0, Outgoing).find(|edge| graph[edge.target()].live)?;
            inlet = (edge.target(), graph[edge.target()].ports[edge.weight().to_port].group);
        }
        loop {
            let mut links = self.links(inlet.0).into_iter().filter(|(sender, _)| !rowless.contains(sender));
            let (sender, link) = links.find(|(_, link)| graph[inlet.0].ports[link.to_port].group == inlet.1)?;
            if graph[sender].is_active() {
                return Some((sender, graph[sender].output_group(link.from_port)));
            }
            inlet = (sender, 0);
        }
    }

    /// The output ports that are evaluated: those linked onward, and those that set a variable.
    pub fn evaluated(&self, index: NodeIndex) -> Vec<(usize, &Formula)> {
        let sets = |expr: &Expr| matches!(&expr.op, Op::Running(running) if running.variable.is_some());
        let ports = self.graph[index].ports.iter().enumerate().filter(|(_, port)| port.output);
        let formulas = ports.filter_map(|(number, port)| Some((number, port.formula.as_deref()?)));
        formulas
            .filter(|(port, formula)| formula.expr.any(&sets) || self.links_from(index, *port).next().is_some())
            .collect()
    }
}
