//! Short strings, 32 bytes at a time. Work of a fixed size has no branch on their lengths, which are hard to predict.

use std::cmp::Ordering;

use wide::bytemuck::cast;
use wide::{i8x16, u8x16};

use super::digits;
use super::processor::words;

pub const WIDTH: usize = 32;

/// The first `8 × N` bytes, filled up with zeros.
#[inline(always)]
pub fn padded<const N: usize>(bytes: &[u8]) -> [u64; N] {
    static MASKS: [[u8; WIDTH]; 2] = [[0xFF; WIDTH], [0; WIDTH]];
    let (masks, _) = MASKS.as_flattened()[WIDTH - bytes.len().min(WIDTH)..][..WIDTH].as_chunks();
    let words = words::<N>(bytes);
    std::array::from_fn(|at| words[at] & u64::from_le_bytes(masks[at]))
}

#[inline(always)]
pub fn as_bytes(words: [u64; 4]) -> [u8; WIDTH] {
    cast(words.map(u64::to_le))
}

#[inline(always)]
fn lanes(bytes: &[u8]) -> [u8x16; 2] {
    cast(as_bytes(words(bytes)))
}

/// The first 32 bytes with their ASCII letters in upper case, or in lower.
#[inline(always)]
pub fn recased<const UPPER: bool>(bytes: &[u8]) -> [u8; WIDTH] {
    let ([low, high], first) = (lanes(bytes), u8x16::splat(if UPPER { b'a' } else { b'A' }));
    let is_letter = |place: u8x16| place.min(u8x16::splat(25)).simd_eq(place);
    cast([low ^ is_letter(low - first) & u8x16::splat(0x20), high ^ is_letter(high - first) & u8x16::splat(0x20)])
}

#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        length @ ..=WIDTH => digits::append(out, as_bytes(words(bytes)), length),
        _ => out.extend_from_slice(bytes),
    }
}

/// A bit for each of the first 32 bytes that passes `test`.
#[inline(always)]
fn select(bytes: &[u8], test: impl Fn(u8x16) -> u32) -> u32 {
    let [low, high] = lanes(bytes);
    (test(low) | test(high) << 16) & ((1_u64 << bytes.len().min(WIDTH)) - 1) as u32
}

/// The bytes that, taken as signed, exceed `floor`.
#[inline(always)]
fn above(lane: u8x16, floor: u8) -> u32 {
    lane.cast_signed().simd_gt(i8x16::splat(floor.cast_signed())).to_bitmask()
}

/// A bit for each of the first 32 bytes that starts a character.
#[inline(always)]
fn starts(bytes: &[u8]) -> u32 {
    select(bytes, |lane| above(lane, 0xBF))
}

/// A bit for each of the first 32 bytes that starts a character outside ASCII.
#[inline(always)]
pub fn wide_starts(bytes: &[u8]) -> u32 {
    select(bytes, |lane| above(lane, 0xBF) & lane.to_bitmask())
}

/// A bit for each of the first 32 bytes that is one of `wanted`.
#[inline(always)]
pub fn places<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> u32 {
    let same = |lane: u8x16, byte| lane.simd_eq(u8x16::splat(byte)).to_bitmask();
    select(bytes, |lane| wanted.iter().fold(0, |found, &byte| found | same(lane, byte)))
}

#[inline(always)]
pub fn is_ascii(bytes: &[u8]) -> bool {
    match bytes.len() {
        ..=WIDTH => padded::<4>(bytes).iter().fold(0, |all, word| all | word) & digits::repeated(0x80) == 0,
        _ => bytes.is_ascii(),
    }
}

#[inline(always)]
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is UTF-8.
    if is_ascii(bytes) { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}

#[inline(always)]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        ..=16 => (a.len() == b.len()) & (head(a) == head(b)),
        length => length == b.len() && compare(a, b).is_eq(),
    }
}

/// The first 16 bytes, as a number that orders as they do.
#[inline(always)]
pub fn head(bytes: &[u8]) -> u128 {
    let [high, low] = padded(bytes);
    u128::from(high.swap_bytes()) << 64 | u128::from(low.swap_bytes())
}

#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match head(a).cmp(&head(b)) {
        Ordering::Equal if a.len().min(b.len()) > 16 => a[16..].cmp(&b[16..]),
        order => order.then(a.len().cmp(&b.len())),
    }
}

/// The number of characters.
#[inline(always)]
pub fn length(text: &str) -> usize {
    if text.len() <= WIDTH { starts(text.as_bytes()).count_ones() as usize } else { text.chars().count() }
}

/// The byte offset that follows `count` characters, or the end.
#[inline(always)]
pub fn character_offset(text: &str, count: usize) -> usize {
    match text.as_bytes().get(..count) {
        None => text.len(),
        Some(head) if is_ascii(head) => count,
        Some(_) => offset_among_wide(text.as_bytes(), count),
    }
}

fn offset_among_wide(bytes: &[u8], mut count: usize) -> usize {
    for base in (0..bytes.len()).step_by(WIDTH) {
        let starts = starts(&bytes[base..]);
        match count.checked_sub(starts.count_ones() as usize) {
            Some(rest) => count = rest,
            None => return base + (0..count).fold(starts, |bits, _| bits & (bits - 1)).trailing_zeros() as usize,
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

        /// The text lies among other bytes, on either side of a page's end or across it.
        #[test]
        fn each_agrees_with_the_standard_library(
            own in "[a\0é€𝄞]{0,24}|[ab]{0,70}|[ -~]{0,40}",
            other in "[a\0é]{0,3}",
            before_page_end in 0..80_usize,
            count in 0..72_usize,
        ) {
            let mut pages = vec![0xC3_u8; 3 * 4096];
            let start = pages.as_ptr().align_offset(4096) + 4096 - before_page_end;
            pages[start..][..own.len()].copy_from_slice(own.as_bytes());
            let bytes = &pages[start..][..own.len()];
            let text = as_text(bytes).unwrap();
            let mut out = vec![1];
            append(&mut out, bytes);
            prop_assert_eq!(&out[1..], bytes);
            prop_assert_eq!(is_ascii(bytes), own.is_ascii());
            prop_assert_eq!(length(text), own.chars().count());
            prop_assert_eq!(character_offset(text, count), own.chars().take(count).map(char::len_utf8).sum::<usize>());
            let first = own.bytes().take(WIDTH).position(|byte| byte == 0 || byte == b'b');
            prop_assert_eq!(places(bytes, [0, b'b']).trailing_zeros() as usize, first.unwrap_or(WIDTH));
            let short = &bytes[..bytes.len().min(WIDTH)];
            prop_assert_eq!(&recased::<true>(bytes)[..short.len()], short.to_ascii_uppercase());
            let near = own.chars().take(count).chain(other.chars()).collect::<String>();
            prop_assert_eq!(compare(bytes, near.as_bytes()), own.cmp(&near));
            prop_assert_eq!(equal(bytes, near.as_bytes()), own == near);
        }
    }
}
