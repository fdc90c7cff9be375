//! Rounding as PowerCenter does it: a Double counts as its first 15 significant digits.

use std::io::Write;

use rust_decimal::{Decimal, RoundingStrategy};

use super::digits::{POWERS, WHOLE_POWERS};
use super::numeral::Numeral;

/// The most digits of a Decimal.
pub const DECIMAL_DIGITS: u32 = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Halves go away from zero.
    HalfUp,
    TowardZero,
}

impl Rounding {
    /// `units` without its last `count` digits.
    fn drop_digits(self, units: u128, count: u32) -> u128 {
        let Some(&power) = WHOLE_POWERS.get(count as usize) else { return 0 };
        (units + if self == Self::HalfUp { power / 2 } else { 0 }) / power
    }
}

/// A magnitude of `units` × 10^`exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Significant {
    pub units: u64,
    pub exponent: i32,
}

/// The magnitude of a normal Double as an integer over 2^shift.
pub(super) fn binary_fraction(n: f64) -> (u128, u32) {
    let bits = n.abs().to_bits();
    (u128::from(bits & ((1 << 52) - 1) | 1 << 52), 1075 - (bits >> 52) as u32)
}

impl Significant {
    pub fn of(n: f64) -> Self {
        let n = n.abs();
        if n == 0.0 {
            return Self { units: 0, exponent: 0 };
        }
        if !(1e-7..1e15).contains(&n) {
            return Self::from_text(n);
        }
        let (mantissa, shift) = binary_fraction(n);
        // 1233 / 4096 is log10(2), so this many decimals give 15 or 16 digits.
        let mut decimals = (14 - (((52 - shift as i32) * 1233) >> 12)) as usize;
        if (mantissa * WHOLE_POWERS[decimals]) >> shift >= WHOLE_POWERS[15] {
            decimals -= 1;
        }
        let halves = (mantissa * WHOLE_POWERS[decimals]) >> (shift - 1);
        Self { units: halves.div_ceil(2) as u64, exponent: -(decimals as i32) }
    }

    #[cold]
    pub fn from_text(n: f64) -> Self {
        let mut buffer = [b' '; 64];
        write!(&mut buffer[..], "{:.40e}", n.abs()).expect("the buffer holds 41 digits and an exponent");
        let sixteen = buffer[..17].iter().filter(|&&byte| byte != b'.').fold(0, |n, d| n * 10 + u64::from(d - b'0'));
        let exponent = Numeral::prefix(&buffer[43..], false).integer(Rounding::TowardZero).unwrap_or(0);
        Self { units: (sixteen + 5) / 10, exponent: exponent as i32 - 14 }
    }

    /// Keeps at most `decimals` decimals.
    pub fn round(self, decimals: i32, rounding: Rounding) -> Self {
        match u32::try_from(-decimals - self.exponent) {
            Ok(excess) => Self { units: rounding.drop_digits(self.units.into(), excess) as u64, exponent: -decimals },
            Err(_) => self,
        }
    }

    pub fn without_trailing_zeros(self) -> Self {
        #[inline(always)]
        fn without<const POWER: u64>(n: Significant) -> Significant {
            let shorter = Significant { units: n.units / POWER, exponent: n.exponent + POWER.ilog10() as i32 };
            std::hint::select_unpredictable((n.units != 0) & n.units.is_multiple_of(POWER), shorter, n)
        }
        without::<10>(without::<100>(without::<10_000>(without::<100_000_000>(self))))
    }

    fn double(self) -> f64 {
        match POWERS.get(self.exponent.unsigned_abs() as usize) {
            Some(power) if self.exponent < 0 => self.units as f64 / power,
            Some(power) => self.units as f64 * power,
            None => format!("{}e{}", self.units, self.exponent).parse().unwrap_or(f64::INFINITY),
        }
    }
}

/// The magnitude of `n` × 10^`decimals`, made whole, where it is too far from a boundary for the 15-digit rule to matter.
#[inline(always)]
pub(super) fn clear_units(n: f64, decimals: u32, rounding: Rounding) -> Option<u64> {
    let scaled = n.abs() * POWERS.get(decimals as usize)?;
    let centred = if rounding == Rounding::HalfUp { scaled } else { scaled - 0.5 };
    // Adding this leaves the nearest whole number in the low bits, with no conversion to wait for.
    const WHOLE: f64 = (3_u64 << 51) as f64;
    let nearest = centred + WHOLE;
    let is_clear = (centred - (nearest - WHOLE)).abs() < 0.5 - (centred + 0.5) * 1e-14;
    (is_clear & (centred < 9e12)).then(|| nearest.to_bits() - WHOLE.to_bits())
}

/// `decimals` may be negative. The result is infinite if it overflows.
#[inline]
pub fn round_double(n: f64, decimals: i64, rounding: Rounding) -> f64 {
    let decimals = decimals.clamp(-400, 400) as i32;
    let magnitude = match u32::try_from(decimals).ok().and_then(|decimals| clear_units(n, decimals, rounding)) {
        Some(units) => units as i64 as f64 / POWERS[decimals as usize],
        None if decimals >= 0 && n.fract() == 0.0 => n,
        None => Significant::of(n).round(decimals, rounding).double(),
    };
    magnitude.copysign(n) + 0.0
}

/// `decimals` may be negative. `None` if the result overflows.
#[inline(always)]
pub fn round_decimal(n: Decimal, decimals: i64, rounding: Rounding) -> Option<Decimal> {
    if i64::from(n.scale()) <= decimals { Some(n) } else { drop_decimals(n, decimals, rounding) }
}

fn drop_decimals(n: Decimal, decimals: i64, rounding: Rounding) -> Option<Decimal> {
    let excess = i64::from(n.scale()) - decimals.clamp(-64, 64);
    if excess <= 0 {
        return Some(n);
    }
    let units = rounding.drop_digits(n.mantissa().unsigned_abs(), excess as u32);
    signed_decimal(n.is_sign_negative(), units, excess as i32 - n.scale() as i32)
}

fn signed_decimal(negative: bool, units: u128, exponent: i32) -> Option<Decimal> {
    if units == 0 {
        return Some(Decimal::ZERO);
    }
    let units = i128::try_from(units.checked_mul(*WHOLE_POWERS.get(exponent.max(0) as usize)?)?).ok()?;
    Decimal::try_from_i128_with_scale(if negative { -units } else { units }, exponent.min(0).unsigned_abs()).ok()
}

/// Rounds to 28 digits. `None` if more than that precede the point.
#[inline]
pub fn fit_decimal(n: Decimal) -> Option<Decimal> {
    if n.mantissa().unsigned_abs() < WHOLE_POWERS[DECIMAL_DIGITS as usize] {
        return Some(n);
    }
    Some(n.round_dp_with_strategy(n.scale().checked_sub(1)?, RoundingStrategy::MidpointAwayFromZero))
}

/// `units` must fit 96 bits.
#[inline(always)]
pub(super) fn decimal_from(negative: bool, units: u128, scale: u32) -> Decimal {
    Decimal::from_parts(units as u32, (units >> 32) as u32, (units >> 64) as u32, negative, scale)
}

/// `units` × 10^-`scale`, if that needs no rounding.
#[inline(always)]
fn exact(units: i128, scale: u32) -> Option<Decimal> {
    let fits = units.unsigned_abs() < WHOLE_POWERS[DECIMAL_DIGITS as usize] && scale <= DECIMAL_DIGITS;
    fits.then(|| decimal_from(units < 0, units.unsigned_abs(), scale))
}

#[inline(always)]
pub fn decimal_sum(a: Decimal, b: Decimal) -> Option<Decimal> {
    exact_sum(a, b).or_else(|| a.checked_add(b))
}

/// Most sums and products are exact in 128 bits, which is several times quicker than the general case.
#[inline(always)]
pub fn exact_sum(a: Decimal, b: Decimal) -> Option<Decimal> {
    let scale = a.scale().max(b.scale());
    let units = |n: Decimal| WHOLE_POWERS[..10].get((scale - n.scale()) as usize).map(|&by| n.mantissa() * by as i128);
    exact(units(a)? + units(b)?, scale)
}

#[inline(always)]
pub fn exact_product(a: Decimal, b: Decimal) -> Option<Decimal> {
    let units = |n: Decimal| i64::try_from(n.mantissa()).ok().map(i128::from);
    exact(units(a)? * units(b)?, a.scale() + b.scale())
}

/// Whether at most `digits` digits precede the point.
#[inline]
pub fn has_room(n: Decimal, digits: u32) -> bool {
    WHOLE_POWERS.get((digits + n.scale()) as usize).is_none_or(|&limit| n.mantissa().unsigned_abs() < limit)
}

pub fn double_to_decimal(n: f64) -> Option<Decimal> {
    let digits = Significant::of(n).round(DECIMAL_DIGITS as i32, Rounding::HalfUp).without_trailing_zeros();
    fit_decimal(signed_decimal(n < 0.0, digits.units.into(), digits.exponent)?)
}

/// The nearest Double.
pub fn decimal_to_double(n: Decimal) -> f64 {
    match POWERS.get(n.scale() as usize) {
        Some(power) if n.mantissa().unsigned_abs() < 1 << 53 => n.mantissa() as i64 as f64 / power,
        _ => n.to_string().parse().expect("a Decimal prints as a number"),
    }
}

#[inline]
pub fn double_to_integer(n: f64, rounding: Rounding) -> Option<i64> {
    const LIMIT: f64 = -(i64::MIN as f64);
    let whole = n as i64;
    let up = rounding == Rounding::HalfUp && (n - whole as f64).abs() >= 0.5;
    (-LIMIT..LIMIT).contains(&n).then(|| if up { whole + n.signum() as i64 } else { whole })
}

pub fn decimal_to_integer(n: Decimal, rounding: Rounding) -> Option<i64> {
    round_decimal(n, 0, rounding)?.mantissa().try_into().ok()
}
