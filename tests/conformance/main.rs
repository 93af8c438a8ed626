//! Each program here runs on the real types and on `sim`'s.
//!
//! Its list of outcomes is what the real types may do. The search must find
//! exactly those, and the real types, and `sim`'s outside a check, no others.

#![cfg(feature = "shuttle")]
#![allow(deprecated, reason = "deprecated items are part of the surface")]

/// Defines a test for each `name: [outcomes] { program }`. The program sees
/// `lib` as `std` or `sim`, and `lot` as `parking_lot` or `sim`'s.
macro_rules! programs {
    ($imports:item $($name:ident: [$($outcome:expr),*] $program:block)*) => {
        mod real {
            #[allow(unused_imports, reason = "not every file uses both")]
            use {parking_lot as lot, std as lib};
            functions!($imports $($name $program)*);
        }

        mod model {
            #[allow(unused_imports, reason = "not every file uses both")]
            use selvedge::sim::{self as lib, parking_lot as lot};
            functions!($imports $($name $program)*);
        }

        $(#[test]
        fn $name() {
            crate::conforms(real::$name, model::$name, &[$(format!("{:?}", $outcome)),*]);
        })*
    };
}

macro_rules! functions {
    ($imports:item $($name:ident $program:block)*) => {
        $imports
        $(pub fn $name() -> String {
            let outcome = $program;
            format!("{outcome:?}")
        })*
    };
}

mod atomics;
mod channels;
mod locks;
mod once;
mod parking_lot_types;
mod threads;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use selvedge::check::{Check, Coverage};

const TICK: Duration = Duration::from_millis(1);
const REAL_RUNS: usize = 30;

fn conforms(real: fn() -> String, model: fn() -> String, expected: &[String]) {
    let expected = BTreeSet::from_iter(expected.iter().cloned());
    for (name, program) in [("the real types", real), ("sim, outside a check,", model)] {
        for outcome in (0..REAL_RUNS).map(|_| program()) {
            assert!(expected.contains(&outcome), "{name} gave {outcome}, outside {expected:?}");
        }
    }
    let found = Arc::new(Mutex::new(BTreeSet::new()));
    let sink = found.clone();
    let report = Check::exhaustive().without_scouts().run(move || {
        let outcome = model();
        sink.lock().unwrap().insert(outcome);
    });
    let report = report.unwrap();
    // A program that takes no steps is called bounded, since it might have used std's threads.
    assert!(report.coverage() == Coverage::Exhaustive || report.schedules() == 1, "{report}");
    assert_eq!(*found.lock().unwrap(), expected);
}

#[test]
#[should_panic = "outside"]
fn an_outcome_that_only_the_real_types_give_is_noticed() {
    conforms(|| "1".to_owned(), || "2".to_owned(), &["2".to_owned()]);
}
