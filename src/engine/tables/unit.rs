//! A target connection group: the targets of one pipeline that share a connection, and so a transaction.
//! It decides where transactions end.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::buffer::{Buffer, Entry, Result, WRITER};
use super::{Connected, Settled};
use crate::engine::batch::Fate;
use crate::engine::ledger::{Ledger, MOST_LOGGED};
use crate::engine::operators::Boundaries;
use crate::engine::session::Run;
use crate::plan::{Commit, CommitType, TableDefinition};

const RULE: &str = "===================================================";

/// One target's rows of one batch, each with its origin and its transaction.
pub struct Arrival {
    pub bytes: Vec<u8>,
    pub entries: Vec<(u32, i64, Entry)>,
}

pub struct Unit {
    pub connected: Arc<Connected>,
    pub boundaries: Option<Arc<Boundaries>>,
    pub arrivals: Vec<Arrival>,
    commit: Commit,
    run: Arc<Run>,
    pub buffer: Buffer,
    /// The pass and the number of the transaction, once it has rows.
    open: Option<(usize, i64)>,
    /// For Rollback Transactions on Errors: the transactions that had one.
    spoiled: BTreeSet<i64>,
    loading: bool,
}

impl Unit {
    pub fn new(connected: Arc<Connected>, boundaries: Option<Arc<Boundaries>>, commit: &Commit, run: Arc<Run>) -> Self {
        boundaries.iter().for_each(|boundaries| boundaries.watch());
        let kind = if boundaries.is_some() { CommitType::UserDefined } else { commit.kind };
        let on_end_of_file = commit.on_end_of_file || kind == CommitType::Target;
        Self {
            connected,
            boundaries,
            arrivals: Vec::new(),
            commit: Commit { kind, on_end_of_file, interval: commit.interval.max(1), ..commit.clone() },
            buffer: Buffer::new(run.clone(), commit.rollback_on_errors),
            run,
            open: None,
            spoiled: BTreeSet::new(),
            loading: false,
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableDefinition> {
        self.buffer.tables()
    }

    pub fn begin(&mut self, ledger: &mut Ledger) -> Result {
        self.buffer.begin(&self.connected, ledger).map(|()| self.loading = true)
    }

    /// Takes a batch's rows in the order of their origins, and ends the transactions that end among them.
    pub fn settle(&mut self, batch: &Settled<'_>, ledger: &mut Ledger) -> Result {
        if !self.loading {
            return Ok(());
        }
        let (boundaries, interval) = (self.boundaries.clone(), self.commit.interval);
        let by_source = |origin: u32| ((batch.position + u64::from(origin)) / interval) as i64;
        if let Some(boundaries) = boundaries.as_ref().filter(|_| self.commit.rollback_on_errors) {
            let errors = batch.events.iter().filter(|event| matches!(event.fate, Fate::Skipped(_)));
            let errors = errors.filter(|event| boundaries.precedes(event.step, batch.steps));
            self.spoiled.extend(errors.filter_map(|event| boundaries.transaction_of(batch.number, event.origin)));
        }
        let (blocks, entries): (Vec<_>, Vec<_>) = self.arrivals.drain(..).map(|it| (it.bytes, it.entries)).unzip();
        let mut rows: Vec<_> = entries
            .into_iter()
            .zip(&blocks)
            .flat_map(|(entries, bytes)| entries.into_iter().map(move |it| (it, bytes)))
            .collect();
        rows.sort_by_key(|((origin, transaction, _), _)| (*origin, *transaction));
        let mut rows = rows.into_iter().take_while(|((origin, ..), _)| *origin < batch.until).peekable();
        let mut due = false;
        while let Some(((origin, transaction, mut entry), bytes)) = rows.next() {
            let transaction = if self.commit.kind == CommitType::Source { by_source(origin) } else { transaction };
            if self
                .open
                .is_some_and(|(pass, open)| open != transaction && (pass == batch.driver || boundaries.is_some()))
            {
                self.boundary(ledger)?;
            }
            self.open = Some((batch.driver, transaction));
            entry.source = (batch.driver, batch.position + u64::from(origin) + 1);
            let taken = self.buffer.push(entry, bytes);
            due |= self.commit.kind == CommitType::Target && taken >= interval;
            // What one source row gives several targets stays together.
            if rows.peek().is_none_or(|((next, ..), _)| *next != origin) {
                if std::mem::take(&mut due) {
                    self.boundary(ledger)?;
                } else if self.buffer.is_full() {
                    self.flush(ledger)?;
                }
            }
        }
        let ended = match (&boundaries, self.open) {
            (Some(boundaries), Some((_, open))) => {
                boundaries.ended_before(batch.number, batch.until).is_some_and(|count| count > open)
            }
            (None, Some((pass, open))) => {
                self.commit.kind == CommitType::Source && pass == batch.driver && by_source(batch.until) > open
            }
            _ => false,
        };
        if ended { self.boundary(ledger) } else { Ok(()) }
    }

    pub fn flush(&mut self, ledger: &mut Ledger) -> Result {
        let has_errors = self.buffer.flush(&self.connected, ledger)?;
        self.spoiled.extend(self.open.filter(|_| has_errors && self.commit.rollback_on_errors).map(|(_, open)| open));
        Ok(())
    }

    fn stamp(&self) -> String {
        self.run.settings.clock().format("%a %b %d %H:%M:%S %Y").to_string()
    }

    fn summary(&self) -> String {
        self.buffer
            .targets
            .iter()
            .map(|it| it.tally.lines(&it.target.table.name, &it.instance))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Ends the open transaction as its boundary says.
    fn boundary(&mut self, ledger: &mut Ledger) -> Result {
        let committed =
            self.boundaries.as_ref().zip(self.open).and_then(|(boundaries, (_, open))| boundaries.committed(open));
        let heading = match (committed, self.commit.kind) {
            (Some(false), _) => {
                return self.end(
                    false,
                    "WRT_8326 User-defined rollback processed\nWRT_8331 Rollback statistics\nWRT_8162",
                    ledger,
                );
            }
            (_, CommitType::UserDefined) => "WRT_8317\nUSER-DEFINED COMMIT POINT",
            (_, CommitType::Source) => "WRT_8160\nSOURCE BASED COMMIT POINT",
            (_, CommitType::Target) => "WRT_8161\nTARGET BASED COMMIT POINT",
        };
        self.end(true, heading, ledger)
    }

    fn end(&mut self, commit: bool, mut heading: &str, ledger: &mut Ledger) -> Result {
        self.flush(ledger)?;
        let spoiled = self.open.take().is_some_and(|(_, open)| self.spoiled.remove(&open)) && commit;
        let mut database = self.connected.database.lock().unwrap();
        if commit && !spoiled { database.commit() } else { database.rollback() }
            .map_err(|problem| self.buffer.targets[0].failure(problem))?;
        drop(database);
        self.buffer.targets.iter_mut().for_each(|it| it.taken = 0);
        let counts = if commit && !spoiled {
            self.buffer.targets.iter_mut().for_each(|it| it.tally.commit());
            self.summary()
        } else {
            self.buffer
                .targets
                .iter_mut()
                .map(|it| it.tally.rollback(&it.target.table.name))
                .collect::<Vec<_>>()
                .join("\n")
        };
        if spoiled {
            heading = "Rollback Transactions on Errors: the transaction had an error and is rolled back";
            self.buffer.reject_journal(ledger)?;
        }
        self.buffer.journal = None;
        if ledger.log.len() < MOST_LOGGED {
            ledger.log.push(format!("{WRITER} {heading} {}\n{RULE}\n{counts}", self.stamp()));
        }
        Ok(())
    }

    /// Ends a load that has not failed.
    pub fn finish(&mut self, ledger: &mut Ledger) -> Result {
        if self
            .boundaries
            .as_ref()
            .zip(self.open)
            .is_some_and(|(boundaries, (_, open))| boundaries.committed(open).is_some())
        {
            self.boundary(ledger)?;
        }
        let stamp = self.stamp();
        ledger.log.extend(
            self.tables().map(|table| format!("{WRITER} WRT_8168 End loading table [{}] at: {stamp}", table.name)),
        );
        if self.commit.on_end_of_file {
            self.end(true, "WRT_8143\nCommit at end of Load Order Group", ledger)?;
        } else {
            let line = |table: &TableDefinition| {
                format!("WRT_8325 Final rollback executed for the target [{}] at end of load", table.name)
            };
            self.end(false, &self.tables().map(line).collect::<Vec<_>>().join("\n"), ledger)?;
        }
        ledger.log.push(format!(
            "{WRITER} WRT_8035 Load complete time: {stamp}\n\nLOAD SUMMARY\n============\n\n{}\n",
            self.summary()
        ));
        self.count(ledger)
    }

    /// Ends a load that a failure has cut short. After a reader's errors the rows so far are committed.
    pub fn abandon(&mut self, ledger: &mut Ledger) {
        if !self.loading || ledger.reader_stopped && self.finish(ledger).is_ok() {
            return;
        }
        self.buffer.entries.clear();
        ledger.log.extend(self.buffer.targets.iter_mut().map(|it| it.tally.rollback(&it.target.table.name)));
        _ = self.count(ledger);
    }

    fn count(&mut self, ledger: &mut Ledger) -> Result {
        self.loading = false;
        for it in &mut self.buffer.targets {
            let rejected = it.rejects.finish(&self.run.staging).map_err(|problem| it.failure(problem))?;
            let count = ledger.counts[it.step].as_mut().expect("a target's step");
            (count.rows, count.rejected) = it.tally.totals();
            count.committed = true;
            count.files.extend(rejected.then(|| it.rejects.path.clone()));
        }
        Ok(())
    }
}
