//! A Lookup whose cache changes as rows pass.

use std::sync::Arc;

use petgraph::graph::NodeIndex;

use super::LookupCache;
use super::lookup::SEVERAL_MATCHES;
use super::matching::ProbeKeys;
use super::recurrence::{Registers, renumber};
use super::update_strategy::whole_number;
use crate::connect::record::{decode, encode};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::batch::{Batch, Fate, Flow, NULL, Slot};
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::lower::row_type;
use crate::engine::order::Turnstile;
use crate::engine::program::{Live, Operator};
use crate::engine::store::{Cache, Keys, Layers};
use crate::expr::{Column, Expr, RowType, evaluate};
use crate::plan::DynamicCache;
use crate::value::{Type, Value};

struct DynamicLookup {
    base: Arc<LookupCache>,
    settings: DynamicCache,
    keys: ProbeKeys,
    /// The associated value of each lookup port.
    inputs: Vec<Slot>,
    types: Vec<Type>,
    row_type: Slot,
    /// Over the cached row's values, and then `reads`.
    update_condition: Expr,
    reads: Vec<Slot>,
    /// The lookup ports, whether the row is in the cache, and NewLookupRow.
    outputs: Vec<Slot>,
    changes: Turnstile<Changes>,
}

struct Changes {
    /// The rows inserted or updated so far.
    rows: Layers,
    /// The highest Sequence-ID of each port. Empty before the first row.
    sequence_ids: Vec<i64>,
}

impl Builder<'_> {
    #[expect(clippy::too_many_arguments, reason = "the parts that every kind of Lookup has")]
    pub fn dynamic_lookup(
        &mut self,
        index: NodeIndex,
        settings: &DynamicCache,
        base: Arc<LookupCache>,
        keys: ProbeKeys,
        mut outputs: Vec<Slot>,
        stream: Stream,
        built: &mut Built,
    ) -> Result<Stream> {
        let ports = &self.plan.graph[index].ports;
        let (mut assigns, mut inputs) = (Vec::new(), Vec::new());
        for (association, &port) in settings.associations.iter().zip(&base.ports) {
            let assign = association
                .value
                .as_ref()
                .map(|value| self.stored(&ports[port].name, value, &built.ports, &stream, &|_| None));
            inputs.push(assign.transpose()?.map_or(NULL, |assign| self.plan_assign(assign, &mut assigns)));
        }
        let stream = self.compute(stream, assigns);
        let (stream, row_type) = self.compute_one(stream.clone(), "", self.row_type(&stream));
        base.ports.iter().zip(&outputs).for_each(|(&port, &slot)| built.ports[port] = slot);
        let (mut update_condition, mut reads) =
            (self.lower(&settings.update_condition, &built.ports, &stream, &|_| None)?, Vec::new());
        renumber(&mut update_condition, &outputs[..inputs.len()], &mut reads);
        let new_lookup_row = self.slot("NewLookupRow");
        outputs.push(new_lookup_row);
        let changes = Changes { rows: Layers::new(self.run.budget.reserve()), sequence_ids: Vec::new() };
        let lookup = DynamicLookup {
            types: base.ports.iter().map(|&port| ports[port].ty.holds(self.plan.language.high_precision)).collect(),
            base,
            settings: settings.clone(),
            keys,
            inputs,
            row_type,
            update_condition,
            reads,
            outputs,
            changes: Turnstile::new(changes),
        };
        let stream = self.then(stream, lookup);
        self.integer_port(index, settings.new_lookup_row, new_lookup_row, stream, built)
    }
}

impl DynamicLookup {
    fn highest_sequence_ids(&self, base: &Cache) -> Result<Vec<i64>> {
        let mut highest = vec![0; self.inputs.len()];
        let mut page = 0;
        let mut visit = |_: &[u8], mut row: &[u8]| {
            highest
                .iter_mut()
                .for_each(|highest| *highest = whole_number(&decode(&mut row)).unwrap_or(0).max(*highest));
        };
        while self.settings.associations.iter().any(|it| it.value.is_none()) && base.page(page, &mut visit)? {
            page += 1;
        }
        Ok(highest)
    }

    fn apply<'a>(
        &'a self,
        flow: &Flow<'a>,
        batch: &mut Batch<'a>,
        at: &mut u32,
        fates: &mut Vec<(u32, Fate)>,
    ) -> Result<()> {
        let (base, settings, context) = (self.base.get()?, &self.settings, batch.context);
        let keys = Keys::new(&self.keys.equal, flow.rows, &batch.columns);
        let (inputs, reads) = (batch.get(self.inputs.iter().copied()), batch.get(self.reads.iter().copied()));
        let mut outputs: Vec<_> = self.outputs.iter().map(|_| batch.cells(flow.len)).collect();
        let mut old = Registers(vec![&Value::Null; inputs.len() + reads.len()]);
        let (mut new, mut encoded) = (vec![Value::Null; inputs.len()], Vec::new());
        // What the cache began with never changes, so it is searched ahead of the turn.
        let originals = self.base.find(&self.keys, flow.rows, &batch.columns, context.arena)?;
        let mut changes = batch.enter(&self.changes);
        if changes.sequence_ids.is_empty() {
            changes.sequence_ids = self.highest_sequence_ids(base)?;
        }
        let mut apply = |(number, &row): (usize, &u32)| -> Result<()> {
            *at = row;
            let key = keys.get(number);
            let found = changes.rows.get(&key, context.arena)?.or(originals[number]);
            let found = found.ok_or_else(|| Diagnostic::new("several-matches", SEVERAL_MATCHES))?;
            let mut found = Some(found).filter(|row| !row.is_empty());
            old.0[..new.len()]
                .fill_with(|| found.as_mut().map_or(&Value::Null, |row| context.arena.alloc(decode(row))));
            old.load(&reads, row);
            let (inserts, updates) = match row_type(batch.columns[self.row_type].at(row)) {
                RowType::Insert => (true, settings.insert_else_update),
                RowType::Update => (settings.update_else_insert, true),
                RowType::Delete | RowType::Reject => (false, false),
            };
            let mut differs = false;
            for (place, association) in settings.associations.iter().enumerate() {
                let (input, cached) = (*inputs[place].at(row), *old.0[place]);
                new[place] = match association.value {
                    None if found.is_none() && inserts => {
                        changes.sequence_ids[place] += 1;
                        number_as(changes.sequence_ids[place], self.types[place])
                    }
                    Some(_) if !(input.is_null() && association.ignore_null_inputs) => input,
                    _ => cached,
                };
                differs |= !association.ignore_in_comparison && new[place] != cached;
            }
            let change = match found {
                None => i64::from(inserts),
                Some(_) if !updates || !differs => 0,
                Some(_) => match evaluate(&self.update_condition, &mut old, &context) {
                    Ok(wanted) => 2 * i64::from(wanted.is_true()),
                    Err(error) => {
                        fates.push((row, Fate::of(*error, "Update Dynamic Cache Condition")));
                        return Ok(());
                    }
                },
            };
            if change != 0 {
                encoded.clear();
                new.iter().for_each(|value| encode(&mut encoded, value));
                changes.rows.put(key.bytes, encoded.as_slice().into())?;
            }
            let shown = |place: usize| match change {
                // A Sequence-ID is always the new one, or the row could not be loaded.
                1 if settings.associations[place].value.is_none() => new[place],
                1 | 2 if !settings.output_old_value_on_update => new[place],
                _ => *old.0[place],
            };
            let flags = [i64::from(found.is_some() || inserts), change].map(Value::Integer);
            outputs
                .iter_mut()
                .zip((0..new.len()).map(shown).chain(flags))
                .for_each(|(cells, value)| cells[row as usize] = value);
            Ok(())
        };
        let applied = flow.rows.iter().enumerate().try_for_each(&mut apply);
        drop(changes);
        batch.set(self.outputs.iter().copied(), outputs.into_iter().map(|cells| Column::new(cells)).collect());
        applied
    }
}

fn number_as(number: i64, ty: Type) -> Value<'static> {
    match ty {
        Type::Double => Value::Double(number as f64),
        Type::Decimal => Value::Decimal(number.into()),
        _ => Value::Integer(number),
    }
}

impl Operator for DynamicLookup {
    fn prune(&mut self, live: &mut Live) {
        live.add(self.keys.slots().chain([self.row_type]).chain(self.inputs.iter().chain(&self.reads).copied()));
    }

    fn push<'a>(&'a self, flow: Flow<'a>, batch: &mut Batch<'a>) -> Option<Flow<'a>> {
        let (mut at, mut fates) = (flow.rows[0], Vec::new());
        let applied = self.apply(&flow, batch, &mut at, &mut fates);
        let flow = batch.drop_rows(flow, fates);
        let Err(problem) = applied else { return Some(flow) };
        batch.note(&flow, at, problem);
        Some(flow.keep(batch.arena(), |row| row < at))
    }
}
