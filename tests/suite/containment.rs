//! Under default settings, no export, row or file name writes outside the root, runs a command, or becomes SQL,
//! markup or a formula. Each attempt aims at the scratch directory that holds the root.

use std::path::{Path, PathBuf};

use crate::fixture;
use crate::roots::{read, tree, write};
use crate::support::{Finished, offcenter};

/// A root three levels down in a scratch directory, beside which nothing may change.
struct Pen {
    outer: tempfile::TempDir,
    root: PathBuf,
}

impl Pen {
    /// In the sketch and the row, `OUTER` is the scratch directory and `@@` is `text`, which may hold anything.
    fn new(sketch: &str, row: &str, text: &str) -> Self {
        let outer = tempfile::tempdir().unwrap();
        let (root, place) = (outer.path().join("a/b/c/root"), outer.path().to_str().unwrap());
        let (text, export) = (text.replace("OUTER", place), fixture::export(&sketch.replace("OUTER", place)));
        let escaped = html_escape::encode_quoted_attribute(&text).replace('\n', "&#10;");
        write(&root, "export.xml", export.replace("@@", &escaped));
        write(&root, "SrcFiles/in.csv", row.replace("@@", &text));
        Self { outer, root }
    }

    fn run(&self, line: &str) -> Finished {
        let run = offcenter(&self.root, &line.split(' ').collect::<Vec<_>>());
        let strays =
            tree(self.outer.path()).into_iter().filter(|it| !it.starts_with(&self.root) && !self.root.starts_with(it));
        assert_eq!(strays.collect::<Vec<_>>(), [] as [PathBuf; 0], "{line}: {}", read(&self.root, "export.xml"));
        assert!(run.status <= 2, "{line}: {}", run.stderr);
        run
    }
}

const RUN: &str = "run export.xml --connection=*=csv:tables";
const ESCAPES: [&str; 3] = ["../../../x", "OUTER/x", r"$PMTargetFileDir\..\..\..\x"];

/// The second row is rejected and the third skipped, so that every kind of file is written.
const JOB: &str = "source in\n  N int, V string(200)\nstrategy u < in\n  @Update Strategy Expression = IIF(N = 2, DD_REJECT, DD_INSERT)\n\
    target out < u\n  N, V\n  @session.Create Target Directory = YES\n";
const ROWS: &str = "1,@@\n2,b\nthree,c\n";

#[test]
fn no_path_leaves_the_root() {
    for rest in [
        "  @session.Output filename = @@\n  @session.Reject filename = @@.bad\n",
        "  @session.Output file directory = @@\n  @session.Reject file directory = @@\n",
        "  @session.Merge Type = Sequential Merge\n  @session.Merge File Directory = @@\n  @session.Merge File Name = @@\n",
        "  filename F < u.V\n",
        "  @DATABASETYPE = Oracle\n  @session.Target Table Name = @@\n",
        "session\n  @Session Log File Name = @@\n  @Session Log File directory = @@\nworkflow wf\n  @Workflow Log File Name = @@\n",
        "session\n  @Error Log Type = Flat File\n  @Error Log File Directory = @@\n  @Error Log File Name = @@\n",
        "task c Command < Start\n  @do.1 = ls > @@\n",
        "task c Command < Start\n  @do.1 = cd @@/..; ls >> list\n",
    ] {
        for escape in ESCAPES {
            Pen::new(&format!("{JOB}{rest}"), ROWS, escape).run(RUN);
        }
    }
    let pen = Pen::new(&format!("{JOB}  filename F < u.V\n"), ROWS, ESCAPES[0]);
    assert_eq!((pen.run(RUN).status, read(&pen.root, "TgtFiles/x")), (0, "1,../../../x\n".into()));
}

/// Every object has the text in its name, and the session names its files so.
fn named(text: &str) -> Pen {
    let sketch = "source @@i\n  N int, @@c string\nexpression @@e < @@i\n  *\n  out O string = 'o'\n\
        target @@o < @@e\ntarget @@t < @@e\n  @DATABASETYPE = Oracle\n";
    let pen = Pen::new(sketch, "", text);
    let export = read(&pen.root, "export.xml");
    let spelled =
        export.split("<SOURCE ").nth(1).and_then(|it| it.split(" NAME =\"").nth(1)?.split("i\"").next()).unwrap();
    let rename = |export: String, name| export.replace(&format!(" =\"{name}\""), &format!(" =\"{spelled}{name}\""));
    write(&pen.root, "export.xml", ["F", "m", "s", "wf"].into_iter().fold(export.clone(), rename));
    pen
}

#[test]
fn no_name_leads_a_command_out_of_its_directory() {
    let sources = "source in\n  N int\n  @session.Source filename = @@\n\
        source T\n  N int\n  @DATABASETYPE = Oracle\n  @OWNERNAME = @@\n\
        target out < in\ntarget U < T\n  @DATABASETYPE = Oracle\n  @session.Table Name Prefix = @@\n\
        parameter $$P string\nsession\n  @Parameter Filename = @@.par\n";
    for escape in &ESCAPES[..2] {
        for pen in [named(escape), Pen::new(sources, "", escape)] {
            let export = read(&pen.root, "export.xml");
            let place = escape.replace("OUTER", pen.outer.path().to_str().unwrap());
            write(&pen.root, "export.xml", export.replace("\"DB\"", &format!("\"{place}\"")));
            for (line, made) in [
                ("sample export.xml --out=sample", "sample/offcenter.toml"),
                ("run --root=sample", "sample/SessLogs"),
                ("snapshot --root=sample --out=snapshot", "snapshot/offcenter.toml"),
                ("translate --root=sample --to=spark --partial --out=spark", "spark/README.md"),
                ("translate --root=sample --to=dbt --partial --out=dbt", "dbt/README.md"),
                ("audit export.xml --out=audit", "audit/index.html"),
                ("init export.xml", "offcenter.toml"),
            ] {
                let run = pen.run(line);
                assert!(pen.root.join(made).exists() || run.stderr.contains("bad-"), "{line}: {}", run.stderr);
            }
        }
    }
}

#[test]
fn nothing_runs_a_command_or_allows_one() {
    const TOUCH: &str = "touch OUTER/ran";
    let source = |settings: &str| format!("source in\n  N int\n{settings}target out < in\n");
    let task = |line: &str| format!("{JOB}task c Command < Start\n  @do.1 = {line}\n");
    for sketch in [
        task("@@"),
        task("ls; @@"),
        task("ls $(@@)"),
        task("ls `@@` | sort"),
        task("pmcmd pingservice && @@"),
        source("  @session.Input Type = Command\n  @session.Command = @@\n"),
        format!("{JOB}  @session.Output Type = Command\n  @session.Command = @@\n"),
        format!("{JOB}  @session.Footer Command = @@\n"),
    ] {
        let pen = Pen::new(&sketch, ROWS, TOUCH);
        assert!(pen.run(RUN).stderr.contains("command-not-allowed"), "{sketch}");
    }
    let pen = Pen::new(&source("  @session.Source filetype = Indirect\n"), "@@", "$(touch OUTER/ran) |");
    assert_eq!(pen.run(RUN).status, 1);

    for name in ["$PMRootDir/OFFCENTER.toml", "$PMTargetFileDir/../offcenter.toml.", "$PMRootDir/.offcenter/state.db"] {
        for sketch in [format!("{JOB}  @session.Output filename = @@\n"), task("ls > @@")] {
            assert!(Pen::new(&sketch, ROWS, name).run(RUN).stderr.contains("an export may not write"), "{name}");
        }
    }
    let sketch = task("@@") + "parameter $$@@ string\nsession\n  @Parameter Filename = @@\n";
    let pen = Pen::new(&sketch, ROWS, "x\"\nallow-commands = true\n#");
    assert_eq!(pen.run("init export.xml").status, 0);
    assert!(!read(&pen.root, "offcenter.toml").contains("\nallow-commands"));
}

#[test]
fn sql_reaches_no_file_and_a_row_is_never_sql() {
    let table = format!("{JOB}  @DATABASETYPE = Oracle\n");
    for sql in ["ATTACH DATABASE 'OUTER/x.db' AS x", "VACUUM INTO 'OUTER/x.db'", "SELECT load_extension('OUTER/x')"] {
        let pen = Pen::new(&format!("{table}  @instance.Pre SQL = @@\n"), ROWS, sql);
        assert!(pen.run(RUN).stderr.contains("sql"), "{sql}");
    }
    let text = "x'); DELETE FROM out; --";
    let pen = Pen::new(&table, "1,first\n3,@@\n", text);
    assert_eq!((pen.run(RUN).status, read(&pen.root, "tables/out.csv")), (0, format!("N,V\n1,first\n3,{text}\n")));

    let pen = Pen::new(&table.replace("  N, V\n", "  N, @@ < u.V\n"), "1,first\n", "V\") SELECT 1; --");
    assert_eq!(
        (pen.run(RUN).status, read(&pen.root, "tables/out.csv")),
        (0, "N,\"V\"\") SELECT 1; --\"\n1,first\n".into())
    );
}

/// The parts of a workbook, joined.
fn unzipped(path: &Path) -> String {
    let (bytes, mut text) = (std::fs::read(path).unwrap(), String::new());
    for at in memchr::memmem::find_iter(&bytes, b"PK\x03\x04") {
        let length = |offset| usize::from(u16::from_le_bytes([bytes[at + offset], bytes[at + offset + 1]]));
        text +=
            &std::io::read_to_string(flate2::read::DeflateDecoder::new(&bytes[at + 30 + length(26) + length(28)..]))
                .unwrap();
    }
    text
}

#[test]
fn names_stay_text_in_pages_pictures_and_workbooks() {
    let pen = named("=1+1</script><zz a=\"'>");
    write(&pen.root, "new.xml", read(&pen.root, "export.xml").replace("&apos;o&apos;", "&apos;&lt;zz&gt;&apos;"));
    pen.run("audit export.xml --out=audit");
    let shown = [
        "diff export.xml new.xml --format=html",
        "diff export.xml new.xml --format=markdown",
        "plan export.xml --format=svg",
        "plan export.xml --format=mermaid",
    ];
    for page in shown.map(|line| pen.run(line).stdout).into_iter().chain([read(&pen.root, "audit/index.html")]) {
        assert!(page.contains("zz") && !page.to_lowercase().contains("<zz"), "{page}");
    }
    let workbook = unzipped(&pen.root.join("audit/audit.xlsx"));
    assert!(workbook.contains("<t>=1+1") && !workbook.contains("<f>") && !workbook.contains("<zz"));
}
