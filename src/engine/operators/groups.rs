//! An Aggregator's groups.
//!
//! Work is shared by key and never by merging partial sums, because Doubles must add in row order. When the budget
//! runs out, the groups in memory carry on and the rows of any other are sorted, to be folded a group at a time. Groups
//! that hold all their values cannot carry on, so their later rows are sorted too.

mod incremental;

use std::sync::Mutex;

use bumpalo::Bump;

use super::carry::Carry;
use crate::connect::BATCH_BYTES;
use crate::connect::record::{decode_rows, encode, encode_row, framed, take_framed};
use crate::diagnostic::Result;
use crate::engine::batch::{Batch, Flow, Slot};
use crate::engine::order::Turnstile;
use crate::engine::program::{Drained, Live, Operator};
use crate::engine::session::Run;
use crate::engine::store::{Key, KeyMap, KeyPart, Keys, Records, Reservation, Sort, Sorted};
use crate::expr::{Accumulator, Aggregate, Column, Context};
use crate::value::processor::prefetch_to_write;
use crate::value::{Decimal, Owned, Value};
pub use incremental::{Incremental, SavedGroups};

pub struct Call {
    pub aggregate: Aggregate,
    pub value: Slot,
    pub filter: Option<Slot>,
    pub result: Slot,
}

pub struct Groups {
    keys: Vec<KeyPart>,
    /// Columns that a group takes from its first row, and from its last.
    firsts: Carry,
    lasts: Carry,
    calls: Vec<Call>,
    failure: Slot,
    shares: Vec<Turnstile<Share>>,
    overflow: Mutex<Sort>,
    output: Mutex<Sort>,
    block_size: Option<usize>,
    pub incremental: Option<Incremental>,
}

/// The groups whose keys hash to one share.
struct Share {
    table: Table,
    /// It still takes new groups.
    room: bool,
    reservation: Reservation,
}

#[derive(Default)]
struct Table {
    numbers: KeyMap<u32>,
    /// Each group's key and first values, framed.
    heads: Vec<u8>,
    lasts: Vec<Owned>,
    states: Vec<Accumulator>,
    /// For each group, whether it gives no row: an earlier run saved it and no row has reached it, or it has moved.
    untouched: Vec<bool>,
    /// Where each group starts in `heads`, if groups hold their values.
    starts: Vec<usize>,
}

impl Groups {
    pub fn new(keys: Vec<KeyPart>, firsts: Carry, lasts: Carry, calls: Vec<Call>, failure: Slot, run: &Run) -> Self {
        let share =
            |_| Turnstile::new(Share { table: Table::default(), room: true, reservation: run.budget.reserve() });
        let shares = (0..if keys.is_empty() { 1 } else { run.threads.min(16) }).map(share).collect();
        let [overflow, output] = [(); 2].map(|()| Mutex::new(Sort::new(&run.budget)));
        Self {
            keys,
            firsts,
            lasts,
            calls,
            failure,
            shares,
            overflow,
            output,
            block_size: run.settings.block_size,
            incremental: None,
        }
    }

    #[inline(always)]
    fn share_of(&self, key: &Key<'_>) -> usize {
        // The table uses the low half.
        ((key.hash >> 32) as u16 as usize * self.shares.len()) >> 16
    }

    /// The calls that hold every value of their group.
    fn holders(&self) -> usize {
        self.calls.iter().filter(|call| call.aggregate.holds_values()).count()
    }

    /// All that it reads of a row, in the order that its methods take their columns.
    fn inputs(&self) -> impl Iterator<Item = Slot> {
        let operands = self.calls.iter().flat_map(|call| [call.value].into_iter().chain(call.filter));
        self.firsts.before().chain(self.lasts.before()).chain(operands)
    }

    #[inline(never)]
    fn create(&self, table: &mut Table, key: &Key<'_>, columns: &[Column<'_>], row: u32) -> u32 {
        let number = table.numbers.len() as u32;
        table.numbers.insert(key, number);
        table.starts.extend((self.holders() > 0).then_some(table.heads.len()));
        framed(&mut table.heads, |out| out.extend_from_slice(key.bytes));
        framed(&mut table.heads, |out| encode_row(out, &columns[..self.firsts.0.len()], row));
        table.lasts.extend(self.lasts.0.iter().map(|_| Owned::NULL));
        table.states.extend(self.calls.iter().map(|call| call.aggregate.start()));
        number
    }

    /// Moves a group that began in memory to `table`.
    fn adopt(&self, table: &mut Table, key: &Key<'_>) -> Option<u32> {
        let from = &mut self.shares[self.share_of(key)].lock().table;
        let (group, number) = (*from.numbers.get(key)? as usize, table.numbers.len() as u32);
        table.numbers.insert(key, number);
        table
            .heads
            .extend(&from.heads[from.starts[group]..from.starts.get(group + 1).copied().unwrap_or(from.heads.len())]);
        let (lasts, calls) = (self.lasts.0.len(), self.calls.len());
        table.lasts.extend(from.lasts[group * lasts..][..lasts].iter_mut().map(std::mem::take));
        let states = from.states[group * calls..].iter_mut().zip(&self.calls);
        table.states.extend(states.map(|(state, call)| std::mem::replace(state, call.aggregate.start())));
        from.untouched.resize(from.numbers.len(), false);
        from.untouched[group] = true;
        Some(number)
    }

    /// What a group that starts with this row may come to cost, with room for its vectors to double.
    fn size(&self, key: &Key<'_>, columns: &[Column<'_>], row: u32) -> usize {
        let text = |column: &Column<'_>| if let Value::String(text) = column.at(row) { 2 * text.len() + 16 } else { 0 };
        let states = 2 * size_of::<Accumulator>().max(size_of::<Owned>()) * columns.len();
        KeyMap::<u32>::OVERHEAD + 4 * key.bytes.len() + states + columns.iter().map(text).sum::<usize>()
    }

    /// Adds each row to the group of that number.
    fn update(&self, table: &mut Table, members: &[(u32, u32)], columns: &[Column<'_>]) {
        let (lasts, operands) = columns[self.firsts.0.len()..].split_at(self.lasts.0.len());
        for (place, column) in lasts.iter().enumerate() {
            members
                .iter()
                .for_each(|&(row, group)| table.lasts[group as usize * lasts.len() + place].set(*column.at(row)));
        }
        for &(_, group) in members.iter().take(if table.untouched.is_empty() { 0 } else { usize::MAX }) {
            table.untouched.get_mut(group as usize).into_iter().for_each(|untouched| *untouched = false);
        }
        let mut operands = operands.iter();
        for (place, call) in self.calls.iter().enumerate() {
            let (Some(values), filter) = (operands.next(), call.filter.and_then(|_| operands.next())) else { return };
            let (states, calls, values) = (&mut table.states[..], self.calls.len(), *values);
            for &(row, group) in members {
                if filter.is_none_or(|filter| filter.at(row).is_true()) {
                    call.aggregate.update(&mut states[group as usize * calls + place], values.at(row));
                }
            }
        }
    }

    /// Sends a row for each group to the output.
    fn finish(&self, table: Table) -> Result<()> {
        let (mut heads, mut lasts, mut states) = (table.heads.as_slice(), table.lasts.iter(), table.states.iter());
        let mut untouched = table.untouched.iter();
        while !heads.is_empty() {
            let (arena, mut records) = (Bump::new(), Records::default());
            let context = Context { arena: &arena, now: Default::default() };
            while !heads.is_empty() && !records.is_full() {
                let (key, firsts) = (take_framed(&mut heads), take_framed(&mut heads));
                if untouched.next() == Some(&true) {
                    lasts.by_ref().take(self.lasts.0.len()).for_each(drop);
                    states.by_ref().take(self.calls.len()).for_each(drop);
                    continue;
                }
                let row = |out: &mut Vec<u8>| {
                    out.extend_from_slice(firsts);
                    lasts.by_ref().take(self.lasts.0.len()).for_each(|last| encode(out, &last.get()));
                    let mut failure = None;
                    for (call, state) in self.calls.iter().zip(&mut states) {
                        let result = call.aggregate.finish(state, &context);
                        let failed = |error: Box<crate::expr::RowError>| {
                            failure = Some(format!("{}: {}", call.aggregate.name, error.message))
                        };
                        encode(out, &result.map_err(failed).unwrap_or_default());
                    }
                    encode(out, &failure.as_deref().map_or(Value::Null, Value::String));
                };
                records.push(|out| out.extend_from_slice(key), row);
            }
            self.output.lock().unwrap().add(records)?;
        }
        Ok(())
    }

    /// Folds rows that are in key order, holding only a batch of groups at a time.
    fn fold(&self, mut sorted: Sorted) -> Result<()> {
        let (mut table, mut pending, mut last) = (Table::default(), Vec::new(), Vec::new());
        let mut unfinished = 0;
        loop {
            let record = sorted.next()?;
            let between_groups = record.is_none_or(|(key, _)| key != last && unfinished >= BATCH_BYTES);
            if between_groups || pending.len() >= 2 * BATCH_BYTES {
                self.fold_batch(&mut table, &pending);
                pending.clear();
            }
            if between_groups {
                self.finish(std::mem::take(&mut table))?;
                unfinished = 0;
            }
            let Some((key, row)) = record else { return Ok(()) };
            key.clone_into(&mut last);
            [key, row].into_iter().for_each(|part| framed(&mut pending, |out| out.extend_from_slice(part)));
            unfinished += 8 + key.len() + row.len();
        }
    }

    fn fold_batch(&self, table: &mut Table, mut bytes: &[u8]) {
        let next = || (!bytes.is_empty()).then(|| (take_framed(&mut bytes), take_framed(&mut bytes)));
        let (keys, rows): (Vec<_>, Vec<_>) = std::iter::from_fn(next).unzip();
        let arena = Bump::new();
        let columns = decode_rows(rows.into_iter().enumerate(), keys.len(), self.inputs().count(), &arena);
        let member = |(key, row): (&[u8], u32)| {
            let key = Key::of(key);
            let known = table.numbers.get(&key).copied();
            let known = known.or_else(|| if self.holders() > 0 { self.adopt(table, &key) } else { None });
            (row, known.unwrap_or_else(|| self.create(table, &key, &columns, row)))
        };
        let members: Vec<_> = keys.into_iter().zip(0..).map(member).collect();
        self.update(table, &members, &columns);
    }
}

impl Operator for Groups {
    fn prune(&mut self, live: &mut Live) {
        self.calls.retain(|call| live.has(call.result) || self.incremental.is_some());
        // Saved groups need their keys' values.
        live.add(self.firsts.after().filter(|_| self.incremental.is_some()));
        self.firsts.prune(live);
        self.lasts.prune(live);
        live.add(self.inputs().chain(self.keys.iter().map(|part| part.slot)));
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        if let Err(problem) = self.restore() {
            return batch.fail(&flow, problem);
        }
        let (encoded, columns) = (Keys::new(&self.keys, flow.rows, &batch.columns), batch.get(self.inputs()));
        let keys: Vec<_> = (0..flow.rows.len()).map(|number| encoded.get(number)).collect();
        let mut by_share: Vec<Vec<u32>> = self.shares.iter().map(|_| Vec::with_capacity(keys.len())).collect();
        keys.iter().zip(0..).for_each(|(key, number)| by_share[self.share_of(key)].push(number));
        let (mut members, mut overflow) = (Vec::with_capacity(keys.len()), Records::default());
        let (holders, calls, lasts) = (self.holders(), self.calls.len(), self.lasts.0.len());
        for (share, numbers) in self.shares.iter().zip(by_share) {
            let mut turn = batch.enter(share);
            let Share { table, room, reservation } = &mut *turn;
            // With room for their vectors to double.
            let held = holders * numbers.len() * 2 * size_of::<Decimal>();
            *room = self.incremental.is_some() || *room && (held == 0 || reservation.grow(held));
            let carries_on = *room || holders == 0;
            members.clear();
            table.numbers.prefetch(numbers.iter().map(|&number| &keys[number as usize]));
            for (row, key) in numbers.iter().map(|&number| (flow.rows[number as usize], &keys[number as usize])) {
                if let Some(&group) = table.numbers.get(key).filter(|_| carries_on) {
                    table.states[group as usize * calls..][..calls].iter().for_each(prefetch_to_write);
                    table.lasts[group as usize * lasts..][..lasts].iter().for_each(prefetch_to_write);
                    members.push((row, group));
                    continue;
                }
                *room = self.incremental.is_some() || *room && reservation.grow(self.size(key, &columns, row));
                match room {
                    true => members.push((row, self.create(table, key, &columns, row))),
                    false => {
                        overflow.push(|out| out.extend_from_slice(key.bytes), |out| encode_row(out, &columns, row))
                    }
                }
            }
            self.update(table, &members, &columns);
        }
        batch.defer(move |_| self.overflow.lock().unwrap().add(overflow));
        None
    }

    fn drain(&self) -> Result<Drained<'_>> {
        self.save()?;
        let finish = |share: &Turnstile<Share>| {
            let mut share = share.lock();
            self.finish(std::mem::take(&mut share.table)).map(|()| share.reservation.clear())
        };
        let fold = || self.fold(self.overflow.lock().unwrap().finish()?);
        if self.holders() > 0 {
            fold()?;
        }
        // Not on rayon's threads, which a spill needs while it holds the output's lock.
        std::thread::scope(|scope| {
            let (large, small): (Vec<_>, Vec<_>) =
                self.shares.iter().partition(|share| share.lock().table.numbers.is_large() || self.holders() > 0);
            let threads: Vec<_> = large.into_iter().map(|share| scope.spawn(|| finish(share))).collect();
            small.into_iter().try_for_each(finish)?;
            threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
        })?;
        fold()?;
        let results = self.calls.iter().map(|call| call.result);
        let slots: Vec<Slot> =
            self.firsts.after().chain(self.lasts.after()).chain(results).chain([self.failure]).collect();
        Ok(Drained::Rows(self.output.lock().unwrap().finish()?.into_reader(slots.len(), self.block_size), slots))
    }
}
