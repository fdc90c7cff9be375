//! Checks a workflow's conditions and assignments without running it.

use petgraph::visit::EdgeRef;

use super::variables::{Variables, is_empty};
use crate::diagnostic::{Diagnostic, Place};
use crate::plan::{TaskGraph, TaskKind};
use crate::repository::Step;
use crate::settings::{Parameters, Settings};

/// Why a workflow cannot run, its sessions aside.
pub fn task_problems(workflow: &TaskGraph<'_>, settings: &Settings) -> Vec<Diagnostic> {
    [workflow.problems.clone(), condition_problems(workflow, settings)].concat()
}

/// What is wrong with the conditions and assignments of a workflow and its worklets.
fn condition_problems(workflow: &TaskGraph<'_>, settings: &Settings) -> Vec<Diagnostic> {
    let variables =
        Variables::new(workflow, Parameters::default(), &Parameters::default(), settings, Default::default());
    let mut variables = match variables {
        Ok(variables) => variables,
        Err(problem) => return vec![problem],
    };
    let mut check = |text: &str, variable: Option<&str>, place: &Place| {
        // A service variable or a built-in gets its value only in a run.
        Parameters::mentioned(text)
            .filter(|name| name.starts_with("$PM"))
            .for_each(|name| variables.parameters.set(&name, ""));
        variables
            .check(text, variable)
            .err()
            .filter(|_| variable.is_some() || !is_empty(text))
            .map(|problem| problem.at(place))
    };
    let graph = &workflow.graph;
    let links = graph.edge_references().filter(|link| graph[link.source()].reachable);
    let mut problems: Vec<_> =
        links.filter_map(|link| check(&link.weight().condition, None, &link.weight().place)).collect();
    for task in graph.node_weights().filter(|task| task.enabled && task.reachable) {
        match &task.kind {
            TaskKind::Step(Step::Decision(condition)) => problems.extend(check(condition, None, &task.place)),
            TaskKind::Step(Step::Assignment(all)) => {
                problems.extend(all.iter().filter_map(|it| check(&it.value, Some(&it.variable), &task.place)))
            }
            TaskKind::Worklet(worklet, _) => problems.extend(condition_problems(worklet, settings)),
            _ => {}
        }
    }
    problems
}
