//! Warns of sections and names that match nothing, which is the commonest way to load the wrong data.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::repository::same_name;
use crate::settings::{ParameterFile, Parameters, Position};

/// What a job offers a parameter file, and what the files hold.
#[derive(Default)]
pub struct Names {
    headings: BTreeSet<String>,
    /// Each parameter and variable that the job declares or mentions.
    pub known: BTreeSet<String>,
    files: Vec<(PathBuf, ParameterFile)>,
    /// Each name that reaches the job, and where it stands.
    given: BTreeSet<(String, String)>,
}

pub fn nearest<'n>(wanted: &str, names: impl Iterator<Item = &'n String>) -> Option<&'n String> {
    let wanted = wanted.to_lowercase();
    names.max_by_key(|name| {
        (similar::TextDiff::from_chars(name.to_lowercase().as_str(), wanted.as_str()).ratio() * 1000.0) as u32
    })
}

fn hint(name: Option<&String>, open: &str, close: &str) -> String {
    name.map(|name| format!("; the nearest is {open}{name}{close}")).unwrap_or_default()
}

impl Names {
    pub fn add(&mut self, position: &Position<'_>, files: Vec<(PathBuf, ParameterFile)>) {
        self.headings.extend(position.headings());
        for (path, file) in files {
            for (heading, values) in file.applying(position) {
                self.add_given(&format!("[{heading}] of {}", path.display()), values);
            }
            if self.files.iter().all(|(known, _)| *known != path) {
                self.files.push((path, file));
            }
        }
    }

    pub fn add_given(&mut self, place: &str, values: &Parameters) {
        self.given.extend(values.iter().map(|(name, _)| (name.into(), place.into())));
    }

    /// `others` tells the headings of other workflows, which may share a file.
    pub fn warnings(&self, others: impl Fn(&str) -> bool) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, file) in &self.files {
            let mut seen: Vec<&str> = Vec::new();
            for heading in file.headings() {
                let wide = same_name(heading, "Global") || heading.to_lowercase().starts_with("service:");
                if seen.iter().any(|earlier| same_name(earlier, heading)) {
                    warnings.push(format!("{} has [{heading}] twice, and only the first counts", path.display()));
                } else if !wide && !self.headings.iter().any(|known| same_name(known, heading)) && !others(heading) {
                    let hint = hint(nearest(heading, self.headings.iter()), "[", "]");
                    warnings.push(format!("[{heading}] of {} matches nothing{hint}", path.display()));
                }
                seen.push(heading);
            }
            warnings.extend(file.ignored.iter().map(|line| format!("{}: {line}", path.display())));
        }
        warnings
    }

    /// Each name that matches nothing, with its warning.
    pub fn unknown(&self) -> Vec<(String, String)> {
        let is_known = |name: &str| self.known.iter().any(|known| same_name(known, name));
        // A name with one `$` may be the service's, so it counts only as a slip for one with two.
        let counts = |name: &str| name.contains("$$") || is_known(&format!("${name}"));
        let unknown = self.given.iter().filter(|(name, _)| counts(name) && !is_known(name));
        let warning = |(name, place): &(String, String)| {
            let hint = hint(nearest(name, self.known.iter()), "", "");
            (name.clone(), format!("{name}, in {place}, matches no parameter or variable{hint}"))
        };
        unknown.map(warning).collect()
    }
}
