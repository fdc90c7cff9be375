//! The SQL and Stored Procedure transformations. They wait until every earlier batch is done.

use std::sync::{Arc, Mutex};

use petgraph::graph::NodeIndex;

use super::Connected;
use super::uncached::into_port;
use crate::connect::database::{Answer, Binding, Database, spell};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::batch::{Batch, Fate, Flow, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::ledger::Ledger;
use crate::engine::lower::by_row;
use crate::engine::operators::Carry;
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::session::Run;
use crate::expr::{Column, Expr, RowError};
use crate::plan::{Invocation, Port, Transformation, Work};
use crate::settings::{Parameters, Purpose};
use crate::sql;
use crate::value::{Owned, Value};

struct Invoke {
    instance: String,
    invocation: Invocation,
    ports: Vec<Port>,
    high_precision: bool,
    connected: Arc<Connected>,
    run: Arc<Run>,
    /// By port, as the row arrives.
    inputs: Vec<Slot>,
    /// The results, then the error and the count.
    outputs: Vec<Slot>,
    carry: Carry,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    uncommitted: bool,
    /// The errors that went to the error port, and the first.
    errors: (u64, String),
}

impl Builder<'_> {
    fn invoke_step(&self, index: NodeIndex, invocation: &Invocation) -> Result<Invoke> {
        let (node, binding) = (&self.plan.graph[index], Binding::of(&invocation.connection.name, &self.run.settings)?);
        let shared = self.tables.connections.iter().find(|it| binding.is_embedded() && it.binding.is_same(&binding));
        let connected = match shared {
            Some(shared) => shared.clone(),
            None => Arc::new(Connected { database: Mutex::new(binding.open(true, Vec::new())?), binding }),
        };
        Ok(Invoke {
            instance: node.name.clone(),
            invocation: invocation.clone(),
            ports: node.ports.clone(),
            high_precision: self.plan.language.high_precision,
            connected,
            run: self.run.clone(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            carry: Carry::default(),
            state: Mutex::default(),
        })
    }

    /// Adds the procedures that run before the load, or those that run after it.
    pub fn procedures(&mut self, wanted_after: bool) -> Result<()> {
        let graph = &self.plan.graph;
        let once = graph.node_indices().filter_map(|index| match &graph[index].transformation {
            Transformation::Invocation(it @ Invocation { work: Work::Once { after, order, .. }, .. })
                if *after == wanted_after =>
            {
                Some((*order, index, it))
            }
            _ => None,
        });
        let mut once: Vec<_> = once.collect();
        once.sort_by_key(|(order, ..)| *order);
        for (_, index, invocation) in once {
            let step = self.invoke_step(index, invocation)?;
            self.add(Vec::new(), None, step);
        }
        Ok(())
    }

    /// A `:SP` call. `arguments` has one for each input port.
    pub fn procedure_call(&mut self, index: NodeIndex, invocation: &Invocation, arguments: Vec<Expr>) -> Result<Expr> {
        let step = self.invoke_step(index, invocation)?;
        Ok(by_row(":SP", arguments, move |arguments, context| {
            let (mut given, state) = (arguments.iter().copied(), &mut *step.state.lock().unwrap());
            let row: Vec<_> =
                step.ports.iter().map(|it| it.input.then(|| given.next()).flatten().unwrap_or_default()).collect();
            let answer = step.answer(&row, state).map_err(|problem| RowError::abort(problem.to_string()))?;
            let rows = step.rows(answer, state, context.arena);
            let rows = rows.map_err(|cause| RowError::skip(format!("{}: {cause}", step.instance)))?;
            Ok(rows[0].first().copied().unwrap_or_default())
        }))
    }

    pub fn invocation(
        &mut self,
        index: NodeIndex,
        invocation: &Invocation,
        mut stream: Stream,
        built: &mut Built,
    ) -> Result<Stream> {
        let mut step = Invoke { inputs: built.ports.clone(), ..self.invoke_step(index, invocation)? };
        let reads = match &invocation.work {
            Work::Statements(statements) => statements.iter().all(|it| sql::is_query(it)).then(|| statements.join(" ")),
            _ => None,
        };
        self.open_group().lock().unwrap().invocations.push((self.instance.clone(), step.connected.clone(), reads));
        if let Work::Statements(statements) = &invocation.work {
            statements
                .iter()
                .for_each(|it| step.connected.database.lock().unwrap().foresee(it, invocation.connection.dialect));
        }
        if invocation.most_rows.is_some() {
            step.carry = self.carry(&mut stream, &mut built.ports);
        }
        invocation.copies.iter().for_each(|&(input, output)| built.ports[output] = built.ports[input]);
        for &port in invocation.results.iter().chain(&invocation.error).chain(&invocation.affected) {
            built.ports[port] = self.slot(&step.ports[port].name);
            step.outputs.push(built.ports[port]);
        }
        Ok(if invocation.most_rows.is_some() { self.then_anew(stream, step) } else { self.then(stream, step) })
    }
}

impl Invoke {
    fn statements(
        &self,
        database: &mut Database,
        statements: &[String],
        row: &[Value<'_>],
        state: &mut State,
    ) -> Result<Answer> {
        let Invocation { connection, most_rows, auto_commit, .. } = &self.invocation;
        let (mut rows, mut affected) = (Vec::new(), 0);
        for statement in statements {
            let answer =
                database.invoke(statement, connection.dialect, row, most_rows.unwrap_or(1), state.uncommitted)?;
            if !sql::is_query(statement) && *auto_commit {
                database.commit()?;
            }
            state.uncommitted |= !sql::is_query(statement) && !auto_commit;
            match answer {
                Ok((mut found, count)) => (affected, ()) = (affected + count, rows.append(&mut found)),
                refused => return Ok(refused),
            }
        }
        rows.truncate(most_rows.unwrap_or(1));
        Ok(Ok((rows, affected)))
    }

    fn answer(&self, row: &[Value<'_>], state: &mut State) -> Result<Answer> {
        let database = &mut *self.connected.database.lock().unwrap();
        let text = |port: usize| {
            let mut text = Vec::new();
            spell(&mut text, &row[port]);
            String::from_utf8_lossy(&text).into_owned()
        };
        match &self.invocation.work {
            Work::Statements(statements) => {
                let mut texts = Parameters::default();
                (0..row.len()).for_each(|port| texts.set_from_row(&format!("$port{}_", port + 1), text(port)));
                let statements = statements.iter().map(|it| sql::paste(it, &texts)).collect::<Result<Vec<_>>>()?;
                self.statements(database, &statements, row, state)
            }
            Work::Script(port) => {
                // A name from a row never leaves the source directory.
                let name = text(*port);
                let path = self.run.environment.paths.resolve(
                    Purpose::Source,
                    "",
                    name.rsplit(['/', '\\', '$', ':']).next().unwrap_or(&name),
                )?;
                let bytes = std::fs::read(&path).map_err(|error| Diagnostic::io("read", &path, &error))?;
                let script = self.run.settings.service.code_page.decode(&bytes, path.display());
                let script = script.map_err(|problem| problem.remedy(crate::settings::SERVICE_CODE_PAGE))?;
                let answer = self.statements(database, &sql::split(&script), &[], state)?;
                Ok(answer.map(|(_, affected)| (vec![vec![Owned::String("PASSED".into())]], affected)))
            }
            Work::Procedure(name, parameters) => {
                let argument = |&port: &usize| (self.ports[port].input.then_some(row[port]), self.ports[port].output);
                let arguments: Vec<_> = parameters.iter().map(argument).collect();
                database.call(name, &arguments, parameters.len() < self.ports.len())
            }
            Work::Once { name, arguments, .. } => {
                let arguments: Vec<_> = arguments.iter().map(|it| (Some(Value::String(it)), false)).collect();
                database.call(name, &arguments, false)
            }
        }
    }

    /// The values of `outputs` for each row that one row gives.
    fn rows<'a>(
        &self,
        answer: Answer,
        state: &mut State,
        arena: &'a bumpalo::Bump,
    ) -> std::result::Result<Vec<Vec<Value<'a>>>, String> {
        let Invocation { results, error, affected, work, .. } = &self.invocation;
        let (mut rows, count, cause) = match answer {
            Ok((rows, count)) => (rows, count, Owned::NULL),
            Err(cause) if error.is_none() => return Err(cause),
            Err(cause) => {
                state.errors = (
                    state.errors.0 + 1,
                    if state.errors.0 == 0 { cause.clone() } else { std::mem::take(&mut state.errors.1) },
                );
                (
                    vec![matches!(work, Work::Script(_)).then(|| Owned::String("FAILED".into())).into_iter().collect()],
                    0,
                    Owned::String(cause),
                )
            }
        };
        rows.extend(rows.is_empty().then(Vec::new));
        let row = |mut row: Vec<Owned>| {
            if row.len() > results.len() && !results.is_empty() {
                return Err(format!("the result has {} columns for {} ports", row.len(), results.len()));
            }
            row.resize(results.len(), Owned::NULL);
            row.extend(
                error.map(|_| cause.clone()).into_iter().chain(affected.map(|_| Value::Integer(count as i64).into())),
            );
            let ports = results.iter().chain(error).chain(affected).map(|&port| &self.ports[port]);
            row.iter().zip(ports).map(|(value, port)| into_port(value, port, self.high_precision, arena)).collect()
        };
        rows.into_iter().map(row).collect()
    }
}

/// Fills `outputs` with the rows that a database gives for each row, up to the first fatal one. Only an `active` step
/// gives several. A cause in place of rows skips the row.
pub(super) fn answer_rows<'a>(
    flow: Flow<'a>,
    batch: &mut Batch<'a>,
    carry: &Carry,
    active: bool,
    outputs: impl Iterator<Item = Slot>,
    mut answer: impl FnMut(u32) -> Result<std::result::Result<Vec<Vec<Value<'a>>>, String>>,
) -> Flow<'a> {
    let fatal =
        batch.events.iter().filter(|event| matches!(event.fate, Fate::Fatal(_))).map(|event| event.origin).min();
    let (mut parents, mut results) = (Vec::new(), Vec::new());
    for &row in flow.before(fatal.unwrap_or(u32::MAX)) {
        match answer(row) {
            Ok(Ok(rows)) => {
                parents.extend(std::iter::repeat_n(row, rows.len()));
                results.extend(rows);
            }
            Ok(Err(cause)) => batch.note(&flow, row, Fate::Skipped(cause)),
            Err(problem) => {
                batch.note(&flow, row, problem);
                break;
            }
        }
    }
    carry.gather(&parents, batch);
    let out = match active {
        true => flow.expand(&parents, batch.arena()),
        false => Flow { rows: batch.arena().alloc_slice_copy(&parents), ..flow },
    };
    for (number, slot) in outputs.enumerate() {
        let cells = batch.cells(out.len);
        out.rows.iter().zip(&results).for_each(|(&row, values)| cells[row as usize] = values[number]);
        batch.columns[slot] = Column::new(cells);
    }
    out
}

impl Operator for Invoke {
    fn prune(&mut self, live: &mut Live) {
        self.carry.prune(live);
        live.add(self.inputs.iter().copied());
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        batch.order.wait_until_first(batch.number);
        if self.run.failed.load(std::sync::atomic::Ordering::SeqCst) {
            return None;
        }
        let (state, inputs) = (&mut *self.state.lock().unwrap(), batch.get(self.inputs.iter().copied()));
        let (arena, outputs) = (batch.arena(), self.outputs.iter().copied());
        Some(answer_rows(flow, batch, &self.carry, self.invocation.most_rows.is_some(), outputs, |row| {
            let answer = self.answer(&inputs.iter().map(|column| *column.at(row)).collect::<Vec<_>>(), state)?;
            Ok(self.rows(answer, state, arena))
        }))
    }

    fn drain(&self) -> Result<Drained<'_>> {
        Ok(Drained::Work(Box::new(|ledger: &mut Ledger| {
            let state = &mut *self.state.lock().unwrap();
            let ended = match self.invocation.work {
                Work::Once { continues, .. } => self.answer(&[], state).and_then(|answer| match answer {
                    Err(cause) if !continues => Err(Diagnostic::new("database-error", cause)),
                    answer => Ok(answer.err()),
                }),
                _ => {
                    let committed =
                        if state.uncommitted { self.connected.database.lock().unwrap().commit() } else { Ok(()) };
                    committed.map(|()| {
                        (state.errors.0 > 0)
                            .then(|| format!("SQL failed for {} rows. The first: {}", state.errors.0, state.errors.1))
                    })
                }
            };
            match ended {
                Ok(warning) => ledger.warnings.extend(warning.map(|it| format!("{}: {it}", self.instance))),
                Err(problem) => ledger.fail(&self.instance, problem),
            }
        })))
    }
}
