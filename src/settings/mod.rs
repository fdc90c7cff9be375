//! What an export does not say: `offcenter.toml`, paths, parameters and the service's settings.

mod file_format;
mod file_options;
mod file_setting;
mod instance;
mod parameter_file;
mod parameters;
mod paths;
pub mod secrets;
mod service;
mod text;
mod toml_file;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use file_format::{FileFormat, Header, Layout, decode_octal};
pub use file_options::*;
pub use file_setting::FileSetting;
pub use instance::ByInstance;
pub use parameter_file::{ParameterFile, Position};
pub use parameters::Parameters;
pub use paths::{Paths, Purpose, STATE_DIRECTORY, is_anchored, is_url, match_case};
pub use service::{DataMovement, LineEnding, NullComparison, Service};
pub use text::{SERVICE_CODE_PAGE, TextEncoding, encoding_named, listed_names};
pub use toml_file::{FILE_NAME, file_text, parse_memory_limit, parse_now};

use crate::diagnostic::Result;
use crate::value::Date;

/// `offcenter.toml`, with the command line's options laid over it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Absolute.
    pub root: PathBuf,
    pub exports: Vec<PathBuf>,
    pub workflow: Option<String>,
    pub session: Option<String>,
    pub mapping: Option<String>,
    pub source_dir: Option<PathBuf>,
    pub target_dir: Option<PathBuf>,
    /// `--source`.
    pub sources: ByInstance<PathBuf>,
    /// `--target`.
    pub targets: ByInstance<PathBuf>,
    /// `--set`. A later entry outranks an earlier one.
    pub file_settings: ByInstance<FileSetting>,
    /// `--peek`, and how many rows it keeps.
    pub peeks: ByInstance<()>,
    pub peek_rows: Option<usize>,
    /// The instances that the command line names, each of which the job must have.
    pub flagged_instances: Vec<String>,
    /// `[replace.INSTANCE]`: an output port and its expression, for a transformation that cannot run.
    pub replacements: ByInstance<(String, String)>,
    pub connections: BTreeMap<String, String>,
    /// `[database.NAME]`, by connection or `*`.
    pub databases: BTreeMap<String, DatabaseOptions>,
    /// `--create-tables`, for every connection.
    pub create_tables: bool,
    pub param_file: Option<PathBuf>,
    /// `--param`, which outranks every parameter file.
    pub parameters: Parameters,
    /// Each directory of an export that lies outside the root, and the directory that stands for it.
    pub paths: Vec<(String, PathBuf)>,
    pub service: Service,
    pub commands: Commands,
    pub now: Option<Date>,
    pub email: Email,
    /// The most runs that a chain of `pmcmd` lines may start.
    pub chain_limit: Option<u64>,
    /// Where each file target's rows are also written, for `verify`.
    pub keep_rows: Option<PathBuf>,
    pub threads: Option<usize>,
    pub memory_limit: Option<u64>,
    /// Bytes of a file that one batch holds. Results do not depend on it.
    pub block_size: Option<usize>,
}

/// `[email]` in `offcenter.toml`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Email {
    /// The server's URL. Without one, emails go to the root's outbox.
    pub smtp: Option<String>,
    pub from: Option<String>,
}

/// What becomes of an export's shell commands.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Commands {
    #[serde(skip)]
    pub allow_all: bool,
    #[serde(skip)]
    pub skip_all: bool,
    /// Commands as the export spells them.
    pub allow: Vec<String>,
    pub skip: Vec<String>,
    pub replace: BTreeMap<String, String>,
}

/// What a connection to a database has besides its URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DatabaseOptions {
    /// For the tables that are named without one.
    pub schema: Option<String>,
    /// Run as written, each time that it connects.
    pub environment_sql: String,
    /// Missing targets are created on a server too.
    pub create_tables: bool,
    /// The export's SQL is not rewritten.
    pub as_written: bool,
}

impl Settings {
    pub fn database(&self, connection: &str) -> DatabaseOptions {
        let named = self.databases.iter().find(|(known, _)| known.eq_ignore_ascii_case(connection)).map(|(_, it)| it);
        let options = named.or(self.databases.get("*")).cloned().unwrap_or_default();
        DatabaseOptions { create_tables: options.create_tables || self.create_tables, ..options }
    }

    /// The URL of a connection, or of `*`, with each `${VAR}` taken from the environment.
    pub fn connection(&self, name: &str) -> Result<Option<String>> {
        let named = self.connections.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, url)| url);
        named.or(self.connections.get("*")).map(|url| secrets::from_environment(url)).transpose()
    }

    /// The service's local time, unless `--now` fixes it.
    pub fn clock(&self) -> Date {
        self.now.unwrap_or_else(|| self.service.local_time())
    }
}
