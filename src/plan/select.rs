//! Picks the workflow, session or mapping that a command is about.

use super::{SessionCall, TaskGraph};
use crate::diagnostic::{Diagnostic, Result};
use crate::repository::{Definition, Header, Mapping, ObjectKind, Repository, Session, Workflow, same_name};
use crate::settings::Settings;

#[expect(clippy::large_enum_variant, reason = "a command has one")]
pub enum Job<'r> {
    Workflow(TaskGraph<'r>),
    /// A session, or a mapping alone.
    Session(Box<SessionCall<'r>>),
}

/// What the settings name; or else the only workflow, the only session, or the only mapping.
pub fn select<'r>(repository: &'r Repository, settings: &Settings) -> Result<Job<'r>> {
    check_replacements(repository, settings)?;
    let workflows: Vec<&Workflow> = repository.all(ObjectKind::Workflow);
    let mut sessions: Vec<&Session> = repository.all(ObjectKind::Session);
    let mappings: Vec<&Mapping> = repository.all(ObjectKind::Mapping);
    let workflow = |name| Ok(Job::Workflow(TaskGraph::new(repository, one(&workflows, ObjectKind::Workflow, name)?)));
    let mapping = |name| Ok(Job::Session(Box::new(SessionCall::alone(one(&mappings, ObjectKind::Mapping, name)?))));
    for parent in workflows.iter().copied().chain(repository.all(ObjectKind::Worklet)) {
        own_sessions(parent, &mut sessions);
    }
    let session = |name| {
        let session = one(&sessions, ObjectKind::Session, name)?;
        Ok(Job::Session(Box::new(SessionCall::new(repository, session, None))))
    };
    match (settings.workflow.as_deref(), settings.session.as_deref(), settings.mapping.as_deref()) {
        (None, None, None) if !workflows.is_empty() => workflow(None),
        (None, None, None) if !sessions.is_empty() => session(None),
        (name @ Some(_), None, None) => workflow(name),
        (None, name @ Some(_), None) => session(name),
        (None, None, name) => mapping(name),
        _ => Err(Diagnostic::new("ambiguous-name", "name only one of a workflow, a session and a mapping")),
    }
}

/// A root's settings serve all its jobs, so each `[replace.NAME]` must name something in any of the exports.
pub fn check_replacements(repository: &Repository, settings: &Settings) -> Result<()> {
    let is_known = |key: &str| {
        let (session, name) = key.split_once('/').map_or((None, key), |(session, name)| (Some(session), name));
        let mappings: Vec<&Mapping> =
            [ObjectKind::Mapping, ObjectKind::Mapplet].map(|kind| repository.all(kind)).concat();
        let parents: Vec<&Workflow> =
            [ObjectKind::Workflow, ObjectKind::Worklet].map(|kind| repository.all(kind)).concat();
        let mut sessions: Vec<&Session> = repository.all(ObjectKind::Session);
        parents.iter().for_each(|parent| own_sessions(parent, &mut sessions));
        let mut owners = (sessions.iter().map(|it| &it.header.name).chain(mappings.iter().map(|it| &it.header.name)))
            .chain(parents.iter().flat_map(|it| &it.instances).map(|it| &it.name));
        let mut names = mappings.iter().flat_map(|it| &it.instances).flat_map(|it| [&it.name, &it.definition.name]);
        // Inside a mapplet it may follow the mapplet's own name.
        names.any(|it| same_name(it, name.rsplit('.').next().unwrap_or(name)))
            && session.is_none_or(|session| owners.any(|it| same_name(it, session)))
    };
    settings.replacements.0.iter().find(|it| !is_known(&it.0)).map_or(Ok(()), |(key, _)| {
        let problem = Diagnostic::new("bad-setting", format!("[replace] names {key}, which none of the exports has"));
        Err(problem.remedy("name the transformation as `offcenter plan` shows it"))
    })
}

fn own_sessions<'r>(workflow: &'r Workflow, sessions: &mut Vec<&'r Session>) {
    sessions.extend(&workflow.sessions);
    workflow.worklets.iter().for_each(|worklet| own_sessions(worklet, sessions));
}

fn one<'r, T: Definition>(all: &[&'r T], kind: ObjectKind, name: Option<&str>) -> Result<&'r T> {
    let full = |header: &Header| format!("{}/{}", header.folder, header.name);
    let named =
        |it: &&T| name.is_none_or(|name| same_name(name, &it.header().name) || same_name(name, &full(it.header())));
    let choices = |among: &[&T]| {
        let mut names: Vec<_> = among.iter().map(|it| format!("\n    --{kind} {}", full(it.header()))).collect();
        names.sort();
        names.dedup();
        format!("choose one of:{}", names.concat())
    };
    let found: Vec<_> = all.iter().copied().filter(named).collect();
    match (&found[..], name) {
        ([only], _) => Ok(only),
        ([], None) => Err(Diagnostic::new("missing-object", "the exports hold no workflow, session or mapping")),
        ([], Some(name)) => {
            let missing = Diagnostic::new("missing-object", format!("the exports hold no {kind} named {name}"));
            Err(if all.is_empty() { missing } else { missing.remedy(choices(all)) })
        }
        ([first, others @ ..], _) if others.iter().all(|it| same_name(&full(it.header()), &full(first.header()))) => {
            Err(Repository::ambiguous(
                format!("{kind} {}", full(first.header())),
                found.iter().map(|it| &it.header().xml),
            ))
        }
        _ => Err(Diagnostic::new("ambiguous-name", format!("there is more than one {kind} to choose from"))
            .remedy(choices(&found))),
    }
}
