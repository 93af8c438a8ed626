//! Interleaved timing, and the table of results.

use std::time::Instant;

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Runs the contestants in turn, round after round, so that drift hits all
/// alike. Returns each one's median time.
pub fn medians<const N: usize>(rounds: usize, contestants: [&dyn Fn(); N]) -> [f64; N] {
    let timed = contestants.map(|work| move || seconds(work));
    medians_of(rounds, timed.each_ref().map(|work| work as &dyn Fn() -> f64))
}

/// The same, for contestants that measure themselves.
pub fn medians_of<const N: usize>(rounds: usize, contestants: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let times: Vec<[f64; N]> = (0..rounds).map(|_| contestants.map(|work| work())).collect();
    std::array::from_fn(|contestant| {
        let mut own: Vec<f64> = times.iter().map(|round| round[contestant]).collect();
        own.sort_by(f64::total_cmp);
        own[rounds / 2]
    })
}

/// The median of a count, and all five for the table.
pub fn median_of_five_seeds(count: impl FnMut(u64) -> u64) -> (f64, String) {
    let mut counts: Vec<u64> = (0..5).map(count).collect();
    counts.sort_unstable();
    (counts[2] as f64, format!("{counts:?}"))
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub fn heading() {
    println!("{:<58} {:>9} {:>9}  {:<7} figures", "work", "ratio", "target", "");
}

pub fn row(work: &str, ratio: f64, target: Target, figures: &str) {
    let (target, is_met) = match target {
        Target::AtLeast(least) => (format!(">= {least}"), ratio >= least),
        Target::AtMost(most) => (format!("<= {most}"), ratio <= most),
    };
    println!(
        "{work:<58} {ratio:>9.2} {target:>9}  {:<7} {figures}",
        if is_met { "met" } else { "MISSED" }
    );
}
