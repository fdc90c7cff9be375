//! An expression in Python, for what no query can do: a workflow's links, a true recurrence, and SQLite's functions.

use super::{names, refuse};
use crate::diagnostic::Result;
use crate::expr::{Expr, Op};
use crate::value::{Type, Value};

/// The functions that it may call, as `pc`.
pub const FUNCTIONS: &str = include_str!("runtime/functions.py");

const OPERATORS: [(&str, &str); 15] = [
    ("+", "add"),
    ("-", "subtract"),
    ("*", "multiply"),
    ("/", "divide"),
    ("%", "mod"),
    ("=", "equal"),
    ("<>", "unequal"),
    ("<", "less"),
    ("<=", "at_most"),
    (">", "greater"),
    (">=", "at_least"),
    ("||", "concat"),
    ("ROUND", "round_"),
    ("ABS", "abs_"),
    ("to count", "to_bigint"),
];

pub fn literal(value: Value<'_>) -> Result<String> {
    Ok(match value {
        Value::Null => "None".into(),
        Value::Integer(n) => n.to_string(),
        Value::Double(n) => format!("{n:?}"),
        Value::String(text) => super::check_secret(text, "a literal").map(|()| names::quoted(text))?,
        Value::Date(date) => format!("pc.date(\"{}\")", date.format("%F %T%.6f")),
        Value::Decimal(_) | Value::Binary(_) => return refuse("a Decimal or a Binary value outside a query"),
    })
}

/// `known` spells the ports, and any other part that it likes.
pub fn expression(expr: &Expr, known: &mut dyn FnMut(&Expr) -> Result<Option<String>>) -> Result<String> {
    if let Some(text) = known(expr)? {
        return Ok(text);
    }
    let constants = if let Op::Call(call) = &expr.op { &call.constants[..] } else { &[] };
    let parts = expr.arguments.iter().chain(constants).map(|it| expression(it, known)).collect::<Result<Vec<_>>>()?;
    let arms = |parts: &[String], test: &dyn Fn(&str) -> String| {
        let (pairs, default) = parts.as_chunks();
        let enclosed = |part: &str| if part.contains(" else ") { format!("({part})") } else { part.into() };
        let arms: String = pairs
            .iter()
            .map(|[when, result]| format!("{} if {} else ", enclosed(result), test(&enclosed(when))))
            .collect();
        format!("{arms}{}", default[0])
    };
    Ok(match &expr.op {
        Op::Literal(value) => literal(value.get())?,
        Op::And => format!("pc.both({}, lambda: {})", parts[0], parts[1]),
        Op::Or => format!("pc.either({}, lambda: {})", parts[0], parts[1]),
        Op::If => arms(&parts, &|when| when.into()),
        Op::Decode => arms(&parts[1..], &|when| format!("pc.same({}, {when})", parts[0])),
        Op::Call(call) => {
            let name = match (call.name, call.gives) {
                ("-", _) if parts.len() == 1 => "negate".into(),
                ("to integer", ty) => format!("to_{}", names::word(&ty.to_string())),
                (name, _) => {
                    OPERATORS.iter().find(|it| it.0 == name).map_or_else(|| names::plain(name), |it| it.1.into())
                }
            };
            if !FUNCTIONS.contains(&format!("\ndef {name}(")) || call.gives == Type::Decimal {
                return refuse(format!("{} outside a query", call.name));
            }
            let called = format!("pc.{name}({})", parts.join(", "));
            if call.gives == Type::Integer && matches!(call.name, "+" | "-" | "*") {
                format!("pc.to_integer({called})")
            } else {
                called
            }
        }
        _ => return refuse("a lookup or a function of several rows outside a query"),
    })
}
