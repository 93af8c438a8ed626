//! A worker's bookkeeping, whichever executor it runs: requests in, results out.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{mpsc, Arc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::plan::{Body, Expected};
use crate::engine::exec::{Cause, Context, Executor, Fault, Heartbeat, Observations, Watch};
use crate::engine::strategy::Strategy;
use crate::site::panic_text;

/// What all workers of a search share.
pub struct SharedConfig<J> {
    pub body: Body,
    pub stack_size: usize,
    pub deadline: Option<Instant>,
    pub wanted: Option<Fault>,
    pub stall_limit: Duration,
    pub expected: Expected,
    pub is_shown: bool,
    pub watch: Option<Watch>,
    pub(super) requests: Mutex<mpsc::Receiver<JobRequest<J>>>,
    pub cancelled: AtomicBool,
    /// For progress only.
    pub(super) schedules_so_far: AtomicU64,
}

pub struct JobRequest<J> {
    pub number: u64,
    pub job: J,
    /// The most schedules that it may run.
    pub allowance: u64,
}

pub struct JobResult<J> {
    pub request: JobRequest<J>,
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    pub out_of_time: bool,
}

pub(super) enum Message<J> {
    Done(JobResult<J>),
    /// The worker's last result. It can never run again.
    Lost(JobResult<J>),
    Left,
}

pub struct Worker<J> {
    index: usize,
    config: Arc<SharedConfig<J>>,
    heartbeat: Arc<Heartbeat>,
    results: mpsc::Sender<(usize, Message<J>)>,
    current: Option<JobResult<J>>,
    has_failed: bool,
    /// The time limit does not stop the request in hand before it has had this many schedules.
    owed: u64,
}

impl<S: Strategy + ?Sized> Worker<Box<S>> {
    /// Tells the strategy that its schedule has ended, which may show that it diverged.
    pub fn end_strategy(&mut self, cx: &Context) {
        let result = self.job().end(&cx.view());
        result.unwrap_or_else(|cause| cx.fail_afterwards(cause));
    }
}

impl<J> Worker<J> {
    pub(super) fn new(
        index: usize,
        config: Arc<SharedConfig<J>>,
        heartbeat: Arc<Heartbeat>,
        results: mpsc::Sender<(usize, Message<J>)>,
    ) -> Self {
        Self { index, config, heartbeat, results, current: None, has_failed: false, owed: 0 }
    }

    pub fn context(&self, executor: Rc<dyn Executor>) -> Rc<Context> {
        self.heartbeat.register();
        Context::new(self.heartbeat.clone(), executor)
    }

    pub fn body(&self) -> Body {
        self.config.body.clone()
    }

    /// A thread's stack: what it asks for, or the check's own if that is larger.
    pub fn stack_size(&self, asked: Option<usize>) -> usize {
        asked.unwrap_or(0).max(self.config.stack_size)
    }

    /// Whether the body can have its stack. If not, the worker has failed and left.
    pub fn can_start(&mut self) -> bool {
        let Err(error) = super::stack::ensure_room(self.config.stack_size) else { return true };
        self.fail_and_deliver(Cause::NoStack(error.to_string()));
        self.leave();
        false
    }

    /// Takes the next request, unless one is in hand. False when there are no more.
    pub fn has_work(&mut self) -> bool {
        if self.current.is_none() && !self.has_failed {
            self.heartbeat.rest();
            self.owed = 0;
            let request = self.config.requests.lock().recv().ok();
            self.current = request.map(|request| JobResult {
                request,
                schedules: 0,
                seen: Observations::default(),
                fault: None,
                out_of_time: false,
            });
        }
        self.current.is_some()
    }

    pub fn config(&self) -> Arc<SharedConfig<J>> {
        self.config.clone()
    }

    /// What the request in hand has come to so far.
    pub fn in_hand(&mut self) -> &mut JobResult<J> {
        self.current.as_mut().expect("the worker has a request")
    }

    pub fn job(&mut self) -> &mut J {
        &mut self.in_hand().request.job
    }

    /// For a fork, which has no more use for the worker.
    pub fn take_job(&mut self) -> J {
        self.current.take().expect("the worker has a request").request.job
    }

    /// Whether the request in hand may run another schedule.
    pub fn may_continue(&mut self) -> bool {
        let is_expired = self.config.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let is_owed = is_expired && self.owes_schedule();
        let is_cancelled = self.config.cancelled.load(Ordering::Relaxed) && !is_owed;
        let result = self.in_hand();
        // Even a tiny time limit gets one schedule: a pass on none means nothing.
        result.out_of_time =
            is_expired && !is_owed && (result.request.number, result.schedules) != (0, 0);
        result.fault.is_none()
            && result.schedules < result.request.allowance
            && !result.out_of_time
            && !is_cancelled
    }

    /// Says that the next schedule has begun elsewhere, and has not passed. It must be run, however late it is.
    pub fn owe_schedule(&mut self) {
        // Shrinking can do without a schedule.
        if self.config.wanted.is_none() {
            self.owed = self.in_hand().schedules + 1;
        }
    }

    pub fn owes_schedule(&mut self) -> bool {
        self.in_hand().schedules < self.owed
    }

    pub fn begin_schedule(&mut self) {
        self.in_hand().schedules += 1;
        self.config.schedules_so_far.fetch_add(1, Ordering::Relaxed);
    }

    /// Takes the fault of a schedule whose threads have all finished.
    pub fn end_schedule(&mut self, cx: &Rc<Context>) {
        self.accept(cx.take_fault());
        let statics = cx.take_statics();
        if !statics.is_empty() {
            // A real program never drops its statics, so this is not part of
            // the schedule, and nothing that it does is a failure.
            Context::set_current(None);
            let _ = catch_unwind(AssertUnwindSafe(|| drop(statics)));
            Context::set_current(Some(cx.clone()));
        }
    }

    /// Takes a schedule's fault, unless the search is for another.
    pub fn accept(&mut self, fault: Option<Fault>) {
        let wanted = self.config.wanted.as_ref();
        let fault = fault.filter(|fault| wanted.is_none_or(|wanted| wanted.is_like(fault)));
        self.in_hand().fault = fault;
    }

    /// Sends the result of the request in hand.
    pub fn deliver(&mut self, seen: Observations) {
        self.send(seen, Message::Done);
    }

    fn send(&mut self, seen: Observations, message: fn(JobResult<J>) -> Message<J>) {
        if let Some(result) = self.current.take() {
            self.has_failed |= result.fault.is_some();
            // The search may have ended without this result.
            let _ = self.results.send((self.index, message(JobResult { seen, ..result })));
        }
    }

    /// Reports that the executor itself panicked.
    pub fn deliver_crash(&mut self, payload: &(dyn std::any::Any + Send)) {
        self.fail_and_deliver(Cause::Engine(panic_text(payload).to_owned()));
    }

    pub fn fail_and_deliver(&mut self, cause: Cause) {
        if self.has_work() {
            self.in_hand().fault.get_or_insert(Fault::bare(cause));
            self.deliver(Observations::default());
        }
    }

    /// The last resort, when a schedule cannot be unwound: delivers its result,
    /// and says that this worker is lost.
    pub fn give_up(&mut self, cx: &Context) {
        // A process that exits does not unwind its blocked threads, so what goes
        // wrong when we do is no fault of the model's.
        self.in_hand().fault = cx.take_fault();
        self.send(cx.take_observations(), Message::Lost);
    }

    pub fn leave(&mut self) {
        self.heartbeat.rest();
        let _ = self.results.send((self.index, Message::Left));
    }
}
