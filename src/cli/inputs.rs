//! The exports and the root that most commands take.

use std::path::PathBuf;

use anyhow::bail;

use crate::diagnostic::Diagnostic;
use crate::repository::Repository;
use crate::settings::{FILE_NAME, Settings};

/// For `#[command(flatten)]`.
#[derive(clap::Args)]
pub struct Inputs {
    /// Export files, or directories to search for them [default: `exports` in offcenter.toml]
    #[arg(value_name = "EXPORT")]
    exports: Vec<PathBuf>,

    #[command(flatten)]
    root: Root,
}

#[derive(clap::Args)]
pub struct Root {
    /// The directory that holds offcenter.toml, the data directories and the saved state
    #[arg(long, value_name = "DIR", env = "OFFCENTER_ROOT", default_value = ".", global = true)]
    root: PathBuf,
}

impl Root {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings::load(&self.root)?)
    }
}

impl Inputs {
    /// The root's settings, with the command line's exports in place of its own.
    pub fn settings(self) -> anyhow::Result<Settings> {
        let mut settings = self.root.settings()?;
        if !self.exports.is_empty() {
            settings.exports = self.exports;
        }
        if settings.exports.is_empty() {
            bail!("name an export or a directory of exports, or list them as `exports` in {FILE_NAME}");
        }
        Ok(settings)
    }
}

/// Reads the settings' exports. Each file that cannot be read is reported, and returned beside the rest.
///
/// The repository lives until the process exits, which is quicker than freeing it.
pub fn load(settings: &Settings) -> (&'static Repository, Vec<Diagnostic>) {
    let (repository, unreadable) = Repository::load(&settings.exports);
    unreadable.iter().for_each(|problem| super::output::message(format_args!("error: {problem}")));
    (Box::leak(Box::new(repository)), unreadable)
}

/// `None` if a file cannot be read, since it may hold the version that a job should take.
pub fn load_whole(settings: &Settings) -> Option<&'static Repository> {
    let (repository, unreadable) = load(settings);
    unreadable.is_empty().then_some(repository)
}
