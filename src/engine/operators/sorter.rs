//! The Sorter transformation.

use std::sync::{Arc, Mutex};

use super::carry::Carry;
use crate::connect::record::framed;
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Flow, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::store::{Budget, KeyMap, KeyPart, Keys, RecordReader, Records, Reservation, Sort};
use crate::plan::{self, TransformationScope};

struct Sorter {
    keys: Vec<KeyPart>,
    carry: Carry,
    distinct: bool,
    sort: Mutex<Sort>,
    /// As many as there are workers.
    seen: Mutex<Vec<Seen>>,
    budget: Arc<Budget>,
    block_size: Option<usize>,
}

/// Some of the keys that one worker has met, each with its batch, which spares a distinct sort most repeats.
struct Seen {
    batches: KeyMap<u64>,
    reservation: Reservation,
}

impl Stream {
    /// Drops the boundaries that `scope` drops, and gives the key that keeps the remaining transactions apart.
    pub fn scoped(&mut self, scope: TransformationScope) -> Option<KeyPart> {
        self.transaction.take_if(|_| scope == TransformationScope::AllInput);
        self.transaction.as_ref().map(|(slot, _)| KeyPart::of(*slot))
    }
}

impl Builder<'_> {
    pub fn sorter(&mut self, sorter: &plan::Sorter, mut stream: Stream, built: &mut Built) -> Stream {
        let is_key = |port: &usize| sorter.keys.iter().any(|(key, _)| key == port);
        let others = (0..built.ports.len()).filter(|port| sorter.distinct && !is_key(port)).map(|port| (port, false));
        let part = |(port, descending): (usize, bool)| KeyPart {
            slot: built.ports[port],
            descending,
            null_is_low: sorter.null_treated_low,
            ignore_case: !sorter.case_sensitive,
        };
        let keys = stream
            .scoped(sorter.scope)
            .into_iter()
            .chain(sorter.keys.iter().copied().chain(others).map(part))
            .collect();
        let carry = self.carry(&mut stream, &mut built.ports);
        let (sort, block_size) = (Mutex::new(Sort::new(&self.run.budget)), self.run.settings.block_size);
        let (seen, budget) = (Mutex::default(), self.run.budget.clone());
        self.then_anew(stream, Sorter { keys, carry, distinct: sorter.distinct, sort, seen, budget, block_size })
    }
}

impl Sorter {
    fn without_repeats<'a>(&self, flow: Flow<'a>, batch: &Batch<'a>) -> Flow<'a> {
        const MOST: usize = 1 << 16;
        let spare = self.seen.lock().unwrap().pop();
        let mut seen = spare.unwrap_or_else(|| Seen { batches: KeyMap::default(), reservation: self.budget.reserve() });
        let (keys, mut numbers) = (Keys::new(&self.keys, flow.rows, &batch.columns), 0..);
        let flow = flow.keep(batch.arena(), |_| {
            let key = keys.get(numbers.next().unwrap_or_default());
            let first = seen.batches.get(&key).copied();
            if first.is_none()
                && seen.batches.len() < MOST
                && seen.reservation.grow(KeyMap::<u64>::OVERHEAD + 2 * key.bytes.len())
            {
                seen.batches.insert(&key, batch.number);
            }
            first.is_none_or(|first| first > batch.number)
        });
        self.seen.lock().unwrap().push(seen);
        flow
    }
}

impl Operator for Sorter {
    fn prune(&mut self, live: &mut Live) {
        self.carry.prune(live);
        live.add(self.keys.iter().map(|part| part.slot));
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let flow = if self.distinct { self.without_repeats(flow, batch) } else { flow };
        let records = Records::of(&self.keys, &self.carry.before().collect::<Vec<_>>(), flow.rows, batch);
        batch.defer(move |_| records.into_iter().try_for_each(|chunk| self.sort.lock().unwrap().add(chunk)));
        None
    }

    fn drain(&self) -> Result<Drained<'_>> {
        self.seen.lock().unwrap().clear();
        let mut sorted = self.sort.lock().unwrap().finish()?;
        let slots: Vec<Slot> = self.carry.after().collect();
        if !self.distinct {
            return Ok(Drained::Rows(sorted.into_reader(slots.len(), self.block_size), slots));
        }
        let mut last: Option<Vec<u8>> = None;
        let reader = RecordReader::new(slots.len(), self.block_size, move |out| {
            let Some((key, row)) = sorted.next()? else { return Ok(false) };
            if last.as_deref() != Some(key) {
                key.clone_into(last.get_or_insert_default());
                framed(out, |out| out.extend_from_slice(row));
            }
            Ok(true)
        });
        Ok(Drained::Rows(reader, slots))
    }
}
