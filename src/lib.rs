//! Runs, diffs and audits Informatica PowerCenter XML exports without PowerCenter.
//!
//! A module imports only from those declared above it. `docs/architecture.md` has the invariants.

pub mod diagnostic;

pub mod value;

pub mod settings;

pub mod export;

pub mod repository;

pub mod expr;

pub mod sql;

pub mod plan;

pub mod state;

pub mod connect;

pub mod engine;

pub mod workflow;

#[doc(hidden)]
pub mod fuzzing;

pub mod lineage;

pub mod sample;

pub mod compare;

pub mod diff;

pub mod audit;

pub mod translate;

pub mod verify;

pub mod cli;
