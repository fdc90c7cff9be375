//! The Decimals of high precision. SQL gives each a fixed scale, so only what is exact at a known scale translates.

use super::sql::{Size, Sql};
use crate::expr::Call;
use crate::translate::Platform;
use crate::value::Type;
use crate::value::rounding::DECIMAL_DIGITS;

/// Whether PowerCenter would keep all its digits too.
pub fn is_exact(sql: &Sql) -> bool {
    sql.ty != Type::Decimal
        || sql.size.digits.zip(sql.size.scale).is_some_and(|(digits, scale)| digits + scale <= DECIMAL_DIGITS)
}

impl Platform {
    fn as_decimal(self, sql: &Sql, size: Size) -> Sql {
        let template = format!("cast(#1 as {})", self.type_name(Type::Decimal, size));
        self.sql(Type::Decimal, &template, &[sql]).sized(size)
    }

    pub fn rounded_decimal(self, n: &Sql, scale: u32) -> Sql {
        if n.size.scale.is_some_and(|own| own <= scale) {
            return n.clone();
        }
        let size = Size { digits: n.size.digits.map(|digits| digits + 1), scale: Some(scale) };
        self.as_decimal(&self.sql(Type::Decimal, &format!("round(!1, {scale})"), &[n]), size)
    }

    fn truncated_decimal(self, n: &Sql, scale: u32) -> Sql {
        if n.size.scale.is_some_and(|own| own <= scale) {
            return n.clone();
        }
        let unit = crate::value::Decimal::new(1, scale);
        self.as_decimal(
            &self.sql(Type::Decimal, &format!("!1 - !1 % {unit}"), &[n]),
            Size { scale: Some(scale), ..n.size },
        )
    }

    /// With at least `scale` decimals, and no other zeros after the point.
    pub fn decimal_text(self, n: &Sql, scale: u32) -> Sql {
        let size = Size {
            digits: n.size.digits.zip(n.size.scale).map(|(digits, own)| digits + own.max(scale) + 2),
            scale: None,
        };
        self.sql(Type::String, &format!("pc_with_decimals(pc_without_zeros(cast(!1 as text)), {scale})"), &[n])
            .sized(size)
    }

    /// The value of a call to or from a Decimal, and when it fails.
    pub(super) fn decimal_call(self, call: &Call, arguments: &[Sql]) -> Option<(Sql, Option<Sql>)> {
        let constant = |at: usize| arguments.get(at)?.text.parse::<u32>().ok();
        let first = arguments.first()?;
        let exact = match first.ty {
            Type::Decimal => first.clone(),
            ty if ty.is_integer() && call.gives == Type::Decimal => self.as_decimal(first, first.size),
            _ => return None,
        };
        let within = |n: Sql, low: String, high: String| {
            let fails = self.test(&format!("#1 <= {low} or #1 >= {high}"), &[&n]);
            (Sql::case(None, &[(fails.untrue(), n.clone())], &Sql::null(n.ty)).sized(n.size), Some(fails))
        };
        Some(match (call.name, constant(1)) {
            ("to decimal" | "TO_DECIMAL", _) if arguments.len() == 1 => (exact, None),
            ("to decimal", Some(digits)) => match self.rounded_decimal(&exact, constant(2)?) {
                n if n.size.within(digits) => (n, None),
                n => {
                    let limit = format!("1{}", "0".repeat(digits as usize));
                    let (n, fails) = within(n, format!("-{limit}"), limit);
                    let size = Size { digits: Some(digits), ..n.size };
                    (n.sized(size), fails)
                }
            },
            ("ROUND", Some(scale)) => (self.rounded_decimal(&exact, scale), None),
            ("TRUNC" | "TO_DECIMAL", Some(scale)) => (self.truncated_decimal(&exact, scale), None),
            ("to string", Some(scale)) => (self.decimal_text(&exact, scale), None),
            ("to integer", None) | ("TO_INTEGER" | "TO_BIGINT", Some(_)) => {
                let whole = if constant(1).unwrap_or(0) == 0 {
                    self.rounded_decimal(&exact, 0)
                } else {
                    self.truncated_decimal(&exact, 0)
                };
                let (low, high) = call.gives.range().into_inner();
                let (n, fails) = match whole.size.within(high.ilog10()) {
                    true => (whole, None),
                    false => within(whole, (i128::from(low) - 1).to_string(), (i128::from(high) + 1).to_string()),
                };
                (self.sql(call.gives, "cast(#1 as bigint)", &[&n]).sized(n.size), fails)
            }
            _ => return None,
        })
    }
}
