//! Normalized plans: all that an object's definitions say, in one order and one spelling, with nothing bound.
//!
//! Mapplets are inlined and overrides applied. Parameters keep their names, and what cannot run or cannot be found is
//! kept like the rest, so every export has one.

mod dataflow;
mod definitions;
pub mod draw;
mod print;
mod session;
mod tasks;

use std::collections::BTreeSet;

pub use print::{json, legible, masked};

use crate::diagnostic::{Diagnostic, Result};
use crate::repository::{Class, Facts, Header, Key, Listed, Mapping, ObjectKind, Repository, Session};
use crate::repository::{Store, TaskInstance, TransformationKind, Workflow, same_name};

pub struct Normal<'r> {
    pub kind: ObjectKind,
    pub folder: String,
    /// What a workflow holds is `workflow.task`.
    pub name: String,
    pub facts: Facts,
    /// Each comes after those that feed it.
    pub nodes: Vec<Node<'r>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Source(Store),
    Target(Store),
    Transformation(TransformationKind),
    /// An instance of a mapplet. The transformations inside it are nodes of their own.
    Mapplet,
    Parameter,
    Function,
    Task,
    /// An instance whose definition is in none of the exports.
    Missing(Class),
}

pub struct Node<'r> {
    /// `mapplet.instance` inside a mapplet.
    pub name: String,
    /// PowerCenter's name for its kind.
    pub kind: String,
    pub shape: Shape,
    pub facts: Facts,
    /// Those whose order has meaning are in that order, and the others by name.
    pub ports: Vec<Port>,
    /// The tasks that link to a task, or a qualifier's sources.
    pub after: Vec<(usize, Facts)>,
    /// The session or worklet that a task runs.
    pub runs: Option<Subject<'r>>,
}

#[derive(Clone, Default)]
pub struct Port {
    pub name: String,
    pub facts: Facts,
    /// The nodes and ports that link to it.
    pub from: Vec<(usize, usize)>,
    /// Its place among the node's other ordered ports has meaning.
    pub ordered: bool,
    pub input: bool,
    pub output: bool,
    pub is_variable: bool,
    pub is_lookup: bool,
    /// It stands for a group of ports.
    pub is_group: bool,
    /// It is a key to sort, group or rank by.
    pub is_key: bool,
    pub ty: Option<crate::value::PortType>,
}

/// Something that has a plan.
#[derive(Clone, Copy)]
pub enum Subject<'r> {
    Definition(Listed<'r>),
    Mapping(ObjectKind, &'r Mapping),
    Session(&'r Session, Option<&'r TaskInstance>),
    Workflow(ObjectKind, &'r Workflow),
}

impl<'r> Subject<'r> {
    pub fn new(listed: Listed<'r>) -> Self {
        let kind = listed.key.kind;
        let mapping = listed.get().map(|it| Self::Mapping(kind, it));
        let session = listed.get().map(|it| Self::Session(it, None));
        mapping.or(session).or(listed.get().map(|it| Self::Workflow(kind, it))).unwrap_or(Self::Definition(listed))
    }

    /// The one object called `NAME` or `FOLDER/NAME`, inside a workflow or not.
    pub fn named(repository: &'r Repository, name: &str, kind: Option<ObjectKind>) -> Result<Self> {
        let list = repository.list();
        let mut subjects: Vec<_> = list.iter().map(|&it| Subject::new(it)).collect();
        let mut parents: Vec<&Workflow> = list.iter().filter_map(|it| it.get()).collect();
        while let Some(parent) = parents.pop() {
            subjects.extend(parent.sessions.iter().map(|it| Subject::Session(it, None)));
            subjects.extend(parent.worklets.iter().map(|it| Subject::Workflow(ObjectKind::Worklet, it)));
            parents.extend(&parent.worklets);
        }
        let full = |it: &Subject| format!("{}/{}", it.header().folder, it.header().name);
        subjects.retain(|it| {
            (same_name(name, &it.header().name) || same_name(name, &full(it)))
                && kind.is_none_or(|kind| kind == it.kind())
        });
        if subjects.iter().any(|it| !matches!(it, Subject::Definition(_))) {
            subjects.retain(|it| !matches!(it, Subject::Definition(_)));
        }
        let kind = kind.map_or("object".into(), |kind| kind.to_string());
        match subjects[..] {
            [only] => Ok(only),
            [] => Err(Diagnostic::new("missing-object", format!("the exports hold no {kind} named {name}"))),
            _ => {
                let places: Vec<_> = subjects
                    .iter()
                    .map(|it| format!("{} {} in {}", it.kind(), full(it), it.header().xml.file().display()))
                    .collect();
                Err(Diagnostic::new("ambiguous-name", format!("{name} may be {}", places.join(", or ")))
                    .remedy("give FOLDER/NAME, or fewer exports"))
            }
        }
    }

    pub fn kind(self) -> ObjectKind {
        match self {
            Self::Definition(listed) => listed.key.kind,
            Self::Mapping(kind, _) | Self::Workflow(kind, _) => kind,
            Self::Session(..) => ObjectKind::Session,
        }
    }

    pub fn header(self) -> &'r Header {
        match self {
            Self::Definition(listed) => listed.header,
            Self::Mapping(_, it) => &it.header,
            Self::Session(it, _) => &it.header,
            Self::Workflow(_, it) => &it.header,
        }
    }

    /// The objects of the folder that it uses itself.
    pub fn references(self) -> Vec<Key> {
        match self {
            Self::Definition(_) => Vec::new(),
            Self::Mapping(_, it) => it.references(),
            Self::Session(it, instance) => {
                [it.references(), instance.map(|it| it.overrides.references()).unwrap_or_default()].concat()
            }
            Self::Workflow(_, it) => it.references(),
        }
    }

    /// What runs it, if it is a mapping or a session.
    pub fn call(self, repository: &'r Repository) -> Option<super::SessionCall<'r>> {
        match self {
            Self::Mapping(ObjectKind::Mapping, mapping) => Some(super::SessionCall::alone(mapping)),
            Self::Session(session, instance) => Some(super::SessionCall::new(repository, session, instance)),
            _ => None,
        }
    }

    pub fn plan(self, repository: &'r Repository) -> Normal<'r> {
        self.plan_with(repository, true)
    }

    /// Without `with_mapping`, a session shows only what it sets itself.
    pub fn plan_with(self, repository: &'r Repository, with_mapping: bool) -> Normal<'r> {
        let header = self.header();
        let (folder, name) = (header.folder.clone(), header.name.clone());
        let mut plan = Normal { kind: self.kind(), folder, name, facts: Facts::default(), nodes: Vec::new() };
        match self {
            Self::Definition(listed) => definitions::alone(&mut plan, listed),
            Self::Mapping(_, mapping) => dataflow::build(&mut plan, repository, mapping, &[]),
            Self::Session(it, instance) => session::build(&mut plan, repository, it, instance, with_mapping),
            Self::Workflow(_, workflow) => tasks::build(&mut plan, repository, workflow),
        }
        plan.sort();
        definitions::finish(&mut plan, header);
        plan
    }

    /// Its plan, then those of the sessions and worklets that it runs. A worklet that runs twice is given once.
    pub fn plans(self, repository: &'r Repository) -> Vec<Normal<'r>> {
        let (mut plans, mut seen) = (Vec::new(), Vec::new());
        let mut pending = vec![(self, self.header().name.clone())];
        while let Some((subject, name)) = pending.pop() {
            if let Self::Workflow(_, workflow) = subject {
                if seen.contains(&std::ptr::from_ref(workflow)) {
                    continue;
                }
                seen.push(std::ptr::from_ref(workflow));
            }
            let plan = Normal { name, ..subject.plan(repository) };
            let inner = plan.nodes.iter().rev().filter_map(|it| Some((it.runs?, format!("{}.{}", plan.name, it.name))));
            pending.extend(inner);
            plans.push(plan);
        }
        plans
    }
}

/// The plans of all the objects, in one order. A definition that another's plan shows is left out.
pub fn everything(repository: &Repository) -> Vec<Normal<'_>> {
    use rayon::prelude::*;
    let listed = repository.list();
    let used = repository.used_by(listed.iter().filter(|it| it.key.kind != ObjectKind::Mapplet).copied());
    let stands_alone =
        |it: &&Listed| matches!(it.key.kind, ObjectKind::Mapping | ObjectKind::Session) || !used.contains(&it.position);
    let mut groups: Vec<_> =
        listed.par_iter().filter(stands_alone).map(|&it| Subject::new(it).plans(repository)).collect();
    let key = |plans: &[Normal]| (plans[0].folder.to_lowercase(), plans[0].kind as u8, plans[0].name.to_lowercase());
    let text = |plans: &[Normal]| plans.iter().map(Normal::to_string).collect::<String>();
    groups.sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| text(a).cmp(&text(b))));
    groups.dedup_by(|a, b| key(a) == key(b) && text(a) == text(b));
    groups.into_iter().flatten().collect()
}

impl<'r> Node<'r> {
    fn new(name: String, kind: &str, shape: Shape, facts: Facts) -> Self {
        Self { name, kind: kind.into(), shape, facts, ports: Vec::new(), after: Vec::new(), runs: None }
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    pub fn is(&self, kind: TransformationKind) -> bool {
        self.shape == Shape::Transformation(kind)
    }

    /// Instances of different classes may share a name.
    pub fn class(&self) -> Class {
        match self.shape {
            Shape::Source(_) => Class::Source,
            Shape::Target(_) => Class::Target,
            Shape::Mapplet => Class::Mapplet,
            Shape::Missing(class) => class,
            _ => Class::Transformation,
        }
    }

    /// The port that an expression means by `name`.
    pub fn port(&self, name: &str) -> Option<usize> {
        let mut named = self.ports.iter().enumerate().filter(|(_, port)| !port.is_group && same_name(&port.name, name));
        let first = named.next()?;
        let readable = [first].into_iter().chain(named).find(|(_, port)| port.input || port.is_variable);
        Some(readable.unwrap_or(first).0)
    }

    pub fn group(&self, name: &str) -> Option<usize> {
        self.ports.iter().position(|port| port.is_group && same_name(&port.name, name))
    }

    /// `mapplet.` inside a mapplet.
    pub fn scope(&self) -> &str {
        self.name.rfind('.').map_or("", |dot| &self.name[..=dot])
    }

    /// The nodes that link to it.
    pub fn inputs(&self) -> BTreeSet<usize> {
        let links = self.ports.iter().flat_map(|port| &port.from).map(|from| from.0);
        links.chain(self.after.iter().map(|after| after.0)).collect()
    }

    /// Every fact of it and its ports, each with its port.
    pub fn all_facts(&self) -> impl Iterator<Item = (Option<usize>, &crate::repository::Fact)> {
        let of_ports = self
            .ports
            .iter()
            .enumerate()
            .flat_map(|(index, port)| port.facts.stated().map(move |it| (Some(index), it)));
        self.facts.stated().map(|fact| (None, fact)).chain(of_ports)
    }
}

impl Normal<'_> {
    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.folder, self.name)
    }

    /// The node that `$$name`, `:LKP.name` or `:UDF.name` means in an expression of `node`.
    pub fn cited(&self, node: &Node, mention: &str) -> Option<usize> {
        let is_function = mention.get(..5).is_some_and(|it| it.eq_ignore_ascii_case(":UDF."));
        let name = match mention.split_once('.') {
            Some((qualifier, name)) if qualifier.starts_with(':') => name,
            _ if mention.starts_with("$$") => mention,
            _ => return None,
        };
        let fits = |it: &Node| it.class() == Class::Transformation && (it.shape == Shape::Function) == is_function;
        let find = |name: &str| self.nodes.iter().position(|it| same_name(&it.name, name) && fits(it));
        find(&format!("{}{name}", node.scope())).or_else(|| find(name))
    }

    /// The unconnected Lookups and Stored Procedures that a node calls.
    pub fn called(&self, node: &Node) -> BTreeSet<usize> {
        let calls = node.all_facts().filter(|it| it.1.value.contains(":LKP.") || it.1.value.contains(":SP."));
        let mentions = calls.flat_map(|it| crate::expr::syntax::mentions(&it.1.value));
        mentions.filter(|it| it.name.starts_with(':')).filter_map(|it| self.cited(node, it.name)).collect()
    }

    /// Whether rows leave the plan at this node.
    pub fn is_target(&self, node: &Node) -> bool {
        let is_own_output = node.is(TransformationKind::MappletOutput) && node.scope().is_empty();
        node.class() == Class::Target || is_own_output
    }

    /// Puts the nodes in the order of the flow, and otherwise of their names. A loop is cut at its first name.
    fn sort(&mut self) {
        let count = self.nodes.len();
        let mut by_name: Vec<_> = (0..count).collect();
        by_name.sort_by_cached_key(|&index| {
            let node = &self.nodes[index];
            let is_declaration = matches!(node.shape, Shape::Parameter | Shape::Function);
            (!is_declaration, node.kind != "Start", node.name.to_lowercase(), node.kind.clone())
        });
        let (mut rank, mut depth) = (vec![0; count], vec![None; count]);
        by_name.iter().enumerate().for_each(|(position, &index)| rank[index] = position);
        let mut inputs: Vec<Vec<_>> = self.nodes.iter().map(|node| node.inputs().into_iter().collect()).collect();
        inputs.iter_mut().for_each(|inputs| inputs.sort_by_key(|&input| rank[input]));
        let mut pending: Vec<_> = by_name.iter().rev().map(|&index| (index, false)).collect();
        while let Some((index, inputs_done)) = pending.pop() {
            if inputs_done {
                depth[index] =
                    Some(inputs[index].iter().filter_map(|&input| depth[input]).max().map_or(0, |it| it + 1));
            } else if depth[index].is_none() {
                depth[index] = Some(0usize);
                pending.push((index, true));
                pending.extend(inputs[index].iter().map(|&input| (input, false)));
            }
        }
        by_name.sort_by_key(|&index| depth[index]);
        by_name.iter().enumerate().for_each(|(position, &index)| rank[index] = position);
        let mut nodes: Vec<_> = std::mem::take(&mut self.nodes).into_iter().enumerate().collect();
        nodes.sort_by_key(|(index, _)| rank[*index]);
        for (_, mut node) in nodes {
            for port in &mut node.ports {
                port.from.iter_mut().for_each(|from| from.0 = rank[from.0]);
                port.from.sort();
            }
            node.after.iter_mut().for_each(|after| after.0 = rank[after.0]);
            node.after.sort_by_key(|after| after.0);
            self.nodes.push(node);
        }
    }
}
