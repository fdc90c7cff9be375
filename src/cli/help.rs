//! Help that comes from the definitions of the options: `--help` with its examples, `completions` and `man`.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use super::{Status, output};

/// Each goes into the help of its command, and the first of them into the program's own.
const EXAMPLES: &str = include_str!("examples.txt");
const IN_OVERVIEW: usize = 5;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that they are for
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Writes a page for each command into this directory [default: prints the main page]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn listed<'l>(lines: impl Iterator<Item = &'l str>) -> String {
    lines.fold("Examples:".into(), |text, line| text + "\n  " + line)
}

/// The definition of the command line.
pub fn command() -> clap::Command {
    let with_examples = |command: clap::Command| {
        let own = listed(EXAMPLES.lines().filter(|line| line.split(' ').nth(1) == Some(command.get_name())));
        command.after_help(own)
    };
    super::Arguments::command().after_help(listed(EXAMPLES.lines().take(IN_OVERVIEW))).mut_subcommands(with_examples)
}

pub fn completions(Completions { shell }: Completions) -> anyhow::Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "offcenter", &mut script);
    output::print(String::from_utf8(script)?).map(|()| Status::Success)
}

pub fn man(Man { out }: Man) -> anyhow::Result<Status> {
    let command = command().disable_help_subcommand(true);
    if let Some(out) = out {
        let written = std::fs::create_dir_all(&out).and_then(|()| clap_mangen::generate_to(command, &out));
        written.with_context(|| format!("cannot write to {}", out.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        output::print(String::from_utf8(page)?)?;
    }
    Ok(Status::Success)
}
