//! Finds what stands in a job's way before anything is touched.

use std::collections::BTreeSet;

use petgraph::Direction::Incoming;
use petgraph::visit::EdgeRef;

use super::dry_run::{Forecast, TaskForecast};
use super::parameter_names::{Names, nearest};
use super::parameters::{Layers, Parent};
use super::pmcmd::Request;
use super::run::Run;
use super::variables::Variables;
use crate::connect::command::{Command, Use};
use crate::diagnostic::{Diagnostic, Place};
use crate::plan::{self, FileName, Job, Needs, Plan, SessionCall, TaskGraph, TaskKind, UNBOUND};
use crate::repository::{Mapping, Moment, ObjectKind, Step, Workflow, same_name};
use crate::settings::{ByInstance, Parameters, Paths, Purpose, secrets};

struct Inspection<'i> {
    run: &'i Run,
    /// Nothing will run, so what only a run would stumble on is told and not refused.
    dry: bool,
    forecast: Forecast,
    names: Names,
    /// Each session, and an instance in it.
    instances: Vec<(String, String)>,
    /// Some command will run in a shell.
    executes: bool,
    /// It starts other workflows, which the options may be meant for.
    chains: bool,
    /// Paths of its own, so that the run's do not take these files for written.
    trial: Paths,
}

impl Run {
    pub fn preflight(&self, job: &Job<'_>) -> Result<(), Vec<Diagnostic>> {
        let (Forecast { mut problems, .. }, executes) = self.forecast(job, false);
        if problems.is_empty() && executes {
            problems.extend(self.runner.environment.paths.create_homes().err());
        }
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    /// With whether some command would run in a shell.
    pub fn forecast(&self, job: &Job<'_>, dry: bool) -> (Forecast, bool) {
        let (forecast, names, trial) = (Forecast::default(), Names::default(), Paths::new(self.settings()));
        let mut inspection = Inspection {
            run: self,
            dry,
            forecast,
            names,
            instances: Vec::new(),
            executes: false,
            chains: false,
            trial,
        };
        match job {
            Job::Workflow(workflow) => {
                inspection.forecast.problems = super::task_problems(workflow, self.settings());
                inspection.tasks(workflow, &self.top(workflow), &self.order.start_at);
            }
            Job::Session(call) => {
                let mut task =
                    TaskForecast { name: call.name.clone(), kind: "Session", enabled: true, ..TaskForecast::default() };
                inspection.session(call, &Parent::alone(&self.stop), &Variables::default(), &mut task);
                inspection.forecast.tasks.push(task);
                self.warn_of_workflow_values(call);
            }
        }
        let Inspection { mut forecast, mut names, instances, executes, chains, trial, .. } = inspection;
        let problems = &mut forecast.problems;
        for problem in
            [&trial, &*self.runner.environment.paths].into_iter().filter(|_| executes).flat_map(Paths::expect_commands)
        {
            problems.extend((!problems.contains(&problem)).then_some(problem));
        }
        // Options and parameters serve the whole chain, and each of its workflows has only some of them.
        let whole = !chains && !self.runner.is_chained() && !self.order.alone;
        problems.extend(plan::check_replacements(self.runner.repository, self.settings()).err());
        if problems.is_empty() && whole {
            *problems = self.misdirected_options(&instances);
        }
        names.add_given("--param or the settings", &self.settings().parameters);
        forecast.unknown = if whole { names.unknown() } else { Vec::new() };
        names
            .warnings(|heading| self.is_anothers(heading))
            .into_iter()
            .chain(forecast.unknown.iter().map(|it| it.1.clone()))
            .chain(trial.notes().into_iter().filter(|_| dry))
            .for_each(|warning| self.runner.warn(warning));
        (forecast, executes)
    }

    /// A session that runs alone does not start from what it saved in a workflow.
    fn warn_of_workflow_values(&self, call: &SessionCall<'_>) {
        for saved in self.store().list().unwrap_or_default() {
            if let [folder, workflow, session, name] = saved.key.split('/').collect::<Vec<_>>()[..]
                && same_name(folder, &call.folder)
                && same_name(session, &call.name)
            {
                let remedy = format!("`offcenter pmcmd starttask -w {workflow} {session}` would");
                self.runner
                    .warn(format!("alone, {session} does not use the {name} that it saved in {workflow}; {remedy}"));
            }
        }
    }

    /// Whether a heading is that of another workflow of the exports, which may share the file.
    fn is_anothers(&self, heading: &str) -> bool {
        let Some((folder, rest)) = heading.split_once(".WF:") else { return false };
        let name = rest.split('.').next().unwrap_or_default();
        let workflows: Vec<&Workflow> = self.runner.repository.all(ObjectKind::Workflow);
        !same_name(name, &self.record.name)
            && workflows.iter().any(|it| same_name(&it.header.name, name) && same_name(&it.header.folder, folder))
    }

    fn is_any_instance(&self, key: &str) -> bool {
        let name = key.rsplit(['/', '.']).next().unwrap_or(key);
        let all = |kind| self.runner.repository.all::<Mapping>(kind);
        let mut mappings = [ObjectKind::Mapping, ObjectKind::Mapplet].into_iter().flat_map(all);
        mappings.any(|mapping| mapping.instances.iter().any(|it| same_name(&it.name, name)))
    }

    /// An option for an instance that is not there, or that several sessions have, would read or write the wrong file.
    fn misdirected_options(&self, instances: &[(String, String)]) -> Vec<Diagnostic> {
        fn keys<T>(option: &'static str, values: &ByInstance<T>) -> impl Iterator<Item = (&'static str, String)> {
            values.0.iter().map(move |(key, _)| (option, key.clone()))
        }
        let settings = self.settings();
        let given = keys("--source", &settings.sources).chain(keys("--target", &settings.targets));
        let check = |(option, key): (&str, String)| {
            let addressed =
                instances.iter().filter(|(session, instance)| ByInstance::<()>::addresses(&key, session, instance));
            let mut sessions: Vec<&str> = addressed.map(|(session, _)| session.as_str()).collect();
            sessions.dedup();
            let problem = |message: String| Some(Diagnostic::new("bad-setting", message));
            let nearest = || nearest(&key, instances.iter().map(|(_, name)| name)).map_or("", |name| name);
            match sessions[..] {
                // The settings of a root serve all its jobs.
                [] if !settings.flagged_instances.contains(&key) => {
                    if !self.is_any_instance(&key) {
                        let table = &option[2..];
                        self.warn(format!("[{table}] names {key}, which no export has; the nearest is {}", nearest()));
                    }
                    None
                }
                [] => problem(format!(
                    "{option} names {key}, but the job has no such instance; the nearest is {}",
                    nearest()
                )),
                [first, second, ..] if !key.contains('/') => {
                    problem(format!("{option} names {key}, which both {first} and {second} have"))
                        .map(|problem| problem.remedy(format!("say which, as in {first}/{key}")))
                }
                _ => None,
            }
        };
        given
            .chain(keys("--set", &settings.file_settings))
            .chain(keys("--peek", &settings.peeks))
            .filter_map(check)
            .collect()
    }
}

impl Inspection<'_> {
    fn refuse(&mut self, owner: &str, problem: Diagnostic) {
        self.forecast.problems.push(Diagnostic { message: format!("{owner}: {}", problem.message), ..problem });
    }

    /// An earlier task may yet write a parameter file, so only a dry run minds a missing one that no session writes.
    fn layers(
        &mut self,
        parent: &Parent<'_>,
        call: Option<&SessionCall<'_>>,
        layers: crate::diagnostic::Result<Layers>,
    ) -> Option<Layers> {
        let files = self.run.parameter_files(parent, call, &layers.as_ref().map(Layers::merged).unwrap_or_default());
        self.names.add(&parent.position(call), files.unwrap_or_default());
        layers
            .map_err(|problem| {
                let mut written = self.forecast.tasks.iter().flat_map(|task| &task.writes);
                let awaited = problem.code == "io" && written.any(|path| problem.message.contains(path));
                let certain = self.dry && !awaited || call.is_none() && parent.worklets.is_empty();
                self.forecast
                    .problems
                    .extend((certain && !self.forecast.problems.contains(&problem)).then_some(problem))
            })
            .ok()
    }

    fn tasks(&mut self, workflow: &TaskGraph<'_>, parent: &Parent<'_>, start_at: &[String]) {
        let (run, graph) = (self.run, &workflow.graph);
        let layers = self.layers(parent, None, run.layers(parent, None, &Parameters::default()));
        let (known, layers) = (layers.is_some(), layers.unwrap_or_default());
        let mut variables = match run.variables(workflow, parent, &layers) {
            Ok(variables) => variables,
            Err(problem) => return self.refuse(&workflow.name, problem),
        };
        self.names.known.extend(workflow.variables.iter().map(|variable| variable.name.clone()));
        let saved = run.store().variables(&run.variables_owner(workflow, parent)).unwrap_or_default();
        let mut first = TaskForecast::default();
        for ((name, value, _), declared) in variables.snapshot(true).into_iter().zip(workflow.variables) {
            first.resolve(&name, value.as_deref(), &layers, declared.persistent && saved.get(&name).is_some());
        }
        // A variable that some task sets has no value that could be known now.
        let assigns = |kind: &TaskKind<'_>| match kind {
            TaskKind::Session(call) => {
                call.hooks.iter().any(|hook| hook.moment != Moment::Before && matches!(hook.step, Step::Assignment(_)))
            }
            TaskKind::Worklet(_, assignments) => !assignments.is_empty(),
            kind => matches!(kind, TaskKind::Step(Step::Assignment(_))),
        };
        variables.settled =
            known && parent.worklets.is_empty() && !graph.node_weights().any(|task| assigns(&task.kind));

        let only = start_at.first().filter(|_| run.order.alone);
        for index in petgraph::algo::toposort(graph, None).unwrap_or_default() {
            let task = &graph[index];
            if only.map_or(!task.reachable, |name| !same_name(name, &task.name)) {
                continue;
            }
            let after = graph
                .edges_directed(index, Incoming)
                .map(|link| (graph[link.source()].name.clone(), link.weight().condition.trim().into()));
            let (name, kind, enabled) = (parent.path(&task.name), task.kind.name(), task.enabled);
            let mut told = TaskForecast { name, kind, enabled, after: after.collect(), ..std::mem::take(&mut first) };
            match &task.kind {
                _ if !enabled => {}
                TaskKind::Session(call) => self.session(call, parent, &variables, &mut told),
                TaskKind::Step(Step::Command { commands, .. }) => {
                    let parameters = (variables.as_parameters(), variables.settled);
                    commands
                        .iter()
                        .for_each(|line| self.command((line, Use::Task), &parameters, &task.place, &mut told));
                }
                _ => {}
            }
            self.forecast.tasks.push(told);
            if let (TaskKind::Worklet(worklet, _), true) = (&task.kind, enabled) {
                self.tasks(worklet, &parent.inside(&task.name, parent.started), only.map_or(&[], |_| &start_at[1..]));
            }
        }
    }

    /// `settled` says that no more parameters will get values before it runs.
    fn command(
        &mut self,
        (line, purpose): (&str, Use),
        (parameters, settled): &(Parameters, bool),
        place: &Place,
        told: &mut TaskForecast,
    ) {
        let mut shown = self.run.runner.environment.paths.variables();
        shown.overlay(parameters);
        let shown = shown.expand_with(line.trim(), |word, found| {
            self.names.known.insert(word.into());
            found.map(|(_, value)| value.into())
        });
        let mut tell = |note: &str| told.executes.push(secrets::mask(&shown) + note);
        let problem = match self.run.runner.environment.shell(parameters.clone()).command(line, purpose) {
            Ok(Command::Skipped) => return tell(" (skipped)"),
            Ok(Command::Pmcmd(arguments)) => {
                self.chains = true;
                let Err(refusal) = Request::parse(&arguments) else { return tell("") };
                Diagnostic::new("command-failed", format!("pmcmd would fail: {}", refusal.lines.concat()))
            }
            Ok(command) => {
                self.executes |= matches!(command, Command::Script(_));
                return tell("");
            }
            Err(problem) if self.dry && problem.code == "command-not-allowed" => {
                return tell(" (needs --allow-commands)");
            }
            Err(problem) if problem.code == "undefined-parameter" && (!settled || problem.message.contains("@num")) => {
                self.executes |= self.run.settings().commands.allow_all;
                return tell("");
            }
            Err(problem) => problem,
        };
        self.refuse(&told.name, problem.at(place));
    }

    fn session(
        &mut self,
        call: &SessionCall<'_>,
        parent: &Parent<'_>,
        variables: &Variables<'_>,
        told: &mut TaskForecast,
    ) {
        let run = self.run;
        let given =
            run.handed_down(call, variables).map_err(|problem| self.refuse(&call.name, problem)).unwrap_or_default();
        let layers = self.layers(parent, Some(call), run.session_layers(call, parent, given));
        let settled = layers.is_some() && (variables.settled || parent.workflow.is_none());
        let layers = layers.unwrap_or_default();
        let plan = match run.bind(call, parent, &layers) {
            Ok(plan) => plan,
            Err(problem) => return self.refuse(&call.name, problem),
        };
        let parameters = (plan.parameters.clone(), settled && plan.variables.is_empty());
        for hook in &call.hooks {
            let Step::Command { commands, .. } = &hook.step else { continue };
            commands.iter().for_each(|line| self.command((line, Use::Task), &parameters, &hook.place, told));
        }
        for node in plan.live_nodes() {
            let Needs { files, commands } = node.transformation.needs();
            files.into_iter().for_each(|(purpose, file)| self.file(purpose, &file, settled, told));
            for (line, supplies_rows) in commands {
                self.command(
                    (line, if supplies_rows { Use::Source } else { Use::Target }),
                    &parameters,
                    &node.place,
                    told,
                );
            }
            let given = [(&run.settings().sources, &mut told.reads), (&run.settings().targets, &mut told.writes)];
            for (files, list) in given {
                list.extend(files.get(&call.name, &node.name).map(|path| secrets::mask(&path.display().to_string())));
            }
        }
        self.parameters(call, parent, &plan, &layers, told);
        self.instances.extend(plan.graph.node_weights().map(|node| (call.name.clone(), node.name.clone())));
        let databases = crate::connect::database::problems(&plan, &run.runner.environment.settings, settled);
        databases.into_iter().for_each(|it| self.refuse(&call.name, it));
        for database in plan.live_nodes().filter_map(|node| node.transformation.database()) {
            let on = |what: String| secrets::mask(&format!("{what}, on the connection {}", database.connection.name));
            let tables = if database.is_target { &mut told.writes } else { &mut told.reads };
            tables.extend(database.tables.iter().map(|table| on(table.spelled())));
            told.executes
                .extend(database.statements().map(|sql| on(sql.split_whitespace().collect::<Vec<_>>().join(" "))));
        }
        let certain = |problem: &Diagnostic| settled || ![UNBOUND, "bad-parameter"].contains(&problem.code);
        plan.problems.into_iter().filter(certain).for_each(|problem| self.refuse(&call.name, problem));
    }

    fn file(&mut self, purpose: Purpose, file: &FileName, settled: bool, told: &mut TaskForecast) {
        self.names.known.extend(Parameters::mentioned(&file.directory).chain(Parameters::mentioned(&file.name)));
        let shown = match self.trial.resolve(purpose, &file.directory, &file.name) {
            Ok(path) if purpose == Purpose::Target || path.exists() => path.display().to_string(),
            Ok(path) => format!("{} (not there now)", path.display()),
            Err(problem) if settled && self.dry => return self.refuse(&told.name, problem),
            Err(_) => format!("{}/{}", file.directory, file.name),
        };
        if purpose == Purpose::Target { told.writes.push(shown) } else { told.reads.push(shown) }
    }

    fn parameters(
        &mut self,
        call: &SessionCall<'_>,
        parent: &Parent<'_>,
        plan: &Plan,
        layers: &Layers,
        told: &mut TaskForecast,
    ) {
        self.names.known.extend(plan.parameter_names.iter().cloned());
        if !self.dry {
            return;
        }
        let saved = self.run.store().variables(&self.run.owner(parent, &parent.path(&call.name))).unwrap_or_default();
        let merged = layers.merged();
        let given = merged
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !name.contains("$$") && layers.origin(name) != Some("built in"));
        let declared: BTreeSet<&str> = plan.parameter_names.iter().map(String::as_str).collect();
        for name in declared.into_iter().chain(given) {
            told.resolve(name, plan.parameters.get(name), layers, saved.get(name).is_some());
        }
    }
}
