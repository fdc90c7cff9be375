//! Compares what the two runs wrote: each file target's rows, each changed table, and for Spark the files themselves.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::{Scratch, Verifier, warehouse};
use crate::compare::{self, Comparison, Options, Side, Tolerance};
use crate::connect::database::{Binding, Receiver, spell};
use crate::connect::flat_file::Kept;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{TableColumn, TableDefinition};
use crate::settings::Settings;
use crate::sql::Kind;
use crate::state::copy_tree;
use crate::translate::{FileOutput, Platform, Project};
use crate::value::{Type, Value};

/// These engines add in another order.
const TOLERANCE: Tolerance = Tolerance { absolute: 0.0, relative: 1e-12 };

#[derive(serde::Serialize)]
pub struct Compared {
    pub name: String,
    pub same: bool,
    /// The native run's are on the left.
    pub rows: Option<Comparison>,
    /// How they differ, where no rows say it.
    pub note: Option<String>,
}

impl Compared {
    fn noted(name: &str, note: String) -> Self {
        Self { name: name.into(), same: false, rows: None, note: Some(note) }
    }

    fn of(name: &str, mut rows: Comparison) -> Self {
        (rows.left.name, rows.right.name) = ("the native run".into(), "the translation".into());
        Self { name: name.into(), same: rows.same, rows: Some(rows), note: None }
    }
}

struct Csv(csv::Writer<std::fs::File>);

impl Receiver for Csv {
    fn columns(&mut self, names: Vec<String>) -> Result<()> {
        self.0.write_record(names).map_err(|error| Diagnostic::new("io", error.to_string()))
    }

    fn row(&mut self, values: &[Value<'_>]) -> Result<()> {
        let spelled = values.iter().map(|value| {
            let mut text = Vec::new();
            spell(&mut text, value);
            text
        });
        self.0.write_record(spelled).map_err(|error| Diagnostic::new("io", error.to_string()))
    }
}

impl Verifier {
    /// The name in `--out` of an instance's rows, which is the instance's own unless an earlier session has had that.
    fn out_file(&self, session: &str, instance: &str, taken: &mut HashSet<String>) -> Option<std::path::PathBuf> {
        let name = if taken.insert(instance.into()) { instance.into() } else { format!("{session}.{instance}") };
        Some(self.out.as_ref()?.join(name.replace(['/', '\\'], "_") + ".csv"))
    }

    pub(super) fn compare(
        &self,
        project: &Project,
        scratch: &Scratch,
        settings: &Arc<Settings>,
    ) -> Result<Vec<Compared>> {
        let (mut compared, mut taken, mut directories) = (Vec::new(), HashSet::new(), BTreeSet::new());
        let history = crate::state::Store::open_existing(&scratch.native)?;
        let has_succeeded = |path: &str| {
            let run = history.runs(Default::default(), 1)?.pop().map_or(0, |run| run.id);
            Ok::<_, Diagnostic>(
                history
                    .noted::<crate::state::TaskRecord>(run, path)?
                    .is_some_and(|it| it.status == crate::state::Status::Succeeded),
            )
        };
        for (session, surveyed) in project.sessions.iter().zip(&project.survey.sessions) {
            // A session that fails leaves no file.
            for output in session
                .pipelines
                .iter()
                .flat_map(|it| &it.files)
                .filter(|_| has_succeeded(&surveyed.path).unwrap_or(true))
            {
                let paths = [
                    Kept::path(&scratch.kept[0], &surveyed.owner, &output.instance),
                    Kept::path(&scratch.kept[1], &session.key, &output.instance),
                ];
                let spelled = (self.platform == Platform::Dbt)
                    .then(|| warehouse::spell(output, &scratch.project.join("models.db"), settings, paths[1].clone()));
                compared.push(match spelled {
                    Some(Err(problem)) => Compared::noted(&output.instance, problem.message),
                    _ if !paths[1].exists() => {
                        Compared::noted(&output.instance, "the translation did not write it".into())
                    }
                    _ => Compared::of(&output.instance, compare_rows(output, &paths)?),
                });
                self.out_file(&session.name, &output.instance, &mut taken)
                    .filter(|_| paths[1].exists())
                    .map_or(Ok(()), |to| copy_tree(&paths[1], &to))?;
                let is_exact =
                    self.platform == Platform::Spark && sorted_lines(&paths[0], 1) == sorted_lines(&paths[1], 1);
                directories.insert((output.path.parent().unwrap_or(Path::new("")), !is_exact));
            }
        }
        // Rows that are equal to the last digit must make the same files.
        for (directory, _) in directories.iter().filter(|(directory, _)| !directories.contains(&(directory, true))) {
            let files = compare_files([&scratch.native, &scratch.root].map(|root| root.join(directory)), directory)?;
            compared.extend(files.into_iter().filter(|it| !project.lists.contains(&it.name.as_str().into())));
        }
        let native = Arc::new(Settings::load(&scratch.native)?);
        let high_precision = project.survey.sessions.iter().all(|it| it.plan.language.high_precision);
        for (number, database) in project.databases.iter().enumerate() {
            let bindings =
                [Binding::of(&database.connections[0], &native)?, Binding::of(&database.connections[0], settings)?];
            for (place, table) in database.tables.iter().enumerate().filter(|(_, it)| it.is_written) {
                let Some(rows) = compare_table(&bindings, &table.definition, high_precision)? else { continue };
                compared.push(Compared::of(&table.definition.name, rows));
                let loads = project.sessions.iter().flat_map(|session| {
                    session.pipelines.iter().flat_map(|it| &it.loads).map(move |load| (session, load))
                });
                for (session, load) in loads.filter(|(_, load)| (load.database, load.table) == (number, place)) {
                    for path in load.instances.iter().filter_map(|it| self.out_file(&session.name, &it.0, &mut taken)) {
                        let writer = csv::Writer::from_path(&path)
                            .map_err(|error| Diagnostic::io("write", &path, &error.into()))?;
                        bindings[1].open(false, Vec::new())?.read_table(&table.definition, &mut Csv(writer))?;
                    }
                }
            }
        }
        Ok(compared)
    }
}

fn compare_rows(output: &FileOutput, paths: &[std::path::PathBuf; 2]) -> Result<Comparison> {
    let doubles = output.columns.iter().filter(|it| it.like.ty == Type::Double);
    let numeric: Vec<String> = doubles.map(|it| it.name.clone()).collect();
    compare::csv_files(&paths[0], &paths[1], &numeric, TOLERANCE.relative)
}

/// `None` if neither run has the table.
fn compare_table(bindings: &[Binding; 2], table: &TableDefinition, high_precision: bool) -> Result<Option<Comparison>> {
    let columns = bindings[0].open(true, Vec::new())?.describe(table, false)?.1;
    if columns.is_empty() {
        return Ok(None);
    }
    // A Double holds a whole number of 15 digits exactly, and most such columns are keys.
    let is_exact = |it: &&TableColumn| {
        let is_whole = it.ty.datatype == Type::Decimal && it.ty.scale == 0 && it.ty.precision <= 15 && !it.unbounded;
        is_whole || it.ty.holds(high_precision) != Type::Double
    };
    let exact: Vec<_> = table.columns.iter().filter(is_exact).collect();
    let is_double = |(name, kind): &(String, Kind)| {
        *kind == Kind::Number && !exact.iter().any(|it| it.name.eq_ignore_ascii_case(name))
    };
    let numeric = columns.into_iter().filter(is_double).map(|it| it.0).collect();
    let options = Options { tolerance: Some(TOLERANCE), numeric: Some(numeric), ..Options::default() };
    let [native, translated] = bindings.clone().map(|binding| Side::Table(binding.into(), table.clone()));
    compare::compare([&native, &translated], &options).map(Some)
}

/// A digest of a file's lines that does not depend on their order.
fn sorted_lines(path: &Path, skipped: usize) -> Option<(u64, u64)> {
    let lines = std::io::BufRead::split(std::io::BufReader::new(std::fs::File::open(path).ok()?), b'\n').skip(skipped);
    let hash = |line: Vec<u8>| std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), line);
    Some(lines.map_while(|line| line.ok()).fold((0, 0), |(count, sum), line| (count + 1, hash(line).wrapping_add(sum))))
}

fn compare_files(directories: [std::path::PathBuf; 2], shown: &Path) -> Result<Vec<Compared>> {
    let [native, translated] =
        directories.each_ref().map(|it| if it.is_dir() { compare::files_under(it) } else { Ok(BTreeSet::new()) });
    let names: BTreeSet<_> = native?.into_iter().chain(translated?).collect();
    let is_rows = |name: &&std::path::PathBuf| {
        name.extension().is_none_or(|it| {
            !["db", "bad", "gz", "log", "skipped", "lst", "eml", "json"].iter().any(|other| it == *other)
        })
    };
    let differs = |name: &&std::path::PathBuf| {
        sorted_lines(&directories[0].join(name), 0) != sorted_lines(&directories[1].join(name), 0)
    };
    let note = |name: &std::path::PathBuf| {
        Compared::noted(
            &shown.join(name).to_string_lossy(),
            "the rows are the same, but only one run has this file, or its bytes differ".into(),
        )
    };
    Ok(names.iter().filter(is_rows).filter(differs).map(note).collect())
}
