//! A sample's rows as real data has them, for telling two versions apart.

use std::hash::{DefaultHasher, Hash, Hasher};

use bumpalo::Bump;

use super::{Sample, values};
use crate::value::Value;

#[derive(Clone, Copy)]
enum Variant {
    Padded,
    OtherCase,
    Negative,
}

impl Variant {
    fn of<'a>(self, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
        Some(match (self, value) {
            (Self::Padded, Value::String(text)) => Value::String(arena.alloc_str(&format!(" {text} "))),
            (Self::OtherCase, Value::String(text)) => {
                let other = if text.contains(char::is_uppercase) { text.to_lowercase() } else { text.to_uppercase() };
                Value::String(arena.alloc_str(&other))
            }
            (Self::Negative, Value::Integer(n)) => Value::Integer(n.checked_neg()?),
            (Self::Negative, Value::Double(n)) if n != 0.0 => Value::Double(-n),
            (Self::Negative, Value::Decimal(n)) => Value::Decimal(crate::value::Decimal::ZERO.checked_sub(n)?),
            _ => return None,
        })
    }
}

impl Sample<'_> {
    /// Each row with one of the formulas' strings, padded or in another case, in a column that meets it.
    fn near_constants(&self, seed: u64) -> Self {
        let (mut sample, arena, mut random) = (self.clone(), Bump::new(), fastrand::Rng::with_seed(seed));
        for (number, dataset) in sample.datasets.all.iter_mut().enumerate() {
            let mut own: Vec<_> = self.constants.iter().filter(|it| it.0.0 == number).collect();
            random.shuffle(&mut own);
            let wanted = own.iter().flat_map(|it| [Variant::OtherCase, Variant::Padded].map(|variant| (it, variant)));
            for (row, (((_, at), text), variant)) in dataset.rows.iter_mut().zip(wanted.cycle()) {
                let near = variant.of(Value::String(text), &arena);
                if let Some(value) = near.and_then(|it| values::fitted(&dataset.columns[*at], it, &arena)) {
                    row.1[*at] = value.into();
                }
            }
        }
        sample
    }

    /// With strings padded, with strings in another case, and with numbers negated. Seed 1 changes every such value,
    /// and any other half of them, so that rows still pass the filters on the rest. The last has near misses of constants.
    pub fn variants(&self, seed: u64) -> impl Iterator<Item = Self> {
        let changed = [Variant::Padded, Variant::OtherCase, Variant::Negative].into_iter().map(move |variant| {
            let (mut sample, arena) = (self.clone(), Bump::new());
            for dataset in &mut sample.datasets.all {
                for (number, row) in &mut dataset.rows {
                    for (column, cell) in dataset.columns.iter().zip(row) {
                        // Keys that were made to meet change together.
                        let mut hasher = DefaultHasher::new();
                        (seed, *number, format!("{cell:?}")).hash(&mut hasher);
                        let other = variant.of(cell.get(), &arena).filter(|_| seed == 1 || hasher.finish() & 1 == 0);
                        if let Some(other) = other.and_then(|it| values::fitted(column, it, &arena)) {
                            *cell = other.into();
                        }
                    }
                }
            }
            sample
        });
        changed.chain((!self.constants.is_empty()).then(|| self.near_constants(seed)))
    }
}
