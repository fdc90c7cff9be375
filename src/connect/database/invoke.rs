//! Statements and procedures that run for single rows, with their values bound.

use super::writer::{Change, Shape};
use super::{Database, Receiver, failed};
use crate::connect::record;
use crate::diagnostic::Result;
use crate::sql::{self, Dialect, Kind};
use crate::value::{Owned, Type, Value};

/// What a statement gave, or why the database refused it. After a refusal the transaction stands as it was.
pub type Answer = std::result::Result<(Vec<Vec<Owned>>, u64), String>;

/// An argument of a procedure: its value if it is an input, and whether it is an output.
pub type Argument<'a> = (Option<Value<'a>>, bool);

/// The type that a literal of the value would have.
pub(super) fn type_of(value: &Value<'_>) -> Type {
    match *value {
        Value::Null => Type::Null,
        Value::Integer(n) if i32::try_from(n).is_ok() => Type::Integer,
        Value::Double(n) if n.fract() == 0.0 && n.abs() < 2e9 => Type::Integer,
        Value::Integer(_) => Type::Bigint,
        Value::Double(n) if n.fract() == 0.0 && n.abs() < 1e15 => Type::Bigint,
        Value::Double(_) | Value::Decimal(_) => Type::Decimal,
        Value::String(_) => Type::String,
        Value::Date(_) => Type::Date,
        Value::Binary(_) => Type::Binary,
    }
}

/// The `number`th parameter for PostgreSQL, which would otherwise give it the type of what stands beside it.
pub(super) fn typed_mark(number: usize, value: &Value<'_>) -> String {
    let ty = match type_of(value) {
        Type::Integer => "int4",
        Type::Bigint => "int8",
        Type::Decimal => "numeric",
        Type::Date => "timestamp",
        Type::Binary => "bytea",
        _ => return format!("?{number}"),
    };
    format!("CAST(?{number} AS {ty})")
}

impl Database {
    /// The statements for this database, each with its own parameters in order. `?1` in `text` is the first of `values`.
    fn bound<'v>(
        &mut self,
        text: &str,
        dialect: Dialect,
        values: &[Value<'v>],
    ) -> Result<Vec<(String, Vec<Value<'v>>)>> {
        let kind = |value| match type_of(value) {
            Type::Integer | Type::Bigint => Kind::Integer,
            Type::Decimal => Kind::Number,
            Type::String => Kind::Text,
            Type::Date => Kind::Date,
            _ => Kind::Unknown,
        };
        let kinds: Vec<Kind> = values.iter().map(kind).collect();
        // A rewritten statement holds the time, so it is kept for one second.
        let second = self.binding.settings.clock().and_utc().timestamp();
        self.recent.retain(|it| it.second == second);
        self.recent.truncate(64);
        let known = self.recent.iter().position(|it| it.text == text && it.kinds == kinds);
        if known.is_none() {
            let statements = self.rewritten_with(text, &kinds, dialect)?;
            self.recent.insert(0, Rewritten { second, text: text.into(), kinds, statements });
        }
        let bind = |statement: &String| {
            let mut own = Vec::new();
            let sql = sql::placeholders(statement, |number| {
                let value = values.get(number).copied().unwrap_or_default();
                own.push(if dialect == Dialect::Oracle && value == Value::String("") { Value::Null } else { value });
                if self.driver.infers_types() { typed_mark(own.len(), &value) } else { format!("?{}", own.len()) }
            });
            (sql, own)
        };
        Ok(self.recent[known.unwrap_or(0)].statements.iter().map(bind).collect())
    }

    /// Opens the tables that a statement names, which cannot be done inside a transaction.
    pub fn foresee(&mut self, text: &str, dialect: Dialect) {
        _ = self.rewritten(text, dialect);
    }

    /// Runs a query with parameters.
    pub fn ask(
        &mut self,
        text: &str,
        dialect: Dialect,
        values: &[Value<'_>],
        receiver: &mut dyn Receiver,
    ) -> Result<()> {
        let statements = self.bound(text, dialect, values)?;
        let asked = statements.iter().try_for_each(|(sql, values)| self.driver.query(sql, values, receiver));
        asked.map_err(|problem| self.in_statement(text, problem))
    }

    /// Runs a statement in the open transaction, or a new one. `pending` says that there is work to lose in that.
    pub fn invoke(
        &mut self,
        text: &str,
        dialect: Dialect,
        values: &[Value<'_>],
        most_rows: usize,
        pending: bool,
    ) -> Result<Answer> {
        let statements = self.bound(text, dialect, values)?;
        let mut run = || {
            let (mut rows, mut affected) = (Vec::new(), 0);
            for (sql, values) in &statements {
                if sql::is_query(text) {
                    let mut keep = |values: &[Value<'_>]| {
                        rows.extend(
                            (rows.len() < most_rows).then(|| values.iter().map(|&value| value.into()).collect()),
                        );
                        Ok(())
                    };
                    self.driver.query(sql, values, &mut keep)?;
                    continue;
                }
                let change = Change {
                    sql: sql.clone(),
                    ports: (0..values.len()).collect(),
                    types: values.iter().map(type_of).collect(),
                    shape: Shape::Override,
                    counted: true,
                    table: String::new(),
                    columns: Vec::new(),
                };
                let mut row = Vec::new();
                values.iter().for_each(|value| record::encode(&mut row, value));
                match self.driver.apply(&change, &[&row])?.remove(0) {
                    Ok(count) => affected += count,
                    Err(cause) if statements.len() == 1 => return Ok(Err(cause)),
                    Err(cause) => return Err(failed(cause)),
                }
            }
            Ok(Ok((rows, affected)))
        };
        match run() {
            Err(problem) if pending || self.driver.is_lost() => Err(self.in_statement(text, problem)),
            Err(problem) if sql::is_query(text) => Ok(Err(problem.message)),
            Err(problem) => self.rollback().map(|()| Err(problem.message)),
            answer => answer,
        }
    }

    /// Calls a procedure, and commits. Its one row is the return value, if it has one, and then the outputs.
    pub fn call(&mut self, name: &str, arguments: &[Argument<'_>], returns: bool) -> Result<Answer> {
        match self.driver.call(name, arguments, returns) {
            Err(problem) if problem.code != "database-error" || self.driver.is_lost() => {
                Err(self.in_statement(name, problem))
            }
            called => Ok(called.map(|row| (vec![row], 0)).map_err(|problem| problem.message)),
        }
    }
}

/// A statement as it was lately rewritten.
pub(super) struct Rewritten {
    second: i64,
    text: String,
    kinds: Vec<Kind>,
    statements: Vec<String>,
}
