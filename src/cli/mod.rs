//! The command line: the only module that prints, exits or uses `anyhow`.
//!
//! A command is a file with `Arguments` and `fn execute(Arguments) -> anyhow::Result<Status>`. An error that it
//! returns is input or usage that cannot be read.

mod audit;
mod check;
mod compare;
mod diff;
mod dry_run;
mod eval;
mod example;
mod help;
mod init;
mod inputs;
mod lineage;
mod output;
mod plan;
mod pmcmd;
mod run;
mod run_options;
mod runs;
mod sample;
mod snapshot;
mod state;
mod submit;
mod summary;
mod translate;
mod verify;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

/// Runs, diffs and audits Informatica PowerCenter XML exports without PowerCenter.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a workflow, a session or a mapping
    Run(Box<run::Arguments>),
    /// Says which mappings, sessions and workflows can run, and why the others cannot
    Check(check::Arguments),
    /// Writes an offcenter.toml that lists all that needs binding
    Init(init::Arguments),
    /// Writes a root in which a job runs on made-up data
    Sample(Box<sample::Arguments>),
    /// Copies the tables and files that a job touches into a new root, for a trial run
    Snapshot(Box<snapshot::Arguments>),
    /// Lists past and present runs
    Runs(runs::Arguments),
    /// Lists, sets and resets saved variables and sequences
    State(state::Arguments),
    /// Stands in for PowerCenter's pmcmd, as the binary also does when it is linked under that name
    Pmcmd,
    /// Evaluates one expression of the transformation language
    Eval(eval::Arguments),
    /// Prints the normalized plans of mappings, sessions and workflows
    Plan(plan::Arguments),
    /// Compares two versions, and says which edits can change data
    Diff(diff::Arguments),
    /// Traces each target column to the source columns that can change it
    Lineage(lineage::Arguments),
    /// Writes an inventory of exports, with findings and an order of migration
    Audit(audit::Arguments),
    /// Writes a PySpark or dbt project that does what a job does
    Translate(Box<translate::Arguments>),
    /// Runs a job and its translation on the same rows, and compares what they write
    Verify(Box<verify::Arguments>),
    /// Reconciles two files, directories or tables
    Compare(Box<compare::Arguments>),
    /// Writes out a small job that runs as it is, or lists those that there are
    Example(example::Arguments),
    /// Prints the script that completes offcenter's commands in a shell
    Completions(help::Completions),
    /// Prints or writes the manual pages
    Man(help::Man),
}

impl Command {
    fn execute(self) -> anyhow::Result<Status> {
        match self {
            Self::Run(arguments) => run::execute(*arguments),
            Self::Check(arguments) => check::execute(arguments),
            Self::Init(arguments) => init::execute(arguments),
            Self::Sample(arguments) => sample::execute(*arguments),
            Self::Snapshot(arguments) => snapshot::execute(*arguments),
            Self::Runs(arguments) => runs::execute(arguments),
            Self::State(arguments) => state::execute(arguments),
            Self::Pmcmd => unreachable!("its options are not clap's"),
            Self::Eval(arguments) => eval::execute(arguments),
            Self::Plan(arguments) => plan::execute(arguments),
            Self::Diff(arguments) => diff::execute(arguments),
            Self::Audit(arguments) => audit::execute(arguments),
            Self::Compare(arguments) => compare::execute(*arguments),
            Self::Lineage(arguments) => lineage::execute(arguments),
            Self::Translate(arguments) => translate::execute(*arguments),
            Self::Verify(arguments) => verify::execute(*arguments),
            Self::Example(arguments) => example::execute(arguments),
            Self::Completions(arguments) => help::completions(arguments),
            Self::Man(arguments) => help::man(arguments),
        }
    }
}

/// How a command ended. The value is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Success = 0,
    /// A failed run or a finding.
    Failure = 1,
    /// Input or usage that cannot be read.
    Unreadable = 2,
}

/// Parses the arguments and runs one command.
pub fn main() -> ExitCode {
    // Past a limit on file size, a write then fails as on a full disk, and does not kill the run.
    // SAFETY: ignoring a signal installs no handler.
    #[cfg(unix)]
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let is_pmcmd = |program: &str| {
        std::path::Path::new(program).file_stem().is_some_and(|name| name.eq_ignore_ascii_case("pmcmd"))
    };
    match &words[..] {
        [_, flag, request] if flag == pmcmd::DETACHED => return pmcmd::detached(request).into(),
        [program, rest @ ..] if is_pmcmd(program) => return pmcmd::execute(rest).into(),
        [_, command, rest @ ..] if command == "pmcmd" => return pmcmd::execute(rest).into(),
        _ => {}
    }
    let arguments = Arguments::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    let status = arguments.command.execute().unwrap_or_else(|error| {
        output::message(format_args!("error: {error:#}"));
        Status::Unreadable
    });
    ExitCode::from(status as u8)
}
