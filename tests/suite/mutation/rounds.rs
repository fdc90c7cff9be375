//! Every attribute of many large exports, which one diff apiece would take days for.
//!
//! A round changes many attributes of an export at once, each to a value with a marker of its own, and each marker
//! must be in the diff. An attribute that takes no marker, or whose marker is not shown, is changed alone: in a copy
//! of the export that is cut down to its surroundings, and then in the whole.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use offcenter::internal::diff::{Effect, Verdict, untraced};
use offcenter::internal::repository::Repository;
use rayon::prelude::*;
use regex::Regex;

use super::{Element, Export, ORDINALS, Site, UNKNOWN, files, load, mutations, verdict};

/// These join elements or decide how others are read, so each has a round of its own.
#[rustfmt::skip]
const APART: &[&str] = &[
    "NAME", "TYPE", "PORTTYPE", "DATABASETYPE", "OCCURS", "GROUP", "MAPPLETGROUP", "REF_FIELD", "PARTITIONNAME", "DBDNAME",
    "TRANSFORMATION_NAME", "FROMINSTANCE", "FROMFIELD", "TOINSTANCE", "TOFIELD", "FROMTASK", "TOTASK", "TASKNAME",
    "SINSTANCENAME", "MAPPINGNAME", "TARGETINSTANCE", "INPUTFIELD", "OUTPUTFIELD", "CNXREFNAME", "REFOBJECTNAME",
];
/// Numbers from here up are markers.
const FIRST_NUMBER: usize = 730_000_000;

/// Attributes that are noise, that are in a repeated object, that a marker showed, that were tried alone in their
/// surroundings and in the whole; and the rounds.
type Counts = [usize; 6];

fn marked(site: &Site, value: &str, number: usize) -> Option<String> {
    match value {
        _ if site.attribute == UNKNOWN => Some(format!(r#" {UNKNOWN}="zq{number}q""#)),
        _ if ORDINALS.contains(&site.attribute.as_str()) => None,
        "YES" | "NO" if site.attribute != "VALUE" => None,
        _ if value.parse::<i64>().is_ok() => Some((FIRST_NUMBER + number).to_string()),
        _ => Some(format!("zq{number}q{value}")),
    }
}

/// The markers that a diff shows, each with the most effect that it is said to have.
fn shown(original: &Repository, mutant: &Repository) -> HashMap<usize, Effect> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[zZ][qQ][0-9]+[qQ]|73[0-9]{7}").unwrap());
    let mut found = HashMap::new();
    for object in untraced([original, mutant]).objects {
        for change in &object.changes {
            let texts =
                [&object.title, &change.node, &change.what].into_iter().chain(&change.ports).chain(&change.values[1]);
            for marker in texts.flat_map(|text| MARKER.find_iter(text)) {
                let number = marker.as_str().trim_matches(char::is_alphabetic).parse::<usize>().unwrap() % FIRST_NUMBER;
                found.entry(number).and_modify(|it| *it = change.effect.max(*it)).or_insert(change.effect);
            }
        }
    }
    found
}

/// The export with only an element, its neighbours, its ancestors, and what gives those their meaning: a file's
/// layout, and the instance of a transformation or a task. Gives the text before a site, and that after it.
fn surroundings(export: &Export, elements: &[Element], children: &[Vec<usize>], site: &Site) -> [String; 2] {
    let (text, own) = (&export.text, &elements[site.element]);
    let whole = |it: &Element| &text[it.start..it.end];
    // An ancestor's attribute needs none of the objects below it.
    let is_light = |&&child: &&usize| {
        own.end - own.start < 4000 || ["FLATFILE", "FOLDER", "REPOSITORY"].contains(&&*elements[child].tag)
    };
    let inside: String = children[site.element].iter().filter(is_light).map(|&it| whole(&elements[it])).collect();
    let close = if own.end > own.opened { format!("</{}>", own.tag) } else { String::new() };
    let (mut before, mut after) =
        (text[own.start..site.value.start].to_owned(), [&text[site.value.end..own.opened], &inside, &close].concat());
    let mut at = site.element;
    while let Some(parent) = elements[at].parent {
        let (element, siblings) = (&elements[at], &children[parent]);
        let place = siblings.binary_search(&at).unwrap();
        let is_neighbour = |other: usize| {
            at == site.element
                && other.abs_diff(place) == 1
                && elements[siblings[other]].tag == element.tag
                && elements[parent].tag != "FOLDER"
        };
        let goes_with = |it: &Element| {
            it.tag == "FLATFILE"
                || !it.cites.is_empty() && it.cites == element.name
                || !element.cites.is_empty() && element.cites == it.name && it.end - it.start < 20_000
        };
        let kept = |range: std::ops::Range<usize>| {
            let kept = range.filter(|&other| is_neighbour(other) || goes_with(&elements[siblings[other]]));
            kept.map(|other| whole(&elements[siblings[other]])).collect::<String>()
        };
        before = [&text[elements[parent].start..elements[parent].opened], &kept(0..place), &before].concat();
        after += &format!("{}</{}>", kept(place + 1..siblings.len()), elements[parent].tag);
        at = parent;
    }
    [format!(r#"<?xml version="1.0" encoding="ISO-8859-1"?>{before}"#), after]
}

fn try_export(
    export: &Export,
    (elements, sites): &(Vec<Element>, Vec<Site>),
    repeated: &[bool],
) -> (Counts, Vec<String>) {
    let (mut counts, text) = (Counts::default(), &export.text);
    let (mut rounds, mut alone) = (BTreeMap::<_, Vec<(usize, String)>>::new(), Vec::new());
    for (number, site) in sites.iter().enumerate() {
        let apart = APART.contains(&site.attribute.as_str()).then_some((&elements[site.element].tag, &site.attribute));
        match marked(site, &text[site.value.clone()], number) {
            _ if site.is_noise => counts[0] += 1,
            _ if repeated[site.element] => counts[1] += 1,
            Some(value) => rounds.entry(apart).or_default().push((number, value)),
            None => alone.push(site),
        }
    }
    // A round costs a diff of the whole, which a few attributes alone do not.
    let (few, rounds): (Vec<_>, Vec<_>) = rounds.into_values().partition(|round| round.len() * 2000 < text.len() / 10);
    alone.extend(few.iter().flatten().map(|it| &sites[it.0]));
    let original = load(text).unwrap();
    let unseen = |round: &Vec<(usize, String)>| {
        let (mut mutant, mut end) = (String::new(), 0);
        for (number, value) in round {
            mutant.extend([&text[end..sites[*number].value.start], value]);
            end = sites[*number].value.end;
        }
        let shown = load(&(mutant + &text[end..])).map(|mutant| shown(&original, &mutant)).unwrap_or_default();
        let is_seen = |number: &usize| {
            shown.get(number).is_some_and(|&it| it > Effect::None || sites[*number].attribute != UNKNOWN)
        };
        round.iter().filter(|it| !is_seen(&it.0)).map(|it| &sites[it.0]).collect::<Vec<_>>()
    };
    let unseen: Vec<_> = rounds.par_iter().flat_map_iter(unseen).collect();
    (counts[2], counts[5]) = (rounds.iter().map(Vec::len).sum::<usize>() - unseen.len(), rounds.len());
    alone.extend(unseen);

    let mut children = vec![Vec::new(); elements.len()];
    elements
        .iter()
        .enumerate()
        .filter_map(|(at, it)| Some((it.parent?, at)))
        .for_each(|(parent, at)| children[parent].push(at));
    let is_reported = |site: &Site, original: &Repository, [before, after]: [&str; 2]| {
        let mut verdicts = mutations(site, &text[site.value.clone()])
            .into_iter()
            .map(|new| verdict(original, &[before, &new, after].concat()));
        verdicts.any(|it| if site.attribute == UNKNOWN { it == Verdict::Changed } else { it != Verdict::Identical })
    };
    let is_left = |site: &&Site| {
        let [before, after] = surroundings(export, elements, &children, site);
        let original = load(&[&before, &text[site.value.clone()], &after].concat());
        !original.is_some_and(|original| is_reported(site, &original, [&before, &after]))
    };
    let left: Vec<&Site> = alone.par_iter().copied().filter(is_left).collect();
    (counts[3], counts[4]) = (alone.len() - left.len(), left.len());
    let misses = left
        .par_iter()
        .filter(|site| !is_reported(site, &original, [&text[..site.value.start], &text[site.value.end..]]));
    (counts, misses.map(|site| export.miss("not reported", site)).collect())
}

#[test]
#[ignore = "needs ../shared"]
fn every_attribute_of_the_corpus() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus");
    let exports: Vec<_> = files(&corpus).into_iter().filter_map(|path| Export::read(path, None)).collect();
    let parsed: Vec<_> = exports.par_iter().enumerate().map(|(index, export)| export.parse(index)).collect();
    // An object of a folder that an earlier export has, byte for byte, is left as it is.
    let mut seen = HashSet::new();
    let mut repeats = Vec::new();
    for (export, (elements, _)) in exports.iter().zip(&parsed) {
        let mut repeated = Vec::new();
        for element in elements {
            let in_folder = |parent: usize| elements[parent].tag == "FOLDER";
            repeated.push(element.parent.is_some_and(|parent| {
                repeated[parent] || in_folder(parent) && !seen.insert(&export.text[element.start..element.end])
            }));
        }
        repeats.push(repeated);
    }
    let (counts, misses): (Vec<_>, Vec<_>) = (0..exports.len())
        .into_par_iter()
        .with_max_len(1)
        .map(|at| try_export(&exports[at], &parsed[at], &repeats[at]))
        .unzip();
    let [noise, repeated, marked, near, whole, rounds] =
        std::array::from_fn(|at| counts.iter().map(|it| it[at]).sum::<usize>());
    let (total, misses) = (parsed.iter().map(|it| it.1.len()).sum::<usize>(), misses.concat());
    println!(
        "{} exports, {total} attributes: {noise} noise, {repeated} in repeated objects, {marked} by their markers in {rounds} \
         rounds, {near} alone in their surroundings, {whole} alone in the whole; {} misses",
        exports.len(),
        misses.len()
    );
    assert_eq!(noise + repeated + marked + near + whole, total);
    assert!(marked > 0 && misses.is_empty(), "{}", misses.join("\n"));
}
