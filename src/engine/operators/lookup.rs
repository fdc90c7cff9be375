//! The Lookup transformation with a static cache, connected or called as `:LKP`.

use std::sync::{Arc, OnceLock};

use bumpalo::Bump;
use petgraph::graph::NodeIndex;

use super::Assign;
use super::carry::Carry;
use super::joiner::FillCache;
use super::matching::{Matching, ProbeKeys, Supply};
use crate::connect::record::{decode, decode_rows};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Fate, Flow, NULL, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::ledger::{Ledger, Role};
use crate::engine::lower::{by_row, converted, impure, literal, node, read};
use crate::engine::program::{Live, Operator, Program};
use crate::engine::session::{LookupLedger, Run};
use crate::engine::store::{Cache, CacheRecords, KeyPart};
use crate::engine::tables::live_query;
use crate::expr::{Column, Context, Expr, Kernel, Op, Outcome, RowError};
use crate::plan::{self, Lookup, MatchPolicy, Transformation};
use crate::value::Value;

pub const SEVERAL_MATCHES: &str = "more than one row matches, and the policy is Report Error";

/// A Lookup's cache, which is built when the first row needs it.
pub struct LookupCache {
    program: Program,
    filled: Arc<OnceLock<Cache>>,
    outcome: OnceLock<Result<()>>,
    ledger: LookupLedger,
    run: Arc<Run>,
    /// The lookup ports whose values a cached row holds. A value that is always true follows them.
    pub ports: Vec<usize>,
    pub report_error: bool,
}

/// Drops the rows that have a NULL in any of these.
struct NotNull(Vec<Slot>);

/// Gives each row a number that ascends.
struct Number(Slot);

/// Adds the columns of a row's one match.
struct Find {
    cache: Arc<LookupCache>,
    keys: ProbeKeys,
    outputs: Vec<Slot>,
}

/// A `:LKP` call, whose arguments are the probe's side of the condition.
struct Call {
    name: String,
    cache: Arc<LookupCache>,
    keys: ProbeKeys,
}

/// One side of the condition, from the slot of each comparison's operand.
fn keys(lookup: &Lookup, slots: &[Slot]) -> ProbeKeys {
    let mut keys = ProbeKeys::default();
    for (comparison, &slot) in lookup.condition.iter().zip(slots) {
        let part = part(lookup, slot);
        if comparison.operator == plan::Operator::Equal {
            keys.equal.push(part);
            keys.not_null.extend(lookup.uncached.then_some(slot));
        } else {
            keys.unequal.push(part);
            keys.not_null.extend(lookup.null_is_highest.is_none().then_some(slot));
        }
    }
    keys
}

fn part(lookup: &Lookup, slot: Slot) -> KeyPart {
    KeyPart {
        null_is_low: lookup.null_is_highest == Some(false),
        ignore_case: !lookup.case_sensitive,
        ..KeyPart::of(slot)
    }
}

impl Builder<'_> {
    pub fn lookup(&mut self, index: NodeIndex, lookup: &Lookup, input: Stream, built: &mut Built) -> Result<Stream> {
        let ports = &self.plan.graph[index].ports;
        let (mut stream, slots) =
            self.operands(index, lookup.condition.iter().map(|it| &it.probe), &built.ports, input);
        let keys = keys(lookup, &slots);
        let asked = live_query(self.plan, lookup, &self.run.settings);
        let cached = asked
            .map_or_else(|| self.lookup_cache(index, lookup).map(|it| it.ports.clone()), |it| Ok(it.ports.clone()))?;
        let mut outputs: Vec<Slot> = cached.iter().map(|&port| self.slot(&ports[port].name)).collect();
        let found = self.slot("");
        outputs.push(found);
        stream = if let Some(query) = asked {
            let question = self.question(index, lookup, query)?;
            self.ask(question, slots, outputs.clone(), stream, built)
        } else if let Some(dynamic) = &lookup.dynamic {
            let cache = self.lookup_cache(index, lookup)?;
            self.dynamic_lookup(index, dynamic, cache, keys, outputs.clone(), stream, built)?
        } else if lookup.policy == MatchPolicy::All {
            let spool = self.spool(&mut stream, &mut built.ports);
            let cached = Carry(outputs.iter().map(|&slot| (NULL, slot)).collect());
            let supply = Supply::Lookup(self.lookup_cache(index, lookup)?);
            let spooling = false.into();
            self.then_anew(
                stream,
                Matching { supply, keys, spool, cached, keep_unmatched: true, outer_master: None, spooling },
            )
        } else {
            let cache = self.lookup_cache(index, lookup)?;
            self.then(stream, Find { cache, keys, outputs: outputs.clone() })
        };
        let mut assigns = Vec::new();
        for (port, slot) in cached.into_iter().zip(outputs) {
            let value = match &ports[port].default {
                Some(default) => node(Op::If, vec![read(found), read(slot), self.default_value(default, &stream)?]),
                None => read(slot),
            };
            built.ports[port] = self.plan_assign(Assign::new(&ports[port].name, value), &mut assigns);
        }
        Ok(self.compute(stream, assigns))
    }

    /// `arguments` has one for each of the Lookup's input ports.
    pub fn lookup_call(&mut self, index: NodeIndex, arguments: Vec<Expr>) -> Result<Expr> {
        let node = &self.plan.graph[index];
        let lookup = match &node.transformation {
            Transformation::Lookup(lookup) => lookup,
            Transformation::Invocation(invocation) => return self.procedure_call(index, invocation, arguments),
            _ => unreachable!("a plan without problems"),
        };
        let argument = |port: usize| arguments[node.ports[..port].iter().filter(|port| port.input).count()].clone();
        let operands = lookup.condition.iter().map(|it| converted(argument(it.probe.0), &it.probe.1)).collect();
        if let Some(query) = live_query(self.plan, lookup, &self.run.settings) {
            let (question, returns) = (self.question(index, lookup, query)?, lookup.returns);
            return Ok(by_row(":LKP", operands, move |operands, context| question.value(returns, operands, context)));
        }
        let keys = keys(lookup, &(0..lookup.condition.len()).collect::<Vec<_>>());
        Ok(impure(
            ":LKP",
            Arc::new(Call { name: node.name.clone(), cache: self.lookup_cache(index, lookup)?, keys }),
            operands,
        ))
    }

    fn lookup_cache(&mut self, index: NodeIndex, lookup: &Lookup) -> Result<Arc<LookupCache>> {
        if let Some(cache) = self.lookups.get(&index) {
            return Ok(cache.clone());
        }
        let node = &self.plan.graph[index];
        let connected = !self.plan.links(index).is_empty();
        let used = |port: &usize| match connected {
            true => lookup.dynamic.is_some() || self.plan.links_from(index, *port).next().is_some(),
            false => lookup.returns == Some(*port),
        };
        let ports: Vec<usize> = lookup.columns.iter().copied().filter(used).collect();
        let compared = |port: usize| lookup.condition.iter().any(|it| it.cached.0 == port);

        let mut builder = Builder::new(self.plan, self.run.clone());
        builder.instance.clone_from(&node.name);
        let mut slots = vec![NULL; node.ports.len()];
        let stream = if let plan::Source::Query(query) = &lookup.source {
            builder.read_table(self.fetch(index, query, lookup.uncached)?, Role::Lookup, &mut slots)
        } else {
            let fields =
                lookup.columns.iter().map(|&port| (&node.ports[port], used(&port) || compared(port))).collect();
            let (stream, fields) = builder.read(&lookup.source, Role::Lookup, fields)?;
            lookup.columns.iter().zip(fields).for_each(|(&port, slot)| slots[port] = slot);
            stream
        };
        let (stream, operands) = builder.operands(index, lookup.condition.iter().map(|it| &it.cached), &slots, stream);
        let (stream, found) = builder.compute_one(stream, "", literal(Value::Integer(1)));
        let ProbeKeys { equal, unequal, not_null } = keys(lookup, &operands);
        let mut stream = builder.then(stream, NotNull(not_null));

        // First and Last go by the cache's order, which is that of its ports. Any goes by the source's.
        let others = ports.iter().filter(|&&port| !compared(port)).map(|&port| part(lookup, slots[port]));
        let sorted = matches!(lookup.policy, MatchPolicy::First | MatchPolicy::Last | MatchPolicy::All);
        let mut order: Vec<_> = unequal.iter().copied().chain(others.filter(|_| sorted)).collect();
        if lookup.source_order {
            let position = builder.slot("");
            stream = builder.then(stream, Number(position));
            order = vec![KeyPart::of(position)];
        }
        let order =
            order.into_iter().map(|part| KeyPart { descending: lookup.policy == MatchPolicy::Last, ..part }).collect();
        let most = match lookup.policy {
            _ if !unequal.is_empty() => usize::MAX,
            MatchPolicy::All => usize::MAX,
            MatchPolicy::ReportError => 2,
            _ => 1,
        };
        let operators =
            lookup.condition.iter().map(|it| it.operator).filter(|&it| it != plan::Operator::Equal).collect();
        let values = ports.iter().map(|&port| slots[port]).chain([found]).collect();
        let fill = FillCache::new(CacheRecords { equal, unequal, order, values }, operators, most, &self.run.budget);
        let filled = fill.cache.clone();
        builder.then(stream, fill);
        let cache = Arc::new(LookupCache {
            program: builder.finish(),
            filled,
            outcome: OnceLock::new(),
            ledger: LookupLedger::default(),
            run: self.run.clone(),
            ports,
            report_error: lookup.policy == MatchPolicy::ReportError,
        });
        self.outcomes.lookups.push(cache.ledger.clone());
        self.lookups.insert(index, cache.clone());
        Ok(cache)
    }
}

/// For each row: its match, empty if it has none, or `None` if it has several and that is an error.
type Matches<'a> = Vec<Option<&'a [u8]>>;

impl LookupCache {
    pub fn get(&self) -> Result<&Cache> {
        let build = || {
            let mut ledger = Ledger::new(self.run.clone());
            self.program.run(&mut ledger);
            let failure = ledger.failure.take();
            *self.ledger.lock().unwrap() = Some(ledger);
            failure.map_or(Ok(()), Err)
        };
        self.outcome.get_or_init(build).clone().map(|()| self.filled.get().expect("filled by the program"))
    }

    pub fn find<'a>(
        &'a self,
        keys: &ProbeKeys,
        rows: &[u32],
        slots: &[Column<'_>],
        arena: &'a Bump,
    ) -> Result<Matches<'a>> {
        let (cache, probe) = (self.get()?, keys.probe(rows, slots));
        let mut matches = Vec::with_capacity(rows.len());
        for (number, mut range) in keys.ranges(cache, &probe, rows, slots).into_iter().enumerate() {
            let mut next = || cache.next_match(&mut range, |part| probe.part(number, part), arena);
            let first = next()?.unwrap_or_default();
            matches.push((!self.report_error || next()?.is_none()).then_some(first));
        }
        Ok(matches)
    }
}

impl Operator for NotNull {
    fn prune(&mut self, live: &mut Live) {
        live.add(self.0.iter().copied());
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        Some(flow.keep(batch.arena(), |row| self.0.iter().all(|&slot| !batch.columns[slot].at(row).is_null())))
    }
}

impl Operator for Number {
    fn prune(&mut self, _: &mut Live) {}

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let first = (batch.number << 24) as i64;
        batch.fill(self.0, &flow, |row| Value::Integer(first + i64::from(row)));
        Some(flow)
    }
}

impl Operator for Find {
    fn prune(&mut self, live: &mut Live) {
        // Values are decoded from the left, so only those after the last live one can be left out.
        self.outputs.truncate(self.outputs.iter().rposition(|&slot| live.has(slot)).map_or(0, |last| last + 1));
        live.add(self.keys.slots());
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let matches = match self.cache.find(&self.keys, flow.rows, &batch.columns, batch.arena()) {
            Ok(matches) => matches,
            Err(problem) => return batch.fail(&flow, problem),
        };
        let found = flow.rows.iter().zip(&matches);
        let rows = found.clone().map(|(&row, found)| (row as usize, found.unwrap_or_default()));
        batch.set(self.outputs.iter().copied(), decode_rows(rows, flow.len, self.outputs.len(), batch.arena()));
        let ambiguous = found.filter(|(_, found)| found.is_none());
        Some(batch.drop_rows(flow, ambiguous.map(|(&row, _)| (row, Fate::Skipped(SEVERAL_MATCHES.into()))).collect()))
    }
}

impl Kernel for Call {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        let columns: Vec<_> = context.arena.alloc_slice_copy(arguments).iter().map(Column::constant).collect();
        let (mut out, mut errors) = ([Value::Null], Vec::new());
        self.column(&columns, &[0], &mut out, context, &mut errors);
        errors.pop().map_or(Ok(out[0]), |(_, error)| Err(error))
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        if rows.is_empty() {
            return;
        }
        let matches = match self.cache.find(&self.keys, rows, arguments, context.arena) {
            Ok(matches) => matches,
            Err(problem) => return errors.extend(rows.iter().map(|&row| (row, RowError::abort(problem.to_string())))),
        };
        for (&row, found) in rows.iter().zip(matches) {
            match found {
                Some([]) => out[row as usize] = Value::Null,
                Some(mut found) => out[row as usize] = decode(&mut found),
                None => errors.push((row, RowError::skip(format!("{}: {SEVERAL_MATCHES}", self.name)))),
            }
        }
    }
}
