//! A list of steps, and the passes that carry batches through it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bumpalo::Bump;

use super::batch::{Batch, Event, Fate, Flow, NULL, Slot, without};
use super::ledger::{Ledger, Role};
use super::order::Order;
use super::session::Run;
use super::tables::Tables;
use crate::connect::{Block, Reader, Rows, Written};
use crate::diagnostic::Result;
use crate::expr::{Column, Context, Expr, Op};

/// What a step does with rows.
pub trait Operator: Send + Sync {
    /// Drops the work that nothing after it needs, and marks what the rest needs.
    fn prune(&mut self, live: &mut Live);

    /// Takes at least one row. `None` passes none on.
    fn push<'a>(&'a self, _flow: Flow<'a>, _batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        None
    }

    /// For a step with several inputs.
    fn push_all<'a>(&'a self, inputs: &[Option<Flow<'a>>], batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        self.push(inputs[0]?, batch)
    }

    /// The slots of a row that it refuses, for the row error log.
    fn row(&self) -> Option<&[Slot]> {
        None
    }

    /// Called once, when no more rows can arrive.
    fn drain(&self) -> Result<Drained<'_>> {
        Ok(Drained::Nothing)
    }
}

pub enum Drained<'o> {
    Nothing,
    /// The rows that the step held back, and the slot of each of their columns.
    Rows(Box<dyn Reader + 'o>, Vec<Slot>),
    Written(Written),
    /// Work between passes, which tells the ledger itself how it went.
    Work(Box<dyn FnOnce(&mut Ledger) + 'o>),
}

/// The slots that some later step reads.
pub struct Live(Vec<bool>);

impl Live {
    pub fn has(&self, slot: Slot) -> bool {
        self.0[slot]
    }

    pub fn add(&mut self, slots: impl IntoIterator<Item = Slot>) {
        slots.into_iter().for_each(|slot| self.0[slot] = true);
    }

    pub fn add_reads(&mut self, expr: &Expr) {
        expr.walk(&mut |expr| {
            if let Op::Port(slot) = expr.op {
                self.0[slot] = true;
            }
        });
    }
}

pub struct Step {
    /// The instance that it is part of.
    pub instance: String,
    /// Set on the step that reads or writes for it.
    pub role: Option<Role>,
    /// Earlier steps.
    pub inputs: Vec<usize>,
    pub operator: Box<dyn Operator>,
}

pub struct Program {
    pub steps: Vec<Step>,
    /// The port that each slot was made for.
    pub slots: Vec<String>,
    pub tables: Tables,
    run: Arc<Run>,
    order: Order,
}

/// One step's rows on their way through the steps after it.
struct Pass<'p> {
    program: &'p Program,
    driver: usize,
    reader: &'p dyn Reader,
    slots: &'p [Slot],
    /// The number of the next batch, while there may be one.
    next: Mutex<Option<u64>>,
    failed: AtomicBool,
    workers: AtomicUsize,
    ledger: Mutex<&'p mut Ledger>,
}

/// Frees the other workers if this one panics.
struct Release<'o>(&'o Order);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.finish(u64::MAX - 1);
        }
    }
}

impl Program {
    pub fn new(mut steps: Vec<Step>, slots: Vec<String>, tables: Tables, run: Arc<Run>) -> Self {
        let mut live = Live(vec![false; slots.len()]);
        steps.iter_mut().rev().for_each(|step| step.operator.prune(&mut live));
        Self { steps, slots, tables, run, order: Order::default() }
    }

    /// Runs until the end or the first failure, which the ledger then holds.
    pub fn run(&self, ledger: &mut Ledger) {
        ledger.open(&self.steps);
        for (driver, step) in self.steps.iter().enumerate() {
            match self.run.environment.stop.check().and_then(|()| step.operator.drain()) {
                Ok(Drained::Nothing) => {}
                Ok(Drained::Work(work)) => work(ledger),
                Ok(Drained::Written(written)) => ledger.wrote(driver, written),
                Ok(Drained::Rows(reader, slots)) => {
                    let (next, failed) = (Mutex::new(Some(self.order.finished())), AtomicBool::new(false));
                    let ledger = Mutex::new(&mut *ledger);
                    Pass {
                        program: self,
                        driver,
                        reader: &*reader,
                        slots: &slots,
                        next,
                        failed,
                        workers: 1.into(),
                        ledger,
                    }
                    .run();
                }
                Err(problem) => ledger.fail(&step.instance, problem),
            }
            if ledger.failure.is_some() {
                return;
            }
        }
    }
}

impl Pass<'_> {
    fn run(&self) {
        std::thread::scope(|scope| {
            // Threads start as long as there are blocks for them, and leave when another session needs its share.
            let (cores, first) = (&self.program.run.environment.cores, self.program.order.finished());
            self.work(&mut |number| {
                if number > first && !self.program.run.stepwise && self.workers.load(Relaxed) < cores.share() {
                    self.workers.fetch_add(1, Relaxed);
                    let leave = |workers| (workers > cores.share()).then(|| workers - 1);
                    scope
                        .spawn(move || self.work(&mut |_| self.workers.fetch_update(Relaxed, Relaxed, leave).is_err()));
                }
                true
            });
        });
    }

    /// `stays` is told each block's number, and says whether to take another.
    fn work(&self, stays: &mut dyn FnMut(u64) -> bool) {
        let _release = Release(&self.program.order);
        let (mut block, mut arena) = (Block::default(), Bump::new());
        while let Some((number, result)) = self.fetch(&mut block) {
            let stays = stays(number);
            arena.reset();
            let context = Context { arena: &arena, now: self.program.run.settings.clock() };
            let rows = match result {
                Ok(()) => self.reader.decode(&mut block, &context),
                Err(problem) => Rows { fatal: Some(problem), ..Rows::default() },
            };
            self.carry(number, rows, context);
            if !stays {
                return;
            }
        }
    }

    fn fetch(&self, block: &mut Block) -> Option<(u64, Result<()>)> {
        let mut next = self.next.lock().unwrap();
        let number = next.take().filter(|_| !self.failed.load(Relaxed))?;
        match self.program.run.environment.stop.check().and_then(|()| self.reader.fetch(block)) {
            Ok(false) => None,
            Ok(true) => {
                *next = Some(number + 1);
                Some((number, Ok(())))
            }
            Err(problem) => Some((number, Err(problem))),
        }
    }

    fn carry<'a>(&'a self, number: u64, mut rows: Rows<'a>, context: Context<'a>) {
        let Program { steps, slots, order, .. } = self.program;
        let mut batch = Batch {
            number,
            partition: rows.texts.as_ref().map_or(0, |texts| texts.partition),
            order,
            context,
            step: self.driver,
            columns: vec![Column::NULL; slots.len()],
            events: Vec::new(),
            cut: std::mem::take(&mut rows.cut),
            deferred: Vec::new(),
            loads: Vec::new(),
            spare: Vec::new(),
        };
        batch.set(self.slots.iter().copied(), rows.columns.clone());
        batch.columns[NULL] = Column::NULL;
        let mut flow = Flow::all(rows.len, context.arena);
        if !rows.skipped.is_empty() {
            flow.rows = without(flow.rows, context.arena, rows.skipped.iter().map(|(row, _)| *row));
            let event = |(row, cause)| Event { origin: row, step: self.driver, row, fate: Fate::Skipped(cause) };
            batch.events.extend(rows.skipped.drain(..).map(event));
        }

        let mut flows = vec![None; steps.len()];
        flows[self.driver] = Some(flow).filter(|flow| !flow.rows.is_empty());
        let mut inputs = Vec::new();
        for (index, step) in steps.iter().enumerate().skip(self.driver + 1) {
            inputs.clear();
            inputs.extend(step.inputs.iter().map(|&input| flows[input]));
            if inputs.iter().any(Option::is_some) {
                batch.step = index;
                flows[index] = step.operator.push_all(&inputs, &mut batch).filter(|flow| !flow.rows.is_empty());
            }
        }

        batch.events.sort_by_key(|event| (event.origin, event.step, event.row));
        order.wait_until_first(number);
        let mut ledger = self.ledger.lock().unwrap();
        if ledger.failure.is_none() {
            ledger.settle(self.program, self.driver, self.slots, rows, batch);
            self.failed.store(ledger.failure.is_some(), Relaxed);
        }
        drop(ledger);
        order.finish(number);
    }
}
