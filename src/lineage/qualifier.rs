//! The columns that the SQL of a Source Qualifier or a Lookup reads.

use hashbrown::HashSet;

use super::Via::{Condition, Value};
use super::{Cell, Lineage};
use crate::plan::normal::Node;
use crate::repository::same_name;
use crate::sql::{self, ANY_COLUMN, ColumnName};

/// The names by which SQL may call a source's table.
fn table_names<'n>(source: &'n Node) -> impl Iterator<Item = &'n str> {
    let names = ["Source Table Name", "table"].map(|label| source.facts.text(label));
    names.into_iter().filter_map(|it| it.rsplit('.').next()).filter(|it| !it.is_empty())
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && !"_$#".contains(it)).filter(|word| !word.is_empty())
}

impl Lineage<'_> {
    /// Returns whether a query gives its ports their values, so that the links from its sources say nothing.
    pub(super) fn qualifier(&mut self, index: usize, linked: &HashSet<(usize, usize)>) -> bool {
        let (node, logic) = (&self.plan.nodes[index], Cell::Logic(index));
        // A query's results go by position to the ports that lead somewhere.
        let selected: Vec<_> = (0..node.ports.len()).filter(|&port| linked.contains(&(index, port))).collect();
        let query = node.facts.text("Sql Query");
        let sorted = node.facts.text("Number Of Sorted Ports").parse().unwrap_or(0);
        selected.iter().take(sorted).for_each(|&port| self.edge(Cell::Port(index, port), logic, Condition));
        let inputs: Vec<_> = node.inputs().into_iter().collect();
        let has_sql = ["Sql Query", "Source Filter", "User Defined Join"].iter().any(|it| node.facts.is_set(it));
        if !has_sql && inputs.len() < 2 {
            return false;
        }
        let sources: Vec<_> = inputs.iter().map(|&source| &self.plan.nodes[source]).collect();
        let columns = |source: &Node| source.ports.iter().map(|it| it.name.clone()).collect::<Vec<_>>();
        let defined: Vec<_> =
            sources.iter().flat_map(|it| table_names(it).map(|name| (name.to_owned(), columns(it)))).collect();
        if let Some(reads) = sql::reads(query, &defined) {
            for (position, &port) in selected.iter().enumerate() {
                for cell in
                    reads.result(position).iter().flat_map(|it| self.cells(index, &inputs, it)).collect::<Vec<_>>()
                {
                    self.edge(cell, Cell::Port(index, port), Value);
                }
            }
            for cell in
                reads.conditions.iter().flat_map(|column| self.cells(index, &inputs, column)).collect::<Vec<_>>()
            {
                self.edge(cell, logic, Condition);
            }
            return true;
        }
        // A fragment, or a query that cannot be followed: any column that it names may decide.
        let texts = if query.is_empty() {
            vec![node.facts.text("Source Filter"), node.facts.text("User Defined Join")]
        } else {
            vec![query]
        };
        let tables: Vec<_> = sources.iter().map(|it| sql::quoted(table_names(it).next().unwrap_or(&it.name))).collect();
        let whole = |text: &&str| sql::reads(&format!("SELECT 1 FROM {} WHERE {text}", tables.join(", ")), &defined);
        let fragments = texts.iter().filter(|text| query.is_empty() && !text.is_empty()).filter_map(whole);
        let unread =
            sql::named_tables(query).into_iter().filter(|it| !defined.iter().any(|own| same_name(&own.0, &it.0)));
        let unread = unread.map(|it| ColumnName { table: Some(it.0.to_uppercase()), name: ANY_COLUMN.into() });
        for column in fragments.flat_map(|it| it.conditions).chain(unread) {
            self.cells(index, &inputs, &column).into_iter().for_each(|cell| self.edge(cell, logic, Condition));
        }
        let named: HashSet<_> = texts.iter().flat_map(|text| words(text)).map(str::to_uppercase).collect();
        let joins_by_keys = inputs.len() > 1 && query.is_empty() && !node.facts.is_set("User Defined Join");
        for &source in &inputs {
            for (at, column) in self.plan.nodes[source].ports.iter().enumerate() {
                if named.contains(&column.name.to_uppercase()) || joins_by_keys && column.facts.is_set("key") {
                    self.edge(Cell::Port(source, at), logic, Condition);
                }
            }
        }
        false
    }

    /// A lookup port stands for the column of its name. Any other column behind it is one outside the mapping.
    pub(super) fn lookup(&mut self, index: usize) {
        let node = &self.plan.nodes[index];
        let table = node.facts.text("Lookup table name").rsplit('.').next().unwrap_or_default();
        let query = match (node.facts.text("Lookup Sql Override"), node.facts.text("Lookup Source Filter")) {
            ("", "") => return,
            ("", filter) => format!("SELECT * FROM {} WHERE {filter}", sql::quoted(table)),
            (query, _) => query.into(),
        };
        let Some(reads) = sql::reads(&query, &[]) else { return };
        let ports: Vec<_> = (0..node.ports.len()).filter(|&port| node.ports[port].is_lookup).collect();
        let is_own = |column: &ColumnName, port: usize| {
            (column.name == ANY_COLUMN || same_name(&column.name, &node.ports[port].name))
                && column.table.as_ref().is_some_and(|it| same_name(it, table))
        };
        for (position, &port) in ports.iter().enumerate() {
            let named = reads.results.iter().position(|it| same_name(&it.0, &node.ports[port].name));
            // Without aliases, results go by position to the ports that are used, which may be fewer.
            let results = reads.results.iter().enumerate().filter(|&(at, result)| match named {
                Some(named) => at == named,
                None if result.0 == ANY_COLUMN => true,
                None if ports.len() == reads.results.len() => at == position,
                None => ports.iter().all(|&port| !same_name(&node.ports[port].name, &result.0)),
            });
            for column in results.flat_map(|it| &it.1.1).filter(|column| !is_own(column, port)) {
                self.outside(index, column)
                    .into_iter()
                    .for_each(|cell| self.edge(cell, Cell::Port(index, port), Value));
            }
        }
        for column in reads.conditions.iter().filter(|column| !ports.iter().any(|&port| is_own(column, port))) {
            self.outside(index, column).into_iter().for_each(|cell| self.edge(cell, Cell::Logic(index), Condition));
        }
    }

    /// The columns of the qualifier's sources that a name may mean, or else a column outside the mapping.
    fn cells(&mut self, qualifier: usize, sources: &[usize], column: &ColumnName) -> Vec<Cell> {
        let nodes = &self.plan.nodes;
        let is_its_table = |&source: &usize| {
            let is_it =
                |table: &String| table.contains('$') || table_names(&nodes[source]).any(|it| same_name(it, table));
            column.table.as_ref().is_none_or(is_it)
        };
        let ports = |source: usize| {
            let ports = nodes[source].ports.iter().enumerate();
            let meant = ports.filter(|it| column.name == ANY_COLUMN || same_name(&it.1.name, &column.name));
            meant.map(move |it| Cell::Port(source, it.0))
        };
        let cells: Vec<_> = sources.iter().copied().filter(is_its_table).flat_map(ports).collect();
        if cells.is_empty() { self.outside(qualifier, column).into_iter().collect() } else { cells }
    }

    /// A column that no table of the query can have goes by the name of the query's instance.
    fn outside(&mut self, node: usize, column: &ColumnName) -> Option<Cell> {
        if column.name.starts_with('$') {
            return self.plan.cited(&self.plan.nodes[node], &column.name).map(Cell::Logic);
        }
        let name = (column.table.clone().unwrap_or_else(|| self.plan.nodes[node].name.clone()), column.name.clone());
        let index = self.outside.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.graph.add_node(Cell::Outside(self.outside.len()));
            self.outside.push(name);
            self.outside.len() - 1
        });
        Some(Cell::Outside(index))
    }
}
