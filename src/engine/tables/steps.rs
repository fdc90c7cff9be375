//! The steps that read and write tables.

use std::sync::{Arc, Mutex};

use petgraph::graph::NodeIndex;

use super::buffer::{Entry, Order};
use super::unit::{Arrival, Unit};
use super::{Connected, Fetch, Group, Script};
use crate::connect::database::{Action, Binding, Wanted, stored};
use crate::connect::{RejectFile, excess, record};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::batch::{Batch, Fate, Flow, NULL, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::ledger::{Ledger, Role};
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::session::Run;
use crate::expr::RowType;
use crate::plan::{Connection, Query, Scripts, TableTarget, Target, UpdateAs};
use crate::settings::Purpose;
use crate::sql::Dialect;
use crate::state::Existing;
use crate::value::Value;

/// Where a group begins or ends.
struct Edge {
    group: Arc<Mutex<Group>>,
    run: Arc<Run>,
    begins: bool,
}

struct ReadTable {
    fetch: Arc<Fetch>,
    slots: Vec<Slot>,
}

struct LoadTable {
    target: TableTarget,
    group: Arc<Mutex<Group>>,
    /// Its unit in the group, and its place in that.
    place: (usize, usize),
    columns: Vec<Slot>,
    row_type: Slot,
    default_row_type: i64,
    transaction: Slot,
}

impl Builder<'_> {
    pub fn begin_group(&mut self) {
        self.tables.groups.push(Arc::default());
        self.add(Vec::new(), None, Edge { group: self.open_group(), run: self.run.clone(), begins: true });
    }

    pub fn end_group(&mut self) {
        self.add(Vec::new(), None, Edge { group: self.open_group(), run: self.run.clone(), begins: false });
    }

    pub(super) fn open_group(&self) -> Arc<Mutex<Group>> {
        self.tables.groups.last().expect("a group has begun").clone()
    }

    /// Also gives the group the instance's pre- and post-SQL.
    pub(super) fn connected(
        &self,
        instance: &str,
        connection: &Connection,
        scripts: &Scripts,
    ) -> Result<Arc<Connected>> {
        let binding = Binding::of(&connection.name, &self.run.settings)?;
        let connected =
            self.tables.connections.iter().find(|it| it.binding.is_same(&binding)).expect("opened for each live node");
        let script = Script {
            instance: instance.into(),
            connected: connected.clone(),
            dialect: connection.dialect,
            scripts: scripts.clone(),
        };
        self.open_group().lock().unwrap().scripts.push(script);
        Ok(connected.clone())
    }

    /// Makes a query part of the present group.
    pub fn fetch(&self, index: NodeIndex, query: &Query, uncached: bool) -> Result<Arc<Fetch>> {
        let node = &self.plan.graph[index];
        let port = |port: &crate::plan::Port| {
            (port.name.clone(), port.ty.holds(self.plan.language.high_precision), port.ty.precision as usize)
        };
        let fetch = Arc::new(Fetch {
            instance: node.name.clone(),
            connected: self.connected(&node.name, &query.connection, &query.scripts)?,
            wanted: Wanted {
                query: query.clone(),
                ports: node.ports.iter().map(port).collect(),
                block_size: self.run.settings.block_size,
            },
            uncached,
            spooled: Mutex::default(),
        });
        self.open_group().lock().unwrap().fetches.push(fetch.clone());
        Ok(fetch)
    }

    /// Sets the slots of the ports that the query fills.
    pub fn read_table(&mut self, fetch: Arc<Fetch>, role: Role, ports: &mut [Slot]) -> Stream {
        let Wanted { query, ports: all, .. } = &fetch.wanted;
        query.ports.iter().for_each(|&port| ports[port] = self.slot(&all[port].0));
        let slots = query.ports.iter().map(|&port| ports[port]).collect();
        self.add(Vec::new(), Some(role), ReadTable { fetch, slots })
    }

    pub fn load_table(
        &mut self,
        index: NodeIndex,
        target: &Target,
        table: &TableTarget,
        built: &mut Built,
    ) -> Result<()> {
        let stream = self.receive((index, 0), built, None)?;
        let connected = self.connected(&self.instance, &table.connection, &table.scripts)?;
        let path = self.run.environment.paths.resolve(
            Purpose::Reject,
            &target.reject_file.directory,
            &target.reject_file.name,
        )?;
        let mut rejects =
            RejectFile::new(path, table.table.columns.iter().map(|column| column.ty).collect(), Existing::Append);
        rejects.marks_excess = true;
        let (transaction, boundaries) = stream.transaction.clone().unzip();

        let shared = self.open_group();
        let mut group = shared.lock().unwrap();
        let unit = group.units.iter().position(|unit| Arc::ptr_eq(&unit.connected, &connected)).unwrap_or_else(|| {
            group.units.push(Unit::new(connected, boundaries.clone(), &self.plan.options.commit, self.run.clone()));
            group.units.len() - 1
        });
        if group.units[unit].boundaries.as_ref().map(Arc::as_ptr) != boundaries.as_ref().map(Arc::as_ptr) {
            let message = format!(
                "{} shares a connection with a target that is not under the same Transaction Control",
                self.instance
            );
            return Err(Diagnostic::new("mixed-transactions", message));
        }
        let load = LoadTable {
            target: table.clone(),
            group: shared.clone(),
            place: (unit, group.units[unit].tables().count()),
            columns: built.ports.clone(),
            row_type: stream.row_type.unwrap_or(NULL),
            default_row_type: self.plan.options.treat_source_rows_as.unwrap_or_default() as i64,
            transaction: transaction.unwrap_or(NULL),
        };
        let step = self.add(vec![stream.step], Some(Role::Target), load).step;
        group.units[unit].buffer.add(&self.instance, step, table, rejects);
        Ok(())
    }
}

impl Operator for Edge {
    fn prune(&mut self, _: &mut Live) {}

    fn drain(&self) -> Result<Drained<'_>> {
        Ok(Drained::Work(Box::new(|ledger: &mut Ledger| {
            let mut group = self.group.lock().unwrap();
            if let Err((instance, problem)) =
                if self.begins { group.begin(&self.run, ledger) } else { group.end(&self.run, ledger) }
            {
                ledger.fail(&instance, problem);
            }
        })))
    }
}

impl Operator for ReadTable {
    fn prune(&mut self, _: &mut Live) {}

    fn drain(&self) -> Result<Drained<'_>> {
        let Fetch { connected, wanted, spooled, .. } = &*self.fetch;
        let cursor =
            spooled.lock().unwrap().take().unwrap_or_else(|| Ok(wanted.clone().stream(connected.binding.clone())))?;
        Ok(Drained::Rows(Box::new(cursor), self.slots.clone()))
    }
}

impl LoadTable {
    fn order(&self, row_type: i64) -> Order {
        let TableTarget { insert, update, delete, .. } = self.target;
        let refused = |cause: &str| Order::Refused(cause.into());
        match ([RowType::Insert, RowType::Update, RowType::Delete].get(row_type as usize), update) {
            (None, _) => Order::Flagged,
            (Some(RowType::Delete), _) if delete => Order::Apply(Action::Delete),
            (Some(RowType::Delete), _) => refused("flagged for delete, and Delete is off"),
            (Some(RowType::Update), UpdateAs::Update) => Order::Apply(Action::Update),
            (Some(RowType::Update), UpdateAs::UpdateElseInsert) => Order::Apply(Action::UpdateElseInsert),
            (Some(RowType::Update), UpdateAs::Rejected) => refused("flagged for update, and no update option is on"),
            _ if insert => Order::Apply(Action::Insert),
            _ => refused("to be inserted, and Insert is off"),
        }
    }
}

impl Operator for LoadTable {
    fn prune(&mut self, live: &mut Live) {
        live.add(self.columns.iter().copied().chain([self.row_type, self.transaction]));
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let columns = batch.get(self.columns.iter().copied());
        let number = |slot: Slot, row| {
            if let Value::Integer(number) = batch.columns[slot].at(row) { Some(*number) } else { None }
        };
        let (mut bytes, mut entries, mut flagged) = (Vec::new(), Vec::with_capacity(flow.rows.len()), Vec::new());
        let empty_is_null = self.target.connection.dialect == Dialect::Oracle;
        for &row in flow.rows {
            let (start, row_type) = (bytes.len(), number(self.row_type, row).unwrap_or(self.default_row_type));
            let mut order = self.order(row_type);
            for (values, column) in columns.iter().zip(&self.target.table.columns) {
                let value = stored(*values.at(row), column, empty_is_null);
                let checked = self.target.reject_truncated || !matches!(value, Value::String(_) | Value::Binary(_));
                if checked && matches!(order, Order::Apply(_)) && excess(&value, column.ty).is_some() {
                    order = Order::Refused(format!("the value is too large for column {}", column.name).into());
                }
                record::encode(&mut bytes, &value);
            }
            flagged.extend(matches!(order, Order::Flagged).then_some((row, Fate::Rejected("flagged DD_REJECT"))));
            let entry = Entry {
                target: self.place.1,
                row_type: row_type as u8,
                order,
                bytes: start..bytes.len(),
                source: (0, 0),
            };
            entries.push((flow.origin(row), number(self.transaction, row).unwrap_or(0), entry));
        }
        batch.drop_rows(flow, flagged);
        batch.defer(move |_| {
            self.group.lock().unwrap().units[self.place.0].arrivals.push(Arrival { bytes, entries });
            Ok(())
        });
        None
    }

    fn row(&self) -> Option<&[Slot]> {
        Some(&self.columns)
    }
}
