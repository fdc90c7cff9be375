use petgraph::visit::EdgeRef;

use super::{Check, Rule, Severity};
use crate::diagnostic::Place;
use crate::plan::{TaskGraph, TaskKind, TaskNode};
use crate::repository::Step;

pub const RULE: Rule = Rule {
    code: "unguarded-link",
    severity: Severity::Medium,
    title: "A workflow carries on after a failure",
    doc: "A link without a condition is followed whether its task succeeded or failed, even with Fail parent on, so the \
        next step works on missing or stale data. Links between sessions, worklets and commands are reported, once for \
        each task that they lead to.",
    remedy: "Give the link the condition $task.Status = SUCCEEDED.",
    check: Check::Tasks(check),
};

fn does_work(task: &TaskNode<'_>) -> bool {
    task.enabled
        && task.reachable
        && matches!(task.kind, TaskKind::Session(_) | TaskKind::Worklet(..) | TaskKind::Step(Step::Command { .. }))
}

fn check(tasks: &TaskGraph<'_>) -> Vec<(String, Place, String)> {
    let graph = &tasks.graph;
    let unguarded = |index| {
        let task: &TaskNode<'_> = &graph[index];
        let links = graph.edges_directed(index, petgraph::Incoming).filter(|it| does_work(&graph[it.source()]));
        let links = links.filter(|it| it.weight().condition.trim().is_empty());
        let (names, places): (Vec<&str>, Vec<&Place>) =
            links.map(|it| (&*graph[it.source()].name, &it.weight().place)).unzip();
        let place = places.last().filter(|_| does_work(task))?;
        Some((
            task.name.clone(),
            (*place).clone(),
            format!("{} runs even after a failure of {}", task.name, names.join("; ")),
        ))
    };
    graph.node_indices().filter_map(unguarded).collect()
}
