//! `offcenter translate`: writes a PySpark or a dbt project.

use std::path::PathBuf;

use serde_json::json;

use super::output::{self, Output};
use super::run_options::RunOptions;
use super::{Status, inputs};
use crate::plan;
use crate::settings::secrets;
use crate::translate::{self, Platform, Project};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: RunOptions,
    /// The platform to write for
    #[arg(long, value_enum)]
    to: Platform,
    /// The project's directory, which must be empty or absent
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Writes the project even so, with a step that raises an error for what cannot be translated
    #[arg(long)]
    partial: bool,
    #[command(flatten)]
    output: Output,
}

/// Says what cannot be translated, as errors or as warnings.
pub fn list_refusals(project: &Project, level: &str) {
    project.refusals.iter().for_each(|refusal| output::message(format_args!("{level}: {refusal}")));
}

pub fn execute(Arguments { options, to, out, partial, output }: Arguments) -> anyhow::Result<Status> {
    let settings = options.settings()?;
    output::ensure_empty(&out)?;
    let Some(repository) = inputs::load_whole(&settings) else { return Ok(Status::Unreadable) };
    let job = plan::select(repository, &settings)?;
    let project = translate::translate(&super::run::onlooker(repository, settings)?, &job, to)?;
    for problem in &project.survey.unread {
        output::message(format_args!(
            "warning: {}; the project must be given the parameters that have no default",
            problem.message
        ));
    }
    list_refusals(&project, if partial { "warning" } else { "error" });
    let is_written = partial || project.refusals.is_empty();
    if is_written {
        project.write(&out)?;
    } else {
        output::message("nothing was written; --partial writes the rest, with steps that raise these errors");
    }
    let refusals: Vec<_> =
        project.refusals.iter().map(|it| json!({"code": it.code, "message": secrets::mask(&it.message)})).collect();
    let files: Vec<&String> = project.files.keys().filter(|_| is_written).collect();
    let text = if is_written {
        format!("wrote {} as {} files in {}; its README says how to run it\n", project.name, files.len(), out.display())
    } else {
        String::new()
    };
    output.report(&json!({"name": project.name, "files": files, "refusals": refusals}), text)?;
    Ok(if is_written { Status::Success } else { Status::Failure })
}
