//! Runs a job: a workflow's tasks along their links, or one session, and the workflows that they start in turn.

mod chain;
mod commands;
mod conditions;
mod dry_run;
mod email;
mod log;
mod parameter_names;
mod parameters;
pub mod pmcmd;
mod preflight;
mod resume;
mod run;
mod scheduler;
mod session;
mod steps;
mod survey;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

pub use chain::Runner;
pub use conditions::task_problems;
pub use dry_run::{Forecast, TaskForecast};
pub use parameter_names::nearest;
pub use survey::{Survey, SurveyedScope, SurveyedSession};
pub use variables::{Variables, is_empty as is_empty_condition};

use crate::diagnostic::Diagnostic;
use crate::engine::Report;
use crate::state::Status;

/// How a job is started.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// The run instance's name.
    pub instance: String,
    pub parameter_file: Option<PathBuf>,
    /// The task to start at, after the worklets that hold it. Empty is Start.
    pub start_at: Vec<String>,
    /// Only that task runs.
    pub alone: bool,
    /// It continues the latest run, or this one.
    pub resume: Option<Option<i64>>,
    /// A resumed session may send again the rows that it had already left in its targets.
    pub resend: bool,
    /// How long to wait for a run that may not overlap with it. `None` is for ever.
    pub patience: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct SessionRun {
    pub name: String,
    pub status: Status,
    pub report: Report,
    pub elapsed: Duration,
    /// The commands around it, and what they printed.
    pub commands: Vec<String>,
}

/// How a job went, with all that it started.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The job's own, which a failed session does not change unless its task says so.
    pub status: Status,
    pub run_id: i64,
    pub runs: u64,
    /// Some session or workflow did not succeed.
    pub faulty: bool,
    /// The latest, if there were very many.
    pub sessions: std::collections::VecDeque<SessionRun>,
    /// Why tasks other than sessions failed.
    pub failures: Vec<Diagnostic>,
    pub warnings: Vec<String>,
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        self.status == Status::Succeeded && !self.faulty
    }
}
