//! The one lowering from a plan to relational steps, which both platforms print.

mod aggregator;
mod counters;
mod file_targets;
mod files;
mod flags;
mod formulas;
mod lookup;
mod outputs;
mod recurrence;
mod reshape;
mod results;
mod tables;
mod variables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use petgraph::graph::NodeIndex;

pub use files::ROW_ORDER;
pub use outputs::*;

use super::relational::{Flow, Program, StepId};
use super::scalar::{Lowered, Sql};
use super::{Platform, Translator, refuse};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Inlet, Node, Plan, Schedule, Source, Transformation, Visit};

/// An output group of an active node.
type Root = (NodeIndex, usize);

#[derive(Default)]
struct Built {
    ports: Vec<Sql>,
    /// The results of output ports' formulas before they are stored.
    unstored: HashMap<usize, Sql>,
}

/// A root's rows, with the ports of the passive nodes that they have passed. Branches that meet again are taken one
/// after the other, and so need no join.
#[derive(Clone, Default)]
struct State {
    flow: Flow,
    built: HashMap<NodeIndex, Rc<Built>>,
    /// NEXTVAL for each Sequence Generator and consumer, where it is drawn ahead of the consumer.
    drawn: HashMap<(NodeIndex, Inlet), Sql>,
    /// The passive nodes that have skipped rows.
    skipped_by: Vec<NodeIndex>,
}

/// One target load order group on its way to being a [`Pipeline`].
struct Lowering<'l, 't> {
    plan: &'l Plan,
    schedule: &'l Schedule,
    job: &'l mut Translator<'t>,
    platform: Platform,
    session: &'l mut Session,
    program: Program,
    pipeline: Pipeline,
    /// The instance whose steps are being added, and whether it has skipped rows or read earlier ones.
    instance: String,
    skips: bool,
    looks_back: bool,
    states: HashMap<(Root, Vec<NodeIndex>), State>,
    caches: HashMap<NodeIndex, Rc<lookup::Cache>>,
    counters: BTreeMap<String, counters::Drawn>,
    results: Vec<(StepId, Vec<Sql>)>,
    /// The calls that have given a variable a result, so that a node in two chains gives one.
    reported: HashSet<(String, usize)>,
    arrivals: Vec<tables::Arrival<'l>>,
    may_roll_back: bool,
}

impl Translator<'_> {
    pub fn pipelines(&mut self, plan: &Plan, session: &mut Session) {
        let schedule = plan.schedule();
        let is_own = |(index, visit): &(NodeIndex, Visit)| {
            (*visit == Visit::Node && !schedule.rowless.contains(index)).then_some(*index)
        };
        let nodes: Vec<NodeIndex> = schedule.visits.iter().filter_map(is_own).collect();
        for group in nodes.chunk_by(|a, b| schedule.groups[a.index()] == schedule.groups[b.index()]) {
            let platform = self.scalars.platform;
            let (states, caches, counters, results, reported, arrivals, instance, skips, looks_back, may_roll_back) =
                Default::default();
            let (program, pipeline, job, schedule) =
                (Program::new(platform), Pipeline::default(), &mut *self, &schedule);
            let lowering = Lowering {
                plan,
                schedule,
                job,
                platform,
                session,
                program,
                pipeline,
                instance,
                skips,
                looks_back,
                states,
                caches,
                counters,
                results,
                reported,
                arrivals,
                may_roll_back,
            };
            match lowering.pipeline(group) {
                Ok(pipeline) => session.pipelines.push(pipeline),
                Err(refusal) => session.refusals.push(refusal),
            }
        }
    }
}

impl<'l> Lowering<'l, '_> {
    fn pipeline(mut self, nodes: &[NodeIndex]) -> Result<Pipeline> {
        let graph = &self.plan.graph;
        for &index in nodes {
            let (node, feeds) = (&graph[index], |port| self.plan.links_from(index, port).next().is_some());
            if node.is_active() {
                self.within(node, |this| this.active(index, node))?;
            } else if !(0..node.ports.len()).any(feeds) {
                self.state(vec![(index, 0)])?;
            }
        }
        self.loads()?;
        self.finish_counters()?;
        let results = self.results();
        let (files, loads) =
            (self.pipeline.files.iter().map(|it| it.step), self.pipeline.loads.iter().map(|it| it.step));
        let outputs: Vec<StepId> = results.into_iter().chain(files).chain(loads).collect();
        Ok(Pipeline { steps: self.program.print(&outputs, &mut self.session.step_names), results, ..self.pipeline })
    }

    /// Names `node` in any refusal.
    fn within<T>(&mut self, node: &Node, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.instance, node.name.clone());
        let done = work(self).map_err(|problem| match problem.place {
            Some(_) => problem,
            None => Diagnostic { message: format!("{}: {}", node.name, problem.message), ..problem }.at(&node.place),
        });
        self.instance = outer;
        done
    }

    /// The root and the passive nodes, upstream first, behind these output ports.
    fn ancestors(&self, mut pending: Vec<(NodeIndex, usize)>) -> (Option<Root>, Vec<NodeIndex>) {
        let (graph, mut root, mut passive) = (&self.plan.graph, None, HashSet::new());
        while let Some((index, port)) = pending.pop() {
            if graph[index].is_active() {
                root = Some((index, graph[index].output_group(port)));
            } else if !matches!(graph[index].transformation, Transformation::Sequence(_)) && passive.insert(index) {
                pending.extend(self.plan.links(index).iter().map(|(sender, link)| (*sender, link.from_port)));
            }
        }
        let visits =
            self.schedule.visits.iter().filter(|(index, visit)| *visit == Visit::Node && passive.contains(index));
        (root, visits.map(|it| it.0).collect())
    }

    /// The rows that have all these output ports.
    fn state(&mut self, senders: Vec<(NodeIndex, usize)>) -> Result<State> {
        let (Some(root), chain) = self.ancestors(senders) else { return refuse("an input that no rows reach") };
        let known = (0..=chain.len()).rfind(|&length| self.states.contains_key(&(root, chain[..length].to_vec())));
        let Some(known) = known else { return refuse("a view of an XML source") };
        let mut state = self.states[&(root, chain[..known].to_vec())].clone();
        for (place, &index) in chain.iter().enumerate().skip(known) {
            let node = &self.plan.graph[index];
            (self.skips, self.looks_back) = (false, false);
            self.within(node, |this| {
                this.passive(index, node, &mut state)?;
                let own = this.ancestors(vec![(index, 0)]).1;
                match state.skipped_by.iter().find(|it| this.looks_back && !own.contains(it)) {
                    Some(&other) => refuse(format!(
                        "logic on earlier rows, beside the branch {} that may skip some,",
                        this.plan.graph[other].name
                    )),
                    None => Ok(()),
                }
            })?;
            state.skipped_by.extend(self.skips.then_some(index));
            state.flow.close();
            self.states.insert((root, chain[..=place].to_vec()), state.clone());
        }
        Ok(state)
    }

    fn passive(&mut self, index: NodeIndex, node: &'l Node, state: &mut State) -> Result<()> {
        let mut built = self.nulls(node);
        self.connect((index, 0), state, &mut built)?;
        match &node.transformation {
            Transformation::Expression => self.expression(index, &mut state.flow, &mut built)?,
            Transformation::Lookup(lookup) => self.lookup(index, lookup, &mut state.flow, &mut built)?,
            _ => return refuse("a SQL or Stored Procedure transformation"),
        }
        state.built.insert(index, built.into());
        Ok(())
    }

    fn active(&mut self, index: NodeIndex, node: &'l Node) -> Result<()> {
        let mut built = self.nulls(node);
        let b = &mut built;
        let flows = match &node.transformation {
            Transformation::Source(Source::File(source)) => {
                let linked = |&port: &usize| self.plan.links_from(index, port).next().is_some();
                let ports: Vec<usize> = (0..node.ports.len()).collect();
                vec![self.read_file(
                    index,
                    source,
                    &ports,
                    &ports.iter().copied().filter(linked).collect::<Vec<_>>(),
                    b,
                )?]
            }
            Transformation::Query(query) => vec![self.read_table(node, query, b)?],
            Transformation::Target(target) => return self.target(index, target, b),
            Transformation::Joiner(joiner) => vec![self.joiner(index, joiner, b)?],
            Transformation::Union(union) => vec![self.union(index, union, b)?],
            Transformation::Router(router) => self.router(index, router, b)?,
            single => {
                let mut flow = self.receive((index, 0), b)?;
                let f = &mut flow;
                match single {
                    Transformation::SourceQualifier => {}
                    Transformation::Filter(condition) => {
                        let condition = self.condition(f, condition, b)?;
                        self.program.filter(f, &condition);
                    }
                    Transformation::Sorter(sorter) => self.sorter(sorter, f, b),
                    Transformation::Aggregator(aggregator) => self.aggregator(index, aggregator, f, b)?,
                    Transformation::Lookup(lookup) => self.lookup(index, lookup, f, b)?,
                    Transformation::Rank(rank) => self.rank(index, rank, f, b)?,
                    Transformation::Normalizer(normalizer) => self.normalizer(index, normalizer, f, b)?,
                    Transformation::UpdateStrategy { expression, forward_rejected_rows } => {
                        self.update_strategy(expression, *forward_rejected_rows, f, b)?
                    }
                    Transformation::TransactionControl(expression) => self.transaction_control(expression, f, b)?,
                    _ => return refuse("a SQL or Stored Procedure transformation"),
                }
                vec![flow]
            }
        };
        let built = Rc::new(built);
        for (group, flow) in flows.into_iter().enumerate() {
            let mut state = State { flow, built: [(index, built.clone())].into(), ..State::default() };
            self.draw_ahead((index, group), &mut state)?;
            state.flow.origin.0.get_or_insert(self.states.len());
            state.flow.close();
            self.states.insert(((index, group), Vec::new()), state);
        }
        Ok(())
    }

    fn nulls(&self, node: &Node) -> Built {
        let ports = node.ports.iter().map(|port| Sql::null(port.ty.holds(self.plan.language.high_precision)));
        Built { ports: ports.collect(), ..Built::default() }
    }

    /// The rows of one input group of an active node. Sets its ports.
    fn receive(&mut self, inlet: Inlet, built: &mut Built) -> Result<Flow> {
        let links = self.plan.links_into(inlet).into_iter();
        let mut state = self.state(links.map(|(sender, link)| (sender, link.from_port)).collect())?;
        self.connect(inlet, &mut state, built)?;
        Ok(state.flow)
    }

    /// Takes each input port from its link, and puts its default in the place of NULL.
    fn connect(&mut self, inlet: Inlet, state: &mut State, built: &mut Built) -> Result<()> {
        let (graph, node) = (&self.plan.graph, &self.plan.graph[inlet.0]);
        state.flow.begin(&node.name);
        let mut links = self.plan.links_into(inlet);
        // Numbers go to all the rows that arrive, before a conversion skips any.
        links.sort_by_key(|(sender, _)| !matches!(graph[*sender].transformation, Transformation::Sequence(_)));
        for (sender, link) in links {
            let sent = match &graph[sender].transformation {
                Transformation::Sequence(sequence) => self.sequence(sender, sequence, link.from_port, inlet, state)?,
                _ => {
                    let sent = &state.built[&sender];
                    sent.unstored
                        .get(&link.from_port)
                        .filter(|_| link.unstored)
                        .unwrap_or(&sent.ports[link.from_port])
                        .clone()
                }
            };
            let ty = built.ports[link.to_port].ty;
            let mut value = self.job.scalars.convert(sent.into(), &link.conversion, ty)?;
            if let (Transformation::Sequence(_), Some(fails)) = (&graph[sender].transformation, &value.fails) {
                self.abort_where(&mut state.flow, fails, "a generated number does not fit its port");
                value.fails = None;
            }
            built.ports[link.to_port] = self.store(&mut state.flow, &node.ports[link.to_port].name, value)?;
        }
        let inputs = (0..node.ports.len()).filter(|&port| node.ports[port].input && node.ports[port].group == inlet.1);
        self.replace_nulls(node, inputs, &mut state.flow, built)
    }

    /// Applies a value's effects, and makes it a column unless it is NULL.
    fn store(&mut self, flow: &mut Flow, name: &str, value: Lowered) -> Result<Sql> {
        let value = self.settle(flow, value)?;
        Ok(if value.is_null() { value } else { self.program.define(flow, name, &value.value()) })
    }
}
