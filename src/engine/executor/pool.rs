//! Runs a search's jobs on worker threads, and watches the workers.
//!
//! - Deterministic: jobs are issued a fixed window ahead and their results are
//!   absorbed in order, so nothing depends on the number of workers.
//! - Isolated: the body runs only on workers, so one that is stuck for good
//!   costs a leaked thread, not the test.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::isolation::{Job, Portable};
use super::plan::{Interruption, Outcome, Plan};
use super::worker::{JobRequest, JobResult, Message, SharedConfig, Worker};
use crate::engine::exec::{sorted_by, Cause, Fault, Heartbeat, Observations};
use crate::engine::strategy::Search;
use crate::protocol::progress::Progress;

const WINDOW: u64 = 32;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Each is a leaked thread, with its stacks.
const MOST_LOST_WORKERS: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Working,
    /// It will never return.
    Lost,
    Left,
}

struct Watched {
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
    serve: Serve<J>,
    workers: Vec<Watched>,
    sender: mpsc::Sender<(usize, Message<J>)>,
    results: mpsc::Receiver<(usize, Message<J>)>,
    last_watched: Instant,
}

/// A search whose jobs are boxed, so that the pool and the executors are compiled only once.
struct Boxed<'a, S> {
    search: &'a mut S,
    schedules_per_job: u64,
}

impl<S: Search<Job: Portable>> Search for Boxed<'_, S> {
    type Job = Job;

    fn next_job(&mut self, available: u64) -> Option<(Job, u64)> {
        let (job, allowance) = self.search.next_job(available.min(self.schedules_per_job))?;
        Some((Box::new(job), allowance))
    }

    fn absorb(&mut self, job: Job, seen: &Observations) {
        let job = (job as Box<dyn Any>).downcast().expect("a job comes back as it was issued");
        self.search.absorb(*job, seen);
    }
}

/// Runs a search under the plan's isolation.
pub fn explore(search: &mut impl Search<Job: Portable>, plan: &Plan<'_>) -> Outcome {
    explore_boxed(
        &mut Boxed { search, schedules_per_job: plan.isolation.schedules_per_job() },
        plan,
    )
}

#[inline(never)]
fn explore_boxed(search: &mut dyn Search<Job = Job>, plan: &Plan<'_>) -> Outcome {
    let isolation = plan.isolation;
    explore_on(search, plan, Arc::new(|worker| isolation.serve(worker)))
}

/// Runs a worker's requests on the calling thread.
type Serve<J> = Arc<dyn Fn(Worker<J>) + Send + Sync>;

/// Runs a search on an executor of its own.
pub fn explore_on<J: Send + 'static>(
    search: &mut dyn Search<Job = J>,
    plan: &Plan<'_>,
    serve: Serve<J>,
) -> Outcome {
    let (requests, request_queue) = mpsc::channel();
    let mut pool = Pool::new(request_queue, plan, serve);
    let mut outcome = Outcome {
        fault: (0..plan.workers).find_map(|_| pool.add_worker().err()),
        ..Outcome::default()
    };
    let mut finished: Vec<JobResult<J>> = Vec::new();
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
        if let Some(next) = finished.iter().position(|result| result.request.number == absorbed) {
            let JobResult { request, schedules, seen, fault, out_of_time } =
                finished.swap_remove(next);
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
            Ok(result) => finished.extend(result),
            Err(fault) => {
                outcome.schedules = pool.config.schedules_so_far.load(Ordering::Relaxed);
                outcome.fault = Some(fault);
            }
        }
    }
    outcome.has_lost_workers = pool.count(Status::Lost) > 0;
    pool.config.cancelled.store(true, Ordering::Relaxed);
    drop(requests);
    finished.extend(pool.finish());
    if outcome.interruption.is_some() {
        // Work past the gap still ran, and a failure in it is still a failure.
        for result in sorted_by(finished, |result| result.request.number.into()) {
            outcome.schedules += result.schedules;
            outcome.seen.absorb(result.seen);
            outcome.fault = outcome.fault.or(result.fault);
        }
    }
    outcome
}

impl<J: Send + 'static> Pool<J> {
    fn new(requests: mpsc::Receiver<JobRequest<J>>, plan: &Plan<'_>, serve: Serve<J>) -> Self {
        let config = Arc::new(SharedConfig {
            body: plan.body.clone(),
            stack_size: plan.stack_size,
            deadline: plan.deadline,
            wanted: plan.wanted.cloned(),
            stall_limit: plan.stall_limit,
            expected: plan.expected,
            is_shown: plan.is_shown,
            watch: plan.watch,
            requests: Mutex::new(requests),
            cancelled: AtomicBool::new(false),
            schedules_so_far: AtomicU64::new(0),
        });
        let (sender, results) = mpsc::channel();
        Self { config, workers: Vec::new(), sender, results, serve, last_watched: Instant::now() }
    }

    fn add_worker(&mut self) -> Result<(), Fault> {
        let heartbeat = Arc::<Heartbeat>::default();
        let state = Worker::new(
            self.workers.len(),
            self.config.clone(),
            heartbeat.clone(),
            self.sender.clone(),
        );
        let serve = self.serve.clone();
        let thread =
            thread::Builder::new().name("selvedge worker".to_owned()).spawn(move || serve(state));
        let thread = thread.map_err(|error| {
            Fault::bare(Cause::Engine(format!("cannot start a worker: {error}")))
        })?;
        self.workers.push(Watched {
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
            working.try_for_each(|worker| worker.watch(self.config.stall_limit, is_late))?;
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

impl Watched {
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
