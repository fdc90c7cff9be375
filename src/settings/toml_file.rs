//! Reads `offcenter.toml`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{ByInstance, Commands, FileSetting, Service, Settings, TextEncoding, is_url};
use crate::diagnostic::{Diagnostic, Result};
use crate::value::Date;

pub const FILE_NAME: &str = "offcenter.toml";

/// Keys are spelled as the command line's options are.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    exports: Vec<PathBuf>,
    workflow: Option<String>,
    session: Option<String>,
    mapping: Option<String>,
    source_dir: Option<PathBuf>,
    target_dir: Option<PathBuf>,
    source: BTreeMap<String, PathBuf>,
    target: BTreeMap<String, PathBuf>,
    connection: BTreeMap<String, String>,
    database: BTreeMap<String, super::DatabaseOptions>,
    create_tables: bool,
    peek: Vec<String>,
    peek_rows: Option<usize>,
    set: toml::Table,
    replace: toml::Table,
    param_file: Option<PathBuf>,
    param: toml::Table,
    paths: BTreeMap<String, PathBuf>,
    service: Service,
    email: super::Email,
    chain_limit: Option<u64>,
    commands: Commands,
    allow_commands: bool,
    skip_commands: bool,
    now: Option<toml::Value>,
    threads: Option<std::num::NonZeroUsize>,
    memory_limit: Option<toml::Value>,
}

impl Settings {
    /// The settings of `root`, which need not have a file. Paths in the file are relative to the root.
    pub fn load(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root).map_err(|error| Diagnostic::io("find", root, &error))?;
        let path = root.join(FILE_NAME);
        let bad = |why: String| Diagnostic::new("bad-setting", format!("{}: {why}", path.display()));
        let written = file_text(&root)?;
        let file: File = toml::from_str(&written).map_err(|error| bad(describe(&error, &written)))?;
        let under_root = |path: PathBuf| if is_url(&path.to_string_lossy()) { path } else { root.join(path) };
        let by_name = |map: BTreeMap<String, PathBuf>| map.into_iter().map(|(k, v)| (k, under_root(v))).collect();
        let mut settings = Self {
            exports: file.exports.into_iter().map(under_root).collect(),
            workflow: file.workflow,
            session: file.session,
            mapping: file.mapping,
            source_dir: file.source_dir.map(under_root),
            target_dir: file.target_dir.map(under_root),
            sources: ByInstance(by_name(file.source)),
            targets: ByInstance(by_name(file.target)),
            connections: file.connection,
            databases: file.database,
            create_tables: file.create_tables,
            peeks: ByInstance(file.peek.into_iter().map(|instance| (instance, ())).collect()),
            peek_rows: file.peek_rows,
            param_file: file.param_file.map(under_root),
            paths: by_name(file.paths),
            service: file.service,
            email: file.email,
            chain_limit: file.chain_limit,
            commands: Commands { allow_all: file.allow_commands, skip_all: file.skip_commands, ..file.commands },
            now: file.now.map(|now| parse_now(&text(&now))).transpose().map_err(bad)?,
            threads: file.threads.map(Into::into),
            memory_limit: file.memory_limit.map(|limit| parse_memory_limit(&text(&limit))).transpose().map_err(bad)?,
            root: root.clone(),
            ..Self::default()
        };
        for (address, value) in dotted(&file.set) {
            settings.set(&address, &value).map_err(|problem| bad(problem.message))?;
        }
        for (address, expression) in dotted(&file.replace) {
            let (instance, port) = split(&address).map_err(|problem| bad(problem.message))?;
            settings.replacements.0.push((instance.into(), (port.into(), expression)));
        }
        dotted(&file.param).into_iter().for_each(|(name, value)| settings.parameters.set(&name, value));
        Ok(settings)
    }

    /// Takes one `INSTANCE.KEY` and its value.
    pub fn set(&mut self, address: &str, value: &str) -> Result<()> {
        let (instance, key) = split(address)?;
        self.file_settings.0.push((instance.into(), FileSetting::parse(key, value)?));
        Ok(())
    }
}

/// The text of a root's settings, which is empty if it has no file.
pub fn file_text(root: &Path) -> Result<String> {
    let path = root.join(FILE_NAME);
    match std::fs::read(&path) {
        Ok(bytes) => TextEncoding::default().decode(&bytes, path.display()).map_err(|it| it.remedy("save it as UTF-8")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(Diagnostic::io("read", &path, &error)),
    }
}

/// The library's own rendering quotes the line, which may hold a password.
fn describe(error: &toml::de::Error, text: &str) -> String {
    let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count()) + 1;
    format!("line {line}: {}", error.message())
}

fn split(address: &str) -> Result<(&str, &str)> {
    address.rsplit_once('.').ok_or_else(|| Diagnostic::new("bad-setting", format!("{address} is not INSTANCE.KEY")))
}

/// Flattens nested tables, so that `a.b = 1` and `"a.b" = 1` mean the same.
fn dotted(table: &toml::Table) -> Vec<(String, String)> {
    let entry = |(key, value): (&String, &toml::Value)| match value {
        toml::Value::Table(inner) => dotted(inner).into_iter().map(|(rest, v)| (format!("{key}.{rest}"), v)).collect(),
        value => vec![(key.clone(), text(value))],
    };
    table.iter().flat_map(entry).collect()
}

fn text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Datetime(date) => date.to_string(),
        toml::Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// A date, or a date and time, in ISO 8601.
pub fn parse_now(text: &str) -> std::result::Result<Date, String> {
    let moment = text.trim().replace(' ', "T");
    let midnight = || moment.parse::<chrono::NaiveDate>().map(Date::from);
    moment.parse().or_else(|_| midnight()).map_err(|_| format!("{text} is not a time such as 2024-01-31T08:00:00"))
}

pub fn parse_memory_limit(text: &str) -> std::result::Result<u64, String> {
    text.parse::<bytesize::ByteSize>().map(|size| size.0).map_err(|_| format!("{text} is not a size such as 512MiB"))
}
