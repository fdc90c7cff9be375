//! Text to a typed expression.

use super::bind::Binder;
use super::syntax::{self, Fault, is_name_character};
use super::{Expr, Op};
use crate::diagnostic::{Diagnostic, Result};
use crate::settings::{DataMovement, Service};
use crate::value::date_format::{DateFormat, SESSION_DEFAULT};
use crate::value::{Owned, PortType, Type};

/// The settings that change what an expression means.
#[derive(Clone, Debug)]
pub struct Language {
    pub high_precision: bool,
    /// The session's DateTime Format String.
    pub date_format: String,
    pub service: Service,
    /// Seeds `RAND` where it has no seed of its own.
    pub seed: u64,
}

impl Default for Language {
    fn default() -> Self {
        Self { high_precision: false, date_format: SESSION_DEFAULT.into(), service: Service::default(), seed: 0 }
    }
}

impl Language {
    pub(super) fn is_ascii(&self) -> bool {
        self.service.data_movement_mode == DataMovement::Ascii
    }

    /// The type of a number that may have a fraction.
    pub(super) fn fractional(&self) -> Type {
        if self.high_precision { Type::Decimal } else { Type::Double }
    }

    pub fn session_format(&self) -> Result<DateFormat> {
        DateFormat::compile(&self.date_format)
            .map(DateFormat::with_optional_time)
            .map_err(|why| Diagnostic::new("expression-argument", why).remedy("correct the DateTime Format String"))
    }
}

/// What a `$name` or `$$name` stands for.
#[derive(Clone, Debug)]
pub enum Parameter {
    /// A mapping parameter, a built-in, or SESSSTARTTIME or WORKFLOWSTARTTIME.
    Value(Type, Owned),
    /// A mapping variable: its index among the plan's variables, its type and its start value.
    Variable(usize, PortType, Owned),
    /// An expression variable's text, or `None` while it has no value.
    Code(Option<String>),
}

/// A `:UDF`.
#[derive(Clone, Debug)]
pub struct UserFunction {
    pub parameters: Vec<(String, PortType)>,
    pub body: String,
}

/// The names that an expression may use. Implementations match them without regard to case.
pub trait Scope {
    /// Also asked first for `$name` and `$task.Name`, so that a workflow can offer its variables as ports.
    fn port(&self, _name: &str) -> Option<(usize, PortType)> {
        None
    }

    /// `name` has its `$` or `$$`; SESSSTARTTIME and WORKFLOWSTARTTIME are asked for here too.
    fn parameter(&self, _name: &str) -> Option<Parameter> {
        None
    }

    /// The name under which a parameter stays an argument of a translation, and so is never folded.
    fn argument(&self, _name: &str) -> Option<String> {
        None
    }

    /// An unconnected Lookup: its index, its input ports' types and its return port's.
    fn lookup(&self, _name: &str) -> Option<(usize, Vec<PortType>, PortType)> {
        None
    }

    /// Likewise an unconnected Stored Procedure, if it has at most one output.
    fn procedure(&self, _name: &str) -> Option<(usize, Vec<PortType>, Option<PortType>)> {
        None
    }

    fn user_function(&self, _name: &str) -> Option<UserFunction> {
        None
    }

    fn allows_aggregates(&self) -> bool {
        false
    }
}

/// The most bytes that expression variables may add to an expression.
const EXPANSION_LIMIT: usize = 1 << 20;

/// How deep one expression variable may name another.
const EXPANSION_DEPTH: usize = 16;

/// Parses and types `text`. The diagnostic has no place: the caller knows it. An empty expression is NULL.
pub fn compile(text: &str, scope: &dyn Scope, language: &Language) -> Result<Expr> {
    let mut expansion = Expansion { scope, text: String::new(), added: 0, unbound: None };
    expansion.paste(text, 0)?;
    let Expansion { text: expanded, unbound, .. } = expansion;
    let compiled = syntax::parse(&expanded).and_then(|syntax| {
        Binder::new(scope, language).bind(&syntax).map_err(|fault: Fault| fault.locate(&expanded, "the expression"))
    });
    // Missing text may be part of a string, or an operator. Then nothing is known of the whole.
    let has_hole = |expr: &Expr| expr.any(&|node| matches!(node.op, Op::Hole(_)));
    match unbound {
        Some(name) if !compiled.as_ref().is_ok_and(has_hole) => {
            Ok(Expr { ty: Type::Null, op: Op::Hole(name), arguments: Vec::new() })
        }
        _ => compiled,
    }
}

/// Pastes the text of expression variables into an expression.
struct Expansion<'s> {
    scope: &'s dyn Scope,
    text: String,
    added: usize,
    /// The first one that has no value.
    unbound: Option<String>,
}

impl Expansion<'_> {
    fn paste(&mut self, mut rest: &str, depth: usize) -> Result<()> {
        while let Some(start) = rest.find("$$") {
            let length = rest[start + 2..].find(|character| character == '$' || !is_name_character(character));
            let (name, after) = rest[start..].split_at(length.map_or(rest.len() - start, |length| length + 2));
            self.text += &rest[..start];
            rest = after;
            match self.scope.parameter(name) {
                Some(Parameter::Code(Some(code))) => {
                    self.added += code.len();
                    if depth == EXPANSION_DEPTH || self.added > EXPANSION_LIMIT {
                        let message = format!("expression variable {name} refers to itself, or expands past 1 MiB");
                        return Err(Diagnostic::new("expression-limit", message));
                    }
                    self.paste(&code, depth + 1)?;
                }
                Some(Parameter::Code(None)) => {
                    self.unbound.get_or_insert_with(|| name.to_owned());
                    self.text += name;
                }
                _ => self.text += name,
            }
        }
        self.text += rest;
        Ok(())
    }
}
