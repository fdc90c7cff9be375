//! Spells rows as the file that a source would read them from.

use super::layout::RowLayout;
use super::mainframe::RecordLayout;
use super::{TargetColumn, code_page, line_end};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::Column;
use crate::plan::{Field, FileSource, Storage, Structure};
use crate::settings::{FileFormat, Layout, LineEnding, Service};
use crate::value::Value;

/// Gives a column's bytes, by its place and its layouts as text and in a mainframe record.
type Spell<'s> = dyn Fn(usize, &RowLayout, Option<&RecordLayout>) -> Vec<u8> + 's;

/// The lines that the source skips hold the column names. A row that the file cannot hold is left out.
pub fn source_bytes(
    source: &FileSource,
    columns: &[TargetColumn],
    rows: &[Vec<Value<'_>>],
    service: &Service,
) -> Result<Vec<u8>> {
    let (format, page) = (&source.format, code_page(&source.format, service)?);
    let unwritable = |why: String| Diagnostic::new("bad-file-format", format!("the header cannot be written: {why}"));
    let cells = |row: &'_ [Value<'_>], layout: &RowLayout| {
        layout.prepare(&[0], &row.iter().map(Column::constant).collect::<Vec<_>>()).bytes
    };
    let mut out = Vec::new();
    let skipped = format.skip_rows.min(1 << 16) as usize;
    if format.layout == Layout::Delimited {
        let layout = RowLayout::of_format(format, false, columns, service)?;
        out.extend(layout.names(false).map_err(unwritable)?.repeat(skipped));
        rows.iter().for_each(|row| out.extend(cells(row, &layout)));
        return Ok(out);
    }

    let encoded = |text: &str| {
        let mut bytes = Vec::new();
        page.encode(text, &mut bytes).map(|()| bytes).unwrap_or_default()
    };
    let stored = || columns.iter().enumerate().filter(|(_, it)| !it.field.is_file_name);
    let width = stored().map(|(_, it)| it.field.offset + it.field.width).max().unwrap_or(0);
    let blanks = |length: usize| encoded(" ").into_iter().cycle().take(length).collect::<Vec<_>>();
    let end = match [encoded("\r\n"), encoded("\n")].into_iter().find(|end| end.len() <= format.pad_bytes) {
        _ if format.line_sequential => encoded(&line_end(&FileFormat::default(), service)),
        end => [blanks(format.pad_bytes - end.as_ref().map_or(0, Vec::len)), end.unwrap_or_default()].concat(),
    };
    // Each field is spelled alone, since fields may have gaps between them, or lie over one another.
    let bare = FileFormat { line_ending: Some(LineEnding::None), ..format.clone() };
    let mut fields = Vec::new();
    for (at, column) in stored() {
        let storage = match column.field.storage {
            Storage::Zoned { leading_sign: true, .. } => Storage::Zoned { signed: false, leading_sign: false },
            storage => storage,
        };
        let alone = [TargetColumn { field: Field { offset: 0, storage, ..column.field.clone() }, ..column.clone() }];
        let record = (source.structure == Structure::Mainframe).then(|| RecordLayout::new(&bare, &alone, service));
        fields.push((at, &column.field, RowLayout::of_format(&bare, false, &alone, service)?, record.transpose()?));
    }
    let mut record = |spell: &Spell<'_>| {
        let mut line = blanks(width);
        for (at, field, text, record) in &fields {
            let bytes = spell(*at, text, record.as_ref());
            line[field.offset..][..field.width].iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
        }
        out.extend([line, end.clone()].concat());
    };
    (0..skipped).for_each(|_| record(&|_, text, _| text.names(false).unwrap_or_default()));
    for row in rows {
        record(&|at, text, record| match record {
            Some(_) if row[at].is_null() => Vec::new(),
            Some(record) => record.prepare(&[0], &[Column::constant(&row[at])]).bytes,
            None => cells(&row[at..=at], text),
        });
    }
    Ok(out)
}
