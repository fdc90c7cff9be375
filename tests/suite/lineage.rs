//! Alters source columns of made-up data. Every target column that then changes must list a column that was altered.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use offcenter::internal::engine::Report;
use offcenter::internal::lineage::{self, Column, Origin, Via};
use offcenter::internal::plan::Job;
use offcenter::internal::plan::Subject;
use offcenter::internal::repository::{Mapping, ObjectKind, Repository, Session, Workflow, same_name};
use offcenter::internal::sample::{Home, Options, Sample};
use offcenter::internal::settings::Settings;
use offcenter::internal::value::{Owned, Value};
use rayon::prelude::*;

use crate::support::Finished;

/// A dataset, and one of its columns.
type Place = (usize, usize);

#[derive(Default)]
struct Tally {
    jobs: usize,
    columns: usize,
    runs: usize,
    /// Runs in which the altered values failed the session or raised other row errors, which lineage does not follow.
    set_aside: usize,
    changes: usize,
    misses: Vec<String>,
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            jobs: self.jobs + other.jobs,
            columns: self.columns + other.columns,
            runs: self.runs + other.runs,
            set_aside: self.set_aside + other.set_aside,
            changes: self.changes + other.changes,
            misses: [self.misses, other.misses].concat(),
        }
    }
}

/// Each row takes the next one's value, which keeps the values valid. Where all are alike, the first is nudged.
fn alter(sample: &mut Sample, (dataset, column): Place) {
    let rows = &mut sample.datasets.all[dataset].rows;
    let mut values: Vec<Owned> = rows.iter().map(|row| row.1[column].clone()).collect();
    if values.iter().all(|value| *value == values[0]) {
        values[0] = match values[0].get() {
            Value::Integer(n) => Value::Integer(n ^ 1).into(),
            Value::Double(n) => Value::Double(n / 2.0).into(),
            Value::Date(date) => Value::Date(date - chrono::Days::new(1)).into(),
            Value::String(text) => Owned::String(text.chars().skip(1).chain(['7']).collect()),
            _ => Owned::NULL,
        };
    }
    values.rotate_left(1);
    rows.iter_mut().zip(values).for_each(|(row, value)| row.1[column] = value);
}

/// The values that arrive at each target column.
fn arrivals(report: &Report) -> Vec<(String, Vec<&Owned>)> {
    let mut columns = Vec::new();
    for peek in report.peeks.iter().filter(|it| it.is_target) {
        for (at, port) in peek.ports.iter().enumerate() {
            columns.push((format!("{}.{port}", peek.instance), peek.first.iter().map(|row| &row[at]).collect()));
        }
    }
    columns
}

/// At most `groups` runs are spent on the columns that decide no rows, so those of a wide source are altered several at once.
fn try_subject(repository: &Repository, subject: Subject, groups: usize) -> Option<Tally> {
    let job = Job::Session(subject.call(repository)?.into());
    let sample = Sample::new(repository, &job, &Settings::default(), Options { rows: Some(12), seed: 1 }).unwrap();
    let before = sample.reports(true).unwrap().pop().filter(|report| report.failure.is_none())?;
    let (plan, traced) = (sample.sessions[0].bind(&Settings::default()), lineage::columns(&[subject.plan(repository)]));
    let is_origin = |origin: &Origin, (number, column): Place| {
        let dataset = &sample.datasets.all[number];
        if let Home::Table { .. } = dataset.home {
            let is_unsaid = |table: &str| {
                table.contains('$')
                    || plan.graph.node_weights().any(|it| {
                        it.transformation.database().is_some_and(|it| !it.is_target) && same_name(&it.name, table)
                    })
            };
            return (origin.stored.field == "*" || same_name(&origin.stored.field, &dataset.columns[column].name))
                && (same_name(&origin.stored.dataset, &dataset.name) || is_unsaid(&origin.stored.dataset));
        }
        sample.datasets.files.iter().filter(|it| *it.1 == number).any(|(&(_, node), _)| {
            let node = &plan.graph[node];
            let port = if let offcenter::internal::plan::Transformation::Lookup(it) = &node.transformation {
                it.columns[column]
            } else {
                column
            };
            // Each occurrence of a COBOL item is traced as the item.
            let names = [node.ports[port].name.as_str(), node.ports[port].name.split('(').next().unwrap()];
            names.iter().any(|name| same_name(&origin.column, &format!("{}.{name}", node.name)))
        })
    };
    let datasets = sample.datasets.all.iter().enumerate().filter(|(_, it)| !it.rows.is_empty());
    let places: Vec<Place> =
        datasets.flat_map(|(at, it)| (0..it.columns.len()).map(move |column| (at, column))).collect();
    let conditions = traced.iter().flat_map(|it| &it.from).filter(|it| it.via == Via::Condition);
    let mut seen = BTreeSet::new();
    let conditions: Vec<_> = conditions.filter(|it| seen.insert(&it.column)).collect();
    let (deciding, others): (Vec<Place>, Vec<Place>) =
        places.iter().partition(|&&place| conditions.iter().any(|it| is_origin(it, place)));
    let dealt = |all: Vec<Place>| {
        (0..groups.min(all.len())).map(move |first| all.iter().copied().skip(first).step_by(groups).collect::<Vec<_>>())
    };

    let mut tally = Tally { jobs: 1, columns: places.len(), ..Tally::default() };
    let old = arrivals(&before);
    for group in dealt(deciding).chain(dealt(others)) {
        let mut altered = sample.clone();
        group.iter().for_each(|&place| alter(&mut altered, place));
        let after = altered.reports(true).unwrap().remove(0);
        tally.runs += 1;
        if after.failure.is_some() || (after.row_errors, &after.first_error) != (before.row_errors, &before.first_error)
        {
            tally.set_aside += 1;
            continue;
        }
        let changed = arrivals(&after).into_iter().zip(&old).filter(|(new, old)| new.1 != old.1).map(|it| it.0.0);
        let lists =
            |column: &Column| column.from.iter().any(|origin| group.iter().any(|&place| is_origin(origin, place)));
        let changed: Vec<_> = changed.inspect(|_| tally.changes += 1).collect();
        if let Some(target) =
            changed.iter().find(|&target| !traced.iter().any(|it| same_name(&it.target, target) && lists(it)))
        {
            let name = |&(at, column): &Place| {
                format!("{}.{}", sample.datasets.all[at].name, sample.datasets.all[at].columns[column].name)
            };
            let (header, names) = (subject.header(), group.iter().map(name).collect::<Vec<_>>());
            tally.misses.push(format!(
                "{} {}: {target} changes with {names:?}",
                header.xml.file().display(),
                header.name
            ));
        }
    }
    Some(tally)
}

fn try_all(projects: Vec<PathBuf>, with_sessions: bool, groups: usize) {
    let repositories: Vec<_> = projects.into_iter().map(|path| Repository::load(&[path]).0).collect();
    let mut subjects = Vec::new();
    for repository in &repositories {
        let own = repository.all::<Workflow>(ObjectKind::Workflow).into_iter().flat_map(|it| &it.sessions);
        let sessions = repository.all::<Session>(ObjectKind::Session).into_iter().chain(own).filter(|_| with_sessions);
        let mappings = repository
            .all::<Mapping>(ObjectKind::Mapping)
            .into_iter()
            .map(|it| Subject::Mapping(ObjectKind::Mapping, it));
        subjects.extend(mappings.chain(sessions.map(|it| Subject::Session(it, None))).map(|it| (repository, it)));
    }
    let tallies = subjects
        .par_iter()
        .with_max_len(1)
        .filter_map(|&(repository, subject)| try_subject(repository, subject, groups));
    let Tally { jobs, columns, runs, set_aside, changes, misses } = tallies.reduce(Tally::default, |a, b| a + b);
    println!(
        "{jobs} jobs, {columns} source columns, {runs} runs, {set_aside} set aside, {changes} changed columns, {} misses",
        misses.len()
    );
    assert!(changes > 0 && set_aside * 4 < runs && misses.is_empty(), "{}", misses.join("\n"));
}

fn entries(directory: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir() || path.extension().is_some_and(|it| it == "xml"))
        .collect()
}

#[test]
fn is_sound_on_the_samples() {
    try_all([entries("samples"), entries("tests/exports")].concat(), true, usize::MAX);
}

#[test]
fn is_sound_on_the_sketches_that_sample_is_tested_on() {
    let directory = tempfile::tempdir().unwrap();
    let write = |(number, case): (usize, crate::sample::Case)| {
        let path = directory.path().join(format!("{number}.xml"));
        std::fs::write(&path, crate::fixture::export(&case.sketch)).unwrap();
        path
    };
    try_all(crate::sample::cases().into_iter().enumerate().map(write).collect(), true, usize::MAX);
}

#[test]
#[ignore = "needs ../shared"]
fn is_sound_on_the_corpus() {
    try_all(entries("../shared/corpus"), false, 8);
}

fn traced(sketches: &[&str], arguments: &[&str]) -> Finished {
    let root = tempfile::tempdir().unwrap();
    for (number, sketch) in sketches.iter().enumerate() {
        let export = crate::fixture::export(sketch).replace("NAME =\"F\"", &format!("NAME =\"F{number}\""));
        std::fs::write(root.path().join(format!("{number}.xml")), export).unwrap();
    }
    crate::support::offcenter(root.path(), &[&["lineage", "."], arguments].concat())
}

const TABLE: &str = "  K int, V int\n  @DATABASETYPE = Oracle\n";

#[test]
fn an_override_is_traced_scope_by_scope() {
    let file: toml::Table = include_str!("../exports/overrides.toml").parse().unwrap();
    for case in file["case"].as_array().unwrap() {
        let expected = |label| case.get(label).map_or("", |it| it.as_str().unwrap());
        let sketch = format!(
            "source T\n{TABLE}  @sq.Sql Query = {}\ntarget out < T\nparameter $$P integer = 1",
            expected("sql")
        );
        let text = traced(&[&sketch], &[]).stdout;
        for label in ["value", "condition"] {
            let line = text.split_once("out.V\n").unwrap().1.lines().find_map(|it| it.trim().strip_prefix(label));
            let names: BTreeSet<_> = line.unwrap_or_default().trim().split(", ").collect();
            assert_eq!(Vec::from_iter(names).join(", "), expected(label), "{case}");
        }
    }
}

#[test]
fn from_takes_any_name_and_refuses_one_that_is_nowhere() {
    let first = format!(
        "source T\n{TABLE}expression e < T\n  K, in V\n  out W int = V * $$RATE\n  out IDLE int = 1\n\
        target U < e\n  K, V int < e.W\n  @DATABASETYPE = Oracle\nparameter $$RATE integer = 2"
    );
    let second = format!("source U\n{TABLE}  @sq.Sql Query = SELECT K, V FROM U NATURAL JOIN C\ntarget Out < U");
    let third = format!("source U\n{TABLE}target Last < U");
    for (arguments, status, says, lacks) in [
        ("--from $$rate", 0, "Last.V\n", "Last.K"),
        ("--from e.W", 0, "U.V\n    value      e.W", "Last.K"),
        ("--from T.V --mapping F2/m", 0, "Last.V\n", "F0/m"),
        ("--from T.V --workflow F2/wf", 0, "Last.V\n", "F0/m"),
        ("--from C.ANY", 0, "Out.V\n", "Last.V"),
        ("--from e.IDLE", 0, "changes no target", "mapping"),
        ("--from e.IDEL", 2, "the nearest is e.IDLE", "mapping"),
        ("--from $$RAET", 2, "the nearest is $$RATE", "mapping"),
        ("--format openlineage", 0, "\"Last.csv\"", "last.csv"),
    ] {
        let finished = traced(&[&first, &second, &third], &arguments.split(' ').collect::<Vec<_>>());
        let text = finished.stdout + &finished.stderr;
        assert!(finished.status == status && text.contains(says) && !text.contains(lacks), "{arguments}: {text}");
    }
}
