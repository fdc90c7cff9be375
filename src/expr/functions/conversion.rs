//! Explicit conversions between numbers, strings and dates.

use super::prelude::*;
use crate::expr::conversion::{decimal_of, double_of, integer_of, read_date, to_date, to_double};
use crate::expr::lift::Prepared;
use crate::expr::operators::checked_decimal;
use crate::value::date_format::DateFormat;
use crate::value::rounding::{DECIMAL_DIGITS, Rounding, round_decimal, round_double};

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "TO_CHAR",
        parameters: "value [, format]",
        doc: "A date in `format`, by default the session's. A number takes no format: a Double prints 15 significant \
              digits with no trailing zeros, and an exponent when it is very large or small.",
        examples: &[
            ("TO_CHAR(2 / 3)", "'0.666666666666667'"),
            ("TO_CHAR(-4.5e20)", "'-4.5e+020'"),
            ("TO_CHAR(MAKE_DATE_TIME(2019, 7, 4, 18), 'Dy, DD Mon YYYY HH AM')", "'Thu, 04 Jul 2019 06 PM'"),
        ],
        bind: |site| {
            if site.arguments.len() == 1 {
                return Ok(site.takes(&[Text])?.arguments.remove(0));
            }
            let mut site = site.takes(&[Moment, Text])?;
            let format = site.prepare(1, date_format)?;
            site.strict(Type::String, move |[date, source], context| {
                format.with(source, |format| context.written(|out| format.write(out, date.date())))
            })
        },
    },
    Function {
        name: "TO_DATE",
        parameters: "text [, format]",
        doc: "Reads a date in `format`, by default the session's. Text that does not fit is a row error.",
        examples: &[
            ("TO_DATE('7.4.2019', 'DD-MM-YYYY')", "'04/07/2019 00:00:00.000000'"),
            ("TO_DATE('07/04/2019')", "'07/04/2019 00:00:00.000000'"),
            ("TO_DATE('2019074', 'YYYYMMDD')", "error"),
        ],
        bind: |site| {
            let mut site = site.takes(&[Text])?.fallible();
            if site.arguments.len() == 1 {
                let call = to_date(site.language)?;
                site.constants.push(Expr::string("the session's format"));
                return site.call(Type::Date, call);
            }
            let format = reading_format(&mut site)?;
            site.strict(Type::Date, move |[text, source], context| {
                format.with(source, |format| read_date(text.text(), format, source.text(), context.now))
            })
        },
    },
    Function {
        name: "IS_DATE",
        parameters: "text [, format]",
        doc: "1 if `TO_DATE` would succeed, else 0.",
        examples: &[("IS_DATE('2020-366', 'YYYY-DDD')", "1"), ("IS_DATE('2021-366', 'YYYY-DDD')", "0")],
        bind: |site| {
            let mut site = site.takes(&[Text])?;
            let format = reading_format(&mut site)?;
            site.or(1, Value::String("")).strict(Type::Integer, move |[text, source], context| {
                format.with(source, |format| truth(format.read(text.bytes(), context.now).is_some()))
            })
        },
    },
    Function {
        name: "TO_INTEGER",
        parameters: "value [, truncate]",
        doc: "Rounds a number, or the number that a string starts with, to 32 bits; a true flag truncates instead. \
              A string with no number gives 0, and overflow is a row error.",
        examples: &[("TO_INTEGER('41.5 kg')", "42"), ("TO_INTEGER(-41.5, TRUE)", "-41"), ("TO_INTEGER(3e9)", "error")],
        bind: |site| whole_number(site, Type::Integer),
    },
    Function {
        name: "TO_BIGINT",
        parameters: "value [, truncate]",
        doc: "As `TO_INTEGER`, in 64 bits. A string is read exactly.",
        examples: &[("TO_BIGINT('-9223372036854775808')", "-9223372036854775808"), ("TO_BIGINT(1e19)", "error")],
        bind: |site| whole_number(site, Type::Bigint),
    },
    Function {
        name: "TO_DECIMAL",
        parameters: "value [, scale]",
        doc: "A number, or the number that a string starts with, rounded to a constant `scale`; a Decimal is truncated \
              instead. Without high precision the result is a Double. More than 28 digits are a row error.",
        examples: &[("TO_DECIMAL('8.265 m', 2)", "8.27"), ("TO_DECIMAL('2e3')", "2"), ("TO_DECIMAL(1e28)", "error")],
        bind: decimal,
    },
    Function {
        name: "TO_FLOAT",
        parameters: "value",
        doc: "A number, or the number that a string starts with, as a Double. It reads an exponent.",
        examples: &[("TO_FLOAT('2.5e3 Hz')", "2500"), ("TO_FLOAT('none')", "0")],
        bind: |site| {
            let call = to_double(site.ty(0), true);
            site.takes(&[Numeric])?.call(Type::Double, call)
        },
    },
    Function {
        name: "CONVERT_BASE",
        parameters: "digits, from, to",
        doc: "Rewrites a whole number of up to 63 bits from one base to another, each from 2 to 36.",
        examples: &[("CONVERT_BASE('755', 8, 16)", "'1ED'"), ("CONVERT_BASE('12', 2, 10)", "error")],
        bind: |site| site.takes(&[Text, Whole])?.fallible().strict(Type::String, convert_base),
    },
];

fn date_format(format: &str) -> Result<DateFormat, Box<RowError>> {
    DateFormat::compile(format).map_err(RowError::skip)
}

/// The second argument, or else the session's format.
fn reading_format(site: &mut Site) -> Checked<Prepared<DateFormat>> {
    let format = match site.arguments.len() {
        1 => {
            site.constants.push(Expr::string(&site.language.date_format));
            Prepared::Constant(site.language.session_format()?)
        }
        _ => site.prepare(1, date_format)?,
    };
    site.reads_clock = !matches!(&format, Prepared::Constant(format) if !format.needs_today());
    Ok(format)
}

fn whole_number(site: Site, ty: Type) -> Checked<Expr> {
    let site = site.takes(&[Numeric, Number])?.or(1, Value::Integer(0));
    let always_fits = site.ty(0).is_integer() && site.ty(0).range().end() <= ty.range().end();
    site.fallible_if(!always_fits).strict(ty, move |[value, truncates], _| {
        integer_of(value, ty, if truncates.is_true() { Rounding::TowardZero } else { Rounding::HalfUp })
    })
}

fn decimal(site: Site) -> Checked<Expr> {
    let mut site = site.takes(&[Numeric, Whole])?;
    let scale = if site.arguments.len() == 2 { Some(site.take_constant(1, 0..=DECIMAL_DIGITS.into())?) } else { None };
    let (from, ty) = (site.ty(0), site.language.fractional());
    let site = site.fallible_if(!from.is_integer());
    if ty == Type::Decimal {
        let scale = scale.unwrap_or(DECIMAL_DIGITS.into());
        return site.strict(ty, move |[value], _| match *value {
            Value::Decimal(n) => checked_decimal(round_decimal(n, scale, Rounding::TowardZero)),
            _ => checked_decimal(decimal_of(value, scale as u32)),
        });
    }
    site.strict(ty, move |[value], _| match double_of(value, false)? {
        n if n.abs() >= 1e28 => Err(overflow()),
        n => finite(scale.map_or(n, |scale| round_double(n, scale, Rounding::HalfUp))),
    })
}

fn convert_base<'a>([digits, from, to]: [&Value<'a>; 3], context: &Context<'a>) -> Outcome<'a> {
    let (from @ 2..=36, to @ 2..=36) = (from.integer(), to.integer()) else {
        return Err(RowError::skip("the bases of CONVERT_BASE must be from 2 to 36"));
    };
    let Ok(n @ 0..) = i64::from_str_radix(digits.text().trim_ascii(), from as u32) else {
        return Err(RowError::skip(format!("'{}' is not a number of up to 63 bits in base {from}", digits.text())));
    };
    let places = (0..=n.checked_ilog(to).unwrap_or(0)).rev();
    let digits = places.filter_map(|place| char::from_digit((n / to.pow(place) % to) as u32, 36));
    context.collected(8, digits.map(|digit| digit.to_ascii_uppercase()))
}
