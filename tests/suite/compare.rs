//! `offcenter compare`.

use std::fs;
use std::path::Path;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde::Deserialize;

use crate::support::{Finished, offcenter};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    a: String,
    b: String,
    #[serde(default)]
    options: String,
    counts: Option<[u64; 4]>,
    status: Option<i32>,
    #[serde(default)]
    says: String,
}

fn compare(root: &Path, line: &str) -> Finished {
    offcenter(root, &["compare"].into_iter().chain(line.split_whitespace()).collect::<Vec<_>>())
}

fn counts(root: &Path, line: &str) -> [u64; 4] {
    let report = compare(root, &format!("{line} --format json")).json();
    ["matched", "changed", "missing", "extra"].map(|name| report[name].as_u64().unwrap())
}

fn root(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), text).unwrap();
    }
    root
}

#[test]
fn files() {
    let file: std::collections::BTreeMap<String, Vec<Case>> =
        toml::from_str(include_str!("../exports/comparisons.toml")).unwrap();
    for case in &file["case"] {
        let (root, line) = (root(&[("a", &case.a), ("b", &case.b)]), format!("a b {}", case.options));
        let Finished { status, stdout, stderr } = compare(root.path(), &line);
        let differs = case.counts.is_some_and(|counts| counts[1..] != [0; 3]);
        assert_eq!(status, case.status.unwrap_or(differs.into()), "{case:?}\n{stdout}{stderr}");
        assert!(stdout.contains(&case.says) || stderr.contains(&case.says), "{case:?}\n{stdout}{stderr}");
        assert_eq!(case.counts.map(|_| counts(root.path(), &line)), case.counts, "{case:?}");
    }
}

#[test]
fn directories_pair_their_files_and_parts_make_one() {
    let root = root(&[
        ("a/x.csv", "id,v\n1,x\n"),
        ("a/deep/y.csv", "n\n1\n"),
        ("a/gone.csv", "n\n"),
        ("b/x.csv", "id,v\n1,z\n"),
        ("b/deep/y.csv", "n\n1\n"),
        ("parts/0.csv", "id,v\n2,y\n"),
        ("parts/1.csv", "id,v\n1,x\n"),
        ("parts/_SUCCESS", "{}"),
    ]);
    let finished = compare(root.path(), "a b --key id --format json");
    let report = finished.json();
    assert_eq!((finished.status, &report["missing_files"][0]), (1, &"gone.csv".into()));
    assert_eq!((&report["files"][0]["same"], &report["files"][1]["changed"]), (&true.into(), &1.into()));
    assert_eq!(compare(root.path(), "a a").status, 0);
    assert_eq!(compare(root.path(), "a b --key typo").status, 2);
    assert!(compare(root.path(), "parts a/x.csv").stdout.contains("0.csv:2: id=\"2\""));
}

#[test]
fn a_table_types_the_columns_of_a_file() {
    let root = root(&[
        ("t.out", "1,02.50,01/31/2024 08:00:00,007\n2,3,02/01/2024 00:00:00,\n"),
        ("offcenter.toml", "[connection]\nDW = 'sqlite:dw.db'"),
    ]);
    let sql = "CREATE TABLE T (ID INT, PRICE DECIMAL(9, 2), SOLD TIMESTAMP, CODE TEXT);
        INSERT INTO T VALUES (2, 3, '2024-02-01 00:00:00', ''), (1, 2.5, '2024-01-31 08:00:00', '007');
        CREATE TABLE U AS SELECT ID, PRICE, SOLD, NULLIF(CODE, '') AS CODE FROM T";
    rusqlite::Connection::open(root.path().join("dw.db")).unwrap().execute_batch(sql).unwrap();
    assert_eq!(counts(root.path(), "t.out sqlite:dw.db#t --key id"), [2, 0, 0, 0]);
    assert_eq!(counts(root.path(), "DW#T DW#U --key id"), [1, 1, 0, 0]);
    assert_eq!(counts(root.path(), "sqlite:dw.db sqlite:dw.db --table T"), [2, 0, 0, 0]);
    assert!(compare(root.path(), "t.out DW#V").stderr.contains("has no table V"));
}

fn text(rows: &[Vec<i32>]) -> String {
    rows.iter().map(|row| row.iter().map(i32::to_string).collect::<Vec<_>>().join(",") + "\n").collect()
}

/// The size of a maximum matching, by the textbook's search.
fn most_pairs(a: &[Vec<i32>], b: &[Vec<i32>]) -> u64 {
    fn place(row: usize, sides: [&[Vec<i32>]; 2], owners: &mut [Option<usize>], seen: &mut [bool]) -> bool {
        (0..owners.len()).any(|other| {
            let placed = sides[0][row].iter().zip(&sides[1][other]).all(|(x, y)| (x - y).abs() <= 2)
                && !std::mem::replace(&mut seen[other], true)
                && owners[other].is_none_or(|owner| place(owner, sides, owners, seen));
            placed.then(|| owners[other] = Some(row)).is_some()
        })
    }
    let mut owners = vec![None; b.len()];
    (0..a.len()).filter(|&row| place(row, [a, b], &mut owners, &mut vec![false; b.len()])).count() as u64
}

#[test]
fn a_tolerance_pairs_as_many_rows_as_can_be_paired() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for round in 0..30 {
        let (width, range) = (1 + round % 3, [200, 25, 12][round % 3]);
        let [a, b] = [60, 50].map(|count| {
            (0..count).map(|_| (0..width).map(|_| random.random_range(-5..range)).collect()).collect::<Vec<_>>()
        });
        let root = root(&[("a", &text(&a)), ("b", &text(&b))]);
        assert_eq!(counts(root.path(), "a b --tolerance 2")[0], most_pairs(&a, &b), "{a:?} {b:?}");
    }
}

#[test]
fn a_report_does_not_depend_on_memory_or_threads() {
    let rows =
        |shift: i32| (0..30_000).map(move |n| vec![7, 3 * n + shift, n % 3 + 9 * shift * i32::from(n % 9000 == 1)]);
    let root = root(&[("a", &text(&rows(0).collect::<Vec<_>>())), ("b", &text(&rows(1).rev().collect::<Vec<_>>()))]);
    for (options, expected) in [
        ("--tolerance 1", [29_996, 0, 4, 4]),
        ("--tolerance 1 --key 1", [29_996, 4, 0, 0]),
        ("--tolerance 2 --ignore 1,3", [30_000, 0, 0, 0]),
        ("--ignore 2", [29_996, 0, 4, 4]),
    ] {
        let [roomy, tight] = ["", "--memory-limit 1MiB --threads 1"]
            .map(|schedule| compare(root.path(), &format!("a b {options} {schedule} --format json")).json());
        assert_eq!(["matched", "changed", "missing", "extra"].map(|name| roomy[name].as_u64().unwrap()), expected);
        assert_eq!(roomy, tight, "{options}");
    }
}
