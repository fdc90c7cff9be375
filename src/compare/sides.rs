//! Reads the rows of a file or a table.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::cells::{EMPTY_STRING, END};
use super::layout::Layout;
use super::merge::{Dealt, Shards};
use super::{Format, Options, Side};
use crate::connect::CodePage;
use crate::connect::database::{Binding, spell};
use crate::connect::flat_file::{Dialect, Index, Input, Line, undecodable};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::TableDefinition;
use crate::settings::FileFormat;
use crate::sql::Kind;
use crate::value::Value;

const BLOCK: usize = 256 * 1024;
const LONGEST_ROW: usize = 64 << 20;
const DELIMITERS: [&str; 4] = [",", "|", "\t", ";"];
/// The rows that show what a file's columns hold.
const ROWS_SEEN: usize = 50;

pub struct Opened<'s> {
    pub name: String,
    /// A table's columns, or the fields of a file's first line.
    pub first: Vec<(String, Kind)>,
    /// A few of the rows after a file's first line.
    pub next: Vec<Vec<String>>,
    pub guessed_delimiter: Option<&'static str>,
    origin: Origin<'s>,
}

enum Origin<'s> {
    Files(Delimited<'s>),
    Table(&'s Binding, &'s TableDefinition),
}

struct Delimited<'s> {
    parts: &'s [PathBuf],
    format: &'s Format,
    delimiter: String,
    dialect: Dialect,
}

/// Whole rows, and the place of the first.
struct Block {
    text: Vec<u8>,
    place: u64,
    line_ends: usize,
    /// The delimiter that the file announces.
    announced: Option<char>,
}

/// Excel's `sep=;`.
fn announcement(line: &[u8]) -> Option<char> {
    let line = str::from_utf8(line).ok()?.trim_end_matches(['\r', '\n']).trim_matches('"');
    line.strip_prefix("sep=").or(line.strip_prefix("SEP="))?.parse().ok()
}

fn with_own_remedy(problem: Diagnostic) -> Diagnostic {
    match problem.code {
        "undecodable" | "unsupported-code-page" => problem.remedy("name its code page, as in --encoding MS1252"),
        "unclosed-quote" => problem.remedy("mend the row, or read quotes as data with --quote none"),
        "bad-file-format" => problem.remedy("check --delimiter and --quote"),
        _ => problem,
    }
}

impl<'s> Delimited<'s> {
    fn new(parts: &'s [PathBuf], format: &'s Format, delimiter: &str) -> Result<Self> {
        let dialect = Dialect::new(&FileFormat {
            delimiters: delimiter.into(),
            delimiters_as_and: true,
            quote: format.quote,
            ..FileFormat::default()
        })?;
        Ok(Self { parts, format, delimiter: delimiter.into(), dialect })
    }

    /// A part as blocks of UTF-8, past the skipped lines and the empty ones after them.
    fn blocks(&self, path: &Path, mut place: u64, size: usize) -> Result<impl Iterator<Item = Result<Block>>> {
        let name = path.display().to_string();
        let file = std::fs::File::open(path).map_err(|error| Diagnostic::io("read", path, &error))?;
        let declared = CodePage::named(&self.format.encoding)?;
        let mut input = Input::open(&name, Box::new(file), &declared, true, Some(&self.dialect))?;
        let (mut to_skip, mut started) = (self.format.skip_rows, false);
        let (mut announced, top) = (None, place);
        let mut next = move || loop {
            let (mut text, mut decoded) = (Vec::with_capacity(size), String::new());
            input.next_block(&mut text, &self.dialect, size, LONGEST_ROW)?;
            if text.is_empty() {
                return Ok(None);
            } else if !input.code_page.decode(&text, &mut decoded).1 {
                return Err(undecodable(&name));
            } else if !decoded.is_empty() {
                text = decoded.into_bytes();
            }
            let mut skipped = 0;
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                if let Some(delimiter) = (place == top && !started).then(|| announcement(line)).flatten() {
                    (announced, skipped, place) = (Some(delimiter), line.len(), place + 1);
                    continue;
                }
                started |= to_skip == 0 && !matches!(line, b"\n" | b"\r\n");
                if started {
                    break;
                }
                (skipped, to_skip, place) = (skipped + line.len(), to_skip.saturating_sub(1), place + 1);
            }
            text.drain(..skipped);
            if started {
                let line_ends = memchr::memchr_iter(b'\n', &text).count();
                place += line_ends as u64;
                return Ok(Some(Block { text, place: place - line_ends as u64, line_ends, announced }));
            }
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// A field without its quotes. One with text after its closing quote stays as it is.
    #[inline]
    fn field<'t>(&self, text: &'t [u8], index: &Index, line: &Line, number: usize) -> Cow<'t, [u8]> {
        let at = line.first as usize + number;
        let start = if number == 0 { line.start as usize } else { index.ends[at - 1] as usize + self.delimiter.len() };
        match &text[start..index.ends[at] as usize] {
            [open, close] if Some(*open) == self.dialect.quote && open == close => Cow::Borrowed(&[EMPTY_STRING]),
            [open, inner @ .., close] if Some(*open) == self.dialect.quote && open == close => {
                if !index.irregular || !inner.contains(open) {
                    return inner.into();
                }
                let mut doubled = false;
                let kept = inner.iter().filter(|byte| {
                    doubled = *byte == open && !doubled;
                    *byte != open || doubled
                });
                kept.copied().collect()
            }
            bare => bare.into(),
        }
    }

    fn first_lines(&self, path: &Path) -> Result<Vec<Vec<String>>> {
        let Some(block) = self.blocks(path, 0, 4096)?.next().transpose()? else { return Ok(Vec::new()) };
        let mut index = Index::default();
        self.dialect.index(&block.text, &mut index);
        let Some(line) = index.lines.first() else { return Ok(Vec::new()) };
        if memchr::memchr(b'\r', &block.text[..line.end as usize]).is_some() && index.lines.len() == 1 {
            let problem = Diagnostic::new("bad-table-file", format!("{} ends its lines with CR", path.display()));
            return Err(problem.remedy("save it with LF or CRLF line ends"));
        }
        let name =
            |line, number| super::cells::shown(&self.field(&block.text, &index, line, number)).unwrap_or_default();
        let lines = index.lines.iter().take(1 + ROWS_SEEN);
        Ok(lines.map(|line| (0..line.fields as usize).map(|number| name(line, number)).collect()).collect())
    }

    /// The first line, and a few after it.
    fn first(&self) -> Result<(Vec<String>, Vec<Vec<String>>)> {
        let mut parts = self.parts.iter().map(|part| self.first_lines(part));
        let mut lines = parts.find(|it| !it.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()))?.into_iter();
        Ok((lines.next().unwrap_or_default(), lines.collect()))
    }

    fn deal(&self, block: &Block, has_header: bool, side: usize, layout: &Layout) -> Dealt {
        let (mut index, mut dealt, mut row) = (Index::default(), Dealt::new(block.text.len()), Vec::new());
        self.dialect.index(&block.text, &mut index);
        let width = layout.widths[side];
        let as_it_is = layout.is_plain(side) && self.dialect.regular(&index) == Some((1, None));
        let mut place = block.place;
        for (number, line) in index.lines.iter().enumerate() {
            let text = &block.text[line.start as usize..line.end as usize];
            row.clear();
            row.extend_from_slice(&place.to_le_bytes());
            place += 1;
            if block.line_ends != index.lines.len() {
                place += memchr::memchr_iter(b'\n', text).count() as u64;
            }
            if number == 0 && has_header || line.is_empty() && width != 1 {
                continue;
            }
            let fields = line.fields as usize;
            if as_it_is && fields == width {
                let delimiter = self.delimiter.as_bytes()[0];
                row.extend(text.iter().map(|&byte| if byte == delimiter { END } else { byte }));
                row.push(END);
            } else {
                let field = |number| self.field(&block.text, &index, line, number);
                for (column, &number) in layout.positions[side].iter().enumerate() {
                    layout.write(column, &if number < fields { field(number) } else { Cow::default() }, &mut row);
                }
                // Surplus fields are one last cell, so that a difference in them shows.
                let filled = (width..fields).rfind(|&number| !field(number).is_empty());
                for number in width..filled.map_or(0, |last| last + 1) {
                    row.extend((number > width).then_some(b','));
                    row.extend(field(number).iter().filter(|&&byte| byte != EMPTY_STRING));
                }
            }
            dealt.push(&row, layout);
        }
        dealt
    }

    fn read(&self, side: usize, layout: &Layout, shards: &mut Shards) -> Result<()> {
        let (header, _) = self.first()?;
        for (part, path) in (0..).zip(self.parts) {
            let mut has_header = layout.headers[side];
            if has_header && part > 0 && self.first_lines(path)?.first().is_some_and(|it| *it != header) {
                let message = format!("{} has another header than the files before it", path.display());
                return Err(Diagnostic::new("bad-table-file", message).remedy("if they have none, give --no-header"));
            }
            let mut blocks = self.blocks(path, part << 40 | 1, BLOCK)?;
            loop {
                let round: Vec<Block> = blocks.by_ref().take(8).collect::<Result<_>>()?;
                if round.is_empty() {
                    break;
                }
                let deal = |(number, block)| self.deal(block, has_header && number == 0, side, layout);
                let dealt: Vec<Dealt> = round.par_iter().enumerate().map(deal).collect();
                dealt.into_iter().try_for_each(|dealt| shards.add(dealt))?;
                has_header = false;
            }
        }
        Ok(())
    }
}

/// The delimiter that splits both first lines most, or else each one's own.
fn delimiters(sides: [&Side; 2], options: &Options) -> [&'static str; 2] {
    let widths = [0, 1].map(|side| {
        let width = |delimiter| match sides[side] {
            Side::Files(parts) if options.formats[side].delimiter.is_none() => {
                Some(Delimited::new(parts, &options.formats[side], delimiter).ok()?.first().ok()?.0.len())
            }
            _ => None,
        };
        DELIMITERS.map(|delimiter| width(delimiter).unwrap_or(0))
    });
    [0, 1].map(|side| {
        let merit = |&at: &usize| (widths[0][at].min(widths[1][at]).max(1), widths[side][at]);
        let best = (0..DELIMITERS.len()).rev().max_by_key(merit).unwrap_or(0);
        DELIMITERS[best]
    })
}

pub fn open<'s>(sides: [&'s Side; 2], options: &'s Options) -> Result<[Opened<'s>; 2]> {
    let delimiters = delimiters(sides, options);
    let open = |side: usize| match sides[side] {
        Side::Files(parts) => {
            let format = &options.formats[side];
            let announced = || {
                let file = Delimited::new(parts, format, delimiters[side]).ok()?;
                file.blocks(parts.first()?, 0, 4096).ok()?.next()?.ok()?.announced.map(String::from)
            };
            let given = format.delimiter.clone().or_else(announced);
            let file = Delimited::new(parts, format, given.as_deref().unwrap_or(delimiters[side]))?;
            let (first, next) = file.first()?;
            let name = parts.first().and_then(|it| if parts.len() > 1 { it.parent() } else { Some(it) });
            Ok(Opened {
                name: name.map(|it| it.display().to_string()).unwrap_or_default(),
                first: first.into_iter().map(|name| (name, Kind::Unknown)).collect(),
                next,
                guessed_delimiter: given.is_none().then_some(delimiters[side]),
                origin: Origin::Files(file),
            })
        }
        Side::Table(binding, table) => {
            let (_, first) = binding.open(false, Vec::new())?.describe(table, false)?;
            if first.is_empty() {
                let message = format!("{} has no table {}", binding.name, table.spelled());
                return Err(Diagnostic::new("missing-table", message));
            }
            Ok(Opened {
                name: format!("{}#{}", binding.name, table.spelled()),
                first,
                next: Vec::new(),
                guessed_delimiter: None,
                origin: Origin::Table(binding, table),
            })
        }
    };
    Ok([open(0).map_err(with_own_remedy)?, open(1).map_err(with_own_remedy)?])
}

impl Opened<'_> {
    pub fn is_table(&self) -> bool {
        matches!(self.origin, Origin::Table(..))
    }

    /// A row's line, or its number in a table, and its file where there are several.
    pub fn locate(&self, place: u64) -> (u64, Option<String>) {
        let part = match &self.origin {
            Origin::Files(file) if file.parts.len() > 1 => file.parts.get((place >> 40) as usize),
            _ => None,
        };
        (place & ((1 << 40) - 1), part.map(|it| it.display().to_string()))
    }

    pub fn read(&self, side: usize, layout: &Layout, shards: &mut Shards) -> Result<()> {
        let (binding, table) = match &self.origin {
            Origin::Files(file) => return file.read(side, layout, shards).map_err(with_own_remedy),
            Origin::Table(binding, table) => (binding, table),
        };
        let (mut dealt, mut row, mut cell) = (Dealt::new(BLOCK), Vec::new(), Vec::new());
        let (mut count, mut held) = (0_u64, 0);
        binding.open(false, Vec::new())?.read_table(table, &mut |values: &[Value<'_>]| {
            count += 1;
            row.clear();
            row.extend_from_slice(&count.to_le_bytes());
            for (column, &number) in layout.positions[side].iter().enumerate() {
                cell.clear();
                match values.get(number).unwrap_or(&Value::Null) {
                    Value::String("") | Value::Binary([]) => cell.push(EMPTY_STRING),
                    value => spell(&mut cell, value),
                }
                layout.write(column, &cell, &mut row);
            }
            dealt.push(&row, layout);
            held += row.len();
            if held < BLOCK {
                return Ok(());
            }
            held = 0;
            shards.add(std::mem::replace(&mut dealt, Dealt::new(BLOCK)))
        })?;
        shards.add(dealt)
    }
}
