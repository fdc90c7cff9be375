//! The workflows, and the sessions and commands in them.

use std::borrow::Cow;

use hashbrown::HashMap;
use rayon::prelude::*;

use super::rules::{self, Subject};
use super::{Audit, Command, Estate, Object, Session, Unused, Workflow, graphs};
use crate::diagnostic::{Diagnostic, Place};
use crate::plan::{SessionCall, TaskGraph, TaskKind};
use crate::repository::{Listed, Mapping, ObjectKind, Properties, Step, Task};
use crate::settings::secrets::mask;

/// A workflow, or a worklet that none runs, with the problems of its own tasks and links.
pub struct Root<'r> {
    tasks: TaskGraph<'r>,
    is_worklet: bool,
    problems: Vec<Diagnostic>,
}

pub fn roots<'r>(estate: &Estate<'r>) -> Vec<Root<'r>> {
    let worklets = estate.all(ObjectKind::Worklet).filter(|it| !estate.used.contains(&it.position));
    let root = |listed: Listed<'r>| {
        let tasks = TaskGraph::new(estate.repository, listed.get()?);
        let problems = crate::workflow::task_problems(&tasks, estate.settings);
        Some(Root { tasks, is_worklet: listed.key.kind == ObjectKind::Worklet, problems })
    };
    estate.all(ObjectKind::Workflow).chain(worklets).collect::<Vec<_>>().into_par_iter().filter_map(root).collect()
}

pub struct Jobs<'j> {
    estate: &'j Estate<'j>,
    /// Each mapping and its number, by lower-case folder and name.
    mappings: HashMap<(String, String), Vec<(usize, Listed<'j>)>>,
    /// One for each of the audit's sessions.
    pub calls: Vec<Cow<'j, SessionCall<'j>>>,
    pub graphs: Vec<String>,
}

/// Lists a shell command, and checks it.
pub fn command(audit: &mut Audit, folder: &str, owner: &str, workflow: Option<usize>, line: &str, place: &Place) {
    let subject = Subject { folder, name: owner, mapping: None, workflow };
    audit.findings.extend(rules::check_command(line, place, &subject));
    let (folder, owner, place) = (folder.into(), owner.into(), place.to_string());
    audit.commands.push(Command { folder, owner, command: mask(line), place, workflow });
}

fn commands(audit: &mut Audit, folder: &str, owner: &str, workflow: Option<usize>, step: &Step, place: &Place) {
    if let Step::Command { commands, .. } = step {
        commands.iter().for_each(|line| command(audit, folder, owner, workflow, line, place));
    }
}

impl<'j> Jobs<'j> {
    /// A session's own part of the audit is left for when it is bound.
    pub fn new(estate: &'j Estate<'j>, mappings: &[Listed<'j>], roots: &'j [Root<'j>], audit: &mut Audit) -> Self {
        let mut jobs = Self { estate, mappings: HashMap::new(), calls: Vec::new(), graphs: Vec::new() };
        for (number, it) in mappings.iter().enumerate() {
            let name = (it.header.folder.to_lowercase(), it.header.name.to_lowercase());
            jobs.mappings.entry(name).or_default().push((number, *it));
        }
        for Root { tasks, is_worklet, problems } in roots {
            let object = Object::new(&tasks.folder, &tasks.name, &tasks.place, problems.clone());
            audit.workflows.push(Workflow { object, worklet: *is_worklet, tasks: 0, sessions: Vec::new(), wave: 0 });
            let graph = jobs.tasks(tasks, &tasks.name, true, audit);
            jobs.graphs.push(graphs::embedded(&graph));
        }
        for listed in estate.listed.iter().filter(|it| !estate.used.contains(&it.position)) {
            let header = listed.header;
            if let Some(session) = listed.get() {
                let call = SessionCall::new(estate.repository, session, None);
                jobs.session(Cow::Owned(call), &header.name, None, false, audit);
            } else if let Some(Ok(step)) = listed.get::<Task>().map(|it| it.step(&Properties::default())) {
                commands(audit, &header.folder, &header.name, None, &step, &header.xml.place());
            }
        }
        jobs
    }

    fn number_of(&self, mapping: &Mapping) -> Option<usize> {
        let header = &mapping.header;
        match &self.mappings.get(&(header.folder.to_lowercase(), header.name.to_lowercase()))?[..] {
            [(only, _)] => Some(*only),
            versions => {
                let version = self.estate.repository.version_of(&header.xml, mapping.references());
                versions.iter().find(|it| it.1.version() == version).map(|it| it.0)
            }
        }
    }

    fn session(
        &mut self,
        call: Cow<'j, SessionCall<'j>>,
        path: &str,
        workflow: Option<usize>,
        active: bool,
        audit: &mut Audit,
    ) -> usize {
        call.hooks.iter().for_each(|hook| commands(audit, &call.folder, path, workflow, &hook.step, &hook.place));
        workflow.into_iter().for_each(|it| audit.workflows[it].sessions.push(self.calls.len()));
        audit.sessions.push(Session {
            object: Object::default(),
            active,
            workflow,
            mapping: call.mapping.and_then(|it| self.number_of(it)),
            mapping_name: call.session.map(|it| it.mapping.name.clone()).unwrap_or_default(),
        });
        self.calls.push(call);
        self.calls.len() - 1
    }

    /// Adds the tasks to the audit's last workflow.
    fn tasks(&mut self, tasks: &'j TaskGraph<'j>, path: &str, active: bool, audit: &mut Audit) -> Vec<graphs::Task> {
        let number = audit.workflows.len() - 1;
        let subject = Subject { folder: &tasks.folder, name: path, mapping: None, workflow: Some(number) };
        audit.findings.extend(rules::check_tasks(tasks, &subject).filter(|_| active));
        audit.workflows[number].tasks += tasks.graph.node_count().saturating_sub(1);
        let mut figures = Vec::new();
        for index in tasks.graph.node_indices() {
            let (task, mut figure) = (&tasks.graph[index], graphs::Task::new(tasks, index));
            let (path, runs) = (format!("{path}.{}", task.name), task.enabled && task.reachable);
            match &task.kind {
                TaskKind::Session(call) => {
                    figure.session =
                        Some(self.session(Cow::Borrowed(call), &path, Some(number), active && runs, audit));
                }
                TaskKind::Worklet(inner, _) => figure.tasks = self.tasks(inner, &path, active && runs, audit),
                TaskKind::Step(step) => commands(audit, &tasks.folder, &path, Some(number), step, &task.place),
                TaskKind::Unusable(_) => {}
            }
            audit.unused.extend((active && !runs).then(|| Unused {
                kind: "task".into(),
                folder: tasks.folder.clone(),
                name: path,
                reason: if task.enabled { "no link leads to it" } else { "it is disabled" }.into(),
                place: task.place.to_string(),
            }));
            figures.push(figure);
        }
        figures
    }
}
