//! `offcenter sample`: writes a root in which a job runs on made-up data.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;

use super::Status;
use super::inputs::{self, Inputs};
use super::output::{self, Output};
use super::run_options::{JobName, pair};
use crate::engine::Role;
use crate::plan;
use crate::repository::same_name;
use crate::sample::{self, Dataset, Home, Options};
use crate::settings::{Settings, parse_now, secrets};
use crate::value::Date;
use crate::workflow::Order;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    job: JobName,
    /// The new root, which must be empty or absent
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The rows of each source [default: from 20 to 100, as the job's branches call for]
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
    /// The same seed gives the same data
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Gives a parameter a value, which the data is then made to fit
    #[arg(long, value_name = "$$NAME=VALUE", value_parser = pair)]
    param: Vec<(String, String)>,
    /// The clock that the root is fixed at
    #[arg(long, value_name = "2024-01-31T08:00:00", value_parser = parse_now)]
    now: Option<Date>,
    #[command(flatten)]
    output: Output,
}

fn place(dataset: &Dataset) -> String {
    let path = match &dataset.home {
        Home::Table { database, .. } => Some(database),
        Home::File { files, .. } => files.first().map(|it| &it.0),
    };
    path.map(|path| path.display().to_string()).unwrap_or_default()
}

pub fn execute(Arguments { inputs, job, out, rows, seed, param, now, output }: Arguments) -> anyhow::Result<Status> {
    let mut settings = inputs.settings()?;
    job.choose(&mut settings);
    let flagged: Vec<String> = param.iter().map(|it| it.0.clone()).collect();
    super::run_options::give(param, &mut settings)?;
    settings.now = now.or(settings.now);
    output::ensure_empty(&out)?;
    let Some(repository) = inputs::load_whole(&settings) else { return Ok(Status::Unreadable) };
    let job = plan::select(repository, &settings)?;
    if !flagged.is_empty() {
        let unbound = Settings { connections: Default::default(), ..settings.clone() };
        let forecast = super::run::onlooker(repository, unbound)?.dry_run(&job, Order::default());
        if let Some((_, problem)) = forecast.unknown.iter().find(|it| flagged.iter().any(|name| same_name(name, &it.0)))
        {
            anyhow::bail!("{problem}");
        }
    }
    let sample = sample::write_root(repository, &job, &settings, Options { rows: rows.map(Into::into), seed }, &out)?;

    let (mut text, mut inputs, mut sessions) = (String::new(), Vec::new(), Vec::new());
    for (number, dataset) in sample.datasets.all.iter().enumerate().filter(|it| !place(it.1).is_empty()) {
        let rows = sample.count(number);
        writeln!(text, "{rows:>8} rows  {}  {}", dataset.name, place(dataset))?;
        inputs.push(json!({"name": dataset.name, "file": place(dataset), "rows": rows}));
    }
    for (session, report) in sample.sessions.iter().zip(sample.reports.iter()) {
        let (name, error) = (&session.call.name, report.failure.as_ref().map(|it| secrets::mask(&it.to_string())));
        let targets = report.counts.iter().filter(|it| it.role == Role::Target);
        let unreached: Vec<_> = targets.filter(|it| it.rows == 0).map(|it| it.instance.as_str()).collect();
        match &error {
            Some(error) => output::message(format_args!("warning: {name} fails on this data: {error}")),
            None if unreached.is_empty() => {}
            None => output::message(format_args!("warning: {name}: no row reaches {}", unreached.join(", "))),
        }
        sessions.push(json!({"name": name, "error": error, "unreached": unreached}));
    }
    output.report(&json!({"root": out, "inputs": inputs, "sessions": sessions}), secrets::mask(&text))?;
    output::message(format_args!("try it with: offcenter run --root {}", out.display()));
    Ok(Status::Success)
}
