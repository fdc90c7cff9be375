//! A row as the comparison holds it, and when two cells are the same.
//!
//! A row is its place, then the text of each cell. The marks are bytes that UTF-8 never uses, and NULL is no text.

use crate::connect::database::{converted, spell};
use crate::value::{Date, Type, Value, number};

pub const END: u8 = 0xFF;
pub const EMPTY_STRING: u8 = 0xFE;

/// Two numbers are the same if either bound holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub absolute: f64,
    /// A fraction of the larger number, below 1.
    pub relative: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Text,
    /// `1.50` is `1.5`.
    Number,
    Tolerant,
    Date,
}

#[derive(Clone, Copy)]
pub struct Row<'r>(pub &'r [u8]);

impl<'r> Row<'r> {
    /// The number of its part in the high bits, and of its line in the low 40.
    pub fn place(self) -> u64 {
        u64::from_le_bytes(*self.0.first_chunk().expect("a row starts with its place"))
    }

    pub fn text(self) -> &'r [u8] {
        &self.0[8..]
    }

    pub fn cells(self) -> impl Iterator<Item = &'r [u8]> {
        self.text().split(|&byte| byte == END)
    }
}

pub fn shown(cell: &[u8]) -> Option<String> {
    (!cell.is_empty())
        .then(|| if cell == [EMPTY_STRING] { String::new() } else { String::from_utf8_lossy(cell).into() })
}

/// A code such as `007` is no number.
#[inline]
pub fn as_number(cell: &[u8]) -> Option<f64> {
    if matches!(cell, [] | [b'0', b'0'..=b'9', ..]) { None } else { number::read_double(cell) }
}

/// One with an offset is given in UTC.
pub fn as_date(cell: &[u8]) -> Option<Date> {
    let Value::Date(date) = converted(Value::Binary(cell), Type::Date, &bumpalo::Bump::new())? else { return None };
    let after_seconds = str::from_utf8(cell).ok()?.trim().get(19..).unwrap_or_default();
    let Some(offset) = after_seconds.find(['+', '-']).map(|at| &after_seconds[at..]) else { return Some(date) };
    let minutes = if offset.len() == 3 { ":00" } else { "" };
    date.checked_sub_offset(format!("{offset}{minutes}").parse().ok()?)
}

/// Each digit of a number, with the number's sign, by its power of ten.
fn digits(number: &[u8]) -> Option<Vec<(i64, i64)>> {
    let text = str::from_utf8(number).ok()?.trim();
    let (text, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (sign, text) = (if text.starts_with('-') { -1 } else { 1 }, text.trim_start_matches(['+', '-']));
    let top = i64::from(exponent.parse::<i32>().ok()?) + text.find('.').unwrap_or(text.len()) as i64;
    let digits = text.chars().filter(|&it| it != '.').zip(1..);
    digits.map(|(digit, at)| Some((top - at, sign * i64::from(digit.to_digit(10)?)))).collect()
}

/// Whether `a - b > bound`, for numbers of any length.
fn exceeds(a: &[(i64, i64)], b: &[(i64, i64)], bound: &[(i64, i64)]) -> bool {
    let mut terms: Vec<_> = b.iter().chain(bound).map(|it| (it.0, -it.1)).chain(a.iter().copied()).collect();
    terms.sort_by_key(|it| -it.0);
    let (mut sum, mut last) = (0_i64, terms.first().map_or(0, |it| it.0));
    for (power, digit) in terms {
        // Past a hundred, no later digits can change the sign.
        sum = (sum * 10_i64.pow((last - power).min(3) as u32)).clamp(-1000, 1000) + digit;
        last = power;
    }
    sum > 0
}

impl Rule {
    /// Appends the one spelling that all equal values have.
    #[inline]
    pub fn write(self, cell: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Number => write_number(cell, out),
            Self::Date => match as_date(cell) {
                Some(date) => spell(out, &Value::Date(date)),
                None => out.extend_from_slice(cell),
            },
            Self::Text | Self::Tolerant => out.extend_from_slice(cell),
        }
    }
}

/// Works on the digits, so that a number of any length keeps them all.
fn write_number(cell: &[u8], out: &mut Vec<u8>) {
    let Some((text, value)) = str::from_utf8(cell).ok().zip(number::read_double(cell)) else {
        return out.extend_from_slice(cell);
    };
    if text.contains(['e', 'E']) {
        return out.extend_from_slice(value.to_string().as_bytes());
    }
    let digits = text.trim().trim_start_matches(['+', '-']);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if value < 0.0 { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    for part in [sign, if whole.is_empty() { "0" } else { whole }, point, fraction] {
        out.extend_from_slice(part.as_bytes());
    }
}

impl Tolerance {
    pub fn bound(self, a: f64, b: f64) -> f64 {
        self.absolute.max(self.relative * a.abs().max(b.abs()))
    }

    /// More than the error of reading two numbers as doubles.
    fn slack(self, a: f64, b: f64) -> f64 {
        4.0 * f64::EPSILON * (a.abs() + b.abs() + self.absolute)
    }

    /// Holds for all numbers that are the same, and for a few more.
    #[inline]
    pub fn is_near(self, a: f64, b: f64) -> bool {
        (a - b).abs() <= self.bound(a, b) + self.slack(a, b)
    }

    pub fn accepts(self, left: &[u8], right: &[u8]) -> bool {
        let Some((a, b)) = as_number(left).zip(as_number(right)) else { return left == right };
        let excess = (a - b).abs() - self.bound(a, b);
        // As doubles, 1.01 and 1.00 are more than 0.01 apart, and two long identifiers are equal.
        let exactly = || {
            let (x, y, bound) = (digits(left)?, digits(right)?, digits(format!("{:e}", self.bound(a, b)).as_bytes())?);
            Some(!exceeds(&x, &y, &bound) && !exceeds(&y, &x, &bound))
        };
        (excess.abs() <= self.slack(a, b)).then(exactly).flatten().unwrap_or(excess <= 0.0)
    }
}
