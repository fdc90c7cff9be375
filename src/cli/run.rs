//! `offcenter run`: runs a workflow, a session or a mapping.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};

use super::output::{self, Output};
use super::run_options::RunOptions;
use super::summary::Summary;
use super::{Status, inputs};
use crate::engine::{Environment, Progress};
use crate::plan;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::state::{self, Store};
use crate::workflow::{Order, Runner};

/// A run shorter than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: RunOptions,
    /// Shows what would run, read, write and execute, and touches nothing
    #[arg(long)]
    dry_run: bool,
    /// Continues the last run, which failed, without repeating its finished tasks
    #[arg(long)]
    resume: bool,
    /// Lets --resume start a session again that has already committed or appended rows
    #[arg(long, requires = "resume")]
    resend: bool,
    /// Shows the first rows that leave this transformation or source, or that reach this target
    #[arg(long, value_name = "INSTANCE")]
    peek: Vec<String>,
    /// How many rows --peek shows [default: 20]
    #[arg(long, value_name = "N")]
    peek_rows: Option<usize>,
    /// Translates the job, and runs that
    #[arg(long, value_parser = ["spark"], conflicts_with_all = ["dry_run", "resume", "peek", "format"])]
    engine: Option<String>,
    /// Spark's master [default: local[*]]
    #[arg(long, value_name = "URL", requires = "engine")]
    master: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// Ctrl-C and SIGTERM stop its run cleanly, and a second signal ends the process.
pub fn environment(settings: Settings, progress: Progress, looks_only: bool) -> anyhow::Result<Environment> {
    let store = if looks_only { Store::open_existing(&settings.root) } else { Store::open(&settings.root) }?;
    let environment = Environment::new(settings, store, progress);
    let stop = environment.stop.clone();
    let on_signal =
        move || if stop.raised().is_none() { stop.raise(state::Status::Stopped) } else { std::process::exit(1) };
    if !looks_only {
        ctrlc::set_handler(on_signal)?;
    }
    Ok(environment)
}

/// For a command that only looks at a job.
pub fn onlooker(repository: &'static Repository, settings: Settings) -> anyhow::Result<Runner> {
    Ok(Runner::new(repository, environment(settings, Arc::new(|_, _| {}), true)?))
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let mut settings = arguments.options.settings()?;
    settings.flagged_instances.extend_from_slice(&arguments.peek);
    settings.peeks.0.extend(arguments.peek.into_iter().map(|instance| (instance, ())));
    settings.peek_rows = arguments.peek_rows.or(settings.peek_rows);
    let Some(repository) = inputs::load_whole(&settings) else { return Ok(Status::Unreadable) };
    let job = plan::select(repository, &settings)?;
    if arguments.engine.is_some() {
        return super::submit::on_spark(repository, &job, settings, arguments.master);
    }

    let spinner = ProgressBar::new_spinner();
    let shown = spinner.clone();
    let progress = Arc::new(move |instance: &str, rows: u64| {
        if !shown.is_hidden() && shown.elapsed() > PATIENCE {
            shown.set_message(if rows == 0 {
                instance.into()
            } else {
                format!("{instance}: {} rows", HumanCount(rows))
            });
            shown.tick();
        }
    });
    let environment = environment(settings, progress, arguments.dry_run)?;
    let (paths, runner) = (environment.paths.clone(), Runner::new(repository, environment));
    let order = Order { resume: arguments.resume.then_some(None), resend: arguments.resend, ..Order::default() };
    if arguments.dry_run {
        return super::dry_run::report(&runner.dry_run(&job, order), arguments.output);
    }
    let outcome = runner.run(&job, order, |_, _| {});
    spinner.finish_and_clear();

    paths.notes().iter().for_each(|note| output::message(format_args!("note: {note}")));
    let summary = Summary::new(&outcome);
    summary.messages().for_each(output::message);
    arguments.output.report(&summary, &summary)?;
    Ok(match outcome {
        Ok(outcome) if outcome.succeeded() => Status::Success,
        Err(problems) if problems.iter().any(|problem| problem.code == "bad-setting") => Status::Unreadable,
        _ => Status::Failure,
    })
}
