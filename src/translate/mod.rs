//! Writes a PySpark or a dbt project that does what a job does, or says by name what it cannot do.
//!
//! `scalar` turns expressions into SQL, `lower` turns a plan into the steps of `relational`, and `spark` and `dbt` print
//! those. `driver` prints the workflow. `runtime/` holds the files that every project of a kind shares.

mod code;
mod databases;
mod dbt;
mod driver;
mod lower;
mod names;
mod places;
mod python;
mod relational;
mod scaffold;
mod scalar;
mod spark;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use databases::{Database, Table};
pub use lower::{FileColumn, FileOutput, Location, Session};
use petgraph::graph::NodeIndex;

use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Expr, Language};
use crate::plan::{self, Job};
use crate::settings::{DataMovement, NullComparison, Parameters, Service, secrets};
use crate::value::{Date, Type};
use crate::workflow::{Runner, Survey, SurveyedSession};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Platform {
    Spark,
    Dbt,
}

/// A file that a dbt project reads as a table of the source `files`.
pub struct Landing {
    /// Its session's place in the survey.
    pub session: usize,
    pub node: NodeIndex,
    pub instance: String,
    pub table: String,
    /// Each port, and its column's name and type.
    pub columns: Vec<(usize, String, String)>,
}

pub struct Project {
    pub name: String,
    pub files: BTreeMap<String, String>,
    /// What the project would fail on, if it were written and run.
    pub refusals: Vec<Diagnostic>,
    pub survey: Survey,
    pub sessions: Vec<Session>,
    pub databases: Vec<Database>,
    pub landings: Vec<Landing>,
    /// The file lists that its commands write, which it spells in a way of its own.
    pub lists: Vec<PathBuf>,
}

/// What the sessions of one job share while they are translated.
struct Translator<'t> {
    runner: &'t Runner,
    survey: &'t Survey,
    scalars: scalar::Scalars,
    databases: databases::Databases,
    /// The place of the session in hand, and its values.
    current: usize,
    parameters: Parameters,
    written: Vec<FileOutput>,
    /// The file lists that commands write, each with what it lists.
    lists: HashMap<PathBuf, Location>,
    landings: Vec<Landing>,
    landed_names: HashSet<String>,
    models: HashSet<String>,
}

fn refuse<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Diagnostic::new("untranslatable", format!("{what} cannot be translated")))
}

/// Masking it would change what the job does.
fn check_secret(text: &str, what: &str) -> Result<()> {
    if secrets::mask(text) == text { Ok(()) } else { refuse(format!("{what} that holds a password")) }
}

fn check_service(service: &Service) -> Result<()> {
    match service.data_movement_mode == DataMovement::Ascii || service.null_in_comparisons != NullComparison::Null {
        true => refuse("a service in ASCII mode, or one that orders NULL in comparisons,"),
        false => Ok(()),
    }
}

pub fn translate(runner: &Runner, job: &Job<'static>, platform: Platform) -> Result<Project> {
    let (settings, mut survey) = (&runner.environment.settings, Survey::default());
    if let Job::Workflow(workflow) = job {
        workflow.problems.iter().find(|it| it.code == "too-complex").cloned().map_or(Ok(()), Err)?;
    }
    survey.add(runner, job)?;
    let (current, parameters, written, lists, landings, landed_names, models) = Default::default();
    let (scalars, databases) = (scalar::Scalars::new(platform), databases::Databases::new(platform, settings.clone()));
    let mut translator = Translator {
        runner,
        survey: &survey,
        scalars,
        databases,
        current,
        parameters,
        written,
        lists,
        landings,
        landed_names,
        models,
    };
    translator.note_lists();
    let mut refusals = Vec::from_iter(check_service(&settings.service).err());
    let (mut keys, counted) = (HashSet::new(), driver::counted(job));
    let session = |(number, surveyed)| translator.session(number, surveyed, &mut keys, &counted);
    let sessions: Vec<Session> = survey.sessions.iter().enumerate().map(session).collect();
    refusals.extend(translator.rewritten_parameter_files());
    let driver = driver::Driver::of(&translator, job, &sessions, refusals);
    let files = match platform {
        Platform::Spark => spark::project(&mut translator, &sessions, &driver),
        Platform::Dbt => dbt::project(&mut translator, &sessions, &driver),
    };
    let named = |session: &Session, it: &Diagnostic| Diagnostic {
        message: format!("{}: {}", session.name, it.message),
        ..it.clone()
    };
    let own = sessions.iter().flat_map(|session| session.refusals.iter().map(move |it| named(session, it)));
    let (refusals, Translator { databases, landings, lists, .. }) = (own.chain(driver.refusals).collect(), translator);
    let lists = lists.into_keys().collect();
    Ok(Project { name: driver.name, files, refusals, survey, sessions, databases: databases.all, landings, lists })
}

impl Translator<'_> {
    fn session(
        &mut self,
        number: usize,
        surveyed: &SurveyedSession,
        keys: &mut HashSet<String>,
        counted: &HashSet<String>,
    ) -> Session {
        let SurveyedSession { call, path, owner, given, .. } = surveyed;
        // A workflow's variable that is empty now may have a value by the time that the session starts.
        let (mut start, variables) =
            (surveyed.start.clone(), self.scope_of(path).map(|it| it.snapshot(true)).unwrap_or_default());
        let is_declared =
            |name: &str| call.mapping.iter().flat_map(|it| &it.variables).find(|it| it.name.eq_ignore_ascii_case(name));
        for (name, value, _) in variables.iter().filter(|it| is_declared(&it.0).is_none()) {
            start.parameters.set(name, value.clone().unwrap_or_default());
        }
        let (plan, arguments) =
            plan::bind_openly(self.runner.repository, call, &self.runner.environment.settings, &start);
        let key = names::unique(&names::shortened(&names::plain(path), 30), keys);
        let mut session = Session::new(number, &plan, key, arguments);
        session.is_counted = counted.contains(&call.name.to_uppercase());
        (self.current, self.parameters, self.scalars.session) = (number, plan.parameters.clone(), session.key.clone());
        if session.refusals.is_empty() {
            self.pipelines(&plan, &mut session);
        }
        for variable in &plan.variables {
            let name = variable.name.to_uppercase();
            session.arguments.open.entry(name.clone()).or_insert_with(|| plan::as_text(variable.start.get()));
            session.saved.insert(name, format!("{owner}/{}", variable.name));
        }
        let is_secret = |name: &str, value: &str| secrets::is_secret_name(name) || secrets::mask(value) != value;
        if let Some((name, _)) = session.arguments.fixed.iter().find(|(name, value)| is_secret(name, value)) {
            session.pipelines.clear();
            session.refusals.extend(refuse::<()>(format!("{name}, which is both a secret and code,")).err());
            session.arguments.fixed.clear();
        }
        // Without its parameter file, a parameter's type must not supply its value.
        let is_missing = |name: &str| {
            !self.survey.unread.is_empty()
                && is_declared(name).is_some_and(|it| it.is_parameter && it.default.is_empty())
        };
        let is_given = |name: &str| {
            given.get(name).is_some()
                && name != "$PMWORKFLOWRUNID"
                && (is_declared(name).is_some() || variables.iter().all(|it| !it.0.eq_ignore_ascii_case(name)))
        };
        session.arguments.open.retain(|name, value| {
            !is_secret(name, value) && (is_given(name) || !is_missing(name)) && !name.ends_with("STARTTIME")
        });
        session.given = session.arguments.open.extract_if(.., |name, _| is_given(name)).collect();
        session
    }

    /// The variables of the workflow or the worklet that holds the session at `path`.
    fn scope_of(&self, path: &str) -> Option<&crate::workflow::Variables<'static>> {
        let worklets = path.rsplit_once('.').map_or("", |it| it.0);
        self.survey.scopes.iter().find(|it| it.worklets.join(".") == worklets).map(|it| &it.variables)
    }

    fn model_name(&mut self, session: &str, part: &str) -> String {
        // PostgreSQL's names have 63 characters, of which dbt takes a dozen.
        names::unique(&names::shortened(&format!("{session}__{}", names::word(part)), 48), &mut self.models)
    }
}

impl Project {
    pub fn write(&self, directory: &Path) -> Result<()> {
        self.files.iter().try_for_each(|(name, text)| {
            let path = directory.join(name);
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
            written.map_err(|error| Diagnostic::io("write", &path, &error))
        })
    }
}

/// One expression in SQL. Each text is a value on its own.
#[derive(serde::Serialize)]
pub struct Translated {
    pub value: String,
    /// True where PowerCenter skips the row, and `value` is NULL.
    pub fails: String,
    /// True where it fails the session.
    pub aborts: String,
    /// For each engine, the statements that create the functions that those call.
    pub routines: BTreeMap<&'static str, Vec<String>>,
}

/// `expr` must read no port. A date comes out in the session's format, and `now` is the clock.
pub fn expression(expr: &Expr, platform: Platform, language: &Language, now: Date) -> Result<Translated> {
    check_service(&language.service)?;
    let mut scalars = scalar::Scalars { checks_constants: true, ..scalar::Scalars::new(platform) };
    let lowered = scalar::lower(&mut scalar::Given(&mut scalars, &[]), expr)?;
    let value = if expr.ty == Type::Date {
        scalars.write_date(&lowered.sql, &language.date_format)?
    } else {
        platform.typed(&lowered.sql)
    };
    let aborts = lowered.aborts.map(|message| platform.test("!1 is not null", &[&message]));
    let clock = scalars.parameter(scalar::CLOCK, Type::Date)?.text;
    let spell =
        |text: &str| text.replace(&clock, &format!("timestamp '{}'", now.format("%F %T"))).replace("{{ '{' }}", "{");
    let [fails, aborts] = [lowered.fails, aborts].map(|test| spell(&scalar::Sql::connect("or", test).text));
    let value = spell(&value.text);
    let engines: &[&str] = if platform == Platform::Spark { &["spark"] } else { &["duckdb", "postgres"] };
    let routines = |engine| {
        scalars
            .library
            .routines(&format!("{value} {fails} {aborts}"), engine)
            .into_iter()
            .map(|it| it.definition)
            .collect()
    };
    Ok(Translated {
        routines: engines.iter().map(|&engine| (engine, routines(engine))).collect(),
        value,
        fails,
        aborts,
    })
}
