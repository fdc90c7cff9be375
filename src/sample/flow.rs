//! Adds a plan's ports, and the conditions on which rows get past each node, to a model.

mod joins;
mod ports;

use std::collections::{BTreeSet, HashMap};

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::datasets::{Datasets, Home, SCRIPT, live};
use super::model::{Id, Model, Term};
use super::queries::is_aggregate;
use super::tables::{filled, query_of};
use crate::expr::RowType;
use crate::plan::{Comparison, Invocation, JoinType, Lookup, MatchPolicy, Node, Operator, Plan, Structure, Work};
use crate::plan::{Transformation, Writer};
use crate::settings::Layout;
use crate::sql::{self, Formula, Schema};
use crate::value::{Type, Value};

/// One use of a node. An unconnected Lookup has one for each call, and every other node has number 0.
type Site = (NodeIndex, usize);

pub struct Flow<'f> {
    plan: &'f Plan,
    number: usize,
    model: &'f mut Model,
    datasets: &'f mut Datasets,
    ports: HashMap<(Site, usize), Id>,
    receipts: HashMap<(Site, usize), Id>,
    /// For the nodes that read a table or a file: the condition on which its row is read, and the ports that it fills.
    stored: HashMap<NodeIndex, (Id, HashMap<usize, Id>)>,
    /// The hands that those nodes read.
    hands: HashMap<NodeIndex, BTreeSet<usize>>,
    entering: HashMap<(NodeIndex, usize), Id>,
    leaving: HashMap<(NodeIndex, usize), Id>,
    matches: HashMap<Site, Id>,
    /// For each node, its numbers among the model's carried values, and their ports.
    carried: HashMap<NodeIndex, Vec<(usize, usize)>>,
    calls: usize,
}

impl<'f> Flow<'f> {
    /// `number` is the plan's place among those that `datasets` were made for.
    pub fn add(plan: &'f Plan, number: usize, model: &'f mut Model, datasets: &'f mut Datasets) {
        let (ports, receipts, stored, hands, entering, leaving, matches, carried) = Default::default();
        let mut flow = Self {
            plan,
            number,
            model,
            datasets,
            ports,
            receipts,
            stored,
            hands,
            entering,
            leaving,
            matches,
            carried,
            calls: 0,
        };
        live(plan).for_each(|(index, node)| flow.read(index, node));
        // Upstream first, which keeps the recursion shallow. A plan with a cycle cannot run.
        for index in petgraph::algo::toposort(&plan.graph, None).unwrap_or_default() {
            if plan.graph[index].live {
                flow.node(index, &plan.graph[index]);
            }
        }
    }

    fn held(&self, node: NodeIndex, port: usize) -> Type {
        self.plan.graph[node].ports[port].ty.holds(self.plan.language.high_precision)
    }

    fn read(&mut self, index: NodeIndex, node: &Node) {
        let (mut needs, mut ports) = (Vec::new(), HashMap::new());
        self.model.reader.clone_from(&node.name);
        if let Some(&number) = self.datasets.files.get(&(self.number, index)) {
            let dataset = &self.datasets.all[number];
            let Home::File { source, files } = &dataset.home else { return };
            for (at, column) in dataset.columns.iter().enumerate() {
                let (field, mut id) = (&source.fields[at], self.model.column(number, at, column.ty.datatype));
                let is_padded = source.format.layout == Layout::Fixed && !source.format.strip_trailing_blanks;
                match &source.structure {
                    _ if field.is_file_name => {
                        let name = files.first().map(|it| format!("/{}", it.0.display())).unwrap_or_default();
                        id = self.model.literal(Type::String, Value::String(&name));
                    }
                    Structure::XmlSource { views, .. } if views.columns[at].path.is_empty() => {
                        id = self.model.push(Type::Bigint, Term::Serial)
                    }
                    Structure::XmlSource { .. } => {}
                    _ if is_padded && column.ty.datatype == Type::String => {
                        id = self.model.apply(&format!("RPAD(A0, {})", field.width.min(4000)), &[id]).unwrap_or(id);
                    }
                    _ => {}
                }
                let port =
                    if let Transformation::Lookup(lookup) = &node.transformation { lookup.columns[at] } else { at };
                ports.insert(port, id);
                self.hands.entry(index).or_default().insert(self.model.hand(number));
            }
        }
        for (used, text) in
            node.transformation.database().iter().flat_map(|used| used.statements().map(move |it| (used, it)))
        {
            let mut tables = self.datasets.on(&used.connection.name);
            let Some(shape) = sql::shape(text, used.connection.dialect, &mut tables) else { continue };
            let (read, known) = (tables.named.into_iter().map(|it| it.0).collect::<Vec<_>>(), self.model.pairs.len());
            let conditions: Vec<_> =
                shape.conditions.iter().filter_map(|it| self.model.formula(it, self.datasets)).collect();
            for formula in &shape.rest {
                let id = self.model.formula(formula, self.datasets);
                self.model.branches.extend(id.filter(|_| matches!(formula, Formula::Call(name, _) if name == "AND")));
            }
            let Some(query) = query_of(node).filter(|query| query.sql.contains(text)) else { continue };
            for (port, formula) in filled(node, query, &shape) {
                ports.extend(self.model.formula(formula, self.datasets).map(|id| (port, id)));
            }
            let mut hands = BTreeSet::new();
            for table in read {
                self.datasets.all[table].is_read = true;
                hands.insert(self.model.hand(table));
                self.model.summed.extend(shape.results.iter().any(|it| is_aggregate(&it.1)).then_some(table));
            }
            let (found, pairs) = (self.model.all(conditions), self.model.pairs[known..].to_vec());
            let results: Vec<_> = ports.values().copied().collect();
            self.query_join(&hands, found, &pairs, &results, sql::mentions(text, "UNION"));
            self.hands.entry(index).or_default().extend(hands);
            needs.push(found);
        }
        let read = if needs.is_empty() { self.model.number(1) } else { self.model.any(needs) };
        self.stored.insert(index, (read, ports));
    }

    fn node(&mut self, index: NodeIndex, node: &'f Node) {
        let linked: BTreeSet<_> =
            self.plan.graph.edges_directed(index, Outgoing).map(|it| it.weight().from_port).collect();
        for (at, port) in node.ports.iter().enumerate() {
            if port.input || !port.output && port.formula.is_some() || linked.contains(&at) {
                self.port((index, 0), at);
            }
        }
        let entering = self.entering(index, 0);
        for (number, port) in self.carried.remove(&index).unwrap_or_default() {
            (self.model.carried[number].1, self.model.carried[number].2) = (entering, self.port((index, 0), port));
        }
        let mut keys =
            |ports: &mut dyn Iterator<Item = usize>| ports.map(|port| self.port((index, 0), port)).collect::<Vec<_>>();
        match &node.transformation {
            Transformation::Aggregator(it) => {
                let keys = keys(&mut it.group_by.iter().copied());
                self.model.orders.extend(it.sorted_input.then(|| keys.clone()));
                self.model.groups.push(keys);
            }
            Transformation::Rank(it) => {
                let keys = keys(&mut it.group_by.iter().copied());
                self.model.groups.push(keys);
            }
            Transformation::Joiner(it) if it.sorted_input => {
                let sides = [
                    keys(&mut it.condition.iter().map(|it| it.cached.0)),
                    keys(&mut it.condition.iter().map(|it| it.probe.0)),
                ];
                self.model.orders.extend(sides);
            }
            Transformation::Lookup(lookup) if !linked.is_empty() => _ = self.hit((index, 0), lookup, entering),
            Transformation::Invocation(invocation) => self.invocation(index, invocation),
            Transformation::Target(target) => {
                let named = keys(&mut (0..node.ports.len()).filter(|&port| target.fields[port].is_file_name));
                let ports =
                    node.ports.iter().map(|port| port.name.clone()).zip(keys(&mut (0..node.ports.len()))).collect();
                self.model.outputs.push((node.name.clone(), entering, ports));
                self.model.groups.push(named.clone());
                self.model.orders.push(named);
                let groups: BTreeSet<_> = node.ports.iter().map(|port| port.group).collect();
                let reached: Vec<_> = groups.into_iter().map(|group| self.entering(index, group)).collect();
                self.model.targets.extend(reached);
                self.updated(index, &target.writer);
            }
            _ => {}
        }
    }

    /// Gives a SQL transformation's queries rows to find, or a script to run.
    fn invocation(&mut self, index: NodeIndex, invocation: &Invocation) {
        let (node, entering) = (&self.plan.graph[index], self.entering(index, 0));
        if let Work::Script(port) = invocation.work {
            let name = self.port((index, 0), port);
            let check = self.model.apply(&format!("IIF(A0 = '{SCRIPT}', 1, ERROR('no such script'))"), &[name]);
            self.model.checks.extend(check.map(|check| (entering, check)));
            self.datasets.has_script = true;
        }
        let Work::Statements(statements) = &invocation.work else { return };
        self.model.bound = (0..node.ports.len()).map(|port| self.port((index, 0), port)).collect();
        self.model.reader.clone_from(&node.name);
        for text in statements {
            let mut tables = self.datasets.on(&invocation.connection.name);
            let Some(shape) = sql::shape(text, invocation.connection.dialect, &mut tables) else { continue };
            for (table, _) in tables.named {
                self.datasets.all[table].is_read |= !shape.conditions.is_empty() || !shape.results.is_empty();
                self.model.hand(table);
            }
            let conditions: Vec<_> =
                shape.conditions.iter().filter_map(|it| self.model.formula(it, self.datasets)).collect();
            let found = self.model.all(conditions);
            self.model.habits.push(found);
        }
        self.model.bound.clear();
    }

    /// Gives a table that is updated, or deleted from, rows that have the keys.
    fn updated(&mut self, index: NodeIndex, writer: &Writer) {
        let Writer::Table(target) = writer else { return };
        let flags_rows = || {
            live(self.plan).any(|(_, node)| matches!(&node.transformation,
            Transformation::UpdateStrategy { expression, .. } if expression.constant().is_none_or(|it| it.get().is_true())))
        };
        if self.plan.options.treat_source_rows_as.map_or_else(|| !flags_rows(), |it| it == RowType::Insert) {
            return;
        }
        let mut tables = self.datasets.on(&target.connection.name);
        let table = tables.define(&target.table, true);
        let keys = target.linked.iter().filter(|&&port| target.table.columns[port].key);
        let keys: Vec<_> =
            keys.filter_map(|&port| Some((port, tables.find(table, &target.table.columns[port].name)?))).collect();
        let mut equal = Vec::new();
        for (port, column) in keys {
            self.datasets.all[table].is_read = true;
            self.model.reader.clone_from(&self.plan.graph[index].name);
            let held = self.model.column(table, column, self.datasets.all[table].columns[column].ty.datatype);
            let sent = self.port((index, 0), port);
            self.model.pairs.push([held, sent]);
            equal.extend(self.model.compare(held, "=", sent));
        }
        let found = self.model.all(equal);
        self.model.habits.push(found);
    }

    /// True where a row arrives in one input group.
    fn entering(&mut self, index: NodeIndex, group: usize) -> Id {
        if let Some(&id) = self.entering.get(&(index, group)) {
            return id;
        }
        let graph = &self.plan.graph;
        let links =
            graph.edges_directed(index, Incoming).filter(|it| graph[index].ports[it.weight().to_port].group == group);
        let senders: BTreeSet<_> =
            links.map(|it| (it.source(), graph[it.source()].ports[it.weight().from_port].group)).collect();
        let senders: Vec<_> = senders.into_iter().map(|(sender, group)| self.leaving(sender, group)).collect();
        let id = self.model.all(senders);
        *self.entering.entry((index, group)).or_insert(id)
    }

    fn leaving(&mut self, index: NodeIndex, group: usize) -> Id {
        let node = &self.plan.graph[index];
        let key = (index, if matches!(node.transformation, Transformation::Router(_)) { group } else { 0 });
        if let Some(&id) = self.leaving.get(&key) {
            return id;
        }
        let entering = self.entering(index, 0);
        let condition = match &node.transformation {
            Transformation::Query(_) => self.stored.get(&index).map(|it| it.0),
            Transformation::Filter(condition) => Some(self.expression((index, 0), usize::MAX, condition)),
            Transformation::UpdateStrategy { expression, .. } => {
                let flag = self.expression((index, 0), usize::MAX, expression);
                self.model.apply("IIF(A0 = DD_REJECT, 0, 1)", &[flag])
            }
            Transformation::TransactionControl(expression) => {
                (self.expression((index, 0), usize::MAX, expression), None).1
            }
            Transformation::Router(router) => Some(match &router.groups[group].1 {
                Some(condition) => self.expression((index, 0), usize::MAX, condition),
                None => {
                    let others = (0..router.groups.len()).filter(|&other| router.groups[other].1.is_some());
                    let others: Vec<_> = others.map(|other| self.leaving(index, other)).collect();
                    let taken = self.model.any(others);
                    self.model.fails(taken)
                }
            }),
            _ => None,
        };
        let id = match &node.transformation {
            Transformation::Union(union) => {
                let groups: Vec<_> = (0..union.groups.len()).map(|group| self.entering(index, group)).collect();
                self.model.paths.extend(&groups);
                self.model.any(groups)
            }
            Transformation::Joiner(joiner) => {
                let master = self.entering(index, 1);
                let both = self.model.all([entering, master]);
                let matched = self.matched((index, 0), &joiner.condition, vec![both], both);
                match joiner.join_type {
                    JoinType::Normal => matched,
                    JoinType::MasterOuter => entering,
                    JoinType::DetailOuter => master,
                    JoinType::FullOuter => self.model.any([entering, master]),
                }
            }
            _ => condition.map_or(entering, |condition| {
                let ways = self.model.fork(entering, condition);
                self.model.paths.extend(ways);
                ways[0]
            }),
        };
        *self.leaving.entry(key).or_insert(id)
    }

    /// True where `needs` and the condition of a Joiner or a Lookup hold. `guard` is true where it is tried.
    fn matched(&mut self, site: Site, condition: &[Comparison], mut needs: Vec<Id>, guard: Id) -> Id {
        if let Some(&id) = self.matches.get(&site) {
            return id;
        }
        let mut pairs = Vec::new();
        for Comparison { cached, operator, probe } in condition {
            let symbol = match operator {
                Operator::Equal => "=",
                Operator::NotEqual => "<>",
                Operator::Less => "<",
                Operator::LessOrEqual => "<=",
                Operator::Greater => ">",
                Operator::GreaterOrEqual => ">=",
            };
            let [cached, probe] = [cached.0, probe.0].map(|port| self.received(site, port));
            pairs.extend((*operator == Operator::Equal).then_some([cached, probe]));
            needs.extend(self.model.compare(cached, symbol, probe));
        }
        let id = self.model.all(needs);
        let transformation = &self.plan.graph[site.0].transformation;
        if !matches!(transformation, Transformation::Lookup(it) if it.policy != MatchPolicy::All) {
            self.cache_join(site.0, id, &pairs);
        }
        self.model.pairs.extend(pairs);
        let ways = self.model.fork(guard, id);
        self.model.paths.extend(ways);
        self.model.habits.push(id);
        *self.matches.entry(site).or_insert(id)
    }

    fn hit(&mut self, site: Site, lookup: &Lookup, guard: Id) -> Id {
        if !self.matches.contains_key(&site) {
            let equal = lookup.condition.iter().filter(|it| it.operator == Operator::Equal);
            let keys: Vec<_> = equal.map(|it| self.received(site, it.cached.0)).collect();
            let columns = self.model.columns_behind(&keys);
            if let Some(&(dataset, _)) = columns.first() {
                let key = (dataset, columns.iter().filter(|it| it.0 == dataset).map(|it| it.1).collect());
                self.model.searched.extend(lookup.uncached.then(|| Clone::clone(&key)));
                let is_unique = lookup.policy == MatchPolicy::ReportError || lookup.dynamic.is_some();
                self.model.unique.extend(is_unique.then_some(key));
            }
            self.model.orders.extend(lookup.sorted_input.then_some(keys));
        }
        let read = self.stored.get(&site.0).map(|it| it.0);
        self.matched(site, &lookup.condition, read.into_iter().collect(), guard)
    }
}
