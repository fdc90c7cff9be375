//! Variable ports that no window can give, taken a row at a time: a recursive query for dbt, and Python for Spark.

use super::formulas::Aggregates;
use super::variables::{Variable, initial, reads};
use super::{Built, Lowering};
use crate::diagnostic::Result;
use crate::expr::{Expr, Op};
use crate::translate::relational::{Body, Column, Flow, Recurrence, Recurring, columns_in};
use crate::translate::scalar::{self, Given, Lowered, Size, Sql};
use crate::translate::{Platform, python, refuse};
use crate::value::Type;

impl Lowering<'_, '_> {
    /// Makes a port of each largest part that reads no port of `span`, and cannot fail.
    fn hoist(&mut self, expr: &Expr, span: &[Variable], flow: &mut Flow, ports: &mut Vec<Sql>) -> Result<Expr> {
        let recurs = reads(expr).iter().any(|&read| span.iter().any(|it| it.0 == read));
        if let Op::Running(_) | Op::Lead(_) = expr.op {
            return refuse("a function of other rows among variable ports that recur");
        } else if !recurs && !matches!(expr.op, Op::Literal(_)) && !expr.any(&|it| matches!(it.op, Op::Running(_))) {
            let value = self.evaluate(flow, expr, ports, &Aggregates::new())?;
            if value.aborts.is_none() && (value.fails.is_none() || self.platform == Platform::Spark) {
                let mut port = |name, sql: &Sql| {
                    ports.push(self.program.define(flow, name, &sql.value()));
                    Expr { ty: sql.ty, op: Op::Port(ports.len() - 1), arguments: Vec::new() }
                };
                let read = Expr { ty: expr.ty, ..port("given", &value.sql) };
                let Some(fails) = &value.fails else { return Ok(read) };
                let error = crate::expr::compile("ERROR('a row error')", &Nothing, &self.plan.language)?;
                return Ok(Expr { ty: expr.ty, op: Op::If, arguments: vec![port("given_fails", fails), error, read] });
            }
        }
        let arguments = expr.arguments.iter().map(|it| self.hoist(it, span, flow, ports)).collect::<Result<_>>()?;
        Ok(Expr { ty: expr.ty, op: expr.op.clone(), arguments })
    }

    pub(super) fn recurrence(&mut self, span: &[Variable], flow: &mut Flow, built: &mut Built) -> Result<()> {
        let (platform, mut ports, mut formulas) = (self.platform, built.ports.clone(), Vec::new());
        for &(number, _, formula) in span {
            let (ty, mut expr) = (ports[number].ty, self.hoist(&formula.expr, span, flow, &mut ports)?);
            if ty == Type::Decimal {
                return refuse("a Decimal variable port that recurs, in high precision,");
            }
            expr = formula.store.call.iter().fold(expr, |expr, call| Expr::call(ty, call.clone(), vec![expr]));
            formulas.push(formula.store.cut.into_iter().fold(expr, Expr::cut));
        }
        let order = flow.order.clone();
        let position = self.program.number(flow, "place", &[], &order);
        let (step, mut now, mut recurring) = (self.program.steps.len(), Vec::new(), Vec::new());
        for &(number, port, _) in span {
            let ty = ports[number].ty;
            let size = if ty == Type::String {
                Size::whole(port.ty.precision)
            } else {
                scalar::size_of_type(ty, Size::default())
            };
            let like = Sql::atom("", ty).sized(size);
            let (previous, own) = (
                self.program.column(&format!("previous_{}", port.name), &like, step),
                self.program.column(&port.name, &like, step),
            );
            ports[number] = previous.1;
            now.push((own, previous.0));
        }
        let mut read = Vec::new();
        for ((&(number, ..), expr), ((column, own), previous)) in span.iter().zip(&formulas).zip(now) {
            let (ty, mut fails) = (own.ty, None);
            let (initial, formula) = if platform == Platform::Spark {
                let mut port =
                    |it: &Expr| Ok(if let Op::Port(port) = it.op { Some(ports[port].text.clone()) } else { None });
                let text = python::expression(expr, &mut port)?;
                (python::literal(initial(ty))?, if ty == Type::Double { format!("pc.to_double({text})") } else { text })
            } else {
                let value = scalar::lower(&mut Given(&mut self.job.scalars, &ports), expr)?;
                if value.aborts.is_some() {
                    return refuse("ABORT among variable ports that recur");
                }
                fails = value.fails.map(|it| it.test().text);
                (platform.literal(initial(ty), ty).expect("a plain value").text, value.sql.value().text)
            };
            read.extend([&formula].into_iter().chain(&fails).flat_map(|text| columns_in(text)));
            recurring.push(Recurring {
                column,
                previous,
                type_name: platform.type_name(ty, Size::default()),
                initial,
                formula,
                fails,
            });
            (ports[number], built.ports[number]) = (own.clone(), own);
        }
        let (failed, fails) = self.program.column("failed", &Sql::truth(false), step);
        read.retain(|column| recurring.iter().all(|it| it.column != *column && it.previous != *column));
        let position = Column::of(&position).expect("a column");
        flow.step = self.program.add(
            &self.instance,
            Body::Recurrence(Recurrence { input: flow.step, position, ports: recurring, failed, reads: read }),
        );
        self.program.steps[step].remark =
            Some("A true recurrence: each row needs the one before it, so they are taken one at a time.".into());
        flow.close();
        self.settle(flow, Lowered { fails: Some(fails), ..Sql::null(Type::Null).into() }).map(drop)
    }
}

struct Nothing;

impl crate::expr::Scope for Nothing {}
