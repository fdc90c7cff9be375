//! Compares two sets of exports as normalized plans, and says which edits can change data.

mod data;
mod edits;
mod effects;
mod html;
mod meaning;
mod objects;
mod pairing;
mod views;

pub use data::{Trial, try_on_data};
pub use html::html;
pub use objects::{compare, untraced};
pub use views::{json, markdown, text, unified};

use self::edits::{Edit, Test};
use self::effects::{Columns, Judge, written};
use self::pairing::{Pairing, Partners};
use crate::plan::normal::{Normal, Subject};
use crate::repository::{Repository, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// It changes where, when or how a job runs, and no value.
    Operational,
    Data,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Identical,
    Equivalent,
    Changed,
}

#[derive(Default)]
pub struct Report<'r> {
    /// Those with a change.
    pub objects: Vec<Compared<'r>>,
    /// How many objects of both sides have none.
    pub unchanged: usize,
}

pub struct Compared<'r> {
    pub title: String,
    /// The old and the new. One is missing for an object that was added or removed.
    pub plans: [Option<Normal<'r>>; 2],
    pub changes: Vec<Change>,
    /// Set by [`try_on_data`] on a mapping or a session.
    pub trial: Option<Trial>,
    subjects: Option<[Subject<'r>; 2]>,
    partners: Partners,
}

/// One edit, or the same edit to several ports of a node.
#[derive(Clone)]
pub struct Change {
    /// Such as `Filter fil_active`. Empty for the object itself.
    pub node: String,
    /// Such as `port AMOUNT`.
    pub ports: Vec<String>,
    pub what: String,
    /// Before and after, with secrets masked.
    pub values: [Option<String>; 2],
    pub effect: Effect,
    /// `TARGET.COLUMN`.
    pub affects: Vec<String>,
    /// Those in short.
    pub reach: String,
    nodes: [Option<usize>; 2],
}

impl Report<'_> {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.objects.iter().flat_map(|object| &object.changes)
    }

    pub fn verdict(&self) -> Verdict {
        match self.changes().map(|change| change.effect).max() {
            None => Verdict::Identical,
            Some(Effect::None) => Verdict::Equivalent,
            Some(_) => Verdict::Changed,
        }
    }
}

impl Change {
    /// A change to an object as a whole.
    fn whole(what: impl Into<String>, effect: Effect, plan: Option<&Normal>) -> Self {
        let all = plan.filter(|_| effect == Effect::Data).map(written).unwrap_or_default();
        Self::new(&Edit::new([None, None], Test::Always).saying(what, [None, None]), String::new(), effect)
            .reaching(&all, &all)
    }

    fn new(edit: &Edit, node: String, effect: Effect) -> Self {
        let Edit { what, values, .. } = edit.clone();
        let ports = edit.port.iter().cloned().collect();
        Self { node, ports, what, values, effect, affects: Vec::new(), reach: String::new(), nodes: edit.node }
    }

    fn reaching(mut self, columns: &Columns, all: &Columns) -> Self {
        self.affects = columns.iter().map(|(target, column)| format!("{target}.{column}")).collect();
        let columns: Vec<_> = columns.iter().collect();
        let of_target = |columns: &[&(String, String)]| {
            let target = &columns[0].0;
            let names: Vec<_> = columns.iter().map(|it| format!("{target}.{}", it.1)).collect();
            let is_whole = columns.len() > 1 && all.iter().filter(|it| it.0 == *target).count() <= columns.len();
            if is_whole { format!("{target} (all {} columns)", columns.len()) } else { views::some_of(&names, 4) }
        };
        self.reach = views::some_of(&columns.chunk_by(|a, b| a.0 == b.0).map(of_target).collect::<Vec<_>>(), 4);
        self
    }
}

/// Each edit by itself, with its effect.
fn judged(
    repositories: [&Repository; 2],
    plans: [&Normal; 2],
    pairing: &Pairing,
    traces: bool,
) -> Vec<(Edit, Effect, Columns)> {
    let edits = edits::edits(plans, pairing);
    if edits.is_empty() || !traces {
        let effect = |edit: &Edit| if edit.weight == Weight::Unknown { Effect::Data } else { Effect::None };
        return edits
            .into_iter()
            .filter(|edit| !edit.implied)
            .map(|edit| (effect(&edit), edit))
            .map(|(effect, edit)| (edit, effect, Columns::new()))
            .collect();
    }
    let judge = Judge::new(repositories, plans, pairing);
    let judge_one = |edit: Edit| {
        let (effect, columns) = judge.effect(&edit);
        (!edit.implied || effect != Effect::None).then_some((edit, effect, columns))
    };
    let mut judged: Vec<_> = edits.into_iter().filter_map(judge_one).collect();
    // The verdict rests on the plans, even where no single edit can be blamed.
    if let Some(columns) = judge.difference().filter(|_| judged.iter().all(|it| it.1 != Effect::Data)) {
        let edit = Edit::new([None, None], Test::Always)
            .saying("these edits together may change values or skip other rows", [None, None]);
        judged.push((edit, Effect::Data, columns));
    }
    judged
}

/// Puts the same edit to several ports of one node together.
fn grouped(plans: [&Normal; 2], judged: Vec<(Edit, Effect, Columns)>) -> Vec<Change> {
    let mut groups: Vec<(Change, Columns)> = Vec::new();
    let mut known = hashbrown::HashMap::new();
    for (edit, effect, columns) in judged {
        let key = (edit.node, edit.port.is_some(), edit.what.clone(), edit.values.clone(), effect as u8);
        let index = *known.entry(key).or_insert(groups.len());
        if let Some((change, all)) = groups.get_mut(index) {
            change.ports.extend(edit.port);
            all.extend(columns);
        } else {
            let node = [1, 0].into_iter().find_map(|side| Some(plans[side].nodes[edit.node[side]?].title()));
            groups.push((Change::new(&edit, node.unwrap_or_default(), effect), columns));
        }
    }
    let all = plans.into_iter().flat_map(written).collect();
    groups.into_iter().map(|(change, columns)| change.reaching(&columns, &all)).collect()
}
