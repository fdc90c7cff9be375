//! A stable sort of records by their keys, which spills sorted runs and merges them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::records::{RecordReader, Records, key_word};
use super::{Budget, Cursor, Reservation, Tape};
use crate::connect::record::{decode_rows, framed, take_framed};
use crate::connect::{BATCH_BYTES, BATCH_ROWS, Block, Reader, Rows};
use crate::diagnostic::Result;
use crate::expr::Context;
use crate::value::processor::prefetch;
use crate::value::short;

/// Eight bytes of a key, then its record's chunk and offset, which is also its order of arrival.
type Entry = u128;

/// Below this many entries, threads cost more than they save.
const PARALLEL: usize = 1 << 14;
/// How many records ahead of its use a record is prefetched.
const AHEAD: usize = 16;
/// However tight the budget, a run is not made shorter than this.
const SHORTEST_RUN: usize = 1 << 20;

pub struct Sort {
    chunks: Vec<Records>,
    held: usize,
    reservation: Reservation,
    tape: Tape,
    runs: Vec<Range<u64>>,
    /// Of all its records.
    pub count: usize,
    pub bytes: usize,
}

impl Sort {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let (reservation, tape) = (budget.reserve(), Tape::new(budget));
        Self { chunks: Vec::new(), held: 0, reservation, tape, runs: Vec::new(), count: 0, bytes: 0 }
    }

    pub fn add(&mut self, records: Records) -> Result<()> {
        if records.starts.is_empty() {
            return Ok(());
        }
        let size = records.bytes.capacity() + 2 * size_of::<Entry>() * records.starts.capacity() + size_of::<Records>();
        if !self.reservation.grow(size) && self.held >= SHORTEST_RUN.min(self.reservation.budget.limit()) {
            self.spill()?;
            self.reservation.grow(size);
        }
        self.held += size;
        self.count += records.starts.len();
        self.bytes += records.bytes.len();
        self.chunks.push(records);
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let sorted = InMemory::new(std::mem::take(&mut self.chunks));
        let start = self.tape.len();
        for (position, &entry) in sorted.entries.iter().enumerate() {
            sorted.entries.get(position + AHEAD).into_iter().for_each(|&entry| sorted.prefetch(entry));
            self.tape.append(sorted.whole(entry))?;
        }
        self.runs.push(start..self.tape.len());
        self.held = 0;
        self.reservation.clear();
        Ok(())
    }

    /// Leaves this sort empty.
    pub fn finish(&mut self) -> Result<Sorted> {
        let budget = self.reservation.budget.clone();
        let mut sort = std::mem::replace(self, Self::new(&budget));
        if sort.runs.is_empty() {
            return Ok(Sorted { from: From::Memory(InMemory::new(sort.chunks), 0), _reservation: sort.reservation });
        }
        sort.spill()?;
        let step = (budget.limit() / 8 / sort.runs.len()).clamp(4096, 256 * 1024);
        let mut merge = Merge { cursors: Vec::new(), heap: Vec::new(), tape: sort.tape, started: false };
        for run in sort.runs {
            let mut cursor = Cursor::new(run, step);
            if cursor.advance(&merge.tape)? {
                merge.heap.push((short::head(cursor.key()), merge.cursors.len()));
                merge.cursors.push(cursor);
            }
        }
        (0..merge.heap.len()).rev().for_each(|index| merge.sift(index));
        Ok(Sorted { from: From::Runs(merge), _reservation: sort.reservation })
    }
}

type Starts = Vec<(u64, u32)>;

fn entries_of(starts: &[Starts], first_chunk: usize) -> impl Iterator<Item = Entry> {
    starts.iter().zip(first_chunk..).flat_map(|(starts, chunk)| {
        starts.iter().map(move |&(word, offset)| Entry::from(word) << 64 | (chunk as Entry) << 32 | Entry::from(offset))
    })
}

/// Deals the entries into buckets by key, keeping their order. Each bucket then fits a core's cache, and one that
/// holds a single key is already sorted.
fn scatter<'e>(starts: &[Starts], entries: &'e mut [Entry]) -> Vec<&'e mut [Entry]> {
    const BUCKETS: usize = 4096;
    let mut sample: Vec<u64> =
        starts.iter().flat_map(|starts| starts.iter().step_by(509)).map(|(word, _)| *word).collect();
    sample.sort_unstable();
    // A few outliers, such as NULL, must not crowd all other keys into one bucket.
    let (low, high) = (sample[sample.len() / 16], sample[sample.len() - 1 - sample.len() / 16]);
    let shift = (u64::BITS - (high - low).leading_zeros()).saturating_sub(BUCKETS.ilog2() - 1);
    let base = low.saturating_sub((BUCKETS as u64 / 4) << shift);
    let bucket = |entry: Entry| (((entry >> 64) as u64).saturating_sub(base) >> shift).min(BUCKETS as u64 - 1) as usize;

    let share = starts.len().div_ceil(rayon::current_num_threads());
    let count = |starts: &[Starts]| {
        let mut counts = vec![0; BUCKETS];
        entries_of(starts, 0).for_each(|entry| counts[bucket(entry)] += 1);
        counts
    };
    let counts: Vec<Vec<usize>> = starts.par_chunks(share).map(count).collect();
    let mut places: Vec<Vec<_>> = counts.iter().map(|_| Vec::with_capacity(BUCKETS)).collect();
    let mut rest = &mut *entries;
    for bucket in 0..BUCKETS {
        for (places, counts) in places.iter_mut().zip(&counts) {
            places.push(rest.split_off_mut(..counts[bucket]).unwrap_or_default().iter_mut());
        }
    }
    starts.par_chunks(share).zip(places).enumerate().for_each(|(number, (starts, mut places))| {
        entries_of(starts, number * share).for_each(|entry| *places[bucket(entry)].next().expect("counted") = entry);
    });
    let mut rest = entries;
    (0..BUCKETS).filter_map(|bucket| rest.split_off_mut(..counts.iter().map(|counts| counts[bucket]).sum())).collect()
}

struct InMemory {
    chunks: Vec<Vec<u8>>,
    entries: Vec<Entry>,
}

impl InMemory {
    fn new(records: Vec<Records>) -> Self {
        let (chunks, starts): (Vec<_>, Vec<_>) = records.into_iter().map(|it| (it.bytes, it.starts)).unzip();
        let mut sorted = Self { chunks, entries: Vec::new() };
        let mut entries = vec![0; starts.iter().map(Vec::len).sum()];
        if entries.len() < PARALLEL {
            entries.iter_mut().zip(entries_of(&starts, 0)).for_each(|(place, entry)| *place = entry);
            sorted.sort(&mut entries, 0);
        } else {
            let buckets = scatter(&starts, &mut entries);
            drop(starts);
            buckets.into_par_iter().for_each(|bucket| sorted.sort(bucket, 0));
        }
        sorted.entries = entries;
        sorted
    }

    /// From the record's start to its chunk's end.
    #[inline(always)]
    fn record(&self, entry: Entry) -> &[u8] {
        &self.chunks[(entry >> 32) as u32 as usize][entry as u32 as usize..]
    }

    #[inline(always)]
    fn prefetch(&self, entry: Entry) {
        let record = self.record(entry);
        [0, 64, 128].into_iter().filter_map(|at| record.get(at)).for_each(prefetch);
    }

    #[inline(always)]
    fn key_and_row(&self, entry: Entry) -> (&[u8], &[u8]) {
        let mut record = self.record(entry);
        (take_framed(&mut record), take_framed(&mut record))
    }

    #[inline(always)]
    fn whole(&self, entry: Entry) -> &[u8] {
        let (key, row) = self.key_and_row(entry);
        &self.record(entry)[..8 + key.len() + row.len()]
    }

    /// Sorts by the eight bytes at `depth`, and then each run of ties by the next eight.
    fn sort(&self, entries: &mut [Entry], depth: usize) {
        let tied = |a: &Entry, b: &Entry| a >> 64 == b >> 64;
        if entries.len() < PARALLEL
            || entries.is_sorted() && entries.first().zip(entries.last()).is_some_and(|(a, b)| tied(a, b))
        {
            entries.sort_unstable();
            // A bucket's records are fetched together, or each short run of ties would wait for its own.
            for [a, b] in entries.array_windows().take(if depth == 0 { PARALLEL } else { 0 }) {
                if tied(a, b) {
                    [a, b].into_iter().filter_map(|&entry| self.record(entry).first()).for_each(prefetch);
                }
            }
            entries.chunk_by_mut(tied).for_each(|ties| self.break_ties(ties, depth + 8));
        } else {
            entries.par_sort_unstable();
            entries.par_chunk_by_mut(tied).for_each(|ties| self.break_ties(ties, depth + 8));
        }
    }

    #[inline]
    fn break_ties(&self, ties: &mut [Entry], depth: usize) {
        const DEEPEST: usize = 256;
        let key = |entry: Entry| take_framed(&mut self.record(entry));
        // No key is a prefix of another, so if one has ended they all have.
        if ties.len() < 2 || key(ties[0]).len() <= depth {
            return;
        }
        if depth >= DEEPEST {
            return ties.sort_by(|&a, &b| key(a).cmp(key(b)));
        }
        for entry in ties.iter_mut() {
            *entry = Entry::from(key_word(self.record(*entry), depth)) << 64 | Entry::from(*entry as u64);
        }
        self.sort(ties, depth);
    }
}

struct Merge {
    tape: Tape,
    cursors: Vec<Cursor>,
    /// The first bytes of each run's next key, and the run; the least first.
    heap: Vec<(u128, usize)>,
    started: bool,
}

impl Merge {
    fn sift(&mut self, mut index: usize) {
        let less = |a: &(u128, usize), b: &(u128, usize)| match a.0 == b.0 {
            true => (self.cursors[a.1].key(), a.1) < (self.cursors[b.1].key(), b.1),
            false => a.0 < b.0,
        };
        while let Some(left) = self.heap.get(2 * index + 1) {
            let child =
                2 * index + 1 + usize::from(self.heap.get(2 * index + 2).is_some_and(|right| less(right, left)));
            if !less(&self.heap[child], &self.heap[index]) {
                return;
            }
            self.heap.swap(index, child);
            index = child;
        }
    }

    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if let Some(&(_, run)) = self.heap.first().filter(|_| self.started) {
            if self.cursors[run].advance(&self.tape)? {
                self.heap[0].0 = short::head(self.cursors[run].key());
            } else {
                self.heap.swap_remove(0);
            }
            self.sift(0);
        }
        self.started = true;
        Ok(self.heap.first().map(|&(_, run)| (self.cursors[run].key(), self.cursors[run].row())))
    }
}

enum From {
    /// With the number of records already given out.
    Memory(InMemory, usize),
    Runs(Merge),
}

pub struct Sorted {
    from: From,
    _reservation: Reservation,
}

impl Sorted {
    /// The next key and row.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        match &mut self.from {
            From::Memory(sorted, next) => {
                *next += 1;
                sorted.entries.get(*next + AHEAD).into_iter().for_each(|&entry| sorted.prefetch(entry));
                Ok(sorted.entries.get(*next - 1).map(|&entry| sorted.key_and_row(entry)))
            }
            From::Runs(merge) => merge.next(),
        }
    }

    /// The rows, which have `width` values each, as batches.
    pub fn into_reader(mut self, width: usize, block_size: Option<usize>) -> Box<dyn Reader> {
        if let From::Memory(sorted, _) = self.from {
            let average = sorted.chunks.iter().map(Vec::len).sum::<usize>() / sorted.entries.len().max(1);
            let rows = (block_size.unwrap_or(BATCH_BYTES) / average.max(1)).clamp(1, BATCH_ROWS);
            return Box::new(Gather {
                sorted,
                width,
                rows,
                next: AtomicUsize::new(0),
                _reservation: self._reservation,
            });
        }
        RecordReader::new(width, block_size, move |out| {
            Ok(self.next()?.map(|(_, row)| framed(out, |out| out.extend_from_slice(row))).is_some())
        })
    }
}

/// Lets each worker collect its own batch from memory.
struct Gather {
    sorted: InMemory,
    width: usize,
    rows: usize,
    next: AtomicUsize,
    _reservation: Reservation,
}

impl Reader for Gather {
    fn fetch(&self, block: &mut Block) -> Result<bool> {
        let start = self.next.fetch_add(self.rows, Relaxed);
        block.range = start..self.sorted.entries.len().min(start + self.rows);
        Ok(!block.range.is_empty())
    }

    fn decode<'a>(&'a self, block: &'a mut Block, context: &Context<'a>) -> Rows<'a> {
        let entries = &self.sorted.entries[block.range.clone()];
        let rows = entries.iter().enumerate().map(|(position, &entry)| {
            entries.get(position + AHEAD).into_iter().for_each(|&entry| self.sorted.prefetch(entry));
            (position, self.sorted.key_and_row(entry).1)
        });
        let columns = decode_rows(rows, entries.len(), self.width, context.arena);
        Rows { len: entries.len(), columns, ..Rows::default() }
    }
}
