//! Workflows and worklets.

use super::task::assignments;
use super::{Assignment, Header, Import, Key, ObjectKind, Properties, Session, SessionSettings, Task, Variable};
use crate::diagnostic::Result;
use crate::export::{Xml, mirror};

/// A workflow or a worklet.
#[derive(Clone, Debug)]
pub struct Workflow {
    pub header: Header,
    pub properties: Properties,
    /// Its non-reusable tasks, sessions and worklets.
    pub tasks: Vec<Task>,
    pub sessions: Vec<Session>,
    pub worklets: Vec<Workflow>,
    pub instances: Vec<TaskInstance>,
    pub links: Vec<WorkflowLink>,
    /// The user-defined ones.
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug)]
pub struct TaskInstance {
    pub name: String,
    pub definition: Key,
    pub reusable: bool,
    pub enabled: bool,
    /// Input links are treated as AND, not OR.
    pub needs_all_links: bool,
    pub fail_parent_if_fails: bool,
    pub fail_parent_if_not_run: bool,
    pub overrides: SessionSettings,
    /// Values that cross a worklet's boundary.
    pub assignments: Vec<Assignment>,
    pub xml: Xml,
}

#[derive(Clone, Debug)]
pub struct WorkflowLink {
    pub from: String,
    pub to: String,
    /// Empty is true.
    pub condition: String,
    pub xml: Xml,
}

/// Which runs of a workflow may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    None,
    UniqueNames,
    SameName,
}

impl Workflow {
    pub fn concurrency(&self) -> Concurrency {
        let set = |property| self.properties.changed(property).is_some();
        match (set(super::Property::ConcurrentSameName), set(super::Property::ConcurrentUniqueNames)) {
            (true, _) => Concurrency::SameName,
            (_, true) => Concurrency::UniqueNames,
            _ => Concurrency::None,
        }
    }

    pub(super) fn import(import: Import, workflow: &mirror::Workflow) -> Result<Self> {
        let link = |it: &mirror::Link| WorkflowLink {
            from: it.fromtask.into(),
            to: it.totask.into(),
            condition: it.condition.into(),
            xml: import.xml(it.index),
        };
        Ok(Self {
            header: import.header(workflow.name, workflow.index),
            properties: Properties::import(import, &workflow.attributes),
            tasks: workflow.tasks.iter().map(|it| Task::import(import, it)).collect(),
            sessions: workflow.sessions.iter().map(|it| Session::import(import, it)).collect(),
            worklets: workflow.worklets.iter().map(|it| Self::import(import, it)).collect::<Result<_>>()?,
            instances: workflow.instances.iter().map(|it| instance(import, it)).collect::<Result<_>>()?,
            links: workflow.links.iter().map(link).collect(),
            variables: Variable::import_all(import, &workflow.variables),
        })
    }

    pub fn references(&self) -> Vec<Key> {
        let reusable = self.instances.iter().filter(|it| it.reusable).map(|it| it.definition.clone());
        let sessions = self.sessions.iter().flat_map(Session::references);
        let overrides = self.instances.iter().flat_map(|it| it.overrides.references());
        reusable.chain(sessions).chain(overrides).chain(self.worklets.iter().flat_map(Self::references)).collect()
    }
}

fn instance(import: Import, it: &mirror::TaskInstance) -> Result<TaskInstance> {
    let kind = match it.tasktype {
        "Session" => ObjectKind::Session,
        "Worklet" => ObjectKind::Worklet,
        _ => ObjectKind::Task,
    };
    // Its overrides have the shape of a session.
    let overrides: mirror::Session = import.document.element(it.index).deserialize()?;
    Ok(TaskInstance {
        name: it.name.into(),
        definition: Key::new(kind, import.folder, it.taskname),
        reusable: it.reusable,
        enabled: it.isenabled.unwrap_or(true),
        needs_all_links: it.treat_inputlink_as_and.unwrap_or(true),
        fail_parent_if_fails: it.fail_parent_if_instance_fails,
        fail_parent_if_not_run: it.fail_parent_if_instance_did_not_run,
        overrides: SessionSettings::import(import, &overrides),
        assignments: assignments(&it.pairs),
        xml: import.xml(it.index),
    })
}
