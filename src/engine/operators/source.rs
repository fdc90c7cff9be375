//! A source instance, or the file of a Lookup.

use std::sync::Arc;

use petgraph::graph::NodeIndex;

use crate::connect::flat_file::{FileReader, SourceColumn};
use crate::connect::xml::{GeneratedKeys, XmlReader};
use crate::connect::{Reader, Supply};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::batch::Slot;
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::ledger::Role;
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::session::Run;
use crate::plan::{FileSource, GeneratedKey, Port, Source, Structure};
use crate::settings::Purpose;

struct ReadFile {
    run: Arc<Run>,
    instance: String,
    purpose: Purpose,
    source: FileSource,
    group: usize,
    /// For each view of an XML source.
    keys: Vec<Arc<GeneratedKeys>>,
    columns: Vec<SourceColumn>,
    slots: Vec<Slot>,
}

impl Builder<'_> {
    /// A step for each view of an XML source, and else one.
    pub fn source(&mut self, index: NodeIndex, source: &Source, built: &mut Built) -> Result<()> {
        let ports = &self.plan.graph[index].ports;
        let keys: Vec<_> = match source {
            Source::File(FileSource { structure: Structure::XmlSource { keys, .. }, .. }) => {
                keys.iter().map(|key| self.generated_keys(key)).collect()
            }
            _ => Vec::new(),
        };
        for group in 0..=ports.iter().map(|port| port.group).max().unwrap_or(0) {
            let own = || (0..ports.len()).filter(|&port| ports[port].group == group);
            let flagged =
                own().map(|port| (&ports[port], self.plan.links_from(index, port).next().is_some())).collect();
            let (stream, slots) = self.read_view(source, Role::Source, flagged, keys.clone())?;
            own().zip(slots).for_each(|(port, slot)| built.ports[port] = slot);
            built.streams.push(stream);
        }
        Ok(())
    }

    fn generated_keys(&mut self, key: &GeneratedKey) -> Arc<GeneratedKeys> {
        let counter = self.counter_from(key.first, self.plan.xml_key(key));
        Arc::new(GeneratedKeys::new(move || counter.draw(&mut counter.range.lock())))
    }

    pub fn qualifier(&mut self, index: NodeIndex, built: &mut Built) -> Result<()> {
        for group in self.fed_groups(index) {
            let stream = self.receive((index, group), built, None)?;
            // A view that nothing feeds has nothing after it.
            built.streams.resize(group + 1, stream);
        }
        Ok(())
    }

    /// The input groups that have links, in order.
    pub fn fed_groups(&self, index: NodeIndex) -> std::collections::BTreeSet<usize> {
        self.plan.links(index).iter().map(|(_, link)| self.plan.graph[index].ports[link.to_port].group).collect()
    }

    /// Reads one field for each port, all of one group. A bad value skips its row if the port is flagged.
    pub fn read(&mut self, source: &Source, role: Role, ports: Vec<(&Port, bool)>) -> Result<(Stream, Vec<Slot>)> {
        self.read_view(source, role, ports, Vec::new())
    }

    fn read_view(
        &mut self,
        source: &Source,
        role: Role,
        ports: Vec<(&Port, bool)>,
        keys: Vec<Arc<GeneratedKeys>>,
    ) -> Result<(Stream, Vec<Slot>)> {
        let Source::File(source) = source else {
            return Err(Diagnostic::new("unsupported-transformation", format!("{} cannot be read", self.instance)));
        };
        let slots: Vec<Slot> = ports.iter().map(|(port, _)| self.slot(&port.name)).collect();
        let column = |(&(port, checked), field): (&(&Port, bool), _)| SourceColumn {
            name: port.name.clone(),
            ty: port.ty.holds(self.plan.language.high_precision),
            precision: port.ty.precision as usize,
            scale: port.ty.scale,
            field,
            checked,
            wanted: true,
        };
        let group = ports.first().map_or(0, |(port, _)| port.group);
        let in_group = |field: usize| match &source.structure {
            Structure::XmlSource { views, .. } => views.columns[field].group == group,
            _ => true,
        };
        let fields =
            (0..source.fields.len()).filter(|&field| in_group(field)).map(|field| source.fields[field].clone());
        let read = ReadFile {
            group,
            keys,
            run: self.run.clone(),
            instance: self.instance.clone(),
            purpose: if role == Role::Lookup { Purpose::Lookup } else { Purpose::Source },
            columns: ports.iter().zip(fields).map(column).collect(),
            source: source.clone(),
            slots: slots.clone(),
        };
        Ok((self.add(Vec::new(), Some(role), read), slots))
    }
}

impl Operator for ReadFile {
    fn prune(&mut self, live: &mut Live) {
        let all = self.run.error_log.as_ref().is_some_and(|log| log.source_row_data);
        self.columns.iter_mut().zip(&self.slots).for_each(|(column, &slot)| column.wanted = all || live.has(slot));
    }

    fn drain(&self) -> Result<Drained<'_>> {
        let Self { run, source, .. } = self;
        // Only now, because an earlier pipeline may have written it.
        let supplies = Supply::all(source, self.purpose, &run.shell, &run.staging)
            .map_err(|problem| problem.of_instance(&self.instance))?;
        let (columns, staging) = (self.columns.clone(), run.staging.clone());
        let reader: Box<dyn Reader> = match &source.structure {
            Structure::XmlSource { views, empty_is_null, .. } => Box::new(XmlReader::new(
                (views, &self.keys, *empty_is_null),
                self.group,
                columns,
                supplies,
                &run.settings,
                staging,
            )),
            _ => Box::new(FileReader::new(&self.instance, supplies, columns, source, &run.settings, staging)?),
        };
        Ok(Drained::Rows(reader, self.slots.clone()))
    }
}
