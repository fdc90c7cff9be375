//! Keeps a resumed run from sending rows twice. A session can only start again from its first row.

use serde_json::json;

use super::run::Run;
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Report;
use crate::plan::{Plan, SessionCall, Target, Transformation, UpdateAs, Writer};
use crate::state::{Status, Store, TaskRecord};

/// Ends the path of the note that a session's rows are, or may be, in a target that keeps them.
const LEFT_ROWS: &str = "/$rows";

/// Fails if an unfinished session of the run has that note.
pub fn check(store: &Store, run: i64) -> Result<()> {
    for path in store.paths_noted(run, &json!(true))?.iter().filter_map(|path| path.strip_suffix(LEFT_ROWS)) {
        let what = match store.noted::<TaskRecord>(run, path)?.map(|task| task.status) {
            Some(Status::Succeeded) => continue,
            Some(Status::Running) | None => "may have left",
            Some(_) => "has left",
        };
        let message = format!("{path} {what} rows in its targets, and would send them again");
        return Err(Diagnostic::new("would-repeat-rows", message)
            .remedy("remove them if they must not be there twice, and then use `run --resume --resend`"));
    }
    Ok(())
}

impl Run {
    /// Runs a session's plan. The note comes before the first commit, so that a kill cannot part them.
    pub fn noting_rows(&self, call: &SessionCall<'_>, plan: &Plan, path: &str, run: impl FnOnce() -> Report) -> Report {
        let (mut inserts, mut appends) = (false, false);
        for node in plan.graph.node_weights().filter(|_| !call.restarts) {
            match &node.transformation {
                Transformation::Target(Target { writer: Writer::Table(table), .. }) => {
                    inserts |= !table.truncate && (table.insert || table.update == UpdateAs::Insert);
                }
                Transformation::Target(Target { writer: Writer::File(file), .. }) => appends |= file.append,
                _ => {}
            }
        }
        let note = |left: bool| self.store().note(self.id(), &[(&format!("{path}{LEFT_ROWS}"), json!(left))]);
        if inserts && let Err(problem) = note(true) {
            return Report { failure: Some(problem), ..Report::default() };
        }
        let mut report = run();
        let committed = report.counts.iter().any(|count| count.committed && count.rows > 0);
        if inserts || appends {
            let left = inserts && committed || appends && report.failure.is_none();
            report.warnings.extend(note(left).err().map(|problem| problem.message));
        }
        report
    }
}
