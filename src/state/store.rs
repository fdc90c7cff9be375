//! The one SQLite file that holds a root's saved values and its history of runs.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use crate::diagnostic::{Diagnostic, Result};
use crate::settings::STATE_DIRECTORY;

const VERSION: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE saved (
        kind TEXT NOT NULL, owner TEXT NOT NULL COLLATE NOCASE, name TEXT NOT NULL COLLATE NOCASE,
        value, from_row INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (kind, owner, name));
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, folder TEXT NOT NULL COLLATE NOCASE, name TEXT NOT NULL COLLATE NOCASE,
        instance TEXT NOT NULL, status TEXT NOT NULL, record TEXT NOT NULL, request TEXT);
    CREATE INDEX runs_by_name ON runs (name, folder, status);
    CREATE TABLE tasks (
        run INTEGER NOT NULL, path TEXT NOT NULL COLLATE NOCASE, record TEXT NOT NULL, PRIMARY KEY (run, path));
";

/// Any number of processes may have it open.
pub struct Store {
    pub(super) directory: PathBuf,
    connection: Mutex<Connection>,
}

impl Store {
    pub fn open(root: &Path) -> Result<Self> {
        let directory = root.join(STATE_DIRECTORY);
        std::fs::create_dir_all(directory.join("runs"))
            .map_err(|error| Diagnostic::io("create", &directory, &error))?;
        // Two processes that both switch a new file to WAL would not wait for each other.
        let _alone = super::journal::lock_root(root).map_err(|error| Diagnostic::io("lock", &directory, &error))?;
        Self::connect(Connection::open(directory.join("state.db")), directory)
    }

    /// Creates nothing: a root without saved state reads as an empty one.
    pub fn open_existing(root: &Path) -> Result<Self> {
        let directory = root.join(STATE_DIRECTORY);
        match directory.join("state.db") {
            path if path.exists() => {
                Self::connect(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE), directory)
            }
            _ => Self::connect(Connection::open_in_memory(), directory),
        }
    }

    fn connect(connection: rusqlite::Result<Connection>, directory: PathBuf) -> Result<Self> {
        let connection = connection.map_err(|error| unusable(&directory, &error))?;
        let store = Self { directory, connection: Mutex::new(connection) };
        let version =
            |connection: &Connection| connection.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0));
        let found = store
            .read(|connection| connection.busy_timeout(Duration::from_secs(60)).and_then(|()| version(connection)))?;
        if found > VERSION {
            let path = store.directory.join("state.db");
            let message =
                format!("{} has format {found}, and this offcenter knows only up to {VERSION}", path.display());
            return Err(Diagnostic::new("newer-state", message).remedy("run it with the newer offcenter that wrote it"));
        }
        store.read(|connection| connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"))?;
        if found == 0 {
            store.write(|transaction| match version(transaction)? {
                0 => transaction.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}")),
                _ => Ok(()),
            })?;
        }
        Ok(store)
    }

    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection.lock().unwrap()).map_err(|error| unusable(&self.directory, &error))
    }

    /// No other process writes between its reads and its commit.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock().unwrap();
        let done = connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
            let result = work(&transaction)?;
            transaction.commit().map(|()| result)
        });
        done.map_err(|error| unusable(&self.directory, &error))
    }
}

fn unusable(directory: &Path, error: &rusqlite::Error) -> Diagnostic {
    Diagnostic::new("io", format!("cannot use the saved state in {}: {error}", directory.display()))
}

/// Copies a file or a directory, making the directories above it.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let failed = |error| Diagnostic::io("copy", from, &error);
    if !from.is_dir() {
        return to
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::copy(from, to))
            .map(drop)
            .map_err(failed);
    }
    std::fs::create_dir_all(to).map_err(failed)?;
    std::fs::read_dir(from).map_err(failed)?.try_for_each(|entry| {
        let entry = entry.map_err(failed)?;
        copy_tree(&entry.path(), &to.join(entry.file_name()))
    })
}
