//! Runs a search's jobs on worker threads, and watches the workers.
//!
//! - Deterministic: jobs are issued a fixed window ahead and their results are
//!   absorbed in order, so nothing depends on the number of workers.
//! - Isolated: the body runs only on workers, so one that is stuck for good
//!   costs a leaked thread, not the test.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::executor::{Body, Job, JobRequest, JobResult, Message, SharedConfig, WorkerState};
use super::search::Search;
use crate::format::progress::Progress;
use crate::rt::{Cause, Fault, Heartbeat, Observations};

const WINDOW: u64 = 32;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Each is a leaked thread, with its stacks.
const MOST_LOST_WORKERS: usize = 300;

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
    pub progress: &'a dyn Fn(Progress),
    #[cfg(selvedge_runtime)]
    pub expected: super::executor::Expected,
    /// A schedule that is repeated keeps its output, its stacks and its files.
    #[cfg(selvedge_runtime)]
    pub is_shown: bool,
}

#[cfg(selvedge_runtime)]
impl Plan<'_> {
    /// For a schedule that has run before.
    pub fn repeating(self, steps: u32, ends_computing: bool) -> Self {
        Self { expected: super::executor::Expected::Repeat { steps, ends_computing }, ..self }
    }

    pub fn limits(&self) -> super::executor::Limits {
        super::executor::Limits::new(self.expected, self.stall_limit)
    }

    fn shown_steps(&self) -> Option<u32> {
        match self.expected {
            super::executor::Expected::Repeat { steps, .. } if self.is_shown => Some(steps),
            _ => None,
        }
    }
}

/// What ended a search that had more to do, and schedules to do it with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interruption {
    TimeLimit,
    /// Too many schedules left a blocked thread that could not be unwound.
    LostWorkers,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    pub interruption: Option<Interruption>,
    pub has_lost_workers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Working,
    /// It will never return.
    Lost,
    Left,
}

struct Worker {
    thread: JoinHandle<()>,
    heartbeat: Arc<Heartbeat>,
    beats: Option<u64>,
    silent_for: Duration,
    /// How long it has gone on with one schedule after the time limit.
    late_for: Duration,
    status: Status,
}

struct Pool<J> {
    config: Arc<SharedConfig<J>>,
    workers: Vec<Worker>,
    sender: mpsc::Sender<(usize, Message<J>)>,
    results: mpsc::Receiver<(usize, Message<J>)>,
    stall_limit: Duration,
    last_watched: Instant,
}

pub(super) fn explore<S: Search<Job: Job>>(search: &mut S, plan: &Plan<'_>) -> Outcome {
    let (requests, request_queue) = mpsc::channel();
    let mut pool = Pool::new(request_queue, plan);
    let mut outcome = Outcome {
        fault: (0..plan.workers).find_map(|_| pool.add_worker().err()),
        ..Outcome::default()
    };
    let mut finished = BTreeMap::new();
    let (mut issued, mut absorbed, mut reserved) = (0, 0, 0);
    while outcome.fault.is_none() && outcome.interruption.is_none() {
        while issued < absorbed + WINDOW && reserved < plan.max_schedules {
            let Some((job, allowance)) = search.next_job(plan.max_schedules - reserved) else {
                break;
            };
            // If every worker has gone, one of them has a fault to tell of.
            let _ = requests.send(JobRequest { number: issued, job, allowance });
            issued += 1;
            reserved += allowance;
        }
        if absorbed == issued {
            break;
        }
        if let Some(JobResult { request, schedules, seen, fault, out_of_time }) =
            finished.remove(&absorbed)
        {
            absorbed += 1;
            reserved -= request.allowance - schedules;
            search.absorb(request.job, &seen);
            outcome.schedules += schedules;
            outcome.seen.absorb(seen);
            outcome.fault = fault;
            outcome.interruption = out_of_time.then_some(Interruption::TimeLimit);
            continue;
        }
        if pool.count(Status::Lost) > MOST_LOST_WORKERS {
            outcome.interruption = Some(Interruption::LostWorkers);
            break;
        }
        match pool.receive(plan.progress) {
            Ok(result) => finished.extend(result.map(|result| (result.request.number, result))),
            Err(fault) => {
                outcome.schedules = pool.config.schedules_so_far.load(Ordering::Relaxed);
                outcome.fault = Some(fault);
            }
        }
    }
    outcome.has_lost_workers = pool.count(Status::Lost) > 0;
    pool.config.cancelled.store(true, Ordering::Relaxed);
    drop(requests);
    finished.extend(pool.finish().into_iter().map(|result| (result.request.number, result)));
    if outcome.interruption.is_some() {
        // Work past the gap still ran, and a failure in it is still a failure.
        for result in finished.into_values() {
            outcome.schedules += result.schedules;
            outcome.seen.absorb(result.seen);
            outcome.fault = outcome.fault.or(result.fault);
        }
    }
    outcome
}

impl<J: Job> Pool<J> {
    fn new(requests: mpsc::Receiver<JobRequest<J>>, plan: &Plan<'_>) -> Self {
        let config = Arc::new(SharedConfig {
            body: plan.body.clone(),
            stack_size: plan.stack_size,
            deadline: plan.deadline,
            wanted: plan.wanted.cloned(),
            #[cfg(selvedge_runtime)]
            limits: plan.limits(),
            #[cfg(selvedge_runtime)]
            shown_steps: plan.shown_steps(),
            requests: Mutex::new(requests),
            cancelled: AtomicBool::new(false),
            schedules_so_far: AtomicU64::new(0),
        });
        let (sender, results) = mpsc::channel();
        Self {
            config,
            workers: Vec::new(),
            sender,
            results,
            stall_limit: plan.stall_limit,
            last_watched: Instant::now(),
        }
    }

    fn add_worker(&mut self) -> Result<(), Fault> {
        let heartbeat = Heartbeat::new();
        let state = WorkerState::new(
            self.workers.len(),
            self.config.clone(),
            heartbeat.clone(),
            self.sender.clone(),
        );
        let thread = thread::Builder::new().name("selvedge worker".to_owned()).spawn(move || {
            #[cfg(not(selvedge_runtime))]
            super::hook::adopt_this_thread();
            J::serve(state);
        });
        let thread = thread.map_err(|error| {
            Fault::bare(Cause::Engine(format!("cannot start a worker: {error}")))
        })?;
        self.workers.push(Worker {
            thread,
            heartbeat,
            beats: None,
            silent_for: Duration::ZERO,
            late_for: Duration::ZERO,
            status: Status::Working,
        });
        Ok(())
    }

    fn count(&self, status: Status) -> usize {
        self.workers.iter().filter(|worker| worker.status == status).count()
    }

    /// Waits a while for a result, and watches for stalls.
    fn receive(&mut self, progress: &dyn Fn(Progress)) -> Result<Option<JobResult<J>>, Fault> {
        let are_all_gone = self
            .workers
            .iter()
            .all(|worker| worker.status != Status::Working || worker.thread.is_finished());
        let result = match self.results.recv_timeout(WATCH_INTERVAL) {
            Ok((_, Message::Done(result))) => Some(result),
            Ok((worker, Message::Lost(result))) => {
                self.workers[worker].status = Status::Lost;
                if result.fault.is_none() {
                    self.add_worker()?;
                }
                Some(result)
            }
            Ok((worker, Message::Left)) => {
                self.workers[worker].status = Status::Left;
                None
            }
            Err(_) if are_all_gone => {
                self.workers.iter_mut().for_each(|worker| worker.status = Status::Lost);
                return Err(Fault::bare(Cause::Engine(
                    "every worker ended before the search did".to_owned(),
                )));
            }
            Err(_) => None,
        };
        if self.last_watched.elapsed() >= WATCH_INTERVAL {
            self.last_watched = Instant::now();
            let schedules = self.config.schedules_so_far.load(Ordering::Relaxed);
            progress(Progress { schedules, estimate: None });
            let is_late =
                self.config.deadline.is_some_and(|deadline| self.last_watched >= deadline);
            let mut working =
                self.workers.iter_mut().filter(|worker| worker.status == Status::Working);
            working.try_for_each(|worker| worker.watch(self.stall_limit, is_late))?;
        }
        Ok(result)
    }

    /// Waits until no worker runs the body any more.
    fn finish(mut self) -> Vec<JobResult<J>> {
        let mut late = Vec::new();
        while self.count(Status::Working) > 0 {
            late.extend(self.receive(&|_| {}).ok().flatten());
        }
        for worker in self.workers.into_iter().filter(|worker| worker.status == Status::Left) {
            // A worker reports its own panic, as a fault.
            let _ = worker.thread.join();
        }
        late
    }
}

impl Worker {
    /// Time is counted in watches, not by the clock, so that a suspended process
    /// is not mistaken for a stalled model.
    fn watch(&mut self, limit: Duration, is_late: bool) -> Result<(), Fault> {
        let beats = self.heartbeat.beats();
        let is_silent = std::mem::replace(&mut self.beats, beats) == beats && beats.is_some();
        self.silent_for = if is_silent { self.silent_for + WATCH_INTERVAL } else { Duration::ZERO };
        if is_late && beats.is_some() {
            self.late_for += WATCH_INTERVAL;
        }
        let fault = if is_silent && self.silent_for >= limit {
            self.heartbeat.diagnose(|thread, since| Cause::Stalled { thread, since })
        } else if self.late_for > limit + WATCH_INTERVAL {
            self.heartbeat.diagnose(|thread, since| Cause::Overran { thread, since })
        } else {
            return Ok(());
        };
        self.status = Status::Lost;
        Err(fault)
    }
}
