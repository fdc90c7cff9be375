//! A directory with a CSV file for each table. The files that SQL names are loaded into a temporary SQLite database,
//! and those that it changed are written back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::csv_file::{CsvFile, unreadable};
use super::sqlite::{Sqlite, cell, error};
use super::values::{from_hex, read_date, spell};
use super::writer::Change;
use super::{Applied, Driver, Receiver, create_statement, declared, failed};
use crate::connect::flat_file::write_plain;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{TableColumn, TableDefinition};
use crate::settings::{STATE_DIRECTORY, match_case};
use crate::sql::{Catalog, Kind, mentions, quoted};
use crate::state::{self, Existing, Staging};
use crate::value::{PortType, Type, Value, number};

pub struct CsvDirectory {
    sqlite: Sqlite,
    root: PathBuf,
    directory: PathBuf,
    definitions: Vec<TableDefinition>,
    /// By lower-case name: each table's file, and whether it may have changed.
    tables: BTreeMap<String, (PathBuf, bool)>,
    /// The columns that hold a value not of their type. SQL that names one fails, since it would compare that as text.
    misfits: Vec<(String, String, Diagnostic)>,
    /// Sessions that write take turns.
    _lock: Option<File>,
}

/// The type of a column that no definition describes, from its values so far and one more.
fn narrowed(ty: Type, text: &str) -> Type {
    let digits = text.trim_start_matches('-').as_bytes();
    let is_number = || {
        number::is_double(text.as_bytes())
            && digits.len() < 16
            && !matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+' | b' ', ..])
    };
    match ty {
        _ if text.is_empty() => ty,
        Type::Null | Type::Decimal if is_number() => Type::Decimal,
        Type::Null | Type::Date if read_date(text).is_some() => Type::Date,
        _ => Type::String,
    }
}

impl CsvDirectory {
    pub fn open(root: &Path, directory: &Path, writes: bool, definitions: Vec<TableDefinition>) -> Result<Self> {
        let lock = || {
            fs::create_dir_all(directory)?;
            let file = File::create(directory.join(".lock"))?;
            file.lock().map(|()| file)
        };
        let _lock = writes.then(lock).transpose().map_err(|error| Diagnostic::io("lock", directory, &error))?;
        if writes && root.join(STATE_DIRECTORY).is_dir() {
            // The last holder of the lock may have been killed between two tables.
            state::recover(root)?;
        }
        if !directory.is_dir() {
            return Err(failed(format!("there is no directory {}", directory.display())));
        }
        Ok(Self {
            sqlite: Sqlite::open(None, true)?,
            root: root.into(),
            directory: directory.into(),
            definitions,
            tables: BTreeMap::new(),
            misfits: Vec::new(),
            _lock,
        })
    }

    fn defined(&self, table: &str, column: &str) -> Option<&TableColumn> {
        let tables = self.definitions.iter().filter(|it| it.name.eq_ignore_ascii_case(table));
        tables.flat_map(|it| &it.columns).find(|it| it.name.eq_ignore_ascii_case(column))
    }

    fn columns(&self, name: &str, path: &Path) -> Result<Vec<TableColumn>> {
        let mut file = CsvFile::open(path)?;
        let unknown = |name: &str| {
            let ty = PortType { datatype: Type::Null, precision: 0, scale: 0 };
            TableColumn { name: name.into(), ty, unbounded: true, nullable: true, key: false }
        };
        let column = |own: &str| TableColumn {
            name: own.into(),
            ..self.defined(name, own).cloned().unwrap_or_else(|| unknown(own))
        };
        let mut columns: Vec<_> = file.names.iter().map(String::as_str).map(column).collect();
        let undefined: Vec<usize> = (0..columns.len()).filter(|&at| columns[at].ty.datatype == Type::Null).collect();
        while !undefined.is_empty() && file.advance()? {
            undefined.iter().for_each(|&at| columns[at].ty.datatype = narrowed(columns[at].ty.datatype, &file.row[at]));
        }
        Ok(columns)
    }

    fn load(&mut self, name: &str, path: &Path) -> Result<()> {
        let columns = self.columns(name, path)?;
        if columns.is_empty() {
            return Ok(());
        }
        let (connection, bad) = (&self.sqlite.connection, |cause| unreadable(path, error(cause).message));
        let transaction = connection.unchecked_transaction().map_err(bad)?;
        connection.execute_batch(&create_statement(&quoted(name), &columns, declared, quoted)).map_err(bad)?;
        let mut insert = connection
            .prepare(&format!("INSERT INTO {} VALUES ({})", quoted(name), vec!["?"; columns.len()].join(",")))
            .map_err(bad)?;
        let (mut file, mut room) = (CsvFile::open(path)?, Vec::new());
        while file.advance()? {
            let line = file.line();
            for ((number, text), column) in (1..).zip(&file.row).zip(&columns) {
                let bytes = (column.ty.datatype == Type::Binary).then(|| from_hex(text.as_bytes())).flatten();
                let value = match column.ty.datatype {
                    _ if text.is_empty() => Some(Value::Null),
                    Type::Date => read_date(text).map(Value::Date),
                    Type::Decimal if text.len() > 15 => number::read_decimal(text.as_bytes()).map(Value::Decimal),
                    _ => bytes.as_deref().map(Value::Binary),
                };
                let (ty, mut known) = (column.ty.datatype, self.misfits.iter());
                let misfit =
                    value.is_none() && (ty == Type::Date || ty.is_number() && !number::is_double(text.as_bytes()));
                if misfit && known.all(|it| (&*it.0, &it.1) != (name, &column.name)) {
                    let cause = unreadable(
                        path,
                        format!("line {line}: {} is `{text}`, which cannot be read as {ty}", column.name),
                    );
                    self.misfits.push((
                        name.into(),
                        column.name.clone(),
                        cause.remedy("write numbers as 1234.5 and dates as 2024-01-31 08:00:00"),
                    ));
                }
                let value = value.unwrap_or(Value::String(text));
                insert.raw_bind_parameter(number, cell(&value, &mut room)).map_err(bad)?;
            }
            insert.raw_execute().map_err(|cause| unreadable(path, format!("line {line}: {cause}")))?;
        }
        transaction.commit().map_err(bad)
    }

    fn check(&self, sql: &str) -> Result<()> {
        let named = self.misfits.iter().find(|(table, column, _)| mentions(sql, table) && mentions(sql, column));
        named.map_or(Ok(()), |(.., problem)| Err(problem.clone()))
    }

    fn save(&mut self, name: &str, path: &Path, staging: &Staging) -> Result<()> {
        let names: Vec<String> = self.sqlite.table(None, name, false)?.1.into_iter().map(|(name, _)| name).collect();
        if names.is_empty() {
            return Ok(());
        }
        let decimal = |own: &String| {
            self.defined(name, own)
                .filter(|it| it.ty.datatype == Type::Decimal)
                .map(|it| if it.unbounded { 0 } else { it.ty.scale })
        };
        let scales: Vec<Option<u32>> = names.iter().map(decimal).collect();
        let io = |error: std::io::Error| Diagnostic::io("write", path, &error);
        let mut writer = csv::Writer::from_writer(staging.create(path, Existing::Replace)?);
        writer.write_record(&names).map_err(|error| io(error.into()))?;
        let mut text = Vec::new();
        let mut write = |values: &[Value<'_>]| {
            for (value, scale) in values.iter().zip(&scales) {
                text.clear();
                match (value, scale) {
                    (Value::Binary(digits), Some(_)) => text.extend_from_slice(digits),
                    (Value::Double(n), Some(scale))
                        if n.to_string().split('.').nth(1).is_some_and(|it| it.len() > *scale as usize) =>
                    {
                        spell(&mut text, value)
                    }
                    (_, Some(scale)) => write_plain(&mut text, value, *scale),
                    _ => spell(&mut text, value),
                }
                writer.write_field(&text).map_err(|error| io(error.into()))?;
            }
            writer.write_record(None::<&[u8]>).map_err(|error| io(error.into()))
        };
        self.sqlite.query(&format!("SELECT * FROM {} ORDER BY rowid", quoted(name)), &[], &mut write)?;
        writer.flush().map_err(io)
    }
}

impl Catalog for CsvDirectory {
    fn table(&mut self, schema: Option<&str>, name: &str, written: bool) -> Result<(String, Vec<(String, Kind)>)> {
        if name.contains(['/', '\\']) {
            return Err(failed(format!("the table {name} cannot be a file's name")));
        } else if !self.tables.contains_key(&name.to_lowercase()) {
            let path = match_case(&self.directory.join(format!("{name}.csv")));
            if path.exists() {
                self.load(name, &path)?;
            }
            self.tables.insert(name.to_lowercase(), (path, false));
        }
        self.tables.entry(name.to_lowercase()).and_modify(|(_, changed)| *changed |= written);
        self.sqlite.table(schema, name, written)
    }
}

impl Driver for CsvDirectory {
    fn execute(&mut self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|sql| self.check(sql))?;
        self.sqlite.execute(statements)
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], receiver: &mut dyn Receiver) -> Result<()> {
        self.check(sql)?;
        self.sqlite.query(sql, values, receiver).map_err(|problem| {
            match problem.message.strip_prefix("no such table: ") {
                Some(name) => {
                    let path = self.directory.join(format!("{name}.csv"));
                    problem.clone().remedy(format!("put its rows, under a header, in {}", path.display()))
                }
                None => problem,
            }
        })
    }

    fn apply(&mut self, change: &Change, rows: &[&[u8]]) -> Result<Vec<Applied>> {
        self.check(&change.sql)?;
        self.sqlite.apply(change, rows)
    }

    fn primary_key(&mut self, _: Option<&str>, name: &str) -> Result<Vec<String>> {
        self.sqlite.primary_key(None, name)
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        self.sqlite.end(commit)
    }

    fn close(&mut self) -> Result<()> {
        let changed: Vec<_> = self.tables.clone().into_iter().filter(|(_, (_, changed))| *changed).collect();
        if changed.is_empty() {
            return Ok(());
        }
        // A transaction may span several tables, so their files appear together.
        let staging = Staging::new(&self.root)?;
        changed.into_iter().try_for_each(|(name, (path, _))| self.save(&name, &path, &staging))?;
        staging.publish()
    }
}
