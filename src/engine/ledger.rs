//! The last, ordered stage of every batch: applies errors, runs the writes, and keeps count.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::batch::{Batch, DROPPED, Event, Fate, Slot};
use super::error_log::{Entry, write_exact};
use super::program::{Program, Step};
use super::session::Run;
use super::tables::Settled;
use crate::connect::{Rows, Written};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::ErrorLog;
use crate::value::Value;

/// The session's log takes no more dropped rows than this. The file of skipped rows has them all.
pub const MOST_LOGGED: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Lookup,
    Target,
}

/// The rows that one instance read or wrote.
#[derive(Clone, Debug)]
pub struct Count {
    pub instance: String,
    pub role: Role,
    pub rows: u64,
    pub rejected: u64,
    pub files: Vec<PathBuf>,
    /// The rows are in a table, and stay there if the session fails.
    pub committed: bool,
}

pub struct Ledger {
    run: Arc<Run>,
    /// By step.
    pub counts: Vec<Option<Count>>,
    pub row_errors: u64,
    /// The row errors, and the rows flagged for rejection.
    pub skipped: u64,
    pub cut: u64,
    pub first_error: Option<String>,
    pub warnings: Vec<String>,
    /// By instance, how many rows had fewer fields than their definition, and how many more.
    ragged: BTreeMap<(String, Ordering), u64>,
    pub failure: Option<Diagnostic>,
    /// Every skipped row with its cause, a line each.
    pub kept: Option<BufWriter<File>>,
    /// The entries of the row error log.
    pub logged: Option<BufWriter<File>>,
    pub log: Vec<String>,
    /// The failure is a source's Stop on errors, after which the rows so far are committed.
    pub reader_stopped: bool,
    errors: HashMap<String, u64>,
    /// The rows of this file or this pass before the present batch.
    position: u64,
    driver: usize,
}

impl Ledger {
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            run,
            counts: Vec::new(),
            row_errors: 0,
            skipped: 0,
            cut: 0,
            first_error: None,
            warnings: Vec::new(),
            ragged: BTreeMap::new(),
            failure: None,
            kept: None,
            logged: None,
            log: Vec::new(),
            reader_stopped: false,
            errors: HashMap::new(),
            position: 0,
            driver: 0,
        }
    }

    pub fn open(&mut self, steps: &[Step]) {
        let count = |step: &Step| {
            step.role.map(|role| Count {
                committed: false,
                instance: step.instance.clone(),
                role,
                rows: 0,
                rejected: 0,
                files: Vec::new(),
            })
        };
        self.counts = steps.iter().map(count).collect();
    }

    pub fn fail(&mut self, instance: &str, mut problem: Diagnostic) {
        problem.message = format!("{instance}: {}", problem.message);
        self.failure = Some(problem.of_instance(instance));
        self.run.failed.store(true, std::sync::atomic::Ordering::SeqCst);
    }

    /// Such rows are read as PowerCenter reads them, but they often mean that columns have shifted.
    pub fn ragged_warnings(&self) -> impl Iterator<Item = String> {
        self.ragged.iter().map(|((instance, side), rows)| match side {
            Ordering::Less => format!("{instance}: {rows} row(s) have too few fields, and the last columns are NULL"),
            _ => format!("{instance}: {rows} row(s) have too many fields, and the last ones are ignored"),
        })
    }

    pub fn wrote(&mut self, step: usize, written: Written) {
        self.warnings.extend(written.warnings);
        self.counts[step].iter_mut().for_each(|count| count.files.clone_from(&written.files));
        self.log.extend(written.log);
        let instance = self.counts[step].as_ref().map(|count| count.instance.clone()).unwrap_or_default();
        for (cause, row) in written.refused {
            let mut own =
                self.counts.iter_mut().flatten().filter(|it| it.role == Role::Target && it.instance == instance);
            own.find(|count| count.rows > 0)
                .into_iter()
                .for_each(|it| (it.rows, it.rejected) = (it.rows - 1, it.rejected + 1));
            (self.row_errors, self.skipped) = (self.row_errors + 1, self.skipped + 1);
            self.first_error.get_or_insert_with(|| format!("{instance}: {cause}"));
            let line = format!("{instance}\tat the end\t{cause}\t{row}\n");
            if let Err(problem) = keep(&mut self.kept, &self.run, line.as_bytes()) {
                return self.fail(&instance, problem);
            }
        }
    }

    /// Keeps a row that a table did not take. An error counts towards Stop on errors.
    pub fn refuse(&mut self, instance: &str, cause: &str, row: &str, is_error: bool) -> Result<()> {
        let cause = cause.replace(['\t', '\r', '\n'], " ");
        self.skipped += 1;
        keep(&mut self.kept, &self.run, format!("{instance}\tat the table\t{cause}\t{row}\n").as_bytes())?;
        if !is_error {
            return Ok(());
        }
        self.row_errors += 1;
        self.first_error.get_or_insert_with(|| format!("{instance}: {cause}"));
        self.too_many(instance, &cause).map_or(Ok(()), Err)
    }

    /// Puts such a row in the row error log. `source` is the step that supplied it, and its number there.
    pub fn log_refusal(
        &mut self,
        instance: &str,
        cause: &str,
        source: Option<(usize, u64)>,
        values: Vec<Value<'_>>,
    ) -> Result<()> {
        let Some(log) = &self.run.error_log else { return Ok(()) };
        let now = self.run.settings.clock();
        let entry = Entry {
            instance,
            role: Some(Role::Target),
            is_intended: false,
            cause: &cause.replace(['\r', '\n'], " "),
            values: Some(values),
            source: source.and_then(|it| self.counts[it.0].as_ref()).map_or("N/A", |it| &it.instance),
            partition: 0,
            row: source.map_or(0, |it| it.1),
            source_values: None,
            time: (now, self.run.settings.service.zoned(now).timestamp()),
        };
        keep(&mut self.logged, &self.run, entry.line(log).as_bytes())
    }

    /// Counts an error towards Stop on errors.
    fn too_many(&mut self, instance: &str, cause: &str) -> Option<Diagnostic> {
        let limit = Some(self.run.stop_on_errors).filter(|&limit| limit > 0)?;
        let errors = self.errors.entry(instance.into()).or_default();
        *errors += 1;
        let message = || format!("Stop on errors is {limit}, and error {errors} is: {cause}");
        (*errors >= limit).then(|| Diagnostic::new("too-many-errors", message()))
    }

    /// Everything from the first fatal row on is discarded, so the outcome is the same wherever blocks are cut.
    pub fn settle(&mut self, program: &Program, driver: usize, slots: &[Slot], rows: Rows<'_>, mut batch: Batch<'_>) {
        if driver != self.driver || rows.texts.as_ref().is_some_and(|texts| texts.opens_file) {
            (self.driver, self.position) = (driver, 0);
        }
        if let Some(warning) = rows.texts.as_ref().and_then(|texts| texts.warning.filter(|_| texts.opens_file)) {
            let warning = warning.replace("INSTANCE", &program.steps[driver].instance);
            self.warnings.extend((self.warnings.len() < 10).then_some(warning));
        }
        let instance = |step: usize| program.steps[step].instance.as_str();
        let mut until = rows.len as u32;
        let mut failure = rows.fatal.clone().map(|problem| (driver, problem));
        if let Some((index, problem)) = self.first_fatal(&batch.events, &program.steps) {
            batch.events.truncate(index + 1);
            until = batch.events[index].origin;
            failure = Some((batch.events[index].step, problem));
        }
        for (step, work) in batch.deferred.drain(..) {
            if let Err(problem) = work(&mut until) {
                batch.events.retain(|event| event.origin < until);
                failure = Some((step, problem));
            }
        }

        let read = batch.events.last().map_or(until, |event| until.max(event.origin + 1));
        let unread = batch.events.iter().filter(|event| event.step == driver).count() as u64;
        self.count(driver, u64::from(read) - unread, unread);
        for (step, written, rejected) in &batch.loads {
            self.count(*step, written.before(until).len() as u64, rejected.before(until).len() as u64);
        }
        self.cut += batch.cut.iter().filter(|&&origin| origin < until).count() as u64;
        for side in [Ordering::Less, Ordering::Greater] {
            if let count @ 1.. = rows.ragged.iter().filter(|it| it.0 < until && it.1 == side).count() {
                *self.ragged.entry((instance(driver).into(), side)).or_default() += count as u64;
            }
        }
        for event in &batch.events {
            let line = self.line(program, slots, &rows, event);
            let dropped = matches!(event.fate, Fate::Rejected(DROPPED)) && self.run.error_log.is_none();
            if (dropped || self.run.verbose) && self.log.len() < MOST_LOGGED {
                self.log.push(format!("Row dropped by {}", String::from_utf8_lossy(&line).trim_end()));
            }
            let entry = self.run.error_log.as_ref().map(|log| self.entry(log, program, &rows, &batch, event));
            let logged = entry.map_or(Ok(()), |entry| keep(&mut self.logged, &self.run, entry.as_bytes()));
            if let Err(problem) = logged.and(keep(&mut self.kept, &self.run, &line)) {
                failure = Some((event.step, problem));
            }
        }
        let settled = Settled {
            number: batch.number,
            driver,
            position: self.position,
            until,
            events: &batch.events,
            steps: &program.steps,
        };
        if let Err((instance, problem)) = program.tables.settle(&settled, self) {
            self.fail(&instance, problem);
        } else if let Some((step, mut problem)) = failure {
            self.reader_stopped = problem.code == "too-many-errors" && program.steps[step].role == Some(Role::Source);
            let row = self.position + u64::from(until) + 1;
            match &rows.texts {
                Some(texts) => problem.message += &format!(" (row {row} of {})", texts.file),
                None if rows.len == 0 && row > 1 => problem.message += &format!(" (after row {})", row - 1),
                None => {}
            }
            self.fail(instance(step), problem);
        }
        self.position += rows.len as u64;
        (self.run.environment.progress)(instance(driver), self.position);
    }

    fn count(&mut self, step: usize, rows: u64, rejected: u64) {
        if let Some(count) = &mut self.counts[step] {
            count.rows += rows;
            count.rejected += rejected;
        }
    }

    fn first_fatal(&mut self, events: &[Event], steps: &[Step]) -> Option<(usize, Diagnostic)> {
        events.iter().enumerate().find_map(|(index, event)| match &event.fate {
            Fate::Fatal(problem) => Some((index, (**problem).clone())),
            Fate::Skipped(cause) => Some(index).zip(self.too_many(&steps[event.step].instance, cause)),
            _ => None,
        })
    }

    /// The instance, the row's place, the cause, and the row itself, with tabs between.
    fn line(&mut self, program: &Program, slots: &[Slot], rows: &Rows<'_>, event: &Event) -> Vec<u8> {
        let instance = &program.steps[event.step].instance;
        let cause = event.fate.cause();
        if let Fate::Skipped(_) = event.fate {
            self.row_errors += 1;
            self.first_error.get_or_insert_with(|| format!("{instance}: {cause}"));
        }
        self.skipped += u64::from(!matches!(event.fate, Fate::Fatal(_)));
        let from = match &rows.texts {
            Some(texts) => texts.file.rsplit(['/', '\\']).next().unwrap_or_default(),
            None => &program.steps[self.driver].instance,
        };
        let row = self.position + u64::from(event.origin) + 1;
        let cause = cause.replace(['\t', '\r', '\n'], " ");
        let mut line = format!("{instance}\trow {row} of {from}\t{cause}\t").into_bytes();
        if let Some(texts) = &rows.texts {
            line.extend_from_slice((texts.row)(event.origin).as_bytes());
        } else {
            let named = slots.iter().map(|&slot| &program.slots[slot]).zip(&rows.columns);
            for (number, (name, column)) in named.filter(|(name, _)| !name.is_empty()).enumerate() {
                line.extend_from_slice(format!("{}{name}=", if number > 0 { "|" } else { "" }).as_bytes());
                write_exact(&mut line, column.at(event.origin));
            }
        }
        line.push(b'\n');
        line
    }

    fn entry(&self, log: &ErrorLog, program: &Program, rows: &Rows<'_>, batch: &Batch<'_>, event: &Event) -> String {
        let (step, now) = (&program.steps[event.step], batch.context.now);
        // A row that could not be read has no values but its text.
        let text = rows.texts.as_ref().filter(|_| event.step == self.driver).map(|texts| (texts.row)(event.origin));
        let values = || rows.columns.iter().map(|column| *column.at(event.origin)).collect();
        let entry = Entry {
            instance: &step.instance,
            role: step.role,
            is_intended: matches!(event.fate, Fate::Rejected(_)),
            cause: &event.fate.cause().replace(['\r', '\n'], " "),
            values: step
                .operator
                .row()
                .map(|slots| slots.iter().map(|&slot| *batch.columns[slot].at(event.row)).collect()),
            source: &program.steps[self.driver].instance,
            partition: batch.partition,
            row: self.position + u64::from(event.origin) + 1,
            source_values: Some(text.map_or_else(values, |text| vec![Value::String(text)])),
            time: (now, self.run.settings.service.zoned(now).timestamp()),
        };
        entry.line(log)
    }
}

fn keep(file: &mut Option<BufWriter<File>>, run: &Run, line: &[u8]) -> Result<()> {
    let file = match file {
        Some(file) => file,
        none => none.insert(BufWriter::new(run.staging.scratch()?)),
    };
    file.write_all(line).map_err(|error| Diagnostic::new("io", format!("cannot keep a skipped row: {error}")))
}
