//! `selvedge test`: builds a crate's tests on stand-ins for std and core, and has
//! each test's process search its schedules.

mod diagnostics;
mod launch;
mod selection;
mod server;
mod settings;
mod stand_ins;
mod wrapper;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use selvedge::protocol::split_token;
use selvedge::protocol::test_run::Request;

pub use wrapper::serve_as_wrapper;

use crate::cargo::words::positive_duration;
use crate::process::Signals;
use crate::report::{Event, Reporter, Reporters, SummaryFile};
use crate::results::{Conclusion, Gap, Status};
use launch::Launcher;
use selection::Selection;
use stand_ins::{Replaced, StandIns};
use wrapper::Accesses;

const TIME_LIMIT: Duration = Duration::from_secs(10);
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
/// Exits 0 if every selected test was checked and none failed, 1 if one failed, 2 on an error in
/// usage, in the build or in selvedge, and 3 if nothing failed but something was not checked.
#[derive(clap::Args)]
pub struct Arguments {
    /// How long to search each test: 90, 90s or 5m [default: at most 10, unless --schedules or --loom is given]
    #[arg(long, value_name = "SECONDS", value_parser = positive_duration)]
    time_limit: Option<Duration>,
    /// The most schedules of each test
    #[arg(long, value_name = "N")]
    schedules: Option<NonZeroU64>,
    /// Picks the sample, for a test that is too large to prove [default: SELVEDGE_SEED, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The longest that a thread is held up: 500us, 3ms or 1s
    #[arg(long, value_name = "DURATION", default_value = "3ms", value_parser = delay)]
    max_delay: Duration,
    /// Fail a test in which only its timeout can end a wait
    #[arg(long)]
    deny_lost_wakeups: bool,
    /// How often a thread may miss one store to an atomic
    #[arg(long, value_name = "N", default_value_t = selvedge::protocol::STALE_READS)]
    stale_reads: u32,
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
    loom: bool,
    /// With --loom: how many of a thread's timed waits may end while other threads can run
    #[arg(long, value_name = "N", requires = "loom", num_args = 0..=1, default_missing_value = "1")]
    early_timeouts: Option<u32>,
    /// How many of a thread's condvar waits and parks may end without cause [default: 1, or 0 with --loom]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1")]
    spurious_wakeups: Option<u32>,
    /// With --loom: how many of a thread's weak exchanges may fail without cause
    #[arg(long, value_name = "N", requires = "loom", num_args = 0..=1, default_missing_value = "1")]
    weak_failures: Option<u32>,
    /// Run only the schedule of a failure's token, or of the token in a file: @FILE
    #[arg(long, value_name = "TOKEN", conflicts_with_all = HELD_BY_TOKEN)]
    replay: Option<String>,
    /// Then run that schedule under this command, such as "gdb --args"
    #[arg(long, value_name = "COMMAND", requires = "replay")]
    debugger: Option<String>,
    /// Show each step inside a dependency
    #[arg(long)]
    unfold: bool,
    /// Take only the I-th of N shares of the tests, counted from 1
    #[arg(long, value_name = "I/N", value_parser = partition, conflicts_with = "replay")]
    partition: Option<(usize, usize)>,
    /// Exit 0, and not 3, if this is all that was not checked
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Gap>,
    /// List the selected tests, and run none
    #[arg(long)]
    list: bool,
    /// The most cores to use [default: all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run each schedule in a process of its own, which is slower and gives the same results
    #[arg(long, conflicts_with = "loom")]
    always_fork: bool,
    /// Print one JSON object for each test, and nothing else on stdout
    #[arg(long)]
    json: bool,
    /// Write the results as Markdown, for a CI job page
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// For `cargo test`, to choose packages, features and tests
    #[arg(last = true, value_name = "CARGO_TEST_ARGS")]
    cargo_test_args: Vec<String>,
}

/// A bare number could be meant in any unit.
fn delay(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .or(Err("expected a time with its unit, such as 500us, 3ms or 1s"))
}

/// A package's name may have a dash where its crate's has an underscore.
fn item_path(text: &str) -> Result<String, &'static str> {
    let path = text.trim().replace('-', "_");
    let is_name = |part: &str| {
        !part.is_empty() && part.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    match path.split("::").all(is_name) && !path.starts_with("crate::") {
        true => Ok(path),
        false => Err("expected a path that begins with a crate's name and has no generic arguments, such as my_crate::Cache::peek"),
    }
}

fn partition(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(share, shares)| share.parse().ok().zip(shares.parse().ok()));
    numbers
        .filter(|&(share, shares)| (1..=shares).contains(&share))
        .ok_or("expected I/N with I from 1 to N, such as 2/3")
}

/// An `Err` is an error in usage, in the build or in selvedge.
pub fn run(arguments: &Arguments) -> Result<Status, String> {
    SummaryFile::around(arguments.summary.as_deref(), None, |summary| test(arguments, summary))
}

fn test(arguments: &Arguments, summary: Option<&SummaryFile<'_>>) -> Result<Status, String> {
    let request = arguments.request()?;
    let signals = Signals::catch()?;
    let selection = Selection::new(&arguments.cargo_test_args)?;
    let lists = arguments.list || selection.lists();
    if lists && (arguments.replay.is_some() || summary.is_some()) {
        return Err("--list runs no test, so it takes neither --replay nor --summary".to_owned());
    }
    let cores =
        arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let cores = cores.min(selection.test_threads());
    let replaced = if arguments.loom { Replaced::Loom } else { Replaced::Std };
    let accesses = match (request.detects_races, &arguments.debugger) {
        (false, _) => Accesses::None,
        (true, None) => Accesses::Reachable,
        (true, Some(_)) => Accesses::All,
    };
    let built = StandIns::obtain(replaced, &signals)
        .and_then(|stand_ins| selection.build(&stand_ins, &request, accesses, &signals));
    if let Some(signal) = signals.received() {
        return Ok(Status::Interrupted(signal));
    }
    let suite = built?;
    let (share, shares) = arguments.partition.unwrap_or((1, 1));
    let tests: Vec<_> = suite.tests().iter().skip(share - 1).step_by(shares).collect();
    let mut reporters = Reporters::new(arguments.json, summary);
    if lists {
        tests.iter().for_each(|test| reporters.report(&Event::Listed(test, &suite.name_of(test))));
        return Ok(Status::Good);
    }
    let files = tempfile::tempdir_in(suite.folder())
        .map_err(|error| format!("cannot write to {}: {error}", suite.folder().display()))?;
    let (launcher, started) =
        (Launcher::new(&suite, request, &signals, files.path()), Instant::now());
    let expected = if arguments.replay.is_some() { 1 } else { tests.len() };
    reporters.report(&Event::Began(expected));
    let (results, replayed) = if arguments.replay.is_some() {
        let (test, outcome) = launcher.replay(&tests)?;
        (vec![launcher.announce(test, outcome, &mut reporters)], Some(test))
    } else {
        (launcher.search(&tests, cores, &mut reporters), None)
    };
    let (elapsed, allowed, left_out) = (started.elapsed(), &arguments.allow, suite.left_out());
    let conclusion = Conclusion { results: &results, elapsed, expected, allowed, left_out };
    reporters.report(&Event::Concluded(&conclusion));
    reporters.finish()?;
    if let Some((test, debugger)) = replayed.zip(arguments.debugger.as_deref()) {
        launcher.debug(test, debugger)?;
    } else if let Some(signal) = signals.received() {
        return Ok(Status::Interrupted(signal));
    }
    conclusion.status()
}

impl Arguments {
    /// What every test is asked.
    fn request(&self) -> Result<Request, String> {
        let token = match self.replay.as_deref().map(|token| token.strip_prefix('@').ok_or(token)) {
            Some(Ok(path)) => fs::read_to_string(path)
                .map_err(|error| format!("cannot read the token in {path}: {error}"))?,
            Some(Err(token)) => token.to_owned(),
            None => String::new(),
        };
        if self.replay.is_some() && split_token(&token).is_none() {
            return Err(format!(
                "{token:?} is not a token of `selvedge test`, which begins like \"s3-\""
            ));
        }
        // An empty variable counts as unset, as in a CI matrix with a blank entry.
        let variable = std::env::var("SELVEDGE_SEED").ok().filter(|seed| !seed.trim().is_empty());
        let seed = match (self.seed, variable) {
            (None, Some(seed)) => seed
                .trim()
                .parse()
                .map_err(|_| format!("SELVEDGE_SEED is {seed:?}; it must be a whole number"))?,
            (seed, _) => seed.unwrap_or(0),
        };
        Ok(Request {
            time_limit: self
                .time_limit
                .or((self.schedules.is_none() && !self.loom).then_some(TIME_LIMIT))
                .unwrap_or_default(),
            schedule_limit: self.time_limit.unwrap_or(TIME_LIMIT),
            is_patient: self.time_limit.is_none(),
            schedules: self.schedules.map_or(u64::MAX, NonZeroU64::get),
            may_end_early: self.time_limit.is_none() && self.schedules.is_none(),
            seed,
            max_delay: self.max_delay,
            deny_lost_wakeups: self.deny_lost_wakeups,
            stale_reads: self.stale_reads,
            is_sequential: self.sequential_consistency,
            is_for_loom: self.loom,
            early_timeouts: self.early_timeouts.unwrap_or(0),
            spurious_wakeups: self.spurious_wakeups.unwrap_or((!self.loom).into()),
            weak_failures: self.weak_failures.unwrap_or(0),
            detects_races: !self.no_races && !self.loom,
            accepted_races: self.accept_races.clone(),
            always_forks: self.always_fork || self.debugger.is_some(),
            workers: 1,
            token,
            unfolds: self.unfold,
            ..Request::default()
        })
    }
}
