//! Incremental aggregation: groups that carry on from the last successful run. They stay in memory.
//!
//! They are saved as JSON, because the engine's own records may change from one release to the next.

use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::Groups;
use crate::connect::record::{decode, take_framed};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::store::{Key, encode_key};
use crate::expr::Column;
use crate::value::{Date, Decimal, Owned, Value};

/// Each Aggregator's name and groups, for the session to save when it has succeeded.
pub type SavedGroups = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

pub struct Incremental {
    pub name: String,
    /// Its ports and functions. Groups saved under another shape cannot be continued.
    pub shape: String,
    pub previous: Option<Vec<u8>>,
    pub next: SavedGroups,
    pub restored: OnceLock<Result<()>>,
}

#[derive(Serialize, Deserialize)]
enum Cell {
    Null,
    Integer(i64),
    /// By its bits, so that a sum goes on exactly.
    Double(u64),
    Decimal([u8; 16]),
    String(String),
    Date(Date),
    Binary(Vec<u8>),
}

impl Cell {
    fn of(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(n) => Self::Integer(n),
            Value::Double(n) => Self::Double(n.to_bits()),
            Value::Decimal(n) => Self::Decimal(n.serialize()),
            Value::String(text) => Self::String(text.into()),
            Value::Date(date) => Self::Date(date),
            Value::Binary(bytes) => Self::Binary(bytes.into()),
        }
    }

    fn get(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(n) => Value::Integer(*n),
            Self::Double(bits) => Value::Double(f64::from_bits(*bits)),
            Self::Decimal(bytes) => Value::Decimal(Decimal::deserialize(*bytes)),
            Self::String(text) => Value::String(text),
            Self::Date(date) => Value::Date(*date),
            Self::Binary(bytes) => Value::Binary(bytes),
        }
    }
}

/// The shape, then each group's key values and its aggregates' states. Its other ports come from the next row.
type Saved = (String, Vec<(Vec<Cell>, Vec<Vec<Cell>>)>);

impl Groups {
    /// Where each key's value is among the first values of a group.
    fn key_places(&self) -> impl Iterator<Item = Option<usize>> {
        self.keys.iter().map(|part| self.firsts.before().position(|slot| slot == part.slot))
    }

    pub(super) fn restore(&self) -> Result<()> {
        let Some(Incremental { shape, previous: Some(previous), restored, name, .. }) = &self.incremental else {
            return Ok(());
        };
        let restore = || {
            let saved = serde_json::from_slice::<Saved>(previous).ok().filter(|(saved, _)| saved == shape);
            let (_, groups) = saved.ok_or_else(|| {
                Diagnostic::new("aggregates-changed", "its keys or functions have changed since its groups were saved")
                    .remedy(format!("start afresh with `offcenter state reset {name}`"))
            })?;
            for (keys, states) in &groups {
                let (mut bytes, mut firsts) = (Vec::new(), vec![Value::Null; self.firsts.0.len()]);
                for ((cell, part), place) in keys.iter().zip(&self.keys).zip(self.key_places()) {
                    encode_key(&mut bytes, &cell.get(), part);
                    place.into_iter().for_each(|place| firsts[place] = cell.get());
                }
                let key = Key::of(&bytes);
                let table = &mut self.shares[self.share_of(&key)].lock().table;
                let group =
                    self.create(table, &key, &firsts.iter().map(Column::constant).collect::<Vec<_>>(), 0) as usize;
                for ((state, call), cells) in
                    table.states[group * self.calls.len()..].iter_mut().zip(&self.calls).zip(states)
                {
                    *state = call.aggregate.restore(&cells.iter().map(Cell::get).collect::<Vec<_>>());
                }
                table.untouched.push(true);
            }
            Ok(())
        };
        restored.get_or_init(restore).clone()
    }

    pub(super) fn save(&self) -> Result<()> {
        let Some(Incremental { name, shape, next, .. }) = &self.incremental else { return Ok(()) };
        self.restore()?;
        let mut groups = Vec::new();
        for share in &self.shares {
            let table = &share.lock().table;
            let (mut heads, mut states) = (table.heads.as_slice(), table.states.iter());
            while !heads.is_empty() {
                let (_, mut row) = (take_framed(&mut heads), take_framed(&mut heads));
                let firsts: Vec<Owned> = self.firsts.0.iter().map(|_| decode(&mut row).into()).collect();
                let keys =
                    self.key_places().map(|place| Cell::of(place.map_or(Value::Null, |place| firsts[place].get())));
                let states = self.calls.iter().zip(&mut states).map(|(call, state)| call.aggregate.save(state));
                groups
                    .push((keys.collect(), states.map(|values| values.into_iter().map(Cell::of).collect()).collect()));
            }
        }
        let saved: Saved = (shape.clone(), groups);
        next.lock().unwrap().push((name.clone(), serde_json::to_vec(&saved).unwrap_or_default()));
        Ok(())
    }
}
