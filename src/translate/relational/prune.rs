//! Drops the columns that nothing reads and the steps that then do nothing, and names the rest.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Body, Column, JOINED, OWN, Program, StepId, reads};
use crate::translate::{Platform, names};

/// The columns that each step gives. A step that is left out has `None`.
pub type Needed = Vec<Option<BTreeSet<Column>>>;

impl Body {
    pub(super) fn inputs(&self) -> Vec<StepId> {
        match self {
            Self::Read(..) => Vec::new(),
            Self::Select(select) => {
                [select.input].into_iter().chain(select.join.iter().filter_map(|it| it.step.ok())).collect()
            }
            Self::Union(_, inputs) => inputs.iter().map(|input| input.0).collect(),
            Self::Recurrence(recurrence) => vec![recurrence.input],
        }
    }

    fn inputs_mut(&mut self) -> Vec<&mut StepId> {
        match self {
            Self::Read(..) => Vec::new(),
            Self::Select(select) => [&mut select.input]
                .into_iter()
                .chain(select.join.iter_mut().filter_map(|it| it.step.as_mut().ok()))
                .collect(),
            Self::Union(_, inputs) => inputs.iter_mut().map(|input| &mut input.0).collect(),
            Self::Recurrence(recurrence) => vec![&mut recurrence.input],
        }
    }
}

impl Program {
    /// `outputs` keep all the columns that they define.
    pub(super) fn prune(&mut self, outputs: &[StepId]) -> Needed {
        let mut needed: Needed = vec![None; self.steps.len()];
        for &output in outputs {
            needed[output] = Some(self.select(output).defines.iter().map(|it| it.0).collect());
        }
        let mut stands_for: Vec<StepId> = (0..self.steps.len()).collect();
        for step in (0..self.steps.len()).rev() {
            let Some(wanted) = needed[step].clone() else { continue };
            let passed: Vec<Column> = wanted.iter().copied().filter(|it| self.columns[it.0].step != step).collect();
            let mut need = |input: StepId, columns: Vec<Column>| needed[input].get_or_insert_default().extend(columns);
            match &mut self.steps[step].body {
                Body::Read(..) => {}
                Body::Select(select) => {
                    select.defines.retain(|(column, _)| wanted.contains(column));
                    let takes = select.defines.iter().any(|(_, text)| text.contains(JOINED));
                    select.join.take_if(|join| join.is_optional && !takes);
                    let texts = select
                        .defines
                        .iter()
                        .map(|it| &it.1)
                        .chain(&select.filters)
                        .chain(select.join.iter().map(|it| &it.on));
                    let side = |side| texts.clone().flat_map(move |text| reads(text, side));
                    need(select.input, side(OWN).chain(passed).chain(select.group.iter().flatten().copied()).collect());
                    select
                        .join
                        .iter()
                        .filter_map(|it| it.step.ok())
                        .for_each(|other| need(other, side(JOINED).collect()));
                    if select.defines.is_empty()
                        && select.filters.is_empty()
                        && select.join.is_none()
                        && select.group.is_none()
                        && !outputs.contains(&step)
                    {
                        (stands_for[step], needed[step]) = (select.input, None);
                    }
                }
                Body::Union(columns, inputs) => {
                    for (input, values) in inputs {
                        let mut kept = columns.iter().map(|column| wanted.contains(column));
                        values.retain(|_| kept.next() == Some(true));
                        need(*input, values.iter().flat_map(|text| reads(text, OWN)).collect());
                    }
                    columns.retain(|column| wanted.contains(column));
                }
                Body::Recurrence(it) => {
                    need(it.input, passed.into_iter().chain(it.reads.clone()).chain([it.position]).collect())
                }
            }
        }
        for step in 0..self.steps.len() {
            stands_for[step] = stands_for[stands_for[step]];
            self.steps[step].body.inputs_mut().into_iter().for_each(|input| *input = stands_for[*input]);
        }
        needed
    }

    /// No two columns that one step sees, or gives, share a name.
    pub(super) fn column_names(&self, needed: &Needed) -> HashMap<Column, String> {
        let mut groups: Vec<Vec<Column>> = Vec::new();
        for (step, columns) in self.steps.iter().zip(needed) {
            let Some(columns) = columns else { continue };
            groups.push(match &step.body {
                Body::Read(_, all) => all.clone(),
                Body::Recurrence(it) => {
                    let own = it.ports.iter().flat_map(|port| [port.column, port.previous]).chain([it.failed]);
                    needed[it.input].iter().flatten().copied().chain(own).collect()
                }
                _ => columns.iter().copied().collect(),
            });
        }
        let mut homes: HashMap<Column, Vec<usize>> = HashMap::new();
        groups
            .iter()
            .enumerate()
            .for_each(|(group, columns)| columns.iter().for_each(|&it| homes.entry(it).or_default().push(group)));
        let (mut taken, mut given) = (vec![HashSet::new(); groups.len()], HashMap::new());
        for (column, definition) in (0..).map(Column).zip(&self.columns) {
            let Some(homes) = homes.get(&column) else { continue };
            let stem = names::plain(&definition.name);
            let mut tried = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
            let name = match (definition.is_exact, self.platform) {
                (true, Platform::Spark) => names::exact(&definition.name, '`'),
                (true, Platform::Dbt) => names::exact(&definition.name, '"'),
                _ => tried
                    .find(|name| homes.iter().all(|&home| !taken[home].contains(name)))
                    .expect("some number is free"),
            };
            homes.iter().for_each(|&home| _ = taken[home].insert(name.clone()));
            given.insert(column, name);
        }
        given
    }

    /// The last step of a transformation has its name, and those before it are numbered.
    pub(super) fn step_names(&self, needed: &Needed, taken: &mut HashSet<String>) -> Vec<String> {
        let kept = || self.steps.iter().enumerate().filter(|(step, _)| needed[*step].is_some());
        let last: HashMap<&str, StepId> = kept().map(|(step, it)| (it.name.as_str(), step)).collect();
        let (mut given, mut counts) = (vec![String::new(); self.steps.len()], HashMap::new());
        for (step, it) in kept() {
            let (stem, count) =
                (names::plain(&it.name), *counts.entry(&it.name).and_modify(|it| *it += 1).or_insert(1));
            given[step] =
                names::unique(&if last[it.name.as_str()] == step { stem } else { format!("{stem}_{count}") }, taken);
        }
        given
    }
}
