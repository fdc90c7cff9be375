//! The Rank transformation.

use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex};

use petgraph::graph::NodeIndex;

use super::carry::Carry;
use crate::connect::record::{encode, encode_row, framed, take};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Flow, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::store::{Budget, Key, KeyMap, KeyPart, Keys, RecordReader, Records, Reservation, Sort};
use crate::plan;
use crate::value::processor::prefetch;
use crate::value::{Value, short};

/// Sorts by group and rank, and keeps the first rows of each group.
struct Rank {
    groups: Vec<KeyPart>,
    rank: KeyPart,
    ranks: u64,
    carry: Carry,
    index: Slot,
    sort: Mutex<Sort>,
    /// As many as there are workers.
    leaders: Mutex<Vec<Leaders>>,
    budget: Arc<Budget>,
    block_size: Option<usize>,
}

/// The best ranks that one worker has seen in each group, which spares the sort most rows.
struct Leaders {
    groups: KeyMap<BinaryHeap<u64>>,
    reservation: Reservation,
}

impl Leaders {
    /// `word` is the start of a rank's key, so a greater one is certainly worse.
    fn admits(&mut self, group: &Key<'_>, word: u64, ranks: u64) -> bool {
        let Some(best) = self.groups.get_mut(group) else {
            if self.reservation.grow(KeyMap::<BinaryHeap<u64>>::OVERHEAD + group.bytes.len() + 32) {
                self.groups.insert(group, [word].into());
            }
            return true;
        };
        if (best.len() as u64) < ranks {
            best.extend(self.reservation.grow(16).then_some(word));
            return true;
        }
        best.peek_mut().is_some_and(|mut worst| {
            let admitted = word <= *worst;
            if word < *worst {
                *worst = word;
            }
            admitted
        })
    }
}

impl Builder<'_> {
    pub fn rank(&mut self, index: NodeIndex, rank: &plan::Rank, input: Stream, built: &mut Built) -> Result<Stream> {
        let stream = self.expression(index, input, built)?;
        let (mut stream, keys) = self.key_ports(index, rank.group_by.iter().chain([&rank.rank_port]), stream, built)?;
        let mut parts: Vec<_> =
            keys.into_iter().map(|slot| KeyPart { ignore_case: !rank.case_sensitive, ..KeyPart::of(slot) }).collect();
        let ranked = KeyPart { descending: rank.top, ..parts.pop().expect("the rank port") };
        let groups = stream.scoped(rank.scope).into_iter().chain(parts).collect();
        let carry = self.carry(&mut stream, built.ports.iter_mut().chain(built.unstored.values_mut()));
        let port = &self.plan.graph[index].ports[rank.rank_index];
        let (slot, budget) = (self.slot(&port.name), self.run.budget.clone());
        let operator = Rank {
            groups,
            rank: ranked,
            ranks: rank.number_of_ranks,
            carry,
            index: slot,
            sort: Mutex::new(Sort::new(&budget)),
            leaders: Mutex::default(),
            budget,
            block_size: self.run.settings.block_size,
        };
        let stream = self.then_anew(stream, operator);
        self.integer_port(index, rank.rank_index, slot, stream, built)
    }
}

impl Operator for Rank {
    fn prune(&mut self, live: &mut Live) {
        self.carry.prune(live);
        live.add(self.groups.iter().chain([&self.rank]).map(|part| part.slot));
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let [groups, ranks] = [&self.groups[..], &[self.rank]].map(|parts| Keys::new(parts, flow.rows, &batch.columns));
        let spare = self.leaders.lock().unwrap().pop();
        let mut leaders =
            spare.unwrap_or_else(|| Leaders { groups: KeyMap::default(), reservation: self.budget.reserve() });
        let (columns, mut records) = (batch.get(self.carry.before()), Records::default());
        let groups: Vec<_> = (0..flow.rows.len()).map(|number| groups.get(number)).collect();
        leaders.groups.prefetch(groups.iter());
        groups.iter().filter_map(|group| leaders.groups.get(group)?.peek()).for_each(prefetch);
        for (number, (&row, group)) in flow.rows.iter().zip(&groups).enumerate() {
            let rank = ranks.bytes(number);
            if leaders.admits(group, (short::head(rank) >> 64) as u64, self.ranks) {
                records.push(
                    |out| [group.bytes, rank].into_iter().for_each(|part| short::append(out, part)),
                    |out| {
                        out.extend_from_slice(&(group.bytes.len() as u32).to_le_bytes());
                        encode_row(out, &columns, row);
                    },
                );
            }
        }
        self.leaders.lock().unwrap().push(leaders);
        batch.defer(move |_| self.sort.lock().unwrap().add(records));
        None
    }

    fn drain(&self) -> Result<Drained<'_>> {
        self.leaders.lock().unwrap().clear();
        let mut sorted = self.sort.lock().unwrap().finish()?;
        let slots: Vec<Slot> = self.carry.after().chain([self.index]).collect();
        let (mut last, mut place, mut index) = (Vec::new(), 0, 0);
        let reader = RecordReader::new(slots.len(), self.block_size, move |out| {
            let Some((key, mut row)) = sorted.next()? else { return Ok(false) };
            let group = &key[..u32::from_le_bytes(take(&mut row)) as usize];
            place = if last.starts_with(group) { place + 1 } else { 1 };
            if place <= self.ranks {
                // Ties share an index, and the next is skipped.
                index = if last == key { index } else { place };
                key.clone_into(&mut last);
                framed(out, |out| {
                    out.extend_from_slice(row);
                    encode(out, &Value::Integer(index as i64));
                });
            }
            Ok(true)
        });
        Ok(Drained::Rows(reader, slots))
    }
}
