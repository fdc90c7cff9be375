//! A session's files, kept out of sight until they all appear together.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hashbrown::HashMap;

use super::journal::{Area, lock_root, recover_locked};
use crate::diagnostic::{Diagnostic, Result};

/// What becomes of a target's present content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// It is replaced. It is an error if this session has already written it.
    Replace,
    /// It is replaced, even if this session wrote it.
    Discard,
    /// It is replaced, but what this session wrote stays.
    Shared,
    Append,
}

type Step = Box<dyn FnOnce() -> Result<()> + Send>;

pub struct Staging {
    root: PathBuf,
    area: Area,
    files: Mutex<Files>,
    remote: Mutex<Vec<Step>>,
}

#[derive(Debug, Default)]
struct Files {
    staged: HashMap<PathBuf, Staged>,
    /// For each target directory: its real path, and a directory from which a rename reaches it.
    shelves: HashMap<PathBuf, (PathBuf, PathBuf)>,
    /// The real path of each directory that has been read from.
    read: HashMap<PathBuf, PathBuf>,
    count: u64,
}

#[derive(Debug, Default)]
struct Staged {
    /// The parts follow what the target holds when they are published.
    keeps_old: bool,
    /// The target was not there when it was staged, so it has no owner or mode to hand on.
    is_new: bool,
    parts: Vec<PathBuf>,
}

impl Staging {
    pub fn new(root: &Path) -> Result<Self> {
        let area = Area::create(root).map_err(|error| Diagnostic::io("stage files under", root, &error))?;
        Ok(Self { root: root.to_owned(), area, files: Mutex::default(), remote: Mutex::default() })
    }

    /// An empty file whose bytes `target` will get. The target's directory is made if need be.
    pub fn create(&self, target: &Path, existing: Existing) -> Result<File> {
        let failed = |error| Diagnostic::io("write", target, &error);
        let mut files = self.files.lock().unwrap();
        if let Some(directory) = target.parent().filter(|directory| !files.shelves.contains_key(*directory)) {
            fs::create_dir_all(directory).map_err(failed)?;
        }
        // A device or a pipe cannot be replaced, and a directory must fail now and not halfway through publishing.
        let found = fs::symlink_metadata(target);
        let is_link = found.as_ref().is_ok_and(|found| found.is_symlink());
        if found.is_ok() && fs::metadata(target).is_ok_and(|found| !found.is_file()) {
            return File::options().write(true).open(target).map_err(failed);
        }
        let is_new = found.is_err();
        // A name that the file system refuses must not wait until publishing to fail.
        found.err().filter(|error| error.kind() != io::ErrorKind::NotFound).map_or(Ok(()), Err).map_err(failed)?;
        let whole = if is_link { real_path(target) } else { std::path::absolute(target) };
        let (real, part) = whole.and_then(|whole| files.next_part(&whole, &self.area)).map_err(failed)?;

        let staged = files.staged.entry(real).or_insert(Staged { keeps_old: true, is_new, parts: Vec::new() });
        if existing == Existing::Replace && !staged.parts.is_empty() {
            let message = format!("the session writes {} twice, and would lose the first rows", target.display());
            return Err(Diagnostic::new("path-collision", message)
                .remedy("give one target another file with --target, or append with --set INSTANCE.append=yes"));
        }
        staged.keeps_old &= existing == Existing::Append;
        if existing == Existing::Discard {
            std::mem::take(&mut staged.parts).iter().try_for_each(fs::remove_file).map_err(failed)?;
        }
        let file = File::create_new(&part).map_err(failed)?;
        staged.parts.push(part);
        Ok(file)
    }

    /// The file that holds `path` as this session has left it so far.
    pub fn current(&self, path: &Path) -> Result<PathBuf> {
        let mut files = self.files.lock().unwrap();
        if files.staged.is_empty() {
            return Ok(path.to_owned());
        }
        // Resolving a path costs more than reading a small file, so a directory is resolved once.
        let known = path.parent().and_then(|directory| files.read.get(directory)).filter(|_| !path.is_symlink());
        let real =
            known.zip(path.file_name()).map_or_else(|| real_path(path), |(directory, name)| Ok(directory.join(name)));
        if let Some(directory) = path.parent().filter(|it| !files.read.contains_key(*it)) {
            files.read.extend(fs::canonicalize(directory).map(|real| (directory.to_owned(), real)));
        }
        let Some(real) = real.ok().filter(|real| files.staged.contains_key(real)) else {
            return Ok(path.to_owned());
        };
        files.whole(&real, &self.area).map_err(|error| Diagnostic::io("read", path, &error))
    }

    /// A file that is gone when it is closed, on the root's file system.
    pub fn scratch(&self) -> Result<File> {
        let directory = &self.area.directory;
        tempfile::tempfile_in(directory).map_err(|error| Diagnostic::io("make a temporary file in", directory, &error))
    }

    /// Puts off the step that makes a file appear on a server. It is dropped if the session fails.
    pub fn when_published(&self, step: impl FnOnce() -> Result<()> + Send + 'static) {
        self.remote.lock().unwrap().push(Box::new(step));
    }

    pub fn publish(&self) -> Result<()> {
        // A server is the likelier to fail, and then no local file has changed.
        std::mem::take(&mut *self.remote.lock().unwrap()).into_iter().try_for_each(|step| step())?;
        self.try_publish().map_err(|error| Diagnostic::new("io", format!("cannot publish the files: {error}")))
    }

    fn try_publish(&self) -> io::Result<()> {
        let mut files = self.files.lock().unwrap();
        let _alone = lock_root(&self.root)?;
        // An append must follow whatever a killed run had already committed to.
        recover_locked(&self.root)?;
        let mut targets: Vec<_> = files.staged.iter().map(|(target, staged)| (target.clone(), staged.is_new)).collect();
        targets.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        let _locks = files.lock_directories();
        let mut renames = Vec::new();
        for (target, is_new) in targets {
            let whole = files.whole(&target, &self.area)?;
            if !is_new && let Ok(old) = fs::metadata(&target) {
                keep_owner(&whole, &old);
                fs::set_permissions(&whole, old.permissions())?;
            }
            renames.push((whole, target));
        }
        self.area.publish(renames)
    }
}

impl Files {
    /// Keeps out runs under other roots, where the file system can lock a directory.
    fn lock_directories(&self) -> Vec<File> {
        // Each takes a file handle. Those with appends come first, since only they could lose rows.
        const MOST: usize = 32;
        let appended = self.staged.iter().filter(|(_, staged)| staged.keeps_old).filter_map(|(path, _)| path.parent());
        let all: BTreeSet<&Path> = self.shelves.values().map(|(directory, _)| directory.as_path()).collect();
        let mut chosen = BTreeSet::new();
        for directory in BTreeSet::from_iter(appended).into_iter().chain(all) {
            chosen.extend((chosen.len() < MOST).then_some(directory));
        }
        // The order prevents deadlock.
        chosen.into_iter().filter_map(|path| File::open(path).ok().filter(|file| file.lock().is_ok())).collect()
    }

    /// The target's real path, and an unused staged name on its file system.
    fn next_part(&mut self, target: &Path, area: &Area) -> io::Result<(PathBuf, PathBuf)> {
        let (Some(directory), Some(name)) = (target.parent(), target.file_name()) else {
            return Err(io::ErrorKind::InvalidFilename.into());
        };
        if !self.shelves.contains_key(directory) {
            self.shelves.insert(directory.to_owned(), (fs::canonicalize(directory)?, shelf(directory, area)?));
        }
        let (real_directory, shelf) = &self.shelves[directory];
        self.count += 1;
        Ok((real_directory.join(name), shelf.join(self.count.to_string())))
    }

    /// One staged file with all that `target` is to hold.
    fn whole(&mut self, target: &Path, area: &Area) -> io::Result<PathBuf> {
        let staged = &self.staged[target];
        let old = (staged.keeps_old && target.exists()).then(|| target.to_owned());
        let pieces: Vec<PathBuf> = old.into_iter().chain(staged.parts.iter().cloned()).collect();
        if let [only] = pieces.as_slice() {
            return Ok(only.clone());
        }
        let (_, whole) = self.next_part(target, area)?;
        let mut file = File::create_new(&whole)?;
        for piece in pieces {
            io::copy(&mut File::open(piece)?, &mut file)?;
        }
        Ok(whole)
    }
}

/// The area itself if a rename joins it to `directory`, else a hidden directory inside that one.
fn shelf(directory: &Path, area: &Area) -> io::Result<PathBuf> {
    let name = area.directory.file_name().unwrap_or_default().to_string_lossy();
    let annex = directory.join(format!(".offcenter-{name}"));
    area.add_annex(&annex)?;
    fs::create_dir_all(&annex)?;
    let moved = area.directory.join("probe");
    if fs::read_dir(&annex)?.next().is_none() && fs::rename(&annex, &moved).is_ok() {
        fs::remove_dir(moved)?;
        return Ok(area.directory.clone());
    }
    Ok(annex)
}

/// Resolves links, also for a file that does not exist yet.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|error| {
        let path = std::path::absolute(path)?;
        let (directory, name) = path.parent().zip(path.file_name()).ok_or(error)?;
        Ok(fs::canonicalize(directory)?.join(name))
    })
}

#[cfg(unix)]
fn keep_owner(path: &Path, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, chown};
    // Only root may give a file away; anyone may try for its group.
    _ = chown(path, Some(old.uid()), Some(old.gid())).or_else(|_| chown(path, None, Some(old.gid())));
}

#[cfg(not(unix))]
fn keep_owner(_: &Path, _: &fs::Metadata) {}
