//! `plan`, `diff` and `lineage`, on edits to the sample.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use tempfile::TempDir;

use crate::support::{Finished, offcenter};

const BEFORE: &str = include_str!("../../samples/before-and-after/before.xml");
const AFTER: &str = include_str!("../../samples/before-and-after/after.xml");
const ORDERS: &str = include_str!("../../samples/before-and-after/SrcFiles/orders.csv");
const VIEWS: [&str; 5] = ["text", "unified", "json", "markdown", "html"];

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    replace: Vec<(String, String)>,
    verdict: String,
    says: Option<Vec<String>>,
    affects: Option<BTreeSet<String>>,
}

fn root(old: &str, new: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("SrcFiles")).unwrap();
    for (name, text) in [("old.xml", old), ("new.xml", new), ("SrcFiles/orders.csv", ORDERS)] {
        fs::write(root.path().join(name), text).unwrap();
    }
    root
}

fn diff(root: &TempDir, format: &str) -> Finished {
    offcenter(root.path(), &["diff", "old.xml", "new.xml", "--format", format])
}

/// The text of each of the sample's two targets.
fn run(root: &TempDir, export: &str) -> [String; 2] {
    let run = offcenter(root.path(), &["run", export]);
    assert_eq!(run.status, 0, "{}", run.stderr);
    ["order_lines.csv", "totals.csv"].map(|name| fs::read_to_string(root.path().join("TgtFiles").join(name)).unwrap())
}

fn strings(list: &serde_json::Value) -> impl Iterator<Item = String> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned())
}

#[test]
fn edits_get_their_verdicts() {
    let mut faults = Vec::new();
    for case in toml::from_str::<Cases>(include_str!("../exports/edits.toml")).unwrap().case {
        let new = case.replace.iter().fold(BEFORE.to_owned(), |text, (from, to)| {
            assert!(text.contains(from), "{}: {from} is not there", case.name);
            text.replace(from, to)
        });
        let root = root(BEFORE, &new);
        let finished = diff(&root, "json");
        let report = finished.json();
        let changes = report["changes"].as_array().unwrap();
        let said: Vec<_> = changes
            .iter()
            .map(|it| format!("{} {}", it["effect"].as_str().unwrap(), it["message"].as_str().unwrap()))
            .collect();
        let affects: BTreeSet<_> = changes.iter().flat_map(|it| strings(&it["affects"])).collect();
        let plan = |export| offcenter(root.path(), &["plan", export]).stdout;
        let is_right = report["verdict"] == case.verdict
            && finished.status == i32::from(case.verdict == "changed")
            && case
                .says
                .is_none_or(|says| says.len() == said.len() && said.iter().zip(says).all(|(a, b)| a.starts_with(&b)))
            && case.affects.is_none_or(|expected| expected == affects)
            && (plan("old.xml") == plan("new.xml")) == (case.verdict == "identical")
            && (case.verdict == "changed" || run(&root, "old.xml") == run(&root, "new.xml"));
        faults.extend((!is_right).then(|| format!("{}:\n{}", case.name, diff(&root, "text").stdout)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn order_and_encoding_are_noise() {
    let old = BEFORE.replace("VOID", "€é");
    let mut lines: Vec<_> = old.lines().collect();
    for tag in ["<CONNECTOR", "<SOURCEFIELD"] {
        let [first, last] =
            [lines.iter().position(|it| it.contains(tag)), lines.iter().rposition(|it| it.contains(tag))];
        lines[first.unwrap()..=last.unwrap()].reverse();
    }
    let root = root(&old, "");
    let new = lines.join("\r\n").replacen("UTF-8", "Windows-1252", 1);
    fs::write(root.path().join("new.xml"), encoding_rs::WINDOWS_1252.encode(&new).0).unwrap();
    assert_eq!(diff(&root, "json").json()["verdict"], "identical");
    for format in ["text", "json", "dot", "mermaid", "svg"] {
        let [old, new] =
            ["old.xml", "new.xml"].map(|export| offcenter(root.path(), &["plan", export, "--format", format]).stdout);
        assert!(old == new && old.contains("fil_active"), "{format}");
    }
}

#[test]
fn sql_has_one_spelling() {
    let canonical = offcenter::internal::sql::canonical;
    for (a, b, same) in [
        ("select a,b from t where (x=1) and ((y=2)) /* old */", "SELECT A, B\r\nFROM T WHERE X = 1 AND Y = 2", true),
        ("x = 1 and (y = 2 or z = 3)", "x = 1 and y = 2 or z = 3", false),
        ("x = 1 and ($$more)", "x = 1 and $$more", false),
        ("x = 'a  b'", "x = 'A B'", false),
        ("select \"a\" from t", "select a from t", false),
        ("select a from t order by a --", "select a from t order by a", false),
    ] {
        assert_eq!(canonical(a) == canonical(b), same, "{a}");
    }
}

#[test]
fn a_secret_is_only_said_to_have_changed() {
    let with = |password: &str| {
        let task = format!(
            r#"<TASK NAME="load" TYPE="Command"><VALUEPAIR NAME="c" VALUE="sqlplus etl/{password}@DB"/></TASK>"#
        );
        let parameter =
            format!(r#"<MAPPINGVARIABLE NAME="$$DB_PASSWORD" DATATYPE="string" DEFAULTVALUE="{password}"/>"#);
        BEFORE.replace("</FOLDER>", &(task + "</FOLDER>")).replace("</MAPPING>", &(parameter + "</MAPPING>"))
    };
    let root = root(&with("t1ger"), &with("l1on"));
    for format in VIEWS {
        let Finished { status, stdout, .. } = diff(&root, format);
        assert!(
            status == 1 && stdout.contains("a secret changed") && !stdout.contains("t1ger") && !stdout.contains("l1on"),
            "{stdout}"
        );
    }
    assert!(!offcenter(root.path(), &["plan", "old.xml", "--format", "json"]).stdout.contains("t1ger"));
}

#[test]
fn objects_of_different_names_are_compared_on_request() {
    let root = root(BEFORE, &BEFORE.replace("m_orders", "m_sales"));
    let named = |new| {
        offcenter(root.path(), &["diff", "old.xml", "new.xml", "--old-name", "m_orders", "--new-name", new]).status
    };
    assert_eq!([diff(&root, "text").status, named("Sales/m_sales"), named("m_other")], [1, 0, 2]);
}

#[test]
fn a_damaged_export_gets_no_verdict() {
    let finished = diff(&root(BEFORE, &AFTER[..AFTER.len() / 2]), "text");
    assert!(finished.status == 2 && finished.stdout.is_empty() && finished.stderr.contains("new.xml:"));
}

#[test]
fn the_docs_show_the_samples_diff() {
    let (text, docs) = (diff(&root(BEFORE, AFTER), "text").stdout, include_str!("../../docs/diff.md"));
    assert!(docs.contains(&text), "{text}");
}

#[test]
#[cfg(unix)]
fn the_documented_lines_make_it_gits_diff_driver() {
    let root = root(BEFORE, AFTER);
    let block =
        include_str!("../../docs/diff.md").split("## With git").nth(1).and_then(|it| it.split("```").nth(1)).unwrap();
    let script = format!(
        "git init -q . && git add old.xml && cp new.xml old.xml\n{}git diff old.xml",
        block.trim_start_matches("sh")
    );
    let binaries = Path::new(env!("CARGO_BIN_EXE_offcenter")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &script])
        .current_dir(root.path())
        .env("PATH", path)
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE");
    let shown = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    assert!(
        shown.contains("+      expression: TRUNC(QUANTITY * PRICE * $$TAX, 2)") && !shown.contains("CREATION_DATE"),
        "{shown}"
    );
}

#[test]
fn a_target_column_that_changes_lists_the_source_column_that_did() {
    let root = root(BEFORE, AFTER);
    let traced = offcenter(root.path(), &["lineage", "old.xml", "--format", "json"]).json();
    let from = |target: &str| {
        let column = traced["columns"].as_array().unwrap().iter().find(|it| it["target"] == target).unwrap();
        column["from"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", it["column"].as_str().unwrap(), it["via"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    let total = ["orders.QUANTITY value", "orders.PRICE value", "orders.CUSTOMER condition", "orders.STATUS condition"];
    assert_eq!(from("customer_totals.TOTAL"), total);
    let targets =
        [("order_lines", &["ORDER_ID", "NAME", "AMOUNT", "IS_REPEAT"][..]), ("customer_totals", &["NAME", "TOTAL"])];
    let original = run(&root, "old.xml");
    for (source, old, new) in [
        ("ORDER_ID", "\n5,", "\n9,"),
        ("CUSTOMER", "2,north", "2,south"),
        ("STATUS", "VOID", "OPEN"),
        ("QUANTITY", ",12,", ",13,"),
        ("PRICE", "3.33", "4.44"),
    ] {
        fs::write(root.path().join("SrcFiles/orders.csv"), ORDERS.replace(old, new)).unwrap();
        let altered = run(&root, "old.xml");
        assert_ne!(original, altered);
        for (file, (target, columns)) in targets.iter().enumerate() {
            for (index, column) in columns.iter().enumerate() {
                let values = |text: &str| {
                    text.lines().map(|line| line.split(',').nth(index).map(str::to_owned)).collect::<Vec<_>>()
                };
                let is_listed =
                    from(&format!("{target}.{column}")).iter().any(|it| it.starts_with(&format!("orders.{source} ")));
                assert!(
                    is_listed || values(&original[file]) == values(&altered[file]),
                    "{source} changes {target}.{column}"
                );
            }
        }
    }
}

#[test]
fn lineage_follows_a_query_and_then_a_file_into_the_next_mapping() {
    let query =
        "select o.ORDER_ID, c.TITLE, o.STATUS, o.PRICE, o.QUANTITY from orders o join clients c on c.ID = o.CUSTOMER";
    let qualifier = r#"NAME ="SQ_orders" TYPE ="Source Qualifier" REUSABLE ="NO" DESCRIPTION ="" VERSIONNUMBER ="3">"#;
    let first = BEFORE.replace(qualifier, &format!(r#"{qualifier}<TABLEATTRIBUTE NAME="Sql Query" VALUE="{query}"/>"#));
    let second = BEFORE
        .replace("_orders\"", "_again\"")
        .replace("order_lines.csv", "again.csv")
        .replace("totals.csv", "more.csv");
    let root = root(&first, &second.replace("orders.csv", "in/order_lines.csv"));
    let text = offcenter(root.path(), &["lineage", "old.xml", "new.xml", "--from", "clients.title"]).stdout;
    assert!(text.contains("  order_lines.NAME\n    value      CLIENTS.TITLE\n"), "{text}");
    let next = text.split("mapping Sales/").find(|it| it.starts_with("m_again")).unwrap();
    assert!(
        next.contains("  order_lines.NAME\n    value      orders.CUSTOMER\n") && !next.contains("ORDER_ID\n    value"),
        "{text}"
    );
}

#[test]
fn lineage_calls_xml_and_mainframe_files_files() {
    for export in ["tests/exports/shop.xml", "tests/exports/accounts.xml"] {
        let events = offcenter(".".as_ref(), &["lineage", export, "--format=openlineage"]).stdout;
        assert!(events.contains(r#""namespace":"file""#) && !events.contains(r#""namespace":"database""#), "{events}");
    }
}
