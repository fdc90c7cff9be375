//! Where the parameters of a workflow, a worklet or a session come from.

use std::path::PathBuf;

use super::run::Run;
use super::variables::Variables;
use crate::diagnostic::Result;
use crate::plan::{self, Plan, SessionCall, Start, TaskGraph};
use crate::repository::{Moment, Step, same_name};
use crate::settings::{ParameterFile, Parameters, Position, Purpose};
use crate::state::Stop;
use crate::value::Date;

/// Where in a workflow a task stands.
#[derive(Clone)]
pub struct Parent<'p> {
    pub workflow: Option<&'p TaskGraph<'p>>,
    /// Outermost first.
    pub worklets: Vec<String>,
    pub stop: Stop,
    pub started: Date,
}

impl<'p> Parent<'p> {
    /// For a session that runs outside any workflow.
    pub fn alone(stop: &Stop) -> Self {
        Self { workflow: None, worklets: Vec::new(), stop: stop.clone(), started: Date::default() }
    }

    pub fn inside(&self, worklet: &str, started: Date) -> Self {
        Self {
            workflow: self.workflow,
            worklets: [&self.worklets[..], &[worklet.into()]].concat(),
            stop: self.stop.child(),
            started,
        }
    }

    /// As pmcmd addresses a task: `worklet.task`.
    pub fn path(&self, task: &str) -> String {
        self.worklets.iter().map(|worklet| format!("{worklet}.")).collect::<String>() + task
    }

    pub fn position<'a>(&'a self, call: Option<&'a SessionCall<'_>>) -> Position<'a> {
        Position {
            folder: self.workflow.map(|it| &it.folder).or(call.map(|it| &it.folder)).map_or("", |name| name),
            workflow: self.workflow.map(|it| it.name.as_str()),
            worklets: &self.worklets,
            session: call.map(|it| it.name.as_str()),
        }
    }
}

/// Sets of values, each with where it came from, weakest first.
#[derive(Default)]
pub struct Layers(pub Vec<(String, Parameters)>);

impl Layers {
    pub fn merged(&self) -> Parameters {
        let mut values = Parameters::default();
        self.0.iter().for_each(|(_, layer)| values.overlay(layer));
        values
    }

    pub fn origin(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find(|(_, layer)| layer.get(name).is_some()).map(|(origin, _)| origin.as_str())
    }
}

impl Run {
    pub fn top<'p>(&self, workflow: &'p TaskGraph<'p>) -> Parent<'p> {
        Parent { workflow: Some(workflow), started: self.record.started, ..Parent::alone(&self.stop) }
    }

    /// Whose saved values these are. Each run instance has its own.
    pub fn owner(&self, parent: &Parent<'_>, path: &str) -> String {
        let (folder, name, instance) = (&self.record.folder, &self.record.name, &self.record.instance);
        let instance = if instance.is_empty() { String::new() } else { format!("[{instance}]") };
        let path = if parent.workflow.is_none() || path.is_empty() { String::new() } else { format!("/{path}") };
        format!("{folder}/{name}{instance}{path}")
    }

    /// The files that apply, weakest first. A session's own counts only if the workflow has none, or asks to merge.
    pub fn parameter_files(
        &self,
        parent: &Parent<'_>,
        call: Option<&SessionCall<'_>>,
        known: &Parameters,
    ) -> Result<Vec<(PathBuf, ParameterFile)>> {
        let settings = self.settings();
        let read = |path: PathBuf| match ParameterFile::read(&path, &settings.service) {
            Ok(file) => Ok((path, file)),
            Err(problem) => {
                Err(if problem.remedy.is_some() { problem } else { problem.remedy("name the file with --param-file") })
            }
        };
        let named = |name: &str, mut known: Parameters| {
            known.overlay(&settings.parameters);
            read(self.runner.environment.paths.resolve(Purpose::ParameterFile, "", &known.expand(name))?)
        };
        let given = self.order.parameter_file.as_ref().or(settings.param_file.as_ref());
        let first = match (given, parent.workflow.map(|it| &it.parameter_file).filter(|name| !name.is_empty())) {
            (Some(path), _) => Some(read(path.clone())?),
            (None, name) => name.map(|name| named(name, self.built_ins())).transpose()?,
        };
        let mut values = first.as_ref().map(|(_, file)| file.values(&parent.position(call))).unwrap_or_default();
        let merges = values.get("$PMMergeSessParamFile").is_some_and(|merge| same_name(merge.trim(), "TRUE"));
        let own = call.map(|call| &call.parameter_file).filter(|name| !name.is_empty() && (first.is_none() || merges));
        values.overlay(known);
        Ok(first.into_iter().chain(own.map(|name| named(name, values)).transpose()?).collect())
    }

    fn built_ins(&self) -> Parameters {
        let mut values = Parameters::default();
        values.set("$PMFolderName", &self.record.folder);
        values.set("$PMWorkflowName", &self.record.name);
        values.set("$PMWorkflowRunId", self.id().max(1).to_string());
        values.set("$PMWorkflowRunInstanceName", &self.record.instance);
        ["$PMIntegrationServiceName", "$PMRepositoryUserName"]
            .into_iter()
            .for_each(|name| values.set(name, "offcenter"));
        values
    }

    /// The files are read each time, because an earlier task may have written them.
    pub fn layers(&self, parent: &Parent<'_>, call: Option<&SessionCall<'_>>, known: &Parameters) -> Result<Layers> {
        let mut layers = Layers::default();
        for (path, file) in self.parameter_files(parent, call, known)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let sections = file.applying(&parent.position(call));
            layers
                .0
                .extend(sections.into_iter().map(|(heading, values)| (format!("{name} [{heading}]"), values.clone())));
        }
        layers.0.push(("--param or the settings".into(), self.settings().parameters.clone()));
        layers.0.extend(parent.workflow.map(|_| ("built in".into(), self.built_ins())));
        Ok(layers)
    }

    /// A worklet's saved values are those of its definition, whatever the instance.
    pub fn variables_owner(&self, graph: &TaskGraph<'_>, parent: &Parent<'_>) -> String {
        self.owner(parent, if parent.worklets.is_empty() { "" } else { &graph.name })
    }

    pub fn variables<'v>(&self, graph: &TaskGraph<'v>, parent: &Parent<'_>, layers: &Layers) -> Result<Variables<'v>> {
        let saved = self.store().variables(&self.variables_owner(graph, parent))?;
        let mut parameters = self.built_ins();
        parameters.overlay(&layers.merged());
        Variables::new(graph, parameters, &saved, self.settings(), self.record.started)
    }

    /// What a session's parent gives it: its own variables, and the pre-session assignments.
    pub fn handed_down(&self, call: &SessionCall<'_>, variables: &Variables<'_>) -> Result<[Parameters; 2]> {
        let (mut own, mut assigned) = (Parameters::default(), Parameters::default());
        // A mapping's variable is another one than the workflow's of the same name.
        let declared =
            |name: &str| call.mapping.is_some_and(|it| it.variables.iter().any(|it| same_name(&it.name, name)));
        for (name, value, from_row) in variables.snapshot(true).into_iter().filter(|(name, ..)| !declared(name)) {
            value
                .into_iter()
                .filter(|value| !value.is_empty())
                .for_each(|value| own.set_marked(&name, value, from_row));
        }
        for hook in call.hooks.iter().filter(|hook| hook.moment == Moment::Before && variables.has_tasks()) {
            let Step::Assignment(assignments) = &hook.step else { continue };
            for assignment in assignments {
                let (value, from_row) =
                    variables.text_of(&assignment.value).map_err(|problem| problem.at(&hook.place))?;
                value.into_iter().for_each(|value| assigned.set_marked(assignment.variable.trim(), value, from_row));
            }
        }
        Ok([own, assigned])
    }

    pub fn session_layers(
        &self,
        call: &SessionCall<'_>,
        parent: &Parent<'_>,
        [own, assigned]: [Parameters; 2],
    ) -> Result<Layers> {
        let mut layers = self.layers(parent, Some(call), &own)?;
        layers.0.insert(0, ("pre-session assignment".into(), assigned));
        layers.0.push(("workflow variable".into(), own));
        Ok(layers)
    }

    pub fn bind(&self, call: &SessionCall<'_>, parent: &Parent<'_>, layers: &Layers) -> Result<Plan> {
        Ok(plan::bind(self.runner.repository, call, self.settings(), &self.start(call, parent, layers.merged())?))
    }

    pub fn start(&self, call: &SessionCall<'_>, parent: &Parent<'_>, parameters: Parameters) -> Result<Start> {
        Ok(Start {
            parameters,
            saved: self.store().variables(&self.owner(parent, &parent.path(&call.name)))?,
            workflow: parent.workflow.map(|workflow| workflow.name.clone()),
            workflow_time: self.record.started,
            session_time: self.settings().clock(),
        })
    }
}
