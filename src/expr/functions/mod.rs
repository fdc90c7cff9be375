//! The built-in functions, a file per family. Each has its signature, doc, examples and code in one place.

mod binary;
mod condition;
mod conversion;
mod date;
mod encoding;
mod financial;
mod numeric;
mod pattern;
mod phonetic;
mod replace;
mod stateful;
mod text;

use std::ops::RangeInclusive;

pub(super) use date::sysdate;
pub(super) use text::within_limit;

use super::Expr;
use super::site::Site;
use super::syntax::Checked;

/// What every family uses.
mod prelude {
    pub(super) use super::Function;
    pub(super) use crate::expr::lift::{Argument, finite, overflow, truth};
    pub(super) use crate::expr::site::Site;
    pub(super) use crate::expr::site::Want::*;
    pub(super) use crate::expr::syntax::Checked;
    pub(super) use crate::expr::{Context, Expr, Op, Outcome, RowError};
    pub(super) use crate::value::{Type, Value};
}

pub struct Function {
    pub name: &'static str,
    /// Those after `[` are optional, and `...` repeats. This also sets how many arguments a call may have.
    pub parameters: &'static str,
    pub doc: &'static str,
    /// Expressions and their results: a literal, or `error`. The stateful families say what rows they see.
    pub examples: &'static [(&'static str, &'static str)],
    pub(super) bind: fn(Site<'_>) -> Checked<Expr>,
}

pub struct Family {
    pub title: &'static str,
    pub functions: &'static [Function],
}

pub const FAMILIES: &[Family] = &[
    Family { title: "Conditions and tests", functions: condition::FUNCTIONS },
    Family { title: "Strings", functions: text::FUNCTIONS },
    Family { title: "Replacing", functions: replace::FUNCTIONS },
    Family { title: "Regular expressions", functions: pattern::FUNCTIONS },
    Family { title: "Sounds", functions: phonetic::FUNCTIONS },
    Family { title: "Conversion", functions: conversion::FUNCTIONS },
    Family { title: "Numbers", functions: numeric::FUNCTIONS },
    Family { title: "Finance", functions: financial::FUNCTIONS },
    Family { title: "Dates", functions: date::FUNCTIONS },
    Family { title: "Encoding", functions: encoding::FUNCTIONS },
    Family { title: "Binary values", functions: binary::FUNCTIONS },
    Family { title: "Aggregates", functions: stateful::AGGREGATES },
    Family { title: "Running functions", functions: stateful::RUNNING },
    Family { title: "Mapping variables", functions: stateful::VARIABLES },
];

/// The SQL and the routines that translate each family and the operators.
pub const TRANSLATIONS: &[&str] = &[
    include_str!("../operators.toml"),
    include_str!("condition.toml"),
    include_str!("text.toml"),
    include_str!("replace.toml"),
    include_str!("conversion.toml"),
    include_str!("numeric.toml"),
    include_str!("date.toml"),
    include_str!("encoding.toml"),
];

/// The function of this name, in any case.
pub fn find(name: &str) -> Option<&'static Function> {
    FAMILIES.iter().flat_map(|family| family.functions).find(|function| function.name.eq_ignore_ascii_case(name))
}

/// Whether two calls with the same arguments may differ, or a call does more than give a value.
pub fn is_impure(name: &str) -> bool {
    let stateful = stateful::RUNNING.iter().chain(stateful::VARIABLES).map(|function| function.name);
    stateful.chain(["RAND", "UUID4"]).any(|known| known.eq_ignore_ascii_case(name))
}

impl Function {
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.parameters)
    }

    pub fn arity(&self) -> RangeInclusive<usize> {
        let count = |list: &str| list.split(',').filter(|part| part.contains(char::is_alphabetic)).count();
        let required = count(self.parameters.split('[').next().unwrap_or_default());
        required..=if self.parameters.contains("...") { usize::MAX } else { count(self.parameters) }
    }
}
