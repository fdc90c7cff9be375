//! Queries and relational targets.

use std::collections::BTreeMap;

use petgraph::graph::NodeIndex;

use super::{Built, Change, Input, Load, Lowering};
use crate::diagnostic::Result;
use crate::plan::{
    Connection, Node, Query, Scripts, TableColumn, TableDefinition, TableTarget, Target, UpdateAs, Writer,
};
use crate::sql::{Dialect, Kind};
use crate::translate::relational::{Body, Flow, Key};
use crate::translate::scalar::{Lowered, Size, Sql, size_of_type};
use crate::translate::{Platform, refuse};
use crate::value::{PortType, Type};

/// The rows of one target instance, which wait for those of the others on the same table.
pub struct Arrival<'p> {
    index: NodeIndex,
    target: &'p TableTarget,
    /// Its database, and its table in that.
    table: (usize, usize),
    flow: Flow,
    ports: Vec<Sql>,
    /// Each row type that it can get and carries out, and how.
    actions: Vec<(i64, &'static str)>,
}

impl<'l> Lowering<'l, '_> {
    pub(super) fn writes_any(&self, tables: &[TableDefinition]) -> bool {
        let written =
            self.plan.graph.node_weights().filter_map(|node| node.transformation.database()).filter(|it| it.is_target);
        written.flat_map(|it| it.tables).any(|own| tables.iter().any(|it| it.name.eq_ignore_ascii_case(&own.name)))
    }

    fn scripts(&mut self, connection: &Connection, scripts: &Scripts) -> Result<()> {
        let database = self.job.databases.of(connection)?;
        for (text, is_before) in
            scripts.before.iter().map(|it| (it, true)).chain(scripts.after.iter().map(|it| (it, false)))
        {
            if self.platform == Platform::Dbt && self.plan.options.continue_on_sql_error {
                return refuse("pre- or post-SQL whose errors the session passes over");
            }
            let statements = self.job.databases.rewrite(connection, text, &self.session.key)?.statements;
            let list = if is_before { &mut self.pipeline.before } else { &mut self.pipeline.after };
            list.extend(statements.into_iter().map(|it| (database, it)));
        }
        Ok(())
    }

    /// Sets the ports that the query fills.
    pub(super) fn read_table(&mut self, node: &Node, query: &Query, built: &mut Built) -> Result<Flow> {
        let [text] = &query.sql[..] else { return refuse("a query for each partition") };
        let database = self.job.databases.of(&query.connection)?;
        query
            .tables
            .iter()
            .filter(|_| query.named.is_none())
            .for_each(|table| _ = self.job.databases.all[database].note(table, false));
        self.scripts(&query.connection, &query.scripts)?;
        let mut rewritten = self.job.databases.rewrite(&query.connection, text, &self.session.key)?;
        let (mut text, name) = (rewritten.statements.concat(), |port: usize| node.ports[port].name.as_str());
        if rewritten.results.is_empty() {
            if query.named.is_some() {
                let names: Vec<_> =
                    query.ports.iter().map(|&port| crate::sql::quoted(&name(port).to_lowercase())).collect();
                text = format!("select {} from (\n{text}\n) given", names.join(", "));
            }
            rewritten.results = query.ports.iter().map(|&port| (name(port).into(), Kind::Unknown)).collect();
        }
        let positions = query.positions(&rewritten.results.iter().map(|it| it.0.clone()).collect::<Vec<_>>(), name)?;
        let step = self.program.steps.len();
        let column = |place: usize| {
            let name = positions.iter().position(|&it| it == place).map_or("unused", |at| name(query.ports[at]));
            self.program.column(name, &Sql::atom("", Type::String), step)
        };
        let (columns, raw): (_, Vec<Sql>) = (0..rewritten.results.len()).map(column).unzip();
        self.program.add(&self.instance, Body::Read(self.pipeline.inputs.len(), columns));
        let is_embedded = self.job.databases.all[database].binding.as_ref().is_some_and(|it| it.is_embedded());
        let loose = query.ports.iter().zip(&positions).filter(|&(&port, &place)| {
            let is_plain = matches!(rewritten.results[place].1, Kind::Text | Kind::Date);
            is_embedded && node.ports[port].ty.datatype == Type::String && !is_plain
        });
        self.pipeline.inputs.push(Input::Query(database, text, loose.map(|it| *it.1).collect()));
        let mut flow = Flow::new(step, &self.instance, Vec::new());
        let numbering =
            if self.platform == Platform::Spark { "monotonically_increasing_id()" } else { "row_number() over ()" };
        flow.order = vec![Key::of(self.program.define(
            &mut flow,
            "row_order",
            &Sql { never_null: true, ..Sql::atom(numbering, Type::Bigint) },
        ))];
        flow.origin.1 = 1;
        // A later session may count on the order that its ORDER BY gives.
        flow.is_sorted = query.sql[0].to_uppercase().contains("ORDER BY");
        for (&port, place) in query.ports.iter().zip(positions) {
            let value = self.table_value(&raw[place], rewritten.results[place].1, node.ports[port].ty)?;
            built.ports[port] = self.store(&mut flow, name(port), value)?;
        }
        if !self.instance.ends_with(" cache") {
            self.count(&mut flow, "SrcSuccessRows");
        }
        Ok(flow)
    }

    /// A result's column as a port holds it. Spark is given every column as text.
    fn table_value(&mut self, raw: &Sql, kind: Kind, port: PortType) -> Result<Lowered> {
        let (platform, ty) = (self.platform, port.holds(self.plan.language.high_precision));
        let text = if platform == Platform::Spark || kind == Kind::Text {
            raw.clone()
        } else {
            platform.sql(Type::String, "cast(#1 as text)", &[raw])
        };
        let template = match (ty, kind) {
            (Type::Binary | Type::Null, _) => return refuse("a Binary column"),
            (Type::String, Kind::Number) if platform == Platform::Dbt => "pc_to_char(cast(#1 as double precision))",
            (Type::String, _) => {
                return Ok(self
                    .job
                    .scalars
                    .cut(text, if port.precision == 0 { usize::MAX } else { port.precision as usize })
                    .into());
            }
            (Type::Date, Kind::Text) => "cast(nullif(#1, '') as timestamp)",
            (Type::Date, _) => "cast(#1 as timestamp)",
            (Type::Double, Kind::Number | Kind::Integer) => "cast(#1 as double precision)",
            (Type::Bigint, Kind::Integer) => "cast(#1 as bigint)",
            (Type::Integer, Kind::Integer) => {
                let value = platform.sql(ty, "pc_integer(cast(#1 as bigint))", &[raw]).sized(Size::whole(10));
                return Ok(Lowered {
                    fails: Some(platform.test("#1 is null and #2 is not null", &[&value, raw])),
                    ..value.into()
                });
            }
            _ => return self.read_number(&text, port),
        };
        let value = platform.sql(ty, template, &[raw]).sized(size_of_type(ty, Size::default()));
        Ok(if ty == Type::String { self.job.scalars.cut(value, port.precision as usize) } else { value }.into())
    }

    /// When a value is too large for its column.
    pub(super) fn excess(&self, value: &Sql, ty: PortType, strings_too: bool) -> Option<Sql> {
        let digits = ty.precision.saturating_sub(ty.scale);
        let fits = value.size.within(digits.saturating_sub(u32::from(value.size.scale != Some(0))));
        match value.ty {
            _ if ty.precision == 0 || value.is_null() => None,
            Type::String if strings_too && !value.size.within(ty.precision) => {
                Some(format!("length(#1) > {}", ty.precision))
            }
            Type::Double | Type::Decimal if ty.datatype == Type::Decimal && !fits => {
                Some(format!("abs(#1) >= 1e{digits}"))
            }
            _ => None,
        }
        .map(|template| self.platform.test(&template, &[value]))
    }

    pub(super) fn rounded(&self, value: &Sql, scale: u32) -> Sql {
        match value.ty {
            _ if value.is_null() || value.size.scale == Some(0) => value.clone(),
            Type::Double => self
                .platform
                .sql(Type::Double, &format!("pc_round(#1, {scale})"), &[value])
                .sized(Size { scale: None, ..value.size }),
            Type::Decimal => self.platform.rounded_decimal(value, scale),
            _ => value.clone(),
        }
    }

    /// A value as its column would keep it.
    fn column_value(&self, value: &Sql, column: &TableColumn, dialect: Dialect) -> Result<Sql> {
        let template = match (value.ty, column.ty.scale) {
            _ if value.is_null() => return Ok(value.clone()),
            (Type::String, _) if dialect == Dialect::Oracle => "nullif(#1, '')",
            (Type::Date, 0) => "pc_trunc_date(#1, 'second')",
            (Type::Date, 3) => "pc_trunc_date(#1, 'millisecond')",
            (Type::Date, ..6) => {
                return refuse(format!(
                    "the column {}, which keeps {} digits of a second,",
                    column.name, column.ty.scale
                ));
            }
            (_, scale) => return Ok(if column.unbounded { value.clone() } else { self.rounded(value, scale) }),
        };
        Ok(self.platform.sql(value.ty, template, &[value]).sized(value.size))
    }

    /// Keeps the rows of these row types.
    pub(super) fn keep_row_types(&mut self, flow: &mut Flow, kept: impl Fn(i64) -> bool) -> Vec<i64> {
        let session = self.plan.options.treat_source_rows_as.unwrap_or_default() as i64;
        let all = flow.row_type.clone().map_or(vec![session], |it| it.1);
        let own: Vec<i64> = (0..=3).filter(|&it| all.contains(&it) && kept(it)).collect();
        if !all.iter().all(|&it| kept(it)) {
            let list = own.iter().map(|&it| self.platform.test(&format!("#1 = {it}"), &[&self.row_type(flow)]));
            self.program.filter(flow, &Sql::connect("or", list.collect::<Vec<_>>()));
        }
        own
    }

    pub(super) fn target(&mut self, index: NodeIndex, target: &'l Target, built: &mut Built) -> Result<()> {
        let table = match &target.writer {
            Writer::File(file) => return self.write_file(index, target, file, built),
            Writer::Table(table) if table.update_override.is_none() => table,
            _ => return refuse("an update override"),
        };
        let (mut flow, commit) = (self.receive((index, 0), built)?, &self.plan.options.commit);
        if self.may_roll_back || !commit.on_end_of_file || commit.rollback_on_errors {
            return refuse("a load whose rows can be rolled back, as commit points decide,");
        }
        let database = self.job.databases.of(&table.connection)?;
        let place = self.job.databases.all[database].note(&table.table, true);
        self.scripts(&table.connection, &table.scripts)?;
        let action = |row_type: i64| match (row_type, table.update) {
            (2, _) => table.delete.then_some("delete"),
            (1, UpdateAs::UpdateElseInsert) if table.insert => Some("upsert"),
            (1, UpdateAs::Update | UpdateAs::UpdateElseInsert) => Some("update"),
            (0, _) | (1, UpdateAs::Insert) => table.insert.then_some("insert"),
            _ => None,
        };
        let mut actions: Vec<_> = self
            .keep_row_types(&mut flow, |it| action(it).is_some())
            .into_iter()
            .filter_map(|it| Some((it, action(it)?)))
            .collect();
        for (value, column) in built.ports.iter_mut().zip(&table.table.columns) {
            let stored = self.column_value(value, column, table.connection.dialect)?;
            *value = self.store(&mut flow, &column.name, stored.into())?;
            self.settle(
                &mut flow,
                Lowered { fails: self.excess(value, column.ty, table.reject_truncated), ..value.clone().into() },
            )?;
        }
        if !table.linked.iter().any(|&port| table.table.columns[port].key) && actions.iter().any(|it| it.1 != "insert")
        {
            let row_type = self.row_type(&flow);
            let needs_key = actions
                .extract_if(.., |it| it.1 != "insert")
                .map(|it| self.platform.test(&format!("#1 = {}", it.0), &[&row_type]));
            let needs_key = Sql::connect("or", needs_key.collect::<Vec<_>>());
            self.abort_where(
                &mut flow,
                &needs_key,
                "a row is to be updated or deleted, but no key of the target definition is linked",
            );
        }
        self.count(&mut flow, "TgtSuccessRows");
        self.arrivals.push(Arrival {
            index,
            target: table,
            table: (database, place),
            flow,
            ports: built.ports.clone(),
            actions,
        });
        Ok(())
    }

    /// The instance and the port that feed a target's port.
    pub(super) fn sender(&self, index: NodeIndex, port: usize) -> Option<String> {
        let (sender, link) = self.plan.links(index).into_iter().find(|(_, link)| link.to_port == port)?;
        Some(format!("{}.{}", self.plan.graph[sender].name, self.plan.graph[sender].ports[link.from_port].name))
    }

    pub(super) fn loads(&mut self) -> Result<()> {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        arrivals.sort_by_key(|it| it.target.depth);
        while let Some(&Arrival { table, index, .. }) = arrivals.first() {
            let together = arrivals.extract_if(.., |it| it.table == table).collect();
            self.within(&self.plan.graph[index], |this| this.load(together))?;
        }
        Ok(())
    }

    fn load(&mut self, arrivals: Vec<Arrival>) -> Result<()> {
        let (platform, (database, table), definition) =
            (self.platform, arrivals[0].table, arrivals[0].target.table.clone());
        let spelled = self.job.databases.spell(database, &definition)?;
        self.pipeline
            .truncates
            .extend(arrivals.iter().any(|it| it.target.truncate).then(|| (database, spelled.clone())));
        let linked = |it: &Arrival<'_>| {
            it.target.linked.iter().map(|&port| (port, it.target.table.columns[port].clone())).collect::<Vec<_>>()
        };
        let (mut columns, mut senders, mut changes, mut inputs) =
            (Vec::<TableColumn>::new(), BTreeMap::new(), Vec::<Change>::new(), Vec::new());
        for (index, (port, column)) in
            arrivals.iter().flat_map(|it| linked(it).into_iter().map(|column| (it.index, column)))
        {
            senders.extend(self.sender(index, port).map(|sender| (column.name.to_lowercase(), sender)));
            columns.extend(columns.iter().all(|it| !it.name.eq_ignore_ascii_case(&column.name)).then_some(column));
        }
        for arrival in &arrivals {
            let (own, mut labels) = (linked(arrival), Vec::new());
            let named =
                |only_keys: bool| own.iter().filter(|it| it.1.key || !only_keys).map(|it| it.1.name.clone()).collect();
            for &(row_type, action) in &arrival.actions {
                let mut change = Change { label: action.into(), action, columns: named(false), keys: named(true) };
                let is_like =
                    |it: &&Change| (it.action, &it.columns, &it.keys) == (action, &change.columns, &change.keys);
                let count = changes.iter().filter(|it| it.action == action).count();
                change.label = changes
                    .iter()
                    .find(is_like)
                    .map_or(if count == 0 { action.into() } else { format!("{action} {}", count + 1) }, |it| {
                        it.label.clone()
                    });
                labels.push((Sql::integer(row_type), platform.string(&change.label)));
                changes.extend((!changes.contains(&change)).then_some(change));
            }
            let label = match &labels[..] {
                [] => Sql::null(Type::String),
                [(_, only)] => only.clone(),
                _ => Sql::case(Some(&self.row_type(&arrival.flow)), &labels, &Sql::null(Type::String)),
            };
            let value = |column: &TableColumn| {
                own.iter()
                    .find(|it| it.1.name.eq_ignore_ascii_case(&column.name))
                    .map_or(Sql::null(Type::Null), |it| arrival.ports[it.0].clone())
            };
            inputs.push((arrival.flow.clone(), columns.iter().map(value).chain([label]).collect::<Vec<_>>()));
        }
        let lower =
            |keys: &[String]| keys.iter().map(|it| it.to_lowercase()).collect::<std::collections::BTreeSet<_>>();
        let by_key = changes.iter().find(|it| it.action != "insert");
        let keys = by_key.or(changes.first()).map(|it| lower(&it.keys)).unwrap_or_default();
        if changes.iter().any(|it| it.action != "insert" && lower(&it.keys) != keys) {
            return refuse(format!("a pipeline that changes {} by two different keys", definition.name));
        }
        let instances = arrivals.iter().map(|it| (self.plan.graph[it.index].name.clone(), it.flow.step)).collect();
        let mut names: Vec<String> = columns.iter().map(|it| it.name.clone()).chain(["pc_change".into()]).collect();
        let (mut flow, mut values) = if inputs.len() == 1 {
            inputs.remove(0)
        } else {
            self.together(&format!("{} changes", definition.name), &names, inputs)
        };
        if changes.len() < 2 {
            (_, _) = (names.pop(), values.pop());
        }
        let (order, is_ordered) = (flow.order.clone(), self.job.is_read_again(&definition.name));
        if !keys.is_empty() {
            let partition: Vec<Sql> = names
                .iter()
                .zip(&values)
                .filter(|it| keys.contains(&it.0.to_lowercase()) && !it.1.is_null())
                .map(|it| it.1.clone())
                .collect();
            let round = self.program.number(&mut flow, "pc_round", &partition, &order);
            // Of a key's inserts, only the first can count for more than the others.
            values.push(if by_key.is_some() { round } else { platform.sql(Type::Bigint, "least(#1, 2)", &[&round]) });
            names.push("pc_round".into());
        }
        if is_ordered {
            values.push(self.program.number(&mut flow, "pc_position", &[], &order));
            names.push("pc_position".into());
        }
        for (value, column) in values.iter_mut().zip(&columns) {
            value.ty = if value.is_null() { column.ty.holds(false) } else { value.ty };
            // Or else dbt would widen the table's own column.
            if platform == Platform::Dbt && value.ty == Type::String && (1..=10_000_000).contains(&column.ty.precision)
            {
                *value = platform.sql(Type::String, &format!("cast(#1 as varchar({}))", column.ty.precision), &[value]);
            }
        }
        let step = self.program.output(&mut flow, &names.into_iter().zip(values).collect::<Vec<_>>());
        let (has_rounds, is_strict) =
            (!keys.is_empty(), self.session.is_counted || self.plan.options.stop_on_errors > 0);
        self.pipeline.loads.push(Load {
            database,
            table,
            spelled,
            definition,
            step,
            instances,
            senders,
            changes,
            has_rounds,
            is_ordered,
            is_strict,
        });
        Ok(())
    }
}
