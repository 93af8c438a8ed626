//! A worker's use of runners. They outlive its search, since the next can use them too.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use selvedge_confinement::files;
use selvedge_engine::exec::SetUp;
use selvedge_engine::executor::{Body, Expected, Job, JobResult, Worker};

use super::runner::{self, Start};
use super::task::{Mailbox, State, Task};
use crate::process::{self, child};

const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// A schedule is left to a fork once it has taken this long, and so many times as long as a known one.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_RATIO: u32 = 8;
/// The same for a trial, whose length is not known.
const TRIAL_PATIENCE: Duration = Duration::from_millis(250);

/// Each has a set-up of its own. The oldest make way.
const MOST_IDLE_RUNNERS: usize = 8;
/// A test whose schedules need more set-ups than this does not gain by keeping them.
const MOST_SET_UPS: u32 = 64;
/// Each leaves a mailbox, which slows every fork. A process that has started so many takes no further test.
const MOST_RUNNERS: u32 = 64;

/// A runner has ended, most likely at something that cannot be restored. The next would meet that too.
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static SET_UPS: AtomicU32 = AtomicU32::new(0);
static RUNNERS: AtomicU32 = AtomicU32::new(0);

/// How far a runner took a job.
#[derive(PartialEq, Eq)]
pub(super) enum Reached {
    End,
    /// A fork must run the next schedule.
    Fault,
    /// Forks must run all the rest.
    Obstacle,
}

struct Runner {
    body: Body,
    start: Start,
    mailbox: &'static Mailbox,
    /// Zero until it has started.
    id: Arc<AtomicI32>,
}

fn idle_runners() -> MutexGuard<'static, Vec<Runner>> {
    static IDLE: Mutex<Vec<Runner>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has runners take the worker's job as far as they can.
pub(super) fn run(worker: &mut Worker<Job>) -> Reached {
    let config = worker.config();
    let Some(request) = process::request().filter(|request| !request.always_forks) else {
        return Reached::Obstacle;
    };
    // Only a fork's parent can tell whether a schedule hangs.
    let (patience, set_up) = match config.expected {
        Expected::Like(known) => (LEAST_PATIENCE + known.cpu_time * PATIENCE_RATIO, known.set_up),
        Expected::Unknown if request.is_trial && !child::is_fork() => {
            (TRIAL_PATIENCE.min(config.stall_limit / 4), SetUp::default())
        }
        _ => return Reached::Obstacle,
    };
    // The one that was used last comes first.
    let mut tried = Vec::new();
    let reached = loop {
        if HAS_GIVEN_UP.load(Relaxed) {
            break Reached::Obstacle;
        }
        let idle = idle_runners().pop_if(|runner| Arc::ptr_eq(&runner.body, &config.body));
        let start_one = || {
            let is_late = set_up.is_worth_keeping && SET_UPS.fetch_add(1, Relaxed) < MOST_SET_UPS;
            let start = if is_late { Start::AfterSetUp } else { Start::BeforeTest };
            Runner::start(worker.body(), worker.stack_size(None), start)
        };
        let Ok(runner) = idle.map_or_else(start_one, Ok) else { break Reached::Obstacle };
        let state = serve(&runner, worker, patience);
        if matches!(state, State::Stopped | State::Gone) {
            worker.owe_schedule();
        }
        match (state, runner.start) {
            (State::Unsuited, _) => tried.push(runner),
            // The obstacle may have been in the set-up, as a file that it leaves open is.
            (State::Gone, Start::AfterSetUp) => SET_UPS.store(MOST_SET_UPS, Relaxed),
            (State::Gone, Start::BeforeTest) => HAS_GIVEN_UP.store(true, Relaxed),
            (state, _) => {
                tried.insert(0, runner);
                break if state == State::Done { Reached::End } else { Reached::Fault };
            }
        }
    };
    let mut idle = idle_runners();
    idle.extend(tried.into_iter().rev());
    let excess = idle.len().saturating_sub(MOST_IDLE_RUNNERS);
    idle.drain(..excess);
    reached
}

/// Returns the state in which the runner gave the job back.
fn serve(runner: &Runner, worker: &mut Worker<Job>, patience: Duration) -> State {
    let config = worker.config();
    let (mailbox, JobResult { request, schedules, seen, .. }) = (runner.mailbox, worker.in_hand());
    let trial = process::request().filter(|request| request.is_trial);
    let task = Task {
        trial: trial.map(|request| (request.encode(), process::test())),
        expected: config.expected,
        stall_limit: config.stall_limit,
        deadline: config.deadline,
        allowance: request.allowance,
        schedules: *schedules,
        seen: mem::take(seen),
        history: Default::default(),
    };
    mailbox.put(&request.job, &task);
    [&mailbox.is_late, &mailbox.is_cancelled].iter().for_each(|flag| flag.store(false, Relaxed));
    mailbox.set(State::Running);

    let (mut copies, mut waited) = (mailbox.copies(), Duration::ZERO);
    while mailbox.state() == State::Running {
        mailbox.wait_while(State::Running, Some(WATCH_INTERVAL));
        let has_moved = mem::replace(&mut copies, mailbox.copies()) != copies;
        waited = if has_moved { Duration::ZERO } else { waited + WATCH_INTERVAL };
        mailbox
            .is_late
            .store(task.deadline.is_some_and(|deadline| Instant::now() >= deadline), Relaxed);
        mailbox.is_cancelled.store(config.cancelled.load(Relaxed), Relaxed);
        if waited > patience {
            child::end(&runner.id);
        }
    }

    let (state, (strategy, task)) = (mailbox.state(), mailbox.take());
    (request.job, *schedules, *seen) = (strategy, task.schedules, task.seen);
    state
}

/// Keeps only the runners that suit any test. Returns whether this process should take another.
pub(crate) fn prepare_for_another_test() -> bool {
    idle_runners().retain(|runner| runner.start == Start::BeforeTest);
    HAS_GIVEN_UP.store(false, Relaxed);
    SET_UPS.store(0, Relaxed);
    RUNNERS.load(Relaxed) < MOST_RUNNERS
}

pub(crate) fn end_runners() {
    idle_runners().clear();
}

impl Drop for Runner {
    fn drop(&mut self) {
        child::end(&self.id);
    }
}

impl Runner {
    fn start(body: Body, stack_size: usize, start: Start) -> io::Result<Self> {
        RUNNERS.fetch_add(1, Relaxed);
        let (mailbox, id) = (Mailbox::new()?, Arc::<AtomicI32>::default());
        let (own_body, own_id) = (body.clone(), id.clone());
        // A process ends with the thread that forked it, and a worker's thread ends with its search.
        thread::Builder::new().spawn(move || {
            files::leave_view();
            child::run_and_wait(|| _ = runner::run(own_body, stack_size, start, mailbox), &own_id);
            mailbox.set(State::Gone);
        })?;
        Ok(Self { body, start, mailbox, id })
    }
}
