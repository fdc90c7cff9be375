//! The Python process that runs translations, so that Spark or dbt starts once for many.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Result};
use crate::translate::Platform;

pub struct Worker {
    process: Child,
    answers: BufReader<ChildStdout>,
    log: std::fs::File,
}

#[derive(Deserialize)]
struct Answer {
    missing: Option<String>,
    failure: Option<String>,
}

/// The interpreter that has Spark or dbt.
pub fn python() -> std::ffi::OsString {
    std::env::var_os("OFFCENTER_PYTHON").unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into())
}

impl Worker {
    /// It has loaded the engine, or else the error says how to install that.
    pub fn start(platform: Platform, on_postgres: bool) -> Result<Self> {
        let (modules, packages) = match (platform, on_postgres) {
            (Platform::Spark, _) => (&["pyspark.sql"][..], "'pyspark[sql]', with Java 17 or later"),
            (Platform::Dbt, false) => (&["dbt.cli.main", "dbt.adapters.duckdb"][..], "dbt-core dbt-duckdb"),
            (Platform::Dbt, true) => (&["dbt.cli.main", "dbt.adapters.postgres"][..], "dbt-core dbt-postgres"),
        };
        let missing = |cause: String| {
            let problem =
                Diagnostic::new("missing-engine", format!("{} cannot start {platform:?}: {cause}", python().display()));
            problem.remedy(format!("pip install {packages}; OFFCENTER_PYTHON names another Python"))
        };
        let start = || {
            let log = tempfile::tempfile()?;
            let mut command = Command::new(python());
            command.args(["-c", include_str!("worker.py")]).args(modules).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut process = command.stderr(log.try_clone()?).spawn()?;
            Ok(Self { answers: BufReader::new(process.stdout.take().expect("piped")), process, log })
        };
        let mut worker = start().map_err(|error: std::io::Error| missing(error.to_string()))?;
        worker.answer().map_err(|it| missing(it.message))?.missing.map_or(Ok(worker), |cause| Err(missing(cause)))
    }

    fn answer(&mut self) -> Result<Answer> {
        let mut line = String::new();
        self.answers.read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok()).ok_or_else(|| {
            let mut log = Vec::new();
            _ = self.log.rewind().and_then(|()| self.log.read_to_end(&mut log));
            Diagnostic::new(
                "missing-engine",
                format!("Python ended: {}", String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]).trim()),
            )
        })
    }

    /// Gives the cause if the project fails.
    pub fn run(&mut self, request: &serde_json::Value) -> Result<Option<String>> {
        _ = writeln!(self.process.stdin.as_mut().expect("piped"), "{request}");
        Ok(self.answer()?.failure)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        _ = self.process.wait();
    }
}
