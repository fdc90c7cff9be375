//! The commands that only list files, understood without a shell.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};

use super::text::Token::{self, Operator, Word};
use crate::diagnostic::{Diagnostic, Result};
use crate::settings::{Paths, is_anchored};
use crate::state::{Existing, Staging};

/// `[cd DIR;] ls|dir ... [| sort] [> LIST]`.
pub struct Listing {
    paths: Arc<Paths>,
    directory: String,
    patterns: Vec<String>,
    /// `dir`, which prints bare names and ignores case.
    windows: bool,
    by_time: bool,
    reversed: bool,
    hidden: bool,
    files_only: bool,
    /// A pipe hides that nothing matched.
    piped: bool,
    list: Option<(String, Existing)>,
}

/// A name as it is printed, and its file.
type Entry = (String, PathBuf);

fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(['/', '\\']).map_or(0, |slash| slash + 1))
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

impl Listing {
    pub(super) fn parse(tokens: &[Token], paths: Arc<Paths>) -> Option<Self> {
        let is = |word: &str, wanted: &str| word.eq_ignore_ascii_case(wanted);
        let (directory, tokens) = match tokens {
            [Word(cd), Word(drive), Word(to), Operator("&&" | "&"), rest @ ..] if is(cd, "cd") && is(drive, "/d") => {
                (to.as_str(), rest)
            }
            [Word(cd), Word(to), Operator(";" | "&&" | "&"), rest @ ..] if is(cd, "cd") => (to.as_str(), rest),
            _ => ("", tokens),
        };
        let [Word(program), rest @ ..] = tokens else { return None };
        let windows = is(program, "dir");
        let mut listing = Self {
            paths,
            directory: directory.into(),
            patterns: Vec::new(),
            windows,
            by_time: false,
            reversed: false,
            hidden: windows,
            files_only: false,
            piped: false,
            list: None,
        };
        let (mut rest, mut bare) = (rest, matches!(program.as_str(), "ls" | "/bin/ls" | "/usr/bin/ls"));
        loop {
            rest = match rest {
                [] => break,
                [Word(word), rest @ ..] if !listing.piped => {
                    bare |= windows && word.to_lowercase().split('/').skip(1).any(|flag| flag == "b");
                    listing.argument(word).map(|()| rest)?
                }
                [Word(flag), rest @ ..] if flag == "-r" || is(flag, "/r") => (listing.reversed = true, rest).1,
                [Operator("|"), Word(sort), rest @ ..] if is(sort, "sort") && listing.list.is_none() => {
                    (listing.piped, listing.by_time, listing.reversed) = (true, false, false);
                    rest
                }
                [Operator("2>"), Word(void), rest @ ..] if void == "/dev/null" || is(void, "nul") => rest,
                [Operator(arrow @ (">" | ">>")), Word(list), rest @ ..] if list != "/dev/null" => {
                    listing.list =
                        Some((list.clone(), if *arrow == ">" { Existing::Replace } else { Existing::Append }));
                    rest
                }
                _ => return None,
            };
        }
        (bare && !has_wildcard(directory)).then_some(listing)
    }

    fn argument(&mut self, word: &str) -> Option<()> {
        let switches = word.to_lowercase().replace(':', "");
        if self.windows && word.starts_with('/') && switches.split('/').all(|switch| switch.len() <= 3) {
            for switch in switches.split('/').skip(1) {
                match switch {
                    "b" => {}
                    "a-d" => self.files_only = true,
                    "o" | "on" | "o-n" => (self.by_time, self.reversed) = (false, switch == "o-n"),
                    "od" | "o-d" => (self.by_time, self.reversed) = (true, switch == "od"),
                    _ => return None,
                }
            }
        } else if let Some(flags) = word.strip_prefix('-').filter(|_| !self.windows) {
            self.by_time |= flags.contains('t');
            self.reversed |= flags.contains('r');
            self.hidden |= flags.contains('A');
            let known = |flag| "1trA".contains(flag);
            return flags.chars().all(known).then_some(());
        } else {
            self.patterns.push(word.into());
            return (!has_wildcard(split(word).0)).then_some(());
        }
        Some(())
    }

    /// As the export would spell it from the root.
    fn spelled(&self, path: &str) -> String {
        if is_anchored(path) || self.directory.is_empty() { path.into() } else { format!("{}/{path}", self.directory) }
    }

    fn matches(&self, pattern: &str) -> Result<Vec<Entry>> {
        let (prefix, name) = split(pattern);
        let inner = (!has_wildcard(name)).then(|| self.paths.directory(&self.spelled(pattern), false)).transpose()?;
        let (directory, prefix, name) = match inner.filter(|inner| inner.is_dir()) {
            Some(inner) => (inner, "", "*"),
            None => (self.paths.directory(&self.spelled(prefix), true)?, prefix, name),
        };
        let name = if name.is_empty() || self.windows && name == "*.*" { "*" } else { name };
        let wanted = Pattern::new(name).or_else(|_| Pattern::new(&Pattern::escape(name))).expect("escaped");
        let entries = std::fs::read_dir(&directory).map_err(|error| Diagnostic::io("list", &directory, &error))?;
        let names: Vec<String> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        let find = |case_sensitive| {
            let options =
                MatchOptions { case_sensitive, require_literal_leading_dot: !self.hidden, ..Default::default() };
            let found =
                names.iter().filter(|name| wanted.matches_with(name, options) && !name.starts_with(".offcenter"));
            let entry = |name: &String| match prefix {
                _ if self.windows => (name.clone(), directory.join(name)),
                _ if is_anchored(prefix) => (directory.join(name).to_string_lossy().into(), directory.join(name)),
                _ => (format!("{prefix}{name}"), directory.join(name)),
            };
            found.map(entry).filter(|(_, path)| !self.files_only || !path.is_dir()).collect::<Vec<_>>()
        };
        Ok(Some(find(!self.windows)).filter(|exact| !exact.is_empty()).unwrap_or_else(|| find(false)))
    }

    /// What it lists, and its failure if a pattern matches nothing.
    fn entries(&self) -> Result<(Vec<Entry>, Result<()>)> {
        let (mut entries, mut verdict) = (Vec::new(), Ok(()));
        for pattern in self.patterns.iter().map(String::as_str).chain(self.patterns.is_empty().then_some("")) {
            let found = self.matches(pattern)?;
            let names_directory = || self.paths.directory(&self.spelled(pattern), false).is_ok_and(|it| it.is_dir());
            if found.is_empty() && !self.piped && !pattern.is_empty() && (has_wildcard(pattern) || !names_directory()) {
                verdict = Err(Diagnostic::new("command-failed", format!("no file matches {}", self.spelled(pattern))));
            }
            entries.extend(found);
        }
        entries.sort_by_cached_key(|(name, path)| {
            let time = self.by_time.then(|| path.metadata().and_then(|it| it.modified()).ok());
            (std::cmp::Reverse(time), if self.windows { name.to_uppercase() } else { name.clone() })
        });
        if self.reversed {
            entries.reverse();
        }
        Ok((entries, verdict))
    }

    /// Its directory, its pattern and the list that it replaces, if it does no more than list those files by name.
    pub fn plain(&self) -> Result<Option<(PathBuf, String, Option<PathBuf>)>> {
        let (pattern, appends) =
            (self.patterns.first().map_or("*", String::as_str), matches!(self.list, Some((_, Existing::Append))));
        if self.patterns.len() > 1 || self.by_time || self.reversed || appends {
            return Ok(None);
        }
        let (prefix, name) =
            if has_wildcard(pattern) || split(pattern).1.contains('.') { split(pattern) } else { (pattern, "*") };
        let name = if self.windows && name == "*.*" { "*" } else { name };
        let list = self.list.as_ref().map(|(list, _)| self.list_path(list)).transpose()?;
        Ok(Some((self.paths.directory(&self.spelled(prefix), true)?, name.into(), list)))
    }

    fn list_path(&self, list: &str) -> Result<PathBuf> {
        let list = self.spelled(list);
        let (spelled, name) = split(&list);
        let path = crate::settings::match_case(&self.paths.directory(spelled, true)?.join(name));
        self.paths.guard(&path)?;
        self.paths.redirect(spelled, name, &path);
        Ok(path)
    }

    /// The files that it prints.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        if self.list.is_some() {
            return self.run().map(|_| Vec::new());
        }
        let (entries, verdict) = self.entries()?;
        verdict.map(|()| entries.into_iter().map(|(_, path)| path).collect())
    }

    /// Writes the list, or else gives it.
    pub(super) fn run(&self) -> Result<String> {
        let (entries, verdict) = self.entries()?;
        let text =
            |own: &Path| entries.iter().filter(|it| it.1 != own).map(|it| format!("{}\n", it.0)).collect::<String>();
        let Some((list, existing)) = &self.list else { return verdict.map(|()| text(Path::new(""))) };
        let path = self.list_path(list)?;
        let failed = |error| Diagnostic::io("write", &path, &error);
        let staging = Staging::new(self.paths.root())?;
        staging.create(&path, *existing)?.write_all(text(&path).as_bytes()).map_err(failed)?;
        staging.publish().and(verdict).map(|()| String::new())
    }
}
