//! Tables in SQLite, in a directory of CSV files, in PostgreSQL, or behind ODBC.
//!
//! [`Binding::of`] finds a connection in the settings, and [`Binding::open`] gives a [`Database`], which takes SQL in any
//! [`Dialect`].

mod binding;
mod copy;
mod csv_directory;
mod csv_file;
mod cursor;
mod invoke;
mod key_index;
#[cfg(feature = "odbc")]
mod odbc;
mod postgres;
mod sqlite;
mod unnest;
mod values;
mod writer;

pub use binding::{Binding, problems};
pub use cursor::{Cursor, Wanted};
pub use invoke::{Answer, Argument};
pub use sqlite::compile_function;
pub use values::{converted, spell, stored};
pub use writer::{Action, Applied, TableWriter};

use crate::connect::record;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{TableColumn, TableDefinition};
use crate::sql::{self, Catalog, Dialect, Engine, Kind, quoted};
use crate::value::{Owned, Type, Value};
use writer::Change;

/// Takes a query's result. Values come as the driver has them, which is often as text; see [`converted`].
pub trait Receiver {
    fn columns(&mut self, names: Vec<String>) -> Result<()>;

    fn row(&mut self, values: &[Value<'_>]) -> Result<()>;
}

/// Takes the rows alone.
impl<F: FnMut(&[Value<'_>]) -> Result<()>> Receiver for F {
    fn columns(&mut self, _: Vec<String>) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, values: &[Value<'_>]) -> Result<()> {
        self(values)
    }
}

trait Driver: Catalog {
    /// Runs statements as one transaction. None may be open.
    fn execute(&mut self, statements: &[String]) -> Result<()>;

    /// `?1` is the first of `values`.
    fn query(&mut self, sql: &str, values: &[Value<'_>], receiver: &mut dyn Receiver) -> Result<()>;

    /// Applies a change for each row, in the open transaction or a new one.
    fn apply(&mut self, change: &Change, rows: &[&[u8]]) -> Result<Vec<Applied>>;

    fn end(&mut self, commit: bool) -> Result<()>;

    fn primary_key(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<String>>;

    /// Empties a table, named as the catalog spells it.
    fn truncate(&mut self, table: &str) -> Result<()> {
        self.execute(&[format!("TRUNCATE TABLE {table}")]).or_else(|_| self.execute(&[format!("DELETE FROM {table}")]))
    }

    /// A column's type in `CREATE TABLE`.
    fn declare(&self, column: &TableColumn) -> String {
        declared(column)
    }

    fn call(&mut self, _name: &str, _arguments: &[Argument<'_>], _returns: bool) -> Result<Vec<Owned>> {
        Err(no_procedure(EMBEDDED))
    }

    fn is_lost(&self) -> bool {
        false
    }

    /// A parameter takes its type from the statement, and not from its value.
    fn infers_types(&self) -> bool {
        false
    }

    /// Makes what was committed last.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// An open connection. Dropping it rolls its transaction back.
pub struct Database {
    driver: Box<dyn Driver>,
    binding: Binding,
    recent: Vec<invoke::Rewritten>,
}

fn failed(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new("database-error", crate::settings::secrets::mask(&cause.to_string()))
}

const NO_RESULT: &str = "it is not a query";
const EMBEDDED: &str = "an embedded database has no procedures";

fn no_procedure(cause: &str) -> Diagnostic {
    Diagnostic::new("unsupported-stored-procedure", cause)
        .remedy("give its output ports expressions under [replace.\"INSTANCE\"] in offcenter.toml")
}

/// A column's type in standard SQL.
pub fn declared(column: &TableColumn) -> String {
    let crate::value::PortType { datatype, precision, scale } = column.ty;
    match datatype {
        Type::SmallInteger => "SMALLINT".into(),
        // SQLite would fill a NULL in a key that is declared INTEGER.
        Type::Integer => "INT".into(),
        Type::Bigint => "BIGINT".into(),
        Type::Decimal if column.unbounded => "DECIMAL".into(),
        Type::Decimal => format!("DECIMAL({precision}, {scale})"),
        Type::Double => "DOUBLE PRECISION".into(),
        Type::Date => "TIMESTAMP".into(),
        Type::Binary => "BLOB".into(),
        Type::String | Type::Null if column.unbounded || precision > 10_000_000 => "TEXT".into(),
        Type::String | Type::Null => format!("VARCHAR({precision})"),
    }
}

pub fn create_statement(
    name: &str,
    columns: &[TableColumn],
    declare: impl Fn(&TableColumn) -> String,
    spell: impl Fn(&str) -> String,
) -> String {
    let column = |it: &TableColumn| {
        format!("{} {}{}", spell(&it.name), declare(it), if it.nullable && !it.key { "" } else { " NOT NULL" })
    };
    let keys: Vec<_> = columns.iter().filter(|column| column.key).map(|column| spell(&column.name)).collect();
    let key = (!keys.is_empty()).then(|| format!("PRIMARY KEY ({})", keys.join(", ")));
    format!("CREATE TABLE {name} ({})", columns.iter().map(column).chain(key).collect::<Vec<_>>().join(", "))
}

/// The values of a row that [`record::encode`] wrote.
fn decode<'r>(mut row: &'r [u8], values: &mut Vec<Value<'r>>) {
    values.clear();
    while !row.is_empty() {
        values.push(record::decode(&mut row));
    }
}

/// The rows that [`record::framed`] wrote.
fn records(mut bytes: &[u8]) -> Vec<&[u8]> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| record::take_framed(&mut bytes))).collect()
}

/// Tries rows together, and halves them until each one that is refused stands alone.
fn by_halves(
    rows: &[&[u8]],
    attempt: &mut impl FnMut(&[&[u8]]) -> Result<std::result::Result<Vec<u64>, String>>,
) -> Result<Vec<Applied>> {
    Ok(match attempt(rows)? {
        Ok(affected) => affected.into_iter().map(Ok).collect(),
        Err(cause) if rows.len() == 1 => vec![Err(cause)],
        Err(_) => {
            let (first, second) = rows.split_at(rows.len() / 2);
            [by_halves(first, attempt)?, by_halves(second, attempt)?].concat()
        }
    })
}

impl Database {
    fn in_statement(&self, sql: &str, problem: Diagnostic) -> Diagnostic {
        let words = crate::settings::secrets::mask(sql).split_whitespace().collect::<Vec<_>>().join(" ");
        let shown = words.char_indices().nth(300).map_or(words.clone(), |(end, _)| format!("{} ...", &words[..end]));
        Diagnostic { message: format!("{}: {}, in: {shown}", self.binding.name, problem.message), ..problem }
    }

    fn rewritten(&mut self, text: &str, dialect: Dialect) -> Result<Vec<String>> {
        self.rewritten_with(text, &[], dialect)
    }

    fn rewritten_with(&mut self, text: &str, parameters: &[Kind], dialect: Dialect) -> Result<Vec<String>> {
        let Some(engine) = self.binding.rewrites_for() else { return Ok(vec![text.into()]) };
        sql::rewrite_with(text, parameters, dialect, engine, self.binding.settings.clock(), &mut *self.driver)
            .map_err(|problem| self.in_statement(text, problem))
    }

    fn rewritten_as_one(&mut self, text: &str, dialect: Dialect) -> Result<String> {
        match <[String; 1]>::try_from(self.rewritten(text, dialect)?) {
            Ok([one]) => Ok(one),
            Err(_) => {
                Err(self
                    .in_statement(text, Diagnostic::new("unsupported-sql", "this kind of statement cannot stand here")))
            }
        }
    }

    /// Runs one statement, and commits it.
    pub fn execute(&mut self, text: &str, dialect: Dialect) -> Result<()> {
        let statements = self.rewritten(text, dialect)?;
        self.driver.execute(&statements).map_err(|problem| self.in_statement(text, problem))
    }

    pub fn query(&mut self, text: &str, dialect: Dialect, receiver: &mut dyn Receiver) -> Result<()> {
        let query = self.rewritten_as_one(text, dialect)?;
        self.driver.query(&query, &[], receiver).map_err(|problem| self.in_statement(text, problem))
    }

    /// The database's spelling of a table, and its columns, which are none if it is missing.
    pub fn describe(&mut self, table: &TableDefinition, written: bool) -> Result<(String, Vec<(String, Kind)>)> {
        let schema =
            table.schema.as_deref().filter(|it| self.binding.engine().is_none() || !it.eq_ignore_ascii_case("dbo"));
        self.driver.table(schema, &table.name, written)
    }

    /// A column's name as the database spells it.
    fn spell(&self, name: &str, existing: &[(String, Kind)]) -> String {
        match existing.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((known, _)) if self.binding.engine().is_some() => format!("\"{}\"", known.replace('"', "\"\"")),
            _ if self.binding.engine() == Some(Engine::Postgres) => quoted(&name.to_lowercase()),
            _ => quoted(name),
        }
    }

    /// Creates a table that is missing, which on a server needs `create-tables`.
    pub fn create(&mut self, table: &TableDefinition) -> Result<()> {
        let (name, columns) = self.describe(table, true)?;
        if !columns.is_empty() {
            return Ok(());
        } else if !self.binding.is_embedded() && !self.binding.options.create_tables {
            let message = format!("{} has no table {}", self.binding.name, table.spelled());
            return Err(Diagnostic::new("missing-table", message).remedy("create it, or run with --create-tables"));
        }
        let statement = create_statement(&name, &table.columns, |it| self.driver.declare(it), |it| self.spell(it, &[]));
        let created = self.driver.execute(std::slice::from_ref(&statement));
        // Another session may have been quicker.
        created.or_else(|problem| {
            if self.describe(table, true)?.1.is_empty() { Err(self.in_statement(&statement, problem)) } else { Ok(()) }
        })
    }

    pub fn truncate(&mut self, table: &TableDefinition) -> Result<()> {
        let (name, _) = self.describe(table, true)?;
        self.driver.truncate(&name)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.driver.end(true)
    }

    pub fn rollback(&mut self) -> Result<()> {
        self.driver.end(false)
    }

    /// Rolls back what is open. A directory of CSV files takes its committed changes only now.
    pub fn close(&mut self) -> Result<()> {
        self.rollback()?;
        self.driver.close()
    }
}
