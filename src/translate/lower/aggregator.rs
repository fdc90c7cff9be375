//! The Aggregator transformation.

use petgraph::graph::NodeIndex;

use super::formulas::Aggregates;
use super::{Built, Lowering};
use crate::diagnostic::Result;
use crate::expr::{Expr, Op, Summary};
use crate::plan::Aggregator;
use crate::translate::refuse;
use crate::translate::relational::{Flow, Key};
use crate::translate::scalar::{Lowered, Size, Sql, choose, size_of_type};
use crate::value::Type;

impl Lowering<'_, '_> {
    pub(super) fn aggregator(
        &mut self,
        index: NodeIndex,
        aggregator: &Aggregator,
        flow: &mut Flow,
        built: &mut Built,
    ) -> Result<()> {
        if self.plan.options.incremental_aggregation {
            return refuse("incremental aggregation");
        }
        self.variables(index, flow, built)?;
        let own = self.key_ports(index, &aggregator.group_by, flow, built)?;
        let scope: Vec<Sql> = flow.scoped(aggregator.scope).into_iter().collect();
        flow.row_type = None;
        let outer = Expr::aggregates(self.plan.evaluated(index).into_iter().map(|(_, formula)| &formula.expr));
        let inner = Expr::aggregates(outer.iter().flat_map(|call| &call.arguments));
        let (mut keys, mut results) = ([scope.clone(), own].concat(), Aggregates::new());
        if !inner.is_empty() {
            self.group(index, &keys, &inner, false, flow, built, &mut results)?;
            keys = scope;
        }
        let keeps_order =
            inner.is_empty() && aggregator.sorted_input && self.plan.options.treat_source_rows_as.is_some();
        self.group(index, &keys, &outer, keeps_order, flow, built, &mut results)?;
        self.outputs(index, flow, built, &results)
    }

    /// One row for each value of `keys`, whose other ports are its last row's.
    #[expect(clippy::too_many_arguments, reason = "what a group is made of, and what it makes")]
    fn group(
        &mut self,
        index: NodeIndex,
        keys: &[Sql],
        calls: &[&Expr],
        keeps_order: bool,
        flow: &mut Flow,
        built: &mut Built,
        results: &mut Aggregates,
    ) -> Result<()> {
        let (platform, mut values) = (self.platform, Vec::new());
        for call in calls {
            let mut value = self.evaluate(flow, &call.arguments[0], &built.ports, results)?;
            if let Some(filter) = call.arguments.get(1) {
                let nothing = Sql::null(value.sql.ty).into();
                value = choose(vec![self.evaluate(flow, filter, &built.ports, results)?, value, nothing]);
            }
            values.push(self.settle(flow, value)?.value());
        }
        let totals = calls
            .iter()
            .zip(&values)
            .map(|(call, value)| self.aggregate(call, value, keys, flow))
            .collect::<Result<Vec<_>>>()?;
        let backwards: Vec<Key> = flow.order.iter().map(Key::reversed).collect();
        let from_end = self.program.number(flow, "from_end", keys, &backwards);
        let step = self.program.group(flow, Some(keys));
        let mut last = |name: &str, value: &Sql| match value.is_null() || keys.contains(value) {
            true => value.clone(),
            false => {
                let last = platform.sql(value.ty, "max(case when #2 = 1 then #1 end)", &[value, &from_end]);
                self.program.define_in(step, name, &Sql { never_null: value.never_null, ..last.sized(value.size) })
            }
        };
        built
            .ports
            .iter_mut()
            .zip(&self.plan.graph[index].ports)
            .for_each(|(value, port)| *value = last(&port.name, value));
        let order = match keeps_order {
            true => flow.order.iter().map(|key| Key { sql: last("last_row", &key.sql), ..key.clone() }).collect(),
            false => keys.iter().cloned().map(Key::of).collect(),
        };
        flow.reorder(order);
        for (call, total) in calls.iter().zip(totals) {
            let Op::Aggregate(aggregate) = &call.op else { continue };
            let total = self.program.define_in(step, &format!("{}_of_group", aggregate.name), &total);
            if aggregate.summary == Summary::Sum && call.ty == Type::Integer {
                let fails = platform.test("#1 not between -2147483648 and 2147483647", &[&total]);
                self.settle(flow, Lowered { fails: Some(fails), ..total.clone().into() })?;
            }
            results.insert(std::ptr::from_ref(*call), total);
        }
        Ok(())
    }

    fn aggregate(&mut self, call: &Expr, value: &Sql, keys: &[Sql], flow: &mut Flow) -> Result<Sql> {
        let (Op::Aggregate(aggregate), platform, ty) = (&call.op, self.platform, call.ty) else {
            unreachable!("an aggregate")
        };
        let simple = |template: &str| platform.sql(ty, template, &[value]);
        Ok(match aggregate.summary {
            Summary::Count => Sql {
                never_null: true,
                ..simple(if value.never_null { "count(*)" } else { "count(!1)" }).sized(Size::whole(18))
            },
            Summary::Sum => {
                let digits = (ty == Type::Decimal).then(|| 28_u32.saturating_sub(value.size.scale.unwrap_or(0)));
                let size = size_of_type(ty, Size { digits, scale: value.size.scale });
                simple(&if ty == Type::Double {
                    "sum(!1)".into()
                } else {
                    format!("cast(sum(!1) as {})", platform.type_name(ty, size))
                })
                .sized(size)
            }
            Summary::Extreme(side) => platform
                .sql(ty, if side.is_lt() { "min(^1)" } else { "max(^1)" }, &[&platform.typed(value)])
                .sized(value.size),
            Summary::First | Summary::Last => {
                let value = self.program.define(flow, "candidate", value);
                let order: Vec<Key> = flow
                    .order
                    .iter()
                    .map(|key| if aggregate.summary == Summary::Last { key.reversed() } else { key.clone() })
                    .collect();
                let place = self.program.number(
                    flow,
                    "place",
                    &[keys, &[platform.test("#1 is null", &[&value])]].concat(),
                    &order,
                );
                platform.sql(ty, "max(case when #2 = 1 then #1 end)", &[&value, &place]).sized(value.size)
            }
            _ if ty == Type::Decimal => return refuse(format!("{} in high precision", aggregate.name)),
            Summary::Average => simple("avg(!1)").sized(Size { scale: None, ..value.size }),
            Summary::Variance => simple("case when count(!1) = 1 then 0 else var_samp(!1) end"),
            Summary::Deviation => simple("case when count(!1) = 1 then 0 else stddev_samp(!1) end"),
            Summary::Percentile(percent @ 0..=100) => {
                let value = self.program.define(flow, "candidate", value);
                let place = self.program.number(flow, "place", keys, &[Key::of(value.clone())]);
                let template = format!("(count(#1) {} + 1) * {percent}", self.program.over(keys, None, None));
                let hundredths =
                    self.program.define_over(flow, "hundredths", &platform.sql(Type::Bigint, &template, &[&value]));
                let (low, high) =
                    ("max(case when #2 * 100 <= #3 then #1 end)", "min(case when #2 * 100 > #3 then #1 end)");
                let template = format!("coalesce({low} + ({high} - {low}) * (max(#3) % 100) / 100, {low}, {high})");
                platform.sql(ty, &template, &[&value, &place, &hundredths])
            }
            Summary::Percentile(_) => return refuse("a percentile outside 0 to 100"),
        })
    }
}
