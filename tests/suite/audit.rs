//! `offcenter audit`. `.ci/audit_page.py` tests its page and its workbook.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::fixture;
use crate::support::offcenter;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    mapping: String,
    says: String,
    quiet: Vec<(String, String)>,
}

/// Each export gets a folder of its own. Gives the JSON and the page.
fn audit(exports: &[String]) -> (Value, String) {
    let root = tempfile::tempdir().unwrap();
    for (number, export) in exports.iter().enumerate() {
        let export = export.replace("NAME =\"F\"", &format!("NAME =\"F{number}\""));
        fs::write(root.path().join(format!("{number}.xml")), export).unwrap();
    }
    let finished = offcenter(root.path(), &["audit", ".", "--out", "out"]);
    assert_eq!(finished.status, 0, "{}", finished.stderr);
    assert!(fs::read(root.path().join("out/audit.xlsx")).unwrap().starts_with(b"PK"));
    let [json, page] =
        ["out/audit.json", "out/index.html"].map(|name| fs::read_to_string(root.path().join(name)).unwrap());
    (serde_json::from_str(&json).unwrap(), page)
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

#[test]
fn each_rule_reports_its_case_and_not_the_near_misses() {
    let cases: BTreeMap<String, Case> = toml::from_str(include_str!("../exports/findings.toml")).unwrap();
    for rule in offcenter::internal::audit::RULES {
        let case = &cases[rule.code];
        let edited = case.quiet.iter().map(|(old, new)| case.mapping.replacen(old, new, 1));
        let [found, wrong] = [vec![case.mapping.clone()], edited.collect()].map(|sketches| {
            let (report, _) = audit(&sketches.iter().map(|it| fixture::export(it)).collect::<Vec<_>>());
            assert!(report["mappings"].as_array().unwrap().iter().all(|it| it["runnable"] == true), "{report}");
            report["findings"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["code"] == rule.code)
                .cloned()
                .collect::<Vec<_>>()
        });
        assert!(wrong.is_empty(), "{wrong:#?}");
        let [only] = &found[..] else { panic!("{}: {found:#?}", rule.code) };
        assert!(only["message"].as_str().unwrap().contains(&case.says), "{only}");
        assert!(only["place"].as_str().unwrap().contains("0.xml:"));
        let row =
            format!("| `{}` | {} | {}. {} | {} |", rule.code, rule.severity.word(), rule.title, rule.doc, rule.remedy);
        assert!(include_str!("../../docs/audit.md").contains(&row), "docs/audit.md lacks:\n{row}");
    }
}

fn load(from: &str, to: &str, more: &str) -> String {
    let table = "  K int\n  @DATABASETYPE = Oracle\n";
    fixture::export(&format!("source {from}\n{table}{more}target {to} < {from}\n{table}"))
}

#[test]
fn the_inventory_orders_mappings_and_finds_copies() {
    let (report, _) = audit(&[
        load("ANY", "MART", "  @sq.Sql Query = SELECT K FROM DW.CORE\n"),
        load("RAW", "STAGE", ""),
        load("STAGE", "CORE", ""),
        load("CORE", "STAGE", "  @sq.Source Filter = K > 0\n"),
        load("RAW", "STAGE", "").replace("SQ_RAW", "renamed"),
    ]);
    assert_eq!(each(&report["tables"], "name"), json!(["CORE", "MART", "RAW", "STAGE"]));
    assert_eq!(each(&report["tables"], "read_by"), json!([[0, 3], [], [1, 4], [2]]));
    assert_eq!(each(&report["order"], "mappings"), json!([[1, 4], [2, 3], [0]]));
    assert_eq!(report["order"][1]["cycles"], json!([[2, 3]]));
    assert_eq!(
        report["duplicates"],
        json!([{"same_data": false, "mappings": [1, 2, 4]}, {"same_data": true, "mappings": [1, 4]}])
    );
    assert_eq!((&report["connections"][0]["name"], &report["mappings"][1]["complexity"]), (&json!("DB"), &json!(3)));
}

#[test]
fn a_table_behind_a_schema_parameter_is_read() {
    let reader = load("ANY", "MART", "  @sq.Sql Query = SELECT K FROM $$SCHEMA.CORE\nparameter $$SCHEMA string\n");
    let (report, _) = audit(&[reader, load("RAW", "CORE", "")]);
    assert_eq!(each(&report["order"], "mappings"), json!([[1], [0]]));
}

#[test]
fn a_constant_key_needs_no_order() {
    let sketch = |key: &str| {
        fixture::export(&format!(
            "source a\n  K int\nsource b\n  J int\nexpression x < a\n  K\n  out D int = {key}\nexpression y < b\n  J\n  out E int = 1\n\
            joiner j < x, y\n  K, D, master J, master E\n  @Join Condition = E = D\n  @Sorted Input = YES\ntarget out < j\n"
        ))
    };
    let (report, _) = audit(&[sketch("1"), sketch("K")]);
    let found = report["findings"].as_array().unwrap().iter().filter(|it| it["code"] == "order-dependent");
    assert_eq!(found.map(|it| &it["folder"]).collect::<Vec<_>>(), ["F1"]);
}

#[test]
fn blockers_are_ranked_and_unused_objects_listed() {
    let broken = |expression: &str| {
        fixture::export(&format!(
            "source in\n  K int\nexpression e < in\n  in K\n  out O int = {expression}\ntarget out < e\n"
        ))
    };
    let spare = "xml folder\n  <TARGET NAME=\"SPARE\" DATABASETYPE=\"Oracle\"/>\n";
    let idle = fixture::export(&format!("source in\n  K int\ntarget out < in\ntask d Decision < Start\n{spare}"));
    let (report, _) = audit(&[broken("K +"), broken("NOWHERE"), broken("NOR_HERE"), idle]);
    assert_eq!(each(&report["blockers"], "code"), json!(["expression-name", "expression-syntax"]));
    assert_eq!(each(&report["blockers"], "mappings"), json!([2, 1]));
    assert_eq!(each(&report["workflows"], "runnable"), json!([false, false, false, true]));
    assert_eq!(each(&report["unused"], "name"), json!(["s", "SPARE"]));
}

#[test]
fn secrets_are_masked_wherever_they_stand() {
    let sketch = "source S\n  K int\n  @DATABASETYPE = Oracle\n  @sq.Pre SQL = ALTER USER etl IDENTIFIED BY hunter21\n\
        expression e < S\n  K\n  out DB_PASSWORD string = 'hunter22'\n\
        target out < e\n  @session.Footer Command = tool --password=hunter23\n  @session.Output filename = $$TOKEN.csv\n\
        parameter $$TOKEN string = hunter24\n\
        task s Session < Start\ntask c Command < s\n  @do.one = curl ftp://me:hunter25@host/a\n";
    let (report, page) = audit(&[fixture::export(sketch)]);
    assert_eq!(report["rules"][0]["findings"], 2);
    assert_eq!(page.match_indices("hunter2").map(|(at, _)| &page[at - 40..at + 9]).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_status_tells_of_unreadable_exports_and_on_request_of_findings() {
    let root = tempfile::tempdir().unwrap();
    let export = fixture::export("source in\n  V string(9)\ntarget out < in\n  V string(2)\n");
    fs::write(root.path().join("a.xml"), &export).unwrap();
    fs::write(root.path().join("cut.xml"), &export[..export.len() / 2]).unwrap();
    let status =
        |arguments: &[&str]| offcenter(root.path(), &[&["audit", "--out=out", "a.xml"], arguments].concat()).status;
    assert_eq!([&["--fail-on=high"], &["--fail-on=medium"], &["cut.xml"]].map(|it| status(it)), [0, 1, 2]);
    assert!(fs::read_to_string(root.path().join("out/audit.json")).unwrap().contains("cut.xml"));
}
