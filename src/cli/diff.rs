//! `offcenter diff`: says whether two versions can give different data.

use std::path::PathBuf;

use clap::ValueEnum;

use super::Status;
use super::inputs;
use super::output::print;
use crate::diff::{self, Verdict};
use crate::plan::normal::{self, Subject};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// An export file, or a directory to search for them
    old: PathBuf,
    /// The version to compare it with
    new: PathBuf,
    /// Compare only this object of OLD: NAME or FOLDER/NAME
    #[arg(long, value_name = "NAME")]
    old_name: Option<String>,
    /// Compare only this object of NEW. Either name stands for both if the other is left out
    #[arg(long, value_name = "NAME")]
    new_name: Option<String>,
    /// Also runs both versions on made-up data, and shows a smallest input on which they differ
    #[arg(long)]
    data: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// A plain diff of the two normalized plans
    Unified,
    Json,
    Markdown,
    /// One self-contained page
    Html,
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let load = |path: &PathBuf| inputs::load(&Settings { exports: vec![path.clone()], ..Settings::default() });
    let (old, new) = rayon::join(|| load(&arguments.old), || load(&arguments.new));
    // A verdict on the rest would take the objects of such a file for removed or added.
    if !old.1.is_empty() || !new.1.is_empty() {
        return Ok(Status::Unreadable);
    }
    let repositories = [old.0, new.0];
    let (old_name, new_name) = (arguments.old_name.as_deref(), arguments.new_name.as_deref());
    let subjects = match old_name.or(new_name).zip(new_name.or(old_name)) {
        Some((old_name, new_name)) => {
            let first = Subject::named(old.0, old_name, None)?;
            Some([first, Subject::named(new.0, new_name, Some(first.kind()))?])
        }
        None => None,
    };
    let mut report = diff::compare(repositories, subjects);
    if arguments.data {
        diff::try_on_data(&mut report, repositories);
    }
    let paths = [&arguments.old, &arguments.new].map(|path| path.display().to_string());
    let paths = paths.each_ref().map(String::as_str);
    print(match arguments.format {
        Format::Text => {
            diff::text(&report, anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never)
        }
        Format::Json => format!("{:#}\n", diff::json(&report)),
        Format::Markdown => diff::markdown(&report),
        Format::Html => diff::html(&report, paths),
        Format::Unified => {
            let plans = |side: usize| {
                subjects.map_or_else(|| normal::everything(repositories[side]), |it| it[side].plans(repositories[side]))
            };
            diff::unified(&report, [&plans(0), &plans(1)], paths)
        }
    })?;
    Ok(if report.verdict() == Verdict::Changed { Status::Failure } else { Status::Success })
}
