//! Encoded rows on their way into a store, and out again as batches.

use std::sync::Mutex;

use super::key::{KeyPart, encode_key};
use crate::connect::record::{decode_rows, encode_row, framed, take_framed};
use crate::connect::{BATCH_BYTES, BATCH_ROWS, Block, Reader, Rows};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Slot};
use crate::expr::Context;
use crate::value::short;

/// Rows to be sorted: each is a framed key, then a framed row.
#[derive(Clone, Default)]
pub struct Records {
    pub(super) bytes: Vec<u8>,
    /// The first eight bytes of each key, and where its record starts.
    pub(super) starts: Vec<(u64, u32)>,
}

/// Eight bytes of the key of `record`, from `depth` on.
#[inline(always)]
pub(super) fn key_word(record: &[u8], depth: usize) -> u64 {
    let [word] = short::padded(take_framed(&mut &*record).get(depth..).unwrap_or_default());
    word.swap_bytes()
}

impl Records {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), starts: Vec::with_capacity(bytes / 128) }
    }

    /// The rows in chunks of the exact size, and small enough that the allocator packs them tightly.
    pub fn of(keys: &[KeyPart], values: &[Slot], rows: &[u32], batch: &Batch<'_>) -> Vec<Self> {
        const CHUNK: usize = 60 * 1024;
        let (key_columns, columns) = (batch.get(keys.iter().map(|part| part.slot)), batch.get(values.iter().copied()));
        let mut chunks = Vec::new();
        let mut records = Self { bytes: Vec::with_capacity(CHUNK + 4096), starts: Vec::with_capacity(rows.len()) };
        for (number, &row) in rows.iter().enumerate() {
            records.push(
                |out| keys.iter().zip(&key_columns).for_each(|(part, column)| encode_key(out, column.at(row), part)),
                |out| encode_row(out, &columns, row),
            );
            if records.bytes.len() >= CHUNK || number + 1 == rows.len() {
                chunks.push(records.clone());
                records.bytes.clear();
                records.starts.clear();
            }
        }
        chunks
    }

    #[inline(always)]
    pub fn push(&mut self, key: impl FnOnce(&mut Vec<u8>), row: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        framed(&mut self.bytes, key);
        framed(&mut self.bytes, row);
        self.starts.push((key_word(&self.bytes[start..], 0), start as u32));
    }

    /// It holds a batch's worth.
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES
    }
}

type Fill<'f> = Box<dyn FnMut(&mut Vec<u8>) -> Result<bool> + Send + 'f>;

/// Batches from a function that appends framed rows, and returns `false` once it has no more.
pub struct RecordReader<'f> {
    fill: Mutex<Option<Fill<'f>>>,
    width: usize,
    block_size: Option<usize>,
}

impl<'f> RecordReader<'f> {
    pub fn new(
        width: usize,
        block_size: Option<usize>,
        fill: impl FnMut(&mut Vec<u8>) -> Result<bool> + Send + 'f,
    ) -> Box<Self> {
        Box::new(Self { fill: Mutex::new(Some(Box::new(fill))), width, block_size })
    }
}

impl Reader for RecordReader<'_> {
    fn fetch(&self, block: &mut Block) -> Result<bool> {
        let mut open = self.fill.lock().unwrap();
        block.bytes.clear();
        let size = self.block_size.unwrap_or(BATCH_BYTES.min(BATCH_ROWS * (4 + 10 * self.width)));
        while let Some(fill) = open.as_mut().filter(|_| block.bytes.len() < size) {
            if !fill(&mut block.bytes)? {
                *open = None;
            }
        }
        Ok(!block.bytes.is_empty())
    }

    fn decode<'a>(&'a self, block: &'a mut Block, context: &Context<'a>) -> Rows<'a> {
        let mut bytes = block.bytes.as_slice();
        let rows: Vec<&[u8]> = std::iter::from_fn(|| (!bytes.is_empty()).then(|| take_framed(&mut bytes))).collect();
        let len = rows.len();
        Rows {
            len,
            columns: decode_rows(rows.into_iter().enumerate(), len, self.width, context.arena),
            ..Rows::default()
        }
    }
}
