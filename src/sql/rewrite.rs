//! Rewrites one statement of an export's dialect for SQLite or PostgreSQL.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::LazyLock;

use regex::Regex;
use sqlparser::ast::{
    AssignmentTarget, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, Statement, TableFactor, VisitMut,
    VisitorMut, visit_relations,
};
use sqlparser::parser::Parser;

use super::text::{Piece, pieces};
use super::{Dialect, Engine, Exported, Kind, clauses};
use crate::diagnostic::{Diagnostic, Result};
use crate::value::Date;

/// Trees are walked by recursion, and a chain of operators is as deep as it is long.
pub(super) const LONGEST: usize = 1 << 20;
const DEEPEST: usize = 4000;
const STACK: usize = 128 << 20;

/// The tables of the database that a statement is rewritten for.
pub trait Catalog: Send {
    /// How that database spells a table, and its columns if it exists. `written` says that the statement changes it.
    fn table(&mut self, schema: Option<&str>, name: &str, written: bool) -> Result<(String, Vec<(String, Kind)>)>;
}

/// Knows no table.
impl Catalog for () {
    fn table(&mut self, _: Option<&str>, name: &str, _: bool) -> Result<(String, Vec<(String, Kind)>)> {
        Ok((super::quoted(name), Vec::new()))
    }
}

pub(super) struct Rewriter {
    pub dialect: Dialect,
    pub engine: Engine,
    pub now: Date,
    /// By lower-case name for a column or an alias, and by text for what has been rewritten.
    pub kinds: HashMap<String, Kind>,
    tables: HashMap<String, (String, Vec<(String, Kind)>)>,
    aliases: usize,
}

/// The names that WITH clauses give, in lower case.
#[derive(Default)]
struct CommonTables(Vec<String>);

impl sqlparser::ast::Visitor for CommonTables {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.0.extend(query.with.iter().flat_map(|it| &it.cte_tables).map(|it| it.alias.name.value.to_lowercase()));
        Continue(())
    }
}

/// Breaks where a tree is too deep.
struct Depth(usize);

impl sqlparser::ast::Visitor for Depth {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let mut chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        chain.nth(DEEPEST).map_or(Continue(()), |_| ControlFlow::Break(()))
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > DEEPEST { ControlFlow::Break(()) } else { Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        Continue(())
    }
}

pub(super) fn refuse<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Diagnostic::new("unsupported-sql", format!("{what} cannot be rewritten for this database")).remedy(
        "reach the original database through odbc:, or write the SQL for this one and set as-written under [database.NAME]",
    ))
}

/// Stands in a tree for text that is already as the engine spells it.
pub(super) fn raw(text: String) -> Expr {
    Expr::Identifier(Ident::new(text))
}

pub(super) fn parse(text: &str) -> Result<Statement> {
    let mut parsed = Parser::parse_sql(&Exported, text)
        .map_err(|error| Diagnostic::new("sql-syntax", format!("the SQL cannot be read: {error}")))?;
    if sqlparser::ast::Visit::visit(&parsed, &mut Depth(0)).is_break() {
        // Dropping it is a recursion too.
        std::mem::forget(parsed);
        return refuse(format_args!("a chain of more than {DEEPEST} operators"));
    }
    if parsed.len() == 1 { Ok(parsed.remove(0)) } else { refuse("a text that is not one statement") }
}

/// Drops comments, hints and locking clauses, and respells the words that the parser lacks.
pub(super) fn simplified(text: &str, dialect: Dialect, engine: Engine) -> String {
    static WORDS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let hint = "(?:NOLOCK|READUNCOMMITTED|READCOMMITTED|ROWLOCK|TABLOCKX?|UPDLOCK|HOLDLOCK)";
        let words = [
            (r"\bWITH\s+(?:UR|CS|RS|RR)\b(\s*(?:$|[;)]|ORDER\b))".into(), "$1"),
            (r"\bFOR\s+(?:READ|FETCH)\s+ONLY\b|\bOPTIMIZE\s+FOR\s+\d+\s+ROWS?\b".into(), ""),
            (format!(r"(?:\bWITH\s*)?\(\s*{hint}(?:\s*,\s*{hint})*\s*\)"), " "),
            (r"\bMINUS\b".into(), "EXCEPT"),
            (r"\^=|[<!]\s+>|!\s+=".into(), "<>"),
            (r"([<>])\s+=".into(), "$1="),
            (r"\bCURRENT\s+(DATE|TIMESTAMP)\b".into(), "CURRENT_$1"),
            (r"([+-])\s*(\d+)\s+(DAY|MONTH|YEAR|HOUR|MINUTE|SECOND)S?\b".into(), "$1 INTERVAL '$2' $3"),
            (r"^\s*DELETE\s+(?:FROM\b)?".into(), "DELETE FROM "),
            (r"^(\s*TRUNCATE\s.*?)\s+(?:IMMEDIATE|(?:DROP|REUSE)\s+STORAGE)\b.*".into(), "$1"),
            (r"\b(\pL\w*#[\w#]*)".into(), "\"$1\""),
        ];
        let compiled = |(from, to): (String, _)| (Regex::new(&format!("(?is){from}")).expect("a valid pattern"), to);
        words.map(compiled).into()
    });
    let code = |(piece, text): (Piece, &str)| match piece {
        Piece::Code => WORDS.iter().fold(text.to_owned(), |text, (from, to)| from.replace_all(&text, *to).into_owned()),
        Piece::Comment => " ".into(),
        _ => text.into(),
    };
    let folds = engine == Engine::Postgres && dialect != Dialect::Postgres;
    let name = |(piece, text): (Piece, &str)| {
        let text = if piece == Piece::Name { text.replace(['[', ']'], "\"") } else { text.into() };
        if piece == Piece::Name && folds { text.to_lowercase() } else { text }
    };
    pieces(&pieces(text).map(code).collect::<String>()).map(name).collect()
}

/// The statements that do on `engine` what `text` does in `dialect`. `now` is what SYSDATE gives.
pub fn rewrite(
    text: &str,
    dialect: Dialect,
    engine: Engine,
    now: Date,
    catalog: &mut dyn Catalog,
) -> Result<Vec<String>> {
    rewrite_with(text, &[], dialect, engine, now, catalog)
}

/// Likewise, knowing the kinds of `?1`, `?2` and so on.
pub fn rewrite_with(
    text: &str,
    parameters: &[Kind],
    dialect: Dialect,
    engine: Engine,
    now: Date,
    catalog: &mut dyn Catalog,
) -> Result<Vec<String>> {
    if (dialect, engine) == (Dialect::Postgres, Engine::Postgres) {
        return Ok(vec![text.into()]);
    }
    rewrite_fully(text, parameters, dialect, engine, now, catalog).map(|rewritten| rewritten.statements)
}

pub struct Rewritten {
    pub statements: Vec<String>,
    /// The name, if any, and the kind of each column of a query. None are known if it has a `*`.
    pub results: Vec<(String, Kind)>,
}

/// As [`rewrite_with`], and through the catalog even where the dialect stays.
pub fn rewrite_fully(
    text: &str,
    parameters: &[Kind],
    dialect: Dialect,
    engine: Engine,
    now: Date,
    catalog: &mut dyn Catalog,
) -> Result<Rewritten> {
    if text.len() > LONGEST {
        return refuse("a statement of more than 1 MiB");
    }
    let work = || {
        let kinds = (1..).zip(parameters).map(|(number, kind)| (format!("?{number}"), *kind)).collect();
        let mut rewriter = Rewriter { dialect, engine, now, kinds, tables: HashMap::new(), aliases: 0 };
        let mut results = Vec::new();
        let statements = rewriter.statement(&simplified(text, dialect, engine), catalog, &mut results)?;
        Ok(Rewritten { statements, results })
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size((text.len() << 12).clamp(16 << 20, STACK));
        let thread = thread.spawn_scoped(scope, work).map_err(|error| Diagnostic::new("io", error.to_string()))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(super) fn schema_and_table(name: &ObjectName) -> (Option<&str>, &str) {
    let mut parts = name.0.iter().rev().filter_map(|part| part.as_ident()).map(|part| part.value.as_str());
    let table = parts.next().unwrap_or_default();
    (parts.next(), table)
}

pub(super) fn last_name(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

/// The items of a query's first SELECT.
fn projection(statement: &Statement) -> &[SelectItem] {
    let Statement::Query(query) = statement else { return &[] };
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::Select(select) => return &select.projection,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return &[],
        };
    }
}

pub(super) fn result_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
            Some(name.value.clone())
        }
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last().map(|name| name.value.clone()),
        SelectItem::UnnamedExpr(_) => Some(String::new()),
        _ => None,
    }
}

pub(super) fn is_dual(name: &ObjectName) -> bool {
    last_name(name).is_some_and(|it| ["DUAL", "SYSDUMMY1"].iter().any(|dual| it.value.eq_ignore_ascii_case(dual)))
}

impl Rewriter {
    fn statement(
        &mut self,
        text: &str,
        catalog: &mut dyn Catalog,
        results: &mut Vec<(String, Kind)>,
    ) -> Result<Vec<String>> {
        let words: Vec<String> = text.split_whitespace().take(2).map(str::to_uppercase).collect();
        match words.first().map_or("", String::as_str) {
            // Each statement is committed anyway, and statistics change no row.
            "COMMIT" | "ANALYZE" | "COLLECT" | "RUNSTATS" => return Ok(Vec::new()),
            "BEGIN" | "DECLARE" | "IF" => return refuse("a block of procedural code"),
            "CALL" if self.engine == Engine::Postgres => return Ok(vec![text.into()]),
            "EXEC" | "EXECUTE" | "CALL" | "{CALL" => return refuse("a call of a procedure"),
            _ => {}
        }
        let mut statement = parse(text)?;
        match &statement {
            Statement::Query(_)
            | Statement::Insert(_)
            | Statement::Update(_)
            | Statement::Delete(_)
            | Statement::Merge(_) => {}
            Statement::Truncate(truncate) if truncate.table_names.len() == 1 && truncate.partitions.is_none() => {
                statement = parse(&format!("DELETE FROM {}", truncate.table_names[0].name))?;
            }
            _ => return refuse(words.join(" ")),
        }
        let mut names = Vec::new();
        _ = visit_relations(&statement, |name| {
            names.push(name.clone());
            Continue::<()>(())
        });
        let is_first = |name: &ObjectName| {
            last_name(name).zip(last_name(&names[0])).is_some_and(|(a, b)| a.value.eq_ignore_ascii_case(&b.value))
        };
        // To SQL Server that is one table, and to the others a join of two.
        if self.dialect == Dialect::SqlServer
            && matches!(&statement, Statement::Update(update) if update.from.is_some())
            && names[1..].iter().any(is_first)
        {
            return refuse("an UPDATE whose FROM names its table again");
        }
        let mut own = CommonTables::default();
        _ = sqlparser::ast::Visit::visit(&statement, &mut own);
        for (number, name) in names.iter().enumerate().filter(|(_, name)| !is_dual(name)) {
            let (schema, table) = schema_and_table(name);
            if table.contains('@') {
                return refuse(format!("the database link {table}"));
            }
            let schema = schema.filter(|schema| !schema.eq_ignore_ascii_case("dbo"));
            let found = catalog.table(schema, table, number == 0 && !matches!(statement, Statement::Query(_)))?;
            if name.0.len() == 1 && own.0.contains(&table.to_lowercase()) {
                if found.1.is_empty() {
                    continue;
                } else if !found.0.trim_matches('"').eq_ignore_ascii_case(table) {
                    return refuse(format!("WITH {table}, which is also a table's name,"));
                }
            }
            found.1.iter().for_each(|(column, kind)| self.learn(column.to_lowercase(), *kind));
            self.tables.insert(name.to_string(), found);
        }
        // A subquery's aliases are met after their uses, so a first pass only learns their kinds.
        _ = statement.clone().visit(self);
        let names: Vec<String> = projection(&statement).iter().map_while(result_name).collect();
        if let Break(problem) = statement.visit(self) {
            return Err(problem);
        }
        if names.len() == projection(&statement).len() {
            results.extend(names.into_iter().zip(projection(&statement).iter().map(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => self.kind(expr),
                _ => Kind::Unknown,
            })));
        }
        match &mut statement {
            Statement::Update(update) => update.assignments.iter_mut().for_each(|it| unqualify(&mut it.target)),
            Statement::Merge(merge) => return clauses::merge(merge, self.engine),
            _ => {}
        }
        Ok(vec![statement.to_string()])
    }

    /// A name that has two kinds has none, unless its table is named.
    fn learn(&mut self, name: String, kind: Kind) {
        let known = self.kinds.entry(name).or_insert(kind);
        if *known != kind {
            *known = if known.is_number() && kind.is_number() { Kind::Number } else { Kind::Unknown };
        }
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        match factor {
            TableFactor::Table { args: Some(_), name, .. } => return refuse(format!("the table function {name}")),
            TableFactor::Table { name, alias, .. } if is_dual(name) => {
                let alias = alias.take().map_or("dual".into(), |it| it.name.to_string());
                *name = vec![Ident::new(format!("(SELECT 'X' AS dummy) AS {alias}"))].into();
            }
            TableFactor::Table { name, alias, .. } => {
                alias.iter_mut().for_each(|alias| alias.explicit = true);
                let own = alias.as_ref().map(|it| &it.name).or(last_name(name)).map_or("", |it| &it.value);
                for (column, kind) in self.tables.get(&name.to_string()).map(|it| it.1.clone()).unwrap_or_default() {
                    self.learn(format!("{own}.{column}").to_lowercase(), kind);
                }
            }
            TableFactor::Derived { alias: alias @ None, .. } => {
                self.aliases += 1;
                *alias = clauses::alias(&format!("derived_{}", self.aliases))?;
            }
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => {}
            other => return refuse(other),
        }
        Ok(())
    }
}

pub(super) fn unqualify(target: &mut AssignmentTarget) {
    let names = match target {
        AssignmentTarget::ColumnName(name) => std::slice::from_mut(name),
        AssignmentTarget::Tuple(names) => names,
    };
    names.iter_mut().for_each(|name| drop(name.0.drain(..name.0.len() - 1)));
}

fn flow(result: Result<()>) -> ControlFlow<Diagnostic> {
    result.map_or_else(Break, Continue)
}

impl VisitorMut for Rewriter {
    type Break = Diagnostic;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Diagnostic> {
        flow(clauses::query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Diagnostic> {
        self.order_query(query);
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Diagnostic> {
        flow(clauses::select(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Diagnostic> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && self.kind(expr) != Kind::Unknown
            {
                self.learn(alias.value.to_lowercase(), self.kind(expr));
            }
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Diagnostic> {
        flow(self.factor(factor))
    }

    fn post_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Diagnostic> {
        if let Some((spelled, _)) = self.tables.get(&name.to_string()) {
            *name = vec![Ident::new(spelled)].into();
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Diagnostic> {
        flow(self.expression(expr))
    }
}
