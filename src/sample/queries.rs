//! Adds the values and conditions of SQL to a model, as far as the expression language can say them.

use super::datasets::Datasets;
use super::model::{Id, Model};
use crate::sql::{Formula, Kind};
use crate::value::{Type, Value, number};

/// The expression language's name for a unit of time.
fn unit(name: &str) -> &'static str {
    match name.to_lowercase().as_str() {
        "year" | "yy" | "yyyy" => "YYYY",
        "month" | "mm" | "m" => "MM",
        "hour" | "hh" => "HH",
        "minute" | "mi" | "n" => "MI",
        "second" | "ss" | "s" => "SS",
        _ => "DD",
    }
}

pub fn is_aggregate(formula: &Formula) -> bool {
    matches!(formula, Formula::Call(name, arguments)
        if ["COUNT", "SUM", "MIN", "MAX", "AVG"].contains(&name.as_str()) || arguments.iter().any(is_aggregate))
}

impl Model {
    /// `None` where its value cannot be told. What can fail is checked on every row.
    pub fn formula(&mut self, formula: &Formula, datasets: &Datasets) -> Option<Id> {
        let id = match formula {
            &Formula::Column(table, column) => {
                return Some(self.column(table, column, datasets.all[table].columns[column].ty.datatype));
            }
            Formula::Text(text) => return Some(self.literal(Type::String, Value::String(text))),
            Formula::Number(digits) => {
                return Some(match digits.parse() {
                    Ok(whole) => self.literal(Type::Bigint, Value::Integer(whole)),
                    Err(_) => self.literal(Type::Double, Value::Double(number::read_double(digits.as_bytes())?)),
                });
            }
            Formula::Cast(inner, kind) => {
                let inner = self.formula(inner, datasets)?;
                match kind {
                    Kind::Date => self.coerce(inner, Type::Date),
                    Kind::Integer | Kind::Number => self.coerce(inner, Type::Double),
                    Kind::Text => self.coerce(inner, Type::String),
                    Kind::Unknown => inner,
                }
            }
            Formula::Call(name, arguments) => {
                let ids: Vec<_> = arguments.iter().map(|it| self.formula(it, datasets)).collect();
                match name.as_str() {
                    "AND" => return Some(self.all(ids.into_iter().flatten())),
                    "OR" => {
                        self.branches.extend(ids.iter().flatten());
                        return Some(self.any(ids.into_iter().flatten()));
                    }
                    _ if let Some(number) = name.strip_prefix('?') => {
                        return self.bound.get(number.parse::<usize>().ok()?.checked_sub(1)?).copied();
                    }
                    "COUNT" | "ROWNUM" | "ROW_NUMBER" | "RANK" | "DENSE_RANK" => return Some(self.number(1)),
                    "NVL" | "ISNULL" | "IFNULL" | "COALESCE" | "MIN" | "MAX" | "SUM" | "AVG" => return *ids.first()?,
                    "CASE" => {
                        let null = self.literal(Type::Null, Value::Null);
                        let ty = self.ty(ids.get(1).copied().flatten().or(*ids.last()?)?);
                        return Some(self.choose(ty, &ids.iter().map(|id| id.unwrap_or(null)).collect::<Vec<_>>()));
                    }
                    _ => self.function(name, arguments, &ids.into_iter().collect::<Option<Vec<_>>>()?)?,
                }
            }
        };
        let always = self.number(1);
        self.checks.push((always, id));
        Some(id)
    }

    fn function(&mut self, name: &str, arguments: &[Formula], ids: &[Id]) -> Option<Id> {
        let is_date = |at: usize| ids.get(at).is_some_and(|&id| self.ty(id) == Type::Date);
        let text = match (name, arguments, ids) {
            ("=" | "<>" | "<" | "<=" | ">" | ">=", _, &[left, right]) => {
                self.pairs.extend((name == "=").then_some([left, right]));
                return self.compare(left, name, right);
            }
            ("SYSDATE" | "SYSTIMESTAMP" | "GETDATE" | "CURRENT_DATE" | "CURRENT_TIMESTAMP" | "NOW", ..) => {
                return Some(self.literal(Type::Date, Value::Date(self.now)));
            }
            ("TO_NUMBER", _, &[text, ..]) => return Some(self.coerce(text, Type::Double)),
            ("TO_DATE" | "DATE", _, &[text]) => return Some(self.coerce(text, Type::Date)),
            ("LIKE", [_, Formula::Text(pattern)], &[text, _]) => {
                let example = self.literal(Type::String, Value::String(&pattern.replace('%', "").replace('_', "X")));
                return self.apply(
                    if pattern.ends_with('%') { "SUBSTR(A0, 1, LENGTH(A1)) = A1" } else { "A0 = A1" },
                    &[text, example],
                );
            }
            ("-", ..) if is_date(0) && is_date(1) => "DATE_DIFF(A0, A1, 'DD')".into(),
            ("+" | "-", ..) if is_date(0) => format!("ADD_TO_DATE(A0, 'DD', {name}A1)"),
            ("+", _, &[text, _]) if self.ty(text) == Type::String => "A0 || A1".into(),
            ("+" | "-" | "*" | "/" | "||", ..) => format!("A0 {name} A1"),
            ("NOT", ..) => "NOT A0".into(),
            ("IS NULL", ..) => "ISNULL(A0)".into(),
            ("TRIM", ..) => "LTRIM(RTRIM(A0))".into(),
            ("LEN", ..) => "LENGTH(A0)".into(),
            ("TO_TIMESTAMP", ..) => "TO_DATE(A0, A1)".into(),
            ("ADD_MONTHS", ..) => "ADD_TO_DATE(A0, 'MM', A1)".into(),
            ("YEAR" | "MONTH" | "DAY", ..) => format!("GET_DATE_PART(A0, '{}')", unit(name)),
            ("DATEPART", [Formula::Text(part), _], _) => format!("GET_DATE_PART(A1, '{}')", unit(part)),
            ("DATEADD", [Formula::Text(part), ..], _) => format!("ADD_TO_DATE(A2, '{}', A1)", unit(part)),
            ("DATEDIFF", [Formula::Text(part), ..], _) => format!("DATE_DIFF(A2, A1, '{}')", unit(part)),
            ("" | "NULL", ..) => return None,
            _ => format!("{name}({})", (0..ids.len()).map(|at| format!("A{at}")).collect::<Vec<_>>().join(", ")),
        };
        self.apply(&text, ids)
    }
}
