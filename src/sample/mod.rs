//! Made-up data that takes a job's rows to every target and down every branch.
//!
//! `datasets` and `tables` find what the plans read. `flow` and `queries` turn the plans into a `model`, in which the
//! `solver` looks for `rows`. The engine then tries the result, and easier data is made if the job fails on it.

mod datasets;
mod flow;
mod guesses;
mod model;
mod parameters;
mod queries;
mod root;
mod rows;
mod solver;
mod tables;
mod values;
mod xml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use datasets::{Dataset, Datasets, Home};
use rows::Temper;

use crate::diagnostic::{Diagnostic, Result};
use crate::engine::{self, Environment, Report, Role};
use crate::plan::{self, Job, Plan, SessionCall, Start, TaskGraph, TaskKind};
use crate::repository::{Repository, Step};
use crate::settings::{FILE_NAME, Parameters, Paths, Purpose, Settings};
use crate::state::Store;

/// All rows are held in memory.
pub const MOST_ROWS: usize = 100_000;
/// A larger sample is tried at this size.
const MOST_TRIED: usize = 200;
/// Terms are evaluated by recursion, which is as deep as the longest chain of ports.
const STACK: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// For each source. `None` is as many as the job's branches call for.
    pub rows: Option<usize>,
    pub seed: u64,
}

#[derive(Clone)]
pub struct Session<'r> {
    pub repository: &'r Repository,
    pub call: SessionCall<'r>,
    /// The job that it is part of, by its place among those given.
    pub job: usize,
    workflow: Option<String>,
    /// Its workflow's variables that have defaults.
    inherited: Parameters,
    pub parameters: Vec<(String, String)>,
}

/// All that some jobs need in order to run.
#[derive(Clone)]
pub struct Sample<'r> {
    /// In an order that their links allow.
    pub sessions: Vec<Session<'r>>,
    pub datasets: Datasets,
    /// What each session did on it, or on its first rows if it is large.
    pub reports: Arc<Vec<Report>>,
    settings: Settings,
    /// The sections of the user's settings that decide results.
    inherited: toml::Table,
    global: Vec<(String, String)>,
    commands: Vec<String>,
    /// The files that Event Wait tasks watch for.
    awaited: Vec<PathBuf>,
}

/// Writes a root in which `job` runs on made-up data. Of `settings` it heeds the exports, the job's name, the clock,
/// the parameters, `[service]`, `[set]` and `[replace]`.
pub fn write_root<'r>(
    repository: &'r Repository,
    job: &Job<'r>,
    settings: &Settings,
    options: Options,
    root: &Path,
) -> Result<Sample<'r>> {
    let sample = Sample::new(&[(repository, job)], settings, options)?;
    sample.write(root).map(|()| sample)
}

fn model_of(plans: &[&Plan], datasets: &mut Datasets, settings: &Settings) -> model::Model {
    let mut model = model::Model::default();
    model.now = settings.clock();
    plans.iter().enumerate().for_each(|(number, plan)| flow::Flow::add(plan, number, &mut model, datasets));
    model
}

fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| Diagnostic::io("create a directory in", &std::env::temp_dir(), &error))
}

impl Session<'_> {
    pub fn bind(&self, settings: &Settings) -> Plan {
        let mut parameters = self.inherited.clone();
        self.parameters.iter().for_each(|(name, value)| parameters.set(name, value));
        let start = Start { parameters, workflow: self.workflow.clone(), ..Start::at(settings.clock()) };
        plan::bind(self.repository, &self.call, settings, &start)
    }
}

impl<'r> Sample<'r> {
    /// One sample for all of `jobs`, which share the tables and files that they name alike.
    pub fn new(jobs: &[(&'r Repository, &Job<'r>)], settings: &Settings, options: Options) -> Result<Self> {
        if options.rows.is_some_and(|rows| rows > MOST_ROWS) {
            return Err(Diagnostic::new(
                "bad-setting",
                format!("a sample has at most {MOST_ROWS} rows for each source"),
            ));
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .stack_size(STACK)
                .spawn_scoped(scope, || Self::make(jobs, settings, options));
            thread
                .map_err(|error| Diagnostic::new("io", error.to_string()))?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn make(jobs: &[(&'r Repository, &Job<'r>)], given: &Settings, options: Options) -> Result<Self> {
        let empty = scratch()?;
        let Settings {
            exports, workflow, session, mapping, file_settings, replacements, parameters, service, now, ..
        } = given.clone();
        let (root, now) = (empty.path().into(), now.or("2024-01-31T08:00:00".parse().ok()));
        let settings = Settings {
            root,
            exports,
            workflow,
            session,
            mapping,
            file_settings,
            replacements,
            parameters,
            service,
            now,
            ..Settings::default()
        };
        let text = std::fs::read_to_string(given.root.join(FILE_NAME)).ok().filter(|_| given.root.is_absolute());
        let mut inherited: toml::Table =
            text.unwrap_or_default().trim_start_matches('\u{FEFF}').parse().unwrap_or_default();
        inherited.retain(|key, _| ["service", "set", "replace"].contains(&key));
        let (sessions, datasets, reports, global, commands, awaited) = Default::default();
        let mut sample =
            Self { sessions, datasets, reports, settings: settings.clone(), inherited, global, commands, awaited };
        for (number, &(repository, job)) in jobs.iter().enumerate() {
            let session = |call: &SessionCall<'r>| Session {
                repository,
                call: call.clone(),
                job: number,
                workflow: None,
                inherited: Parameters::default(),
                parameters: Vec::new(),
            };
            match job {
                Job::Session(call) => sample.sessions.push(session(call)),
                Job::Workflow(workflow) => {
                    sample.tasks(workflow, &|call| Session { workflow: Some(workflow.name.clone()), ..session(call) })
                }
            }
        }
        let (mut plans, mut known) = (Vec::new(), sample.global.clone());
        for session in &mut sample.sessions {
            plans.push(session.choose_parameters(&known, &settings));
            known.extend_from_slice(&session.parameters);
            for hook in &session.call.hooks {
                sample.commands.extend(if let Step::Command { commands, .. } = &hook.step {
                    commands.clone()
                } else {
                    Vec::new()
                });
            }
        }
        let plans: Vec<&Plan> = plans.iter().collect();
        sample.datasets = Datasets::of(&plans, &settings);
        let model = model_of(&plans, &mut sample.datasets, &settings);

        // Sessions that succeed count most, then those that write, then the targets that get rows.
        let written =
            |report: &Report| report.counts.iter().filter(|it| it.role == Role::Target && it.rows > 0).count();
        let score = |reports: &[Report]| {
            let succeeded = || reports.iter().filter(|it| it.failure.is_none());
            (
                succeeded().count(),
                succeeded().filter(|it| written(it) > 0).count(),
                succeeded().map(written).sum::<usize>(),
            )
        };
        let runnable = plans.iter().filter(|plan| plan.problems.is_empty()).count();
        let mut best: Option<(Self, Temper, u64)> = None;
        for (temper, shift) in
            [(Temper::Varied, 0), (Temper::Counted, 1), (Temper::Plain, 0), (Temper::Single, 0), (Temper::Single, 1)]
        {
            let (mut tried, seed) = (sample.clone(), options.seed.wrapping_add(shift << 32));
            rows::fill(&model, &mut tried.datasets, options.rows.map(|rows| rows.min(MOST_TRIED)), temper, seed);
            let root = scratch()?;
            tried.write(root.path())?;
            tried.reports = tried.run(root.path(), |_| true)?.into_iter().map(|it| it.1).collect::<Vec<_>>().into();
            // Easier data is worth having only if more sessions succeed or write.
            let (new, old) = (score(&tried.reports), best.as_ref().map(|it| score(&it.0.reports)));
            if old.is_none_or(|old| (new.0, new.1) > (old.0, old.1)) {
                best = Some((tried, temper, seed));
            }
            if new.1 == runnable || options.rows == Some(0) {
                break;
            }
        }
        let (mut sample, temper, seed) = best.expect("at least one trial");
        if options.rows.is_some_and(|rows| rows > MOST_TRIED) {
            rows::fill(&model, &mut sample.datasets, options.rows, temper, seed);
        }
        Ok(sample)
    }

    fn tasks(&mut self, workflow: &TaskGraph<'r>, session: &dyn Fn(&SessionCall<'r>) -> Session<'r>) {
        let mut variables = Parameters::default();
        workflow
            .variables
            .iter()
            .filter(|it| !it.default.is_empty())
            .for_each(|it| variables.set(&it.name, &it.default));
        self.name_files(&workflow.log_file_name, &mut variables.clone());
        for index in petgraph::algo::toposort(&workflow.graph, None).unwrap_or_default() {
            match &workflow.graph[index].kind {
                _ if !workflow.graph[index].enabled || !workflow.graph[index].reachable => {}
                TaskKind::Session(call) => {
                    let mut inherited = variables.clone();
                    call.mapping.iter().flat_map(|it| &it.variables).for_each(|it| inherited.remove(&it.name));
                    self.sessions.push(Session { inherited, ..session(call) });
                }
                TaskKind::Worklet(worklet, _) => self.tasks(worklet, session),
                TaskKind::Step(Step::Command { commands, .. }) => self.commands.extend_from_slice(commands),
                TaskKind::Step(Step::WaitForFile { path, .. }) => {
                    let path = self.name_files(path, &mut variables.clone());
                    self.awaited.extend(datasets::within(&Paths::new(&self.settings), Purpose::Source, "", &path));
                }
                _ => {}
            }
        }
    }

    /// Expands a path that a workflow uses, giving a value to each parameter in it that has none.
    fn name_files(&mut self, path: &str, values: &mut Parameters) -> String {
        self.global.iter().for_each(|(name, value)| values.set(name, value));
        values.overlay(&self.settings.parameters);
        for name in
            Parameters::mentioned(&values.expand(path)).filter(|name| !name.starts_with("$PM") && name.len() > 2)
        {
            values.set(&name, datasets::file_name(&name));
            self.global.push((name.clone(), datasets::file_name(&name)));
        }
        values.expand(path)
    }

    /// Runs the chosen sessions one after another, and nothing else, in a root that [`Sample::write`] has filled.
    pub fn run(&self, root: &Path, chosen: impl Fn(&Session) -> bool) -> Result<Vec<(Plan, Report)>> {
        let Settings { file_settings, replacements, parameters, service, .. } = self.settings.clone();
        let settings =
            Settings { file_settings, replacements, parameters, service, threads: Some(1), ..Settings::load(root)? };
        let environment = Environment::new(settings, Store::open_existing(root)?, Arc::new(|_, _| {}));
        let run = |session: &Session| {
            let plan = session.bind(&environment.settings);
            let report = engine::run(&plan, &environment);
            (plan, report)
        };
        Ok(self.sessions.iter().filter(|it| chosen(it)).map(run).collect())
    }
}
