//! Parameter files, and which of their sections apply where.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{FILE_NAME, Parameters, SERVICE_CODE_PAGE, Service};
use crate::diagnostic::{Diagnostic, Result};

const LARGEST: u64 = 64 << 20;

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

fn is_name(name: &str) -> bool {
    name.contains('$') && !name.contains(['#', ' ', ';', '*', '/']) && !name.starts_with('-')
}

impl ParameterFile {
    pub fn read(path: &Path, service: &Service) -> Result<Self> {
        let mut bytes = Vec::new();
        let size = File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
        if size.map_err(|error| Diagnostic::io("read the parameter file", path, &error))? as u64 > LARGEST {
            let message = format!("the parameter file {} is larger than {} MiB", path.display(), LARGEST >> 20);
            return Err(Diagnostic::new("file-too-large", message));
        }
        Self::decode(&bytes, service, path)
    }

    pub(crate) fn decode(bytes: &[u8], service: &Service, path: &Path) -> Result<Self> {
        let (text, malformed) = service.code_page.lossy(bytes);
        // A comment may hold any bytes.
        let counts = |line: &str| {
            line.trim_start().starts_with('[') || line.split_once('=').is_some_and(|(name, _)| is_name(name.trim()))
        };
        let spoiled = |line: &str| (line.contains('\0') || malformed && line.contains('\u{FFFD}')) && counts(line);
        match text.replace("\r\n", "\n").split(['\n', '\r']).position(spoiled) {
            None => Self::parse(&text).for_service(service.name.as_deref(), path),
            Some(line) => {
                let what = format!("line {} of the parameter file {}", line + 1, path.display());
                Err(service.code_page.refuse(what).remedy(SERVICE_CODE_PAGE))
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
            } else if let Some(name) = line.trim().split([' ', '\t', ':']).next().filter(|it| it.starts_with("$$")) {
                file.ignored.push(format!("the line of {name} has no `=`, so it is ignored"));
            }
        }
        file
    }

    fn add(&mut self, name: &str, value: &str) {
        match self.sections.last_mut() {
            Some(_) if !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') => {
                self.ignored.push(format!("{name} does not start with `$`, so it is ignored"));
            }
            _ if !is_name(name) || value.is_empty() || value.eq_ignore_ascii_case("<null>") => {}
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
