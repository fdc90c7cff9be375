//! The transformations that route, order, join or multiply rows.

use petgraph::graph::NodeIndex;

use super::{Built, Lowering};
use crate::diagnostic::Result;
use crate::expr::{self, Conversion};
use crate::plan::{
    JoinType, Joiner, Normalized, Normalizer, Rank, Router, Sequence, Sorter, TransformationScope, Union,
};
use crate::translate::relational::{Flow, Join, Key, joined};
use crate::translate::scalar::{Size, Sql};
use crate::value::Type;

impl Flow {
    /// Drops the transactions that `scope` drops, and gives the column that keeps the remaining ones apart.
    pub(super) fn scoped(&mut self, scope: TransformationScope) -> Option<Sql> {
        self.transaction.take_if(|_| scope == TransformationScope::AllInput);
        self.transaction.clone()
    }
}

impl Lowering<'_, '_> {
    /// A column that compares as `value` does, with or without regard to case.
    pub(super) fn folded(&mut self, flow: &mut Flow, value: &Sql, case_sensitive: bool) -> Sql {
        let lower = (!case_sensitive && value.ty == Type::String)
            .then(|| self.platform.sql(Type::String, "pc_lower(#1)", &[value]));
        self.program.define(flow, "compared", &lower.unwrap_or(value.value()))
    }

    /// One side of a comparison, in the type that both sides are compared in.
    pub(super) fn operand(
        &mut self,
        flow: &mut Flow,
        value: &Sql,
        conversion: &Conversion,
        case_sensitive: bool,
    ) -> Result<Sql> {
        let ty = conversion.call.as_ref().map_or(value.ty, |call| call.gives);
        let value =
            self.job.scalars.convert(value.clone().into(), &Conversion { cut: None, ..conversion.clone() }, ty)?;
        let value = self.settle(flow, value)?;
        Ok(self.folded(flow, &value, case_sensitive))
    }

    pub(super) fn keep_first(&mut self, flow: &mut Flow, partition: &[Sql], order: &[Key]) {
        let place = self.program.number(flow, "place", partition, order);
        self.program.filter(flow, &self.platform.test("#1 = 1", &[&place]));
    }

    /// Stores a whole number that the transformation made in a port of whatever type.
    fn integer_port(
        &mut self,
        index: NodeIndex,
        port: usize,
        value: Sql,
        flow: &mut Flow,
        built: &mut Built,
    ) -> Result<()> {
        let declared = &self.plan.graph[index].ports[port];
        let conversion = Conversion { cut: None, ..expr::convert(Type::Bigint, declared.ty, &self.plan.language)? };
        let value = self.job.scalars.convert(value.into(), &conversion, built.ports[port].ty)?;
        built.ports[port] = self.store(flow, &declared.name, value)?;
        Ok(())
    }

    pub(super) fn row_type(&self, flow: &Flow) -> Sql {
        flow.row_type
            .clone()
            .map_or(Sql::integer(self.plan.options.treat_source_rows_as.unwrap_or_default() as i64), |it| it.0)
    }

    pub(super) fn router(&mut self, index: NodeIndex, router: &Router, built: &mut Built) -> Result<Vec<Flow>> {
        let (mut flow, mut conditions) = (self.receive((index, 0), built)?, Vec::new());
        for (_, condition) in &router.groups {
            conditions.push(condition.as_ref().map(|it| self.condition(&mut flow, it, built)).transpose()?);
        }
        router.copies.iter().for_each(|&(output, input)| built.ports[output] = built.ports[input].clone());
        let others = Sql::connect("and", conditions.iter().flatten().map(Sql::untrue));
        let group = |((name, _), condition): (&(String, _), &Option<Sql>)| {
            let mut branch = self.program.branch(&mut flow, &format!("{} {name}", self.instance));
            self.program.filter(&mut branch, condition.as_ref().unwrap_or(&others));
            branch
        };
        Ok(router.groups.iter().zip(&conditions).map(group).collect())
    }

    pub(super) fn sorter(&mut self, sorter: &Sorter, flow: &mut Flow, built: &Built) {
        let others =
            (0..built.ports.len()).filter(|port| sorter.distinct && sorter.keys.iter().all(|it| it.0 != *port));
        let mut keys: Vec<Key> = flow.scoped(sorter.scope).into_iter().map(Key::of).collect();
        for (port, descending) in sorter
            .keys
            .iter()
            .copied()
            .chain(others.map(|port| (port, false)))
            .filter(|it| !built.ports[it.0].is_null())
        {
            keys.push(Key {
                sql: self.folded(flow, &built.ports[port], sorter.case_sensitive),
                descending,
                null_is_low: sorter.null_treated_low,
            });
        }
        let (columns, order): (Vec<Sql>, _) = (keys.iter().map(|key| key.sql.clone()).collect(), flow.order.clone());
        if !sorter.distinct {
            keys.extend(order);
        } else if sorter.case_sensitive && flow.row_type.is_none() {
            self.program.group(flow, Some(&columns));
        } else {
            self.keep_first(flow, &columns, &order);
        }
        flow.reorder(keys);
    }

    pub(super) fn rank(&mut self, index: NodeIndex, rank: &Rank, flow: &mut Flow, built: &mut Built) -> Result<()> {
        self.expression(index, flow, built)?;
        let keys = self.key_ports(index, &[&rank.group_by[..], &[rank.rank_port]].concat(), flow, built)?;
        let mut groups: Vec<Sql> = flow.scoped(rank.scope).into_iter().collect();
        groups.extend(keys.iter().map(|key| self.folded(flow, key, rank.case_sensitive)).collect::<Vec<_>>());
        let ranked = Key { descending: rank.top, ..Key::of(groups.pop().expect("the rank port")) };
        let text = format!("rank() {}", self.program.over(&groups, Some(std::slice::from_ref(&ranked)), None));
        let size = Size::whole(rank.number_of_ranks.max(1).ilog10() + 1);
        let number = self.program.define_over(flow, "rankindex", &Sql::atom(text, Type::Bigint).sized(size));
        let order = [vec![ranked], flow.order.clone()].concat();
        let place = self.program.number(flow, "place", &groups, &order);
        self.program.filter(flow, &self.platform.test(&format!("#1 <= {}", rank.number_of_ranks), &[&place]));
        flow.reorder(groups.into_iter().chain([place]).map(Key::of).collect());
        self.integer_port(index, rank.rank_index, number, flow, built)
    }

    pub(super) fn joiner(&mut self, index: NodeIndex, joiner: &Joiner, built: &mut Built) -> Result<Flow> {
        let (node, platform) = (&self.plan.graph[index], self.platform);
        let (mut master, mut flow) = (self.receive((index, 1), built)?, self.receive((index, 0), built)?);
        flow.scoped(joiner.scope);
        let mut pairs = Vec::new();
        for it in &joiner.condition {
            let cached = self.operand(&mut master, &built.ports[it.cached.0], &it.cached.1, joiner.case_sensitive)?;
            pairs.push((
                joined(&cached),
                self.operand(&mut flow, &built.ports[it.probe.0], &it.probe.1, joiner.case_sensitive)?,
            ));
        }
        let (kind, keeps_detail, keeps_master) = match joiner.join_type {
            JoinType::Normal => ("inner", false, false),
            JoinType::MasterOuter => ("left", true, false),
            JoinType::DetailOuter => ("right", false, true),
            JoinType::FullOuter => ("full", true, true),
        };
        let (present, order) = (self.program.define(&mut flow, "is_detail", &Sql::integer(1)), master.order.clone());
        let place = self.program.number(&mut master, "master_place", &[], &order);
        let on =
            Sql::connect("and", pairs.iter().map(|(cached, probe)| platform.test("#1 = #2", &[cached, probe]))).text;
        let step = self.program.join(&mut flow, Join { kind, step: Ok(master.step), on, is_optional: false });
        let mut take = |name: &str, value: Sql| self.program.define_in(step, name, &value);
        for (value, port) in built.ports.iter_mut().zip(&node.ports).filter(|(value, _)| !value.is_null()) {
            *value = if port.group == 1 {
                take(&port.name, joined(value))
            } else {
                Sql { never_null: value.never_null && !keeps_master, ..value.clone() }
            };
        }
        // PowerCenter gives the matching master rows last first, but a merge join meets them in order.
        if keeps_master {
            flow.order.iter_mut().for_each(|key| key.sql.never_null = false);
            let mut first: Vec<Sql> = pairs
                .iter()
                .filter(|_| joiner.sorted_input)
                .map(|(a, b)| take("join_key", platform.sql(a.ty, "coalesce(#1, #2)", &[a, b])))
                .collect();
            first.push(present.clone());
            let template = if joiner.sorted_input { "#1" } else { "case when #2 is null then #1 else -#1 end" };
            let last = take("master_place", platform.sql(Type::Bigint, template, &[&joined(&place), &present]));
            let first = first.into_iter().map(|sql| Key::of(Sql { never_null: false, ..sql }));
            let order = first.chain(flow.order.clone()).chain([Key::of(last)]).collect();
            (flow.order, flow.origin) = (order, (None, flow.order.len() + 2));
        } else {
            let keys = order.iter().map(|key| if joiner.sorted_input { key.clone() } else { key.reversed() });
            flow.order.extend(keys.map(|key| Key { sql: take("master_order", joined(&key.sql)), ..key }));
        }
        if let Some((flag, possible)) = flow.row_type.take() {
            flow.row_type =
                Some((platform.sql(Type::Bigint, "coalesce(#1, 0)", &[&flag]), [possible, vec![0]].concat()));
        }
        let missing =
            (0..node.ports.len()).filter(|&port| if node.ports[port].group == 1 { keeps_detail } else { keeps_master });
        self.replace_nulls(node, missing, &mut flow, built)?;
        Ok(flow)
    }

    /// All the rows of `inputs`, each with its values for the columns of these names. Inputs from one origin keep its
    /// order, and other inputs follow one another.
    pub(super) fn together(&mut self, name: &str, names: &[String], inputs: Vec<(Flow, Vec<Sql>)>) -> (Flow, Vec<Sql>) {
        let mut origins: Vec<&Flow> = Vec::new();
        inputs
            .iter()
            .for_each(|(flow, _)| origins.extend(origins.iter().all(|it| it.origin != flow.origin).then_some(flow)));
        origins.sort_by_key(|it| it.origin);
        let keys: Vec<(usize, Key)> = origins
            .iter()
            .enumerate()
            .flat_map(|(rank, it)| it.order.iter().take(it.origin.1).map(move |key| (rank, key.clone())))
            .collect();
        let (origins, mut steps): (Vec<_>, _) = (origins.iter().map(|it| it.origin).collect(), Vec::new());
        let (is_sorted, goes_on) =
            (inputs.iter().any(|it| it.0.is_sorted), inputs.iter().any(|(it, _)| it.order.len() > it.origin.1));
        for ((mut flow, mut values), branch) in inputs.into_iter().zip(1..) {
            let (rank, order) = (origins.iter().position(|&it| it == flow.origin).expect("listed"), flow.order.clone());
            values.extend((origins.len() > 1).then(|| Sql::integer(rank as i64)));
            values.extend(
                keys.iter().map(|(own, key)| if *own == rank { key.sql.clone() } else { Sql::null(key.sql.ty) }),
            );
            values.push(Sql::integer(branch));
            values.extend(goes_on.then(|| self.program.number(&mut flow, "place", &[], &order)));
            steps.push((flow.step, values));
        }
        let all: Vec<String> =
            names.iter().cloned().chain(std::iter::repeat("row_order".into())).take(steps[0].1.len()).collect();
        let (step, mut columns) = self.program.union(name, &all, &steps);
        let mut order: Vec<Key> = columns.split_off(names.len()).into_iter().map(Key::of).collect();
        order
            .iter_mut()
            .skip(usize::from(origins.len() > 1))
            .zip(&keys)
            .for_each(|(own, (_, key))| *own = Key { sql: own.sql.clone(), ..key.clone() });
        let mut flow = Flow::new(step, name, order);
        (flow.is_sorted, flow.is_shuffled) = (is_sorted, true);
        (flow, columns)
    }

    pub(super) fn union(&mut self, index: NodeIndex, union: &Union, built: &mut Built) -> Result<Flow> {
        let (node, mut inputs, mut possible) = (&self.plan.graph[index], Vec::new(), Vec::new());
        let outputs: Vec<usize> = (0..node.ports.len()).filter(|&port| node.ports[port].output).collect();
        let is_fed = |&(group, _): &(usize, _)| {
            self.plan.links(index).iter().any(|(_, link)| node.ports[link.to_port].group == group)
        };
        for (group, pairs) in union.groups.iter().enumerate().filter(is_fed) {
            let flow = self.receive((index, group), built)?;
            let feeding = |&output: &usize| {
                pairs
                    .iter()
                    .find(|it| it.1 == output)
                    .map_or(Sql::null(built.ports[output].ty), |it| built.ports[it.0].clone())
            };
            let values = outputs
                .iter()
                .map(feeding)
                .chain([self.row_type(&flow), flow.transaction.clone().unwrap_or(Sql::null(Type::Bigint))])
                .collect();
            possible.push(flow.row_type.clone().map(|it| it.1));
            inputs.push((flow, values));
        }
        // Boundaries survive only if they all come from one Transaction Control.
        let keeps_transactions =
            inputs.iter().all(|(it, _)| it.transaction.is_some() && it.transaction == inputs[0].0.transaction);
        let names: Vec<String> = outputs
            .iter()
            .map(|&port| node.ports[port].name.clone())
            .chain(["row_type".into(), "transaction".into()])
            .collect();
        let (mut flow, mut columns) = self.together(&node.name, &names, inputs);
        flow.transaction = columns.pop().filter(|_| keeps_transactions);
        let flags = possible.iter().flat_map(|it| it.clone().unwrap_or(vec![0])).collect();
        flow.row_type = columns.pop().filter(|_| possible.iter().any(Option::is_some)).map(|flag| (flag, flags));
        outputs.into_iter().zip(columns).for_each(|(port, column)| built.ports[port] = column);
        Ok(flow)
    }

    pub(super) fn normalizer(
        &mut self,
        index: NodeIndex,
        normalizer: &Normalizer,
        flow: &mut Flow,
        built: &mut Built,
    ) -> Result<()> {
        let (node, mut columns) = (&self.plan.graph[index], Vec::new());
        for (output, normalized) in &normalizer.outputs {
            let (port, mut occurrences) = (&node.ports[*output], Vec::new());
            match normalized {
                Normalized::Column(inputs) => {
                    for input in inputs {
                        let (conversion, ty) = (
                            input
                                .map(|input| expr::convert_between(node.ports[input].ty, port.ty, &self.plan.language)),
                            built.ports[*output].ty,
                        );
                        let value = input.map_or(Sql::null(ty), |input| built.ports[input].clone());
                        let value =
                            self.job.scalars.convert(value.into(), &conversion.transpose()?.unwrap_or_default(), ty)?;
                        occurrences.push(self.store(flow, &port.name, value)?);
                    }
                }
                Normalized::ColumnId(ids) => {
                    occurrences.extend(ids.iter().map(|id| id.map_or(Sql::null(Type::Bigint), Sql::integer)))
                }
                Normalized::Key(_) if self.plan.links_from(index, *output).next().is_none() => continue,
                Normalized::Key(first) => {
                    let (counter, reset) = (self.plan.generated_key(node, *output), !normalizer.keeps_keys);
                    let (nextval, currval, start_value, cycle, cached_values) = Default::default();
                    let sequence = Sequence {
                        counter,
                        nextval,
                        currval,
                        current_value: *first,
                        start_value,
                        increment_by: 1,
                        end_value: i64::MAX,
                        cycle,
                        reset,
                        cached_values,
                    };
                    occurrences.push(self.draw(flow, &sequence)?);
                }
            }
            columns.push((*output, !matches!(normalized, Normalized::Column(_)), occurrences));
        }
        let mut occurrence = Sql::integer(1);
        if normalizer.occurs > 1 {
            let step = self.program.join(
                flow,
                Join { kind: "cross", step: Err(normalizer.occurs), on: String::new(), is_optional: false },
            );
            occurrence = self.program.define_in(
                step,
                "occurrence",
                &Sql { never_null: true, ..Sql::atom("occurs.n", Type::Bigint) },
            );
            flow.order.push(Key::of(occurrence.clone()));
        }
        for (port, is_generated, values) in columns {
            let arms: Vec<_> = values
                .iter()
                .zip(1..)
                .filter(|(value, _)| !value.is_null())
                .map(|(value, n)| (Sql::integer(n), value.clone()))
                .collect();
            let value = if values.iter().all(|it| *it == values[0]) {
                values[0].clone()
            } else {
                Sql::case(Some(&occurrence), &arms, &Sql::null(values[0].ty))
            };
            match is_generated {
                true => self.integer_port(index, port, value, flow, built)?,
                false => built.ports[port] = self.store(flow, &node.ports[port].name, value.into())?,
            }
        }
        Ok(())
    }
}
