//! The sessions and the commands of some jobs, as far as they are known before anything runs.

use super::parameters::{Layers, Parent};
use super::run::Run;
use super::variables::Variables;
use super::{Order, Runner};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{self, Job, Plan, SessionCall, Start, TaskGraph, TaskKind};
use crate::repository::Step;
use crate::settings::Parameters;

#[derive(Default)]
pub struct Survey {
    /// In an order that their links allow.
    pub sessions: Vec<SurveyedSession>,
    /// The workflow, and each worklet where it stands among the sessions.
    pub scopes: Vec<SurveyedScope>,
    pub commands: Vec<String>,
    /// As the exports spell them.
    pub parameter_files: Vec<String>,
    /// Why some could not be read. Those give nothing, since an earlier task may be the one to write them.
    pub unread: Vec<Diagnostic>,
    /// The mapping parameters that have no value.
    pub parameters: Vec<String>,
}

pub struct SurveyedSession {
    /// As pmcmd addresses it.
    pub path: String,
    /// Whose saved values its variables are.
    pub owner: String,
    pub call: SessionCall<'static>,
    pub start: Start,
    /// What the parameter file and the flags give it.
    pub given: Parameters,
    pub plan: Plan,
}

pub struct SurveyedScope {
    /// The worklets that lead to it, outermost first.
    pub worklets: Vec<String>,
    pub owner: String,
    pub variables: Variables<'static>,
}

impl Survey {
    pub fn add(&mut self, runner: &Runner, job: &Job<'static>) -> Result<()> {
        let run = Run::new(runner.clone(), job, Order::default())?;
        match job {
            Job::Workflow(workflow) => self.tasks(&run, workflow, &run.top(workflow)),
            Job::Session(call) => self.session(&run, call, &Parent::alone(&run.stop), &Variables::default()),
        }
    }

    fn step(&mut self, step: &Step) {
        if let Step::Command { commands, .. } = step {
            self.commands.extend_from_slice(commands);
        }
    }

    fn layers(&mut self, run: &Run, parent: &Parent<'_>, call: Option<&SessionCall<'_>>, known: &Parameters) -> Layers {
        run.layers(parent, call, known).unwrap_or_else(|problem| {
            self.unread.extend((!self.unread.contains(&problem)).then_some(problem));
            Layers(vec![(String::new(), run.settings().parameters.clone())])
        })
    }

    fn tasks(&mut self, run: &Run, tasks: &TaskGraph<'static>, parent: &Parent<'_>) -> Result<()> {
        let variables = run.variables(tasks, parent, &self.layers(run, parent, None, &Parameters::default()))?;
        let order =
            petgraph::algo::toposort(&tasks.graph, None).unwrap_or_else(|_| tasks.graph.node_indices().collect());
        for task in order.into_iter().map(|index| &tasks.graph[index]).filter(|task| task.enabled && task.reachable) {
            match &task.kind {
                TaskKind::Session(call) => self.session(run, call, parent, &variables)?,
                TaskKind::Worklet(inner, _) => self.tasks(run, inner, &parent.inside(&task.name, parent.started))?,
                TaskKind::Step(step) => self.step(step),
                TaskKind::Unusable(_) => {}
            }
        }
        self.scopes.push(SurveyedScope {
            worklets: parent.worklets.clone(),
            owner: run.variables_owner(tasks, parent),
            variables,
        });
        Ok(())
    }

    fn session(
        &mut self,
        run: &Run,
        call: &SessionCall<'static>,
        parent: &Parent<'_>,
        variables: &Variables<'_>,
    ) -> Result<()> {
        // The session's own may be merged with the workflow's.
        let files = parent.workflow.map(|it| &it.parameter_file).into_iter().chain([&call.parameter_file]);
        self.parameter_files.extend(files.filter(|name| !name.is_empty()).cloned());
        let [own, mut parameters] = run.handed_down(call, variables).unwrap_or_default();
        let given = self.layers(run, parent, Some(call), &own).merged();
        [&given, &own].into_iter().for_each(|stronger| parameters.overlay(stronger));
        let start = run.start(call, parent, parameters)?;
        let plan = plan::bind(run.runner.repository, call, run.settings(), &start);
        let declared = call.mapping.iter().flat_map(|mapping| &mapping.variables).filter(|it| it.is_parameter);
        self.parameters.extend(declared.filter(|it| plan.parameters.get(&it.name).is_none()).map(|it| it.name.clone()));
        call.hooks.iter().for_each(|hook| self.step(&hook.step));
        for node in plan.live_nodes() {
            self.commands.extend(node.transformation.needs().commands.into_iter().map(|(line, _)| line.into()));
        }
        let path = parent.path(&call.name);
        self.sessions.push(SurveyedSession {
            owner: run.owner(parent, &path),
            path,
            call: call.clone(),
            start,
            given,
            plan,
        });
        Ok(())
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Plan, &plan::Node)> {
        let plans = self.sessions.iter().map(|session| &session.plan);
        plans.flat_map(|plan| plan.live_nodes().map(move |node| (plan, node)))
    }
}
