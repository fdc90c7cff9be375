//! The columns that the SQL of a Source Qualifier or a Lookup reads.

use hashbrown::HashSet;

use super::Via::{Condition, Value};
use super::{Cell, Lineage};
use crate::repository::same_name;
use crate::sql::{self, ColumnName};

/// Two tables, so that a fragment's bare names are not taken for those of a subquery's table.
const FRAGMENT: &str = "ONE, ANOTHER";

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
        if let Some(reads) = sql::reads(query).filter(|reads| !reads.results.is_empty()) {
            for (&port, columns) in selected.iter().zip(&reads.results) {
                for cell in columns.iter().flat_map(|column| self.cells(index, column)).collect::<Vec<_>>() {
                    self.edge(cell, Cell::Port(index, port), Value);
                }
            }
            for cell in reads.conditions.iter().flat_map(|column| self.cells(index, column)).collect::<Vec<_>>() {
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
        let whole = |text: &&str| {
            if query.is_empty() { format!("SELECT 1 FROM {FRAGMENT} WHERE {text}") } else { query.into() }
        };
        for reads in texts.iter().filter(|text| !text.is_empty()).filter_map(|text| sql::reads(&whole(text))) {
            for cell in reads.conditions.iter().flat_map(|column| self.cells(index, column)).collect::<Vec<_>>() {
                self.edge(cell, logic, Condition);
            }
        }
        let named: HashSet<_> = texts.iter().flat_map(|text| words(text)).map(str::to_uppercase).collect();
        let joins_by_keys = node.inputs().len() > 1 && query.is_empty() && !node.facts.is_set("User Defined Join");
        for source in node.inputs() {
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
        let Some(reads) = sql::reads(&query) else { return };
        let ports: Vec<_> = (0..node.ports.len()).filter(|&port| node.ports[port].is_lookup).collect();
        let is_own = |column: &ColumnName, port: usize| {
            same_name(&column.name, &node.ports[port].name)
                && column.table.as_ref().is_some_and(|it| same_name(it, table))
        };
        for (position, &port) in ports.iter().enumerate() {
            let named = reads.names.iter().position(|name| same_name(name, &node.ports[port].name));
            // Without aliases, results go by position to the ports that are used, which may be fewer.
            let results = reads.results.iter().enumerate().filter(|&(at, _)| match named {
                Some(named) => at == named,
                None if ports.len() == reads.results.len() => at == position,
                None => ports
                    .iter()
                    .all(|&port| !same_name(&node.ports[port].name, &reads.names[at.min(reads.names.len() - 1)])),
            });
            for column in results.flat_map(|it| it.1).filter(|column| !is_own(column, port)) {
                let cell = self.outside(index, column);
                self.edge(cell, Cell::Port(index, port), Value);
            }
        }
        for column in reads.conditions.iter().filter(|column| !ports.iter().any(|&port| is_own(column, port))) {
            let cell = self.outside(index, column);
            self.edge(cell, Cell::Logic(index), Condition);
        }
    }

    /// The columns of the qualifier's sources that a name may mean, or else a column outside the mapping.
    fn cells(&mut self, qualifier: usize, column: &ColumnName) -> Vec<Cell> {
        let nodes = &self.plan.nodes;
        let is_its_table = |&source: &usize| {
            let names = ["table", "Source Table Name"].map(|label| nodes[source].facts.text(label));
            column
                .table
                .as_ref()
                .is_none_or(|table| table.contains('$') || names.iter().any(|name| same_name(name, table)))
        };
        let sources = nodes[qualifier].inputs().into_iter().filter(is_its_table);
        let cells: Vec<_> =
            sources.filter_map(|source| Some(Cell::Port(source, nodes[source].port(&column.name)?))).collect();
        if cells.is_empty() { vec![self.outside(qualifier, column)] } else { cells }
    }

    /// A column whose table the query does not tell goes by the name of the query's instance.
    fn outside(&mut self, node: usize, column: &ColumnName) -> Cell {
        let name = (column.table.clone().unwrap_or_else(|| self.plan.nodes[node].name.clone()), column.name.clone());
        let index = self.outside.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.graph.add_node(Cell::Outside(self.outside.len()));
            self.outside.push(name);
            self.outside.len() - 1
        });
        Cell::Outside(index)
    }
}
