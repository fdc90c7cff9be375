//! Spells each step of a pruned program.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::prune::Needed;
use super::{Body, CLOSE, Column, JOINED, OWN, Program, Recurrence, Select, StepId};
use crate::translate::Platform;
use crate::translate::scalar::indented;

pub struct Printed {
    pub id: StepId,
    pub name: String,
    /// The instance that it is part of, as the export spells it.
    pub instance: String,
    pub remark: Option<String>,
    pub inputs: Vec<StepId>,
    pub text: Text,
}

pub enum Text {
    Sql(String),
    /// One of the pipeline's inputs, with the name of each of its columns and whether anything reads that.
    Read(usize, Vec<(String, bool)>),
    /// The ordering column, the lines of a Python loop's start and of its body, and the new columns with their types.
    Python {
        position: String,
        start: Vec<String>,
        body: Vec<(String, String)>,
        columns: Vec<(String, String)>,
        failed: String,
    },
}

struct Printer<'p> {
    platform: Platform,
    needed: &'p Needed,
    columns: HashMap<Column, String>,
    steps: Vec<String>,
}

pub fn select_list(items: &[String]) -> String {
    match items {
        [] => "select 1 as one".into(),
        _ if items.iter().map(|it| it.len() + 2).sum::<usize>() < 80 && !items.iter().any(|it| it.contains('\n')) => {
            format!("select {}", items.join(", "))
        }
        _ => format!("select\n    {}", indented(&items.join(",\n"))),
    }
}

fn aliased(text: String, name: &str) -> String {
    if text == name || text.strip_suffix(name).is_some_and(|table| table.ends_with('.') && !table.contains([' ', '(']))
    {
        text
    } else {
        format!("{text} as {name}")
    }
}

impl Printer<'_> {
    fn spell(&self, text: &str, name: impl Fn(char, Column) -> String) -> String {
        let (mut spelled, mut rest) = (String::new(), text);
        while let Some(start) = rest.find([OWN, JOINED]) {
            let (number, after) = rest[start + 1..].split_once(CLOSE).expect("a mark is closed");
            spelled.extend([
                &rest[..start],
                &name(char::from(rest.as_bytes()[start]), Column(number.parse().expect("a number"))),
            ]);
            rest = after;
        }
        spelled + rest
    }

    fn plain(&self, text: &str) -> String {
        self.spell(text, |_, column| self.columns[&column].clone())
    }

    fn select(&self, select: &Select, gives: &BTreeSet<Column>) -> String {
        let input = &self.steps[select.input];
        let other = select.join.as_ref().map(|join| match join.step {
            Ok(step) if step == select.input => (format!("{input} as other"), "other".to_owned()),
            Ok(step) => (self.steps[step].clone(), self.steps[step].clone()),
            Err(count) if self.platform == Platform::Spark => {
                (format!("range(1, {}) as occurs (n)", count + 1), String::new())
            }
            Err(count) => (format!("generate_series(1, {count}) as occurs (n)"), String::new()),
        });
        let name = |side, column| match &other {
            None => self.columns[&column].clone(),
            Some((_, other)) => format!("{}.{}", if side == JOINED { other } else { input }, self.columns[&column]),
        };
        let defined: HashMap<_, _> = select.defines.iter().map(|(column, text)| (column, text)).collect();
        let item = |column: &Column| match defined.get(column) {
            Some(text) => aliased(self.spell(text, name), &self.columns[column]),
            None => name(OWN, *column),
        };
        let (own, passed): (Vec<_>, Vec<_>) = gives.iter().partition(|it| defined.contains_key(it));
        let mut items: Vec<_> = passed.iter().chain(&own).copied().map(item).collect();
        if select.group.is_some() && items.is_empty() {
            items.push("count(*) as one".into());
        } else if other.is_none()
            && select.group.is_none()
            && passed.len() > 3
            && passed.iter().copied().eq(self.needed[select.input].iter().flatten())
        {
            items.splice(..passed.len(), ["*".to_owned()]);
        }
        let mut text = format!("{}\nfrom {input}", select_list(&items));
        if let (Some(join), Some((other, _))) = (&select.join, &other) {
            text += &format!("\n{} join {other}", join.kind);
            text.extend((!join.on.is_empty()).then(|| format!("\n    on {}", indented(&self.spell(&join.on, name)))));
        }
        let filters: Vec<_> = select.filters.iter().map(|it| self.spell(it, name)).collect();
        text.extend((!filters.is_empty()).then(|| format!("\nwhere {}", indented(&filters.join("\nand ")))));
        match select.group.as_deref() {
            Some([]) if !select.is_total => text + "\nhaving count(*) > 0",
            None | Some([]) => text,
            Some(keys) => {
                format!("{text}\ngroup by {}", keys.iter().map(|&key| name(OWN, key)).collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// Takes the rows one after another, with a layer for each port.
    fn recursive(&self, it: &Recurrence, gives: &BTreeSet<Column>) -> String {
        let (input, position, failed) = (&self.steps[it.input], &self.columns[&it.position], &self.columns[&it.failed]);
        let own: Vec<&str> = it.ports.iter().map(|port| self.columns[&port.column].as_str()).collect();
        let first = it
            .ports
            .iter()
            .zip(&own)
            .map(|(port, name)| format!("cast({} as {}) as {name}", port.initial, port.type_name));
        let first: Vec<_> = [format!("cast(0 as bigint) as {position}"), format!("false as {failed}")]
            .into_iter()
            .chain(first)
            .collect();
        let kept =
            it.ports.iter().zip(&own).map(|(port, name)| format!("so_far.{name} as {}", self.columns[&port.previous]));
        let kept: Vec<_> = [format!("{input}.*"), "false as failed_0".into()].into_iter().chain(kept).collect();
        let mut next = format!(
            "{}\nfrom so_far\ninner join {input}\n    on {input}.{position} = so_far.{position} + 1",
            select_list(&kept)
        );
        for (place, (port, name)) in it.ports.iter().zip(&own).enumerate() {
            let fails = format!(
                "failed_{place}{}",
                port.fails.as_ref().map_or(String::new(), |it| format!(" or ({}) is true", self.plain(it)))
            );
            let value = format!(
                "case when {fails} then {} else {} end",
                self.columns[&port.previous],
                self.plain(&port.formula)
            );
            let items = [
                "*".into(),
                format!("cast({value} as {}) as {name}", port.type_name),
                format!("{fails} as failed_{}", place + 1),
            ];
            next = format!("{}\nfrom (\n    {}\n) as port_{place}", select_list(&items), indented(&next));
        }
        let next = format!(
            "select {position}, failed_{}, {}\nfrom (\n    {}\n) as ports",
            own.len(),
            own.join(", "),
            indented(&next)
        );
        let is_own = |column: &Column| *column == it.failed || it.ports.iter().any(|port| port.column == *column);
        let item = |column| format!("{}.{}", if is_own(column) { "so_far" } else { input }, self.columns[column]);
        format!(
            "with recursive so_far as (\n    {}\n    union all\n    {}\n)\n{}\nfrom {input}\ninner join so_far\n    on so_far.{position} = {input}.{position}",
            indented(&select_list(&first)),
            indented(&next),
            select_list(&gives.iter().map(item).collect::<Vec<_>>())
        )
    }

    fn python(&self, it: &Recurrence) -> Text {
        let name = |_, column| match it.ports.iter().find(|port| port.column == column || port.previous == column) {
            Some(port) => format!("ports[\"{}\"]", self.columns[&port.column]),
            None => format!("row[\"{}\"]", self.columns[&column]),
        };
        let ports = || it.ports.iter().map(|port| (port, &self.columns[&port.column]));
        Text::Python {
            position: self.columns[&it.position].clone(),
            start: ports().map(|(port, own)| format!("\"{own}\": {}", port.initial)).collect(),
            body: ports()
                .map(|(port, own)| (format!("ports[\"{own}\"] = "), self.spell(&port.formula, name)))
                .collect(),
            columns: ports().map(|(port, own)| (own.clone(), port.type_name.clone())).collect(),
            failed: self.columns[&it.failed].clone(),
        }
    }
}

impl Program {
    /// The steps that `outputs` need, upstream first. Their names are added to `taken`.
    pub fn print(mut self, outputs: &[StepId], taken: &mut HashSet<String>) -> Vec<Printed> {
        let mut needed = self.prune(outputs);
        let (columns, steps) = (self.column_names(&needed), self.step_names(&needed, taken));
        let read = needed.clone();
        // These two kinds of step give more than is asked of them, which `*` would pass on.
        for (step, gives) in self.steps.iter().zip(&mut needed) {
            if let (Body::Read(..), Some(gives)) | (Body::Recurrence(_), Some(gives)) = (&step.body, gives) {
                gives.insert(Column(usize::MAX));
            }
        }
        let printer = Printer { platform: self.platform, needed: &needed, columns, steps };
        let print = |(id, step): (StepId, &super::Step)| {
            let gives = read[id].as_ref()?;
            let text = match &step.body {
                Body::Read(input, all) => {
                    Text::Read(*input, all.iter().map(|it| (printer.columns[it].clone(), gives.contains(it))).collect())
                }
                Body::Select(select) => Text::Sql(printer.select(select, gives)),
                Body::Union(columns, inputs) => {
                    let part = |(input, values): &(StepId, Vec<String>)| {
                        let items = values
                            .iter()
                            .zip(columns)
                            .map(|(text, column)| aliased(printer.plain(text), &printer.columns[column]));
                        format!("{}\nfrom {}", select_list(&items.collect::<Vec<_>>()), printer.steps[*input])
                    };
                    Text::Sql(inputs.iter().map(part).collect::<Vec<_>>().join("\nunion all\n"))
                }
                Body::Recurrence(recurrence) if self.platform == Platform::Spark => printer.python(recurrence),
                Body::Recurrence(recurrence) => Text::Sql(printer.recursive(recurrence, gives)),
            };
            let (name, instance, remark) = (printer.steps[id].clone(), step.name.clone(), step.remark.clone());
            Some(Printed { id, name, instance, remark, inputs: step.body.inputs(), text })
        };
        self.steps.iter().enumerate().filter_map(print).collect()
    }
}
