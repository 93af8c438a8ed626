//! The one entry to the runtime: the running model, as a model thread sees it.

mod clock;
mod deadline;
mod drive;
mod injection;
mod memory;
mod process;
mod spin;
mod steering;
mod thread;
mod unwind;

use std::cell::{RefCell, RefMut};
use std::io;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use deadline::{Deadline, TaskTimer, TimerUse};
pub(crate) use drive::Next;
pub(crate) use steering::TrackedId;
pub use thread::Child;

use super::execution::Execution;
use super::fault::{Divergence, Panic};
use super::ids::{ObjectId, ThreadId};
use super::injection::Mishap;
use super::op::{Access, Conditions, Footprint, Op, OpKind, PendingOp, WaitLimit, WakeReason};
use super::semantics::Rules;
use super::waiting::{SpinEnd, MOST_TURNS};
use crate::engine::exec::event::Value;
use crate::site::Site;

/// A decision that picks a number, and not a thread.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// One of this many values.
    Value(usize),
    /// Whether the loop at this line waits (0) or repeats its turn alone (1).
    Spin(Site),
    /// For how many yields it does. With 0, until it does something else; the
    /// executor then hears how that ended, and the rest of the schedule is only a
    /// repeat of the one that gives that number.
    Turns(Site),
    /// Whether the thread is held up (1) before it reads the clock.
    Delay,
    /// An outcome of an operation on an atomic, or whether a task is polled without cause.
    /// Only 0 is ordinary, and each value from `free` on counts as a preemption.
    Weak { values: usize, free: usize },
}

impl Choice {
    pub fn values(self) -> usize {
        match self {
            Self::Value(values) | Self::Weak { values, .. } => values,
            Self::Spin(_) | Self::Delay => 2,
            Self::Turns(_) => MOST_TURNS,
        }
    }

    /// The first values, which keep a schedule within a bound on preemptions.
    pub fn values_within(self, bound: usize, execution: &Execution) -> usize {
        match self {
            Self::Weak { free, .. } if execution.preemptions() >= bound => free,
            _ => self.values(),
        }
    }
}

/// Runs model threads, one at a time.
pub trait Executor {
    /// Suspends the current thread, which has a pending operation, until it has
    /// taken its step.
    fn suspend(&self, cx: &Context, me: ThreadId);
    /// Arranges for `body` to run once `thread`, which is about to be added, has
    /// taken its first step. After an error nothing has changed.
    fn spawn(
        &self,
        cx: &Context,
        thread: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()>;
    fn choose(&self, execution: &Execution, choice: Choice) -> Result<usize, Divergence>;
    /// Says how the turns ended for which [`Choice::Turns`] gave 0.
    fn spin_ended(&self, execution: &Execution, site: Site, end: SpinEnd);
    /// Hands over the result of a schedule that will never run again.
    fn give_up(&self, cx: &Context);
    /// Whether each schedule is a fork, so that nothing can be carried from one to the next.
    fn has_own_process(&self) -> bool {
        false
    }
    /// Precedes each operation on a primitive, whose memory must have been made before, and not freed.
    fn use_primitive(&self, _address: usize) {}
    /// Says that a `catch_unwind` has caught the payload at this address.
    fn note_caught(&self, _payload: usize, _: Panic) {}
    /// Whether the current thread is to have this fault now. If so, returns the virtual time that the test usually takes.
    fn injects(&self, _: Mishap) -> Option<Duration> {
        None
    }
    fn main_name(&self) -> Option<&'static str>;
}

pub struct Context {
    execution: RefCell<Execution>,
    executor: Rc<dyn Executor>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Context>>> = const { RefCell::new(None) };
}

impl Context {
    /// The model that this OS thread is running, if any.
    #[inline]
    pub fn current() -> Option<Rc<Self>> {
        if process::is_paused() {
            return None;
        }
        Self::current_even_if_paused()
    }

    #[inline]
    pub fn current_even_if_paused() -> Option<Rc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub fn set_current(cx: Option<Rc<Self>>) {
        CURRENT.set(cx);
    }

    /// Whether the running code is unmodified. `Debug` then takes the steps that std's does. A model's must
    /// not, or a log would change it.
    pub fn sees_std() -> bool {
        Self::current().is_some_and(|cx| cx.rules().sees_std())
    }

    pub(crate) fn rules(&self) -> Rules {
        self.execution().semantics().rules
    }

    #[inline]
    pub(super) fn execution(&self) -> RefMut<'_, Execution> {
        self.execution.borrow_mut()
    }

    /// The only scheduling point. Unwinds the thread if the schedule has ended.
    #[inline]
    pub(super) fn step(&self, pending: PendingOp) -> WakeReason {
        let reason = self.step_in_destructor(pending);
        self.unwind_if_ended();
        reason
    }

    /// [`step`](Self::step), for a release, which must happen whatever else does.
    pub(super) fn step_in_destructor(&self, mut pending: PendingOp) -> WakeReason {
        if !pending.timers.is_empty() {
            self.consider_timeout(&mut pending);
        }
        let mut execution = self.execution();
        if execution.me().spins().is_alone() {
            drop(execution);
            if let Some(reason) = self.repeat_alone(&pending) {
                return reason;
            }
            execution = self.execution();
        }
        // An eager step ran as soon as it could, so what follows it may run later.
        let (site, may_be_late) =
            (pending.op.site, pending.is_eager && pending.idle_wait.is_none());
        let me = execution.current();
        execution.arrive(pending);
        drop(execution);
        self.executor.suspend(self, me);
        let reason = self.execution().me().woke_by();
        if may_be_late {
            self.hidden_switch(site);
        }
        reason
    }

    /// Lets a search that looks for races on hidden state switch threads here.
    pub fn hidden_switch(&self, site: Site) {
        if self.execution().may_switch_hidden() {
            self.step_in_destructor(PendingOp::new(
                Op::at(OpKind::HiddenSwitch, site),
                Footprint::default(),
            ));
        }
    }

    /// Precedes a release of `object`. It is a step only if it can be seen early.
    #[inline]
    pub(super) fn before_release(&self, op: Op, object: ObjectId) {
        let mut execution = self.execution();
        if execution.semantics().refinements.release_steps {
            drop(execution);
            self.step_in_destructor(PendingOp::on(op, Access::write(object)));
        } else {
            execution.note_op(op, object);
        }
    }

    /// Says that this model can see a release early.
    pub(super) fn need_release_steps(&self) {
        self.execution().observations().needs.release_steps = true;
    }

    /// Takes a step on `object`, waiting for `needs` as long as `limit` allows.
    /// Returns whether `needs` holds. A timed wait has a last look after its
    /// deadline, so it can also succeed late.
    #[inline]
    pub(super) fn wait_for(
        &self,
        op: Op,
        object: ObjectId,
        needs: Conditions,
        limit: WaitLimit,
    ) -> bool {
        let look = Access::write(object);
        if limit == WaitLimit::Never {
            self.step(PendingOp::on(op, look));
            return self.look(object, needs, Value::WouldBlock);
        }
        let timer = self.timer(limit.timeout(), op.site);
        let timer =
            timer.map(|timer| self.ending_wait(timer, Footprint::of(look.when(needs.negated()))));
        self.step(PendingOp::on(op, look.when(needs)).until(timer)) == WakeReason::Ready
            || self.look_after_timeout(op, object, needs)
    }

    pub(super) fn look_after_timeout(&self, op: Op, object: ObjectId, needs: Conditions) -> bool {
        if self.has_timeout_ended_wait() {
            self.execution().note_op(op, object);
        } else {
            self.step(PendingOp::on(op, Access::write(object)));
        }
        self.look(object, needs, Value::TimedOut)
    }

    /// Returns whether `needs` holds. If not, the report shows `refusal`.
    fn look(&self, object: ObjectId, needs: Conditions, refusal: Value) -> bool {
        let mut execution = self.execution();
        let holds = execution.objects().conditions(object).meet(needs);
        execution.observe(holds.into());
        if !holds {
            execution.show(refusal);
        }
        holds
    }

    /// Has the executor pick one of the choice's values.
    pub(super) fn decide(&self, choice: Choice) -> usize {
        let mut execution = self.execution();
        execution.end_set_up();
        execution.expect_as_before(choice.values() as u64, None);
        let is_optional = matches!(choice, Choice::Value(_) | Choice::Weak { .. });
        if execution.has_ended() || (is_optional && execution.skips_options()) {
            return 0;
        }
        let value = self.executor.choose(&execution, choice).unwrap_or_else(|divergence| {
            execution.fail(super::fault::Cause::Nondeterministic(divergence));
            0
        });
        execution.take_choice(value, matches!(choice, Choice::Weak { free, .. } if value >= free));
        value
    }

    /// Has the search try each of `0..values`.
    pub(super) fn choose_among(&self, values: usize) -> usize {
        // A search keeps a branch for each option, so a wide choice is made a
        // digit at a time.
        const WIDEST: usize = 16;
        if values > WIDEST {
            let group = self.choose_among(values.div_ceil(WIDEST)) * WIDEST;
            return group + self.choose_among(WIDEST.min(values - group));
        }
        if values <= 1 {
            return 0;
        }
        self.leave_loop();
        self.decide(Choice::Value(values))
    }
}
