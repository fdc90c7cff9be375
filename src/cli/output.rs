//! Results go to standard output and messages to standard error. A closed pipe is no error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use clap::ValueEnum;
use serde::Serialize;

use crate::settings::secrets;

/// The `--format` option, for `#[command(flatten)]`.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text, global = true)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Output {
    /// Prints `json`, or `text` as it is.
    pub fn report(self, json: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        match self.format {
            Format::Text => print(text),
            Format::Json => print(serde_json::to_string_pretty(json)? + "\n"),
        }
    }
}

/// Writes to standard output, adding no line end.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error.
pub fn message(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", secrets::mask(&text.to_string()));
}

/// A command that fills a directory overwrites nothing.
pub fn ensure_empty(directory: &std::path::Path) -> anyhow::Result<()> {
    let is_empty = std::fs::read_dir(directory).into_iter().flatten().next().is_none();
    anyhow::ensure!(is_empty, "{} is not empty", directory.display());
    Ok(())
}
