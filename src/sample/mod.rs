//! Made-up data that takes a job's rows to every target and down every branch.
//!
//! `datasets` and `tables` find what the plans read. `flow` and `queries` turn the plans into a `model`, in which the
//! `solver` looks for `rows`. The engine then tries the result, and easier data is made if the job fails on it.
//! A large sample has `copies` of those rows, renumbered by `series` where `probes` allow, and made as it is written.

mod copies;
mod datasets;
mod feed;
mod flow;
pub mod grid;
mod guesses;
mod model;
mod parameters;
mod probes;
mod queries;
mod root;
mod rows;
mod series;
mod solver;
mod tables;
mod trial;
mod values;
mod variants;
mod xml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use copies::Copies;
pub use datasets::{Dataset, Datasets, Home, file_name};
use rows::Temper;
pub use trial::Outcome;
use trial::Score;

use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Report;
use crate::plan::{self, Job, Plan, SessionCall, Start, Structure, TaskGraph, TaskKind};
use crate::repository::{Repository, Step};
use crate::settings::{Parameters, Paths, Purpose, Settings, secrets};

/// Some 20 GB, so more is taken for a slip.
const MOST_CELLS: usize = 2_000_000_000;
/// An XML document is built in memory.
const MOST_XML_CELLS: usize = 10_000_000;
/// The rows that are searched for. A larger sample has copies of them.
const MOST_SEARCHED: usize = 200;
/// A larger sample is tried at this size.
const MOST_TRIED: usize = 600;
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
    /// For a large sample, with the rows that are wanted. `datasets` then has only those that were searched for.
    copies: Option<(Arc<Copies>, usize)>,
    settings: Settings,
    /// The sections of the user's settings that decide results.
    inherited: toml::Table,
    global: Vec<(String, String)>,
    commands: Vec<String>,
    /// The files that Event Wait tasks watch for.
    awaited: Vec<PathBuf>,
    /// For two versions: the strings that their formulas hold against each dataset and column.
    constants: Vec<((usize, usize), String)>,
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
    let sample = Sample::new(repository, job, settings, options)?;
    on_deep_stack(|| sample.write(root)).map(|()| sample)
}

fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
        thread
            .map_err(|error| Diagnostic::new("io", error.to_string()))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The largest `--rows` for some datasets.
fn most_rows(datasets: &Datasets) -> usize {
    let read = || datasets.all.iter().filter(|it| it.is_read);
    let is_xml = |it: &&Dataset| matches!(&it.home, Home::File { source, .. } if matches!(source.structure, Structure::XmlSource { .. }));
    let documents = read().filter(is_xml).map(|it| MOST_XML_CELLS / it.columns.len().max(1));
    documents.fold(MOST_CELLS / read().map(|it| it.columns.len()).sum::<usize>().max(1), usize::min)
}

fn model_of(plans: &[&Plan], datasets: &mut Datasets, is_split: bool, settings: &Settings) -> model::Model {
    let mut model = model::Model::default();
    (model.now, model.is_split) = (settings.clock(), is_split);
    plans.iter().enumerate().for_each(|(number, plan)| flow::Flow::add(plan, number, &mut model, datasets));
    model
}

fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| Diagnostic::io("create a directory in", &std::env::temp_dir(), &error))
}

impl<'r> Session<'r> {
    fn new(repository: &'r Repository, call: &SessionCall<'r>) -> Self {
        Self {
            repository,
            call: call.clone(),
            workflow: None,
            inherited: Parameters::default(),
            parameters: Vec::new(),
        }
    }

    pub fn bind(&self, settings: &Settings) -> Plan {
        let mut parameters = self.inherited.clone();
        self.parameters.iter().for_each(|(name, value)| parameters.set(name, value));
        let start = Start { parameters, workflow: self.workflow.clone(), ..Start::at(settings.clock()) };
        plan::bind(self.repository, &self.call, settings, &start)
    }
}

impl<'r> Sample<'r> {
    pub fn new(repository: &'r Repository, job: &Job<'r>, settings: &Settings, options: Options) -> Result<Self> {
        Self::make(settings, options, |sample| {
            match job {
                Job::Session(call) => sample.sessions.push(Session::new(repository, call)),
                Job::Workflow(workflow) => sample.tasks(workflow, &|call| Session {
                    workflow: Some(workflow.name.clone()),
                    ..Session::new(repository, call)
                }),
            }
            false
        })
    }

    /// One input for two versions of a session, laid out as the first has it, with rows on which they may part.
    pub fn of_versions(versions: [(&'r Repository, SessionCall<'r>); 2], options: Options) -> Result<Self> {
        Self::make(&Settings::default(), options, |sample| {
            sample.sessions.extend(versions.iter().map(|(repository, call)| Session::new(repository, call)));
            sample.sessions[1].call.name.clone_from(&versions[0].1.name);
            true
        })
    }

    /// `gather` adds the sessions, and says whether they are versions of one.
    fn make(given: &Settings, options: Options, gather: impl FnOnce(&mut Self) -> bool + Send) -> Result<Self> {
        let empty = scratch()?;
        let Settings {
            exports,
            workflow,
            session,
            mapping,
            file_settings,
            replacements,
            mut parameters,
            service,
            now,
            ..
        } = given.clone();
        given.parameters.iter().filter(|it| secrets::is_secret_name(it.0)).for_each(|it| parameters.remove(it.0));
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
        let text = given.root.is_absolute().then(|| crate::settings::file_text(&given.root).ok()).flatten();
        let mut inherited: toml::Table = text.unwrap_or_default().parse().unwrap_or_default();
        inherited.retain(|key, _| ["service", "set", "replace"].contains(&key));
        let (sessions, datasets, reports, copies, global, commands, awaited, constants) = Default::default();
        let mut sample =
            Self { sessions, datasets, reports, copies, settings, inherited, global, commands, awaited, constants };
        on_deep_stack(move || {
            let are_versions = gather(&mut sample);
            sample.fill(are_versions, options)
        })
    }

    fn plans(&mut self, are_versions: bool) -> Vec<Plan> {
        let mut known = self.global.clone();
        for session in &mut self.sessions {
            session.choose_parameters(&known, &self.settings);
            known.extend_from_slice(&session.parameters);
            for hook in &session.call.hooks {
                self.commands.extend(if let Step::Command { commands, .. } = &hook.step {
                    commands.clone()
                } else {
                    Vec::new()
                });
            }
        }
        if are_versions {
            let mut seen = std::collections::HashSet::new();
            known.retain(|(name, _)| seen.insert(name.to_lowercase()));
            self.sessions.iter_mut().for_each(|session| session.parameters.clone_from(&known));
        }
        let bind =
            |sample: &Self| sample.sessions.iter().map(|session| session.bind(&sample.settings)).collect::<Vec<_>>();
        let plans = bind(self);
        let repeating: Vec<_> = plans.iter().filter(|_| !are_versions).flat_map(parameters::repeating_nulls).collect();
        for address in &repeating {
            self.settings.set(address, "yes").expect("a known key");
            if let toml::Value::Table(set) = self.inherited.entry("set").or_insert(toml::Table::new().into()) {
                set.insert(address.clone(), "yes".into());
            }
        }
        if repeating.is_empty() { plans } else { bind(self) }
    }

    fn fill(mut self, are_versions: bool, options: Options) -> Result<Self> {
        let plans = self.plans(are_versions);
        let plans: Vec<&Plan> = plans.iter().collect();
        self.datasets = Datasets::of(&plans, are_versions, &self.settings);
        // Only the model tells which tables are read.
        let mut model = model_of(&plans, &mut self.datasets, false, &self.settings);
        let most = most_rows(&self.datasets);
        if options.rows.is_some_and(|rows| rows > most) {
            return Err(Diagnostic::new("bad-setting", format!("a sample of this job has at most {most} rows")));
        }
        let split = Some(model_of(&plans, &mut self.datasets, true, &self.settings))
            .filter(|it| it.hands.len() > model.hands.len());
        if are_versions {
            model = split.filter(|_| options.seed.is_multiple_of(2)).unwrap_or(model);
            self.constants = model.constants();
            model.contrast();
            rows::fill(&model, &mut self.datasets, options.rows, Temper::Varied, options.seed);
            if self.outcome(0)?.failure.is_some() && self.outcome(1)?.failure.is_some() {
                let temper = if options.seed.is_multiple_of(2) { Temper::Single } else { Temper::Counted };
                rows::fill(&model, &mut self.datasets, options.rows, temper, options.seed);
            }
            return Ok(self);
        }

        let runnable = plans.iter().filter(|plan| plan.problems.is_empty()).count();
        let mut best: Option<(Score, Self)> = None;
        let tempers = [Temper::Varied, Temper::Counted, Temper::Plain, Temper::Single, Temper::Single];
        // A large workflow is slow to search, and its sessions seldom agree on what one row should hold.
        let skipped = usize::from(plans.len() > 4 && split.is_some());
        let models: Vec<_> = [model].into_iter().chain(split).skip(skipped).map(Arc::new).collect();
        for (number, temper) in tempers.into_iter().enumerate() {
            for model in &models {
                if best.as_ref().is_some_and(|it| it.0.writing == runnable && (number > 0 || it.0.is_full)) {
                    break;
                }
                let (mut tried, seed) = (self.clone(), options.seed.wrapping_add((number as u64) << 32));
                let searched = options.rows.map(|rows| rows.min(MOST_SEARCHED));
                let found = rows::fill(model, &mut tried.datasets, searched, temper, seed);
                if let Some(rows) = options.rows.filter(|&rows| rows > MOST_SEARCHED && temper != Temper::Single) {
                    let copies = Copies::new(model.clone(), &tried.datasets, found, rows);
                    tried.copies = Some((copies.into(), rows.min(MOST_TRIED)));
                }
                tried.reports = tried.reports(false)?.into();
                let score = Score::of(&tried.reports);
                // Easier data is worth having only if more sessions succeed or write.
                let is_better = |old: &Score| {
                    score > *old && (number == 0 || (score.succeeded, score.writing) > (old.succeeded, old.writing))
                };
                if best.as_ref().is_none_or(|it| is_better(&it.0)) {
                    best = Some((score, tried));
                }
            }
        }
        let (_, mut sample) = best.expect("at least one trial");
        sample.copies = sample.copies.map(|(copies, _)| copies).zip(options.rows);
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
}
