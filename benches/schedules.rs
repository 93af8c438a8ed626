//! Counts of schedules: to a first failure, of a proof, and beside an estimate.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::Duration;

use selvedge::check::{Check, Coverage};

use crate::large_models::{elastic_pool, skipped_stage, torn_pair, Crowd};
use crate::search::{on_harness, untimed};
use crate::table::{median_of_five_seeds, row, Target};

/// The proofs of the two pools at the release, commit 753d31f.
const RELEASED: [f64; 2] = [68_550.0, 1_863_436.0];

/// It counts every run of the body, scouts included.
fn first_failure(work: &str, most: f64, body: impl Fn() + Copy + Send + Sync + 'static) {
    let (median, all) = median_of_five_seeds(|seed| {
        let runs = Arc::new(AtomicU64::new(0));
        let (check, counter) = (Check::exhaustive().seed(seed), runs.clone());
        let result = check.max_schedules(100_000).shrink_limit(Duration::ZERO).run(move || {
            counter.fetch_add(1, Relaxed);
            body();
        });
        result.unwrap_err();
        runs.load(Relaxed)
    });
    row(&format!("{work}: schedules to the failure"), median, Target::AtMost(most), &all);
}

pub fn run() {
    first_failure("A busy worker counts as idle", 2_000.0, || elastic_pool(true));
    for crowd in
        [Crowd::Writers, Crowd::Bystanders].into_iter().flat_map(|kind| [10, 100].map(kind))
    {
        first_failure(&format!("Torn pair, {crowd:?}"), 10_000.0, move || torn_pair(crowd));
        first_failure(&format!("Skipped stage, {crowd:?}"), 10_000.0, move || skipped_stage(crowd));
    }

    let pools = [
        ("channels", crate::pools::on_channels as fn(bool)),
        ("a condvar", crate::pools::on_a_condvar),
    ];
    for ((name, pool), released) in pools.into_iter().zip(RELEASED) {
        let [plain, declared] = [false, true].map(|are_identical| {
            let check = Check::exhaustive().spurious_wakeups(0).workers(2);
            let report = check.run(move || pool(are_identical)).unwrap();
            assert_eq!(report.coverage(), Coverage::Exhaustive);
            report.schedules()
        });
        row(
            &format!("Pool on {name}: the release's schedules over ours"),
            released / plain as f64,
            Target::AtLeast(5.0),
            &format!("{plain} schedules; {declared} with identical threads"),
        );
    }

    let check = untimed(Check::exhaustive());
    let total = check.clone().workers(2).assert(|| on_harness(3)).schedules();
    let (estimate, all) = median_of_five_seeds(|seed| {
        let report = check.clone().seed(seed).max_schedules(total / 20).assert(|| on_harness(3));
        report.estimate().unwrap()
    });
    let error = (estimate / total as f64).max(total as f64 / estimate);
    row("BJ 3: error of the estimate after 5%", error, Target::AtMost(3.0), &all);
}
