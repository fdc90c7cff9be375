//! Pairs the nodes and ports of two plans: by name, and then by structure.
//!
//! A wrong pair only makes the list of changes longer, since all that differs between a pair is still compared.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashMap;

use crate::expr::syntax::rename;
use crate::plan::normal::{Node, Normal, Port, Shape};
use crate::repository::{Code, Weight};

/// The share of their features that two things must have in common.
const ALIKE: f64 = 0.55;
/// Past this many candidate pairs, only things with all their features in common are paired.
const MOST_CANDIDATES: usize = 250_000;

pub(super) fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// For the old and the new side, each thing's partner on the other.
#[derive(Clone, Default)]
pub struct Partners(pub [Vec<Option<usize>>; 2]);

impl Partners {
    pub fn by_name<K: Hash + Eq>(names: [Vec<K>; 2]) -> Self {
        let mut partners = Self([0, 1].map(|side| vec![None; names[side].len()]));
        let mut waiting: HashMap<_, Vec<_>> = HashMap::new();
        names[0].iter().enumerate().rev().for_each(|(old, name)| waiting.entry(name).or_default().push(old));
        for (new, name) in names[1].iter().enumerate() {
            waiting.get_mut(name).and_then(Vec::pop).into_iter().for_each(|old| partners.join(old, new));
        }
        partners
    }

    fn join(&mut self, old: usize, new: usize) {
        (self.0[0][old], self.0[1][new]) = (Some(new), Some(old));
    }

    pub fn single(&self, side: usize) -> impl Iterator<Item = usize> {
        self.0[side].iter().enumerate().filter(|(_, partner)| partner.is_none()).map(|(index, _)| index)
    }

    /// Old and new, in the new order.
    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        self.0[1].iter().enumerate().filter_map(|(new, old)| Some([(*old)?, new]))
    }

    /// The same for two partners, and for nothing else.
    pub fn identity(&self, side: usize, index: usize) -> (usize, usize) {
        self.0[side][index].filter(|_| side == 1).map_or((side, index), |old| (0, old))
    }

    /// The pairs that are alike enough, best first. `features` gives a kind, which must be the same, and the rest.
    fn alike(&self, features: impl Fn(usize, usize) -> (u64, Vec<u64>)) -> Vec<[usize; 2]> {
        if self.single(0).next().is_none() || self.single(1).next().is_none() {
            return Vec::new();
        }
        let [old, new] = [0, 1].map(|side| {
            let sorted = |index| {
                let (kind, mut features) = features(side, index);
                features.sort_unstable();
                (index, (kind, features))
            };
            self.single(side).map(sorted).collect::<Vec<_>>()
        });
        if old.len() * new.len() > MOST_CANDIDATES {
            let same = Self::by_name([&old, &new].map(|side| side.iter().map(|it| &it.1).collect()));
            return same.pairs().map(|[a, b]| [old[a].0, new[b].0]).collect();
        }
        let mut scored = Vec::new();
        for (a, (kind, ours)) in &old {
            let scores =
                new.iter().filter(|it| it.1.0 == *kind).map(|(b, (_, theirs))| (likeness(ours, theirs), [*a, *b]));
            scored.extend(scores.filter(|it| it.0 >= ALIKE));
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|it| it.1).collect()
    }

    fn join_free(&mut self, candidates: Vec<[usize; 2]>) -> bool {
        for &[old, new] in &candidates {
            if self.0[0][old].is_none() && self.0[1][new].is_none() {
                self.join(old, new);
            }
        }
        !candidates.is_empty()
    }
}

fn likeness(mut a: &[u64], mut b: &[u64]) -> f64 {
    let (total, mut shared) = (a.len() + b.len(), 0);
    while let ([x, rest_a @ ..], [y, rest_b @ ..]) = (a, b) {
        shared += usize::from(x == y);
        (a, b) = (if x <= y { rest_a } else { a }, if y <= x { rest_b } else { b });
    }
    if total == 0 { 1.0 } else { 2.0 * shared as f64 / total as f64 }
}

pub struct Pairing {
    pub nodes: Partners,
    /// By the index of the new node.
    pub ports: Vec<Partners>,
}

impl Pairing {
    pub fn new(plans: [&Normal; 2]) -> Self {
        let mut nodes = Partners::by_name(
            plans.map(|plan| plan.nodes.iter().map(|it| (&it.kind, it.name.to_lowercase())).collect()),
        );
        // For each node and port, the nodes and ports that it links to.
        let receivers = plans.map(|plan| {
            let mut receivers: Vec<Vec<Vec<_>>> =
                plan.nodes.iter().map(|node| vec![Vec::new(); node.ports.len()]).collect();
            for (index, node) in plan.nodes.iter().enumerate() {
                for (at, port) in node.ports.iter().enumerate() {
                    port.from.iter().for_each(|&(sender, from)| receivers[sender][from].push((index, at)));
                }
            }
            receivers
        });
        let neighbour = |nodes: &Partners, side: usize, index: usize| match nodes.0[side][index] {
            Some(_) => hash(nodes.identity(side, index)),
            None => hash(&plans[side].nodes[index].kind),
        };
        loop {
            let features = |side: usize, index: usize| {
                let node = &plans[side].nodes[index];
                let mut features = node_features(node);
                for (port, receivers) in node.ports.iter().zip(&receivers[side][index]) {
                    features.extend(port_features(port));
                    features.extend(port.from.iter().map(|from| hash((0, neighbour(&nodes, side, from.0)))));
                    features.extend(receivers.iter().map(|to| hash((1, neighbour(&nodes, side, to.0)))));
                }
                features.extend(node.after.iter().map(|after| hash((2, neighbour(&nodes, side, after.0)))));
                let essence = match node.shape {
                    // A parameter is known to parameter files by its name.
                    Shape::Parameter | Shape::Function => hash(side),
                    Shape::Source(_) | Shape::Target(_) => {
                        hash(node.ports.iter().map(|it| it.name.to_lowercase()).collect::<Vec<_>>())
                    }
                    _ => 0,
                };
                (hash((&node.kind, essence)), features)
            };
            if !nodes.join_free(nodes.alike(features)) {
                break;
            }
        }
        let mut pairing = Self { ports: vec![Partners::default(); plans[1].nodes.len()], nodes };
        let pairs: Vec<_> = pairing.nodes.pairs().collect();
        for &pair in &pairs {
            let names = |side: usize| {
                plans[side].nodes[pair[side]].ports.iter().map(|it| (it.is_group, it.name.to_lowercase())).collect()
            };
            pairing.ports[pair[1]] = Partners::by_name([names(0), names(1)]);
        }
        for pair in pairs {
            let features = |side: usize, index: usize| {
                let node = &plans[side].nodes[pair[side]];
                let port = &node.ports[index];
                let mut features = port_features(port);
                features[0] = hash(node.ports[..index].iter().filter(|it| it.ordered && port.ordered).count());
                let from = port.from.iter().map(|&from| pairing.port_identity(side, from));
                let to = receivers[side][pair[side]][index].iter().map(|&to| {
                    let is_paired = pairing.port_partner(side, to).is_some();
                    if is_paired { pairing.port_identity(side, to) } else { neighbour(&pairing.nodes, side, to.0) }
                });
                // A link says more than a type does.
                from.chain(to).for_each(|link| features.extend([link, hash(link)]));
                (hash((port.input, port.output, port.is_group, port.is_variable, port.is_lookup)), features)
            };
            let candidates = pairing.ports[pair[1]].alike(features);
            pairing.ports[pair[1]].join_free(candidates);
        }
        pairing
    }

    fn ports_of(&self, side: usize, node: usize) -> Option<&Partners> {
        self.nodes.0[side][node].map(|partner| &self.ports[if side == 0 { partner } else { node }])
    }

    pub fn port_partner(&self, side: usize, (node, port): (usize, usize)) -> Option<usize> {
        self.ports_of(side, node)?.0[side][port]
    }

    pub fn port_identity(&self, side: usize, (node, port): (usize, usize)) -> u64 {
        let port = self.ports_of(side, node).map_or((side, port), |ports| ports.identity(side, port));
        hash((self.nodes.identity(side, node), port))
    }
}

/// An expression counts by its shape, since its names may have changed too.
fn shape(fact: &crate::repository::Fact) -> u64 {
    let blanked = (fact.code == Code::Expression).then(|| rename(&fact.value, |_| Some("_".into())));
    hash((&fact.label, blanked.as_deref().unwrap_or(&fact.value)))
}

fn node_features(node: &Node) -> Vec<u64> {
    let facts = node.facts.stated().filter(|fact| fact.weight >= Weight::Data && fact.label != "driver").map(shape);
    let runs = node.runs.map(|subject| match subject {
        crate::plan::normal::Subject::Session(session, _) => hash(session.mapping.name.to_lowercase()),
        _ => hash(subject.header().name.to_lowercase()),
    });
    // What a task runs counts for more than its place.
    facts.chain(runs.into_iter().flat_map(|runs| [runs; 4])).collect()
}

/// The first is its name.
fn port_features(port: &Port) -> Vec<u64> {
    let code = port.facts.stated().filter(|fact| fact.code == Code::Expression).map(shape);
    [hash(port.name.to_lowercase()), hash(port.datatype())].into_iter().chain(code).collect()
}
