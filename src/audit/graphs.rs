//! Each mapping's and workflow's graph, as the JSON that the page draws when it is opened.

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use serde::Serialize;

use crate::lineage::{Cell, Lineage, Via};
use crate::plan::normal::{self, Shape, masked};
use crate::plan::{TaskGraph, TaskKind};
use crate::repository::{Class, Fact, Step, Weight};
use crate::settings::secrets::mask;

#[derive(Default)]
pub struct Graphs {
    pub mappings: Vec<String>,
    pub workflows: Vec<String>,
}

/// JSON that nothing in it can end a `<script>` with.
pub fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data").replace('<', "\\u003c")
}

#[derive(Serialize)]
pub struct Task {
    name: String,
    kind: &'static str,
    runs: bool,
    /// The tasks that link to it, with each link's condition.
    after: Vec<(usize, String)>,
    text: Vec<String>,
    pub session: Option<usize>,
    pub tasks: Vec<Task>,
}

impl Task {
    pub fn new(tasks: &TaskGraph<'_>, index: NodeIndex) -> Self {
        let task = &tasks.graph[index];
        let links = tasks.graph.edges_directed(index, Incoming);
        let text = match &task.kind {
            TaskKind::Step(Step::Command { commands, .. }) => commands.iter().map(|it| mask(it)).collect(),
            TaskKind::Step(Step::Decision(text) | Step::WaitForFile { path: text, .. }) => vec![mask(text)],
            TaskKind::Unusable(problem) => vec![mask(&problem.message)],
            _ => Vec::new(),
        };
        Self {
            name: task.name.clone(),
            kind: task.kind.name(),
            runs: task.enabled && task.reachable,
            after: links.map(|it| (it.source().index(), mask(it.weight().condition.trim()))).collect(),
            text,
            session: None,
            tasks: Vec::new(),
        }
    }
}

/// A name, a type, a role, an expression, and the nodes and ports that link to it.
type Port<'p> = (&'p str, String, &'static str, String, &'p [(usize, usize)]);

#[derive(Serialize)]
struct Node<'p> {
    name: &'p str,
    kind: &'p str,
    role: &'static str,
    settings: Vec<(&'p str, String)>,
    ports: Vec<Port<'p>>,
    /// The nodes that it reads or calls without a link.
    uses: Vec<usize>,
}

#[derive(Serialize)]
struct Mapping<'p> {
    nodes: Vec<Node<'p>>,
    outside: &'p [(String, String)],
    /// Pairs of vertices, the second doubled, and odd for a condition.
    edges: Vec<usize>,
}

fn port<'p>(lineage: &Lineage<'_>, cell: Cell, port: &'p normal::Port) -> Port<'p> {
    let role = match (port.input, port.output) {
        _ if port.is_group => "group",
        _ if lineage.is_source_column(cell) => "source",
        _ if lineage.is_target_column(cell) => "target",
        (true, true) => "",
        (true, false) => "in",
        (false, true) => "out",
        (false, false) => "var",
    };
    let code = port.facts.get("expression").or_else(|| port.facts.get("condition")).filter(|it| !it.stock);
    (&port.name, port.datatype(), role, code.map(|it| masked(&port.name, it)).unwrap_or_default(), &port.from)
}

pub fn mapping(lineage: &Lineage<'_>) -> String {
    let plan = lineage.plan;
    let is_shown =
        |it: &&Fact| it.weight == Weight::Data && it.label != "selected ports" && !it.label.starts_with("field ");
    let node = |(index, node): (usize, &'_ normal::Node<'_>)| {
        let role = match (node.shape, node.class()) {
            (Shape::Parameter | Shape::Function | Shape::Mapplet, _) => "hidden",
            (Shape::Missing(_), _) => "missing",
            (_, Class::Source) => "source",
            (_, Class::Target) => "target",
            _ => "",
        };
        let node = &plan.nodes[index];
        Node {
            name: &node.name,
            kind: &node.kind,
            role,
            settings: node.facts.stated().filter(is_shown).map(|it| (&*it.label, masked(&node.name, it))).collect(),
            ports: node.ports.iter().enumerate().map(|(at, it)| port(lineage, Cell::Port(index, at), it)).collect(),
            uses: node.after.iter().map(|it| it.0).chain(plan.called(node)).collect(),
        }
    };
    let edges = lineage.edges().flat_map(|(from, to, via)| [from, 2 * to + usize::from(via == Via::Condition)]);
    embedded(&Mapping {
        nodes: plan.nodes.iter().enumerate().map(node).collect(),
        outside: &lineage.outside,
        edges: edges.collect(),
    })
}
