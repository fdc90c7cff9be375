//! Turns the fields of indexed text into typed columns.

use std::cmp::Ordering;

use bumpalo::collections::String as ArenaString;

use super::scan::{Dialect, Index, Line};
use crate::connect::Rows;
use crate::diagnostic::Result;
use crate::expr::{Column, Context, shortened};
use crate::plan::Field;
use crate::settings::FileFormat;
use crate::value::date_format::DateFormat;
use crate::value::number::{plain, read_decimal, read_double, read_integer};
use crate::value::processor::accelerated;
use crate::value::{Type, Value};

#[derive(Clone, Debug)]
pub struct SourceColumn {
    pub name: String,
    pub ty: Type,
    pub precision: usize,
    pub scale: u32,
    pub field: Field,
    /// It is linked onward, so a value that cannot be read skips its row.
    pub checked: bool,
    /// Something reads its values.
    pub wanted: bool,
}

/// A definition's columns, and how one format spells them.
pub struct Fields {
    pub columns: Vec<SourceColumn>,
    pub format: FileFormat,
    pub dialect: Dialect,
    dates: Vec<Option<DateFormat>>,
}

/// Indexed text.
#[derive(Clone, Copy)]
pub struct Table<'t, 'a> {
    pub text: &'a str,
    pub index: &'t Index,
    pub lines: &'t [Line],
}

impl Fields {
    pub fn new(columns: Vec<SourceColumn>, format: FileFormat) -> Result<Self> {
        let date = |column: &SourceColumn| {
            (column.ty == Type::Date).then(|| super::date_format(column.field.datetime_format.as_deref(), &format))
        };
        let dates = columns.iter().map(|column| date(column).transpose()).collect::<Result<_>>()?;
        Ok(Self { dialect: Dialect::new(&format)?, dates, columns, format })
    }

    /// The columns that the file holds.
    pub fn stored(&self) -> impl Iterator<Item = &SourceColumn> {
        self.columns.iter().filter(|column| !column.field.is_file_name)
    }

    /// A field without its quotes; empty if the line has too few.
    #[inline(always)]
    pub fn field<'a>(&self, table: Table<'_, 'a>, line: &Line, number: u32, context: &Context<'a>) -> &'a str {
        self.field_and_loss(table, line, number, context).0
    }

    /// Also gives whether text after its closing quote is lost.
    #[inline(always)]
    fn field_and_loss<'a>(
        &self,
        table: Table<'_, 'a>,
        line: &Line,
        number: u32,
        context: &Context<'a>,
    ) -> (&'a str, bool) {
        if number >= line.fields {
            return ("", false);
        }
        let at = (line.first + number) as usize;
        let start = match number {
            0 => line.start as usize,
            _ => self.dialect.next_field(table.text.as_bytes(), table.index.ends[at - 1] as usize),
        };
        let field = &table.text[start..table.index.ends[at] as usize];
        let quoted = field.as_bytes().first().is_some_and(|&first| Some(first) == self.dialect.quote);
        if quoted || table.index.irregular {
            self.unquoted(field, quoted, table.index.irregular, context)
        } else {
            (field, false)
        }
    }

    /// The first line with a stray quote: one that runs over a line end, up to a quote that was meant to open a field.
    pub fn stray_quote<'a>(&self, table: Table<'_, 'a>, context: &Context<'a>) -> Option<usize> {
        let newline = self.dialect.newline;
        if !table.index.quoted || memchr::memchr_iter(newline, table.text.as_bytes()).count() == table.lines.len() {
            return None;
        }
        let runs_on = |(value, lost): (&str, bool)| lost && value.as_bytes().contains(&newline);
        table.lines.iter().position(|line| {
            table.text.as_bytes()[line.start as usize..line.end as usize].contains(&newline)
                && (0..line.fields).any(|number| runs_on(self.field_and_loss(table, line, number, context)))
        })
    }

    /// The rows that do not have the definition's number of fields. Empty ones may follow the last.
    pub fn ragged<'a>(&self, table: Table<'_, 'a>, context: &Context<'a>) -> Vec<(u32, Ordering)> {
        let wanted = self.stored().count() as u32;
        let is_ragged = |line: &Line| {
            line.fields < wanted
                || (wanted..line.fields).any(|number| !self.field(table, line, number, context).trim().is_empty())
        };
        let lines = table.lines.iter().zip(0..).filter(|(line, _)| line.fields != wanted && is_ragged(line));
        lines.map(|(line, row)| (row, line.fields.cmp(&wanted))).collect()
    }

    #[inline]
    fn unquoted<'a>(&self, field: &'a str, quoted: bool, irregular: bool, context: &Context<'a>) -> (&'a str, bool) {
        let closed = quoted && field.len() > 1 && field.as_bytes().last() == field.as_bytes().first();
        let inner = if closed { &field[1..field.len() - 1] } else { field };
        let special = |character: u8| [self.format.quote, self.format.escape].contains(&Some(character.into()));
        if quoted == closed && !(irregular && inner.bytes().any(special)) {
            return (inner, false);
        }
        let mut value = ArenaString::with_capacity_in(field.len(), context.arena);
        let lost = self.dialect.unquote(field, &mut value);
        (value.into_bump_str(), lost)
    }

    /// One column for each of the definition's; those that are not wanted are NULL.
    pub fn read<'a>(&self, table: Table<'_, 'a>, file: &'a str, context: &Context<'a>) -> Rows<'a> {
        let mut rows = Rows { len: table.lines.len(), ..Rows::default() };
        let has_nul = memchr::memchr(0, table.text.as_bytes()).is_some();
        let plain = self.format.thousand_separator.is_none() && self.format.decimal_separator == '.';
        let mut position = 0;
        for (column, date) in self.columns.iter().zip(&self.dates) {
            if column.field.is_file_name {
                let name = Value::String(file);
                rows.columns
                    .push(Column::constant(context.arena.alloc(shortened(&name, column.precision).unwrap_or(name))));
                continue;
            }
            let mut job = Job { fields: self, table, position, column, date: date.as_ref(), context, rows: &mut rows };
            position += 1;
            let ((least, most), precision, today) = (column.ty.range().into_inner(), column.precision, context.now);
            // Each closure writes its own variant, because a whole `Value` passed through memory stalls the loop.
            macro_rules! each {
                ($variant:ident, $field:ident => $read:expr) => {
                    job.run(
                        #[inline(always)]
                        move |$field, cell| $read.map(|held| *cell = Value::$variant(held)),
                    )
                };
            }
            let cells = match (column.ty, date) {
                _ if !column.checked => Column::NULL,
                (Type::String, _) if !column.wanted && !has_nul => Column::NULL,
                (Type::String, _) if !has_nul => {
                    each!(String, field => field.text().filter(|text| text.len() <= precision))
                }
                (_, Some(format)) => each!(Date, field => format.read(field.bytes(), today)),
                (Type::Double, _) if plain => each!(Double, field => plain::double(field.bytes())),
                (Type::Decimal, _) if plain => each!(Decimal, field => plain::decimal(field.bytes())),
                (ty, _) if plain && ty.is_integer() => {
                    each!(Integer, field => plain::integer(field.bytes()).filter(|n| (least..=most).contains(n)))
                }
                _ => job.run(|_, _| None),
            };
            rows.columns.push(cells);
        }
        // A row is skipped for its first bad field.
        rows.skipped.sort_by_key(|(row, _)| *row);
        rows.skipped.dedup_by_key(|(row, _)| *row);
        rows
    }

    /// A number without its thousand separators, and with a point.
    fn plain_number<'a>(&self, field: &str, context: &Context<'a>) -> &'a [u8] {
        let mut plain = ArenaString::with_capacity_in(field.len(), context.arena);
        let mut fraction = false;
        // One that no three digits follow is another country's decimal separator.
        let groups = self.format.thousand_separator.filter(|&separator| {
            let last = field.trim_ascii().rsplit(separator).next().unwrap_or_default();
            last.bytes().take_while(u8::is_ascii_digit).count() == 3
        });
        for character in field.chars() {
            if character == self.format.decimal_separator {
                fraction = true;
                plain.push('.');
            } else if fraction || Some(character) != groups {
                // A point that is neither separator must not pass for one.
                plain.push(if character == '.' { '?' } else { character });
            }
        }
        plain.into_bump_str().as_bytes()
    }
}

/// The reading of one column.
struct Job<'j, 'a> {
    fields: &'j Fields,
    table: Table<'j, 'a>,
    position: u32,
    column: &'j SourceColumn,
    date: Option<&'j DateFormat>,
    context: &'j Context<'a>,
    rows: &'j mut Rows<'a>,
}

/// A part of a text. Only a string need be checked to lie between characters.
#[derive(Clone, Copy)]
struct Span<'a>(&'a str, usize, usize);

impl<'a> Span<'a> {
    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        self.0.as_bytes().get(self.1..self.2).unwrap_or_default()
    }

    #[inline(always)]
    fn text(self) -> Option<&'a str> {
        self.0.get(self.1..self.2)
    }
}

impl<'a> Job<'_, 'a> {
    /// `usual` sets the cell of a field that needs no more than parsing. [`Job::any`] takes the others, in a second
    /// loop, since a call in the first would cost it its registers.
    #[inline(never)]
    fn run(&mut self, usual: impl Fn(Span<'a>, &mut Value<'a>) -> Option<()> + Copy) -> Column<'a> {
        let (fields, table, position, context) = (self.fields, self.table, self.position, self.context);
        let cells = context.arena.alloc_slice_fill_default(table.lines.len());
        let (text, ends, lines) = (table.text, table.index.ends.as_slice(), table.lines);
        let mut left = context.arena.alloc_slice_fill_iter(0..lines.len() as u32);
        if let Some((stride, quote)) = fields.dialect.regular(table.index) {
            let read = {
                #[inline(always)]
                move |line: &Line, cell: &mut Value<'a>| {
                    let at = (position < line.fields).then_some((line.first + position) as usize)?;
                    let start = if position == 0 { line.start as usize } else { *ends.get(at - 1)? as usize + stride };
                    let mut field = Span(text, start, *ends.get(at)? as usize);
                    if let Some(quote) = quote
                        && field.bytes().first() == Some(&quote)
                    {
                        field.bytes()[1..].last().filter(|&&last| last == quote)?;
                        field = Span(text, field.1 + 1, field.2 - 1);
                    }
                    if field.1 == field.2 { Some(()) } else { usual(field, cell) }
                }
            };
            let (cells, others) = (&mut *cells, &mut *left);
            let count = accelerated(
                #[inline(always)]
                move || {
                    let mut count = 0;
                    for (row, (cell, line)) in cells.iter_mut().zip(lines).enumerate() {
                        if read(line, cell).is_none() {
                            std::hint::cold_path();
                            (others[count], count) = (row as u32, count + 1);
                        }
                    }
                    count
                },
            );
            left = &mut left[..count];
        }
        for &row in &*left {
            let (field, lost) = fields.field_and_loss(table, &lines[row as usize], position, context);
            let cell = &mut cells[row as usize];
            self.rows.cut.extend((lost && self.column.wanted).then_some(row));
            if !field.is_empty() && usual(Span(field, 0, field.len()), cell).is_none() {
                self.any(field, row, cell);
            }
        }
        Column::new(cells)
    }

    #[inline(never)]
    fn any(&mut self, field: &'a str, row: u32, cell: &mut Value<'a>) {
        let (fields, column) = (self.fields, self.column);
        let number = || fields.plain_number(field, self.context);
        let text = || match memchr::memchr(0, field.as_bytes()) {
            Some(end) => fields.format.truncate_string_null.then(|| &field[..end]),
            None => Some(field),
        };
        let value = match (column.ty, self.date) {
            (Type::String | Type::Null, _) => text().map(Value::String),
            (Type::Binary, _) => Some(Value::Binary(field.as_bytes())),
            _ if field.trim_ascii().is_empty() => Some(Value::Null),
            (_, Some(format)) => format.read(field.as_bytes().trim_ascii(), self.context.now).map(Value::Date),
            (Type::Double, _) => read_double(number()).map(Value::Double),
            (Type::Decimal, _) => read_decimal(number()).map(Value::Decimal),
            (ty, _) => read_integer(number()).filter(|n| ty.range().contains(n)).map(Value::Integer),
        };
        let Some(value) = value else { return self.misread(field, row) };
        let shorter = shortened(&value, column.precision);
        self.rows.cut.extend((shorter.is_some() && column.wanted).then_some(row));
        *cell = shorter.unwrap_or(value);
    }

    #[cold]
    fn misread(&mut self, field: &str, row: u32) {
        let expected = match self.column.ty {
            Type::Date => {
                let own = self.column.field.datetime_format.as_ref();
                format!("a date in the format {}", own.unwrap_or(&self.fields.format.datetime_format))
            }
            ty if ty.is_integer() => "a number within the column's range".into(),
            ty if ty.is_number() => "a number".into(),
            _ => "text without a NUL byte".into(),
        };
        self.rows.skipped.push((row, format!("column {} holds {field:?}, which is not {expected}", self.column.name)));
    }
}
