//! Rows as bytes, for whatever holds them past their batch. The bytes never leave the process.

use bumpalo::Bump;
use chrono::{Datelike, NaiveDate, NaiveTime, Timelike};

use crate::expr::Column;
use crate::value::{Decimal, Value, short};

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const DOUBLE: u8 = 2;
const DECIMAL: u8 = 3;
const DATE: u8 = 4;
const BINARY: u8 = 5;
const LONG_STRING: u8 = 6;
const SMALL_INTEGER: u8 = 7;
const WHOLE_SECOND: u8 = 8;
/// A tag from here up is a string of the length that remains.
const SHORT_STRING: u8 = 9;

#[inline(always)]
fn tagged<const N: usize, const TAGGED: usize>(out: &mut Vec<u8>, tag: u8, bytes: [u8; N]) {
    let mut cell = [tag; TAGGED];
    cell[1..].copy_from_slice(&bytes);
    out.extend_from_slice(&cell);
}

#[inline(always)]
pub fn encode(out: &mut Vec<u8>, value: &Value<'_>) {
    match *value {
        Value::Null => out.push(NULL),
        Value::Integer(n) if let Ok(n) = i32::try_from(n) => tagged::<4, 5>(out, SMALL_INTEGER, n.to_le_bytes()),
        Value::Integer(n) => tagged::<8, 9>(out, INTEGER, n.to_le_bytes()),
        Value::Double(n) => tagged::<8, 9>(out, DOUBLE, n.to_le_bytes()),
        Value::Decimal(n) => tagged::<16, 17>(out, DECIMAL, n.serialize()),
        Value::Date(date) => {
            let day = (date.year() as u64) << 9 | u64::from(date.ordinal());
            let second = (day << 32 | u64::from(date.num_seconds_from_midnight())).to_le_bytes();
            tagged::<8, 9>(out, if date.nanosecond() == 0 { WHOLE_SECOND } else { DATE }, second);
            if date.nanosecond() != 0 {
                out.extend_from_slice(&date.nanosecond().to_le_bytes());
            }
        }
        Value::String(text) => {
            match u8::try_from(text.len() + usize::from(SHORT_STRING)) {
                Ok(tag) => out.push(tag),
                Err(_) => tagged::<4, 5>(out, LONG_STRING, (text.len() as u32).to_le_bytes()),
            }
            short::append(out, text.as_bytes());
        }
        Value::Binary(bytes) => {
            tagged::<4, 5>(out, BINARY, (bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        }
    }
}

#[inline(always)]
pub fn encode_row(out: &mut Vec<u8>, columns: &[Column<'_>], row: u32) {
    for column in columns {
        encode(out, column.at(row));
    }
}

#[inline(always)]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (head, rest) = bytes.split_first_chunk().expect("a whole record");
    *bytes = rest;
    *head
}

/// Takes bytes that [`framed`] wrote.
#[inline(always)]
pub fn take_framed<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = u32::from_le_bytes(take(bytes)) as usize;
    bytes.split_off(..length).expect("a whole record")
}

/// Writes the length of whatever `write` appends in front of it.
#[inline(always)]
pub fn framed(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = u32::try_from(out.len() - start - 4).expect("a row under 4 GiB");
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Takes the next value. `bytes` must start at a value that [`encode`] wrote.
#[inline]
pub fn decode<'a>(bytes: &mut &'a [u8]) -> Value<'a> {
    let mut cell = Value::Null;
    decode_into(bytes, &mut cell);
    cell
}

/// Each arm writes its own variant, because a whole `Value` passed through memory stalls the loop.
#[inline(always)]
fn decode_into<'a>(bytes: &mut &'a [u8], cell: &mut Value<'a>) {
    let text = match take(bytes) {
        [tag @ SHORT_STRING..=u8::MAX] => bytes.split_off(..usize::from(tag - SHORT_STRING)).expect("a whole record"),
        [LONG_STRING] => take_framed(bytes),
        [SMALL_INTEGER] => return *cell = Value::Integer(i32::from_le_bytes(take(bytes)).into()),
        [INTEGER] => return *cell = Value::Integer(i64::from_le_bytes(take(bytes))),
        [DOUBLE] => return *cell = Value::Double(f64::from_le_bytes(take(bytes))),
        [DECIMAL] => return *cell = Value::Decimal(Decimal::deserialize(take(bytes))),
        [tag @ (DATE | WHOLE_SECOND)] => {
            let [seconds, day] = [u32::from_le_bytes(take(bytes)), u32::from_le_bytes(take(bytes))];
            let nanos = if tag == DATE { u32::from_le_bytes(take(bytes)) } else { 0 };
            let date = NaiveDate::from_yo_opt(day as i32 >> 9, day & 511).unwrap_or_default();
            let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanos).unwrap_or_default();
            return *cell = Value::Date(date.and_time(time));
        }
        [BINARY] => return *cell = Value::Binary(take_framed(bytes)),
        [NULL] => return *cell = Value::Null,
    };
    debug_assert!(std::str::from_utf8(text).is_ok());
    // SAFETY: `encode` wrote exactly these bytes from a `str`, and this module is private to the crate.
    *cell = Value::String(unsafe { std::str::from_utf8_unchecked(text) });
}

/// Turns `len` rows of `width` values into columns. An empty row is all NULL.
pub fn decode_rows<'a>(
    rows: impl Iterator<Item = (usize, &'a [u8])>,
    len: usize,
    width: usize,
    arena: &'a Bump,
) -> Vec<Column<'a>> {
    decode_cells(rows, len, width, arena).into_iter().map(|column| Column::new(column)).collect()
}

/// The same, for a caller that has yet to change some cells.
pub fn decode_cells<'a>(
    rows: impl Iterator<Item = (usize, &'a [u8])>,
    len: usize,
    width: usize,
    arena: &'a Bump,
) -> Vec<&'a mut [Value<'a>]> {
    let mut columns: Vec<&mut [Value<'a>]> = (0..width).map(|_| arena.alloc_slice_fill_default(len)).collect();
    for (position, mut row) in rows.filter(|(_, row)| !row.is_empty()) {
        columns.iter_mut().for_each(|column| decode_into(&mut row, &mut column[position]));
    }
    columns
}
