//! Sequence Generators and generated keys: a row's place, counted on from where the last run stopped.

use petgraph::graph::NodeIndex;

use super::{Lowering, Root, State};
use crate::diagnostic::Result;
use crate::plan::{Inlet, Sequence, Transformation};
use crate::translate::refuse;
use crate::translate::relational::{Flow, Join, joined};
use crate::translate::scalar::{Size, Sql};
use crate::value::Type;

/// A counter, and the one row that says how many numbers the pipeline has taken of it so far.
pub struct Drawn {
    sequence: Sequence,
    flow: Flow,
    count: Sql,
}

impl Lowering<'_, '_> {
    fn first_value(&mut self, sequence: &Sequence) -> Result<Sql> {
        if sequence.reset {
            return Ok(Sql::integer(sequence.current_value));
        }
        let name = sequence.counter.to_uppercase();
        let next = self.job.runner.environment.store.next_value(&sequence.counter)?.unwrap_or(sequence.current_value);
        self.session.arguments.open.insert(name.clone(), next.to_string());
        self.session.saved.insert(name.clone(), sequence.counter.clone());
        self.job.scalars.parameter(&name, Type::Bigint)
    }

    /// Brings the one row of `other` to each row of `flow`.
    fn beside(&mut self, flow: &mut Flow, other: &Flow, value: &Sql) -> Sql {
        let step =
            self.program.join(flow, Join { kind: "cross", step: Ok(other.step), on: String::new(), is_optional: true });
        self.program.define_in(step, "drawn_before", &joined(value))
    }

    fn numbers(&mut self, flow: &mut Flow, sequence: &Sequence, before: Option<&Drawn>) -> Result<Sql> {
        if sequence.cycle {
            return refuse("a Sequence Generator that cycles");
        }
        self.looks_back = true;
        let (first, order) = (self.first_value(sequence)?, flow.order.clone());
        let mut place = self.program.number(flow, "place", &[], &order);
        if let Some(before) = before {
            place =
                self.platform.sql(Type::Bigint, "#1 + #2", &[&self.beside(flow, &before.flow, &before.count), &place]);
        }
        let template = if sequence.increment_by > 1 {
            format!("#1 + (#2 - 1) * {}", sequence.increment_by)
        } else {
            "#1 + #2 - 1".into()
        };
        let size = Size::whole(sequence.end_value.max(1).ilog10() + 1);
        Ok(self.program.define(
            flow,
            "nextval",
            &Sql { never_null: true, ..self.platform.sql(Type::Bigint, &template, &[&first, &place]).sized(size) },
        ))
    }

    pub(super) fn draw(&mut self, flow: &mut Flow, sequence: &Sequence) -> Result<Sql> {
        let before = self.counters.remove(&sequence.counter);
        if before.is_none() && !self.session.drawn.insert(sequence.counter.clone()) && sequence.reset {
            return refuse("a Sequence Generator that is reset and serves several pipelines");
        }
        let (mut total, mut count) = self.total(flow, "drawn", &Sql::atom("count(*)", Type::Bigint));
        if let Some(before) = &before {
            let sum = self.platform.sql(
                Type::Bigint,
                "#1 + #2",
                &[&self.beside(&mut total, &before.flow, &before.count), &count],
            );
            count = self.program.define(&mut total, "drawn", &sum);
        }
        let numbers = self.numbers(flow, sequence, before.as_ref())?;
        self.counters.insert(sequence.counter.clone(), Drawn { sequence: sequence.clone(), flow: total, count });
        Ok(numbers)
    }

    /// Consumers that share a counter take their numbers one after the other, for all the rows of their root.
    pub(super) fn draw_ahead(&mut self, root: Root, state: &mut State) -> Result<()> {
        for &(sender, consumer) in self.schedule.shared.get(&root).into_iter().flatten() {
            let Transformation::Sequence(sequence) = &self.plan.graph[sender].transformation else { continue };
            state.flow.begin(&self.plan.graph[sender].name);
            state.drawn.insert((sender, consumer), self.draw(&mut state.flow, sequence)?);
            state.flow.origin = (None, state.flow.order.len());
        }
        Ok(())
    }

    /// A port of a Sequence Generator as one consumer sees it.
    pub(super) fn sequence(
        &mut self,
        index: NodeIndex,
        sequence: &Sequence,
        port: usize,
        consumer: Inlet,
        state: &mut State,
    ) -> Result<Sql> {
        let takes = self
            .plan
            .links(consumer.0)
            .iter()
            .any(|(sender, link)| *sender == index && link.from_port == sequence.nextval);
        let nextval = match state.drawn.get(&(index, consumer)) {
            Some(drawn) => drawn.clone(),
            None if takes && self.reported.insert((self.instance.clone(), index.index() << 8 | consumer.1)) => {
                self.draw(&mut state.flow, sequence)?
            }
            None if self.plan.links_from(index, sequence.nextval).next().is_some() => {
                self.numbers(&mut state.flow, sequence, None)?
            }
            None => return self.first_value(sequence),
        };
        state.drawn.insert((index, consumer), nextval.clone());
        let currval = self.platform.sql(Type::Bigint, &format!("#1 + {}", sequence.increment_by.max(1)), &[&nextval]);
        Ok(if port == sequence.nextval { nextval } else { currval })
    }

    pub(super) fn finish_counters(&mut self) -> Result<()> {
        for (name, Drawn { sequence, flow, count }) in std::mem::take(&mut self.counters) {
            let (first, increment, cached) =
                (self.first_value(&sequence)?, sequence.increment_by.max(1), sequence.cached_values.max(1));
            if sequence.end_value < i64::MAX {
                let message = self.platform.string("the Sequence Generator has passed its End Value");
                let template =
                    format!("case when #2 > 0 and #1 + (#2 - 1) * {increment} > {} then #3 end", sequence.end_value);
                self.report(
                    &flow,
                    "abort",
                    &name,
                    self.platform.sql(Type::String, &template, &[&first, &count, &message]),
                );
            }
            // A run uses up whole blocks of cached values.
            let used = if cached > 1 { format!("(#2 + ({cached} - #2 % {cached}) % {cached})") } else { "#2".into() };
            let next = self.platform.sql(
                Type::String,
                &format!("cast(#1 + {used} * {increment} as text)").replace(" * 1 ", " "),
                &[&first, &count],
            );
            if !sequence.reset {
                self.report(&flow, "sequence", &name.to_uppercase(), next);
            }
        }
        Ok(())
    }
}
