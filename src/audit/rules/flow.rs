//! What rules ask of a mapping: where a port's value comes from, and whether it matters.

use hashbrown::{HashMap, HashSet};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::Keys;
use crate::expr::Expr;
use crate::lineage::{Cell, Lineage};
use crate::plan::normal::{self, Normal};
use crate::plan::{Link, Node, Plan, Port, Transformation};
use crate::repository::Class;
use crate::value::{PortType, Type};

/// A node and one of its ports.
pub type At = (usize, usize);

/// A mapping as it is designed, which is the same for all its sessions.
pub struct Design<'d> {
    plan: &'d Normal<'d>,
    nodes: HashMap<(Class, &'d str), usize>,
    /// By node: its ports that can change no target and have no effect.
    idle: Vec<HashSet<&'d str>>,
    live: Vec<bool>,
    /// No definition is missing.
    is_whole: bool,
}

impl<'d> Design<'d> {
    pub fn new(lineage: &'d Lineage<'d>) -> Self {
        let plan = lineage.plan;
        let nodes = plan.nodes.iter().enumerate().map(|(index, it)| ((it.class(), it.name.as_str()), index)).collect();
        let mut needed: Vec<Vec<bool>> = plan.nodes.iter().map(|node| vec![false; node.ports.len()]).collect();
        for (cell, _) in lineage.upstream(lineage.target_columns().chain([Cell::Effects])) {
            if let Cell::Port(node, port) = cell {
                needed[node][port] = true;
            }
        }
        let idle = |(node, needed): (&'d normal::Node<'d>, &Vec<bool>)| {
            let named =
                |wanted| node.ports.iter().zip(needed).filter(move |it| *it.1 == wanted).map(|it| it.0.name.as_str());
            let mut idle: HashSet<_> = named(false).collect();
            // An input and an output may share a name.
            named(true).for_each(|name| _ = !idle.is_empty() && idle.remove(name));
            idle
        };
        let is_whole = plan.nodes.iter().all(|it| !matches!(it.shape, normal::Shape::Missing(_)));
        Self {
            plan,
            nodes,
            idle: plan.nodes.iter().zip(&needed).map(idle).collect(),
            live: lineage.live_nodes(),
            is_whole,
        }
    }
}

pub struct Flow<'f> {
    pub plan: &'f Plan,
    pub has_session: bool,
    pub keys: &'f Keys,
    design: &'f Design<'f>,
    /// By node and port: the node that links to it, and the link.
    senders: Vec<Vec<Option<(usize, &'f Link)>>>,
}

impl<'f> Flow<'f> {
    pub fn new(plan: &'f Plan, has_session: bool, design: &'f Design<'f>, keys: &'f Keys) -> Self {
        let mut senders: Vec<_> = plan.graph.node_weights().map(|node| vec![None; node.ports.len()]).collect();
        for edge in plan.graph.edge_references() {
            senders[edge.target().index()][edge.weight().to_port] = Some((edge.source().index(), edge.weight()));
        }
        Self { plan, has_session, keys, design, senders }
    }

    pub fn node(&self, node: usize) -> &'f Node {
        &self.plan.graph[NodeIndex::new(node)]
    }

    pub fn port(&self, (node, port): At) -> &'f Port {
        &self.node(node).ports[port]
    }

    pub fn ports(&self, node: usize) -> impl Iterator<Item = At> + use<> {
        (0..self.node(node).ports.len()).map(move |port| (node, port))
    }

    pub fn link(&self, (node, port): At) -> Option<(At, &'f Link)> {
        self.senders[node][port].map(|(sender, link)| ((sender, link.from_port), link))
    }

    pub fn name(&self, at: At) -> String {
        format!("{}.{}", self.node(at.0).name, self.port(at).name)
    }

    /// Such as `PRICE decimal(9,2)`.
    pub fn typed(&self, at: At) -> String {
        let Port { name, ty: PortType { datatype, precision, scale }, .. } = self.port(at);
        match datatype {
            Type::Decimal => format!("{name} decimal({precision},{scale})"),
            Type::String => format!("{name} string({precision})"),
            _ => format!("{name} {}", datatype.to_string().to_lowercase()),
        }
    }

    fn designed_index(&self, node: usize) -> Option<usize> {
        let class = match self.node(node).transformation {
            Transformation::Source(_) => Class::Source,
            Transformation::Target(_) => Class::Target,
            _ => Class::Transformation,
        };
        self.design.nodes.get(&(class, self.node(node).name.as_str())).copied()
    }

    pub fn designed(&self, node: usize) -> Option<&'f normal::Node<'f>> {
        self.designed_index(node).map(|index| &self.design.plan.nodes[index])
    }

    pub fn is_set(&self, node: usize, label: &str) -> bool {
        self.designed(node).is_some_and(|it| it.facts.is_set(label))
    }

    /// Whether the port can change a target, or has an effect.
    pub fn matters(&self, at: At) -> bool {
        self.designed_index(at.0).is_none_or(|node| !self.design.idle[node].contains(self.port(at).name.as_str()))
    }

    /// Whether any part of the node does. That is not known where a definition is missing.
    pub fn node_matters(&self, node: usize) -> Option<bool> {
        self.designed_index(node).filter(|_| self.design.is_whole).map(|index| self.design.live[index])
    }

    /// The port whose value this one takes as it is. A query's ports do not take their links'.
    pub fn copied(&self, at: At) -> Option<At> {
        let copy = |copies: &[(usize, usize)]| copies.iter().find(|it| it.0 == at.1).map(|it| (at.0, it.1));
        match (&self.node(at.0).transformation, &self.port(at).formula) {
            (_, Some(formula)) => {
                if let crate::expr::Op::Port(port) = formula.expr.op {
                    Some((at.0, port))
                } else {
                    None
                }
            }
            (Transformation::Router(router), _) if !self.port(at).input => copy(&router.copies),
            (Transformation::Query(_), _) if self.is_set(at.0, "Sql Query") => None,
            _ => self.link(at).map(|it| it.0),
        }
    }

    /// The ports that a value has passed, back to where it was read or computed.
    pub fn trail(&self, at: At) -> impl Iterator<Item = At> {
        // Variable ports may copy one another in a circle.
        std::iter::successors(Some(at), |&at| self.copied(at)).take(200)
    }

    /// The port at which a value was read from a file or a table, if it has not been computed since.
    pub fn column(&self, at: At) -> Option<At> {
        self.trail(at).last().filter(|&(node, port)| match &self.node(node).transformation {
            Transformation::Source(_) | Transformation::Query(_) => true,
            Transformation::Lookup(lookup) => lookup.columns.contains(&port),
            _ => false,
        })
    }

    /// A node's formulas and conditions, each with its port if it has one.
    pub fn expressions(&self, node: usize) -> impl Iterator<Item = (Option<At>, &'f Expr)> {
        let formulas = self.ports(node).filter_map(|at| Some((Some(at), &self.port(at).formula.as_ref()?.expr)));
        formulas.chain(self.node(node).transformation.conditions().into_iter().map(|it| (None, it)))
    }
}
