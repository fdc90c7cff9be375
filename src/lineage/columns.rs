//! Each target column's source columns, across the plans of many exports.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Cell, Lineage, Via};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::normal::{Node, Normal, Shape};
use crate::repository::{Class, ObjectKind, Store, TransformationKind as Kind};
use crate::sql::ANY_COLUMN;

/// A column of a table or a file, in lower case but for a file's name. It is the same in every mapping that uses it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Stored {
    pub is_file: bool,
    pub dataset: String,
    pub field: String,
    /// `dataset` in lower case.
    #[serde(skip)]
    pub(super) folded: String,
    /// Flat files are read by position, whatever their fields are called.
    #[serde(skip)]
    position: Option<usize>,
}

impl Stored {
    fn new(is_file: bool, dataset: &str, field: &str, position: Option<usize>) -> Self {
        let (dataset, field) = (crate::settings::secrets::mask(dataset), field.to_lowercase());
        let folded = dataset.to_lowercase();
        Self { is_file, dataset: if is_file { dataset } else { folded.clone() }, field, folded, position }
    }

    fn key(&self) -> Key<'_> {
        (&self.folded, self.position.ok_or(&self.field))
    }

    /// The entries for this column, or for all that it may stand for.
    fn among<'m, 'k, T>(&'k self, map: &'m BTreeMap<Key<'k>, T>) -> impl Iterator<Item = &'m T> {
        let is_any = self.field == ANY_COLUMN;
        let from = map.range(if is_any { (&*self.folded, Ok(0)) } else { self.key() }..);
        from.take_while(move |it| *it.0 == self.key() || is_any && it.0.0 == self.folded).map(|it| it.1)
    }
}

type Key<'s> = (&'s str, std::result::Result<usize, &'s str>);

#[derive(Clone, Serialize)]
pub struct Origin {
    /// `INSTANCE.COLUMN`.
    pub column: String,
    pub via: Via,
    pub stored: Stored,
}

#[derive(Clone, Serialize)]
pub struct Column {
    pub folder: String,
    pub mapping: String,
    /// Set where a session's overrides were applied.
    pub session: Option<String>,
    /// `INSTANCE.COLUMN`.
    pub target: String,
    pub stored: Stored,
    pub from: Vec<Origin>,
    /// The sequences and parameters that go into its value.
    pub generators: Vec<String>,
    /// The sequences and parameters that only decide.
    pub deciders: Vec<String>,
    /// The ports inside its mapping that [`reached_from`] was asked about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub through: Vec<(String, Via)>,
    /// The columns of other mappings that write what it reads, as `MAPPING/INSTANCE.COLUMN`.
    pub fed_by: Vec<String>,
}

fn stored(node: &Node, port: usize) -> Stored {
    let first = |labels: &[&str]| labels.iter().map(|label| node.facts.text(label)).find(|it| !it.is_empty());
    let is_flat = matches!(node.shape, Shape::Source(Store::FlatFile) | Shape::Target(Store::FlatFile))
        || node.facts.text("Source Type") == "Flat File";
    let is_file = is_flat
        || matches!(
            node.shape,
            Shape::Source(Store::Xml | Store::Mainframe) | Shape::Target(Store::Xml | Store::Mainframe)
        );
    let file = first(&["File Name Override", "Source filename", "Output filename", "Lookup source filename"]);
    let file = file.filter(|_| is_file).and_then(|path| path.rsplit(['/', '\\']).next());
    let table = first(&["Source Table Name", "Target Table Name", "Lookup table name", "table", "definition"]);
    let name = file.or(table.and_then(|table| table.rsplit('.').next())).unwrap_or(&node.name);
    let position = node.ports[..port].iter().filter(|it| it.is_lookup || !node.is(Kind::Lookup)).count();
    Stored::new(is_file, name, &node.ports[port].name, is_flat.then_some(position))
}

fn describe(lineage: &Lineage, cell: Cell) -> Option<(String, Stored)> {
    let (owner, name) = lineage.column(cell)?;
    let stored = match cell {
        Cell::Port(node, port) => stored(&lineage.plan.nodes[node], port),
        _ => Stored::new(false, owner, name, None),
    };
    Some((format!("{owner}.{name}"), stored))
}

/// Whether `wanted`, in lower case, is all of a dotted name or its last parts.
fn ends_in(name: &str, wanted: &str) -> bool {
    name.to_lowercase().strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// The ports that `wanted` names between sources and targets. A bare name is a source column before it is a port.
fn inner_ports(lineage: &Lineage, wanted: &str) -> BTreeMap<Cell, String> {
    let name = |cell| lineage.column(cell).map(|(owner, name)| (cell, format!("{owner}.{name}")));
    let mut ports: BTreeMap<_, _> =
        lineage.graph.node_weights().copied().filter_map(name).filter(|it| ends_in(&it.1, wanted)).collect();
    let is_source = !wanted.contains('.') && ports.keys().any(|&cell| lineage.is_source_column(cell));
    ports.retain(|&cell, _| !is_source && !lineage.is_source_column(cell) && !lineage.is_target_column(cell));
    ports
}

fn of_plan(plan: &Normal, wanted: Option<&str>) -> Vec<Column> {
    let lineage = Lineage::new(plan);
    let describe = |cell| describe(&lineage, cell);
    let inner = wanted.map(|wanted| inner_ports(&lineage, wanted)).unwrap_or_default();
    let is_session = plan.kind == ObjectKind::Session;
    let column = |cell: Cell| {
        let upstream = lineage.upstream([cell]);
        let sources = upstream.iter().filter(|it| lineage.is_source_column(it.0));
        let mut from: Vec<_> = sources
            .filter_map(|&(cell, via)| describe(cell).map(|(column, stored)| Origin { column, via, stored }))
            .collect();
        from.sort_by_key(|origin| origin.via);
        let generators = |wanted: Via| {
            let node = |it: &(Cell, Via)| match *it {
                (Cell::Logic(node), via) if via == wanted => Some(&plan.nodes[node]),
                _ => None,
            };
            let nodes = upstream.iter().filter_map(node);
            nodes.filter(|it| it.shape == Shape::Parameter || it.is(Kind::Sequence)).map(|it| it.name.clone()).collect()
        };
        let (target, stored) = describe(cell)?;
        Some(Column {
            folder: plan.folder.clone(),
            mapping: if is_session { plan.facts.text("mapping") } else { &plan.name }.into(),
            session: is_session.then(|| plan.name.clone()),
            generators: generators(Via::Value),
            deciders: generators(Via::Condition),
            through: upstream.iter().filter_map(|(cell, via)| Some((inner.get(cell)?.clone(), *via))).collect(),
            fed_by: Vec::new(),
            target,
            stored,
            from,
        })
    };
    let writes = |cell: &Cell| matches!(*cell, Cell::Port(node, _) if plan.nodes[node].class() == Class::Target);
    lineage.target_columns().filter(writes).filter_map(column).collect()
}

/// A mapping is traced through each of its sessions, or alone if it has none. Sessions that agree are given once.
pub fn columns(plans: &[Normal]) -> Vec<Column> {
    trace(plans, None)
}

fn trace(plans: &[Normal], wanted: Option<&str>) -> Vec<Column> {
    use rayon::prelude::*;
    let sessions = plans.iter().filter(|plan| plan.kind == ObjectKind::Session);
    let run: BTreeSet<_> = sessions.map(|plan| (&plan.folder, plan.facts.text("mapping"))).collect();
    let is_traced = |plan: &&Normal| match plan.kind {
        ObjectKind::Mapping => !run.contains(&(&plan.folder, plan.name.as_str())),
        kind => kind == ObjectKind::Session,
    };
    let mut columns: Vec<_> = plans.par_iter().filter(is_traced).flat_map_iter(|plan| of_plan(plan, wanted)).collect();
    let mut seen = BTreeSet::new();
    columns.retain(|it| {
        let from: Vec<_> = it.from.iter().map(|from| (from.column.clone(), from.via, from.stored.clone())).collect();
        seen.insert((
            it.folder.clone(),
            it.name(),
            it.stored.clone(),
            from,
            it.generators.clone(),
            it.deciders.clone(),
            it.through.clone(),
        ))
    });
    let mut writers: BTreeMap<_, Vec<&Column>> = BTreeMap::new();
    columns.iter().for_each(|it| writers.entry(it.stored.key()).or_default().push(it));
    let all: Vec<_> = columns
        .iter()
        .map(|column| {
            let writers = column.from.iter().flat_map(|from| from.stored.among(&writers)).flatten();
            writers.filter(|it| it.mapping != column.mapping).map(|it| it.name()).collect::<BTreeSet<_>>()
        })
        .collect();
    columns.iter_mut().zip(all).for_each(|(column, fed_by)| column.fed_by.extend(fed_by));
    columns
}

impl Column {
    fn name(&self) -> String {
        format!("{}/{}", self.mapping, self.target)
    }
}

/// All that `--from` can name.
fn names(plan: &Normal) -> Vec<String> {
    let lineage = Lineage::new(plan);
    let columns = lineage.graph.node_weights().filter_map(|&cell| describe(&lineage, cell));
    let generators = plan.nodes.iter().filter(|it| it.shape == Shape::Parameter || it.is(Kind::Sequence));
    let columns = columns.flat_map(|(name, it)| [format!("{}.{}", it.dataset, it.field), name]);
    columns.chain(generators.map(|it| it.name.clone())).collect()
}

/// The columns that `name` can change, through any number of mappings, each with only the origins that carry it.
/// `name` is `COLUMN`, `TABLE.COLUMN`, `INSTANCE.PORT`, a parameter or a sequence.
pub fn reached_from(plans: &[Normal], name: &str) -> Result<Vec<Column>> {
    let wanted = name.trim().to_lowercase();
    let columns = trace(plans, Some(&wanted));
    let table = wanted.rsplit_once('.').map(|it| it.0);
    let is_named = |column: &str, it: &Stored| {
        ends_in(column, &wanted)
            || format!("{}.{}", it.folded, it.field) == wanted
            || it.field == ANY_COLUMN && table.map_or(!wanted.starts_with('$'), |table| table == it.folded)
    };
    let is_inside = |it: &Column| {
        !it.through.is_empty() || it.generators.iter().chain(&it.deciders).any(|name| ends_in(name, &wanted))
    };
    let written = columns.iter().filter(|it| is_named(&it.target, &it.stored));
    let mut changed: BTreeMap<_, _> = written.map(|it| (it.stored.key(), ())).collect();
    let reached: Vec<Column> = loop {
        let carries = |from: &Origin| is_named(&from.column, &from.stored) || from.stored.among(&changed).count() > 0;
        let reached: Vec<_> = columns.iter().filter(|it| is_inside(it) || it.from.iter().any(carries)).collect();
        if reached.iter().all(|it| changed.contains_key(&it.stored.key())) {
            let narrow = |it: &Column| Column {
                from: it.from.iter().filter(|from| carries(from)).cloned().collect(),
                deciders: it.deciders.iter().filter(|name| ends_in(name, &wanted)).cloned().collect(),
                ..it.clone()
            };
            break reached.into_iter().map(narrow).collect();
        }
        changed.extend(reached.iter().map(|it| (it.stored.key(), ())));
    };
    if !reached.is_empty() {
        return Ok(reached);
    }
    let mut known: Vec<_> = plans.iter().flat_map(names).collect();
    if known.iter().any(|it| ends_in(it, &wanted)) {
        return Ok(reached);
    } else if table.is_none() {
        known = known.iter().filter_map(|it| it.rsplit('.').next()).map(String::from).collect();
    }
    let hint = crate::workflow::nearest(&wanted, known.iter()).map(|it| format!("; the nearest is {it}"));
    let message = format!("the exports have no column, port or parameter {name}{}", hint.unwrap_or_default());
    Err(Diagnostic::new("unknown-column", message))
}
