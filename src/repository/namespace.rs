//! Finds an object by name, through shortcuts and among versions.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use hashbrown::{HashMap, HashSet};

use super::version::{fingerprint, hash};
use super::{Config, Function, Import, Mapping, Properties, Session, Table, Task, Transformation, Workflow};
use crate::diagnostic::{Diagnostic, Result};
use crate::export::{self, Document, Xml, mirror};

/// Shortcuts lead straight to their object, so a longer chain is a loop.
const LONGEST_SHORTCUT_CHAIN: usize = 8;

/// Each kind has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Source,
    Target,
    Transformation,
    Mapplet,
    Mapping,
    Function,
    Config,
    Task,
    Session,
    Worklet,
    Workflow,
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A reference to an object of a folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: ObjectKind,
    pub folder: String,
    /// Sources of different databases may share a name.
    pub database: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: ObjectKind, folder: &str, name: &str) -> Self {
        Self { kind, folder: folder.into(), database: String::new(), name: name.into() }
    }

    pub(super) fn in_database(self, database: &str) -> Self {
        if self.kind == ObjectKind::Source { Self { database: database.into(), ..self } } else { self }
    }

    fn folded(&self) -> Self {
        let (folder, database, name) =
            (self.folder.to_lowercase(), self.database.to_lowercase(), self.name.to_lowercase());
        Self { kind: self.kind, folder, database, name }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.folder, self.name)
    }
}

/// What every named definition has.
#[derive(Clone, Debug)]
pub struct Header {
    pub repository: String,
    pub folder: String,
    pub name: String,
    pub xml: Xml,
}

pub trait Definition: Sized {
    fn header(&self) -> &Header;

    #[doc(hidden)]
    fn within(object: &Object) -> Option<&Self>;
}

macro_rules! objects {
    ($($name:ident),*) => {
        pub enum Object { $($name($name),)* Shortcut(Key) }

        impl Object {
            fn header(&self) -> Option<&Header> {
                match self { $(Self::$name(it) => Some(&it.header),)* Self::Shortcut(_) => None }
            }
        }

        $(impl Definition for $name {
            fn header(&self) -> &Header {
                &self.header
            }

            fn within(object: &Object) -> Option<&Self> {
                if let Object::$name(it) = object { Some(it) } else { None }
            }
        })*
    };
}

objects!(Table, Transformation, Mapping, Function, Config, Task, Session, Workflow);

struct Entry {
    key: Key,
    object: Object,
    xml: Xml,
    /// Of its own element, and of that with all that it refers to.
    fingerprint: OnceLock<u64>,
    version: OnceLock<u64>,
}

/// An object of a folder.
#[derive(Clone, Copy)]
pub struct Listed<'r> {
    /// Its own within the repository.
    pub position: usize,
    pub key: &'r Key,
    pub header: &'r Header,
    repository: &'r Repository,
    object: &'r Object,
}

impl<'r> Listed<'r> {
    pub fn version(&self) -> u64 {
        self.repository.version(&self.repository.entries[self.position])
    }

    pub fn get<T: Definition>(self) -> Option<&'r T> {
        T::within(self.object)
    }
}

impl Entry {
    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| fingerprint(self.xml.element()))
    }

    fn references(&self) -> Vec<Key> {
        match &self.object {
            Object::Mapping(mapping) => mapping.references(),
            Object::Session(session) => session.references(),
            Object::Workflow(workflow) => workflow.references(),
            Object::Shortcut(key) => vec![key.clone()],
            _ => Vec::new(),
        }
    }
}

/// The definitions of any number of exports.
#[derive(Default)]
pub struct Repository {
    /// Every export that could be read.
    pub documents: Vec<Arc<Document>>,
    entries: Vec<Entry>,
    /// The copies and versions of each object, by folded key.
    index: HashMap<Key, Vec<usize>>,
}

impl Repository {
    /// Reads files and directories. What cannot be read is returned beside all that can.
    pub fn load(paths: &[PathBuf]) -> (Self, Vec<Diagnostic>) {
        let (mut repository, mut unreadable) = (Self::default(), Vec::new());
        for file in export::read_all(paths, |document| Ok((import(&document)?, document))) {
            match file {
                Ok((entries, document)) => {
                    repository.documents.push(document);
                    for entry in entries {
                        repository.index.entry(entry.key.folded()).or_default().push(repository.entries.len());
                        repository.entries.push(entry);
                    }
                }
                Err(problem) => unreadable.push(problem),
            }
        }
        (repository, unreadable)
    }

    /// The object that `referrer` means by `key`: the one in its own file, or else the only version.
    pub fn resolve<T: Definition>(&self, key: &Key, referrer: &Xml) -> Result<&T> {
        let (mut key, mut from) = (key, referrer);
        for _ in 0..LONGEST_SHORTCUT_CHAIN {
            let entry = self.pick(key, from).map_err(|problem| problem.at(&referrer.place()))?;
            match &entry.object {
                Object::Shortcut(original) => (key, from) = (original, &entry.xml),
                object => return Ok(T::within(object).expect("a kind has one type of definition")),
            }
        }
        Err(Diagnostic::new("cycle", format!("the shortcuts to {key} form a loop")).at(&referrer.place()))
    }

    /// Every differing version of every object of a kind, in the order read. Shortcuts are left out.
    pub fn all<T: Definition>(&self, kind: ObjectKind) -> Vec<&T> {
        use rayon::prelude::*;
        let entries = self.entries.par_iter().enumerate().filter(|(_, entry)| entry.key.kind == kind);
        let entries: Vec<_> = entries.filter(|&(position, _)| self.first_copy(position) == position).collect();
        entries.into_iter().filter_map(|(_, entry)| T::within(&entry.object)).collect()
    }

    fn copies(&self, key: &Key) -> &[usize] {
        self.index.get(&key.folded()).map_or(&[], Vec::as_slice)
    }

    fn is_copy(&self, a: &Entry, b: &Entry) -> bool {
        !a.xml.same_file(&b.xml) && self.version(a) == self.version(b)
    }

    fn pick(&self, key: &Key, referrer: &Xml) -> Result<&Entry> {
        let copies = || self.copies(key).iter().map(|&index| &self.entries[index]);
        let own: Vec<_> = copies().filter(|entry| entry.xml.same_file(referrer)).collect();
        let mut candidates = if own.is_empty() { copies().collect() } else { own };
        if candidates.iter().any(|entry| entry.key.name == key.name) {
            candidates.retain(|entry| entry.key.name == key.name);
        }
        match candidates[..] {
            [] => Err(Diagnostic::new("missing-object", format!("{key} is in none of the exports"))
                .remedy("give the export that holds it too, or the directory of both")),
            [first, ref others @ ..] if others.iter().all(|other| self.version(other) == self.version(first)) => {
                Ok(first)
            }
            _ => Err(Self::ambiguous(key, candidates.iter().map(|entry| &entry.xml))),
        }
    }

    /// Refuses to choose among the `versions` of an object.
    pub fn ambiguous<'x>(object: impl fmt::Display, versions: impl Iterator<Item = &'x Xml>) -> Diagnostic {
        let files: Vec<_> = versions.map(|xml| xml.file().display().to_string()).collect();
        Diagnostic::new("ambiguous-version", format!("{object} has differing versions in {}", files.join(", ")))
            .remedy("give only the export with the version that should run")
    }

    /// Two copies of a mapping are different versions if the targets beside them differ, so this covers all that
    /// an object refers to.
    fn version(&self, entry: &Entry) -> u64 {
        *entry.version.get_or_init(|| self.sum(entry.fingerprint(), &entry.xml, entry.references()))
    }

    /// The version of any element, given the objects that it refers to. Equal versions differ only in noise.
    pub fn version_of(&self, xml: &Xml, references: Vec<Key>) -> u64 {
        self.sum(fingerprint(xml.element()), xml, references)
    }

    fn sum(&self, own: u64, xml: &Xml, references: Vec<Key>) -> u64 {
        let (mut sum, mut pending, mut seen) = (hash(own), vec![(xml, references)], HashSet::new());
        while let Some((xml, references)) = pending.pop() {
            for key in references {
                let copies = self.copies(&key);
                let own = copies.iter().find(|&&index| self.entries[index].xml.same_file(xml));
                if let Some(entry) =
                    own.or(copies.first()).filter(|&&index| seen.insert(index)).map(|&index| &self.entries[index])
                {
                    sum = sum.wrapping_add(hash(entry.fingerprint()));
                    pending.push((&entry.xml, entry.references()));
                }
            }
        }
        sum
    }

    /// Every differing version of every object, in the order read. Shortcuts are left out.
    pub fn list(&self) -> Vec<Listed<'_>> {
        use rayon::prelude::*;
        let listed = |position: usize| {
            let entry = &self.entries[position];
            let (key, object, header) = (&entry.key, &entry.object, entry.object.header()?);
            (self.first_copy(position) == position).then_some(Listed {
                position,
                key,
                header,
                repository: self,
                object,
            })
        };
        (0..self.entries.len()).into_par_iter().filter_map(listed).collect()
    }

    fn first_copy(&self, position: usize) -> usize {
        if self.index.len() == self.entries.len() {
            return position;
        }
        let entry = &self.entries[position];
        let mut earlier = self.copies(&entry.key).iter().copied().take_while(|&other| other < position);
        earlier.find(|&other| self.is_copy(entry, &self.entries[other])).unwrap_or(position)
    }

    /// The positions of all that `users` refer to, directly or not.
    pub fn used_by<'r>(&'r self, users: impl Iterator<Item = Listed<'r>>) -> HashSet<usize> {
        use rayon::prelude::*;
        let referred = |entry: &Entry| {
            let used = entry.references().into_iter().filter_map(|key| {
                let found = self.pick(&key, &entry.xml).ok()?;
                self.copies(&key).iter().find(|&&index| std::ptr::eq(&self.entries[index], found))
            });
            used.map(|&position| self.first_copy(position)).collect::<Vec<_>>()
        };
        let (mut pending, mut used): (Vec<_>, _) = (users.map(|user| user.position).collect(), HashSet::new());
        while !pending.is_empty() {
            pending = pending.par_iter().flat_map_iter(|&position| referred(&self.entries[position])).collect();
            pending.retain(|&position| used.insert(position));
        }
        used
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.entries.iter().filter_map(|entry| Function::within(&entry.object))
    }
}

fn import(document: &Arc<Document>) -> Result<Vec<Entry>> {
    let export: mirror::Powermart = document.root().deserialize()?;
    let mut entries = Vec::new();
    for repository in &export.repositories {
        for folder in &repository.folders {
            import_folder(Import { document, repository: repository.name, folder: folder.name }, folder, &mut entries)?;
        }
    }
    Ok(entries)
}

fn import_folder(import: Import, folder: &mirror::Folder, entries: &mut Vec<Entry>) -> Result<()> {
    let key = |kind, name| Key::new(kind, import.folder, name);
    let mut add = |key, index, object| {
        entries.push(Entry {
            key,
            object,
            xml: import.xml(index),
            fingerprint: OnceLock::new(),
            version: OnceLock::new(),
        });
    };
    for (kind, tables) in [(ObjectKind::Source, &folder.sources), (ObjectKind::Target, &folder.targets)] {
        for it in tables {
            add(key(kind, it.name).in_database(it.dbdname), it.index, Object::Table(Table::import(import, it)));
        }
    }
    for it in &folder.transformations {
        add(
            key(ObjectKind::Transformation, it.name),
            it.index,
            Object::Transformation(Transformation::import(import, it)),
        );
    }
    for (kind, mappings) in [(ObjectKind::Mapping, &folder.mappings), (ObjectKind::Mapplet, &folder.mapplets)] {
        for it in mappings {
            add(key(kind, it.name), it.index, Object::Mapping(Mapping::import(import, it)));
        }
    }
    for it in &folder.macros {
        add(key(ObjectKind::Function, it.name), it.index, Object::Function(Function::import(import, it)));
    }
    for it in &folder.configs {
        let properties = Properties::import(import, &it.attributes);
        let config = Config { header: import.header(it.name, it.index), properties };
        add(key(ObjectKind::Config, it.name), it.index, Object::Config(config));
    }
    for it in &folder.tasks {
        add(key(ObjectKind::Task, it.name), it.index, Object::Task(Task::import(import, it)));
    }
    for it in &folder.sessions {
        add(key(ObjectKind::Session, it.name), it.index, Object::Session(Session::import(import, it)));
    }
    for (kind, workflows) in [(ObjectKind::Workflow, &folder.workflows), (ObjectKind::Worklet, &folder.worklets)] {
        for it in workflows {
            add(key(kind, it.name), it.index, Object::Workflow(Workflow::import(import, it)?));
        }
    }
    for it in &folder.shortcuts {
        let kind = match it.objecttype {
            "SOURCE" => ObjectKind::Source,
            "TARGET" => ObjectKind::Target,
            "MAPPLET" => ObjectKind::Mapplet,
            "MAPPING" => ObjectKind::Mapping,
            _ => ObjectKind::Transformation,
        };
        let database = if it.referenceddbd.is_empty() { it.dbdname } else { it.referenceddbd };
        let original = Key::new(kind, it.foldername, it.refobjectname).in_database(database);
        add(key(kind, it.name).in_database(it.dbdname), it.index, Object::Shortcut(original));
    }
    Ok(())
}
