//! Operators, each specialised for the type of its operands.

use std::cmp::Ordering;

use super::joined::Joined;
use super::lift::{Argument, finite, overflow, truth};
use super::site::{Site, Want};
use super::syntax::{Checked, Operator, Unary};
use super::{Call, Context, Expr, Op, Outcome, RowError};
use crate::settings::NullComparison;
use crate::value::rounding::{decimal_sum, exact_product, exact_sum, fit_decimal};
use crate::value::{Decimal, Type, Value, short};

pub fn unary(operator: Unary, site: Site) -> Checked<Expr> {
    let site = site.takes(&[Want::Number])?;
    let (ty, is_literal) = (site.ty(0), matches!(site.arguments[0].op, Op::Literal(_)));
    let expr = match operator {
        Unary::Plus => return Ok(site.arguments.into_iter().next().expect("a sign has an operand")),
        Unary::Not => return site.strict(Type::Integer, |[n], _| truth(!n.is_true())),
        Unary::Minus => site.fallible_if(ty.is_integer()).strict(ty, move |[n], _| negate(n, ty))?,
    };
    Ok(is_literal.then(|| expr.constant()).flatten().map_or(expr, |value| Expr::literal(ty, value.get())))
}

#[inline(always)]
pub fn negate<'a>(n: &Value<'_>, ty: Type) -> Outcome<'a> {
    match *n {
        Value::Double(n) => Ok(Value::Double(0.0 - n)),
        Value::Decimal(n) => Ok(Value::Decimal(Decimal::ZERO - n)),
        _ => checked_integer(n.integer().checked_neg(), ty),
    }
}

/// `site` has two operands, or any number for `AND`, `OR` and `||`.
pub fn binary(operator: Operator, site: Site) -> Checked<Expr> {
    match operator {
        Operator::And => Ok(balanced(&Op::And, site.takes(&[Want::Number])?.arguments)),
        Operator::Or => Ok(balanced(&Op::Or, site.takes(&[Want::Number])?.arguments)),
        Operator::Concatenate => concatenation(site),
        Operator::Equal => comparison::<false, true, false>(site),
        Operator::NotEqual => comparison::<true, false, true>(site),
        Operator::Less => comparison::<true, false, false>(site),
        Operator::LessOrEqual => comparison::<true, true, false>(site),
        Operator::Greater => comparison::<false, false, true>(site),
        Operator::GreaterOrEqual => comparison::<false, true, true>(site),
        Operator::Add => arithmetic(site, i64::checked_add, (exact_sum, Decimal::checked_add), |a, b| a + b),
        Operator::Subtract => {
            arithmetic(site, i64::checked_sub, (|a, b: Decimal| exact_sum(a, -b), Decimal::checked_sub), |a, b| a - b)
        }
        Operator::Multiply => arithmetic(site, i64::checked_mul, (exact_product, Decimal::checked_mul), |a, b| a * b),
        Operator::Divide => division(site),
        Operator::Remainder => remainder(site),
    }
}

/// Grouping changes neither the value of a chain nor which operands it evaluates, so a long one can stay shallow.
fn balanced(op: &Op, mut operands: Vec<Expr>) -> Expr {
    if operands.len() == 1 {
        return operands.remove(0);
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    Expr { ty: Type::Integer, op: op.clone(), arguments: vec![balanced(op, operands), balanced(op, right)] }
}

pub fn concatenation(site: Site) -> Checked<Expr> {
    let mut site = Site { name: Operator::Concatenate.symbol(), ..site.takes(&[Want::Text])? };
    for operand in std::mem::take(&mut site.arguments) {
        match &operand.op {
            Op::Call(call) if call.name == site.name => site.arguments.extend(operand.arguments),
            _ => site.arguments.push(operand),
        }
    }
    // A fixed number of parts is read where it lies.
    match site.arguments.len() {
        2 => site.lenient::<2>(
            Type::String,
            #[inline(always)]
            |parts, context| concatenate(parts.into_iter(), context),
        ),
        3 => site.lenient::<3>(
            Type::String,
            #[inline(always)]
            |parts, context| concatenate(parts.into_iter(), context),
        ),
        _ => site.variadic(
            Type::String,
            #[inline(always)]
            |parts, context| concatenate(parts.iter(), context),
        ),
    }
}

#[inline(always)]
fn concatenate<'v, 'a: 'v>(parts: impl Iterator<Item = &'v Value<'a>> + Clone, context: &Context<'a>) -> Outcome<'a> {
    let length = parts.clone().map(|part| part.text().len()).sum();
    if length == 0 && parts.clone().all(Value::is_null) {
        return Ok(Value::Null);
    }
    super::functions::within_limit(length)?;
    let mut text = Joined::new(length, context.arena);
    for part in parts {
        text.push(part.text());
    }
    Ok(text.finish())
}

/// The parameters say which orderings make it true.
fn comparison<const LESS: bool, const EQUAL: bool, const GREATER: bool>(mut site: Site) -> Checked<Expr> {
    let ty = site.unify(|_| true)?;
    let verdict = |less: bool, greater: bool| {
        truth(if less {
            LESS
        } else if greater {
            GREATER
        } else {
            EQUAL
        })
    };
    let ordered = move |ordering: Ordering| verdict(ordering.is_lt(), ordering.is_gt());
    let nulls = site.language.service.null_in_comparisons;
    if nulls != NullComparison::Null {
        return site.lenient(Type::Integer, move |[a, b], _| {
            let high = a.is_null().cmp(&b.is_null());
            ordered(a.compare(b).unwrap_or(if nulls == NullComparison::High { high } else { high.reverse() }))
        });
    }
    match ty {
        _ if ty.is_integer() => site.strict(Type::Integer, move |[a, b], _| ordered(a.integer().cmp(&b.integer()))),
        Type::Double => {
            site.strict(Type::Integer, move |[a, b], _| verdict(a.double() < b.double(), a.double() > b.double()))
        }
        Type::String if LESS == GREATER => {
            site.strict(Type::Integer, |[a, b], _| truth(short::equal(a.bytes(), b.bytes()) == EQUAL))
        }
        Type::Date => site.strict(Type::Integer, move |[a, b], _| ordered(a.date().cmp(&b.date()))),
        _ => site.strict(Type::Integer, move |[a, b], _| a.compare(b).map_or(Ok(Value::Null), ordered)),
    }
}

#[inline(always)]
pub fn checked_integer<'a>(n: Option<i64>, ty: Type) -> Outcome<'a> {
    n.filter(|n| ty.range().contains(n)).map(Value::Integer).ok_or_else(overflow)
}

#[inline(always)]
pub fn checked_decimal<'a>(n: Option<Decimal>) -> Outcome<'a> {
    n.and_then(fit_decimal).map(Value::Decimal).ok_or_else(overflow)
}

trait OfDecimals: Fn(Decimal, Decimal) -> Option<Decimal> + Copy + Send + Sync + 'static {}

impl<F: Fn(Decimal, Decimal) -> Option<Decimal> + Copy + Send + Sync + 'static> OfDecimals for F {}

fn arithmetic(
    site: Site,
    integers: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
    (exact, rounded): (impl OfDecimals, impl OfDecimals),
    doubles: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
) -> Checked<Expr> {
    let mut site = site.takes(&[Want::Number])?.fallible();
    match site.promote(2)? {
        ty @ Type::Double => site.strict(ty, move |[a, b], _| finite(doubles(a.double(), b.double()))),
        ty @ Type::Decimal => {
            let usual = move |operands: [&Value<'_>; 2]| match operands {
                [&Value::Decimal(a), &Value::Decimal(b)] => exact(a, b),
                _ => None,
            };
            let call = Call::usually(site.name, usual, move |[a, b], _| {
                checked_decimal(usual([a, b]).or_else(|| rounded(a.decimal(), b.decimal())))
            });
            site.call(ty, call)
        }
        ty => site.strict(ty, move |[a, b], _| checked_integer(integers(a.integer(), b.integer()), ty)),
    }
}

/// The sum of two numbers of one type. Integers have 64 bits here.
#[inline]
pub fn add<'a>(a: &Value<'_>, b: &Value<'_>) -> Outcome<'a> {
    match *b {
        Value::Double(b) => finite(a.double() + b),
        Value::Decimal(b) => checked_decimal(decimal_sum(a.decimal(), b)),
        _ => checked_integer(a.integer().checked_add(b.integer()), Type::Bigint),
    }
}

#[cold]
fn division_by_zero() -> Box<RowError> {
    RowError::skip("division by zero")
}

fn division(site: Site) -> Checked<Expr> {
    let mut site = site.takes(&[Want::Number])?;
    let ty = site.promote_to_fraction(2)?;
    let shrinks = site.constant(1).is_some_and(|n| n.get().double().abs() >= 1.0);
    site.fallible_if(!shrinks).strict(ty, |[a, b], _| match *b {
        _ if !b.is_true() => Err(division_by_zero()),
        Value::Double(b) => finite(a.double() / b),
        _ => checked_decimal(a.decimal().checked_div(b.decimal())),
    })
}

pub fn remainder(site: Site) -> Checked<Expr> {
    let mut site = site.takes(&[Want::Number])?;
    let ty = site.promote(2)?;
    let is_safe = site.constant(1).is_some_and(|n| n.get().is_true());
    site.fallible_if(!is_safe).strict(ty, |[a, b], _| match *b {
        _ if !b.is_true() => Err(division_by_zero()),
        Value::Double(b) => {
            // The integer instruction is many times faster than fmod, and as exact with a whole divisor.
            let (a, whole_a, whole_b) = (a.double(), a.double() as i32, b as i32);
            let is_whole = f64::from(whole_b) == b && a.abs() < f64::from(i32::MAX);
            finite(if is_whole { a - f64::from(whole_a - whole_a.wrapping_rem(whole_b)) } else { a % b })
        }
        Value::Decimal(b) => checked_decimal(a.decimal().checked_rem(b)),
        _ => Ok(Value::Integer(a.integer().wrapping_rem(b.integer()))),
    })
}
