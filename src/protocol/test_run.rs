//! What `selvedge test` asks of one test's process, and what that answers.
//!
//! The command builds the engine from its own source, so the two always agree and
//! nothing here is stored. serde_json would change type inference in every crate
//! that sees the engine, so a message is a list of `key=value`, each ended by a NUL.

use std::fmt::Display;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fs, io};

use super::progress::Progress;

/// Names the file of the [`Request`], which the [`Answer`] then replaces.
pub const FILE_VARIABLE: &str = "SELVEDGE_TEST_FILE";

/// While it searches, it keeps a [`Progress`] in a file of the same name, with this extension added.
pub const PROGRESS_EXTENSION: &str = "progress";

/// It makes a file with this one once a schedule has failed.
pub const FAILURE_EXTENSION: &str = "failure";

/// A named pipe with this extension says that another request may follow. The process opens it once it
/// has answered, and the command closes it once it has written the next.
pub const SEQUEL_EXTENSION: &str = "sequel";

/// A process that is refused a call outside any schedule prints this and the call, and exits with
/// [`REFUSED_STATUS`].
pub const REFUSAL: &str = "selvedge cannot simulate ";
pub const REFUSED_STATUS: i32 = 103;

pub const LEAVES_STATE: &str =
    "a schedule that passed fails when it is run again, so the test changes \
                                something outside its process, such as a server's state";

/// The call that makes a test `unsupported` under `--multi-thread`. The command then asks again without that.
pub const NEEDS_ONE_THREAD: &str = "a call that tokio allows only on a runtime with one thread";

/// As `fs::write`, but the file is never empty. ext4 would take that as a reason to write it to the disk.
pub fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

/// The file that [`FILE_VARIABLE`] names, as the test's process uses it.
#[derive(Debug)]
pub struct RequestFile(PathBuf);

impl RequestFile {
    pub fn of_this_process() -> Self {
        let path = env::var_os(FILE_VARIABLE);
        Self(path.expect("this executable runs only under `selvedge test`").into())
    }

    pub fn read(&self) -> io::Result<Request> {
        Ok(Request::decode(&fs::read_to_string(&self.0)?).ok_or(io::ErrorKind::InvalidData)?)
    }

    /// The search goes on even if the command cannot be told.
    pub fn tell(&self, progress: Progress) {
        let _ = fs::write(self.0.with_added_extension(PROGRESS_EXTENSION), progress.encode());
    }

    /// Says that a schedule has failed, so the search is to be given time to explain that.
    pub fn tell_of_failure(&self) {
        let _ = fs::write(self.0.with_added_extension(FAILURE_EXTENSION), "");
    }

    /// Fails if no other is to come.
    pub fn await_next(&self) -> io::Result<()> {
        let mut pipe = fs::File::open(self.0.with_added_extension(SEQUEL_EXTENSION))?;
        pipe.read(&mut [0]).map(drop)
    }

    pub fn answer(&self, answer: &Answer) -> io::Result<()> {
        overwrite(&self.0, &answer.encode())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub test: String,
    /// Tells the test from one of the same name in another target.
    pub target: String,
    /// For the search. Zero means that there is none.
    pub time_limit: Duration,
    /// The CPU time of one schedule.
    pub schedule_limit: Duration,
    /// The user has not given that, so a first schedule that goes on taking steps gets more.
    pub is_patient: bool,
    pub schedules: u64,
    /// The user has given neither limit, so a search that finds nothing new need not use its time.
    pub may_end_early: bool,
    pub seed: u64,
    pub max_delay: Duration,
    pub deny_lost_wakeups: bool,
    pub stale_reads: u32,
    pub is_sequential: bool,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
    /// The test was built with a call before each access to memory.
    pub detects_races: bool,
    /// The paths of the crates, modules and functions whose accesses are not checked for races.
    pub accepted_races: Vec<String>,
    /// A default `#[tokio::test]` gets two workers.
    pub is_multi_thread: bool,
    /// Its settings, or tokio, say that it must not have them.
    pub needs_one_thread: bool,
    pub faults: FaultKinds,
    /// The user has not chosen them, so they are only the timeouts of background threads.
    pub has_default_faults: bool,
    /// The paths of the crates, modules and functions below which no fault is injected.
    pub exempt_faults: Vec<String>,
    pub is_for_loom: bool,
    /// Only for a request that is for loom.
    pub weak_failures: u32,
    pub workers: usize,
    /// Answer [`Verdict::NeedsSearch`] if one schedule is not enough.
    pub is_trial: bool,
    /// Empty, unless this schedule alone is to run.
    pub token: String,
    /// Those that are tried first.
    pub regressions: Vec<Recorded>,
    /// A failure is to have landmarks.
    pub records: bool,
    pub shrink_limit: Duration,
    pub is_debugging: bool,
    /// No process runs a second schedule.
    pub always_forks: bool,
    pub unfolds: bool,
    /// The replay command, less `selvedge test --replay TOKEN`.
    pub replay_arguments: String,
    /// The user's own code is below this folder, and not below any of the `foreign` ones.
    pub root: String,
    pub foreign: Vec<String>,
    /// An empty folder, for the files that a failing schedule wrote.
    pub kept_folder: String,
}

/// A set of the kinds of fault that `--faults` injects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FaultKinds(u32);

impl FaultKinds {
    pub const TIMEOUTS: Self = Self(1);
    pub const ERRORS: Self = Self(2);
    pub const SHORT: Self = Self(4);
    pub const INTERRUPTS: Self = Self(8);
    pub const SPAWNS: Self = Self(16);
    pub const NAMES: [(&str, Self); 7] = [
        ("all", Self(31)),
        ("timeouts", Self::TIMEOUTS),
        ("errors", Self::ERRORS),
        ("short", Self::SHORT),
        ("interrupts", Self::INTERRUPTS),
        ("spawns", Self::SPAWNS),
        ("none", Self(0)),
    ];

    /// Whether it has any of the `others`.
    pub fn has(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn include(&mut self, others: Self) {
        self.0 |= others.0;
    }
}

/// The schedule of a regression file.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    /// Its path, for messages.
    pub file: String,
    pub token: String,
    pub landmarks: String,
}

/// A row of a failure's timeline.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// An index into the lanes. A stretch that is left out has none.
    pub lane: Option<usize>,
    pub what: String,
    /// As `FILE:LINE`, or empty.
    pub site: String,
    /// The short report has it.
    pub is_key: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Failed,
    /// It failed, as the project's settings say that it does.
    Known,
    Unfinished,
    Unsupported,
    Ignored,
    /// The test could not be checked, through no fault of its own.
    #[default]
    Error,
    NeedsSearch,
    /// The token is another test's, or the process does not know the test.
    OtherTest,
    /// The token is malformed or stale.
    BadToken,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub verdict: Verdict,
    /// Empty, unless the test passed.
    pub coverage: String,
    /// Of an exhaustive pass, those of the proof.
    pub schedules: u64,
    /// Those that an exhaustive pass ran besides.
    pub scouted: u64,
    /// Of a pass with no proof: no schedule with up to this many preemptions fails.
    pub preemption_bound: Option<usize>,
    /// The schedules of a proof that did not finish.
    pub estimate: Option<u64>,
    /// The search ended early, after this many samples with no new conflict.
    pub samples_without_news: Option<u64>,
    /// Its latest samples showed new conflicts.
    pub has_news: bool,
    /// It is a default `#[tokio::test]`, whose tasks would get other orders from `--multi-thread`.
    pub has_one_order_of_tasks: bool,
    pub is_on_workers: bool,
    /// It has several threads, and memory from `malloc` or `mmap`.
    pub has_unchecked_memory: bool,
    /// Of faults: the places that were tried, those that are known, and the schedules that it took.
    pub places_tried: u64,
    pub places: u64,
    pub fault_schedules: u64,
    /// Where it waited with a timeout that nothing raced.
    pub long_timeouts: Vec<String>,
    pub threads: usize,
    /// Of a failure, such as "deadlock".
    pub kind: String,
    /// Of a pass, why it is bounded.
    pub message: String,
    /// A failure on one screen, less its replay command.
    pub report: String,
    /// The same with nothing left out. It is empty if the `report` leaves out nothing.
    pub whole_report: String,
    /// What that has before its timeline, and after it.
    pub opening: String,
    pub legend: String,
    /// Its timeline, and the name of each thread or task.
    pub steps: Vec<Step>,
    pub lanes: Vec<String>,
    /// The user's line that it is most about, as `FILE:LINE`, or empty.
    pub site: String,
    pub token: String,
    pub landmarks: String,
    /// The regression file that led to it, or empty.
    pub regression: String,
    pub warnings: Vec<String>,
    /// What qualifies a proof, such as where a budget ran out.
    pub notes: Vec<String>,
    /// The notes that qualify a sample too.
    pub limits: Vec<String>,
    pub reached: Vec<String>,
}

impl Verdict {
    const ALL: [(Self, &str); 10] = [
        (Self::Passed, "passed"),
        (Self::Failed, "failed"),
        (Self::Known, "known"),
        (Self::Unfinished, "unfinished"),
        (Self::Unsupported, "unsupported"),
        (Self::Ignored, "ignored"),
        (Self::Error, "error"),
        (Self::NeedsSearch, "needs a search"),
        (Self::OtherTest, "other test"),
        (Self::BadToken, "bad token"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

trait Field: Sized {
    fn write(&self) -> Vec<String>;
    fn read(values: &[&str]) -> Option<Self>;
}

fn parsed<T: FromStr>(values: &[&str]) -> Option<T> {
    values.first()?.parse().ok()
}

fn written(value: impl Display) -> Vec<String> {
    vec![value.to_string()]
}

macro_rules! plain_fields {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn write(&self) -> Vec<String> {
                written(self)
            }

            fn read(values: &[&str]) -> Option<Self> {
                parsed(values)
            }
        }
    )*};
}

plain_fields!(String, u32, u64, usize, bool);

impl Field for Duration {
    fn write(&self) -> Vec<String> {
        written(u64::try_from(self.as_nanos()).unwrap_or(u64::MAX))
    }

    fn read(values: &[&str]) -> Option<Self> {
        parsed(values).map(Self::from_nanos)
    }
}

impl Field for FaultKinds {
    fn write(&self) -> Vec<String> {
        written(self.0)
    }

    fn read(values: &[&str]) -> Option<Self> {
        parsed(values).map(Self)
    }
}

impl Field for Verdict {
    fn write(&self) -> Vec<String> {
        written(*self as usize)
    }

    fn read(values: &[&str]) -> Option<Self> {
        Self::ALL.get(parsed::<usize>(values)?).map(|(verdict, _)| *verdict)
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self) -> Vec<String> {
        self.iter().flat_map(T::write).collect()
    }

    fn read(values: &[&str]) -> Option<Self> {
        Some(T::read(values))
    }
}

impl Field for Vec<String> {
    fn write(&self) -> Vec<String> {
        self.clone()
    }

    fn read(values: &[&str]) -> Option<Self> {
        Some(values.iter().map(|&value| value.to_owned()).collect())
    }
}

impl Field for Vec<Recorded> {
    fn write(&self) -> Vec<String> {
        self.iter().cloned().flat_map(|own| [own.file, own.token, own.landmarks]).collect()
    }

    fn read(values: &[&str]) -> Option<Self> {
        let recorded = |values: &[&str; 3]| {
            let [file, token, landmarks] = values.map(str::to_owned);
            Recorded { file, token, landmarks }
        };
        Some(values.as_chunks().0.iter().map(recorded).collect())
    }
}

impl Field for Vec<Step> {
    fn write(&self) -> Vec<String> {
        let values =
            |own: Step| [own.lane.write().concat(), own.what, own.site, own.is_key.to_string()];
        self.iter().cloned().flat_map(values).collect()
    }

    fn read(values: &[&str]) -> Option<Self> {
        let step = |&[lane, what, site, is_key]: &[&str; 4]| {
            Some(Step {
                lane: lane.parse().ok(),
                what: what.to_owned(),
                site: site.to_owned(),
                is_key: is_key.parse().ok()?,
            })
        };
        values.as_chunks().0.iter().map(step).collect()
    }
}

fn put(text: &mut String, key: &str, values: Vec<String>) {
    values.iter().for_each(|value| *text += &format!("{key}={}\0", value.replace('\0', "\\0")));
}

fn values_of<'a>(text: &'a str, key: &str) -> Vec<&'a str> {
    text.split('\0').filter_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).collect()
}

macro_rules! message {
    ($type:ident: $($field:ident),*) => {
        impl $type {
            pub fn encode(&self) -> String {
                let mut text = String::new();
                $(put(&mut text, stringify!($field), self.$field.write());)*
                text
            }

            pub fn decode(text: &str) -> Option<Self> {
                Some(Self { $($field: Field::read(&values_of(text, stringify!($field)))?),* })
            }
        }
    };
}

message!(
    Request: test, target, time_limit, schedule_limit, schedules, seed, max_delay, deny_lost_wakeups,
    stale_reads, is_sequential, is_for_loom, early_timeouts, spurious_wakeups, weak_failures, workers, is_trial,
    token, is_debugging, unfolds, replay_arguments, root, foreign, kept_folder, detects_races,
    accepted_races, always_forks, may_end_early, is_patient, is_multi_thread, needs_one_thread, regressions, records, shrink_limit,
    faults, has_default_faults, exempt_faults
);
message!(
    Answer: verdict, coverage, schedules, scouted, threads, kind, message, report, token, warnings,
    reached, preemption_bound, estimate, notes, limits, samples_without_news, has_news, has_one_order_of_tasks, is_on_workers,
    whole_report, opening, legend, steps, lanes, site, landmarks, regression, places_tried, places, fault_schedules,
    long_timeouts, has_unchecked_memory
);
message!(Progress: schedules, estimate);
