//! The tables and files that some plans read, and where each goes in a root.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use petgraph::graph::NodeIndex;

use crate::plan::{FileSource, FileTarget, Input, Lookup, Node, Plan, Source, Structure};
use crate::plan::{TableColumn, Target, Transformation, Writer};
use crate::repository::same_name;
use crate::settings::{Layout, Paths, Purpose, Settings};
use crate::value::{Owned, PortType, Type};

/// The one script that rows name, in the directory of sources.
pub(super) const SCRIPT: &str = "a.sql";

/// A table or a file, with its made-up rows.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The table's, or that of the first instance that reads the file.
    pub name: String,
    pub home: Home,
    pub columns: Vec<TableColumn>,
    /// Some query, source or lookup reads it, or some target updates it.
    pub is_read: bool,
    /// Each with its number. Rows of one number, in different datasets, were made to meet.
    pub rows: Vec<(usize, Vec<Owned>)>,
}

/// Paths start at the root.
#[derive(Clone, Debug)]
pub enum Home {
    /// `database` is the SQLite file.
    Table { database: PathBuf, is_complete: bool },
    /// With each file or list of files that holds its rows: several where the source has partitions.
    File { source: Box<FileSource>, files: Vec<(PathBuf, Input)> },
}

#[derive(Clone, Debug, Default)]
pub struct Datasets {
    pub all: Vec<Dataset>,
    /// The dataset of each source or lookup that reads a file, by plan and node.
    pub files: HashMap<(usize, NodeIndex), usize>,
    /// `[connection]`, `[source]` and `[target]` of the settings.
    pub bindings: BTreeMap<&'static str, BTreeMap<String, String>>,
    pub directories: BTreeSet<PathBuf>,
    /// Some SQL transformation runs the scripts that its rows name.
    pub(super) has_script: bool,
    are_versions: bool,
    /// Connections that stand for others, in lower case.
    aliases: HashMap<String, String>,
    /// By connection, in lower case: the schemas that need a file of their own.
    pub(super) schemas: BTreeSet<(String, String)>,
}

pub(super) fn live(plan: &Plan) -> impl Iterator<Item = (NodeIndex, &Node)> {
    plan.graph.node_indices().map(|index| (index, &plan.graph[index])).filter(|(_, node)| node.live)
}

/// A connection's or an instance's name, as a file in a new root may have it.
pub fn file_name(name: &str) -> String {
    name.trim_start_matches('$').replace(|it: char| !it.is_alphanumeric() && it != '_', "_")
}

fn file_columns(node: &Node, source: &FileSource) -> Vec<TableColumn> {
    let ports: Vec<usize> = match &node.transformation {
        Transformation::Lookup(lookup) => lookup.columns.clone(),
        _ => (0..node.ports.len()).collect(),
    };
    let is_fixed = source.format.layout == Layout::Fixed && !matches!(source.structure, Structure::XmlSource { .. });
    let column = |(port, field): (usize, &crate::plan::Field)| {
        let (name, mut ty) = (node.ports[port].name.clone(), node.ports[port].ty);
        let is_plain = is_fixed && source.structure == Structure::Flat && ty.datatype != Type::Date;
        if is_plain {
            let room = (field.width as u32).saturating_sub(u32::from(ty.scale > 0)).max(1);
            ty = PortType { precision: ty.precision.min(room), scale: ty.scale.min(room - 1), ..ty };
        }
        let blank = source.structure == Structure::Mainframe || source.format.null_character.is_none();
        let nullable =
            if is_fixed { !blank || ty.datatype != Type::String } else { !source.format.consecutive_delimiters_as_one };
        TableColumn { name, ty, unbounded: false, nullable, key: false }
    };
    ports.into_iter().zip(&source.fields).map(column).collect()
}

impl Datasets {
    /// `settings` has an empty root. Plans that `are_versions` of one session share whatever one instance reads.
    pub fn of(plans: &[&Plan], are_versions: bool, settings: &Settings) -> Self {
        let mut datasets = Self { are_versions, ..Self::default() };
        if let (true, [first, second]) = (are_versions, plans) {
            for (_, node) in live(second) {
                let partner = live(first)
                    .filter(|it| same_name(&it.1.name, &node.name))
                    .find_map(|it| it.1.transformation.database());
                let names =
                    [node.transformation.database(), partner].map(|it| it.map(|it| it.connection.name.to_lowercase()));
                let is_known = |name: &String| {
                    live(first)
                        .filter_map(|it| it.1.transformation.database())
                        .any(|it| same_name(&it.connection.name, name))
                };
                datasets.aliases.extend(
                    if let [Some(own), Some(other)] = names
                        && !is_known(&own)
                    {
                        Some((own, other))
                    } else {
                        None
                    },
                );
            }
        }
        let (paths, mut written) = (Paths::new(settings), BTreeSet::new());
        for (number, plan) in plans.iter().enumerate() {
            let mut outputs = Vec::new();
            // A later pipeline may read what an earlier one wrote.
            for (_, node) in live(plan) {
                if let Transformation::Target(target) = &node.transformation {
                    outputs.extend(datasets.target(plan, node, target, &paths));
                }
            }
            for (index, node) in live(plan) {
                if let Transformation::Source(Source::File(source))
                | Transformation::Lookup(Lookup { source: Source::File(source), .. }) = &node.transformation
                {
                    let dataset = datasets.source(plan, node, source, &paths, &written);
                    datasets.files.insert((number, index), dataset);
                }
            }
            written.extend(outputs);
        }
        datasets.tables(plans);
        datasets
    }

    /// The name of the directory that holds a connection's databases.
    pub(super) fn directory(&self, connection: &str) -> String {
        let connection = connection.to_lowercase();
        file_name(self.aliases.get(&connection).unwrap_or(&connection))
    }

    fn bind(&mut self, section: &'static str, plan: &Plan, node: &Node, file: String) -> PathBuf {
        self.bindings.entry(section).or_default().insert(format!("{}/{}", plan.session, node.name), file.clone());
        file.into()
    }

    /// The local files that it writes.
    fn target(&mut self, plan: &Plan, node: &Node, target: &Target, paths: &Paths) -> Vec<PathBuf> {
        let rejects = within(paths, Purpose::Reject, &target.reject_file.directory, &target.reject_file.name);
        let needed = node.transformation.needs().files;
        let files: Option<Vec<_>> =
            needed.iter().map(|(purpose, it)| within(paths, *purpose, &it.directory, &it.name)).collect();
        self.directories.extend(files.iter().flatten().chain(&rejects).filter_map(|it| Some(it.parent()?.to_owned())));
        if let Writer::File(FileTarget { remote, command, .. }) = &target.writer
            && (remote.is_some() || command.is_some() || files.is_none())
        {
            self.bind(
                "target",
                plan,
                node,
                format!("TgtFiles/{}.{}.out", file_name(&plan.session), file_name(&node.name)),
            );
        }
        files.unwrap_or_default()
    }

    fn source(
        &mut self,
        plan: &Plan,
        node: &Node,
        source: &FileSource,
        paths: &Paths,
        written: &BTreeSet<PathBuf>,
    ) -> usize {
        let columns = file_columns(node, source);
        let purpose =
            if matches!(node.transformation, Transformation::Source(_)) { Purpose::Source } else { Purpose::Lookup };
        let partitions =
            [(&source.file, &source.input)].into_iter().chain(source.partitions.iter().map(|it| (&it.0, &it.1)));
        let place = |(file, input): (&crate::plan::FileName, &Input)| {
            let is_local = source.remote.is_none() && matches!(input, Input::File | Input::FileList);
            Some((within(paths, purpose, &file.directory, &file.name).filter(|_| is_local)?, input.clone()))
        };
        let mut files: Option<Vec<_>> = partitions.map(place).collect();
        let same_path = |a: &Path, b: &Path| same_name(&a.to_string_lossy(), &b.to_string_lossy());
        for (number, dataset) in self.all.iter().enumerate() {
            let Home::File { source: other, files: taken } = &dataset.home else { continue };
            let is_namesake = self.are_versions && files.is_none() && same_name(&dataset.name, &node.name);
            if !is_namesake && !files.iter().flatten().any(|own| taken.iter().any(|it| same_path(&it.0, &own.0))) {
                continue;
            }
            let layout =
                |it: &FileSource| it.fields.iter().map(|it| (it.offset, it.width, it.is_file_name)).collect::<Vec<_>>();
            let types = |all: &[TableColumn]| all.iter().map(|it| it.ty.datatype).collect::<Vec<_>>();
            if (&other.format, &other.structure, &other.input, types(&dataset.columns))
                == (&source.format, &source.structure, &source.input, types(&columns))
                && (source.format.layout == Layout::Delimited || layout(other) == layout(source))
            {
                return number;
            }
            // Two layouts of one file each get a file, unless an earlier session replaces it anyway.
            files = (self.are_versions || files.iter().flatten().any(|own| written.contains(&own.0))).then(Vec::new);
        }
        let files = files.unwrap_or_else(|| {
            let file =
                format!("SrcFiles/{}.{}.{}.dat", file_name(&plan.session), file_name(&node.name), self.all.len() + 1);
            vec![(self.bind("source", plan, node, file), Input::File)]
        });
        let home = Home::File { source: source.clone().into(), files };
        self.all.push(Dataset { name: node.name.clone(), home, columns, is_read: true, rows: Vec::new() });
        self.all.len() - 1
    }
}

/// From the root. `None` if a run could not use it.
pub(super) fn within(paths: &Paths, purpose: Purpose, directory: &str, name: &str) -> Option<PathBuf> {
    let path = paths.resolve(purpose, directory, name).ok()?;
    paths.guard(&path).ok()?;
    Some(path.strip_prefix(paths.root()).ok().filter(|path| path.file_name().is_some())?.to_owned())
}

impl Dataset {
    /// Whether a column lies over an earlier one, as under COBOL's REDEFINES. It is written only if it has a value.
    pub(super) fn redefines(&self, column: usize) -> bool {
        let Home::File { source, .. } = &self.home else { return false };
        let own = &source.fields[column];
        let overlaps =
            |it: &crate::plan::Field| it.offset < own.offset + own.width && own.offset < it.offset + it.width;
        source.structure == Structure::Mainframe && source.fields[..column].iter().any(overlaps)
    }

    /// A delimiter in a value needs a quote or an escape, and a fixed-width field may not start as a NULL does.
    pub(super) fn can_hold(&self, value: &crate::value::Value<'_>) -> bool {
        let (Home::File { source, .. }, crate::value::Value::String(text)) = (&self.home, value) else { return true };
        let format = &source.format;
        let is_null = format.null_character.is_some_and(|null| text.starts_with(null) && !format.repeat_null_character);
        if is_null && format.layout == Layout::Fixed {
            return false;
        }
        let splits = format.layout == Layout::Delimited && format.quote.is_none() && format.escape.is_none();
        !splits || !matches!(source.structure, Structure::Flat) || !text.contains(|it| format.delimiters.contains(it))
    }
}
