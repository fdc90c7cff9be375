//! The transformations that give rows a type or a transaction.

use super::{Built, Lowering};
use crate::diagnostic::Result;
use crate::expr::{Expr, Op};
use crate::translate::relational::Flow;
use crate::value::Type;

impl Lowering<'_, '_> {
    pub(super) fn update_strategy(
        &mut self,
        expression: &Expr,
        forwards_rejects: bool,
        flow: &mut Flow,
        built: &Built,
    ) -> Result<()> {
        let flag = self.condition(flow, expression, built)?;
        // Only a Data driven session obeys it.
        if self.plan.options.treat_source_rows_as.is_some() {
            return Ok(());
        }
        let mut flags = possible(expression).unwrap_or(vec![-1, 0, 1, 2, 3]);
        let is_plain = flags.iter().all(|it| (0..=3).contains(it));
        let flag = if is_plain {
            flag
        } else {
            self.platform.sql(Type::Bigint, "case !1 when 1 then 1 when 2 then 2 when 3 then 3 else 0 end", &[&flag])
        };
        let flag = self.program.define(flow, "row_type", &flag.value());
        if !forwards_rejects && flags.contains(&3) {
            self.program.filter(flow, &self.platform.test("#1 <> 3", &[&flag]));
            flags.retain(|&it| it != 3);
        }
        flow.row_type = Some((flag, flags.into_iter().map(|it| if (0..=3).contains(&it) { it } else { 0 }).collect()));
        Ok(())
    }

    /// Numbers each row's transaction.
    pub(super) fn transaction_control(&mut self, expression: &Expr, flow: &mut Flow, built: &Built) -> Result<()> {
        let (action, actions) =
            (self.condition(flow, expression, built)?, possible(expression).unwrap_or(vec![-1, 1, 2, 3, 4]));
        let action = self.program.define(flow, "tc_action", &action.value());
        if actions.iter().any(|it| !(0..=4).contains(it)) {
            let invalid = self.platform.test("#1 in (0, 1, 2, 3, 4)", &[&action]).untrue();
            self.abort_where(flow, &invalid, "the Transaction Control Condition is not one of the five TC_ constants");
        }
        self.may_roll_back |= actions.iter().any(|it| (3..=4).contains(it));
        let ended = format!(
            "count(case when #1 <> 0 then 1 end) {}",
            self.program.over(&[], Some(&flow.order), Some("unbounded"))
        );
        let template = if actions.iter().any(|it| [2, 4].contains(it)) {
            ended + " - cast(#1 in (2, 4) as integer)"
        } else {
            ended
        };
        flow.transaction = Some(self.program.define_over(
            flow,
            "transaction",
            &self.platform.sql(Type::Bigint, &template, &[&action]),
        ));
        Ok(())
    }
}

/// All that a flag can be, where it is only ever a constant. NULL and a fraction count as -1.
fn possible(expr: &Expr) -> Option<Vec<i64>> {
    let arms = match expr.op {
        Op::If => &expr.arguments[..],
        Op::Decode => &expr.arguments[1..],
        _ => return Some(vec![crate::plan::as_text(expr.constant()?.get()).parse().unwrap_or(-1)]),
    };
    arms.chunks(2).map(|arm| possible(&arm[arm.len() - 1])).collect::<Option<Vec<_>>>().map(|all| all.concat())
}
