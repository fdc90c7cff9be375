//! The statements of a relational target.

use hashbrown::HashSet;

use super::{Database, decode};
use crate::connect::record;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{TableTarget, UpdateAs};
use crate::value::Type;

/// The rows that a statement affected, or why the database refused it.
pub type Applied = std::result::Result<u64, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    Update,
    UpdateElseInsert,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Insert,
    /// This many columns are set, and the others are the keys.
    Update(usize),
    Delete,
    Override,
}

/// One statement, to be run for many rows.
pub(super) struct Change {
    /// With `?1` for the first of `ports`.
    pub sql: String,
    pub ports: Vec<usize>,
    #[cfg_attr(not(feature = "odbc"), expect(dead_code, reason = "only ODBC binds by type"))]
    pub types: Vec<Type>,
    pub shape: Shape,
    /// Each row needs its own count of affected rows, and not only all of them their sum.
    pub counted: bool,
    pub table: String,
    /// One for each of `ports`.
    pub columns: Vec<String>,
}

/// Writes rows that hold a value for each of the target's ports, as [`record::encode`] spells them.
pub struct TableWriter {
    insert: Change,
    update: Option<Change>,
    delete: Option<Change>,
    keys: Vec<usize>,
}

impl TableWriter {
    pub fn new(database: &mut Database, target: &TableTarget) -> Result<Self> {
        let (table, existing) = database.describe(&target.table, true)?;
        let (keys, others): (Vec<usize>, Vec<usize>) =
            target.linked.iter().partition(|&&port| target.table.columns[port].key);
        let overridden = target
            .update_override
            .as_ref()
            .map(|(sql, _)| database.rewritten_as_one(sql, target.connection.dialect))
            .transpose()?;
        let change = |shape, ports: Vec<usize>| {
            let columns: Vec<_> =
                ports.iter().map(|&port| database.spell(&target.table.columns[port].name, &existing)).collect();
            let marks: Vec<_> = (1..=ports.len()).map(|number| format!("?{number}")).collect();
            let pairs: Vec<_> = columns.iter().zip(&marks).map(|(column, mark)| format!("{column} = {mark}")).collect();
            let sql = match shape {
                Shape::Insert => format!("INSERT INTO {table} ({}) VALUES ({})", columns.join(", "), marks.join(", ")),
                Shape::Update(set) => {
                    format!("UPDATE {table} SET {} WHERE {}", pairs[..set].join(", "), pairs[set..].join(" AND "))
                }
                Shape::Delete => format!("DELETE FROM {table} WHERE {}", pairs.join(" AND ")),
                Shape::Override => overridden.clone().unwrap_or_default(),
            };
            let types = ports.iter().map(|&port| target.table.columns[port].ty.datatype).collect();
            let counted = target.update == UpdateAs::UpdateElseInsert && shape != Shape::Delete;
            Change { sql, ports, types, shape, counted, table: table.clone(), columns }
        };
        // With nothing else to set, the keys are set to themselves, which still tells whether the row is there.
        let set = if others.is_empty() { &keys } else { &others };
        Ok(Self {
            insert: change(Shape::Insert, target.linked.clone()),
            update: match &target.update_override {
                Some((_, ports)) => Some(change(Shape::Override, ports.clone())),
                None => (!keys.is_empty()).then(|| change(Shape::Update(set.len()), [&set[..], &keys].concat())),
            },
            delete: (!keys.is_empty()).then(|| change(Shape::Delete, keys.clone())),
            keys,
        })
    }

    /// The outcome is that of one statement for each row, in order. `may_insert` is the target's Insert flag.
    pub fn write(
        &self,
        database: &mut Database,
        action: Action,
        may_insert: bool,
        mut rows: &[&[u8]],
    ) -> Result<Vec<Applied>> {
        let change = match action {
            _ if rows.is_empty() => return Ok(Vec::new()),
            Action::Insert => return database.driver.apply(&self.insert, rows),
            Action::Delete => self.delete.as_ref(),
            _ => self.update.as_ref(),
        };
        let change = change.ok_or_else(|| {
            Diagnostic::new(
                "no-key",
                "a row is to be updated or deleted, but no key of the target definition is linked",
            )
        })?;
        let mut outcomes = Vec::with_capacity(rows.len());
        while !rows.is_empty() {
            let together;
            (together, rows) = rows.split_at(match change.shape {
                Shape::Override if change.counted => 1,
                Shape::Override => rows.len(),
                _ => self.distinct_keys(rows),
            });
            let mut applied = database.driver.apply(change, together)?;
            let missed: Vec<usize> = (0..together.len())
                .filter(|&row| action == Action::UpdateElseInsert && applied[row] == Ok(0))
                .collect();
            let new: Vec<&[u8]> = missed.iter().map(|&row| together[row]).collect();
            let inserted = match may_insert && !new.is_empty() {
                true => database.driver.apply(&self.insert, &new)?,
                false => vec![Err("no row matches, and Insert is off".into()); new.len()],
            };
            for (row, outcome) in missed.into_iter().zip(inserted) {
                // An earlier row may have brought a key that the table takes for the same, such as `a` for `A`.
                let retry = outcome.is_err() && may_insert && new.len() > 1;
                let updated = retry.then(|| database.driver.apply(change, &together[row..=row])).transpose()?;
                applied[row] =
                    updated.and_then(|mut it| it.pop()).filter(|it| matches!(it, Ok(1..))).unwrap_or(outcome);
            }
            outcomes.append(&mut applied);
        }
        Ok(outcomes)
    }

    /// How many rows come before a key repeats. Those cannot affect one another.
    fn distinct_keys(&self, rows: &[&[u8]]) -> usize {
        let (mut seen, mut values) = (HashSet::new(), Vec::new());
        let mut count = 0;
        for row in rows {
            decode(row, &mut values);
            let mut key = Vec::new();
            self.keys.iter().for_each(|&port| record::encode(&mut key, &values[port]));
            if !seen.insert(key) {
                break;
            }
            count += 1;
        }
        count
    }
}
