//! `offcenter verify`: runs a job and its translation on the same rows.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use serde_json::json;

use super::output::{self, Format, Output};
use super::run_options::RunOptions;
use super::{Status, inputs};
use crate::plan::{self, Job, SessionCall};
use crate::repository::{Mapping, ObjectKind, Repository};
use crate::sample;
use crate::settings::{Settings, secrets};
use crate::snapshot;
use crate::translate::Platform;
use crate::verify::{Verdict, Verification, Verifier};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: RunOptions,
    /// The platform whose translation is run
    #[arg(long, value_enum)]
    engine: Platform,
    /// Runs on made-up data, as `sample` writes it, and not on copies of the job's own
    #[arg(long)]
    sample: bool,
    /// Verifies every mapping of the exports on made-up data, starting the engine once
    #[arg(long, conflicts_with_all = ["job", "out"])]
    all: bool,
    /// With --all, takes only this part of the mappings, such as 2/10
    #[arg(long, value_name = "K/N", requires = "all", value_parser = part)]
    part: Option<(u32, u32)>,
    /// Spark's master [default: local[*]]
    #[arg(long, value_name = "URL")]
    master: Option<String>,
    /// Runs dbt on this PostgreSQL server, in schemas that are then dropped [default: DuckDB]
    #[arg(long, value_name = "URL")]
    warehouse: Option<String>,
    /// Keeps the translation's rows as DIR/INSTANCE.csv
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn part(text: &str) -> Result<(u32, u32), &'static str> {
    let numbers = text.split_once('/').and_then(|(part, of)| Some((part.parse().ok()?, of.parse().ok()?)));
    numbers.filter(|(part, of)| (1..=*of).contains(part)).ok_or("expected K/N, with K from 1 to N")
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Same => "same",
        Verdict::BothAbort => "same, up to the job's own ABORT",
        Verdict::Fails => "the translation fails",
        Verdict::Differs => "differs",
        Verdict::Refused => "refused",
        Verdict::NativeFails => "does not run natively",
    }
}

/// With `briefly`, only what is not the same.
fn details(verification: &Verification, briefly: bool) -> String {
    let mut text: String = verification.causes.iter().map(|cause| format!("{cause}\n")).collect();
    for output in verification.outputs.iter().filter(|it| !briefly || !it.same) {
        _ = match (&output.rows, &output.note) {
            (Some(rows), _) if output.same => writeln!(text, "{}: the same {} rows", output.name, rows.matched),
            (Some(rows), _) => writeln!(text, "{} is {rows}", output.name),
            (_, note) => writeln!(text, "{}: {}", output.name, note.as_deref().unwrap_or_default()),
        };
    }
    secrets::mask(&text)
}

fn verify(
    verifier: &mut Verifier,
    repository: &'static Repository,
    job: &Job<'static>,
    settings: &Settings,
    made_up: bool,
) -> anyhow::Result<Verification> {
    let base = tempfile::tempdir()?;
    if made_up {
        sample::write_root(repository, job, settings, sample::Options { rows: None, seed: 1 }, base.path())?;
    } else {
        snapshot::take(&super::run::onlooker(repository, settings.clone())?, job, base.path())?;
    }
    Ok(verifier.verify(repository, job, base.path(), settings)?)
}

fn sweep(
    verifier: &mut Verifier,
    repository: &'static Repository,
    settings: &Settings,
    (part, of): (u32, u32),
    output: Output,
) -> anyhow::Result<Status> {
    let (mut counts, mut all) = (BTreeMap::<Verdict, usize>::new(), Vec::new());
    for (mapping, _) in
        repository.all::<Mapping>(ObjectKind::Mapping).into_iter().zip(0..).filter(|(_, place)| place % of + 1 == part)
    {
        let (name, job) = (
            format!("{}/{}", mapping.header.folder, mapping.header.name),
            Job::Session(SessionCall::alone(mapping).into()),
        );
        let verification = match verify(verifier, repository, &job, settings, true) {
            Err(error)
                if error
                    .downcast_ref::<crate::diagnostic::Diagnostic>()
                    .is_some_and(|it| it.code == "missing-engine") =>
            {
                return Err(error);
            }
            other => other.unwrap_or_else(|error| Verification {
                verdict: Verdict::Fails,
                causes: vec![format!("{error:#}")],
                outputs: Vec::new(),
            }),
        };
        *counts.entry(verification.verdict).or_default() += 1;
        if output.format == Format::Text {
            let details: String = details(&verification, true).lines().map(|line| format!("    {line}\n")).collect();
            output::print(format_args!("{name}: {}\n{details}", verdict(verification.verdict)))?;
        }
        all.push(json!({"name": name, "file": &*mapping.header.xml.place().file, "verification": verification}));
    }
    let table: String = counts.iter().map(|(&it, count)| format!("{count:>6}  {}\n", verdict(it))).collect();
    output.report(&json!({"mappings": all}), format_args!("\n{table}"))?;
    Ok(if counts.contains_key(&Verdict::Differs) || counts.contains_key(&Verdict::Fails) {
        Status::Failure
    } else {
        Status::Success
    })
}

pub fn execute(
    Arguments { options, engine, sample, all, part, master, warehouse, out, output }: Arguments,
) -> anyhow::Result<Status> {
    let settings = options.settings()?;
    anyhow::ensure!(master.is_none() || engine == Platform::Spark, "--master is for --engine spark");
    anyhow::ensure!(warehouse.is_none() || engine == Platform::Dbt, "--warehouse is for --engine dbt");
    let Some(repository) = inputs::load_whole(&settings) else { return Ok(Status::Unreadable) };
    out.iter().try_for_each(std::fs::create_dir_all)?;
    let warehouse = warehouse.map(|url| secrets::from_environment(&url)).transpose()?;
    let mut verifier = Verifier { platform: engine, master, warehouse, out, tries_refused: all, worker: None };
    if all {
        return sweep(&mut verifier, repository, &settings, part.unwrap_or((1, 1)), output);
    }
    let verification = verify(&mut verifier, repository, &plan::select(repository, &settings)?, &settings, sample)?;
    output
        .report(&verification, format_args!("{}{}\n", details(&verification, false), verdict(verification.verdict)))?;
    Ok(if matches!(verification.verdict, Verdict::Same | Verdict::BothAbort) {
        Status::Success
    } else {
        Status::Failure
    })
}
