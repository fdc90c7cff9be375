//! A string that is put together in a batch's arena.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;

use crate::value::Value;
use crate::value::processor::words;
use crate::value::short::{WIDTH, as_bytes, recased, wide_starts};

/// It only ever takes whole strings, so it always holds UTF-8.
pub struct Joined<'a>(BumpVec<'a, u8>);

impl<'a> Joined<'a> {
    /// `length` is what it is expected to take, in bytes.
    #[inline(always)]
    pub fn new(length: usize, arena: &'a Bump) -> Self {
        Self(BumpVec::with_capacity_in(length + WIDTH, arena))
    }

    /// Takes the first `length` bytes of `bytes`.
    #[inline(always)]
    fn put(&mut self, bytes: [u8; WIDTH], length: usize) {
        let end = self.0.len() + length;
        self.0.extend_from_slice_copy(&bytes);
        self.0.truncate(end);
    }

    #[inline(always)]
    pub fn push(&mut self, text: &str) {
        match text.len() {
            length @ ..=WIDTH => self.put(as_bytes(words(text.as_bytes())), length),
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
            Ok(byte @ ..0x80) if count <= WIDTH => self.put([byte; WIDTH], count),
            Ok(byte @ ..0x80) => self.0.resize(self.0.len() + count, byte),
            _ => (0..count).for_each(|_| self.push_character(character)),
        }
    }

    /// Puts `text` in upper case or in lower, as `in_case` does a character.
    #[inline(always)]
    pub fn push_in_case<const UPPER: bool>(&mut self, text: &str, in_case: impl Fn(char) -> char) {
        let start = self.0.len();
        for chunk in text.as_bytes().chunks(WIDTH) {
            self.put(recased::<UPPER>(chunk), chunk.len());
        }
        for (number, chunk) in text.as_bytes().chunks(WIDTH).enumerate() {
            let mut starts = wide_starts(chunk);
            while starts != 0 {
                let at = number * WIDTH + starts.trailing_zeros() as usize;
                let old = text[at..].chars().next().unwrap_or_default();
                let new = in_case(old);
                if new.len_utf8() != old.len_utf8() {
                    self.0.truncate(start + at);
                    return text[at..].chars().for_each(|character| self.push_character(in_case(character)));
                }
                new.encode_utf8(&mut self.0[start + at..]);
                starts &= starts - 1;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn finish(self) -> Value<'a> {
        debug_assert!(str::from_utf8(&self.0).is_ok());
        // SAFETY: each method adds exactly the bytes of a string, or puts a character in place of one as long.
        Value::String(unsafe { str::from_utf8_unchecked(self.0.into_bump_slice()) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

        /// The capitals of `ı` and `ɐ` take fewer and more bytes than they do.
        #[test]
        fn it_holds_what_a_string_would(text in "[a-z@{é€𝄞]{0,50}[aıɐ]{0,3}", filler in "[ é]", count in 0..40_usize) {
            let (arena, filler) = (Bump::new(), filler.chars().next().unwrap());
            let mut joined = Joined::new(0, &arena);
            joined.push(&text);
            joined.repeat(filler, count);
            joined.push_in_case::<true>(&text, |character| character.to_uppercase().next().unwrap());
            let expected = format!("{text}{}{}", filler.to_string().repeat(count), text.to_uppercase());
            prop_assert_eq!(joined.finish(), Value::String(&expected));
        }
    }
}
