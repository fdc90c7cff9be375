//! The keys under which the jobs of a repository save their values.

use super::{
    Normalized, SessionCall, Source, Start, Structure, TaskGraph, TaskKind, Transformation, bind, parse_value,
};
use crate::diagnostic::Diagnostic;
use crate::repository::{ObjectKind, Repository, same_name};
use crate::settings::Settings;

/// Each key, after whether it is a sequence's and not a variable's.
pub fn saved_keys(repository: &Repository, settings: &Settings) -> std::collections::BTreeSet<(bool, String)> {
    walk(repository, settings, ("", "")).found
}

/// Why a run could not start from this value of a variable.
pub fn unfit_value(repository: &Repository, settings: &Settings, key: &str, value: &str) -> Option<Diagnostic> {
    walk(repository, settings, (key, value)).unfit
}

fn walk<'k>(repository: &'k Repository, settings: &'k Settings, tried: (&'k str, &'k str)) -> Keys<'k> {
    let mut keys = Keys { repository, settings, tried, found: Default::default(), unfit: None };
    for workflow in repository.all(ObjectKind::Workflow) {
        let graph = TaskGraph::new(repository, workflow);
        keys.of_tasks(&graph, &format!("{}/{}", graph.folder, graph.name), "");
    }
    let sessions =
        repository.all(ObjectKind::Session).into_iter().map(|session| SessionCall::new(repository, session, None));
    let alone: Vec<_> =
        sessions.chain(repository.all(ObjectKind::Mapping).into_iter().map(SessionCall::alone)).collect();
    // Where there are workflows, they are what runs.
    for call in alone.iter().filter(|_| repository.all::<crate::repository::Workflow>(ObjectKind::Workflow).is_empty())
    {
        keys.of_session(call, &format!("{}/{}", call.folder, call.name));
    }
    keys
}

struct Keys<'k> {
    repository: &'k Repository,
    settings: &'k Settings,
    found: std::collections::BTreeSet<(bool, String)>,
    /// A key, and a value for it.
    tried: (&'k str, &'k str),
    unfit: Option<Diagnostic>,
}

impl Keys<'_> {
    fn of_tasks(&mut self, graph: &TaskGraph<'_>, workflow: &str, worklets: &str) {
        let owner = if worklets.is_empty() { workflow.into() } else { format!("{workflow}/{}", graph.name) };
        let persistent = graph.variables.iter().filter(|variable| variable.persistent);
        for variable in persistent {
            let key = format!("{owner}/{}", variable.name);
            if same_name(&key, self.tried.0) {
                self.unfit = parse_value(variable, self.tried.1, &Default::default(), self.settings.clock()).err();
            }
            self.found.insert((false, key));
        }
        for task in graph.graph.node_weights() {
            match &task.kind {
                TaskKind::Session(call) => self.of_session(call, &format!("{workflow}/{worklets}{}", task.name)),
                TaskKind::Worklet(worklet, _) => self.of_tasks(worklet, workflow, &format!("{worklets}{}.", task.name)),
                _ => {}
            }
        }
    }

    fn of_session(&mut self, call: &SessionCall<'_>, owner: &str) {
        let mut start = Start::default();
        let tried = self.tried.0.rsplit_once('/').filter(|(of, _)| same_name(of, owner)).map(|(_, name)| name);
        tried.iter().for_each(|name| start.saved.set(name, self.tried.1));
        let plan = bind(self.repository, call, self.settings, &start);
        if tried.is_some() {
            self.unfit = plan.problems.iter().find(|problem| problem.code == "bad-parameter").cloned();
        }
        self.found.extend(plan.variables.iter().map(|variable| (false, format!("{owner}/{}", variable.name))));
        for node in plan.live_nodes() {
            match &node.transformation {
                Transformation::Sequence(sequence) if !sequence.reset => {
                    _ = self.found.insert((true, sequence.counter.clone()))
                }
                Transformation::Normalizer(normalizer) if normalizer.keeps_keys => {
                    let keys = normalizer.outputs.iter().filter(|(_, output)| matches!(output, Normalized::Key(_)));
                    self.found.extend(keys.map(|(port, _)| (true, plan.generated_key(node, *port))));
                }
                Transformation::Source(Source::File(file)) => {
                    if let Structure::XmlSource { keys, .. } = &file.structure {
                        self.found.extend(keys.iter().filter_map(|key| Some((true, plan.xml_key(key)?))));
                    }
                }
                _ => {}
            }
        }
    }
}

impl super::Plan {
    /// The key that a Normalizer's generated key is saved under.
    pub fn generated_key(&self, node: &super::Node, port: usize) -> String {
        format!("{}/{}/{}.{}", self.folder, self.mapping, node.name, node.ports[port].name)
    }

    /// Likewise for an XML view's, if it is saved.
    pub fn xml_key(&self, key: &super::GeneratedKey) -> Option<String> {
        Some(format!("{}/{}/{}", self.folder, self.mapping, key.saved.as_ref()?))
    }
}
