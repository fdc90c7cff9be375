//! A session as one task instance calls it, before any parameter is known.

use crate::diagnostic::{Diagnostic, Place, Result};
use crate::repository::{Action, Component, Config, Mapping, Moment, OnError, Properties, Property, Repository};
use crate::repository::{Session, SessionSettings, Step, Task, TaskInstance, same_name};

/// Options that change results and are not honoured: each with its code, and what it asks for.
const REFUSED: [(Property, &str, &str); 4] = [
    (Property::TestLoad, "unsupported-test-load", "a test load"),
    (Property::Pushdown, "unsupported-pushdown", "pushdown optimization"),
    (Property::Pre85Timestamps, "unsupported-timestamp-compatibility", "dates cut to the second"),
    (Property::DynamicPartitioning, "unsupported-partitions", "dynamic partitioning"),
];

#[derive(Clone, Debug)]
pub struct SessionCall<'r> {
    pub folder: String,
    /// The task instance's name, or else the session's, or else the mapping's.
    pub name: String,
    pub place: Place,
    /// `None` if the exports lack it.
    pub mapping: Option<&'r Mapping>,
    /// `None` for a mapping alone.
    pub session: Option<&'r Session>,
    /// Empty if it has none. Parameters in it are not expanded.
    pub parameter_file: String,
    /// Those that do something, in the export's order.
    pub hooks: Vec<Hook>,
    pub stop_if_pre_session_command_fails: bool,
    /// Its Recovery Strategy is Restart task, so it may send rows twice.
    pub restarts: bool,
    /// The configuration object's, the session's and the task instance's, merged.
    pub(super) settings: SessionSettings,
    /// The start of every plan's problems.
    pub(super) problems: Vec<Diagnostic>,
}

/// A command, an email or a variable assignment, before or after a session.
#[derive(Clone, Debug)]
pub struct Hook {
    pub moment: Moment,
    pub step: Step,
    pub place: Place,
}

impl<'r> SessionCall<'r> {
    /// A mapping with PowerCenter's default session settings.
    pub fn alone(mapping: &'r Mapping) -> Self {
        Self { mapping: Some(mapping), ..Self::empty(&mapping.header) }
    }

    fn empty(header: &crate::repository::Header) -> Self {
        Self {
            folder: header.folder.clone(),
            name: header.name.clone(),
            place: header.xml.place(),
            mapping: None,
            session: None,
            parameter_file: String::new(),
            hooks: Vec::new(),
            stop_if_pre_session_command_fails: true,
            restarts: false,
            settings: SessionSettings::default(),
            problems: Vec::new(),
        }
    }

    pub fn new(repository: &'r Repository, session: &'r Session, instance: Option<&TaskInstance>) -> Self {
        let mut call =
            Self { session: Some(session), settings: session.settings.clone(), ..Self::empty(&session.header) };
        if let Some(instance) = instance {
            call.name.clone_from(&instance.name);
            call.settings.overlay(&instance.overrides);
        }
        call.mapping = call.note(repository.resolve(&session.mapping, &session.header.xml));
        if let Some(key) = &call.settings.config {
            match repository.resolve::<Config>(key, &session.header.xml) {
                Ok(config) => drop(call.settings.properties.0.splice(..0, config.properties.0.iter().cloned())),
                // PowerCenter often leaves its stock configuration out of an export.
                Err(problem) if problem.code == "missing-object" && same_name(&key.name, "default_session_config") => {}
                Err(problem) => call.problems.push(problem),
            }
        }
        call.parameter_file = call.settings.properties.text(Property::ParameterFile).trim().into();
        let on_error = call.note(call.settings.properties.choice(Property::OnPreSessionError));
        call.stop_if_pre_session_command_fails = on_error != Some(OnError::Continue);
        call.restarts = same_name(call.settings.properties.text(Property::RecoveryStrategy).trim(), "Restart task");
        let hooks: Vec<_> = call.settings.components.iter().map(|component| hook(repository, component)).collect();
        call.hooks = hooks.into_iter().filter_map(|hook| call.note(hook)?).collect();
        call.refuse(session);
        call
    }

    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    fn refuse(&mut self, session: &Session) {
        let properties = &self.settings.properties;
        self.problems
            .extend(REFUSED.iter().filter_map(|&(property, code, what)| refusal(properties, property, code, what)));
        // A line break inside quotes is always part of the field here.
        let honoured = |pair: &str| pair.trim().is_empty() || same_name(pair.trim(), "MatchQuotesPastEndOfLine=Yes");
        for pair in properties.text(Property::CustomProperties).split(';').filter(|pair| !honoured(pair)) {
            // Its value may be a password.
            let message =
                format!("the custom property {} is not supported", pair.split('=').next().unwrap_or(pair).trim());
            self.problems.push(Diagnostic::new("unsupported-custom-property", message).at(&self.place));
        }
        if let Some(order) = &session.sort_order {
            let problem = Diagnostic::new("unsupported-sort-order", format!("the sort order is {order}, not Binary"));
            self.problems.push(problem.at(&self.place).remedy("set the session's sort order to Binary"));
        }
    }
}

/// Refuses an option by name, if it departs from its default.
pub(super) fn refusal(
    properties: &Properties,
    property: Property,
    code: &'static str,
    what: &str,
) -> Option<Diagnostic> {
    let setting = properties.changed(property)?;
    let message = format!("{} is `{}`, and {what} is not supported", setting.name, setting.value);
    Some(
        Diagnostic::new(code, message)
            .at(&setting.xml.place())
            .remedy("turn it off in the export, if the job can do without"),
    )
}

fn hook(repository: &Repository, component: &Component) -> Result<Option<Hook>> {
    let place = component.xml.place();
    let step = match &component.action {
        Action::Assign(assignments) => Step::Assignment(assignments.clone()),
        Action::Task(task) => task.step(&Properties::default())?,
        Action::ReusableTask(key) if key.name.is_empty() => return Ok(None),
        Action::ReusableTask(key) => repository.resolve::<Task>(key, &component.xml)?.step(&Properties::default())?,
    };
    match (step, component.moment) {
        (Step::Assignment(assignments), _) if assignments.is_empty() => Ok(None),
        (Step::Command { commands, .. }, _) if commands.is_empty() => Ok(None),
        (step, Some(moment)) => Ok(Some(Hook { moment, step, place })),
        (_, None) => Err(Diagnostic::new("unsupported-task", format!("a {} cannot run", component.kind)).at(&place)),
    }
}
