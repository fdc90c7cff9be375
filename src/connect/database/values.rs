//! Values on their way to and from columns.

use std::sync::LazyLock;

use bumpalo::Bump;
use chrono::{NaiveDate, SubsecRound, Timelike};

use crate::connect::flat_file::write_plain;
use crate::plan::TableColumn;
use crate::value::date_format::DateFormat;
use crate::value::rounding::{Rounding, round_decimal, round_double};
use crate::value::{Date, Type, Value, number};

/// ISO 8601, whose offset is dropped, or as PowerCenter and Oracle print a date.
pub(super) fn read_date(text: &str) -> Option<Date> {
    static FORMATS: LazyLock<Vec<DateFormat>> = LazyLock::new(|| {
        let days = ["YYYY-MM-DD", "MM/DD/YYYY", "DD-MON-YYYY", "DD-MON-RR"].into_iter();
        let formats = days.flat_map(|day| {
            [" HH24:MI:SS", "", " HH24:MI:SS.NS", "\"T\"HH24:MI:SS", " HH24:MI"].map(|time| format!("{day}{time}"))
        });
        formats.map(|format| DateFormat::compile(&format).expect("a valid format")).collect()
    });
    let text = text.trim();
    if text.len() > 19 && text.as_bytes()[4] == b'-' {
        let moment = Date::parse_and_remainder(text, if text.contains('T') { "%FT%T%.f" } else { "%F %T%.f" });
        return moment
            .ok()
            .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['+', '-', 'Z']))
            .map(|(moment, _)| moment);
    }
    // The formats take any separator and short years, so the text's shape picks among them.
    let shape = match text.as_bytes() {
        [a, b, c, d, b'-', ..] if [a, b, c, d].iter().all(|it| it.is_ascii_digit()) => 0,
        _ if text.split([' ', 'T']).next()?.split('/').nth(2).is_some_and(|year| year.len() == 4) => 1,
        [_, _, b'-', _, _, _, b'-', _, _, b'0'..=b'9', b'0'..=b'9', ..] => 2,
        [_, _, b'-', b'A'..=b'z', ..] => 3,
        _ => return None,
    };
    let today = NaiveDate::from_ymd_opt(2000, 1, 1)?.into();
    FORMATS[shape * 5..][..5].iter().find_map(|format| format.read(text.as_bytes(), today))
}

/// Appends a value as databases read it. Nothing is appended for NULL.
pub fn spell(out: &mut Vec<u8>, value: &Value<'_>) {
    static ISO: LazyLock<DateFormat> =
        LazyLock::new(|| DateFormat::compile("YYYY-MM-DD HH24:MI:SS").expect("a valid format"));
    match *value {
        Value::Double(n) if n.fract() == 0.0 && n.abs() < 1e15 => number::write_integer(out, n as i64, 0),
        Value::Double(n) => out.extend_from_slice(ryu::Buffer::new().format(n).as_bytes()),
        Value::Decimal(n) => number::write_decimal(out, n, n.scale()),
        Value::Date(date) => {
            ISO.write(out, date);
            if date.nanosecond() > 0 {
                out.extend_from_slice(date.format("%.f").to_string().as_bytes());
            }
        }
        _ => write_plain(out, value, 0),
    }
}

pub(super) fn spelled(value: &Value<'_>) -> String {
    let mut text = Vec::new();
    spell(&mut text, value);
    String::from_utf8(text).expect("values are spelled in UTF-8")
}

pub(super) fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    text.chunks(2).map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok()).collect()
}

/// A driver's value as a port of this type holds it, if it can.
pub fn converted<'a>(value: Value<'a>, ty: Type, arena: &'a Bump) -> Option<Value<'a>> {
    let text = match (value, ty) {
        (Value::Null, _) | (Value::String(_), Type::String) | (Value::Double(_), Type::Double) => return Some(value),
        (Value::Date(_), Type::Date) | (Value::Binary(_), Type::Binary) => return Some(value),
        (Value::Integer(n), Type::Double) => return Some(Value::Double(n as f64)),
        (Value::Integer(n), Type::Decimal) => return Some(Value::Decimal(n.into())),
        (Value::Integer(n), Type::String) => arena.alloc_str(itoa::Buffer::new().format(n)),
        (Value::Integer(n), _) if ty.is_integer() => return ty.range().contains(&n).then_some(value),
        (Value::Double(n), Type::String) => {
            let mut text = Vec::new();
            number::write_general(&mut text, n);
            arena.alloc_str(std::str::from_utf8(&text).ok()?)
        }
        (Value::String(text), _) => text,
        (Value::Binary(bytes), _) => std::str::from_utf8(bytes).ok()?,
        _ => arena.alloc_str(&spelled(&value)),
    };
    match ty {
        Type::String | Type::Null => Some(Value::String(text)),
        Type::Binary => Some(Value::Binary(text.as_bytes())),
        _ if text.is_empty() => Some(Value::Null),
        Type::Date => read_date(text).map(Value::Date),
        Type::Double => number::read_double(text.as_bytes()).map(Value::Double),
        Type::Decimal => number::read_decimal(text.as_bytes()).map(Value::Decimal),
        _ => number::read_integer(text.as_bytes()).filter(|n| ty.range().contains(n)).map(Value::Integer),
    }
}

/// A value as its column would keep it, so that a database without types holds the same.
pub fn stored<'a>(value: Value<'a>, column: &TableColumn, empty_is_null: bool) -> Value<'a> {
    let scale = i64::from(column.ty.scale);
    match value {
        Value::String("") if empty_is_null => Value::Null,
        Value::Double(n) if !column.unbounded => Value::Double(round_double(n, scale, Rounding::HalfUp)),
        Value::Decimal(n) if !column.unbounded => {
            round_decimal(n, scale, Rounding::HalfUp).map_or(value, Value::Decimal)
        }
        Value::Date(date) => Value::Date(date.trunc_subsecs(scale.min(9) as u16)),
        _ => value,
    }
}
