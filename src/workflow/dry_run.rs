//! What a job would run, read, write and execute.

use serde::Serialize;

use super::parameters::Layers;
use super::run::Run;
use super::{Order, Runner};
use crate::diagnostic::Diagnostic;
use crate::plan::Job;
use crate::settings::secrets;

#[derive(Default, Serialize)]
pub struct Forecast {
    pub tasks: Vec<TaskForecast>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub problems: Vec<Diagnostic>,
    /// Each name that is given and matches no parameter, with its warning.
    #[serde(skip)]
    pub unknown: Vec<(String, String)>,
}

#[derive(Default, Serialize)]
pub struct TaskForecast {
    pub name: String,
    pub kind: &'static str,
    pub enabled: bool,
    /// Each input link's task and condition.
    pub after: Vec<(String, String)>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub executes: Vec<String>,
    pub parameters: Vec<Resolved>,
}

#[derive(Serialize)]
pub struct Resolved {
    pub name: String,
    pub value: Option<String>,
    pub from: String,
}

impl TaskForecast {
    /// `saved` says whether the last run left a value for it.
    pub(super) fn resolve(&mut self, name: &str, value: Option<&str>, layers: &Layers, saved: bool) {
        let otherwise = match value.filter(|value| !value.is_empty()) {
            _ if saved => "saved by the last run",
            Some(_) => "its default",
            None => "nowhere, so it has its type's default",
        };
        let shown = |value| if secrets::is_secret_name(name) { "***".into() } else { secrets::mask(value) };
        if !self.parameters.iter().any(|known| known.name.eq_ignore_ascii_case(name)) {
            let from = layers.origin(name).unwrap_or(otherwise).into();
            self.parameters.push(Resolved { name: name.into(), value: value.map(shown), from });
        }
    }
}

impl Runner {
    /// Touches nothing.
    pub fn dry_run(&self, job: &Job<'_>, order: Order) -> Forecast {
        match Run::new(self.clone(), job, order) {
            Ok(run) => {
                let forecast = run.forecast(job, true).0;
                Forecast { warnings: self.take_warnings(), ..forecast }
            }
            Err(problem) => Forecast { problems: vec![problem], ..Forecast::default() },
        }
    }
}
