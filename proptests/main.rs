//! Seeded property tests. `SELVEDGE_CASES` sets how many cases each one runs,
//! and `SELVEDGE_SEED` which.

#[cfg(feature = "loom")]
mod checker;
#[cfg(feature = "loom")]
mod counted;
#[cfg(feature = "loom")]
mod litmus;
mod loader;
#[path = "../fuzz/properties/mod.rs"]
mod properties;
#[cfg(feature = "proptest")]
mod queue;
mod records;
mod runner;
#[cfg(feature = "proptest")]
mod specs;
#[cfg(feature = "loom")]
mod tasks;
