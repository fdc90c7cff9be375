//! Runs the commands that the README, the docs and `--help` show, a page at a time, in a directory made to suit them.
#![cfg(unix)]

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::fixture;
use crate::support::offcenter;

const JOB: &str = "
parameter $$REGION string = US
variable $$LAST_ID int = 0
source orders
  ORDER_ID int, PRICE decimal(7,2)
  @SKIPROWS = 1
sequence seq_customer_key
expression exp_totals < orders
  *
  out LAST_ID int = SETMAXVARIABLE($$LAST_ID, ORDER_ID)
target report < exp_totals, seq_customer_key
  ORDER_ID, PRICE, LAST_ID, NEXTVAL
";
const ROWS: &str = "ORDER_ID,PRICE,LOADED_AT\n1,2.50,\n";

/// A line with one of these needs a server, Spark or dbt, so only its options are checked.
const ELSEWHERE: [&str; 3] = ["example.com", "odbc:", "--engine"];

fn furnish(directory: &Path) {
    let names = [("F", "Sales"), ("wf", "wf_nightly"), ("s", "s_load")];
    let rename = |text: String, (old, new)| text.replace(&format!("=\"{old}\""), &format!("=\"{new}\""));
    let export = names.into_iter().fold(fixture::export(JOB), rename);
    let exports = ["exports/nightly.xml", "job.xml", "wf.xml", "old.xml", "new.xml"].map(|name| (name, &*export));
    let data = "SrcFiles/orders.csv tables/orders.csv old.csv new.csv old/orders.out new/orders.out";
    let data = data.split(' ').map(|name| (name, ROWS)).chain([("theirs/report.csv", "1,2.50,1,1\n")]);
    for (name, text) in exports.into_iter().chain(data) {
        fs::create_dir_all(directory.join(name).parent().unwrap()).unwrap();
        fs::write(directory.join(name), text).unwrap();
    }
    for sample in fs::read_dir("samples").unwrap().map(|it| it.unwrap().path()) {
        offcenter(
            directory,
            &["example", sample.file_name().unwrap().to_str().unwrap(), "--out", sample.to_str().unwrap()],
        );
    }
}

/// Each line that calls offcenter, with the output that the page shows for it.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let mut commands: Vec<(&str, Vec<&str>)> = Vec::new();
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n')) {
        for line in block.lines() {
            match (language, line.strip_prefix("$ ")) {
                ("console", Some(command)) => commands.push((command, Vec::new())),
                ("console", None) => commands.last_mut().unwrap().1.extend((line != "...").then_some(line)),
                ("sh", _) if line.starts_with("offcenter ") => commands.push((line, Vec::new())),
                _ => {}
            }
        }
    }
    commands
}

fn check(name: &str, page: &str) -> Vec<String> {
    let (directory, commands) = (tempfile::tempdir().unwrap(), commands(page));
    if !commands.is_empty() {
        furnish(directory.path());
    }
    if !page.contains("\noffcenter init") {
        fs::write(directory.path().join("offcenter.toml"), "exports = ['exports']").unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_offcenter")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let problem = |(line, shown): (&str, Vec<&str>)| {
        let line = line.split("  #").next().unwrap();
        let script = match line {
            // The lines after it need its root.
            _ if line.starts_with("offcenter snapshot") => line.split(" --connection").next().unwrap().into(),
            _ if ELSEWHERE.iter().any(|it| line.contains(it)) => format!("{line} --help"),
            _ if line.contains("--resume") => {
                format!("mv SrcFiles away; {}; mv away SrcFiles; {line}", line.replace("--resume", ""))
            }
            _ => line.into(),
        };
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).current_dir(directory.path()).env("PATH", &path).env_remove("OFFCENTER_ROOT");
        let done = shell.output().unwrap();
        let printed = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
        // A time differs from run to run.
        let mut lines = printed.lines().map(|it| it.split(" succeeded in ").next());
        let has_shown = shown.iter().all(|wanted| lines.any(|it| it == wanted.split(" succeeded in ").next()));
        let status = i32::from(line.starts_with("offcenter diff samples/"));
        (done.status.code() != Some(status) || !has_shown).then(|| format!("{name}: {line}\n{printed}"))
    };
    commands.into_iter().filter_map(problem).collect()
}

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let docs = fs::read_dir("docs").unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_file());
    docs.chain(["README.md".into()]).map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_commands_shown_work_and_print_what_is_shown() {
    let help = ("--help".into(), format!("```sh\n{}```", include_str!("../../src/cli/examples.txt")));
    let pages: Vec<_> = pages().into_iter().chain([help]).collect();
    let wrong: Vec<_> = pages.iter().flat_map(|(path, page)| check(path.to_str().unwrap(), page)).collect();
    let count: usize = pages.iter().map(|it| commands(&it.1).len()).sum();
    println!("{count} commands");
    assert!(wrong.is_empty() && count > 60, "{}", wrong.join("\n"));
}

#[test]
fn the_settings_shown_can_be_read() {
    for (path, page) in pages() {
        for settings in page.split("```").filter_map(|it| it.strip_prefix("toml\n")) {
            let root = tempfile::tempdir().unwrap();
            fs::write(root.path().join("offcenter.toml"), settings).unwrap();
            let done = offcenter(root.path(), &["eval", "1"]);
            assert_eq!(done.status, 0, "{}: {}", path.display(), done.stderr);
        }
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let (pages, link) = (pages(), regex::Regex::new(r"\]\(([\w./-]+\.\w+)(?:#([\w-]+))?\)").unwrap());
    for (path, page) in &pages {
        assert!(path.ends_with("README.md") || pages.last().unwrap().1.contains(path.to_str().unwrap()), "{path:?}");
        for found in link.captures_iter(page) {
            let text = fs::read(path.with_file_name(&found[1])).map(|it| String::from_utf8_lossy(&it).to_lowercase());
            let heading = found.get(2).map_or(String::new(), |it| format!("#-{}\n", it.as_str()));
            assert!(text.is_ok_and(|it| it.replace(' ', "-").contains(&heading)), "{path:?}: {}", &found[0]);
        }
    }
}
