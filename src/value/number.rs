//! Numbers as files and strings hold them.

use std::io::Write;

use rust_decimal::Decimal;

use super::digits::{self, POWERS, Plain, WHOLE_POWERS};
use super::numeral::Numeral;
use super::rounding::{
    DECIMAL_DIGITS, Rounding, Significant, binary_fraction, clear_units, decimal_from, round_decimal,
};

impl Plain {
    #[inline(always)]
    fn whole(&self, rounding: Rounding) -> i64 {
        if self.scale == 0 {
            return self.signed();
        }
        let one = WHOLE_POWERS[self.scale as usize] as u64;
        let units = (self.units + if rounding == Rounding::HalfUp { one / 2 } else { 0 }) / one;
        Self { units, ..*self }.signed()
    }

    #[inline(always)]
    fn signed(&self) -> i64 {
        if self.negative { -(self.units as i64) } else { self.units as i64 }
    }

    /// Both operands are exact when there is a point, so the quotient is the nearest Double.
    #[inline(always)]
    fn double(&self) -> f64 {
        self.signed() as f64 / POWERS[self.scale as usize & 15]
    }
}

/// The plain cases of [`read_double`], [`read_decimal`] and [`read_integer`], for loops that must call nothing.
pub mod plain {
    use super::{Decimal, Rounding, decimal_from, digits};

    #[inline(always)]
    pub fn double(field: &[u8]) -> Option<f64> {
        digits::read(field).map(|plain| plain.double())
    }

    #[inline(always)]
    pub fn decimal(field: &[u8]) -> Option<Decimal> {
        let negative = *field.first()? == b'-';
        let (units, scale) = match field.len() {
            ..=16 => digits::read(field).map(|plain| (plain.units.into(), plain.scale)),
            _ => digits::read_wide(&field[usize::from(negative)..]),
        }?;
        Some(decimal_from(negative, units, scale))
    }

    #[inline(always)]
    pub fn integer(field: &[u8]) -> Option<i64> {
        digits::read(field).map(|plain| plain.whole(Rounding::HalfUp))
    }
}

/// Reads a whole field as a Double. Blanks around it are allowed; anything else is `None`.
#[inline(always)]
pub fn read_double(field: &[u8]) -> Option<f64> {
    plain::double(field).or_else(|| Numeral::whole_text(field)?.double())
}

/// Whether [`read_double`] would succeed.
#[inline]
pub fn is_double(field: &[u8]) -> bool {
    digits::read(field).is_some() || Numeral::whole_text(field).is_some_and(|numeral| numeral.double().is_some())
}

/// Reads a whole field exactly.
#[inline(always)]
pub fn read_decimal(field: &[u8]) -> Option<Decimal> {
    plain::decimal(field).or_else(|| Numeral::whole_text(field)?.decimal(DECIMAL_DIGITS))
}

/// Reads a whole field as an integer, rounding a fraction.
#[inline(always)]
pub fn read_integer(field: &[u8]) -> Option<i64> {
    plain::integer(field).or_else(|| Numeral::whole_text(field)?.integer(Rounding::HalfUp))
}

/// The number that `text` starts with, or zero. `None` if it overflows.
#[inline]
pub fn leading_double(text: &[u8], reads_exponent: bool) -> Option<f64> {
    match digits::read(text) {
        Some(plain) => Some(plain.double()),
        None => Numeral::prefix(text, reads_exponent).double(),
    }
}

/// The number that `text` starts with, or zero, made whole. `None` if it overflows.
#[inline]
pub fn leading_integer(text: &[u8], rounding: Rounding) -> Option<i64> {
    match digits::read(text) {
        Some(plain) => Some(plain.whole(rounding)),
        None => Numeral::prefix(text, false).integer(rounding),
    }
}

/// Appends a Double as a file target does: exactly `scale` decimals, halves up, 15 significant digits.
#[inline(always)]
pub fn write_double(out: &mut Vec<u8>, n: f64, scale: u32) {
    match clear_units(n, scale, Rounding::HalfUp) {
        Some(units) => digits::write(out, n < 0.0, units, scale),
        None => write_double_by_digits(out, n, scale),
    }
}

fn write_double_by_digits(out: &mut Vec<u8>, n: f64, scale: u32) {
    let Significant { units, exponent } = Significant::of(n).round(scale.min(400) as i32, Rounding::HalfUp);
    write_padded(out, n < 0.0, units.into(), exponent, scale);
}

/// Appends `units` × 10^`exponent`, which has at most `scale` decimals, with exactly that many.
#[inline(always)]
fn write_padded(out: &mut Vec<u8>, negative: bool, units: u128, exponent: i32, scale: u32) {
    if negative && units != 0 {
        out.push(b'-');
    }
    let decimals = exponent.min(0).unsigned_abs();
    digits::write_wide(out, units, decimals);
    if exponent > 0 && units != 0 {
        digits::write_zeros(out, exponent as usize);
    }
    if decimals == 0 && scale > 0 {
        out.push(b'.');
    }
    if scale > decimals {
        digits::write_zeros(out, (scale - decimals) as usize);
    }
}

/// Appends a Decimal with exactly `scale` decimals.
#[inline(always)]
pub fn write_decimal(out: &mut Vec<u8>, n: Decimal, scale: u32) {
    let n = if n.scale() > scale { round_decimal(n, scale.into(), Rounding::HalfUp).unwrap_or(n) } else { n };
    let units = n.mantissa().unsigned_abs();
    write_padded(out, n.is_sign_negative(), units, -(n.scale() as i32), scale);
}

/// Appends an integer with exactly `scale` decimals.
#[inline(always)]
pub fn write_integer(out: &mut Vec<u8>, n: i64, scale: u32) {
    digits::write(out, n < 0, n.unsigned_abs(), 0);
    if scale > 0 {
        out.push(b'.');
        digits::write_zeros(out, scale as usize);
    }
}

/// Appends a Double as `TO_CHAR` does: 15 significant digits with no trailing zeros, and an exponent at the extremes.
pub fn write_general(out: &mut Vec<u8>, n: f64) {
    if n.abs() < 1e15 && n == (n as i64) as f64 {
        return write_integer(out, n as i64, 0);
    }
    let Significant { units, exponent } = Significant::of(n).without_trailing_zeros();
    let loses_a_digit = n.abs() >= 1e15 && n % 10.0 != 0.0;
    if (1e-16..1e16).contains(&n.abs()) && !loses_a_digit {
        return write_padded(out, n < 0.0, units.into(), exponent, exponent.min(0).unsigned_abs());
    }
    let decimals = units.ilog10();
    digits::write(out, n < 0.0, units, decimals);
    write!(out, "e{:+04}", exponent + decimals as i32).expect("a Vec takes any write");
}

/// Appends a Double as a link to a string port does: its exact binary value, to 15 decimals.
pub fn write_linked(out: &mut Vec<u8>, n: f64) {
    if !(1e-7..1e15).contains(&n.abs()) {
        return write!(out, "{:.15}", n + 0.0).expect("a Vec takes any write");
    }
    let (mantissa, shift) = binary_fraction(n);
    let exact = (mantissa & ((1 << shift) - 1)) * WHOLE_POWERS[15];
    // Halves go to even, as in C's printf. A fraction that rounds up to one carries.
    let fraction = ((exact + (1 << (shift - 1)) - 1 + ((exact >> shift) & 1)) >> shift) as u64;
    const ONE: u64 = WHOLE_POWERS[15] as u64;
    if n < 0.0 {
        out.push(b'-');
    }
    digits::write(out, false, (mantissa >> shift) as u64 + fraction / ONE, 0);
    let last = out.pop().unwrap_or(b'0');
    digits::write_wide(out, (u64::from(last - b'0') * ONE + fraction % ONE).into(), 15);
}

#[cfg(test)]
mod tests;
