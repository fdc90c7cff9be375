//! Applies a statement to many rows: by array binds, or on PostgreSQL by one statement over arrays.

use std::num::NonZeroUsize;

use odbc_api::buffers::{BufferDesc, TextRowSet};
use odbc_api::handles::{AsStatementRef, SqlResult, Statement};
use odbc_api::parameter::VarCharSlice;
use odbc_api::sys::{SQLMoreResults, SQLRowCount, SQLSetStmtAttr, SqlReturn, StatementAttribute};
use odbc_api::{BindParamDesc, Cursor, DataType, Error};

use super::{BLOCK_BYTES, Odbc, data_type, parameter, state, unnumbered};
use crate::connect::database::values::spell;
use crate::connect::database::writer::{Change, Shape};
use crate::connect::database::{Applied, Driver, by_halves, decode, failed, unnest};
use crate::diagnostic::Result;
use crate::sql::Dialect;
use crate::value::{Value, number};

type Attempt<T> = std::result::Result<T, Error>;

/// How many rows' keys one query looks for.
const PROBED: usize = 64;

/// Counts the rows of a result by the number in their one column, which starts at 1.
fn tally(cursor: Option<impl Cursor>, counts: &mut [u64]) -> Attempt<()> {
    let Some(cursor) = cursor else { return Ok(()) };
    let mut blocks = cursor.bind_buffer(TextRowSet::from_max_str_lens(counts.len().min(2048), [23])?)?;
    while let Some(block) = blocks.fetch()? {
        let numbers = (0..block.num_rows()).filter_map(|row| number::read_integer(block.at(0, row)?));
        numbers.for_each(|number| counts[number as usize - 1] += 1);
    }
    Ok(())
}

/// Oracle's drivers give some refusals of a row no class of their own.
fn is_refusal(error: &Error) -> bool {
    ["22", "23", "44", "P0"].iter().any(|class| state(error).starts_with(class))
        || ["ORA-01400", "ORA-01407", "ORA-01438", "ORA-12899"].iter().any(|code| error.to_string().contains(code))
}

impl Odbc {
    /// How to set a savepoint, and to return to it.
    fn savepoint(&self) -> Option<[&'static str; 2]> {
        match self.product {
            Dialect::Oracle | Dialect::Postgres => Some(["SAVEPOINT attempt", "ROLLBACK TO SAVEPOINT attempt"]),
            Dialect::Db2 => Some(["SAVEPOINT attempt ON ROLLBACK RETAIN CURSORS", "ROLLBACK TO SAVEPOINT attempt"]),
            Dialect::SqlServer => Some(["SAVE TRANSACTION attempt", "ROLLBACK TRANSACTION attempt"]),
            Dialect::Teradata | Dialect::Standard => None,
        }
    }

    /// Runs the statement once, with an array for each parameter. Gives the rows affected in all, or `None` if part
    /// of the array failed.
    fn by_array(&self, change: &Change, rows: &[&[u8]]) -> Attempt<Option<u64>> {
        let (sql, order) = unnumbered(&change.sql);
        if order.is_empty() {
            let mut statement = self.connection.preallocate()?;
            statement.execute(&sql, ())?;
            return Ok(Some(statement.row_count()?.unwrap_or(0) as u64));
        }
        let (mut text, mut cells, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            decode(row, &mut values);
            for value in order.iter().map(|&number| &values[change.ports[number]]) {
                let start = text.len();
                spell(&mut text, value);
                cells.push((!value.is_null()).then_some(start..text.len()));
            }
        }
        let describe = |(at, &number): (usize, &usize)| {
            let lengths = cells.iter().skip(at).step_by(order.len()).flatten().map(|cell| cell.len());
            let longest = lengths.max().unwrap_or(0).max(1);
            let data_type = data_type(change.types[number], longest);
            BindParamDesc { buffer_desc: BufferDesc::Text { max_str_len: longest }, data_type }
        };
        // A driver may report an array's failed rows as a mere warning.
        let mut statuses = vec![0u16; rows.len()];
        let mut prepared = self.connection.prepare(&sql)?;
        let (handle, attribute) = (prepared.as_stmt_ref().as_sys(), StatementAttribute::ParamStatusPtr);
        // SAFETY: `statuses` has an element for each row of the array, and outlives the statement.
        if unsafe { SQLSetStmtAttr(handle, attribute, statuses.as_mut_ptr().cast(), 0) } == SqlReturn::ERROR
            && rows.len() > 1
        {
            return Ok(None);
        }
        let mut array = prepared.column_inserter(rows.len(), order.iter().enumerate().map(describe))?;
        array.set_num_rows(rows.len());
        for column in 0..order.len() {
            let mut buffer = array.column_mut(column).as_text().expect("described as text");
            let own = cells.iter().skip(column).step_by(order.len()).enumerate();
            own.for_each(|(row, cell)| buffer.set_cell(row, cell.clone().map(|cell| &text[cell])));
        }
        array.execute()?;
        // Some drivers give one count, and others a result for each row, whose error shows only when it is reached.
        let (mut affected, mut more) = (0, SqlReturn::SUCCESS);
        while matches!(more, SqlReturn::SUCCESS | SqlReturn::SUCCESS_WITH_INFO) {
            let mut count = 0;
            // SAFETY: the statement is alive, and so are the arrays that are bound to it.
            more = unsafe { (SQLRowCount(handle, &raw mut count), SQLMoreResults(handle)).1 };
            affected += count.max(0) as u64;
        }
        drop(array);
        if more != SqlReturn::NO_DATA {
            SqlResult::<()>::Error { function: "SQLMoreResults" }.into_result(&prepared.as_stmt_ref())?;
        }
        // SQL_PARAM_SUCCESS and SQL_PARAM_SUCCESS_WITH_INFO.
        Ok((rows.len() == 1 || statuses.iter().all(|status| matches!(status, 0 | 6))).then_some(affected))
    }

    /// How many of the table's rows have each row's key, which an array's one count does not tell.
    fn matches(&self, change: &Change, set: usize, rows: &[&[u8]]) -> Attempt<Vec<u64>> {
        let condition = change.columns[set..].join(" = ? AND ") + " = ?";
        let (mut counts, mut values, mut query) = (vec![0; rows.len()], Vec::new(), None);
        for (rows, counts) in rows.chunks(PROBED).zip(counts.chunks_mut(PROBED)) {
            let mut keys = Vec::new();
            for row in rows {
                decode(row, &mut values);
                keys.extend(change.ports[set..].iter().map(|&port| parameter(&values[port])));
            }
            let query = match &mut query {
                Some(query) if rows.len() == PROBED => query,
                other => {
                    let select = |number| format!("SELECT {number} AS n FROM {} WHERE {condition}", change.table);
                    let sql = (1..=rows.len()).map(select).collect::<Vec<_>>().join(" UNION ALL ");
                    other.insert(self.connection.prepare(&sql)?)
                }
            };
            tally(query.execute(&keys[..])?, counts)?;
        }
        Ok(counts)
    }

    /// The typed parameters of [`unnest::statement`], or none if a column cannot take one.
    fn array_parameters(&mut self, change: &Change) -> Result<Vec<String>> {
        if !self.unnests || change.shape == Shape::Override {
            return Ok(Vec::new());
        } else if !self.array_types.contains_key(&change.sql) {
            let query = "SELECT CAST(typnamespace AS regnamespace) || '.' || quote_ident(typname) \
                FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = to_regclass(?1) \
                AND attname = (parse_ident(?2))[1] AND typarray <> 0";
            let mut arrays = Vec::new();
            for column in &change.columns {
                self.query(query, &[Value::String(&change.table), Value::String(column)], &mut |row: &[Value<
                    '_,
                >]| {
                    arrays.extend(if let [Value::String(ty)] = row {
                        Some(format!("CAST(? AS {ty}[])"))
                    } else {
                        None
                    });
                    Ok(())
                })?;
            }
            arrays.truncate(if arrays.len() == change.columns.len() { arrays.len() } else { 0 });
            self.array_types.insert(change.sql.clone(), arrays);
        }
        Ok(self.array_types[&change.sql].clone())
    }

    /// Unless `change.counted`, the first row stands for all in the count of affected rows.
    fn attempt(&self, change: &Change, arrays: &[String], rows: &[&[u8]]) -> Attempt<Option<Vec<u64>>> {
        let mut counts = vec![u64::from(change.shape == Shape::Insert); rows.len()];
        if !arrays.is_empty() && rows.len() > 1 {
            let texts = unnest::arrays(change, rows);
            let typed = |text| odbc_api::parameter::WithDataType {
                value: VarCharSlice::new(text),
                data_type: DataType::Varchar { length: NonZeroUsize::new(text.len()) },
            };
            let parameters: Vec<_> = texts.iter().map(|text| typed(text)).collect();
            let mut statement = self.connection.preallocate()?;
            if let Some(mut cursor) = statement.execute(&unnest::statement(change, arrays), &parameters[..])? {
                let mut handle = cursor.as_stmt_ref();
                match handle.row_count().into_result(&handle)? {
                    // The result is described but no cursor is open, and to close it would be an error.
                    0 => std::mem::forget(cursor),
                    _ => tally(Some(cursor), &mut counts)?,
                }
            }
            return Ok(Some(counts));
        }
        Ok(match change.shape {
            Shape::Insert => self.by_array(change, rows)?.map(|_| counts),
            Shape::Update(set) if change.counted && rows.len() > 1 => {
                let counts = self.matches(change, set, rows)?;
                let found: Vec<_> = rows.iter().zip(&counts).filter(|it| *it.1 > 0).map(|it| *it.0).collect();
                (found.is_empty() || self.by_array(change, &found)?.is_some()).then_some(counts)
            }
            _ => self.by_array(change, rows)?.map(|affected| (counts[0] = affected, counts).1),
        })
    }

    fn attempt_or_undo(
        &mut self,
        change: &Change,
        arrays: &[String],
        rows: &[&[u8]],
    ) -> Result<std::result::Result<Vec<u64>, String>> {
        // Without a savepoint, an array can be undone only as the start of a transaction.
        if self.in_transaction && self.savepoint().is_none() && rows.len() > 1 {
            return Ok(Err(String::new()));
        }
        let is_first = !std::mem::replace(&mut self.in_transaction, true);
        let savepoint = self.savepoint().filter(|_| !is_first);
        if is_first {
            self.connection.set_autocommit(false).map_err(failed)?;
        }
        savepoint.map_or(Ok(()), |[set, _]| self.run(set))?;
        let outcome = match self.attempt(change, arrays, rows) {
            Ok(affected) => affected.ok_or_else(String::new),
            Err(error) if is_refusal(&error) => {
                Err(error.to_string().rsplit("Message: ").next().unwrap_or_default().into())
            }
            Err(error) => return Err(failed(error)),
        };
        match savepoint {
            None if outcome.is_err() && is_first => self.end(false)?,
            Some([_, undo]) if outcome.is_err() => self.run(undo)?,
            _ => {}
        }
        if savepoint.is_some() && self.product == Dialect::Postgres {
            self.run("RELEASE SAVEPOINT attempt")?;
        }
        Ok(outcome)
    }

    pub(super) fn write(&mut self, change: &Change, rows: &[&[u8]]) -> Result<Vec<Applied>> {
        let arrays = if rows.len() > 1 { self.array_parameters(change)? } else { Vec::new() };
        let longest = rows.iter().map(|row| row.len()).max().unwrap_or(1);
        let together = if change.ports.is_empty() { 1 } else { (BLOCK_BYTES / longest.max(1)).max(1) };
        let applied =
            rows.chunks(together).map(|rows| by_halves(rows, &mut |rows| self.attempt_or_undo(change, &arrays, rows)));
        Ok(applied.collect::<Result<Vec<_>>>()?.concat())
    }
}
