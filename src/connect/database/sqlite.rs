//! SQLite, embedded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bumpalo::Bump;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, ErrorCode, StatementStatus};

use super::key_index::KeyIndexes;
use super::values::{converted, spell, spelled};
use super::writer::Change;
use super::{Applied, Driver, Receiver, decode, failed};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{self, Context, Expr, Language, Scope};
use crate::settings::match_case;
use crate::sql::{Catalog, Kind, quoted};
use crate::value::{Date, PortType, Type, Value, short};

/// Writers queue, and one may have a whole night's load before it.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

pub struct Sqlite {
    pub(super) connection: Connection,
    file: Option<PathBuf>,
    attached: Vec<String>,
    /// The schema that each table was first named with, of those that have no file.
    absent_schemas: HashMap<String, String>,
    indexes: KeyIndexes,
}

/// The file of a schema, if there is one.
pub fn beside(file: &Path, schema: &str) -> Option<PathBuf> {
    Some(match_case(&file.with_file_name(format!("{schema}.db"))))
        .filter(|path| !schema.contains(['/', '\\']) && path.is_file())
}

pub(super) fn value(cell: ValueRef<'_>) -> Value<'_> {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(n) => Value::Integer(n),
        ValueRef::Real(n) if n.is_finite() => Value::Double(n),
        ValueRef::Real(_) => Value::String("Infinity"),
        ValueRef::Text(bytes) => short::as_text(bytes).map_or(Value::Binary(bytes), Value::String),
        ValueRef::Blob(bytes) => Value::Binary(bytes),
    }
}

/// `text` is room for a spelling.
pub(super) fn cell<'v>(value: &Value<'v>, text: &'v mut Vec<u8>) -> ValueRef<'v> {
    match *value {
        Value::Null => ValueRef::Null,
        Value::Integer(n) => ValueRef::Integer(n),
        Value::Double(n) if n.fract() == 0.0 && n.abs() < 1e15 => ValueRef::Integer(n as i64),
        Value::Double(n) => ValueRef::Real(n),
        Value::String(text) => ValueRef::Text(text.as_bytes()),
        Value::Binary(bytes) => ValueRef::Blob(bytes),
        Value::Decimal(n)
            if n.is_integer()
                && let Ok(whole) = n.try_into() =>
        {
            ValueRef::Integer(whole)
        }
        Value::Decimal(_) | Value::Date(_) => {
            text.clear();
            spell(text, value);
            // A numeric column would round text to 15 digits, but leaves a blob as it is.
            let wide = matches!(value, Value::Decimal(n) if n.normalize().mantissa().abs() >= 10i128.pow(15));
            if wide { ValueRef::Blob(text) } else { ValueRef::Text(text) }
        }
    }
}

/// `D1`, `N1` and `S1` are the first argument as a date, a number and a string.
struct Arguments;

const ARGUMENT_TYPES: [(char, Type); 3] = [('D', Type::Date), ('N', Type::Double), ('S', Type::String)];

impl Scope for Arguments {
    fn port(&self, name: &str) -> Option<(usize, PortType)> {
        let (kind, &(letter, datatype)) = ARGUMENT_TYPES.iter().enumerate().find(|(_, it)| name.starts_with(it.0))?;
        let number = name.strip_prefix(letter)?.parse::<usize>().ok().filter(|number| (1..10).contains(number))?;
        Some(((number - 1) * 3 + kind, PortType { datatype, precision: u32::MAX >> 1, scale: 0 }))
    }
}

/// The code of a call of `pc`. Each argument has three ports: as a date, a number and a string.
pub fn compile_function(code: &str) -> Result<Expr> {
    expr::compile(code, &Arguments, &Language::default())
}

/// The SQL function `pc`, which is the expression language.
fn evaluate(
    call: &rusqlite::functions::Context<'_>,
) -> std::result::Result<Cell, Box<dyn std::error::Error + Send + Sync>> {
    let compiled = call.get_or_create_aux(0, |code| -> std::result::Result<(Expr, Vec<usize>), Diagnostic> {
        let expr = compile_function(code.as_str().map_err(failed)?)?;
        let mut ports = Vec::new();
        expr.walk(&mut |it| ports.extend(if let expr::Op::Port(port) = it.op { Some(port) } else { None }));
        Ok((expr, ports))
    })?;
    let arena = Bump::new();
    let mut ports = [Value::Null; 27];
    for &port in compiled.1.iter().filter(|&&port| port / 3 + 1 < call.len()) {
        let (raw, ty) = (value(call.get_raw(port / 3 + 1)), ARGUMENT_TYPES[port % 3].1);
        ports[port] =
            match converted(raw, ty, &arena).ok_or_else(|| format!("`{}` cannot be read as {ty}", spelled(&raw)))? {
                Value::Null => return Ok(Cell::Null),
                // A whole number may have more digits than a double.
                Value::Double(_) if let (Value::Integer(n), expr::Op::Port(_)) = (raw, &compiled.0.op) => {
                    return Ok(Cell::Integer(n));
                }
                value => value,
            };
    }
    let result = expr::evaluate_alone(&compiled.0, &ports, &Context { arena: &arena, now: Date::default() });
    Ok(cell(&result.map_err(|error| error.message.into_owned())?, &mut Vec::new()).try_into()?)
}

impl Sqlite {
    /// With no file, it is a temporary database.
    pub fn open(file: Option<&Path>, writes: bool) -> Result<Self> {
        if let Some(file) = file.filter(|file| !file.exists()) {
            if !writes {
                return Err(failed(format!("there is no file {}", file.display())));
            }
            file.parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .map_err(|error| Diagnostic::io("create", file, &error))?;
        }
        let open = || -> rusqlite::Result<Connection> {
            let connection = Connection::open(file.unwrap_or(Path::new("")))?;
            connection.busy_timeout(PATIENCE)?;
            connection.set_prepared_statement_cache_capacity(256);
            // Or else a misspelled column in quotes would be read as a string.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            connection.execute_batch(
                "PRAGMA foreign_keys = ON; PRAGMA case_sensitive_like = ON; PRAGMA cache_size = -32768",
            )?;
            let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
            connection.create_scalar_function("pc", -1, flags, |call| {
                evaluate(call).map_err(rusqlite::Error::UserFunctionError)
            })?;
            Ok(connection)
        };
        let connection = open().map_err(error)?;
        let (attached, absent_schemas, indexes) = Default::default();
        Ok(Self { connection, file: file.map(Into::into), attached, absent_schemas, indexes })
    }

    /// Gives the number of rows scanned, and stops early once that passes `most`.
    fn apply_until(
        &self,
        sql: &str,
        ports: &[usize],
        rows: &[&[u8]],
        most: u64,
        outcomes: &mut Vec<Applied>,
    ) -> Result<u64> {
        let mut statement = self.connection.prepare_cached(sql).map_err(error)?;
        let (mut values, mut text) = (Vec::new(), Vec::new());
        let mut scanned = 0;
        for row in rows {
            decode(row, &mut values);
            for (number, &port) in (1..).zip(ports) {
                statement.raw_bind_parameter(number, cell(&values[port], &mut text)).map_err(error)?;
            }
            outcomes.push(match statement.raw_execute() {
                Ok(affected) => Ok(affected as u64),
                Err(cause) => match cause.sqlite_error_code() {
                    // A trigger or a conflict clause may have ended the whole transaction.
                    Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch)
                        if !self.connection.is_autocommit() =>
                    {
                        Err(cause.to_string())
                    }
                    _ => return Err(error(cause)),
                },
            });
            scanned += u64::from(statement.reset_status(StatementStatus::FullscanStep).unsigned_abs());
            if scanned > most {
                break;
            }
        }
        Ok(scanned)
    }
}

/// Without the rewritten statement, which the library appends.
pub(super) fn error(error: rusqlite::Error) -> Diagnostic {
    if let rusqlite::Error::SqlInputError { msg, .. } = error { failed(msg) } else { failed(error) }
}

impl Catalog for Sqlite {
    fn table(&mut self, schema: Option<&str>, name: &str, _: bool) -> Result<(String, Vec<(String, Kind)>)> {
        let mut home = "main".to_owned();
        match schema.map(|schema| (schema.to_lowercase(), self.file.as_ref().and_then(|file| beside(file, schema)))) {
            Some((schema, Some(file))) if Some(&file) != self.file.as_ref() => {
                if !self.attached.contains(&schema) {
                    self.connection.execute("ATTACH ?1 AS ?2", (file.to_string_lossy(), &schema)).map_err(error)?;
                    self.attached.push(schema.clone());
                }
                home = schema;
            }
            Some((schema, _)) => {
                let first = self.absent_schemas.entry(name.to_lowercase()).or_insert_with(|| schema.clone());
                if *first != schema {
                    let problem = failed(format!("{first}.{name} and {schema}.{name} would be one table here"));
                    return Err(problem.remedy(format!("use sqlite:, with {first}.db and {schema}.db beside its file")));
                }
            }
            None => {}
        }
        let mut statement =
            self.connection.prepare_cached("SELECT name, type FROM pragma_table_info(?1, ?2)").map_err(error)?;
        let columns =
            statement.query_map((name, &home), |row| Ok((row.get(0)?, Kind::of_declared(&row.get::<_, String>(1)?))));
        let columns = columns.and_then(Iterator::collect).map_err(error)?;
        Ok((if home == "main" { quoted(name) } else { format!("{}.{}", quoted(&home), quoted(name)) }, columns))
    }
}

impl Driver for Sqlite {
    fn execute(&mut self, statements: &[String]) -> Result<()> {
        self.indexes.discard(&self.connection).map_err(error)?;
        // One statement is a transaction by itself, and a PRAGMA must not be in one.
        let begin = (statements.len() > 1).then_some("BEGIN IMMEDIATE");
        let ran = begin.into_iter().chain(statements.iter().map(String::as_str)).try_for_each(|sql| {
            let mut statement = self.connection.prepare(sql)?;
            let mut rows = statement.raw_query();
            while rows.next()?.is_some() {}
            Ok(())
        });
        self.end(ran.is_ok())?;
        ran.map_err(error)
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], receiver: &mut dyn Receiver) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql).map_err(error)?;
        for (number, value) in (1..).zip(values) {
            statement.raw_bind_parameter(number, cell(value, &mut Vec::new())).map_err(error)?;
        }
        if !statement.readonly() {
            return Err(failed(super::NO_RESULT));
        }
        let width = statement.column_count();
        receiver.columns(statement.column_names().map(Into::into).collect())?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(error)? {
            receiver.row(&(0..width).map(|column| value(row.get_ref_unwrap(column))).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn apply(&mut self, change: &Change, rows: &[&[u8]]) -> Result<Vec<Applied>> {
        if self.connection.is_autocommit() {
            self.connection.execute_batch("BEGIN").map_err(error)?;
        }
        let mut outcomes = Vec::with_capacity(rows.len());
        while outcomes.len() < rows.len() {
            let (indexed, most) = self.indexes.statement(&self.connection, change, &self.attached).map_err(error)?;
            let sql = indexed.as_ref().unwrap_or(&change.sql);
            let scanned = self.apply_until(sql, &change.ports, &rows[outcomes.len()..], most, &mut outcomes)?;
            self.indexes.count(change, scanned);
        }
        Ok(outcomes)
    }

    fn primary_key(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<String>> {
        let home = schema.map(str::to_lowercase).filter(|it| self.attached.contains(it)).unwrap_or("main".into());
        let mut statement =
            self.connection.prepare("SELECT name FROM pragma_table_info(?1, ?2) WHERE pk").map_err(error)?;
        statement.query_map((name, home), |row| row.get(0)).and_then(Iterator::collect).map_err(error)
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        let is_open = !self.connection.is_autocommit();
        let ended =
            if is_open { self.connection.execute_batch(if commit { "COMMIT" } else { "ROLLBACK" }) } else { Ok(()) };
        self.indexes.end(is_open && commit && ended.is_ok());
        ended.map_err(error)
    }
}
