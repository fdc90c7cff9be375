//! Turns the paths of an export into files, none of which lies outside what the user named.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{FILE_NAME, Parameters, Settings};
use crate::diagnostic::{Diagnostic, Result};

/// Under the root. No export may name anything in it.
pub const STATE_DIRECTORY: &str = ".offcenter";

const DIRECTORIES: [(&str, &str); 10] = [
    ("$PMRootDir", ""),
    ("$PMSourceFileDir", "SrcFiles"),
    ("$PMLookupFileDir", "LkpFiles"),
    ("$PMTargetFileDir", "TgtFiles"),
    ("$PMBadFileDir", "BadFiles"),
    ("$PMSessionLogDir", "SessLogs"),
    ("$PMWorkflowLogDir", "WorkflowLogs"),
    ("$PMCacheDir", "Cache"),
    ("$PMTempDir", "Temp"),
    ("$PMStorageDir", "Storage"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Source,
    Lookup,
    Target,
    Reject,
    SessionLog,
    WorkflowLog,
    ParameterFile,
}

/// The files of one run. It remembers them, so that a path means the same file in every session.
#[derive(Debug)]
pub struct Paths {
    root: PathBuf,
    source_dir: Option<PathBuf>,
    target_dir: Option<PathBuf>,
    /// Longest first.
    mapped: Vec<(Vec<String>, PathBuf)>,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    /// By the export's path in lower case.
    written: HashMap<String, PathBuf>,
    owners: HashMap<PathBuf, String>,
    /// The run executes commands.
    strict: bool,
    unmapped: Vec<String>,
    notes: Vec<String>,
}

impl Seen {
    /// Notes that `path` stands for `spelled`, whose directory is not mapped.
    fn stand_in(&mut self, spelled: &str, directory: &[String], path: &Path) -> Result<()> {
        if self.strict {
            return Err(unmapped(&directory.join("/")));
        }
        let note = format!("{spelled} lies outside the root, so {} stands for it", path.display());
        if !self.notes.contains(&note) {
            self.notes.push(note);
            self.unmapped.push(directory.join("/"));
        }
        Ok(())
    }
}

fn unmapped(directory: &str) -> Diagnostic {
    let message = format!("{directory} lies outside the root, and a command would find a stale file there");
    Diagnostic::new("unmapped-directory", message)
        .remedy(format!("add '{directory}' = 'DIRECTORY' under [paths] in {FILE_NAME}"))
}

impl Paths {
    pub fn new(settings: &Settings) -> Self {
        let mut mapped: Vec<_> = settings.paths.iter().map(|(from, to)| (components(from), to.clone())).collect();
        mapped.sort_by_key(|(from, _)| std::cmp::Reverse(from.len()));
        let (source_dir, target_dir) = (settings.source_dir.clone(), settings.target_dir.clone());
        Self { root: settings.root.clone(), source_dir, target_dir, mapped, seen: Mutex::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where files of this purpose go when the export names no directory, or one that cannot be used.
    pub fn home(&self, purpose: Purpose) -> PathBuf {
        let standard = match purpose {
            Purpose::Source => "SrcFiles",
            Purpose::Lookup => "LkpFiles",
            Purpose::Target => "TgtFiles",
            Purpose::Reject => "BadFiles",
            Purpose::SessionLog => "SessLogs",
            Purpose::WorkflowLog => "WorkflowLogs",
            Purpose::ParameterFile => "",
        };
        self.forced(purpose).map_or_else(|| self.root.join(standard), Path::to_owned)
    }

    /// Whether the settings or the layout of a root call for this directory, so that it is made when needed.
    pub fn is_home(&self, directory: &Path) -> bool {
        let standard = DIRECTORIES.iter().any(|(_, name)| self.root.join(name) == directory);
        standard || self.target_dir.as_deref() == Some(directory) || self.mapped.iter().any(|(_, to)| to == directory)
    }

    fn forced(&self, purpose: Purpose) -> Option<&Path> {
        match purpose {
            Purpose::Source | Purpose::Lookup => self.source_dir.as_deref(),
            Purpose::Target => self.target_dir.as_deref(),
            _ => None,
        }
    }

    /// The `$PM...Dir` variables as a command must see them.
    pub fn variables(&self) -> Parameters {
        let mut variables = Parameters::default();
        for (name, directory) in DIRECTORIES {
            let path = match directory {
                "SrcFiles" => self.home(Purpose::Source),
                "LkpFiles" => self.home(Purpose::Lookup),
                "TgtFiles" => self.home(Purpose::Target),
                "" => self.root.clone(),
                _ => self.root.join(directory),
            };
            variables.set(name, path.to_string_lossy());
        }
        variables
    }

    /// The file that an export's directory and name stand for.
    pub fn resolve(&self, purpose: Purpose, directory: &str, name: &str) -> Result<PathBuf> {
        let (directory, name) = (directory.trim(), name.trim());
        let whole = if directory.is_empty() || is_anchored(name) { name.into() } else { format!("{directory}/{name}") };
        let parts = components(&whole);
        let base = parts.last().filter(|base| !name.is_empty() && !matches!(base.as_str(), "" | ".."));
        let Some(base) = base else {
            return Err(Diagnostic::new("bad-path", format!("`{whole}` names no file")));
        };
        let unbound = |part: &&String| part.contains("$$") || part.starts_with('$') && !part.ends_with('$');
        let anchor = usize::from(standard_directory(&parts[0]).is_some());
        if let Some(part) =
            parts[anchor..].iter().find(unbound).filter(|p| *p == base || self.forced(purpose).is_none())
        {
            return Err(Diagnostic::new("undefined-parameter", format!("{part} has no value, in the path {whole}"))
                .remedy("give it with --param or in a parameter file"));
        }

        let key = parts.join("/");
        let mut seen = self.seen.lock().unwrap();
        let reads = matches!(purpose, Purpose::Source | Purpose::Lookup | Purpose::ParameterFile);
        if let Some(path) = seen.written.get(&key.to_lowercase()).filter(|_| reads) {
            return Ok(path.clone());
        }
        let home = self.home(purpose);
        let located = if parts.len() == 1 { Some(home.join(base)) } else { self.locate(&parts) };
        let (path, owner) = match (located, self.forced(purpose)) {
            (Some(path), None) => (match_case(&path), path.to_string_lossy().into_owned()),
            (Some(path), Some(_)) => (match_case(&home.join(base)), path.to_string_lossy().into_owned()),
            (None, forced) => {
                let path = match_case(&home.join(base));
                // A lookup file is often kept beside the sources.
                let beside = match_case(&self.home(Purpose::Source).join(base));
                let path = if reads && !path.exists() && beside.exists() { beside } else { path };
                if forced.is_none() {
                    seen.stand_in(&whole, &parts[..parts.len() - 1], &path)?;
                }
                (path, key.clone())
            }
        };
        if !reads {
            self.guard(&path)?;
        }
        if matches!(purpose, Purpose::Source | Purpose::Lookup | Purpose::Target) {
            let first = seen.owners.entry(path.clone()).or_insert_with(|| owner.clone());
            if !first.eq_ignore_ascii_case(&owner) {
                let message = format!("{first} and {owner} would both be {}", path.display());
                return Err(Diagnostic::new("path-collision", message).remedy(format!(
                    "map their directories under [paths] in {FILE_NAME}, or use --source or --target"
                )));
            }
        }
        if purpose == Purpose::Target {
            seen.written.insert(key.to_lowercase(), path.clone());
        }
        Ok(path)
    }

    /// Makes a later session that reads an export's path get `path`, which the user chose for it.
    pub fn redirect(&self, directory: &str, name: &str, path: &Path) {
        let key = components(&format!("{}/{}", directory.trim(), name.trim())).join("/").to_lowercase();
        self.seen.lock().unwrap().written.insert(key, path.to_owned());
    }

    /// The files that a list in `directory` names. A relative name stays under that directory.
    pub fn resolve_list(&self, directory: &Path, names: &[String]) -> Result<Vec<PathBuf>> {
        // For a long list, reading the directory once is quicker than asking for each file.
        let entries = (names.len() > 64).then(|| std::fs::read_dir(directory).ok()).flatten().into_iter().flatten();
        let present: hashbrown::HashSet<String> =
            entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        let resolve = |name: &String| match present.contains(name) {
            true => Ok(directory.join(name)),
            false => self.resolve_listed(directory, name),
        };
        names.iter().map(resolve).collect()
    }

    pub fn resolve_listed(&self, directory: &Path, name: &str) -> Result<PathBuf> {
        let parts = components(name);
        if !is_anchored(name) && parts.first().is_some_and(|first| first != "..") {
            return Ok(match_case(&directory.join(parts.iter().collect::<PathBuf>())));
        }
        let own = [Some(directory), self.source_dir.as_deref(), self.target_dir.as_deref()];
        let mapped = self.mapped.iter().map(|(_, to)| to.as_path());
        let inside = own.into_iter().flatten().chain(mapped).find_map(|home| under(&parts, home));
        match inside {
            Some(path) => Ok(match_case(&path)),
            None => self.resolve(Purpose::Source, &directory.to_string_lossy(), name),
        }
    }

    /// The directory that a file-list command means. Unless it is `certain` to be one, a file gives an empty path.
    pub fn directory(&self, spelled: &str, certain: bool) -> Result<PathBuf> {
        let parts = if spelled.is_empty() { Vec::new() } else { components(spelled) };
        let Some(first) = parts.first() else { return Ok(self.root.clone()) };
        let purpose = if standard_directory(first) == Some("TgtFiles") { Purpose::Target } else { Purpose::Source };
        let located = self.locate(&parts).map(|path| match_case(&path));
        if let (Some(path), None) = (&located, self.forced(purpose)) {
            return Ok(path.clone());
        }
        let key = parts.join("/").to_lowercase();
        let mut seen = self.seen.lock().unwrap();
        let beside = seen.written.iter().filter(|(file, _)| file.rsplit_once('/').is_some_and(|it| it.0 == key));
        let written = beside.filter_map(|(_, path)| path.parent()).min().map(Path::to_owned);
        // Only a name with an extension is taken for a file.
        if !certain && written.is_none() && parts.last().is_some_and(|last| last.contains('.')) {
            return Ok(PathBuf::new());
        }
        let path = written.unwrap_or_else(|| self.home(purpose));
        if self.forced(purpose).is_none() {
            seen.stand_in(spelled, &parts, &path)?;
        }
        Ok(path)
    }

    pub fn is_variable(name: &str) -> bool {
        standard_directory(name).is_some()
    }

    /// The `$PM...Dir` variable or mapped directory that `text` starts with: its length there, and its place.
    pub fn directory_at(&self, text: &str) -> Option<(usize, PathBuf)> {
        let ends_name = |rest: &str| !rest.starts_with(|it: char| it.is_alphanumeric() || "_.-".contains(it));
        let strip = |rest: &'_ str, part: &str| {
            rest.get(..part.len()).is_some_and(|it| it.to_lowercase() == part.to_lowercase())
        };
        let length_of = |from: &[String]| {
            let mut rest = text;
            for (number, part) in from.iter().enumerate() {
                let next =
                    if number == 0 { rest } else { rest.strip_prefix(['/', '\\'])?.trim_start_matches(['/', '\\']) };
                rest = strip(next, part).then(|| &next[part.len()..])?;
            }
            (ends_name(rest) && rest.len() < text.len()).then(|| text.len() - rest.len())
        };
        let variable = || {
            let (name, _) = DIRECTORIES.iter().find(|(name, _)| strip(text, name))?;
            Some((name.len(), self.variables().get(name)?.into()))
        };
        self.mapped.iter().find_map(|(from, to)| Some((length_of(from)?, to.clone()))).or_else(variable)
    }

    /// From now on a directory that is not mapped is an error. Gives that error for each one met so far.
    pub fn expect_commands(&self) -> Vec<Diagnostic> {
        let mut seen = self.seen.lock().unwrap();
        seen.strict = true;
        seen.unmapped.iter().map(|directory| unmapped(directory)).collect()
    }

    /// Makes the directories that the `$PM...Dir` variables name, where commands expect them.
    pub fn create_homes(&self) -> Result<()> {
        let create = |(_, path): (_, &str)| {
            std::fs::create_dir_all(path).map_err(|error| Diagnostic::io("create", path.as_ref(), &error))
        };
        self.variables().iter().try_for_each(create)
    }

    /// The place of a path that is under the root or mapped by the settings.
    pub fn place(&self, path: &str) -> Option<PathBuf> {
        self.locate(&components(path))
    }

    fn locate(&self, parts: &[String]) -> Option<PathBuf> {
        let join = |home: &Path, rest: &[String]| home.join(rest.iter().collect::<PathBuf>());
        let leads = |from: &[String]| {
            from.len() <= parts.len() && from.iter().zip(parts).all(|(a, b)| a.to_lowercase() == b.to_lowercase())
        };
        if let Some((from, to)) = self.mapped.iter().find(|(from, _)| leads(from)) {
            return parts[from.len()..].iter().all(|part| part != "..").then(|| join(to, &parts[from.len()..]));
        }
        let first = parts.first()?;
        if let Some(directory) = standard_directory(first) {
            let relative = components(format!("{directory}/{}", parts[1..].join("/")).trim_start_matches('/'));
            return relative.iter().all(|part| part != "..").then(|| join(&self.root, &relative));
        }
        match first.as_str() {
            ".." => None,
            first if first.is_empty() || first.contains(':') => under(parts, &self.root),
            _ => Some(join(&self.root, parts)),
        }
    }

    /// An export that could write the settings could allow its own commands.
    pub fn guard(&self, path: &Path) -> Result<()> {
        let reserved = |name: &std::ffi::OsStr| {
            // Windows drops the dots and blanks that end a name.
            let name = name.to_string_lossy().to_lowercase();
            [FILE_NAME, STATE_DIRECTORY].contains(&name.trim_end_matches(['.', ' ']))
        };
        match path.strip_prefix(&self.root).ok().and_then(|relative| relative.iter().next()) {
            Some(first) if reserved(first) => {
                Err(Diagnostic::new("bad-path", format!("an export may not write {}", path.display())))
            }
            _ => Ok(()),
        }
    }

    /// Which file stood for each path outside the root that the settings do not map.
    pub fn notes(&self) -> Vec<String> {
        self.seen.lock().unwrap().notes.clone()
    }
}

fn standard_directory(variable: &str) -> Option<&'static str> {
    DIRECTORIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(variable)).map(|(_, directory)| *directory)
}

/// Whether `--source` or `--target` names a server, and not a local file.
pub fn is_url(text: &str) -> bool {
    ["ftp://", "sftp://", "mllp://"].iter().any(|scheme| text.starts_with(scheme))
}

/// Whether a path means the same in any directory.
pub fn is_anchored(path: &str) -> bool {
    let first = path.split(['/', '\\']).next().unwrap_or_default();
    path.starts_with(['/', '\\']) || first.ends_with(':') || standard_directory(first).is_some()
}

fn under(parts: &[String], home: &Path) -> Option<PathBuf> {
    let rest = parts.strip_prefix(components(&home.to_string_lossy()).as_slice())?;
    rest.iter().all(|part| part != "..").then(|| home.join(rest.iter().collect::<PathBuf>()))
}

/// Splits at both slashes and folds `.` and `..`. An absolute path starts with an empty part or a drive.
fn components(path: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for (index, part) in path.split(['/', '\\']).enumerate() {
        let folds = |last: &String| last != ".." && (parts.len() > 1 || !is_anchored(&format!("{last}/")));
        match part {
            "" if index > 0 => {}
            "." => {}
            ".." if parts.last().is_some_and(folds) => drop(parts.pop()),
            // A drive in the middle would restart the path on Windows.
            _ if index > 0 => parts.push(part.replace(':', if cfg!(windows) { "_" } else { ":" })),
            _ => parts.push(part.into()),
        }
    }
    parts
}

/// `path`, or else the existing file that differs from it only in case.
pub fn match_case(path: &Path) -> PathBuf {
    let (Some(parent), Some(name), false) = (path.parent(), path.file_name(), path.exists()) else {
        return path.to_owned();
    };
    let parent = match_case(parent);
    let wanted = name.to_string_lossy().to_lowercase();
    let entries = std::fs::read_dir(&parent).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let alike = entries.filter(|entry| entry.to_string_lossy().to_lowercase() == wanted);
    // An exact match comes first, then the lowest, so that the choice does not depend on the file system.
    parent.join(alike.min_by_key(|entry| (entry != name, entry.clone())).as_deref().unwrap_or(name))
}
