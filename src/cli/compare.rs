//! `offcenter compare`: reconciles two files, directories or tables.

use std::num::NonZeroU8;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::Status;
use super::inputs::Root;
use super::output::{Output, message};
use crate::compare::{self, Format, Options, Side, Tolerance};
use crate::connect::database::Binding;
use crate::plan::TableDefinition;
use crate::settings::{decode_octal, parse_memory_limit, secrets};

#[derive(clap::Args)]
pub struct Arguments {
    /// A delimited file, a directory, or a table as URL#TABLE or CONNECTION#TABLE
    #[arg(value_name = "A")]
    left: String,
    /// What should hold the same rows
    #[arg(value_name = "B")]
    right: String,
    /// Pairs rows by this column, a name or a number [default: compare bags of rows]
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    key: Vec<String>,
    /// Leaves this column out
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Numbers may differ by this much; with 0, 1.50 is 1.5
    #[arg(long, value_name = "AMOUNT")]
    tolerance: Option<f64>,
    /// Numbers may differ by this fraction of the larger
    #[arg(long, value_name = "FRACTION")]
    relative_tolerance: Option<f64>,
    /// Compares only this column as numbers [default: with a tolerance, all but the keys]
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    numeric: Vec<String>,
    /// Compares this column as dates, however they are written
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    date: Vec<String>,
    /// Ignores blanks around values
    #[arg(long)]
    trim: bool,
    /// In a file, "" is an empty string and not NULL
    #[arg(long)]
    strict_nulls: bool,
    /// The first line of each file names its columns [default: if it looks so]
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first line is a row, and columns pair by position
    #[arg(long)]
    no_header: bool,
    /// For both files, or given twice for each [default: the first line's comma, bar, tab or semicolon]
    #[arg(long, value_name = "TEXT")]
    delimiter: Vec<String>,
    /// Likewise: double, single or none [default: double]
    #[arg(long, value_parser = ["double", "single", "none"], hide_possible_values = true)]
    quote: Vec<String>,
    /// Likewise [default: UTF-8]
    #[arg(long, value_name = "CODE_PAGE")]
    encoding: Vec<String>,
    /// Likewise: lines above the header or the first row
    #[arg(long, value_name = "N")]
    skip_rows: Vec<usize>,
    /// Likewise: the table, for a URL without one
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// How many examples of each difference to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    examples: usize,
    /// [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU8>,
    /// Past this, rows go to temporary files under the root [default: half the memory]
    #[arg(long, value_name = "512MiB", value_parser = parse_memory_limit)]
    memory_limit: Option<u64>,
    #[command(flatten)]
    root: Root,
    #[command(flatten)]
    output: Output,
}

/// An option that is given once for both sides, or once for each.
fn of_side<T: Clone>(values: &[T], side: usize) -> Option<T> {
    values.get(side).or(values.first()).cloned()
}

impl Arguments {
    fn format(&self, side: usize) -> Format {
        Format {
            delimiter: of_side(&self.delimiter, side).map(|it| match &*it {
                "tab" | "\\t" => "\t".into(),
                text => decode_octal(text),
            }),
            quote: match of_side(&self.quote, side).as_deref() {
                Some("none") => None,
                Some("single") => Some('\''),
                _ => Some('"'),
            },
            encoding: of_side(&self.encoding, side).unwrap_or(Format::default().encoding),
            skip_rows: of_side(&self.skip_rows, side).unwrap_or(0),
        }
    }

    fn side(&self, side: usize) -> anyhow::Result<Side> {
        let text = [&self.left, &self.right][side];
        let path = Path::new(text);
        if path.is_dir() {
            return Ok(Side::Files(compare::files_under(path)?.into_iter().map(|name| path.join(name)).collect()));
        }
        let is_url = ["sqlite:", "csv:", "postgres:", "postgresql:", "odbc:"].iter().any(|it| text.starts_with(it));
        if path.exists() || !is_url && !text.contains('#') {
            ensure!(!path.exists() || path.is_file(), "{text} is not a regular file; save its rows in one first");
            return Ok(Side::Files(vec![path.into()]));
        }
        let (connection, table) = match of_side(&self.table, side).filter(|_| is_url) {
            Some(table) => (text.as_str(), table),
            None => text.rsplit_once('#').map(|(a, b)| (a, b.into())).context("name a table: URL#TABLE, or --table")?,
        };
        let settings = Arc::new(self.root.settings()?);
        let binding = match is_url {
            true => {
                let url = super::run_options::anchored(secrets::from_environment(connection)?)?;
                Binding::new(&secrets::mask(connection), &url, &settings)?
            }
            false => Binding::of(connection, &settings)
                .map_err(|it| it.remedy("give a file that exists, a URL, or a connection of offcenter.toml"))?,
        };
        let (schema, name) = table.rsplit_once('.').map_or((None, &*table), |(a, b)| (Some(a.into()), b));
        Ok(Side::Table(binding.into(), TableDefinition { schema, name: name.into(), columns: Vec::new() }))
    }

    fn options(&self) -> anyhow::Result<Options> {
        let given =
            [self.delimiter.len(), self.quote.len(), self.encoding.len(), self.skip_rows.len(), self.table.len()];
        ensure!(given.iter().all(|count| *count <= 2), "an option for the two sides can be given at most twice");
        let [absolute, relative] = [self.tolerance, self.relative_tolerance].map(|it| it.unwrap_or(0.0));
        ensure!((0.0..f64::INFINITY).contains(&absolute), "--tolerance takes a number that is not negative");
        ensure!((0.0..1.0).contains(&relative), "--relative-tolerance takes a fraction from 0 to below 1");
        let settings = self.root.settings()?;
        super::run_options::use_threads(self.threads.map(|it| it.get().into()).or(settings.threads))?;
        Ok(Options {
            keys: self.key.clone(),
            ignored: self.ignore.clone(),
            tolerance: self.tolerance.or(self.relative_tolerance).map(|_| Tolerance { absolute, relative }),
            numeric: Some(self.numeric.clone()).filter(|it| !it.is_empty()),
            dates: self.date.clone(),
            trim: self.trim,
            strict_nulls: self.strict_nulls,
            header: (self.header || self.no_header).then_some(self.header),
            formats: [self.format(0), self.format(1)],
            examples: self.examples,
            memory_limit: self.memory_limit.or(settings.memory_limit),
            spill_directory: settings.root,
        })
    }
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let options = arguments.options()?;
    let paths = [&arguments.left, &arguments.right].map(Path::new);
    let same = if paths.iter().all(|path| path.is_dir()) {
        let report = compare::directories(paths, &options)?;
        arguments.output.report(&report, &report)?;
        report.unreadable.iter().for_each(|problem| message(format_args!("error: {problem}")));
        if !report.unreadable.is_empty() {
            return Ok(Status::Unreadable);
        }
        report.same
    } else {
        let report = compare::compare([&arguments.side(0)?, &arguments.side(1)?], &options)?;
        arguments.output.report(&report, &report)?;
        report.same
    };
    Ok(if same { Status::Success } else { Status::Failure })
}
