//! The readers of files. The first eight bytes choose a definition, and the rest is the file, which must give the
//! same rows and the same failure however it is cut into blocks.

use std::sync::Arc;

use super::{shell, today};
use crate::connect::flat_file::{FileReader, SourceColumn};
use crate::connect::{Block, Reader, Supply};
use crate::diagnostic::Result;
use crate::expr::Context;
use crate::plan::{Field, FileName, FileSource, Input, Storage, Structure};
use crate::settings::{FileFormat, Layout, Parameters, Purpose, Settings};
use crate::state::Staging;
use crate::value::Type;

const TYPES: [Type; 6] = [Type::String, Type::Integer, Type::Double, Type::Date, Type::Decimal, Type::Binary];
const CODE_PAGES: [&str; 6] = ["UTF-8", "MS1252", "Latin1", "IBM037", "UTF-16LE", "MS932"];
const STORAGES: [Storage; 7] = [
    Storage::Text,
    Storage::Zoned { signed: true, leading_sign: false },
    Storage::Zoned { signed: true, leading_sign: true },
    Storage::Packed { signed: true },
    Storage::Binary { signed: true },
    Storage::Binary { signed: false },
    Storage::Float,
];

thread_local! {
    static ROOT: (Arc<Staging>, tempfile::TempDir) = {
        let root = tempfile::tempdir().expect("a temporary directory");
        (Arc::new(Staging::new(root.path()).expect("a staging area")), root)
    };
}

/// The eight bytes, as digits of whatever base each choice needs. `00000000` takes the first of each.
struct Choices(u64);

impl Choices {
    fn split(data: &[u8]) -> (Self, &[u8]) {
        let (head, file) = data.split_first_chunk().unwrap_or((b"00000000", data));
        (Self(u64::from_le_bytes(*head) ^ u64::from_le_bytes(*b"00000000")), file)
    }

    fn below(&mut self, count: usize) -> usize {
        let chosen = self.0 % count as u64;
        self.0 /= count as u64;
        chosen as usize
    }

    fn of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn switch(&mut self) -> bool {
        self.below(2) == 1
    }

    fn format(&mut self, layout: Layout) -> FileFormat {
        let (thousand_separator, decimal_separator) = self.of(&[(None, '.'), (Some(','), '.'), (Some('.'), ',')]);
        let common = FileFormat {
            layout,
            code_page: self.of(&CODE_PAGES).into(),
            skip_rows: self.of(&[0, 1, 3]),
            thousand_separator,
            decimal_separator,
            truncate_string_null: self.switch(),
            ..FileFormat::default()
        };
        match layout {
            Layout::Delimited => FileFormat {
                delimiters: self.of(&[",", ";|", "||", "~|~", "¦", "\t", " "]).into(),
                delimiters_as_and: self.switch(),
                consecutive_delimiters_as_one: self.switch(),
                row_delimiter: self.of(&['\n', '\r', '#']),
                quote: self.of(&[Some('"'), None, Some('\'')]),
                escape: self.of(&[None, Some('\\'), Some('"')]),
                keep_escape: self.switch(),
                ..common
            },
            Layout::Fixed => FileFormat {
                pad_bytes: self.of(&[1, 0, 2]),
                line_sequential: self.switch(),
                null_character: self.of(&[Some('*'), None, Some('€')]),
                repeat_null_character: self.switch(),
                strip_trailing_blanks: self.switch(),
                ..common
            },
        }
    }

    /// Each starts where the last ended, unless it redefines it.
    fn columns(&mut self, storages: &[Storage]) -> Vec<SourceColumn> {
        let (count, mut offset) = (self.of(&[4, 1, 2, 6]), 0);
        let column = |number: usize| {
            let storage = storages[(number + self.below(storages.len())) % storages.len()];
            let ty = match storage {
                Storage::Text => self.of(&[TYPES[number], Type::String]),
                _ => self.of(&[Type::Double, Type::Decimal, Type::Bigint]),
            };
            let width = if ty == Type::Date { 19 } else { self.of(&[4, 1, 8, 17]) };
            let field = Field { width, offset, storage, ..Field::default() };
            offset += if storages.len() > 1 && self.switch() { 0 } else { width };
            let scale = if storage == Storage::Text { 0 } else { self.of(&[0, 2, 30]) };
            SourceColumn { name: format!("C{number}"), ty, precision: 6, scale, field, checked: true, wanted: true }
        };
        (0..count).map(column).collect()
    }
}

pub fn delimited(data: &[u8]) {
    agree(data, Layout::Delimited, Structure::Flat, &STORAGES[..1]);
}

pub fn fixed_width(data: &[u8]) {
    agree(data, Layout::Fixed, Structure::Flat, &STORAGES[..1]);
}

pub fn cobol(data: &[u8]) {
    agree(data, Layout::Fixed, Structure::Mainframe, &STORAGES);
}

fn agree(data: &[u8], layout: Layout, structure: Structure, storages: &[Storage]) {
    let (mut choices, file) = Choices::split(data);
    let (small, format, columns) = (choices.of(&[1, 7, 70]), choices.format(layout), choices.columns(storages));
    ROOT.with(|(staging, root)| {
        let path = root.path().join("rows");
        std::fs::write(&path, file).expect("room for the file");
        let source = FileSource {
            file: FileName::default(),
            path: Some(path),
            remote: None,
            input: Input::File,
            partitions: Vec::new(),
            structure,
            format,
            fields: Vec::new(),
        };
        let [whole, cut] = [None, Some(small)].map(|block_size| {
            let mut rows = Vec::new();
            let settings = Settings { block_size, now: Some(today()), ..Settings::default() };
            let failure = read(&source, &columns, settings, staging, &mut rows).err();
            (rows, failure)
        });
        assert_eq!(whole, cut, "in blocks of {small}, with {:?}", source.format);
    });
}

/// Notes each row's text, with its values or why it is skipped.
fn read(
    source: &FileSource,
    columns: &[SourceColumn],
    settings: Settings,
    staging: &Arc<Staging>,
    noted: &mut Vec<String>,
) -> Result<()> {
    let shell = shell(settings, Parameters::default());
    let files = Supply::all(source, Purpose::Source, &shell, staging)?;
    let reader = FileReader::new("in", files, columns.to_vec(), source, &shell.settings, staging.clone())?;
    let mut block = Block::default();
    while reader.fetch(&mut block)? {
        let arena = bumpalo::Bump::new();
        let rows = reader.decode(&mut block, &Context { arena: &arena, now: today() });
        for row in 0..rows.len as u32 {
            let text = rows.texts.as_ref().map(|texts| (texts.row)(row));
            noted.push(match rows.skipped.iter().find(|(skipped, _)| *skipped == row) {
                Some((_, cause)) => format!("{text:?}: {cause}"),
                None => {
                    let values: Vec<_> = rows.columns.iter().map(|column| column.at(row)).collect();
                    format!("{text:?}: {values:?}, cut: {}", rows.cut.contains(&row))
                }
            });
        }
        rows.fatal.map_or(Ok(()), Err)?;
    }
    Ok(())
}
