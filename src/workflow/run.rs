//! One run of one job: its place in the history, and its end.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Instant;

use super::log::WorkflowLog;
use super::parameters::Parent;
use super::variables::Variables;
use super::{Order, Runner};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::Job;
use crate::repository::Concurrency;
use crate::settings::Settings;
use crate::state::{self, Alive, RunFilter, RunRecord, Status, Stop, Store};

pub(super) struct Run {
    pub runner: Runner,
    pub order: Order,
    pub record: RunRecord,
    pub stop: Stop,
    pub log: WorkflowLog,
    /// A Control task has failed the top-level workflow.
    pub failed: AtomicBool,
    /// The first failure of any task.
    pub error: Mutex<Option<String>>,
    /// The events raised so far, in order.
    pub events: Mutex<Vec<String>>,
    alive: Option<Alive>,
}

/// The parameters and places that the settings give values. Without one, a resumed run would take other data.
fn given(settings: &Settings) -> Vec<String> {
    let places =
        [("--source", &settings.sources, &settings.source_dir), ("--target", &settings.targets, &settings.target_dir)];
    let mut names: Vec<String> = settings.parameters.iter().map(|(name, _)| name.into()).collect();
    for (option, files, directory) in places {
        names.extend(files.0.iter().map(|(instance, _)| format!("{option} {instance}")));
        names.extend(directory.as_ref().map(|_| format!("{option}-dir")));
    }
    names
}

impl Run {
    pub fn new(runner: Runner, job: &Job<'_>, mut order: Order) -> Result<Self> {
        let (folder, name) = match job {
            Job::Workflow(workflow) => (workflow.folder.clone(), workflow.name.clone()),
            Job::Session(call) => (call.folder.clone(), call.name.clone()),
        };
        let (started, parameter_file) = (runner.environment.settings.clock(), order.parameter_file.clone());
        let given = given(&runner.environment.settings);
        let mut record = RunRecord {
            folder,
            name,
            instance: order.instance.clone(),
            started,
            parameter_file,
            given: given.clone(),
            ..RunRecord::default()
        };
        (record.start_at, record.alone) = (order.start_at.clone(), order.alone);
        if let Some(id) = order.resume {
            let latest = runner.environment.store.runs(RunFilter { id, ..filter(&record) }, 1)?.pop();
            record = latest.filter(|run| !run.complete && run.status != Status::Running).ok_or_else(|| {
                Diagnostic::new("nothing-to-resume", format!("the last run of {} left nothing to resume", record.name))
                    .remedy("`offcenter runs` lists the runs")
            })?;
            if let Some(name) = record.given.iter().find(|name| !given.iter().any(|own| own.eq_ignore_ascii_case(name)))
            {
                let message = format!("run {} was given a value for {name}, and this one is not", record.id);
                return Err(Diagnostic::new("unbound-parameter", message).remedy("repeat its options"));
            }
            if !order.resend {
                super::resume::check(&runner.environment.store, record.id)?;
            }
            order.parameter_file = order.parameter_file.or(record.parameter_file.clone());
            (order.start_at, order.alone) = (record.start_at.clone(), record.alone);
        }
        let stop = runner.environment.stop.child();
        let (failed, error, events) = Default::default();
        Ok(Self { runner, order, record, stop, log: WorkflowLog::default(), failed, error, events, alive: None })
    }

    pub fn id(&self) -> i64 {
        self.record.id
    }

    pub fn settings(&self) -> &Settings {
        &self.runner.environment.settings
    }

    pub fn store(&self) -> &Store {
        &self.runner.environment.store
    }

    pub fn begin(&mut self, job: &Job<'_>) -> Result<()> {
        state::recover(&self.settings().root)?;
        let mut record = self.record.clone();
        let own = filter(&self.record);
        let rivals = match job {
            _ if record.id != 0 => Some(RunFilter { id: Some(record.id), ..own }),
            Job::Workflow(workflow) => match workflow.concurrency {
                Concurrency::None => Some(RunFilter { instance: None, ..own }),
                Concurrency::UniqueNames => Some(own),
                Concurrency::SameName => None,
            },
            Job::Session(_) => None,
        };
        let since = Instant::now();
        let alive = self.stop.wait_for(|| match self.store().begin(&mut record, rivals) {
            Ok(Err(rival)) if self.order.patience.is_some_and(|patience| since.elapsed() >= patience) => {
                let message = format!("workflow {} is already running, with run id {rival}", self.record.name);
                Some(Err(
                    Diagnostic::new("already-running", message).remedy("wait for it, or enable concurrent execution")
                ))
            }
            Ok(Err(rival)) => {
                (self.runner.environment.progress)(&format!("waiting for run {rival} to end"), 0);
                None
            }
            Ok(Ok(alive)) => Some(Ok(alive)),
            Err(problem) => Some(Err(problem)),
        })??;
        (self.record, self.alive) = (record, Some(alive));
        if let Job::Workflow(workflow) = job {
            self.log = WorkflowLog::open(self, workflow)
                .inspect_err(|problem| self.runner.warn(problem.message.clone()))
                .unwrap_or_default();
            self.record.log.clone_from(&self.log.path);
        }
        self.store().end(&self.record)
    }

    pub fn execute(mut self, job: &Job<'_>) -> Status {
        let name = &self.record.name;
        self.log.line(&self, &format!("LM_36435 Starting execution of workflow [{name}] with run id [{}].", self.id()));
        let status = std::thread::scope(|threads| {
            let (_running, ended) = mpsc::channel::<()>();
            let run = &self;
            // Another process asks for a stop through the saved state.
            threads.spawn(move || {
                while ended.recv_timeout(5 * Stop::POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    run.store().requested(run.id()).ok().flatten().into_iter().for_each(|end| run.stop.raise(end));
                }
            });
            match job {
                Job::Workflow(workflow) => self.workflow(workflow),
                Job::Session(call) => {
                    let record = self.session(call, &Parent::alone(&self.stop), &Mutex::new(Variables::default()));
                    self.remember(&call.name, &record, None);
                    record.status
                }
            }
        });
        self.log
            .line(&self, &format!("LM_36318 Workflow [{name}]: Execution {}.", format!("{status:?}").to_lowercase()));
        self.record.error = self.error.lock().unwrap().take();
        self.record.complete = status == Status::Succeeded && self.record.error.is_none();
        (self.record.status, self.record.ended) = (status, Some(self.settings().clock()));
        self.runner.note_status(status);
        self.store().end(&self.record).unwrap_or_else(|problem| self.runner.warn(problem.message));
        status
    }

    pub fn warn(&self, warning: String) {
        self.log.line(self, &format!("WARNING {warning}"));
        self.runner.warn(warning);
    }

    /// Notes why a task failed.
    pub fn fail(&self, task: &str, problem: Diagnostic) -> String {
        let problem = Diagnostic { message: format!("{task}: {}", problem.message), ..problem };
        let message = crate::settings::secrets::mask(&problem.message);
        self.log.line(self, &format!("ERROR {message}"));
        self.error.lock().unwrap().get_or_insert_with(|| message.clone());
        self.runner.note_failure(problem);
        message
    }

    pub fn is_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }
}

fn filter(record: &RunRecord) -> RunFilter<'_> {
    RunFilter { folder: Some(&record.folder), name: Some(&record.name), instance: Some(&record.instance), id: None }
}
