//! Changes each attribute of an export in turn. The diff must report it unless it is on the noise list, and must say
//! `changed` if a run then writes something else.

mod rounds;

use std::collections::BTreeMap;
use std::fs;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::{Path, PathBuf};

use offcenter::internal::diff::{Verdict, compare};
use offcenter::internal::repository::Repository;
use offcenter::internal::repository::{COMPILED, LAYOUT, NOISE};
use rayon::prelude::*;
use regex::Regex;

use crate::support::offcenter;

/// Only their order says anything, so they are moved to an end instead.
const ORDINALS: [&str; 2] = ["FIELDNUMBER", "EXECORDER"];
const UNKNOWN: &str = "NEVER_SEEN";

struct Export {
    path: PathBuf,
    /// A character for each byte, which keeps any encoding intact.
    text: String,
    /// The directory to copy and the arguments with which it runs, if it does.
    job: Option<(PathBuf, Vec<String>)>,
}

struct Element {
    tag: String,
    name: String,
    /// The definition that it is an instance of.
    cites: String,
    parent: Option<usize>,
    /// Where its start tag starts and ends, and where all of it ends.
    start: usize,
    opened: usize,
    end: usize,
}

struct Site {
    export: usize,
    element: usize,
    /// The element, its parent's kind, the option that it sets, and the attribute.
    kind: String,
    attribute: String,
    value: Range<usize>,
    is_noise: bool,
}

fn seeded(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::with_seed(4).hash_one(value)
}

impl Export {
    fn read(path: PathBuf, job: Option<(PathBuf, Vec<String>)>) -> Option<Self> {
        let text: String = fs::read(&path).ok()?.into_iter().map(char::from).collect();
        text.contains("<POWERMART").then_some(Self { path, text, job })
    }

    fn parse(&self, export: usize) -> (Vec<Element>, Vec<Site>) {
        let tags = Regex::new(r#"(?s)<!--.*?-->|</\w+\s*>|<(\w+)((?:\s+\w+\s*=\s*"[^"]*")*)\s*(/?)>"#).unwrap();
        let attributes = Regex::new(r#"(\w+)\s*=\s*"([^"]*)""#).unwrap();
        let (mut sites, mut open) = (Vec::new(), Vec::<(&str, &str, usize, usize)>::new());
        let mut elements: Vec<Element> = Vec::new();
        for found in tags.captures_iter(&self.text) {
            let (Some(tag), Some(body)) = (found.get(1).map(|it| it.as_str()), found.get(2)) else {
                let closed = open.pop_if(|_| found[0].starts_with("</"));
                closed.into_iter().for_each(|it| elements[it.3].end = found.get_match().end());
                continue;
            };
            let pairs: Vec<_> = attributes
                .captures_iter(body.as_str())
                .map(|it| (it.get(1).unwrap().as_str(), it.get(2).unwrap()))
                .collect();
            let get = |name: &str| pairs.iter().find(|it| it.0 == name).map_or("", |it| it.1.as_str());
            let (parent, parent_kind, start, _) = open.last().copied().unwrap_or_default();
            let siblings = || self.text[start..].split(&format!("</{parent}>")).next().unwrap();
            let is_noise = |name: &str| {
                NOISE.contains(&name)
                    || NOISE.contains(&format!("{tag}.{name}").as_str())
                    || LAYOUT.contains(&name) && parent == "SOURCE" && !siblings().contains(r#"DELIMITED ="NO""#)
                    || ORDINALS.contains(&name) && siblings().matches(&format!("<{tag} ")).count() == 1
                    || tag == "METADATAEXTENSION" && COMPILED.contains(&get("NAME"))
                    || tag == "WORKFLOWVARIABLE" && get("USERDEFINED") == "NO"
            };
            let option = if tag.ends_with("ATTRIBUTE") { get("NAME") } else { get("TYPE") };
            let values =
                pairs.iter().map(|(name, value)| (*name, body.start() + value.start()..body.start() + value.end()));
            for (name, value) in values.chain([(UNKNOWN, body.end()..body.end())]) {
                let kind = format!("{parent} {parent_kind}/{tag} {option}/{name}");
                sites.push(Site {
                    export,
                    element: elements.len(),
                    kind,
                    attribute: name.into(),
                    value,
                    is_noise: is_noise(name),
                });
            }
            let (name, cites) = (get("NAME").into(), [get("TRANSFORMATION_NAME"), get("TASKNAME")].concat());
            let Range { start, end } = found.get_match().range();
            elements.push(Element {
                tag: tag.into(),
                name,
                cites,
                parent: open.last().map(|it| it.3),
                start,
                opened: end,
                end,
            });
            if found[3].is_empty() {
                open.push((
                    tag,
                    if get("TYPE").is_empty() { get("DATABASETYPE") } else { get("TYPE") },
                    body.end(),
                    elements.len() - 1,
                ));
            }
        }
        (elements, sites)
    }

    fn miss(&self, cause: &str, site: &Site) -> String {
        format!("{cause}: {} at {}:{}", site.kind, self.path.display(), self.text[..site.value.start].lines().count())
    }

    /// The files and tables that it writes with `text` in its place.
    fn run(&self, text: &str) -> Option<BTreeMap<PathBuf, Vec<u8>>> {
        let ((directory, arguments), root) = (self.job.as_ref()?, tempfile::tempdir().unwrap());
        let is_input = |file: &PathBuf| !file.iter().any(|it| it == "TgtFiles" || it == ".offcenter");
        for file in files(directory).into_iter().filter(is_input) {
            let copy = root.path().join(file.strip_prefix(directory).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(copy, if file == self.path { bytes(text) } else { fs::read(&file).unwrap() }).unwrap();
        }
        fs::create_dir(root.path().join("written")).unwrap();
        let fixed = ["run", "--skip-commands", "--now", "2024-01-31T08:00:00", "--chain-limit=20"];
        offcenter(root.path(), &fixed.into_iter().chain(arguments.iter().map(String::as_str)).collect::<Vec<_>>());
        let written = ["written", "TgtFiles"].into_iter().flat_map(|it| files(&root.path().join(it)));
        Some(written.map(|it| (it.strip_prefix(root.path()).unwrap().into(), content(&it))).collect())
    }
}

/// A database's pages may differ where its rows do not.
fn content(file: &Path) -> Vec<u8> {
    if file.extension().is_none_or(|it| it != "db") {
        return fs::read(file).unwrap();
    }
    let database = rusqlite::Connection::open(file).unwrap();
    let rows = |query: &str| -> Vec<Vec<rusqlite::types::Value>> {
        let mut statement = database.prepare(query).unwrap();
        let width = statement.column_count();
        statement.query_map([], |row| (0..width).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
    };
    let table = |row: &Vec<_>| {
        let rusqlite::types::Value::Text(name) = &row[0] else { panic!("a table has a name") };
        format!("{name} {:?}\n", rows(&format!("SELECT * FROM \"{name}\"")))
    };
    rows("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
        .iter()
        .map(table)
        .collect::<String>()
        .into()
}

/// `None` if it cannot be read.
fn load(text: &str) -> Option<Repository> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes(text)).unwrap();
    let (repository, unreadable) = Repository::load(&[file.path().into()]);
    unreadable.is_empty().then_some(repository)
}

/// A mutant that cannot be read gets no verdict, which is never taken for `equivalent`.
fn verdict(original: &Repository, mutant: &str) -> Verdict {
    load(mutant).map_or(Verdict::Changed, |mutant| compare([original, &mutant], None).verdict())
}

fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|it| it as u8).collect()
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(directory).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// At least one of these must be reported.
fn mutations(site: &Site, value: &str) -> Vec<String> {
    match (value, value.parse::<i64>()) {
        _ if site.attribute == UNKNOWN => vec![format!(r#" {UNKNOWN}="1""#)],
        _ if ORDINALS.contains(&site.attribute.as_str()) => vec!["-1".into(), "99999".into()],
        ("YES", _) => vec!["NO".into()],
        ("NO", _) => vec!["YES".into()],
        (_, Ok(number)) => vec![(if number > 1 { number - 1 } else { number + 1 }).to_string()],
        _ => vec![format!("x{value}")],
    }
}

/// Tries at most `each` attributes of each kind.
fn mutate(exports: &[Export], each: usize) {
    let mut kinds: BTreeMap<String, Vec<Site>> = BTreeMap::new();
    let sites: Vec<_> = exports.par_iter().enumerate().flat_map_iter(|(index, export)| export.parse(index).1).collect();
    let total = sites.len();
    sites.into_iter().for_each(|site| kinds.entry(site.kind.clone()).or_default().push(site));
    let value = |site: &Site| &exports[site.export].text[site.value.clone()];
    // A large export takes long to read again, so it is drawn less often.
    let draw = |site: &Site| (seeded((site.export, site.value.start)) >> 32) * exports[site.export].text.len() as u64;
    kinds.values_mut().for_each(|sites| sites.sort_by_key(draw));
    let chosen: Vec<_> =
        kinds.values().flat_map(|sites| sites.iter().take(each).map(move |site| (site, sites))).collect();
    let originals: Vec<_> = exports.par_iter().map(|it| (load(&it.text).unwrap(), it.run(&it.text))).collect();
    assert!(
        originals.iter().flat_map(|it| &it.1).all(|written| !written.is_empty()),
        "an export that should run writes nothing"
    );

    let try_site = |&(site, alike): &(&Site, &Vec<Site>)| {
        let (export, (original, written)) = (&exports[site.export], &originals[site.export]);
        let (mut counts, mut misses) = ([0; 2], Vec::new());
        let mut miss = |cause: &str| misses.push(export.miss(cause, site));
        let mut verdict = |new: &str| {
            let text = [&export.text[..site.value.start], new, &export.text[site.value.end..]].concat();
            let verdict = verdict(original, &text);
            counts[0] += 1;
            if verdict != Verdict::Changed && written.is_some() {
                counts[1] += 1;
                if export.run(&text).is_some_and(|now| Some(&now) != written.as_ref()) {
                    miss(&format!("`{new}` writes something else"));
                }
            }
            verdict
        };
        let verdicts: Vec<_> = mutations(site, value(site)).iter().map(|new| verdict(new)).collect();
        // Another's value makes a mutant that is more likely to run.
        let others: Vec<_> = alike.iter().filter(|it| written.is_some() && value(it) != value(site)).collect();
        others.get(seeded(site.value.start) as usize % others.len().max(1)).map(|other| verdict(value(other)));
        if !site.is_noise && verdicts.iter().all(|&it| it == Verdict::Identical) {
            miss("not reported");
        } else if !site.is_noise && site.attribute == UNKNOWN && verdicts[0] != Verdict::Changed {
            miss("an unknown attribute is called equivalent");
        }
        (counts, misses)
    };
    let (counts, misses): (Vec<_>, Vec<_>) = chosen.par_iter().map(try_site).unzip();
    let ([mutants, run], misses) = ([0, 1].map(|at| counts.iter().map(|it| it[at]).sum::<usize>()), misses.concat());
    println!(
        "{} exports, {} of {total} attributes in {} kinds, {mutants} mutants, {run} not called changed and run, {} misses",
        exports.len(),
        chosen.len(),
        kinds.len(),
        misses.len()
    );
    assert!(mutants > 0 && misses.is_empty(), "{}", misses.join("\n"));
}

/// The exports of the samples that `chosen` takes by name, each with the job that runs it.
fn samples(chosen: impl Fn(&str) -> bool) -> Vec<Export> {
    let samples =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("samples")).unwrap().map(|it| it.unwrap().path());
    let mut exports = Vec::new();
    for sample in samples.filter(|it| chosen(it.file_name().unwrap().to_str().unwrap())) {
        for file in
            files(&sample).into_iter().filter(|it| it.extension().is_some_and(|it| it.eq_ignore_ascii_case("xml")))
        {
            let named =
                (!sample.join("offcenter.toml").exists()).then(|| file.file_name().unwrap().to_str().unwrap().into());
            exports.extend(Export::read(file, Some((sample.clone(), Vec::from_iter(named)))));
        }
    }
    exports.sort_by(|a, b| a.path.cmp(&b.path));
    exports
}

const SMALL: [&str; 2] = ["before-and-after", "split-by-group"];

#[test]
fn every_attribute_of_the_small_samples() {
    let mut exports = samples(|name| SMALL.contains(&name));
    exports.extend(Export::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exports/orders.xml"), None));
    mutate(&exports, usize::MAX);
}

#[test]
#[ignore = "needs an optimized build"]
fn every_attribute_of_the_other_samples() {
    mutate(&samples(|name| !SMALL.contains(&name)), usize::MAX);
}

#[test]
#[ignore = "needs ../shared"]
fn every_kind_of_attribute_in_the_corpus() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus");
    mutate(&files(&corpus).into_iter().filter_map(|path| Export::read(path, None)).collect::<Vec<_>>(), 2);
}

#[test]
#[ignore = "needs ../shared"]
fn every_kind_of_attribute_in_exports_that_run() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/golden");
    let mut exports = Vec::new();
    for file in files(&golden).into_iter().filter(|file| file.ends_with("case.json")) {
        let (case, directory): (serde_json::Value, _) =
            (serde_json::from_slice(&fs::read(&file).unwrap()).unwrap(), file.parent().unwrap());
        let entries = |key: &str| {
            case[key]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, value.as_str().unwrap()))
                .collect::<Vec<_>>()
        };
        let mut arguments = vec!["export".to_owned(), "--target-dir=written".into()];
        arguments.extend(entries("run").iter().map(|(kind, name)| format!("--{kind}={name}")));
        arguments.extend(entries("sources").iter().map(|(name, path)| format!("--source={name}={path}")));
        arguments.extend(entries("targets").iter().map(|(name, _)| format!("--target={name}=written/{name}")));
        let read = |path| Export::read(path, Some((directory.into(), arguments.clone())));
        exports.extend(files(&directory.join("export")).into_iter().filter_map(read));
    }
    mutate(&exports, 3);
}
