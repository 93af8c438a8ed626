//! The running model, as a model thread sees it.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe, Location, PanicHookInfo};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;
use std::time::Duration;

use super::diagnosis::PANIC_MARK;
use super::gate::Timer;
use super::state::Panic;
use super::{Access, FailureKind, Footprint, Gate, ObjectId, ThreadId, Value, Way, World, OPEN};
use crate::backend::{Op, Site};
use crate::error::panic_text;

/// Waits longer than this never time out, which keeps the clock from overflowing.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// The panic payload that unwinds a thread whose schedule has ended.
struct Teardown;

/// What the runtime does once the panic hook returns.
#[derive(PartialEq, Eq)]
pub(crate) enum Aftermath {
    Unwind,
    Abort,
}

/// Runs model threads, one at a time.
pub(crate) trait Engine {
    /// Suspends the current thread, which is at a gate, until the world has
    /// made it take its step.
    fn pass(&self, model: &Model, me: ThreadId);
    /// Arranges for `body` to run once `thread` has taken its first step.
    fn spawn(
        &self,
        model: &Model,
        thread: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    );
    /// Picks one of `0..values`.
    fn choose(&self, world: &mut World, values: usize) -> usize;
    /// Hands over the fault of a schedule that will never run again.
    fn give_up(&self, model: &Model);
}

pub(crate) struct Model {
    world: RefCell<World>,
    engine: Rc<dyn Engine>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Model>>> = const { RefCell::new(None) };
}

/// Ties a primitive to its object in one schedule, from its first use.
#[derive(Debug, Default)]
pub(crate) struct Stamp(AtomicU64);

impl Stamp {
    const INDEX_BITS: u32 = 24;

    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }
}

impl Model {
    pub fn new(world: World, engine: Rc<dyn Engine>) -> Rc<Self> {
        Rc::new(Self { world: RefCell::new(world), engine })
    }

    /// The model that this OS thread is running, if any.
    pub fn current() -> Option<Rc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub fn set_current(model: Option<Rc<Self>>) {
        CURRENT.set(model);
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// The object behind a primitive, created in `state` on first use.
    pub fn object(&self, stamp: &Stamp, kind: &'static str, created: Site, state: u8) -> ObjectId {
        let mut world = self.world();
        let stamped = stamp.0.load(Ordering::Relaxed);
        if stamped >> Stamp::INDEX_BITS == world.epoch {
            return ObjectId((stamped & ((1 << Stamp::INDEX_BITS) - 1)) as u32);
        }
        if stamped != 0 {
            world.fail_carried_over(kind, created);
        }
        let object = world.add_object(kind, Some(created), state);
        stamp.0.store(world.epoch << Stamp::INDEX_BITS | u64::from(object.0), Ordering::Relaxed);
        object
    }

    /// Whether a primitive belongs to this schedule.
    pub fn owns(&self, stamp: &Stamp) -> bool {
        stamp.0.load(Ordering::Relaxed) >> Stamp::INDEX_BITS == self.world().epoch
    }

    /// The only scheduling point. Unwinds the thread if the schedule has ended.
    pub fn pass(&self, gate: Gate) -> Way {
        let way = self.pass_in_destructor(gate);
        self.unwind_if_ended();
        way
    }

    /// [`pass`](Self::pass), for a release, which must happen whatever else does.
    pub fn pass_in_destructor(&self, gate: Gate) -> Way {
        let mut world = self.world();
        world.arrive(gate);
        let me = world.current;
        drop(world);
        self.engine.pass(self, me);
        self.world().threads[me].way
    }

    pub fn unwind_if_ended(&self) {
        let mut world = self.world();
        if world.ending && !world.is_unwinding() {
            world.me().unwinding = true;
            drop(world);
            resume_unwind(Box::new(Teardown));
        }
    }

    /// A step that releases `object`: a gate only if it can be seen early.
    pub fn release(&self, op: Op, object: ObjectId) {
        let mut world = self.world();
        if world.rules.detail.gated_releases {
            drop(world);
            self.pass_in_destructor(Gate::on(op, Access::write(object)));
        } else if !op.verb.is_empty() {
            world.note_op(op, Some(object));
        }
    }

    /// Has the search try each of `0..values`.
    pub fn choose(&self, values: usize) -> usize {
        // A search keeps a branch for each option, so a wide choice is made a
        // digit at a time.
        const WIDEST: usize = 16;
        if values > WIDEST {
            let group = self.choose(values.div_ceil(WIDEST)) * WIDEST;
            return group + self.choose(WIDEST.min(values - group));
        }
        if values <= 1 {
            return 0;
        }
        let mut world = self.world();
        world.expect_as_before(values as u64, None);
        if world.ending {
            return 0;
        }
        let value = self.engine.choose(&mut world, values);
        world.take_choice(value, values);
        value
    }

    /// The time, for a thread that only compares it with its own deadlines.
    pub fn now(&self, op: Op) -> Duration {
        let is_shared = self.world().rules.detail.shared_clock;
        if is_shared {
            self.pass(Gate::on(op, Access::read(ObjectId::CLOCK)).about(None));
        }
        let mut world = self.world();
        world.clock.max(world.me().own_time)
    }

    /// Starts the timer of a wait. A zero timeout is a kind of yield: it fires
    /// freely only while the thread has yields left, so that polling ends.
    pub fn timer(&self, timeout: Option<Duration>, site: Site) -> Option<Timer> {
        let timeout = timeout.filter(|timeout| *timeout < FOREVER)?;
        let now = self.now(Op { verb: "", site });
        let is_shared = self.world().rules.detail.shared_clock;
        Some(Timer {
            deadline: now + timeout.max(Duration::from_nanos(1)),
            footprint: if is_shared {
                Footprint::of(Access::write(ObjectId::CLOCK))
            } else {
                Footprint::EMPTY
            },
            due: timeout.is_zero() && self.spend_yield(site),
        })
    }

    /// Returns whether the current thread had a free yield left at `site`.
    pub fn spend_yield(&self, site: Site) -> bool {
        let mut world = self.world();
        let budget = world.rules.yields;
        let yields = &mut world.me().yields;
        let place = yields.iter().position(|(known, _)| *known == site).unwrap_or_else(|| {
            yields.push((site, 0));
            yields.len() - 1
        });
        yields[place].1 += 1;
        let free = yields[place].1 <= budget;
        if !free {
            world.seen.yields_ran_out.get_or_insert(site);
        }
        free
    }

    pub fn note_result(&self, value: Value) {
        self.world().note_result(value);
    }

    /// Starts a model thread.
    pub fn spawn(
        self: &Rc<Self>,
        name: Option<Arc<str>>,
        stack_size: Option<usize>,
        site: Site,
        body: Box<dyn FnOnce()>,
    ) -> ThreadId {
        self.unwind_if_ended();
        let mut world = self.world();
        let thread = world.add_child(name);
        let (wake, exit) = (world.threads[thread].wake, world.threads[thread].exit);
        world.note_op(Op { verb: "spawns", site }, Some(exit));
        world.threads[thread].gate = Some(Gate::signal(Op { verb: "", site }, wake).about(None));
        drop(world);
        let model = self.clone();
        self.engine.spawn(self, thread, stack_size, Box::new(move || model.run_thread(site, body)));
        thread
    }

    /// Runs the main thread of a schedule.
    pub fn run_main(&self, body: &dyn Fn()) {
        self.run_thread(Location::caller(), body);
    }

    /// Runs a thread to its end. Nothing unwinds out of here, into the engine.
    fn run_thread(&self, site: Site, body: impl FnOnce()) {
        self.survive(move || {
            self.unwind_if_ended();
            body();
        });
        while let Some(local) = self.take_local() {
            self.survive(|| drop(local));
        }
        let exit = self.world().me().exit;
        self.release(Op { verb: "", site }, exit);

        let mut world = self.world();
        world.expect_as_before(u64::MAX, None);
        world.set_state(exit, OPEN);
        world.me().finished = true;
        if world.all_finished() {
            world.conclude();
        }
    }

    fn take_local(&self) -> Option<Rc<dyn Any>> {
        self.world().me().locals.iter_mut().rev().find_map(|(_, value)| value.take())
    }

    fn survive(&self, body: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
            self.died(&*payload);
        }
    }

    /// Records the panic that ended the current thread.
    pub fn died(&self, payload: &(dyn Any + Send)) {
        let mut world = self.world();
        let me = world.me();
        me.unwinding = false;
        if payload.is::<Teardown>() {
            return;
        }
        // A payload passed to `resume_unwind` never meets the hook.
        let message = panic_text(payload);
        let hooked = me.panics.pop().filter(|panic| panic.message == message);
        me.died_of =
            hooked.or(Some(Panic { message: message.to_owned(), location: String::new() }));
        if world.current == 0 {
            world.fail_panic(None);
        }
    }

    /// `catch_unwind` that lets the teardown through.
    pub fn catch<R>(&self, body: impl FnOnce() -> R) -> std::thread::Result<R> {
        let was_unwinding = self.world().is_unwinding();
        match catch_unwind(AssertUnwindSafe(body)) {
            Err(payload) if payload.is::<Teardown>() => resume_unwind(payload),
            result => {
                self.world().me().unwinding = was_unwinding;
                result
            }
        }
    }

    /// Called by the panic hook, in place of printing.
    pub fn on_panic(&self, info: &PanicHookInfo<'_>) -> Aftermath {
        let world = self.world.try_borrow_mut().ok().filter(|world| !world.threads.is_empty());
        let Some((mut world, message)) = world.zip(info.payload_as_str()) else {
            return Aftermath::Unwind;
        };
        if message.starts_with("panic in a destructor during cleanup") {
            world.fail_panic(Some(
                "a destructor panicked during unwinding, which aborts a real program",
            ));
            drop(world);
            self.engine.give_up(self);
            return Aftermath::Abort;
        }
        let location = info.location().map_or(String::new(), |site| format!(" at {site}"));
        world
            .note_text(format!("{PANIC_MARK}{}", message.lines().next().unwrap_or_default()), None);
        let me = world.me();
        if !std::mem::replace(&mut me.unwinding, true) {
            me.panics.clear();
        }
        me.panics.push(Panic { message: message.to_owned(), location });
        Aftermath::Unwind
    }

    /// Gives up on a schedule that cannot be unwound, and parks this OS thread for good.
    pub fn abandon(&self) -> ! {
        self.engine.give_up(self);
        loop {
            std::thread::park();
        }
    }
}

impl World {
    pub fn fail_carried_over(&mut self, kind: &str, created: Site) {
        let message = format!(
            "the {kind} created at {created} was already used in an earlier schedule. Create it \
             inside the body, or make a static fresh for each schedule with `sim::PerSchedule`"
        );
        self.fail(FailureKind::CarriedOver, message);
    }
}
