//! A definition bound to parameters and settings: the typed graph that every command reads.
//!
//! [`select`] picks a job. A workflow becomes a [`TaskGraph`], and each [`SessionCall`] in it is given to [`bind`]
//! when it starts, because a parameter can be code.

mod arguments;
mod bind;
mod condition;
mod database;
mod endpoint;
mod file_options;
mod file_target;
mod files;
mod graph;
mod invocation;
mod links;
mod liveness;
mod lookup;
mod nodes;
pub mod normal;
mod normalizer;
mod outline;
mod parameters;
mod ports;
mod relational;
mod reshape;
mod saved_keys;
mod schedule;
mod select;
mod session;
mod tasks;
mod transformation;

pub use arguments::{Arguments, marked};
pub use bind::{Start, bind, bind_openly};
pub use endpoint::*;
pub use graph::*;
pub use invocation::{Invocation, Work};
pub use parameters::{UNBOUND, as_text, initial_value, is_obstacle, parse_value};
pub use relational::*;
pub use saved_keys::{saved_keys, unfit_value};
pub use schedule::{Inlet, Schedule, Shared, Visit};
pub use select::{Job, check_replacements, select};
pub use session::{Hook, SessionCall};
pub use tasks::{TaskGraph, TaskKind, TaskNode};
pub use transformation::*;
