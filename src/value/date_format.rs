//! Date format strings, compiled once.

use chrono::{Datelike, NaiveDate, Timelike};

use super::Date;
use super::date_layout::Layout;

/// PowerCenter's default DateTime Format String.
pub const SESSION_DEFAULT: &str = "MM/DD/YYYY HH24:MI:SS.US";

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const HALVES: [&str; 4] = ["AM", "PM", "A.M.", "P.M."];

/// The Julian day number of the day before 0001-01-01.
const JULIAN_OFFSET: i32 = 1_721_425;

/// A part of a date that is written in digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// This many last digits.
    Year(u8),
    NearYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    DayOfYear,
    Day,
    Weekday,
    JulianDay,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    /// This many first digits.
    Fraction(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Literal(u8),
    Number(Field),
    MonthName { short: bool },
    DayName { short: bool },
    Half { dots: bool },
}

/// A token comes before those that it starts with.
const TOKENS: [(&str, Item); 30] = [
    ("YYYY", Item::Number(Field::Year(4))),
    ("YYY", Item::Number(Field::Year(3))),
    ("YY", Item::Number(Field::Year(2))),
    ("Y", Item::Number(Field::Year(1))),
    ("RR", Item::Number(Field::NearYear)),
    ("Q", Item::Number(Field::Quarter)),
    ("MONTH", Item::MonthName { short: false }),
    ("MON", Item::MonthName { short: true }),
    ("MM", Item::Number(Field::Month)),
    ("WW", Item::Number(Field::WeekOfYear)),
    ("W", Item::Number(Field::WeekOfMonth)),
    ("DAY", Item::DayName { short: false }),
    ("DY", Item::DayName { short: true }),
    ("DDD", Item::Number(Field::DayOfYear)),
    ("DD", Item::Number(Field::Day)),
    ("D", Item::Number(Field::Weekday)),
    ("J", Item::Number(Field::JulianDay)),
    ("HH24", Item::Number(Field::Hour24)),
    ("HH12", Item::Number(Field::Hour12)),
    ("HH", Item::Number(Field::Hour12)),
    ("MI", Item::Number(Field::Minute)),
    ("SSSSS", Item::Number(Field::SecondOfDay)),
    ("SS", Item::Number(Field::Second)),
    ("MS", Item::Number(Field::Fraction(3))),
    ("US", Item::Number(Field::Fraction(6))),
    ("NS", Item::Number(Field::Fraction(9))),
    ("AM", Item::Half { dots: false }),
    ("PM", Item::Half { dots: false }),
    ("A.M.", Item::Half { dots: true }),
    ("P.M.", Item::Half { dots: true }),
];

impl Field {
    pub fn width(self) -> usize {
        match self {
            Self::Year(width) | Self::Fraction(width) => width.into(),
            Self::Quarter | Self::WeekOfMonth | Self::Weekday => 1,
            Self::DayOfYear => 3,
            Self::SecondOfDay => 5,
            Self::JulianDay => 7,
            _ => 2,
        }
    }

    fn of(self, date: Date) -> u32 {
        match self {
            Self::Year(_) | Self::NearYear => date.year().unsigned_abs(),
            Self::Quarter => date.month0() / 3 + 1,
            Self::Month => date.month(),
            Self::WeekOfYear => date.ordinal0() / 7 + 1,
            Self::WeekOfMonth => date.day0() / 7 + 1,
            Self::DayOfYear => date.ordinal(),
            Self::Day => date.day(),
            Self::Weekday => date.weekday().number_from_sunday(),
            Self::JulianDay => (date.num_days_from_ce() + JULIAN_OFFSET).unsigned_abs(),
            Self::Hour12 => date.hour12().1,
            Self::Hour24 => date.hour(),
            Self::Minute => date.minute(),
            Self::Second => date.second(),
            Self::SecondOfDay => date.num_seconds_from_midnight(),
            Self::Fraction(width) => date.nanosecond() / 10_u32.pow(9 - u32::from(width)),
        }
    }
}

impl Item {
    fn is_time_or_literal(&self) -> bool {
        use Field::{Fraction, Hour12, Hour24, Minute, Second, SecondOfDay};
        matches!(
            self,
            Self::Literal(_)
                | Self::Half { .. }
                | Self::Number(Hour12 | Hour24 | Minute | Second | SecondOfDay | Fraction(_))
        )
    }
}

#[derive(Clone, Debug)]
pub struct DateFormat {
    items: Vec<Item>,
    /// The text may end once this many items are read.
    required: usize,
    layout: Option<Layout>,
}

impl DateFormat {
    /// The error says what is wrong with `format`.
    pub fn compile(format: &str) -> Result<Self, String> {
        let mut items = Vec::new();
        let mut rest = format.as_bytes();
        while let [first, tail @ ..] = rest {
            if let Some((after, item)) = TOKENS.iter().find_map(|(name, item)| Some((strip(rest, name)?, item))) {
                items.push(*item);
                rest = after;
            } else if *first == b'"' {
                let end = memchr::memchr(b'"', tail)
                    .ok_or_else(|| format!("a quote in date format '{format}' never closes"))?;
                items.extend(tail[..end].iter().copied().map(Item::Literal));
                rest = &tail[end + 1..];
            } else if first.is_ascii_alphabetic() {
                let letter = char::from(*first);
                return Err(format!(
                    "'{letter}' means nothing in date format '{format}'; put plain text in double quotes"
                ));
            } else {
                items.push(Item::Literal(*first));
                rest = tail;
            }
        }
        Ok(Self { required: items.len(), layout: Layout::of(&items), items })
    }

    /// Lets text stop before any of the time fields that end the format, as it may under the session's format.
    pub fn with_optional_time(mut self) -> Self {
        self.required = self.items.iter().rposition(|item| !item.is_time_or_literal()).map_or(1, |last| last + 1);
        self
    }

    /// Its items, and how many of them a text must have.
    pub fn items(&self) -> (&[Item], usize) {
        (&self.items, self.required)
    }

    /// Whether what [`read`](Self::read) gives depends on `today`.
    pub fn needs_today(&self) -> bool {
        !self.items.iter().any(|item| matches!(item, Item::Number(Field::Year(4) | Field::JulianDay)))
    }

    /// `today` supplies the century of `YY` and `RR`, and a missing year.
    #[inline(always)]
    pub fn read(&self, text: &[u8], today: Date) -> Option<Date> {
        match &self.layout {
            Some(layout) if let Some(date) = layout.read(text) => Some(date),
            _ => self.read_items(text, today),
        }
    }

    fn read_items(&self, mut text: &[u8], today: Date) -> Option<Date> {
        let this_year = today.year().unsigned_abs();
        let mut parts = Parts { year: this_year, month: 1, day: 1, ..Parts::default() };
        let mut follows_number = false;
        for (index, item) in self.items.iter().enumerate() {
            if text.is_empty() && index >= self.required && follows_number {
                break;
            }
            match *item {
                Item::Literal(expected) => {
                    let is_separator = |byte: u8| byte == b' ' || byte.is_ascii_punctuation();
                    let &found = text.split_off_first()?;
                    if !(found.eq_ignore_ascii_case(&expected) || is_separator(found) && is_separator(expected)) {
                        return None;
                    }
                }
                Item::Number(field) => {
                    let count = text.iter().take(field.width()).take_while(|byte| byte.is_ascii_digit()).count();
                    // Only a separator shows that a field is short rather than that a digit is missing.
                    let may_be_short = !follows_number && !matches!(field, Field::Year(_) | Field::NearYear);
                    if count == 0 || count < field.width() && !may_be_short {
                        return None;
                    }
                    let n = text.split_off(..count)?.iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0'));
                    parts.set(field, n, count as u32, this_year)?;
                }
                Item::MonthName { short } => parts.month = read_name(&mut text, &MONTHS, short)? as u32 + 1,
                Item::DayName { short } => _ = read_name(&mut text, &WEEKDAYS, short)?,
                Item::Half { .. } => parts.afternoon = Some(read_name(&mut text, &HALVES, false)? % 2 == 1),
            }
            follows_number = matches!(item, Item::Number(_));
        }
        parts.date().filter(|_| text.is_empty() && !self.items.is_empty())
    }

    /// Appends UTF-8.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, date: Date) {
        match &self.layout {
            Some(layout) => layout.write(out, date),
            None => self.write_items(out, date),
        }
    }

    fn write_items(&self, out: &mut Vec<u8>, date: Date) {
        for item in &self.items {
            match *item {
                Item::Literal(byte) => out.push(byte),
                Item::Number(field) => {
                    let (start, mut rest) = (out.len(), field.of(date));
                    super::digits::append(out, [b'0'; 16], field.width());
                    for digit in out[start..].iter_mut().rev() {
                        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
                    }
                }
                Item::MonthName { short } => out.extend(spelled(MONTHS[date.month0() as usize], short).as_bytes()),
                Item::DayName { short } => {
                    out.extend(spelled(WEEKDAYS[date.weekday().num_days_from_sunday() as usize], short).as_bytes());
                }
                Item::Half { dots } => {
                    out.extend(HALVES[usize::from(dots) * 2 + usize::from(date.hour12().0)].as_bytes())
                }
            }
        }
    }
}

fn strip<'t>(text: &'t [u8], word: &str) -> Option<&'t [u8]> {
    let (head, rest) = text.split_at_checked(word.len())?;
    head.eq_ignore_ascii_case(word.as_bytes()).then_some(rest)
}

fn spelled(name: &str, short: bool) -> &str {
    if short { &name[..3] } else { name }
}

fn read_name(text: &mut &[u8], names: &[&str], short: bool) -> Option<usize> {
    names.iter().position(|name| strip(text, spelled(name, short)).map(|rest| *text = rest).is_some())
}

/// What has been read of a date.
#[derive(Default)]
struct Parts {
    year: u32,
    month: u32,
    day: u32,
    day_of_year: Option<u32>,
    julian_day: Option<u32>,
    hour: u32,
    afternoon: Option<bool>,
    minute: u32,
    second: u32,
    nanosecond: u32,
}

impl Parts {
    fn set(&mut self, field: Field, n: u32, digits: u32, this_year: u32) -> Option<()> {
        match field {
            Field::Year(_) => self.year = this_year - this_year % 10_u32.pow(digits) + n,
            Field::NearYear => {
                self.year = ((this_year + 50) / 100 * 100 + n).checked_sub(if n < 50 { 0 } else { 100 })?
            }
            Field::Month => self.month = n,
            Field::Day => self.day = n,
            Field::DayOfYear => self.day_of_year = Some(n),
            Field::JulianDay => self.julian_day = Some(n),
            Field::Hour12 if !(1..=12).contains(&n) => return None,
            Field::Hour12 | Field::Hour24 => self.hour = n,
            Field::Minute => self.minute = n,
            Field::Second => self.second = n,
            Field::SecondOfDay => (self.hour, self.minute, self.second) = (n / 3600, n / 60 % 60, n % 60),
            Field::Fraction(_) => self.nanosecond = n * 10_u32.pow(9 - digits),
            Field::Quarter | Field::WeekOfYear | Field::WeekOfMonth | Field::Weekday => return None,
        }
        Some(())
    }

    fn date(&self) -> Option<Date> {
        let day = match (self.julian_day, self.day_of_year) {
            (Some(number), _) => NaiveDate::from_num_days_from_ce_opt(number as i32 - JULIAN_OFFSET),
            (_, Some(ordinal)) => NaiveDate::from_yo_opt(self.year as i32, ordinal),
            _ => NaiveDate::from_ymd_opt(self.year as i32, self.month, self.day),
        };
        let hour = match self.afternoon {
            Some(afternoon) if self.hour <= 12 => self.hour % 12 + u32::from(afternoon) * 12,
            _ => self.hour,
        };
        day.filter(|day| (1..=9999).contains(&day.year()))?.and_hms_nano_opt(
            hour,
            self.minute,
            self.second,
            self.nanosecond,
        )
    }
}

#[cfg(test)]
mod tests;
