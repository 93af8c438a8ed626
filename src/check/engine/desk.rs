//! A worker's bookkeeping, whichever engine it runs: orders in, results out.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{mpsc, Arc};
use std::time::Instant;

use parking_lot::Mutex;

use crate::error::panic_text;
use crate::world::{Engine, FailureKind, Fault, Model, Observations, Pulse, World};

pub(crate) type Body = Arc<dyn Fn() + Send + Sync>;

/// What all workers of a search share.
pub(crate) struct Brief<J> {
    pub body: Body,
    pub stack_size: usize,
    pub deadline: Option<Instant>,
    pub wanted: Option<Fault>,
    pub orders: Mutex<mpsc::Receiver<Order<J>>>,
    pub cancelled: AtomicBool,
    /// For progress only.
    pub schedules_so_far: AtomicU64,
}

pub(crate) struct Order<J> {
    pub number: u64,
    pub job: J,
    /// The most schedules that it may run.
    pub allowance: u64,
}

pub(crate) struct Done<J> {
    pub number: u64,
    /// `None` if the worker is lost.
    pub job: Option<J>,
    pub allowance: u64,
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    pub out_of_time: bool,
}

pub(crate) struct Desk<J> {
    index: usize,
    pub brief: Arc<Brief<J>>,
    pulse: Arc<Mutex<Pulse>>,
    /// A `None` says that the worker has left.
    results: mpsc::Sender<(usize, Option<Done<J>>)>,
    current: Option<Done<J>>,
    has_failed: bool,
}

impl<J> Desk<J> {
    pub fn new(
        index: usize,
        brief: Arc<Brief<J>>,
        pulse: Arc<Mutex<Pulse>>,
        results: mpsc::Sender<(usize, Option<Done<J>>)>,
    ) -> Self {
        Self { index, brief, pulse, results, current: None, has_failed: false }
    }

    pub fn model(&self, engine: Rc<dyn Engine>) -> Rc<Model> {
        Model::new(World::watched_through(self.pulse.clone()), engine)
    }

    /// Takes the next order, unless one is in hand. False when there are no more.
    pub fn has_work(&mut self) -> bool {
        if self.current.is_none() && !self.has_failed {
            self.pulse.lock().busy = false;
            let order = self.brief.orders.lock().recv().ok();
            self.current = order.map(|Order { number, job, allowance }| Done {
                number,
                job: Some(job),
                allowance,
                schedules: 0,
                seen: Observations::default(),
                fault: None,
                out_of_time: false,
            });
        }
        self.current.is_some()
    }

    fn in_hand(&mut self) -> &mut Done<J> {
        self.current.as_mut().expect("the worker has an order")
    }

    pub fn job(&mut self) -> &mut J {
        self.in_hand().job.as_mut().expect("an order in hand has its job")
    }

    /// Whether the order in hand may run another schedule.
    pub fn may_continue(&mut self) -> bool {
        let expired = self.brief.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let cancelled = self.brief.cancelled.load(Ordering::Relaxed);
        let done = self.in_hand();
        // Even a tiny time limit gets one schedule: a pass on none means nothing.
        done.out_of_time = expired && (done.number, done.schedules) != (0, 0);
        done.fault.is_none() && done.schedules < done.allowance && !done.out_of_time && !cancelled
    }

    pub fn begin_schedule(&mut self) {
        self.in_hand().schedules += 1;
        self.brief.schedules_so_far.fetch_add(1, Ordering::Relaxed);
    }

    /// Takes the fault of a schedule whose threads have all finished.
    pub fn end_schedule(&mut self, model: &Rc<Model>) {
        let mut world = model.world();
        let wanted = self.brief.wanted.as_ref();
        let fault =
            world.fault.take().filter(|fault| wanted.is_none_or(|wanted| wanted.is_like(fault)));
        self.in_hand().fault = fault;
        if !world.statics.is_empty() {
            // A real program never drops its statics, so this is not part of
            // the schedule, and nothing that it does is a failure.
            let statics = std::mem::take(&mut world.statics);
            drop(world);
            Model::set_current(None);
            let _ = catch_unwind(AssertUnwindSafe(|| drop(statics)));
            Model::set_current(Some(model.clone()));
        }
    }

    /// Sends the result of the order in hand.
    pub fn deliver(&mut self, world: &mut World) {
        if let Some(mut done) = self.current.take() {
            done.seen = std::mem::take(&mut world.seen);
            self.has_failed |= done.fault.is_some();
            // The search may have ended without this result.
            let _ = self.results.send((self.index, Some(done)));
        }
    }

    /// Reports that the engine panicked.
    pub fn deliver_crash(&mut self, payload: &(dyn std::any::Any + Send)) {
        if let Some(done) = &mut self.current {
            let message = format!("the engine gave up: {}", panic_text(payload));
            done.fault.get_or_insert(Fault::bare(FailureKind::Engine, message));
        }
        self.deliver(&mut World::default());
    }

    /// The last resort, when a schedule cannot be unwound: delivers its fault,
    /// and says that this worker is lost.
    pub fn give_up(&mut self, world: &mut World) {
        let stuck = || {
            let message = "a thread was left blocked, and a destructor of it then waited for ever";
            Fault::bare(FailureKind::Deadlock, message)
        };
        let done = self.in_hand();
        done.fault = Some(world.fault.take().unwrap_or_else(stuck));
        done.job = None;
        self.deliver(world);
    }

    pub fn leave(&mut self) {
        self.pulse.lock().busy = false;
        let _ = self.results.send((self.index, None));
    }
}
