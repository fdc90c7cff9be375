//! Writes a sample as a root: its files, its databases, its parameters and its settings.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use toml::Table;

use super::datasets::{Dataset, Home, SCRIPT};
use super::feed::Feed;
use super::{Sample, xml};
use crate::connect::database::Binding;
use crate::connect::flat_file::{TargetColumn, source_bytes};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{FileSource, Input, Structure, TableColumn, TableDefinition};
use crate::settings::{FILE_NAME, Settings, secrets};

const PARAMETER_FILE: &str = "parameters.par";
/// Few enough to stay in a core's cache.
const CELLS_AT_ONCE: usize = 20_000;

/// Creates a file with the bytes that `fill` hands to its argument.
fn create(path: &Path, fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>) -> Result<()> {
    let io = |error| Diagnostic::io("write", path, &error);
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(io)?;
    let mut file = std::fs::File::create(path).map_err(io)?;
    if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz")) {
        return fill(&mut |bytes| file.write_all(bytes).map_err(io));
    }
    let mut file = flate2::write::GzEncoder::new(file, flate2::Compression::fast());
    fill(&mut |bytes| file.write_all(bytes).map_err(io))?;
    file.try_finish().map_err(io)
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    create(path, |append| append(bytes))
}

impl Dataset {
    fn rows_at_once(&self) -> usize {
        (CELLS_AT_ONCE / self.columns.len().max(1)).max(super::MOST_SEARCHED)
    }

    /// Writes the next `count` rows of `feed` as one file.
    fn write(
        &self,
        path: &Path,
        source: &FileSource,
        feed: &mut Feed,
        count: usize,
        settings: &Settings,
    ) -> Result<()> {
        if let Structure::XmlSource { views, .. } = &source.structure {
            return feed.pour(count, count, |rows| write(path, xml::document(views, rows).as_bytes()));
        }
        let column = |(it, field): (&TableColumn, &crate::plan::Field)| TargetColumn {
            name: it.name.clone(),
            ty: it.ty,
            field: field.clone(),
        };
        let columns: Vec<_> = self.columns.iter().zip(&source.fields).map(column).collect();
        let mut source = source.clone();
        create(path, |append| {
            feed.pour(count, self.rows_at_once(), |rows| {
                let bytes = source_bytes(&source, &columns, rows, &settings.service);
                source.format.skip_rows = 0;
                append(&bytes.map_err(|problem| problem.of_instance(&self.name))?)
            })
        })
    }
}

impl Sample<'_> {
    /// Files that are in `root` already may be replaced, and tables are added to.
    pub fn write(&self, root: &Path) -> Result<()> {
        let root = &std::path::absolute(root).map_err(|error| Diagnostic::io("find", root, &error))?;
        for directory in &self.datasets.directories {
            let directory = root.join(directory);
            std::fs::create_dir_all(&directory).map_err(|error| Diagnostic::io("create", &directory, &error))?;
        }
        self.awaited.iter().try_for_each(|file| write(&root.join(file), b""))?;
        if self.datasets.has_script {
            write(&root.join("SrcFiles").join(SCRIPT), b"SELECT 1;\n")?;
        }
        let settings = Arc::new(Settings { root: root.clone(), ..Settings::default() });
        let mut databases = BTreeMap::new();
        let open = |url: &str| Binding::new("the sample", url, &settings)?.open(true, Vec::new());
        self.datasets.bindings.get("connection").into_iter().flatten().try_for_each(|(_, url)| open(url).map(drop))?;
        for (number, dataset) in self.datasets.all.iter().enumerate() {
            let (mut feed, count) = (self.feed(number), self.count(number));
            match &dataset.home {
                Home::Table { database, .. } => {
                    if !databases.contains_key(database) {
                        databases.insert(database, open(&format!("sqlite:{}", database.display()))?);
                    }
                    // An export does not show the defaults and triggers that would satisfy a table's constraints.
                    let loose = |column: &TableColumn| TableColumn { nullable: true, key: false, ..column.clone() };
                    let table = TableDefinition {
                        schema: None,
                        name: dataset.name.clone(),
                        columns: dataset.columns.iter().map(loose).collect(),
                    };
                    let database = databases.get_mut(database).expect("just opened");
                    database.fill(&table, |insert| {
                        feed.pour(count, dataset.rows_at_once(), |rows| rows.iter().try_for_each(|row| insert(row)))
                    })?;
                    // An uncached Lookup would otherwise go through the whole table for each row.
                    let searched = self.copies.iter().flat_map(|it| &it.0.model.searched).filter(|it| it.0 == number);
                    for (_, key) in searched.collect::<BTreeSet<_>>() {
                        database.index(&table, key)?;
                    }
                }
                Home::File { source, files } => {
                    let share = |count: usize, part: usize, of: usize| count * (part + 1) / of - count * part / of;
                    let mut file = |path: &Path, count| dataset.write(path, source, &mut feed, count, &self.settings);
                    for (part, (path, input)) in files.iter().enumerate() {
                        let (path, count) = (root.join(path), share(count, part, files.len()));
                        if *input == Input::File {
                            file(&path, count)?;
                            continue;
                        }
                        let names = [1, 2]
                            .map(|number| format!("{}.{number}.dat", path.file_name().unwrap_or_default().display()));
                        for (part, name) in names.iter().enumerate() {
                            file(&path.with_file_name(name), share(count, part, 2))?;
                        }
                        write(&path, (names.join("\n") + "\n").as_bytes())?;
                    }
                }
            }
        }
        write(&root.join(PARAMETER_FILE), self.parameter_file().as_bytes())?;
        write(&root.join(FILE_NAME), self.settings_file()?.as_bytes())
    }

    fn parameter_file(&self) -> String {
        let mut sections: BTreeMap<&str, BTreeMap<&str, &str>> = BTreeMap::new();
        for session in &self.sessions {
            sections
                .entry(&session.call.name)
                .or_default()
                .extend(session.parameters.iter().map(|it| (it.0.as_str(), it.1.as_str())));
        }
        let section = |(name, values): (&str, BTreeMap<&str, &str>)| {
            let lines: String = values.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
            if lines.is_empty() { lines } else { format!("\n[{name}]\n{lines}") }
        };
        let global: String = self.global.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        format!("[Global]\n{global}{}", sections.into_iter().map(section).collect::<String>())
    }

    fn settings_file(&self) -> Result<String> {
        let (settings, mut file) = (&self.settings, self.inherited.clone());
        let absolute = |it: &std::path::PathBuf| {
            std::path::absolute(it)
                .map(|it| it.to_string_lossy().into_owned())
                .map_err(|error| Diagnostic::io("find", it, &error))
        };
        file.insert("exports".into(), settings.exports.iter().map(absolute).collect::<Result<Vec<_>>>()?.into());
        for (key, name) in
            [("workflow", &settings.workflow), ("session", &settings.session), ("mapping", &settings.mapping)]
        {
            file.extend(name.clone().map(|name| (key.into(), name.into())));
        }
        file.insert("now".into(), settings.clock().format("%FT%T").to_string().into());
        file.insert("param-file".into(), PARAMETER_FILE.into());
        file.insert("skip-commands".into(), true.into());
        // Those that offcenter understands itself would run all the same, and list or start what is not here.
        let skipped: Vec<_> = self.commands.iter().map(|line| secrets::mask(line.trim())).collect();
        let given = settings
            .parameters
            .iter()
            .filter(|(name, value)| !secrets::is_secret_name(name) && secrets::mask(value) == *value);
        let mut sections: Vec<(&str, Table)> = vec![
            ("commands", (!skipped.is_empty()).then(|| ("skip".into(), skipped.into())).into_iter().collect()),
            ("param", given.map(|(name, value)| (name.into(), value.into())).collect()),
        ];
        for (section, bound) in &self.datasets.bindings {
            sections.push((section, bound.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()));
        }
        file.extend(
            sections.into_iter().filter(|it| !it.1.is_empty()).map(|(name, table)| (name.into(), table.into())),
        );
        Ok(format!("# All the data in this root is made up.\n{file}"))
    }
}
