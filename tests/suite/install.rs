//! What a user has with the binary alone, and the library's public face.

use std::fs;
use std::path::{Path, PathBuf};

use offcenter::{Job, Root};

use crate::support::offcenter;

/// Without what a run leaves.
fn inputs(root: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = [root.into(), root.join("SrcFiles")].into_iter().flat_map(|it: PathBuf| fs::read_dir(it).unwrap());
    let files = entries.map(|it| it.unwrap().path()).filter(|it| it.is_file());
    let mut files: Vec<_> = files.map(|it| (it.strip_prefix(root).unwrap().into(), fs::read(it).unwrap())).collect();
    files.sort();
    files
}

#[test]
fn every_sample_is_an_example_whose_hint_works() {
    let directory = tempfile::tempdir().unwrap();
    let listed = offcenter(directory.path(), &["example"]).stdout;
    for sample in fs::read_dir("samples").unwrap().map(|it| it.unwrap()) {
        let name = sample.file_name().into_string().unwrap();
        let written = offcenter(directory.path(), &["example", &name]);
        assert!(listed.contains(&name) && inputs(&sample.path()) == inputs(&directory.path().join(&name)), "{name}");
        let hint: Vec<_> = written.stderr.split_once("offcenter ").unwrap().1.split_whitespace().collect();
        let tried = offcenter(directory.path(), &hint);
        assert_eq!(tried.status, i32::from(hint[0] == "diff"), "{name}: {}", tried.stderr);
        assert!(offcenter(directory.path(), &["example", &name]).stderr.contains("is not empty"));
    }
}

#[test]
fn every_command_has_examples_completions_and_a_page() {
    let directory = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| offcenter(directory.path(), arguments).stdout;
    run(&["man", "--out", "."]);
    let (help, scripts) = (run(&["--help"]), ["bash", "zsh", "fish", "powershell"].map(|it| run(&["completions", it])));
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = listed.filter(|&it| it != "help").collect();
    assert!(commands.len() > 15 && run(&["man"]).contains(".TH offcenter 1"));
    for command in commands {
        assert!(run(&["help", command]).contains(&format!("Examples:\n  offcenter {command}")), "{command}");
        assert!(directory.path().join(format!("offcenter-{command}.1")).exists(), "{command}");
        assert!(scripts.iter().all(|it| it.contains(command) && it.contains("memory-limit")), "{command}");
    }
}

#[test]
fn no_color_turns_colours_off() {
    for arguments in [&["--help"][..], &["diff", "before.xml", "after.xml"]] {
        for is_off in [false, true] {
            let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_offcenter"));
            command.current_dir("samples/before-and-after").args(arguments);
            command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", if is_off { "1" } else { "" });
            assert_eq!(command.output().unwrap().stdout.contains(&0x1B), !is_off, "{arguments:?}");
        }
    }
}

#[test]
fn the_library_runs_a_root_again_and_again() {
    let directory = tempfile::tempdir().unwrap();
    offcenter(directory.path(), &["example", "split-by-group", "--out", "."]);
    let root = Root::open(directory.path()).unwrap();
    for job in [Job::Default, Job::Session("s_m_Example_FF_Tricks_1")] {
        let outcome = root.run(job, &[("$$NOTHING", "1")]).unwrap();
        let target = &outcome.sessions[0].targets[0];
        assert!(outcome.succeeded && (target.rows, target.files.len()) == (9, 3), "{outcome:?}");
        assert!(outcome.warnings.concat().contains("$$nothing"));
    }
    assert_eq!(root.run(Job::Workflow("wf_absent"), &[]).unwrap_err().code, "missing-object");
}
