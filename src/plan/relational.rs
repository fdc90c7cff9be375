//! What a session asks of a database. Parameters are pasted in, and SQL is in the export's dialect.

use super::{Lookup, Source, Target, Transformation, Writer};
use crate::diagnostic::{Diagnostic, Result};
use crate::sql::{Dialect, quoted};
use crate::value::PortType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// A variable such as `$Target` that the export gives no value is its own name.
    pub name: String,
    pub dialect: Dialect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableDefinition {
    pub schema: Option<String>,
    pub name: String,
    pub columns: Vec<TableColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableColumn {
    pub name: String,
    pub ty: PortType,
    /// A number that is not rounded to a scale, or a string that is not cut.
    pub unbounded: bool,
    pub nullable: bool,
    pub key: bool,
}

impl TableDefinition {
    /// Its name in SQL.
    pub fn spelled(&self) -> String {
        self.schema
            .iter()
            .map(|schema| schema.split('.').map(quoted).collect::<Vec<_>>().join(".") + ".")
            .collect::<String>()
            + &quoted(&self.name)
    }
}

/// Pre- and post-SQL, a statement each.
#[derive(Clone, Debug, Default)]
pub struct Scripts {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

/// What a Source Qualifier or a Lookup reads.
#[derive(Clone, Debug)]
pub struct Query {
    pub connection: Connection,
    /// One for each partition that has a query of its own.
    pub sql: Vec<String>,
    /// The ports that the result's columns fill, by position.
    pub ports: Vec<usize>,
    /// For a lookup override, whose aliases count first: every lookup port.
    pub named: Option<Vec<usize>>,
    /// As far as the export describes them.
    pub tables: Vec<TableDefinition>,
    /// Its SQL is generated, and nothing in it relates some of its tables.
    pub is_cross_product: bool,
    pub scripts: Scripts,
}

impl Query {
    /// For each of its ports, which of a result's columns fills it.
    pub fn positions<'n>(&self, columns: &[String], name: impl Fn(usize) -> &'n str) -> Result<Vec<usize>> {
        let Self { ports, named, .. } = self;
        let by_alias =
            |_| ports.iter().map(|&port| columns.iter().position(|it| it.eq_ignore_ascii_case(name(port)))).collect();
        let among_all = |every: &Vec<usize>| ports.iter().map(|port| every.iter().position(|it| it == port)).collect();
        let found: Option<Vec<usize>> = named.as_ref().and_then(by_alias);
        match found.or_else(|| named.as_ref().filter(|it| it.len() == columns.len()).and_then(among_all)) {
            Some(positions) => Ok(positions),
            None if columns.len() == ports.len() || columns.len() > ports.len() && named.is_none() => {
                Ok((0..ports.len()).collect())
            }
            None => {
                let linked: Vec<&str> = ports.iter().map(|&port| name(port)).collect();
                let message = format!("the query gives {} columns for the ports {}", columns.len(), linked.join(", "));
                Err(Diagnostic::new("query-columns", message))
            }
        }
    }
}

/// What becomes of a row flagged for update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateAs {
    Rejected,
    Update,
    Insert,
    UpdateElseInsert,
}

#[derive(Clone, Debug)]
pub struct TableTarget {
    pub connection: Connection,
    /// It has a column for each port.
    pub table: TableDefinition,
    /// The ports that have links, which are all that statements name.
    pub linked: Vec<usize>,
    pub insert: bool,
    pub update: UpdateAs,
    pub delete: bool,
    /// With `?1`, `?2` and so on for the ports that follow it.
    pub update_override: Option<(String, Vec<usize>)>,
    pub truncate: bool,
    pub reject_truncated: bool,
    /// Under constraint-based load ordering, a target is written after those of a lower depth.
    pub depth: usize,
    pub scripts: Scripts,
}

impl TableTarget {
    /// It only inserts, into every column.
    pub fn inserting(connection: &str, table: TableDefinition) -> Self {
        Self {
            connection: Connection { name: connection.into(), dialect: Dialect::Standard },
            linked: (0..table.columns.len()).collect(),
            table,
            insert: true,
            update: UpdateAs::Rejected,
            delete: false,
            update_override: None,
            truncate: false,
            reject_truncated: false,
            depth: 0,
            scripts: Scripts::default(),
        }
    }
}

/// One node's use of a database.
pub struct DatabaseUse<'p> {
    pub connection: &'p Connection,
    pub tables: &'p [TableDefinition],
    pub scripts: &'p Scripts,
    /// Its queries, or its update override.
    pub sql: &'p [String],
    /// It is a target, or a transformation that may write.
    pub is_target: bool,
}

impl DatabaseUse<'_> {
    pub fn statements(&self) -> impl Iterator<Item = &String> {
        self.scripts.before.iter().chain(self.sql).chain(&self.scripts.after)
    }

    pub fn writes(&self) -> bool {
        self.is_target || !self.scripts.before.is_empty() || !self.scripts.after.is_empty()
    }
}

impl Transformation {
    pub fn database(&self) -> Option<DatabaseUse<'_>> {
        match self {
            Self::Query(query) | Self::Lookup(Lookup { source: Source::Query(query), .. }) => {
                let Query { connection, tables, scripts, sql, .. } = query;
                Some(DatabaseUse { connection, tables, scripts, sql, is_target: false })
            }
            Self::Target(Target { writer: Writer::Table(target), .. }) => Some(DatabaseUse {
                connection: &target.connection,
                tables: std::slice::from_ref(&target.table),
                scripts: &target.scripts,
                sql: target.update_override.as_ref().map_or(&[], |(sql, _)| std::slice::from_ref(sql)),
                is_target: true,
            }),
            Self::Invocation(super::Invocation { connection, work, .. }) => {
                static NONE: Scripts = Scripts { before: Vec::new(), after: Vec::new() };
                let sql = if let super::Work::Statements(statements) = work { &statements[..] } else { &[] };
                Some(DatabaseUse {
                    connection,
                    tables: &[],
                    scripts: &NONE,
                    sql,
                    is_target: sql.is_empty() || !sql.iter().all(|it| crate::sql::is_query(it)),
                })
            }
            _ => None,
        }
    }
}
