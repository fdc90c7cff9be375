//! An order of migration, in which a mapping follows those that write what it reads.

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Audit, Wave};

pub fn arrange(audit: &mut Audit) {
    // Tables and files are nodes too, so that many writers and many readers do not multiply.
    let mut graph = DiGraph::<(), ()>::new();
    let mappings: Vec<_> = audit.mappings.iter().map(|_| graph.add_node(())).collect();
    // A name that is only a parameter may be any file.
    let is_known = |name: &str| !name.starts_with('$') || name.contains('.');
    for dataset in audit.tables.iter().chain(&audit.files).filter(|it| is_known(&it.name)) {
        let node = graph.add_node(());
        graph.extend_with_edges(dataset.written_by.iter().map(|&it| (mappings[it], node)));
        // One that looks up its own target, as most loads do, does not wait for its other writers.
        let readers = dataset.read_by.iter().filter(|it| dataset.written_by.binary_search(it).is_err());
        graph.extend_with_edges(readers.map(|&it| (node, mappings[it])));
    }
    let mut waves = vec![0; graph.node_count()];
    for group in petgraph::algo::kosaraju_scc(&graph).into_iter().rev() {
        let before =
            group.iter().flat_map(|&it| graph.neighbors_directed(it, Incoming)).map(|it| waves[it.index()]).max();
        let mut members: Vec<usize> =
            group.iter().copied().map(NodeIndex::index).filter(|&it| it < mappings.len()).collect();
        members.sort();
        let wave = before.unwrap_or(0) + usize::from(!members.is_empty());
        group.iter().for_each(|it| waves[it.index()] = wave);
        audit.order.extend((audit.order.len() < wave).then(|| Wave { wave, ..Wave::default() }));
        if members.len() > 1 {
            audit.order[wave - 1].cycles.push(members);
        }
    }
    for (number, mapping) in audit.mappings.iter_mut().enumerate() {
        mapping.wave = waves[number];
        audit.order[mapping.wave - 1].mappings.push(number);
    }
}
