//! Model threads on loom.
//!
//! loom decides the order of steps. It learns what a step touches from a
//! *probe*: an operation on an otherwise unused loom condvar that stands for
//! the object. A thread whose gate is shut parks. What loom cannot decide (a
//! timeout, a spurious wake-up, a choice) comes from the job's script.

use std::cell::{Cell, RefCell};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::{env, mem};

use corosensei::stack::DefaultStack;

use super::Desk;
use crate::check::search::loom::{LoomJob, MAX_STEPS};
use crate::world::{Engine, FailureKind, Model, Move, ObjectId, ThreadId, Way, World};

/// Generous for a step: a probe for each object, a park, and probing again.
const BRANCHES_PER_STEP: usize = 32;

thread_local! {
    /// loom wants a `Send` closure, so it finds its work here.
    static EXECUTION: RefCell<Option<Rc<dyn Fn()>>> = const { RefCell::new(None) };
}

/// loom's settings, owing nothing to its environment variables.
fn builder(preemption_bound: Option<usize>) -> loom::model::Builder {
    static ENVIRONMENT: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    const NUMBERS: [&str; 5] = [
        "CHECKPOINT_INTERVAL",
        "MAX_BRANCHES",
        "MAX_DURATION",
        "MAX_PERMUTATIONS",
        "MAX_PREEMPTIONS",
    ];

    // The only constructor panics on a malformed number, so hide any such.
    let guard = ENVIRONMENT.lock();
    let names = NUMBERS.iter().map(|name| format!("LOOM_{name}"));
    let variables = names.filter_map(|name| Some((env::var(&name).ok()?, name)));
    let malformed: Vec<_> =
        variables.filter(|(value, _)| value.parse::<usize>().is_err()).collect();
    malformed.iter().for_each(|(_, name)| env::remove_var(name));
    let mut builder = loom::model::Builder::new();
    malformed.iter().for_each(|(value, name)| env::set_var(name, value));
    drop(guard);

    builder.preemption_bound = preemption_bound;
    builder.max_branches = MAX_STEPS as usize * BRANCHES_PER_STEP;
    builder.checkpoint_interval = usize::MAX;
    (builder.max_duration, builder.max_permutations, builder.checkpoint_file) = (None, None, None);
    (builder.location, builder.log) = (false, false);
    builder
}

/// Makes loom install its panic hook now.
pub(crate) fn provoke_hook() {
    builder(None).check(|| {});
}

/// The panic payload that ends a search early, since loom has no call to.
struct SearchStopped;

#[derive(Default)]
struct Seat {
    /// Set while the thread is parked.
    parked: Option<loom::thread::Thread>,
    /// The optional way that the script has this wait take, once it can.
    armed: Option<Way>,
    /// What it has shown loom of this wait.
    probed: Vec<ObjectId>,
}

struct Runtime {
    desk: RefCell<Desk<LoomJob>>,
    seats: RefCell<Vec<Seat>>,
    probes: RefCell<Vec<Option<Rc<loom::sync::Condvar>>>>,
    /// loom's own stacks are tiny, and its first cannot be resized.
    stacks: RefCell<Vec<(usize, DefaultStack)>>,
    is_mid_schedule: Cell<bool>,
}

/// Runs a worker's orders, until there are no more.
pub(crate) fn serve(desk: Desk<LoomJob>) {
    let runtime = Rc::new(Runtime {
        desk: RefCell::new(desk),
        seats: RefCell::default(),
        probes: RefCell::default(),
        stacks: RefCell::default(),
        is_mid_schedule: Cell::new(false),
    });
    let model = runtime.desk.borrow().model(Rc::new(Handle(runtime.clone())));
    Model::set_current(Some(model.clone()));
    let (shared, shared_model) = (runtime.clone(), model.clone());
    EXECUTION.set(Some(Rc::new(move || shared.execute(&shared_model))));
    while runtime.desk.borrow_mut().has_work() {
        let builder = builder(runtime.desk.borrow_mut().job().preemption_bound());
        let execute = || EXECUTION.with_borrow(Option::clone).iter().for_each(|execute| execute());
        let result = catch_unwind(AssertUnwindSafe(|| builder.check(execute)));
        runtime.end_schedule(&model);
        let mut desk = runtime.desk.borrow_mut();
        match result {
            Ok(()) => desk.job().is_complete = true,
            Err(payload) if payload.is::<SearchStopped>() => {}
            Err(payload) => desk.deliver_crash(&*payload),
        }
        desk.deliver(&mut model.world());
    }
    EXECUTION.set(None);
    Model::set_current(None);
    runtime.desk.borrow_mut().leave();
}

/// Dropped only if loom unwinds a suspended thread, after which going on would
/// abort the process.
struct Tripwire<'a>(&'a Model);

impl Drop for Tripwire<'_> {
    fn drop(&mut self) {
        self.0
            .world()
            .fail(FailureKind::Engine, "loom gave up in the middle of a schedule".to_owned());
        self.0.abandon();
    }
}

impl Runtime {
    /// One execution of loom's: one schedule.
    fn execute(&self, model: &Rc<Model>) {
        self.end_schedule(model);
        let mut desk = self.desk.borrow_mut();
        if !desk.may_continue() || model.world().lacks_detail() {
            drop(desk);
            resume_unwind(Box::new(SearchStopped));
        }
        desk.begin_schedule();
        self.is_mid_schedule.set(true);
        model.world().reset(desk.job().begin());
        let body = desk.brief.body.clone();
        drop(desk);
        *self.seats.borrow_mut() = vec![Seat::default()];
        self.probes.borrow_mut().clear();
        self.on_model_stack(None, || model.run_main(&*body));
        self.wake_movers(model);
    }

    fn end_schedule(&self, model: &Rc<Model>) {
        if self.is_mid_schedule.replace(false) {
            let mut desk = self.desk.borrow_mut();
            desk.job().end();
            desk.end_schedule(model);
        }
    }

    fn on_model_stack(&self, size: Option<usize>, body: impl FnOnce()) {
        let size = size.unwrap_or(0).max(self.desk.borrow().brief.stack_size);
        let spare = self.stacks.borrow_mut().pop().filter(|(spare, _)| *spare >= size);
        let fresh =
            || (size, DefaultStack::new(size).expect("cannot allocate a model thread's stack"));
        let (size, mut stack) = spare.unwrap_or_else(fresh);
        corosensei::on_stack(&mut stack, body);
        self.stacks.borrow_mut().push((size, stack));
    }

    /// Asks the script whether a thread's wait is to end by an optional way.
    fn arm(&self, world: &World, thread: ThreadId) {
        let state = &world.threads[thread];
        let Some(gate) = &state.gate else { return };
        let early = gate.timer.is_some_and(|timer| !timer.due) && state.early_timeouts > 0;
        let spurious = gate.spurious.is_some() && state.spurious_wakeups > 0;
        let ways = [early.then_some(Way::Timeout), spurious.then_some(Way::Spurious)];
        let ways: Vec<_> = [None].into_iter().chain(ways.into_iter().flatten().map(Some)).collect();
        self.seats.borrow_mut()[thread].armed =
            ways[self.desk.borrow_mut().job().choose(state.key, ways.len())];
    }

    /// The option that `thread` takes if loom runs it now.
    fn option_of(&self, world: &World, thread: ThreadId) -> Option<usize> {
        let armed = self.seats.borrow()[thread].armed.map(|way| Move { thread, way });
        let is_due = |&option: &Move| {
            option.thread == thread && option.way != Way::Idle && !world.is_optional(option)
        };
        let mut options = world.options.iter();
        options
            .clone()
            .position(|&option| Some(option) == armed)
            .or_else(|| options.position(is_due))
    }

    /// Whether `thread` has a step to take, or something new to probe.
    fn can_move(&self, world: &World, thread: ThreadId) -> bool {
        if world.ending {
            return world.way_to_unwind(thread).is_some();
        }
        self.option_of(world, thread).is_some()
            || self.objects_to_probe(world, thread) != self.seats.borrow()[thread].probed
    }

    /// Lets time pass until some thread can move, and unparks all that can.
    fn wake_movers(&self, model: &Model) {
        let mut world = model.world();
        let mut threads = 0..world.threads.len();
        loop {
            if !world.ending {
                world.survey();
            }
            // loom may be partway through repeating a path that this schedule
            // has just left, and would then resume threads that cannot run.
            let kind = world.fault.as_ref().map(|fault| fault.kind);
            let is_off_path =
                matches!(kind, Some(FailureKind::Nondeterministic | FailureKind::CarriedOver));
            let can_go_on =
                world.all_finished() || threads.clone().any(|thread| self.can_move(&world, thread));
            if is_off_path || (world.ending && !can_go_on) {
                drop(world);
                model.abandon();
            }
            if can_go_on {
                break;
            }
            world.take(0);
            threads.clone().for_each(|thread| self.arm(&world, thread));
            drop(world);
            model.start_due_alarms();
            world = model.world();
            threads = 0..world.threads.len();
        }
        for thread in threads.filter(|&thread| self.can_move(&world, thread)) {
            if let Some(parked) = self.seats.borrow_mut()[thread].parked.take() {
                parked.unpark();
            }
        }
    }

    /// The objects to show loom before `me` moves. A contended lock is probed
    /// even while it is held: that is how loom learns to try the other order.
    fn objects_to_probe(&self, world: &World, me: ThreadId) -> Vec<ObjectId> {
        let Some(gate) = world.threads[me].gate.as_ref().filter(|_| !world.ending) else {
            return Vec::new();
        };
        let is_signalled = gate
            .ready
            .accesses()
            .iter()
            .all(|access| !access.awaits_signal() || world.is(access.object, access.needs));
        let due = gate.timer.filter(|timer| timer.due).map(|_| Way::Timeout);
        let ways = [is_signalled.then_some(Way::Ready), due, self.seats.borrow()[me].armed];
        let mut objects = Vec::new();
        for footprint in ways.into_iter().flatten().map(|way| gate.footprint(way)) {
            for access in footprint.accesses() {
                let is_private = access.awaits_signal() || access.object == world.threads[me].wake;
                if !is_private && !objects.contains(&access.object) {
                    objects.push(access.object);
                }
            }
        }
        objects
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

    fn wait_for_turn(&self, model: &Model, me: ThreadId) {
        let tripwire = Tripwire(model);
        loop {
            self.wake_movers(model);
            let objects = self.objects_to_probe(&model.world(), me);
            self.probe(&objects);
            self.seats.borrow_mut()[me].probed.clone_from(&objects);
            // Other threads may have moved during the probe.
            self.wake_movers(model);
            let mut world = model.world();
            if let Some(way) = world.way_to_unwind(me).filter(|_| world.ending) {
                world.unwind(me, way);
                break;
            }
            let is_probe_current = objects == self.objects_to_probe(&world, me);
            match self.option_of(&world, me).filter(|_| !world.ending) {
                Some(option) if is_probe_current => {
                    world.take(option);
                    break;
                }
                _ if !is_probe_current => {}
                _ => {
                    drop(world);
                    self.seats.borrow_mut()[me].parked = Some(loom::thread::current());
                    loom::thread::park();
                }
            }
        }
        self.seats.borrow_mut()[me].probed.clear();
        mem::forget(tripwire);
    }
}

/// The runtime, in a form that can hand itself to a new thread.
struct Handle(Rc<Runtime>);

impl Engine for Handle {
    fn pass(&self, model: &Model, me: ThreadId) {
        self.0.arm(&model.world(), me);
        self.0.wait_for_turn(model, me);
    }

    fn spawn(
        &self,
        model: &Model,
        thread: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) {
        if thread >= loom::MAX_THREADS {
            let message = format!(
                "loom runs at most {} threads in a schedule, counting main and finished ones; \
                 `Check::exhaustive` and `Check::pct` have no such limit",
                loom::MAX_THREADS,
            );
            model.world().fail(FailureKind::TooManyThreads, message);
            model.abandon();
        }
        self.0.seats.borrow_mut().push(Seat::default());
        let runtime = self.0.clone();
        loom::thread::spawn(move || {
            let model = Model::current().expect("a model thread runs in a model");
            runtime.on_model_stack(stack_size, || {
                runtime.wait_for_turn(&model, thread);
                body();
            });
            runtime.wake_movers(&model);
        });
    }

    fn choose(&self, world: &mut World, values: usize) -> usize {
        self.0.desk.borrow_mut().job().choose(world.me().key, values)
    }

    fn give_up(&self, model: &Model) {
        self.0.desk.borrow_mut().give_up(&mut model.world());
    }
}
