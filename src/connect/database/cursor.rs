//! A query's result as a supply of batches.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::sync::Mutex;
use std::sync::mpsc;

use super::values::{converted, spelled};
use super::{Binding, Database, Receiver};
use crate::connect::{BATCH_BYTES, BATCH_ROWS, Block, Reader, Rows, record};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Column, Context, shortened};
use crate::plan::Query;
use crate::value::{Type, Value};

/// A query, with the name, the type and the precision of each of its node's ports.
#[derive(Clone)]
pub struct Wanted {
    pub query: Query,
    pub ports: Vec<(String, Type, usize)>,
    pub block_size: Option<usize>,
}

enum Supply {
    Spooled(BufReader<File>),
    /// An empty block ends it.
    Streamed(mpsc::Receiver<Result<Vec<u8>>>),
}

/// It has a column for each of [`Query::ports`].
pub struct Cursor {
    wanted: Wanted,
    supply: Mutex<Supply>,
}

/// Packs the wanted columns of a result into blocks of framed records.
struct Packer<'p> {
    wanted: &'p Wanted,
    positions: Vec<usize>,
    block: Vec<u8>,
    rows: usize,
    emit: &'p mut dyn FnMut(Vec<u8>) -> Result<()>,
}

fn io(error: std::io::Error) -> Diagnostic {
    Diagnostic::new("io", format!("cannot keep a query's result: {error}"))
}

impl Receiver for Packer<'_> {
    fn columns(&mut self, names: Vec<String>) -> Result<()> {
        self.positions = self.wanted.query.positions(&names, |port| &self.wanted.ports[port].0)?;
        Ok(())
    }

    fn row(&mut self, values: &[Value<'_>]) -> Result<()> {
        record::framed(&mut self.block, |out| self.positions.iter().for_each(|&at| record::encode(out, &values[at])));
        self.rows += 1;
        if self.rows < BATCH_ROWS && self.block.len() < self.wanted.block_size.unwrap_or(BATCH_BYTES) {
            return Ok(());
        }
        let next = Vec::with_capacity(self.block.len() + self.block.len() / 8);
        self.rows = 0;
        (self.emit)(std::mem::replace(&mut self.block, next))
    }
}

impl Wanted {
    fn pack(&self, database: &mut Database, emit: &mut dyn FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
        let mut packer = Packer { wanted: self, positions: Vec::new(), block: Vec::new(), rows: 0, emit };
        let ran =
            self.query.sql.iter().try_for_each(|sql| database.query(sql, self.query.connection.dialect, &mut packer));
        if packer.rows > 0 {
            (packer.emit)(packer.block)?;
        }
        ran.and_then(|()| emit(Vec::new()))
    }

    /// Reads the whole result into `file` now, so that it is a snapshot and holds no lock.
    pub fn spool(self, database: &mut Database, file: File) -> Result<Cursor> {
        let mut file = BufWriter::new(file);
        self.pack(database, &mut |block| {
            file.write_all(&block.len().to_le_bytes()).and_then(|()| file.write_all(&block)).map_err(io)
        })?;
        let mut file = file.into_inner().map_err(|error| io(error.into_error()))?;
        file.rewind().map_err(io)?;
        Ok(Cursor { wanted: self, supply: Mutex::new(Supply::Spooled(BufReader::new(file))) })
    }

    /// Reads on a connection of its own, a few blocks ahead.
    pub fn stream(self, binding: Binding) -> Cursor {
        let ((sender, blocks), wanted) = (mpsc::sync_channel(8), self.clone());
        std::thread::spawn(move || {
            let mut emit = |block| sender.send(Ok(block)).map_err(|_| super::failed("the session has ended"));
            if let Err(problem) =
                binding.open(false, Vec::new()).and_then(|mut database| wanted.pack(&mut database, &mut emit))
            {
                _ = sender.send(Err(problem));
            }
        });
        Cursor { wanted: self, supply: Mutex::new(Supply::Streamed(blocks)) }
    }
}

impl Reader for Cursor {
    fn fetch(&self, block: &mut Block) -> Result<bool> {
        match &mut *self.supply.lock().unwrap() {
            Supply::Streamed(blocks) => {
                block.bytes = blocks.recv().map_err(|_| super::failed("the query ended early"))??
            }
            Supply::Spooled(file) => {
                let mut length = 0usize.to_le_bytes();
                file.read_exact(&mut length).map_err(io)?;
                block.bytes.resize(usize::from_le_bytes(length), 0);
                file.read_exact(&mut block.bytes).map_err(io)?;
            }
        }
        Ok(!block.bytes.is_empty())
    }

    fn decode<'a>(&'a self, block: &'a mut Block, context: &Context<'a>) -> Rows<'a> {
        let records = super::records(&block.bytes);
        let mut rows = Rows { len: records.len(), ..Rows::default() };
        let ports: Vec<_> = self.wanted.query.ports.iter().map(|&port| &self.wanted.ports[port]).collect();
        let decoded = record::decode_cells(records.into_iter().enumerate(), rows.len, ports.len(), context.arena);
        for ((name, ty, precision), cells) in ports.into_iter().zip(decoded) {
            for (row, cell) in (0u32..).zip(cells.iter_mut()) {
                // Most cells are right as they are, or are whole numbers for a double.
                match (&*cell, ty) {
                    (Value::Null, _) | (Value::Double(_), Type::Double) => continue,
                    (Value::String(text), Type::String) if text.len() <= *precision => continue,
                    (&Value::Integer(n), Type::Double) => *cell = Value::Double(n as f64),
                    _ => match converted(*cell, *ty, context.arena) {
                        Some(value) => {
                            let cut = shortened(&value, *precision).filter(|_| *precision > 0);
                            rows.cut.extend(cut.map(|_| row));
                            *cell = cut.unwrap_or(value);
                        }
                        None => rows.skipped.push((row, format!("{name}: `{}` cannot be read as {ty}", spelled(cell)))),
                    },
                }
            }
            rows.columns.push(Column::new(cells));
        }
        rows.cut.sort_unstable();
        rows.skipped.sort_by_key(|it| it.0);
        rows.skipped.dedup_by_key(|it| it.0);
        rows
    }
}
