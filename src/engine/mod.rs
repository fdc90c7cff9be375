//! Runs a plan in batches, on many threads, as if its rows went through one at a time.
//!
//! A plan becomes a list of steps. A step that supplies rows, such as a source or a finished Sorter, drives a
//! pass: each worker carries one batch from it through every step downstream. Steps with state take batches in order
//! through a turnstile, and all that can be seen from outside happens in the last, ordered stage of a batch.

mod batch;
mod builder;
mod columns;
mod cores;
mod decode_table;
mod error_log;
mod ledger;
mod lower;
mod operators;
mod order;
mod peek;
mod program;
mod session;
pub(crate) mod store;
mod tables;

pub use ledger::{Count, Role};
pub use peek::Peeked;
pub use session::{Environment, Progress, Report, run};
