//! One definition as a node, and the one spelling of all that a plan says.

use compact_str::CompactString;

use super::{Node, Normal, Port, Shape};
use crate::expr::functions;
use crate::expr::syntax::{canonical, mentions};
use crate::repository::{self, Class, Code, Fact, Facts, Function, Header, Listed, ObjectKind, Role, Store, Table};
use crate::repository::{Task, Transformation, TransformationKind as Kind, Variable, Weight, folded, same_name};
use crate::sql;

pub(super) fn alone(plan: &mut Normal, listed: Listed) {
    let name = || listed.header.name.clone();
    if let Some(it) = listed.get::<Table>() {
        let class = if listed.key.kind == ObjectKind::Source { Class::Source } else { Class::Target };
        plan.nodes.push(table(name(), it, class, &Facts::default()));
    } else if let Some(it) = listed.get() {
        plan.nodes.push(transformation(name(), it, &Facts::default()));
    } else {
        plan.facts = Facts::of(&listed.header.xml);
        listed.get::<Task>().into_iter().for_each(|it| plan.facts.add(Fact::new("kind", &it.kind_name, Weight::Data)));
    }
}

pub(super) fn table<'r>(name: String, table: &Table, class: Class, overrides: &Facts) -> Node<'r> {
    let is_source = class == Class::Source;
    let (kind, shape) =
        if is_source { ("Source", Shape::Source(table.store)) } else { ("Target", Shape::Target(table.store)) };
    let mut node = Node::new(name, kind, shape, Facts::of_table(table));
    // The session names a file, and the definition a table.
    let (label, weight) =
        if table.store == Store::FlatFile { ("definition", Weight::Note) } else { ("table", Weight::Data) };
    let same = table.store == Store::FlatFile && same_name(&node.name, &table.header.name);
    node.facts.add(Fact { stock: same, ..Fact::new(label, &table.header.name, weight) });
    node.facts.overlay(overrides.clone());
    let fixed = node.facts.text("file delimited") == "NO";
    let port = |column: &repository::Column| Port {
        name: column.name.clone(),
        facts: Facts::of_column(table, column, fixed),
        ordered: true,
        input: !is_source,
        output: is_source,
        ty: Some(column.ty),
        ..Port::default()
    };
    node.ports = table.columns.iter().map(port).collect();
    node
}

pub(super) fn transformation<'r>(name: String, it: &Transformation, overrides: &Facts) -> Node<'r> {
    let kind = match it.kind {
        Kind::Lookup => "Lookup",
        Kind::Union => "Union",
        Kind::MappletInput => "Input",
        Kind::MappletOutput => "Output",
        _ => &it.kind_name,
    };
    let mut node = Node::new(name, kind, Shape::Transformation(it.kind), Facts::of(&it.header.xml));
    node.facts.overlay(overrides.clone());
    let is_boundary = matches!(it.kind, Kind::MappletInput | Kind::MappletOutput);
    let is_distinct = node.facts.is_set("Distinct");
    node.ports.reserve_exact(it.ports.len() + it.groups.len());
    for port in &it.ports {
        let mut facts = Facts::of(&port.xml);
        if port.default.is_empty() {
            facts.remove("default");
        }
        if (port.input || it.kind == Kind::SourceQualifier) && same_name(facts.text("expression"), &port.name) {
            facts.remove("expression");
        }
        let is_key = port.group_by || port.sort_key.is_some() || port.role == Role::Rank;
        let ordered = match it.kind {
            Kind::Expression | Kind::Aggregator | Kind::Rank => {
                let acts = |name: &str| name.eq_ignore_ascii_case("ABORT") || functions::is_impure(name);
                let acts = || mentions(&port.expression).iter().any(|it| it.is_call && acts(it.name));
                port.group_by || port.role == Role::Variable || acts()
            }
            Kind::Sorter => is_key || is_distinct,
            Kind::SourceQualifier => binds_by_position(&node.facts),
            Kind::Union => it.dependencies.is_empty(),
            Kind::Lookup => port.role.is_lookup() || it.ports.iter().any(|port| port.role == Role::LookupReturn),
            Kind::Filter | Kind::Router | Kind::Joiner | Kind::UpdateStrategy | Kind::TransactionControl => false,
            _ => !is_boundary && it.kind != Kind::Sequence,
        };
        node.ports.push(Port {
            name: port.name.clone(),
            facts,
            ordered,
            input: port.input || is_boundary,
            output: port.output || is_boundary,
            is_variable: port.role == Role::Variable,
            is_lookup: port.role.is_lookup(),
            is_key,
            ty: Some(port.ty),
            ..Port::default()
        });
    }
    let mut dependencies: Vec<_> = it.dependencies.iter().collect();
    dependencies.sort();
    for (input, output) in dependencies {
        let (facts, label) = match node.port(input) {
            Some(index) => (&mut node.ports[index].facts, "feeds".to_owned()),
            None => (&mut node.facts, format!("missing port {input} feeds")),
        };
        let outputs = facts.get(&label).map_or(output.clone(), |known| format!("{} || {output}", known.value));
        facts.set(Fact { code: Code::Expression, ..Fact::new(label, outputs, Weight::Data) });
    }
    node.ports.sort_by_cached_key(|port| {
        let stage = if port.is_variable {
            "1"
        } else if port.input {
            "0"
        } else {
            "2"
        };
        if port.ordered { folded(&["1"]) } else { folded(&[stage, port.facts.text("group"), "\0", &port.name]) }
    });
    let mut groups: Vec<_> = it.groups.iter().collect();
    groups.sort_by_key(|group| !group.input);
    let group = |it: &repository::Group| Port {
        name: it.name.clone(),
        facts: Facts::of(&it.xml),
        is_group: true,
        ..Port::default()
    };
    node.ports.extend(groups.into_iter().map(group));
    node
}

/// Whether it matters which of a qualifier's ports are linked, and in what order.
fn binds_by_position(facts: &Facts) -> bool {
    ["Sql Query", "Select Distinct", "Number Of Sorted Ports"].iter().any(|label| facts.is_set(label))
}

pub(super) fn variable<'r>(scope: &str, it: &Variable) -> Node<'r> {
    let kind = if it.is_parameter { "Parameter" } else { "Variable" };
    let mut facts = Facts::of(&it.xml);
    facts.0.iter_mut().for_each(|fact| fact.stock |= fact.label == "constant" && it.is_parameter);
    Node::new(format!("{scope}{}", it.name), kind, Shape::Parameter, facts)
}

pub(super) fn function<'r>(it: &Function) -> Node<'r> {
    Node::new(it.header.name.clone(), "Function", Shape::Function, Facts::of(&it.header.xml))
}

/// Adds what follows from the whole plan, and respells all code.
pub(super) fn finish(plan: &mut Normal, header: &Header) {
    let mut selected = vec![Vec::new(); plan.nodes.len()];
    plan.nodes
        .iter()
        .flat_map(|node| &node.ports)
        .flat_map(|port| &port.from)
        .for_each(|&(node, port)| selected[node].push(port));
    for (node, mut ports) in plan.nodes.iter_mut().zip(selected) {
        if node.is(Kind::SourceQualifier) && binds_by_position(&node.facts) {
            ports.sort();
            ports.dedup();
            let names: Vec<_> = ports.iter().map(|&port| node.ports[port].name.as_str()).collect();
            let fact = Fact::new("selected ports", names.join(", "), Weight::Data);
            node.facts.add(Fact { code: Code::Expression, ..fact });
            // That fact now says all that the order of its ports does.
            node.ports.iter_mut().for_each(|port| port.ordered = false);
        }
        let has_code = node
            .all_facts()
            .map(|it| it.1)
            .chain(node.after.iter().flat_map(|it| it.1.stated()))
            .any(|it| it.code == Code::Expression);
        let names: hashbrown::HashMap<_, _> = node
            .ports
            .iter()
            .filter(|port| has_code && !port.is_group)
            .map(|port| (folded(&[&port.name]), CompactString::new(&port.name)))
            .collect();
        let of_ports = node.ports.iter_mut().map(|port| &mut port.facts);
        for facts in of_ports.chain(node.after.iter_mut().map(|after| &mut after.1)).chain([&mut node.facts]) {
            respell(facts, &|name| names.get(&folded(&[name])).map(ToString::to_string));
        }
    }
    respell(&mut plan.facts, &|_| None);

    // A name is data where a built-in variable carries it.
    let own = format!("$PM{:?}Name", plan.kind);
    let all = plan.nodes.iter().flat_map(Node::all_facts).map(|it| it.1).chain(plan.facts.stated());
    let text: String = all.filter(|fact| fact.value.contains('$')).map(|fact| fact.value.to_uppercase()).collect();
    for (label, value) in
        [(&*own, &header.name), ("$PMFolderName", &header.folder), ("$PMRepositoryServiceName", &header.repository)]
    {
        if text.contains(&label.to_uppercase()) {
            plan.facts.add(Fact::new(label, value, Weight::Data));
        }
    }
}

fn respell(facts: &mut Facts, spell: &dyn Fn(&str) -> Option<String>) {
    for fact in facts.0.iter_mut().filter(|fact| !fact.stock) {
        match fact.code {
            Code::Expression => fact.value = canonical(&fact.value, spell).into(),
            Code::Sql => fact.value = sql::canonical(&fact.value).into(),
            Code::Text if fact.value.contains('\r') && fact.weight < Weight::Data => {
                fact.value = fact.value.replace("\r\n", "\n").into()
            }
            Code::Text => {}
        }
        fact.stock = fact.code != Code::Text && fact.value.is_empty() && !fact.label.contains("assignment");
    }
}
