//! Runs the scripts in `tests/scripts`, each a few commands in one root, and the tests that need signals or a server.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command};

use serde::Deserialize;

use crate::roots::{eventually, read, root, spawn, write};
use crate::support::offcenter;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    sketch: String,
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    write: BTreeMap<String, String>,
    run: String,
    status: i32,
    /// In its output or its messages.
    prints: Vec<String>,
    never: Vec<String>,
    /// Whole files. A name that ends in `*` joins all that start so.
    files: BTreeMap<String, String>,
    contains: BTreeMap<String, Vec<String>>,
}

fn faults(script: &Script) -> Vec<String> {
    let (root, mut faults) = (root(&script.sketch), Vec::new());
    let root = root.path();
    for step in &script.steps {
        step.write.iter().for_each(|(name, text)| write(root, name, text));
        let run = offcenter(root, &step.run.split(' ').collect::<Vec<_>>());
        let printed = run.stdout + &run.stderr;
        let mut expect =
            |holds: bool, what: String| faults.extend((!holds).then(|| format!("`{}`: {what}\n{printed}", step.run)));
        expect(run.status == step.status, format!("exit status {}", run.status));
        step.prints.iter().for_each(|text| expect(printed.contains(text), format!("no {text:?}")));
        step.never.iter().for_each(|text| {
            expect(!(printed.clone() + &read(root, "WorkflowLogs/*")).contains(text), format!("{text:?}"))
        });
        step.files
            .iter()
            .for_each(|(name, text)| expect(read(root, name) == *text, format!("{name} is {:?}", read(root, name))));
        for (name, texts) in &step.contains {
            texts.iter().for_each(|text| {
                expect(read(root, name).contains(text), format!("no {text:?} in {}", read(root, name)))
            });
        }
    }
    faults
}

#[test]
#[cfg(unix)]
fn scripts() {
    let (only, mut wrong) = (std::env::var("CASE").unwrap_or_default(), Vec::new());
    for file in std::fs::read_dir("tests/scripts").unwrap().map(|entry| entry.unwrap().path()) {
        let scripts: BTreeMap<String, Script> = toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        for (name, script) in scripts.iter().filter(|(name, _)| name.contains(&only)) {
            wrong.extend(faults(script).first().map(|fault| format!("{name}: {fault}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const NUMBERED: &str =
    "source in\n  N int\nsequence q\ntarget out < in, q\n  NEXTVAL, N\n  @session.Append if Exists = YES\n";

#[test]
fn concurrent_runs_share_a_sequence_and_a_target() {
    let root = root(NUMBERED);
    write(root.path(), "SrcFiles/in.csv", "1\n".repeat(3000));
    let runs: Vec<Child> = (0..4).map(|_| spawn(root.path(), &["run", "--session=s"])).collect();
    runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
    assert_eq!(read(root.path(), "TgtFiles/out.csv").lines().collect::<std::collections::HashSet<_>>().len(), 12_000);
}

/// The source is a pipe, so the session is certainly in the middle of its rows.
#[test]
#[cfg(unix)]
fn a_killed_run_never_lets_its_numbers_out_again() {
    use std::io::Write;
    let root = root(NUMBERED);
    let root = root.path();
    assert!(Command::new("mkfifo").arg(root.join("pipe")).status().unwrap().success());
    let mut run = spawn(root, &["run", "--source=in=pipe"]);
    let path = root.join("pipe");
    let feeding = std::thread::spawn(|| {
        let mut pipe = std::fs::File::options().write(true).open(path).unwrap();
        pipe.write_all("1\n".repeat(200_000).as_bytes()).map(|()| pipe)
    });
    eventually("the session reads its rows", || feeding.is_finished());
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(offcenter(root, &["runs", "--format=json"]).json()["runs"][0]["status"], "Terminated");
    assert_eq!(offcenter(root, &["run"]).status, 0);
    assert!(read(root, "TgtFiles/out.csv").trim_end_matches(",1\n").parse::<u64>().unwrap() > 100_000);
    assert_eq!(std::fs::read_dir(root.join(".offcenter/staging")).unwrap().count(), 0);
}

#[test]
#[cfg(unix)]
fn a_signal_stops_the_run_and_starts_no_more_tasks() {
    for signal in ["-TERM", "-INT"] {
        let root = root("task c Command < Start\n  @do.1 = sleep 100\ntask s Session < c\n");
        let mut run = spawn(root.path(), &["run", "--allow-commands"]);
        eventually("the command starts", || {
            read(root.path(), "WorkflowLogs/wf.log").contains("[c]: Execution started")
        });
        assert!(Command::new("sh").args(["-c", &format!("kill {signal} {}", run.id())]).status().unwrap().success());
        assert_eq!(run.wait().unwrap().code(), Some(1));
        assert_eq!(offcenter(root.path(), &["runs", "--format=json"]).json()["runs"][0]["status"], "Stopped");
        assert!(!root.path().join("TgtFiles/out.csv").exists());
    }
}

#[test]
fn a_newer_state_file_is_refused_and_untouched() {
    let root = root("");
    let path = root.path().join(".offcenter/state.db");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    let before = std::fs::read(&path).unwrap();
    let run = offcenter(root.path(), &["run"]);
    assert!(run.status == 2 && run.stderr.contains("newer-state"), "{}", run.stderr);
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
#[cfg(unix)]
fn the_binary_answers_as_pmcmd_under_that_name() {
    let root = root("");
    let link = root.path().join("SrcFiles/pmcmd");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_offcenter"), &link).unwrap();
    let output =
        Command::new(link).env("OFFCENTER_ROOT", root.path()).args(["startworkflow", "-wait", "wf"]).output().unwrap();
    assert!(output.status.success());
    assert_eq!(read(root.path(), "TgtFiles/out.csv"), "1\n");
}

#[test]
#[ignore = "needs the SMTP server of .ci/steps/70-workflows.sh"]
fn an_email_reaches_the_smtp_server() {
    let root = root(
        "task e Email < Start\n  @Email User Name = a@example.com, b@example.com\n  @Email Subject = $PMWorkflowName done\n",
    );
    let port = std::env::var("SMTP_PORT").unwrap();
    write(
        root.path(),
        "offcenter.toml",
        format!("exports = ['export.xml']\n[email]\nsmtp = 'smtp://127.0.0.1:{port}'"),
    );
    let run = offcenter(root.path(), &["run"]);
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
    let mail = read(Path::new(&std::env::var("MAILDIR").unwrap()), "new/*");
    assert!(mail.contains("Subject: wf done") && mail.contains("X-RcptTo: a@example.com, b@example.com"), "{mail}");
}
