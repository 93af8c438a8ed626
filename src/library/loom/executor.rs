//! Model threads on loom.
//!
//! loom decides the order of steps. It learns what a step touches from a
//! *probe*: an operation on an otherwise unused loom condvar that stands for
//! the object. A thread that cannot take its step parks. What loom cannot decide (a
//! timeout, a spurious wake-up, a choice) comes from the job's script.

use std::cell::{Cell, RefCell};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::rc::{Rc, Weak};
use std::{io, mem};

use corosensei::stack::DefaultStack;

use super::plan::{LoomJob, MAX_STEPS};
use crate::engine::exec::{
    Cause, Choice, Context, Divergence, Execution, Executor, ObjectId, SpinEnd, ThreadId,
    Transition, WakeReason,
};
use crate::engine::executor::{adopt_this_thread, new_stack, Worker};
use crate::site::Site;

/// Generous for a step: a probe for each object, a park, and probing again.
const BRANCHES_PER_STEP: usize = 32;

thread_local! {
    /// loom wants a `Send` closure, so it finds its work here.
    static EXECUTION: RefCell<Option<Rc<dyn Fn()>>> = const { RefCell::new(None) };
}

/// loom's settings, owing nothing to its environment variables.
pub(super) fn builder(preemption_bound: Option<usize>) -> loom::model::Builder {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = preemption_bound;
    builder.max_branches = MAX_STEPS as usize * BRANCHES_PER_STEP;
    builder.checkpoint_interval = usize::MAX;
    (builder.max_duration, builder.max_permutations, builder.checkpoint_file) = (None, None, None);
    (builder.location, builder.log) = (false, false);
    builder
}

/// The panic payload that ends a search early, since loom has no call to.
struct SearchStopped;

#[derive(Default)]
struct LoomThread {
    /// Set while the thread is parked.
    parked: Option<loom::thread::Thread>,
    /// The optional way that the script has this wait take, once it can.
    armed: Option<WakeReason>,
    /// What it has shown loom of this wait.
    probed: Vec<ObjectId>,
}

struct OnLoom {
    worker: RefCell<Worker<LoomJob>>,
    threads: RefCell<Vec<LoomThread>>,
    probes: RefCell<Vec<Option<Rc<loom::sync::Condvar>>>>,
    /// loom's own stacks are tiny, and its first cannot be resized.
    stacks: RefCell<Vec<(usize, DefaultStack)>>,
    is_mid_schedule: Cell<bool>,
    own: Weak<Self>,
}

/// Runs a worker's requests, until there are no more.
pub(super) fn serve(worker: Worker<LoomJob>) {
    adopt_this_thread();
    Context::unpause(|| serve_unpaused(worker));
}

fn serve_unpaused(mut worker: Worker<LoomJob>) {
    if !worker.can_start() {
        return;
    }
    let executor = Rc::new_cyclic(|own| OnLoom {
        worker: RefCell::new(worker),
        threads: RefCell::default(),
        probes: RefCell::default(),
        stacks: RefCell::default(),
        is_mid_schedule: Cell::new(false),
        own: own.clone(),
    });
    let cx = executor.worker.borrow().context(executor.clone());
    Context::set_current(Some(cx.clone()));
    let (shared, shared_cx) = (executor.clone(), cx.clone());
    EXECUTION.set(Some(Rc::new(move || shared.execute(&shared_cx))));
    while executor.worker.borrow_mut().has_work() {
        let builder = builder(executor.worker.borrow_mut().job().preemption_bound());
        let execute = || EXECUTION.with_borrow(Option::clone).iter().for_each(|execute| execute());
        let result = catch_unwind(AssertUnwindSafe(|| builder.check(execute)));
        executor.end_schedule(&cx);
        let mut worker = executor.worker.borrow_mut();
        match result {
            Ok(()) => worker.job().mark_complete(),
            Err(payload) if payload.is::<SearchStopped>() => {}
            Err(payload) => worker.deliver_crash(&*payload),
        }
        worker.deliver(cx.take_observations());
    }
    EXECUTION.set(None);
    Context::set_current(None);
    executor.worker.borrow_mut().leave();
}

/// Dropped only if loom unwinds a suspended thread, after which going on would
/// abort the process.
struct AbandonOnDrop<'a>(&'a Context);

impl Drop for AbandonOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fail(Cause::Engine("loom unwound a thread in the middle of a schedule".to_owned()));
        self.0.abandon();
    }
}

fn threads_of(execution: &Execution) -> impl Iterator<Item = ThreadId> {
    (0..execution.thread_count()).map(ThreadId::from_index)
}

impl OnLoom {
    /// One execution of loom's: one schedule.
    fn execute(&self, cx: &Rc<Context>) {
        self.end_schedule(cx);
        let mut worker = self.worker.borrow_mut();
        if !worker.may_continue() || cx.view().lacks_refinement() {
            drop(worker);
            resume_unwind(Box::new(SearchStopped));
        }
        worker.begin_schedule();
        self.is_mid_schedule.set(true);
        cx.begin(worker.job().begin(), false);
        let body = worker.body();
        drop(worker);
        *self.threads.borrow_mut() = vec![LoomThread::default()];
        self.probes.borrow_mut().clear();
        let stack = self.take_stack(None).expect("the body's stack could be mapped before");
        self.run_on(stack, || cx.run_main(&*body));
        self.wake_movers(cx);
    }

    fn end_schedule(&self, cx: &Rc<Context>) {
        if self.is_mid_schedule.replace(false) {
            let mut worker = self.worker.borrow_mut();
            worker.job().end();
            worker.end_schedule(cx);
        }
    }

    fn take_stack(&self, size: Option<usize>) -> io::Result<(usize, DefaultStack)> {
        let size = self.worker.borrow().stack_size(size);
        if let Some(spare) = self.stacks.borrow_mut().pop().filter(|(spare, _)| *spare >= size) {
            return Ok(spare);
        }
        Ok((size, new_stack(size)?))
    }

    fn run_on(&self, (size, mut stack): (usize, DefaultStack), body: impl FnOnce()) {
        corosensei::on_stack(&mut stack, body);
        self.stacks.borrow_mut().push((size, stack));
    }

    /// Asks the script whether a thread's wait is to end by an optional way.
    fn arm(&self, execution: &Execution, thread: ThreadId) {
        let ways = execution.optional_ways(thread);
        let choice = self.worker.borrow_mut().job().choose(execution.key(thread), ways.len() + 1);
        self.threads.borrow_mut()[thread.index()].armed =
            choice.checked_sub(1).map(|way| ways[way]);
    }

    /// The option that `thread` takes if loom runs it now.
    fn option_of(&self, execution: &Execution, thread: ThreadId) -> Option<usize> {
        // The options are then those of the last step, and may name a wait that is over.
        if execution.has_ended() {
            return None;
        }
        let armed =
            self.threads.borrow()[thread.index()].armed.map(|reason| Transition { thread, reason });
        let is_ordinary = |&option: &Transition| {
            option.thread == thread
                && option.reason != WakeReason::Idle
                && !execution.is_optional(option)
        };
        let mut options = execution.options().iter();
        options
            .clone()
            .position(|&option| Some(option) == armed)
            .or_else(|| options.position(is_ordinary))
    }

    /// Whether `thread` has a step to take, or something new to probe.
    fn can_move(&self, execution: &Execution, thread: ThreadId) -> bool {
        if execution.has_ended() {
            return execution.way_to_unwind(thread).is_some();
        }
        self.option_of(execution, thread).is_some()
            || self.objects_to_probe(execution, thread)
                != self.threads.borrow()[thread.index()].probed
    }

    /// Lets time pass until some thread can move, and unparks all that can.
    fn wake_movers(&self, cx: &Context) {
        loop {
            cx.list_options();
            let execution = cx.view();
            // loom may be partway through repeating a path that this schedule
            // has just left, and would then resume threads that cannot run.
            let cause = execution.fault().map(|fault| &fault.cause);
            let is_off_path = matches!(
                cause,
                Some(
                    Cause::Nondeterministic(_)
                        | Cause::CarriedOver { .. }
                        | Cause::ForeignThread { .. }
                )
            );
            let can_go_on = execution.all_finished()
                || threads_of(&execution).any(|thread| self.can_move(&execution, thread));
            let has_ended = execution.has_ended();
            drop(execution);
            if is_off_path || (has_ended && !can_go_on) {
                cx.abandon();
            }
            if can_go_on {
                break;
            }
            cx.take(0);
            let execution = cx.view();
            threads_of(&execution).for_each(|thread| self.arm(&execution, thread));
        }
        let execution = cx.view();
        for thread in threads_of(&execution).filter(|&thread| self.can_move(&execution, thread)) {
            if let Some(parked) = self.threads.borrow_mut()[thread.index()].parked.take() {
                parked.unpark();
            }
        }
    }

    /// The objects to show loom before `me` moves. A contended lock is probed
    /// even while it is held: that is how loom learns to try the other order.
    fn objects_to_probe(&self, execution: &Execution, me: ThreadId) -> Vec<ObjectId> {
        if execution.has_ended() {
            return Vec::new();
        }
        execution.contended_objects(me, self.threads.borrow()[me.index()].armed)
    }

    /// One branch point for all of a step's objects: while loom is not
    /// exploring, it credits a race to the last point at which it was.
    fn probe(&self, objects: &[ObjectId]) {
        for (index, object) in objects.iter().enumerate() {
            let mut probes = self.probes.borrow_mut();
            let length = probes.len().max(object.index() + 1);
            probes.resize(length, None);
            let probe = probes[object.index()].get_or_insert_default().clone();
            drop(probes);
            if index == 1 {
                loom::stop_exploring();
            }
            probe.notify_all();
        }
        if objects.len() > 1 {
            loom::explore();
        }
    }

    fn wait_for_turn(&self, cx: &Context, me: ThreadId) {
        let abandon = AbandonOnDrop(cx);
        loop {
            self.wake_movers(cx);
            let objects = self.objects_to_probe(&cx.view(), me);
            self.probe(&objects);
            self.threads.borrow_mut()[me.index()].probed.clone_from(&objects);
            // Other threads may have moved during the probe.
            self.wake_movers(cx);
            let execution = cx.view();
            let way_to_unwind = execution.way_to_unwind(me).filter(|_| execution.has_ended());
            let is_probe_current = objects == self.objects_to_probe(&execution, me);
            let option = self.option_of(&execution, me);
            drop(execution);
            match (way_to_unwind, option) {
                (Some(reason), _) => break cx.unwind(Transition { thread: me, reason }),
                _ if !is_probe_current => {}
                (None, Some(option)) => break cx.take(option),
                (None, None) => {
                    self.threads.borrow_mut()[me.index()].parked = Some(loom::thread::current());
                    loom::thread::park();
                }
            }
        }
        self.threads.borrow_mut()[me.index()].probed.clear();
        mem::forget(abandon);
    }
}

impl Executor for OnLoom {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        self.arm(&cx.view(), me);
        self.wait_for_turn(cx, me);
    }

    fn spawn(
        &self,
        cx: &Context,
        thread: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()> {
        if thread.index() >= loom::MAX_THREADS {
            cx.fail(Cause::TooManyThreads { most: loom::MAX_THREADS });
            cx.abandon();
        }
        let stack = self.take_stack(stack_size)?;
        self.threads.borrow_mut().push(LoomThread::default());
        let executor = self.own.upgrade().expect("the executor is running");
        loom::thread::spawn(move || {
            let cx = Context::current().expect("a model thread runs in a model");
            executor.run_on(stack, || {
                executor.wait_for_turn(&cx, thread);
                body();
            });
            executor.wake_movers(&cx);
        });
        Ok(())
    }

    fn choose(&self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        let (mut worker, thread) = (self.worker.borrow_mut(), execution.key(execution.current()));
        Ok(match choice {
            Choice::Turns(_) => worker.job().choose_turns(thread),
            _ => worker.job().choose(thread, choice.values()),
        })
    }

    fn spin_ended(&self, execution: &Execution, _: Site, end: SpinEnd) {
        self.worker
            .borrow_mut()
            .job()
            .offer_turns(execution.key(execution.current()), &end.lengths());
    }

    fn give_up(&self, cx: &Context) {
        self.worker.borrow_mut().give_up(cx);
    }

    fn main_name(&self) -> Option<&'static str> {
        crate::library::host::MAIN_NAME
    }
}
