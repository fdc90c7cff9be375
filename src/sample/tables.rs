//! Finds every table that some plans name, with its columns and their types.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::datasets::{Dataset, Datasets, Home, live};
use crate::plan::{Node, Plan, Query, Source, TableColumn, TableDefinition, Transformation};
use crate::repository::same_name;
use crate::sql::{self, Formula, Kind, Schema, Shape};
use crate::value::{PortType, Type};

const fn of_type(datatype: Type, precision: u32) -> PortType {
    PortType { datatype, precision, scale: 0 }
}

/// That of a column which only SQL names, until something tells more.
const UNKNOWN: PortType = of_type(Type::Null, 0);
const NUMBER: PortType = of_type(Type::Decimal, 10);
const TEXT: PortType = of_type(Type::String, 40);
const DATE: PortType = of_type(Type::Date, 29);

/// The tables of one connection.
pub(super) struct Tables<'d> {
    pub datasets: &'d mut Datasets,
    pub connection: &'d str,
    /// A column that could be in several tables is put in one.
    pub guesses: bool,
    /// Each table that was asked for, with the schema that it was named with.
    pub named: Vec<(usize, Option<String>)>,
}

impl Schema for Tables<'_> {
    fn table(&mut self, schema: Option<&str>, name: &str) -> usize {
        let schema = schema.map(str::to_lowercase).filter(|schema| schema != "dbo");
        let connection = self.datasets.directory(self.connection);
        let own = schema.clone().filter(|it| {
            !it.contains(['/', '\\']) && self.datasets.schemas.contains(&(connection.clone(), it.clone()))
        });
        let file = PathBuf::from(format!("Databases/{connection}/{}.db", own.as_deref().unwrap_or("main")));
        let all = &mut self.datasets.all;
        let is_it = |it: &Dataset| {
            matches!(&it.home, Home::Table { database, .. } if *database == file) && same_name(&it.name, name)
        };
        let table = all.iter().position(is_it).unwrap_or_else(|| {
            let home = Home::Table { database: file, is_complete: false };
            all.push(Dataset { name: name.into(), home, columns: Vec::new(), is_read: false, rows: Vec::new() });
            all.len() - 1
        });
        self.named.push((table, schema));
        table
    }

    fn columns(&self, table: usize) -> Vec<String> {
        self.datasets.all[table].columns.iter().map(|column| column.name.clone()).collect()
    }

    fn find(&self, table: usize, column: &str) -> Option<usize> {
        self.datasets.all[table].columns.iter().position(|it| same_name(&it.name, column))
    }

    fn is_complete(&self, table: usize) -> bool {
        matches!(self.datasets.all[table].home, Home::Table { is_complete: true, .. })
    }

    fn add(&mut self, table: usize, column: &str, certain: bool) -> Option<usize> {
        let columns = &mut self.datasets.all[table].columns;
        (certain || self.guesses).then(|| {
            columns.push(TableColumn { name: column.into(), ty: UNKNOWN, unbounded: true, nullable: true, key: false });
            columns.len() - 1
        })
    }
}

impl Tables<'_> {
    pub fn define(&mut self, definition: &TableDefinition, complete: bool) -> usize {
        let table = self.table(definition.schema.as_deref(), &definition.name);
        for column in &definition.columns {
            match self.find(table, &column.name) {
                None => self.datasets.all[table].columns.push(column.clone()),
                Some(known) => self.datasets.all[table].columns[known].nullable &= column.nullable,
            }
        }
        if let Home::Table { is_complete, .. } = &mut self.datasets.all[table].home {
            *is_complete |= complete;
        }
        table
    }
}

pub(super) fn query_of(node: &Node) -> Option<&Query> {
    match &node.transformation {
        Transformation::Query(query) => Some(query),
        Transformation::Lookup(lookup) if let Source::Query(query) = &lookup.source => Some(query),
        _ => None,
    }
}

/// Each port that a query fills, and what with.
pub(super) fn filled<'s>(node: &Node, query: &Query, shape: &'s Shape) -> Vec<(usize, &'s Formula)> {
    let named =
        |port: usize| Some((port, &shape.results.iter().find(|it| same_name(&it.0, &node.ports[port].name))?.1));
    match &query.named {
        Some(all) if query.ports.iter().all(|&port| named(port).is_some()) => {
            all.iter().copied().filter_map(named).collect()
        }
        Some(all) if all.len() == shape.results.len() => {
            all.iter().copied().zip(shape.results.iter().map(|it| &it.1)).collect()
        }
        _ => query.ports.iter().copied().zip(shape.results.iter().map(|it| &it.1)).collect(),
    }
}

impl Datasets {
    pub(super) fn on<'d>(&'d mut self, connection: &'d str) -> Tables<'d> {
        Tables { datasets: self, connection, guesses: true, named: Vec::new() }
    }

    pub(super) fn tables(&mut self, plans: &[&Plan]) {
        let nodes = plans.iter().flat_map(|plan| live(plan));
        let mut uses: Vec<_> = nodes.filter_map(|(_, node)| Some((node, node.transformation.database()?))).collect();
        // A source's definition has the table's own order of columns, and a lookup's may lack some.
        uses.sort_by_key(|(node, used)| (matches!(node.transformation, Transformation::Lookup(_)), used.is_target));

        let (mut scratch, mut schemas) = (Self::default(), BTreeMap::<_, BTreeSet<_>>::new());
        for (_, used) in &uses {
            let (name, mut tables) = (&used.connection.name, scratch.on(&used.connection.name));
            used.tables.iter().for_each(|table| _ = tables.table(table.schema.as_deref(), &table.name));
            used.statements().for_each(|text| drop(sql::shape(text, used.connection.dialect, &mut tables)));
            let directory = self.directory(name);
            for (table, schema) in tables.named {
                schemas.entry((directory.clone(), table)).or_default().extend(schema);
            }
            let connections = self.bindings.entry("connection").or_default();
            if !connections.keys().any(|known| known.eq_ignore_ascii_case(name)) {
                connections.insert(name.clone(), format!("sqlite:Databases/{directory}/main.db"));
            }
        }
        // A table that is named both with a schema and without must stay one table, so most schemas get no file.
        for ((connection, _), schemas) in schemas.into_iter().filter(|(_, schemas)| schemas.len() > 1) {
            self.schemas.extend(schemas.into_iter().map(|schema| (connection.clone(), schema)));
        }

        for (node, used) in &uses {
            let is_lookup = matches!(node.transformation, Transformation::Lookup(_));
            // The ports of a Lookup with an override are its results, and need not be columns.
            let selects_all = |text: &String| text.replace("(*)", "").contains('*');
            if query_of(node).is_none_or(|query| query.named.is_none() || query.sql.iter().any(selects_all)) {
                used.tables.iter().for_each(|table| _ = self.on(&used.connection.name).define(table, !is_lookup));
            }
        }
        for guesses in [false, true, true] {
            for (node, used) in &uses {
                for text in used.statements() {
                    let mut tables = Tables { guesses, ..self.on(&used.connection.name) };
                    let Some(shape) = sql::shape(text, used.connection.dialect, &mut tables) else { continue };
                    if let Some(query) = query_of(node).filter(|query| query.sql.contains(text)) {
                        filled(node, query, &shape)
                            .into_iter()
                            .for_each(|(port, it)| _ = self.infer(it, node.ports[port].ty));
                    }
                    let all = shape.results.iter().map(|it| &it.1).chain(&shape.conditions).chain(&shape.rest);
                    all.for_each(|formula| _ = self.infer(formula, UNKNOWN));
                }
            }
        }
        for dataset in &mut self.all {
            if dataset.columns.is_empty() {
                dataset.columns.push(TableColumn {
                    name: "ID".into(),
                    ty: NUMBER,
                    unbounded: true,
                    nullable: true,
                    key: false,
                });
            }
            dataset.columns.iter_mut().filter(|it| it.ty == UNKNOWN).for_each(|it| it.ty = NUMBER);
        }
    }

    /// Types the columns in a formula whose value should be `wanted`, and gives its own type.
    fn infer(&mut self, formula: &Formula, wanted: PortType) -> PortType {
        let (name, arguments) = match formula {
            Formula::Column(table, column) => {
                let ty = &mut self.all[*table].columns[*column].ty;
                *ty = if *ty == UNKNOWN { wanted } else { *ty };
                return *ty;
            }
            Formula::Text(_) => return TEXT,
            Formula::Number(_) => return NUMBER,
            Formula::Cast(inner, kind) => {
                let ty = if *kind == Kind::Date {
                    DATE
                } else if kind.is_number() {
                    NUMBER
                } else {
                    TEXT
                };
                self.infer(inner, ty);
                return ty;
            }
            Formula::Call(name, arguments) => (name.as_str(), arguments),
        };
        let (takes, gives) = match name {
            "=" | "<>" | "<" | "<=" | ">" | ">=" | "NVL" | "ISNULL" | "COALESCE" | "IFNULL" | "GREATEST" | "LEAST"
            | "MIN" | "MAX" | "TRUNC" | "ROUND" => {
                let known: Vec<_> =
                    arguments.iter().map(|it| self.infer(it, UNKNOWN)).filter(|ty| *ty != UNKNOWN).collect();
                let ty = known.first().copied().filter(|_| !["TRUNC", "ROUND"].contains(&name)).unwrap_or(wanted);
                let first = arguments.iter().map(|it| self.infer(it, ty)).collect::<Vec<_>>().first().copied();
                return first.unwrap_or(UNKNOWN);
            }
            "+" | "-" if arguments.iter().any(|it| self.infer(it, UNKNOWN).datatype == Type::Date) => (UNKNOWN, DATE),
            "+" | "-" | "SUM" | "AVG" => (wanted, wanted),
            "*" | "/" | "ABS" | "MOD" => (NUMBER, NUMBER),
            "||" | "LIKE" | "SUBSTR" | "TRIM" | "LTRIM" | "RTRIM" | "UPPER" | "LOWER" | "REPLACE" | "CONCAT"
            | "LPAD" | "RPAD" => (TEXT, TEXT),
            "LENGTH" | "LEN" | "INSTR" | "TO_NUMBER" => (TEXT, NUMBER),
            "TO_DATE" | "TO_TIMESTAMP" => (TEXT, DATE),
            "TO_CHAR" if arguments.len() > 1 => (DATE, TEXT),
            "ADD_MONTHS" | "LAST_DAY" | "DATEADD" | "DATE" => (DATE, DATE),
            "DATEDIFF" | "DATEPART" | "YEAR" | "MONTH" | "DAY" | "MONTHS_BETWEEN" => (DATE, NUMBER),
            "SYSDATE" | "SYSTIMESTAMP" | "GETDATE" | "CURRENT_DATE" | "CURRENT_TIMESTAMP" | "NOW" => (UNKNOWN, DATE),
            _ => (UNKNOWN, UNKNOWN),
        };
        for (number, argument) in arguments.iter().enumerate() {
            let is_result = name == "CASE" && (number % 2 == 1 || number + 1 == arguments.len());
            self.infer(argument, if is_result { wanted } else { takes });
        }
        gives
    }
}
