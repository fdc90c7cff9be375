//! Keeps the first rows that leave an instance, for `run --peek`.

use std::sync::{Arc, Mutex};

use petgraph::graph::NodeIndex;

use super::batch::{Batch, Flow, NULL, Slot};
use super::builder::{Builder, Stream};
use super::program::{Live, Operator};
use crate::plan::Transformation;
use crate::value::Owned;

const USUAL_ROWS: usize = 20;

/// The rows that left an instance, or one group of it, or that arrived at a target.
#[derive(Clone, Debug, Default)]
pub struct Peeked {
    pub instance: String,
    /// A Router's output group.
    pub group: Option<String>,
    pub is_target: bool,
    pub ports: Vec<String>,
    /// All the rows, of which `first` has the first.
    pub rows: u64,
    pub first: Vec<Vec<Owned>>,
}

struct Peek {
    slots: Vec<Slot>,
    most: usize,
    seen: Arc<Mutex<Peeked>>,
}

impl Builder<'_> {
    /// Watches one group of a node, if the settings ask for that. `slots` has one for each of the node's ports.
    pub fn peek(&mut self, index: NodeIndex, group: usize, stream: &Stream, slots: &[Slot]) {
        let (node, settings) = (&self.plan.graph[index], &self.run.settings);
        if settings.peeks.get(&self.plan.session, &node.name).is_none() {
            return;
        }
        // A port that leads nowhere may never have been read or computed, and doing so could skip its row.
        let is_shown = |&port: &usize| match node.transformation {
            Transformation::Target(_) => node.ports[port].group == group && slots[port] != NULL,
            _ => node.output_group(port) == group && self.plan.links_from(index, port).next().is_some(),
        };
        let ports: Vec<usize> = (0..node.ports.len()).filter(is_shown).collect();
        let router = if let Transformation::Router(router) = &node.transformation { Some(router) } else { None };
        let seen = Arc::new(Mutex::new(Peeked {
            instance: node.name.clone(),
            group: router.map(|router| router.groups[group].0.clone()),
            ports: ports.iter().map(|&port| node.ports[port].name.clone()).collect(),
            is_target: matches!(node.transformation, Transformation::Target(_)),
            ..Peeked::default()
        }));
        let most = settings.peek_rows.unwrap_or(USUAL_ROWS);
        self.outcomes.peeks.push(seen.clone());
        self.add(vec![stream.step], None, Peek { slots: ports.iter().map(|&port| slots[port]).collect(), most, seen });
    }
}

impl Operator for Peek {
    fn prune(&mut self, live: &mut Live) {
        live.add(self.slots.iter().copied());
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let columns = batch.get(self.slots.iter().copied());
        batch.defer(move |until| {
            let (seen, rows) = (&mut *self.seen.lock().unwrap(), flow.before(*until));
            let kept = rows.iter().take(self.most - seen.first.len());
            seen.first.extend(kept.map(|&row| columns.iter().map(|column| Owned::from(*column.at(row))).collect()));
            seen.rows += rows.len() as u64;
            Ok(())
        });
        None
    }
}
