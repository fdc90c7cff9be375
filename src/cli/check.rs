//! `offcenter check`: says what runs, and why not.

use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use super::Status;
use super::inputs::{self, Inputs};
use super::output::Output;
use crate::diagnostic::Diagnostic;
use crate::plan::{self, SessionCall, Start, TaskGraph};
use crate::repository::{Definition, ObjectKind, Repository};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    mappings: Vec<Verdict>,
    /// The reusable ones. The others are judged with their workflow.
    sessions: Vec<Verdict>,
    workflows: Vec<Verdict>,
    unreadable: Vec<Problem>,
}

#[derive(Serialize)]
struct Verdict {
    folder: String,
    name: String,
    file: String,
    runnable: bool,
    problems: Vec<Problem>,
    /// What a run must be given.
    unbound: Vec<Problem>,
}

#[derive(Serialize)]
struct Problem {
    code: &'static str,
    message: String,
    place: Option<String>,
    remedy: Option<String>,
}

impl From<Diagnostic> for Problem {
    fn from(Diagnostic { code, message, place, remedy }: Diagnostic) -> Self {
        Self { code, message, place: place.map(|place| place.to_string()), remedy }
    }
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let settings = arguments.inputs.settings()?;
    let (repository, unreadable) = inputs::load(&settings);
    let start = Start::at(settings.clock());
    let problems = |call: &SessionCall| plan::bind(repository, call, &settings, &start).problems;
    let workflow_problems = |tasks: TaskGraph| {
        let in_session = |call: &SessionCall| -> Vec<_> {
            let named = |it: Diagnostic| Diagnostic { message: format!("session {}: {}", call.name, it.message), ..it };
            problems(call).into_iter().map(named).collect()
        };
        let of_sessions: Vec<_> = tasks.sessions().collect::<Vec<_>>().into_par_iter().flat_map(in_session).collect();
        [crate::workflow::task_problems(&tasks, &settings), of_sessions].concat()
    };
    let report = Report {
        mappings: judge(repository, ObjectKind::Mapping, |mapping| problems(&SessionCall::alone(mapping))),
        sessions: judge(repository, ObjectKind::Session, |session| {
            problems(&SessionCall::new(repository, session, None))
        }),
        workflows: judge(repository, ObjectKind::Workflow, |workflow| {
            workflow_problems(TaskGraph::new(repository, workflow))
        }),
        unreadable: unreadable.into_iter().map(Problem::from).collect(),
    };
    arguments.output.report(&report, &report)?;
    Ok(if !report.unreadable.is_empty() {
        Status::Unreadable
    } else if report.kinds().iter().flat_map(|(_, verdicts)| *verdicts).all(|verdict| verdict.runnable) {
        Status::Success
    } else {
        Status::Failure
    })
}

fn judge<'r, T: Definition + Sync + 'r>(
    repository: &'r Repository,
    kind: ObjectKind,
    problems: impl Fn(&'r T) -> Vec<Diagnostic> + Sync,
) -> Vec<Verdict> {
    let verdict = |object: &'r T| {
        let header = object.header();
        let (problems, unbound): (Vec<_>, Vec<_>) = problems(object).into_iter().partition(plan::is_obstacle);
        let [problems, unbound] = [problems, unbound].map(|it| it.into_iter().map(Problem::from).collect::<Vec<_>>());
        let file = header.xml.file().display().to_string();
        Verdict {
            folder: header.folder.clone(),
            name: header.name.clone(),
            file,
            runnable: problems.is_empty(),
            problems,
            unbound,
        }
    };
    repository.all(kind).into_par_iter().with_max_len(1).map(verdict).collect()
}

impl Report {
    fn kinds(&self) -> [(ObjectKind, &[Verdict]); 3] {
        [
            (ObjectKind::Mapping, &self.mappings),
            (ObjectKind::Session, &self.sessions),
            (ObjectKind::Workflow, &self.workflows),
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut totals = Vec::new();
        for (kind, verdicts) in self.kinds().into_iter().filter(|(_, verdicts)| !verdicts.is_empty()) {
            for Verdict { folder, name, runnable, problems, unbound, .. } in verdicts {
                writeln!(f, "{:10}  {kind} {folder}/{name}", if *runnable { "runs" } else { "cannot run" })?;
                for Problem { code, message, place, remedy } in problems.iter().chain(unbound) {
                    writeln!(f, "    [{code}] {message}")?;
                    place.iter().try_for_each(|place| writeln!(f, "      at {place}"))?;
                    remedy.iter().try_for_each(|remedy| writeln!(f, "      remedy: {remedy}"))?;
                }
            }
            totals.push(format!("{kind}s {} of {}", verdicts.iter().filter(|it| it.runnable).count(), verdicts.len()));
        }
        if totals.is_empty() {
            return writeln!(f, "No mapping, session or workflow was found.");
        }
        writeln!(f, "\nRunnable: {}", totals.join(", "))
    }
}
