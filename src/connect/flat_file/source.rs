//! Reads a source's or a Lookup's files as one stream of rows.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::fields::{Fields, SourceColumn, Table};
use super::input::{Input, unclosed_quote, undecodable};
use super::opening::{self, Opening};
use super::record_opening::RecordOpening;
use super::records::{Records, table_format};
use super::scan::Index;
use crate::connect::{BATCH_BYTES, BATCH_ROWS, Block, CodePage, Reader, Rows, Supply, Texts};
use crate::diagnostic::Result;
use crate::expr::Context;
use crate::plan::{FileSource, Structure};
use crate::settings::{DataMovement, FileFormat, Layout, Settings};
use crate::state::Staging;
use crate::value::Date;

/// Unless the definition itself allows more.
const LONGEST_ROW: usize = 32 << 20;

pub struct FileReader {
    instance: String,
    fields: Arc<Fields>,
    /// The format of a fixed-width file, and whether it is a mainframe's.
    fixed: Option<(FileFormat, bool)>,
    code_page: CodePage,
    honour_mark: bool,
    block_size: Option<usize>,
    longest_row: usize,
    today: Date,
    staging: Arc<Staging>,
    cursor: Mutex<Cursor>,
}

struct Cursor {
    unopened: std::vec::IntoIter<Supply>,
    open: Option<Open>,
}

struct Open {
    input: Input,
    origin: Arc<Origin>,
    fresh: bool,
    block_size: usize,
}

/// What a block's decoding needs to know of its file.
struct Origin {
    name: String,
    partition: usize,
    code_page: CodePage,
    fields: Arc<Fields>,
    records: Option<Records>,
    warning: Option<String>,
}

/// A worker's part of reading a file.
#[derive(Default)]
pub struct Scratch {
    origin: Option<Arc<Origin>>,
    opens_file: bool,
    text: String,
    index: Index,
    /// Where the records of a fixed-width block lie, and their fields as text.
    records: Vec<Range<usize>>,
    cells: Vec<u8>,
}

/// Short rows come in larger numbers, or each batch's own costs would show.
fn block_size(row: usize) -> usize {
    (BATCH_BYTES / 3).clamp(row * BATCH_ROWS, row * BATCH_ROWS * 3).clamp(4096, 2 * BATCH_BYTES)
}

impl FileReader {
    pub fn new(
        instance: &str,
        files: Vec<Supply>,
        columns: Vec<SourceColumn>,
        source: &FileSource,
        settings: &Settings,
        staging: Arc<Staging>,
    ) -> Result<Self> {
        let declared: usize = columns.iter().map(|column| column.precision).sum();
        let (format, mainframe) = (&source.format, source.structure == Structure::Mainframe);
        let code_page = super::code_page(format, &settings.service)?;
        let fixed = (format.layout == Layout::Fixed).then(|| (format.clone(), mainframe));
        let format = match fixed {
            Some(_) => table_format(format, mainframe),
            None => FileFormat { delimiters: super::source_delimiters(format, &code_page), ..format.clone() },
        };
        Ok(Self {
            instance: instance.into(),
            fields: Arc::new(Fields::new(columns, format)?),
            fixed,
            code_page,
            honour_mark: settings.service.data_movement_mode == DataMovement::Unicode,
            block_size: settings.block_size,
            longest_row: declared.saturating_mul(4).clamp(LONGEST_ROW, 1 << 30),
            today: settings.clock(),
            staging,
            cursor: Mutex::new(Cursor { unopened: files.into_iter(), open: None }),
        })
    }

    fn open_fixed(&self, supply: Supply, format: &FileFormat, mainframe: bool) -> Result<Open> {
        // Three bytes of a packed number may look like a mark.
        let marked = self.honour_mark
            && !self.fields.stored().any(|it| it.field.storage.is_binary())
            && !self.code_page.is_ebcdic();
        let mut input = Input::open(&supply.name, supply.open(&self.staging)?, &self.code_page, marked, None)?;
        let (code_page, fields) = (input.code_page.clone(), self.fields.clone());
        let mut records = Records::new(&fields, format, code_page.clone(), mainframe)?;
        let opening = RecordOpening { file: &supply.name, head: input.peek(opening::BYTES)?, today: self.today };
        if records.textual && !mainframe {
            opening::refuse_unmarked_utf16(&supply.name, opening.head)?;
        }
        let warning = opening.check(&mut records, &fields, format.skip_rows)?;
        let (mut block, mut found, mut skip) = (Vec::new(), Vec::new(), format.skip_rows);
        while skip > 0 {
            records.next_block(&mut input, &mut block, &mut found, 1, self.longest_row)?;
            skip = if block.is_empty() { 0 } else { skip - 1 };
        }
        let block_size = self.block_size.unwrap_or(block_size(records.width));
        let origin = Origin {
            name: supply.name,
            partition: supply.partition,
            code_page,
            fields,
            records: Some(records),
            warning,
        };
        Ok(Open { input, origin: Arc::new(origin), fresh: true, block_size })
    }

    fn open(&self, supply: Supply) -> Result<Open> {
        if let Some((format, mainframe)) = &self.fixed {
            return self.open_fixed(supply, format, *mainframe);
        }
        let (stream, name, partition) = (supply.open(&self.staging)?, supply.name, supply.partition);
        let mut fields = self.fields.clone();
        let mut input = Input::open(&name, stream, &self.code_page, self.honour_mark, Some(&fields.dialect))?;
        let code_page = input.code_page.clone();

        let head = input.peek(opening::BYTES)?;
        opening::refuse_unmarked_utf16(&name, head)?;
        if fields.dialect.newline == b'\n' && !head.contains(&b'\n') && head.contains(&b'\r') {
            let format = FileFormat { row_delimiter: '\r', ..fields.format.clone() };
            fields = Arc::new(Fields::new(fields.columns.clone(), format)?);
        }
        let lines = memchr::memchr_iter(fields.dialect.newline, head).count() + 1;
        let block_size = self.block_size.unwrap_or(block_size(head.len() / lines));
        let mut buffer = String::new();
        let mut text = code_page.decode(head, &mut buffer).0.to_owned();
        if head.len() < opening::BYTES && !text.ends_with(fields.format.row_delimiter) {
            text.push(fields.format.row_delimiter);
        }
        let skip = Opening { file: &name, text: &text, today: self.today }.check(&fields)?;
        self.skip(&mut input, &fields, skip)?;
        Ok(Open {
            input,
            origin: Arc::new(Origin { name, partition, code_page, fields, records: None, warning: None }),
            fresh: true,
            block_size,
        })
    }

    fn skip(&self, input: &mut Input, fields: &Fields, mut lines: u64) -> Result<()> {
        let (mut block, mut index) = (Vec::new(), Index::default());
        while lines > 0 {
            input.next_block(&mut block, &fields.dialect, 1024, self.longest_row)?;
            fields.dialect.index(&block, &mut index);
            if let Some(first) = index.lines.get(lines as usize) {
                input.unread(&block[first.start as usize..]);
            }
            lines = if block.is_empty() { 0 } else { lines.saturating_sub(index.lines.len() as u64) };
        }
        Ok(())
    }

    fn next(&self, block: &mut Block) -> Result<bool> {
        let cursor = &mut *self.cursor.lock().unwrap();
        loop {
            if let Some(open) = &mut cursor.open {
                let (input, size, longest) = (&mut open.input, open.block_size, self.longest_row);
                match &open.origin.records {
                    Some(records) => {
                        records.next_block(input, &mut block.bytes, &mut block.file.records, size, longest)?
                    }
                    None => input.next_block(&mut block.bytes, &open.origin.fields.dialect, size, longest)?,
                }
                if !block.bytes.is_empty() {
                    block.file.origin = Some(open.origin.clone());
                    block.file.opens_file = std::mem::take(&mut open.fresh);
                    return Ok(true);
                }
            }
            cursor.open = cursor.unopened.next().map(|supply| self.open(supply)).transpose()?;
            if cursor.open.is_none() {
                return Ok(false);
            }
        }
    }
}

impl Reader for FileReader {
    fn fetch(&self, block: &mut Block) -> Result<bool> {
        self.next(block).map_err(|problem| problem.of_instance(&self.instance))
    }

    fn decode<'a>(&'a self, block: &'a mut Block, context: &Context<'a>) -> Rows<'a> {
        let Scratch { origin, opens_file, text, index, records: found, cells } = &mut block.file;
        let Origin { name, partition, code_page, fields, records, warning } =
            &**origin.as_ref().expect("a fetched block");
        let texts = |row| {
            Some(Texts { file: name, opens_file: *opens_file, warning: warning.as_deref(), partition: *partition, row })
        };
        if let Some(records) = records {
            if fields.stored().count() > 1 || !records.lined {
                found.retain(|record| !records.is_empty_line(&block.bytes[record.clone()]));
            }
            let (bytes, found, arena) = (&block.bytes[..], &found[..], context.arena);
            let row = move |row: u32| &*arena.alloc_str(&records.spelled(&bytes[found[row as usize].clone()]));
            let mut rows = records.read(fields, (bytes, found), (cells, index), name, context);
            // A field may cut a character in two, but a line cannot.
            let spoiled = |&row: &u32| !code_page.decode(&bytes[found[row as usize].clone()], text).1;
            if let Some(first) =
                rows.skipped.iter().map(|it| it.0).filter(|_| records.lined && records.textual).find(spoiled)
            {
                rows.skipped.retain(|(row, _)| *row < first);
                rows.cut.retain(|row| *row < first);
                (rows.len, rows.fatal) = (first as usize, Some(undecodable(name).of_instance(&self.instance)));
            }
            return Rows { texts: texts(Box::new(row)), ..rows };
        }
        let (text, whole) = code_page.decode(&block.bytes, text);
        fields.dialect.index(text.as_bytes(), index);
        let mut fatal = (!whole).then(|| undecodable(name));
        if let Some(line) = fields.stray_quote(Table { text, index, lines: &index.lines }, context) {
            index.lines.truncate(line);
            fatal = Some(unclosed_quote(name));
        }
        if fields.stored().count() > 1 {
            index.lines.retain(|line| !opening::is_blank(line, text));
        }
        let index = &*index;
        let row =
            move |row: u32| &text[index.lines[row as usize].start as usize..index.lines[row as usize].end as usize];
        let table = Table { text, index, lines: &index.lines };
        Rows {
            fatal: fatal.map(|problem| problem.of_instance(&self.instance)),
            ragged: fields.ragged(table, context),
            texts: texts(Box::new(row)),
            ..fields.read(table, name, context)
        }
    }
}
