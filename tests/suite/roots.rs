//! Roots made from a sketch, and runs in them that a test interrupts or confines.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::fixture;
use crate::support::Finished;

/// What a root has unless it sketches a source of its own.
const COPY: &str = "source in\n  N int\ntarget out < in\n  @session.Append if Exists = YES\n";

pub fn root(sketch: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let mapping = if sketch.contains("source ") { "" } else { COPY };
    write(root.path(), "export.xml", fixture::export(&format!("{mapping}{sketch}")));
    write(root.path(), "offcenter.toml", "exports = ['export.xml']\n");
    write(root.path(), "SrcFiles/in.csv", "1\n");
    root
}

pub fn write(root: &Path, name: &str, text: impl AsRef<[u8]>) {
    std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    std::fs::write(root.join(name), text).unwrap();
}

pub fn read(root: &Path, name: &str) -> String {
    let Some(directory) = name.strip_suffix('*') else {
        return std::fs::read_to_string(root.join(name)).unwrap_or_default();
    };
    let entries = std::fs::read_dir(root.join(directory)).into_iter().flatten().flatten();
    entries.map(|entry| std::fs::read_to_string(entry.path()).unwrap()).collect()
}

pub fn spawn(root: &Path, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_offcenter"));
    command
        .current_dir(root)
        .env_remove("OFFCENTER_ROOT")
        .args(arguments)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(60), "{what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs `offcenter` after the shell's `limits`, such as `ulimit -n 64`.
#[cfg(unix)]
pub fn confined(root: &Path, limits: &str, arguments: &[&str]) -> Finished {
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{limits}; exec \"$@\""), "sh", env!("CARGO_BIN_EXE_offcenter")]);
    crate::support::finish(command.args(arguments), root)
}

/// Every file and directory under `directory`, in order.
pub fn tree(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> = entries.flat_map(|path| tree(&path).into_iter().chain([path])).collect();
    all.sort();
    all
}
