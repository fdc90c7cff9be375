//! The integration tests, in one crate so that they link once.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

mod audit;
mod cases;
mod check;
mod compare;
mod databases;
mod diff;
mod eval;
mod expressions;
mod files;
mod fixture;
mod install;
mod layers;
mod lineage;
mod manual;
mod mutation;
mod parsers;
mod plan;
mod sample;
mod schedule;
mod servers;
mod support;
mod translate;
mod workflows;
