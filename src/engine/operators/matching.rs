//! Gives each row once for each of its matches in a cache: a Joiner's detail, or a Lookup that uses all values.
//!
//! Rows stream through while the cache is ready and no key has many matches. Otherwise they are spooled, and joined
//! afterwards in batches of a bounded size. Neither depends on threads, batch size or memory.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bumpalo::Bump;

use super::LookupCache;
use super::carry::{Carry, Spool};
use crate::connect::record::{decode, decode_rows, encode, framed, take_framed};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Flow, Slot};
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::store::{Budget, Cache, Cursor, Key, KeyPart, Keys, Probe, RecordReader, Records, Sort, Tape};
use crate::expr::Column;
use crate::value::Value;

/// With more matches than this for one key, a batch could outgrow memory.
const WIDEST_STREAMED: usize = 32;

pub enum Supply {
    /// It is set once every master row has arrived.
    Master(Arc<OnceLock<Cache>>),
    Lookup(Arc<LookupCache>),
}

/// The probe's side of a condition.
#[derive(Clone, Default)]
pub struct ProbeKeys {
    pub equal: Vec<KeyPart>,
    pub unequal: Vec<KeyPart>,
    /// A row with a NULL in one of these matches nothing.
    pub not_null: Vec<Slot>,
}

impl ProbeKeys {
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.equal.iter().chain(&self.unequal).map(|part| part.slot)
    }

    pub fn probe(&self, rows: &[u32], slots: &[Column<'_>]) -> Probe {
        let unequal = self.unequal.chunks(1).map(|part| Keys::new(part, rows, slots)).collect();
        Probe { equal: Keys::new(&self.equal, rows, slots), unequal }
    }

    #[inline]
    pub fn can_match(&self, row: u32, slots: &[Column<'_>]) -> bool {
        self.not_null.iter().all(|&slot| !slots[slot].at(row).is_null())
    }

    /// Where each row's matches may be. Done apart from the search, so that the cache misses overlap.
    pub fn ranges(&self, cache: &Cache, probe: &Probe, rows: &[u32], slots: &[Column<'_>]) -> Vec<Range<u64>> {
        let keys: Vec<_> = (0..rows.len()).map(|number| probe.equal.get(number)).collect();
        cache.prefetch(&keys);
        keys.iter()
            .zip(rows)
            .map(|(key, &row)| if self.can_match(row, slots) { cache.range(key) } else { 0..0 })
            .collect()
    }
}

/// The master rows that an outer join must give even without a match. Each starts with its ordinal.
pub struct OuterMaster {
    /// They take their place in key order, where otherwise they come last.
    pub interleaved: bool,
    pub matched: OnceLock<Vec<AtomicU64>>,
    pub budget: Arc<Budget>,
}

impl OuterMaster {
    fn bit(&self, cache: &Cache, mut row: &[u8]) -> (&AtomicU64, u64, i64) {
        let Value::Integer(ordinal) = decode(&mut row) else { unreachable!("a master row starts with its ordinal") };
        let words = self.matched.get_or_init(|| (0..cache.rows.div_ceil(64)).map(|_| AtomicU64::new(0)).collect());
        (&words[ordinal as usize / 64], 1 << (ordinal % 64), ordinal)
    }

    fn mark(&self, cache: &Cache, row: &[u8]) {
        let (word, bit, _) = self.bit(cache, row);
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// The rows without a match: by join key if interleaved, else as they arrived.
    fn unmatched(&self, cache: &Cache) -> Result<crate::engine::store::Sorted> {
        let (mut sort, mut records) = (Sort::new(&self.budget), Records::default());
        for page in 0.. {
            let more = cache.page(page, |key, row| {
                let (word, bit, ordinal) = self.bit(cache, row);
                if word.load(Relaxed) & bit == 0 {
                    let key = [if self.interleaved { key } else { &[] }, &ordinal.to_be_bytes()];
                    records.push(
                        |out| key.iter().for_each(|part| out.extend_from_slice(part)),
                        |out| out.extend_from_slice(row),
                    );
                }
            })?;
            if records.is_full() || !more {
                sort.add(std::mem::take(&mut records))?;
            }
            if !more {
                break;
            }
        }
        sort.finish()
    }
}

pub struct Matching {
    pub supply: Supply,
    pub keys: ProbeKeys,
    /// Carries the probing row's own columns.
    pub spool: Spool,
    /// The cached row's columns. Those of a master are pruned alike by the step that caches them.
    pub cached: Carry,
    pub keep_unmatched: bool,
    pub outer_master: Option<OuterMaster>,
    pub spooling: AtomicBool,
}

impl Matching {
    fn cache(&self) -> Option<Result<&Cache>> {
        match &self.supply {
            Supply::Master(cache) => cache.get().map(Ok),
            Supply::Lookup(lookup) => Some(lookup.get()),
        }
    }

    fn stream<'a>(
        &'a self,
        cache: &'a Cache,
        probe: &Probe,
        flow: Flow<'a>,
        batch: &mut Batch<'a>,
    ) -> Result<Flow<'a>> {
        let arena = batch.arena();
        let (mut parents, mut matches) = (Vec::with_capacity(flow.rows.len()), Vec::with_capacity(flow.rows.len()));
        let ranges = self.keys.ranges(cache, probe, flow.rows, &batch.columns);
        for (number, (mut range, &row)) in ranges.into_iter().zip(flow.rows).enumerate() {
            let before = matches.len();
            while let Some(found) = cache.next_match(&mut range, |part| probe.part(number, part), arena)? {
                matches.push(found);
            }
            if matches.len() == before && self.keep_unmatched {
                matches.push(&[]);
            }
            parents.resize(matches.len(), row);
        }
        if let Some(outer) = &self.outer_master {
            matches.iter().filter(|row| !row.is_empty()).for_each(|row| outer.mark(cache, row));
        }
        let output = if parents.is_sorted_by(|a, b| a < b) {
            // No row repeats, so the rows keep their positions and nothing is copied.
            batch.set(self.spool.carry.after(), batch.get(self.spool.carry.before()));
            Flow { rows: arena.alloc_slice_copy(&parents), ..flow }
        } else {
            self.spool.carry.gather(&parents, batch);
            flow.expand(&parents, arena)
        };
        let rows = output.rows.iter().map(|&row| row as usize).zip(matches);
        batch.set(self.cached.after(), decode_rows(rows, output.len, self.cached.0.len(), arena));
        Ok(output)
    }

    /// Appends a joined row. A missing side is NULL.
    fn join(&self, out: &mut Vec<u8>, own: Option<&[u8]>, cached: Option<&[u8]>) {
        framed(out, |out| {
            for (side, width) in [(own, self.spool.carry.0.len()), (cached, self.cached.0.len())] {
                match side {
                    Some(side) => out.extend_from_slice(side),
                    None => (0..width).for_each(|_| encode(out, &Value::Null)),
                }
            }
        });
    }
}

/// The spooled rows, each with its matches.
struct Replay<'r> {
    cache: &'r Cache,
    tape: &'r Tape,
    cursor: Cursor,
    /// What remains to search for the cursor's row, and whether it has matched.
    search: Option<(Range<u64>, bool)>,
    arena: Bump,
}

/// One part of a spooled key, which starts with whether it can match.
fn part(mut key: &[u8], number: usize) -> &[u8] {
    key = &key[1..];
    (0..=number).map(|_| take_framed(&mut key)).last().unwrap_or_default()
}

impl<'r> Replay<'r> {
    fn new(cache: &'r Cache, tape: &'r Tape) -> Self {
        Self { cache, tape, cursor: Cursor::whole(tape), search: None, arena: Bump::new() }
    }

    /// Whether a row is waiting.
    fn ready(&mut self) -> Result<bool> {
        if self.search.is_none() && self.cursor.advance(self.tape)? {
            let (key, equal) = (self.cursor.key(), part(self.cursor.key(), 0));
            self.search = Some((if key[0] == 0 { 0..0 } else { self.cache.range(&Key::of(equal)) }, false));
        }
        Ok(self.search.is_some())
    }

    /// Gives `found` the waiting row and its next match, or `None` if it turns out to have none at all.
    fn step(&mut self, found: impl FnOnce(&[u8], Option<&[u8]>)) -> Result<()> {
        self.arena.reset();
        let Some((mut range, matched)) = self.search.take() else { return Ok(()) };
        let next = self.cache.next_match(&mut range, |number| part(self.cursor.key(), number), &self.arena)?;
        self.search = next.map(|_| (range, true));
        if next.is_some() || !matched {
            found(self.cursor.row(), next);
        }
        Ok(())
    }
}

impl Operator for Matching {
    fn prune(&mut self, live: &mut Live) {
        self.spool.prune(live);
        live.add(self.keys.slots());
        if let Supply::Master(_) = self.supply {
            live.add(self.cached.after().take(usize::from(self.outer_master.is_some())));
            self.cached.prune(live);
        }
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let probe = self.keys.probe(flow.rows, &batch.columns);
        match self.cache() {
            Some(Err(problem)) => batch.fail(&flow, problem),
            Some(Ok(cache)) if cache.widest <= WIDEST_STREAMED && !self.spooling.load(Relaxed) => {
                self.stream(cache, &probe, flow, batch).map_or_else(|problem| batch.fail(&flow, problem), Some)
            }
            _ => {
                self.spooling.store(true, Relaxed);
                let columns = batch.columns.clone();
                self.spool.add(&flow, batch, |number, out| {
                    out.push(self.keys.can_match(flow.rows[number], &columns).into());
                    (0..=probe.unequal.len())
                        .for_each(|part| framed(out, |out| out.extend_from_slice(probe.part(number, part))));
                });
                None
            }
        }
    }

    fn drain(&self) -> Result<Drained<'_>> {
        let tape = self.spool.seal();
        if tape.len() == 0 && self.outer_master.is_none() {
            return Ok(Drained::Nothing);
        }
        let cache = self.cache().expect("the master is drained first")?;
        let mut masters = None;
        if let Some(outer) = &self.outer_master {
            let mut replay = Replay::new(cache, tape);
            while replay.ready()? {
                replay.step(|_, found| found.into_iter().for_each(|row| outer.mark(cache, row)))?;
            }
            masters = Some(outer.unmatched(cache)?);
        }
        let interleaved = self.outer_master.as_ref().is_some_and(|outer| outer.interleaved);
        let (mut replay, mut master) = (Replay::new(cache, tape), None);
        let slots: Vec<Slot> = self.spool.carry.after().chain(self.cached.after()).collect();
        let reader = RecordReader::new(slots.len(), self.spool.block_size, move |out| {
            if let (None, Some(masters)) = (&master, &mut masters) {
                master = masters.next()?.map(|(key, row)| (key.to_vec(), row.to_vec()));
            }
            let ready = replay.ready()?;
            if let Some((_, row)) =
                master.take_if(|(key, _)| !ready || interleaved && key.as_slice() < part(replay.cursor.key(), 0))
            {
                self.join(out, None, Some(&row));
                return Ok(true);
            }
            replay.step(|own, found| {
                if found.is_some() || self.keep_unmatched {
                    self.join(out, Some(own), found);
                }
            })?;
            Ok(ready)
        });
        Ok(Drained::Rows(reader, slots))
    }
}
