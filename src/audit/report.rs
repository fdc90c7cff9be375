//! What an audit holds. A number that stands for an object is its position in that object's list.

use serde::Serialize;

use super::rules::{Rule, Severity};
use crate::diagnostic::{Diagnostic, Place};
use crate::settings::secrets::mask;

#[derive(Default, Serialize)]
pub struct Audit {
    /// It rises when a field is removed or changes its meaning.
    pub version: u32,
    pub exports: usize,
    pub unreadable: Vec<Problem>,
    pub complexity_formula: String,
    pub folders: Vec<Folder>,
    pub workflows: Vec<Workflow>,
    pub sessions: Vec<Session>,
    pub mappings: Vec<Mapping>,
    pub tables: Vec<Dataset>,
    pub files: Vec<Dataset>,
    pub connections: Vec<Connection>,
    pub commands: Vec<Command>,
    pub blockers: Vec<Blocker>,
    pub duplicates: Vec<Duplicates>,
    pub unused: Vec<Unused>,
    pub order: Vec<Wave>,
    pub rules: Vec<Counted>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Serialize)]
pub struct Problem {
    pub code: &'static str,
    pub message: String,
    pub place: String,
    pub remedy: String,
}

impl From<Diagnostic> for Problem {
    fn from(Diagnostic { code, message, place, remedy }: Diagnostic) -> Self {
        let place = place.as_ref().map(Place::to_string).unwrap_or_default();
        Self { code, message: mask(&message), place, remedy: mask(&remedy.unwrap_or_default()) }
    }
}

/// What mappings, sessions and workflows all have.
#[derive(Default, Serialize)]
pub struct Object {
    pub folder: String,
    pub name: String,
    pub place: String,
    pub runnable: bool,
    pub problems: Vec<Problem>,
}

impl Object {
    pub fn new(folder: &str, name: &str, place: &Place, problems: Vec<Diagnostic>) -> Self {
        let problems: Vec<Problem> = problems.into_iter().filter(crate::plan::is_obstacle).map(Into::into).collect();
        Self {
            folder: folder.into(),
            name: name.into(),
            place: place.to_string(),
            runnable: problems.is_empty(),
            problems,
        }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.folder, self.name)
    }
}

#[derive(Default, Serialize)]
pub struct Folder {
    pub name: String,
    pub workflows: usize,
    pub sessions: usize,
    pub mappings: usize,
    pub runnable_mappings: usize,
    pub complexity: usize,
    pub findings: usize,
}

#[derive(Serialize)]
pub struct Workflow {
    #[serde(flatten)]
    pub object: Object,
    /// It is a worklet that no workflow runs.
    pub worklet: bool,
    pub tasks: usize,
    pub sessions: Vec<usize>,
    /// The latest of its mappings'.
    pub wave: usize,
}

#[derive(Serialize)]
pub struct Session {
    #[serde(flatten)]
    pub object: Object,
    /// It is enabled, and its workflow leads to it.
    pub active: bool,
    pub workflow: Option<usize>,
    pub mapping: Option<usize>,
    pub mapping_name: String,
}

#[derive(Serialize)]
pub struct Mapping {
    #[serde(flatten)]
    pub object: Object,
    /// As PowerCenter marks it.
    pub valid: bool,
    pub sources: usize,
    pub targets: usize,
    pub transformations: usize,
    pub complexity: usize,
    pub band: &'static str,
    pub wave: usize,
    pub sessions: Vec<usize>,
}

#[derive(Default, Serialize)]
pub struct Dataset {
    pub name: String,
    /// A table's connections, or a file's directories.
    pub locations: Vec<String>,
    pub written_by: Vec<usize>,
    pub read_by: Vec<usize>,
}

#[derive(Serialize)]
pub struct Connection {
    pub name: String,
    pub kind: String,
    pub mappings: Vec<usize>,
}

#[derive(Serialize)]
pub struct Command {
    pub folder: String,
    pub owner: String,
    pub command: String,
    pub place: String,
    pub workflow: Option<usize>,
}

/// One cause for which objects cannot run.
#[derive(Serialize)]
pub struct Blocker {
    pub code: &'static str,
    pub mappings: usize,
    /// The mappings that nothing else blocks.
    pub only_cause_of: usize,
    pub sessions: usize,
    pub workflows: usize,
    pub example: String,
    pub remedy: String,
}

#[derive(Serialize)]
pub struct Duplicates {
    /// They also have the same sources, targets and lookup tables.
    pub same_data: bool,
    pub mappings: Vec<usize>,
}

#[derive(Serialize)]
pub struct Unused {
    pub kind: String,
    pub folder: String,
    pub name: String,
    pub reason: String,
    pub place: String,
}

/// Mappings that read only what earlier waves, or no mapping, write.
#[derive(Default, Serialize)]
pub struct Wave {
    pub wave: usize,
    pub mappings: Vec<usize>,
    /// Groups of them that read one another's output, and so move together.
    pub cycles: Vec<Vec<usize>>,
}

#[derive(Serialize)]
pub struct Counted {
    #[serde(flatten)]
    pub rule: &'static Rule,
    pub findings: usize,
}

#[derive(Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub severity: Severity,
    pub folder: String,
    /// The mapping, session or workflow.
    pub object: String,
    pub instance: String,
    pub message: String,
    pub place: String,
    pub remedy: &'static str,
    pub mapping: Option<usize>,
    pub workflow: Option<usize>,
}

impl Audit {
    pub fn totals(&self) -> [(&'static str, usize); 14] {
        let workflows = || self.workflows.iter().filter(|it| !it.worklet);
        [
            ("Exports", self.exports),
            ("Unreadable exports", self.unreadable.len()),
            ("Folders", self.folders.len()),
            ("Workflows", workflows().count()),
            ("Workflows that run", workflows().filter(|it| it.object.runnable).count()),
            ("Sessions", self.sessions.len()),
            ("Mappings", self.mappings.len()),
            ("Mappings that run", self.mappings.iter().filter(|it| it.object.runnable).count()),
            ("Tables", self.tables.len()),
            ("Files", self.files.len()),
            ("Connections", self.connections.len()),
            ("Shell commands", self.commands.len()),
            ("Unused objects", self.unused.len()),
            ("Findings", self.findings.len()),
        ]
    }
}
