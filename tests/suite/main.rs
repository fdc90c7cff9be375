//! The integration tests, in one crate so that they link once.
// Some tests need a POSIX shell.
#![cfg_attr(not(unix), allow(unused))]

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

mod audit;
mod cases;
mod check;
mod compare;
mod containment;
mod databases;
mod diff;
mod eval;
mod expressions;
#[cfg(unix)]
mod faults;
mod files;
mod fixture;
mod install;
mod layers;
#[cfg(unix)]
mod limits;
mod lineage;
mod manual;
mod mutation;
mod parsers;
mod plan;
mod roots;
mod sample;
mod saved;
mod schedule;
mod servers;
mod support;
mod translate;
mod workflows;
