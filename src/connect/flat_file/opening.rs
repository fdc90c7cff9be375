//! Reads a file's opening rows, to fail a file that contradicts its definition and to say what would read it.

use std::convert::identity;

use bumpalo::Bump;

use super::fields::{Fields, SourceColumn, Table};
use super::scan::{Index, Line};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::Context;
use crate::settings::FileFormat;
use crate::value::{Date, Type};

/// How much of a file is looked at. It is fixed, so that the verdict does not depend on the block size.
pub const BYTES: usize = 64 * 1024;
pub const ROWS: usize = 100;
/// The most lines that a title above the header is taken to have.
const TITLE: usize = 20;

const DELIMITERS: [(&str, &str); 5] = [(",", ","), (";", ";"), ("\t", "tab"), ("|", "|"), ("~", "~")];
/// Decimal and thousand, and the second as `--set` takes it.
const SEPARATORS: [(char, Option<char>, &str); 6] = [
    (',', None, "none"),
    ('.', None, "none"),
    (',', Some('.'), "."),
    ('.', Some(','), ","),
    (',', Some(' '), "space"),
    ('.', Some(' '), "space"),
];
/// How many of those that read all but the dates are tried with each spelling of a date.
const SHAPES: usize = 3;
const DAYS: [&str; 12] = [
    "MM/DD/YYYY",
    "DD/MM/YYYY",
    "YYYY-MM-DD",
    "YYYYMMDD",
    "DD-MON-YYYY",
    "DD-MON-RR",
    "MM/DD/RR",
    "DD/MM/RR",
    "MON DD, YYYY",
    "MONTH DD, YYYY",
    "DD MONTH YYYY",
    "MON DD YYYY",
];
const TIMES: [&str; 9] = [
    "",
    " HH24:MI:SS",
    " HH24:MI",
    " HH24:MI:SS.NS",
    " HH12:MI:SS AM",
    " HH12:MI AM",
    "\"T\"HH24:MI:SS",
    "\"T\"HH24:MI:SS\"Z\"",
    "HH24MISS",
];

pub struct Opening<'a> {
    pub file: &'a str,
    /// Ends with a line end.
    pub text: &'a str,
    pub today: Date,
}

/// Another format, and the settings that ask for it.
#[derive(Clone)]
struct Guess {
    format: FileFormat,
    settings: Vec<(&'static str, String)>,
}

impl Guess {
    fn with(&self, key: &'static str, value: impl ToString, change: impl FnOnce(&mut FileFormat)) -> Self {
        let mut guess = self.clone();
        change(&mut guess.format);
        if guess.format != self.format {
            guess.settings.push((key, value.to_string()));
        }
        guess
    }
}

/// How a format fares on the opening rows.
struct Trial {
    rows: usize,
    misread: usize,
    cause: Option<String>,
}

impl Opening<'_> {
    /// The number of lines to skip.
    pub fn check(&self, fields: &Fields) -> Result<u64> {
        let skip = self.lines_to_skip(fields)?;
        let declared = Guess { format: FileFormat { skip_rows: skip, ..fields.format.clone() }, settings: Vec::new() };
        let swapped = day_and_month_swapped(fields);
        // Nine rows in ten must be misread, so a sound tenth settles it.
        if swapped.is_none() && self.trial(fields, skip, |rows| rows / 10 + 1).misread == 0 {
            return Ok(skip);
        }
        let trial = self.trial(fields, skip, identity);
        let Some(cause) = &trial.cause else { return Ok(skip) };
        let problem = format!("{} of its first {} rows do not fit its definition ({cause})", trial.misread, trial.rows);
        if let Some(other) = swapped.and_then(|format| Fields::new(fields.columns.clone(), format).ok())
            && is_swapped(trial.rows, trial.misread, self.trial(&other, skip, identity).misread)
        {
            return Err(self.contradiction(&problem, &[("datetime-format", other.format.datetime_format)]));
        }
        let reads = |guess: &Guess| self.reads(&fields.columns, guess);
        let Some(better) = (trial.misread * 10 >= trial.rows * 9).then(|| self.better(fields, &declared)).flatten()
        else {
            return Ok(skip);
        };
        let mut diagnostic = self.contradiction(&problem, &better.settings);
        let day_first =
            |format: &mut FileFormat| format.datetime_format = format.datetime_format.replace("MM/DD", "DD/MM");
        let swapped = better.with("datetime-format", "", day_first);
        if better.format.datetime_format != declared.format.datetime_format
            && swapped.format != better.format
            && reads(&swapped)
        {
            diagnostic.remedy = diagnostic.remedy.map(|remedy| remedy + ", or with DD/MM if the day comes first");
        }
        Err(diagnostic)
    }

    fn reads(&self, columns: &[SourceColumn], guess: &Guess) -> bool {
        let fields = Fields::new(columns.to_vec(), guess.format.clone());
        let trial = fields.map(|fields| self.trial(&fields, guess.format.skip_rows, identity));
        trial.is_ok_and(|trial| trial.rows > 0 && trial.misread * 5 <= trial.rows)
    }

    /// The format with the fewest changes that reads the file. A spreadsheet may have changed several things at once.
    fn better(&self, fields: &Fields, declared: &Guess) -> Option<Guess> {
        let undated = |column: &SourceColumn| SourceColumn {
            checked: column.checked && column.ty != Type::Date,
            ..column.clone()
        };
        let undated: Vec<_> = fields.columns.iter().map(undated).collect();
        let reads = |guess: &Guess| self.reads(&fields.columns, guess);
        let shapes: Vec<_> = shapes(declared).into_iter().filter(|it| self.reads(&undated, it)).take(SHAPES).collect();
        let dated = shapes.iter().find_map(|shape| {
            let dated =
                |format: String| shape.with("datetime-format", &format, |own| own.datetime_format.clone_from(&format));
            [shape.clone()].into_iter().chain(date_formats().map(dated)).find(reads)
        });
        let skips = (1..=TITLE as u64).map(|more| declared.format.skip_rows.saturating_add(more));
        let titled = skips.map(|skip| declared.with("skip-rows", skip, |format| format.skip_rows = skip)).find(reads);
        dated.into_iter().chain(titled).min_by_key(|guess| guess.settings.len())
    }

    fn contradiction(&self, problem: &str, settings: &[(&str, String)]) -> Diagnostic {
        let flags: Vec<String> =
            settings.iter().map(|(key, value)| format!("--set 'INSTANCE.{key}={value}'")).collect();
        Diagnostic::new("file-contradicts-definition", format!("{}: {problem}", self.file))
            .remedy(format!("it reads with {}", flags.join(" ")))
    }

    fn with_table<T>(&self, fields: &Fields, read: impl for<'a> FnOnce(Table<'_, 'a>, &Context<'a>) -> T) -> T {
        let (arena, mut index) = (Bump::new(), Index::default());
        fields.dialect.index(self.text.as_bytes(), &mut index);
        read(Table { text: self.text, index: &index, lines: &index.lines }, &Context { arena: &arena, now: self.today })
    }

    /// Fails where the column names come after the skipped lines, unless only empty lines pushed them there.
    fn lines_to_skip(&self, fields: &Fields) -> Result<u64> {
        let skip = fields.format.skip_rows;
        if skip == 0 {
            return Ok(0);
        }
        let letters = |name: &str| name.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
        let names: Vec<String> = fields.stored().map(|column| letters(&column.name)).collect();
        self.with_table(fields, |table, context| {
            let is_header = |line: &Line| {
                let same =
                    |(name, number): &(&String, u32)| letters(fields.field(table, line, *number, context)) == **name;
                !line.is_empty() && names.iter().zip(0..).filter(same).count() * 2 > names.len()
            };
            let header = table.lines.iter().take(TITLE).position(is_header);
            let Some(header) = header.filter(|&header| header as u64 >= skip) else {
                return Ok(skip);
            };
            let through = header as u64 + 1;
            if (table.lines[..header].iter().filter(|line| !is_blank(line, self.text)).count() as u64) < skip {
                return Ok(through);
            }
            let problem = format!("the column names are on line {through}, but only {skip} line(s) are skipped");
            Err(self.contradiction(&problem, &[("skip-rows", through.to_string())]))
        })
    }

    /// `share` says how many of the opening rows to try.
    fn trial(&self, fields: &Fields, skip: u64, share: fn(usize) -> usize) -> Trial {
        self.with_table(fields, |table, context| {
            let data = table.lines.iter().skip(skip as usize).filter(|line| !is_blank(line, self.text));
            let mut lines: Vec<Line> = data.take(ROWS).copied().collect();
            lines.truncate(share(lines.len()));
            let mut causes: Vec<Option<String>> = vec![None; lines.len()];
            for (row, cause) in fields.read(Table { lines: &lines, ..table }, "", context).skipped {
                causes[row as usize] = Some(cause);
            }
            let columns = fields.stored().count();
            for (line, cause) in lines.iter().zip(&mut causes).filter(|(line, _)| (line.fields as usize) < columns) {
                *cause = Some(format!("a row has {} of {columns} fields", line.fields));
            }
            Trial {
                rows: lines.len(),
                misread: causes.iter().flatten().count(),
                cause: causes.into_iter().flatten().next(),
            }
        })
    }
}

pub fn date_formats() -> impl Iterator<Item = String> {
    DAYS.iter().flat_map(|day| TIMES.map(|time| format!("{day}{time}")))
}

/// The format with day and month the other way round, where a column's dates could be taken either way.
pub fn day_and_month_swapped(fields: &Fields) -> Option<FileFormat> {
    fields.columns.iter().find(|it| it.checked && it.ty == Type::Date && it.field.datetime_format.is_none())?;
    let declared = fields.format.datetime_format.to_uppercase();
    let (first, between, second) = (declared.get(..2)?, declared.get(2..3)?, declared.get(3..5)?);
    let datetime_format = format!("{second}{between}{first}{}", &declared[5..]);
    matches!((first, second), ("MM", "DD") | ("DD", "MM"))
        .then(|| FileFormat { datetime_format, ..fields.format.clone() })
}

/// Only the days past the 12th fail in such a file. The other rows are misread too, and would load.
pub fn is_swapped(rows: usize, misread: usize, misread_if_swapped: usize) -> bool {
    misread >= 2 && misread * 3 >= rows && misread_if_swapped * 5 <= misread
}

/// Such a file decodes in most code pages, and each of its rows would be skipped for its NUL bytes.
pub fn refuse_unmarked_utf16(file: &str, head: &[u8]) -> Result<()> {
    let pairs = head.first_chunk::<16>().map_or(&[][..], |start| start.as_chunks::<2>().0);
    let has_nul_at = |at: usize| !pairs.is_empty() && pairs.iter().all(|pair| pair[at] == 0 && pair[1 - at] != 0);
    let Some(order) = [(1, "LE"), (0, "BE")].into_iter().find_map(|(at, order)| has_nul_at(at).then_some(order)) else {
        return Ok(());
    };
    Err(Diagnostic::new("undecodable", format!("{file} is in UTF-16 with no byte-order mark"))
        .remedy(format!("name its code page with --set INSTANCE.encoding=UTF-16{order}")))
}

/// A line of nothing but blanks, with no delimiter.
#[inline]
pub fn is_blank(line: &Line, text: &str) -> bool {
    line.fields == 1 && text.as_bytes()[line.start as usize..line.end as usize].trim_ascii().is_empty()
}

/// Delimiters, quotes and numbers as people save them, those with the fewest changes first.
fn shapes(declared: &Guess) -> Vec<Guess> {
    let mut shapes = Vec::new();
    let delimited =
        DELIMITERS.map(|(delimiter, name)| declared.with("delimiter", name, |f| f.delimiters = delimiter.into()));
    for shape in [declared].into_iter().chain(delimited.iter().filter(|it| it.format != declared.format)) {
        for shape in [shape.clone(), shape.with("quote", "double", |format| format.quote = Some('"'))] {
            shapes.push(shape.clone());
            shapes.extend(SEPARATORS.map(|(decimal, thousand, name)| {
                let shape = shape.with("decimal-separator", decimal, |format| format.decimal_separator = decimal);
                shape.with("thousand-separator", name, |format| format.thousand_separator = thousand)
            }));
        }
    }
    shapes.sort_by_key(|guess| guess.settings.len());
    let mut seen = std::collections::HashSet::new();
    shapes.retain(|guess| seen.insert(guess.settings.clone()));
    shapes
}
