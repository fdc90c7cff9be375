//! Decimal digits, eight to a machine word. The first character is in the lowest byte.

use super::processor::words;
use super::short::places;

/// `byte` in every place of a word.
pub const fn repeated(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// The powers of ten that a Double holds exactly.
pub const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];

/// The powers of ten that fit 128 bits.
pub const WHOLE_POWERS: [u128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// A number with a sign, digits and a point, and nothing else.
pub struct Plain {
    pub negative: bool,
    pub units: u64,
    pub scale: u32,
}

/// Reads a minus sign and up to 16 digits and points. Whatever else a number may hold gives `None`.
#[inline(always)]
pub fn read(field: &[u8]) -> Option<Plain> {
    let negative = *field.first()? == b'-';
    let field = &field[usize::from(negative)..];
    let (units, scale) = match field.len() {
        1..=8 => read_word(field)?,
        9..=16 => {
            let (head, tail) = field.split_at(field.len() - 8);
            match (read_word(head)?, read_word(tail)?) {
                ((head, None), (tail, Some(scale))) => (head * 10_000_000 + tail, Some(scale)),
                ((head, scale), (tail, None)) => (head * 100_000_000 + tail, scale.map(|scale| scale + 8)),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Plain { negative, units, scale: scale.unwrap_or(0) })
}

/// Reads up to 19 digits on each side of a point and 28 in all, with no sign: the digits, and how many follow the point.
#[inline(always)]
pub fn read_wide(field: &[u8]) -> Option<(u128, u32)> {
    let point = (places(field, [b'.']).trailing_zeros() as usize).min(field.len());
    let (whole, fraction) = (&field[..point], field.get(point + 1..).unwrap_or_default());
    let units = u128::from(read_digits(whole)?);
    let (fraction, scale) = if fraction.is_empty() { (0, 0) } else { (read_digits(fraction)?, fraction.len()) };
    (field.len() <= 28).then(|| (units * u128::from(WHOLE_POWERS[scale] as u64) + u128::from(fraction), scale as u32))
}

/// Reads one to 19 digits.
#[inline(always)]
fn read_digits(bytes: &[u8]) -> Option<u64> {
    let part = |bytes| read_word(bytes).filter(|(_, point)| point.is_none()).map(|(n, _)| n);
    match bytes.len() {
        1..=8 => part(bytes),
        length @ 9..=16 => Some(part(&bytes[..length - 8])? * EIGHT + part(&bytes[length - 8..])?),
        length @ 17..=19 => {
            let (head, tail) = bytes.split_at(length - 16);
            Some((part(head)? * EIGHT + part(&tail[..8])?) * EIGHT + part(&tail[8..])?)
        }
        _ => None,
    }
}

/// The digits of one to eight bytes, and how many follow the point if there is one.
#[inline(always)]
fn read_word(bytes: &[u8]) -> Option<(u64, Option<u32>)> {
    let [word] = words(bytes);
    let word = (word ^ repeated(b'0')) << (8 * (8 - bytes.len()));
    let others = (word.wrapping_add(repeated(0x76)) | word) & repeated(0x80);
    if others == 0 {
        return Some((join(word), None));
    }
    let point = others.trailing_zeros() - 7;
    if others & (others - 1) != 0 || (word >> point) as u8 != b'.' ^ b'0' || bytes.len() == 1 {
        return None;
    }
    let (before, after) = (word & ((1 << point) - 1), word & (u64::MAX << 8 << point));
    Some((join(before << 8 | after), Some(7 - point / 8)))
}

/// Eight digit values to their number.
#[inline(always)]
fn join(word: u64) -> u64 {
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The four digit values of each number below 10,000. Looking them up has half the latency of computing them.
static FOURS: [u32; 10_000] = {
    let mut fours = [0; 10_000];
    let mut n = 0;
    while n < 10_000 {
        fours[n as usize] = (n / 1000) | (n / 100 % 10) << 8 | (n / 10 % 10) << 16 | (n % 10) << 24;
        n += 1;
    }
    fours
};

/// A number below 10^8 to its eight digit values.
#[inline(always)]
fn split(n: u32) -> u64 {
    u64::from(FOURS[n as usize / 10_000]) | u64::from(FOURS[n as usize % 10_000]) << 32
}

/// A copy of fixed size and a cut are faster than a copy of varying size.
#[inline(always)]
pub fn append<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N], length: usize) {
    out.reserve(N);
    let end = out.len() + length.min(N);
    out.spare_capacity_mut()[..N].write_copy_of_slice(&bytes);
    // SAFETY: there was room for N more bytes, and they have just been written.
    unsafe { out.set_len(end) };
}

/// Appends `units` × 10^-`scale` with exactly `scale` decimals. Zero has no sign.
#[inline(always)]
pub fn write(out: &mut Vec<u8>, negative: bool, units: u64, scale: u32) {
    if negative && units != 0 {
        out.push(b'-');
    }
    if units >= 100_000_000 || scale > 7 {
        return write_wide(out, units.into(), scale);
    }
    let values = split(units as u32);
    let zeros = (values | 1 << (56 - 8 * scale)).trailing_zeros() / 8;
    let text = values | repeated(b'0');
    append(out, (text >> (8 * zeros)).to_le_bytes(), (8 - scale - zeros) as usize);
    if scale > 0 {
        let fraction = (text >> (8 * (7 - scale))) & !0xFF | u64::from(b'.');
        append(out, fraction.to_le_bytes(), scale as usize + 1);
    }
}

/// Twenty digits on each side of a point, and the slack of the last word.
const ROOM: usize = 48;

/// Puts the last `count` of the eight digits of `n` at `at`. Each of these gives where its text ends.
#[inline(always)]
fn write_last(room: &mut [u8; ROOM], at: usize, n: u64, count: u32) -> usize {
    room[at..at + 8].copy_from_slice(&((split(n as u32) | repeated(b'0')) >> (64 - 8 * count)).to_le_bytes());
    at + count as usize
}

const EIGHT: u64 = 100_000_000;

/// Dropping the leading zeros of 16 digits is quicker than counting the digits first.
#[inline(always)]
fn write_whole(room: &mut [u8; ROOM], n: u64) -> usize {
    if n >= EIGHT * EIGHT {
        return write_exactly(room, 0, n, n.ilog10() + 1);
    }
    let values = u128::from(split((n / EIGHT) as u32)) | u128::from(split((n % EIGHT) as u32)) << 64;
    let zeros = (values | 1 << 120).trailing_zeros() / 8;
    let text = values | u128::from_le_bytes([b'0'; 16]);
    room[..16].copy_from_slice(&(text >> (8 * zeros)).to_le_bytes());
    16 - zeros as usize
}

/// Puts exactly `count` digits, from 1 to 20.
#[inline(always)]
fn write_exactly(room: &mut [u8; ROOM], mut at: usize, n: u64, count: u32) -> usize {
    if count > 16 {
        at = write_last(room, at, n / (EIGHT * EIGHT), count - 16);
    }
    if count > 8 {
        at = write_last(room, at, n / EIGHT % EIGHT, (count - 8).min(8));
    }
    write_last(room, at, n % EIGHT, count.min(8))
}

/// [`write`] for any magnitude, without the sign.
#[inline(always)]
pub fn write_wide(out: &mut Vec<u8>, units: u128, scale: u32) {
    if let Some(&one) = WHOLE_POWERS[..20].get(scale as usize)
        && let Ok(whole) = u64::try_from(units / u128::from(one as u64))
    {
        // In room that is made once, the pieces need not wait for one another to move the end.
        let start = out.len();
        out.extend_from_slice(&[0; ROOM]);
        let room = out[start..].first_chunk_mut().expect("just added");
        let mut end = write_whole(room, whole);
        if scale > 0 {
            room[end] = b'.';
            end = write_exactly(room, end + 1, (units as u64).wrapping_sub(whole.wrapping_mul(one as u64)), scale);
        }
        return out.truncate(start + end);
    }
    write_widest(out, units, scale);
}

#[cold]
fn write_widest(out: &mut Vec<u8>, units: u128, scale: u32) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(units).as_bytes();
    let (whole, fraction) = text.split_at(text.len().saturating_sub(scale as usize));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        write_zeros(out, scale as usize - fraction.len());
        out.extend_from_slice(fraction);
    }
}

pub fn write_zeros(out: &mut Vec<u8>, count: usize) {
    out.resize(out.len() + count, b'0');
}
