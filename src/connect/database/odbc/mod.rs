//! Any database with an ODBC driver. SQL passes as written, and values travel as UTF-8 text.

mod call;
mod read;
mod write;

use std::collections::HashMap;
use std::num::NonZeroUsize;

use odbc_api::parameter::{VarCharBox, WithDataType};
use odbc_api::{BindParamDesc, Connection, ConnectionOptions, Cursor, DataType, Error, ResultSetMetadata};

use super::invoke::type_of;
use super::values::spell;
use super::writer::Change;
use super::{Applied, Argument, Driver, Receiver, declared, failed};
use crate::diagnostic::Result;
use crate::plan::TableColumn;
use crate::sql::{self, Catalog, Dialect, Kind, quoted};
use crate::value::{Owned, Type, Value};

/// The size of a block of fetched rows, and the most for an array of bound ones.
const BLOCK_BYTES: usize = 4 << 20;
/// In a connection string, it keeps a PostgreSQL server to what every driver is sent.
const PORTABLE: &str = "Portable=1";

pub struct Odbc {
    connection: Connection<'static>,
    product: Dialect,
    /// PostgreSQL's own statements may be used.
    unnests: bool,
    /// By statement.
    array_types: HashMap<String, Vec<String>>,
    in_transaction: bool,
}

fn state(error: &Error) -> &str {
    if let Error::Diagnostics { record, .. } = error { record.state.as_str() } else { "" }
}

fn kind(ty: DataType) -> Kind {
    Kind::of_declared(format!("{ty:?}").split(' ').next().unwrap_or_default())
}

/// The SQL type of a parameter whose text has at most `length` bytes.
fn data_type(ty: Type, length: usize) -> DataType {
    match ty {
        Type::Date => DataType::Timestamp { precision: length.saturating_sub(20) as i16 },
        Type::Binary => DataType::Varbinary { length: NonZeroUsize::new(length) },
        Type::SmallInteger | Type::Integer => DataType::Integer,
        _ => BindParamDesc::text(length).data_type,
    }
}

fn parameter(value: &Value<'_>) -> WithDataType<VarCharBox> {
    let mut text = Vec::new();
    spell(&mut text, value);
    let data_type = data_type(type_of(value), text.len().max(1));
    WithDataType { value: if value.is_null() { VarCharBox::null() } else { VarCharBox::from_vec(text) }, data_type }
}

/// ODBC's parameters have no numbers, so this also gives the number of each in turn.
fn unnumbered(sql: &str) -> (String, Vec<usize>) {
    let mut order = Vec::new();
    (sql::placeholders(sql, |number| (order.push(number), "?".into()).1), order)
}

impl Odbc {
    pub fn open(text: &str, schema: Option<&str>) -> Result<Self> {
        let text = if text.contains('=') { text.into() } else { format!("DSN={text}") };
        let (ours, theirs): (Vec<_>, Vec<_>) = text.split(';').partition(|it| it.trim().eq_ignore_ascii_case(PORTABLE));
        let connect = |text: &str| {
            let options = ConnectionOptions { login_timeout_sec: Some(30), ..ConnectionOptions::default() };
            odbc_api::environment().and_then(|it| it.connect_with_connection_string(text, options)).map_err(failed)
        };
        let text = theirs.join(";");
        let mut connection = connect(&text)?;
        let product =
            Dialect::named(&connection.database_management_system_name().map_err(failed)?).unwrap_or(Dialect::Standard);
        // Without a cursor, psqlODBC holds a whole result in memory.
        if product == Dialect::Postgres && !text.to_lowercase().contains("usedeclarefetch") {
            connection = connect(&format!("{};UseDeclareFetch=1;Fetch=10000", text.trim_end_matches(';')))?;
        }
        let unnests = product == Dialect::Postgres && ours.is_empty();
        let mut odbc = Self { connection, product, unnests, array_types: HashMap::new(), in_transaction: false };
        if let Some(schema) = schema {
            let command = match product {
                Dialect::Oracle => "ALTER SESSION SET CURRENT_SCHEMA =",
                Dialect::Postgres => "SET search_path =",
                Dialect::Teradata => "DATABASE",
                Dialect::SqlServer => return Err(failed("SQL Server takes its default schema from the user")),
                Dialect::Db2 | Dialect::Standard => "SET SCHEMA",
            };
            odbc.execute(&[format!("{command} {}", quoted(schema))])?;
        }
        Ok(odbc)
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.execute(sql, (), None).map(drop).map_err(failed)
    }
}

impl Catalog for Odbc {
    fn table(&mut self, schema: Option<&str>, name: &str, _: bool) -> Result<(String, Vec<(String, Kind)>)> {
        let spelled =
            schema.into_iter().flat_map(|it| it.split('.')).chain([name]).map(quoted).collect::<Vec<_>>().join(".");
        let describe = || -> std::result::Result<Vec<_>, Error> {
            let Some(mut cursor) =
                self.connection.execute(&format!("SELECT * FROM {spelled} WHERE 1 = 0"), (), None)?
            else {
                return Ok(Vec::new());
            };
            (1..=cursor.num_result_cols()? as u16)
                .map(|column| Ok((cursor.col_name(column)?, kind(cursor.col_data_type(column)?))))
                .collect()
        };
        match describe() {
            Err(error) if ["42S02", "42P01", "42704", "S0002"].contains(&state(&error)) => Ok((spelled, Vec::new())),
            columns => Ok((spelled, columns.map_err(failed)?)),
        }
    }
}

impl Driver for Odbc {
    fn execute(&mut self, statements: &[String]) -> Result<()> {
        for sql in statements {
            let mut statement = self.connection.preallocate().map_err(failed)?;
            let mut result = statement.execute(sql, ()).map_err(failed)?;
            // A procedure may fail after its first result.
            while let Some(cursor) = result {
                result = cursor.more_results().map_err(failed)?;
            }
        }
        Ok(())
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], receiver: &mut dyn Receiver) -> Result<()> {
        let (sql, order) = if values.is_empty() { (sql.into(), Vec::new()) } else { unnumbered(sql) };
        let parameters: Vec<_> = order.into_iter().map(|number| parameter(&values[number])).collect();
        // A driver may append to it, and it may end in a comment.
        let cursor = self.connection.execute(&format!("{sql}\n"), &parameters[..], None).map_err(failed)?;
        read::fetch(cursor.ok_or_else(|| failed(super::NO_RESULT))?, receiver)
    }

    fn apply(&mut self, change: &Change, rows: &[&[u8]]) -> Result<Vec<Applied>> {
        self.write(change, rows)
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        if !std::mem::take(&mut self.in_transaction) {
            return Ok(());
        }
        if commit { self.connection.commit() } else { self.connection.rollback() }
            .and_then(|()| self.connection.set_autocommit(true))
            .map_err(failed)
    }

    fn call(&mut self, name: &str, arguments: &[Argument<'_>], returns: bool) -> Result<Vec<Owned>> {
        self.procedure(name, arguments, returns)
    }

    fn is_lost(&self) -> bool {
        self.connection.is_dead().unwrap_or(true)
    }

    fn infers_types(&self) -> bool {
        self.product == Dialect::Postgres
    }

    fn declare(&self, column: &TableColumn) -> String {
        match (self.product, declared(column).as_str()) {
            (Dialect::SqlServer, "TIMESTAMP") => "DATETIME2",
            (Dialect::SqlServer, "BLOB") => "VARBINARY(MAX)",
            (Dialect::Postgres, "BLOB") => "BYTEA",
            (Dialect::Oracle, "BIGINT") => "NUMBER(19)",
            (Dialect::Oracle, "DECIMAL") => "NUMBER",
            (Dialect::Oracle | Dialect::Db2 | Dialect::Teradata, "TEXT") => "CLOB",
            (_, other) => other,
        }
        .into()
    }

    fn primary_key(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<String>> {
        let fold =
            |name: &str| if self.product == Dialect::Postgres { name.to_lowercase() } else { name.to_uppercase() };
        let keys = self.connection.primary_keys(None, schema.map(fold).as_deref(), &fold(name)).map_err(failed)?;
        keys.map(|key| Ok(String::from_utf8_lossy(key.map_err(failed)?.column.as_bytes().unwrap_or_default()).into()))
            .collect()
    }
}

impl Drop for Odbc {
    fn drop(&mut self) {
        _ = self.end(false);
    }
}
