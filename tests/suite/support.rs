//! Runs the real binary.

use std::path::Path;

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}{}", self.stdout, self.stderr))
    }
}

/// Runs `offcenter` with `directory` as its current directory and root.
pub fn offcenter(directory: &Path, arguments: &[&str]) -> Finished {
    finish(std::process::Command::new(env!("CARGO_BIN_EXE_offcenter")).args(arguments), directory)
}

pub fn finish(command: &mut std::process::Command, directory: &Path) -> Finished {
    let output = command.current_dir(directory).env_remove("OFFCENTER_ROOT").output().unwrap();
    Finished {
        status: output.status.code().unwrap_or_else(|| panic!("{command:?} ended with {}", output.status)),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}
