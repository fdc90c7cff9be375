//! Rewrites expressions, innermost first. Each becomes text, whose kind is remembered.

use sqlparser::ast::{
    BinaryOperator as Op, CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, OrderByExpr,
    OrderByKind, OrderBySort, Query, SelectItem, SetExpr, TrimWhereField, Value, WindowType,
};

use super::functions::{self, fill};
use super::rewrite::{Rewriter, raw, refuse};
use super::{Dialect, Engine, Kind, clauses};
use crate::diagnostic::Result;

pub type Typed = (String, Kind);

/// A template repeats its arguments, so nested calls could multiply without bound.
const LONGEST: usize = 4 << 20;

/// CONVERT's styles for dates.
#[rustfmt::skip]
const STYLES: [(&str, &str); 9] = [
    ("23", "YYYY-MM-DD"), ("101", "MM/DD/YYYY"), ("103", "DD/MM/YYYY"), ("104", "DD.MM.YYYY"), ("108", "HH24:MI:SS"),
    ("111", "YYYY/MM/DD"), ("112", "YYYYMMDD"), ("120", "YYYY-MM-DD HH24:MI:SS"), ("121", "YYYY-MM-DD HH24:MI:SS.MS"),
];

fn arguments(call: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &call.args else { return Vec::new() };
    let plain = list
        .args
        .iter()
        .map(|it| if let FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) = it { Some(it) } else { None });
    plain.flatten().collect()
}

pub fn first_known(kinds: impl IntoIterator<Item = Kind>) -> Kind {
    kinds
        .into_iter()
        .filter(|kind| *kind != Kind::Unknown)
        .reduce(|a, b| if a == Kind::Integer { b } else { a })
        .unwrap_or(Kind::Unknown)
}

impl Rewriter {
    pub fn kind(&self, expr: &Expr) -> Kind {
        let known = |name: &str| self.kinds.get(name).or_else(|| self.kinds.get(&name.to_lowercase())).copied();
        match expr {
            Expr::Identifier(name) => known(&name.value),
            Expr::CompoundIdentifier(parts) if let [.., table, name] = &parts[..] => {
                known(&format!("{}.{}", table.value, name.value)).or_else(|| known(&name.value))
            }
            Expr::Value(value) => match &value.value {
                Value::Number(digits, _) => {
                    Some(if digits.parse::<i64>().is_ok() { Kind::Integer } else { Kind::Number })
                }
                Value::SingleQuotedString(_) => Some(Kind::Text),
                Value::Placeholder(name) => known(name),
                _ => None,
            },
            Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => Some(self.kind(inner)),
            Expr::Case { conditions, else_result, .. } => Some(first_known(
                conditions.iter().map(|it| &it.result).chain(else_result.as_deref()).map(|it| self.kind(it)),
            )),
            Expr::Subquery(query) if let SetExpr::Select(select) = &*query.body => match select.projection.first() {
                Some(SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) => Some(self.kind(expr)),
                _ => None,
            },
            _ => None,
        }
        .unwrap_or(Kind::Unknown)
    }

    fn typed(&self, expr: &Expr) -> Typed {
        (expr.to_string(), self.kind(expr))
    }

    pub fn either(&self, sqlite: &str, postgres: &str, arguments: &[&Typed], kind: Kind) -> Typed {
        let arguments: Vec<_> = arguments.iter().map(|(text, _)| text.clone()).collect();
        (fill(if self.engine == Engine::Sqlite { sqlite } else { postgres }, &arguments), kind)
    }

    pub fn is_oracle(&self) -> bool {
        self.dialect == Dialect::Oracle
    }

    /// Makes an operand comparable with others of this kind.
    pub fn coerced(&self, operand: Typed, kind: Kind) -> Typed {
        match (kind, operand.1) {
            (Kind::Date, Kind::Text) => self.either("=D1", "CAST(#1 AS timestamp)", &[&operand], kind),
            // SQLite holds dates as text, which its owner may have spelled in another way.
            (Kind::Date, _) => self.either("=D1", "#1", &[&operand], kind),
            (Kind::Integer | Kind::Number, Kind::Text) => {
                self.either("=N1", "CAST(#1 AS numeric)", &[&operand], Kind::Number)
            }
            // It may be a date, whose year SQLite would take for a number.
            (Kind::Number, Kind::Unknown) => self.either("=N1", "#1", &[&operand], kind),
            _ => operand,
        }
    }

    fn compare(&self, operands: &mut [&mut Expr]) {
        let kinds: Vec<Kind> = operands.iter().map(|it| self.kind(it)).collect();
        let Some(kind) = [Kind::Date, Kind::Number, Kind::Integer].into_iter().find(|it| kinds.contains(it)) else {
            return;
        };
        operands.iter_mut().for_each(|it| **it = raw(self.coerced(self.typed(it), kind).0));
    }

    pub fn clock(&self, name: &str) -> Option<Typed> {
        let format = match name.to_uppercase().as_str() {
            "CURRENT_DATE" if !self.is_oracle() => "'%F 00:00:00'",
            "SYSDATE" | "CURRENT_DATE" => "'%F %T'",
            "GETDATE" | "SYSDATETIME" | "SYSTIMESTAMP" | "CURRENT_TIMESTAMP" | "LOCALTIMESTAMP" | "NOW" => "'%F %T%.f'",
            _ => return None,
        };
        Some(self.either("#1", "TIMESTAMP #1", &[&(self.now.format(format).to_string(), Kind::Text)], Kind::Date))
    }

    pub fn expression(&mut self, expr: &mut Expr) -> Result<()> {
        let (text, kind) = match expr {
            _ if clauses::is_rownum(expr) => return refuse("ROWNUM in this place"),
            Expr::OuterJoin(_) => return refuse("(+) in this place"),
            Expr::Identifier(name) if name.quote_style.is_none() => match self.clock(&name.value) {
                Some(now) => now,
                None if name.value.starts_with('$') => return Err(super::undefined(&name.value)),
                None if name.value.eq_ignore_ascii_case("USER") || name.value.starts_with('@') => return refuse(name),
                None => return Ok(()),
            },
            Expr::CompoundIdentifier(parts) => {
                parts.drain(..parts.len().saturating_sub(2));
                let sequence =
                    parts.last().is_some_and(|it| ["NEXTVAL", "CURRVAL"].contains(&&*it.value.to_uppercase()));
                return if sequence { refuse(format!("the sequence in {expr}")) } else { Ok(()) };
            }
            Expr::Value(value) => {
                if let Value::SingleQuotedString(text) | Value::NationalStringLiteral(text) = &value.value {
                    // The library's own spelling takes two quotes in a value for one that is already escaped.
                    let spelled = format!("'{}'", text.replace('\'', "''"));
                    if text.is_empty() && self.is_oracle() {
                        ("NULL".into(), Kind::Unknown)
                    } else {
                        (spelled, Kind::Text)
                    }
                } else {
                    return Ok(());
                }
            }
            Expr::TypedString(literal) => self.cast((literal.value.to_string(), Kind::Text), &literal.data_type)?,
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None, .. } => {
                self.cast(self.typed(expr), data_type)?
            }
            Expr::Convert { is_try: false, expr, data_type: Some(to), styles, .. } => {
                let mut value = self.typed(expr);
                if let Some(style) = styles.first().map(ToString::to_string) {
                    let Some((_, format)) = STYLES.iter().find(|it| it.0 == style) else {
                        return refuse(format!("CONVERT's style {style}"));
                    };
                    let name = if Kind::of_declared(&to.to_string()) == Kind::Date { "TO_DATE" } else { "TO_CHAR" };
                    if (name == "TO_DATE") != (value.1 == Kind::Date) {
                        value = self.call(name, vec![value, (format!("'{format}'"), Kind::Text)])?;
                    }
                }
                self.cast(value, to)?
            }
            Expr::Cast { .. } | Expr::Convert { .. } | Expr::Prior(_) | Expr::AtTimeZone { .. } => return refuse(expr),
            Expr::BinaryOp { left, op: Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq, right } => {
                self.compare(&mut [left, right]);
                return Ok(());
            }
            Expr::Between { expr, low, high, .. } => {
                self.compare(&mut [expr, low, high]);
                return Ok(());
            }
            Expr::In { expr, target, .. } => {
                match target {
                    sqlparser::ast::InTarget::List(list) => {
                        self.compare(&mut list.iter_mut().chain([&mut **expr]).collect::<Vec<_>>())
                    }
                    _ => self.compare(&mut [expr]),
                }
                return Ok(());
            }
            Expr::Like { pattern, .. } if self.dialect == Dialect::SqlServer && pattern.to_string().contains('[') => {
                return refuse("LIKE with [ ]");
            }
            Expr::Like { pattern, escape_char: None, .. } if self.engine == Engine::Postgres => {
                **pattern = raw(format!("{pattern} ESCAPE ''"));
                return Ok(());
            }
            Expr::BinaryOp { left, op: op @ (Op::Plus | Op::Minus), right }
                if let Expr::Interval(interval) = &**right =>
            {
                let unit = interval.leading_field.as_ref().filter(|_| interval.last_field.is_none());
                let count = format!("{op}{}", interval.value.to_string().trim_matches('\''));
                let Some(unit) = unit.filter(|_| count.parse::<i64>().is_ok()) else { return refuse(interval) };
                self.call("DATEADD", vec![(unit.to_string(), Kind::Text), (count, Kind::Integer), self.typed(left)])?
            }
            Expr::BinaryOp {
                left,
                op: op @ (Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::StringConcat),
                right,
            } => self.operator(self.typed(left), op, self.typed(right))?,
            Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let operands = [Some(&**expr), substring_from.as_deref(), substring_for.as_deref()];
                self.call(
                    if *shorthand { "SUBSTR" } else { "SUBSTRING" },
                    operands.into_iter().flatten().map(|it| self.typed(it)).collect(),
                )?
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "LTRIM",
                    Some(TrimWhereField::Trailing) => "RTRIM",
                    _ => "TRIM",
                };
                let operands =
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten());
                self.call(name, operands.map(|it| self.typed(it)).collect())?
            }
            Expr::Extract { field, expr, .. } => self.call(&field.to_string(), vec![self.typed(expr)])?,
            Expr::Floor { expr, .. } => self.call("FLOOR", vec![self.typed(expr)])?,
            Expr::Ceil { expr, .. } => self.call("CEIL", vec![self.typed(expr)])?,
            Expr::Function(call) => {
                let name = call.name.to_string().to_uppercase();
                let operands: Vec<_> = arguments(call).into_iter().map(|it| self.typed(it)).collect();
                if let Some(WindowType::WindowSpec(window)) = &mut call.over {
                    window.order_by.iter_mut().for_each(|key| self.order(key, true));
                }
                let kind = first_known(operands.iter().map(|it| it.1));
                match functions::portable(&name) {
                    Some(_)
                        if name == "AVG"
                            && kind == Kind::Integer
                            && matches!(self.dialect, Dialect::SqlServer | Dialect::Db2) =>
                    {
                        self.call("INT", vec![(call.to_string(), Kind::Number)])?
                    }
                    Some(own) => {
                        (call.to_string(), first_known([own].into_iter().chain((own == Kind::Unknown).then_some(kind))))
                    }
                    None if call.over.is_some() => return refuse(format!("the function {name}")),
                    None => self.call(&name, operands)?,
                }
            }
            _ => return Ok(()),
        };
        if text.len() > LONGEST {
            return refuse("an expression nested so deeply");
        }
        self.kinds.insert(text.clone(), kind);
        *expr = raw(text);
        Ok(())
    }

    fn operator(&self, left: Typed, op: &Op, right: Typed) -> Result<Typed> {
        let both = [&left, &right];
        Ok(match (left.1, op, right.1) {
            (_, Op::StringConcat, _) if self.is_oracle() => self.call("CONCAT", vec![left, right])?,
            (_, Op::StringConcat, _) => (format!("({} || {})", left.0, right.0), Kind::Text),
            (Kind::Text, Op::Plus, Kind::Text | Kind::Unknown) | (Kind::Unknown, Op::Plus, Kind::Text)
                if self.dialect == Dialect::SqlServer =>
            {
                (format!("({} || {})", left.0, right.0), Kind::Text)
            }
            (Kind::Date, Op::Minus, Kind::Date) if matches!(self.dialect, Dialect::SqlServer | Dialect::Db2) => {
                return refuse("a date less a date");
            }
            (Kind::Date, Op::Minus, Kind::Date) => {
                let postgres = "(extract(epoch FROM CAST(#1 AS timestamp) - CAST(#2 AS timestamp)) / 86400)";
                self.either("=DATE_DIFF(D1, D2, 'DD')", postgres, &both, Kind::Number)
            }
            (Kind::Date, Op::Plus | Op::Minus, _) => {
                let sqlite = format!("=ADD_TO_DATE(D1, 'SS', ROUND(0 {op} N2 * 86400))");
                self.either(&sqlite, &format!("(#1 {op} round((#2) * 86400) * interval '1 second')"), &both, Kind::Date)
            }
            (_, Op::Plus, Kind::Date) => self.operator(right, op, left)?,
            (Kind::Integer, Op::Divide, Kind::Integer) if !self.is_oracle() => {
                self.either("=TRUNC(N1 / N2)", "(#1 / #2)", &both, Kind::Integer)
            }
            (_, Op::Divide, _) => {
                self.either("=N1 / N2", "(CAST(#1 AS numeric) / CAST(#2 AS numeric))", &both, Kind::Number)
            }
            (a, _, b) => {
                let kind = if (a, b) == (Kind::Integer, Kind::Integer) { a } else { Kind::Number };
                (format!("{} {op} {}", self.coerced(left, Kind::Number).0, self.coerced(right, Kind::Number).0), kind)
            }
        })
    }

    fn order(&self, key: &mut OrderByExpr, collates: bool) {
        let nulls_low = matches!(self.dialect, Dialect::SqlServer | Dialect::Teradata);
        key.options.nulls_first.get_or_insert(nulls_low != matches!(key.options.sort, Some(OrderBySort::Desc)));
        if collates && self.engine == Engine::Postgres && self.kind(&key.expr) == Kind::Text {
            key.expr = raw(format!("{} COLLATE \"C\"", key.expr));
        }
    }

    pub fn order_query(&self, query: &mut Query) {
        let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|it| &mut it.kind) else { return };
        for key in keys {
            // A key that names a column of the result takes no collation itself, so that column is given it.
            let mut collates = false;
            if let SetExpr::Select(select) = &mut *query.body {
                let name = key.expr.to_string().to_lowercase();
                let named = select.projection.iter_mut().zip(1..).find_map(|(item, number): (_, usize)| {
                    let (expr, alias) = match item {
                        SelectItem::ExprWithAlias { expr, alias } => (expr, alias.to_string()),
                        SelectItem::UnnamedExpr(expr) => (expr, String::new()),
                        _ => return None,
                    };
                    let repeats = select.distinct.is_some() && expr.to_string().to_lowercase() == name;
                    if repeats {
                        key.expr = raw(number.to_string());
                    }
                    (repeats || alias.to_lowercase() == name || number.to_string() == name).then_some(expr)
                });
                collates = named.is_none() && select.distinct.is_none();
                if let Some(expr) = named.filter(|it| self.engine == Engine::Postgres && self.kind(it) == Kind::Text) {
                    *expr = raw(format!("{expr} COLLATE \"C\""));
                }
            }
            self.order(key, collates);
        }
    }
}
