//! Where batches come from.

use std::ops::Range;

use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Column, Context};

/// A batch is about this large, so that its text, columns and output all stay in a core's cache.
pub const BATCH_ROWS: usize = 768;
pub const BATCH_BYTES: usize = 96 * 1024;

/// A supply of rows. Blocks are fetched one at a time, in order, and decoded in parallel.
pub trait Reader: Sync {
    /// Fills `block` with the next rows, or returns `false` at the end.
    fn fetch(&self, block: &mut Block) -> Result<bool>;

    fn decode<'a>(&'a self, block: &'a mut Block, context: &Context<'a>) -> Rows<'a>;
}

/// One worker's undecoded rows. It is reused, and each reader uses the parts that it needs.
#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    /// For a reader that holds its rows in memory: which of them.
    pub range: Range<usize>,
    pub(super) file: super::flat_file::Scratch,
}

/// The rows of one block.
#[derive(Default)]
pub struct Rows<'a> {
    pub len: usize,
    pub columns: Vec<Column<'a>>,
    /// The rows that could not be read, in order, and why. They keep their positions.
    pub skipped: Vec<(u32, String)>,
    /// The row of each value that was cut to fit its field.
    pub cut: Vec<u32>,
    /// The rows with fewer fields than their definition, or with more.
    pub ragged: Vec<(u32, std::cmp::Ordering)>,
    /// What stops the session after these rows.
    pub fatal: Option<Diagnostic>,
    pub texts: Option<Texts<'a>>,
}

/// Rows as their file spells them.
pub struct Texts<'a> {
    pub file: &'a str,
    /// This block is the file's first.
    pub opens_file: bool,
    /// What was amiss in the file's opening.
    pub warning: Option<&'a str>,
    /// The partition that reads the file.
    pub partition: usize,
    pub row: Box<dyn Fn(u32) -> &'a str + 'a>,
}
