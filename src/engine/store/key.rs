//! Keys as bytes that compare as their values do. No key is a prefix of another.

use chrono::{Datelike, Timelike};

use super::key_map::Key;
use crate::engine::batch::Slot;
use crate::expr::Column;
use crate::value::processor::words;
use crate::value::{Decimal, Value, WHOLE_POWERS, repeated, short};

/// One column of a key.
#[derive(Clone, Copy, Debug)]
pub struct KeyPart {
    pub slot: Slot,
    pub descending: bool,
    pub null_is_low: bool,
    pub ignore_case: bool,
}

impl KeyPart {
    /// Ascending, with NULL last.
    pub fn of(slot: Slot) -> Self {
        Self { slot, descending: false, null_is_low: false, ignore_case: false }
    }
}

/// The first byte of a value is never 0 or 255, which leaves those for NULL.
#[inline(always)]
pub fn encode_key(out: &mut Vec<u8>, value: &Value<'_>, part: &KeyPart) {
    let start = out.len();
    match *value {
        Value::Null => out.push(if part.null_is_low { 0 } else { 255 }),
        Value::Integer(n) => {
            // Only the bytes that matter, so that more of a key fits in a sort's prefix.
            let length = 8 - (n ^ (n >> 63)).leading_zeros() as usize / 8;
            let mut bytes = [if n < 0 { 0x7F - length as u8 } else { 0x80 + length as u8 }; 9];
            bytes[1..].copy_from_slice(&n.wrapping_shl(64 - 8 * length as u32).to_be_bytes());
            out.extend_from_slice(&bytes);
            out.truncate(start + 1 + length);
        }
        Value::Double(n) => {
            let bits = (n + 0.0).to_bits();
            let bytes = (bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)).to_be_bytes();
            if !(2..=253).contains(&bytes[0]) {
                out.push(bytes[0].clamp(1, 254));
            }
            out.extend_from_slice(&bytes);
        }
        Value::Decimal(n) => decimal(out, n),
        Value::Date(date) => {
            let day = (date.year() as u64) << 9 | u64::from(date.ordinal());
            let second = (1 << 23 | day) << 17 | u64::from(date.num_seconds_from_midnight());
            let fraction = date.nanosecond();
            out.extend_from_slice(&((second << 1 | u64::from(fraction != 0)) << 21).to_be_bytes());
            out.truncate(start + 6);
            if fraction != 0 {
                out.extend_from_slice(&fraction.to_be_bytes());
            }
        }
        // UTF-8 has no byte over 244, so shifting by two frees 1 to end the string.
        Value::String(text) if text.len() <= short::WIDTH && !part.ignore_case => {
            // Only what follows the string can carry.
            out.extend_from_slice(&short::as_bytes(words(text.as_bytes()).map(|word| word.wrapping_add(repeated(2)))));
            out.truncate(start + text.len());
            out.push(1);
        }
        Value::String(text) => {
            if !part.ignore_case {
                out.extend_from_slice(text.as_bytes());
            } else if text.is_ascii() {
                out.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
            } else {
                out.extend_from_slice(text.chars().flat_map(char::to_lowercase).collect::<String>().as_bytes());
            }
            out[start..].iter_mut().for_each(|byte| *byte += 2);
            out.push(1);
        }
        Value::Binary(bytes) => out.extend(bytes.iter().flat_map(|byte| [2 + (byte >> 4), 2 + (byte & 15)]).chain([1])),
    }
    if part.descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// The place of its first digit, then its digits.
fn decimal(out: &mut Vec<u8>, n: Decimal) {
    let digits = n.mantissa().unsigned_abs();
    let magnitude = u64::try_from(digits).map_or_else(|_| digits.checked_ilog10(), u64::checked_ilog10);
    let Some(magnitude) = magnitude else { return out.push(0x80) };
    let place = u128::from(0xB0 + magnitude - n.scale());
    let packed = place << 120 | (digits * WHOLE_POWERS[28 - magnitude as usize]) << 16;
    out.extend_from_slice(&(if n.is_sign_negative() { !packed } else { packed }).to_be_bytes()[..14]);
}

/// The keys of a batch's rows.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends.
    offsets: Vec<u32>,
}

impl Keys {
    /// `slots` has the column of every slot.
    pub fn new(parts: &[KeyPart], rows: &[u32], slots: &[Column<'_>]) -> Self {
        let columns: Vec<_> = parts.iter().map(|part| slots[part.slot]).collect();
        Self::collect(rows, |row, out| {
            parts.iter().zip(&columns).for_each(|(part, column)| encode_key(out, column.at(row), part));
        })
    }

    #[inline]
    pub fn collect(rows: &[u32], mut write: impl FnMut(u32, &mut Vec<u8>)) -> Self {
        let mut keys = Self {
            bytes: Vec::with_capacity(rows.len() * 24 + short::WIDTH),
            offsets: Vec::with_capacity(rows.len() + 1),
        };
        keys.offsets.push(0);
        for &row in rows {
            write(row, &mut keys.bytes);
            keys.offsets.push(keys.bytes.len() as u32);
        }
        keys
    }

    /// The key of the `number`th row.
    #[inline(always)]
    pub fn bytes(&self, number: usize) -> &[u8] {
        &self.bytes[self.offsets[number] as usize..self.offsets[number + 1] as usize]
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Key<'_> {
        Key::of(self.bytes(number))
    }
}
