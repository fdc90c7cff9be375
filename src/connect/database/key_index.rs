//! Finds the rows to update or delete in a SQLite table that has no index on the target's keys.
//!
//! A real index would have to be dropped before each commit, or else change the user's database. So the keys and their
//! row ids go into a temporary table, which only this connection sees, and which triggers add to. It only narrows the
//! statement's own condition, so an entry that is out of date does no harm.

use rusqlite::{Connection, Result};

use super::writer::{Change, Shape};
use crate::sql::quoted;

/// Past this many rows scanned, an index costs less than going on.
const MOST_SCANNED: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// With the rows that statements have gone through.
    Absent(u64),
    /// It lasts only if the open transaction commits. The number is the database's `data_version`.
    New(i64),
    /// Complete, unless another connection has written since the last transaction.
    Kept(i64),
    Checked(i64),
    /// The table is a view, or has no row ids.
    Impossible,
}

struct KeyIndex {
    table: String,
    keys: Vec<String>,
    state: State,
    /// Those of the keys, once it has been built.
    collations: Vec<String>,
}

#[derive(Default)]
pub struct KeyIndexes(Vec<KeyIndex>);

fn keys(change: &Change) -> &[String] {
    match change.shape {
        Shape::Update(set) => &change.columns[set..],
        Shape::Delete => &change.columns,
        Shape::Insert | Shape::Override => &[],
    }
}

fn drops(number: usize) -> String {
    let name = format!("temp.offcenter_keys_{number}");
    format!("DROP TRIGGER IF EXISTS {name}_insert; DROP TRIGGER IF EXISTS {name}_update; DROP TABLE IF EXISTS {name};")
}

/// The name that [`quoted`] was given.
fn bare(name: &str) -> String {
    name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map_or(name.into(), |it| it.replace("\"\"", "\""))
}

impl KeyIndex {
    /// `false` if the table cannot have one.
    fn build(&mut self, connection: &Connection, number: usize, schema: &str) -> Result<bool> {
        let table = self.table.strip_prefix(&format!("{}.", quoted(schema))).unwrap_or(&self.table);
        let (bare_table, table) = (bare(table), format!("{}.{table}", quoted(schema)));
        let collation = |key: &String| {
            let (_, name, ..) = connection.column_metadata(Some(schema), &*bare_table, &*bare(key)).ok()?;
            Some(quoted(name?.to_str().ok()?))
        };
        let has_ids = "SELECT NOT wr AND type = 'table' AND NOT EXISTS
            (SELECT 1 FROM pragma_table_xinfo(?1, ?2) WHERE lower(name) = '_rowid_') FROM pragma_table_list(?1) WHERE schema = ?2";
        let has_ids = connection.query_row(has_ids, (&bare_table, schema), |row| row.get(0)).unwrap_or(false);
        let Some(collations) = self.keys.iter().map(collation).collect::<Option<Vec<_>>>().filter(|_| has_ids) else {
            return Ok(false);
        };
        let list = |each: &dyn Fn(usize, &String) -> String, separator: &str| {
            self.keys.iter().enumerate().map(|(at, key)| each(at, key)).collect::<Vec<_>>().join(separator)
        };
        let name = format!("offcenter_keys_{number}");
        let copied = list(&|at, key| format!("{key} AS k{at}"), ", ");
        let indexed = list(&|at, _| format!("k{at} COLLATE {}", collations[at]), ", ");
        let added = format!("INSERT INTO {name} VALUES ({}, NEW._rowid_)", list(&|_, key| format!("NEW.{key}"), ", "));
        let moved = list(&|_, key| format!("NEW.{key} IS NOT OLD.{key}"), " OR ");
        connection.execute_batch(&format!(
            "{} CREATE TEMP TABLE {name} AS SELECT {copied}, _rowid_ AS id FROM {table};
            CREATE INDEX temp.{name}_index ON {name} ({indexed}, id);
            CREATE TEMP TRIGGER {name}_insert AFTER INSERT ON {table} BEGIN {added}; END;
            CREATE TEMP TRIGGER {name}_update AFTER UPDATE ON {table} WHEN {moved} OR NEW._rowid_ <> OLD._rowid_
            BEGIN {added}; END;
            PRAGMA temp.cache_size = -32768",
            drops(number)
        ))?;
        self.collations = collations;
        Ok(true)
    }
}

impl KeyIndexes {
    fn find(&self, change: &Change) -> Option<usize> {
        self.0.iter().position(|it| it.table == change.table && it.keys == keys(change))
    }

    /// Notes the rows that a change went through.
    pub fn count(&mut self, change: &Change, scanned: u64) {
        if let Some(State::Absent(before)) = self.find(change).map(|number| &mut self.0[number].state) {
            *before += scanned;
        }
    }

    /// The change's statement with the index in it, if there is one by now, and the rows that it may scan before it
    /// asks again. A transaction is open.
    pub fn statement(
        &mut self,
        connection: &Connection,
        change: &Change,
        attached: &[String],
    ) -> Result<(Option<String>, u64)> {
        if keys(change).is_empty() {
            return Ok((None, u64::MAX));
        }
        let number = self.find(change).unwrap_or_else(|| {
            let (table, keys) = (change.table.clone(), keys(change).to_vec());
            self.0.push(KeyIndex { table, keys, state: State::Absent(0), collations: Vec::new() });
            self.0.len() - 1
        });
        let index = &mut self.0[number];
        let schema =
            || attached.iter().find(|it| change.table.starts_with(&format!("{}.", quoted(it)))).map_or("main", |it| it);
        let version = || {
            // The write lock comes first, since a reader that asks for it is refused at once and does not queue.
            connection.execute_batch(&format!("DELETE FROM {} WHERE 0", change.table))?;
            connection.query_row(&format!("PRAGMA {}.data_version", quoted(schema())), [], |row| row.get(0))
        };
        index.state = match index.state {
            State::Absent(scanned) if scanned > MOST_SCANNED => match version() {
                Ok(version) if index.build(connection, number, schema())? => State::New(version),
                _ => State::Impossible,
            },
            State::Kept(known) if version()? == known => State::Checked(known),
            State::Kept(_) => State::Absent(0),
            state => state,
        };
        Ok(match index.state {
            State::Absent(scanned) => (None, MOST_SCANNED - scanned),
            State::Impossible => (None, u64::MAX),
            _ => {
                let first = change.columns.len() - index.keys.len() + 1;
                let equal = |(at, collation)| format!("k{at} = ?{} COLLATE {collation}", first + at);
                let equal = index.collations.iter().enumerate().map(equal).collect::<Vec<_>>().join(" AND ");
                let ids = format!("SELECT id FROM temp.offcenter_keys_{number} WHERE {equal}");
                (Some(format!("{} AND _rowid_ IN ({ids})", change.sql)), u64::MAX)
            }
        })
    }

    /// A transaction has ended.
    pub fn end(&mut self, committed: bool) {
        for index in &mut self.0 {
            index.state = match index.state {
                State::New(_) if !committed => State::Absent(0),
                State::New(version) | State::Checked(version) => State::Kept(version),
                state => state,
            };
        }
    }

    /// Comes before a statement that may alter any table.
    pub fn discard(&mut self, connection: &Connection) -> Result<()> {
        let all = std::mem::take(&mut self.0).into_iter().enumerate();
        connection
            .execute_batch(&all.filter(|it| !it.1.collations.is_empty()).map(|it| drops(it.0)).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;

    /// Deletes by key, in a transaction. Gives the rows that were deleted, and whether the table was scanned for them.
    fn delete(indexes: &mut KeyIndexes, connection: &Connection, key: i64, commit: bool) -> (usize, bool) {
        let (sql, table, columns) = ("DELETE FROM T WHERE K = ?1".into(), "T".into(), vec!["K".into()]);
        let change =
            Change { sql, ports: vec![0], types: vec![], shape: Shape::Delete, counted: false, table, columns };
        connection.execute_batch("BEGIN").unwrap();
        let (indexed, _) = indexes.statement(connection, &change, &[]).unwrap();
        let mut statement = connection.prepare(indexed.as_ref().unwrap_or(&change.sql)).unwrap();
        let deleted = statement.execute([key]).unwrap();
        indexes.count(&change, MOST_SCANNED + 1);
        connection.execute_batch(if commit { "COMMIT" } else { "ROLLBACK" }).unwrap();
        indexes.end(commit);
        (deleted, statement.get_status(StatementStatus::FullscanStep) > 0)
    }

    #[test]
    fn it_outlives_a_commit_and_misses_no_row_whoever_writes() {
        let directory = tempfile::tempdir().unwrap();
        let [own, other] = [(); 2].map(|()| Connection::open(directory.path().join("main.db")).unwrap());
        own.execute_batch("CREATE TABLE T (K INT); INSERT INTO T VALUES (1), (2), (3), (4), (20), (21)").unwrap();
        let mut indexes = KeyIndexes::default();
        let mut delete = |key, commit| delete(&mut indexes, &own, key, commit);
        assert_eq!([delete(1, true), delete(2, false)], [(1, true), (1, false)]);
        assert_eq!([delete(2, true), delete(3, true)], [(1, true), (1, false)]);
        own.execute_batch("INSERT INTO T VALUES (5); UPDATE T SET K = 5 WHERE K = 4").unwrap();
        assert_eq!([delete(4, true), delete(5, false), delete(5, true)], [(0, false), (2, false), (2, false)]);
        other.execute_batch("INSERT INTO T VALUES (6), (7)").unwrap();
        assert_eq!([delete(6, true), delete(7, true)], [(1, true), (1, false)]);
    }
}
