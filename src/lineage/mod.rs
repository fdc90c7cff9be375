//! Which ports can change which target columns, in one normalized plan.
//!
//! It follows values and the conditions that choose rows. It does not follow incidental row errors, such as a date that
//! does not parse: any value can cause one, and the row is then skipped.

mod build;
mod columns;
mod qualifier;
pub mod views;

pub use columns::{Column, Origin, Stored, columns, reached_from};

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::plan::normal::Normal;
use crate::repository::Class;

/// How one thing bears on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// It goes into the value.
    Value,
    /// It only decides which rows arrive, in what order, or which row a value is taken from.
    Condition,
}

/// A part of a plan, by the indexes of its node and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell {
    Port(usize, usize),
    /// Which rows leave a node.
    Rows(usize),
    /// A node's own settings.
    Logic(usize),
    /// A column that only SQL names, by its index in [`Lineage::outside`].
    Outside(usize),
    /// What a session does besides writing its targets: variables, `ABORT`, procedures.
    Effects,
}

pub struct Lineage<'p> {
    pub plan: &'p Normal<'p>,
    /// Tables and columns.
    pub outside: Vec<(String, String)>,
    graph: DiGraph<Cell, Via>,
    /// Each node's first vertex: its ports, then its rows, then its logic.
    starts: Vec<usize>,
}

impl Lineage<'_> {
    fn vertex(&self, cell: Cell) -> NodeIndex {
        let effects = self.starts[self.plan.nodes.len()];
        NodeIndex::new(match cell {
            Cell::Port(node, port) => self.starts[node] + port,
            Cell::Rows(node) => self.starts[node + 1] - 2,
            Cell::Logic(node) => self.starts[node + 1] - 1,
            Cell::Effects => effects,
            Cell::Outside(index) => effects + 1 + index,
        })
    }

    /// The cells at the end of any path from `seeds`, each with `Value` if some such path has no condition in it.
    fn walk(&self, seeds: impl IntoIterator<Item = Cell>, direction: Direction) -> Vec<(Cell, Via)> {
        let mut best: Vec<Option<Via>> = vec![None; self.graph.node_count()];
        let mut pending: Vec<_> = seeds.into_iter().map(|cell| (self.vertex(cell), Via::Value)).collect();
        while let Some((vertex, via)) = pending.pop() {
            if best[vertex.index()].is_none_or(|known| via < known) {
                best[vertex.index()] = Some(via);
                let next = |edge: petgraph::graph::EdgeReference<Via>| {
                    (if direction == Outgoing { edge.target() } else { edge.source() }, via.max(*edge.weight()))
                };
                pending.extend(self.graph.edges_directed(vertex, direction).map(next));
            }
        }
        self.graph.node_weights().zip(best).filter_map(|(&cell, via)| Some((cell, via?))).collect()
    }

    /// The graph, for a reader that walks it elsewhere. Its vertices are each node's ports, rows and logic, then the
    /// effects, then the outside columns.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, Via)> {
        self.graph.edge_references().map(|edge| (edge.source().index(), edge.target().index(), *edge.weight()))
    }

    /// All that `seeds` can change, themselves included.
    pub fn downstream(&self, seeds: impl IntoIterator<Item = Cell>) -> Vec<(Cell, Via)> {
        self.walk(seeds, Outgoing)
    }

    /// All that can change `seeds`, themselves included.
    pub fn upstream(&self, seeds: impl IntoIterator<Item = Cell>) -> Vec<(Cell, Via)> {
        self.walk(seeds, Incoming)
    }

    pub fn is_target_column(&self, cell: Cell) -> bool {
        matches!(cell, Cell::Port(node, port) if self.plan.is_target(&self.plan.nodes[node]) && !self.plan.nodes[node].ports[port].is_group)
    }

    /// A column of a source, of a lookup's table, or of a table in a query.
    pub fn is_source_column(&self, cell: Cell) -> bool {
        match cell {
            Cell::Port(node, port) => {
                self.plan.nodes[node].class() == Class::Source || self.plan.nodes[node].ports[port].is_lookup
            }
            cell => matches!(cell, Cell::Outside(_)),
        }
    }

    pub fn target_columns(&self) -> impl Iterator<Item = Cell> {
        self.graph.node_weights().copied().filter(|&cell| self.is_target_column(cell))
    }

    /// The instance or table, and the column.
    pub fn column(&self, cell: Cell) -> Option<(&str, &str)> {
        match cell {
            Cell::Port(node, port) => Some((&self.plan.nodes[node].name, &self.plan.nodes[node].ports[port].name)),
            Cell::Outside(index) => Some((&self.outside[index].0, &self.outside[index].1)),
            _ => None,
        }
    }

    /// For each node, whether any part of it can change a target or has an effect.
    pub fn live_nodes(&self) -> Vec<bool> {
        let mut live = vec![false; self.plan.nodes.len()];
        for (cell, _) in self.upstream(self.target_columns().chain([Cell::Effects])) {
            if let Cell::Port(node, _) | Cell::Rows(node) | Cell::Logic(node) = cell {
                live[node] = true;
            }
        }
        live
    }
}
