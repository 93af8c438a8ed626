//! Running one schedule, in a process that has done nothing else or has been restored.

use std::cell::{Cell, RefCell, RefMut};
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use selvedge_confinement::{calls, files};
use selvedge_engine::exec::{
    self, Cause, Choice, Context, Crash, DeterminismCheck, Divergence, Execution, Executor, Mishap,
    Observations, Panic, SetUp, Simulated, SpinEnd, Stacks, ThreadId, Watch,
};
use selvedge_engine::executor::{Body, Coroutines, Expected, Job};
use selvedge_engine::site::{panic_text, Site};

use super::cannot_fork;
use super::hang::{Action, Judge, Limits};
use super::message::ScheduleEnd;
use crate::memory::{self, payloads, private_frames, tasks};
use crate::process::stack::{self, is_full, usable_part, Stack};
use crate::process::thread::{self, ControlBlock};
use crate::process::{self, frames, hook, signals};
use crate::system::{self, streams};
use crate::{faults, runtime};

/// Made beforehand, so that most schedules need make none.
const READY_STACKS: usize = 6;
const MOST_STEPS_WITH_EVENTS: u32 = 200_000;
const STEPS_AFTER_WRONG_GUESS: u32 = 20_000;
/// A set-up is long with so many steps, or if it has allocated so much.
const LONG_STEPS: u32 = 20_000;
const LONG_BYTES: usize = 1 << 20;
/// A snapshot after a quicker one would not pay for itself.
const SLOW: Duration = Duration::from_millis(3);

/// Whoever watches a schedule, and is told how it ends.
pub(super) trait Supervisor {
    /// Tells of a step. Returns the schedule's CPU time, and whether it is to end soon.
    fn beat(&self) -> (Duration, bool);

    /// Precedes the first spawn. It may hand the schedule to another strategy.
    fn after_set_up(&self, _: &Schedule, _: &Context) {}

    /// With no `end`, the schedule has to be run again.
    fn finish(&self, strategy: &Job, end: Option<ScheduleEnd>) -> !;
}

/// What a schedule is to keep, besides its result.
#[derive(Clone, Copy, Default)]
pub(super) struct Keeping {
    /// Its output, its files and its stacks.
    pub is_shown: bool,
    /// Its stacks, and those of the uses of this memory.
    pub watch: Option<Watch>,
}

pub(super) struct Schedule {
    coroutines: Coroutines<Stack>,
    stack_size: usize,
    keeping: Keeping,
    limits: Cell<Limits>,
    judge: RefCell<Judge>,
    /// Both are set when it starts.
    strategy: RefCell<Option<Job>>,
    supervisor: RefCell<Option<Rc<dyn Supervisor>>>,
    /// Only a test's first schedule is timed.
    started: Cell<Option<Instant>>,
    last_step: Cell<Option<u32>>,
}

impl Schedule {
    /// Does all that every schedule would otherwise do for itself.
    pub fn prepare(
        body: Body,
        stack_size: usize,
        limits: Limits,
        keeping: Keeping,
    ) -> io::Result<(Rc<Self>, Rc<Context>)> {
        if !keeping.is_shown && !process::is_debugging() {
            process::standard::detach()?;
        }
        files::prepare_for_forks()?;
        signals::catch(limits.steps_before_stuck())?;
        hook::install(|info| {
            runtime::refuse_if_for_one_thread(info);
            tasks::note_pending();
            if let Some(cx) = Context::of_caller() {
                Context::pause(|| {
                    faults::note_panic(&cx, panic_text(info.payload()), info.location())
                });
            }
        });
        thread::prepare()?;
        let (coroutines, limits) = (Coroutines::new(Stack::new), Cell::new(limits));
        let (judge, strategy, supervisor, started, last_step) = Default::default();
        let schedule = Rc::new(Self {
            coroutines,
            stack_size,
            keeping,
            limits,
            judge,
            strategy,
            supervisor,
            started,
            last_step,
        });
        let cx = Context::for_own_process(schedule.clone());
        (0..READY_STACKS).try_for_each(|_| schedule.coroutines.add_stack(stack_size).map(drop))?;
        let own = cx.clone();
        schedule
            .add_thread(cx.clone(), ThreadId::MAIN, stack_size, move || own.run_main(&*body))?;
        Ok((schedule, cx))
    }

    fn add_thread(
        &self,
        cx: Rc<Context>,
        id: ThreadId,
        size: usize,
        body: impl FnOnce() + 'static,
    ) -> io::Result<()> {
        let block = ControlBlock::for_thread(id)?;
        self.coroutines.spawn(size, move |limit| {
            block.run(|locals| {
                let stack = usable_part(limit, size);
                stack::begin_thread(stack.clone());
                memory::begin_thread(&cx, limit..stack.end, locals);
                system::begin_thread(cx, stack);
                Context::unpause(body);
            })
        })
    }

    pub fn set_limits(&self, limits: Limits) {
        self.limits.set(limits);
    }

    /// The `strategy` and `cx` have both begun the schedule.
    pub fn run(&self, cx: &Context, strategy: Job, supervisor: Rc<dyn Supervisor>) -> ! {
        self.hand_to(strategy, supervisor);
        let (Keeping { is_shown, watch }, expected) = (self.keeping, self.limits.get().expected());
        let keeps_stacks = is_shown || watch.is_some();
        if let (Expected::Repeat { steps, .. }, true) = (expected, keeps_stacks) {
            let capture =
                || exec::Stack { addresses: frames::capture(), task: tasks::current(), file: None };
            cx.keep_stacks(Stacks::new(capture, steps));
        }
        self.started.set(matches!(expected, Expected::Unknown).then(Instant::now));
        memory::begin_schedule(cx, watch, keeps_stacks);
        if let Err(error) = files::enter_view() {
            cx.fail_afterwards(cannot_fork(error));
            cx.abandon();
        }
        self.coroutines.run(|| Some(self.next(cx)));
        unreachable!("a schedule ends in its supervisor")
    }

    fn strategy(&self) -> RefMut<'_, Job> {
        RefMut::map(self.strategy.borrow_mut(), |strategy| {
            strategy.as_mut().expect("it has started")
        })
    }

    #[inline]
    fn supervisor(&self) -> Rc<dyn Supervisor> {
        self.supervisor.borrow().clone().expect("it has started")
    }

    pub fn hand_to(&self, strategy: Job, supervisor: Rc<dyn Supervisor>) {
        (*self.strategy.borrow_mut(), *self.supervisor.borrow_mut()) =
            (Some(strategy), Some(supervisor));
    }

    /// Precedes the first spawn.
    fn end_set_up(&self, cx: &Context) {
        if let Some(started) = self.started.get().filter(|_| cx.view().is_setting_up()) {
            let is_long = cx.view().steps() >= LONG_STEPS
                || memory::heap::end() - memory::heap::ADDRESSES.start >= LONG_BYTES;
            let is_worth_keeping =
                started.elapsed() >= SLOW && (is_long || !cx.view().has_used_seed());
            cx.note_set_up(SetUp { is_long, is_worth_keeping });
        }
        self.supervisor().after_set_up(self, cx);
    }

    /// A schedule that will be run again goes on for a while, to correct the guess wherever else it is wrong.
    #[cold]
    fn repeat_soon(&self, cx: &Context) {
        let steps = cx.view().steps();
        let last = self
            .last_step
            .get()
            .unwrap_or(steps.saturating_mul(2).saturating_add(STEPS_AFTER_WRONG_GUESS));
        self.last_step.set(Some(last));
        if steps >= last {
            self.supervisor().finish(&self.strategy(), None)
        }
    }

    /// Has the schedule take its next step.
    fn next(&self, cx: &Context) -> ThreadId {
        let (cpu_time, is_late) = self.supervisor.borrow().as_ref().expect("it has started").beat();
        if private_frames::was_guess_wrong() {
            self.repeat_soon(cx);
        }
        // A first schedule is not shrunk, and its report comes from a repeat.
        if self.started.get().is_some() && cx.view().steps() == MOST_STEPS_WITH_EVENTS {
            cx.drop_events();
        }
        let action = self.judge.borrow_mut().look(self.limits.get(), &cx.view(), cpu_time);
        match action.or(is_late.then_some(Action::FinishPlainly)) {
            Some(Action::FinishPlainly) => self.strategy().finish_plainly(),
            Some(Action::EndAsLivelock) => cx.end_as_livelock(),
            Some(Action::End(cause)) => cx.fail_afterwards(cause),
            None => {}
        }
        let next = cx.advance_until_ended(|execution| self.strategy().pick(execution));
        next.unwrap_or_else(|| cx.abandon())
    }
}

impl Executor for Schedule {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        // An overflow inside the engine could not be reported.
        if is_full(self.coroutines.room_left()) {
            cx.crash(Crash::StackOverflow);
        }
        if streams::is_held_by_this_thread() {
            cx.need_output_steps();
        }
        if me == ThreadId::MAIN && cx.view().injected().is_some() {
            Context::pause(|| faults::note_step(cx));
        }
        let step = || match self.next(cx) {
            next if next == me => {}
            next => private_frames::keeping_own(|| {
                thread::coming_back(|| self.coroutines.switch(me, next))
            }),
        };
        calls::keeping_errno(|| Context::pause(step));
    }

    fn spawn(
        &self,
        _: &Context,
        thread: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()> {
        let size = stack_size.unwrap_or(self.stack_size);
        let cx = Context::current_even_if_paused().expect("a model thread spawns");
        Context::pause(|| {
            if thread.index() == 1 {
                self.end_set_up(&cx);
                memory::begin_sharing(cx.view().semantics().reuses_addresses);
            }
            system::inherit(cx.current_thread(), thread);
            self.add_thread(cx, thread, size.max(libc::PTHREAD_STACK_MIN), body)
        })
    }

    fn choose(&self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        self.strategy().choose(execution, choice)
    }

    fn spin_ended(&self, execution: &Execution, site: Site, end: SpinEnd) {
        self.strategy().spin_ended(execution, site, end);
    }

    fn give_up(&self, cx: &Context) {
        Context::pause(|| {
            let mut strategy = self.strategy();
            if private_frames::was_guess_wrong() {
                self.supervisor().finish(&strategy, None)
            }
            let result = strategy.end(&cx.view());
            result.unwrap_or_else(|cause| cx.fail_afterwards(cause));
            let mut fault = cx.take_fault();
            let pardon = fault.as_ref().and_then(faults::pardon);
            fault.take_if(|_| pardon.is_some());
            if let Some(fault) = &mut fault {
                // A panic has unwound since, and dropped the tasks that were pending at it.
                if !matches!(fault.cause, Cause::Panic { sequel: None, .. }) {
                    tasks::note_pending();
                }
                if let Some(scene) = &mut fault.scene {
                    scene.tasks = tasks::take();
                }
                if let Some(request) = process::request().filter(|_| self.keeping.is_shown) {
                    // A thread that was stopped where it stood may have been printing.
                    if !fault.ends_computing() && !streams::is_held() {
                        let _ = io::stdout().flush();
                    }
                    files::keep(request);
                }
                signals::breakpoint();
            }
            // Only a tree search rests on the body's being deterministic.
            let history = match strategy.reads_steps() {
                true => cx.replace_history(DeterminismCheck::default()),
                false => DeterminismCheck::default(),
            };
            system::noted::note_uses_of_executable(cx);
            if stack::has_been_deep() {
                cx.note_use(Simulated::DeepStack);
            }
            let mut seen = Observations { pardon, ..cx.take_observations() };
            payloads::take().into_iter().for_each(|caught| seen.add_caught_panic(caught));
            let end = ScheduleEnd { seen, fault, history };
            self.supervisor().finish(&strategy, Some(end))
        })
    }

    fn has_own_process(&self) -> bool {
        true
    }

    fn use_primitive(&self, address: usize) {
        memory::before_use_of_primitive(address);
    }

    fn injects(&self, mishap: Mishap) -> Option<Duration> {
        let thread = Context::current_even_if_paused()?.current_thread();
        let is_wanted = Context::pause(|| {
            faults::place(mishap, thread).is_some_and(|place| self.strategy().injects(place))
        });
        is_wanted.then(|| self.limits.get().known().time)
    }

    fn note_caught(&self, payload: usize, panic: Panic) {
        payloads::note_caught(payload, panic);
    }

    /// libtest names a test's thread after the test.
    fn main_name(&self) -> Option<&'static str> {
        Some(process::request().map_or("main", |request| &request.test))
    }
}
