//! Date arithmetic.

use chrono::{Datelike, Months, NaiveDate, NaiveTime, TimeDelta, Timelike};

use super::prelude::*;
use crate::expr::lift::Prepared;
use crate::value::Date;
use crate::value::rounding::Rounding;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "ADD_TO_DATE",
        parameters: "date, unit, amount",
        doc: "Adds a whole number of units. A day that the new month lacks becomes its last.",
        examples: &[
            ("ADD_TO_DATE(TO_DATE('08/31/2019'), 'MM', -2)", "'06/30/2019 00:00:00.000000'"),
            ("ADD_TO_DATE(TO_DATE('08/31/2019'), 'HH', 25)", "'09/01/2019 01:00:00.000000'"),
            ("ADD_TO_DATE(TO_DATE('08/31/2019'), 'YY', -2019)", "error"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Moment, Text, Whole])?.fallible();
            let unit = unit(&mut site, 1)?;
            site.strict(Type::Date, move |[date, name, n], _| {
                unit.with(name, |unit| valid(unit.add(date.date(), n.integer())))
            })
        },
    },
    Function {
        name: "DATE_DIFF",
        parameters: "later, earlier, unit",
        doc: "The first date minus the second, with a fraction. Months are counted on the calendar, and a part of one \
              by the length of the later date's month.",
        examples: &[
            ("DATE_DIFF(TO_DATE('07/04/2019 06:00'), TO_DATE('07/06/2019'), 'DD')", "-1.75"),
            ("DATE_DIFF(TO_DATE('06/16/2019'), TO_DATE('04/01/2019'), 'MM')", "2.5"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Moment, Moment, Text])?;
            let unit = unit(&mut site, 2)?;
            site.strict(Type::Double, move |[a, b, name], _| {
                unit.with(name, |unit| finite(unit.between(a.date(), b.date())))
            })
        },
    },
    Function {
        name: "DATE_COMPARE",
        parameters: "first, second",
        doc: "-1, 0 or 1, as the first date is earlier, the same or later.",
        examples: &[("DATE_COMPARE(TO_DATE('12/31/2018'), TO_DATE('01/01/2019'))", "-1")],
        bind: |site| {
            site.takes(&[Moment])?.strict(Type::Integer, |[a, b], _| Ok(Value::Integer(a.date().cmp(&b.date()) as i64)))
        },
    },
    Function {
        name: "GET_DATE_PART",
        parameters: "date, unit",
        doc: "One field of the date, as an integer. Hours are 0 to 23, and years have four digits.",
        examples: &[
            ("GET_DATE_PART(TO_DATE('07/04/2019 18:05'), 'HH12')", "18"),
            ("GET_DATE_PART(TO_DATE('07/04/2019 18:05:00.25'), 'US')", "250000"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Moment, Text])?;
            let unit = unit(&mut site, 1)?;
            site.strict(Type::Integer, move |[date, name], _| {
                unit.with(name, |unit| Ok(Value::Integer(unit.get(date.date()).into())))
            })
        },
    },
    Function {
        name: "SET_DATE_PART",
        parameters: "date, unit, value",
        doc: "Replaces one field. A date that does not exist is a row error.",
        examples: &[
            ("SET_DATE_PART(TO_DATE('07/04/2019'), 'DD', 31)", "'07/31/2019 00:00:00.000000'"),
            ("SET_DATE_PART(TO_DATE('02/29/2020'), 'YY', 2021)", "error"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Moment, Text, Whole])?.fallible();
            let unit = unit(&mut site, 1)?;
            site.strict(Type::Date, move |[date, name, n], _| {
                unit.with(name, |unit| valid(unit.set(date.date(), n.integer())))
            })
        },
    },
    Function {
        name: "LAST_DAY",
        parameters: "date",
        doc: "The last day of the date's month, at the same time of day.",
        examples: &[("LAST_DAY(TO_DATE('02/03/2100 09:30'))", "'02/28/2100 09:30:00.000000'")],
        bind: |site| {
            site.takes(&[Moment])?
                .strict(Type::Date, |[date], _| valid(date.date().with_day(date.date().num_days_in_month().into())))
        },
    },
    Function {
        name: "MAKE_DATE_TIME",
        parameters: "year, month, day [, hour, minute, second, nanosecond]",
        doc: "The date with these fields. A missing or NULL time field is 0, and a date that does not exist is a row error.",
        examples: &[
            ("MAKE_DATE_TIME(2019, 7, 4, NULL, 5)", "'07/04/2019 00:05:00.000000'"),
            ("MAKE_DATE_TIME(2019, 6, 31)", "error"),
        ],
        bind: |site| {
            site.takes(&[Whole])?.fallible().variadic(Type::Date, |fields, _| {
                if fields[..3].iter().any(Value::is_null) { Ok(Value::Null) } else { valid(make(fields)) }
            })
        },
    },
    Function {
        name: "SYSTIMESTAMP",
        parameters: "[unit]",
        doc: "The clock, cut to the unit: by default, microseconds. `SYSDATE` is the clock cut to seconds.",
        examples: &[("SYSTIMESTAMP('SS') = SYSDATE", "1")],
        bind: |site| clock(site, "US"),
    },
];

/// A constant unit's full name is noted for the translations.
fn unit(site: &mut Site, index: usize) -> Checked<Prepared<Unit>> {
    let unit = site.prepare(index, Unit::named)?;
    if let Prepared::Constant(unit) = unit {
        site.constants.push(Expr::string(match unit {
            Unit::Year => "year",
            Unit::Month => "month",
            Unit::Fixed(DAY) => "day",
            Unit::Fixed(HOUR) => "hour",
            Unit::Fixed(MINUTE) => "minute",
            Unit::Fixed(SECOND) => "second",
            Unit::Fixed(1_000_000) => "millisecond",
            Unit::Fixed(1_000) => "microsecond",
            Unit::Fixed(_) => "nanosecond",
        }));
    }
    Ok(unit)
}

pub fn sysdate(site: Site) -> Checked<Expr> {
    clock(site, "SS")
}

fn clock(site: Site, default: &str) -> Checked<Expr> {
    let mut site = Site { reads_clock: true, ..site.takes(&[Text])?.or(0, Value::String(default)) };
    let unit = unit(&mut site, 0)?;
    site.strict(Type::Date, move |[name], context| unit.with(name, |unit| valid(unit.start(context.now))))
}

/// `ROUND` and `TRUNC` of a date.
pub fn rounded(site: Site, rounding: Rounding) -> Checked<Expr> {
    let mut site = site.takes(&[Moment, Text])?.or(1, Value::String("DD")).fallible_if(rounding == Rounding::HalfUp);
    let unit = unit(&mut site, 1)?;
    site.strict(Type::Date, move |[date, name], _| {
        unit.with(name, |unit| {
            let start = unit.start(date.date());
            let goes_up = rounding == Rounding::HalfUp && unit.is_half_over(date.date());
            valid(if goes_up { start.and_then(|start| unit.add(start, 1)) } else { start })
        })
    })
}

#[inline]
fn valid<'a>(date: Option<Date>) -> Outcome<'a> {
    let date = date.filter(|date| (1..=9999).contains(&date.year()) && i64::from(date.nanosecond()) < SECOND);
    date.map(Value::Date).ok_or_else(|| RowError::skip("the result is not a date in the years 1 to 9999"))
}

fn make(fields: &[Value<'_>]) -> Option<Date> {
    let field = |index: usize| u32::try_from(fields.get(index).map_or(0, Argument::integer)).ok();
    let day = NaiveDate::from_ymd_opt(field(0)?.try_into().ok()?, field(1)?, field(2)?)?;
    day.and_hms_nano_opt(field(3)?, field(4)?, field(5)?, field(6)?)
}

const SECOND: i64 = 1_000_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy)]
enum Unit {
    Year,
    Month,
    /// This many nanoseconds.
    Fixed(i64),
}

fn time_of_day(date: Date) -> i64 {
    i64::from(date.num_seconds_from_midnight()) * SECOND + i64::from(date.nanosecond())
}

impl Unit {
    fn named(name: &str) -> Result<Self, Box<RowError>> {
        Ok(match name.trim_ascii().to_ascii_uppercase().as_str() {
            "Y" | "YY" | "YYY" | "YYYY" | "RR" => Self::Year,
            "MM" | "MON" | "MONTH" => Self::Month,
            "D" | "DD" | "DDD" | "DY" | "DAY" | "J" => Self::Fixed(DAY),
            "HH" | "HH12" | "HH24" => Self::Fixed(HOUR),
            "MI" => Self::Fixed(MINUTE),
            "SS" => Self::Fixed(SECOND),
            "MS" => Self::Fixed(1_000_000),
            "US" => Self::Fixed(1_000),
            "NS" => Self::Fixed(1),
            _ => return Err(RowError::skip(format!("'{name}' is not a unit of time"))),
        })
    }

    #[inline]
    fn add(self, date: Date, amount: i64) -> Option<Date> {
        match self {
            Self::Year => Self::Month.add(date, amount.checked_mul(12)?),
            Self::Month => {
                let months = Months::new(amount.unsigned_abs().try_into().ok()?);
                if amount < 0 { date.checked_sub_months(months) } else { date.checked_add_months(months) }
            }
            Self::Fixed(DAY) => {
                Some(date.date().checked_add_signed(TimeDelta::try_days(amount)?)?.and_time(date.time()))
            }
            Self::Fixed(length @ SECOND..) => {
                date.checked_add_signed(TimeDelta::try_seconds(amount.checked_mul(length / SECOND)?)?)
            }
            Self::Fixed(length) => {
                let in_second = SECOND / length;
                date.checked_add_signed(TimeDelta::new(
                    amount.div_euclid(in_second),
                    (amount.rem_euclid(in_second) * length) as u32,
                )?)
            }
        }
    }

    #[inline]
    fn between(self, a: Date, b: Date) -> f64 {
        match self {
            Self::Year => Self::Month.between(a, b) / 12.0,
            Self::Month if a < b => -self.between(b, a),
            Self::Month => {
                let months = |date: Date| date.year() * 12 + date.month0() as i32;
                let into_month = |date: Date| i64::from(date.day0()) * DAY + time_of_day(date);
                let part = (into_month(a) - into_month(b)) as f64 / (i64::from(a.num_days_in_month()) * DAY) as f64;
                f64::from(months(a) - months(b)) + part
            }
            Self::Fixed(length) => {
                let seconds = (a.and_utc().timestamp() - b.and_utc().timestamp()) as f64;
                let nanoseconds = f64::from(a.nanosecond()) - f64::from(b.nanosecond());
                let whole = if length >= SECOND {
                    seconds / (length / SECOND) as f64
                } else {
                    seconds * (SECOND / length) as f64
                };
                whole + nanoseconds / length as f64
            }
        }
    }

    #[inline]
    fn get(self, date: Date) -> u32 {
        match self {
            Self::Year => date.year().unsigned_abs(),
            Self::Month => date.month(),
            Self::Fixed(DAY) => date.day(),
            Self::Fixed(HOUR) => date.hour(),
            Self::Fixed(MINUTE) => date.minute(),
            Self::Fixed(SECOND) => date.second(),
            Self::Fixed(length) => date.nanosecond() / length as u32,
        }
    }

    fn set(self, date: Date, value: i64) -> Option<Date> {
        let value = u32::try_from(value).ok()?;
        match self {
            Self::Year => date.with_year(value.try_into().ok()?),
            Self::Month => date.with_month(value),
            Self::Fixed(DAY) => date.with_day(value),
            Self::Fixed(HOUR) => date.with_hour(value),
            Self::Fixed(MINUTE) => date.with_minute(value),
            Self::Fixed(SECOND) => date.with_second(value),
            Self::Fixed(length) => date.with_nanosecond(value.checked_mul(length as u32)?),
        }
    }

    /// The start of the unit that holds `date`.
    #[inline]
    fn start(self, date: Date) -> Option<Date> {
        match self {
            Self::Year => Some(date.date().with_ordinal(1)?.and_time(NaiveTime::MIN)),
            Self::Month => Some(date.date().with_day(1)?.and_time(NaiveTime::MIN)),
            Self::Fixed(DAY) => Some(date.date().and_time(NaiveTime::MIN)),
            Self::Fixed(length) => date.checked_sub_signed(TimeDelta::nanoseconds(time_of_day(date) % length)),
        }
    }

    fn is_half_over(self, date: Date) -> bool {
        match self {
            Self::Year => date.month() >= 7,
            Self::Month => date.day() >= 16,
            Self::Fixed(length) => time_of_day(date) % length * 2 >= length,
        }
    }
}
