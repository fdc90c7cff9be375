//! An expression of SQL as a [`Formula`].

use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};

use super::{Formula, Reader, Relation, call, first, unless};
use crate::sql::Kind;
use crate::sql::rewrite::last_name;

impl Reader<'_> {
    pub(super) fn column(&mut self, qualifier: Option<&str>, name: &str) -> Formula {
        let is_meant = |it: &&(String, Relation)| qualifier.is_none_or(|name| name.eq_ignore_ascii_case(&it.0));
        let held = |relation: &Relation| match relation {
            Relation::Table(table) => self.schema.find(*table, name).map(|it| Formula::Column(*table, it)),
            Relation::Derived(results) => {
                results.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.clone())
            }
        };
        // A derived table may select `*` from one whose columns are still unknown.
        let tables = |relation: &Relation| match relation {
            Relation::Table(table) => vec![*table],
            Relation::Derived(results) => {
                let open = results.iter().filter(|it| it.0 == "*");
                open.filter_map(|it| if let Formula::Column(table, _) = it.1 { Some(table) } else { None }).collect()
            }
        };
        for scope in self.scopes.iter().rev() {
            if let Some(found) = scope.iter().filter(is_meant).find_map(|it| held(&it.1)) {
                return found;
            }
            let open: Vec<usize> = scope.iter().filter(is_meant).flat_map(|it| tables(&it.1)).collect();
            let incomplete = open.iter().find(|&&table| !self.schema.is_complete(table));
            let outside = || self.scopes.iter().flatten().filter(is_meant).any(|it| held(&it.1).is_some());
            if let Some(&table) = incomplete.or(open.first().filter(|_| qualifier.is_some() || !outside())) {
                let column = self.schema.find(table, name).or_else(|| self.schema.add(table, name, open.len() == 1));
                return column.map_or(call("NULL", []), |column| Formula::Column(table, column));
            }
        }
        call("NULL", [])
    }

    pub(super) fn expr(&mut self, expr: &Expr) -> Formula {
        const VALUES: [&str; 7] =
            ["SYSDATE", "SYSTIMESTAMP", "CURRENT_DATE", "CURRENT_TIMESTAMP", "ROWNUM", "USER", "DEFAULT"];
        match expr {
            Expr::Identifier(name) if name.value.starts_with('$') => call("NULL", []),
            Expr::Identifier(name) if name.quote_style.is_none() && VALUES.contains(&&*name.value.to_uppercase()) => {
                call(&name.value.to_uppercase(), [])
            }
            Expr::Identifier(name) => self.column(None, &name.value),
            Expr::CompoundIdentifier(parts) if let [.., table, name] = &parts[..] => {
                self.column(Some(&table.value), &name.value)
            }
            Expr::Value(value) => match &value.value {
                Value::Number(digits, _) => Formula::Number(digits.clone()),
                Value::Placeholder(name) => call(name, []),
                other => other.clone().into_string().map_or(call("NULL", []), Formula::Text),
            },
            Expr::TypedString(typed) => {
                let text = Formula::Text(typed.value.value.clone().into_string().unwrap_or_default());
                Formula::Cast(text.into(), Kind::of_declared(&typed.data_type.to_string()))
            }
            Expr::Cast { expr, data_type, .. } | Expr::Convert { expr, data_type: Some(data_type), .. } => {
                Formula::Cast(self.expr(expr).into(), Kind::of_declared(&data_type.to_string()))
            }
            Expr::Nested(inner) | Expr::OuterJoin(inner) => self.expr(inner),
            Expr::BinaryOp { left, op, right } => {
                let symbol = if *op == BinaryOperator::NotEq { "<>".into() } else { op.to_string() };
                call(&symbol, [self.expr(left), self.expr(right)])
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => call("NOT", [self.expr(expr)]),
            Expr::UnaryOp { op, expr } => call(&op.to_string(), [Formula::Number("0".into()), self.expr(expr)]),
            Expr::IsNull(inner) => call("IS NULL", [self.expr(inner)]),
            Expr::IsNotNull(inner) => call("NOT", [call("IS NULL", [self.expr(inner)])]),
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let value = self.expr(expr);
                unless(*negated, call("OR", list.iter().map(|it| call("=", [value.clone(), self.expr(it)]))))
            }
            Expr::In { expr, target: InTarget::Subquery(subquery), negated, .. } => {
                let values = if let Expr::Tuple(all) = &**expr { self.parts(all, 0) } else { vec![self.expr(expr)] };
                let (results, needs) = self.apart(|reader| reader.query(subquery));
                let equal = values.into_iter().zip(results).map(|(value, result)| call("=", [value, result.1]));
                unless(*negated, call("AND", [needs].into_iter().chain(equal)))
            }
            Expr::Exists { subquery, negated } => unless(*negated, self.apart(|reader| reader.query(subquery)).1),
            Expr::Subquery(query) => first(self.query(query)),
            Expr::Between { expr, negated, low, high } => {
                let value = self.expr(expr);
                let bounds = [call(">=", [value.clone(), self.expr(low)]), call("<=", [value, self.expr(high)])];
                unless(*negated, call("AND", bounds))
            }
            Expr::Like { negated, .. } | Expr::ILike { negated, .. } => {
                unless(*negated, call("LIKE", self.parts(expr, 1)))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_ref().map(|it| self.expr(it));
                let mut arms = Vec::new();
                for arm in conditions {
                    let test = self.expr(&arm.condition);
                    arms.push(operand.clone().map_or(test.clone(), |operand| call("=", [operand, test])));
                    arms.push(self.expr(&arm.result));
                }
                call(
                    "CASE",
                    arms.into_iter().chain([else_result.as_ref().map_or(call("NULL", []), |it| self.expr(it))]),
                )
            }
            Expr::Function(function) => {
                let name = last_name(&function.name).map(|it| it.value.to_uppercase()).unwrap_or_default();
                self.mention(&function.over);
                let sqlparser::ast::FunctionArguments::List(list) = &function.args else {
                    return call(&name, self.parts(&function.args, 0));
                };
                // The first argument of these is a unit, spelled as a column is.
                let has_unit = ["DATEADD", "DATEDIFF", "DATEPART", "DATENAME"].contains(&name.as_str());
                let mut arguments = Vec::new();
                for (number, argument) in list.args.iter().enumerate() {
                    let unit = (has_unit && number == 0).then(|| vec![Formula::Text(argument.to_string())]);
                    arguments.extend(unit.unwrap_or_else(|| self.parts(argument, 0)));
                }
                call(&name, arguments)
            }
            Expr::Substring { .. } => call("SUBSTR", self.parts(expr, 1)),
            Expr::Trim { expr, .. } => call("TRIM", [self.expr(expr)]),
            Expr::Extract { field, expr, .. } => call("DATEPART", [Formula::Text(field.to_string()), self.expr(expr)]),
            _ => call("", self.parts(expr, 1)),
        }
    }
}
