//! Ports that no export declares: those of a target created at run time, and the occurrences of a COBOL field.

use std::path::Path;

use super::Port;
use super::outline::{Defined, Outline, Wire};
use crate::diagnostic::{Diagnostic, Result};
use crate::repository::{Class, Role, Table, TransformationKind as Kind, occurrence_name, same_name};
use crate::settings::{Columns, FileFormat, FileOptions, Settings};
use crate::value::{PortType, Type};

impl Outline<'_> {
    pub(super) fn reshape(&mut self, settings: &Settings, session: &str) {
        self.link_occurrences();
        for index in 0..self.parts.len() {
            let part = &self.parts[index];
            let (Defined::Table(table), Class::Target) = (part.definition, part.instance.class) else { continue };
            let mut format = table.flat_file.as_ref().and_then(|file| file.format.clone().ok()).unwrap_or_default();
            let mut options = FileOptions::default();
            settings.file_settings.all(session, &part.name).for_each(|it| it.apply(&mut format, &mut options));
            let names = match &options.columns {
                Columns::Declared => continue,
                Columns::Upstream => Ok(None),
                Columns::HeaderOf(file) => header(&settings.root.join(file), &format).map(Some),
            };
            match names {
                Ok(names) => self.take_upstream(index, table, names),
                Err(problem) => self.problems.push(problem),
            }
        }
    }

    /// Gives a VSAM Normalizer an input for each occurrence, as a pipeline Normalizer has.
    fn link_occurrences(&mut self) {
        for number in 0..self.wires.len() {
            let Wire { from: (source, first), to: (normalizer, port), xml } = self.wires[number];
            if self.parts[normalizer].kind() != Some(Kind::VsamNormalizer) {
                continue;
            }
            let (name, own) =
                (self.parts[source].ports[first].name.clone(), self.parts[normalizer].ports[port].clone());
            for occurrence in 1.. {
                if self.parts[source]
                    .ports
                    .get(first + occurrence)
                    .is_none_or(|it| it.name != occurrence_name(&name, occurrence))
                {
                    break;
                }
                let ports = &mut self.parts[normalizer].ports;
                ports.push(Port { name: occurrence_name(&own.name, occurrence), output: false, ..own.clone() });
                self.wires.push(Wire { from: (source, first + occurrence), to: (normalizer, ports.len() - 1), xml });
            }
        }
    }

    /// Replaces a target's columns with the ports that reach it, or with those of them that `names` picks.
    fn take_upstream(&mut self, target: usize, table: &Table, names: Option<Vec<String>>) {
        let (mut own, others): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.wires).into_iter().partition(|wire| wire.to.0 == target);
        self.wires = others;
        own.sort_by_key(|wire| wire.to.1);
        let Some(xml) = own.first().map(|wire| wire.xml) else { return };
        let mut offered: Vec<(usize, usize)> = Vec::new();
        for &Wire { from: (sender, linked), .. } in &own {
            let part = &self.parts[sender];
            let beside = |port: usize| match part.kind() {
                Some(Kind::Router) => part.ports[port].group == part.ports[linked].group,
                _ => port == linked || part.declared().get(port).is_none_or(|it| it.role != Role::CurrentValue),
            };
            let ports = (0..part.ports.len()).filter(|&port| part.ports[port].output && beside(port));
            offered.extend(ports.map(|port| (sender, port)).filter(|it| !offered.contains(it)).collect::<Vec<_>>());
        }
        // A Router numbers the copies of a port, which is no part of a field's name.
        let name_of = |&(sender, port): &(usize, usize)| match &self.parts[sender] {
            part if part.kind() == Some(Kind::Router) => part.declared()[port].reference.clone(),
            part => part.ports[port].name.clone(),
        };
        let mut columns: Vec<(String, Option<(usize, usize)>)> = match names {
            None => offered.iter().map(|from| (name_of(from), Some(*from))).collect(),
            Some(names) => {
                let linked = |name: &str| {
                    own.iter().find(|wire| same_name(&table.columns[wire.to.1].name, name)).map(|wire| wire.from)
                };
                let alike = |name: &str| offered.iter().find(|from| same_name(&name_of(from), name)).copied();
                names
                    .into_iter()
                    .map(|name| (linked(&name).or_else(|| alike(&name)), name))
                    .map(|(from, name)| (name, from))
                    .collect()
            }
        };
        if let Some(wire) = own.iter().find(|wire| table.columns[wire.to.1].is_file_name) {
            let name = &table.columns[wire.to.1].name;
            columns.retain(|(other, _)| !same_name(other, name));
            columns.push((name.clone(), Some(wire.from)));
        }
        let mut ports = Vec::new();
        for (name, from) in columns {
            let unlinked = PortType { datatype: Type::String, precision: 255, scale: 0 };
            let ty = from.map_or(unlinked, |(sender, port)| self.parts[sender].ports[port].ty);
            self.wires.extend(from.map(|from| Wire { from, to: (target, ports.len()), xml }));
            ports.push(Port { name, ty, input: true, output: false, group: 0, formula: None, default: None });
        }
        self.parts[target].set_ports(ports);
    }
}

/// The names in a UTF-8 file's first line.
fn header(path: &Path, format: &FileFormat) -> Result<Vec<String>> {
    let bad =
        |why: String| Diagnostic::new("bad-setting", format!("cannot take columns from {}: {why}", path.display()));
    let delimiter = format.delimiters.bytes().next().unwrap_or(b',');
    let file = std::fs::File::open(path).map_err(|error| bad(error.to_string()))?;
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text);
    let line = reader.headers().map_err(|error| bad(error.to_string()))?;
    let names = line
        .iter()
        .map(|name| name.trim_matches(|it| format.delimiters.contains(it)).trim().trim_start_matches('#').to_owned());
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    if names.is_empty() { Err(bad("its first line has no names".into())) } else { Ok(names) }
}
