//! A file for each transformation, with the steps that it becomes, and a few for steps that they share.

mod aggregator;
mod carry;
mod counter;
mod dynamic_lookup;
mod expression;
mod filter;
mod formulas;
mod groups;
mod joiner;
mod lead;
mod lookup;
mod matching;
mod meet;
mod normalizer;
mod rank;
mod recurrence;
mod repeats;
mod sequence;
mod sorted_input;
mod sorter;
mod source;
mod target;
mod transaction_control;
mod union;
mod update_strategy;

pub use carry::Carry;
pub use counter::Counter;
pub use formulas::Assign;
pub use groups::SavedGroups;
pub use joiner::Master;
pub use lookup::LookupCache;
pub use lookup::SEVERAL_MATCHES;
pub use transaction_control::Boundaries;
