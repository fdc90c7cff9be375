//! A file target's rows as CSV with a header, whatever its own layout, so that two engines' rows can be compared.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::layout::{RowLayout, TargetColumn};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::Column;
use crate::plan::FileTarget;
use crate::settings::{FileFormat, Service};

pub struct Kept {
    layout: RowLayout,
    path: PathBuf,
    file: BufWriter<File>,
}

impl Kept {
    /// `session` is the owner of the session's saved values.
    pub fn path(directory: &Path, session: &str, instance: &str) -> PathBuf {
        let safe = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        directory.join(format!("{}.{}.csv", safe(session), safe(instance)))
    }

    /// Numbers and dates are spelled as in the target's own file.
    pub fn create(path: PathBuf, target: &FileTarget, columns: &[TargetColumn]) -> Result<Self> {
        let FileFormat { datetime_format, thousand_separator, decimal_separator, .. } = target.format.clone();
        let format = FileFormat { datetime_format, thousand_separator, decimal_separator, ..FileFormat::default() };
        let target = FileTarget { format, table_as_csv: true, ..target.clone() };
        let file = File::create(&path).map_err(|error| Diagnostic::io("create", &path, &error))?;
        let mut kept = Self {
            layout: RowLayout::new(&target, columns, &Service::default())?.all_quoted(),
            path,
            file: BufWriter::new(file),
        };
        let names = columns
            .iter()
            .filter(|it| !it.field.is_file_name)
            .map(|it| format!("\"{}\"", it.name.replace('"', "\"\"")));
        kept.append((names.collect::<Vec<_>>().join(",") + "\n").as_bytes()).map(|()| kept)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file
            .write_all(bytes)
            .and_then(|()| self.file.flush())
            .map_err(|error| Diagnostic::io("write", &self.path, &error))
    }

    pub fn write(&mut self, rows: &[u32], columns: &[Column<'_>]) -> Result<()> {
        self.append(&self.layout.prepare(rows, columns).bytes)
    }
}
