//! The tables, files and connections that mappings use.

use std::collections::BTreeMap;

use super::{Audit, Connection, Dataset};
use crate::plan::{FileName, Lookup, Plan, Remote, Source, Target, Transformation, Writer};
use crate::settings::secrets::mask;
use crate::sql;

pub enum Use {
    Data { is_file: bool, name: String, location: String, written: bool },
    Connection { name: String, kind: String },
}

fn file(name: &FileName, remote: Option<&Remote>, written: bool, uses: &mut Vec<Use>) {
    let (directory, base) = name.name.rsplit_once(['/', '\\']).unwrap_or((&name.directory, &name.name));
    let location = mask(remote.map_or(directory, |it| &it.connection));
    uses.extend(remote.map(|_| Use::Connection { name: location.clone(), kind: "File transfer".into() }));
    uses.push(Use::Data { is_file: true, name: mask(base), location, written });
}

pub fn of_plan(plan: &Plan, uses: &mut Vec<Use>) {
    for node in plan.live_nodes() {
        match &node.transformation {
            Transformation::Source(Source::File(it))
            | Transformation::Lookup(Lookup { source: Source::File(it), .. }) => {
                let names = [&it.file].into_iter().chain(it.partitions.iter().map(|it| &it.0));
                names.for_each(|name| file(name, it.remote.as_ref(), false, uses));
            }
            Transformation::Target(Target { writer: Writer::File(first), .. }) => {
                let targets = [first].into_iter().chain(&first.partitions).filter(|it| it.command.is_none());
                targets.for_each(|it| file(&it.file, it.remote.as_ref(), true, uses));
            }
            _ => {}
        }
        let Some(used) = node.transformation.database() else { continue };
        let location = mask(&used.connection.name);
        // A query says which tables are read, whatever definitions stand behind it.
        let defined = used.tables.iter().filter(|_| used.is_target).map(|it| (it.name.clone(), true));
        for (name, written) in defined.chain(used.statements().flat_map(|it| sql::named_tables(it))) {
            uses.push(Use::Data { is_file: false, name: mask(&name), location: location.clone(), written });
        }
        uses.push(Use::Connection { name: location, kind: format!("{:?}", used.connection.dialect) });
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    list.extend((list.last() != Some(&item)).then_some(item));
}

/// A table goes by its name without a schema, and a file by its name without a directory, as they do in lineage.
pub fn gather(uses: &[Vec<Use>], audit: &mut Audit) {
    let (mut datasets, mut connections) = ([BTreeMap::new(), BTreeMap::new()], BTreeMap::new());
    for (mapping, used) in uses.iter().enumerate().flat_map(|(number, uses)| uses.iter().map(move |it| (number, it))) {
        match used {
            Use::Data { name, .. } if name.is_empty() => {}
            Use::Data { is_file, name, location, written } => {
                let new = || Dataset { name: name.clone(), ..Dataset::default() };
                let dataset = datasets[usize::from(*is_file)].entry(name.to_lowercase()).or_insert_with(new);
                add(if *written { &mut dataset.written_by } else { &mut dataset.read_by }, mapping);
                add(&mut dataset.locations, location.clone());
            }
            Use::Connection { name, kind } => {
                let new = || Connection { name: name.clone(), kind: kind.clone(), mappings: Vec::new() };
                add(&mut connections.entry((name.to_lowercase(), kind)).or_insert_with(new).mappings, mapping);
            }
        }
    }
    for dataset in datasets.iter_mut().flat_map(BTreeMap::values_mut) {
        dataset.locations.sort();
        dataset.locations.dedup();
        dataset.locations.retain(|it| !it.is_empty());
    }
    let [tables, files] = datasets.map(|it| it.into_values().collect());
    (audit.tables, audit.files, audit.connections) = (tables, files, connections.into_values().collect());
}
