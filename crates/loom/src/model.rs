//! From loom's settings to a check.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use selvedge_engine::check::FailureKind;

use crate::host;
use crate::lazy_static::with_statics;

const BRANCHES: usize = 1_000;
/// A spin loop takes many steps before it counts as endless.
const STEPS_PER_BRANCH: usize = 100;
/// As much as a main thread has, since debug builds have large frames.
const STACK_SIZE: usize = 8 << 20;

#[derive(Debug)]
#[non_exhaustive]
pub struct Builder {
    pub max_branches: usize,
    pub max_permutations: Option<usize>,
    pub max_duration: Option<Duration>,
    pub preemption_bound: Option<usize>,
    pub expect_explicit_explore: bool,
    // The rest have no effect.
    pub max_threads: usize,
    pub checkpoint_file: Option<PathBuf>,
    pub checkpoint_interval: usize,
    pub location: bool,
    pub log: bool,
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; it must be a whole number")))
}

impl Builder {
    pub fn new() -> Self {
        Self {
            max_branches: variable("LOOM_MAX_BRANCHES").unwrap_or(BRANCHES),
            max_permutations: variable("LOOM_MAX_PERMUTATIONS"),
            max_duration: variable("LOOM_MAX_DURATION").map(Duration::from_secs),
            preemption_bound: variable("LOOM_MAX_PREEMPTIONS"),
            expect_explicit_explore: false,
            max_threads: crate::MAX_THREADS,
            checkpoint_file: variable("LOOM_CHECKPOINT_FILE"),
            checkpoint_interval: variable("LOOM_CHECKPOINT_INTERVAL").unwrap_or(20_000),
            location: std::env::var_os("LOOM_LOCATION").is_some(),
            log: std::env::var_os("LOOM_LOG").is_some(),
        }
    }

    pub fn checkpoint_file(&mut self, file: &str) -> &mut Self {
        self.checkpoint_file = Some(file.into());
        self
    }

    #[track_caller]
    pub fn check<F: Fn() + Send + Sync + 'static>(&self, body: F) {
        let steps = self.max_branches.saturating_mul(STEPS_PER_BRANCH);
        let mut check =
            host::check().max_steps(steps.try_into().unwrap_or(u32::MAX)).stack_size(STACK_SIZE);
        if let Some(most) = self.max_permutations {
            check = check.max_schedules(most.max(1) as u64);
        }
        check = self.max_duration.into_iter().fold(check, |check, limit| check.time_limit(limit));
        check = self.preemption_bound.into_iter().fold(check, |check, k| check.preemption_bound(k));
        let starts_paused = self.expect_explicit_explore;
        let body = move || {
            if starts_paused {
                crate::stop_exploring();
            }
            with_statics(&body);
        };
        if let Err(failure) = host::run(check, std::sync::Arc::new(body)) {
            // A test may expect loom's words.
            let words = match failure.kind() {
                FailureKind::DataRace => "Causality violation: ",
                FailureKind::Leak => "Arc leaked, Allocation leaked, or Messages leaked: ",
                FailureKind::Livelock => "Model exceeded maximum number of branches: ",
                _ => "",
            };
            panic!("{words}{failure}");
        }
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

#[track_caller]
pub fn model<F: Fn() + Send + Sync + 'static>(body: F) {
    Builder::new().check(body);
}
