//! Pairs the objects of two sets of exports, and compares each pair so that an edit is listed once.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use super::edits::Edit;
use super::pairing::{Pairing, Partners, hash};
use super::{Change, Compared, Effect, Report, grouped, judged};
use crate::plan::normal::{Normal, Subject};
use crate::plan::{Start, bind};
use crate::repository::{Listed, Mapping, ObjectKind, Repository, Session, same_name};
use crate::settings::Settings;

/// Worklets that hold themselves would nest for ever.
const DEEPEST: usize = 32;

struct Comparer<'r> {
    repositories: [&'r Repository; 2],
    /// The versions of each pair that is compared in its own right.
    listed: HashSet<[u64; 2]>,
    /// Whether both sides have the same user-defined functions, which a version does not cover.
    same_functions: bool,
    /// Each edit is traced to the targets, which takes most of the time.
    traces: bool,
}

/// Compares `only` those two objects, or else all.
pub fn compare<'r>(repositories: [&'r Repository; 2], only: Option<[Subject<'r>; 2]>) -> Report<'r> {
    report(repositories, only, true)
}

/// The edits that [`compare`] lists whatever they reach. Nothing is traced, so the report has no verdict to rely on: only
/// an unknown attribute is given its effect.
pub fn untraced(repositories: [&Repository; 2]) -> Report<'_> {
    report(repositories, None, false)
}

fn report<'r>(repositories: [&'r Repository; 2], only: Option<[Subject<'r>; 2]>, traces: bool) -> Report<'r> {
    let (old, new) = rayon::join(|| repositories[0].list(), || repositories[1].list());
    let lists = [old, new];
    // Each is kept, for the steps that ask on one thread.
    lists.par_iter().flatten().for_each(|it| _ = it.version());
    let functions = |side: usize| -> HashSet<_> {
        lists[side].iter().filter(|it| it.key.kind == ObjectKind::Function).map(|it| it.version()).collect()
    };
    let mut comparer =
        Comparer { repositories, listed: HashSet::new(), same_functions: functions(0) == functions(1), traces };
    if let Some(subjects) = only {
        return Report { objects: comparer.pair(subjects, subjects[1].header().name.clone(), 0), unchanged: 0 };
    }
    let (pairs, singles) = pair_up(&lists);
    // What a compared mapping uses is compared as part of it.
    let is_definition = |pair: &[Listed; 2]| (pair[0].key.kind as u8) < ObjectKind::Mapping as u8;
    let (definitions, mut pairs): (Vec<_>, Vec<_>) = pairs.into_iter().partition(is_definition);
    let differing: Vec<_> = definitions.into_iter().filter(|&pair| !comparer.is_same(pair)).collect();
    let covered = [0, 1].map(|side| {
        // A version covers all that its object uses, so only a mapping that differs can use what differs.
        let users = pairs.iter().filter(|&&pair| pair[side].key.kind == ObjectKind::Mapping && !comparer.is_same(pair));
        repositories[side].used_by(users.map(|pair| pair[side]))
    });
    let is_covered = |pair: &[Listed; 2]| [0, 1].iter().all(|&side| covered[side].contains(&pair[side].position));
    let (covered_pairs, uncovered): (Vec<_>, Vec<_>) = differing.into_iter().partition(is_covered);
    pairs.extend(uncovered);
    comparer.listed = pairs.iter().map(|pair| pair.map(|it| it.version())).collect();

    let folders = repositories.map(Repository::folders);
    let one_folder = folders.iter().all(|folders| folders.len() == 1);
    let compared: Vec<_> = pairs.par_iter().map(|&pair| comparer.listed_pair(pair, one_folder)).collect();
    let mut report = Report { unchanged: compared.iter().filter(|it| it.is_empty()).count(), objects: Vec::new() };
    for (name, facts) in &folders[1] {
        let Some(old) = folders[0].iter().find(|old| one_folder || same_name(&old.0, name)) else { continue };
        let plan = |facts: &crate::repository::Facts| Normal {
            kind: ObjectKind::Config,
            folder: name.clone(),
            name: String::new(),
            facts: facts.clone(),
            nodes: Vec::new(),
        };
        let mut folder = comparer.plans([plan(&old.1), plan(facts)], &HashSet::new());
        folder.title = format!("folder {name}");
        folder.changes.extend(
            (!same_name(&old.0, name))
                .then(|| Change::whole(format!("renamed from {}", old.0), Effect::Operational, None)),
        );
        report.objects.extend(Some(folder).filter(|it| !it.changes.is_empty()));
    }
    report.objects.extend(compared.into_iter().flatten());
    // A mapping's plan does not show which folder or database holds a definition that it uses.
    let moved = covered_pairs.iter().filter(|pair| !one_folder && !same_name(&pair[0].key.folder, &pair[1].key.folder));
    report.objects.extend(moved.map(|pair| {
        alone(pair[1], None, Change::whole(format!("moved from {}", pair[0].key.folder), Effect::None, None), 1)
    }));
    for side in [0, 1].into_iter().filter(|&side| !singles[side].is_empty()) {
        let runs = |it: &Listed| {
            use ObjectKind::{Mapping, Session, Workflow, Worklet};
            matches!(it.key.kind, Mapping | Session | Workflow | Worklet)
        };
        let users = if singles[side].iter().all(runs) { &[] } else { &lists[side][..] };
        let used = repositories[side].used_by(users.iter().copied());
        let single = |&listed: &Listed<'r>| {
            let plan = Subject::new(listed).plan(repositories[side]);
            let effect = match listed.key.kind {
                ObjectKind::Mapping => Effect::Data,
                _ if runs(&listed) => Effect::Operational,
                // Whatever uses it shows what it does.
                _ if used.contains(&listed.position) => Effect::None,
                ObjectKind::Config if listed.key.name == "default_session_config" => Effect::None,
                _ => Effect::Operational,
            };
            let change = Change::whole(["removed", "added"][side], effect, Some(&plan));
            alone(listed, Some(plan), change, side)
        };
        report.objects.par_extend(singles[side].par_iter().map(single));
    }
    report
}

fn alone<'r>(listed: Listed, plan: Option<Normal<'r>>, change: Change, side: usize) -> Compared<'r> {
    let (mut plans, mut partners) = ([None, None], Partners::default());
    partners.0[side] = vec![None; plan.as_ref().map_or(0, |plan| plan.nodes.len())];
    plans[side] = plan;
    Compared { title: listed.key.to_string(), plans, changes: vec![change], trial: None, subjects: None, partners }
}

/// The pairs, and each side's objects that have no partner.
fn pair_up<'r>(lists: &[Vec<Listed<'r>>; 2]) -> (Vec<[Listed<'r>; 2]>, [Vec<Listed<'r>>; 2]) {
    let mut namesakes: HashMap<_, [Vec<Listed>; 2]> = HashMap::with_capacity(lists[0].len());
    for side in [0, 1] {
        for &it in &lists[side] {
            let rank = it.key.kind as u8;
            let is_definition = rank < ObjectKind::Mapping as u8;
            namesakes.entry((is_definition, rank, it.key.name.to_lowercase())).or_default()[side].push(it);
        }
    }
    let (mut pairs, mut singles) = (Vec::new(), [Vec::new(), Vec::new()]);
    let folder = |it: &Listed| hash(it.key.folder.to_lowercase());
    let tests: [&dyn Fn(&Listed) -> u64; 6] = [
        &|it| hash((folder(it), it.version())),
        &|it| hash((folder(it), &it.key.database, it.header.xml.file().file_name())),
        &|it| hash((folder(it), &it.key.database)),
        &folder,
        &|it| it.version(),
        &|_| 0,
    ];
    let mut namesakes = Vec::from_iter(namesakes);
    namesakes.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
    for (_, mut sides) in namesakes {
        if let [&[old], &[new]] = sides.each_ref().map(Vec::as_slice) {
            pairs.push([old, new]);
            continue;
        }
        for test in tests {
            let partners = Partners::by_name([0, 1].map(|side| sides[side].iter().map(test).collect()));
            pairs.extend(partners.pairs().map(|[old, new]| [sides[0][old], sides[1][new]]));
            sides = [0, 1].map(|side| partners.single(side).map(|index| sides[side][index]).collect());
        }
        singles.iter_mut().zip(sides).for_each(|(singles, left)| singles.extend(left));
    }
    (pairs, singles)
}

/// The same for an edit of a mapping and for that edit as a session of the mapping shows it.
fn signature(plans: [&Normal; 2], edit: &Edit, effect: Effect) -> u64 {
    let nodes = [0, 1].map(|side| edit.node[side].map(|node| plans[side].nodes[node].title()));
    hash((nodes, &edit.port, &edit.what, &edit.values, edit.identity, effect as u8))
}

impl<'r> Comparer<'r> {
    fn listed_pair(&self, pair: [Listed<'r>; 2], one_folder: bool) -> Vec<Compared<'r>> {
        let subjects = pair.map(Subject::new);
        let mut compared =
            if self.is_same(pair) { Vec::new() } else { self.pair(subjects, pair[1].key.name.clone(), 0) };
        if !one_folder && !same_name(&pair[0].key.folder, &pair[1].key.folder) {
            compared.push(alone(
                pair[1],
                None,
                Change::whole(format!("moved from {}", pair[0].key.folder), Effect::Operational, None),
                1,
            ));
        }
        compared
    }

    fn is_same(&self, pair: [Listed; 2]) -> bool {
        pair[0].version() == pair[1].version() && self.same_surroundings(pair.map(Subject::new))
    }

    /// Whether two subjects of one version must have the same plan.
    fn same_surroundings(&self, subjects: [Subject; 2]) -> bool {
        let [old, new] = subjects.map(Subject::header);
        self.same_functions && old.folder == new.folder && old.repository == new.repository
    }

    fn version(&self, side: usize, subject: Subject) -> u64 {
        self.repositories[side].version_of(&subject.header().xml, subject.references())
    }

    /// The pair if it differs, and then the sessions and worklets inside it that differ.
    fn pair(&self, subjects: [Subject<'r>; 2], name: String, depth: usize) -> Vec<Compared<'r>> {
        let mut with_mapping = true;
        let mut listed_elsewhere = HashSet::new();
        if let [Subject::Session(old, old_call), Subject::Session(new, new_call)] = subjects {
            let sessions: [&Session; 2] = [old, new];
            let mapping = |side: usize| {
                self.repositories[side].resolve::<Mapping>(&sessions[side].mapping, &sessions[side].header.xml)
            };
            match [0, 1].map(mapping) {
                [Ok(old), Ok(new)] => self.note(
                    [old, new].map(|it| Subject::Mapping(ObjectKind::Mapping, it)),
                    true,
                    &mut listed_elsewhere,
                ),
                // An export often leaves the mapping out.
                _ => with_mapping = false,
            }
            if [old_call, new_call].iter().all(|call| call.is_some_and(|it| it.reusable)) {
                self.note(sessions.map(|it| Subject::Session(it, None)), with_mapping, &mut listed_elsewhere);
            }
        }
        let mut plans = [0, 1].map(|side| subjects[side].plan_with(self.repositories[side], with_mapping));
        plans[1].name.clone_from(&name);
        let mut compared = Compared { subjects: Some(subjects), ..self.plans(plans, &listed_elsewhere) };
        // An edit that no value passes through can still make a plan invalid.
        if self.traces
            && with_mapping
            && compared.changes.iter().map(|change| change.effect).max() == Some(Effect::None)
        {
            let [old, new] = [0, 1].map(|side| self.problems(side, subjects[side]));
            if old != new {
                let change = Change::whole("problems that stop a run", Effect::Data, compared.plans[1].as_ref());
                let list = |codes: BTreeSet<&str>| (!codes.is_empty()).then(|| Vec::from_iter(codes).join(", "));
                compared.changes.push(Change { values: [old, new].map(list), ..change });
            }
        }
        let runs = |side: usize, node: usize| {
            compared.plans[side].as_ref().and_then(|plan| Some((plan.nodes[node].runs?, &plan.nodes[node].name)))
        };
        let tasks: Vec<_> = compared.partners.pairs().filter_map(|[old, new]| runs(0, old).zip(runs(1, new))).collect();
        let inner = |((old, _), (new, task)): ((Subject<'r>, _), (Subject<'r>, &String))| {
            let versions = [self.version(0, old), self.version(1, new)];
            let call = |side: usize, subject| match subject {
                Subject::Session(_, Some(call)) => Some(self.repositories[side].version_of(&call.xml, Vec::new())),
                _ => None,
            };
            let is_same =
                versions[0] == versions[1] && call(0, old) == call(1, new) && self.same_surroundings([old, new]);
            let is_listed = new.kind() == ObjectKind::Worklet && self.listed.contains(&versions);
            if is_same || is_listed || depth == DEEPEST {
                Vec::new()
            } else {
                self.pair([old, new], format!("{name}.{task}"), depth + 1)
            }
        };
        let inner: Vec<_> = tasks.into_par_iter().flat_map_iter(inner).collect();
        Some(compared).filter(|it| !it.changes.is_empty()).into_iter().chain(inner).collect()
    }

    /// The codes of the problems in a mapping's or a session's typed plan.
    fn problems(&self, side: usize, subject: Subject) -> BTreeSet<&'static str> {
        let repository = self.repositories[side];
        let Some(call) = subject.call(repository) else { return BTreeSet::new() };
        let plan = bind(repository, &call, &Settings::default(), &Start::default());
        plan.problems.iter().map(|problem| problem.code).collect()
    }

    /// Adds the edits between a pair that is compared in its own right.
    fn note(&self, subjects: [Subject<'r>; 2], with_mapping: bool, edits: &mut HashSet<u64>) {
        let versions = [0, 1].map(|side| self.version(side, subjects[side]));
        if self.listed.contains(&versions) && (versions[0] != versions[1] || !self.same_surroundings(subjects)) {
            let plans = [0, 1].map(|side| subjects[side].plan_with(self.repositories[side], with_mapping));
            let plans = plans.each_ref();
            let judged = judged(self.repositories, plans, &Pairing::new(plans), self.traces);
            edits.extend(judged.iter().map(|(edit, effect, _)| signature(plans, edit, *effect)));
        }
    }

    fn plans(&self, plans: [Normal<'r>; 2], listed_elsewhere: &HashSet<u64>) -> Compared<'r> {
        let both = plans.each_ref();
        let pairing = Pairing::new(both);
        let mut judged = judged(self.repositories, both, &pairing, self.traces);
        judged.retain(|(edit, effect, _)| !listed_elsewhere.contains(&signature(both, edit, *effect)));
        let changes = grouped(both, judged);
        Compared {
            title: plans[1].title(),
            plans: plans.map(Some),
            changes,
            trial: None,
            subjects: None,
            partners: pairing.nodes,
        }
    }
}
