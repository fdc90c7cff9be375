//! Runs the cases in `tests/cases`. Each must give the same result however it is scheduled.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::databases::Scratch;
use crate::fixture;
use crate::support::offcenter;

/// A plain run, one row to a batch on several threads, and everything on disk.
const SCHEDULES: [&[&str]; 3] =
    [&["--threads=1"], &["--threads=3", "--block-size=1"], &["--threads=2", "--memory-limit=1"]];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Another case of the file, whose mapping, input and arguments this one takes.
    extends: Option<String>,
    /// See [`fixture`].
    mapping: String,
    /// A file of `tests/exports`, in place of a sketch.
    export: Option<String>,
    /// Text of the sketch or the export, and what replaces it.
    edits: Vec<(String, String)>,
    /// By path under the root; a bare name is `SrcFiles/NAME.csv`.
    input: BTreeMap<String, Content>,
    arguments: Vec<String>,
    pub status: i32,
    /// Likewise; a bare name is `TgtFiles/NAME.csv`.
    output: BTreeMap<String, Content>,
    /// Files that must not exist.
    absent: Vec<String>,
    /// Files that must hold each of these texts.
    contains: BTreeMap<String, Vec<String>>,
    messages: Vec<String>,
    /// Statements that prepare the database, to which every connection is bound.
    setup: Vec<String>,
    /// Queries, and the rows that they must give afterwards, with commas between values.
    rows: BTreeMap<String, Vec<String>>,
    /// Its SQL needs no rewriting, so it can run through ODBC too.
    portable: bool,
    /// By JSON pointer into the first session's report.
    report: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Lines(Vec<String>),
    Bytes(Vec<u8>),
}

impl Content {
    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into(),
            Self::Lines(lines) => lines.iter().flat_map(|line| line.bytes().chain([b'\n'])).collect(),
            Self::Bytes(bytes) => bytes.clone(),
        }
    }
}

fn place(root: &Path, directory: &str, name: &str) -> std::path::PathBuf {
    root.join(if name.contains(['/', '.']) { name.into() } else { format!("{directory}/{name}.csv") })
}

impl Case {
    fn inherit(&self, cases: &BTreeMap<String, Self>) -> Self {
        let Some(parent) = self.extends.as_ref().map(|name| cases[name].inherit(cases)) else { return self.clone() };
        Self {
            mapping: parent.mapping + &self.mapping,
            export: parent.export,
            edits: [parent.edits, self.edits.clone()].concat(),
            input: parent.input.into_iter().chain(self.input.clone()).collect(),
            arguments: [parent.arguments, self.arguments.clone()].concat(),
            setup: [parent.setup, self.setup.clone()].concat(),
            portable: parent.portable || self.portable,
            ..self.clone()
        }
    }

    fn export(&self) -> String {
        let stored = |name| std::fs::read_to_string(Path::new("tests/exports").join(name)).unwrap();
        let text =
            self.edits.iter().fold(self.export.as_ref().map_or(self.mapping.clone(), stored), |text, (old, new)| {
                assert!(text.contains(old), "nothing to edit at {old}");
                text.replacen(old, new, 1)
            });
        if self.export.is_some() { text } else { fixture::export(&text) }
    }

    fn uses_database(&self) -> bool {
        !self.setup.is_empty() || !self.rows.is_empty()
    }

    /// Fills the root and the database, and gives the case's arguments.
    pub fn prepare(&self, root: &Path, server: Option<&str>) -> (Option<Scratch>, Vec<String>) {
        std::fs::write(root.join("export.xml"), self.export()).unwrap();
        for (name, content) in &self.input {
            let path = place(root, "SrcFiles", name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content.bytes()).unwrap();
        }
        let database = self.uses_database().then(|| Scratch::new(root, server, &self.setup));
        let arguments = database.iter().flat_map(Scratch::arguments).chain(self.arguments.clone()).collect();
        (database, arguments)
    }

    /// What is wrong.
    fn run(&self, schedule: &[&str], server: Option<&str>) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let (database, own) = self.prepare(root, server);
        let own: Vec<&str> = own.iter().map(String::as_str).collect();
        let run = offcenter(root, &[&["run", "export.xml", "--format=json"], schedule, &own].concat());

        let mut wrong = Vec::new();
        let mut expect = |holds: bool, what: String| wrong.extend((!holds).then_some(what));
        let shown = |bytes: &[u8]| bytes.escape_ascii().to_string();
        let read = |name: &str| std::fs::read(place(root, "TgtFiles", name)).ok();
        expect(run.status == self.status, format!("exit status {}: {}", run.status, run.stderr));
        for (name, content) in &self.output {
            let (got, wanted) = (read(name), content.bytes());
            expect(
                got.as_ref() == Some(&wanted),
                format!("{name} is {:?}, not {:?}", got.as_deref().map(shown), shown(&wanted)),
            );
        }
        for (query, wanted) in &self.rows {
            let got = database.as_ref().unwrap().rows(query);
            expect(got.as_ref() == Ok(wanted), format!("{query} gives {got:?}, not {wanted:?}"));
        }
        self.absent.iter().for_each(|name| expect(read(name).is_none(), format!("{name} exists")));
        for (name, texts) in &self.contains {
            let got = String::from_utf8_lossy(&read(name).unwrap_or_default()).into_owned();
            texts.iter().for_each(|text| expect(got.contains(text), format!("{name} lacks {text:?}: {got:?}")));
        }
        self.messages
            .iter()
            .for_each(|text| expect(run.stderr.contains(text), format!("no {text:?} in {:?}", run.stderr)));
        for (pointer, wanted) in &self.report {
            let got = run.json()["sessions"][0].pointer(&format!("/{pointer}")).cloned();
            expect(got.as_ref() == Some(wanted), format!("{pointer} is {got:?}, not {wanted}"));
        }
        let left = std::fs::read_dir(root.join(".offcenter/staging")).into_iter().flatten().count();
        expect(left == 0, "a staging area was left behind".into());
        wrong
    }
}

/// `CASE=text cargo test cases` runs those whose file or name holds the text.
#[test]
fn cases() {
    run_all(None);
}

/// Those that `CASE` picks, by file and name.
pub fn chosen() -> BTreeMap<String, Case> {
    let (only, mut all) = (std::env::var("CASE").unwrap_or_default(), BTreeMap::new());
    for file in std::fs::read_dir("tests/cases").unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&file).unwrap();
        let cases: BTreeMap<String, Case> = toml::from_str(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        all.extend(cases.iter().map(|(name, case)| (format!("{}: {name}", file.display()), case.inherit(&cases))));
    }
    // Their commands are written for a POSIX shell.
    let has_commands = |case: &Case| case.arguments.iter().any(|it| it == "--allow-commands");
    all.retain(|name, case| name.contains(&only) && (cfg!(unix) || !has_commands(case)));
    all
}

/// On a server, only the cases that use a database.
pub fn run_all(server: Option<&str>) {
    let (mut count, mut wrong) = (0, Vec::new());
    for (name, case) in chosen() {
        if server.is_none_or(|url| case.uses_database() && (case.portable || !url.starts_with("odbc:"))) {
            count += 1;
            let failing =
                SCHEDULES.iter().map(|schedule| (schedule, case.run(schedule, server))).find(|(_, it)| !it.is_empty());
            wrong.extend(failing.map(|(schedule, faults)| format!("{name} {schedule:?}\n  {}", faults.join("\n  "))));
        }
    }
    assert!(count > 0 && wrong.is_empty(), "{} of {count} cases failed:\n{}", wrong.len(), wrong.join("\n"));
}
