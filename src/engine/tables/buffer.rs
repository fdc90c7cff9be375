//! The rows that wait for one connection's tables, and what becomes of those that a table refuses.
//!
//! They are written at points that depend only on the rows.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use super::tally::Tally;
use super::{Connected, Failure};
use crate::connect::database::{Action, TableWriter, spell};
use crate::connect::{RejectFile, record};
use crate::diagnostic::Diagnostic;
use crate::engine::ledger::Ledger;
use crate::engine::session::Run;
use crate::expr::Column;
use crate::plan::{TableDefinition, TableTarget};
use crate::value::Value;

pub type Result<T = ()> = std::result::Result<T, Failure>;

const BUFFER_BYTES: usize = 2 << 20;
pub const WRITER: &str = "WRITER_1_*_1>";

pub enum Order {
    Apply(Action),
    /// A writer's error that needs no database to find.
    Refused(Box<str>),
    /// Flagged DD_REJECT.
    Flagged,
}

pub struct Entry {
    pub target: usize,
    pub row_type: u8,
    pub order: Order,
    pub bytes: Range<usize>,
    /// The step that supplied it, and its number there.
    pub source: (usize, u64),
}

pub struct Loaded {
    pub instance: String,
    pub step: usize,
    pub target: TableTarget,
    /// The first of the targets that write its table, whose rows keep their order.
    lane: usize,
    writer: Option<TableWriter>,
    pub rejects: RejectFile,
    pub tally: Tally,
    /// Since the last commit.
    pub taken: u64,
}

pub struct Buffer {
    run: Arc<Run>,
    pub targets: Vec<Loaded>,
    bytes: Vec<u8>,
    pub entries: Vec<Entry>,
    keeps_journal: bool,
    /// For Rollback Transactions on Errors: the open transaction's applied rows.
    pub journal: Option<BufWriter<File>>,
}

fn values(mut row: &[u8]) -> Vec<Value<'_>> {
    std::iter::from_fn(|| (!row.is_empty()).then(|| record::decode(&mut row))).collect()
}

impl Loaded {
    pub fn failure(&self, problem: Diagnostic) -> Failure {
        (self.instance.clone(), problem)
    }

    /// `cause` is `None` for a row that the ledger already has.
    fn reject(
        &mut self,
        indicator: u8,
        row: &[u8],
        cause: Option<(&str, bool)>,
        source: Option<(usize, u64)>,
        run: &Run,
        ledger: &mut Ledger,
    ) -> Result {
        let values = values(row);
        self.tally.reject(if indicator > 3 { indicator - 4 } else { indicator });
        let columns: Vec<_> = values.iter().map(Column::constant).collect();
        self.rejects.write(&run.staging, indicator.into(), &columns, 0).map_err(|problem| self.failure(problem))?;
        let Some((cause, is_error)) = cause else { return Ok(()) };
        let mut text = Vec::new();
        for (number, (column, value)) in self.target.table.columns.iter().zip(&values).enumerate() {
            text.extend_from_slice(format!("{}{}=", if number > 0 { "|" } else { "" }, column.name).as_bytes());
            spell(&mut text, value);
        }
        ledger.log_refusal(&self.instance, cause, source, values.clone()).map_err(|problem| self.failure(problem))?;
        ledger
            .refuse(&self.instance, cause, &String::from_utf8_lossy(&text), is_error)
            .map_err(|problem| self.failure(problem))
    }
}

impl Buffer {
    pub fn new(run: Arc<Run>, keeps_journal: bool) -> Self {
        Self { run, targets: Vec::new(), bytes: Vec::new(), entries: Vec::new(), keeps_journal, journal: None }
    }

    pub fn add(&mut self, instance: &str, step: usize, target: &TableTarget, rejects: RejectFile) {
        let lane = self.tables().take_while(|table| !table.name.eq_ignore_ascii_case(&target.table.name)).count();
        let (instance, target) = (instance.into(), target.clone());
        self.targets.push(Loaded {
            instance,
            step,
            target,
            lane,
            writer: None,
            rejects,
            tally: Tally::default(),
            taken: 0,
        });
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableDefinition> {
        self.targets.iter().map(|it| &it.target.table)
    }

    pub fn create(&self, connected: &Connected) -> Result {
        let mut database = connected.database.lock().unwrap();
        self.targets.iter().try_for_each(|it| database.create(&it.target.table).map_err(|problem| it.failure(problem)))
    }

    pub fn begin(&mut self, connected: &Connected, ledger: &mut Ledger) -> Result {
        let mut database = connected.database.lock().unwrap();
        for it in &mut self.targets {
            it.writer = Some(TableWriter::new(&mut database, &it.target).map_err(|problem| it.failure(problem))?);
        }
        // Children first.
        let mut truncated: Vec<_> = self.targets.iter().rev().filter(|it| it.target.truncate).collect();
        truncated.sort_by_key(|it| std::cmp::Reverse(it.target.depth));
        for it in truncated {
            database.truncate(&it.target.table).map_err(|problem| it.failure(problem))?;
            ledger.log.push(format!("{WRITER} Truncated the target table [{}]", it.target.table.name));
        }
        Ok(())
    }

    /// Takes a row from `block`, and gives how many its target has taken since the last commit.
    pub fn push(&mut self, mut entry: Entry, block: &[u8]) -> u64 {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&block[entry.bytes]);
        entry.bytes = start..self.bytes.len();
        let taken = &mut self.targets[entry.target].taken;
        self.entries.push(entry);
        *taken += 1;
        *taken
    }

    /// An uncached Lookup shares the connection, and must not see rows before they commit.
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BUFFER_BYTES && !self.run.stepwise
    }

    /// Writes the rows that wait, and says whether any was refused.
    pub fn flush(&mut self, connected: &Connected, ledger: &mut Ledger) -> Result<bool> {
        let mut has_errors = false;
        let Self { targets, entries, bytes, run, journal, .. } = self;
        let mut entries = std::mem::take(entries);
        entries.sort_by_key(|entry| (targets[targets[entry.target].lane].target.depth, targets[entry.target].lane));
        let alike = |a: &Entry, b: &Entry| {
            a.target == b.target && matches!((&a.order, &b.order), (Order::Apply(a), Order::Apply(b)) if a == b)
        };
        for together in entries.chunk_by(alike) {
            let it = &mut targets[together[0].target];
            let rows: Vec<&[u8]> = together.iter().map(|entry| &bytes[entry.bytes.clone()]).collect();
            let outcomes = match &together[0].order {
                Order::Apply(action) => {
                    let (writer, mut database) =
                        (it.writer.as_ref().expect("made when the group began"), connected.database.lock().unwrap());
                    writer
                        .write(&mut database, *action, it.target.insert, &rows)
                        .map_err(|problem| it.failure(problem))?
                }
                Order::Refused(cause) => vec![Err(cause.to_string())],
                Order::Flagged => {
                    it.reject(together[0].row_type, rows[0], None, None, run, ledger)?;
                    continue;
                }
            };
            for ((entry, row), outcome) in together.iter().zip(rows).zip(outcomes) {
                match outcome {
                    Ok(affected) => it.tally.apply(entry.row_type, affected),
                    Err(cause) => {
                        has_errors = true;
                        it.reject(entry.row_type, row, Some((&cause, true)), Some(entry.source), run, ledger)?;
                        continue;
                    }
                }
                if self.keeps_journal {
                    let file = match &mut *journal {
                        Some(file) => file,
                        none => {
                            none.insert(BufWriter::new(run.staging.scratch().map_err(|problem| it.failure(problem))?))
                        }
                    };
                    let head = [entry.target, entry.row_type.into(), row.len()].map(|it| (it as u32).to_le_bytes());
                    file.write_all(head.as_flattened())
                        .and_then(|()| file.write_all(row))
                        .map_err(|error| it.failure(unkept(error)))?;
                }
            }
        }
        bytes.clear();
        Ok(has_errors)
    }

    /// Sends the rows of a transaction that had an error to the reject files.
    pub fn reject_journal(&mut self, ledger: &mut Ledger) -> Result {
        let Some(journal) = self.journal.take() else { return Ok(()) };
        let instance = self.targets[0].instance.clone();
        let io = |error| (instance.clone(), unkept(error));
        let mut file = BufReader::new(journal.into_inner().map_err(|error| io(error.into_error()))?);
        file.rewind().map_err(io)?;
        while !file.fill_buf().map_err(io)?.is_empty() {
            let mut head = [[0; 4]; 3];
            file.read_exact(head.as_flattened_mut()).map_err(io)?;
            let [target, row_type, length] = head.map(|it| u32::from_le_bytes(it) as usize);
            let mut row = vec![0; length];
            file.read_exact(&mut row).map_err(io)?;
            self.targets[target].reject(
                row_type as u8 + 4,
                &row,
                Some(("rolled back for another row's error", false)),
                None,
                &self.run,
                ledger,
            )?;
        }
        Ok(())
    }
}

fn unkept(error: std::io::Error) -> Diagnostic {
    Diagnostic::new("io", format!("cannot keep a transaction's rows: {error}"))
}
