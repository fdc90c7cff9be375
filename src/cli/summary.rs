//! What a run read, wrote, skipped and cut.

use std::fmt;
use std::path::{Path, PathBuf};

use indicatif::HumanCount;
use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::engine::{Count, Peeked, Role};
use crate::sample::grid;
use crate::settings::secrets;
use crate::workflow::{Outcome, SessionRun};

/// The table lists no more files than this for one target.
const FILES_SHOWN: usize = 10;

#[derive(Serialize)]
pub struct Summary {
    status: &'static str,
    /// The job's own status, which a failed session need not change.
    workflow_status: Option<crate::state::Status>,
    run_id: Option<i64>,
    sessions: Vec<Session>,
    /// What refused the run, or failed a task other than a session.
    errors: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Session {
    name: String,
    status: &'static str,
    seconds: f64,
    row_errors: u64,
    skipped_rows: u64,
    cut_values: u64,
    first_row_error: Option<String>,
    skipped_file: Option<PathBuf>,
    error: Option<String>,
    warnings: Vec<String>,
    sources: Vec<Instance>,
    lookups: Vec<Instance>,
    targets: Vec<Instance>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    peeks: Vec<Peek>,
}

#[derive(Serialize)]
struct Instance {
    instance: String,
    rows: u64,
    rejected: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    committed: bool,
}

#[derive(Serialize)]
struct Peek {
    instance: String,
    group: Option<String>,
    rows: u64,
    ports: Vec<String>,
    first: Vec<Vec<serde_json::Value>>,
}

impl Peek {
    fn new(Peeked { instance, group, ports, rows, first, .. }: Peeked) -> Self {
        Self {
            instance,
            group,
            rows,
            ports,
            first: first.iter().map(|row| row.iter().map(grid::cell).collect()).collect(),
        }
    }
}

fn masked(text: impl ToString) -> String {
    secrets::mask(&text.to_string())
}

fn status(succeeded: bool) -> &'static str {
    if succeeded { "succeeded" } else { "failed" }
}

impl Summary {
    pub fn new(outcome: &Result<Outcome, Vec<Diagnostic>>) -> Self {
        let (sessions, errors) = match outcome {
            Ok(outcome) => (outcome.sessions.iter().map(Session::new).collect(), &outcome.failures),
            Err(problems) => (Vec::new(), problems),
        };
        let errors = errors.iter().map(masked).collect();
        let warnings = outcome.iter().flat_map(|outcome| &outcome.warnings).map(masked).collect();
        let (workflow_status, run_id) = outcome.as_ref().ok().map(|outcome| (outcome.status, outcome.run_id)).unzip();
        Self {
            workflow_status,
            run_id,
            warnings,
            status: status(outcome.as_ref().is_ok_and(Outcome::succeeded)),
            sessions,
            errors,
        }
    }

    /// For standard error.
    pub fn messages(&self) -> impl Iterator<Item = String> {
        let of_sessions = self.sessions.iter().flat_map(|Session { name, warnings, error, .. }| {
            let warnings = warnings.iter().map(move |warning| format!("warning: {name}: {warning}"));
            warnings.chain(error.iter().map(move |error| format!("error: {name}: {error}")))
        });
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        of_sessions.chain(warnings).chain(self.errors.iter().map(|error| format!("error: {error}")))
    }
}

impl Session {
    fn new(SessionRun { name, report, elapsed, status: ended, .. }: &SessionRun) -> Self {
        let instance = |Count { instance, rows, rejected, files, committed, .. }| Instance {
            instance,
            rows,
            rejected,
            files,
            committed,
        };
        let of = |role| report.counts.iter().filter(|count| count.role == role).cloned().map(instance).collect();
        Self {
            name: name.clone(),
            status: match ended {
                crate::state::Status::Stopped => "stopped",
                crate::state::Status::Aborted => "aborted",
                _ => status(report.failure.is_none()),
            },
            seconds: elapsed.as_millis() as f64 / 1000.0,
            row_errors: report.row_errors,
            skipped_rows: report.skipped,
            cut_values: report.cut,
            first_row_error: report.first_error.as_ref().map(masked),
            skipped_file: report.skipped_file.clone(),
            error: report.failure.as_ref().map(masked),
            warnings: report.warnings.iter().map(masked).collect(),
            sources: of(Role::Source),
            lookups: of(Role::Lookup),
            targets: of(Role::Target),
            peeks: report.peeks.iter().cloned().map(Peek::new).collect(),
        }
    }
}

/// Relative to the current directory, if it lies inside.
fn short(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {} in {:.2} s", self.name, self.status, self.seconds)?;
        let written = if self.error.is_none() { "written" } else { "undone" };
        let roles = [("read", &self.sources), ("cached", &self.lookups), (written, &self.targets)];
        let width = roles.iter().flat_map(|(_, all)| *all).map(|it| it.instance.chars().count()).max().unwrap_or(0);
        let mut line = |label: &str, count: u64, unit: &str, rest: String| {
            writeln!(f, "{}", format!("  {label:8}{:>12} {unit:6}  {rest}", HumanCount(count).to_string()).trim_end())
        };
        for (label, instances) in roles {
            for Instance { instance, rows, rejected, files, committed } in instances {
                let mut notes: Vec<String> = files.iter().take(FILES_SHOWN).map(|file| short(file)).collect();
                notes.extend(
                    (files.len() > FILES_SHOWN).then(|| format!("and {} more files", files.len() - FILES_SHOWN)),
                );
                notes.extend((*rejected > 0).then(|| format!("{} rejected", HumanCount(*rejected))));
                line(
                    if *committed { "written" } else { label },
                    *rows,
                    "rows",
                    format!("{instance:width$}  {}", notes.join(&format!("\n{:1$}", "", width + 33))),
                )?;
            }
        }
        line("skipped", self.skipped_rows, "rows", self.skipped_file.as_deref().map(short).unwrap_or_default())?;
        line("cut", self.cut_values, "values", String::new())?;
        self.first_row_error.iter().try_for_each(|cause| writeln!(f, "  first row error: {cause}"))?;
        for Peek { instance, group, rows, ports, first } in &self.peeks {
            let group = group.as_ref().map(|group| format!(", group {group}")).unwrap_or_default();
            let part =
                if *rows > first.len() as u64 { format!("the first {} of ", first.len()) } else { String::new() };
            write!(f, "\n{instance}{group}: {part}{} rows\n{}", HumanCount(*rows), grid::table(ports, first))?;
        }
        Ok(())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sessions.iter().try_for_each(|session| session.fmt(f))?;
        match self.run_id.zip(self.workflow_status).filter(|_| self.sessions.len() != 1 || self.status != "succeeded") {
            Some((id, status @ crate::state::Status::Succeeded)) if self.status != "succeeded" => {
                writeln!(f, "run {id}: {status:?} by the workflow's own rules, but a task failed")
            }
            Some((id, status)) => writeln!(f, "run {id}: {status:?}"),
            None => Ok(()),
        }
    }
}
