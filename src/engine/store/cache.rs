//! The cache of a Lookup or a Joiner: rows in key order, with an index, in memory or on disk.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;

use super::key_map::{Key, KeyMap};
use super::zones::{Condition, Zone, Zones};
use super::{Budget, KeyPart, Keys, Records, Reservation, Sort, Tape, encode_key};
use crate::connect::record::{encode_row, framed, take_framed};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Slot};
use crate::plan::Operator;
use crate::value::processor::prefetch;

/// A group of equal keys up to this size is scanned, and a larger one goes through the zones.
const SCANNED: usize = 512;

thread_local! {
    /// The page that a probe has read from disk.
    static PAGE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// How rows enter a cache. A cached record is its equality key, each key of an inequality, and its row, all framed.
#[derive(Clone, Default)]
pub struct CacheRecords {
    pub equal: Vec<KeyPart>,
    pub unequal: Vec<KeyPart>,
    /// Decides the order of the rows that share an equality key.
    pub order: Vec<KeyPart>,
    pub values: Vec<Slot>,
}

impl CacheRecords {
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        [&self.equal, &self.unequal, &self.order].into_iter().flatten().map(|part| part.slot).chain(self.values.clone())
    }

    pub fn encode(&self, rows: &[u32], batch: &Batch<'_>) -> Records {
        let values = batch.get(self.values.iter().copied());
        let key = |out: &mut Vec<u8>, parts: &[KeyPart], row| {
            parts.iter().for_each(|part| encode_key(out, batch.columns[part.slot].at(row), part));
        };
        let mut records = Records::default();
        for &row in rows {
            let order =
                |out: &mut Vec<u8>| [&self.equal, &self.order].into_iter().for_each(|parts| key(out, parts, row));
            records.push(order, |out| {
                framed(out, |out| key(out, &self.equal, row));
                self.unequal.chunks(1).for_each(|part| framed(out, |out| key(out, part, row)));
                framed(out, |out| encode_row(out, &values, row));
            });
        }
        records
    }
}

/// The keys that a batch's rows look for.
pub struct Probe {
    pub equal: Keys,
    pub unequal: Vec<Keys>,
}

enum Storage {
    /// With the bytes of each equality key's records.
    Memory(Vec<u8>, KeyMap<(u32, u32)>),
    Disk(Tape),
}

pub struct Cache {
    /// One for each inequality.
    operators: Vec<Operator>,
    storage: Storage,
    /// Where each page starts, and where the last one ends.
    pages: Vec<u64>,
    zones: Zones,
    /// The most rows that share an equality key.
    pub widest: usize,
    pub rows: usize,
    _reservation: Option<Reservation>,
}

impl Cache {
    /// Keeps the first `most` rows of each equality key. Without `in_memory` it goes to disk whatever its size.
    pub fn build(
        sort: &mut Sort,
        operators: Vec<Operator>,
        most: usize,
        budget: &Arc<Budget>,
        in_memory: bool,
    ) -> Result<Self> {
        let (bytes, rows) = (sort.bytes, sort.count);
        let mut reservation = budget.reserve();
        let size = bytes * (1 + operators.len()) + rows * KeyMap::<(u32, u32)>::OVERHEAD;
        let in_memory = in_memory && u32::try_from(bytes).is_ok() && reservation.grow(size);
        let indexed = !in_memory || !operators.is_empty();
        // The zones of pages on disk are outside the budget, so they get a twentieth of it, or a few megabytes.
        let most_pages = (budget.limit() / 4096).max((budget.limit() / 1024).clamp(4096, 16384));
        let page_size = if in_memory { 256 } else { (bytes / most_pages).max(4096) } as u64;

        let mut sorted = sort.finish()?;
        let (mut memory, mut groups, mut tape) = (Vec::new(), Vec::new(), Tape::new(budget));
        memory.reserve_exact(if in_memory { bytes } else { 0 });
        let (mut pages, mut zones, mut length) = (Vec::new(), Vec::<Zone>::new(), 0);
        let (mut group, mut size, mut widest) = (Vec::new(), 0, 0);
        while let Some((_, record)) = sorted.next()? {
            let key = take_framed(&mut &*record);
            if size == 0 || key != group {
                key.clone_into(&mut group);
                size = 0;
                groups.extend(in_memory.then_some(length as u32));
            } else if size >= most {
                continue;
            }
            size += 1;
            widest = widest.max(size);
            if pages.last().is_none_or(|start| length >= start + page_size) {
                pages.push(length);
                zones.extend(indexed.then(Zone::default));
            }
            if let Some(zone) = zones.last_mut() {
                let mut parts = record;
                zone.include((0..=operators.len()).map(|_| take_framed(&mut parts)));
            }
            if in_memory {
                memory.extend_from_slice(record)
            } else {
                tape.append(record)?
            }
            length += record.len() as u64;
        }
        pages.push(length);
        let storage = if in_memory {
            let mut map = KeyMap::with_capacity(groups.len());
            groups.push(length as u32);
            for bounds in groups.windows(2) {
                let record = &memory[bounds[0] as usize..];
                map.insert(&Key::of(take_framed(&mut &*record)), (bounds[0], bounds[1]));
            }
            Storage::Memory(memory, map)
        } else {
            Storage::Disk(tape)
        };
        let reservation = in_memory.then_some(reservation);
        Ok(Self { operators, storage, pages, zones: Zones::new(zones), widest, rows, _reservation: reservation })
    }

    #[inline(always)]
    pub fn prefetch(&self, keys: &[Key<'_>]) {
        if let Storage::Memory(_, groups) = &self.storage {
            groups.prefetch(keys.iter());
        }
    }

    /// The bytes that may hold the matches of an equality key.
    #[inline(always)]
    pub fn range(&self, key: &Key<'_>) -> Range<u64> {
        match &self.storage {
            Storage::Memory(bytes, groups) => groups.get(key).map_or(0..0, |&(start, end)| {
                [start, end - 1].into_iter().for_each(|at| prefetch(&bytes[at as usize]));
                start.into()..end.into()
            }),
            Storage::Disk(tape) => 0..tape.len(),
        }
    }

    /// The row of the first match in `range`, which then starts after it. `parts` gives the probe's keys by number.
    #[inline(always)]
    pub fn next_match<'a, 'k>(
        &'a self,
        range: &mut Range<u64>,
        parts: impl Fn(usize) -> &'k [u8],
        arena: &'a Bump,
    ) -> Result<Option<&'a [u8]>> {
        match &self.storage {
            _ if range.is_empty() => Ok(None),
            Storage::Memory(bytes, _) if self.operators.is_empty() => {
                let mut rest = &bytes[range.start as usize..range.end as usize];
                let (_, row) = (take_framed(&mut rest), take_framed(&mut rest));
                range.start = range.end - rest.len() as u64;
                Ok(Some(row))
            }
            _ => {
                let operators = [Operator::Equal].into_iter().chain(self.operators.iter().copied());
                let conditions =
                    operators.enumerate().map(|(number, operator)| Condition::new(operator, parts(number)));
                self.search(range, &bumpalo::collections::Vec::from_iter_in(conditions, arena), arena)
            }
        }
    }

    fn search<'a>(
        &'a self,
        range: &mut Range<u64>,
        conditions: &[Condition<'_>],
        arena: &'a Bump,
    ) -> Result<Option<&'a [u8]>> {
        while !range.is_empty() {
            let mut end = range.end;
            if matches!(self.storage, Storage::Disk(_)) || range.end - range.start > SCANNED as u64 {
                let from = if range.start == 0 { 0 } else { self.pages.partition_point(|&it| it <= range.start) - 1 };
                let page = self.zones.next_page(conditions, from).filter(|&page| self.pages[page] < range.end);
                let Some(page) = page else { break };
                (range.start, end) = (range.start.max(self.pages[page]), end.min(self.pages[page + 1]));
            }
            let found = match &self.storage {
                Storage::Memory(bytes, _) => scan(&bytes[range.start as usize..end as usize], conditions),
                Storage::Disk(tape) => PAGE.with_borrow_mut(|page| {
                    page.clear();
                    tape.read(range.start..end, page)?;
                    Result::Ok(scan(page, conditions).map(|(row, rest)| (&*arena.alloc_slice_copy(row), rest)))
                })?,
            };
            range.start = end - found.map_or(0, |(_, rest)| rest as u64);
            if let Some((row, _)) = found {
                return Ok(Some(row));
            }
        }
        range.start = range.end;
        Ok(None)
    }

    /// Visits each equality key and row of one page, in order. `false` past the last page.
    pub fn page(&self, page: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<bool> {
        let Some(&[start, end]) = self.pages.get(page..page + 2) else { return Ok(false) };
        let mut buffer = Vec::new();
        let mut rest = match &self.storage {
            Storage::Memory(bytes, _) => &bytes[start as usize..end as usize],
            Storage::Disk(tape) => tape.read(start..end, &mut buffer).map(|()| buffer.as_slice())?,
        };
        while !rest.is_empty() {
            let key = take_framed(&mut rest);
            self.operators.iter().for_each(|_| _ = take_framed(&mut rest));
            visit(key, take_framed(&mut rest));
        }
        Ok(true)
    }
}

impl Probe {
    /// One part of the key of the `number`th row.
    #[inline(always)]
    pub fn part(&self, number: usize, part: usize) -> &[u8] {
        part.checked_sub(1).map_or(&self.equal, |part| &self.unequal[part]).bytes(number)
    }
}

/// The row of the first record that meets the conditions, and the number of bytes after it.
fn scan<'r>(mut records: &'r [u8], conditions: &[Condition<'_>]) -> Option<(&'r [u8], usize)> {
    while !records.is_empty() {
        // Records are in the order of their equality keys.
        let order = conditions[0].order(take_framed(&mut records));
        if order.is_gt() {
            break;
        }
        let mut matches = order.is_eq();
        for condition in &conditions[1..] {
            matches &= condition.holds(take_framed(&mut records));
        }
        let row = take_framed(&mut records);
        if matches {
            return Some((row, records.len()));
        }
    }
    None
}
