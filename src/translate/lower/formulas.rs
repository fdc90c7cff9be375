//! Ports with formulas or defaults, and the functions that read other rows.

use std::collections::HashMap;

use petgraph::graph::NodeIndex;

use super::{Built, Lowering};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Expr, Op, Running, VariableUpdate};
use crate::plan::{Formula, Node, Port};
use crate::translate::refuse;
use crate::translate::relational::Flow;
use crate::translate::scalar::{self, Lowered, Scalars, Size, Sql, Surroundings, choose};
use crate::value::Type;

/// The columns that stand for an expression's aggregate calls.
pub type Aggregates = HashMap<*const Expr, Sql>;

struct Evaluating<'e, 'l, 't> {
    lowering: &'e mut Lowering<'l, 't>,
    flow: &'e mut Flow,
    ports: &'e [Sql],
    aggregates: &'e Aggregates,
    updates: Vec<(usize, VariableUpdate)>,
}

/// Stands for a mapping variable's current value, until all that sets it is known.
fn current(variable: usize) -> String {
    format!("\u{4}{variable}\u{4}")
}

impl Surroundings for Evaluating<'_, '_, '_> {
    fn scalars(&mut self) -> &mut Scalars {
        &mut self.lowering.job.scalars
    }

    fn leaf(&mut self, expr: &Expr, certain: bool) -> Result<Lowered> {
        match &expr.op {
            Op::Port(port) => return Ok(self.ports[*port].clone().into()),
            Op::Aggregate(_) => return Ok(self.aggregates[&std::ptr::from_ref(expr)].clone().into()),
            _ => {}
        }
        let operands =
            expr.arguments.iter().map(|it| scalar::lower_within(self, it, certain)).collect::<Result<Vec<_>>>()?;
        let values: Vec<Sql> = operands.iter().map(|it| it.sql.clone()).collect();
        let own = match &expr.op {
            Op::Lookup(index) => self.lowering.lookup_call(NodeIndex::new(*index), &values, self.flow)?,
            Op::Running(Running { variable: Some(update), .. }) => self.set(*update, values.first(), expr.ty)?,
            _ if !certain || operands.iter().any(|it| it.fails.is_some()) => {
                return refuse("a function of earlier or later rows that only some rows reach");
            }
            Op::Running(running) => self.window(running.name, running.span().unwrap_or(0), &values, expr.ty)?.into(),
            Op::Lead(offset) => self.window("LEAD", *offset, &values, expr.ty)?.into(),
            _ => unreachable!("the others need no surroundings"),
        };
        Ok(own.after(operands))
    }
}

impl Evaluating<'_, '_, '_> {
    fn set(&mut self, (variable, update): (usize, VariableUpdate), value: Option<&Sql>, ty: Type) -> Result<Lowered> {
        let (platform, row_type) = (self.lowering.platform, self.lowering.row_type(self.flow));
        if self.updates.iter().any(|it| it.0 == variable && it.1 != update) {
            return refuse("two kinds of function on one mapping variable");
        }
        self.updates.extend((!self.updates.contains(&(variable, update))).then_some((variable, update)));
        let value = value.cloned().unwrap_or(Sql::integer(1));
        let given = match (update, row_type.text.as_str()) {
            (_, "0") | (VariableUpdate::Set, "1") => value,
            (VariableUpdate::Set, _) => platform.sql(ty, "case when #1 in (0, 1) then !2 end", &[&row_type, &value]),
            (VariableUpdate::Count, _) => {
                platform.sql(Type::Bigint, "case #1 when 0 then 1 when 2 then -1 end", &[&row_type])
            }
            _ => platform.sql(ty, "case when #1 = 0 then !2 end", &[&row_type, &value]),
        };
        let sql = if update == VariableUpdate::Set && given.never_null {
            given.clone()
        } else {
            Sql::atom(current(variable), ty)
        };
        Ok(Lowered { sets: vec![(variable, given)], ..sql.into() })
    }

    fn window(&mut self, name: &str, span: usize, values: &[Sql], ty: Type) -> Result<Sql> {
        let (program, flow, platform) = (&mut self.lowering.program, &mut *self.flow, self.lowering.platform);
        self.lowering.looks_back = true;
        let (over, order) = (program.over(&[], Some(&flow.order), None), flow.order.clone());
        let sql = match (name, values) {
            ("LAG" | "LEAD", [value, default]) => {
                let [value, default] = [value, default].map(|it| program.define(flow, "shifted", &it.value()));
                let text = format!(
                    "case when {0}(1, {span}) {over} is null then #2 else {0}(#1, {span}) {over} end",
                    name.to_lowercase()
                );
                platform.sql(ty, &text, &[&value, &default]).sized(value.size.max(default.size))
            }
            ("CUME" | "MOVINGSUM" | "MOVINGAVG", [value, filter @ ..]) if ty != Type::Decimal => {
                let value = filter
                    .first()
                    .map_or(value.value(), |filter| platform.sql(ty, "case when ?1 then !2 end", &[filter, value]));
                let (value, type_name) =
                    (program.define(flow, "counted", &value), platform.type_name(ty, Size::default()));
                if name == "CUME" {
                    platform.sql(
                        ty,
                        &format!("cast(sum(#1) {} as {type_name})", program.over(&[], Some(&order), Some("unbounded"))),
                        &[&value],
                    )
                } else {
                    let over = program.over(
                        &[platform.test("#1 is null", &[&value])],
                        Some(&order),
                        Some(&(span - 1).to_string()),
                    );
                    let function = if name == "MOVINGSUM" { "sum" } else { "avg" };
                    let text = format!(
                        "case when count(#1) {over} = {span} then cast({function}(#1) {over} as {type_name}) end"
                    );
                    let full = program.define_over(flow, "moving", &platform.sql(ty, &text, &[&value]));
                    return Ok(program.latest(flow, "moving", &full));
                }
            }
            _ => return refuse(name),
        };
        Ok(program.define_over(flow, &name.to_lowercase(), &sql))
    }
}

impl Lowering<'_, '_> {
    /// Adds the joins and the windows that `expr` needs, and takes note of the variables that it sets.
    pub(super) fn evaluate(
        &mut self,
        flow: &mut Flow,
        expr: &Expr,
        ports: &[Sql],
        aggregates: &Aggregates,
    ) -> Result<Lowered> {
        let mut evaluating = Evaluating { lowering: self, flow, ports, aggregates, updates: Vec::new() };
        let mut lowered = scalar::lower(&mut evaluating, expr)?;
        for (variable, update) in evaluating.updates {
            let given = lowered.set(variable).filter(|it| !it.text.contains('\u{4}'));
            let Some(given) = given else { return refuse("a mapping variable that is set from one being set") };
            let given = match &lowered.fails {
                Some(fails) if !fails.text.contains('\u{4}') => {
                    Sql::case(None, &[(fails.untrue(), given.clone())], &Sql::null(given.ty))
                }
                _ => given,
            };
            let value = self.set_variable(flow, (variable, update), &given, std::ptr::from_ref(expr).addr())?;
            for sql in [&mut lowered.sql].into_iter().chain(&mut lowered.fails).chain(&mut lowered.aborts) {
                sql.text = sql.text.replace(&current(variable), &value.text);
            }
        }
        lowered.sets.clear();
        Ok(lowered)
    }

    /// Fails the session, or skips rows, as a value asks.
    pub(super) fn settle(&mut self, flow: &mut Flow, value: Lowered) -> Result<Sql> {
        match &value.fails {
            Some(fails) if self.plan.options.stop_on_errors == 1 => {
                self.abort_where(flow, fails, "Stop on errors is 1, and a row has an error")
            }
            Some(_) if self.plan.options.stop_on_errors > 1 => return refuse("Stop on errors, above 1,"),
            Some(fails) => {
                self.skips = true;
                self.program.filter(flow, &fails.untrue());
            }
            None => {}
        }
        value.aborts.iter().for_each(|message| self.abort(flow, message));
        Ok(value.sql)
    }

    pub(super) fn condition(&mut self, flow: &mut Flow, expr: &Expr, built: &Built) -> Result<Sql> {
        let value = self.evaluate(flow, expr, &built.ports, &Aggregates::new())?;
        self.settle(flow, value)
    }

    /// A formula's result as its port holds it.
    pub(super) fn stored(&mut self, flow: &mut Flow, port: &Port, formula: &Formula, ports: &[Sql]) -> Result<Lowered> {
        let value = self.evaluate(flow, &formula.expr, ports, &Aggregates::new())?;
        self.job.scalars.convert(value, &formula.store, port.ty.holds(self.plan.language.high_precision))
    }

    /// Puts the port's default in the place of an error.
    pub(super) fn or_default(&mut self, flow: &mut Flow, port: &Port, mut value: Lowered) -> Result<Lowered> {
        let Some((default, fails)) = port.default.as_ref().and_then(|it| Some((it, value.fails.take()?))) else {
            return Ok(value);
        };
        Ok(choose(vec![fails.into(), self.stored(flow, port, default, &[])?, value]))
    }

    pub(super) fn replace_nulls(
        &mut self,
        node: &Node,
        ports: impl Iterator<Item = usize>,
        flow: &mut Flow,
        built: &mut Built,
    ) -> Result<()> {
        for index in ports {
            let (port, value) = (&node.ports[index], &built.ports[index]);
            let Some(default) = port.default.as_ref().filter(|_| !value.never_null) else { continue };
            let default = self.stored(flow, port, default, &[])?;
            let mut sql = self
                .platform
                .sql(value.ty, "coalesce(!1, #2)", &[value, &default.sql])
                .sized(value.size.max(default.sql.size));
            sql = if default.sql.is_null() { value.clone() } else { Sql { never_null: default.sql.never_null, ..sql } };
            let effects =
                choose(vec![self.platform.test("!1 is null", &[value]).into(), default, value.clone().into()]);
            built.ports[index] = self.store(flow, &port.name, Lowered { sql, ..effects })?;
        }
        Ok(())
    }

    pub(super) fn expression(&mut self, index: NodeIndex, flow: &mut Flow, built: &mut Built) -> Result<()> {
        self.variables(index, flow, built)?;
        self.outputs(index, flow, built, &Aggregates::new())
    }

    /// What cannot be translated in one port is noted, so that the rest can still be listed or written.
    pub(super) fn outputs(
        &mut self,
        index: NodeIndex,
        flow: &mut Flow,
        built: &mut Built,
        aggregates: &Aggregates,
    ) -> Result<()> {
        let (node, mut outputs) = (&self.plan.graph[index], self.plan.evaluated(index));
        outputs.sort_by_key(|(_, formula)| !formula.expr.any(&|it| matches!(it.op, Op::Running(_) | Op::Lead(_))));
        for (number, formula) in outputs {
            if let Err(problem) = self.output(index, number, formula, flow, built, aggregates) {
                let message = format!("{}.{}: {}", node.name, node.ports[number].name, problem.message);
                let refusal =
                    if problem.place.is_some() { problem } else { Diagnostic { message, ..problem }.at(&node.place) };
                self.session.refusals.extend((!self.session.refusals.contains(&refusal)).then_some(refusal));
                built.unstored.remove(&number);
            }
        }
        Ok(())
    }

    fn output(
        &mut self,
        index: NodeIndex,
        number: usize,
        formula: &Formula,
        flow: &mut Flow,
        built: &mut Built,
        aggregates: &Aggregates,
    ) -> Result<()> {
        let port = &self.plan.graph[index].ports[number];
        let mut value = self.evaluate(flow, &formula.expr, &built.ports, aggregates)?;
        if self.plan.links_from(index, number).any(|link| link.unstored) {
            value = self.or_default(flow, port, value)?;
            built.unstored.insert(number, self.store(flow, &port.name, value)?);
            if self.plan.links_from(index, number).all(|link| link.unstored) {
                return Ok(());
            }
            value = built.unstored[&number].clone().into();
        }
        let value = self.job.scalars.convert(value, &formula.store, built.ports[number].ty)?;
        let value = self.or_default(flow, port, value)?;
        built.ports[number] = self.store(flow, &port.name, value)?;
        Ok(())
    }

    /// The columns of ports that group or rank rows. An output port among them is computed now.
    pub(super) fn key_ports(
        &mut self,
        index: NodeIndex,
        keys: &[usize],
        flow: &mut Flow,
        built: &Built,
    ) -> Result<Vec<Sql>> {
        let mut columns = Vec::new();
        for &key in keys {
            let port = &self.plan.graph[index].ports[key];
            let mut value = built.ports[key].clone();
            if let Some(formula) = port.formula.as_ref().filter(|_| port.output) {
                let stored = self.stored(flow, port, formula, &built.ports)?;
                let stored = self.or_default(flow, port, stored)?;
                value = self.store(flow, &port.name, stored)?;
            }
            columns.push(self.program.define(flow, &port.name, &value));
        }
        Ok(columns)
    }
}
