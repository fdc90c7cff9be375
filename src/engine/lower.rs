//! Rewrites a plan's expression for the engine: slots for ports, kernels for what has state, constants folded.

use std::sync::{Arc, Mutex};

use petgraph::graph::NodeIndex;

use super::batch::Slot;
use super::builder::{Builder, Stream};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Call, Column, Context, Conversion, Expr, Kernel, Op, Outcome, RowError, RowType};
use crate::expr::{Running, RunningState, VariableUpdate};
use crate::plan::Plan;
use crate::value::{Owned, Type, Value};

pub fn literal(value: Value<'_>) -> Expr {
    node(Op::Literal(value.into()), Vec::new())
}

pub fn read(slot: Slot) -> Expr {
    node(Op::Port(slot), Vec::new())
}

/// The engine goes by values, so the nodes that it makes need no type.
pub fn node(op: Op, arguments: Vec<Expr>) -> Expr {
    Expr { ty: Type::Null, op, arguments }
}

/// `expr` with the conversion's call applied. Its cut is the caller's.
pub fn converted(expr: Expr, conversion: &Conversion) -> Expr {
    match &conversion.call {
        Some(call) => fold(node(Op::Call(call.clone()), vec![expr])),
        None => expr,
    }
}

pub fn is_fallible(expr: &Expr) -> bool {
    expr.any(&|expr| matches!(&expr.op, Op::Call(call) if call.fallible))
}

/// Replaces a call on constants by its value. One that fails is left to fail when a row reaches it.
fn fold(expr: Expr) -> Expr {
    let on_constants = expr.arguments.iter().all(|argument| matches!(argument.op, Op::Literal(_)));
    on_constants.then(|| expr.constant()).flatten().map_or(expr, |value| literal(value.get()))
}

/// A call that reaches outside its arguments, and so is never folded, hoisted or pruned.
pub fn impure(name: &'static str, kernel: Arc<dyn Kernel>, arguments: Vec<Expr>) -> Expr {
    node(Op::Call(Call { fallible: true, reads_clock: true, ..Call::of(name, kernel) }), arguments)
}

/// An [`impure`] call of a function that takes one row at a time.
pub fn by_row(
    name: &'static str,
    arguments: Vec<Expr>,
    function: impl for<'a> Fn(&[Value<'a>], &Context<'a>) -> Outcome<'a> + Send + Sync + 'static,
) -> Expr {
    impure(name, Arc::new(ByRow(function)), arguments)
}

struct ByRow<F>(F);

impl<F: for<'a> Fn(&[Value<'a>], &Context<'a>) -> Outcome<'a> + Send + Sync> Kernel for ByRow<F> {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        self.0(arguments, context)
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        let mut values = vec![Value::Null; arguments.len()];
        for &row in rows {
            values.iter_mut().zip(arguments).for_each(|(value, column)| *value = *column.at(row));
            match self.0(&values, context) {
                Ok(value) => out[row as usize] = value,
                Err(error) => errors.push((row, error)),
            }
        }
    }
}

/// The state of a running function. Its last argument is the row's type.
struct Memory(Mutex<Box<dyn RunningState>>);

pub fn row_type(value: &Value<'_>) -> RowType {
    match value {
        Value::Integer(1) => RowType::Update,
        Value::Integer(2) => RowType::Delete,
        Value::Integer(3) => RowType::Reject,
        _ => RowType::Insert,
    }
}

impl Kernel for Memory {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        let (flag, arguments) = arguments.split_last().expect("a row type");
        self.0.lock().unwrap().next(arguments, row_type(flag), context)
    }

    fn column<'a>(
        &'a self,
        _: &[Column<'a>],
        _: &[u32],
        _: &mut [Value<'a>],
        _: &Context<'a>,
        _: &mut Vec<(u32, Box<RowError>)>,
    ) {
        unreachable!("a running function is evaluated a row at a time");
    }
}

/// The calls that set mapping variables. Those of one instance that do the same to one variable share their state.
#[derive(Default)]
pub struct Variables(Vec<(String, (usize, VariableUpdate), Arc<Memory>)>);

impl Variables {
    fn memory(&mut self, instance: &str, running: &Running) -> Arc<Memory> {
        let shared =
            self.0.iter().find(|(owner, variable, _)| owner == instance && Some(*variable) == running.variable);
        shared.map(|(.., memory)| memory.clone()).unwrap_or_else(|| {
            let memory = Arc::new(Memory(Mutex::new(running.start())));
            self.0.extend(running.variable.map(|variable| (instance.into(), variable, memory.clone())));
            memory
        })
    }

    /// Instances count in the order in which rows pass them.
    pub fn finals(&self, plan: &Plan) -> Vec<Owned> {
        let mut finals: Vec<Owned> = plan.variables.iter().map(|variable| variable.start.clone()).collect();
        for (_, (index, update), memory) in &self.0 {
            let Some(value) = memory.0.lock().unwrap().variable() else { continue };
            let (held, order) = (finals[*index].get(), value.get().compare(&finals[*index].get()));
            finals[*index] = match (update, held, value.get(), plan.variables[*index].start.get()) {
                (VariableUpdate::Count, Value::Integer(held), Value::Integer(now), Value::Integer(start)) => {
                    Value::Integer(held.saturating_add(now.saturating_sub(start))).into()
                }
                (VariableUpdate::Max, ..) if order.is_some_and(|order| order.is_lt()) => continue,
                (VariableUpdate::Min, ..) if order.is_some_and(|order| order.is_gt()) => continue,
                _ => value.clone(),
            };
        }
        finals
    }
}

/// Stands in for the aggregate and LEAD calls of an expression.
pub type Substitute<'s> = &'s dyn Fn(&Expr) -> Option<Expr>;

impl Builder<'_> {
    /// The row type of a stream, as 0 to 3.
    pub fn row_type(&self, stream: &Stream) -> Expr {
        let default = self.plan.options.treat_source_rows_as.unwrap_or_default();
        stream.row_type.map_or(literal(Value::Integer(default as i64)), read)
    }

    pub fn lower(&mut self, expr: &Expr, ports: &[Slot], stream: &Stream, substitute: Substitute<'_>) -> Result<Expr> {
        if let Some(substituted) = substitute(expr) {
            return Ok(substituted);
        }
        let lowered = expr.arguments.iter().map(|argument| self.lower(argument, ports, stream, substitute));
        let mut arguments = lowered.collect::<Result<Vec<_>>>()?;
        let refuse =
            |what: &str| Err(Diagnostic::new("unsupported-expression", format!("{what} cannot be evaluated here")));
        Ok(match &expr.op {
            Op::Port(port) => read(ports[*port]),
            Op::Lookup(lookup) => self.lookup_call(NodeIndex::new(*lookup), arguments)?,
            Op::Running(running) => {
                arguments.push(self.row_type(stream));
                impure(running.name, self.outcomes.variables.memory(&self.instance, running), arguments)
            }
            Op::Aggregate(aggregate) => return refuse(aggregate.name),
            Op::Lead(_) => return refuse("LEAD"),
            Op::Hole(code) => return refuse(code),
            Op::Decode => fold(super::decode_table::decode(arguments)),
            op => fold(node(op.clone(), arguments)),
        })
    }
}
