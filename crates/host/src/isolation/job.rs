//! The process of one job, and its fork for each schedule.

use std::cell::{OnceCell, RefCell};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use selvedge_confinement::{calls, files};
use selvedge_engine::exec::{
    Cause, Choice, Context, Crash, DeterminismCheck, Divergence, Execution, Executor, Fault,
    SpinEnd, Stacks, ThreadId, Watch,
};
use selvedge_engine::executor::{Coroutines, Expected, Job, JobResult, Worker};
use selvedge_engine::site::Site;

use super::cannot_fork;
use super::hang::{Action, Judge, Limits};
use super::message::{self, ScheduleEnd};
use crate::memory::{self, private_frames};
use crate::process::child::{Channel, Child, Ending, Forked, Sender};
use crate::process::stack::{is_full, usable_part, Stack};
use crate::process::thread::{self, ControlBlock};
use crate::process::{self, frames, hook, signals};
use crate::system::{self, streams};

/// Made before the fork, so that most schedules need make none.
const READY_STACKS: usize = 3;
/// A job of this many is of short schedules, and soon over.
const MANY_SCHEDULES: u64 = 20;
/// A schedule that sleeps in the kernel for this long waits for something outside the model.
const LONGEST_BLOCKED: Duration = Duration::from_millis(500);

/// What follows a schedule's process.
enum Next {
    Schedule,
    /// The same schedule, whose strategy has heard nothing of the first run.
    Repeat,
    /// It did not send its end, so the strategy cannot go on.
    Stop,
}

struct InForks {
    worker: RefCell<Worker<Job>>,
    coroutines: Coroutines<Stack>,
    /// Set in a schedule's process.
    sender: OnceCell<Sender>,
    limits: Limits,
    /// The steps of a schedule that is to keep its stacks.
    traced_steps: Option<u32>,
    /// It is to keep its output and its files too.
    is_shown: bool,
    watch: Option<Watch>,
    /// Its schedules are many, and short enough that one can be run twice.
    may_repeat: bool,
    judge: RefCell<Judge>,
}

pub(super) fn run(worker: Worker<Job>, sender: Sender) -> ! {
    let config = worker.config();
    let executor = Rc::new(InForks {
        worker: RefCell::new(worker),
        coroutines: Coroutines::new(Stack::new),
        sender: OnceCell::new(),
        limits: Limits::new(config.expected, config.stall_limit),
        traced_steps: match config.expected {
            Expected::Repeat { steps, .. } if config.is_shown || config.watch.is_some() => {
                Some(steps)
            }
            _ => None,
        },
        is_shown: config.is_shown,
        watch: config.watch,
        may_repeat: matches!(config.expected, Expected::Like(_)),
        judge: RefCell::default(),
    });
    let cx = executor.worker.borrow().context(executor.clone());
    // A panic must not unwind into this process's copy of the worker's loop.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let result = executor.prepare(&cx).and_then(|()| executor.run_schedules(&cx));
        let mut worker = executor.worker.borrow_mut();
        if let Err(error) = result {
            worker.in_hand().fault = Some(Fault::bare(cannot_fork(error)));
        }
        sender.send(|output| message::put_job(worker.in_hand(), output));
    }));
    calls::exit(101)
}

impl InForks {
    /// Does all that every schedule would otherwise do for itself.
    fn prepare(&self, cx: &Rc<Context>) -> io::Result<()> {
        if !self.is_shown && !process::is_debugging() {
            process::discard_output()?;
        }
        let mut worker = self.worker.borrow_mut();
        if worker.in_hand().request.allowance >= MANY_SCHEDULES {
            process::stay_on_this_cpu();
        }
        signals::catch(self.limits.steps_before_stuck())?;
        hook::install();
        thread::prepare()?;
        let (size, body, cx) = (worker.stack_size(None), worker.body(), cx.clone());
        (0..READY_STACKS).try_for_each(|_| self.coroutines.add_stack(size).map(drop))?;
        self.add_thread(cx.clone(), ThreadId::MAIN, size, move || cx.run_main(&*body))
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
                memory::begin_thread(&cx, limit..stack.end, locals);
                system::begin_thread(cx, stack);
                Context::unpause(body);
            })
        })
    }

    fn run_schedules(&self, cx: &Rc<Context>) -> io::Result<()> {
        let (mut channel, mut worker) = (Channel::new()?, self.worker.borrow_mut());
        while let Some(semantics) = worker.may_continue().then(|| worker.job().begin()).flatten() {
            cx.begin(semantics, worker.job().reads_steps());
            loop {
                // SAFETY: a job's process is a fork, and starts no thread. Under a debugger nothing forks.
                #[expect(unsafe_code, reason = "the C library's fork would halve the rate")]
                match unsafe { channel.fork_alone() }? {
                    Forked::Parent(child) => match self.await_schedule(child, &mut worker, cx) {
                        Next::Schedule => break,
                        Next::Repeat => {}
                        Next::Stop => return Ok(()),
                    },
                    Forked::Child(sender) => {
                        drop(worker);
                        self.run_schedule(sender, cx);
                    }
                }
            }
        }
        Ok(())
    }

    fn await_schedule(&self, child: Child<'_>, worker: &mut Worker<Job>, cx: &Context) -> Next {
        let (config, JobResult { request, schedules, .. }) = (worker.config(), worker.in_hand());
        // Even a tiny time limit gets one schedule: a pass on none means nothing.
        let deadline = config.deadline.filter(|_| (request.number, *schedules) != (0, 0));
        let mut cpu_time = Duration::ZERO;
        let ending = child.wait(|child| {
            cpu_time = child.usage().cpu_time;
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            // Shrinking can do without a schedule. A search cannot: it might be the one that hangs.
            if is_late && config.wanted.is_some() {
                return Some(None);
            }
            watch(child, self.limits, is_late).map(Some)
        });
        let cause = match ending {
            Ending::Sent(bytes) => {
                // SAFETY: the child is a fork with this strategy, and `give_up` sends its end.
                #[expect(unsafe_code, reason = "the bytes are trusted")]
                let end = unsafe { message::take_schedule(bytes, worker.job()) };
                let Some(ScheduleEnd { mut seen, mut fault, history }) = end else {
                    return Next::Repeat;
                };
                seen.longest.cpu_time = cpu_time;
                if !self.limits.can_tell_stuck()
                    && fault.as_ref().is_some_and(Fault::ends_computing)
                {
                    fault = Some(Fault::bare(Cause::OutOfTime));
                }
                worker.in_hand().seen.absorb(seen);
                worker.begin_schedule();
                worker.accept(fault);
                cx.replace_history(history);
                return Next::Schedule;
            }
            Ending::Killed(cause) => cause,
            Ending::Died(status) => Some(cause_of_death(status)),
        };
        worker.in_hand().out_of_time = cause.is_none();
        worker.in_hand().fault = cause.map(Fault::bare);
        Next::Stop
    }

    fn run_schedule(&self, sender: Sender, cx: &Rc<Context>) -> ! {
        let _ = self.sender.set(sender);
        if let Some(steps) = self.traced_steps {
            cx.keep_stacks(Stacks::new(frames::capture, steps));
        }
        memory::begin_schedule(cx, self.watch, self.may_repeat);
        if let Err(error) = files::enter_view() {
            cx.fail_afterwards(cannot_fork(error));
            cx.abandon();
        }
        self.coroutines.run(|| Some(self.next(cx)));
        unreachable!("the process ends with its schedule")
    }

    /// Has the schedule take its next step.
    fn next(&self, cx: &Context) -> ThreadId {
        let (cpu_time, is_late) = self.sender.get().map(Sender::beat).unwrap_or_default();
        let action = self.judge.borrow_mut().look(self.limits, &cx.view(), cpu_time);
        match action.or(is_late.then_some(Action::FinishPlainly)) {
            Some(Action::FinishPlainly) => self.worker.borrow_mut().job().finish_plainly(),
            Some(Action::EndAsLivelock) => cx.end_as_livelock(),
            Some(Action::End(cause)) => cx.fail_afterwards(cause),
            None => {}
        }
        let next =
            cx.advance_until_ended(|execution| self.worker.borrow_mut().job().pick(execution));
        next.unwrap_or_else(|| cx.abandon())
    }
}

/// Looks at a schedule from outside. Returns its fault, if it has to be killed.
fn watch(child: &Child<'_>, limits: Limits, is_late: bool) -> Option<Cause> {
    let usage = child.usage();
    if is_late {
        child.hurry();
    }
    if let Some(call) = (usage.blocked >= LONGEST_BLOCKED).then(|| child.system_call()).flatten() {
        let name = system::name_of(call);
        let call = format!("{name}, in which the test waits for something outside the model");
        return Some(Cause::Unsupported { call, stack: None });
    }
    if limits.is_lost(usage) || (limits.is_stuck(usage) && child.is_searching()) {
        return Some(Cause::OutOfTime);
    }
    if limits.is_stuck(usage) {
        child.interrupt();
    }
    None
}

fn cause_of_death(status: ExitStatus) -> Cause {
    match status.signal() {
        Some(libc::SIGSYS) => {
            Cause::Unsupported { call: calls::UNREDIRECTED.to_owned(), stack: None }
        }
        _ => Cause::Vanished(status.to_string()),
    }
}

impl Executor for InForks {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        // An overflow inside the engine could not be reported.
        if is_full(self.coroutines.room_left()) {
            cx.crash(Crash::StackOverflow);
        }
        if streams::is_held_by_this_thread() {
            cx.need_output_steps();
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
        let size = stack_size.unwrap_or_else(|| self.worker.borrow().stack_size(None));
        let cx = Context::current_even_if_paused().expect("a model thread spawns");
        Context::pause(|| {
            if thread.index() == 1 {
                memory::begin_sharing();
            }
            system::inherit(cx.current_thread(), thread);
            self.add_thread(cx, thread, size.max(libc::PTHREAD_STACK_MIN), body)
        })
    }

    fn choose(&self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        self.worker.borrow_mut().job().choose(execution, choice)
    }

    fn spin_ended(&self, execution: &Execution, site: Site, end: SpinEnd) {
        self.worker.borrow_mut().job().spin_ended(execution, site, end);
    }

    fn give_up(&self, cx: &Context) {
        Context::pause(|| {
            let sender = self.sender.get().expect("a schedule runs in its own process");
            if private_frames::was_guess_wrong() {
                sender.send(message::put_repeat)
            }
            let mut worker = self.worker.borrow_mut();
            worker.end_strategy(cx);
            let fault = cx.take_fault();
            if let Some(fault) = &fault {
                if let Some(request) = process::request().filter(|_| self.is_shown) {
                    // A thread that was stopped where it stood may have been printing.
                    if !fault.ends_computing() && !streams::is_held() {
                        let _ = io::stdout().flush();
                    }
                    files::keep(request);
                }
                signals::breakpoint();
            }
            // Only a tree search rests on the body's being deterministic.
            let history = match worker.job().reads_steps() {
                true => cx.replace_history(DeterminismCheck::default()),
                false => DeterminismCheck::default(),
            };
            let end = ScheduleEnd { seen: cx.take_observations(), fault, history };
            sender.send(|output| message::put_schedule(worker.job(), &end, output))
        })
    }

    fn has_own_process(&self) -> bool {
        true
    }

    fn use_primitive(&self, address: usize) {
        memory::before_use_of_primitive(address);
    }

    /// libtest names a test's thread after the test.
    fn main_name(&self) -> Option<&'static str> {
        Some(process::request().map_or("main", |request| &request.test))
    }
}
