//! The expression language: syntax, types, and functions by family.

mod aggregate;
mod bind;
mod compile;
mod conversion;
mod evaluate;
pub mod functions;
mod joined;
mod kernel;
mod lift;
mod operators;
mod running;
mod site;
pub mod syntax;
mod tree;

pub use aggregate::{Accumulator, Aggregate, Summary};
pub use compile::{Language, Parameter, Scope, UserFunction, compile};
pub use conversion::{convert, convert_between, cut, shortened};
pub use evaluate::{Row, evaluate, evaluate_alone, evaluate_cell};
pub use kernel::{Cell, Column, Context, Kernel, Outcome, RowError, RowType};
pub use running::{Running, RunningState, VariableUpdate};
pub use tree::{Call, Conversion, Expr, Op};

/// The name of the call that stands for a parameter whose value a translation is given when it runs.
pub const ARGUMENT: &str = "parameter";
