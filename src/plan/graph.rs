//! The dataflow graph of one session.

use petgraph::graph::{DiGraph, NodeIndex};

use super::Transformation;
use crate::diagnostic::{Diagnostic, Place};
use crate::expr::{Conversion, Expr, Language, RowType};
pub use crate::repository::{CommitType, VariableAggregation};
use crate::settings::Parameters;
use crate::value::{Owned, PortType};

/// A session's mapping with mapplets inlined, overrides applied and parameters bound.
#[derive(Clone, Debug)]
pub struct Plan {
    pub folder: String,
    pub mapping: String,
    /// A mapping run alone has default settings and its own name here.
    pub session: String,
    pub language: Language,
    pub options: SessionOptions,
    /// One edge for each connector.
    pub graph: DiGraph<Node, Link>,
    /// Every target, in target load order.
    pub load_order: Vec<NodeIndex>,
    pub variables: Vec<MappingVariable>,
    /// For expanding commands: the given values, the declared defaults that are not empty, and the built-ins.
    pub parameters: Parameters,
    /// The `$$` names that it declares, or that its settings mention.
    pub parameter_names: Vec<String>,
    /// Why it cannot run. With none, the graph is acyclic and every live node is typed.
    pub problems: Vec<Diagnostic>,
}

#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// `None` is Data driven.
    pub treat_source_rows_as: Option<RowType>,
    /// Zero never stops.
    pub stop_on_errors: u64,
    pub log_file_name: String,
    pub incremental_aggregation: bool,
    pub reinitialize_aggregates: bool,
    pub commit: Commit,
    /// On Pre-Post SQL error is Continue.
    pub continue_on_sql_error: bool,
    /// It takes the place of the reject files.
    pub error_log: Option<ErrorLog>,
    /// Tracing is Verbose Data, so every dropped row is in the session's log too.
    pub verbose: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorLog {
    pub file: super::FileName,
    pub row_data: bool,
    pub source_row_data: bool,
    pub delimiter: String,
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub kind: CommitType,
    pub interval: u64,
    pub on_end_of_file: bool,
    pub rollback_on_errors: bool,
}

impl Default for Commit {
    fn default() -> Self {
        Self { kind: CommitType::Target, interval: 10_000, on_end_of_file: true, rollback_on_errors: false }
    }
}

#[derive(Clone, Debug)]
pub struct MappingVariable {
    pub name: String,
    pub ty: PortType,
    pub start: Owned,
    pub aggregation: VariableAggregation,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The instance's name; `mapplet.instance` inside a mapplet.
    pub name: String,
    pub place: Place,
    /// In port order. Expressions and [`Transformation`] cite ports by their index here.
    pub ports: Vec<Port>,
    pub transformation: Transformation,
    /// It reaches a target, is called by something that does, or has a side effect. A node that is not live must
    /// not be run: it may be opaque, with no problem listed.
    pub live: bool,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// A source's or target's native type is given as the nearest transformation type.
    pub ty: PortType,
    pub input: bool,
    pub output: bool,
    /// The input group of a Union's or Joiner's input port, the output group of a Router's output port, or the view
    /// of an XML source's, qualifier's or target's port; else 0.
    pub group: usize,
    /// Set on variable ports (neither input nor output) and on computed output ports.
    pub formula: Option<Box<Formula>>,
    /// Replaces NULL on an input port, an error on a computed output port, and a miss on a lookup port.
    /// `None` where the export has none, or the stock `ERROR('transformation error')` on an output-only port.
    pub default: Option<Box<Formula>>,
}

/// An expression, and how its result is stored in its port.
#[derive(Clone, Debug)]
pub struct Formula {
    pub expr: Expr,
    pub store: Conversion,
}

#[derive(Clone, Debug)]
pub struct Link {
    pub from_port: usize,
    pub to_port: usize,
    /// From a computed output port straight to a target: `conversion` takes the formula's result before
    /// [`Formula::store`], because PowerCenter does not impose the port's own type there.
    pub unstored: bool,
    pub conversion: Conversion,
}
