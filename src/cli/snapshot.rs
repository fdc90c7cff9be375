//! `offcenter snapshot`: copies the tables and files that a job touches into a root of their own.

use std::path::PathBuf;

use super::run_options::RunOptions;
use super::{Status, inputs, output};
use crate::plan;
use crate::snapshot::{self, Taken};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: RunOptions,
    /// The new root, which must be empty or absent
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn execute(Arguments { options, out }: Arguments) -> anyhow::Result<Status> {
    let real = options.settings()?;
    output::ensure_empty(&out)?;
    let Some(repository) = inputs::load_whole(&real) else { return Ok(Status::Unreadable) };
    let job = plan::select(repository, &real)?;
    let Taken { notes, gaps } = match snapshot::take(&super::run::onlooker(repository, real)?, &job, &out) {
        Ok(taken) => taken,
        Err(problem) => {
            output::message(format_args!("error: {problem}"));
            return Ok(Status::Failure);
        }
    };
    notes.iter().for_each(output::message);
    gaps.iter().for_each(|gap| output::message(format_args!("warning: {gap}")));
    output::message(format_args!("try it with: offcenter run --root {}", out.display()));
    Ok(if gaps.is_empty() { Status::Success } else { Status::Failure })
}
