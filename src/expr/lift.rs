//! Turns one scalar Rust function into a [`Kernel`], whose column loop has the function inlined.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError};

use bumpalo::collections::Vec as BumpVec;

use super::joined::Joined;
use super::{Call, Cell, Column, Context, Expr, Kernel, Outcome, RowError};
use crate::value::{Date, Decimal, Type, Value, short};

/// A function of `N` arguments.
pub trait Scalar<const N: usize>:
    for<'a> Fn([&Value<'a>; N], &Context<'a>) -> Outcome<'a> + Send + Sync + 'static
{
}

impl<const N: usize, F> Scalar<N> for F where
    F: for<'a> Fn([&Value<'a>; N], &Context<'a>) -> Outcome<'a> + Send + Sync + 'static
{
}

/// A function of any number of arguments.
pub trait Variadic: for<'a> Fn(&[Value<'a>], &Context<'a>) -> Outcome<'a> + Send + Sync + 'static {}

impl<F> Variadic for F where F: for<'a> Fn(&[Value<'a>], &Context<'a>) -> Outcome<'a> + Send + Sync + 'static {}

struct Fixed<F, const N: usize, const STRICT: bool>(F);

impl<F: Scalar<N>, const N: usize, const STRICT: bool> Kernel for Fixed<F, N, STRICT> {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        // Through the column loop, so that the function has one caller and is always inlined there.
        let (mut out, mut errors) = ([Value::Null], Vec::new());
        self.apply(std::array::from_fn(|index| Cells::one(&arguments[index])), &[0], &mut out, context, &mut errors);
        errors.pop().map_or(Ok(out[0]), |(_, error)| Err(error))
    }

    fn cell<'a>(&'a self, arguments: &[&'a Value<'a>], context: &Context<'a>) -> Cell<'a> {
        let (out, mut errors) = (context.arena.alloc([Value::Null]), Vec::new());
        self.apply(std::array::from_fn(|index| Cells::one(arguments[index])), &[0], out, context, &mut errors);
        errors.pop().map_or(Ok(&out[0]), |(_, error)| Err(error))
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        self.apply(std::array::from_fn(|index| arguments[index].cells()), rows, out, context, errors);
    }
}

/// A [`Column`] whose cells may be shorter-lived than their text.
#[derive(Clone, Copy)]
pub(super) struct Cells<'c, 'a> {
    pub values: &'c [Value<'a>],
    pub mask: usize,
}

impl<'c, 'a> Cells<'c, 'a> {
    fn one(value: &'c Value<'a>) -> Self {
        Self { values: std::slice::from_ref(value), mask: 0 }
    }
}

impl<F: Scalar<N>, const N: usize, const STRICT: bool> Fixed<F, N, STRICT> {
    #[inline(never)]
    fn apply<'a>(
        &self,
        columns: [Cells<'_, 'a>; N],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        for &row in rows {
            let values: [_; N] = std::array::from_fn(|at| &columns[at].values[row as usize & columns[at].mask]);
            if STRICT && values.iter().any(|value| value.is_null()) {
                out[row as usize] = Value::Null;
                continue;
            }
            match (self.0)(values, context) {
                Ok(value) => out[row as usize] = value,
                Err(error) => errors.push((row, error)),
            }
        }
    }
}

/// A strict function whose usual case gives a Decimal at once. Kept apart from the rest of the function, the result
/// stays in registers; merged with it, each passes through memory in pieces and stalls the loop.
struct Usually<U, F, const N: usize>(U, Fixed<F, N, true>);

pub trait Usual<const N: usize>: Fn([&Value<'_>; N]) -> Option<Decimal> + Send + Sync + 'static {}

impl<const N: usize, U> Usual<N> for U where U: Fn([&Value<'_>; N]) -> Option<Decimal> + Send + Sync + 'static {}

impl<U: Usual<N>, F: Scalar<N>, const N: usize> Kernel for Usually<U, F, N> {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        self.1.row(arguments, context)
    }

    fn cell<'a>(&'a self, arguments: &[&'a Value<'a>], context: &Context<'a>) -> Cell<'a> {
        self.1.cell(arguments, context)
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        let (columns, mut others): ([_; N], _) = (std::array::from_fn(|at| arguments[at]), Vec::new());
        for &row in rows {
            match (self.0)(std::array::from_fn(|at| columns[at].at(row))) {
                Some(n) => out[row as usize] = Value::Decimal(n),
                None => others.push(row),
            }
        }
        self.1.column(arguments, &others, out, context, errors);
    }
}

struct Many<F>(F);

impl<F: Variadic> Kernel for Many<F> {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        (self.0)(arguments, context)
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        let values = context.arena.alloc_slice_fill_iter(arguments.iter().map(|column| *column.at(0)));
        let varying: Vec<_> = arguments.iter().enumerate().filter(|(_, column)| column.cells().mask != 0).collect();
        for &row in rows {
            varying.iter().for_each(|&(at, column)| values[at] = *column.at(row));
            match (self.0)(values, context) {
                Ok(value) => out[row as usize] = value,
                Err(error) => errors.push((row, error)),
            }
        }
    }
}

impl Call {
    pub fn of(name: &'static str, kernel: Arc<dyn Kernel>) -> Self {
        Self { name, fallible: false, reads_clock: false, gives: Type::Null, constants: Vec::new(), kernel }
    }

    fn new(name: &'static str, kernel: impl Kernel + 'static) -> Self {
        Self::of(name, Arc::new(kernel))
    }

    /// As [`strict`](Self::strict), where `usual` gives most results quickly.
    pub(super) fn usually<const N: usize>(name: &'static str, usual: impl Usual<N>, function: impl Scalar<N>) -> Self {
        Self::new(name, Usually(usual, Fixed::<_, N, true>(function)))
    }

    pub(super) fn with(mut self, constants: impl IntoIterator<Item = Expr>) -> Self {
        self.constants.extend(constants);
        self
    }

    /// Any NULL argument gives NULL, and `function` never sees one.
    pub(super) fn strict<const N: usize>(name: &'static str, function: impl Scalar<N>) -> Self {
        Self::new(name, Fixed::<_, N, true>(function))
    }

    pub(super) fn lenient<const N: usize>(name: &'static str, function: impl Scalar<N>) -> Self {
        Self::new(name, Fixed::<_, N, false>(function))
    }

    pub(super) fn variadic(name: &'static str, function: impl Variadic) -> Self {
        Self::new(name, Many(function))
    }

    pub(super) fn fallible(self, fallible: bool) -> Self {
        Self { fallible, ..self }
    }
}

/// Reads an argument as the type that binding gave it. NULL reads as zero or as empty.
pub trait Argument<'a> {
    fn integer(&self) -> i64;
    fn double(&self) -> f64;
    fn decimal(&self) -> Decimal;
    fn date(&self) -> Date;
    fn text(&self) -> &'a str;
    fn bytes(&self) -> &'a [u8];
}

impl<'a> Argument<'a> for Value<'a> {
    #[inline(always)]
    fn integer(&self) -> i64 {
        if let Self::Integer(n) = *self { n } else { 0 }
    }

    #[inline(always)]
    fn double(&self) -> f64 {
        if let Self::Double(n) = *self { n } else { 0.0 }
    }

    #[inline(always)]
    fn decimal(&self) -> Decimal {
        if let Self::Decimal(n) = *self { n } else { Decimal::ZERO }
    }

    #[inline(always)]
    fn date(&self) -> Date {
        if let Self::Date(date) = *self { date } else { Date::MIN }
    }

    #[inline(always)]
    fn text(&self) -> &'a str {
        if let Self::String(text) = *self { text } else { "" }
    }

    #[inline(always)]
    fn bytes(&self) -> &'a [u8] {
        if let Self::Binary(bytes) = *self { bytes } else { self.text().as_bytes() }
    }
}

#[inline(always)]
pub fn truth<'a>(holds: bool) -> Outcome<'a> {
    Ok(Value::Integer(holds.into()))
}

#[inline(always)]
pub fn finite<'a>(n: f64) -> Outcome<'a> {
    // Adding zero turns -0 into 0, so that equal Doubles have equal bits.
    if n.is_finite() { Ok(Value::Double(n + 0.0)) } else { Err(RowError::skip("the result is not a finite number")) }
}

#[cold]
pub fn overflow() -> Box<RowError> {
    RowError::skip("numeric overflow")
}

impl<'a> Context<'a> {
    /// The string that `write` appends as UTF-8.
    #[inline]
    pub(super) fn written(&self, write: impl FnOnce(&mut Vec<u8>)) -> Outcome<'a> {
        thread_local! {
            static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
        }
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            write(scratch);
            utf8(self.arena.alloc_slice_copy(scratch))
        })
    }

    pub(super) fn collected(&self, capacity: usize, characters: impl Iterator<Item = char>) -> Outcome<'a> {
        let mut text = Joined::new(capacity, self.arena);
        characters.for_each(|character| text.push_character(character));
        Ok(text.finish())
    }

    pub(super) fn buffer(&self, capacity: usize) -> BumpVec<'a, u8> {
        BumpVec::with_capacity_in(capacity, self.arena)
    }

    /// A copy whose text lives as long as the batch.
    pub(super) fn keep(&self, value: Value<'_>) -> Value<'a> {
        match value {
            Value::String(text) => Value::String(self.arena.alloc_str(text)),
            Value::Binary(bytes) => Value::Binary(self.arena.alloc_slice_copy(bytes)),
            Value::Null => Value::Null,
            Value::Integer(n) => Value::Integer(n),
            Value::Double(n) => Value::Double(n),
            Value::Decimal(n) => Value::Decimal(n),
            Value::Date(date) => Value::Date(date),
        }
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Outcome<'_> {
    short::as_text(bytes).map(Value::String).ok_or_else(|| RowError::skip("the result is not text"))
}

/// A format or pattern argument: compiled once if it is constant, and otherwise each time that it changes.
pub enum Prepared<T> {
    Constant(T),
    Varying { compile: Compiler<T>, last: Mutex<Option<(String, Arc<T>)>> },
}

pub type Compiler<T> = fn(&str) -> Result<T, Box<RowError>>;

impl<T> Prepared<T> {
    #[inline(always)]
    pub fn with<'a>(&self, source: &Value<'_>, apply: impl FnOnce(&T) -> Outcome<'a>) -> Outcome<'a> {
        let held;
        apply(match self {
            Self::Constant(compiled) => compiled,
            Self::Varying { compile, last } => {
                held = recompile(source.text(), *compile, last)?;
                &held
            }
        })
    }
}

fn recompile<T>(
    source: &str,
    compile: Compiler<T>,
    last: &Mutex<Option<(String, Arc<T>)>>,
) -> Result<Arc<T>, Box<RowError>> {
    let lock = || last.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, compiled)) = lock().as_ref().filter(|(text, _)| text == source) {
        return Ok(Arc::clone(compiled));
    }
    let compiled = Arc::new(compile(source)?);
    *lock() = Some((source.to_owned(), Arc::clone(&compiled)));
    Ok(compiled)
}
