//! One call of a function while it is bound: its arguments are checked and converted, then given a kernel.

use std::collections::HashMap;
use std::sync::Mutex;

use super::conversion::common_type;
use super::lift::{Argument, Compiler, Prepared, Scalar, Variadic};
use super::syntax::{Checked, Fault};
use super::{Call, Expr, Language, Op};
use crate::value::{Owned, PortType, Type, Value};

/// What a function wants of an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Any,
    /// A string. A number or a date is converted.
    Text,
    /// A Binary, or else as `Text`.
    Bytes,
    /// A number of any type.
    Number,
    /// A number or a string.
    Numeric,
    /// A number, rounded to an integer.
    Whole,
    /// A number, as a Double.
    Real,
    Moment,
}

pub struct Site<'b> {
    pub name: &'static str,
    pub arguments: Vec<Expr>,
    pub language: &'b Language,
    /// The mapping variable that the first argument names: its index, type and start value.
    pub variable: Option<(usize, PortType, Owned)>,
    /// The scales of Decimal ports, by index.
    pub scales: &'b HashMap<usize, u32>,
    /// Differs between the calls of one expression.
    pub serial: u64,
    /// See [`Call::constants`].
    pub constants: Vec<Expr>,
    pub fallible: bool,
    pub reads_clock: bool,
}

impl Site<'_> {
    /// Checks and converts each argument. The last of `wants` stands for all that follow.
    pub fn takes(mut self, wants: &[Want]) -> Checked<Self> {
        for (index, argument) in std::mem::take(&mut self.arguments).into_iter().enumerate() {
            let argument = self.adapt(argument, wants[index.min(wants.len() - 1)], index)?;
            self.arguments.push(argument);
        }
        Ok(self)
    }

    fn adapt(&self, argument: Expr, want: Want, index: usize) -> Checked<Expr> {
        let ty = argument.ty;
        let is_number = ty.is_number() || ty == Type::Null;
        let wanted = match want {
            Want::Any => return Ok(argument),
            Want::Bytes if ty == Type::Binary => return Ok(argument),
            Want::Text | Want::Bytes if ty != Type::Binary => {
                let scale = if let Op::Port(port) = argument.op { self.scales.get(&port).copied() } else { None };
                return argument.into_string(scale, self.language);
            }
            Want::Number if is_number => return Ok(argument),
            Want::Numeric if is_number || ty == Type::String => return Ok(argument),
            Want::Whole if is_number => return Ok(argument.into_whole()),
            Want::Real if is_number => return Ok(argument.widen(Type::Double)),
            Want::Moment if matches!(ty, Type::Date | Type::Null) => return Ok(argument.widen(Type::Date)),
            Want::Text | Want::Bytes => "a string",
            Want::Numeric => "a number or a string",
            Want::Number | Want::Whole | Want::Real => "a number",
            Want::Moment => "a date",
        };
        Err(Fault::of_type(format!("argument {} of {} must be {wanted}, not {ty}", index + 1, self.name)))
    }

    /// Supplies the argument at `index` if the call left it out.
    pub fn or(mut self, index: usize, value: Value<'_>) -> Self {
        if self.arguments.len() == index {
            let ty = match value {
                Value::Integer(_) => Type::Integer,
                Value::Double(_) => Type::Double,
                Value::String(_) => Type::String,
                _ => Type::Null,
            };
            self.arguments.push(Expr::literal(ty, value));
        }
        self
    }

    pub fn ty(&self, index: usize) -> Type {
        self.arguments[index].ty
    }

    /// Widens the arguments whose index passes `chosen` to one type, and gives it.
    pub fn unify(&mut self, chosen: impl Fn(usize) -> bool) -> Checked<Type> {
        let mut types = self.arguments.iter().enumerate().filter(|(index, _)| chosen(*index)).map(|(_, each)| each.ty);
        let ty = types.try_fold(Type::Null, |a, b| {
            common_type(a, b).ok_or_else(|| Fault::of_type(format!("{} cannot mix {a} and {b}", self.name)))
        })?;
        self.change(chosen, |argument| argument.widen(ty));
        Ok(ty)
    }

    fn change(&mut self, chosen: impl Fn(usize) -> bool, change: impl Fn(Expr) -> Expr) {
        let arguments = std::mem::take(&mut self.arguments).into_iter().enumerate();
        self.arguments = arguments.map(|(index, each)| if chosen(index) { change(each) } else { each }).collect();
    }

    /// Gives the first `count` arguments the one type that arithmetic on them has.
    pub fn promote(&mut self, count: usize) -> Checked<Type> {
        let language = self.language;
        self.change(|index| index < count, |argument| promoted(argument, language));
        self.unify(|index| index < count)
    }

    /// As [`promote`](Self::promote), for a result that may have a fraction.
    pub fn promote_to_fraction(&mut self, count: usize) -> Checked<Type> {
        let ty = self.promote(count)?;
        let ty = if ty.is_integer() { Type::Double } else { ty };
        self.change(|index| index < count, |argument| argument.widen(ty));
        Ok(ty)
    }

    pub fn constant(&self, index: usize) -> Option<Owned> {
        self.arguments.get(index)?.constant().filter(|value| !value.get().is_null())
    }

    /// Removes a `Whole` argument that must be the same on every row.
    pub fn take_constant(&mut self, index: usize, allowed: std::ops::RangeInclusive<i64>) -> Checked<i64> {
        let n = self.constant(index).map(|n| n.get().integer()).filter(|n| allowed.contains(n));
        self.arguments.remove(index);
        self.constants.extend(n.map(Expr::integer));
        n.ok_or_else(|| {
            let range = if allowed.contains(&-1) {
                String::new()
            } else {
                format!(" from {} to {}", allowed.start(), allowed.end())
            };
            self.invalid(format_args!("argument {} must be a constant{range}", index + 1))
        })
    }

    pub fn invalid(&self, why: impl std::fmt::Display) -> Fault {
        Fault::new("expression-argument", format!("{}: {why}", self.name))
    }

    /// Compiles the `Text` argument at `index` now if it is constant. Otherwise it can fail on any row.
    pub fn prepare<T>(&mut self, index: usize, compile: Compiler<T>) -> Checked<Prepared<T>> {
        match self.constant(index) {
            Some(text) => compile(text.get().text()).map(Prepared::Constant).map_err(|why| self.invalid(&why.message)),
            None => {
                self.fallible = true;
                Ok(Prepared::Varying { compile, last: Mutex::new(None) })
            }
        }
    }

    /// Moves the arguments from `index` on, which are constant, into the kernel.
    pub fn build_in(&mut self, index: usize) {
        self.constants.extend(self.arguments.drain(index..));
    }

    pub fn fallible(self) -> Self {
        self.fallible_if(true)
    }

    pub fn fallible_if(self, fallible: bool) -> Self {
        Self { fallible: self.fallible || fallible, ..self }
    }

    pub fn strict<const N: usize>(self, ty: Type, function: impl Scalar<N>) -> Checked<Expr> {
        debug_assert_eq!(self.arguments.len(), N, "{}", self.name);
        let call = Call::strict(self.name, function);
        self.call(ty, call)
    }

    pub fn lenient<const N: usize>(self, ty: Type, function: impl Scalar<N>) -> Checked<Expr> {
        debug_assert_eq!(self.arguments.len(), N, "{}", self.name);
        let call = Call::lenient(self.name, function);
        self.call(ty, call)
    }

    pub fn variadic(self, ty: Type, function: impl Variadic) -> Checked<Expr> {
        let call = Call::variadic(self.name, function);
        self.call(ty, call)
    }

    pub fn call(self, ty: Type, call: Call) -> Checked<Expr> {
        let (fallible, reads_clock) = (self.fallible || call.fallible, self.reads_clock || call.reads_clock);
        let call = Call { name: self.name, fallible, reads_clock, ..call.with(self.constants) };
        Ok(Expr::call(ty, call, self.arguments))
    }

    pub fn op(self, ty: Type, op: Op) -> Checked<Expr> {
        Ok(Expr { ty, op, arguments: self.arguments })
    }
}

/// A number as arithmetic sees it. Integer ports stay integers only without high precision, and literals never do.
pub fn promoted(number: Expr, language: &Language) -> Expr {
    let ty = match number.ty {
        Type::Double | Type::Decimal => return number,
        ty if ty == Type::Null || language.high_precision || may_be_literal(&number) => language.fractional(),
        Type::SmallInteger => Type::Integer,
        ty => ty,
    };
    number.widen(ty)
}

fn may_be_literal(expr: &Expr) -> bool {
    let arms = match &expr.op {
        Op::Call(call) => return call.name == super::ARGUMENT,
        Op::If => &expr.arguments[..],
        Op::Decode => &expr.arguments[1..],
        _ => return matches!(&expr.op, Op::Literal(value) if !value.get().is_null()),
    };
    arms.chunks(2).filter_map(<[Expr]>::last).any(may_be_literal)
}
