//! A hash table on encoded keys, which compares short ones without leaving the table.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::value::processor::prefetch;
use crate::value::short;

const HEAD: usize = 16;

#[derive(Clone, Copy)]
pub struct Key<'k> {
    head: [u64; 2],
    pub bytes: &'k [u8],
    pub hash: u64,
}

#[inline(always)]
fn hash(head: [u64; 2], tail: &[u8]) -> u64 {
    let mut hasher = FixedState::with_seed(0).build_hasher();
    hasher.write_u64(head[0]);
    hasher.write_u64(head[1]);
    match tail.len() {
        0 => {}
        1..=HEAD => short::padded::<2>(tail).into_iter().for_each(|word| hasher.write_u64(word)),
        _ => hasher.write(tail),
    }
    // A second fold spreads keys that differ only in their last bytes.
    FixedState::with_seed(1).hash_one(hasher.finish())
}

impl<'k> Key<'k> {
    #[inline(always)]
    pub fn of(bytes: &'k [u8]) -> Self {
        let head = short::padded(bytes);
        Self { head, bytes, hash: hash(head, bytes.get(HEAD..).unwrap_or_default()) }
    }

    #[inline(always)]
    fn tail(&self) -> &'k [u8] {
        self.bytes.get(HEAD..).unwrap_or_default()
    }
}

struct Entry<V> {
    head: [u64; 2],
    /// Where the rest of the key is in `tails`, in steps of [`HEAD`].
    tail: u32,
    /// So that the table grows without reading `tails`.
    hash: u32,
    value: V,
}

/// No key may be a prefix of another.
pub struct KeyMap<V> {
    table: HashTable<Entry<V>>,
    tails: Vec<u8>,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { table: HashTable::new(), tails: Vec::new() }
    }
}

/// The table takes a bucket from the low bits and a tag from the high ones.
#[inline(always)]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9E37_79B9_0000_0001)
}

impl<V> Entry<V> {
    #[inline(always)]
    fn tail<'t>(&self, tails: &'t [u8]) -> &'t [u8] {
        &tails[self.tail as usize * HEAD..]
    }

    #[inline(always)]
    fn is(&self, key: &Key<'_>, tails: &[u8]) -> bool {
        (self.head[0] == key.head[0]) & (self.head[1] == key.head[1])
            && (key.bytes.len() <= HEAD || self.ends_as(key, tails))
    }

    /// Apart, so that the test of a short key is small enough to be inlined.
    #[inline(never)]
    fn ends_as(&self, key: &Key<'_>, tails: &[u8]) -> bool {
        self.hash == key.hash as u32
            && self.tail(tails).get(..key.tail().len()).is_some_and(|tail| short::equal(tail, key.tail()))
    }
}

impl<V> KeyMap<V> {
    /// What a key costs beside its bytes, in a table that is growing.
    pub const OVERHEAD: usize = 3 * size_of::<Entry<V>>() + HEAD;

    pub fn with_capacity(capacity: usize) -> Self {
        Self { table: HashTable::with_capacity(capacity), tails: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// It is too large to stay in a core's own cache.
    pub fn is_large(&self) -> bool {
        self.table.len() > 4096
    }

    /// Fetches the entries that most likely hold the keys, and then the ends of long keys.
    #[inline(always)]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k Key<'k>> + Clone) {
        if !self.is_large() {
            return;
        }
        let entries = keys.filter_map(|key| self.table.find(spread(key.hash as u32), |_| true));
        entries.clone().for_each(prefetch);
        if !self.tails.is_empty() {
            entries.filter_map(|entry| entry.tail(&self.tails).first()).for_each(prefetch);
        }
    }

    #[inline(always)]
    pub fn get(&self, key: &Key<'_>) -> Option<&V> {
        self.table
            .find(
                spread(key.hash as u32),
                #[inline(always)]
                |entry| entry.is(key, &self.tails),
            )
            .map(|entry| &entry.value)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &Key<'_>) -> Option<&mut V> {
        self.table.find_mut(spread(key.hash as u32), |entry| entry.is(key, &self.tails)).map(|entry| &mut entry.value)
    }

    /// The key must be new.
    pub fn insert(&mut self, key: &Key<'_>, value: V) {
        let (tail, hash) = (u32::try_from(self.tails.len() / HEAD).expect("keys under 64 GiB"), key.hash as u32);
        self.tails.extend_from_slice(key.tail());
        self.tails.resize(self.tails.len().next_multiple_of(HEAD), 0);
        self.table.insert_unique(spread(hash), Entry { head: key.head, tail, hash, value }, |entry| spread(entry.hash));
    }
}
