//! A string that is put together in a batch's arena.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;

use crate::value::processor::words;
use crate::value::short::{WIDTH, as_bytes};
use crate::value::{Value, repeated};

/// It only ever takes whole strings, so it always holds UTF-8.
pub struct Joined<'a>(BumpVec<'a, u8>);

impl<'a> Joined<'a> {
    /// `length` is what it is expected to take, in bytes.
    #[inline(always)]
    pub fn new(length: usize, arena: &'a Bump) -> Self {
        Self(BumpVec::with_capacity_in(length + WIDTH, arena))
    }

    /// Takes the first `length` bytes of the words.
    #[inline(always)]
    fn put(&mut self, words: [u64; 4], length: usize) {
        let end = self.0.len() + length;
        self.0.extend_from_slice_copy(&as_bytes(words));
        self.0.truncate(end);
    }

    #[inline(always)]
    pub fn push(&mut self, text: &str) {
        match text.len() {
            length @ ..=WIDTH => self.put(words(text.as_bytes()), length),
            _ => self.0.extend_from_slice_copy(text.as_bytes()),
        }
    }

    #[inline(always)]
    pub fn push_character(&mut self, character: char) {
        let mut bytes = [0; 4];
        let end = self.0.len() + character.encode_utf8(&mut bytes).len();
        self.0.extend_from_slice_copy(&bytes);
        self.0.truncate(end);
    }

    #[inline(always)]
    pub fn repeat(&mut self, character: char, count: usize) {
        match u8::try_from(character) {
            Ok(byte @ ..0x80) if count <= WIDTH => self.put([repeated(byte); 4], count),
            Ok(byte @ ..0x80) => self.0.resize(self.0.len() + count, byte),
            _ => (0..count).for_each(|_| self.push_character(character)),
        }
    }

    /// Puts the ASCII letters of `text` in upper case, or in lower.
    #[inline(always)]
    pub fn push_in_case<const UPPER: bool>(&mut self, text: &str) {
        let first = if UPPER { b'a' } else { b'A' };
        let recased = |word: u64| {
            let low = word & repeated(0x7F);
            let letters = (low + repeated(0x80 - first)) & !(low + repeated(0x80 - first - 26)) & !word;
            word ^ (letters & repeated(0x80)) >> 2
        };
        text.as_bytes().chunks(WIDTH).for_each(|chunk| self.put(words(chunk).map(recased), chunk.len()));
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn finish(self) -> Value<'a> {
        debug_assert!(str::from_utf8(&self.0).is_ok());
        // SAFETY: each method adds exactly the bytes of a string, or those with ASCII letters in place of others.
        Value::String(unsafe { str::from_utf8_unchecked(self.0.into_bump_slice()) })
    }
}
