//! Past and present runs. A run holds a lock for as long as it lives, so one that was killed is known by its absence.

use std::fs::File;
use std::path::PathBuf;

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::diagnostic::{Diagnostic, Result};
use crate::value::Date;

/// Older runs of a workflow are forgotten.
const KEPT: u32 = 1000;

/// The number is the value of `$task.Status`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    NotStarted = 0,
    Succeeded,
    Disabled,
    Failed,
    Stopped,
    Aborted,
    Running,
    /// Its process died.
    Terminated,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    pub id: i64,
    pub folder: String,
    pub name: String,
    pub instance: String,
    pub status: Status,
    /// It ended with no task failed, so there is nothing to resume.
    pub complete: bool,
    pub started: Date,
    pub ended: Option<Date>,
    pub error: Option<String>,
    pub log: Option<PathBuf>,
    /// The parameter file that it was started with, in place of its own.
    pub parameter_file: Option<PathBuf>,
    /// The parameters and places that options and settings gave values. A value may be a secret, so none is kept.
    pub given: Vec<String>,
    /// The task that it started at, if not Start, and whether only that one was to run.
    pub start_at: Vec<String>,
    pub alone: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    pub kind: String,
    pub status: Status,
    pub started: Option<Date>,
    pub ended: Option<Date>,
    pub error: Option<String>,
    /// A Decision's.
    pub condition: Option<bool>,
    pub session: Option<SessionRecord>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionRecord {
    pub mapping: String,
    pub log: Option<PathBuf>,
    /// Each instance, its rows, and its rejected rows.
    pub sources: Vec<(String, u64, u64)>,
    pub targets: Vec<(String, u64, u64)>,
    /// The rows that stay in tables even if it failed.
    pub committed: u64,
    pub row_errors: u64,
    pub first_error: Option<String>,
}

impl SessionRecord {
    /// Source rows read and failed, target rows written and failed, and transformation errors.
    pub fn counts(&self) -> [u64; 5] {
        let total = |all: &[(String, u64, u64)]| all.iter().fold((0, 0), |sum, it| (sum.0 + it.1, sum.1 + it.2));
        let (sources, targets) = (total(&self.sources), total(&self.targets));
        [sources.0, sources.1, targets.0, targets.1, self.row_errors]
    }
}

/// Which runs are meant. `None` matches any.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunFilter<'f> {
    pub folder: Option<&'f str>,
    pub name: Option<&'f str>,
    pub instance: Option<&'f str>,
    pub id: Option<i64>,
}

/// Held by a run until it ends.
pub struct Alive(PathBuf, #[expect(dead_code, reason = "held for its lock")] File);

impl Drop for Alive {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn parsed<T: DeserializeOwned>(text: &str) -> rusqlite::Result<T> {
    serde_json::from_str(text).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

impl Store {
    fn lock_path(&self, run: i64) -> PathBuf {
        self.directory.join("runs").join(run.to_string())
    }

    fn is_alive(&self, run: i64) -> bool {
        File::open(self.lock_path(run)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    fn select(
        &self,
        connection: &Connection,
        filter: RunFilter<'_>,
        running: bool,
        most: u32,
    ) -> rusqlite::Result<Vec<RunRecord>> {
        let query = "SELECT record FROM runs WHERE folder = coalesce(?, folder) AND name = coalesce(?, name)
            AND instance = coalesce(?, instance) AND id = coalesce(?, id) AND (status = 'Running' OR NOT ?)
            ORDER BY id DESC LIMIT ?";
        let mut statement = connection.prepare_cached(query)?;
        let arguments = params![filter.folder, filter.name, filter.instance, filter.id, running, most];
        statement.query_map(arguments, |row| parsed(&row.get::<_, String>(0)?))?.collect()
    }

    /// The latest first.
    pub fn runs(&self, filter: RunFilter<'_>, most: u32) -> Result<Vec<RunRecord>> {
        let mut runs = self.read(|connection| self.select(connection, filter, false, most))?;
        for run in runs.iter_mut().filter(|run| run.status == Status::Running && !self.is_alive(run.id)) {
            // It may have ended between the two looks.
            let again =
                self.read(|connection| self.select(connection, RunFilter { id: Some(run.id), ..filter }, false, 1))?;
            again.into_iter().for_each(|latest| *run = latest);
            run.status = if run.status == Status::Running { Status::Terminated } else { run.status };
        }
        Ok(runs)
    }

    /// Starts `run`, or takes it up again if it has an id. If a run that `rivals` matches is alive, gives its id.
    pub fn begin(&self, run: &mut RunRecord, rivals: Option<RunFilter<'_>>) -> Result<std::result::Result<Alive, i64>> {
        self.write(|transaction| {
            let running = rivals.map(|rivals| self.select(transaction, rivals, true, u32::MAX)).transpose()?;
            if let Some(rival) = running.iter().flatten().find(|rival| self.is_alive(rival.id)) {
                return Ok(Err(rival.id));
            }
            if run.id == 0 {
                transaction.execute(
                    "INSERT INTO runs VALUES (NULL, ?, ?, ?, '', '', NULL)",
                    [&run.folder, &run.name, &run.instance],
                )?;
                run.id = transaction.last_insert_rowid();
            }
            (run.status, run.ended, run.error) = (Status::Running, None, None);
            update(transaction, run)?;
            let old = "SELECT id FROM runs WHERE name = ?1 AND folder = ?2 ORDER BY id DESC LIMIT -1 OFFSET ?3";
            for table in ["tasks WHERE run", "runs WHERE id"] {
                transaction.execute(&format!("DELETE FROM {table} IN ({old})"), params![run.name, run.folder, KEPT])?;
            }
            // Killed runs leave their locks. None is being made now, since this transaction is the only one.
            let locks = std::fs::read_dir(self.directory.join("runs")).into_iter().flatten().flatten();
            let ids = locks.filter_map(|lock| lock.file_name().to_str()?.parse().ok());
            ids.filter(|&id| !self.is_alive(id)).for_each(|id| _ = std::fs::remove_file(self.lock_path(id)));
            let path = self.lock_path(run.id);
            let lock = File::create(&path).and_then(|lock| lock.lock().map(|()| lock));
            lock.map(|lock| Ok(Alive(path, lock)))
                .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
        })
    }

    pub fn end(&self, run: &RunRecord) -> Result<()> {
        self.write(|transaction| update(transaction, run))
    }

    /// Blocks until the run has ended or died.
    pub fn wait(&self, run: i64) -> Result<()> {
        let path = self.lock_path(run);
        File::open(&path)
            .map_or(Ok(()), |lock| lock.lock_shared())
            .map_err(|error| Diagnostic::io("wait on", &path, &error))
    }

    /// Asks the process that has the run to end it as Stopped or Aborted.
    pub fn request(&self, run: i64, end: Status) -> Result<()> {
        self.write(|transaction| {
            transaction.execute("UPDATE runs SET request = ? WHERE id = ?", params![json(&end), run]).map(drop)
        })
    }

    pub fn requested(&self, run: i64) -> Result<Option<Status>> {
        self.read(|connection| {
            let request: Option<String> =
                connection.query_row("SELECT request FROM runs WHERE id = ?", [run], |row| row.get(0))?;
            request.as_deref().map(parsed).transpose()
        })
    }

    /// Notes something of a run under each path, all at once.
    pub fn note(&self, run: i64, notes: &[(&str, serde_json::Value)]) -> Result<()> {
        self.write(|transaction| {
            let mut statement = transaction.prepare_cached("REPLACE INTO tasks VALUES (?, ?, ?)")?;
            notes.iter().try_for_each(|(path, note)| statement.execute(params![run, path, json(note)]).map(drop))
        })
    }

    /// The paths under which a run has this note.
    pub fn paths_noted(&self, run: i64, note: &serde_json::Value) -> Result<Vec<String>> {
        self.read(|connection| {
            let mut statement =
                connection.prepare("SELECT path FROM tasks WHERE run = ? AND record = ? ORDER BY path")?;
            statement.query_map(params![run, json(note)], |row| row.get(0))?.collect()
        })
    }

    pub fn noted<T: DeserializeOwned>(&self, run: i64, path: &str) -> Result<Option<T>> {
        self.read(|connection| {
            let mut statement = connection.prepare_cached("SELECT record FROM tasks WHERE run = ? AND path = ?")?;
            statement.query_map(params![run, path], |row| parsed(&row.get::<_, String>(0)?))?.next().transpose()
        })
    }
}

fn update(connection: &Connection, run: &RunRecord) -> rusqlite::Result<()> {
    let query = "UPDATE runs SET status = ?, record = ?, request = NULL WHERE id = ?";
    connection.execute(query, params![format!("{:?}", run.status), json(run), run.id]).map(drop)
}
