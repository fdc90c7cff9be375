//! `offcenter run --engine spark`: translates a job, and runs that in the same root.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Context;

use super::{Status, output};
use crate::plan::Job;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::state::Store;
use crate::translate::{self, Platform};
use crate::verify::{self, Worker};

pub fn on_spark(
    repository: &'static Repository,
    job: &Job<'static>,
    settings: Settings,
    master: Option<String>,
) -> anyhow::Result<Status> {
    let project = translate::translate(&super::run::onlooker(repository, settings.clone())?, job, Platform::Spark)?;
    super::translate::list_refusals(&project, "error");
    project.survey.unread.iter().for_each(|problem| output::message(format_args!("error: {problem}")));
    if !project.refusals.is_empty() || !project.survey.unread.is_empty() {
        return Ok(Status::Failure);
    }
    drop(Worker::start(Platform::Spark, false)?);
    let directory = tempfile::tempdir()?;
    project.write(directory.path())?;
    let (mut command, state) = (Command::new(verify::python()), directory.path().join("state.json"));
    command.arg(directory.path().join("main.py")).arg("--root").arg(&settings.root).arg("--state").arg(&state);
    command.arg(format!("--master={}", master.as_deref().unwrap_or("local[*]"))).arg("--conf=spark.log.level=ERROR");
    command.env("PYSPARK_PYTHON", std::env::var_os("PYSPARK_PYTHON").unwrap_or_else(verify::python));
    command.args(settings.now.map(|now| format!("--now={now}")));
    let flags = [
        ("--allow-commands", settings.commands.allow_all),
        ("--skip-commands", settings.commands.skip_all),
        ("--create-tables", settings.create_tables),
    ];
    command.args(flags.iter().filter(|it| it.1).map(|it| it.0));
    for name in project
        .databases
        .iter()
        .filter(|it| it.binding.as_ref().is_none_or(|it| it.file().is_none()))
        .map(|it| &it.connections[0])
    {
        let url = settings.connection(name)?.filter(|url| url.starts_with("postgres") || url.starts_with("jdbc:"));
        let url = url.with_context(|| format!("Spark needs {name} bound to sqlite:, postgres:// or jdbc:; `offcenter snapshot` copies other tables into SQLite"))?;
        // Not on the command line, which other users can see.
        command.env(
            format!(
                "CONNECTION_{}",
                name.replace(|it: char| !it.is_alphanumeric() && it != '_', "_").trim_matches('_').to_uppercase()
            ),
            url,
        );
    }
    let status = command.status().context("cannot start Python")?;

    // So that a native run carries on from this one's sequences and variables.
    let saved: BTreeMap<String, String> =
        std::fs::read(&state).ok().map(|bytes| serde_json::from_slice(&bytes)).transpose()?.unwrap_or_default();
    let store = Store::open(&settings.root)?;
    for (key, value) in &saved {
        match key.rsplit_once('/') {
            Some((owner, name)) if name.contains("$$") => {
                store.save(owner, &[(name.into(), Some(value.clone()), true)], Vec::new())?
            }
            Some(_) => store.set(crate::state::Kind::Sequence, key, value)?,
            None => {}
        }
    }
    Ok(if status.success() { Status::Success } else { Status::Failure })
}
