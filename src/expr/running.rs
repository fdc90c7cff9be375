//! Functions that remember earlier rows: CUME, MOVINGAVG, MOVINGSUM, LAG, RAND and the SETVARIABLE family.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::aggregate::{fraction_of, in_range};
use super::lift::Argument;
use super::operators::add;
use super::{Context, Outcome, RowType};
use crate::value::{Decimal, Owned, Type, Value};

/// How a call changes a mapping variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableUpdate {
    Set,
    Max,
    Min,
    Count,
}

/// One call site.
#[derive(Clone, Debug)]
pub struct Running {
    pub name: &'static str,
    /// The mapping variable that it changes, by its index in the plan.
    pub variable: Option<(usize, VariableUpdate)>,
    pub(super) memory: Memory,
}

impl Running {
    /// The rows of a moving window, or the offset of `LAG`.
    pub fn span(&self) -> Option<usize> {
        match self.memory {
            Memory::Window { size: rows, .. } | Memory::Earlier { offset: rows, .. } => Some(rows),
            _ => None,
        }
    }

    pub fn start(&self) -> Box<dyn RunningState> {
        Box::new(self.clone())
    }
}

/// The memory of one call site. It must be given its rows in order.
pub trait RunningState: Send {
    fn next<'a>(&mut self, arguments: &[Value<'a>], row_type: RowType, context: &Context<'a>) -> Outcome<'a>;

    /// The current value of the variable, if a row has set it.
    fn variable(&self) -> Option<Owned> {
        None
    }
}

/// What a call site remembers.
#[derive(Clone, Debug)]
pub(super) enum Memory {
    Total { ty: Type, total: Value<'static> },
    Window { ty: Type, size: usize, averages: bool, values: VecDeque<Value<'static>> },
    Earlier { offset: usize, values: VecDeque<Owned> },
    Random { state: u64, seed: Option<i64> },
    Variable { current: Owned, is_set: bool },
}

/// The first argument, unless it is NULL or the second, a filter, leaves it out.
fn selected<'v, 'a>(arguments: &'v [Value<'a>]) -> Option<&'v Value<'a>> {
    arguments.first().filter(|value| !value.is_null() && arguments.get(1).is_none_or(Value::is_true))
}

impl RunningState for Running {
    fn next<'a>(&mut self, arguments: &[Value<'a>], row_type: RowType, context: &Context<'a>) -> Outcome<'a> {
        match &mut self.memory {
            Memory::Total { ty, total } => {
                if let Some(value) = selected(arguments) {
                    *total = in_range(&add(total, value)?, *ty)?;
                }
                Ok(*total)
            }
            Memory::Window { ty, size, averages, values } => {
                if let Some(value) = selected(arguments) {
                    if values.len() == *size {
                        values.pop_front();
                    }
                    values.push_back(in_range(value, *ty)?);
                }
                if values.len() < *size {
                    return Ok(Value::Null);
                }
                // Added afresh each time: taking the oldest Double back out would leave its rounding behind.
                let sum = match ty {
                    Type::Double => Value::Double(values.iter().fold(0.0, |sum, value| sum + value.double())),
                    _ => values.iter().try_fold(Value::Null, |sum, value| add(&sum, value))?,
                };
                if *averages { fraction_of(&sum, 1, *size as i64) } else { in_range(&sum, *ty) }
            }
            Memory::Earlier { offset: 0, .. } => Ok(arguments[0]),
            Memory::Earlier { offset, values } => {
                let oldest = if values.len() == *offset { values.pop_front() } else { None };
                let result = oldest.as_ref().map_or(arguments[1], |oldest| context.keep(oldest.get()));
                let mut slot = oldest.unwrap_or_default();
                slot.set(arguments[0]);
                values.push_back(slot);
                Ok(result)
            }
            Memory::Random { state, seed } => {
                if let Some(&Value::Integer(given)) = arguments.first()
                    && seed.replace(given) != Some(given)
                {
                    *state = given as u64;
                }
                Ok(Value::Double((split_mix(state) >> 11) as f64 / (1_u64 << 53) as f64))
            }
            Memory::Variable { current, is_set } => {
                let update = self.variable.map_or(VariableUpdate::Set, |(_, update)| update);
                if let Some(value) = update.apply(current.get(), selected(arguments), row_type)? {
                    current.set(value);
                    *is_set = true;
                }
                Ok(context.keep(current.get()))
            }
        }
    }

    fn variable(&self) -> Option<Owned> {
        match &self.memory {
            Memory::Variable { current, is_set: true } => Some(current.clone()),
            _ => None,
        }
    }
}

impl VariableUpdate {
    /// The variable's new value, if this row changes it.
    fn apply<'a>(
        self,
        current: Value<'_>,
        given: Option<&Value<'a>>,
        row_type: RowType,
    ) -> Result<Option<Value<'a>>, Box<super::RowError>> {
        let beyond =
            |side| given.copied().filter(|given| given.compare(&current).is_none_or(|ordering| ordering == side));
        Ok(match (self, row_type) {
            (Self::Set, RowType::Insert | RowType::Update) => given.copied(),
            (Self::Max, RowType::Insert) => beyond(Ordering::Greater),
            (Self::Min, RowType::Insert) => beyond(Ordering::Less),
            (Self::Count, RowType::Insert | RowType::Delete) => {
                let step = if row_type == RowType::Insert { 1 } else { -1 };
                Some(match current {
                    Value::Double(count) => Value::Double(count + step as f64),
                    Value::Decimal(_) => add(&current, &Value::Decimal(Decimal::from(step)))?,
                    _ => add(&Value::Integer(current.integer()), &Value::Integer(step))?,
                })
            }
            _ => None,
        })
    }
}

/// The next number of the SplitMix64 generator.
pub(super) fn split_mix(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ (mixed >> 31)
}
