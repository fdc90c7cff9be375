//! The library's public face.
#![warn(missing_docs)]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::engine::{Environment, Role};
use crate::plan;
use crate::repository::Repository;
use crate::settings::{Settings, secrets};
use crate::state::Store;
use crate::workflow::{Order, Runner, SessionRun};

/// A directory with an `offcenter.toml`, and the exports that it lists.
///
/// The exports stay in memory until the process exits, so open a root once and run it many times.
pub struct Root {
    settings: Settings,
    repository: &'static Repository,
}

/// What to run. A name may be `FOLDER/NAME`.
#[derive(Clone, Copy, Debug)]
pub enum Job<'n> {
    /// The one that the settings name; or else the only workflow, the only session or the only mapping.
    Default,
    /// A workflow, with those that it starts.
    Workflow(&'n str),
    /// A session on its own.
    Session(&'n str),
    /// A mapping, with PowerCenter's default session settings.
    Mapping(&'n str),
}

/// How a run went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The job and all its sessions did.
    pub succeeded: bool,
    /// Of a very long chain of workflows, only 1,000 are kept.
    pub sessions: Vec<Session>,
    /// Why tasks other than sessions failed.
    pub failures: Vec<Diagnostic>,
    /// What looked wrong and stopped nothing, such as a parameter that matches no name.
    pub warnings: Vec<String>,
}

/// How one session went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Session {
    /// Its name in the export.
    pub name: String,
    /// Why it failed, if it did.
    pub failure: Option<Diagnostic>,
    /// The rows that it skipped, which are kept under `BadFiles`.
    pub skipped: u64,
    /// What it wrote.
    pub targets: Vec<Target>,
}

/// What one target instance got.
#[derive(Debug)]
#[non_exhaustive]
pub struct Target {
    /// Its name in the mapping.
    pub instance: String,
    /// The rows that were written.
    pub rows: u64,
    /// The rows that it rejected.
    pub rejected: u64,
    /// The files that were written.
    pub files: Vec<PathBuf>,
}

impl Root {
    /// Reads the settings and the exports.
    ///
    /// # Errors
    /// If the settings or one of the exports cannot be read.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        let settings = Settings::load(directory.as_ref())?;
        let (repository, unreadable) = Repository::load(&settings.exports);
        match unreadable.into_iter().next() {
            Some(problem) => Err(masked(problem)),
            None => Ok(Self { settings, repository: Box::leak(Box::new(repository)) }),
        }
    }

    /// Runs a job as `offcenter run` does. `parameters`, such as `("$$REGION", "EU")`, outrank all others.
    ///
    /// # Errors
    /// With the first thing that stands in the job's way, before anything is touched. A job that starts and then fails
    /// gives an [`Outcome`] that says so.
    pub fn run(&self, job: Job<'_>, parameters: &[(&str, &str)]) -> Result<Outcome, Diagnostic> {
        let mut settings = self.settings.clone();
        (settings.workflow, settings.session, settings.mapping) = match job {
            Job::Default => (settings.workflow, settings.session, settings.mapping),
            Job::Workflow(name) => (Some(name.into()), None, None),
            Job::Session(name) => (None, Some(name.into()), None),
            Job::Mapping(name) => (None, None, Some(name.into())),
        };
        parameters.iter().for_each(|(name, value)| settings.parameters.set(name, *value));
        let (job, store) = (plan::select(self.repository, &settings)?, Store::open(&settings.root)?);
        let runner = Runner::new(self.repository, Environment::new(settings, store, Arc::new(|_, _| {})));
        let outcome = runner.run(&job, Order::default(), |_, _| {}).map_err(|mut all| masked(all.swap_remove(0)))?;
        Ok(Outcome {
            succeeded: outcome.succeeded(),
            sessions: outcome.sessions.into_iter().map(session).collect(),
            failures: outcome.failures.into_iter().map(masked).collect(),
            warnings: outcome.warnings.iter().map(|it| secrets::mask(it)).collect(),
        })
    }
}

fn masked(problem: Diagnostic) -> Diagnostic {
    Diagnostic {
        message: secrets::mask(&problem.message),
        remedy: problem.remedy.as_deref().map(secrets::mask),
        ..problem
    }
}

fn session(SessionRun { name, report, .. }: SessionRun) -> Session {
    let targets = report.counts.into_iter().filter(|it| it.role == Role::Target);
    let targets =
        targets.map(|it| Target { instance: it.instance, rows: it.rows, rejected: it.rejected, files: it.files });
    Session { name, failure: report.failure.map(masked), skipped: report.skipped, targets: targets.collect() }
}
