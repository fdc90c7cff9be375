//! A Lookup without a cache, which queries its table for each row.

use std::sync::Arc;

use bumpalo::Bump;
use petgraph::graph::NodeIndex;

use super::Connected;
use crate::connect::database::{Binding, converted};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Flow, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::operators::{Carry, SEVERAL_MATCHES};
use crate::engine::program::{Live, Operator};
use crate::expr::{Context, Outcome, RowError, cut};
use crate::plan::{self, Connection, Invocation, Lookup, MatchPolicy, Plan, Port, Query};
use crate::plan::{TableDefinition, Transformation, Work};
use crate::settings::Settings;
use crate::sql::{self, Dialect, quoted};
use crate::value::{Owned, Type, Value};

/// The rows that match, or why the row that asked is skipped.
type Matches<'a> = std::result::Result<Vec<Vec<Value<'a>>>, String>;

pub struct Question {
    instance: String,
    connected: Arc<Connected>,
    /// With a parameter for each comparison.
    sql: String,
    dialect: Dialect,
    policy: MatchPolicy,
    /// The lookup ports that the result fills, with their numbers.
    ports: Vec<(usize, Port)>,
    high_precision: bool,
}

struct Ask {
    question: Question,
    operands: Vec<Slot>,
    /// One for each of the question's ports, and one that is true where a row matched.
    outputs: Vec<Slot>,
    carry: Carry,
}

/// The query of a Lookup that asks its table for each row. A directory of CSV files that the session does not write
/// cannot change, so it is read once. So is an override, whose columns have no names to put a condition on.
pub fn live_query<'l>(plan: &Plan, lookup: &'l Lookup, settings: &Arc<Settings>) -> Option<&'l Query> {
    let plan::Source::Query(query) = &lookup.source else { return None };
    let may_change = || {
        let is_named = |table: &TableDefinition| sql::mentions(&query.sql[0], &table.name);
        let mut uses = plan.live_nodes().filter_map(|it| it.transformation.database());
        !Binding::of(&query.connection.name, settings).is_ok_and(|it| it.is_private())
            || uses.any(|it| it.is_target && (it.tables.is_empty() || it.tables.iter().any(is_named)))
    };
    (lookup.uncached && query.named.is_none() && may_change()).then_some(query)
}

/// Whether a row can see in a database what an earlier row did there, or do something there from an expression.
pub fn is_stepwise(plan: &Plan, settings: &Arc<Settings>) -> bool {
    let nodes = || plan.graph.node_indices().map(|index| (index, &plan.graph[index])).filter(|it| it.1.live);
    nodes().any(|(index, node)| match &node.transformation {
        Transformation::Lookup(lookup) => live_query(plan, lookup, settings).is_some_and(|query| {
            let binding = |connection: &Connection| Binding::of(&connection.name, settings).ok();
            let mut written = nodes().filter_map(|it| it.1.transformation.database()).filter(|it| it.is_target);
            written
                .any(|it| binding(it.connection).zip(binding(&query.connection)).is_none_or(|(a, b)| a.may_overlap(&b)))
        }),
        Transformation::Invocation(Invocation { work: Work::Procedure(..), .. }) => {
            plan.graph.neighbors_directed(index, petgraph::Incoming).next().is_none()
        }
        _ => false,
    })
}

impl Builder<'_> {
    pub fn question(&mut self, index: NodeIndex, lookup: &Lookup, query: &Query) -> Result<Question> {
        let node = &self.plan.graph[index];
        let name = |port: usize| quoted(&node.ports[port].name);
        let comparison = |(it, number): (&plan::Comparison, usize)| {
            let operator = match it.operator {
                plan::Operator::Equal => "=",
                plan::Operator::NotEqual => "<>",
                plan::Operator::Less => "<",
                plan::Operator::LessOrEqual => "<=",
                plan::Operator::Greater => ">",
                plan::Operator::GreaterOrEqual => ">=",
            };
            format!("{} {operator} ?{number}", name(it.cached.0))
        };
        let condition: Vec<_> = lookup.condition.iter().zip(1..).map(comparison).collect();
        let mut order: Vec<usize> = Vec::new();
        for port in lookup.condition.iter().map(|it| it.cached.0).chain(query.ports.iter().copied()) {
            order.extend((!order.contains(&port) && node.ports[port].ty.datatype != Type::Binary).then_some(port));
        }
        let mut sql = format!("SELECT * FROM ({}\n) looked_up", query.sql[0]);
        for (keyword, parts, separator) in
            [("WHERE", condition, " AND "), ("ORDER BY", order.into_iter().map(name).collect(), ", ")]
        {
            sql.extend((!parts.is_empty()).then(|| format!(" {keyword} {}", parts.join(separator))));
        }
        let connected = self.connected(&node.name, &query.connection, &query.scripts)?;
        connected.database.lock().unwrap().foresee(&sql, query.connection.dialect);
        Ok(Question {
            instance: node.name.clone(),
            connected,
            sql,
            dialect: query.connection.dialect,
            policy: lookup.policy,
            ports: query.ports.iter().map(|&port| (port, node.ports[port].clone())).collect(),
            high_precision: self.plan.language.high_precision,
        })
    }

    pub fn ask(
        &mut self,
        question: Question,
        operands: Vec<Slot>,
        outputs: Vec<Slot>,
        mut stream: Stream,
        built: &mut Built,
    ) -> Stream {
        if question.policy != MatchPolicy::All {
            return self.then(stream, Ask { question, operands, outputs, carry: Carry::default() });
        }
        let carry = self.carry(&mut stream, &mut built.ports);
        self.then_anew(stream, Ask { question, operands, outputs, carry })
    }
}

impl Question {
    fn matches<'a>(&self, operands: &[Value<'_>], arena: &'a Bump) -> Result<Matches<'a>> {
        if operands.iter().any(Value::is_null) {
            return Ok(Ok(Vec::new()));
        }
        let (mut rows, mut count) = (Vec::<Vec<Owned>>::new(), 0);
        self.connected.database.lock().unwrap().ask(&self.sql, self.dialect, operands, &mut |values: &[Value<
            '_,
        >]| {
            count += 1;
            rows.pop_if(|_| self.policy == MatchPolicy::Last);
            let is_kept = rows.is_empty() || self.policy == MatchPolicy::All;
            rows.extend(is_kept.then(|| values.iter().map(|&value| value.into()).collect()));
            Ok(())
        })?;
        if count > 1 && self.policy == MatchPolicy::ReportError {
            return Ok(Err(SEVERAL_MATCHES.into()));
        }
        let cell = |(value, (_, port)): (&Owned, &(usize, Port))| into_port(value, port, self.high_precision, arena);
        Ok(rows.iter().map(|row| row.iter().zip(&self.ports).map(cell).collect()).collect())
    }

    /// The value of a `:LKP` call.
    pub fn value<'a>(&self, returns: Option<usize>, operands: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        let rows = self.matches(operands, context.arena).map_err(|problem| RowError::abort(problem.to_string()))?;
        let rows = rows.map_err(|cause| RowError::skip(format!("{}: {cause}", self.instance)))?;
        let column = self.ports.iter().position(|(port, _)| Some(*port) == returns);
        Ok(rows.first().zip(column).map_or(Value::Null, |(row, column)| row[column]))
    }
}

/// A database's value as a port holds it.
pub(super) fn into_port<'a>(
    value: &Owned,
    Port { name, ty, .. }: &Port,
    high_precision: bool,
    arena: &'a Bump,
) -> std::result::Result<Value<'a>, String> {
    let value = match value {
        Owned::Plain(value) => *value,
        Owned::String(text) => Value::String(arena.alloc_str(text)),
        Owned::Binary(bytes) => Value::Binary(arena.alloc_slice_copy(bytes)),
    };
    let value = converted(value, ty.holds(high_precision), arena).map(|it| cut(it, ty.precision as usize));
    value.ok_or_else(|| format!("{name}: the result cannot be read as {}", ty.datatype))
}

impl Operator for Ask {
    fn prune(&mut self, live: &mut Live) {
        self.carry.prune(live);
        live.add(self.operands.iter().copied());
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let (operands, arena) = (batch.get(self.operands.iter().copied()), batch.arena());
        let outputs = self.outputs.iter().copied();
        Some(super::invoke::answer_rows(
            flow,
            batch,
            &self.carry,
            self.question.policy == MatchPolicy::All,
            outputs,
            |row| {
                let rows =
                    self.question.matches(&operands.iter().map(|column| *column.at(row)).collect::<Vec<_>>(), arena)?;
                Ok(rows.map(|mut rows| {
                    rows.iter_mut().for_each(|row| row.push(Value::Integer(1)));
                    rows.extend(rows.is_empty().then(|| vec![Value::Null; self.outputs.len()]));
                    rows
                }))
            },
        ))
    }
}
