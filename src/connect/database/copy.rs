//! Copies a table from one database into another.

use super::values::converted;
use super::{Action, Database, Receiver, TableWriter, failed, records};
use crate::connect::record;
use crate::diagnostic::Result;
use crate::plan::{TableColumn, TableDefinition, TableTarget};
use crate::sql::{Kind, quoted};
use crate::value::{PortType, Type, Value};

const BYTES_AT_ONCE: usize = 1 << 20;

impl Database {
    /// Creates a table if it is missing, and inserts and commits what `rows` hands to its argument: a value for each
    /// column. A row that is refused fails it all. Gives the number of rows.
    pub fn fill(
        &mut self,
        table: &TableDefinition,
        rows: impl FnOnce(&mut dyn FnMut(&[Value<'_>]) -> Result<()>) -> Result<()>,
    ) -> Result<u64> {
        self.create(table)?;
        let writer = TableWriter::new(self, &TableTarget::inserting(&self.binding.name, table.clone()))?;
        let (mut held, mut count) = (Vec::new(), 0);
        let mut write = |held: &mut Vec<u8>| {
            let applied = writer.write(self, Action::Insert, true, &records(held))?;
            count += applied.len() as u64;
            held.clear();
            applied
                .into_iter()
                .try_for_each(|it| it.map(drop).map_err(|cause| failed(format!("{}: {cause}", table.name))))
        };
        let written = rows(&mut |values| {
            record::framed(&mut held, |row| values.iter().for_each(|value| record::encode(row, value)));
            if held.len() < BYTES_AT_ONCE { Ok(()) } else { write(&mut held) }
        });
        let written = written.and_then(|()| write(&mut held));
        self.driver.end(written.is_ok())?;
        written.map(|()| count)
    }

    /// Gives a table an index on some of its columns.
    pub fn index(&mut self, table: &TableDefinition, columns: &[usize]) -> Result<()> {
        let (name, existing) = self.describe(table, true)?;
        let spelled: Vec<_> = columns.iter().map(|&at| self.spell(&table.columns[at].name, &existing)).collect();
        let index = columns.iter().fold(format!("{}_by", table.name), |name, at| format!("{name}_{}", at + 1));
        self.driver.execute(&[format!(
            "CREATE INDEX IF NOT EXISTS {} ON {name} ({})",
            quoted(&index),
            spelled.join(", ")
        )])
    }

    /// Every row of a table, with the columns of [`Self::describe`].
    pub fn read_table(&mut self, table: &TableDefinition, receiver: &mut dyn Receiver) -> Result<()> {
        let (name, _) = self.describe(table, false)?;
        self.driver.query(&format!("SELECT * FROM {name}"), &[], receiver)
    }

    /// Copies a table with its primary key, under its name alone. `table` need list no columns; those that it lists as
    /// NOT NULL stay so. `None` if there is no such table.
    pub fn copy_to(&mut self, table: &TableDefinition, destination: &mut Self) -> Result<Option<u64>> {
        let (_, columns) = self.describe(table, false)?;
        if columns.is_empty() {
            return Ok(None);
        }
        let key = self.driver.primary_key(table.schema.as_deref(), &table.name)?;
        let column = |(name, kind): (String, Kind)| {
            let datatype = match kind {
                Kind::Integer => Type::Bigint,
                Kind::Number => Type::Decimal,
                Kind::Date => Type::Date,
                Kind::Text => Type::String,
                Kind::Unknown => Type::Binary,
            };
            let nullable = table.columns.iter().all(|it| it.nullable || !it.name.eq_ignore_ascii_case(&name));
            TableColumn {
                ty: PortType { datatype, precision: 0, scale: 0 },
                unbounded: true,
                nullable,
                key: key.contains(&name),
                name,
            }
        };
        let copy = TableDefinition {
            schema: None,
            name: table.name.clone(),
            columns: columns.into_iter().map(column).collect(),
        };
        let copied = destination.fill(&copy, |insert| {
            self.read_table(table, &mut |values: &[Value<'_>]| {
                let arena = bumpalo::Bump::new();
                let typed =
                    values.iter().zip(&copy.columns).map(|(&value, column)| match (value, column.ty.datatype) {
                        (Value::String(text), Type::Decimal) if !text.contains(['e', 'E']) => {
                            converted(value, Type::Decimal, &arena).unwrap_or(value)
                        }
                        (Value::String(_), Type::Date) => converted(value, Type::Date, &arena).unwrap_or(value),
                        _ => value,
                    });
                insert(&typed.collect::<Vec<_>>())
            })
        });
        copied.map(Some)
    }
}
