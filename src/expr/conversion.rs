//! Implicit conversions: inside an expression, into a port, and across a link.

use super::lift::{Argument, overflow};
use super::syntax::{Checked, Fault};
use super::{Call, Conversion, Expr, Language, Op, Outcome, RowError};
use crate::diagnostic::{Diagnostic, Result};
use crate::value::date_format::DateFormat;
use crate::value::numeral::Numeral;
use crate::value::rounding::{self, DECIMAL_DIGITS, Rounding};
use crate::value::short::character_offset;
use crate::value::{Date, Decimal, PortType, Type, Value, number};

/// Stores an expression's result of type `from` in a port.
pub fn convert(from: Type, to: PortType, language: &Language) -> Result<Conversion> {
    let held = to.holds(language.high_precision);
    let is_numeric = from.is_number() || from == Type::String;
    let call = match (from, held) {
        (Type::Null, _) => return Ok(Conversion::default()),
        (_, Type::Decimal) if is_numeric => Some(to_decimal_port(to)),
        _ if from == held || from.is_integer() && held.is_integer() && rank(from) < rank(held) => None,
        (_, Type::Double) if is_numeric => Some(to_double(from, to.datatype == Type::Double)),
        _ if is_numeric && held.is_integer() => Some(to_integer(held)),
        (Type::Double, Type::String) => Some(Call::strict("to linked string", |[n], context| {
            context.written(|out| number::write_linked(out, n.double()))
        })),
        (Type::Decimal, Type::String) => Some(decimal_to_string(None)),
        (_, Type::String) if from != Type::Binary => Some(to_string(from, language)?),
        (Type::String, Type::Date) => Some(to_date(language)?),
        _ => return Err(Diagnostic::new("expression-type", format!("{from} does not convert to {held}"))),
    };
    let longest = if from.is_integer() { from.range().start().to_string().len() } else { usize::MAX };
    let cuts = matches!(held, Type::String | Type::Binary) && (1..longest).contains(&(to.precision as usize));
    let call = call.map(|call| Call { gives: held, ..call });
    Ok(Conversion { call, cut: cuts.then_some(to.precision as usize) })
}

/// Carries a value across a link. It leaves out a cut that the sending port has already made.
pub fn convert_between(from: PortType, to: PortType, language: &Language) -> Result<Conversion> {
    match (from.holds(language.high_precision), to.holds(language.high_precision)) {
        (Type::Decimal, Type::Decimal) => Ok(Conversion::default()),
        (sent, held) if sent == held && (1..=to.precision).contains(&from.precision) => Ok(Conversion::default()),
        (Type::Decimal, Type::String) => {
            let call = Call { gives: Type::String, ..decimal_to_string(Some(from.scale)) };
            Ok(Conversion { call: Some(call), ..convert(Type::Decimal, to, language)? })
        }
        (sent, _) => convert(sent, to, language),
    }
}

/// The first `length` characters of a string, or bytes of a Binary.
#[inline]
pub fn cut(value: Value<'_>, length: usize) -> Value<'_> {
    match value {
        Value::String(text) if text.len() > length => Value::String(&text[..character_offset(text, length)]),
        Value::Binary(bytes) if bytes.len() > length => Value::Binary(&bytes[..length]),
        _ => value,
    }
}

/// `value` after [`cut`], or `None` if it fits.
#[inline(always)]
pub fn shortened<'a>(value: &Value<'a>, length: usize) -> Option<Value<'a>> {
    let bytes = match value {
        Value::String(text) => text.len(),
        Value::Binary(bytes) => bytes.len(),
        _ => 0,
    };
    if bytes > length { Some(cut(*value, length)).filter(|kept| kept.bytes().len() < bytes) } else { None }
}

/// Numbers of a lower rank widen to those of a higher.
fn rank(ty: Type) -> Option<usize> {
    [Type::SmallInteger, Type::Integer, Type::Bigint, Type::Decimal, Type::Double].iter().position(|&known| known == ty)
}

/// The type that holds values of both, if they are of one family.
pub(super) fn common_type(a: Type, b: Type) -> Option<Type> {
    match (a, b) {
        (Type::Null, other) | (other, Type::Null) => Some(other),
        _ if a == b => Some(a),
        _ => Some(if rank(a)? < rank(b)? { b } else { a }),
    }
}

/// A number, or the number that a string starts with, as a value of the integer type `ty`.
#[inline(always)]
pub(super) fn integer_of<'a>(value: &Value<'_>, ty: Type, rounding: Rounding) -> Outcome<'a> {
    let n = match *value {
        Value::Double(n) => rounding::double_to_integer(n, rounding),
        Value::Decimal(n) => rounding::decimal_to_integer(n, rounding),
        Value::String(text) => number::leading_integer(text.as_bytes(), rounding),
        _ => Some(value.integer()),
    };
    n.filter(|n| ty.range().contains(n)).map(Value::Integer).ok_or_else(|| out_of_range(ty))
}

#[cold]
fn out_of_range(ty: Type) -> Box<RowError> {
    RowError::skip(format!("the number is out of range for {ty}"))
}

#[inline(always)]
pub(super) fn double_of(value: &Value<'_>, reads_exponent: bool) -> std::result::Result<f64, Box<RowError>> {
    match *value {
        Value::Integer(n) => Ok(n as f64),
        Value::Decimal(n) => Ok(rounding::decimal_to_double(n)),
        Value::String(text) => number::leading_double(text.as_bytes(), reads_exponent).ok_or_else(overflow),
        _ => Ok(value.double()),
    }
}

/// Rounded to at most `scale` decimals.
#[inline(always)]
pub(super) fn decimal_of(value: &Value<'_>, scale: u32) -> Option<Decimal> {
    let n = match *value {
        Value::Integer(n) => n.into(),
        Value::Double(n) => rounding::double_to_decimal(n)?,
        Value::String(text) => Numeral::prefix(text.as_bytes(), false).decimal(scale)?,
        _ => value.decimal(),
    };
    rounding::round_decimal(n, scale.into(), Rounding::HalfUp)
}

pub(super) fn read_date<'a>(text: &str, format: &DateFormat, source: &str, today: Date) -> Outcome<'a> {
    let mismatch = || RowError::skip(format!("'{text}' is not a date in the format '{source}'"));
    format.read(text.as_bytes(), today).map(Value::Date).ok_or_else(mismatch)
}

fn to_integer(ty: Type) -> Call {
    Call::strict("to integer", move |[value], _| integer_of(value, ty, Rounding::HalfUp)).fallible(true)
}

pub(super) fn to_double(from: Type, reads_exponent: bool) -> Call {
    if from.is_integer() {
        return Call::strict("to double", |[n], _| Ok(Value::Double(n.integer() as f64)));
    }
    Call::strict("to double", move |[value], _| double_of(value, reads_exponent).map(Value::Double))
        .fallible(from == Type::String)
        .with([Expr::integer(reads_exponent)])
}

fn to_decimal_port(port: PortType) -> Call {
    let PortType { precision, scale, .. } = port;
    let digits = if precision == 0 { DECIMAL_DIGITS } else { precision }.saturating_sub(scale);
    let fits = move |[value]: [&Value<'_>; 1]| match *value {
        Value::Decimal(n) if n.scale() <= scale && rounding::has_room(n, digits) => Some(n),
        _ => None,
    };
    Call::usually("to decimal", fits, move |[value], _| {
        let n = decimal_of(value, scale).filter(|&n| rounding::has_room(n, digits));
        n.map(Value::Decimal)
            .ok_or_else(|| RowError::skip(format!("the number overflows Decimal({precision},{scale})")))
    })
    .fallible(true)
    .with([digits, scale].map(Expr::integer))
}

/// Filled with zeros to `scale`, and otherwise with none trailing.
pub(super) fn decimal_to_string(scale: Option<u32>) -> Call {
    Call::strict("to string", move |[n], context| {
        let n = n.decimal().normalize();
        context.written(|out| number::write_decimal(out, n, n.scale().max(scale.unwrap_or(0))))
    })
    .with([Expr::integer(scale.unwrap_or(0))])
}

/// A number or a date as `TO_CHAR` prints it.
fn to_string(from: Type, language: &Language) -> Result<Call> {
    Ok(match from {
        Type::Date => {
            let format = language.session_format()?;
            Call::strict("to string", move |[date], context| context.written(|out| format.write(out, date.date())))
                .with([Expr::string(&language.date_format)])
        }
        Type::Decimal => decimal_to_string(None),
        Type::Double => {
            Call::strict("to string", |[n], context| context.written(|out| number::write_general(out, n.double())))
        }
        _ => Call::strict("to string", |[n], context| {
            Ok(Value::String(context.arena.alloc_str(itoa::Buffer::new().format(n.integer()))))
        }),
    })
}

pub(super) fn to_date(language: &Language) -> Result<Call> {
    let (format, source) = (language.session_format()?, language.date_format.clone());
    let reads_clock = format.needs_today();
    let call = Call::strict("to date", move |[text], context| read_date(text.text(), &format, &source, context.now));
    Ok(Call { reads_clock, fallible: true, ..call.with([Expr::string(&language.date_format)]) })
}

impl Expr {
    /// The result of `call` on this value. A literal stays a literal.
    pub(super) fn through(self, ty: Type, call: Call) -> Self {
        let is_literal = matches!(self.op, Op::Literal(_));
        let expr = Self::call(ty, call, vec![self]);
        match is_literal.then(|| expr.constant()).flatten() {
            Some(value) => Self::literal(ty, value.get()),
            None => expr,
        }
    }

    /// At most `length` characters, or bytes of a Binary.
    pub fn cut(self, length: usize) -> Self {
        let call = Call::strict("cut", move |[value], _| Ok(cut(*value, length)));
        let ty = self.ty;
        self.through(ty, call.with([Self::integer(length as i64)]))
    }

    /// A call that gives this literal, and that nothing folds.
    pub(super) fn into_argument(self, name: &str) -> Self {
        let value = self.constant().unwrap_or_default();
        let call = Call::lenient(super::ARGUMENT, move |[], context| Ok(context.keep(value.get())));
        Self::call(self.ty, Call { reads_clock: true, ..call.with([Self::string(name)]) }, Vec::new())
    }

    /// Widens to `ty`, which [`common_type`] gave.
    pub(super) fn widen(self, ty: Type) -> Self {
        match (self.ty, ty) {
            (from, _) if from == ty || from == Type::Null || ty.is_integer() => Self { ty, ..self },
            (from, Type::Double) => self.through(ty, to_double(from, false)),
            _ => self.through(ty, Call::strict("to decimal", |[n], _| Ok(Value::Decimal(n.integer().into())))),
        }
    }

    /// A position or a count. A fraction is rounded, and a huge number is the largest there is.
    pub(super) fn into_whole(self) -> Self {
        if self.ty.is_integer() || self.ty == Type::Null {
            return self.widen(Type::Bigint);
        }
        let call = Call::strict("to count", |[n], _| Ok(Value::Integer(double_of(n, false)?.round() as i64)));
        self.through(Type::Bigint, call)
    }

    /// `scale` is that of the Decimal port that this reads, if it reads one.
    pub(super) fn into_string(self, scale: Option<u32>, language: &Language) -> Checked<Self> {
        match self.ty {
            Type::Null | Type::String => Ok(self.widen(Type::String)),
            Type::Binary => Err(Fault::of_type("Binary does not convert to String")),
            Type::Decimal => Ok(self.through(Type::String, decimal_to_string(scale))),
            from => Ok(self.through(Type::String, to_string(from, language)?)),
        }
    }

    /// As a port of this type would hold it.
    pub(super) fn into_port(self, port: PortType, language: &Language) -> Checked<Self> {
        let ty = port.holds(language.high_precision);
        let conversion = convert(self.ty, port, language)?;
        let expr = match conversion.call {
            Some(call) => self.through(ty, call),
            None => Self { ty, ..self },
        };
        Ok(match conversion.cut {
            Some(length) => expr.cut(length),
            None => expr,
        })
    }
}
