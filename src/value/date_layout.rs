//! Date formats whose fields are all digits at fixed positions, such as `YYYY-MM-DD HH24:MI:SS`.

use chrono::{Datelike, NaiveDate, Timelike};

use super::Date;
use super::date_format::{Field, Item};
use super::digits::repeated;
use super::short::{WIDTH, padded};

static PAIRS: [[u8; 2]; 128] = {
    let mut pairs = [[0; 2]; 128];
    let mut n = 0;
    while n < 100 {
        pairs[n as usize] = [b'0' + n / 10, b'0' + n % 10];
        n += 1;
    }
    pairs
};

#[derive(Clone, Debug)]
pub struct Layout {
    /// The text with every digit zero.
    template: [u8; WIDTH],
    length: usize,
    /// The template's words, each with what overflows a byte that differs from it too much.
    words: [(u64, u64); 4],
    /// The positions of year, month and day.
    day: [usize; 3],
    /// The positions of hour, minute and second.
    time: Option<[usize; 3]>,
    /// The position and width of the fraction of a second.
    fraction: Option<(usize, usize)>,
}

impl Layout {
    pub fn of(items: &[Item]) -> Option<Self> {
        const FIELDS: [Field; 6] =
            [Field::Year(4), Field::Month, Field::Day, Field::Hour24, Field::Minute, Field::Second];
        let (mut text, mut slack) = (Vec::new(), Vec::new());
        let (mut positions, mut fraction) = ([None; 6], None);
        for item in items {
            match *item {
                Item::Literal(byte) => {
                    text.push(byte);
                    slack.push(0x7F);
                }
                Item::Number(field) => {
                    let repeats = match field {
                        Field::Fraction(_) => fraction.replace((text.len(), field.width())).is_some(),
                        _ => positions[FIELDS.iter().position(|&known| known == field)?].replace(text.len()).is_some(),
                    };
                    if repeats {
                        return None;
                    }
                    text.resize(text.len() + field.width(), b'0');
                    slack.resize(text.len(), 0x7F - 9);
                }
                _ => return None,
            }
        }
        let [year, month, day, hour, minute, second] = positions;
        let time = if positions[3..] == [None; 3] { None } else { Some([hour?, minute?, second?]) };
        let (day, length) = ([year?, month?, day?], text.len());
        let mut template = [0; WIDTH];
        template.get_mut(..length)?.copy_from_slice(&text);
        let words = std::array::from_fn(|at| (padded::<4>(&text)[at], padded::<4>(&slack)[at]));
        Some(Self { template, length, words, day, time, fraction })
    }

    /// `None` also for text that only the general reader accepts.
    #[inline(always)]
    pub fn read(&self, text: &[u8]) -> Option<Date> {
        if text.len() != self.length {
            return None;
        }
        let misfits = padded::<4>(text).iter().zip(self.words).fold(0, |misfits, (word, (template, slack))| {
            let difference = word ^ template;
            misfits | difference | difference.wrapping_add(slack)
        });
        if misfits & repeated(0x80) != 0 {
            return None;
        }
        let pair = |at: usize| u32::from(text[at + 1] & 15) + u32::from(text[at] & 15) * 10;
        let year = pair(self.day[0]) * 100 + pair(self.day[0] + 2);
        let day = NaiveDate::from_ymd_opt(year as i32, pair(self.day[1]), pair(self.day[2])).filter(|_| year > 0)?;
        let (hour, minute, second) = self.time.map_or((0, 0, 0), |at| (pair(at[0]), pair(at[1]), pair(at[2])));
        let nanosecond = self.fraction.map_or(0, |(at, width)| {
            text[at..at + width].iter().fold(0, |n, digit| n * 10 + u32::from(digit & 15))
                * 10_u32.pow(9 - width as u32)
        });
        day.and_hms_nano_opt(hour, minute, second, nanosecond)
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, date: Date) {
        let start = out.len();
        out.extend_from_slice(&self.template);
        let text: &mut [u8; WIDTH] = out[start..].first_chunk_mut().expect("just added");
        let mut pair = |at: usize, n: u32| text[at.min(WIDTH - 2)..][..2].copy_from_slice(&PAIRS[n as usize % 128]);
        let year = date.year().unsigned_abs().min(9999);
        pair(self.day[0], year / 100);
        pair(self.day[0] + 2, year % 100);
        pair(self.day[1], date.month());
        pair(self.day[2], date.day());
        if let Some([hour, minute, second]) = self.time {
            pair(hour, date.hour());
            pair(minute, date.minute());
            pair(second, date.second());
        }
        if let (Some((at, width)), nanosecond @ 1..) = (self.fraction, date.nanosecond()) {
            let mut rest = nanosecond / 10_u32.pow(9 - width as u32);
            for digit in text[at..at + width].iter_mut().rev() {
                (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
            }
        }
        out.truncate(start + self.length);
    }
}
