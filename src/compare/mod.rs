//! Reconciles two files, directories or tables, by key or as bags of rows.
//!
//! Both sides are sorted by a hash of what must match exactly, in shards that spill under one budget, and then merged.

mod cells;
mod header;
mod layout;
mod matching;
mod merge;
mod report;
mod sides;
mod tally;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use cells::Tolerance;
use layout::Layout;
pub use report::{Comparison, Directories};

use crate::connect::database::Binding;
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::store::Budget;
use crate::plan::TableDefinition;

pub enum Side {
    /// The parts of one delimited file, each with the header if there is one.
    Files(Vec<PathBuf>),
    Table(Box<Binding>, TableDefinition),
}

/// How one side's files are written.
#[derive(Clone)]
pub struct Format {
    /// `None` takes the one in the first line.
    pub delimiter: Option<String>,
    pub quote: Option<char>,
    pub encoding: String,
    pub skip_rows: usize,
}

impl Default for Format {
    fn default() -> Self {
        Self { delimiter: None, quote: Some('"'), encoding: "UTF-8".into(), skip_rows: 0 }
    }
}

/// A column is given by its name, in any case, or by its number from 1.
#[derive(Clone)]
pub struct Options {
    /// With none, the sides are bags of rows.
    pub keys: Vec<String>,
    pub ignored: Vec<String>,
    /// `None` compares numbers in files as text.
    pub tolerance: Option<Tolerance>,
    /// The columns that the tolerance applies to. `None` is all but the keys.
    pub numeric: Option<Vec<String>>,
    pub dates: Vec<String>,
    pub trim: bool,
    /// In a file, `""` is an empty string, which differs from NULL. Between two tables it always does.
    pub strict_nulls: bool,
    /// `None` decides from the first lines.
    pub header: Option<bool>,
    pub formats: [Format; 2],
    /// How many of each kind of difference to show.
    pub examples: usize,
    pub memory_limit: Option<u64>,
    pub spill_directory: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            ignored: Vec::new(),
            tolerance: None,
            numeric: None,
            dates: Vec::new(),
            trim: false,
            strict_nulls: false,
            header: None,
            formats: Default::default(),
            examples: 5,
            memory_limit: None,
            spill_directory: std::env::temp_dir(),
        }
    }
}

impl Options {
    fn named(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().chain(&self.ignored).chain(self.numeric.iter().flatten()).chain(&self.dates)
    }

    fn budget(&self) -> Arc<Budget> {
        Arc::new(Budget::new(self.memory_limit, self.spill_directory.clone()))
    }
}

/// Rows of the left that the right lacks are *missing*, and rows that only the right has are *extra*.
pub fn compare(sides: [&Side; 2], options: &Options) -> Result<Comparison> {
    reconcile(sides, options, &options.budget(), |layout| match layout.unknown.first() {
        Some(name) => Err(unknown_column(name, &format!("; the columns are {}", layout.names.join(", ")))),
        None => Ok(()),
    })
}

/// Two sides are never called the same on a guess about how they are written.
fn reconcile(
    sides: [&Side; 2],
    options: &Options,
    budget: &Arc<Budget>,
    mut check: impl FnMut(&Layout) -> Result<()>,
) -> Result<Comparison> {
    let opened = sides::open(sides, options)?;
    let (guess, [left, right]) = (header::guess(&opened, options), &opened);
    let named = if guess.is_doubtful { opened.each_ref().map(sides::Opened::is_table) } else { guess.named };
    let layout = Layout::new(&opened, named, options)?;
    check(&layout)?;
    let comparison = merge::run(&opened, &layout, options, budget)?;
    let doubt = |cause: String, remedy: &str| {
        let message = format!("{} and {} are the same only if {cause}", left.name, right.name);
        Err(Diagnostic::new("ambiguous-layout", message).remedy(remedy))
    };
    if guess.is_doubtful && !comparison.same {
        let Ok(layout) = Layout::new(&opened, guess.named, options) else { return Ok(comparison) };
        let other = merge::run(&opened, &layout, options, budget)?;
        return match layout.headers {
            _ if !other.same => Ok(if other.matched > comparison.matched { other } else { comparison }),
            [true, true] => {
                doubt("their first lines are headers, and they may be rows".into(), "give --header or --no-header")
            }
            [is_left, _] => doubt(
                format!(
                    "the first line of {} is a header, and it may be a row",
                    if is_left { &left.name } else { &right.name }
                ),
                &format!(
                    "give --no-header if it is a row, or else --skip-rows {} --skip-rows {}; --header is for two headers",
                    u8::from(is_left),
                    u8::from(!is_left)
                ),
            ),
        };
    }
    let is_delimited = options.header == Some(true)
        || options.named().next().is_some()
        || opened.iter().all(|it| header::above_typed(it).next().is_some());
    match left.guessed_delimiter.zip(right.guessed_delimiter) {
        Some((a, b)) if a != b && comparison.same && !is_delimited => doubt(
            format!("{a:?} and {b:?} are their delimiters, and those may be data"),
            "give --delimiter once for each file, or once for both if they have fixed widths; see also --header and --no-header",
        ),
        _ => Ok(comparison),
    }
}

/// Compares two CSV files with headers as bags. Numbers in `numeric` columns may differ by `relative`.
pub fn csv_files(left: &Path, right: &Path, numeric: &[String], relative: f64) -> Result<Comparison> {
    let format = Format { delimiter: Some(",".into()), ..Format::default() };
    let options = Options {
        tolerance: Some(Tolerance { absolute: 0.0, relative }),
        numeric: Some(numeric.to_vec()),
        header: Some(true),
        formats: [format.clone(), format],
        ..Options::default()
    };
    compare([&Side::Files(vec![left.into()]), &Side::Files(vec![right.into()])], &options)
}

fn unknown_column(name: &str, detail: &str) -> Diagnostic {
    Diagnostic::new("unknown-column", format!("the two sides have no column {name} in common{detail}"))
        .remedy("name a column or give its number; if the header is misread, see --header, --delimiter and --skip-rows")
}

/// The files under a directory, relative to it, without hidden ones and Hadoop's `_SUCCESS` marker.
pub fn files_under(directory: &Path) -> Result<BTreeSet<PathBuf>> {
    let (mut files, mut pending) = (BTreeSet::new(), vec![PathBuf::new()]);
    while let Some(relative) = pending.pop() {
        let failed = |error| Diagnostic::io("read", &directory.join(&relative), &error);
        for entry in std::fs::read_dir(directory.join(&relative)).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(b".") || name == "_SUCCESS" {
            } else if entry.path().is_dir() {
                pending.push(relative.join(name));
            } else {
                files.insert(relative.join(name));
            }
        }
    }
    Ok(files)
}

/// Compares the files of the same name. Each takes those of the options' columns that it has.
pub fn directories(directories: [&Path; 2], options: &Options) -> Result<Directories> {
    let [left, right] = [files_under(directories[0])?, files_under(directories[1])?];
    let only = |own: &BTreeSet<PathBuf>, other| own.difference(other).map(|it| it.display().to_string()).collect();
    let mut report =
        Directories { missing_files: only(&left, &right), extra_files: only(&right, &left), ..Directories::default() };
    let (budget, mut unused) = (options.budget(), options.named().collect::<Vec<_>>());
    for name in left.intersection(&right) {
        let [left, right] = directories.map(|directory| Side::Files(vec![directory.join(name)]));
        let compared = reconcile([&left, &right], options, &budget, |layout| {
            unused.retain(|name| layout.unknown.contains(name));
            Ok(())
        });
        match compared {
            Ok(comparison) => report.files.push(comparison),
            Err(problem) => report.unreadable.push(problem.to_string()),
        }
    }
    if let Some(name) = unused.first().filter(|_| !report.files.is_empty()) {
        return Err(unknown_column(name, " in any file"));
    }
    report.same = report.files.iter().all(|it| it.same)
        && [&report.missing_files, &report.extra_files, &report.unreadable].iter().all(|it| it.is_empty());
    Ok(report)
}
