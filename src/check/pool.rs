//! Runs a search's jobs on worker threads, and watches the workers.
//!
//! - Deterministic: jobs are issued a fixed window ahead and their results are
//!   absorbed in order, so nothing depends on the number of workers.
//! - Isolated: the body runs only on workers, so one that is stuck for good
//!   costs a leaked thread, not the test.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::engine::{Body, Brief, Desk, Done, Job, Order};
use super::search::Search;
use crate::world::{thread_name, FailureKind, Fault, Observations, Pulse};

const WINDOW: u64 = 32;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// How to run a search.
#[derive(Clone)]
pub(super) struct Plan<'a> {
    pub body: Body,
    pub workers: usize,
    pub stack_size: usize,
    pub stall_limit: Duration,
    pub max_schedules: u64,
    pub deadline: Option<Instant>,
    /// Faults unlike this one are passed over.
    pub wanted: Option<&'a Fault>,
    pub progress: &'a dyn Fn(u64),
}

#[derive(Default)]
pub(super) struct Outcome {
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    pub out_of_time: bool,
}

struct Worker {
    thread: JoinHandle<()>,
    pulse: Arc<Mutex<Pulse>>,
    beats: u64,
    silent_for: Duration,
    /// It will never return.
    lost: bool,
    left: bool,
}

struct Pool<J> {
    workers: Vec<Worker>,
    results: mpsc::Receiver<(usize, Option<Done<J>>)>,
    stall_limit: Duration,
    last_watched: Instant,
}

pub(super) fn explore<S: Search<Job: Job>>(search: &mut S, plan: &Plan<'_>) -> Outcome {
    let (orders, order_queue) = mpsc::channel();
    let brief = Arc::new(Brief {
        body: plan.body.clone(),
        stack_size: plan.stack_size,
        deadline: plan.deadline,
        wanted: plan.wanted.cloned(),
        orders: Mutex::new(order_queue),
        cancelled: AtomicBool::new(false),
        schedules_so_far: AtomicU64::new(0),
    });
    let mut outcome = Outcome::default();
    let mut pool = match Pool::start(&brief, plan) {
        Ok(pool) => pool,
        Err(error) => {
            outcome.fault =
                Some(Fault::bare(FailureKind::Engine, format!("cannot start a worker: {error}")));
            return outcome;
        }
    };
    let mut finished = BTreeMap::new();
    let (mut issued, mut absorbed, mut reserved) = (0, 0, 0);
    while outcome.fault.is_none() && !outcome.out_of_time {
        while issued < absorbed + WINDOW && reserved < plan.max_schedules {
            let Some((job, allowance)) = search.next_job(plan.max_schedules - reserved) else {
                break;
            };
            // If every worker has gone, one of them has a fault to tell of.
            let _ = orders.send(Order { number: issued, job, allowance });
            (issued, reserved) = (issued + 1, reserved + allowance);
        }
        if absorbed == issued {
            break;
        }
        if let Some(done) = finished.remove(&absorbed) {
            let Done { job, allowance, schedules, seen, fault, out_of_time, .. } = done;
            (absorbed, reserved) = (absorbed + 1, reserved - (allowance - schedules));
            if let Some(job) = job {
                search.absorb(job, &seen);
            }
            outcome.schedules += schedules;
            outcome.seen.absorb(seen);
            (outcome.fault, outcome.out_of_time) = (fault, out_of_time);
            continue;
        }
        match pool.receive(&|| (plan.progress)(brief.schedules_so_far.load(Ordering::Relaxed))) {
            Ok(done) => finished.extend(done.map(|done| (done.number, done))),
            Err(fault) => {
                outcome.schedules = brief.schedules_so_far.load(Ordering::Relaxed);
                outcome.fault = Some(*fault);
            }
        }
    }
    brief.cancelled.store(true, Ordering::Relaxed);
    drop(orders);
    finished.extend(pool.finish().into_iter().map(|done| (done.number, done)));
    if outcome.out_of_time {
        // Work past the gap still ran, and a failure in it is still a failure.
        for done in finished.into_values() {
            outcome.schedules += done.schedules;
            outcome.seen.absorb(done.seen);
            outcome.fault = outcome.fault.or(done.fault);
        }
    }
    outcome
}

impl<J: Job> Pool<J> {
    fn start(brief: &Arc<Brief<J>>, plan: &Plan<'_>) -> std::io::Result<Self> {
        let (sender, results) = mpsc::channel();
        let workers = (0..plan.workers).map(|index| {
            let pulse = Arc::<Mutex<Pulse>>::default();
            let desk = Desk::new(index, brief.clone(), pulse.clone(), sender.clone());
            let thread =
                thread::Builder::new().name("selvedge worker".to_owned()).spawn(move || {
                    super::hook::silence_this_thread();
                    J::serve(desk);
                })?;
            Ok(Worker {
                thread,
                pulse,
                beats: 0,
                silent_for: Duration::ZERO,
                lost: false,
                left: false,
            })
        });
        let workers = workers.collect::<std::io::Result<_>>()?;
        Ok(Self { workers, results, stall_limit: plan.stall_limit, last_watched: Instant::now() })
    }

    /// Waits a while for a result, and watches for stalls.
    fn receive(&mut self, progress: &dyn Fn()) -> Result<Option<Done<J>>, Box<Fault>> {
        let received = self.results.recv_timeout(WATCH_INTERVAL);
        let done = match received {
            Ok((worker, done)) => {
                self.workers[worker].lost |= done.as_ref().is_some_and(|done| done.job.is_none());
                self.workers[worker].left |= done.is_none();
                done
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Box::new(Fault::bare(
                    FailureKind::Engine,
                    "every worker ended before the search did",
                )));
            }
        };
        if self.last_watched.elapsed() >= WATCH_INTERVAL {
            self.last_watched = Instant::now();
            progress();
            self.workers.iter_mut().try_for_each(|worker| worker.watch(self.stall_limit))?;
        }
        Ok(done)
    }

    /// Waits until no worker runs the body any more.
    fn finish(mut self) -> Vec<Done<J>> {
        let mut late = Vec::new();
        while self.workers.iter().any(|worker| !worker.lost && !worker.left) {
            match self.receive(&|| {}) {
                Ok(done) => late.extend(done),
                Err(fault) if fault.kind == FailureKind::Engine => break,
                Err(_) => {}
            }
        }
        for worker in self.workers.into_iter().filter(|worker| !worker.lost) {
            // A worker reports its own panic, as a fault.
            let _ = worker.thread.join();
        }
        late
    }
}

impl Worker {
    /// Silence is counted in watches, not by the clock, so that a suspended
    /// process is not mistaken for a stalled model.
    fn watch(&mut self, limit: Duration) -> Result<(), Box<Fault>> {
        let pulse = self.pulse.lock();
        let is_silent =
            pulse.busy && std::mem::replace(&mut self.beats, pulse.beats) == pulse.beats;
        self.silent_for = if is_silent { self.silent_for + WATCH_INTERVAL } else { Duration::ZERO };
        if self.lost || !is_silent || self.silent_for < limit {
            return Ok(());
        }
        self.lost = true;
        let thread = pulse.last.map_or(0, |(thread, _)| thread);
        let name = pulse.names.iter().find(|(named, _)| *named == thread).map(|(_, name)| &**name);
        let since = pulse
            .last
            .map_or("it started".to_owned(), |(_, op)| format!("its operation at {}", op.site));
        let message = format!(
            "{} has taken no step for {limit:?}, since {since}. It is blocked on something the \
             harness cannot see, such as a real lock, channel or sleep, or it loops without using \
             a `sim` primitive. If it is only slow, raise `Check::stall_limit`",
            thread_name(thread, name),
        );
        let schedule = Some((pulse.rules, pulse.trail.clone()));
        Err(Box::new(Fault { schedule, ..Fault::bare(FailureKind::Stalled, message) }))
    }
}
