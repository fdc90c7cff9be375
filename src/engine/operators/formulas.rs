//! Computes ports a column at a time.

use crate::engine::batch::{Batch, Fate, Flow, NULL, Slot};
use crate::engine::builder::{Builder, Stream};
use crate::engine::columns::Evaluator;
use crate::engine::lower::is_fallible;
use crate::engine::program::{Live, Operator};
use crate::expr::{Column, Expr, Op, RowError, shortened};

/// One port's value.
#[derive(Clone)]
pub struct Assign {
    pub port: String,
    pub slot: Slot,
    pub value: Expr,
    pub cut: Option<usize>,
    /// Takes the place of an error.
    pub default: Option<Expr>,
    /// An error fails the session.
    pub fatal: bool,
    /// If it can fail it is evaluated, needed or not, because it decides whether its row goes on.
    pub checked: bool,
    /// It must see rows one at a time.
    pub ordered: bool,
}

impl Assign {
    pub fn new(port: &str, value: Expr) -> Self {
        Self {
            port: port.into(),
            slot: NULL,
            value,
            cut: None,
            default: None,
            fatal: false,
            checked: true,
            ordered: false,
        }
    }

    pub fn is_needed(&self, live: &Live) -> bool {
        live.has(self.slot) || self.checked && is_fallible(&self.value)
    }

    pub fn fate(&self, error: RowError) -> Fate {
        Fate::of(RowError { fatal: error.fatal || self.fatal, ..error }, &self.port)
    }
}

struct Formulas(Vec<Assign>);

impl Builder<'_> {
    /// Gives `assign` a slot and adds it to `assigns`. One that only copies a slot shares it.
    pub fn plan_assign(&mut self, assign: Assign, assigns: &mut Vec<Assign>) -> Slot {
        if let (Op::Port(slot), None) = (&assign.value.op, assign.cut) {
            return *slot;
        }
        let slot = self.slot(&assign.port);
        assigns.push(Assign { slot, ..assign });
        slot
    }

    /// Evaluates `assigns` in order. One that reads its own slot or a later one reads the previous row's value.
    pub fn compute(&mut self, mut stream: Stream, mut assigns: Vec<Assign>) -> Stream {
        let recurrent = super::recurrence::span(&assigns);
        let after = assigns.split_off(recurrent.end);
        let recurrent = assigns.split_off(recurrent.start);
        if !assigns.is_empty() {
            stream = self.formulas(stream, assigns);
        }
        if !recurrent.is_empty() {
            stream = self.recurrence(stream, recurrent);
        }
        if after.is_empty() { stream } else { self.formulas(stream, after) }
    }

    fn formulas(&mut self, stream: Stream, assigns: Vec<Assign>) -> Stream {
        let assigns = self.share_repeats(assigns);
        self.then(stream, Formulas(assigns))
    }

    /// Evaluates one expression that is already lowered.
    pub fn compute_one(&mut self, stream: Stream, name: &str, value: Expr) -> (Stream, Slot) {
        let mut assigns = Vec::new();
        let slot = self.plan_assign(Assign::new(name, value), &mut assigns);
        (self.compute(stream, assigns), slot)
    }
}

impl Operator for Formulas {
    fn prune(&mut self, live: &mut Live) {
        self.0.reverse();
        self.0.retain(|assign| {
            let needed = assign.is_needed(live);
            if needed {
                [&assign.value].into_iter().chain(&assign.default).for_each(|expr| live.add_reads(expr));
            }
            needed
        });
        self.0.reverse();
    }

    fn push<'a>(&'a self, mut flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        for assign in &self.0 {
            let (column, errors) = evaluate(assign, &flow, batch);
            flow = batch.drop_rows(flow, errors.into_iter().map(|(row, error)| (row, assign.fate(*error))).collect());
            batch.columns[assign.slot] = column;
            if let Some(limit) = assign.cut
                && flow.rows.iter().any(|&row| shortened(column.at(row), limit).is_some())
            {
                let mut origins = std::mem::take(&mut batch.cut);
                batch.fill(assign.slot, &flow, |row| {
                    shortened(column.at(row), limit)
                        .inspect(|_| origins.push(flow.origin(row)))
                        .unwrap_or(*column.at(row))
                });
                batch.cut = origins;
            }
        }
        Some(flow)
    }
}

/// The column, and the errors that its default did not replace, in row order.
fn evaluate<'a>(assign: &'a Assign, flow: &Flow<'a>, batch: &mut Batch<'a>) -> (Column<'a>, Vec<(u32, Box<RowError>)>) {
    let arena = batch.arena();
    let Some(default) = &assign.default else {
        let mut evaluator = Evaluator::new(batch, flow.len);
        return (evaluator.column(&assign.value, &mut { flow.rows }), evaluator.errors);
    };
    let cells = batch.cells(flow.len);
    let mut evaluator = Evaluator::new(batch, flow.len);
    evaluator.write(&assign.value, &mut { flow.rows }, cells);
    let replaced: Vec<u32> = evaluator.errors.extract_if(.., |(_, error)| !error.fatal).map(|(row, _)| row).collect();
    evaluator.write(default, &mut &*arena.alloc_slice_copy(&replaced), cells);
    evaluator.errors.sort_by_key(|(row, _)| *row);
    (Column::new(cells), evaluator.errors)
}
