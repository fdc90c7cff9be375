//! Parameter files, and which of their sections apply where.

use std::collections::BTreeSet;
use std::path::Path;

use super::{FILE_NAME, Parameters};
use crate::diagnostic::{Diagnostic, Result};

#[derive(Clone, Debug, Default)]
pub struct ParameterFile {
    /// Each heading without its brackets, and its values.
    sections: Vec<(String, Parameters)>,
    /// Why each line that looks like a value is passed over.
    pub ignored: Vec<String>,
}

/// The workflow, worklet or session that asks for values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position<'a> {
    pub folder: &'a str,
    pub workflow: Option<&'a str>,
    /// Outermost first.
    pub worklets: &'a [String],
    pub session: Option<&'a str>,
}

impl Position<'_> {
    /// The headings that apply, widest first.
    pub fn headings(&self) -> Vec<String> {
        let mut headings = Vec::new();
        let mut path = self.workflow.map(|workflow| format!("{}.WF:{workflow}", self.folder));
        if let Some(path) = &mut path {
            headings.push(path.clone());
            for worklet in self.worklets {
                path.push_str(&format!(".WT:{worklet}"));
                headings.push(path.clone());
            }
        }
        if let Some(session) = self.session {
            headings.extend([session.to_owned(), format!("{}.{session}", self.folder)]);
            headings.extend(path.map(|path| format!("{path}.ST:{session}")));
        }
        headings
    }
}

impl ParameterFile {
    /// Reads UTF-8, or whatever a byte-order mark says.
    pub fn read(path: &Path, service: Option<&str>) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Diagnostic::io("read the parameter file", path, &error))?;
        Self::decode(&bytes, service, path)
    }

    pub(crate) fn decode(bytes: &[u8], service: Option<&str>, path: &Path) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        // A comment may hold any bytes.
        let spoiled = |line: &str| malformed && line.contains('\u{FFFD}') && line.trim_start().starts_with(['$', '[']);
        match text.lines().position(spoiled) {
            None => Self::parse(&text).for_service(service, path),
            Some(line) => {
                let message = format!("line {} of the parameter file {} is not UTF-8", line + 1, path.display());
                Err(Diagnostic::new("undecodable", message).remedy("save it as UTF-8"))
            }
        }
    }

    /// Drops the sections of other services and nodes.
    fn for_service(mut self, service: Option<&str>, path: &Path) -> Result<Self> {
        fn parts(name: &str) -> (String, Option<String>) {
            let name = name.to_lowercase();
            name.split_once(".nd:").map_or((name.clone(), None), |(name, node)| (name.into(), Some(node.into())))
        }
        let of = |heading: &str| heading.to_lowercase().strip_prefix("service:").map(parts);
        let had = self.headings().any(|heading| of(heading).is_some());
        if let Some((wanted, wanted_node)) = service.map(parts) {
            let fits = |(name, node): (String, Option<String>)| {
                name == wanted && (node.is_none() || wanted_node.is_none() || node == wanted_node)
            };
            self.sections.retain(|(heading, _)| of(heading).is_none_or(fits));
        }
        let (names, nodes): (BTreeSet<_>, BTreeSet<_>) = self.headings().filter_map(of).unzip();
        if names.len() > 1 || nodes.iter().flatten().count() > 1 {
            let message = format!("{} has sections for several services or nodes", path.display());
            let remedy =
                format!("say which with `name = \"SERVICE\"` or `\"SERVICE.ND:NODE\"` under [service] in {FILE_NAME}");
            return Err(Diagnostic::new("ambiguous-name", message).remedy(remedy));
        }
        let unmatched = service.filter(|_| had && names.is_empty());
        self.ignored.extend(unmatched.map(|name| format!("none of its service sections is for {name}")));
        Ok(self)
    }

    fn parse(text: &str) -> Self {
        let mut file = Self::default();
        for line in text.split(['\n', '\r']) {
            if let Some(rest) = line.trim().strip_prefix('[') {
                // A damaged heading still ends a section, or its values would reach the one above.
                let heading = rest.rsplit_once(']').map_or(rest, |(heading, _)| heading);
                file.sections.push((heading.trim().to_owned(), Parameters::default()));
            } else if let Some((name, value)) = line.split_once('=') {
                // A value keeps its blanks, unless the name has them too: `$$A = 1`.
                file.add(name.trim(), if name.ends_with([' ', '\t']) { value.trim() } else { value });
            }
        }
        file
    }

    fn add(&mut self, name: &str, value: &str) {
        let is_name = name.contains('$') && !name.contains(['#', ' ', ';', '*', '/']) && !name.starts_with('-');
        match self.sections.last_mut() {
            _ if !is_name || value.is_empty() || value.eq_ignore_ascii_case("<null>") => {}
            None => self
                .ignored
                .push(format!("{name} stands above the first heading, so it is ignored; put [Global] over it")),
            Some((heading, values)) if values.get(name).is_some() => {
                self.ignored.push(format!("{name} stands twice in [{heading}], and only the first counts"));
            }
            Some((_, values)) => values.set(name, value),
        }
    }

    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(|(heading, _)| heading.as_str())
    }

    /// The sections that apply, widest first. Of two with one heading, the first counts.
    pub fn applying(&self, position: &Position<'_>) -> Vec<&(String, Parameters)> {
        let section = |wanted: &str| self.sections.iter().find(|(heading, _)| heading.eq_ignore_ascii_case(wanted));
        let service = |node: bool| {
            let mut headings = self.sections.iter().map(|section| (section.0.to_lowercase(), section));
            headings
                .find(|(heading, _)| heading.starts_with("service:") && heading.contains(".nd:") == node)
                .map(|it| it.1)
        };
        let own = position.headings();
        [section("Global"), service(false), service(true)]
            .into_iter()
            .chain(own.iter().map(|it| section(it)))
            .flatten()
            .collect()
    }

    /// The narrowest section that defines a name wins.
    pub fn values(&self, position: &Position<'_>) -> Parameters {
        let mut values = Parameters::default();
        self.applying(position).into_iter().for_each(|(_, section)| values.overlay(section));
        values
    }
}
