//! Aggregate functions.

use std::cmp::Ordering;

use super::lift::{Argument, finite, overflow};
use super::operators::{add, checked_decimal, checked_integer};
use super::{Context, Outcome, RowError};
use crate::value::rounding::decimal_sum;
use crate::value::{Decimal, Owned, Type, Value, short};

/// An aggregate function bound to its argument's type.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub name: &'static str,
    pub summary: Summary,
    pub(super) ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summary {
    Count,
    Sum,
    Average,
    /// The value that orders this way against all others.
    Extreme(Ordering),
    First,
    Last,
    Percentile(i64),
    Variance,
    Deviation,
}

/// One group's state for one aggregate. There is one per group, so it is small and holds numbers inline.
#[derive(Clone, Debug)]
pub struct Accumulator(State);

#[derive(Clone, Debug)]
enum State {
    Empty,
    Count(i64),
    /// A sum, and how many values it holds.
    Doubles(f64, i64),
    Integers(i64, i64),
    Decimals(Decimal, i64),
    Overflow,
    Plain(Value<'static>),
    /// A string or a Binary.
    Bytes(Vec<u8>),
    /// Welford's running mean and sum of squared deviations.
    Spread {
        count: f64,
        mean: f64,
        squares: f64,
    },
    AllDoubles(Vec<f64>),
    AllDecimals(Vec<Decimal>),
}

const _: () = assert!(size_of::<Accumulator>() <= 32);

impl Aggregate {
    pub fn start(&self) -> Accumulator {
        Accumulator(match (self.summary, self.ty) {
            (Summary::Count, _) => State::Count(0),
            (Summary::Sum | Summary::Average, Type::Double) => State::Doubles(0.0, 0),
            (Summary::Sum | Summary::Average, Type::Decimal) => State::Decimals(Decimal::ZERO, 0),
            (Summary::Sum | Summary::Average, _) => State::Integers(0, 0),
            (Summary::Variance | Summary::Deviation, _) => State::Spread { count: 0.0, mean: 0.0, squares: 0.0 },
            (Summary::Percentile(_), Type::Decimal) => State::AllDecimals(Vec::new()),
            (Summary::Percentile(_), _) => State::AllDoubles(Vec::new()),
            (Summary::Extreme(_) | Summary::First | Summary::Last, _) => State::Empty,
        })
    }

    /// Takes the next row that passed the filter, NULL or not. It never fails: an overflow shows in `finish`.
    #[inline(always)]
    pub fn update(&self, state: &mut Accumulator, value: &Value<'_>) {
        match (&mut state.0, value) {
            (_, Value::Null) => {}
            (State::Count(count), _) => *count += 1,
            (State::Doubles(sum, count), Value::Double(n)) => (*sum, *count) = (*sum + n, *count + 1),
            (State::Plain(Value::Double(held)), &Value::Double(n)) if let Summary::Extreme(side) = self.summary => {
                *held = if (n < *held) == side.is_lt() { n } else { *held };
            }
            (State::Integers(sum, count), Value::Integer(n)) if let Some(total) = sum.checked_add(*n) => {
                (*sum, *count) = (total, *count + 1);
            }
            (State::Plain(Value::Integer(held)), &Value::Integer(n)) if let Summary::Extreme(side) = self.summary => {
                *held = if (n < *held) == side.is_lt() { n } else { *held };
            }
            (State::Plain(Value::Date(held)), &Value::Date(date)) if let Summary::Extreme(side) = self.summary => {
                *held = if (date < *held) == side.is_lt() { date } else { *held };
            }
            (state, _) => self.update_other(state, value),
        }
    }

    fn update_other(&self, state: &mut State, value: &Value<'_>) {
        match state {
            State::Integers(..) => *state = State::Overflow,
            State::Decimals(sum, count) => {
                *state =
                    decimal_sum(*sum, value.decimal()).map_or(State::Overflow, |sum| State::Decimals(sum, *count + 1));
            }
            State::Spread { count, mean, squares } => {
                let step = value.double() - *mean;
                *count += 1.0;
                *mean += step / *count;
                *squares += step * (value.double() - *mean);
            }
            State::AllDoubles(values) => values.push(value.double()),
            State::AllDecimals(values) => values.push(value.decimal()),
            State::Plain(held) if self.replaces(value.compare(held)) => *held = plain(value).unwrap_or_default(),
            State::Bytes(held) if self.replaces(Some(short::compare(value.bytes(), held))) => {
                value.bytes().clone_into(held)
            }
            State::Empty => *state = plain(value).map_or_else(|| State::Bytes(value.bytes().to_vec()), State::Plain),
            _ => {}
        }
    }

    fn replaces(&self, ordering: Option<Ordering>) -> bool {
        self.summary == Summary::Last || ordering.map(Summary::Extreme) == Some(self.summary)
    }

    pub fn finish<'a>(&self, state: &Accumulator, context: &Context<'a>) -> Outcome<'a> {
        let total = |sum: Value<'_>, count| match self.summary {
            _ if count == 0 => Ok(Value::Null),
            Summary::Average => fraction_of(&sum, 1, count),
            _ => in_range(&sum, self.ty),
        };
        match state.0 {
            State::Empty | State::Spread { count: 0.0, .. } => Ok(Value::Null),
            State::Overflow => Err(overflow()),
            State::Count(count) => Ok(Value::Integer(count)),
            State::Doubles(sum, count) => total(Value::Double(sum), count),
            State::Integers(sum, count) => total(Value::Integer(sum), count),
            State::Decimals(sum, count) => total(Value::Decimal(sum), count),
            State::Plain(value) => Ok(value),
            State::Bytes(ref bytes) => {
                let bytes = context.arena.alloc_slice_copy(bytes);
                if self.ty == Type::Binary { Ok(Value::Binary(bytes)) } else { super::lift::utf8(bytes) }
            }
            State::Spread { count, squares, .. } => {
                let variance = squares / (count - 1.0).max(1.0);
                finite(if self.summary == Summary::Deviation { variance.sqrt() } else { variance })
            }
            State::AllDoubles(ref values) => percentile(values.clone(), f64::total_cmp, Value::Double, self.summary),
            State::AllDecimals(ref values) => percentile(values.clone(), Decimal::cmp, Value::Decimal, self.summary),
        }
    }

    /// The state as values, from which [`Aggregate::restore`] makes it again. Saved state holds these.
    pub fn save<'s>(&self, state: &'s Accumulator) -> Vec<Value<'s>> {
        match state.0 {
            State::Empty | State::Overflow => Vec::new(),
            State::Count(count) => vec![Value::Integer(count)],
            State::Doubles(sum, count) => vec![Value::Double(sum), Value::Integer(count)],
            State::Integers(sum, count) => vec![Value::Integer(sum), Value::Integer(count)],
            State::Decimals(sum, count) => vec![Value::Decimal(sum), Value::Integer(count)],
            State::Plain(value) => vec![value],
            State::Bytes(ref bytes) => vec![Value::Binary(bytes)],
            State::Spread { count, mean, squares } => [count, mean, squares].map(Value::Double).into(),
            State::AllDoubles(ref values) => values.iter().copied().map(Value::Double).collect(),
            State::AllDecimals(ref values) => values.iter().copied().map(Value::Decimal).collect(),
        }
    }

    pub fn restore(&self, values: &[Value<'_>]) -> Accumulator {
        Accumulator(match (self.start().0, values) {
            (State::AllDoubles(_), values) => State::AllDoubles(values.iter().map(Argument::double).collect()),
            (State::AllDecimals(_), values) => State::AllDecimals(values.iter().map(Argument::decimal).collect()),
            (State::Empty, []) => State::Empty,
            (State::Empty, [value]) => plain(value).map_or_else(|| State::Bytes(value.bytes().to_vec()), State::Plain),
            (State::Count(_), [count]) => State::Count(count.integer()),
            (State::Doubles(..), [sum, count]) => State::Doubles(sum.double(), count.integer()),
            (State::Integers(..), [sum, count]) => State::Integers(sum.integer(), count.integer()),
            (State::Decimals(..), [sum, count]) => State::Decimals(sum.decimal(), count.integer()),
            (_, [count, mean, squares]) => {
                State::Spread { count: count.double(), mean: mean.double(), squares: squares.double() }
            }
            _ => State::Overflow,
        })
    }

    /// It keeps every value of its group, as MEDIAN and PERCENTILE do.
    pub fn holds_values(&self) -> bool {
        matches!(self.summary, Summary::Percentile(_))
    }
}

/// The value, if it borrows nothing.
fn plain(value: &Value<'_>) -> Option<Value<'static>> {
    if matches!(value, Value::String(_) | Value::Binary(_)) {
        return None;
    }
    if let Owned::Plain(value) = Owned::from(*value) { Some(value) } else { None }
}

/// A sum as a value of `ty`.
pub(super) fn in_range<'a>(sum: &Value<'_>, ty: Type) -> Outcome<'a> {
    match *sum {
        Value::Double(sum) => finite(sum),
        Value::Decimal(sum) => checked_decimal(Some(sum)),
        _ => checked_integer(Some(sum.integer()), ty),
    }
}

/// A Double or a Decimal × `numerator` / `denominator`.
pub(super) fn fraction_of<'a>(n: &Value<'_>, numerator: i64, denominator: i64) -> Outcome<'a> {
    match *n {
        Value::Decimal(n) => {
            checked_decimal(n.checked_mul(numerator.into()).and_then(|n| n.checked_div(denominator.into())))
        }
        _ => finite(n.double() * numerator as f64 / denominator as f64),
    }
}

fn percentile<'a, T: Copy>(
    mut values: Vec<T>,
    order: impl Fn(&T, &T) -> Ordering + Copy,
    value: fn(T) -> Value<'a>,
    summary: Summary,
) -> Outcome<'a> {
    let Summary::Percentile(percent @ 0..=100) = summary else {
        return Err(RowError::skip("a percentile must be from 0 to 100"));
    };
    let hundredths = (values.len() + 1) * percent as usize;
    let (place, weight) = (hundredths / 100, (hundredths % 100) as i64);
    let Some(last) = values.len().checked_sub(1) else { return Ok(Value::Null) };
    let (_, &mut low, greater) = values.select_nth_unstable_by(place.saturating_sub(1).min(last), order);
    let (low, high) = (&value(low), greater.iter().copied().min_by(order).filter(|_| place > 0).map(value));
    match &high {
        Some(high) if weight == 50 => fraction_of(&add(low, high)?, 1, 2),
        Some(high) => add(low, &fraction_of(&add(high, &fraction_of(low, -1, 1)?)?, weight, 100)?),
        None => Ok(*low),
    }
}
