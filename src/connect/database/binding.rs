//! A connection's name, and what the settings bind it to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Database, Driver, csv_directory, postgres, sqlite};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Invocation, Plan, TableDefinition, Transformation, Work};
use crate::settings::{DatabaseOptions, Settings};
use crate::sql::{self, Engine};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Location {
    Sqlite(PathBuf),
    Csv(PathBuf),
    Postgres(String),
    Odbc(String),
}

#[derive(Clone)]
pub struct Binding {
    pub name: String,
    location: Location,
    pub(super) options: DatabaseOptions,
    pub(super) settings: Arc<Settings>,
}

/// One spelling for a path, whether or not it exists yet.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        path.parent().zip(path.file_name()).map_or(path.into(), |(parent, name)| real(parent).join(name))
    })
}

impl Binding {
    pub fn of(name: &str, settings: &Arc<Settings>) -> Result<Self> {
        let Some(url) = settings.connection(name)? else {
            let remedy = format!(
                "bind it with --connection '{name}=URL', where URL is sqlite:FILE, csv:DIR, postgres://... or odbc:..."
            );
            return Err(
                Diagnostic::new("unbound-connection", format!("the connection {name} is not bound")).remedy(remedy)
            );
        };
        Self::new(name, &url, settings)
    }

    /// A relative path in `url` starts at the root.
    pub fn new(name: &str, url: &str, settings: &Arc<Settings>) -> Result<Self> {
        let options = settings.database(name);
        let path = |path: &str| real(&settings.root.join(path.strip_prefix("//").unwrap_or(path)));
        let location = match url.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some(("sqlite", file)) => Location::Sqlite(
                options.schema.as_ref().and_then(|schema| sqlite::beside(&path(file), schema)).unwrap_or(path(file)),
            ),
            Some(("csv", directory)) => Location::Csv(path(directory)),
            Some(("postgres" | "postgresql", _)) => Location::Postgres(url.into()),
            Some(("odbc", text)) if cfg!(feature = "odbc") => Location::Odbc(text.into()),
            Some(("odbc", _)) => {
                let problem = Diagnostic::new("bad-connection", format!("{name} needs ODBC, which this build lacks"));
                return Err(problem.remedy("build offcenter with --features odbc"));
            }
            _ => {
                let message = format!(
                    "{name} is a database, so its URL must be sqlite:FILE, csv:DIR, postgres://... or odbc:..."
                );
                return Err(Diagnostic::new("bad-connection", message));
            }
        };
        Ok(Self { name: name.into(), location, options, settings: settings.clone() })
    }

    /// The file of a SQLite database.
    pub fn file(&self) -> Option<&Path> {
        if let Location::Sqlite(file) = &self.location { Some(file) } else { None }
    }

    /// The file or the directory of an embedded database that no run has created yet.
    pub fn missing_path(&self) -> Option<&Path> {
        let (Location::Sqlite(path) | Location::Csv(path)) = &self.location else { return None };
        (!path.exists()).then_some(path)
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self.location, Location::Sqlite(_) | Location::Csv(_))
    }

    /// Only its own session can change it while that runs.
    pub fn is_private(&self) -> bool {
        matches!(self.location, Location::Csv(_))
    }

    /// Whether what is written through one could be read through the other. An embedded database reaches only its own
    /// directory, unless SQL that is not rewritten attaches more.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let directory = |it: &Self| match &it.location {
            _ if it.options.as_written || !it.options.environment_sql.is_empty() => None,
            Location::Sqlite(file) => file.parent().map(Path::to_owned),
            Location::Csv(directory) => Some(directory.clone()),
            Location::Postgres(_) | Location::Odbc(_) => None,
        };
        directory(self).zip(directory(other)).is_none_or(|(own, other)| own == other)
    }

    /// Sessions that open their connections in this order cannot wait for one another in a circle.
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.location.cmp(&other.location)
    }

    /// Whether one connection can serve both. Two to one embedded database would wait for each other.
    pub fn is_same(&self, other: &Self) -> bool {
        self.location == other.location && (self.is_embedded() || self.options == other.options)
    }

    pub(super) fn engine(&self) -> Option<Engine> {
        match self.location {
            Location::Sqlite(_) | Location::Csv(_) => Some(Engine::Sqlite),
            Location::Postgres(_) => Some(Engine::Postgres),
            Location::Odbc(_) => None,
        }
    }

    pub fn rewrites_for(&self) -> Option<Engine> {
        self.engine().filter(|_| !self.options.as_written)
    }

    /// `writes` lets an embedded database be created. `definitions` type the columns of CSV files, the first of a name.
    pub fn open(&self, writes: bool, definitions: Vec<TableDefinition>) -> Result<Database> {
        let connect = || -> Result<Box<dyn Driver>> {
            let mut driver: Box<dyn Driver> = match &self.location {
                Location::Sqlite(file) => Box::new(sqlite::Sqlite::open(Some(file), writes)?),
                Location::Csv(directory) => {
                    Box::new(csv_directory::CsvDirectory::open(&self.settings.root, directory, writes, definitions)?)
                }
                Location::Postgres(url) => Box::new(postgres::Postgres::open(url, self.options.schema.as_deref())?),
                #[cfg(feature = "odbc")]
                Location::Odbc(text) => Box::new(super::odbc::Odbc::open(text, self.options.schema.as_deref())?),
                #[cfg(not(feature = "odbc"))]
                Location::Odbc(_) => unreachable!("refused when it was bound"),
            };
            sql::split(&self.options.environment_sql)
                .into_iter()
                .try_for_each(|statement| driver.execute(&[statement]))?;
            Ok(driver)
        };
        let driver = connect()
            .map_err(|it| Diagnostic { message: format!("cannot connect to {}: {}", self.name, it.message), ..it })?;
        Ok(Database { driver, binding: self.clone(), recent: Vec::new() })
    }
}

/// The plan's unbound connections, and its SQL that their databases cannot be given. Nothing is opened.
/// Unless `bound`, parameters may be yet to come, so SQL that cannot be parsed passes.
pub fn problems(plan: &Plan, settings: &Arc<Settings>, bound: bool) -> Vec<Diagnostic> {
    let mut problems: Vec<Diagnostic> = Vec::new();
    for node in plan.live_nodes() {
        let Some(used) = node.transformation.database() else { continue };
        let check = || {
            let binding = Binding::of(&used.connection.name, settings)?;
            if let Transformation::Invocation(Invocation { work: Work::Procedure(..) | Work::Once { .. }, .. }) =
                node.transformation
                && binding.is_embedded()
            {
                return Err(super::no_procedure(super::EMBEDDED).of_instance(&node.name));
            }
            let Some(engine) = binding.rewrites_for() else { return Ok(()) };
            used.statements().try_for_each(|it| {
                sql::rewrite(it, used.connection.dialect, engine, settings.clock(), &mut ()).map(drop)
            })
        };
        let Err(mut problem) = check() else { continue };
        if problem.code.ends_with("-connection") {
            if !bound
                && problem.code == "unbound-connection"
                && used.connection.name.to_lowercase().starts_with("$dbconnection")
            {
                problem.code = crate::plan::UNBOUND;
            }
            problems.extend(problems.iter().all(|it| it.message != problem.message).then(|| problem.at(&node.place)));
        } else if bound && !matches!(node.transformation, Transformation::Invocation(_))
            || !matches!(problem.code, "sql-syntax" | "undefined-parameter")
        {
            problem.message = format!("{}: {}", node.name, problem.message);
            problem.remedy = problem.remedy.map(|remedy| remedy.replace("NAME", &used.connection.name));
            problems.push(problem.at(&node.place));
        }
    }
    problems
}
