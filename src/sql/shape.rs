//! The tables and columns that a statement needs, and what it asks of one row of each.

mod formulas;

use std::ops::ControlFlow::{self, Continue};

use sqlparser::ast::{
    AssignmentTarget, Expr, FromTable, Ident, JoinConstraint, JoinOperator, MergeAction, MergeUpdateKind, ObjectName,
    Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator, Statement, TableFactor,
    TableObject, TableWithJoins, UpdateTableFromKind, Visit, Visitor,
};

use super::rewrite::{LONGEST, is_dual, last_name, parse, schema_and_table, simplified};
use super::{Dialect, Engine, Kind};

/// A value in SQL, without the syntax of any dialect.
#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    /// A table and a column, as the [`Schema`] numbers them.
    Column(usize, usize),
    Text(String),
    Number(String),
    Cast(Box<Formula>, Kind),
    /// An operator by its symbol or a function by its name, in upper case. `CASE` has the arguments of `IIF`.
    Call(String, Vec<Formula>),
}

/// Tables that grow to hold what statements name.
pub trait Schema {
    fn table(&mut self, schema: Option<&str>, name: &str) -> usize;

    fn columns(&self, table: usize) -> Vec<String>;

    fn find(&self, table: usize, column: &str) -> Option<usize>;

    /// An export lists all its columns.
    fn is_complete(&self, table: usize) -> bool;

    /// `certain` says that the statement leaves no doubt of the table.
    fn add(&mut self, table: usize, column: &str, certain: bool) -> Option<usize>;
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Each with its name, which may be empty.
    pub results: Vec<(String, Formula)>,
    /// A row comes if all hold.
    pub conditions: Vec<Formula>,
    /// The other values that it computes.
    pub rest: Vec<Formula>,
}

/// `None` if the statement does not parse.
pub fn shape(text: &str, dialect: Dialect, schema: &mut dyn Schema) -> Option<Shape> {
    let statement = parse(&simplified(Some(text).filter(|it| it.len() <= LONGEST)?, dialect, Engine::Sqlite)).ok()?;
    let mut reader = Reader { schema, scopes: vec![Vec::new()], own: Vec::new(), needs: Vec::new(), rest: Vec::new() };
    let results = reader.statement(&statement);
    Some(Shape { results, conditions: reader.needs, rest: reader.rest })
}

type Results = Vec<(String, Formula)>;

#[derive(Clone)]
enum Relation {
    Table(usize),
    Derived(Results),
}

struct Reader<'s> {
    schema: &'s mut dyn Schema,
    /// Outermost first: each relation, and the name that it goes by.
    scopes: Vec<Vec<(String, Relation)>>,
    /// Common table expressions.
    own: Vec<(String, Results)>,
    needs: Vec<Formula>,
    rest: Vec<Formula>,
}

fn call(name: &str, arguments: impl IntoIterator<Item = Formula>) -> Formula {
    Formula::Call(name.into(), arguments.into_iter().collect())
}

fn unless(negated: bool, formula: Formula) -> Formula {
    if negated { call("NOT", [formula]) } else { formula }
}

fn first(results: Results) -> Formula {
    results.into_iter().next().map_or(call("NULL", []), |it| it.1)
}

/// Reads the outermost expressions and queries that lie `level` deep in what it visits.
struct Parts<'r, 's> {
    reader: &'r mut Reader<'s>,
    level: usize,
    depth: usize,
    found: Vec<Formula>,
}

impl Visitor for Parts<'_, '_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.found.extend((self.depth == self.level).then(|| self.reader.expr(expr)));
        self.depth += 1;
        Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.depth -= 1;
        Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.found.extend((self.depth == self.level).then(|| first(self.reader.query(query))));
        self.depth += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        Continue(())
    }
}

impl Reader<'_> {
    fn parts(&mut self, of: &impl Visit, level: usize) -> Vec<Formula> {
        let mut parts = Parts { reader: self, level, depth: 0, found: Vec::new() };
        _ = of.visit(&mut parts);
        parts.found
    }

    fn mention(&mut self, part: &impl Visit) {
        let found = self.parts(part, 0);
        self.rest.extend(found);
    }

    fn require(&mut self, part: &impl Visit) {
        let found = self.parts(part, 0);
        self.needs.extend(found);
    }

    /// What `read` gives, and the conjunction of the conditions that it meets.
    fn apart<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> (T, Formula) {
        let outer = std::mem::take(&mut self.needs);
        let found = read(self);
        (found, call("AND", std::mem::replace(&mut self.needs, outer)))
    }

    fn enter(&mut self, name: &str, relation: Relation) {
        self.scopes.last_mut().expect("a scope").push((name.into(), relation));
    }

    fn named(&mut self, name: &ObjectName, alias: Option<&Ident>) {
        let (schema, table) = schema_and_table(name);
        let relation = match self.own.iter().rfind(|it| schema.is_none() && it.0.eq_ignore_ascii_case(table)) {
            Some((_, results)) => Relation::Derived(results.clone()),
            None if is_dual(name) => Relation::Derived(Vec::new()),
            None => Relation::Table(self.schema.table(schema, table)),
        };
        self.enter(alias.map_or(table, |alias| &alias.value), relation);
    }

    fn factor(&mut self, factor: &TableFactor) {
        match factor {
            TableFactor::Table { name, alias, .. } => self.named(name, alias.as_ref().map(|it| &it.name)),
            TableFactor::Derived { subquery, alias, .. } => {
                let mut results = self.query(subquery);
                let names = alias.iter().flat_map(|alias| &alias.columns);
                results.iter_mut().zip(names).for_each(|(result, it)| result.0.clone_from(&it.name.value));
                self.enter(alias.as_ref().map_or("", |it| &it.name.value), Relation::Derived(results));
            }
            TableFactor::NestedJoin { table_with_joins, .. } => self.from(std::slice::from_ref(table_with_joins)),
            _ => {}
        }
    }

    fn from(&mut self, from: &[TableWithJoins]) {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        for table in from {
            self.factor(&table.relation);
            for join in &table.joins {
                self.factor(&join.relation);
                self.require(&join.join_operator);
                let (Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)) =
                    &join.join_operator
                else {
                    continue;
                };
                let JoinConstraint::Using(names) = on else { continue };
                let scope = self.scopes.last().cloned().unwrap_or_default();
                for name in names.iter().filter_map(last_name) {
                    let sides = scope.iter().rev().take(2).map(|it| self.column(Some(&it.0), &name.value));
                    let equal = call("=", sides);
                    self.needs.push(equal);
                }
            }
        }
    }

    fn query(&mut self, query: &Query) -> Results {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut results = self.query(&table.query);
            results.iter_mut().zip(&table.alias.columns).for_each(|(result, it)| result.0.clone_from(&it.name.value));
            self.own.push((table.alias.name.value.clone(), results));
        }
        self.body(&query.body, query)
    }

    fn body(&mut self, body: &SetExpr, query: &Query) -> Results {
        match body {
            SetExpr::Select(select) => self.select(select, query),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { op, left, right, .. } => {
                let [left, right] = [left, right].map(|side| self.apart(|reader| reader.body(side, query)));
                let pairs = left.0.iter().zip(right.0).map(|(left, right)| call("=", [left.1.clone(), right.1]));
                let alike = call("AND", [right.1].into_iter().chain(pairs));
                self.needs.push(left.1);
                if *op == SetOperator::Intersect {
                    self.needs.push(alike)
                } else {
                    self.rest.push(alike)
                }
                left.0
            }
            other => self.parts(other, 0).into_iter().map(|it| (String::new(), it)).collect(),
        }
    }

    fn select(&mut self, select: &Select, query: &Query) -> Results {
        self.scopes.push(Vec::new());
        self.from(&select.from);
        let mut results = Vec::new();
        for item in &select.projection {
            let only = match item {
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => last_name(name),
                SelectItem::Wildcard(_) => None,
                _ => {
                    let name = match item {
                        SelectItem::ExprWithAlias { alias: name, .. }
                        | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(name),
                        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last(),
                        _ => None,
                    };
                    let value = self.parts(item, 0).pop().unwrap_or(call("NULL", []));
                    results.push((name.map(|it| it.value.clone()).unwrap_or_default(), value));
                    continue;
                }
            };
            let scope = self.scopes.last().into_iter().flatten();
            for (_, relation) in scope.filter(|it| only.is_none_or(|name| name.value.eq_ignore_ascii_case(&it.0))) {
                match relation {
                    Relation::Derived(inner) => results.extend_from_slice(inner),
                    &Relation::Table(table) => {
                        let columns = self.schema.columns(table).into_iter().enumerate();
                        results.extend(columns.map(|(column, name)| (name, Formula::Column(table, column))));
                        results.extend(
                            (!self.schema.is_complete(table)).then(|| ("*".into(), Formula::Column(table, usize::MAX))),
                        );
                    }
                }
            }
        }
        self.require(&select.selection);
        // From here on a name may be an alias.
        self.scopes
            .last_mut()
            .expect("a scope")
            .insert(0, (String::new(), Relation::Derived(results.iter().filter(|it| it.0 != "*").cloned().collect())));
        self.mention(&select.having);
        self.mention(&select.group_by);
        if matches!(*query.body, SetExpr::Select(_)) {
            self.mention(&query.order_by);
        }
        self.scopes.pop();
        results
    }

    /// Notes that the statement's own table stores `values` in `columns`.
    fn store<'n>(&mut self, columns: impl IntoIterator<Item = &'n ObjectName>, values: Vec<Formula>) {
        let (table, mut values) = (self.scopes[0].first().map(|it| it.0.clone()), values.into_iter());
        for name in columns.into_iter().filter_map(last_name) {
            let column = self.column(table.as_deref(), &name.value);
            self.rest.push(call("=", [column].into_iter().chain(values.next())));
        }
        self.rest.extend(values);
    }

    fn assign(&mut self, assignments: &[sqlparser::ast::Assignment]) {
        for assignment in assignments {
            let value = vec![self.expr(&assignment.value)];
            match &assignment.target {
                AssignmentTarget::ColumnName(name) => self.store([name], value),
                AssignmentTarget::Tuple(names) => self.store(names, value),
            }
        }
    }

    fn statement(&mut self, statement: &Statement) -> Results {
        match statement {
            Statement::Query(query) => return self.query(query).into_iter().filter(|it| it.0 != "*").collect(),
            Statement::Insert(insert) if let TableObject::TableName(name) = &insert.table => {
                let results = insert.source.as_ref().map(|query| self.query(query)).unwrap_or_default();
                let values: Vec<_> = results.iter().filter(|it| it.0 != "*").map(|it| it.1.clone()).collect();
                self.named(name, None);
                if let (true, Some(&(_, Relation::Table(table)))) = (insert.columns.is_empty(), self.scopes[0].first())
                {
                    for (number, (name, _)) in
                        results.iter().enumerate().take(values.len()).skip(self.schema.columns(table).len())
                    {
                        let unnamed = name.is_empty() || self.schema.find(table, name).is_some();
                        self.schema.add(
                            table,
                            &if unnamed { format!("COLUMN_{}", number + 1) } else { name.clone() },
                            false,
                        );
                    }
                }
                self.store(&insert.columns, values);
            }
            Statement::Update(update) => {
                self.from(std::slice::from_ref(&update.table));
                if let Some(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from)) = &update.from {
                    self.from(from);
                }
                self.assign(&update.assignments);
                self.require(&update.selection);
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
                self.from(from);
                self.from(delete.using.as_deref().unwrap_or_default());
                self.require(&delete.selection);
            }
            Statement::Merge(merge) => {
                self.factor(&merge.table);
                self.factor(&merge.source);
                self.require(&merge.on);
                for clause in &merge.clauses {
                    match &clause.action {
                        MergeAction::Insert(insert) => {
                            let values = self.parts(&insert.kind, 0);
                            self.store(&insert.columns, values);
                        }
                        MergeAction::Update(update) if let MergeUpdateKind::Set(all) = &update.kind => self.assign(all),
                        _ => {}
                    }
                    self.mention(clause);
                }
            }
            Statement::Truncate(truncate) => truncate.table_names.iter().for_each(|it| self.named(&it.name, None)),
            _ => {}
        }
        Vec::new()
    }
}
