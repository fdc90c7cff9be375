//! The options of `run`, which the commands that run a job share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::inputs::Inputs;
use crate::settings::{Settings, is_url, parse_memory_limit, parse_now};
use crate::value::Date;

/// For `#[command(flatten)]`.
#[derive(clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    job: JobName,

    /// Reads every source and lookup file from this directory
    #[arg(long, value_name = "DIR")]
    source_dir: Option<PathBuf>,
    /// Writes every target file to this directory
    #[arg(long, value_name = "DIR")]
    target_dir: Option<PathBuf>,
    /// Reads one source or flat-file lookup from this file
    #[arg(long, value_name = "INSTANCE=FILE", value_parser = pair)]
    source: Vec<(String, String)>,
    /// Writes one target to this file; a table is written as CSV with a header
    #[arg(long, value_name = "INSTANCE=FILE", value_parser = pair)]
    target: Vec<(String, String)>,
    /// Binds a connection, or every one with `*`
    #[arg(long, value_name = "NAME=URL")]
    connection: Vec<String>,
    /// Creates missing target tables on a server too
    #[arg(long)]
    create_tables: bool,
    /// Overrides a file's format or name: delimiter, quote, skip-rows, encoding, header, name and more
    #[arg(long, value_name = "INSTANCE.KEY=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,

    /// Takes parameters from this file, and not from the one that the export names
    #[arg(long, value_name = "FILE")]
    param_file: Option<PathBuf>,
    /// Gives a parameter a value, whatever a parameter file says
    #[arg(long, value_name = "$$NAME=VALUE", value_parser = pair)]
    param: Vec<(String, String)>,
    /// Fixes the clock and the random seed
    #[arg(long, value_name = "2024-01-31T08:00:00", value_parser = parse_now)]
    now: Option<Date>,

    /// Runs the export's shell commands
    #[arg(long, conflicts_with = "skip_commands")]
    allow_commands: bool,
    /// Treats the export's shell commands as done
    #[arg(long)]
    skip_commands: bool,

    /// The most runs that a chain of pmcmd lines may start [default: 10000]
    #[arg(long, value_name = "N")]
    chain_limit: Option<u64>,
    /// [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Past this, sorts, groups and caches go to disk [default: half the memory]
    #[arg(long, value_name = "512MiB", value_parser = parse_memory_limit)]
    memory_limit: Option<u64>,
    /// Bytes of input in each batch; results do not depend on it
    #[arg(long, value_name = "BYTES", hide = true)]
    block_size: Option<NonZeroUsize>,
}

/// For `#[command(flatten)]`.
#[derive(clap::Args)]
pub struct JobName {
    /// The workflow to run, as NAME or FOLDER/NAME [default: the only one]
    #[arg(long, value_name = "NAME", group = "job")]
    workflow: Option<String>,
    /// The session to run on its own
    #[arg(long, value_name = "NAME", group = "job")]
    session: Option<String>,
    /// The mapping to run, with PowerCenter's default session settings
    #[arg(long, value_name = "NAME", group = "job")]
    mapping: Option<String>,
}

impl JobName {
    pub fn choose(self, settings: &mut Settings) {
        if self.workflow.is_some() || self.session.is_some() || self.mapping.is_some() {
            (settings.workflow, settings.session, settings.mapping) = (self.workflow, self.session, self.mapping);
        }
    }
}

/// Takes the values of `--param`.
pub fn give(param: Vec<(String, String)>, settings: &mut Settings) -> anyhow::Result<()> {
    for (name, value) in param {
        anyhow::ensure!(name.contains('$'), "--param takes a name with its dollars, in single quotes: '$${name}=...'");
        settings.parameters.set(&name, value);
    }
    Ok(())
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or("expected NAME=VALUE")
}

/// A URL whose path, if it is relative, starts at the current directory and not at the root.
pub fn anchored(url: String) -> std::io::Result<String> {
    Ok(match url.split_once(':') {
        Some((kind @ ("sqlite" | "csv"), path)) if !path.is_empty() && !path.starts_with(['/', '$']) => {
            format!("{kind}:{}", std::path::absolute(path)?.display())
        }
        _ => url,
    })
}

impl RunOptions {
    /// The root's settings with these options laid over them. It also sizes the thread pool.
    pub fn settings(self) -> anyhow::Result<Settings> {
        let mut settings = self.inputs.settings()?;
        self.job.choose(&mut settings);
        let absolute = |path: Option<PathBuf>| path.map(std::path::absolute).transpose();
        settings.source_dir = absolute(self.source_dir)?.or(settings.source_dir);
        settings.target_dir = absolute(self.target_dir)?.or(settings.target_dir);
        settings.param_file = absolute(self.param_file)?.or(settings.param_file);
        for (given, files) in [(self.source, &mut settings.sources), (self.target, &mut settings.targets)] {
            for (instance, file) in given {
                settings.flagged_instances.push(instance.clone());
                files.0.push((instance, if is_url(&file) { file.into() } else { std::path::absolute(file)? }));
            }
        }
        for (address, value) in &self.set {
            settings.set(address, value)?;
            settings.flagged_instances.extend(settings.file_settings.0.last().map(|(instance, _)| instance.clone()));
        }
        for connection in &self.connection {
            // Not through clap, whose message would repeat a password.
            let (name, url) = pair(connection).map_err(|_| anyhow::anyhow!("--connection takes NAME=URL"))?;
            settings.connections.retain(|known, _| !known.eq_ignore_ascii_case(&name));
            settings.connections.insert(name, anchored(url)?);
        }
        settings.create_tables |= self.create_tables;
        give(self.param, &mut settings)?;
        if self.allow_commands || self.skip_commands {
            (settings.commands.allow_all, settings.commands.skip_all) = (self.allow_commands, self.skip_commands);
        }
        settings.chain_limit = self.chain_limit.or(settings.chain_limit);
        settings.now = self.now.or(settings.now);
        settings.threads = self.threads.map(Into::into).or(settings.threads);
        settings.memory_limit = self.memory_limit.or(settings.memory_limit);
        settings.block_size = self.block_size.map(Into::into);
        use_threads(settings.threads)?;
        Ok(settings)
    }
}

/// Sets the size of the process's one pool. `None` leaves it a thread for each core.
pub fn use_threads(threads: Option<usize>) -> anyhow::Result<()> {
    let Some(threads) = threads else { return Ok(()) };
    anyhow::ensure!(threads <= 1024, "at most 1024 threads can be used");
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?)
}
