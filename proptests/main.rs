//! Seeded property tests. `SELVEDGE_CASES` sets how many cases each one runs,
//! and `SELVEDGE_SEED` which.

#[cfg(feature = "loom")]
mod checker;
mod runner;
