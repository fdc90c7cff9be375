//! The Aggregator transformation.

use std::collections::HashMap;

use petgraph::graph::NodeIndex;

use super::carry::Carry;
use super::groups::{Call, Groups, Incremental};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::batch::{Batch, Fate, Flow, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::lower::{literal, node, read};
use crate::engine::program::{Live, Operator};
use crate::engine::store::KeyPart;
use crate::expr::{Expr, Op};
use crate::plan::Aggregator;
use crate::value::Value;

/// The slot of each aggregate call's result.
type Results = HashMap<*const Expr, Slot>;

/// Skips the groups for which an aggregate failed, and so left its message in this slot.
struct SkipFailed(Slot);

fn result(results: &Results, call: &Expr) -> Option<Expr> {
    results.get(&std::ptr::from_ref(call)).copied().map(read)
}

impl Builder<'_> {
    pub fn aggregator(
        &mut self,
        index: NodeIndex,
        aggregator: &Aggregator,
        input: Stream,
        built: &mut Built,
    ) -> Result<Stream> {
        let stream = self.variables(index, input, built, &|_| None)?;
        let (mut stream, slots) = self.key_ports(index, &aggregator.group_by, stream, built)?;
        let mut keys: Vec<_> =
            stream.scoped(aggregator.scope).into_iter().chain(slots.iter().map(|&slot| KeyPart::of(slot))).collect();
        let flagged = stream.row_type.take().is_some() || stream.transaction.is_some();
        let outer = Expr::aggregates(self.plan.evaluated(index).into_iter().map(|(_, formula)| &formula.expr));
        let inner = Expr::aggregates(outer.iter().flat_map(|call| &call.arguments));
        let (mut results, incremental) = (Results::new(), self.plan.options.incremental_aggregation);
        let computed_key = slots.iter().any(|slot| !built.ports.contains(slot));
        if incremental && (flagged || !inner.is_empty() || computed_key) {
            let what = "after an Update Strategy, by transaction, by an output port, or with nested aggregates";
            return Err(Diagnostic::new(
                "unsupported-incremental-aggregation",
                format!("incremental aggregation cannot run {what}"),
            ));
        }
        if !inner.is_empty() {
            stream = self.group(stream, keys, &slots, &inner, built, &mut results)?;
            keys = stream.scoped(aggregator.scope).into_iter().collect();
        } else if aggregator.sorted_input && !incremental && self.plan.options.treat_source_rows_as.is_some() {
            let run;
            (stream, run) = self.sorted_input(stream, keys);
            keys = vec![KeyPart::of(run)];
        }
        let stream = self.group(stream, keys, &slots, &outer, built, &mut results)?;
        self.outputs(index, stream, built, &|call| result(&results, call))
    }

    /// The slots of ports that group or rank rows. An output port among them is computed now.
    pub fn key_ports<'k>(
        &mut self,
        index: NodeIndex,
        keys: impl IntoIterator<Item = &'k usize>,
        stream: Stream,
        built: &Built,
    ) -> Result<(Stream, Vec<Slot>)> {
        let (mut assigns, mut slots) = (Vec::new(), Vec::new());
        for &key in keys {
            let port = &self.plan.graph[index].ports[key];
            slots.push(match port.formula.as_ref().filter(|_| port.output) {
                Some(formula) => {
                    let mut assign = self.stored(&port.name, formula, &built.ports, &stream, &|_| None)?;
                    assign.default =
                        port.default.as_ref().map(|default| self.default_value(default, &stream)).transpose()?;
                    self.plan_assign(assign, &mut assigns)
                }
                None => built.ports[key],
            });
        }
        Ok((self.compute(stream, assigns), slots))
    }

    /// One row for each value of `keys`. The `constant` slots are the same throughout a group.
    fn group(
        &mut self,
        stream: Stream,
        keys: Vec<KeyPart>,
        constant: &[Slot],
        calls: &[&Expr],
        built: &mut Built,
        results: &mut Results,
    ) -> Result<Stream> {
        let (mut assigns, mut planned) = (Vec::new(), Vec::new());
        for &call in calls {
            let Op::Aggregate(aggregate) = &call.op else { continue };
            let mut operand = |expr, filter: Option<Slot>| -> Result<Slot> {
                let mut assign =
                    self.assign(aggregate.name, expr, &built.ports, &stream, &|call| result(results, call))?;
                // A row that the filter leaves out must not fail.
                if let Some(filter) = filter.filter(|_| !assign.value.arguments.is_empty()) {
                    assign.value = node(Op::If, vec![read(filter), assign.value, literal(Value::Null)]);
                }
                Ok(self.plan_assign(assign, &mut assigns))
            };
            let filter = call.arguments.get(1).map(|filter| operand(filter, None)).transpose()?;
            let value = operand(&call.arguments[0], filter)?;
            planned.push(Call { aggregate: aggregate.clone(), value, filter, result: self.slot(aggregate.name) });
        }
        results.extend(calls.iter().zip(&planned).map(|(&call, planned)| (std::ptr::from_ref(call), planned.result)));
        let mut stream = self.compute(stream, assigns);
        let before = built.ports.clone();
        let carry = self.carry(&mut stream, &mut built.ports);
        let (firsts, lasts) = carry.0.into_iter().partition(|(before, _)| constant.contains(before));
        let failure = self.slot("");
        let mut groups = Groups::new(keys, Carry(firsts), Carry(lasts), planned, failure, &self.run);
        if self.plan.options.incremental_aggregation {
            let crate::engine::Environment { store, owner, .. } = &self.run.environment;
            let previous = store.aggregation(&format!("{owner}/{}", self.instance))?;
            let node = self.plan.graph.node_weights().find(|node| node.name == self.instance);
            let ports =
                node.iter().flat_map(|node| &node.ports).zip(before).filter(|(_, slot)| constant.contains(slot));
            let keys =
                ports.map(|(port, _)| format!("{} {}", port.name, port.ty.holds(self.plan.language.high_precision)));
            let functions = calls.iter().filter_map(|call| {
                if let Op::Aggregate(it) = &call.op { Some(format!("{} {}", it.name, call.ty)) } else { None }
            });
            groups.incremental = Some(Incremental {
                name: self.instance.clone(),
                shape: keys.chain(functions).collect::<Vec<_>>().join(", "),
                previous: previous.filter(|_| !self.plan.options.reinitialize_aggregates),
                next: self.outcomes.aggregations.clone(),
                restored: Default::default(),
            });
        }
        let stream = self.then_anew(stream, groups);
        Ok(self.then(stream, SkipFailed(failure)))
    }
}

impl Operator for SkipFailed {
    fn prune(&mut self, _: &mut Live) {}

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let failures = batch.columns[self.0];
        let failed = |&row: &u32| match failures.at(row) {
            Value::String(message) => Some((row, Fate::Skipped((*message).into()))),
            _ => None,
        };
        Some(batch.drop_rows(flow, flow.rows.iter().filter_map(failed).collect()))
    }
}
