//! Finds the columns behind a query's results. Where a name could mean two columns, it gives both.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Continue};

use sqlparser::ast::{Expr, JoinConstraint, JoinOperator, ObjectName, OrderBy, Query, Select, SelectItem, SetExpr};
use sqlparser::ast::{SelectItemQualifiedWildcardKind, SetOperator, SetQuantifier, TableAlias, TableFactor};
use sqlparser::ast::{TableWithJoins, Visit, Visitor, visit_expressions, visit_relations};
use sqlparser::parser::Parser;

use super::rewrite::{is_dual, result_name};
use super::{Exported, canonical, mentions, unbrace};
use crate::settings::Parameters;

/// Stands for the columns of a table that has no definition.
pub const ANY_COLUMN: &str = "*";

/// A column or a `$$` parameter, in upper case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ColumnName {
    /// `None` where no table of the query can have it.
    pub table: Option<String>,
    pub name: String,
}

type Names = BTreeSet<ColumnName>;
/// Each column's name, which may be empty, and what gives it its value.
type Columns = Vec<(String, Names)>;

#[derive(Debug)]
pub struct Reads {
    /// One that is named [`ANY_COLUMN`] stands for any number of them.
    pub results: Columns,
    /// What decides which rows come, or their order.
    pub conditions: Names,
}

impl Reads {
    pub fn result(&self, position: usize) -> Names {
        at(&self.results, position)
    }
}

/// `defined` are tables with their columns. `None` if the query does not parse.
pub fn reads(query: &str, defined: &[(String, Vec<String>)]) -> Option<Reads> {
    let text = canonical(&unbrace(query));
    // The parser stops before a closing `;` or `WITH UR`.
    let query = Parser::new(&Exported).try_with_sql(text.trim_end_matches(" WITH UR")).ok()?.parse_query().ok()?;
    let mut reader = Reader { defined, common: Vec::new(), scopes: Vec::new(), conditions: Names::new() };
    let results = reader.query(&query, None).columns;
    (!results.is_empty()).then_some(Reads { results, conditions: reader.conditions })
}

fn all(columns: &[(String, Names)]) -> Names {
    columns.iter().flat_map(|it| it.1.iter().cloned()).collect()
}

/// From where on the columns' places are not known.
fn open_from(columns: &Columns) -> Option<usize> {
    columns.iter().position(|it| it.0 == ANY_COLUMN)
}

fn at(columns: &Columns, position: usize) -> Names {
    match open_from(columns).filter(|&open| open <= position) {
        Some(open) => all(&columns[open..]),
        None => columns.get(position).map(|it| it.1.clone()).unwrap_or_default(),
    }
}

fn named(columns: &Columns, name: &str) -> Option<Names> {
    let found: Columns = columns.iter().filter(|it| it.0 == name).cloned().collect();
    (!found.is_empty()).then(|| all(&found))
}

fn last(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(|it| it.value.to_uppercase()).unwrap_or_default()
}

/// The columns behind the results that a clause names by their places, as in `ORDER BY 2`.
fn by_number(clause: &impl Visit, results: &Columns) -> Names {
    let mut found = Names::new();
    let _ = visit_expressions(clause, |expr| {
        let number = if let Expr::Value(value) = expr { value.to_string().parse::<usize>().ok() } else { None };
        found.extend(number.and_then(|it| it.checked_sub(1)).into_iter().flat_map(|it| at(results, it)));
        Continue::<()>(())
    });
    found
}

fn constraint(join: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match join {
        Join(it) | Inner(it) | Left(it) | LeftOuter(it) | Right(it) | RightOuter(it) | FullOuter(it) => Some(it),
        _ => None,
    }
}

/// A table, a subquery, or several of them side by side.
#[derive(Clone, Default, PartialEq)]
struct Relation {
    columns: Columns,
    /// Defined tables, which may have gained columns since they were defined.
    tables: Vec<String>,
}

impl Relation {
    fn append(&mut self, other: Self) {
        self.columns.extend(other.columns);
        self.tables.extend(other.tables);
    }

    fn renamed(mut self, alias: Option<&TableAlias>) -> Self {
        let names = alias.iter().flat_map(|it| &it.columns).map(|it| it.name.value.to_uppercase());
        let columns: Columns = names.enumerate().map(|(position, name)| (name, at(&self.columns, position))).collect();
        let covered = columns.len().min(open_from(&self.columns).unwrap_or(self.columns.len()));
        self.columns.splice(..covered, columns);
        self
    }

    /// What a name may be in the tables that have no definition.
    fn undefined(&self, name: &str) -> Names {
        let spelled = |it: ColumnName| if it.name == ANY_COLUMN { ColumnName { name: name.into(), ..it } } else { it };
        named(&self.columns, ANY_COLUMN).into_iter().flatten().map(spelled).collect()
    }

    fn column(&self, name: &str) -> Names {
        let gained = self.tables.iter().map(|table| ColumnName { table: Some(table.clone()), name: name.into() });
        named(&self.columns, name).unwrap_or_else(|| self.undefined(name).into_iter().chain(gained).collect())
    }
}

/// What the names in one SELECT can mean.
#[derive(Default)]
struct Scope {
    by_name: Vec<(String, Relation)>,
    /// As `*` gives it.
    whole: Relation,
    results: Columns,
    /// In ORDER BY, a result hides a column of its name.
    is_ordering: bool,
}

struct Reader<'d> {
    defined: &'d [(String, Vec<String>)],
    /// The common table expressions in sight.
    common: Vec<(String, Relation)>,
    /// The innermost comes last.
    scopes: Vec<Scope>,
    conditions: Names,
}

impl Reader<'_> {
    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("inside a SELECT")
    }

    fn called(&self, table: &str) -> Option<&Relation> {
        self.scopes.iter().rev().flat_map(|it| &it.by_name).find(|it| it.0 == table).map(|it| &it.1)
    }

    fn column(&self, table: Option<String>, name: String) -> Names {
        if let Some(relation) = table.as_ref().and_then(|table| self.called(table)) {
            return relation.column(&name);
        }
        let mut found = Names::new();
        for scope in self.scopes.iter().rev() {
            let result = named(&scope.results, &name);
            match (named(&scope.whole.columns, &name), result) {
                (Some(column), result) => {
                    return found
                        .into_iter()
                        .chain(column)
                        .chain(result.filter(|_| scope.is_ordering).into_iter().flatten())
                        .collect();
                }
                _ if table.is_some() => {}
                (None, Some(result)) if scope.is_ordering => return found.into_iter().chain(result).collect(),
                (None, result) => {
                    // A subquery's name may also be a column of the query around it.
                    found.extend(if found.is_empty() {
                        scope.whole.column(&name)
                    } else {
                        scope.whole.undefined(&name)
                    });
                    found.extend(result.into_iter().flatten());
                }
            }
        }
        if found.is_empty() { [ColumnName { table, name }].into() } else { found }
    }

    fn cited(&mut self, part: &impl Visit) -> Names {
        let mut citations = Citations { reader: self, found: Names::new(), depth: 0, only_exists: false };
        let _ = part.visit(&mut citations);
        citations.found
    }

    fn decides(&mut self, part: &impl Visit) {
        let cited = self.cited(part);
        self.conditions.extend(cited);
    }

    /// `own` is the name by which a recursive query reads itself.
    fn query(&mut self, query: &Query, own: Option<&TableAlias>) -> Relation {
        let in_sight = self.common.len();
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = table.alias.name.value.to_uppercase();
            let own = mentions(&table.query.to_string(), &name).then_some(&table.alias);
            let relation = self.query(&table.query, own).renamed(Some(&table.alias));
            self.common.push((name, relation));
        }
        let relation = match &*query.body {
            SetExpr::Select(select) => self.select(select, &query.order_by),
            body => {
                let relation = self.set(body, own);
                self.scopes.push(Scope { whole: relation.clone(), ..Scope::default() });
                self.decides(&query.order_by);
                self.scopes.pop();
                relation
            }
        };
        self.conditions.extend(by_number(&query.order_by, &relation.columns));
        self.common.truncate(in_sight);
        relation
    }

    fn set(&mut self, mut first: &SetExpr, own: Option<&TableAlias>) -> Relation {
        let mut others = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            others.push((*op == SetOperator::Union, *set_quantifier == SetQuantifier::All, right));
            first = left;
        }
        let mut relation = match first {
            SetExpr::Select(select) => self.select(select, &None),
            SetExpr::Query(query) => self.query(query, None),
            other => Relation { columns: vec![(ANY_COLUMN.into(), self.cited(other))], tables: Vec::new() },
        };
        loop {
            let (before, in_sight) = (relation.clone(), self.common.len());
            self.common.extend(own.map(|it| (it.name.value.to_uppercase(), before.clone().renamed(own))));
            for &(is_union, keeps_repeats, other) in others.iter().rev() {
                let (other, open) = (self.set(other, None).columns, open_from(&relation.columns));
                if !is_union || !keeps_repeats {
                    self.conditions.extend(all(&relation.columns).into_iter().chain(all(&other)));
                }
                for (position, column) in relation.columns.iter_mut().enumerate().filter(|_| is_union) {
                    column.1.extend(if open.is_some_and(|it| it <= position) {
                        all(&other)
                    } else {
                        at(&other, position)
                    });
                }
            }
            self.common.truncate(in_sight);
            if own.is_none() || relation == before {
                return relation;
            }
        }
    }

    fn select(&mut self, select: &Select, order: &Option<OrderBy>) -> Relation {
        self.scopes.push(Scope::default());
        for from in &select.from {
            let joined = self.joined(from);
            self.scope().whole.append(joined);
        }
        let mut relation = Relation::default();
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) => relation.append(self.scope().whole.clone()),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                    relation.append(self.called(&last(name)).cloned().unwrap_or_else(|| self.table(name)))
                }
                _ => {
                    let result = (result_name(item).unwrap_or_default().to_uppercase(), self.cited(item));
                    // Teradata lets the rest of a SELECT use its aliases.
                    self.scope()
                        .results
                        .extend(matches!(item, SelectItem::ExprWithAlias { .. }).then(|| result.clone()));
                    relation.columns.push(result);
                }
            }
        }
        for clause in [&select.selection, &select.having, &select.qualify] {
            self.decides(clause);
        }
        self.decides(&select.group_by);
        self.decides(&select.connect_by);
        self.decides(&select.named_window);
        self.decides(&select.distinct);
        self.conditions.extend(by_number(&select.group_by, &relation.columns));
        if select.distinct.is_some() {
            self.conditions.extend(all(&relation.columns));
        }
        self.scope().is_ordering = true;
        self.decides(order);
        self.scopes.pop();
        relation
    }

    fn joined(&mut self, from: &TableWithJoins) -> Relation {
        let (mut left, before) = (self.factor(&from.relation), self.scope().whole.clone());
        for join in &from.joins {
            self.scope().whole.append(left.clone());
            let right = self.factor(&join.relation);
            self.scope().whole.append(right.clone());
            self.decides(&join.join_operator);
            self.scope().whole = before.clone();
            let shared: Vec<String> = match constraint(&join.join_operator) {
                Some(JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _)) => {
                    names.iter().map(last).collect()
                }
                Some(JoinConstraint::Natural) if [&left, &right].iter().any(|it| open_from(&it.columns).is_some()) => {
                    let either: Names = all(&left.columns).into_iter().chain(all(&right.columns)).collect();
                    self.conditions.extend(either);
                    Vec::new()
                }
                Some(JoinConstraint::Natural) => left
                    .columns
                    .iter()
                    .map(|it| it.0.clone())
                    .filter(|it| named(&right.columns, it).is_some())
                    .collect(),
                _ => Vec::new(),
            };
            let merged = |name: &String| (name.clone(), &left.column(name) | &right.column(name));
            let merged: Columns = shared.iter().map(merged).collect();
            self.conditions.extend(all(&merged));
            left.append(right);
            left.columns.retain(|it| !shared.contains(&it.0));
            left.columns.splice(..0, merged);
        }
        left
    }

    fn table(&self, name: &ObjectName) -> Relation {
        let table = last(name);
        let column = |name: &str| {
            (name.to_uppercase(), [ColumnName { table: Some(table.clone()), name: name.to_uppercase() }].into())
        };
        if let Some(common) = self.common.iter().rev().find(|it| name.0.len() == 1 && it.0 == table) {
            return common.1.clone();
        }
        match self.defined.iter().find(|it| it.0.to_uppercase() == table) {
            Some((_, names)) => {
                Relation { columns: names.iter().map(|it| column(it)).collect(), tables: vec![table.clone()] }
            }
            None if is_dual(name) => Relation::default(),
            None => Relation { columns: vec![column(ANY_COLUMN)], tables: Vec::new() },
        }
    }

    fn factor(&mut self, factor: &TableFactor) -> Relation {
        let (relation, alias, name) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => (self.table(name), alias.as_ref(), last(name)),
            TableFactor::Derived { subquery, alias, .. } => (self.query(subquery, None), alias.as_ref(), String::new()),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.joined(table_with_joins), alias.as_ref(), String::new())
            }
            // A pivot or a table function: all that it reads may go into any column, and decide.
            _ => {
                let mut read = self.cited(factor);
                read.retain(|it| it.table.is_some());
                let _ = visit_relations(factor, |name| {
                    read.extend(all(&self.table(name).columns));
                    Continue::<()>(())
                });
                self.conditions.extend(read.clone());
                (Relation { columns: vec![(ANY_COLUMN.into(), read)], tables: Vec::new() }, None, String::new())
            }
        };
        let relation = relation.renamed(alias);
        self.scope().by_name.push((alias.map_or(name, |it| it.name.value.to_uppercase()), relation.clone()));
        relation
    }
}

/// Gathers what an expression reads. Its subqueries have scopes of their own.
struct Citations<'r, 'd> {
    reader: &'r mut Reader<'d>,
    found: Names,
    depth: usize,
    /// The next subquery's results are not used.
    only_exists: bool,
}

impl Visitor for Citations<'_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if self.depth == 0 {
            let results = self.reader.query(query, None).columns;
            self.found.extend(if self.only_exists { Names::new() } else { all(&results) });
        }
        self.depth += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.only_exists = matches!(expr, Expr::Exists { .. });
        let (table, name) = match expr {
            _ if self.depth > 0 => return Continue(()),
            Expr::Identifier(name) => (None, name.value.to_uppercase()),
            Expr::CompoundIdentifier(parts) => {
                let mut parts = parts.iter().rev().map(|part| part.value.to_uppercase());
                let name = parts.next().unwrap_or_default();
                (parts.next(), name)
            }
            Expr::Value(value) => (None, value.to_string().to_uppercase()),
            _ => return Continue(()),
        };
        if name.starts_with('$') || matches!(expr, Expr::Value(_)) {
            self.found.extend(Parameters::mentioned(&name).map(|name| ColumnName { table: None, name }));
        } else if !["SYSDATE", "SYSTIMESTAMP", "ROWNUM"].contains(&&*name) {
            self.found.extend(self.reader.column(table, name));
        }
        Continue(())
    }
}
