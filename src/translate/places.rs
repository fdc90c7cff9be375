//! Where a job's files are, and which of its files and tables one session leaves for another.

use std::path::{Path, PathBuf};

use super::lower::{FileOutput, Location};
use super::{Translator, refuse};
use crate::connect::command::{Command, Shell, Use};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{FileSource, FileTarget, Input, Lookup, Plan, Source, Transformation};
use crate::settings::{Parameters, Purpose};

/// What becomes of a command in a translation.
pub enum Line {
    Skipped,
    /// What it lists, and the file that it writes the names to.
    Listing(Location, Option<PathBuf>),
    Shell(String),
}

impl Translator<'_> {
    pub fn root(&self) -> &Path {
        &self.runner.environment.settings.root
    }

    pub fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root()).unwrap_or(path).into()
    }

    /// The project has its own flags to allow or skip commands, but the settings' lists are built in.
    pub fn line(&self, text: &str, purpose: Use, parameters: Parameters) -> Result<Line> {
        let mut settings = (*self.runner.environment.settings).clone();
        (settings.commands.allow_all, settings.commands.skip_all) = (false, false);
        let replaced = settings
            .commands
            .replace
            .iter()
            .find(|(from, _)| from.trim() == text.trim())
            .map_or(text, |it| it.1)
            .trim()
            .to_owned();
        let shell = Shell { settings: settings.into(), paths: self.runner.environment.paths.clone(), parameters };
        Ok(match shell.command(text, purpose) {
            Ok(Command::Skipped) => Line::Skipped,
            Ok(Command::Pmcmd(_)) => return refuse("a pmcmd call, which starts another workflow and may loop,"),
            Ok(Command::Listing(listing)) => match listing.plain()? {
                Some((directory, pattern, list)) => Line::Listing(
                    Location::Matches(self.relative(&directory), pattern),
                    list.map(|it| self.relative(&it)),
                ),
                None => return refuse("a listing of files by time, in reverse or by several patterns"),
            },
            Ok(Command::Script(_)) | Err(_) => Line::Shell(crate::settings::secrets::mask(&replaced)),
        })
    }

    pub fn note_lists(&mut self) {
        let parameters = self.survey.sessions.first().map(|it| it.plan.parameters.clone()).unwrap_or_default();
        for command in &self.survey.commands {
            if let Ok(Line::Listing(files, Some(list))) = self.line(command, Use::Task, parameters.clone()) {
                self.lists.insert(list, files);
            }
        }
    }

    pub fn locate(&self, source: &FileSource, purpose: Purpose) -> Result<Location> {
        let path = || {
            let resolve = || self.runner.environment.paths.resolve(purpose, &source.file.directory, &source.file.name);
            source.path.clone().map_or_else(resolve, Ok).map(|path| self.relative(&path))
        };
        match &source.input {
            _ if source.remote.is_some() => refuse("a source on a server"),
            _ if !source.partitions.is_empty() => refuse("a source with a file for each partition"),
            Input::File => path().map(Location::File),
            Input::FileList => path().map(Location::List),
            Input::CommandFileList(line)
                if let Line::Listing(files, None) = self.line(line, Use::Source, self.parameters.clone())? =>
            {
                Ok(files)
            }
            _ => refuse("a source that is a command"),
        }
    }

    pub fn target_path(&self, target: &FileTarget) -> Result<PathBuf> {
        let resolve =
            || self.runner.environment.paths.resolve(Purpose::Target, &target.file.directory, &target.file.name);
        target.path.clone().map_or_else(resolve, Ok).map(|path| self.relative(&path))
    }

    fn listed(&self, location: &Location) -> Location {
        match location {
            Location::List(list) => self.lists.get(list).unwrap_or(location).clone(),
            _ => location.clone(),
        }
    }

    /// The earlier target whose file or files are at `location`, and that location with its list resolved.
    pub fn writer_of(&self, location: &Location) -> Result<Option<(FileOutput, Location)>> {
        let location = self.listed(location);
        let writes = |it: &&FileOutput| match &location {
            Location::File(path) | Location::List(path) => {
                *path == it.path || it.is_named && path.parent() == it.path.parent()
            }
            Location::Matches(directory, pattern) => {
                let name = it.path.file_name().unwrap_or_default().to_string_lossy();
                it.path.parent() == Some(directory)
                    && (it.is_named || glob::Pattern::new(pattern).is_ok_and(|it| it.matches(&name)))
            }
        };
        match (&self.written.iter().filter(writes).collect::<Vec<_>>()[..], &location) {
            ([], _) => Ok(None),
            ([only], Location::Matches(..)) if !only.target.append => Ok(Some(((*only).clone(), location))),
            ([only], Location::File(_)) if !only.target.append && !only.is_named => {
                Ok(Some(((*only).clone(), location)))
            }
            _ => refuse("reading files that several targets write, or that one appends to, names by row or lists,"),
        }
    }

    /// This session's plan, and those after it.
    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.survey.sessions[self.current..].iter().map(|it| &it.plan)
    }

    /// The order of a file's rows may then matter.
    pub fn is_file_read_again(&self, path: &Path) -> bool {
        let reads = |source: &FileSource| match self.locate(source, Purpose::Source).map(|it| self.listed(&it)) {
            Ok(Location::Matches(directory, _)) => path.parent() == Some(&directory),
            _ => crate::plan::marked(&path.to_string_lossy(), |name| {
                self.parameters.get(name).unwrap_or_default().into()
            })
            .to_lowercase()
            .ends_with(
                &source
                    .path
                    .as_ref()
                    .map_or(source.file.name.as_str().into(), |it| it.file_name().unwrap_or_default().to_string_lossy())
                    .to_lowercase(),
            ),
        };
        self.plans().flat_map(|plan| plan.graph.node_weights()).any(|node| match &node.transformation {
            Transformation::Source(Source::File(source))
            | Transformation::Lookup(Lookup { source: Source::File(source), .. }) => reads(source),
            _ => false,
        })
    }

    /// Likewise for a table, which a later session's Source Qualifier may take in the order that it was filled in.
    pub fn is_read_again(&self, table: &str) -> bool {
        self.plans().skip(1).flat_map(|plan| plan.graph.node_weights()).any(|node| match &node.transformation {
            Transformation::Query(query) => query.sql.iter().any(|sql| crate::sql::mentions(sql, table)),
            _ => false,
        })
    }

    /// A translation reads its parameter files once, when it is made.
    pub fn rewritten_parameter_files(&self) -> Vec<Diagnostic> {
        let is_parameter_file = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            self.survey
                .parameter_files
                .iter()
                .any(|it| it.rsplit(['/', '\\']).next().is_some_and(|own| own.to_lowercase() == name))
        };
        let written = self.written.iter().map(|it| &it.path).filter(is_parameter_file);
        written
            .filter_map(|path| {
                refuse::<()>(format!("a session that writes the parameter file {}", path.display())).err()
            })
            .collect()
    }
}
