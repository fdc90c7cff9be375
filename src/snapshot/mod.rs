//! Copies the tables and files that a job touches into a root that binds nothing outside itself.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use toml::{Table, Value};

use crate::connect::database::Binding;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Input, Job, Lookup, Source, TableDefinition, Target, Transformation, Writer};
use crate::sample::file_name;
use crate::settings::{FILE_NAME, Paths, Purpose, STATE_DIRECTORY, Settings, TextEncoding, secrets};
use crate::sql::{self, Catalog, Engine, Kind};
use crate::state::copy_tree;
use crate::workflow::{Runner, Survey};

pub struct Taken {
    /// What was copied, and what was not there.
    pub notes: Vec<String>,
    /// What a trial will lack.
    pub gaps: BTreeSet<String>,
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).map_err(|error| Diagnostic::io("write", path, &error))
}

/// Notes the tables that some SQL names.
struct Named(Vec<TableDefinition>);

impl Catalog for Named {
    fn table(&mut self, schema: Option<&str>, name: &str, _: bool) -> Result<(String, Vec<(String, Kind)>)> {
        self.0.push(TableDefinition { schema: schema.map(Into::into), name: name.into(), columns: Vec::new() });
        Ok((name.into(), Vec::new()))
    }
}

struct Snapshot {
    real: Arc<Settings>,
    copy: Arc<Settings>,
    /// The new `offcenter.toml`.
    file: Table,
    taken: Taken,
}

impl Snapshot {
    fn set(&mut self, section: &str, key: &str, value: impl Into<Value>) {
        if let Value::Table(section) = self.file.entry(section).or_insert(Table::new().into()) {
            section.insert(key.into(), value.into());
        }
    }

    fn tables(&mut self, survey: &Survey) -> Result<()> {
        let mut databases: Vec<(Binding, Named)> = Vec::new();
        let mut uses: Vec<_> =
            survey.nodes().filter_map(|(_, node)| Some((node.transformation.database()?, &node.name))).collect();
        uses.sort_by_key(|(used, _)| !used.is_target);
        for (used, instance) in uses {
            let binding = Binding::of(&used.connection.name, &self.real)?;
            let number = databases.iter().position(|it| it.0.is_same(&binding)).unwrap_or(databases.len());
            databases.extend((number == databases.len()).then_some((binding, Named(Vec::new()))));
            let named = &mut databases[number].1;
            named.0.extend_from_slice(used.tables);
            for statement in used.statements() {
                let problem =
                    sql::rewrite(statement, used.connection.dialect, Engine::Sqlite, self.real.clock(), named).err();
                self.taken.gaps.extend(problem.map(|it| format!("{instance}: {}", it.message)));
            }
            self.set("connection", &used.connection.name, format!("sqlite:databases/{}/main.db", number + 1));
        }
        for ((binding, Named(tables)), number) in databases.into_iter().zip(1..) {
            let open = |file: &str| {
                Binding::new(file, &format!("sqlite:databases/{number}/{file}.db"), &self.copy)?.open(true, Vec::new())
            };
            open("main")?;
            if let Some(file) = binding.missing_path() {
                self.taken.notes.push(format!("note: {} has no {} yet", binding.name, file.display()));
                continue;
            }
            let (mut source, mut seen) = (binding.open(false, tables.clone())?, BTreeSet::new());
            // A table that is named both with a schema and without must stay one table.
            let schemas = |name: &str| {
                tables
                    .iter()
                    .filter(|it| it.name.eq_ignore_ascii_case(name))
                    .filter_map(|it| Some(it.schema.as_ref()?.to_lowercase()))
                    .collect::<BTreeSet<_>>()
            };
            for table in &tables {
                let file = table
                    .schema
                    .as_ref()
                    .filter(|_| schemas(&table.name).len() > 1)
                    .map_or("main".into(), |it| file_name(&it.to_lowercase()));
                let key = (file, table.name.to_lowercase());
                if !seen.contains(&key)
                    && let Some(rows) = source.copy_to(table, &mut open(&key.0)?)?
                {
                    self.taken.notes.push(format!("copied {rows} rows of {} from {}", table.spelled(), binding.name));
                    seen.insert(key);
                }
            }
            for table in tables.iter().filter(|table| !seen.iter().any(|it| it.1 == table.name.to_lowercase())) {
                self.taken.notes.push(format!("note: {} has no table {}", binding.name, table.spelled()));
            }
        }
        Ok(())
    }

    fn files(&mut self, survey: &Survey) -> Result<()> {
        let (real, copy) = (Paths::new(&self.real), Paths::new(&self.copy));
        let mut absent = Vec::new();
        let mut transfer = |purpose, directory: &str, name: &str, list: Option<TextEncoding>| -> Result<()> {
            let (from, to) = (real.resolve(purpose, directory, name)?, copy.resolve(purpose, directory, name)?);
            if !from.is_file() {
                absent.push(format!("note: there is no {} to copy", from.display()));
                return Ok(());
            }
            copy_tree(&from, &to)?;
            let Some(encoding) = list else { return Ok(()) };
            // The mark outranks whatever code page the settings give the list.
            let mut names = String::from(if encoding == TextEncoding::default() { "" } else { "\u{FEFF}\n" });
            let bytes = fs::read(&from).map_err(|error| Diagnostic::io("read", &from, &error))?;
            for line in crate::settings::listed_names(&bytes, encoding, from.display())? {
                let listed = real.resolve_listed(from.parent().unwrap_or(&from), &line)?;
                let name = listed.file_name().unwrap_or_default().to_string_lossy();
                if names.lines().any(|it| it == name) {
                    return Err(Diagnostic::new(
                        "path-collision",
                        format!("{} lists two files named {name}", from.display()),
                    ));
                }
                copy_tree(&listed, &to.with_file_name(&*name))?;
                names += &format!("{name}\n");
            }
            write(&to, &names)
        };
        for (plan, node) in survey.nodes() {
            let (mut list, mut appends) = (None, false);
            match &node.transformation {
                Transformation::Source(Source::File(source))
                | Transformation::Lookup(Lookup { source: Source::File(source), .. }) => {
                    list = (source.input == Input::FileList).then_some(source.format.list_encoding);
                    if let Some(path) = &source.path {
                        let given = format!(
                            "SrcFiles/{}/{}",
                            file_name(&node.name),
                            path.file_name().unwrap_or_default().display()
                        );
                        copy_tree(path, &self.copy.root.join(&given))?;
                        self.set("source", &format!("{}/{}", plan.session, node.name), given);
                    } else if source.remote.is_some()
                        || matches!(source.input, Input::Command(_) | Input::CommandFileList(_))
                    {
                        self.taken.gaps.insert(format!(
                            "{} reads from a server or a command; give it a file with --source",
                            node.name
                        ));
                    }
                }
                Transformation::Target(Target { writer: Writer::File(target), .. }) => {
                    appends = target.append;
                    if target.path.is_some() || target.remote.is_some() || target.command.is_some() {
                        self.set(
                            "target",
                            &format!("{}/{}", plan.session, node.name),
                            format!("TgtFiles/{}.out", file_name(&node.name)),
                        );
                    }
                }
                _ => {}
            }
            for (purpose, file) in
                node.transformation.needs().files.into_iter().filter(|it| it.0 != Purpose::Target || appends)
            {
                transfer(purpose, &file.directory, &file.name, list)?;
            }
        }
        match &self.real.param_file {
            Some(file) => {
                self.file.insert("param-file".into(), "parameters.par".into());
                copy_tree(file, &self.copy.root.join("parameters.par"))?;
            }
            None => survey
                .parameter_files
                .iter()
                .try_for_each(|name| transfer(Purpose::ParameterFile, "", &self.real.parameters.expand(name), None))?,
        }
        self.taken.notes.extend(absent);
        Ok(())
    }

    /// Takes the settings that decide results, and none that lead outside the root.
    fn settings(&mut self) -> Result<()> {
        let real = self.real.clone();
        let old = crate::settings::file_text(&real.root)?.parse::<Table>();
        let old = old.map_err(|error| Diagnostic::new("bad-setting", format!("{FILE_NAME}: {}", error.message())))?;
        self.file.extend(old.into_iter().filter(|(key, _)| ["service", "set", "replace"].contains(&key.as_str())));
        let absolute = |path: &Path| std::path::absolute(path).map_err(|error| Diagnostic::io("find", path, &error));
        let exports = real.exports.iter().map(|it| Ok(absolute(it)?.to_string_lossy().into_owned()));
        self.file.insert("exports".into(), exports.collect::<Result<Vec<_>>>()?.into());
        self.file.insert("skip-commands".into(), true.into());
        for (key, name) in [("workflow", &real.workflow), ("session", &real.session), ("mapping", &real.mapping)] {
            self.file.extend(name.clone().map(|name| (key.into(), name.into())));
        }
        for (name, value) in real
            .parameters
            .iter()
            .filter(|(name, value)| !secrets::is_secret_name(name) && secrets::mask(value) == *value)
        {
            self.set("param", name, value);
        }
        for entry in fs::read_dir(real.root.join(STATE_DIRECTORY)).into_iter().flatten().flatten() {
            // Saved variables and sequences, but no journal, which would finish publishing real files.
            if entry.file_name().to_string_lossy().starts_with("state") {
                copy_tree(&entry.path(), &self.copy.root.join(STATE_DIRECTORY).join(entry.file_name()))?;
            }
        }
        write(&self.copy.root.join(FILE_NAME), &self.file.to_string())
    }
}

/// Fills the root `out`.
pub fn take(runner: &Runner, job: &Job<'static>, out: &Path) -> Result<Taken> {
    let mut survey = Survey::default();
    survey.add(runner, job)?;
    fs::create_dir_all(out).map_err(|error| Diagnostic::io("create", out, &error))?;
    let (copy, real) = (Arc::new(Settings::load(out)?), runner.environment.settings.clone());
    let taken = Taken { notes: Vec::new(), gaps: BTreeSet::new() };
    let mut snapshot = Snapshot { copy, real, file: Table::new(), taken };
    snapshot.tables(&survey).and_then(|()| snapshot.files(&survey)).and_then(|()| snapshot.settings())?;
    if survey.commands.iter().any(|line| line.to_lowercase().contains("pmcmd")) {
        snapshot.taken.gaps.insert("the job calls pmcmd, and what other workflows read is not copied".into());
    }
    Ok(snapshot.taken)
}
