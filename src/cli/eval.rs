//! `offcenter eval`: one expression, with no mapping.

use std::path::PathBuf;

use anyhow::Context as _;
use serde_json::json;

use super::Status;
use super::output::{self, Output};
use crate::expr::{self, Context, Language, Parameter, Scope};
use crate::settings::{Parameters, Settings, parse_now};
use crate::translate::{self, Platform};
use crate::value::{Date, Owned, Type, Value, number};

#[derive(clap::Args)]
pub struct Arguments {
    /// The expression; put `--` before it if it starts with a dash
    #[arg(value_name = "EXPR")]
    expression: String,

    /// Computes in 28-digit Decimals, as the session's Enable high precision does
    #[arg(long)]
    high_precision: bool,

    /// Gives a parameter a value, which is a string
    #[arg(long, value_name = "$$NAME=VALUE")]
    param: Vec<String>,

    /// Fixes the clock and the random seed
    #[arg(long, value_name = "2024-01-31T08:00:00", value_parser = parse_now)]
    now: Option<Date>,

    /// The directory whose offcenter.toml gives the service's settings and more parameters
    #[arg(long, value_name = "DIR", env = "OFFCENTER_ROOT", default_value = ".")]
    root: PathBuf,

    /// Prints the expression as this platform's SQL, in place of its value
    #[arg(long, value_enum)]
    to: Option<Platform>,

    #[command(flatten)]
    output: Output,
}

struct Given {
    parameters: Parameters,
    now: Date,
}

impl Scope for Given {
    fn parameter(&self, name: &str) -> Option<Parameter> {
        if !name.starts_with('$') {
            return Some(Parameter::Value(Type::Date, Value::Date(self.now).into()));
        }
        self.parameters.get(name).map(|text| Parameter::Value(Type::String, Owned::String(text.into())))
    }
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let mut settings = Settings::load(&arguments.root)?;
    for assignment in &arguments.param {
        let (name, value) = assignment.split_once('=').context("--param takes $$NAME=VALUE")?;
        settings.parameters.set(name, value);
    }
    let now = arguments.now.unwrap_or_else(|| settings.clock());
    let language = Language {
        high_precision: arguments.high_precision,
        service: settings.service,
        seed: now.and_utc().timestamp_micros() as u64,
        ..Language::default()
    };
    let compiled = expr::compile(&arguments.expression, &Given { parameters: settings.parameters, now }, &language)?;
    if let Some(platform) = arguments.to {
        return match translate::expression(&compiled, platform, &language, now) {
            Ok(sql) => {
                let cases = [("the row is skipped", &sql.fails), ("the session fails", &sql.aborts)];
                let cases = cases.iter().filter(|it| it.1 != "false");
                let notes: String =
                    cases.map(|(what, test)| format!("-- {what} where: {}\n", test.replace('\n', " "))).collect();
                let text = format_args!("{}\n{notes}", sql.value);
                arguments.output.report(&sql, text).map(|()| Status::Success)
            }
            Err(refusal) => {
                output::message(format_args!("error: {refusal}"));
                arguments.output.report(&json!({ "error": refusal.message }), "").map(|()| Status::Failure)
            }
        };
    }
    match expr::evaluate_alone(&compiled, &[], &Context { arena: &bumpalo::Bump::new(), now }) {
        Ok(value) => {
            let text = shown(value, &language)?;
            arguments.output.report(&json!({ "value": as_json(value, &text) }), format_args!("{text}\n"))?;
            Ok(Status::Success)
        }
        Err(error) => {
            arguments.output.report(&json!({ "error": error.message }), "")?;
            output::message(format_args!("{}: {}", if error.fatal { "aborted" } else { "row error" }, error.message));
            Ok(Status::Failure)
        }
    }
}

/// As `TO_CHAR` prints it; a Binary in hexadecimal.
fn shown(value: Value<'_>, language: &Language) -> anyhow::Result<String> {
    let mut out = Vec::new();
    match value {
        Value::Null => out.extend(b"NULL"),
        Value::Integer(n) => number::write_integer(&mut out, n, 0),
        Value::Double(n) => number::write_general(&mut out, n),
        Value::Decimal(n) => number::write_decimal(&mut out, n, n.normalize().scale()),
        Value::String(text) => out.extend(text.as_bytes()),
        Value::Date(date) => language.session_format()?.write(&mut out, date),
        Value::Binary(bytes) => out.extend(bytes.iter().flat_map(|byte| format!("{byte:02X}").into_bytes())),
    }
    Ok(String::from_utf8(out)?)
}

/// A Double keeps all its digits. A Decimal that is not a 64-bit integer becomes the nearest Double.
fn as_json(value: Value<'_>, shown: &str) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Double(n) if n.fract() != 0.0 || n.abs() >= 1e15 => n.into(),
        Value::Integer(_) | Value::Double(_) | Value::Decimal(_) => {
            shown.parse::<i64>().map_or_else(|_| shown.parse::<f64>().ok().into(), Into::into)
        }
        Value::String(_) | Value::Date(_) | Value::Binary(_) => shown.into(),
    }
}
