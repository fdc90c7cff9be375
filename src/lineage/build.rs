//! What each kind of node passes on.

use hashbrown::HashSet;
use petgraph::graph::DiGraph;

use super::Via::{Condition, Value};
use super::{Cell, Lineage, Via};
use crate::expr::functions;
use crate::expr::syntax::{mentions, parse};
use crate::plan::normal::{Node, Normal, Shape};
use crate::repository::{Class, Code, Fact, Store, TransformationKind as Kind, Weight, same_name};

impl<'p> Lineage<'p> {
    pub fn new(plan: &'p Normal<'p>) -> Self {
        let mut lineage = Self { plan, outside: Vec::new(), graph: DiGraph::new(), starts: Vec::new() };
        for (index, node) in plan.nodes.iter().enumerate() {
            lineage.starts.push(lineage.graph.node_count());
            for cell in
                (0..node.ports.len()).map(|port| Cell::Port(index, port)).chain([Cell::Rows(index), Cell::Logic(index)])
            {
                lineage.graph.add_node(cell);
            }
        }
        lineage.starts.push(lineage.graph.node_count());
        lineage.graph.add_node(Cell::Effects);
        let mut linked = HashSet::with_capacity(lineage.graph.node_count());
        linked.extend(plan.nodes.iter().flat_map(|node| &node.ports).flat_map(|port| port.from.iter().copied()));
        lineage.graph.reserve_edges(2 * lineage.graph.node_count());
        for (index, node) in plan.nodes.iter().enumerate() {
            let is_queried = node.is(Kind::SourceQualifier) && lineage.qualifier(index, &linked);
            if node.is(Kind::Lookup) {
                lineage.lookup(index);
                lineage.first_match(index, &linked);
            }
            lineage.links(index, node, is_queried);
            lineage.inside(index, node);
            let cites = |fact: &Fact| fact.code != Code::Text || fact.value.bytes().any(|byte| byte == b'$');
            for (port, fact) in node.all_facts().filter(|(_, fact)| fact.weight > Weight::Note && cites(fact)) {
                let runs = port.is_none_or(|port| {
                    node.ports[port].input || !node.ports[port].output || linked.contains(&(index, port))
                });
                lineage.fact(index, port, fact, runs);
            }
        }
        lineage
    }

    pub(super) fn edge(&mut self, from: Cell, to: Cell, via: Via) {
        self.graph.add_edge(self.vertex(from), self.vertex(to), via);
    }

    fn links(&mut self, index: usize, node: &Node, is_queried: bool) {
        let mut senders: Vec<_> = node.after.iter().map(|after| Cell::Rows(after.0)).collect();
        for (to, port) in node.ports.iter().enumerate() {
            for &(sender, from) in &port.from {
                if !is_queried {
                    self.edge(Cell::Port(sender, from), Cell::Port(index, to), Value);
                }
                let other = &self.plan.nodes[sender];
                let group =
                    other.is(Kind::Router).then(|| other.group(other.ports[from].facts.text("group"))).flatten();
                let rows = group.map_or(Cell::Rows(sender), |group| Cell::Port(sender, group));
                if !senders.contains(&rows) {
                    senders.push(rows);
                }
                // Each row that arrives takes a number, which another consumer then cannot have.
                if other.is(Kind::Sequence) {
                    self.edge(Cell::Rows(index), Cell::Port(sender, from), Condition);
                }
            }
        }
        senders.into_iter().for_each(|sender| self.edge(sender, Cell::Rows(index), Condition));
    }

    /// Of a table's matching rows, Use Any Value takes the first in the order of the ports that are used.
    fn first_match(&mut self, index: usize, linked: &HashSet<(usize, usize)>) {
        let node = &self.plan.nodes[index];
        if !matches!(node.facts.text("Lookup policy on multiple match"), "" | "Use Any Value")
            || node.facts.text("Source Type") == "Flat File"
        {
            return;
        }
        let is_used =
            |&at: &usize| linked.contains(&(index, at)) || node.ports[at].facts.text("port type").contains("RETURN");
        let used: Vec<_> = (0..node.ports.len()).filter(|&at| node.ports[at].is_lookup).filter(is_used).collect();
        used.windows(2).for_each(|pair| self.edge(Cell::Port(index, pair[0]), Cell::Port(index, pair[1]), Condition));
    }

    fn inside(&mut self, index: usize, node: &Node) {
        let (rows, logic) = (Cell::Rows(index), Cell::Logic(index));
        let cell = |port| Cell::Port(index, port);
        let ports = || node.ports.iter().enumerate();
        let is_passive = node.is(Kind::Sequence)
            || node.is(Kind::Lookup) && !node.facts.text("Lookup policy on multiple match").contains("All");
        if !is_passive {
            self.edge(logic, rows, Condition);
        }
        if node.facts.is_set("Pre SQL") || node.facts.is_set("Post SQL") {
            self.edge(logic, Cell::Effects, Condition);
        }
        let is_dynamic = node.facts.is_set("Dynamic Lookup Cache");
        for (at, port) in ports() {
            let copied = port.facts.get("copies").and_then(|it| node.port(&it.value)).filter(|&from| from != at);
            copied.into_iter().for_each(|from| self.edge(cell(from), cell(at), Value));
            if port.is_key || node.is(Kind::Sorter) && node.facts.is_set("Distinct") {
                self.edge(cell(at), logic, Condition);
            }
            match node.shape {
                Shape::Target(store) => {
                    self.edge(rows, cell(at), Condition);
                    // A key picks the row to update or delete.
                    let updates = || {
                        self.plan.nodes.iter().any(|it| it.is(Kind::UpdateStrategy))
                            || !matches!(self.plan.facts.text("Treat source rows as"), "" | "Insert")
                    };
                    let decides = port.facts.text("key").starts_with("PRIMARY") && updates();
                    if port.facts.is_set("names the file") || decides && store != Store::FlatFile {
                        self.edge(cell(at), rows, Condition);
                    }
                }
                _ if self.plan.is_target(node) => self.edge(rows, cell(at), Condition),
                Shape::Transformation(Kind::Router) if port.is_group => {
                    self.edge(rows, cell(at), Condition);
                    let others =
                        ports().filter(|(_, other)| other.is_group && port.facts.text("type").contains("DEFAULT"));
                    others.for_each(|(other, _)| self.edge(cell(other), cell(at), Condition));
                }
                Shape::Transformation(Kind::Union) => {
                    if port.is_group || port.ordered {
                        self.edge(cell(at), rows, Condition);
                    }
                    let alike =
                        || ports().filter(|(_, it)| !it.is_group && it.facts.text("group") == port.facts.text("group"));
                    let place = alike().position(|(other, _)| other == at).filter(|_| port.input && port.ordered);
                    let output = place.and_then(|place| ports().filter(|(_, it)| it.output).nth(place));
                    output.into_iter().for_each(|(output, _)| self.edge(cell(at), cell(output), Value));
                }
                Shape::Transformation(Kind::Sequence) => self.edge(logic, cell(at), Value),
                Shape::Transformation(Kind::Lookup) if !port.input => {
                    self.edge(logic, cell(at), Condition);
                    if is_dynamic {
                        self.edge(rows, cell(at), Condition);
                        ports()
                            .filter(|(_, it)| it.input)
                            .for_each(|(input, _)| self.edge(cell(input), logic, Condition));
                    }
                    if is_dynamic || node.facts.text("Lookup policy on multiple match").ends_with("st Value") {
                        self.edge(cell(at), logic, Condition);
                    }
                }
                Shape::Transformation(Kind::Normalizer) if port.output => {
                    let column = port.facts.text("column");
                    let is_generated = port.facts.text("port type").contains("GENERATED");
                    let inputs = ports().filter(|(_, it)| it.input && same_name(it.facts.text("column"), column));
                    inputs.for_each(|(input, _)| {
                        self.edge(cell(input), cell(at), if is_generated { Condition } else { Value })
                    });
                }
                Shape::Transformation(Kind::VsamNormalizer | Kind::XmlQualifier | Kind::ApplicationQualifier) => {
                    self.edge(cell(at), rows, Condition);
                    let inputs = ports().filter(|(_, it)| {
                        it.input && !port.input && it.facts.text("column") == port.facts.text("column")
                    });
                    inputs.for_each(|(input, _)| self.edge(cell(input), cell(at), Value));
                }
                // Nothing is known of what these do with their ports.
                Shape::Transformation(Kind::Java | Kind::Sql | Kind::StoredProcedure | Kind::Xml | Kind::Other)
                | Shape::Missing(Class::Transformation | Class::Mapplet) => {
                    self.edge(cell(at), logic, if port.input { Value } else { Condition });
                    if port.output {
                        self.edge(logic, cell(at), Value);
                    }
                    self.edge(rows, Cell::Effects, Condition);
                }
                Shape::Missing(Class::Target) => self.edge(rows, cell(at), Condition),
                _ => {}
            }
        }
    }

    /// `runs` is whether a session evaluates it.
    fn fact(&mut self, index: usize, port: Option<usize>, fact: &Fact, runs: bool) {
        let (plan, node) = (self.plan, &self.plan.nodes[index]);
        let owner = port.map_or(Cell::Logic(index), |port| Cell::Port(index, port));
        if fact.code != Code::Expression {
            let text = fact.value.to_uppercase();
            for (other, parameter) in plan.nodes.iter().enumerate().filter(|(_, it)| it.shape == Shape::Parameter) {
                if text.contains(&parameter.name[parameter.scope().len()..].to_uppercase()) {
                    self.edge(Cell::Logic(other), owner, Condition);
                }
            }
            if node.is(Kind::Lookup) {
                let conditions = crate::sql::reads(&fact.value, &[]).map(|reads| reads.conditions);
                let decides = |name: &str| match &conditions {
                    Some(conditions) => {
                        conditions.iter().any(|it| it.name == crate::sql::ANY_COLUMN || same_name(&it.name, name))
                    }
                    None => super::qualifier::words(&text).any(|word| same_name(word, name)),
                };
                let columns = node.ports.iter().enumerate().filter(|(_, it)| it.is_lookup && decides(&it.name));
                columns.for_each(|(column, _)| self.edge(Cell::Port(index, column), owner, Condition));
            }
            return;
        }
        if fact.label == "selected ports" && !node.facts.is_set("Select Distinct") {
            return;
        }
        let (mut reads_all, mut names) = (parse(&fact.value).is_err() && fact.label != "selected ports", Vec::new());
        names.extend(mentions(&fact.value).into_iter().map(|it| (it.name, it.is_call, true)));
        let via = if port.is_some_and(|port| !node.ports[port].is_group) { Value } else { Condition };
        let (mut called, mut next) = (HashSet::new(), 0);
        while let Some(&(name, is_call, is_own)) = names.get(next) {
            next += 1;
            if is_call {
                let sets = name.starts_with("SET") && name.ends_with("VARIABLE");
                if sets || name == "ABORT" {
                    self.edge(owner, Cell::Effects, Condition);
                    self.edge(Cell::Rows(index), Cell::Effects, Condition);
                }
                if name == "ABORT" || name == "ERROR" && runs {
                    self.edge(owner, Cell::Rows(index), Condition);
                }
                if functions::is_impure(name) {
                    self.edge(Cell::Rows(index), owner, Condition);
                }
            } else if let Some(other) = plan.cited(node, name) {
                let cited = &plan.nodes[other];
                self.edge(Cell::Logic(other), owner, if cited.is(Kind::Lookup) { Condition } else { via });
                reads_all |= cited.facts.is_set("is expression");
                if cited.shape == Shape::Function && called.insert(other) {
                    names.extend(
                        mentions(cited.facts.text("expression")).into_iter().map(|it| (it.name, it.is_call, false)),
                    );
                }
                for (at, port) in cited.ports.iter().enumerate() {
                    if port.facts.text("port type").contains("RETURN") || port.input {
                        self.edge(Cell::Port(other, at), owner, if port.input { Condition } else { Value });
                    }
                }
            } else if name.starts_with(':') {
                self.edge(owner, Cell::Effects, Condition);
            } else if let Some(read) = node.port(name).filter(|_| is_own) {
                let (from, to) = (Cell::Port(index, read), owner);
                if fact.label == "feeds" { self.edge(to, from, Value) } else { self.edge(from, to, via) }
            }
        }
        for (read, _) in
            node.ports.iter().enumerate().filter(|(_, it)| reads_all && (it.input || it.is_variable || it.is_lookup))
        {
            self.edge(Cell::Port(index, read), owner, via);
        }
    }
}
