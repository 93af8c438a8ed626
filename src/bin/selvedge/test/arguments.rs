//! The flags of `selvedge test`.

use std::convert::Infallible;
use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use selvedge::protocol::split_token;
use selvedge::protocol::test_run::FaultKinds;

use crate::cargo::words::positive_duration;
use crate::results::Gap;
use crate::settings::{delay, fault_kinds, item_path, Values};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(10);
/// A token has its own value for each of these.
const HELD_BY_TOKEN: [&str; 8] = [
    "seed",
    "max_delay",
    "deny_lost_wakeups",
    "stale_reads",
    "sequential_consistency",
    "early_timeouts",
    "spurious_wakeups",
    "weak_failures",
];

/// Run this crate's tests, unmodified, through many schedules of their threads
///
/// Exits 0 if every selected test was checked and none failed, 1 if one failed or fell below the baseline, 2 on an error in
/// usage, in the build or in selvedge, and 3 if nothing failed but something was not checked.
#[derive(clap::Args)]
pub struct Arguments {
    /// How long to search each test: 90, 90s or 5m [default: at most 10, unless --schedules, --budget or --loom is given]
    #[arg(long, value_name = "SECONDS", value_parser = positive_duration)]
    time_limit: Option<Duration>,
    /// The most schedules of each test
    #[arg(long, value_name = "N")]
    schedules: Option<NonZeroU64>,
    /// How long the whole run may take, less the build: 90, 90s or 5m. It is shared out among the tests
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, conflicts_with = "replay")]
    budget: Option<Duration>,
    /// Use these of the project's settings, from [package.metadata.selvedge.profiles.NAME] [default: SELVEDGE_PROFILE]
    #[arg(long, short = 'P', value_name = "NAME")]
    profile: Option<String>,
    /// Run each default #[tokio::test] on two workers, so that its tasks get other orders
    #[arg(long, conflicts_with = "loom")]
    pub(super) multi_thread: bool,
    /// After the search, give each schedule one fault, and fail if the test hangs or the error is lost.
    /// KINDS is any of timeouts, errors, short, interrupts and spawns, or all, or none [default: all; with no
    /// flag, only the timeouts of background threads]
    #[arg(long, value_name = "KINDS", num_args = 0..=1, default_missing_value = "all", value_parser = fault_kinds, conflicts_with_all = ["loom", "replay"])]
    faults: Option<FaultKinds>,
    /// Inject no fault in or below a crate, a module or a function, such as my_crate::log
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = item_path, conflicts_with_all = ["loom", "replay"])]
    exempt_faults: Vec<String>,
    /// Write each failure to a file in selvedge-regressions, which every later run tries before it searches
    #[arg(long, conflicts_with = "loom")]
    pub(super) record: bool,
    /// Picks the samples, for a test that is too large to prove [default: SELVEDGE_SEED, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The longest that a thread is held up: 500us, 3ms or 1s [default: 3ms]
    #[arg(long, value_name = "DURATION", value_parser = delay)]
    max_delay: Option<Duration>,
    /// Fail a test in which only its timeout can end a wait
    #[arg(long)]
    deny_lost_wakeups: bool,
    /// How often a thread may miss one store to an atomic [default: 4]
    #[arg(long, value_name = "N")]
    stale_reads: Option<u32>,
    /// Take every atomic ordering as SeqCst, and every weak exchange as strong
    #[arg(long, conflicts_with_all = ["stale_reads", "weak_failures"])]
    sequential_consistency: bool,
    /// Do not check accesses to plain memory, for data races or for a use after free
    #[arg(long, conflicts_with = "loom")]
    no_races: bool,
    /// Accept the data races of a crate, a module or a function, such as my_crate::stats::peek
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = item_path, conflicts_with_all = ["loom", "no_races"])]
    accept_races: Vec<String>,
    /// Run tests that were written for loom: build with `--cfg loom`, and stand in for that crate
    #[arg(long, conflicts_with_all = ["max_delay", "unfold"])]
    pub(super) loom: bool,
    /// How many of a thread's timed waits may end while other threads can run [default: 3, or 0 with --loom]
    #[arg(long, value_name = "N")]
    early_timeouts: Option<Option<u32>>,
    /// How many of a thread's condvar waits and parks may end without cause [default: 1, or 0 with --loom]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1")]
    spurious_wakeups: Option<u32>,
    /// With --loom: how many of a thread's weak exchanges may fail without cause
    #[arg(long, value_name = "N", requires = "loom", num_args = 0..=1, default_missing_value = "1")]
    pub(super) weak_failures: Option<u32>,
    /// Run only the schedule of a failure's token, or of the token in a file: @FILE
    #[arg(long, value_name = "TOKEN", conflicts_with_all = HELD_BY_TOKEN)]
    pub(super) replay: Option<String>,
    /// Then run that schedule under this command, such as "gdb -ex 'handle SIGSYS nostop noprint' --args"
    #[arg(long, value_name = "COMMAND", requires = "replay")]
    pub(super) debugger: Option<String>,
    /// Show a failure's whole timeline and output, and not only its key steps
    #[arg(long)]
    pub(super) timeline: bool,
    /// The same, with each step inside a dependency
    #[arg(long)]
    pub(super) unfold: bool,
    /// Take only the I-th of N shares of the tests, counted from 1
    #[arg(long, value_name = "I/N", value_parser = partition, conflicts_with = "replay")]
    pub(super) partition: Option<(usize, usize)>,
    /// Exit 0, and not 3, if this is all that was not checked
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Gap>,
    /// List the selected tests, and run none
    #[arg(long)]
    pub(super) list: bool,
    /// The most cores to use [default: all]
    #[arg(long, short, value_name = "N")]
    pub(super) jobs: Option<NonZeroUsize>,
    /// Run each schedule in a process of its own, which is slower and gives the same results
    #[arg(long, conflicts_with = "loom")]
    pub(super) always_fork: bool,
    /// Print one JSON object for each test, and nothing else on stdout
    #[arg(long)]
    pub(super) json: bool,
    /// Write the results as Markdown, for a CI job page
    #[arg(long, value_name = "FILE")]
    pub(super) summary: Option<PathBuf>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(super) junit: Option<PathBuf>,
    /// Fail if any test in this file now proves less
    #[arg(long, value_name = "FILE", conflicts_with = "replay")]
    pub(super) baseline: Option<PathBuf>,
    /// Write the baseline from this run, unless something failed or was not checked
    #[arg(long, requires = "baseline", conflicts_with = "partition")]
    pub(super) bless: bool,
    /// Words that `cargo test` would take for filters. They are refused, with advice.
    #[arg(hide = true, value_name = "WORD", value_parser = misplaced_filter)]
    filters: Vec<Infallible>,
    /// For `cargo test`, to choose packages, features and tests
    #[arg(last = true, value_name = "CARGO_TEST_ARGS")]
    pub(super) cargo_test_args: Vec<String>,
}

fn partition(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(share, shares)| share.parse().ok().zip(shares.parse().ok()));
    numbers
        .filter(|&(share, shares)| (1..=shares).contains(&share))
        .ok_or("expected I/N with I from 1 to N, such as 2/3")
}

fn misplaced_filter(word: &str) -> Result<Infallible, String> {
    Err(format!(
        "no flag takes it. If it names tests to select, put it after two hyphens: -- {word}"
    ))
}

/// An empty one counts as unset, as in a CI matrix with a blank entry.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Arguments {
    /// Empty, unless one schedule is to be replayed.
    pub(super) fn token(&self) -> Result<String, String> {
        let token = match self.replay.as_deref().map(|token| token.strip_prefix('@').ok_or(token)) {
            Some(Ok(path)) => fs::read_to_string(path)
                .map_err(|error| format!("cannot read the token in {path}: {error}"))?,
            Some(Err(token)) => token.to_owned(),
            None => return Ok(String::new()),
        };
        match split_token(&token) {
            Some(_) => Ok(token),
            None => Err(format!(
                "{token:?} is not a token of `selvedge test`, which begins like \"s3-\""
            )),
        }
    }

    pub(super) fn profile(&self) -> Option<String> {
        self.profile.clone().or_else(|| variable("SELVEDGE_PROFILE"))
    }

    /// The flags that a project's settings can give too.
    pub(super) fn values(&self) -> Result<Values, String> {
        let parse = |seed: String| {
            seed.parse()
                .map_err(|_| format!("SELVEDGE_SEED is {seed:?}; it must be a whole number"))
        };
        Ok(Values {
            time_limit: self.time_limit,
            schedules: self.schedules,
            seed: self.seed.map(Ok).or_else(|| variable("SELVEDGE_SEED").map(parse)).transpose()?,
            max_delay: self.max_delay,
            deny_lost_wakeups: self.deny_lost_wakeups.then_some(true),
            stale_reads: self.stale_reads,
            sequential_consistency: self.sequential_consistency.then_some(true),
            // With no number, the flag must not lower the budget.
            early_timeouts: self.early_timeouts.and_then(|count| count.or(self.loom.then_some(1))),
            spurious_wakeups: self.spurious_wakeups,
            accept_races: self.accept_races.clone(),
            multi_thread: self.multi_thread.then_some(true),
            faults: self.faults,
            exempt_faults: self.exempt_faults.clone(),
            budget: self.budget,
            allow: self.allow.clone(),
            no_races: self.no_races.then_some(true),
            ..Values::default()
        })
    }
}
