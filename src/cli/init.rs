//! `offcenter init`: writes an `offcenter.toml` that lists all that needs binding.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Context;

use super::inputs::{self, Inputs};
use super::{Status, output};
use crate::plan::{
    FileSource, FileTarget, Job, Lookup, SessionCall, Source, Target, TaskGraph, Transformation, Writer,
};
use crate::repository::{Mapping, ObjectKind, Session, Workflow};
use crate::settings::{FILE_NAME, is_anchored, is_url, secrets};
use crate::workflow::Survey;

const SERVICE: &str = r#"
# What the Integration Service was set to. No export shows these, and they change results.
[service]
# name = "IS_PROD"                  # chooses a parameter file's [Service:...] section
# code-page = "UTF-8"               # that of parameter files, such as "MS1252"
# data-movement-mode = "unicode"    # or "ascii"
# null-in-comparisons = "null"      # or "high", "low"
# null-as-zero-in-aggregates = false
# line-ending = "lf"                # or "crlf"
# time-zone = "UTC"                 # this machine's, unless set
"#;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
}

/// A TOML string on one line.
fn quoted(text: &str) -> String {
    serde_json::Value::from(secrets::mask(text)).to_string()
}

fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: String =
        lines.into_iter().collect::<BTreeSet<_>>().into_iter().map(|line| format!("# {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{heading}\n{lines}") }
}

fn remote(transformation: &Transformation) -> Option<&str> {
    match transformation {
        Transformation::Source(Source::File(FileSource { remote, .. }))
        | Transformation::Lookup(Lookup { source: Source::File(FileSource { remote, .. }), .. })
        | Transformation::Target(Target { writer: Writer::File(FileTarget { remote, .. }), .. }) => {
            remote.as_ref().map(|it| it.connection.as_str()).filter(|it| !is_url(it))
        }
        _ => None,
    }
}

/// The `$Name`s in a text that nothing has given a value.
fn unset(text: &str) -> impl Iterator<Item = String> {
    let word = |(at, _)| text[at..].split(|it: char| !it.is_alphanumeric() && !"$_".contains(it)).next();
    let is_session_parameter = |word: &&str| {
        ["$param", "$inputfile", "$outputfile", "$lookupfile"].iter().any(|it| word.to_lowercase().starts_with(it))
    };
    text.match_indices('$').filter_map(word).filter(is_session_parameter).map(String::from)
}

fn listing(survey: &Survey) -> String {
    let (mut connections, mut directories, mut parameters) = (BTreeMap::new(), Vec::new(), survey.parameters.clone());
    for (_, node) in survey.nodes() {
        connections
            .extend(remote(&node.transformation).map(|name| (name, "\"sftp://user:${PASSWORD}@host\"".to_owned())));
        if let Some(used) = node.transformation.database() {
            let file: String =
                used.connection.name.to_lowercase().matches(|it: char| it.is_alphanumeric() || it == '_').collect();
            connections
                .insert(&used.connection.name, format!("\"sqlite:{file}.db\"    # {:?}", used.connection.dialect));
            parameters.extend(used.statements().flat_map(|sql| unset(sql)));
        }
        for (_, file) in node.transformation.needs().files {
            parameters.extend(unset(&file.directory).chain(unset(&file.name)));
            directories.push(
                file.name
                    .rsplit_once(['/', '\\'])
                    .map(|it| it.0.to_owned())
                    .filter(|it| is_anchored(it))
                    .unwrap_or(file.directory),
            );
        }
    }
    directories
        .extend(survey.parameter_files.iter().filter_map(|file| Some(file.rsplit_once(['/', '\\'])?.0.to_owned())));
    directories.retain(|directory| is_anchored(directory) && !directory.starts_with('$'));
    let commands = section(
        "# Shell commands run only if they are allowed. A line may also go in `skip`, or be a key of `replace`.\n[commands]\nallow = [",
        survey.commands.iter().map(|line| format!("{},", quoted(line))),
    );
    [
        section("# The exports name these parameter files. `param-file = \"FILE\"`, on a line here, would stand for them all.", survey.parameter_files.iter().map(|file| format!("  {}", quoted(file)))),
        section(
            "# sqlite:FILE, csv:DIR, postgres://user:${PASSWORD}@host/database or odbc:DSN=name;PWD=${PASSWORD}\n[connection]",
            connections.into_iter().map(|(name, url)| format!("{} = {url}", quoted(name))),
        ),
        section("# Directories outside the root, each with the one that stands for it.\n[paths]", directories.iter().map(|it| format!("{} = \"SrcFiles\"", quoted(it)))),
        section("# Parameters with no value so far.\n[param]", parameters.iter().map(|name| format!("{} = \"\"", quoted(name)))),
        if commands.is_empty() { commands } else { commands + "]\n" },
        SERVICE.into(),
    ]
    .concat()
}

/// There is no daemon, so cron starts what the Integration Service would have.
fn cron_line(workflow: &Workflow, root: &std::path::Path) -> Option<String> {
    let word = |text: &str| format!("'{}'", text.replace('\'', r"'\''").replace('%', r"\%").replace(['\n', '\r'], " "));
    let [root, folder, name] = [&*root.to_string_lossy(), &workflow.header.folder, &workflow.header.name].map(word);
    let command = format!("OFFCENTER_ROOT={root} offcenter pmcmd startworkflow -f {folder} -wait {name}");
    Some(match workflow.cron()? {
        Ok(times) => format!("{times} {command}\n"),
        Err(cause) => format!("# Give this one its times, since {cause}: {command}\n"),
    })
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let settings = arguments.inputs.settings()?;
    let Some(repository) = inputs::load_whole(&settings) else { return Ok(Status::Unreadable) };
    let (runner, mut survey) = (super::run::onlooker(repository, settings.clone())?, Survey::default());
    for workflow in repository.all::<Workflow>(ObjectKind::Workflow) {
        survey.add(&runner, &Job::Workflow(TaskGraph::new(repository, workflow)))?;
    }
    let sessions =
        repository.all::<Session>(ObjectKind::Session).into_iter().map(|it| SessionCall::new(repository, it, None));
    for call in sessions.chain(repository.all::<Mapping>(ObjectKind::Mapping).into_iter().map(SessionCall::alone)) {
        let is_run =
            call.mapping.is_some_and(|mapping| survey.sessions.iter().any(|it| it.plan.mapping == mapping.header.name));
        if !is_run {
            survey.add(&runner, &Job::Session(call.into()))?;
        }
    }
    let relative = |export| {
        let path = std::path::absolute(export)?;
        Ok(serde_json::Value::from(
            std::path::Path::new(".").join(path.strip_prefix(&settings.root).unwrap_or(&path)).to_string_lossy(),
        )
        .to_string())
    };
    let exports = settings.exports.iter().map(relative).collect::<std::io::Result<Vec<_>>>()?.join(", ");
    let text = format!(
        "# Take the # from each line that you need. Paths start at this file's directory.\nexports = [{exports}]\n{}",
        listing(&survey)
    );

    let path = settings.root.join(FILE_NAME);
    anyhow::ensure!(!path.exists(), "{} is there already; move it away first", path.display());
    let write = || {
        std::fs::create_dir_all(&settings.root)
            .and_then(|()| std::fs::File::create_new(&path)?.write_all(text.as_bytes()))
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    output::message(format_args!("wrote {}", path.display()));
    let workflows = repository.all::<Workflow>(ObjectKind::Workflow);
    output::print(
        workflows.into_iter().filter_map(|workflow| cron_line(workflow, &settings.root)).collect::<String>(),
    )?;
    Ok(Status::Success)
}
