//! A job and the workflows that its `pmcmd` lines start, which one process runs to the end.

use std::sync::{Arc, Condvar, Mutex};

use super::run::Run;
use super::{Order, Outcome, SessionRun};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Environment;
use crate::plan::Job;
use crate::repository::Repository;
use crate::settings::FILE_NAME;
use crate::state::Status;

const LONGEST_CHAIN: u64 = 10_000;
/// No more sessions, failures or warnings are kept, so that a long loop's memory stays flat.
const REPORTED: usize = 1000;

#[derive(Clone)]
pub struct Runner {
    pub repository: &'static Repository,
    pub environment: Environment,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    outcome: Mutex<Outcome>,
    /// The runs that nobody waits for.
    detached: Mutex<usize>,
    idle: Condvar,
}

impl Runner {
    pub fn new(repository: &'static Repository, environment: Environment) -> Self {
        Self { repository, environment, shared: Arc::default() }
    }

    /// Runs the job and all that it starts, unless something is known beforehand to stand in its way.
    /// `accepted` is told the run's id and the warnings so far, before its first task.
    pub fn run(
        &self,
        job: &Job<'static>,
        order: Order,
        accepted: impl FnOnce(i64, Vec<String>),
    ) -> std::result::Result<Outcome, Vec<Diagnostic>> {
        let run = self.accept(job, order)?;
        let run_id = run.id();
        accepted(run_id, self.warnings());
        let status = run.execute(job);
        drop(self.shared.idle.wait_while(self.shared.detached.lock().unwrap(), |detached| *detached > 0));
        Ok(Outcome { status, run_id, ..std::mem::take(&mut self.shared.outcome.lock().unwrap()) })
    }

    pub(super) fn accept(&self, job: &Job<'static>, order: Order) -> std::result::Result<Run, Vec<Diagnostic>> {
        self.count_run().map_err(|problem| vec![problem])?;
        let mut run = Run::new(self.clone(), job, order).map_err(|problem| vec![problem])?;
        let earlier = self.warnings().len();
        run.preflight(job)?;
        run.begin(job).map_err(|problem| vec![problem])?;
        self.warnings().into_iter().skip(earlier).for_each(|warning| run.warn(warning));
        Ok(run)
    }

    fn warnings(&self) -> Vec<String> {
        self.shared.outcome.lock().unwrap().warnings.clone()
    }

    fn count_run(&self) -> Result<()> {
        let limit = self.environment.settings.chain_limit.unwrap_or(LONGEST_CHAIN);
        let mut outcome = self.shared.outcome.lock().unwrap();
        if outcome.runs < limit.max(1) {
            outcome.runs += 1;
            return self.environment.stop.check();
        }
        let problem =
            Diagnostic::new("chain-limit", format!("the chain of workflows stopped at its limit of {limit} runs"))
                .remedy(format!("if the loop is not endless, raise --chain-limit, or chain-limit in {FILE_NAME}"));
        outcome.faulty = true;
        outcome.failures.push(problem.clone());
        Err(problem)
    }

    /// Lets a run outlive the task that started it.
    pub(super) fn detach(&self, run: Run, job: Job<'static>) {
        struct Leaving(Arc<Shared>);
        impl Drop for Leaving {
            fn drop(&mut self) {
                *self.0.detached.lock().unwrap() -= 1;
                self.0.idle.notify_all();
            }
        }
        *self.shared.detached.lock().unwrap() += 1;
        let leaving = Leaving(self.shared.clone());
        std::thread::spawn(move || drop((run.execute(&job), leaving)));
    }

    /// Some run has started another.
    pub(super) fn is_chained(&self) -> bool {
        self.shared.outcome.lock().unwrap().runs > 1
    }

    pub(super) fn warn(&self, warning: String) {
        let warnings = &mut self.shared.outcome.lock().unwrap().warnings;
        if warnings.len() < REPORTED && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(super) fn note_failure(&self, problem: Diagnostic) {
        let failures = &mut self.shared.outcome.lock().unwrap().failures;
        if failures.len() < REPORTED && !failures.contains(&problem) {
            failures.push(problem);
        }
    }

    pub(super) fn note_status(&self, status: Status) {
        self.shared.outcome.lock().unwrap().faulty |= status != Status::Succeeded;
    }

    pub(super) fn note_session(&self, session: SessionRun) {
        self.note_status(session.status);
        let sessions = &mut self.shared.outcome.lock().unwrap().sessions;
        if sessions.len() == REPORTED {
            sessions.remove(sessions.iter().position(|session| session.status == Status::Succeeded).unwrap_or(0));
        }
        sessions.push_back(session);
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.outcome.lock().unwrap().warnings)
    }
}
