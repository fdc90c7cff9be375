//! Sorts both sides so that rows which may pair are neighbours, and merges them.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::cells::{END, Row, as_number};
use super::layout::Layout;
use super::sides::Opened;
use super::tally::Tally;
use super::{Comparison, Options, matching};
use crate::diagnostic::Result;
use crate::engine::store::{Budget, Records, Sort, Sorted};

/// Fixed, so that a report does not depend on the number of threads.
const SHARDS: usize = 8;
const HASH: usize = 16;

/// What a row is sorted by.
#[derive(Clone, Copy)]
enum Order {
    /// A hash of its key.
    Key,
    /// A hash of all that must match exactly, and then its number in this tolerant column.
    Bag(usize),
}

impl Order {
    /// Paired rows are compared cell by cell, so a collision cannot hide a difference.
    #[inline]
    fn key(self, row: Row<'_>, layout: &Layout, exact: &mut Vec<u8>) -> ([u8; HASH + 8], usize) {
        let (mut key, mut length) = ([0; HASH + 8], HASH);
        exact.clear();
        let hashed = match self {
            Self::Bag(_) if layout.dimensions == 0 => row.text(),
            Self::Bag(wanted) => {
                let mut dimension = 0;
                for (column, cell) in row.cells().enumerate() {
                    let number = layout.is_tolerant(column).then(|| as_number(cell));
                    exact.extend_from_slice(if number.flatten().is_some() { b"\xFD" } else { cell });
                    exact.push(END);
                    if let Some(number) = number.filter(|_| dimension == wanted) {
                        let bits = number.unwrap_or(0.0).to_bits();
                        key[HASH..]
                            .copy_from_slice(&(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).to_be_bytes());
                    }
                    dimension += usize::from(number.is_some());
                }
                length += 8;
                exact
            }
            Self::Key => {
                let cells = row.cells().enumerate().take(layout.keys.last().map_or(0, |last| last + 1));
                for (_, cell) in cells.filter(|(column, _)| layout.keys.contains(column)) {
                    exact.extend_from_slice(cell);
                    exact.push(END);
                }
                exact
            }
        };
        for (half, seed) in key[..HASH].chunks_mut(8).zip([0x9E37_79B9_7F4A_7C15, 0xC2B2_AE3D_27D4_EB4F]) {
            half.copy_from_slice(&FixedState::with_seed(seed).hash_one(hashed).to_be_bytes());
        }
        (key, length)
    }
}

/// The number that ends a key of [`Order::Bag`].
fn number_in(key: &[u8]) -> f64 {
    let bits = u64::from_be_bytes(*key.last_chunk().expect("a key is longer"));
    f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })
}

/// A block's rows, by shard.
pub struct Dealt {
    shards: [Records; SHARDS],
    room: Vec<u8>,
}

impl Dealt {
    pub fn new(bytes: usize) -> Self {
        Self { shards: std::array::from_fn(|_| Records::with_capacity(2 * bytes / SHARDS)), room: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], layout: &Layout) {
        let order = if layout.keys.is_empty() { Order::Bag(0) } else { Order::Key };
        let (key, length) = order.key(Row(row), layout, &mut self.room);
        self.shards[usize::from(key[HASH - 1]) % SHARDS]
            .push(|out| out.extend_from_slice(&key[..length]), |out| out.extend_from_slice(row));
    }
}

/// One side's rows.
pub struct Shards(Vec<Sort>);

impl Shards {
    pub fn add(&mut self, dealt: Dealt) -> Result<()> {
        // A clone has no spare room.
        self.0.iter_mut().zip(dealt.shards).try_for_each(|(sort, records)| sort.add(records.clone()))
    }
}

/// Rows of both sides that are put aside, to be merged in another order.
struct Aside {
    order: Order,
    sorts: [(Sort, Records); 2],
    room: Vec<u8>,
}

impl Aside {
    fn new(order: Order, budget: &Arc<Budget>) -> Self {
        Self { order, sorts: [0, 1].map(|_| (Sort::new(budget), Records::default())), room: Vec::new() }
    }

    fn push(&mut self, side: usize, row: &[u8], layout: &Layout) -> Result<()> {
        let (key, length) = self.order.key(Row(row), layout, &mut self.room);
        let (sort, records) = &mut self.sorts[side];
        records.push(|out| out.extend_from_slice(&key[..length]), |out| out.extend_from_slice(row));
        if records.is_full() { sort.add(std::mem::take(records)) } else { Ok(()) }
    }

    fn finish(self) -> Result<[Stream; 2]> {
        let [left, right] = self.sorts.map(|(mut sort, records)| sort.add(records).and_then(|()| Stream::new(sort)));
        Ok([left?, right?])
    }
}

struct Stream {
    sorted: Sorted,
    /// Empty at the end.
    key: Vec<u8>,
    row: Vec<u8>,
}

impl Stream {
    fn new(mut sort: Sort) -> Result<Self> {
        let mut stream = Self { sorted: sort.finish()?, key: Vec::new(), row: Vec::new() };
        stream.advance().map(|()| stream)
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        let (key, row) = self.sorted.next()?.unwrap_or_default();
        key.clone_into(&mut self.key);
        row.clone_into(&mut self.row);
        Ok(())
    }
}

/// The side whose row comes next.
#[inline]
fn least([left, right]: &[Stream; 2]) -> Option<usize> {
    match (left.key.is_empty(), right.key.is_empty()) {
        (true, true) => None,
        (false, false) => Some(usize::from(right.key < left.key)),
        (ended, _) => Some(usize::from(ended)),
    }
}

struct Merger<'m> {
    layout: &'m Layout,
    budget: &'m Arc<Budget>,
    tally: Tally<'m>,
    /// Takes the rows without a partner, where they have a second chance.
    unpaired: Option<Aside>,
}

impl Merger<'_> {
    fn alone(&mut self, side: usize, row: &[u8]) -> Result<()> {
        match &mut self.unpaired {
            Some(aside) => aside.push(side, row, self.layout)?,
            None => self.tally.alone(side, Row(row)),
        }
        Ok(())
    }

    /// Pairs the rows of equal keys in their order.
    fn zip(&mut self, mut streams: [Stream; 2]) -> Result<()> {
        while let Some(side) = least(&streams) {
            if streams[0].key == streams[1].key {
                self.tally.pair(streams.each_ref().map(|it| Row(&it.row)));
                streams[1 - side].advance()?;
            } else {
                self.alone(side, &streams[side].row)?;
            }
            streams[side].advance()?;
        }
        Ok(())
    }

    /// Rows that share a key are compared as bags, and those left over are paired in their order.
    fn by_key(&mut self, mut streams: [Stream; 2]) -> Result<()> {
        let (mut repeated, mut key, mut firsts) = (None, Vec::new(), [Vec::new(), Vec::new()]);
        while let Some(side) = least(&streams) {
            key.clone_from(&streams[side].key);
            for (stream, first) in streams.iter_mut().zip(&mut firsts) {
                first.clear();
                if stream.key == key {
                    std::mem::swap(first, &mut stream.row);
                    stream.advance()?;
                }
            }
            if streams.iter().any(|stream| stream.key == key) {
                let aside = repeated.get_or_insert_with(|| Aside::new(Order::Bag(0), self.budget));
                for (side, stream) in streams.iter_mut().enumerate().filter(|(side, _)| !firsts[*side].is_empty()) {
                    self.tally.repeated_keys[side] += u64::from(stream.key == key);
                    aside.push(side, &firsts[side], self.layout)?;
                    while stream.key == key {
                        aside.push(side, &stream.row, self.layout)?;
                        stream.advance()?;
                    }
                }
            } else if firsts[1 - side].is_empty() {
                self.tally.alone(side, Row(&firsts[side]));
            } else {
                self.tally.pair(firsts.each_ref().map(|it| Row(it)));
            }
        }
        drop(streams);
        let Some(repeated) = repeated else { return Ok(()) };
        self.unpaired = Some(Aside::new(Order::Key, self.budget));
        self.as_bags(repeated.finish()?, 0)?;
        self.unpaired.take().map_or(Ok(()), |unpaired| self.zip(unpaired.finish()?))
    }

    /// No pair spans a gap in the sorted numbers, so the rows between two gaps are matched on their own. If they are
    /// too many to hold, they are sorted again by the next column's numbers.
    fn as_bags(&mut self, mut streams: [Stream; 2], dimension: usize) -> Result<()> {
        let layout = self.layout;
        if layout.dimensions == 0 {
            return self.zip(streams);
        }
        let room = (self.budget.limit() / 64).max(1 << 18);
        let (mut cluster, mut last) = (matching::Cluster::default(), Vec::new());
        while let Some(side) = least(&streams) {
            last.clone_from(&streams[side].key);
            let (mut aside, mut most) = (None::<Aside>, room);
            while let Some(side) = least(&streams)
                && streams[side].key[..HASH] == last[..HASH]
                && layout.tolerance.is_near(number_in(&streams[side].key), number_in(&last))
            {
                last.clone_from(&streams[side].key);
                match &mut aside {
                    Some(aside) => aside.push(side, &streams[side].row, layout)?,
                    None => cluster.push(side, &streams[side].row),
                }
                streams[side].advance()?;
                // Equal keys are taken from the two sides in turn, so that their rows meet before the room is full.
                if aside.is_none() && streams[1 - side].key == last {
                    cluster.push(1 - side, &streams[1 - side].row);
                    streams[1 - side].advance()?;
                }
                if cluster.size() > most && dimension + 1 < layout.dimensions && dimension < 200 {
                    let next = aside.insert(Aside::new(Order::Bag(dimension + 1), self.budget));
                    std::mem::take(&mut cluster).rows().try_for_each(|(side, row)| next.push(side, row.0, layout))?;
                } else if cluster.size() > most && layout.dimensions == 1 {
                    // In one column, pairing in sorted order is the best there is, so it need not wait for the rest.
                    self.settle(&mut cluster, Some(number_in(&last)))?;
                    most = room.max(2 * cluster.size());
                }
            }
            match aside {
                Some(aside) => self.as_bags(aside.finish()?, dimension + 1)?,
                None => self.settle(&mut cluster, None)?,
            }
        }
        Ok(())
    }

    /// Empties the cluster, but for the unpaired rows that are near the numbers `to_come`.
    fn settle(&mut self, cluster: &mut matching::Cluster, to_come: Option<f64>) -> Result<()> {
        let (layout, mut kept) = (self.layout, Vec::new());
        for (side, row) in cluster.pair(layout, &mut self.tally.matched) {
            match to_come.filter(|&next| layout.numbers(row).all(|it| layout.tolerance.is_near(it, next))) {
                Some(_) => kept.push((side, row.0.to_vec())),
                None => self.alone(side, row.0)?,
            }
        }
        cluster.clear();
        kept.iter().for_each(|(side, row)| cluster.push(*side, row));
        Ok(())
    }
}

pub fn run(sides: &[Opened<'_>; 2], layout: &Layout, options: &Options, budget: &Arc<Budget>) -> Result<Comparison> {
    let [mut left, mut right] = [0, 1].map(|_| Shards((0..SHARDS).map(|_| Sort::new(budget)).collect()));
    let read = rayon::join(|| sides[0].read(0, layout, &mut left), || sides[1].read(1, layout, &mut right));
    read.0.and(read.1)?;
    let rows = [&left, &right].map(|shards| shards.0.iter().map(|sort| sort.count as u64).sum());
    let merge = |(left, right)| {
        let mut merger = Merger { layout, budget, tally: Tally::new(layout, options.examples), unpaired: None };
        let streams = [Stream::new(left)?, Stream::new(right)?];
        if layout.keys.is_empty() { merger.as_bags(streams, 0) } else { merger.by_key(streams) }.map(|()| merger.tally)
    };
    let tallies: Vec<Tally<'_>> =
        left.0.into_par_iter().zip(right.0).with_max_len(1).map(merge).collect::<Result<_>>()?;
    Ok(tallies.into_iter().fold(Tally::new(layout, options.examples), Tally::add).report(sides, rows))
}
