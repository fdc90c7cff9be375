//! Spells rows as a delimited or fixed-width file holds them.

use std::sync::LazyLock;

use crate::connect::{CodePage, Prepared};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::Column;
use crate::plan::{Field, FileTarget};
use crate::settings::{FileFormat, Layout, LineEnding, Service};
use crate::value::date_format::DateFormat;
use crate::value::number::{write_decimal, write_double, write_general, write_integer};
use crate::value::processor::accelerated;
use crate::value::{PortType, Type, Value, short};

#[derive(Clone, Debug)]
pub struct TargetColumn {
    pub name: String,
    pub ty: PortType,
    pub field: Field,
}

struct Stored {
    /// Its index among the target's ports.
    port: usize,
    name: String,
    scale: u32,
    width: usize,
    date: Option<DateFormat>,
}

enum Quoting {
    Never,
    /// Every string, as PowerCenter does.
    Always(u8),
    /// As RFC 4180 does. An empty string is quoted, which tells it from NULL.
    AsNeeded,
}

pub struct RowLayout {
    columns: Vec<Stored>,
    layout: Layout,
    code_page: CodePage,
    code_page_name: String,
    delimiter: String,
    line_end: String,
    quoting: Quoting,
    quotes_all: bool,
    escape: Option<char>,
    /// Thousand and decimal, unless they are none and a point.
    separators: Option<(Option<char>, char)>,
    null: Option<char>,
    repeat_null: bool,
}

/// The scale of a column whose numbers keep all their digits.
const UNROUNDED: u32 = u32::MAX;

type Spelled = std::result::Result<(), String>;

static PLAIN_DATE: LazyLock<DateFormat> =
    LazyLock::new(|| DateFormat::compile("MM/DD/YYYY HH24:MI:SS.NS").expect("a valid format"));

/// Appends a value as reject files and logs show it.
pub fn write_plain(out: &mut Vec<u8>, value: &Value<'_>, scale: u32) {
    write_value(out, value, scale, Some(&PLAIN_DATE));
}

#[inline(always)]
fn write_value(out: &mut Vec<u8>, value: &Value<'_>, scale: u32, format: Option<&DateFormat>) {
    match *value {
        Value::Null => {}
        Value::Integer(_) | Value::Double(_) | Value::Decimal(_) if scale == UNROUNDED => write_unrounded(out, value),
        Value::Integer(n) => write_integer(out, n, scale),
        Value::Double(n) => write_double(out, n, scale),
        Value::Decimal(n) => write_decimal(out, n, scale),
        Value::String(text) => short::append(out, text.as_bytes()),
        Value::Date(date) => format.unwrap_or_else(|| &PLAIN_DATE).write(out, date),
        Value::Binary(bytes) => bytes.iter().for_each(|byte| out.extend_from_slice(format!("{byte:02X}").as_bytes())),
    }
}

fn write_unrounded(out: &mut Vec<u8>, value: &Value<'_>) {
    match *value {
        Value::Integer(n) => write_integer(out, n, 0),
        Value::Double(n) => write_general(out, n),
        Value::Decimal(n) => write_decimal(out, n, n.scale()),
        _ => {}
    }
}

#[inline(always)]
fn push(out: &mut Vec<u8>, text: &str) {
    match text.as_bytes() {
        [byte] => out.push(*byte),
        &[first, second] => out.extend_from_slice(&[first, second]),
        bytes => out.extend_from_slice(bytes),
    }
}

fn as_text(bytes: &[u8]) -> &str {
    simdutf8::basic::from_utf8(bytes).expect("values are spelled in UTF-8")
}

impl RowLayout {
    pub fn new(target: &FileTarget, columns: &[TargetColumn], service: &Service) -> Result<Self> {
        Self::of_format(&target.format, target.table_as_csv, columns, service)
    }

    pub fn of_format(format: &FileFormat, as_csv: bool, columns: &[TargetColumn], service: &Service) -> Result<Self> {
        let stored = |(port, column): (usize, &TargetColumn)| {
            let own = column.field.datetime_format.as_deref();
            let date = (column.ty.datatype == Type::Date).then(|| super::date_format(own, format)).transpose()?;
            Ok(Stored {
                port,
                name: column.name.clone(),
                scale: if column.field.unrounded { UNROUNDED } else { column.ty.scale },
                width: column.field.width,
                date,
            })
        };
        let columns = columns.iter().enumerate().filter(|(_, column)| !column.field.is_file_name);
        let code_page = super::code_page(format, service)?;
        if format.layout == Layout::Delimited && format.line_ending == Some(LineEnding::None) {
            return Err(Diagnostic::new("bad-file-format", "the rows of a delimited file need a line end"));
        }
        let separators = (format.thousand_separator, format.decimal_separator);
        Ok(Self {
            columns: columns.map(stored).collect::<Result<_>>()?,
            layout: format.layout,
            null: super::null_character(format, &code_page),
            code_page,
            code_page_name: format.code_page.clone(),
            delimiter: format.delimiters.chars().take(if format.delimiters_as_and { usize::MAX } else { 1 }).collect(),
            line_end: super::line_end(format, service),
            quoting: match format.quote.and_then(|quote| u8::try_from(quote).ok()).filter(u8::is_ascii) {
                _ if as_csv => Quoting::AsNeeded,
                Some(quote) => Quoting::Always(quote),
                None => Quoting::Never,
            },
            quotes_all: false,
            escape: format.escape,
            separators: (separators != (None, '.')).then_some(separators),
            repeat_null: format.repeat_null_character,
        })
    }

    /// A number or a date that holds the delimiter is quoted too.
    pub fn all_quoted(self) -> Self {
        Self { quotes_all: true, ..self }
    }

    /// The header row of column names, with a `mark` in front.
    pub fn names(&self, mark: bool) -> std::result::Result<Vec<u8>, String> {
        let mut out = Vec::new();
        for (number, column) in self.columns.iter().enumerate() {
            let marked = mark && number == 0 && !matches!(self.quoting, Quoting::AsNeeded);
            let name = format!("{}{}", if marked { "#" } else { "" }, column.name);
            match self.layout {
                Layout::Fixed => {
                    let name: String = name.chars().take(column.width).collect();
                    self.fit(&name, column, false, &mut out)?;
                }
                Layout::Delimited if number == 0 => self.encode(&name, &mut out)?,
                Layout::Delimited => self.encode(&format!("{}{name}", self.delimiter), &mut out)?,
            }
        }
        self.encode(&self.line_end, &mut out).map(|()| out)
    }

    pub fn prepare(&self, rows: &[u32], columns: &[Column<'_>]) -> Prepared {
        let cells: Vec<(&Stored, Column<'_>)> =
            self.columns.iter().map(|stored| (stored, columns[stored.port])).collect();
        if self.layout == Layout::Fixed {
            let mut scratch = Vec::new();
            return Prepared::each_row(rows, |_, row, out| self.fixed(&cells, row, &mut scratch, out));
        }
        let text = self.delimited(&cells, rows);
        if matches!(self.code_page, CodePage::Utf8) || self.code_page.extends_ascii() && text.bytes.is_ascii() {
            return text;
        }
        Prepared::each_row(rows, |number, _, out| self.encode(as_text(text.bytes_of(number..number + 1)), out))
    }

    fn encode(&self, text: &str, out: &mut Vec<u8>) -> Spelled {
        let lacking = |character| format!("the code page {} has no character {character:?}", self.code_page_name);
        self.code_page.encode(text, out).map_err(lacking)
    }

    /// A few rows at a time, and those a column at a time: each loop has one type, and no value waits for the last.
    fn delimited(&self, cells: &[(&Stored, Column<'_>)], rows: &[u32]) -> Prepared {
        const TILE: usize = 64;
        let mut lines: Vec<_> = rows.iter().take(TILE).map(|_| Vec::with_capacity(64 + 16 * cells.len())).collect();
        let (mut bytes, mut ends) = (Vec::new(), Vec::with_capacity(rows.len()));
        for tile in rows.chunks(TILE) {
            for &(stored, column) in cells {
                Tile { layout: self, stored, column, rows: tile, lines: &mut lines }.spell();
            }
            if ends.is_empty() {
                let first: usize = lines.iter().map(Vec::len).sum();
                bytes.reserve(((first + first / 8) * rows.len().div_ceil(TILE)).min(1 << 20));
            }
            for line in &mut lines[..tile.len()] {
                bytes.extend_from_slice(&line[..line.len().saturating_sub(self.delimiter.len())]);
                push(&mut bytes, &self.line_end);
                ends.push(bytes.len());
                line.clear();
            }
        }
        Prepared { rows: rows.to_vec(), bytes, ends, ..Prepared::default() }
    }

    /// Strings need neither quotes nor escapes.
    fn is_bare(&self) -> bool {
        matches!(self.quoting, Quoting::Never) && self.escape.is_none()
    }

    #[inline(never)]
    fn field(&self, value: &Value<'_>, column: &Stored, out: &mut Vec<u8>) {
        match value {
            Value::String(text) if !self.is_bare() => self.quoted(text, out),
            _ if !self.is_bare() && self.quotes_all && !value.is_null() => self.spell_quoted(value, column, out),
            _ => self.spell(value, column, out),
        }
    }

    #[inline(always)]
    fn spell(&self, value: &Value<'_>, column: &Stored, out: &mut Vec<u8>) {
        let start = out.len();
        write_value(out, value, column.scale, column.date.as_ref());
        if let (Some(separators), Value::Integer(_) | Value::Double(_) | Value::Decimal(_)) = (self.separators, value) {
            separate(out, start, separators);
        }
    }

    #[cold]
    fn spell_quoted(&self, value: &Value<'_>, column: &Stored, out: &mut Vec<u8>) {
        let mut text = Vec::new();
        self.spell(value, column, &mut text);
        self.quoted(as_text(&text), out);
    }

    #[inline(always)]
    fn quoted(&self, text: &str, out: &mut Vec<u8>) {
        let mark = if let Quoting::Always(mark) = self.quoting { mark } else { b'"' };
        let signs = [mark, b'\r', b'\n', self.delimiter.bytes().next().unwrap_or(mark)];
        let is_plain = text.as_bytes().chunks(short::WIDTH).all(|chunk| short::places(chunk, signs) == 0);
        let has_special = || !is_plain && (text.contains(['"', '\r', '\n']) || text.contains(&self.delimiter));
        let needs_quotes = || text.is_empty() || has_special();
        let (quote, escape) = match self.quoting {
            Quoting::Always(quote) => (Some(quote), self.escape),
            Quoting::AsNeeded => (needs_quotes().then_some(b'"'), Some('"')),
            Quoting::Never => (None, self.escape),
        };
        let escape = escape.filter(|_| !is_plain);
        quote.into_iter().for_each(|quote| out.push(quote));
        let special = quote.as_ref().map_or(self.delimiter.as_bytes(), std::slice::from_ref);
        let mut rest = text.as_bytes();
        while let Some((escape, at)) = escape.and_then(|escape| Some((escape, memchr::memmem::find(rest, special)?))) {
            out.extend_from_slice(&rest[..at]);
            push(out, escape.encode_utf8(&mut [0; 4]));
            out.extend_from_slice(special);
            rest = &rest[at + special.len()..];
        }
        short::append(out, rest);
        quote.into_iter().for_each(|quote| out.push(quote));
    }

    fn fixed(&self, cells: &[(&Stored, Column<'_>)], row: u32, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Spelled {
        let ascii = self.code_page.extends_ascii();
        for (stored, column) in cells {
            let (value, start) = (column.at(row), out.len());
            match (value, self.null) {
                (Value::Null, Some(null)) => {
                    let count = if self.repeat_null { stored.width } else { stored.width.min(1) };
                    (0..count).for_each(|_| push(out, null.encode_utf8(&mut [0; 4])));
                }
                _ => self.spell(value, stored, out),
            }
            let number = matches!(value, Value::Integer(_) | Value::Double(_) | Value::Decimal(_));
            let (length, end) = (out.len() - start, start + stored.width);
            let encoded = matches!(self.code_page, CodePage::Utf8) || ascii && out[start..].is_ascii();
            if !encoded || length > stored.width {
                scratch.clear();
                scratch.extend(out.drain(start..));
                self.fit(as_text(scratch), stored, number, out)?;
            } else if length < stored.width {
                out.resize(end, b' ');
                if number {
                    out.copy_within(start..start + length, end - length);
                    out[start..end - length].fill(b' ');
                }
            }
        }
        self.encode(&self.line_end, out)
    }

    /// Appends `text`, padded with blanks to the column's width in bytes.
    fn fit(&self, text: &str, column: &Stored, right: bool, out: &mut Vec<u8>) -> Spelled {
        let start = out.len();
        self.encode(text, out)?;
        let length = out.len() - start;
        if length > column.width {
            return Err(format!("column {} is {} bytes wide, too narrow for {text:?}", column.name, column.width));
        }
        const BLANKS: &str = "                                ";
        while out.len() < start + column.width {
            self.encode(&BLANKS[..BLANKS.len().min(start + column.width - out.len())], out)?;
        }
        out.truncate(start + column.width);
        if right {
            out[start..].rotate_left(length);
        }
        Ok(())
    }
}

/// One column of a few rows, each of which has a line of its own.
struct Tile<'t, 'a> {
    layout: &'t RowLayout,
    stored: &'t Stored,
    column: Column<'a>,
    rows: &'t [u32],
    lines: &'t mut [Vec<u8>],
}

impl Tile<'_, '_> {
    fn spell(self) {
        let (layout, scale) = (self.layout, self.stored.scale);
        let plain = layout.separators.is_none() && !layout.quotes_all && scale != UNROUNDED;
        // A column has one type, so after its first value the compiler needs no code for the others.
        macro_rules! each {
            ($variant:ident($held:ident), $out:ident => $write:expr) => {
                self.each(
                    #[inline(always)]
                    |value, $out| if let Value::$variant($held) = *value { Some($write) } else { None },
                )
            };
        }
        match (self.rows.iter().map(|&row| self.column.at(row)).find(|value| !value.is_null()), &self.stored.date) {
            (Some(Value::String(_)), _) if layout.is_bare() => {
                each!(String(text), out => short::append(out, text.as_bytes()))
            }
            (Some(Value::String(_)), _) => each!(String(text), out => layout.quoted(text, out)),
            (Some(Value::Integer(_)), _) if plain && scale == 0 => each!(Integer(n), out => write_integer(out, n, 0)),
            (Some(Value::Double(_)), _) if plain => each!(Double(n), out => write_double(out, n, scale)),
            (Some(Value::Decimal(_)), _) if plain => each!(Decimal(n), out => write_decimal(out, n, scale)),
            (Some(Value::Date(_)), Some(format)) if plain => each!(Date(date), out => format.write(out, date)),
            _ => self.each(|_, _| None),
        }
    }

    /// Appends each value and a delimiter. [`RowLayout::field`] takes the values that `usual` leaves.
    #[inline(never)]
    fn each(self, usual: impl Fn(&Value<'_>, &mut Vec<u8>) -> Option<()>) {
        let Self { layout, stored, column, rows, lines } = self;
        let delimiter = layout.delimiter.as_str();
        accelerated(
            #[inline(always)]
            move || {
                for (&row, out) in rows.iter().zip(lines) {
                    let value = column.at(row);
                    if usual(value, out).is_none() && !value.is_null() {
                        layout.field(value, stored, out);
                    }
                    push(out, delimiter);
                }
            },
        );
    }
}

/// Respells the number that starts at `start` with a file's own separators.
#[cold]
fn separate(out: &mut Vec<u8>, start: usize, (thousand, decimal): (Option<char>, char)) {
    let number = out.split_off(start);
    let whole = number.iter().position(|&byte| byte == b'.').unwrap_or(number.len());
    for (at, &byte) in number.iter().enumerate() {
        let mut buffer = [0; 4];
        push(out, if byte == b'.' { decimal } else { char::from(byte) }.encode_utf8(&mut buffer));
        if let Some(thousand) = thousand.filter(|_| byte != b'-' && at + 1 < whole && (whole - at - 1) % 3 == 0) {
            push(out, thousand.encode_utf8(&mut buffer));
        }
    }
}
