//! Finds the columns behind a query's results. Where a name could mean two columns, it gives both.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Continue};

use sqlparser::ast::{Expr, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier, TableFactor};
use sqlparser::ast::{Visit, Visitor, visit_expressions};
use sqlparser::parser::Parser;

use super::{Exported, canonical};

/// In upper case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ColumnName {
    /// `None` where the query does not say which of its tables it is.
    pub table: Option<String>,
    pub name: String,
}

#[derive(Debug, Default)]
pub struct Reads {
    /// What gives each result its value. Empty if the query has a `*`.
    pub results: Vec<BTreeSet<ColumnName>>,
    /// The name of each result; empty where it has none.
    pub names: Vec<String>,
    /// What decides which rows come, or their order.
    pub conditions: BTreeSet<ColumnName>,
}

/// `None` if the query does not parse.
pub fn reads(query: &str) -> Option<Reads> {
    let text = canonical(query);
    // The parser stops before a closing `;` or `WITH UR`.
    let query = Parser::new(&Exported).try_with_sql(text.trim_end_matches(" WITH UR")).ok()?.parse_query().ok()?;
    let mut names = Names::default();
    let _ = query.visit(&mut names);
    let mut reads = Reads { conditions: names.resolve(&names.conditions), ..Reads::default() };
    let mut pending = vec![&*query.body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(select) => {
                if select
                    .projection
                    .iter()
                    .any(|it| matches!(it, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
                {
                    return Some(Reads { results: Vec::new(), ..reads });
                }
                // The leftmost SELECT, which names the results, comes last.
                reads.names =
                    select.projection.iter().map(|it| super::rewrite::result_name(it).unwrap_or_default()).collect();
                reads.results.resize(reads.results.len().max(select.projection.len()), BTreeSet::new());
                for (result, item) in reads.results.iter_mut().zip(&select.projection) {
                    result.extend(names.resolve(&cited(item)));
                }
            }
            SetExpr::Query(query) => pending.push(&query.body),
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**left, &**right]),
            _ => return None,
        }
    }
    if names.compares_rows {
        reads.conditions.extend(reads.results.iter().flatten().cloned());
    }
    Some(reads)
}

#[derive(Default)]
struct Names {
    /// Each name by which a table goes, and the table.
    tables: Vec<(String, String)>,
    aliases: Vec<(String, Vec<ColumnName>)>,
    conditions: Vec<ColumnName>,
    /// The names of common table expressions.
    own_tables: Vec<String>,
    queries: usize,
    compares_rows: bool,
}

fn cited(part: &impl Visit) -> Vec<ColumnName> {
    let mut found = Vec::new();
    let _ = visit_expressions(part, |expr| {
        let parts = match expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => parts,
            _ => &[],
        };
        let mut parts = parts.iter().rev().map(|part| part.value.to_uppercase());
        let is_column =
            |name: &String| !name.starts_with('$') && !["SYSDATE", "SYSTIMESTAMP", "ROWNUM"].contains(&&**name);
        found.extend(parts.next().filter(is_column).map(|name| ColumnName { table: parts.next(), name }));
        Continue::<()>(())
    });
    found
}

fn numbers(clause: &impl Visit) -> Vec<usize> {
    let mut found = Vec::new();
    let _ = visit_expressions(clause, |expr| {
        found.extend(if let Expr::Value(value) = expr { value.to_string().parse::<usize>().ok() } else { None });
        Continue::<()>(())
    });
    found
}

/// The columns behind the results that a clause names by their places, as in `ORDER BY 2`.
fn by_number(clause: &impl Visit, select: &Select) -> Vec<ColumnName> {
    numbers(clause)
        .into_iter()
        .filter_map(|number| select.projection.get(number.checked_sub(1)?))
        .flat_map(cited)
        .collect()
}

impl Names {
    fn resolve(&self, cited: &[ColumnName]) -> BTreeSet<ColumnName> {
        let (mut pending, mut seen, mut found) = (cited.to_vec(), BTreeSet::new(), BTreeSet::new());
        let real: Vec<_> = self.tables.iter().filter(|(_, table)| !self.own_tables.contains(table)).collect();
        let only = real.first().map(|it| &it.1).filter(|&first| real.iter().all(|it| it.1 == *first));
        while let Some(column) = pending.pop() {
            if !seen.insert(column.clone()) {
                continue;
            }
            let tables: Vec<_> = real.iter().filter(|it| Some(&it.0) == column.table.as_ref()).collect();
            let behind: Vec<_> = self.aliases.iter().filter(|it| tables.is_empty() && it.0 == column.name).collect();
            pending.extend(behind.iter().flat_map(|alias| alias.1.iter().cloned()));
            found.extend(tables.iter().map(|it| ColumnName { table: Some(it.1.clone()), name: column.name.clone() }));
            // An alias may also be the name of a real column.
            let may_be_real = behind.is_empty()
                || column.table.is_none() && (self.queries == 1 || behind.iter().any(|it| it.1.contains(&column)));
            if tables.is_empty() && may_be_real {
                found.insert(ColumnName { table: only.cloned(), name: column.name });
            }
        }
        found
    }
}

impl Visitor for Names {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.queries += 1;
        self.conditions.extend(cited(&query.order_by));
        self.conditions.extend(match &*query.body {
            SetExpr::Select(select) => by_number(&query.order_by, select),
            body if !numbers(&query.order_by).is_empty() => cited(body),
            _ => Vec::new(),
        });
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.own_tables.extend(tables.map(|table| table.alias.name.value.to_uppercase()));
        if let SetExpr::SetOperation { op, set_quantifier, .. } = &*query.body {
            self.compares_rows |= *op != SetOperator::Union || *set_quantifier != SetQuantifier::All;
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                self.aliases.push((alias.value.to_uppercase(), cited(expr)));
            }
        }
        let joins = select.from.iter().flat_map(|from| &from.joins).flat_map(|join| cited(&join.join_operator));
        let clauses =
            [cited(&select.selection), cited(&select.having), cited(&select.group_by), cited(&select.connect_by)];
        self.conditions.extend(joins.chain(clauses.concat()));
        self.conditions.extend(by_number(&select.group_by, select));
        if select.distinct.is_some() {
            self.conditions.extend(cited(&select.projection));
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, .. } = factor
            && let Some(table) = name.0.last().and_then(|part| part.as_ident())
        {
            let called = alias.as_ref().map_or(table, |alias| &alias.name);
            self.tables.push((called.value.to_uppercase(), table.value.to_uppercase()));
        }
        Continue(())
    }
}
