//! `translate` and `verify`. The tests that need Spark or dbt are ignored, and take Python from `OFFCENTER_PYTHON`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::support::offcenter;
use crate::{cases, fixture};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    sketch: String,
    arguments: Vec<String>,
    /// Parts of the reasons why nothing is written.
    refused: Vec<String>,
    /// By platform, texts that the project's own files have.
    has: BTreeMap<String, Vec<String>>,
    /// Texts that none of them has.
    lacks: Vec<String>,
}

/// The files that depend on the export, joined.
fn written(project: &Path, files: &serde_json::Value) -> String {
    let own = files.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).filter(|it| !it.contains("powercenter/"));
    own.map(|name| fs::read_to_string(project.join(name)).unwrap()).collect()
}

#[test]
fn projects_say_what_their_exports_do() {
    let cases: BTreeMap<String, Case> = toml::from_str(include_str!("../exports/translations.toml")).unwrap();
    for (name, case) in cases {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("export.xml"), fixture::export(&case.sketch)).unwrap();
        for platform in ["spark", "dbt"] {
            let common = ["translate", "export.xml", "--to", platform, "--out", platform, "--format=json"];
            let arguments: Vec<&str> = common.into_iter().chain(case.arguments.iter().map(String::as_str)).collect();
            let done = offcenter(root.path(), &arguments);
            assert_eq!(done.status, i32::from(!case.refused.is_empty()), "{name}: {}", done.stderr);
            assert_eq!(root.path().join(platform).exists(), case.refused.is_empty(), "{name}");
            case.refused.iter().for_each(|it| assert!(done.stderr.contains(it), "{name}: {}", done.stderr));
            let text = written(&root.path().join(platform), &done.json()["files"]);
            for wanted in case.has.get(platform).into_iter().flatten() {
                assert!(text.contains(wanted), "{name}: no {wanted} in {text}");
            }
            case.lacks.iter().for_each(|it| assert!(!text.contains(it), "{name}: {it} is in {text}"));
        }
    }
}

#[test]
fn a_missing_engine_says_how_to_install_it() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_offcenter"));
    command.env("OFFCENTER_PYTHON", "no-such-python");
    let output = command.args(["verify", "--root=samples/split-by-group", "--engine=spark"]).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("pip install 'pyspark[sql]'"));
}

/// The cases that meet a difference which docs/translation.md lists, and on which engines.
const DIFFERENCES: [(&str, &str); 5] = [
    ("a-filter-guards-its-aggregate-and-overflow-skips-a-group", "spark dbt"),
    ("a-lookup-that-no-row-reaches-needs-no-table", "spark dbt"),
    ("a-lookup-that-no-row-reaches-reads-nothing", "spark dbt"),
    ("fields-go-by-position-and-quotes-open-only-at-the-start", "spark"),
    ("utf-16-by-its-mark", "spark"),
];

/// Each other case of the engine's that succeeds must verify or be refused. `EVERY=N` takes each Nth.
fn verify_cases(engine: &str) {
    let every = std::env::var("EVERY").map_or(1, |it| it.parse().unwrap());
    let (mut counts, mut wrong) = (BTreeMap::<String, usize>::new(), Vec::new());
    let differs = |name: &str| DIFFERENCES.iter().any(|it| name.ends_with(it.0) && it.1.contains(engine));
    for (name, case) in cases::chosen().into_iter().filter(|it| it.1.status == 0 && !differs(&it.0)).step_by(every) {
        let root = tempfile::tempdir().unwrap();
        let (_, own) = case.prepare(root.path(), None);
        let own = own.iter().map(String::as_str);
        let arguments: Vec<&str> = ["verify", "export.xml", "--engine", engine].into_iter().chain(own).collect();
        let done = offcenter(root.path(), &arguments);
        let verdict = done.stdout.lines().last().unwrap_or("no verdict");
        *counts.entry(verdict.into()).or_default() += 1;
        if !["same", "refused", "does not run natively"].contains(&verdict) {
            println!("{name}\n{}{}", done.stdout, done.stderr);
            wrong.push(name);
        }
    }
    println!("{engine}: {counts:?}");
    assert!(wrong.is_empty() && counts.contains_key("same"), "{wrong:#?}");
}

#[test]
#[ignore = "needs dbt"]
fn cases_verify_on_dbt() {
    verify_cases("dbt");
}

#[test]
#[ignore = "needs Spark"]
fn cases_verify_on_spark() {
    verify_cases("spark");
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Data {
    engines: String,
    sketch: String,
    input: String,
    /// By schema, the statements that fill it.
    databases: BTreeMap<String, String>,
    arguments: Vec<String>,
    fails: String,
    stops: String,
}

fn verify_data(engine: &str) {
    let cases: BTreeMap<String, Data> = toml::from_str(include_str!("../exports/translated-data.toml")).unwrap();
    for (name, case) in cases.into_iter().filter(|it| it.1.engines.contains(engine)) {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("export.xml"), fixture::export(&case.sketch)).unwrap();
        fs::write(root.path().join("in.csv"), &case.input).unwrap();
        for (schema, script) in &case.databases {
            rusqlite::Connection::open(root.path().join(format!("{schema}.db")))
                .unwrap()
                .execute_batch(script)
                .unwrap();
        }
        let command = if case.stops.is_empty() { "verify" } else { "run" };
        let common = [command, "export.xml", "--source-dir=.", "--connection=*=sqlite:main.db", "--engine", engine];
        let arguments: Vec<&str> = common.into_iter().chain(case.arguments.iter().map(String::as_str)).collect();
        let done = offcenter(root.path(), &arguments);
        let verdict = if case.fails.is_empty() { "\nsame\n" } else { "\nthe translation fails\n" };
        let is_right = match case.stops.as_str() {
            "" => done.stdout.ends_with(verdict) && done.stdout.contains(&case.fails),
            cause => done.status == 1 && done.stderr.contains(cause),
        };
        assert!(is_right, "{name}: {}{}", done.stdout, done.stderr);
    }
}

#[test]
#[ignore = "needs dbt"]
fn awkward_data_on_dbt() {
    verify_data("dbt");
}

#[test]
#[ignore = "needs Spark"]
fn awkward_data_on_spark() {
    verify_data("spark");
}
