//! The Sequence Generator transformation. NEXTVAL is given out at each consumer, to the rows that arrive there.

use std::sync::Arc;

use petgraph::graph::NodeIndex;

use super::Counter;
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Flow, NULL, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::lower::{converted, literal, read};
use crate::engine::program::{Live, Operator};
use crate::expr::convert;
use crate::plan::{Inlet, Sequence, Shared, Transformation};
use crate::value::{Type, Value};

struct Draw {
    counter: Arc<Counter>,
    nextval: Slot,
    currval: Slot,
}

impl Builder<'_> {
    /// The ports of a Sequence Generator as one consumer sees them.
    pub fn sequence(
        &mut self,
        index: NodeIndex,
        sequence: &Sequence,
        consumer: Inlet,
        stream: &Stream,
    ) -> Result<Built> {
        let mut built = Built { ports: vec![NULL; self.plan.graph[index].ports.len()], ..Built::default() };
        let saved = (!sequence.reset).then(|| self.run.environment.store.next_value(&sequence.counter));
        let current_value = saved.transpose()?.flatten().unwrap_or(sequence.current_value);
        let takes =
            |port| self.plan.links(consumer.0).iter().any(|(sender, link)| *sender == index && link.from_port == port);
        let (stream, slots) = if let Some(&slots) = self.drawn.get(&(index, consumer)) {
            (stream.clone(), slots)
        } else if takes(sequence.nextval) {
            let counter = self.counter(sequence);
            self.draw(stream.clone(), counter)
        } else if self.plan.links_from(index, sequence.nextval).next().is_some() {
            // CURRVAL follows the NEXTVAL that another consumer takes.
            self.draw(stream.clone(), Arc::new(Counter::of(&Sequence { current_value, ..sequence.clone() })))
        } else {
            let (stream, slot) = self.compute_one(stream.clone(), "CURRVAL", literal(Value::Integer(current_value)));
            (stream, [NULL, slot])
        };
        [built.ports[sequence.nextval], built.ports[sequence.currval]] = slots;
        built.streams.push(stream);
        Ok(built)
    }

    fn counter(&mut self, sequence: &Sequence) -> Arc<Counter> {
        let (store, key) = (&self.run.environment.store, &sequence.counter);
        let counter = || Arc::new(Counter::of(sequence).saved_as(store, (!sequence.reset).then(|| key.clone())));
        self.outcomes.sequences.entry(key.clone()).or_insert_with(counter).clone()
    }

    fn draw(&mut self, stream: Stream, counter: Arc<Counter>) -> (Stream, [Slot; 2]) {
        let (nextval, currval) = (self.slot("NEXTVAL"), self.slot("CURRVAL"));
        (self.then(stream, Draw { counter, nextval, currval }), [nextval, currval])
    }

    /// It counts from `first` on, or from where the last run left the `saved` key.
    pub fn counter_from(&mut self, first: i64, saved: Option<String>) -> Arc<Counter> {
        let counter = Arc::new(Counter::from(first).saved_as(&self.run.environment.store, saved.clone()));
        self.outcomes.sequences.extend(saved.map(|key| (key, counter.clone())));
        counter
    }

    /// Numbers the rows.
    pub fn ordinals(&mut self, stream: Stream, first: i64, saved: Option<String>) -> (Stream, Slot) {
        let counter = self.counter_from(first, saved);
        let (stream, [ordinal, _]) = self.draw(stream, counter);
        (stream, ordinal)
    }

    /// Stores the whole numbers in `slot`, which the engine made, in a port of whatever type.
    pub fn integer_port(
        &mut self,
        index: NodeIndex,
        port: usize,
        slot: Slot,
        stream: Stream,
        built: &mut Built,
    ) -> Result<Stream> {
        let declared = &self.plan.graph[index].ports[port];
        let value = converted(read(slot), &convert(Type::Bigint, declared.ty, &self.plan.language)?);
        let stream_and_slot = self.compute_one(stream, &declared.name, value);
        built.ports[port] = stream_and_slot.1;
        Ok(stream_and_slot.0)
    }

    /// Consumers that share a counter take their numbers one after the other, each in a pass of its own.
    pub fn draw_ahead(&mut self, index: NodeIndex, built: &mut Built, shared: &Shared) {
        let graph = &self.plan.graph;
        self.instance.clone_from(&graph[index].name);
        for (group, stream) in built.streams.iter_mut().enumerate() {
            let consumers = shared.get(&(index, group)).map_or(&[][..], Vec::as_slice);
            let mut drawn: Vec<[Slot; 2]> = Vec::new();
            for &(sender, _) in consumers {
                let Transformation::Sequence(sequence) = &graph[sender].transformation else { continue };
                let ports = built.ports.iter_mut().enumerate();
                let ports = ports.filter(|(port, _)| graph[index].output_group(*port) == group).map(|(_, slot)| slot);
                let spool =
                    self.spool(stream, ports.chain(built.unstored.values_mut()).chain(drawn.iter_mut().flatten()));
                let (spooled, counter) = (self.then_anew(stream.clone(), spool), self.counter(sequence));
                let slots;
                (*stream, slots) = self.draw(spooled, counter);
                drawn.push(slots);
            }
            self.drawn.extend(consumers.iter().copied().zip(drawn));
        }
    }
}

impl Operator for Draw {
    fn prune(&mut self, live: &mut Live) {
        if !live.has(self.currval) {
            self.currval = NULL;
        }
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let (increment, mut failure) = (self.counter.increment, None);
        let mut next = batch.enter(&self.counter.range);
        batch.fill(self.nextval, &flow, |row| match failure.is_none().then(|| self.counter.draw(&mut next)) {
            Some(Ok(value)) => Value::Integer(value),
            Some(Err(problem)) => {
                failure = Some((row, problem));
                Value::Null
            }
            None => Value::Null,
        });
        drop(next);
        if self.currval != NULL {
            let nextval = batch.columns[self.nextval];
            batch.fill(self.currval, &flow, |row| match nextval.at(row) {
                Value::Integer(value) => Value::Integer(value.saturating_add(increment)),
                _ => Value::Null,
            });
        }
        failure.into_iter().for_each(|(row, problem)| batch.note(&flow, row, problem));
        Some(flow)
    }
}
