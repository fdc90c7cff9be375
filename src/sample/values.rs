//! Made-up values that fit a column.

use bumpalo::Bump;
use chrono::{Datelike, TimeDelta};
use fastrand::Rng;

use crate::connect::database::converted;
use crate::expr::cut;
use crate::plan::TableColumn;
use crate::value::rounding::{Rounding, round_decimal};
use crate::value::{Date, Decimal, Type, Value};

const WORDS: [&str; 24] = [
    "Alder", "Birch", "Cedar", "Dune", "Elm", "Fern", "Grove", "Heath", "Iris", "Juniper", "Kelp", "Larch", "Maple",
    "Nettle", "Oak", "Pine", "Quince", "Reed", "Sage", "Thorn", "Umber", "Vale", "Willow", "Yew",
];
/// A string at its boundary is no longer, whatever its column holds.
const LONGEST: usize = 4000;

pub fn length(column: &TableColumn) -> usize {
    if column.ty.precision == 0 { LONGEST } else { (column.ty.precision as usize).min(LONGEST) }
}

/// One more than the largest whole part that a number's column is given.
pub fn bound(column: &TableColumn) -> i64 {
    let digits = if column.ty.precision == 0 { 9 } else { column.ty.precision.saturating_sub(column.ty.scale) };
    10i64.pow(digits.min(15)).min(*column.ty.datatype.range().end())
}

/// Whether a column holds its row's number.
pub fn is_code(column: &TableColumn) -> bool {
    let name = column.name.to_lowercase();
    column.key || ["id", "no", "num", "key", "code", "cd"].iter().any(|it| name.ends_with(it))
}

/// An everyday value. Those of one column differ for each `serial`, as far as there is room.
pub fn ordinary<'a>(column: &TableColumn, serial: usize, now: Date, random: &mut Rng, arena: &'a Bump) -> Value<'a> {
    let is_code = is_code(column);
    let whole = if is_code { serial as i64 + 1 } else { random.i64(1..100) };
    match column.ty.datatype {
        Type::Date => Value::Date(
            Date::from(now.date()) - TimeDelta::days(if column.key { whole % 100_000 } else { random.i64(1..2000) }),
        ),
        Type::Binary => Value::Binary(arena.alloc([random.alphanumeric() as u8])),
        Type::String | Type::Null => {
            let (word, number) = (WORDS[random.usize(..WORDS.len())], (serial + 1).to_string());
            let text = match length(column).checked_sub(number.len()) {
                Some(_) if is_code => number,
                Some(room @ 1..) => format!("{}{number}", &word[..room.min(word.len())]),
                _ => word[..length(column).min(word.len())].into(),
            };
            Value::String(arena.alloc_str(&text))
        }
        ty => {
            let scale = if is_code || ty.is_integer() { 0 } else { column.ty.scale.min(2) };
            let whole = if bound(column) > 1 { (whole - 1) % (bound(column) - 1) + 1 } else { 0 };
            let unit = 10i64.pow(scale);
            converted(
                Value::Decimal(Decimal::new(whole * unit + random.i64(..unit).rem_euclid(unit), scale)),
                ty,
                arena,
            )
            .unwrap_or_default()
        }
    }
}

/// A string that fills its column, the largest number that it takes, or the last second of a leap day.
pub fn boundary<'a>(column: &TableColumn, ordinary: Value<'a>, arena: &'a Bump) -> Value<'a> {
    match ordinary {
        Value::String(text) => {
            let filler = ('a'..='z').cycle().take(length(column).saturating_sub(text.len()));
            Value::String(arena.alloc_str(&text.chars().chain(filler).collect::<String>()))
        }
        Value::Date(_) if !column.key => "2020-02-29T23:59:59".parse().map_or(ordinary, Value::Date),
        Value::Integer(_) | Value::Double(_) | Value::Decimal(_) if !column.key => {
            fitted(column, Value::Integer(bound(column) - 1), arena).unwrap_or(ordinary)
        }
        _ => ordinary,
    }
}

/// `value` as a column would hold it, if it can.
pub fn fitted<'a>(column: &TableColumn, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
    match converted(value, column.ty.datatype, arena)? {
        Value::Null | Value::String("") => (column.nullable && !column.key).then_some(Value::Null),
        Value::String(text) if text.contains(['\n', '\r', '\0']) => None,
        Value::Date(date) => (1..=9999).contains(&date.year()).then_some(Value::Date(date)),
        text @ (Value::String(_) | Value::Binary(_)) => Some(cut(text, length(column))),
        number => {
            let Value::Double(size) = converted(number, Type::Double, arena)? else { return None };
            let rounded = match number {
                Value::Decimal(n) if !column.unbounded || column.ty.scale > 0 => {
                    Value::Decimal(round_decimal(n, column.ty.scale.into(), Rounding::HalfUp)?)
                }
                _ => number,
            };
            (size.abs() < bound(column) as f64 || column.unbounded).then_some(rounded)
        }
    }
}

/// A value just above `value`, or just below.
pub fn beside<'a>(value: Value<'a>, above: bool, arena: &'a Bump) -> Option<Value<'a>> {
    let step = if above { 1 } else { -1 };
    Some(match value {
        Value::Integer(n) => Value::Integer(n.checked_add(step)?),
        Value::Double(n) => Value::Double(n + step as f64),
        Value::Decimal(n) => Value::Decimal(n.checked_add(step.into())?),
        Value::Date(date) => Value::Date(date.checked_add_signed(TimeDelta::days(step))?),
        Value::String("") => Value::String(above.then_some("A")?),
        Value::String(text) => {
            let moved = |it: char| {
                char::from_u32(u32::from(it).saturating_add_signed(step as i32)).filter(char::is_ascii_alphanumeric)
            };
            let (at, old, new) = text.char_indices().rev().find_map(|(at, it)| Some((at, it, moved(it)?)))?;
            Value::String(arena.alloc_str(&format!("{}{new}{}", &text[..at], &text[at + old.len_utf8()..])))
        }
        Value::Null | Value::Binary(_) => return None,
    })
}
