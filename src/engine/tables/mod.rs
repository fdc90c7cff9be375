//! A session's databases: its connections, and what each target load order group does before and after its rows move.

mod buffer;
mod invoke;
mod steps;
mod tally;
mod uncached;
mod unit;

use std::sync::{Arc, Mutex};

use super::batch::Event;
use super::ledger::Ledger;
use super::program::Step;
use super::session::Run;
use crate::connect::database::{self, Binding, Cursor, Database, Wanted};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Plan, Scripts, TableDefinition};
use crate::sql::{self, Dialect};
pub use uncached::{is_stepwise, live_query};
use unit::Unit;

/// An open connection, which the instances that are bound alike share.
struct Connected {
    binding: Binding,
    database: Mutex<Database>,
}

/// One instance's pre- and post-SQL.
struct Script {
    instance: String,
    connected: Arc<Connected>,
    dialect: Dialect,
    scripts: Scripts,
}

/// One instance's query.
pub struct Fetch {
    instance: String,
    connected: Arc<Connected>,
    wanted: Wanted,
    uncached: bool,
    /// Its result, if that was read when its group began. A Lookup that no row reaches never meets the error.
    spooled: Mutex<Option<Result<Cursor>>>,
}

/// The database work of one target load order group.
#[derive(Default)]
struct Group {
    scripts: Vec<Script>,
    fetches: Vec<Arc<Fetch>>,
    units: Vec<Unit>,
    /// Each SQL transformation, with its queries if it only reads.
    invocations: Vec<(String, Arc<Connected>, Option<String>)>,
}

#[derive(Default)]
pub struct Tables {
    connections: Vec<Arc<Connected>>,
    /// The last is the one that is being built.
    groups: Vec<Arc<Mutex<Group>>>,
}

/// A batch in its last stage.
pub struct Settled<'s> {
    pub number: u64,
    pub driver: usize,
    /// The rows of the pass before this batch.
    pub position: u64,
    /// The first row of the batch that does not count.
    pub until: u32,
    pub events: &'s [Event],
    pub steps: &'s [Step],
}

/// A problem, and the instance that met it.
type Failure = (String, Diagnostic);

impl Tables {
    /// Opens every connection, so that one that is amiss is known before any table is touched.
    pub fn connect(plan: &Plan, run: &Run) -> Result<Self> {
        database::problems(plan, &run.settings, true).into_iter().next().map_or(Ok(()), Err)?;
        let used = plan
            .graph
            .node_weights()
            .filter(|node| node.live)
            .filter_map(|node| Some((node.transformation.database()?, node)));
        let mut uses = used
            .map(|(it, node)| Ok((Binding::of(&it.connection.name, &run.settings)?, it, node)))
            .collect::<Result<Vec<_>>>()?;
        // A target's definition says more of a table than a source's does, and that more than a Lookup's ports.
        uses.sort_by_key(|(_, it, node)| {
            (!it.is_target, matches!(node.transformation, crate::plan::Transformation::Lookup(_)))
        });
        uses.sort_by(|a, b| a.0.order(&b.0));
        let mut tables = Self::default();
        for (binding, _, node) in &uses {
            if tables.connections.iter().any(|it| it.binding.is_same(binding)) {
                continue;
            }
            let alike = || uses.iter().filter(|it| it.0.is_same(binding)).map(|it| &it.1);
            let mut definitions: Vec<TableDefinition> = Vec::new();
            for used in alike() {
                let start = definitions.len();
                definitions.extend_from_slice(used.tables);
                // Only a file that is written is held to its keys.
                let columns = definitions[start..].iter_mut().flat_map(|table| &mut table.columns);
                columns.filter(|_| !used.is_target).for_each(|column| (column.key, column.nullable) = (false, true));
            }
            let database =
                binding.open(alike().any(|it| it.writes()), definitions).map_err(|problem| problem.at(&node.place))?;
            tables.connections.push(Arc::new(Connected { binding: binding.clone(), database: Mutex::new(database) }));
        }
        Ok(tables)
    }

    pub fn settle(&self, settled: &Settled<'_>, ledger: &mut Ledger) -> std::result::Result<(), Failure> {
        self.groups.iter().try_for_each(|group| {
            group.lock().unwrap().units.iter_mut().try_for_each(|unit| unit.settle(settled, ledger))
        })
    }

    /// Ends what a failure left open, and closes the connections.
    pub fn close(&self, ledger: &mut Ledger) {
        for group in &self.groups {
            group.lock().unwrap().units.iter_mut().for_each(|unit| unit.abandon(ledger));
        }
        for connected in &self.connections {
            match connected.database.lock().unwrap().close() {
                Err(problem) if ledger.failure.is_none() => ledger.fail(&connected.binding.name, problem),
                Err(problem) => ledger.warnings.push(problem.message),
                Ok(()) => {}
            }
        }
    }
}

impl Script {
    fn run(&self, statements: &[String], run: &Run, ledger: &mut Ledger) -> std::result::Result<(), Failure> {
        for statement in statements {
            ledger.log.push(format!("{}: executing SQL [{statement}]", self.instance));
            match self.connected.database.lock().unwrap().execute(statement, self.dialect) {
                Err(problem) if run.continue_on_sql_error && problem.code == "database-error" => {
                    ledger.warnings.push(format!("{}: {}", self.instance, problem.message));
                }
                ran => ran.map_err(|problem| (self.instance.clone(), problem))?,
            }
        }
        Ok(())
    }
}

impl Group {
    fn begin(&mut self, run: &Run, ledger: &mut Ledger) -> std::result::Result<(), Failure> {
        let is_written = |fetch: &Fetch| {
            let mut tables = self.units.iter().flat_map(Unit::tables);
            tables.any(|table| fetch.wanted.query.sql.iter().any(|query| sql::mentions(query, &table.name)))
        };
        let written: Vec<bool> = self.fetches.iter().map(|fetch| is_written(fetch)).collect();
        if let Some((fetch, _)) = self.fetches.iter().zip(&written).find(|(fetch, written)| fetch.uncached && **written)
        {
            let message = "an uncached Lookup with an override is read once, but its own pipeline writes its table";
            let problem = Diagnostic::new("unsupported-uncached-lookup", message)
                .remedy("use a Lookup Source Filter in place of the override");
            return Err((fetch.instance.clone(), problem));
        }
        for (instance, connected, reads) in &self.invocations {
            let mut tables =
                self.units.iter().filter(|unit| Arc::ptr_eq(&unit.connected, connected)).flat_map(Unit::tables);
            if tables.any(|table| reads.as_ref().is_none_or(|queries| sql::mentions(queries, &table.name))) {
                let message =
                    "it needs a transaction apart from its pipeline's targets, and an embedded database has only one";
                return Err((instance.clone(), Diagnostic::new("unsupported-sql-transformation", message)));
            }
        }
        for fetch in self.fetches.iter().filter(|fetch| fetch.wanted.query.is_cross_product) {
            let cause = "no key, join or filter relates its sources, so each row of one meets every row of the other";
            ledger.warnings.push(format!("{}: {cause}", fetch.instance));
        }
        self.units.iter().try_for_each(|unit| unit.buffer.create(&unit.connected))?;
        self.scripts.iter().try_for_each(|script| script.run(&script.scripts.before, run, ledger))?;
        self.units.iter_mut().try_for_each(|unit| unit.begin(ledger))?;
        for (fetch, written) in self.fetches.iter().zip(written) {
            if written || fetch.connected.binding.is_embedded() {
                let spool = |file| fetch.wanted.clone().spool(&mut fetch.connected.database.lock().unwrap(), file);
                *fetch.spooled.lock().unwrap() = Some(run.staging.scratch().and_then(spool));
            }
        }
        Ok(())
    }

    fn end(&mut self, run: &Run, ledger: &mut Ledger) -> std::result::Result<(), Failure> {
        self.units.iter_mut().try_for_each(|unit| unit.flush(ledger))?;
        self.units.iter_mut().try_for_each(|unit| unit.finish(ledger))?;
        self.scripts.iter().try_for_each(|script| script.run(&script.scripts.after, run, ledger))
    }
}
