//! A typed expression. Every conversion in it is an explicit call.

use std::fmt;
use std::sync::Arc;

use super::{Aggregate, Kernel, Running};
use crate::value::{Owned, Type, Value};

#[derive(Clone, Debug)]
pub struct Expr {
    pub ty: Type,
    pub op: Op,
    /// The operands; each [`Op`] says in what order.
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum Op {
    /// A literal, a constant, or a parameter's value.
    Literal(Owned),
    /// The port that [`Scope::port`](super::Scope::port) gave this index.
    Port(usize),
    /// A function or operator that evaluates all its arguments.
    Call(Call),
    /// Two operands. The second is evaluated unless the first is zero.
    And,
    /// Two operands. The second is evaluated unless the first is true.
    Or,
    /// `IIF`: condition, result, condition, result, ..., default. Only the chosen result is evaluated.
    If,
    /// `DECODE`: value, search, result, search, result, ..., default. Searches have the value's type and match by
    /// `==`, so NULL matches NULL.
    Decode,
    /// A function that remembers earlier rows.
    Running(Running),
    /// `LEAD`: value, default. The value comes from this many rows later.
    Lead(usize),
    /// `:LKP` or `:SP`, by the index that its [`Scope`](super::Scope) gave it. Arguments have its input ports' types.
    Lookup(usize),
    /// Value, then the filter if there is one.
    Aggregate(Aggregate),
    /// Code that cannot be evaluated: an unbound expression variable, or a call such as `:EXT`.
    Hole(String),
}

#[derive(Clone)]
pub struct Call {
    pub name: &'static str,
    /// It can raise a row error, so it is evaluated even when only the fate of the row depends on it.
    pub fallible: bool,
    /// It reads the clock, so it is never folded.
    pub reads_clock: bool,
    /// The type that it was bound to give.
    pub gives: Type,
    /// What binding built into the kernel. Calls that agree in name, type, arguments and these give one value.
    pub constants: Vec<Expr>,
    pub kernel: Arc<dyn Kernel>,
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// What happens to a value on its way into a port. The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    /// Takes one argument.
    pub call: Option<Call>,
    /// The most characters, or bytes of a Binary, that the port holds. `None` where nothing can be longer.
    pub cut: Option<usize>,
}

impl Expr {
    pub fn literal(ty: Type, value: Value<'_>) -> Self {
        Self { ty, op: Op::Literal(value.into()), arguments: Vec::new() }
    }

    pub fn integer(n: impl Into<i64>) -> Self {
        Self::literal(Type::Bigint, Value::Integer(n.into()))
    }

    pub fn string(text: &str) -> Self {
        Self::literal(Type::String, Value::String(text))
    }

    pub fn call(ty: Type, call: Call, arguments: Vec<Self>) -> Self {
        Self { ty, op: Op::Call(Call { gives: ty, ..call }), arguments }
    }

    /// The outermost aggregate calls.
    pub fn aggregates<'e>(exprs: impl IntoIterator<Item = &'e Self>) -> Vec<&'e Self> {
        let below = |expr: &'e Self| {
            if matches!(expr.op, Op::Aggregate(_)) { vec![expr] } else { Self::aggregates(&expr.arguments) }
        };
        exprs.into_iter().flat_map(below).collect()
    }

    /// Whether this node or any below it passes `test`.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.arguments.iter().any(|argument| argument.any(test))
    }

    /// Visits this node, then those below it.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Expr)) {
        visit(self);
        self.arguments.iter().for_each(|argument| argument.walk(visit));
    }
}
