//! What outlives a run.

mod history;
mod journal;
mod saved;
mod staging;
mod stop;
mod store;

pub use history::{Alive, RunFilter, RunRecord, SessionRecord, Status, TaskRecord};
pub use journal::recover;
pub use saved::{Kind, Saved};
pub use staging::{Existing, Staging};
pub use stop::Stop;
pub use store::{Store, copy_tree};
