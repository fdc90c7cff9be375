//! Runs, diffs and audits Informatica PowerCenter XML exports without PowerCenter.
//!
//! The `offcenter` command is the main way in. This library runs jobs from another program, through [`Root`]:
//!
//! ```no_run
#![doc = include_str!("../examples/run.rs")]
//! ```

// A module imports only from those declared above it. `docs/architecture.md` has the invariants.

mod diagnostic;

mod value;

mod settings;

mod export;

mod repository;

mod expr;

mod sql;

mod plan;

mod state;

mod connect;

mod engine;

mod workflow;

#[doc(hidden)]
pub mod fuzzing;

mod lineage;

mod sample;

mod snapshot;

mod compare;

mod diff;

mod audit;

mod translate;

mod verify;

#[doc(hidden)]
pub mod cli;

#[doc(hidden)]
pub mod internal;

mod api;

pub use api::{Job, Outcome, Root, Session, Target};
pub use diagnostic::{Diagnostic, Place};
