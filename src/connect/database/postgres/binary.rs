//! The binary form in which a query with parameters gives its values.

use chrono::{NaiveDate, TimeDelta};
use tokio_postgres::types::{FromSql, Kind, Type};

use super::Failure;
use crate::value::{Owned, Value};

pub struct Cell(pub Owned);

/// A count of digits, the weight of the first, a sign and a scale, and then the digits, in base 10,000.
fn numeric(raw: &[u8]) -> Option<String> {
    let words: Vec<i16> = raw.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word)).collect();
    let [_, weight, sign @ (0 | 0x4000), scale, ref digits @ ..] = words[..] else { return None };
    let group =
        |power: i32| usize::try_from(i32::from(weight) - power).ok().and_then(|at| digits.get(at)).unwrap_or(&0);
    let whole: String = (0..=i32::from(weight).max(0)).rev().map(|power| format!("{:04}", group(power))).collect();
    let fraction: String = (1..=(i32::from(scale) + 3) / 4).map(|power| format!("{:04}", group(-power))).collect();
    let whole = &whole[whole[..whole.len() - 1].bytes().take_while(|digit| *digit == b'0').count()..];
    let (sign, point) = (if sign == 0 { "" } else { "-" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{whole}{point}{}", fraction.get(..scale as usize)?))
}

impl FromSql<'_> for Cell {
    fn from_sql(ty: &Type, raw: &[u8]) -> Result<Self, Failure> {
        let moment = |since: TimeDelta| {
            let epoch = NaiveDate::from_ymd_opt(2000, 1, 1).and_then(|day| day.and_hms_opt(0, 0, 0));
            epoch.and_then(|it| it.checked_add_signed(since)).map(Value::Date).ok_or("a date is out of range")
        };
        let text;
        let value = match *ty {
            Type::VOID => Value::Null,
            Type::BOOL => Value::Integer(bool::from_sql(ty, raw)?.into()),
            Type::INT2 => Value::Integer(i16::from_sql(ty, raw)?.into()),
            Type::INT4 => Value::Integer(i32::from_sql(ty, raw)?.into()),
            Type::INT8 => Value::Integer(i64::from_sql(ty, raw)?),
            Type::DATE => moment(TimeDelta::days(i32::from_sql(ty, raw)?.into()))?,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => moment(TimeDelta::microseconds(i64::from_sql(ty, raw)?))?,
            Type::BYTEA => Value::Binary(raw),
            Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => {
                text = match *ty {
                    Type::FLOAT4 => f32::from_sql(ty, raw)?.to_string(),
                    Type::FLOAT8 => f64::from_sql(ty, raw)?.to_string(),
                    _ => numeric(raw).unwrap_or("NaN".into()),
                };
                Value::String(&text)
            }
            _ if <&str>::accepts(ty) || matches!(ty.kind(), Kind::Enum(_)) => Value::String(str::from_utf8(raw)?),
            _ => return Err(format!("cast the {ty} to text, since the query has parameters").into()),
        };
        Ok(Self(value.into()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
