//! Notes where rows multiply: in a Joiner, in a query of several tables, and in a Lookup that gives all its matches.

use std::collections::BTreeSet;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::Flow;
use crate::plan::Transformation;
use crate::sample::model::{Id, Join, Side};

impl Flow<'_> {
    /// The hands whose rows arrive in an input group. An Aggregator leaves one row for a key of `width` ports, unless
    /// it groups by more.
    fn suppliers(&self, index: NodeIndex, group: usize, width: usize) -> BTreeSet<usize> {
        let graph = &self.plan.graph;
        let links = graph.edges_directed(index, Incoming);
        let links = links.filter(|it| graph[index].ports[it.weight().to_port].group == group);
        let (mut pending, mut seen): (Vec<_>, _) = (links.map(|it| it.source()).collect(), BTreeSet::new());
        let mut hands = BTreeSet::new();
        while let Some(index) = pending.pop() {
            match &graph[index].transformation {
                _ if !seen.insert(index) => continue,
                Transformation::Aggregator(it) if it.group_by.len() <= width => continue,
                Transformation::Lookup(_) => {}
                _ => hands.extend(self.hands.get(&index).into_iter().flatten()),
            }
            pending.extend(graph.neighbors_directed(index, Incoming));
        }
        hands
    }

    /// `pairs` has the cached and the probing term of each equality.
    pub(super) fn cache_join(&mut self, index: NodeIndex, matched: Id, pairs: &[[Id; 2]]) {
        let node = &self.plan.graph[index];
        let is_joiner = matches!(node.transformation, Transformation::Joiner(_));
        let cached = match is_joiner {
            true => self.suppliers(index, 1, pairs.len()),
            false => self.hands.get(&index).cloned().unwrap_or_default(),
        };
        let hands = [cached, self.suppliers(index, 0, pairs.len())];
        let side = |at: usize| {
            let key: Vec<Id> = pairs.iter().map(|pair| pair[at]).collect();
            let (behind, own) = (self.model.places_behind(&key), &hands[at] - &hands[1 - at]);
            let keyed: Vec<_> = own.iter().copied().filter(|&hand| behind.iter().any(|it| it.0 == hand)).collect();
            Side { hands: if keyed.is_empty() { own.into_iter().collect() } else { keyed }, key }
        };
        let mut sides = vec![side(0), side(1)];
        let ports = |group: usize| node.ports.iter().filter(|port| port.group == group).count();
        if is_joiner && ports(0) < ports(1) {
            sides.reverse();
        }
        self.model.joins.push(Join { matched, sides });
    }

    /// `pairs` has the query's equalities, and `results` its columns. The tables of a union need not meet at all.
    pub(super) fn query_join(
        &mut self,
        hands: &BTreeSet<usize>,
        matched: Id,
        pairs: &[[Id; 2]],
        results: &[Id],
        is_union: bool,
    ) {
        let model = &*self.model;
        let is_from = |id: Id, hand: usize| model.sources(id).iter().any(|it| it.0 == hand);
        let side = |&hand: &usize| {
            let both_ways = pairs.iter().flat_map(|&[a, b]| [[a, b], [b, a]]);
            let meets =
                |&[own, other]: &[Id; 2]| is_from(own, hand) && model.sources(other).iter().any(|it| it.0 != hand);
            Side { hands: vec![hand], key: both_ways.filter(meets).map(|pair| pair[0]).collect() }
        };
        let mut sides: Vec<_> = hands.iter().map(side).filter(|it| !is_union || !it.key.is_empty()).collect();
        sides.sort_by_cached_key(|side| results.iter().filter(|&&id| is_from(id, side.hands[0])).count());
        self.model.joins.extend((sides.len() > 1).then_some(Join { matched, sides }));
    }
}
