//! Runs a property repeatably.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

fn number(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; it must be a whole number")))
}

pub fn seed() -> u64 {
    number("SELVEDGE_SEED").unwrap_or(0)
}

pub fn cases(quick: u32) -> u32 {
    number("SELVEDGE_CASES").map_or(quick, |cases| cases as u32)
}

pub fn runner(quick_cases: u32) -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases: cases(quick_cases),
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..ProptestConfig::default()
    })
}

/// Checks `property`, which panics to fail, and shrinks a failing case.
pub fn for_all<T: Debug>(quick_cases: u32, inputs: impl Strategy<Value = T>, property: impl Fn(T)) {
    let result = runner(quick_cases).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    if let Err(error) = result {
        panic!("{error}");
    }
}

/// Whether a tree search ran to its end. It may be bounded all the same, as by threads that share nothing.
#[cfg(feature = "loom")]
pub fn is_finished(report: &selvedge::check::Report) -> bool {
    report.coverage() != selvedge::check::Coverage::Sampled
        && !report.to_string().contains("schedule limit")
}
