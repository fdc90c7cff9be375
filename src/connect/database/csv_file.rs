//! Reads one table's file: a header, and then rows of as many fields.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use csv::StringRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::diagnostic::{Diagnostic, Result};

const FORM: &str = "save it as CSV in UTF-8, with commas between fields and the column names alone on its first line";

/// A line that is put after the file. The csv crate lets a quote run to the end, and then it swallows this too.
const END: &str = "\n\u{FFFF}";

pub fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new("bad-table-file", format!("{}: {cause}", path.display()))
}

pub struct CsvFile<'p> {
    path: &'p Path,
    reader: csv::Reader<Box<dyn Read>>,
    /// None in an empty file.
    pub names: Vec<String>,
    pub row: StringRecord,
}

impl<'p> CsvFile<'p> {
    pub fn open(path: &'p Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file).chain(END.as_bytes());
        let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(Box::new(text) as _);
        let mut file = Self { path, reader, names: Vec::new(), row: StringRecord::new() };
        while file.read()? && file.filled() == 0 {}
        file.names = file.row.iter().take(file.filled()).map(|name| name.trim().to_owned()).collect();
        let other = file.names.iter().find_map(|name| name.chars().find(|it| [';', '\t', '|'].contains(it)));
        match other.filter(|_| file.names.len() == 1) {
            Some(delimiter) => Err(file.refuse(format!("its header is separated by {delimiter:?}, and not by commas"))),
            None if file.names.iter().any(|name| name.is_empty() || name.contains('\0')) => {
                Err(file.refuse("its first line is not a header with a name for each column".into()))
            }
            None => Ok(file),
        }
    }

    fn refuse(&self, cause: String) -> Diagnostic {
        unreadable(self.path, cause).remedy(FORM)
    }

    fn read(&mut self) -> Result<bool> {
        let more = self.reader.read_record(&mut self.row).map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { pos: Some(at), .. } => self.refuse(format!("line {} is not UTF-8", at.line())),
            _ => unreadable(self.path, error),
        })?;
        if self.row.as_slice().ends_with(END) {
            return Err(self.refuse(format!("line {} has a quote that never closes", self.line())));
        } else if self.row.as_slice() == &END[1..] {
            return self.read();
        }
        Ok(more)
    }

    /// The fields up to the last that is not blank. A spreadsheet pads its rows with more.
    fn filled(&self) -> usize {
        self.row.len() - self.row.iter().rev().take_while(|field| field.trim().is_empty()).count()
    }

    pub fn line(&self) -> u64 {
        self.row.position().map_or(0, csv::Position::line)
    }

    /// Moves `row` on, or gives `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        while self.read()? {
            let (fields, columns) = (self.row.len(), self.names.len());
            if fields == columns || fields > columns && self.filled() <= columns {
                return Ok(true);
            } else if fields > 1 || self.filled() > 0 {
                let line = self.line();
                return Err(self.refuse(format!("line {line} has {fields} field(s), and the header {columns}")));
            }
        }
        Ok(false)
    }
}
