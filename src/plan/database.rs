//! Binds qualifiers, lookups and targets to connections, and generates their SQL.

use std::sync::LazyLock;

use regex::Regex;

use super::bind::Site;
use super::outline::{Defined, unknown_port};
use super::{Connection, Query, Scripts, TableColumn, TableDefinition, TableTarget, UpdateAs};
use crate::diagnostic::{Diagnostic, Result};
use crate::repository::{Class, Properties, Property, Role, Store, Table, TransformationKind as Kind, same_name};
use crate::sql::{self, Dialect, quoted};
use crate::value::Type;

/// A name that may have a schema before it, and quotes or brackets around its parts.
fn definition(name: &str, owner: &str, columns: Vec<TableColumn>) -> TableDefinition {
    let (name, owner) = (name.replace(['"', '[', ']'], ""), owner.replace(['"', '[', ']'], ""));
    let (schema, name) = name.trim().rsplit_once('.').unwrap_or((owner.trim().trim_end_matches('.'), name.trim()));
    TableDefinition { schema: (!schema.is_empty()).then(|| schema.into()), name: name.into(), columns }
}

/// A fragment may end in a comment, so what follows it starts a new line.
fn clause(keyword: &str, parts: &[String], separator: &str) -> String {
    let parts: Vec<&str> =
        parts.iter().map(|part| part.trim().trim_end_matches(';')).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { String::new() } else { format!("\n{keyword} {}", parts.join(separator)) }
}

impl<'b> Site<'b> {
    fn pasted(self, properties: &Properties, property: Property) -> Result<String> {
        self.binder.values.paste_sql(self.binder.outline, self.part.body, properties.text(property).trim())
    }

    fn sql(self, property: Property) -> Result<String> {
        self.pasted(&self.part.properties, property)
    }

    fn scripts(self) -> Result<Scripts> {
        Ok(Scripts {
            before: sql::split(&self.sql(Property::PreSql)?),
            after: sql::split(&self.sql(Property::PostSql)?),
        })
    }

    fn table(self) -> Option<&'b Table> {
        match self.part.definition {
            Defined::Table(table) if self.store(table).0 == Store::Database => Some(table),
            _ => None,
        }
    }

    /// The tables that a qualifier reads.
    pub fn tables(self) -> Vec<(Site<'b>, &'b Table)> {
        let mut sources: Vec<usize> = self.sources().collect();
        for wire in self.binder.outline.wires.iter().filter(|wire| wire.to.0 == self.index) {
            sources.extend((!sources.contains(&wire.from.0)).then_some(wire.from.0));
        }
        sources
            .into_iter()
            .map(|index| self.binder.site(index))
            .filter_map(|site| Some((site, site.table()?)))
            .collect()
    }

    fn is_linked_onward(self, port: usize) -> bool {
        self.links().onward[port]
    }

    /// The connection that the session or the mapping names, which may be a variable, and its dialect.
    fn named_connection(self) -> (String, Option<Dialect>) {
        let table = self.table().or_else(|| self.tables().first().map(|it| it.1));
        let given = self.part.session.and_then(|session| session.connections.first());
        let unset = match table {
            Some(_) if self.part.instance.class == Class::Target => "$Target",
            Some(table) if self.binder.call.session.is_none() && !table.database.is_empty() => &table.database,
            Some(_) => "$Source",
            None => self.part.properties.word(Property::ConnectionInformation),
        };
        let name = given.map(|it| it.name.trim()).filter(|name| !name.is_empty()).unwrap_or(unset);
        (
            name.into(),
            given.and_then(|it| Dialect::named(&it.subtype)).or_else(|| Dialect::named(&table?.database_type)),
        )
    }

    pub fn connection(self) -> Connection {
        let (mut name, mut dialect) = self.named_connection();
        let is_source = |site: &Site| site.part.kind() == Some(Kind::SourceQualifier) && !site.tables().is_empty();
        let is_target = |site: &Site| site.part.instance.class == Class::Target && site.table().is_some();
        let is_source: &dyn Fn(&Site) -> bool = &is_source;
        let sides =
            [("$Source", Property::SourceConnection, is_source), ("$Target", Property::TargetConnection, &is_target)];
        if let Some((variable, property, on_side)) = sides.into_iter().find(|side| same_name(side.0, &name)) {
            // With no value, it is the one connection on that side.
            let used: Vec<_> = self.binder.sites().filter(on_side).map(Site::named_connection).collect();
            let only = used.first().filter(|first| used.iter().all(|it| same_name(&it.0, &first.0)));
            let value = self.binder.call.settings.properties.changed(property).map(|it| &it.value);
            name = value.or(only.map(|it| &it.0)).map_or(variable, |it| it).into();
            dialect = dialect.or(used.first().and_then(|it| it.1));
        }
        let expanded = self.expand(name.trim().trim_start_matches("Relational:"));
        let elsewhere = || {
            self.binder
                .sites()
                .filter(|site| is_source(site) || is_target(site))
                .find_map(|site| site.named_connection().1)
        };
        Connection {
            name: expanded.trim().trim_start_matches("Relational:").into(),
            dialect: dialect.or_else(elsewhere).unwrap_or(Dialect::Oracle),
        }
    }

    fn table_definition(self, table: &Table) -> Result<TableDefinition> {
        let (name, owner) = match self.part.instance.class {
            Class::Source => (Property::SourceTableName, Property::OwnerName),
            _ => (Property::TargetTableName, Property::TableNamePrefix),
        };
        let column = |column: &crate::repository::Column| TableColumn {
            name: column.name.clone(),
            ty: column.ty,
            unbounded: column.ty.precision == 0 || column.ty.datatype == Type::Double,
            nullable: column.nullable,
            key: column.primary_key,
        };
        let name = Some(self.sql(name)?).filter(|name| !name.is_empty()).unwrap_or_else(|| table.header.name.clone());
        Ok(definition(&name, &self.sql(owner)?, table.columns.iter().map(column).collect()))
    }

    pub fn qualifier_query(self) -> Result<Query> {
        let sources = self.tables();
        let tables: Vec<_> = sources.iter().map(|(site, table)| site.table_definition(table)).collect::<Result<_>>()?;
        let ports: Vec<usize> = (0..self.part.ports.len()).filter(|&port| self.is_linked_onward(port)).collect();
        let all = &self.part.properties.0;
        let mut partitions: Vec<_> = all.iter().filter_map(|setting| setting.partition.as_ref()).map(Some).collect();
        partitions.extend(partitions.is_empty().then_some(None));
        partitions.sort_by_key(|name| (name.map(String::len), *name));
        let (mut sql, mut is_cross_product) = (Vec::new(), false);
        for partition in partitions {
            let own = Properties(
                all.iter().filter(|it| it.partition.is_none() || it.partition.as_ref() == partition).cloned().collect(),
            );
            let query = match sql::split(&self.pasted(&own, Property::SqlQuery)?) {
                given if given.is_empty() => {
                    let (query, unrelated) = self.generated(&own, &sources, &tables, &ports)?;
                    is_cross_product |= unrelated;
                    query
                }
                given => sql::unbrace(&given.join("\n;")),
            };
            sql.extend((!sql.contains(&query)).then_some(query));
        }
        Ok(Query {
            connection: self.connection(),
            sql,
            ports,
            named: None,
            tables,
            is_cross_product,
            scripts: self.scripts()?,
        })
    }

    /// The query, and whether it leaves a table unrelated to the others.
    fn generated(
        self,
        properties: &Properties,
        sources: &[(Site, &Table)],
        tables: &[TableDefinition],
        ports: &[usize],
    ) -> Result<(String, bool)> {
        let column = |source: usize, name: &str| format!("{}.{}", quoted(&tables[source].name), quoted(name));
        let selected = |&port: &usize| {
            let sender = self.links().senders[port];
            let found =
                sender.and_then(|(part, field)| Some((sources.iter().position(|it| it.0.index == part)?, field)));
            found.map(|(source, field)| column(source, &tables[source].columns[field].name)).ok_or_else(|| {
                Diagnostic::new(
                    "unconnected",
                    format!("no column is linked to {}, and there is no Sql Query", self.part.ports[port].name),
                )
            })
        };
        let columns: Vec<String> = ports.iter().map(selected).collect::<Result<_>>()?;
        let mut join = self.pasted(properties, Property::UserDefinedJoin)?;
        let mut from: Vec<String> = tables.iter().map(TableDefinition::spelled).collect();
        if let Some((braced, rest)) = sql::take_braces(&join) {
            from.retain(|table| !sql::mentions(&braced, table));
            from.insert(0, braced + "\n");
            join = rest;
        } else if join.is_empty() {
            let mut keys = Vec::new();
            for (child, own) in
                sources.iter().enumerate().flat_map(|(at, it)| it.1.columns.iter().map(move |own| (at, own)))
            {
                let Some((table, key)) = &own.references else { continue };
                let parent =
                    sources.iter().position(|it| same_name(&it.1.header.name, table)).filter(|&parent| parent != child);
                keys.extend(parent.map(|parent| format!("{} = {}", column(parent, key), column(child, &own.name))));
            }
            join = keys.join(" AND ");
        }
        let sorted = columns.len().min(self.number(Property::SortedPorts)?);
        let conditions = [join, self.pasted(properties, Property::SourceFilter)?];
        // A join that the user wrote may name its columns without their tables.
        let unrelated = tables.len() > 1
            && properties.text(Property::UserDefinedJoin).trim().is_empty()
            && tables.iter().any(|table| !conditions.iter().any(|it| sql::mentions(it, &table.name)));
        let query = format!(
            "SELECT {}{} FROM {}{}{}",
            if self.flag(Property::SelectDistinct)? { "DISTINCT " } else { "" },
            if columns.is_empty() { "1".into() } else { columns.join(", ") },
            from.join(", "),
            clause("WHERE", &conditions, "\nAND "),
            clause("ORDER BY", &columns[..sorted], ", "),
        );
        Ok((query, unrelated))
    }

    /// `columns` are the lookup ports, and `compared` those that the condition or a dynamic cache needs.
    pub fn lookup_query(self, columns: &[usize], compared: impl Fn(usize) -> bool) -> Result<Query> {
        let used = |&port: &usize| {
            compared(port) || self.is_linked_onward(port) || self.part.declared()[port].role == Role::LookupReturn
        };
        let ports: Vec<usize> = columns.iter().copied().filter(used).collect();
        let column = |&port: &usize| {
            let port = &self.part.ports[port];
            TableColumn { name: port.name.clone(), ty: port.ty, unbounded: true, nullable: true, key: false }
        };
        let table = definition(&self.sql(Property::LookupTableName)?, "", columns.iter().map(column).collect());
        let given = sql::split(&self.sql(Property::LookupOverride)?).join("\n;");
        let named = (!given.is_empty()).then(|| columns.to_vec());
        let sql = if named.is_some() {
            sql::unbrace(&given)
        } else {
            let names: Vec<_> = ports.iter().map(|&port| quoted(&self.part.ports[port].name)).collect();
            format!(
                "SELECT {} FROM {}{}",
                names.join(", "),
                table.spelled(),
                clause("WHERE", &[self.sql(Property::LookupFilter)?], "")
            )
        };
        let tables = if table.name.is_empty() { Vec::new() } else { vec![table] };
        if tables.is_empty() && named.is_none() {
            return Err(self.part.properties.invalid(Property::LookupTableName, "a table's name"));
        }
        Ok(Query {
            connection: self.connection(),
            sql: vec![sql],
            ports,
            named,
            tables,
            is_cross_product: false,
            scripts: Scripts::default(),
        })
    }

    pub fn table_target(self, table: &'b Table) -> Result<TableTarget> {
        static PORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i):TU\.([\w$#]+)").expect("a valid pattern"));
        let mut bound = Vec::new();
        let given =
            sql::replace_in_code(&sql::split(&self.sql(Property::UpdateOverride)?).join("\n;"), &PORT, |found| {
                bound.push(self.part.port(&found[1], |_, _| true).ok_or_else(|| unknown_port(&found[0])));
                format!("?{}", bound.len())
            });
        let bound = bound.into_iter().collect::<Result<_>>()?;
        let insert = self.flag(Property::Insert)?;
        let update = match [Property::UpdateElseInsert, Property::UpdateAsInsert, Property::UpdateAsUpdate]
            .map(|it| self.flag(it))
        {
            [Err(problem), ..] | [_, Err(problem), _] | [.., Err(problem)] => return Err(problem),
            [Ok(true), ..] => UpdateAs::UpdateElseInsert,
            [_, Ok(true), _] => UpdateAs::Insert,
            [.., Ok(true)] => UpdateAs::Update,
            _ => UpdateAs::Rejected,
        };
        let session = &self.binder.call.settings.properties;
        Ok(TableTarget {
            connection: self.connection(),
            table: self.table_definition(table)?,
            linked: (0..table.columns.len()).filter(|&port| self.links().senders[port].is_some()).collect(),
            insert,
            update,
            delete: self.flag(Property::Delete)?,
            update_override: (!given.is_empty()).then_some((given, bound)),
            truncate: self.flag(Property::Truncate)?,
            reject_truncated: self.flag(Property::RejectTruncated)?,
            depth: if session.flag(Property::ConstraintOrdering)? { self.ancestors(table) } else { 0 },
            scripts: self.scripts()?,
        })
    }

    /// How many of the mapping's targets its keys lead to, which is more than for any of those.
    fn ancestors(self, table: &'b Table) -> usize {
        let targets: Vec<_> = self
            .binder
            .sites()
            .filter(|site| site.part.instance.class == Class::Target)
            .filter_map(Site::table)
            .collect();
        let (mut found, mut next) = (vec![table], 0);
        while let Some(child) = found.get(next).copied() {
            for (name, _) in child.columns.iter().filter_map(|column| column.references.as_ref()) {
                let named = |table: &&Table| same_name(&table.header.name, name);
                if !found.iter().any(named) {
                    found.extend(targets.iter().copied().find(named));
                }
            }
            next += 1;
        }
        found.len()
    }
}
