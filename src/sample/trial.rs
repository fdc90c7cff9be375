//! Runs a sample's sessions on the engine, in a root of their own.

use std::path::Path;
use std::sync::Arc;

use super::{Home, Sample, grid, scratch};
use crate::connect::database::Binding;
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::{self, Environment, Report, Role};
use crate::plan::Transformation;
use crate::settings::{ByInstance, Settings};
use crate::sql::{Dialect, quoted};
use crate::state::Store;
use crate::value::Value;

/// What one session left.
pub struct Outcome {
    pub failure: Option<Diagnostic>,
    /// The lines of each target's files, and the rows of each table in sorted order.
    pub outputs: Vec<(String, Vec<String>)>,
}

/// How well sessions did on a sample; more is better, and the first field counts most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    pub succeeded: usize,
    pub writing: usize,
    targets: usize,
    /// Every target got rows.
    pub is_full: bool,
}

impl Score {
    pub fn of(reports: &[Report]) -> Self {
        let got_rows =
            |report: &Report| report.counts.iter().filter(|it| it.role == Role::Target).map(|it| it.rows > 0).collect();
        let sessions: Vec<Vec<bool>> = reports.iter().filter(|it| it.failure.is_none()).map(got_rows).collect();
        Self {
            succeeded: sessions.len(),
            writing: sessions.iter().filter(|targets| targets.contains(&true)).count(),
            targets: sessions.iter().flatten().filter(|&&it| it).count(),
            is_full: !sessions.concat().contains(&false),
        }
    }
}

impl Sample<'_> {
    /// Why one of the sessions cannot run, on any data.
    pub fn problems(&self, session: usize) -> Vec<Diagnostic> {
        self.sessions[session].bind(&self.settings).problems
    }

    fn environment(&self, root: &Path, peeks: ByInstance<()>) -> Result<Environment> {
        self.write(root)?;
        let Settings { file_settings, replacements, parameters, service, .. } = self.settings.clone();
        let (threads, peek_rows) = (Some(1), Some(usize::MAX));
        let settings = Settings {
            file_settings,
            replacements,
            parameters,
            service,
            threads,
            peeks,
            peek_rows,
            ..Settings::load(root)?
        };
        Ok(Environment::new(settings, Store::open_existing(root)?, Arc::new(|_, _| {})))
    }

    /// Runs the sessions one after another, and no other task. With `peeks`, the reports hold each target's rows.
    pub fn reports(&self, peeks: bool) -> Result<Vec<Report>> {
        let plans = self.sessions.iter().filter(|_| peeks).map(|it| it.bind(&self.settings));
        let nodes = plans.flat_map(|plan| plan.graph.into_nodes_edges().0).map(|node| node.weight);
        let targets = nodes.filter(|node| matches!(node.transformation, Transformation::Target(_)));
        let root = scratch()?;
        let environment = self.environment(root.path(), ByInstance(targets.map(|node| (node.name, ())).collect()))?;
        Ok(self.sessions.iter().map(|it| engine::run(&it.bind(&environment.settings), &environment)).collect())
    }

    /// Runs one of the sessions alone.
    pub fn outcome(&self, session: usize) -> Result<Outcome> {
        let root = scratch()?;
        let environment = self.environment(root.path(), ByInstance::default())?;
        let report = engine::run(&self.sessions[session].bind(&environment.settings), &environment);
        // A file's name or a directory may be among the data.
        let here = root.path().to_string_lossy();
        let mut outputs = Vec::new();
        for count in report.counts.iter().filter(|it| it.role == Role::Target && !it.committed && !it.files.is_empty())
        {
            let mut lines = Vec::new();
            for file in count.files.iter().filter(|file| !file.starts_with(root.path().join("BadFiles"))) {
                let bytes = std::fs::read(file).map_err(|error| Diagnostic::io("read", file, &error))?;
                let text =
                    |line: &[u8]| String::from_utf8(line.into()).unwrap_or_else(|_| line.escape_ascii().to_string());
                let own = bytes
                    .split_inclusive(|&byte| byte == b'\n')
                    .map(|line| text(line.strip_suffix(b"\n").unwrap_or(line)));
                let name =
                    file.file_name().filter(|_| count.files.len() > 1).map(|name| format!("{}: ", name.display()));
                lines.extend(own.map(|line| name.clone().unwrap_or_default() + &line.replace(&*here, "$PMRootDir")));
            }
            outputs.push((count.instance.clone(), lines));
        }
        for dataset in &self.datasets.all {
            let Home::Table { database, .. } = &dataset.home else { continue };
            let mut lines = Vec::new();
            let mut keep = |row: &[Value<'_>]| {
                let cells = dataset.columns.iter().zip(row).filter(|(_, value)| !value.is_null());
                let cell = |(column, &value): (&crate::plan::TableColumn, &Value<'_>)| {
                    format!("{}={}", column.name, grid::shown(&grid::cell(&value.into())))
                };
                lines.push(cells.map(cell).collect::<Vec<_>>().join(", ").replace(&*here, "$PMRootDir"));
                Ok(())
            };
            let binding =
                Binding::new(&dataset.name, &format!("sqlite:{}", database.display()), &environment.settings)?;
            binding.open(false, Vec::new())?.query(
                &format!("SELECT * FROM {}", quoted(&dataset.name)),
                Dialect::Standard,
                &mut keep,
            )?;
            lines.sort();
            outputs.push((format!("table {}", dataset.name), lines));
        }
        let failure = report.failure.map(|it| Diagnostic { message: it.message.replace(&*here, "$PMRootDir"), ..it });
        Ok(Outcome { failure, outputs })
    }
}
