//! What the cases in `tests/cases/files-*.toml` cannot say.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use offcenter::internal::connect::{Shell, Use};
use offcenter::internal::settings::{Commands, FileSetting, Parameters, Paths, Settings};

use crate::fixture;
use crate::support::offcenter;

#[test]
fn every_key_has_a_row_in_the_manual_and_a_test() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let cases = std::fs::read_dir("tests/cases").unwrap().map(|entry| read(entry.unwrap().path()));
    let (manual, tests) =
        (read("docs/files.md".into()), read("tests/suite/servers.rs".into()) + &cases.collect::<String>());
    let tested = |key: &str| [".", "\""].iter().any(|before| tests.contains(&format!("{before}{key}=")));
    let lacking: Vec<_> =
        FileSetting::keys().filter(|key| !manual.contains(&format!("| `{key}` |")) || !tested(key)).collect();
    assert!(lacking.is_empty(), "{lacking:?}");
}

#[test]
#[cfg(unix)]
fn a_value_from_a_row_reaches_the_shell_as_one_word() {
    let root = tempfile::tempdir().unwrap();
    let commands = Commands { allow_all: true, ..Commands::default() };
    let settings = Arc::new(Settings { root: root.path().into(), commands, ..Settings::default() });
    let (mut parameters, value) = (Parameters::default(), "a  b'; echo \"$(echo c)\" *");
    parameters.set_from_row("$$V", value);
    let shell = Shell { paths: Arc::new(Paths::new(&settings)), settings, parameters };
    let command = shell.command(r#"printf '<%s>' $$V "$$V" '$$V' "$(printf %s $$V)""#, Use::Task).unwrap();
    let mut printed = String::new();
    command.output().unwrap().read_to_string(&mut printed).unwrap();
    assert_eq!(printed, format!("<{value}>").repeat(4));
}

/// What a job copies from `files`, each of which holds its own name and is newer than the one before.
fn copied(files: &[String], settings: &str, list: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    let (root, sources) = (root.path(), root.path().join("SrcFiles"));
    std::fs::create_dir(&sources).unwrap();
    for (name, hours) in files.iter().zip(1..) {
        std::fs::write(sources.join(name), name).unwrap();
        let file = std::fs::File::options().write(true).open(sources.join(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(hours * 3600)).unwrap();
    }
    std::fs::write(sources.join("in.csv"), list).unwrap();
    let sketch = format!("source in\n  V string(9)\n{settings}\ntarget out < in\n");
    std::fs::write(root.join("job.xml"), fixture::export(&sketch)).unwrap();
    let run = offcenter(root, &["run", "job.xml"]);
    assert_eq!(run.status, 0, "{}", run.stderr);
    std::fs::read_to_string(root.join("TgtFiles/out.csv")).unwrap()
}

#[test]
fn listings_by_time() {
    let files = ["b.txt", "c.txt", "a.txt"].map(String::from);
    let (oldest_first, newest_first) = ("b.txt\nc.txt\na.txt\n", "a.txt\nc.txt\nb.txt\n");
    for (command, wanted) in [
        ("ls -t", newest_first),
        ("ls -1tr", oldest_first),
        ("dir /b /od", oldest_first),
        ("dir /b /o-d", newest_first),
    ] {
        let settings = "  @session.Input Type = Command\n  @session.Command Type = Command Generating File List\n";
        let settings = format!("{settings}  @session.Command = {command} $PMSourceFileDir/*.txt");
        assert_eq!(copied(&files, &settings, ""), wanted, "{command}");
    }
}

#[test]
fn a_long_list_keeps_its_order_and_may_differ_in_case() {
    let files: Vec<_> = (0..100).map(|number| format!("f{number}.txt")).collect();
    let list: String = files.iter().rev().map(|name| format!("{name}\n")).collect();
    assert_eq!(copied(&files, "  @session.Source filetype = Indirect", &list.replace("f7", "F7")), list);
}

#[test]
fn generated_keys_carry_on_unless_reset_or_restarted() {
    let shop = ("shop", &b"<shop><order id='7'><item>a</item></order><order/></shop>"[..], "items", 2);
    let accounts = ("accounts", &b"\xC1\xF1\xF1\xF2\xF3\xF4\0\0\0\0\x0C\0\0\x0C"[..], "out", 5);
    for ((name, input, target, column), option, wanted) in [
        (shop, "", ["10", "12", "14"]),
        (shop, "Reset", ["10"; 3]),
        (shop, "Restart", ["1"; 3]),
        (accounts, "", ["1", "2", "3"]),
        (accounts, "Reset", ["1"; 3]),
    ] {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let end = format!("<TABLEATTRIBUTE NAME='{option}' VALUE='YES'/></TRANSFORMATION>");
        let export = std::fs::read_to_string(format!("tests/exports/{name}.xml")).unwrap();
        let export = export.replacen("</TRANSFORMATION>", &end, usize::from(!option.is_empty()));
        std::fs::write(root.join("job.xml"), export).unwrap();
        std::fs::write(root.join("input"), input).unwrap();
        let keys = wanted.map(|_| {
            let run = offcenter(root, &["run", "job.xml", &format!("--source={name}=input")]);
            assert_eq!(run.status, 0, "{}", run.stderr);
            let rows = std::fs::read_to_string(root.join(format!("TgtFiles/{target}.out"))).unwrap();
            rows.split(',').nth(column).unwrap().to_owned()
        });
        assert_eq!(keys, wanted, "{name} {option}");
    }
}
