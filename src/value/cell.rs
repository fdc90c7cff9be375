//! One value, borrowed or owned.

use std::cmp::Ordering;

use rust_decimal::Decimal;

pub type Date = chrono::NaiveDateTime;

/// One cell. It is `Copy`, and borrows its text from a block of input, a batch's arena or the plan.
///
/// Typing is static: a cell is `Null` or the one variant that its [`Type`](super::Type) names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    /// Small Integer, Integer and Bigint.
    Integer(i64),
    /// Always finite.
    Double(f64),
    Decimal(Decimal),
    String(&'a str),
    Date(Date),
    Binary(&'a [u8]),
}

impl Value<'_> {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether a condition selects its row: any number but zero does.
    #[inline]
    pub fn is_true(&self) -> bool {
        match *self {
            Self::Integer(n) => n != 0,
            Self::Double(n) => n != 0.0,
            Self::Decimal(n) => !n.is_zero(),
            _ => false,
        }
    }

    /// Orders two values of one type, strings by code point. `None` if either is NULL.
    #[inline]
    pub fn compare(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
            (Self::Double(a), Value::Double(b)) => a.partial_cmp(b),
            (Self::Decimal(a), Value::Decimal(b)) => Some(a.cmp(b)),
            (Self::String(a), Value::String(b)) => Some(super::short::compare(a.as_bytes(), b.as_bytes())),
            (Self::Date(a), Value::Date(b)) => Some(a.cmp(b)),
            (Self::Binary(a), Value::Binary(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

/// A value that outlives its batch.
#[derive(Clone, Debug, PartialEq)]
pub enum Owned {
    Plain(Value<'static>),
    String(String),
    Binary(Vec<u8>),
}

impl Default for Owned {
    fn default() -> Self {
        Self::NULL
    }
}

impl Owned {
    pub const NULL: Self = Self::Plain(Value::Null);

    #[inline]
    pub fn get(&self) -> Value<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::String(text) => Value::String(text),
            Self::Binary(bytes) => Value::Binary(bytes),
        }
    }

    /// Replaces the value, reusing a string's allocation.
    #[inline]
    pub fn set(&mut self, value: Value<'_>) {
        match (self, value) {
            (Self::String(held), Value::String(text)) => text.clone_into(held),
            (this, value) => *this = value.into(),
        }
    }
}

impl From<Value<'_>> for Owned {
    #[inline]
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Integer(n) => Self::Plain(Value::Integer(n)),
            Value::Double(n) => Self::Plain(Value::Double(n)),
            Value::Decimal(n) => Self::Plain(Value::Decimal(n)),
            Value::Date(date) => Self::Plain(Value::Date(date)),
            Value::String(text) => Self::String(text.to_owned()),
            Value::Binary(bytes) => Self::Binary(bytes.to_owned()),
        }
    }
}
