//! A target instance: its transactions, its rejects and its sink.

use std::sync::{Arc, Mutex};

use petgraph::graph::NodeIndex;

use super::Boundaries;
use crate::connect::flat_file::{self, Kept, TargetColumn};
use crate::connect::xml::XmlWriter;
use crate::connect::{Address, Messenger, Prepared, RejectFile, Sink, excess};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::batch::{Batch, DROPPED, Fate, Flow, NULL, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::ledger::Role;
use crate::engine::order::Turnstile;
use crate::engine::program::{Drained, Live, Operator};
use crate::expr::{Column, RowType};
use crate::plan::{Field, FileTarget, Structure, Target, Writer};
use crate::settings::Purpose;
use crate::state::{Existing, Staging};
use crate::value::{PortType, Type, Value};

struct Load {
    sink: Box<dyn Sink>,
    columns: Vec<Slot>,
    row_type: Slot,
    /// The row type where that slot is NULL.
    default_row_type: i64,
    transaction: Option<(Slot, Arc<Boundaries>)>,
    commit_on_end_of_file: bool,
    staging: Arc<Staging>,
    /// `None` where a row error log takes its place.
    rejects: Option<Mutex<RejectFile>>,
    forward_rejected_rows: bool,
    /// The name and type of each column whose values must fit it.
    strict: Vec<(String, PortType)>,
    kept: Option<Mutex<Kept>>,
    /// The transaction of the last row written.
    open: Mutex<Option<i64>>,
}

/// Skips a row whose FileName is NULL, unless it opens a transaction and so stands for the session's file.
struct NeedName {
    name: Slot,
    transaction: Slot,
    last: Turnstile<Option<Option<i64>>>,
}

fn number(value: &Value<'_>) -> Option<i64> {
    if let Value::Integer(number) = value { Some(*number) } else { None }
}

impl Builder<'_> {
    pub fn target(&mut self, index: NodeIndex, target: &Target, built: &mut Built) -> Result<()> {
        if let Writer::Table(table) = &target.writer {
            return self.load_table(index, target, table, built);
        }
        let Writer::File(file) = &target.writer else {
            return Err(Diagnostic::new("unsupported-transformation", format!("{} cannot be written", self.instance)));
        };
        let ports = &self.plan.graph[index].ports;
        let column = |port: usize| TargetColumn {
            name: ports[port].name.clone(),
            ty: ports[port].ty,
            field: target.fields[port].clone(),
        };
        let (run, instance) = (self.run.clone(), self.instance.clone());
        if let Structure::XmlTarget(views, options) = &file.structure {
            let writer = XmlWriter::new(
                file,
                (views, options),
                (0..ports.len()).map(column).collect(),
                &run.shell,
                run.staging.clone(),
            )?;
            for group in self.fed_groups(index) {
                let stream = self.receive((index, group), built, None)?;
                let own: Vec<usize> = (0..ports.len()).filter(|&port| ports[port].group == group).collect();
                let (slots, layout): (_, Vec<_>) = own.iter().map(|&port| (built.ports[port], column(port))).unzip();
                self.load_file(target, file, (writer.group(group), None), &layout, slots, stream)?;
            }
            return Ok(());
        }

        let mut stream = self.receive((index, 0), built, None)?;
        // The ports that the file leaves out come last, where only the reject file shows them.
        let left_out = (0..ports.len()).filter(|port| !file.columns.contains(port));
        let unwritten = |port| TargetColumn { field: Field { is_file_name: true, ..Field::default() }, ..column(port) };
        let layout: Vec<_> = file.columns.iter().copied().map(column).chain(left_out.clone().map(unwritten)).collect();
        let order: Vec<usize> = file.columns.iter().copied().chain(left_out).collect();
        let mut slots: Vec<Slot> = order.iter().map(|&port| built.ports[port]).collect();
        let mut name = (0..order.len()).find(|&at| target.fields[order[at]].is_file_name && slots[at] != NULL);
        if let Some(expression) = &file.name_expression {
            let slot;
            (stream, slot) = self.condition("name-expression", expression, stream, built)?;
            name = Some(slots.len());
            slots.push(slot);
        }
        if let Some(name) = name {
            let transaction = stream.transaction.as_ref().map_or(NULL, |(slot, _)| *slot);
            stream = self.then(stream, NeedName { name: slots[name], transaction, last: Turnstile::default() });
        }
        let sink = match file.remote.as_ref().map(|remote| Address::of(remote, &run.settings)).transpose()? {
            Some(address) if address.url.scheme() == "mllp" => {
                Box::new(Messenger::new(&instance, address, file, &layout, &run.shell, &run.staging)?)
            }
            _ => flat_file::sink(&instance, file, &layout, name, &run.shell, &run.staging)?,
        };
        let keep = |directory: &std::path::PathBuf| {
            let ty = PortType { datatype: Type::String, precision: 0, scale: 0 };
            let named = TargetColumn { name: "FileName".into(), ty, field: Field::default() };
            let mut columns = layout.clone();
            name.into_iter().for_each(|at| drop(columns.splice(at..columns.len().min(at + 1), [named.clone()])));
            Kept::create(Kept::path(directory, &run.environment.owner, &instance), file, &columns)
        };
        let kept = run.settings.keep_rows.as_ref().map(keep).transpose()?;
        self.load_file(target, file, (sink, kept), &layout, slots, stream)
    }

    fn load_file(
        &mut self,
        target: &Target,
        file: &FileTarget,
        (sink, kept): (Box<dyn Sink>, Option<Kept>),
        layout: &[TargetColumn],
        columns: Vec<Slot>,
        stream: Stream,
    ) -> Result<()> {
        let path = self.run.environment.paths.resolve(
            Purpose::Reject,
            &target.reject_file.directory,
            &target.reject_file.name,
        )?;
        let existing = if file.append { Existing::Append } else { Existing::Shared };
        let mut rejects = RejectFile::new(path, layout.iter().map(|column| column.ty).collect(), existing);
        rejects.marks_excess = file.reject_truncated;
        let load = Load {
            sink,
            columns,
            row_type: stream.row_type.unwrap_or(NULL),
            default_row_type: self.plan.options.treat_source_rows_as.unwrap_or_default() as i64,
            transaction: stream.transaction.clone(),
            commit_on_end_of_file: self.plan.options.commit.on_end_of_file,
            staging: self.run.staging.clone(),
            rejects: self.run.error_log.is_none().then(|| Mutex::new(rejects)),
            forward_rejected_rows: file.forward_rejected_rows,
            strict: layout.iter().filter(|_| file.reject_truncated).map(|it| (it.name.clone(), it.ty)).collect(),
            kept: kept.map(Mutex::new),
            open: Mutex::default(),
        };
        self.add(vec![stream.step], Some(Role::Target), load);
        Ok(())
    }
}

impl Load {
    /// Ends the transaction of the rows last written, if it is not `next`.
    fn enter(&self, next: Option<i64>) -> Result<()> {
        let last = std::mem::replace(&mut *self.open.lock().unwrap(), next);
        let Some(((_, boundaries), last)) = self.transaction.as_ref().zip(last.filter(|_| last != next)) else {
            return Ok(());
        };
        match boundaries.committed(last).unwrap_or(self.commit_on_end_of_file) {
            true => self.sink.commit(),
            false => self.sink.rollback(),
        }
    }

    fn write(
        &self,
        flow: &Flow<'_>,
        prepared: &Prepared,
        columns: &[Column<'_>],
        transactions: Column<'_>,
        until: &mut u32,
    ) -> Result<()> {
        let rows = &prepared.rows[..prepared.rows.partition_point(|&row| flow.origin(row) < *until)];
        self.kept.iter().try_for_each(|kept| kept.lock().unwrap().write(rows, columns))?;
        let mut start = 0;
        for run in rows.chunk_by(|&a, &b| self.transaction.is_none() || transactions.at(a) == transactions.at(b)) {
            let entered = number(transactions.at(run[0])).map_or(Ok(()), |transaction| self.enter(Some(transaction)));
            let written = entered.and_then(|()| self.sink.write(prepared, start..start + run.len(), columns));
            written.inspect_err(|_| *until = flow.origin(run[0]))?;
            start += run.len();
        }
        Ok(())
    }
}

impl Operator for Load {
    fn prune(&mut self, live: &mut Live) {
        live.add(self.columns.iter().copied().chain([self.row_type]));
        live.add(self.transaction.iter().map(|(slot, _)| *slot));
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let (columns, row_types) = (batch.get(self.columns.iter().copied()), batch.columns[self.row_type]);
        let row_type = move |row| number(row_types.at(row)).unwrap_or(self.default_row_type);
        let flagged = move |row| row_type(row) == RowType::Reject as i64;
        let accepted = if self.row_type == NULL { flow } else { flow.keep(batch.arena(), |row| !flagged(row)) };
        let mut fates = Vec::new();
        let fits = |row: u32| {
            let mut cells = self.strict.iter().zip(&columns);
            let name = cells.find_map(|((name, ty), column)| excess(column.at(row), *ty).and(Some(name)));
            fates.extend(name.map(|name| (row, Fate::Skipped(format!("the value is too large for column {name}")))));
            name.is_none()
        };
        let fitting = if self.strict.is_empty() { accepted } else { accepted.keep(batch.arena(), fits) };
        let mut prepared = Prepared { partition: batch.partition, ..self.sink.prepare(fitting.rows, &columns) };
        fates.extend(prepared.rejected.drain(..).map(|(row, cause)| (row, Fate::Skipped(cause))));
        if accepted.rows.len() < flow.rows.len() {
            let cause = if self.forward_rejected_rows { "flagged DD_REJECT" } else { DROPPED };
            fates.extend(flow.rows.iter().filter(|&&row| flagged(row)).map(|&row| (row, Fate::Rejected(cause))));
        }
        fates.sort_by_key(|(row, _)| *row);
        let rejected = Flow { rows: batch.arena().alloc_slice_fill_iter(fates.iter().map(|(row, _)| *row)), ..flow };
        let written = batch.drop_rows(flow, fates);
        batch.loads.push((batch.step, written, rejected));

        let transactions = batch.columns[self.transaction.as_ref().map_or(NULL, |(slot, _)| *slot)];
        batch.defer(move |until| {
            self.write(&flow, &prepared, &columns, transactions, until)?;
            let Some(mut rejects) = self.rejects.as_ref().map(|it| it.lock().unwrap()) else { return Ok(()) };
            let mut rows = rejected.before(*until).iter().filter(|&&row| self.forward_rejected_rows || !flagged(row));
            rows.try_for_each(|&row| rejects.write(&self.staging, row_type(row), &columns, row))
        });
        None
    }

    fn row(&self) -> Option<&[Slot]> {
        Some(&self.columns)
    }

    fn drain(&self) -> Result<Drained<'_>> {
        self.enter(None)?;
        let mut written = self.sink.finish()?;
        if let Some(mut rejects) = self.rejects.as_ref().map(|it| it.lock().unwrap())
            && rejects.finish(&self.staging)?
        {
            written.files.push(rejects.path.clone());
        }
        Ok(Drained::Written(written))
    }
}

impl Operator for NeedName {
    fn prune(&mut self, live: &mut Live) {
        live.add([self.name, self.transaction]);
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let [names, transactions] = [self.name, self.transaction].map(|slot| batch.columns[slot]);
        let transaction = |row: &u32| Some(number(transactions.at(*row)));
        let before = std::mem::replace(&mut *batch.enter(&self.last), flow.rows.last().and_then(transaction));
        let previous = |place: usize| place.checked_sub(1).map_or(before, |place| transaction(&flow.rows[place]));
        let nameless = flow.rows.iter().enumerate().filter(|(_, row)| names.at(**row).is_null());
        let skipped = nameless.filter(|(place, row)| previous(*place) == transaction(row));
        let fates = skipped.map(|(_, &row)| (row, Fate::Skipped("FileName is NULL".into()))).collect();
        Some(batch.drop_rows(flow, fates))
    }
}
