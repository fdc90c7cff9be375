//! What a comparison found, as data and as text.

use std::fmt::{self, Display, Formatter};

use serde::{Serialize, Serializer};

/// A cell's text, or `None` for NULL.
type Cell = Option<String>;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub same: bool,
    pub left: Summary,
    pub right: Summary,
    /// Empty for bags.
    pub key: Vec<String>,
    pub matched: u64,
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
    pub missing_columns: Vec<String>,
    pub extra_columns: Vec<String>,
    pub columns: Vec<Change>,
    /// Where as many rows are missing as extra: the columns whose values differ between the two lots.
    pub unpaired_differ_in: Vec<String>,
    /// How a file may have been misread.
    pub hint: Option<String>,
    pub missing_examples: Vec<Example>,
    pub extra_examples: Vec<Example>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub rows: u64,
    pub header: bool,
    pub repeated_keys: u64,
}

/// The changed rows that differ in one column.
#[derive(Debug, Serialize)]
pub struct Change {
    pub column: String,
    pub rows: u64,
    pub examples: Vec<Example>,
}

#[derive(Debug, Serialize)]
pub struct Example {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub line: u64,
    /// The whole row, or the key of a changed one.
    #[serde(serialize_with = "as_map")]
    pub values: Vec<(String, Cell)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<Cell>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right: Option<Cell>,
}

#[derive(Debug, Default, Serialize)]
pub struct Directories {
    pub same: bool,
    pub missing_files: Vec<String>,
    pub extra_files: Vec<String>,
    pub unreadable: Vec<String>,
    pub files: Vec<Comparison>,
}

fn as_map<S: Serializer>(values: &[(String, Cell)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|(name, cell)| (name, cell)))
}

/// In quotes, so that blanks and control characters show.
fn quoted(cell: &Cell) -> String {
    cell.as_ref().map_or("NULL".into(), |text| format!("{text:?}"))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn list(f: &mut Formatter<'_>, title: &str, count: u64, examples: &[Example]) -> fmt::Result {
    if count > 0 {
        writeln!(f, "\n{title}: {}", counted(count, "row"))?;
    }
    for Example { file, line, values, left, right } in examples {
        let values: Vec<_> = values.iter().map(|(name, cell)| format!("{name}={}", quoted(cell))).collect();
        write!(f, "  {}{line}: {}", file.as_ref().map_or("line ".into(), |it| format!("{it}:")), values.join(" "))?;
        if let Some((left, right)) = left.as_ref().zip(right.as_ref()) {
            write!(f, ": {} -> {}", quoted(left), quoted(right))?;
        }
        writeln!(f)?;
    }
    match count - examples.len() as u64 {
        more if more > 0 && !examples.is_empty() => writeln!(f, "  and {more} more"),
        _ => Ok(()),
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { left, right, matched, missing, extra, changed, .. } = self;
        let [a, b] = [left, right].map(|side| {
            format!("{} ({}{})", side.name, counted(side.rows, "row"), if side.header { "" } else { ", no header" })
        });
        let how = if self.key.is_empty() { "as bags of rows".into() } else { format!("by {}", self.key.join(", ")) };
        writeln!(f, "{}: {a} and {b}, {how}", if self.same { "same" } else { "different" })?;
        if !self.same {
            writeln!(f, "{matched} matched, {changed} changed, {missing} missing, {extra} extra")?;
        }
        for (side, columns) in [(left, &self.missing_columns), (right, &self.extra_columns)] {
            if !columns.is_empty() {
                writeln!(f, "columns only in {}: {}", side.name, columns.join(", "))?;
            }
            if side.repeated_keys > 0 {
                writeln!(f, "{} has {} on several rows", side.name, counted(side.repeated_keys, "key"))?;
            }
        }
        if !self.unpaired_differ_in.is_empty() && self.key.is_empty() {
            writeln!(f, "the missing and the extra rows differ in: {}", self.unpaired_differ_in.join(", "))?;
        }
        self.hint.iter().try_for_each(|hint| writeln!(f, "hint: {hint}"))?;
        for change in &self.columns {
            list(f, &format!("changed in {}", change.column), change.rows, &change.examples)?;
        }
        list(f, &format!("missing, only in {}", left.name), *missing, &self.missing_examples)?;
        list(f, &format!("extra, only in {}", right.name), *extra, &self.extra_examples)
    }
}

impl Display for Directories {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.files.iter().try_for_each(|file| write!(f, "{file}{}", if file.same { "" } else { "\n" }))?;
        self.missing_files.iter().try_for_each(|name| writeln!(f, "missing file: {name}"))?;
        self.extra_files.iter().try_for_each(|name| writeln!(f, "extra file: {name}"))?;
        let same = self.files.iter().filter(|it| it.same).count();
        let total = self.files.len() + self.missing_files.len() + self.extra_files.len() + self.unreadable.len();
        writeln!(f, "{same} of {} the same", counted(total as u64, "file"))
    }
}
