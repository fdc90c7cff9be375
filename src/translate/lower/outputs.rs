//! A session once it is lowered: what it reads, its steps, and what it writes.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use crate::diagnostic::Diagnostic;
use crate::plan::{Arguments, Field, FileSource, FileTarget, TableDefinition};
use crate::translate::relational::{Printed, StepId};
use crate::translate::scalar::Sql;
use crate::value::PortType;

#[derive(Default)]
pub struct Session {
    /// Its place in the job's survey.
    pub number: usize,
    pub name: String,
    pub mapping: String,
    /// As code names it.
    pub key: String,
    pub arguments: Arguments,
    /// The open parameters that a parameter file or a flag gives a value.
    pub given: BTreeMap<String, String>,
    /// Each variable and counter, and the key that it is saved under.
    pub saved: BTreeMap<String, String>,
    pub pipelines: Vec<Pipeline>,
    pub refusals: Vec<Diagnostic>,
    /// Its workflow reads its row counts.
    pub is_counted: bool,
    pub continues_on_sql_error: bool,
    pub(super) step_names: HashSet<String>,
    pub(super) drawn: HashSet<String>,
    pub(super) setters: BTreeMap<usize, String>,
}

/// One target load order group.
#[derive(Default)]
pub struct Pipeline {
    /// Each with its database.
    pub before: Vec<(usize, String)>,
    pub truncates: Vec<(usize, String)>,
    pub after: Vec<(usize, String)>,
    pub inputs: Vec<Input>,
    pub steps: Vec<Printed>,
    /// Rows of a kind, a name and a value: `abort`, `variable`, `sequence` or `count`.
    pub results: Option<StepId>,
    pub files: Vec<FileOutput>,
    pub loads: Vec<Load>,
}

/// Where a file is, relative to the root if it is inside. Parameters are marked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    File(PathBuf),
    List(PathBuf),
    /// A directory, and a pattern for names in it.
    Matches(PathBuf, String),
}

pub enum Input {
    /// Spark's reading of a file: its rows' order, and then these fields as text, with the type of each.
    File(Location, Box<FileSource>, Vec<(usize, PortType)>),
    /// A database, its SQL, and the places of the results in which SQLite may have a real number for a string port.
    Query(usize, String, Vec<usize>),
    /// A dbt source or model, and the names of its columns.
    Relation(String, Vec<String>),
}

#[derive(Clone)]
pub struct FileColumn {
    pub name: String,
    pub ty: PortType,
    pub field: Field,
    /// It has the type and the size of the step's column.
    pub like: Sql,
    /// The instance and the port that feed it.
    pub sender: Option<String>,
}

#[derive(Clone)]
pub struct FileOutput {
    pub instance: String,
    pub step: StepId,
    pub path: PathBuf,
    pub target: FileTarget,
    /// Those in the file, and then the FileName port if there is one. For Spark they hold text.
    pub columns: Vec<FileColumn>,
    pub is_named: bool,
    /// Its row of column names, with the line end.
    pub header: String,
    /// The keys of an ORDER BY on the step's other columns.
    pub order: Option<String>,
    pub model: String,
}

/// What one kind of row does to a table.
#[derive(Clone, PartialEq, Eq)]
pub struct Change {
    /// What the step's `pc_change` is on these rows, where there are several kinds.
    pub label: String,
    /// `insert`, `update`, `upsert` or `delete`.
    pub action: &'static str,
    pub columns: Vec<String>,
    pub keys: Vec<String>,
}

/// All that a pipeline's targets send to one table. Rows with a `pc_round` are applied a round at a time, in which no
/// key comes twice. Rows with a `pc_position` are inserted in that order.
pub struct Load {
    pub database: usize,
    pub table: usize,
    pub spelled: String,
    pub definition: TableDefinition,
    pub step: StepId,
    /// Each target's name and last step.
    pub instances: Vec<(String, StepId)>,
    pub senders: BTreeMap<String, String>,
    pub changes: Vec<Change>,
    pub has_rounds: bool,
    pub is_ordered: bool,
    /// A row that the table refuses fails the session.
    pub is_strict: bool,
}

impl Session {
    /// Its parameters, under the names that both runtimes give their kinds.
    pub fn values(&self) -> [(&'static str, &BTreeMap<String, String>); 4] {
        let Arguments { open, fixed, .. } = &self.arguments;
        [("given", &self.given), ("defaults", open), ("fixed", fixed), ("saved", &self.saved)]
    }

    pub(in crate::translate) fn new(
        number: usize,
        plan: &crate::plan::Plan,
        key: String,
        arguments: Arguments,
    ) -> Self {
        Self {
            number,
            name: plan.session.clone(),
            mapping: plan.mapping.clone(),
            key,
            arguments,
            refusals: plan.problems.clone(),
            continues_on_sql_error: plan.options.continue_on_sql_error,
            ..Self::default()
        }
    }
}
