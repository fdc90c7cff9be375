//! Runs two versions on the same made-up data, and cuts down an input on which they differ.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde_json::{Value as Json, json};
use similar::{ChangeTag, TextDiff};

use super::{Change, Effect, Report};
use crate::diagnostic::Result;
use crate::plan::normal::{Subject, legible};
use crate::repository::{Repository, same_name};
use crate::sample::{Options, Outcome, Sample, grid};
use crate::settings::secrets::mask;
use crate::value::Owned;

/// Each is tried with either version's definitions shaping the data.
const SEEDS: u64 = 3;
/// The runs of both versions that cutting down rows may take, and as many for values.
const MOST_RUNS: usize = 120;
const LINES_SHOWN: usize = 10;

/// What running two versions showed.
pub enum Trial {
    Differs(Witness),
    /// Nothing differed on so many samples, with so many rows in all.
    NoneFound {
        samples: usize,
        rows: usize,
    },
    CannotRun(String),
}

pub struct Witness {
    /// Each table or file that has rows: its name, its columns and its rows.
    pub inputs: Vec<(String, Vec<String>, Vec<Vec<Json>>)>,
    pub parameters: Vec<(String, String)>,
    pub outputs: Vec<Difference>,
}

pub struct Difference {
    pub output: String,
    /// The lines that only the old version gives, and those that only the new one does.
    pub lines: [Vec<String>; 2],
}

type Output = (String, Vec<String>);

/// Outputs are paired by name, and those that are left in order.
fn differences([old, mut new]: [Outcome; 2]) -> Vec<Difference> {
    if old.failure.is_some() || new.failure.is_some() {
        let lines = [old.failure, new.failure]
            .map(|it| vec![it.map_or("succeeds".into(), |it| format!("fails: {}", it.message))]);
        let both_fail = lines.iter().all(|it| it[0] != "succeeds");
        return if both_fail { Vec::new() } else { vec![Difference { output: "the session".into(), lines }] };
    }
    let mut take =
        |wanted: &dyn Fn(&str) -> bool| Some(new.outputs.remove(new.outputs.iter().position(|it| wanted(&it.0))?));
    let mut pairs: Vec<_> =
        old.outputs.into_iter().map(|old| (take(&|name| same_name(name, &old.0)), Some(old))).collect();
    pairs.iter_mut().filter(|pair| pair.0.is_none()).for_each(|pair| pair.0 = take(&|_| true));
    pairs.extend(new.outputs.into_iter().map(|new| (Some(new), None)));
    let difference = |(new, old): (Option<Output>, Option<Output>)| {
        let output = new.as_ref().or(old.as_ref())?.0.clone();
        let [old, new] = [&old, &new].map(|it| it.iter().flat_map(|it| &it.1).map(String::as_str).collect::<Vec<_>>());
        let diff = TextDiff::from_slices(&old, &new);
        let only = |tag| diff.iter_all_changes().filter(|it| it.tag() == tag).map(|it| it.value().to_owned()).collect();
        (old != new).then(|| Difference { output, lines: [ChangeTag::Delete, ChangeTag::Insert].map(only) })
    };
    pairs.into_iter().filter_map(difference).collect()
}

/// Drops as many of `items` as it can while `holds` of those that are left.
fn shrink<T: Clone>(mut items: Vec<T>, mut holds: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let (mut size, mut runs) = (items.len().div_ceil(2), 0);
    while size > 0 {
        let mut end = items.len();
        while end > 0 && runs < MOST_RUNS {
            let start = end.saturating_sub(size);
            let fewer = [&items[..start], &items[end..]].concat();
            runs += 1;
            if holds(&fewer) {
                items = fewer;
            }
            end = start;
        }
        size = if size == 1 { 0 } else { size.min(items.len()).div_ceil(2) };
    }
    items
}

fn witness<'r>(mut sample: Sample<'r>, compare: impl Fn(&Sample<'r>) -> Result<Vec<Difference>>) -> Result<Witness> {
    let output = compare(&sample)?.into_iter().next().map(|it| it.output);
    // An empty input proves less than a row does, though a header may differ on it.
    let differs = |it: &Sample<'r>| {
        it.datasets.all.iter().any(|it| !it.rows.is_empty())
            && compare(it).is_ok_and(|found| found.iter().any(|it| Some(&it.output) == output.as_ref()))
    };
    let with_rows = |sample: &Sample<'r>, keeps: &dyn Fn(usize, usize) -> bool| {
        let mut fewer = sample.clone();
        fewer.datasets.all.iter_mut().enumerate().for_each(|(at, it)| it.rows.retain(|row| keeps(at, row.0)));
        fewer
    };
    let rows = |sample: &Sample| -> Vec<(usize, usize)> {
        sample.datasets.all.iter().enumerate().flat_map(|(at, it)| it.rows.iter().map(move |row| (at, row.0))).collect()
    };
    // Rows that were made to meet go together at first.
    let numbers = Vec::from_iter(rows(&sample).into_iter().map(|it| it.1).collect::<BTreeSet<_>>());
    let numbers = shrink(numbers, |kept| differs(&with_rows(&sample, &|_, number| kept.contains(&number))));
    sample = with_rows(&sample, &|_, number| numbers.contains(&number));
    let kept = shrink(rows(&sample), |kept| differs(&with_rows(&sample, &|at, number| kept.contains(&(at, number)))));
    sample = with_rows(&sample, &|at, number| kept.contains(&(at, number)));

    let datasets = sample.datasets.all.iter().enumerate().filter(|(_, it)| !it.rows.is_empty());
    let optional: Vec<(usize, usize)> = datasets
        .flat_map(|(at, it)| {
            (0..it.columns.len())
                .filter(|&column| it.columns[column].nullable && !it.columns[column].key)
                .map(move |column| (at, column))
        })
        .collect();
    let with_columns = |kept: &[(usize, usize)]| {
        let mut emptier = sample.clone();
        for &(at, column) in optional.iter().filter(|it| !kept.contains(it)) {
            emptier.datasets.all[at].rows.iter_mut().for_each(|row| row.1[column] = Owned::NULL);
        }
        emptier
    };
    let sample = with_columns(&shrink(optional.clone(), |kept| differs(&with_columns(kept))));

    let input = |it: &crate::sample::Dataset| {
        let rows = it.rows.iter().map(|row| row.1.iter().map(grid::cell).collect()).collect();
        (it.name.clone(), it.columns.iter().map(|column| column.name.clone()).collect(), rows)
    };
    Ok(Witness {
        inputs: sample.datasets.all.iter().filter(|it| !it.rows.is_empty()).map(input).collect(),
        parameters: sample.sessions[0].parameters.clone(),
        outputs: compare(&sample)?,
    })
}

fn trial(repositories: [&Repository; 2], subjects: [Subject; 2]) -> Option<Result<Trial>> {
    let calls = [subjects[0].call(repositories[0])?, subjects[1].call(repositories[1])?];
    let search = || {
        let (mut rows, mut failure, mut tried) = (0, None, Vec::new());
        let outcomes = |sample: &Sample, first: usize| Ok([sample.outcome(first)?, sample.outcome(1 - first)?]);
        let size = |sample: &Sample| sample.datasets.all.iter().map(|it| it.rows.len()).sum::<usize>();
        for (seed, first) in (1..=SEEDS).flat_map(|seed| [(seed, 0), (seed, 1)]) {
            let versions = [first, 1 - first].map(|side| (repositories[side], calls[side].clone()));
            let sample = Sample::of_versions(versions, Options { rows: None, seed })?;
            for side in [0, 1] {
                if let Some(problem) = sample.problems(side ^ first).first() {
                    return Ok(Trial::CannotRun(format!("the {} version: {}", ["old", "new"][side], problem.message)));
                }
            }
            let both: [Outcome; 2] = outcomes(&sample, first)?;
            let failed = both[0].failure.clone();
            if !differences(both).is_empty() {
                return witness(sample, |it| outcomes(it, first).map(differences)).map(Trial::Differs);
            }
            failure = failed.map(|it| it.message).filter(|_| rows == 0);
            rows += if failure.is_some() { 0 } else { size(&sample) };
            tried.push((sample, seed, first));
        }
        // Tidy rows come first, since they make the plainer proof.
        let mut samples = tried.len();
        for &(ref tidy, seed, first) in tried.iter().filter(|_| failure.is_none()) {
            for sample in tidy.variants(seed) {
                // A file's layout may have no room for a sign.
                let Ok(both) = outcomes(&sample, first) else { continue };
                let ran = usize::from(both[0].failure.is_none());
                if !differences(both).is_empty() {
                    return witness(sample, |it| outcomes(it, first).map(differences)).map(Trial::Differs);
                }
                (samples, rows) = (samples + ran, rows + ran * size(&sample));
            }
        }
        Ok(match failure {
            Some(cause) => Trial::CannotRun(format!("both versions fail: {cause}")),
            None => Trial::NoneFound { samples, rows },
        })
    };
    Some(search())
}

/// Tries each mapping and session that has an edit.
pub fn try_on_data<'r>(report: &mut Report<'r>, repositories: [&'r Repository; 2]) {
    report.objects.par_iter_mut().for_each(|object| {
        let trial = object.subjects.and_then(|subjects| trial(repositories, subjects));
        object.trial = trial.map(|trial| trial.unwrap_or_else(|problem| Trial::CannotRun(problem.message)));
        if matches!(object.trial, Some(Trial::Differs(_))) && object.changes.iter().all(|it| it.effect == Effect::None)
        {
            object.changes.push(Change::whole("the outputs differ on made-up data", Effect::Data, None));
        }
    });
}

impl Trial {
    pub(super) fn text(&self) -> String {
        let Witness { inputs, parameters, outputs } = match self {
            Self::Differs(witness) => witness,
            Self::CannotRun(cause) => return format!("not tried on data: {}\n", legible(&mask(cause))),
            Self::NoneFound { samples, rows } => {
                return format!(
                    "no difference found on {samples} made-up inputs of {rows} rows in all; that does not prove there is none\n"
                );
            }
        };
        let mut out = format!("the outputs differ on {}\n", if inputs.is_empty() { "any input" } else { "this input" });
        for (name, columns, rows) in inputs {
            let shown: Vec<_> = (0..columns.len()).filter(|&at| rows.iter().any(|row| !row[at].is_null())).collect();
            let rows: Vec<Vec<_>> = rows.iter().map(|row| shown.iter().map(|&at| row[at].clone()).collect()).collect();
            let table = grid::table(&shown.iter().map(|&at| columns[at].clone()).collect::<Vec<_>>(), &rows);
            let rest = if shown.is_empty() {
                ", all NULL"
            } else if shown.len() < columns.len() {
                ", its other columns NULL"
            } else {
                ""
            };
            out +=
                &format!("  {}: {} row{}{rest}\n", legible(name), rows.len(), if rows.len() == 1 { "" } else { "s" });
            table.lines().for_each(|line| out += &format!("  {line}\n"));
        }
        parameters.iter().for_each(|(name, value)| out += &format!("  {name} = {}\n", legible(value)));
        for Difference { output, lines } in outputs {
            out += &format!("  {}\n", legible(output));
            for (sign, lines) in ["-", "+"].into_iter().zip(lines) {
                lines.iter().take(LINES_SHOWN).for_each(|line| out += &format!("    {sign} {}\n", legible(line)));
                out.extend(
                    (lines.len() > LINES_SHOWN).then(|| format!("    {sign} and {} more\n", lines.len() - LINES_SHOWN)),
                );
            }
        }
        mask(&out)
    }

    pub(super) fn json(&self, object: &str) -> Json {
        match self {
            Self::CannotRun(cause) => json!({"in": object, "result": "not tried", "cause": mask(cause)}),
            Self::NoneFound { samples, rows } => {
                json!({"in": object, "result": "none found", "samples": samples, "rows": rows})
            }
            Self::Differs(Witness { inputs, parameters, outputs }) => {
                let masked = |lines: &[String]| lines.iter().map(|line| mask(line)).collect::<Json>();
                let output = |it: &Difference| json!({"name": it.output, "old": masked(&it.lines[0]), "new": masked(&it.lines[1])});
                json!({
                    "in": object, "result": "differs",
                    "inputs": inputs.iter().map(|it| json!({"name": it.0, "columns": it.1, "rows": it.2})).collect::<Json>(),
                    "parameters": parameters.iter().map(|(name, value)| (name.clone(), mask(value))).collect::<Json>(),
                    "outputs": outputs.iter().map(output).collect::<Json>(),
                })
            }
        }
    }
}
