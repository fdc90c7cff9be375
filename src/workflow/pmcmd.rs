//! The commands of PowerCenter's `pmcmd`, with its options, its return codes and its output.

mod report;
mod request;

use std::time::Duration;

pub use request::{Action, Request};

use super::scheduler::find_task;
use super::{Order, Runner};
use crate::diagnostic::Diagnostic;
use crate::plan::{self, Job};
use crate::settings::{Purpose, Settings};
use crate::state::{RunFilter, RunRecord, Status, Store};

const NOT_FOUND: u8 = 2;
const FAILED: u8 = 3;
const WRONG_OPTIONS: u8 = 4;
const CANNOT_RECOVER: u8 = 12;
const NO_PARAMETER_FILE: u8 = 17;
const REPOSITORY_ERROR: u8 = 20;
const AMBIGUOUS: u8 = 22;
const NO_DATA: u8 = 23;

/// A workflow that a chain starts again may still be ending its last round.
const LAST_ROUND: Duration = Duration::from_secs(2);

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Answer {
    pub code: u8,
    pub lines: Vec<String>,
    /// The run that was started.
    pub run: i64,
}

impl Answer {
    pub fn error(code: u8, message: impl std::fmt::Display) -> Self {
        Self { code, lines: vec![crate::settings::secrets::mask(&format!("ERROR: {message}"))], run: 0 }
    }

    fn of(lines: Vec<String>) -> Self {
        Self { lines, ..Self::default() }
    }

    pub fn unreadable(problem: impl std::fmt::Display) -> Self {
        Self::error(REPOSITORY_ERROR, problem)
    }

    pub fn refused(problems: &[Diagnostic]) -> Self {
        let code = match problems.first().map(|problem| problem.code) {
            Some("nothing-to-resume" | "would-repeat-rows") => CANNOT_RECOVER,
            _ => FAILED,
        };
        Self::error(code, problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\nERROR: "))
    }
}

impl From<Diagnostic> for Answer {
    fn from(problem: Diagnostic) -> Self {
        let code = match problem.code {
            "missing-object" => NOT_FOUND,
            "ambiguous-name" | "ambiguous-version" => AMBIGUOUS,
            _ => REPOSITORY_ERROR,
        };
        Self::error(code, problem)
    }
}

type Answered<T> = Result<T, Answer>;

impl Runner {
    fn job(&self, request: &Request) -> Answered<Job<'static>> {
        let name = request.folder.iter().map(|folder| format!("{folder}/")).collect::<String>() + &request.workflow;
        let job = plan::select(self.repository, &Settings { workflow: Some(name), ..Settings::default() })?;
        if let (Job::Workflow(workflow), Some(_)) = (&job, &request.task) {
            find_task(workflow, &request.task_path())?;
        }
        Ok(job)
    }

    /// The job that a request starts, and how.
    pub fn order(&self, request: &Request) -> Answered<(Job<'static>, Order)> {
        let job = self.job(request)?;
        let paths = &self.environment.paths;
        let on_server = |name: &String| match std::path::Path::new(name) {
            // The operator's own command line may name any file.
            path if request.trusted && path.is_absolute() && path.exists() => Ok(path.to_owned()),
            _ => paths
                .resolve(Purpose::ParameterFile, "", name)
                .map_err(|problem| Answer::error(NO_PARAMETER_FILE, problem)),
        };
        let parameter_file = request.parameter_file.as_ref().map(on_server).transpose()?;
        if let Some(missing) = parameter_file.as_ref().filter(|path| !path.is_file()) {
            return Err(Answer::error(
                NO_PARAMETER_FILE,
                format_args!("The parameter file [{}] was not found.", missing.display()),
            ));
        }
        let order = Order {
            instance: request.instance.clone().unwrap_or_default(),
            parameter_file,
            start_at: request.task_path(),
            alone: request.action == Action::StartTask,
            resume: (request.action == Action::Recover).then_some(request.run),
            resend: false,
            patience: Some(if request.trusted { Duration::ZERO } else { LAST_ROUND }),
        };
        Ok((job, order))
    }

    /// Does what a request asks within this process.
    pub fn answer(&self, request: &Request) -> Answer {
        let answered = match request.action {
            Action::Ping => Ok(Answer::of(vec!["Integration Service is alive.".into()])),
            Action::Start | Action::StartTask | Action::Recover => self.order(request).and_then(|(job, order)| {
                let run = self.accept(&job, order).map_err(|problems| Answer::refused(&problems))?;
                let id = run.id();
                if request.wait {
                    _ = run.execute(&job)
                } else {
                    self.detach(run, job)
                }
                Ok(started(&self.environment.store, request, id))
            }),
            _ => self.job(request).and_then(|job| self.about_a_run(request, &job)),
        };
        answered.unwrap_or_else(|refusal| refusal)
    }

    fn about_a_run(&self, request: &Request, job: &Job<'_>) -> Answered<Answer> {
        let (store, name) = (&*self.environment.store, &request.workflow);
        let folder = if let Job::Workflow(workflow) = job { Some(workflow.folder.as_str()) } else { None };
        let filter = RunFilter { folder, name: Some(name), instance: request.instance.as_deref(), id: request.run };
        let runs = store.runs(filter, 100)?;
        let running: Vec<&RunRecord> = runs.iter().filter(|run| run.status == Status::Running).collect();
        if let Action::End(end) = request.action {
            if running.is_empty() {
                return Err(Answer::error(FAILED, format_args!("Workflow [{name}] is not running.")));
            }
            running.iter().try_for_each(|run| store.request(run.id, end))?;
            running.iter().filter(|_| request.wait).try_for_each(|run| store.wait(run.id))?;
            return Ok(Answer::of(vec![format!(
                "Workflow [{name}] {} successfully.",
                format!("{end:?}").to_lowercase()
            )]));
        }
        let run = running.first().copied().or(runs.first());
        let run = run.ok_or_else(|| Answer::error(NO_DATA, format_args!("Workflow [{name}] has no such run.")))?;
        match request.action {
            Action::Wait => Ok(waited(store, request, run.id)),
            Action::WorkflowDetails => Ok(Answer::of(report::workflow(run))),
            _ => {
                let task = request.task.as_deref().unwrap_or_default();
                let record = store.noted(run.id, task)?;
                let record = record.ok_or_else(|| {
                    Answer::error(NO_DATA, format_args!("Task [{task}] did not run in run [{}].", run.id))
                })?;
                Ok(Answer::of(report::task(run, task, &record, request.action == Action::SessionStatistics)))
            }
        }
    }
}

fn waited(store: &Store, request: &Request, run: i64) -> Answer {
    let name = &request.workflow;
    let ended = store.wait(run).and_then(|()| store.runs(RunFilter { id: Some(run), ..RunFilter::default() }, 1));
    let (status, error) = match ended.map(|mut runs| runs.pop()) {
        Ok(Some(record)) => (record.status, record.error),
        Ok(None) => (Status::Terminated, None),
        Err(problem) => return problem.into(),
    };
    let mut lines = vec![format!("Waiting for workflow [{name}] to complete")];
    let level = if status == Status::Succeeded { "INFO" } else { "ERROR" };
    lines.push(format!("{level}: Workflow [{name}]: Execution {}.", format!("{status:?}").to_lowercase()));
    lines.extend(error.filter(|_| status != Status::Succeeded).map(|error| format!("ERROR: {error}")));
    Answer { code: if status == Status::Succeeded { 0 } else { FAILED }, lines, run }
}

/// The answer to a start that was accepted. With `-wait` it comes when the run has ended.
pub fn started(store: &Store, request: &Request, run: i64) -> Answer {
    let name = &request.workflow;
    let mut answer = if request.wait { waited(store, request, run) } else { Answer { run, ..Answer::default() } };
    answer.lines.insert(0, format!("Starting workflow [{name}]"));
    answer.lines.extend((answer.code == 0).then(|| match &request.instance {
        Some(instance) => {
            format!("Workflow {name} with run instance name [{instance}] and run id [{run}] started successfully.")
        }
        None => format!("Workflow [{name}] started successfully."),
    }));
    answer
}
