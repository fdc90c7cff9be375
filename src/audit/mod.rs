//! An inventory of many exports, with what runs, what is risky, and an order to migrate in.

mod complexity;
mod data;
mod graphs;
mod jobs;
mod likeness;
mod mappings;
mod order;
pub mod page;
mod report;
pub mod rules;
pub mod workbook;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use graphs::Graphs;
pub use report::*;

use crate::diagnostic::Diagnostic;
use crate::plan::Start;
use crate::repository::{self, Listed, ObjectKind, Repository};
use crate::settings::Settings;

/// What every part of an audit reads.
struct Estate<'r> {
    repository: &'r Repository,
    settings: &'r Settings,
    start: Start,
    /// By folder and name.
    listed: Vec<Listed<'r>>,
    /// The listed objects that another refers to, by position.
    used: hashbrown::HashSet<usize>,
    keys: rules::Keys,
}

impl<'r> Estate<'r> {
    fn all(&self, kind: ObjectKind) -> impl Iterator<Item = Listed<'r>> {
        self.listed.iter().copied().filter(move |it| it.key.kind == kind)
    }

    /// In a folder without workflows, nothing says that a mapping or a session is not run.
    fn unused(&self) -> Vec<Unused> {
        use ObjectKind::*;
        let has = |kind| self.all(kind).map(|it| it.key.folder.to_lowercase()).collect::<hashbrown::HashSet<_>>();
        let (scheduled, designed) = (has(Workflow), has(Mapping));
        let unused = |it: &Listed| {
            let (reason, folders) = match it.key.kind {
                Source | Target | Transformation | Mapplet => ("no mapping uses it", &designed),
                Mapping => ("no session runs it", &scheduled),
                Session | Worklet | Task => ("no workflow runs it", &scheduled),
                Function | Config | Workflow => return None,
            };
            folders.contains(&it.key.folder.to_lowercase()).then(|| Unused {
                kind: it.key.kind.to_string(),
                folder: it.header.folder.clone(),
                name: it.header.name.clone(),
                reason: reason.into(),
                place: it.header.xml.place().to_string(),
            })
        };
        self.listed.iter().filter(|it| !self.used.contains(&it.position)).filter_map(unused).collect()
    }
}

pub fn audit(repository: &Repository, unreadable: Vec<Diagnostic>, settings: &Settings) -> (Audit, Graphs) {
    let mut listed = repository.list();
    listed.sort_by_cached_key(|it| (it.key.folder.to_lowercase(), it.key.name.to_lowercase()));
    let (used, keys) = (repository.used_by(listed.iter().copied()), rules::Keys::new(&listed));
    let estate = Estate { repository, settings, start: Start::at(settings.clock()), listed, used, keys };
    let mut audit = Audit {
        version: 1,
        exports: repository.documents.len(),
        unreadable: unreadable.into_iter().map(Into::into).collect(),
        complexity_formula: complexity::FORMULA.into(),
        unused: estate.unused(),
        ..Audit::default()
    };
    let definitions: Vec<_> = estate.all(ObjectKind::Mapping).collect();
    let roots = jobs::roots(&estate);
    let mut jobs = jobs::Jobs::new(&estate, &definitions, &roots, &mut audit);

    // The last list is for the sessions whose mapping is missing.
    let mut calls = vec![Vec::new(); definitions.len() + 1];
    for (number, session) in audit.sessions.iter().enumerate() {
        calls[session.mapping.unwrap_or(definitions.len())].push((number, &*jobs.calls[number]));
    }
    let study = |(number, calls): (usize, &Vec<_>)| mappings::study(&estate, number, definitions.get(number), calls);
    // The largest first, so that no thread is left alone with one at the end.
    let size = |number: usize| {
        definitions.get(number).and_then(|it| it.get()).map_or(0, |it: &repository::Mapping| it.connectors.len())
    };
    let mut queue: Vec<_> = calls.iter().enumerate().collect();
    queue.sort_by_key(|it| std::cmp::Reverse(size(it.0)));
    let mut studies: Vec<_> = queue.into_iter().par_bridge().map(|it| (it.0, study(it))).collect();
    studies.sort_by_key(|it| it.0);

    let (mut graphs, mut uses, mut prints) = (Graphs::default(), Vec::new(), Vec::new());
    for (_, study) in studies {
        for (number, object) in study.sessions {
            audit.sessions[number].object = object;
        }
        for (session, line, owner, place) in study.commands {
            let session = &audit.sessions[session];
            let (folder, workflow) = (session.object.folder.clone(), session.workflow);
            jobs::command(&mut audit, &folder, &owner, workflow, &line, &place);
        }
        audit.findings.extend(study.findings);
        if let Some(design) = study.design {
            audit.mappings.push(design.mapping);
            graphs.mappings.push(design.graph);
            prints.push(design.prints);
            uses.push(study.uses);
        }
    }
    graphs.workflows = std::mem::take(&mut jobs.graphs);
    data::gather(&uses, &mut audit);
    order::arrange(&mut audit);
    audit.duplicates = likeness::groups(&prints);
    audit.sum_up();
    (audit, graphs)
}

impl Audit {
    fn sum_up(&mut self) {
        for workflow in &mut self.workflows {
            for session in workflow.sessions.iter().map(|&it| &self.sessions[it]).filter(|it| it.active) {
                let named = |it: &Problem| Problem {
                    message: format!("session {}: {}", session.object.name, it.message),
                    ..it.clone()
                };
                workflow.object.problems.extend(session.object.problems.iter().map(named));
                workflow.wave = workflow.wave.max(session.mapping.map_or(0, |it| self.mappings[it].wave));
            }
            workflow.object.runnable = workflow.object.problems.is_empty();
        }
        let rank = |code| rules::RULES.iter().position(|rule| rule.code == code);
        self.findings.sort_by_key(|it| (it.severity, rank(it.code)));
        let count = |&rule: &&'static rules::Rule| Counted {
            rule,
            findings: self.findings.iter().filter(|it| it.code == rule.code).count(),
        };
        self.rules = rules::RULES.iter().map(count).collect();
        (self.blockers, self.folders) = (self.blockers(), self.folders());
    }

    fn blockers(&self) -> Vec<Blocker> {
        let mut blockers = BTreeMap::new();
        let mappings = self.mappings.iter().map(|it| (0, &it.object));
        let others =
            self.sessions.iter().map(|it| (1, &it.object)).chain(self.workflows.iter().map(|it| (2, &it.object)));
        for (kind, object) in mappings.chain(others) {
            let causes: BTreeMap<_, _> = object.problems.iter().rev().map(|it| (it.code, it)).collect();
            for (&code, problem) in &causes {
                let blocker = blockers.entry(code).or_insert_with(|| {
                    let (example, remedy) = (format!("{}: {}", object.name, problem.message), problem.remedy.clone());
                    Blocker { code, mappings: 0, only_cause_of: 0, sessions: 0, workflows: 0, example, remedy }
                });
                *[&mut blocker.mappings, &mut blocker.sessions, &mut blocker.workflows][kind] += 1;
                blocker.only_cause_of += usize::from(kind == 0 && causes.len() == 1);
            }
        }
        let mut blockers: Vec<_> = blockers.into_values().collect();
        blockers.sort_by_key(|it| std::cmp::Reverse((it.mappings, it.sessions, it.workflows)));
        blockers
    }

    fn folders(&self) -> Vec<Folder> {
        let mut folders = BTreeMap::new();
        let mut count = |name: &String, add: &dyn Fn(&mut Folder)| {
            add(folders
                .entry(name.to_lowercase())
                .or_insert_with(|| Folder { name: name.clone(), ..Folder::default() }))
        };
        for mapping in &self.mappings {
            count(&mapping.object.folder, &|it| {
                it.mappings += 1;
                it.runnable_mappings += usize::from(mapping.object.runnable);
                it.complexity += mapping.complexity;
            });
        }
        self.sessions.iter().for_each(|it| count(&it.object.folder, &|it| it.sessions += 1));
        self.workflows
            .iter()
            .for_each(|own| count(&own.object.folder, &|it| it.workflows += usize::from(!own.worklet)));
        self.findings.iter().for_each(|it| count(&it.folder, &|it| it.findings += 1));
        folders.into_values().collect()
    }
}
