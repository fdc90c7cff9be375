//! A map from keys to rows that changes as rows pass, and overflows into sorted layers on disk.

use bumpalo::Bump;
use hashbrown::HashMap;

use super::{Cache, Key, Records, Reservation, Sort};
use crate::connect::record::framed;
use crate::diagnostic::Result;

/// This many layers of one tier become one of the next, so their number grows as the logarithm of the rows.
const FAN_IN: usize = 4;
/// However tight the budget, this much is held before it becomes a layer.
const SMALLEST_LAYER: usize = 1 << 20;

pub struct Layers {
    recent: HashMap<Box<[u8]>, Box<[u8]>>,
    held: usize,
    reservation: Reservation,
    /// Oldest first, each with the number of merges behind it.
    frozen: Vec<(u32, Cache)>,
    /// A Bloom filter of the frozen keys, which spares most new keys the disk.
    filter: Vec<u64>,
}

impl Layers {
    pub fn new(reservation: Reservation) -> Self {
        Self { recent: HashMap::new(), held: 0, reservation, frozen: Vec::new(), filter: Vec::new() }
    }

    pub fn put(&mut self, key: &[u8], row: Box<[u8]>) -> Result<()> {
        let size = key.len() + row.len() + 128;
        let replaced = self.recent.insert(key.into(), row).map_or(0, |old| key.len() + old.len() + 128);
        let growth = size.saturating_sub(replaced);
        self.held += growth;
        // The other half is for sorting them.
        if self.reservation.grow(2 * growth) || self.held < SMALLEST_LAYER.min(self.reservation.budget.limit()) {
            return Ok(());
        }
        self.freeze()
    }

    pub fn get<'a>(&self, key: &Key<'_>, arena: &'a Bump) -> Result<Option<&'a [u8]>> {
        let mut found = self.recent.get(key.bytes).map(|row| &**row);
        let (word, bits) = filter_place(key, self.filter.len());
        if self.filter.get(word).is_some_and(|word| word & bits == bits) {
            for (_, layer) in self.frozen.iter().rev() {
                if found.is_none() {
                    found = layer.next_match(&mut layer.range(key), |_| key.bytes, arena)?;
                }
            }
        }
        Ok(found.map(|row| &*arena.alloc_slice_copy(row)))
    }

    /// Writes the recent rows as a layer, together with the layers that are due to merge.
    fn freeze(&mut self) -> Result<()> {
        self.reservation.clear();
        let budget = self.reservation.budget.clone();
        self.filter.resize((budget.limit() / 64).max(1 << 14), 0);
        self.reservation.grow(size_of_val(self.filter.as_slice()));
        self.held = 0;

        // The sort is stable and the cache keeps each key's first row, so the newest go in first.
        let (mut sort, mut records) = (Sort::new(&budget), Records::default());
        for (key, row) in std::mem::take(&mut self.recent) {
            let (word, bits) = filter_place(&Key::of(&key), self.filter.len());
            self.filter[word] |= bits;
            push(&mut records, &key, &row);
            add_if_full(&mut sort, &mut records)?;
        }
        let mut tier = 0;
        while let Some(first) = self.frozen.len().checked_sub(FAN_IN - 1).filter(|&at| self.frozen[at].0 == tier) {
            for (_, layer) in self.frozen.drain(first..).rev() {
                let mut page = 0;
                while layer.page(page, |key, row| push(&mut records, key, row))? {
                    add_if_full(&mut sort, &mut records)?;
                    page += 1;
                }
            }
            tier += 1;
        }
        sort.add(records)?;
        self.frozen.push((tier, Cache::build(&mut sort, Vec::new(), 1, &budget, false)?));
        // Every worker has allocated some of these rows, and each would keep its part of the memory for a while.
        mimalloc::collect(true);
        Ok(())
    }
}

/// The key's word in a filter of `words`, and its four bits there.
fn filter_place(key: &Key<'_>, words: usize) -> (usize, u64) {
    let word = (u128::from(key.hash) * words as u128) >> 64;
    (word as usize, (0..4).fold(0, |bits, number| bits | 1 << (key.hash >> (6 * number) & 63)))
}

fn push(records: &mut Records, key: &[u8], row: &[u8]) {
    let cached = |out: &mut Vec<u8>| [key, row].into_iter().for_each(|part| framed(out, |out| out.extend(part)));
    records.push(|out| out.extend(key), cached);
}

fn add_if_full(sort: &mut Sort, records: &mut Records) -> Result<()> {
    if records.is_full() { sort.add(std::mem::take(records)) } else { Ok(()) }
}
