//! New values for keys and names, which no other row of a large sample has.

use std::collections::HashMap;

use bumpalo::Bump;
use chrono::TimeDelta;

use super::values;
use crate::connect::database::spell;
use crate::plan::TableColumn;
use crate::value::{Date, Type, Value};

/// The numbers for some columns that are matched with one another. Each distinct value gets one in each round.
pub struct Series {
    places: HashMap<String, i64>,
    first: i64,
    /// The numbers that found values hold, in order, each less the count of those before it.
    gaps: Vec<i64>,
    /// The digits of the largest number.
    digits: usize,
    today: Date,
    /// Values must rise from round to round, strings and dates too.
    rises: bool,
}

/// How one value changes from round to round.
#[derive(Clone)]
pub struct Renumbering {
    pub series: usize,
    place: i64,
    /// What a string keeps in front of its number, as far as there is room.
    head: String,
    /// The digits that a string's number is padded to.
    padding: usize,
    room: usize,
    /// The last round that changes it.
    pub until: usize,
}

/// One text for a number of any type, and for the string that spells it.
pub fn text_of(value: Value<'_>) -> String {
    let mut text = Vec::new();
    spell(&mut text, &if let Value::Decimal(n) = value { Value::Decimal(n.normalize()) } else { value });
    String::from_utf8_lossy(&text).into()
}

/// The text in front of the last digits, and those.
pub fn stem(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|it: char| it.is_ascii_digit()).len())
}

/// The largest number that a column is given.
fn capacity(column: &TableColumn) -> i64 {
    match column.ty.datatype {
        Type::Date => 100_000,
        Type::Binary => 0,
        Type::String | Type::Null => 10i64.pow(values::length(column).min(15) as u32) - 1,
        _ => values::bound(column) - 1,
    }
}

impl Series {
    /// `found` is every value of the columns, and `changing` those that need numbers.
    pub fn new<'v>(
        columns: &[&TableColumn],
        found: impl Iterator<Item = Value<'v>>,
        changing: impl Iterator<Item = Value<'v>>,
        rounds: usize,
        rises: bool,
        now: Date,
    ) -> Self {
        let (mut places, mut taken, today) = (HashMap::new(), Vec::new(), Date::from(now.date()));
        for value in changing {
            let next = places.len() as i64;
            places.entry(text_of(value)).or_insert(next);
        }
        for value in found {
            if let Value::Date(date) = value {
                taken.push((date - today).num_days().abs());
                continue;
            }
            // A padded number could be the end of a longer one.
            let text = text_of(value);
            let digits = stem(&text).1;
            taken.extend((digits.len().saturating_sub(15)..digits.len()).flat_map(|at| digits[at..].parse::<i64>()));
        }
        let count = (places.len() * rounds + taken.len()).max(1) as i64;
        // Strings sort as their numbers do only if all of those have the same length.
        let strings = columns.iter().filter(|it| rises && it.ty.datatype == Type::String);
        let first = strings.map(|it| 10i64.pow(count.min(capacity(it)).ilog10())).min().unwrap_or(1);
        let first = if first > 1 && columns.iter().all(|it| capacity(it) > first * 20) { first * 10 } else { first };
        taken.retain(|&number| number >= first);
        taken.sort_unstable();
        taken.dedup();
        let gaps = taken.iter().zip(0..).map(|(number, before)| number - before).collect();
        Self { places, first, gaps, digits: (first + count).ilog10() as usize + 1, today, rises }
    }

    /// `round` is at least 1.
    fn number(&self, it: &Renumbering, round: usize) -> i64 {
        let number = self.first + (round.min(it.until) as i64 - 1) * self.places.len() as i64 + it.place;
        number + self.gaps.partition_point(|&gap| gap <= number) as i64
    }

    /// The ways to renumber a value that `columns` hold: a word with a new number, then the whole string with one at
    /// its end, which keeps what a condition has put at its start. `series` is this one's number.
    pub fn ways(&self, series: usize, value: Value<'_>, columns: &[&TableColumn], rounds: usize) -> Vec<Renumbering> {
        let text = text_of(value);
        let Some(&place) = self.places.get(&text) else { return Vec::new() };
        let strings = columns.iter().filter(|it| it.ty.datatype == Type::String);
        let room = strings.map(|it| values::length(it)).min().unwrap_or(0);
        let head = text.chars().take_while(char::is_ascii_alphabetic).collect();
        let mut word = Renumbering { series, place, head, padding: 0, room, until: rounds };
        let most = columns.iter().map(|it| capacity(it)).min().unwrap_or(0);
        let spare = most - self.gaps.partition_point(|&gap| gap <= most) as i64 - self.first - place;
        if spare < 0 {
            return Vec::new();
        }
        word.until = rounds.min(spare as usize / self.places.len() + 1);
        let whole = Renumbering { head: text, padding: self.digits, ..word.clone() };
        [word].into_iter().chain((room > self.digits).then_some(whole)).collect()
    }

    /// Whether something that is computed from a renumbered value still tells its round.
    pub fn is_in(&self, it: &Renumbering, round: usize, computed: Value<'_>) -> bool {
        let number = self.number(it, round);
        match computed {
            Value::Date(date) => (date - self.today).num_days().abs() == number,
            other => text_of(other).contains(&number.to_string()),
        }
    }

    pub fn value<'a>(&self, it: &Renumbering, ty: Type, round: usize, arena: &'a Bump) -> Value<'a> {
        let number = self.number(it, round);
        match ty {
            Type::Date => Value::Date(self.today + TimeDelta::days(if self.rises { number } else { -number })),
            Type::Double => Value::Double(number as f64),
            Type::Decimal => Value::Decimal(number.into()),
            _ if ty.is_integer() => Value::Integer(number),
            _ => {
                let mut digits = itoa::Buffer::new();
                let digits = digits.format(number);
                let length = digits.len().max(it.padding);
                let head = &it.head[..it.head.floor_char_boundary(it.room.saturating_sub(length))];
                let mut text = bumpalo::collections::String::with_capacity_in(head.len() + length, arena);
                text.push_str(head);
                text.extend(std::iter::repeat_n('0', length - digits.len()));
                text.push_str(digits);
                Value::String(text.into_bump_str())
            }
        }
    }
}
