//! A test under `selvedge test --loom`, which may run any number of models.
//!
//! libtest runs it and decides whether it passed. After each model, the request's
//! file is given the answer so far.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Instant;
use std::{env, fs};

use parking_lot::Mutex;

use super::config::Method;
use super::executor::Body;
use super::identity::Identity;
use super::render::kind_name;
use super::token::Token;
use super::{Check, Coverage, Failure, FailureKind, Report};
use crate::files::{self, outside_view};
use crate::format::progress::Progress;
use crate::format::test_run::{Answer, Request, Verdict, FILE_VARIABLE, PROGRESS_EXTENSION};

struct Test {
    file: PathBuf,
    request: Request,
    started: Instant,
    /// How many models have begun, and what those that ended found.
    so_far: Mutex<(u32, Option<Answer>)>,
}

static TEST: LazyLock<Test> = LazyLock::new(|| {
    let file = env::var_os(FILE_VARIABLE);
    let file = PathBuf::from(file.expect("this executable runs only under `selvedge test --loom`"));
    let request = fs::read_to_string(&file).ok().and_then(|text| Request::decode(&text));
    let request = request.expect("the command has left a request");
    Test { file, request, started: Instant::now(), so_far: Mutex::default() }
});

pub(super) fn request() -> &'static Request {
    &TEST.request
}

/// A check with loom's conventions, and the command's flags.
pub(crate) fn check() -> Check {
    let request = request();
    let mut check = Check::exhaustive()
        .early_timeouts(request.early_timeouts)
        .spurious_wakeups(request.spurious_wakeups)
        .weak_failures(request.weak_failures)
        // loom switches only at its own operations, and tests keep real state on that promise.
        .hidden_switches(0)
        .stale_reads(request.stale_reads)
        .seed(request.seed)
        .stall_limit(request.schedule_limit);
    check.semantics.deny_lost_wakeups = request.deny_lost_wakeups;
    check.semantics.refinements.weak_memory = true;
    if request.is_sequential {
        check = check.sequential_consistency();
    }
    check
}

pub(crate) fn run(mut check: Check, body: Body) -> Result<(), Failure> {
    let Test { file, request, started, so_far } = &*TEST;
    so_far.lock().0 += 1;
    let identity = Identity { test: request.test.clone(), ordinal: so_far.lock().0 };
    let time_left = (!request.time_limit.is_zero())
        .then(|| request.time_limit.saturating_sub(started.elapsed()));
    check.time_limit = check.time_limit.into_iter().chain(time_left).min();
    check.max_schedules = Some(check.max_schedules.unwrap_or(u64::MAX).min(request.schedules));
    if !request.token.is_empty() {
        if request.token.parse().is_ok_and(|token: Token| token.check != identity.hash()) {
            return Ok(());
        }
        check.method = Method::Replay(request.token.clone());
    }
    let progress_file = file.with_added_extension(PROGRESS_EXTENSION);
    let progress =
        |progress: Progress| _ = outside_view(|| fs::write(&progress_file, progress.encode()));
    let result = check.validate_and_search(body, &identity, &progress);

    let earlier = &mut so_far.lock().1;
    let answer = match &result {
        Ok(report) => passed(report, earlier.take()),
        Err(failure) => failed(failure, !request.token.is_empty()),
    };
    if result.is_err() {
        files::keep(request.kept_folder.as_ref(), request.root.as_ref());
    }
    outside_view(|| fs::write(file, earlier.insert(answer).encode()))
        .expect("the request's file can be written");
    result.map(drop)
}

/// It claims only what holds for every model so far.
fn passed(report: &Report, earlier: Option<Answer>) -> Answer {
    // One thread alone, or threads that share nothing, are ordinary in a test of an API.
    // Any other warning says that some schedules were left out.
    let warnings = &report.warnings[report.is_vacuous.into()..];
    let mut answer = earlier.unwrap_or_else(|| Answer {
        verdict: Verdict::Passed,
        coverage: Coverage::Exhaustive.to_string(),
        ..Answer::default()
    });
    if answer.verdict != Verdict::Passed {
        return answer;
    }
    if report.coverage != Coverage::Exhaustive || !warnings.is_empty() {
        let covered = report.preemption_bound.filter(|_| warnings.is_empty());
        let was_exhaustive = answer.coverage == Coverage::Exhaustive.to_string();
        answer.preemption_bound =
            if was_exhaustive { covered } else { covered.min(answer.preemption_bound) };
        (answer.coverage, answer.estimate) = (Coverage::Bounded.to_string(), report.estimate);
    }
    answer.schedules += report.schedules;
    answer.scouted += report.scouted;
    answer.threads = answer.threads.max(report.threads);
    answer.warnings.extend_from_slice(warnings);
    answer.warnings.dedup();
    answer
}

fn failed(failure: &Failure, is_replay: bool) -> Answer {
    let details = &failure.0;
    let is_bad_token =
        is_replay && matches!(failure.kind(), FailureKind::StaleToken | FailureKind::InvalidConfig);
    Answer {
        verdict: match failure.kind() {
            _ if is_bad_token => Verdict::BadToken,
            FailureKind::Engine => Verdict::Error,
            _ => Verdict::Failed,
        },
        schedules: details.schedules,
        threads: details.explanation.threads.len(),
        kind: kind_name(failure.kind()).to_owned(),
        message: details.explanation.message.clone(),
        report: details.to_string(),
        token: details.token.clone(),
        ..Answer::default()
    }
}
