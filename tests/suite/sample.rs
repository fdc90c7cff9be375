//! `sample`, `run --peek` and `diff --data`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture;
use crate::support::offcenter;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    name: String,
    pub sketch: String,
    holds: BTreeMap<String, Vec<String>>,
    exists: Vec<String>,
    rows: BTreeMap<String, [u64; 2]>,
}

fn cases_in(text: &str) -> Vec<Case> {
    let cases: BTreeMap<String, Case> = toml::from_str(text).unwrap();
    cases.into_iter().map(|(name, case)| Case { name, ..case }).collect()
}

pub fn cases() -> Vec<Case> {
    cases_in(include_str!("../exports/samples.toml"))
}

fn exported(sketches: &[(&str, &str)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    sketches.iter().for_each(|(file, sketch)| fs::write(directory.path().join(file), fixture::export(sketch)).unwrap());
    directory
}

/// What is amiss when the job is sampled into `root` and run there.
fn faults(directory: &Path, job: &[&str], rows: &BTreeMap<String, [u64; 2]>) -> Vec<String> {
    let sampled = offcenter(directory, &[&["sample", "--out=root"], job].concat());
    let run = offcenter(directory, &["run", "--root=root", "--format=json"]);
    if (sampled.status, run.status) != (0, 0) {
        return vec![sampled.stderr + &run.stderr];
    }
    let mut faults = Vec::new();
    for session in run.json()["sessions"].as_array().unwrap() {
        faults.extend(session["first_row_error"].as_str().map(String::from));
        let empty = session["targets"].as_array().unwrap().iter().filter(|target| target["rows"] == 0);
        faults.extend(empty.map(|target| format!("no row reaches {}", target["instance"])));
        for (instance, &[least, most]) in rows {
            let mut all = ["sources", "lookups", "targets"].iter().flat_map(|role| session[role].as_array().unwrap());
            let count = all.find(|it| it["instance"] == **instance).unwrap()["rows"].as_u64().unwrap();
            faults.extend((count < least || count > most).then(|| format!("{instance} has {count} rows")));
        }
    }
    faults
}

fn try_all(cases: Vec<Case>, options: &[&str]) {
    let mut all = Vec::new();
    for Case { name, sketch, holds, exists, rows } in cases {
        let directory = exported(&[("job.xml", &sketch)]);
        let mut faults = faults(directory.path(), &[&["job.xml"], options].concat(), &rows);
        let root = directory.path().join("root");
        faults.extend(
            exists.into_iter().filter(|file| !root.join(file).exists()).map(|file| format!("there is no {file}")),
        );
        for (file, patterns) in holds {
            let text = fs::read_to_string(root.join(&file)).unwrap_or_default();
            let lacking = patterns.iter().filter(|pattern| !regex::Regex::new(pattern).unwrap().is_match(&text));
            faults.extend(lacking.map(|pattern| format!("{file} lacks {pattern}:\n{text}")));
        }
        all.extend(faults.into_iter().map(|fault| format!("{name}: {fault}")));
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn rows_reach_every_target_of_each_sketch() {
    try_all(cases(), &[]);
}

#[test]
fn copies_of_the_rows_reach_them_too() {
    try_all(cases(), &["--rows=700"]);
}

#[test]
fn a_large_sample_keeps_its_keys_its_joins_and_its_order() {
    try_all(cases_in(include_str!("../exports/large-samples.toml")), &["--rows=3000"]);
}

#[test]
fn rows_reach_every_target_from_xml_and_cobol_files_and_through_workflows() {
    let exports = [
        "tests/exports/shop.xml",
        "tests/exports/accounts.xml",
        "samples/files-per-department",
        "samples/slowly-changing-dimension",
    ];
    for export in exports {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(export);
        // The COBOL job has two digits for a generated key.
        for rows in [&[][..], &["--rows=500"]].into_iter().take(if export.contains("accounts") { 1 } else { 2 }) {
            let job = [&[path.to_str().unwrap()], rows].concat();
            assert_eq!(faults(tempfile::tempdir().unwrap().path(), &job, &BTreeMap::new()), [""; 0], "{job:?}");
        }
    }
}

#[test]
fn the_seed_decides_the_data_and_nothing_is_overwritten() {
    let directory = exported(&[("job.xml", "source in\n  K int, V string\ntarget out < in")]);
    let made = |out: &str, seed: &str| {
        let sampled = offcenter(directory.path(), &["sample", "job.xml", "--rows=300", "--out", out, "--seed", seed]);
        (sampled.status, fs::read_to_string(directory.path().join(out).join("SrcFiles/in.csv")).unwrap())
    };
    let first = made("a", "7");
    assert_eq!((first.0, first.1.lines().count()), (0, 300));
    assert_eq!(made("b", "7"), first);
    assert_ne!(made("c", "8"), first);
    assert_eq!(made("a", "8"), (2, first.1));
}

#[test]
fn a_job_that_cannot_run_gets_its_root_and_a_warning() {
    let directory = exported(&[(
        "job.xml",
        "source in\n  K int\nexpression e < in\n  K\n  out N = ABORT('always')\ntarget out < e",
    )]);
    let sampled = offcenter(directory.path(), &["sample", "job.xml", "--out=root"]);
    assert!(sampled.status == 0 && sampled.stderr.contains("s fails on this data: [aborted]"), "{}", sampled.stderr);
}

#[test]
fn peek_shows_the_same_rows_under_any_schedule_and_changes_nothing() {
    let sketch = "source in\n  K int, V string\nsorter s < in\n  desc K, V\nrouter r < s\n  group BIG = K > 1\ntarget out < r.BIG";
    let directory = exported(&[("job.xml", sketch)]);
    fs::create_dir(directory.path().join("SrcFiles")).unwrap();
    fs::write(directory.path().join("SrcFiles/in.csv"), "1,a\n3,\n2,NULL\n").unwrap();
    let run = |more: &[&str]| offcenter(directory.path(), &[&["run", "job.xml"], more].concat());
    for schedule in ["--threads=1", "--block-size=1"] {
        let peeks =
            run(&["--peek=s", "--peek=R", "--peek=out", "--peek-rows=2", "--format=json", schedule]).json()["sessions"]
                [0]["peeks"]
                .take();
        let seen: Vec<_> = peeks
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["instance"], it["group"], it["rows"], it["first"]]))
            .collect();
        let first = json!([[3, null], [2, "NULL"]]);
        assert_eq!(seen[..2], [json!(["s", null, 3, first]), json!(["r", "BIG", 2, first])]);
        assert_eq!((&seen[2][2], &seen[3]), (&json!(1), &json!(["out", null, 2, first])));
        assert_eq!(fs::read_to_string(directory.path().join("TgtFiles/out.csv")).unwrap(), "3,\n2,NULL\n");
    }
    let text = run(&["--peek=SQ_in"]).stdout;
    assert!(text.ends_with("\nSQ_in: 3 rows\n  K  V\n  1  a\n  3  NULL\n  2  \"NULL\"\n"), "{text}");
    let misspelled = run(&["--peek=SQ_inn"]);
    assert!(misspelled.status == 2 && misspelled.stderr.contains("the nearest is SQ_in"), "{}", misspelled.stderr);
}

fn tried(old: &str, edit: (&str, &str)) -> Value {
    let directory = exported(&[("old.xml", old), ("new.xml", &old.replace(edit.0, edit.1))]);
    let diff = offcenter(directory.path(), &["diff", "old.xml", "new.xml", "--data", "--format=json"]);
    assert_eq!(diff.status, 1, "{}", diff.stderr);
    diff.json()["data"][0].take()
}

#[test]
fn diff_finds_the_one_row_that_tells_two_versions_apart() {
    let old =
        "source in\n  K int, NOTE string, V string(6)\nfilter f < in\n  @Filter Condition = K > 73000\ntarget out < f";
    let found = tried(old, ("K > 73000", "K >= 73000"));
    assert_eq!(found["inputs"], json!([{"name": "in", "columns": ["K", "NOTE", "V"], "rows": [[73000, null, null]]}]));
    assert_eq!(found["outputs"], json!([{"name": "out", "old": [], "new": ["73000,,"]}]));

    let widened = tried(old, ("V string(6)", "V string(9)"));
    assert!(widened["inputs"][0]["rows"][0][2].as_str().unwrap().len() > 6, "{widened}");
    assert_eq!(tried(old, ("K > 73000", "73000 < K"))["result"], "none found");
    assert_eq!(tried(old, ("K > 73000", "NOWHERE > 1"))["result"], "not tried");
}

#[test]
fn diff_tries_padded_strings_other_cases_and_negative_numbers() {
    let old = "source in\n  S string(9), V string(20), N int\nfilter f < in\n  @Filter Condition = S <> 'GONE'\n\
        expression e < f\n  in V, in N\n  out A string(30) = INITCAP(LTRIM(V))\n  out G int = 1\n  out M int = N * N * N\n\
        aggregator a < e\n  by G\n  in M\n  out X double = SUM(M)\ntarget out < e\n  A\ntarget sums < a";
    for edit in [("LTRIM(V)", "V"), ("LTRIM(V)", "RTRIM(LTRIM(V))"), ("S <>", "UPPER(S) <>"), ("SUM(M)", "SUM(ABS(M))")]
    {
        assert_eq!(tried(old, edit)["result"], "differs", "{edit:?}");
    }
}

#[test]
fn diff_never_runs_on_a_real_secret() {
    let old = "source in\n  K int\nexpression e < in\n  K\n  out O string(60) = $$DB_PASSWORD\ntarget out < e\n\
        parameter $$DB_PASSWORD string(20) = HUNTER22\nparameter $$URL string(40) = ftp://me:HUNTER23@host";
    let found = tried(old, ("= $$DB_PASSWORD", "= REVERSE($$DB_PASSWORD) || REVERSE($$URL)"));
    assert!(found["result"] == "differs" && !found.to_string().contains("RETNUH"), "{found}");
}

#[test]
fn diff_cuts_tables_down_to_the_rows_that_it_takes() {
    let old = "source E\n  G int, N int\n  @DATABASETYPE = Oracle\naggregator a < E\n  by G\n  in N\n  out X int = MAX(N)\ntarget T < a\n  @DATABASETYPE = Oracle";
    let found = tried(old, ("MAX(N)", "MIN(N)"));
    assert_eq!(
        (found["inputs"][0]["rows"].as_array().unwrap().len(), &found["outputs"][0]["name"]),
        (2, &json!("table T")),
        "{found}"
    );
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    let directory = tempfile::tempdir().unwrap();
    let sketch = "parameter $$LOW integer = 1\nsource in\n  K int\nexpression e < in\ntarget out < e";
    fs::write(directory.path().join("job.xml"), fixture::export(sketch)).unwrap();
    for (option, settings, message) in [
        ("--rows=0", "", "zero"),
        ("--rows=2000000001", "", "at most 2000000000 rows"),
        ("--param=$$LOV=2", "", "the nearest is $$LOW"),
        ("--param=$$LOW=2", "[replace.ee]\nK = '1'", "[replace] names ee"),
        ("--param=$$LOW=2", "[replace.'ss/e']\nK = '1'", "[replace] names ss/e"),
    ] {
        fs::write(directory.path().join("offcenter.toml"), settings).unwrap();
        let done = offcenter(directory.path(), &["sample", "job.xml", "--out=root", option]);
        assert!(done.status == 2 && done.stderr.contains(message), "{option}: {}", done.stderr);
    }
    assert!(offcenter(directory.path(), &["run", "job.xml"]).stderr.contains("[replace] names ss/e"));
}
