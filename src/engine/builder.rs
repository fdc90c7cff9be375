//! Turns a plan's nodes into steps, upstream first.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use petgraph::graph::NodeIndex;

use super::batch::{NULL, Slot};
use super::ledger::Role;
use super::lower::{Variables, converted, read};
use super::operators::{Assign, Boundaries, Counter, LookupCache, Master};
use super::program::{Operator, Program, Step};
use super::session::{LookupLedger, Run};
use super::tables::Tables;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Inlet, Link, Node, Plan, Schedule, Transformation, Visit};

/// Rows that leave a step, as far as is known before they flow.
#[derive(Clone)]
pub struct Stream {
    pub step: usize,
    /// Streams with one root share their row positions.
    pub root: usize,
    /// `None` is the session's Treat source rows as.
    pub row_type: Option<Slot>,
    /// Each row's transaction by number, and how each ended. `None` is one open transaction.
    pub transaction: Option<(Slot, Arc<Boundaries>)>,
}

/// A node once it has its steps.
#[derive(Clone, Default)]
pub struct Built {
    /// By output group.
    pub streams: Vec<Stream>,
    pub ports: Vec<Slot>,
    /// The results of output ports' formulas before they are stored.
    pub unstored: HashMap<usize, Slot>,
}

/// What is read from a program after it has run.
#[derive(Default)]
pub struct Outcomes {
    pub lookups: Vec<LookupLedger>,
    pub peeks: Vec<Arc<std::sync::Mutex<super::Peeked>>>,
    pub variables: Variables,
    pub sequences: BTreeMap<String, Arc<Counter>>,
    pub aggregations: super::operators::SavedGroups,
}

pub struct Builder<'p> {
    pub plan: &'p Plan,
    pub run: Arc<Run>,
    /// The instance whose steps are being added.
    pub instance: String,
    pub outcomes: Outcomes,
    pub lookups: HashMap<NodeIndex, Arc<LookupCache>>,
    /// NEXTVAL and CURRVAL for each Sequence Generator and consumer, where they are drawn ahead of the consumer.
    pub drawn: HashMap<(NodeIndex, Inlet), [Slot; 2]>,
    /// The nodes that take no rows but a Sequence Generator's, and so have their consumer's.
    pub rowless: HashSet<NodeIndex>,
    /// The Joiners that have their master's steps and await their detail's.
    pub masters: HashMap<NodeIndex, (Built, Master)>,
    pub tables: Tables,
    built: HashMap<NodeIndex, Built>,
    steps: Vec<Step>,
    slots: Vec<String>,
}

impl<'p> Builder<'p> {
    pub fn new(plan: &'p Plan, run: Arc<Run>) -> Self {
        Self {
            plan,
            run,
            instance: String::new(),
            outcomes: Outcomes::default(),
            lookups: HashMap::new(),
            drawn: HashMap::new(),
            rowless: HashSet::new(),
            masters: HashMap::new(),
            tables: Tables::default(),
            built: HashMap::new(),
            steps: Vec::new(),
            slots: vec![String::new()],
        }
    }

    pub fn session(mut self) -> Result<(Program, Outcomes)> {
        self.tables = Tables::connect(self.plan, &self.run)?;
        let (graph, Schedule { groups, visits, rowless, shared }) = (&self.plan.graph, self.plan.schedule());
        self.rowless = rowless;
        self.procedures(false)?;
        let mut open = None;
        for (index, visit) in visits {
            if !matches!(graph[index].transformation, Transformation::Sequence(_))
                && open != Some(groups[index.index()])
            {
                open.replace(groups[index.index()]).into_iter().for_each(|_| self.end_group());
                self.begin_group();
            }
            if let (Visit::Master, Transformation::Joiner(joiner)) = (visit, &graph[index].transformation) {
                self.instance.clone_from(&graph[index].name);
                self.master(index, joiner).map_err(|problem| problem.at(&graph[index].place))?;
            } else if !self.rowless.contains(&index) {
                let mut built = self.node(index, None)?;
                self.draw_ahead(index, &mut built, &shared);
                self.built.insert(index, built);
            }
        }
        open.into_iter().for_each(|_| self.end_group());
        self.procedures(true)?;
        let outcomes = std::mem::take(&mut self.outcomes);
        Ok((self.finish(), outcomes))
    }

    pub fn finish(self) -> Program {
        Program::new(self.steps, self.slots, self.tables, self.run)
    }

    /// `ambient` is the consumer's stream, for a rowless node.
    fn node(&mut self, index: NodeIndex, ambient: Option<&Stream>) -> Result<Built> {
        let node = &self.plan.graph[index];
        let outer = std::mem::replace(&mut self.instance, node.name.clone());
        let built = self
            .transformation(index, node, ambient)
            .map_err(|problem| problem.of_instance(&node.name).at(&node.place));
        if let Ok(Built { streams, ports, .. }) = &built {
            streams.iter().enumerate().for_each(|(group, stream)| self.peek(index, group, stream, ports));
        }
        self.instance = outer;
        built
    }

    fn transformation(&mut self, index: NodeIndex, node: &'p Node, ambient: Option<&Stream>) -> Result<Built> {
        let mut built = Built { ports: vec![NULL; node.ports.len()], ..Built::default() };
        let b = &mut built;
        let stream = match &node.transformation {
            Transformation::Source(source) => return self.source(index, source, b).map(|()| built),
            Transformation::SourceQualifier => return self.qualifier(index, b).map(|()| built),
            Transformation::Target(target) => return self.target(index, target, b).map(|()| built),
            Transformation::Query(query) => {
                let fetch = self.fetch(index, query, false)?;
                self.read_table(fetch, Role::Source, &mut b.ports)
            }
            Transformation::Joiner(joiner) => self.joiner(index, joiner, b)?,
            Transformation::Union(union) => self.union(index, union, b)?,
            single => {
                let input = self.receive((index, 0), b, ambient)?;
                match single {
                    Transformation::Expression => self.expression(index, input, b)?,
                    Transformation::Filter(condition) => self.filter(condition, input, b)?,
                    Transformation::Router(router) => return self.router(router, input, b).map(|()| built),
                    Transformation::Sorter(sorter) => self.sorter(sorter, input, b),
                    Transformation::Aggregator(aggregator) => self.aggregator(index, aggregator, input, b)?,
                    Transformation::Lookup(lookup) => self.lookup(index, lookup, input, b)?,
                    Transformation::Invocation(invocation) => self.invocation(index, invocation, input, b)?,
                    Transformation::Rank(rank) => self.rank(index, rank, input, b)?,
                    Transformation::Normalizer(normalizer) => self.normalizer(index, normalizer, input, b)?,
                    Transformation::UpdateStrategy { expression, forward_rejected_rows } => {
                        self.update_strategy(expression, *forward_rejected_rows, input, b)?
                    }
                    Transformation::TransactionControl(expression) => self.transaction_control(expression, input, b)?,
                    _ => {
                        return Err(Diagnostic::new("unsupported-transformation", format!("{} cannot run", node.name)));
                    }
                }
            }
        };
        built.streams = vec![stream];
        Ok(built)
    }

    /// The rows of one input group. Sets the slots of its ports, after link conversions and defaults.
    pub fn receive(&mut self, inlet: Inlet, built: &mut Built, ambient: Option<&Stream>) -> Result<Stream> {
        let graph = &self.plan.graph;
        let node = &graph[inlet.0];
        let mut links = self.plan.links(inlet.0);
        links.retain(|(_, link)| node.ports[link.to_port].group == inlet.1);
        let (rowless, fed): (Vec<_>, Vec<_>) = links.iter().partition(|(sender, _)| self.rowless.contains(sender));
        let stream_of = |&(sender, link): &(NodeIndex, &Link)| {
            self.built[&sender].streams[graph[sender].output_group(link.from_port)].clone()
        };
        let mut stream = self.meet(fed.iter().map(stream_of).chain(ambient.cloned()).collect())?;
        let mut senders: Vec<NodeIndex> = rowless.iter().map(|(sender, _)| *sender).collect();
        senders.sort();
        senders.dedup();
        for sender in senders {
            let sent = match (&graph[sender].transformation, self.built.get(&sender)) {
                (Transformation::Sequence(sequence), _) => {
                    let sent = self.sequence(sender, sequence, inlet, &stream)?;
                    self.peek(sender, 0, &sent.streams[0], &sent.ports);
                    sent
                }
                (_, Some(sent)) if sent.streams[0].root == stream.root => sent.clone(),
                _ => self.node(sender, Some(&stream))?,
            };
            stream = self.meet(vec![stream, sent.streams[0].clone()])?;
            self.built.insert(sender, sent);
        }

        let mut assigns = Vec::new();
        for (sender, link) in links {
            let (sent, port) = (&self.built[&sender], &node.ports[link.to_port]);
            let unstored = sent.unstored.get(&link.from_port).filter(|_| link.unstored);
            let value = converted(read(*unstored.unwrap_or(&sent.ports[link.from_port])), &link.conversion);
            let assign = Assign {
                cut: link.conversion.cut,
                fatal: matches!(graph[sender].transformation, Transformation::Sequence(_)),
                ..Assign::new(&port.name, value)
            };
            built.ports[link.to_port] = self.plan_assign(assign, &mut assigns);
        }
        let inputs = (0..node.ports.len()).filter(|&port| node.ports[port].input && node.ports[port].group == inlet.1);
        self.replace_nulls(node, inputs, &stream, built, &mut assigns)?;
        let stream = self.compute(stream, assigns);
        if matches!(node.transformation, Transformation::Target(_)) {
            self.peek(inlet.0, inlet.1, &stream, &built.ports);
        }
        Ok(stream)
    }

    /// A new slot. The name labels its value in the file of skipped rows.
    pub fn slot(&mut self, name: &str) -> Slot {
        self.slots.push(name.into());
        self.slots.len() - 1
    }

    /// A new slot for the same port as `slot`.
    pub fn slot_like(&mut self, slot: Slot) -> Slot {
        self.slot(&self.slots[slot].clone())
    }

    /// Adds a step whose rows keep the positions that they have in `stream`.
    pub fn then(&mut self, stream: Stream, operator: impl Operator + 'static) -> Stream {
        Stream { step: self.add(vec![stream.step], None, operator).step, ..stream }
    }

    /// Adds a step whose rows have positions of their own, and the row types and transactions of `carried`.
    pub fn then_anew(&mut self, carried: Stream, operator: impl Operator + 'static) -> Stream {
        let stream = self.then(carried, operator);
        Stream { root: stream.step, ..stream }
    }

    /// Adds a step whose rows owe nothing to those before it.
    pub fn add(&mut self, inputs: Vec<usize>, role: Option<Role>, operator: impl Operator + 'static) -> Stream {
        self.steps.push(Step { instance: self.instance.clone(), role, inputs, operator: Box::new(operator) });
        let step = self.steps.len() - 1;
        Stream { step, root: step, row_type: None, transaction: None }
    }
}
