//! Input past each limit of `docs/limits.md` is refused by name, under a cap on memory, time and open files.

use std::path::Path;

use crate::fixture;
use crate::roots::{confined, read, root, write};

/// 1 GiB, 30 seconds of an unoptimized build, and 64 files.
const CAPS: &str = "ulimit -d 1048576; ulimit -t 30; ulimit -n 64";
const COPY: &str = "source in\n  N int\ntarget out < in\n";

/// None of these may crash, and the first must name the limit. `COMMANDS=N` tries that many on each export.
const COMMANDS: [&str; 7] = [
    "run",
    "audit --out=audit",
    "check",
    "plan",
    "lineage",
    "diff export.xml other.xml",
    "translate --to=dbt --out=dbt",
];

fn fault(root: &Path, commands: &[&str], cause: &str) -> Option<String> {
    commands.iter().enumerate().find_map(|(number, line)| {
        let run = confined(root, CAPS, &line.split(' ').collect::<Vec<_>>());
        let named = number > 0 || run.status != 0 && run.stderr.contains(cause);
        (run.status > 2 || !named)
            .then(|| format!("`{line}` gives {} and no {cause:?}: {:.600}", run.status, run.stderr))
    })
}

fn nested(open: &str, core: &str, close: &str) -> String {
    format!("{}{core}{}", open.repeat(10_000), close.repeat(10_000))
}

fn computing(expression: &str, rest: &str) -> String {
    fixture::export(&format!(
        "source in\n  N int\nexpression e < in\n  out O string = {expression}\ntarget out < e\n{rest}"
    ))
}

/// `levels` definitions. Each uses the next `uses` times, and `define` is given its number and those uses.
fn tower(levels: usize, uses: usize, used: fn(usize, usize) -> String, define: fn(usize, String) -> String) -> String {
    let level = |n| define(n, (0..if n + 1 < levels { uses } else { 0 }).map(|copy| used(n + 1, copy)).collect());
    (0..levels).map(level).collect()
}

fn mapplets(levels: usize, uses: usize) -> String {
    let used = |n, copy| format!("<INSTANCE NAME='i{copy}' TYPE='MAPPLET' TRANSFORMATION_NAME='p{n}'/>");
    let all = tower(levels, uses, used, |n, inner| format!("<MAPPLET NAME='p{n}' ISVALID='YES'>{inner}</MAPPLET>"));
    fixture::export(&format!("{COPY}xml folder\n  {all}\nxml mapping\n  {}\n", used(0, 0)))
}

fn worklets(levels: usize, uses: usize) -> String {
    let used = |n, copy| {
        format!(
            "<TASKINSTANCE NAME='i{copy}' TASKNAME='w{n}' TASKTYPE='Worklet' REUSABLE='YES'/>\
             <WORKFLOWLINK FROMTASK='Start' TOTASK='i{copy}'/>"
        )
    };
    let all = tower(levels, uses, used, |n, inner| {
        let start = "<TASK NAME='Start' TYPE='Start'/><TASKINSTANCE NAME='Start' TASKNAME='Start' TASKTYPE='Start'/>";
        format!("<WORKLET NAME='w{n}' REUSABLE='YES'>{start}{inner}</WORKLET>")
    });
    fixture::export(&format!("{COPY}xml folder\n  {all}\nxml workflow\n  {}\n", used(0, 0)))
}

fn functions(levels: usize, uses: usize) -> String {
    let define = |n, inner| format!("<EXPRMACRO NAME='f{n}' EXPRESSION='1{inner}'/>");
    computing(
        ":UDF.f0()",
        &format!("xml folder\n  {}\n", tower(levels, uses, |n, _| format!(" + :UDF.f{n}()"), define)),
    )
}

#[test]
fn exports_past_a_limit() {
    let in_folder = |xml: &str| fixture::export(&format!("{COPY}xml folder\n  {xml}\n"));
    let attributes: String = (0..1000).map(|n| format!(" A{n}=''")).collect();
    let accounts = std::fs::read_to_string("tests/exports/accounts.xml").unwrap();
    let query =
        |sql: String| COPY.replace("int\n", &format!("int\n  @DATABASETYPE = Oracle\n  @sq.Sql Query = {sql}\n"));
    let mut faults = Vec::new();
    for (name, export, cause) in [
        ("elements", in_folder(&nested("<A>", "", "</A>")), "nest more than 64"),
        ("attributes", in_folder(&format!("<A{attributes}/>")), "more than 256 attributes"),
        ("parentheses", computing(&nested("(", "N", ")"), ""), "expression-limit"),
        ("calls", computing(&nested("ABS(", "N", ")"), ""), "expression-limit"),
        ("signs", computing(&nested("- ", "N", ""), ""), "expression-limit"),
        ("a pattern", computing(&format!("REG_MATCH('a', '{}')", nested("(", "a", ")")), ""), "expression-"),
        ("code in itself", computing("$$C", "code $$C string = $$C || $$C\n"), "expression-limit"),
        ("a function in itself", functions(2, 1).replace(":UDF.f1", ":UDF.f0"), "expression-limit"),
        ("deep functions", functions(2000, 1), "expression-limit"),
        ("doubling functions", functions(30, 2), "expression-limit"),
        ("a mapplet in itself", mapplets(2, 1).replace("_NAME='p1'", "_NAME='p0'"), "cycle"),
        ("deep mapplets", mapplets(300, 1), "too-complex"),
        ("doubling mapplets", mapplets(30, 2), "too-complex"),
        ("a worklet in itself", worklets(2, 1).replace("TASKNAME='w1'", "TASKNAME='w0'"), "cycle"),
        ("deep worklets", worklets(300, 1), "too-complex"),
        ("doubling worklets", worklets(30, 2), "too-complex"),
        ("deep SQL", fixture::export(&query(format!("SELECT {} FROM T", nested("(", "1", ")")))), "sql-syntax"),
        (
            "long SQL",
            fixture::export(&query(format!("SELECT {} FROM T", nested("", "1", " + 1")))),
            "more than 4000 operators",
        ),
        (
            "unions",
            fixture::export(&query(format!("SELECT 1{}", " UNION SELECT 1".repeat(5000)))),
            "more than 4000 operators",
        ),
        ("a wide record", fixture::export(&COPY.replace("int\n", "string(2000000000)\n  @DELIMITED = NO\n")), "32 MiB"),
        ("occurrences", accounts.replace("OCCURS=\"2\"", "OCCURS=\"2000000000\""), "over 100000 fields"),
    ] {
        let root = root("");
        write(root.path(), "offcenter.toml", "exports = ['export.xml']\nconnection.'*' = 'csv:SrcFiles'");
        write(root.path(), "other.xml", export.replace("\"out", "\"other"));
        write(root.path(), "export.xml", export);
        let count =
            std::env::var("COMMANDS").map_or(1 + usize::from(name == "deep functions"), |it| it.parse().unwrap());
        faults.extend(fault(root.path(), &COMMANDS[..count], cause).map(|fault| format!("{name}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// `head`, and then NUL bytes that take no room on the disk.
fn sparse(root: &Path, name: &str, head: &str, mebibytes: u64) {
    write(root, name, head);
    std::fs::File::options().write(true).open(root.join(name)).unwrap().set_len(mebibytes << 20).unwrap();
}

#[test]
fn files_past_a_limit() {
    for (name, head, line, cause) in [
        ("export.xml", "<POWERMART>", "run", "larger than 640 MiB"),
        ("SrcFiles/in.csv", "1\n", "run", "row-too-long"),
        ("SrcFiles/in.csv", "1\n\"\n", "run --set=in.quote=double", "unclosed-quote"),
        ("SrcFiles/in.csv", "1\n", "run --set=in.layout=fixed --set=in.line-sequential=yes", "row-too-long"),
        ("SrcFiles/in.csv", "a\n", "run --set=in.file-list=yes", "larger than 256 MiB"),
        ("p", "[Global]\n", "run --param-file=p", "larger than 64 MiB"),
    ] {
        let root = root("");
        sparse(root.path(), name, head, 4096);
        assert_eq!(fault(root.path(), &[line], cause), None);
    }
    let root = root("");
    write(root.path(), "export.xml", std::fs::read("tests/exports/shop.xml").unwrap());
    write(root.path(), "deep", format!("<shop>{}</shop>", nested("<a>", "", "</a>")));
    assert_eq!(fault(root.path(), &["run --source=shop=deep"], "malformed-xml"), None);
}

#[test]
fn a_string_past_the_limit_is_a_row_error() {
    let long = "REPLACESTR(0,RPAD('a',999,'a'),'a',RPAD('b',60000))";
    for expression in [
        "LPAD('a',2000000000)".into(),
        long.replace("999", "99999"),
        "REG_REPLACE(RPAD('a',99999,'a'),'a',RPAD('b',99999))".into(),
        format!("{long}||{long}"),
    ] {
        assert_eq!(fault(root("").path(), &[&format!("eval {expression}")], "row error"), None);
    }
}

#[test]
fn hundreds_of_files_need_few_open_at_once() {
    let root = root(
        "source in\n  N int, NAME string\n  @session.Source filetype = Indirect\nsorter o < in\n  key N, NAME\n\
         control t < o\n  @Transaction Control Condition = TC_COMMIT_AFTER\ntarget out < t\n  N, filename NAME\n",
    );
    let root = root.path();
    (0..300).for_each(|n| write(root, &format!("SrcFiles/{n}"), format!("{n},{n}/out\n")));
    write(root, "SrcFiles/in.csv", (0..300).map(|n| format!("{n}\n")).collect::<String>());
    let run = confined(root, CAPS, &["run", "--memory-limit=1"]);
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!((0..300).all(|n| read(root, &format!("TgtFiles/{n}/out")) == format!("{n}\n")));
}
