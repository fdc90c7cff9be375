//! Runs one plan from its first row to its published files.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::builder::{Builder, Outcomes};
use super::cores::Cores;
use super::ledger::{Count, Ledger};
use super::store::Budget;
use crate::connect::command::Shell;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{ErrorLog, Plan};
use crate::settings::{Parameters, Paths, Purpose, Settings};
use crate::state::{Staging, Stop, Store};
use crate::value::Owned;

/// What the sessions of one run share.
#[derive(Clone)]
pub struct Environment {
    pub settings: Arc<Settings>,
    pub paths: Arc<Paths>,
    pub progress: Progress,
    pub store: Arc<Store>,
    pub stop: Stop,
    /// Whose saved values the session's are.
    pub owner: String,
    pub cores: Arc<Cores>,
    pub budget: Arc<Budget>,
}

/// Told of the instance that is supplying rows, and of how many so far.
pub type Progress = Arc<dyn Fn(&str, u64) + Send + Sync>;

impl Environment {
    pub fn new(settings: Settings, store: Store, progress: Progress) -> Self {
        Self {
            paths: Arc::new(Paths::new(&settings)),
            cores: Arc::new(Cores::new(settings.threads.unwrap_or_else(rayon::current_num_threads))),
            budget: Arc::new(Budget::new(settings.memory_limit, settings.root.join(crate::settings::STATE_DIRECTORY))),
            settings: Arc::new(settings),
            progress,
            store: Arc::new(store),
            stop: Stop::default().child(),
            owner: String::new(),
        }
    }

    pub fn shell(&self, parameters: Parameters) -> Shell {
        Shell { settings: self.settings.clone(), paths: self.paths.clone(), parameters }
    }
}

/// What the steps of one session share.
pub(super) struct Run {
    pub environment: Environment,
    pub settings: Arc<Settings>,
    pub staging: Arc<Staging>,
    pub budget: Arc<Budget>,
    pub threads: usize,
    pub stop_on_errors: u64,
    pub continue_on_sql_error: bool,
    /// A last stage has met a failure.
    pub failed: std::sync::atomic::AtomicBool,
    pub error_log: Option<ErrorLog>,
    pub verbose: bool,
    /// Each row is done before the next is read, and reaches its table only when it commits.
    pub stepwise: bool,
    pub shell: Shell,
}

/// The ledger of a Lookup's cache, once it has been built.
pub(super) type LookupLedger = Arc<Mutex<Option<Ledger>>>;

/// How a session went.
#[derive(Debug, Default)]
pub struct Report {
    pub failure: Option<Diagnostic>,
    pub counts: Vec<Count>,
    pub peeks: Vec<super::Peeked>,
    pub row_errors: u64,
    /// The row errors, and the rows flagged for rejection.
    pub skipped: u64,
    /// Values cut to fit a port.
    pub cut: u64,
    pub first_error: Option<String>,
    /// Holds every skipped row with its cause.
    pub skipped_file: Option<PathBuf>,
    pub warnings: Vec<String>,
    /// Lines for the session's log: dropped rows, and what commands and servers answered.
    pub log: Vec<String>,
    /// The final value of each of the plan's variables, before its aggregation with the start value.
    pub variables: Vec<Owned>,
    /// Each incremental Aggregator's groups, to be saved if the session succeeds.
    pub aggregations: Vec<(String, Vec<u8>)>,
}

/// Runs a plan that has no problems. Its files appear only if it succeeds.
pub fn run(plan: &Plan, environment: &Environment) -> Report {
    let mut report = Report::default();
    if let Err(problem) = try_run(plan, environment, &mut report) {
        report.failure = Some(problem);
    }
    if report.failure.is_some() {
        report.counts.iter_mut().for_each(|count| count.files.clear());
    }
    report
}

fn try_run(plan: &Plan, environment: &Environment, report: &mut Report) -> Result<()> {
    plan.problems.first().cloned().map_or(Ok(()), Err)?;
    let _core = environment.cores.take();
    let stepwise = super::tables::is_stepwise(plan, &environment.settings);
    let settings = match stepwise {
        true => Arc::new(Settings { block_size: Some(1), ..Settings::clone(&environment.settings) }),
        false => environment.settings.clone(),
    };
    let staging = Arc::new(Staging::new(&settings.root)?);
    let run = Arc::new(Run {
        environment: environment.clone(),
        budget: environment.budget.clone(),
        threads: environment.cores.all(),
        stop_on_errors: plan.options.stop_on_errors,
        failed: false.into(),
        continue_on_sql_error: plan.options.continue_on_sql_error,
        error_log: plan.options.error_log.clone(),
        verbose: plan.options.verbose,
        stepwise,
        shell: environment.shell(plan.parameters.clone()),
        settings,
        staging,
    });
    let (program, outcomes) = Builder::new(plan, run.clone()).session()?;
    let mut ledger = Ledger::new(run.clone());
    program.run(&mut ledger);
    program.tables.close(&mut ledger);

    let Outcomes { peeks, lookups, variables, sequences, aggregations } = outcomes;
    report.failure = ledger.failure.take();
    report.peeks = peeks.iter().map(|seen| std::mem::take(&mut *seen.lock().unwrap())).collect();
    let asked = plan.graph.node_weights().filter(|node| run.settings.peeks.get(&plan.session, &node.name).is_some());
    for node in asked.filter(|node| report.peeks.iter().all(|it| it.instance != node.name)) {
        report
            .warnings
            .push(format!("{} has no rows of its own to show; peek at the instance that uses it", node.name));
    }
    report.variables = variables.finals(plan);
    report.warnings.extend(sequences.values().filter_map(|counter| counter.give_back().err()).map(|it| it.message));
    report.aggregations = std::mem::take(&mut aggregations.lock().unwrap());
    // Whether a failing session reached a Lookup can depend on how far its workers ran ahead.
    let lookups =
        lookups.iter().filter_map(|ledger| ledger.lock().unwrap().take()).filter(|_| report.failure.is_none());
    let (mut kept, mut logged) = (Vec::new(), Vec::new());
    for ledger in lookups.collect::<Vec<_>>().into_iter().chain([ledger]) {
        report.warnings.extend(ledger.ragged_warnings());
        report.counts.extend(ledger.counts.into_iter().flatten());
        report.row_errors += ledger.row_errors;
        report.skipped += ledger.skipped;
        report.cut += ledger.cut;
        report.first_error = report.first_error.take().or(ledger.first_error);
        report.warnings.extend(ledger.warnings);
        report.log.extend(ledger.log);
        kept.extend(ledger.kept);
        logged.extend(ledger.logged);
    }
    report.counts.sort_by_key(|count| count.role as u8);
    // An XML instance has a step for each view.
    report.counts.dedup_by(|next, first| {
        let same = (&next.instance, next.role) == (&first.instance, first.role);
        if same {
            (first.rows, first.rejected) = (first.rows + next.rows, first.rejected + next.rejected);
            first.files.append(&mut next.files);
        }
        same
    });
    if let Some(ErrorLog { file, .. }) = &run.error_log {
        let path = environment.paths.resolve(Purpose::Reject, &file.directory, &file.name)?;
        join(&path, super::error_log::HEADER, logged).map_err(|error| Diagnostic::io("write", &path, &error))?;
    }
    let name = format!("{}.skipped", plan.session.replace(['/', '\\', '$', ':'], "_"));
    let path = environment.paths.resolve(Purpose::Reject, "", &name)?;
    report.skipped_file = (!kept.is_empty()).then(|| path.clone());
    keep_skipped(&path, kept).map_err(|error| Diagnostic::io("write", &path, &error))?;
    if report.failure.is_none() { run.staging.publish() } else { Ok(()) }
}

/// Like a log, the file is written whether or not the session succeeds, and speaks of the latest run.
fn keep_skipped(path: &Path, parts: Vec<io::BufWriter<File>>) -> io::Result<()> {
    if parts.is_empty() {
        return if path.exists() { fs::remove_file(path) } else { Ok(()) };
    }
    join(path, "", parts)
}

fn join(path: &Path, header: &str, parts: Vec<io::BufWriter<File>>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create(path)?;
    file.write_all(header.as_bytes())?;
    for part in parts {
        let mut part = part.into_inner()?;
        part.rewind()?;
        io::copy(&mut part, &mut file)?;
    }
    Ok(())
}
