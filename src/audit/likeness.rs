//! Finds the mappings that are copies of one another, whatever they and their instances are called.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::Duplicates;
use crate::plan::normal::{Node, Normal, Shape};
use crate::repository::{Class, Facts, Weight};

/// Hashes of a mapping's logic, and of which data it reads and writes. `None` if a definition is missing.
pub type Prints = Option<(u64, u64)>;

const NAMES_DATA: [&str; 7] = [
    "table",
    "owner",
    "Lookup table name",
    "Source Table Name",
    "Target Table Name",
    "Owner Name",
    "Table Name Prefix",
];

fn add(facts: &Facts, hasher: &mut impl Hasher) {
    let logic = facts.stated().filter(|it| it.weight >= Weight::Data && !NAMES_DATA.contains(&&*it.label));
    logic.for_each(|it| (&it.label, &it.value).hash(hasher));
}

pub fn prints(plan: &Normal<'_>) -> Prints {
    let state = FixedState::default();
    let (mut logic, mut data) = (vec![0_u64; plan.nodes.len()], 0_u64);
    for (index, node) in plan.nodes.iter().enumerate() {
        let mut hasher = state.build_hasher();
        (&node.kind, (node.shape == Shape::Parameter).then_some(&node.name)).hash(&mut hasher);
        add(&node.facts, &mut hasher);
        for port in &node.ports {
            port.name.hash(&mut hasher);
            add(&port.facts, &mut hasher);
            port.from.iter().for_each(|&(from, port)| (logic[from], port).hash(&mut hasher));
        }
        logic[index] = hasher.finish();
        let file = matches!(node.class(), Class::Source | Class::Target).then(|| node.facts.text("definition"));
        data = data.wrapping_add(state.hash_one((logic[index], NAMES_DATA.map(|label| node.facts.text(label)), file)));
    }
    let is_whole = !plan.nodes.is_empty() && !plan.nodes.iter().any(|it: &Node| matches!(it.shape, Shape::Missing(_)));
    is_whole.then(|| (logic.into_iter().fold(0, u64::wrapping_add), data))
}

/// The largest first. Exact copies within a group that varies are a group of their own too.
pub fn groups(prints: &[Prints]) -> Vec<Duplicates> {
    let mut alike: BTreeMap<u64, BTreeMap<u64, Vec<usize>>> = BTreeMap::new();
    for (number, (logic, data)) in prints.iter().enumerate().filter_map(|(number, it)| Some((number, (*it)?))) {
        alike.entry(logic).or_default().entry(data).or_default().push(number);
    }
    let mut groups = Vec::new();
    for copies in alike.into_values() {
        let mut mappings: Vec<usize> = copies.values().flatten().copied().collect();
        mappings.sort();
        groups.extend((copies.len() > 1).then_some(Duplicates { same_data: false, mappings }));
        groups.extend(
            copies.into_values().filter(|it| it.len() > 1).map(|mappings| Duplicates { same_data: true, mappings }),
        );
    }
    groups.sort_by_key(|it| (std::cmp::Reverse(it.mappings.len()), it.mappings[0]));
    groups
}
