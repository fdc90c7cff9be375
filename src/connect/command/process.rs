//! Runs a command in the system's shell.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::diagnostic::{Diagnostic, Result};
use crate::settings::secrets;

/// The end of what a command prints is kept for the log, up to this many bytes.
const KEPT: u64 = 64 * 1024;

#[derive(Clone, Debug)]
pub struct Script {
    pub(crate) text: String,
    /// Variables of the environment that `text` refers to.
    pub(super) values: Vec<(String, String)>,
    pub(super) directory: PathBuf,
    /// As the export spells it, masked.
    pub shown: String,
}

struct Output {
    script: Script,
    child: Child,
    printed: File,
}

impl Script {
    /// The same command, reading `staged` wherever it names `path`.
    pub fn reading(&self, path: &Path, staged: &Path) -> Self {
        let [path, staged] = [path, staged].map(Path::to_string_lossy);
        let (mut script, name) = (self.clone(), "OFFCENTER_TARGET");
        let named = regex::Regex::new(&format!(r#"{}($|[\s;|&<>"'`)])"#, regex::escape(&path))).expect("escaped");
        script.text = named.replace_all(&self.text, format!("$${{{name}}}$1")).into_owned();
        script.values.push((name.into(), staged.into()));
        script
    }

    /// A file takes what it prints, because a process that it leaves running would hold a pipe open.
    fn spawn(&self, input: Stdio, piped: bool) -> Result<(Child, File)> {
        let start = || {
            let printed = tempfile::tempfile()?;
            let output = if piped { Stdio::piped() } else { printed.try_clone()?.into() };
            let mut command = shell(&self.text);
            // A script that calls pmcmd must reach the same root.
            command
                .current_dir(&self.directory)
                .env("OFFCENTER_ROOT", &self.directory)
                .envs(self.values.iter().cloned());
            io::Result::Ok((command.stdin(input).stdout(output).stderr(printed.try_clone()?).spawn()?, printed))
        };
        start().map_err(|error| self.failed(&format!("cannot start: {error}")))
    }

    fn failed(&self, how: &str) -> Diagnostic {
        Diagnostic::new("command-failed", format!("the command `{}` {how}", self.shown))
    }

    fn verdict(&self, status: io::Result<ExitStatus>, printed: &mut File) -> Result<String> {
        let mut bytes = Vec::new();
        let read = printed.seek(SeekFrom::End(0)).and_then(|length| {
            printed.seek(SeekFrom::Start(length.saturating_sub(KEPT)))?;
            printed.take(KEPT).read_to_end(&mut bytes)
        });
        let text = secrets::mask(String::from_utf8_lossy(&bytes).trim_end());
        match read.and(status) {
            Ok(status) if status.success() => Ok(text),
            Ok(status) if text.is_empty() => Err(self.failed(&format!("failed with {status}"))),
            Ok(status) => Err(self.failed(&format!("failed with {status}: {text}"))),
            Err(error) => Err(self.failed(&format!("was lost: {error}"))),
        }
    }

    /// Waits for it, and gives what it printed, masked.
    pub fn run(&self, input: Option<File>) -> Result<String> {
        let (mut child, mut printed) = self.spawn(input.map_or_else(Stdio::null, Stdio::from), false)?;
        self.verdict(child.wait(), &mut printed)
    }

    /// [`Script::run`] with no input. A stop kills it.
    pub fn run_until(&self, stop: &crate::state::Stop) -> Result<String> {
        let (mut child, mut printed) = self.spawn(Stdio::null(), false)?;
        let status = stop.wait_for(|| child.try_wait().transpose());
        let status = status.inspect_err(|_| _ = child.kill().and_then(|()| child.wait()))?;
        self.verdict(status, &mut printed)
    }

    pub fn output(&self) -> Result<Box<dyn Read + Send>> {
        let (child, printed) = self.spawn(Stdio::null(), true)?;
        Ok(Box::new(Output { script: self.clone(), child, printed }))
    }
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.child.stdout.as_mut().expect("piped").read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            self.script.verdict(self.child.wait(), &mut self.printed).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // It has ended already, unless the session failed first.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[cfg(not(windows))]
fn shell(text: &str) -> Command {
    // PowerCenter's servers have a `sh` that is bash, and exports lean on that.
    let mut command = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
    std::os::unix::process::CommandExt::arg0(&mut command, "sh").args(["-c", text]);
    command
}

#[cfg(windows)]
fn shell(text: &str) -> Command {
    let mut command = Command::new("cmd");
    std::os::windows::process::CommandExt::raw_arg(command.args(["/D", "/V:ON", "/S", "/C"]), format!("\"{text}\""));
    command
}
