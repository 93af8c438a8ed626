//! Schedules on shuttle's runtime, each in a process of its own.
//!
//! A worker forks a process for each job, and that one forks for each schedule, so
//! workers share no address space and fork side by side. A schedule's process exits
//! as soon as the schedule ends: nothing is unwound. It hands back the strategy.

use std::cell::{OnceCell, RefCell};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::coroutines::{self, Coroutines, DRIVER};
use super::hang::{Action, Judge, Limits};
use super::worker::{JobResult, WorkerState};
use crate::check::search::Strategy;
use crate::process::child::{Channel, Child, Ending, Forked, Sender};
use crate::process::stack::Stack;
use crate::process::{self, frames, heap, hook, signals};
use crate::rt::{
    Cause, Choice, Context, Crash, DeterminismCheck, Divergence, Execution, Executor, Fault,
    Observations, SpinEnd, Stacks, ThreadId,
};
use crate::site::Site;
use crate::{confinement, files};

/// Made before the fork, so that most schedules need make none.
const READY_COROUTINES: usize = 2;
/// A model thread has a stack of its own besides. Small ones share a page table, which each fork copies.
const SHUTTLE_STACK: usize = 128 << 10;
/// A job of this many is of short schedules, and soon over.
const MANY_SCHEDULES: u64 = 20;
/// A schedule that sleeps in the kernel for this long waits for something outside the model.
const LONGEST_BLOCKED: Duration = Duration::from_millis(500);

/// What a schedule's process sends back.
#[derive(Clone)]
struct ScheduleEnd<J> {
    strategy: J,
    seen: Observations,
    fault: Option<Fault>,
    history: DeterminismCheck,
}

struct InProcesses<J> {
    worker: RefCell<WorkerState<J>>,
    coroutines: Coroutines,
    /// By task.
    stacks: RefCell<Vec<Stack>>,
    /// Set in a schedule's process.
    sender: OnceCell<Sender<ScheduleEnd<J>>>,
    limits: Limits,
    judge: RefCell<Judge>,
}

fn cannot_fork(error: io::Error) -> Cause {
    Cause::Engine(format!("cannot start a process for a schedule: {error}"))
}

/// Runs a worker's requests, until there are no more.
pub(crate) fn serve<J: Strategy + 'static>(mut worker: WorkerState<J>) {
    files::leave_view();
    let config = worker.config();
    // A job that is past the time limit is about to end, and may have a fault to tell of.
    let is_unwanted = |_: &Child<'_, _>| {
        let is_late = config.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        (config.cancelled.load(Relaxed) && !is_late).then_some(())
    };
    // SAFETY: by Owned, in `rt::fault` and on `Strategy`.
    #[expect(unsafe_code, reason = "a result is copied out of another process")]
    let channel = unsafe { Channel::<JobResult<J>>::new() };
    while worker.has_work() {
        if worker.may_continue() {
            let forked =
                channel.as_ref().map_err(|error| error.kind().into()).and_then(Channel::fork);
            match forked {
                Ok(Forked::Child(sender)) => run_job(worker, sender),
                Ok(Forked::Parent(child)) => match child.wait(is_unwanted) {
                    Ending::Sent(result) => *worker.in_hand() = result,
                    Ending::Killed(()) => {}
                    Ending::Died(status) => {
                        let cause = Cause::Engine(format!("a worker's process ended ({status})"));
                        worker.in_hand().fault = Some(Fault::bare(cause));
                    }
                },
                Err(error) => worker.in_hand().fault = Some(Fault::bare(cannot_fork(error))),
            }
        }
        let seen = std::mem::take(&mut worker.in_hand().seen);
        worker.deliver(seen);
    }
    worker.leave();
}

/// The process of one job.
fn run_job<J: Strategy + 'static>(worker: WorkerState<J>, sender: Sender<JobResult<J>>) -> ! {
    let stack_size = worker.stack_size(None);
    let executor = Rc::new(InProcesses {
        limits: worker.config().limits,
        judge: RefCell::default(),
        worker: RefCell::new(worker),
        coroutines: Coroutines::default(),
        stacks: RefCell::default(),
        sender: OnceCell::new(),
    });
    let cx = executor.worker.borrow().context(executor.clone());
    let _ = coroutines::run(SHUTTLE_STACK, move |task| {
        if task != DRIVER {
            let run = |body| executor.run_on_stack(task, body);
            return executor.coroutines.run_threads(task, run, || executor.switch_from(&cx, task));
        }
        let result = executor.prepare(stack_size).and_then(|()| executor.run_schedules(&cx));
        let mut worker = executor.worker.borrow_mut();
        if let Err(error) = result {
            worker.in_hand().fault = Some(Fault::bare(cannot_fork(error)));
        }
        sender.send(worker.in_hand());
    });
    process::exit(101)
}

impl<J: Strategy> InProcesses<J> {
    fn prepare(&self, stack_size: usize) -> io::Result<()> {
        if self.worker.borrow().config().shown_steps.is_none() && !process::is_debugging() {
            process::discard_output()?;
        }
        if self.worker.borrow_mut().in_hand().request.allowance >= MANY_SCHEDULES {
            process::stay_on_this_cpu();
        }
        signals::catch(self.limits.steps_before_stuck())?;
        hook::install();
        // Its first use registers a destructor, which is slow.
        Context::set_current(None);
        self.coroutines.begin_execution();
        self.coroutines.begin_schedule();
        self.stacks.borrow_mut().push(Stack::new(stack_size)?);
        (0..READY_COROUTINES).try_for_each(|_| self.add_coroutine(stack_size).map(drop))
    }

    fn add_coroutine(&self, stack_size: usize) -> io::Result<usize> {
        let (stack, task) =
            (Stack::new(stack_size)?, self.coroutines.add(stack_size, SHUTTLE_STACK)?);
        self.stacks.borrow_mut().push(stack);
        Ok(task)
    }

    fn run_schedules(&self, cx: &Rc<Context>) -> io::Result<()> {
        // SAFETY: by Owned, in `rt::fault` and on `Strategy`.
        #[expect(unsafe_code, reason = "a result is copied out of another process")]
        let channel = unsafe { Channel::<ScheduleEnd<J>>::new() }?;
        let mut worker = self.worker.borrow_mut();
        let (config, body) = (worker.config(), worker.body());
        while let Some(semantics) = worker.may_continue().then(|| worker.job().begin()).flatten() {
            let JobResult { request, schedules, .. } = worker.in_hand();
            // Even a tiny time limit gets one schedule: a pass on none means nothing.
            let deadline = config.deadline.filter(|_| (request.number, *schedules) != (0, 0));
            cx.begin(semantics, worker.job().reads_steps());
            // SAFETY: a job's process is a fork, and starts no thread. Under a debugger nothing forks.
            #[expect(unsafe_code, reason = "the C library's fork would halve the rate")]
            let child = match unsafe { channel.fork_alone() }? {
                Forked::Parent(child) => child,
                Forked::Child(sender) => {
                    drop(worker);
                    let _ = self.sender.set(sender);
                    if let Some(steps) = config.shown_steps {
                        cx.keep_stacks(Stacks::new(frames::capture, steps));
                    }
                    if let Err(error) = files::enter_view() {
                        cx.fail_afterwards(cannot_fork(error));
                        cx.abandon();
                    }
                    heap::adopt();
                    Context::set_current(Some(cx.clone()));
                    self.run_on_stack(DRIVER, || cx.run_main(&*body));
                    self.switch_from(cx, DRIVER);
                    unreachable!("main has finished, so it is never resumed");
                }
            };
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
                Ending::Sent(ScheduleEnd { strategy, mut seen, mut fault, history }) => {
                    seen.longest.cpu_time = cpu_time;
                    if !self.limits.can_tell_stuck()
                        && fault.as_ref().is_some_and(Fault::ends_computing)
                    {
                        fault = Some(Fault::bare(Cause::OutOfTime));
                    }
                    *worker.job() = strategy;
                    worker.in_hand().seen.absorb(seen);
                    worker.begin_schedule();
                    worker.accept(fault);
                    cx.replace_history(history);
                    continue;
                }
                Ending::Killed(None) => {
                    worker.in_hand().out_of_time = true;
                    break;
                }
                Ending::Killed(Some(cause)) => cause,
                Ending::Died(status) => cause_of_death(status),
            };
            // The strategy never heard how the schedule went, so the job cannot go on.
            worker.in_hand().fault = Some(Fault::bare(cause));
        }
        Ok(())
    }

    fn run_on_stack(&self, task: usize, body: impl FnOnce()) {
        let stack = self.stacks.borrow()[task];
        stack.run(|| Context::unpause(body));
    }

    /// Has the schedule take its next step, and suspends `task` unless that step is its own.
    fn switch_from(&self, cx: &Context, task: usize) {
        let (cpu_time, is_late) = self.sender.get().map(Sender::beat).unwrap_or_default();
        let action = self.judge.borrow_mut().look(self.limits, &cx.view(), cpu_time);
        match action.or(is_late.then_some(Action::FinishPlainly)) {
            Some(Action::FinishPlainly) => self.worker.borrow_mut().job().finish_plainly(),
            Some(Action::EndAsLivelock) => cx.end_as_livelock(),
            Some(Action::End(cause)) => cx.fail_afterwards(cause),
            None => {}
        }
        match cx.advance_until_ended(|execution| self.worker.borrow_mut().job().pick(execution)) {
            Some(thread) => self.coroutines.switch(task, self.coroutines.task_of(thread)),
            None => cx.abandon(),
        }
    }
}

/// Looks at a schedule from outside. Returns its fault, if it has to be killed.
fn watch<T: Clone>(child: &Child<'_, T>, limits: Limits, is_late: bool) -> Option<Cause> {
    let usage = child.usage();
    if is_late {
        child.hurry();
    }
    if let Some(call) = (usage.blocked >= LONGEST_BLOCKED).then(|| child.system_call()).flatten() {
        let name = confinement::name_of(call);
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
            Cause::Unsupported { call: confinement::UNREDIRECTED.to_owned(), stack: None }
        }
        _ => Cause::Vanished(status.to_string()),
    }
}

impl<J: Strategy> Executor for InProcesses<J> {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        let task = self.coroutines.task_of(me);
        // An overflow inside the runtime could not be reported.
        if self.stacks.borrow()[task].is_full() {
            cx.crash(Crash::StackOverflow);
        }
        confinement::keeping_errno(|| Context::pause(|| self.switch_from(cx, task)));
    }

    fn spawn(
        &self,
        _: &Context,
        _: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()> {
        let stack_size = self.worker.borrow().stack_size(stack_size);
        Context::pause(|| {
            let free = self.coroutines.find_free(stack_size);
            self.coroutines.assign(free.map_or_else(|| self.add_coroutine(stack_size), Ok)?, body);
            Ok(())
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
            let mut worker = self.worker.borrow_mut();
            let result = worker.job().end(&cx.view());
            result.unwrap_or_else(|cause| cx.fail_afterwards(cause));
            let fault = cx.take_fault();
            if let Some(fault) = fault.as_ref().filter(|_| worker.config().shown_steps.is_some()) {
                // A thread that was stopped where it stood may have been printing.
                if !fault.ends_computing() {
                    let _ = io::stdout().flush();
                }
                process::keep_files();
            }
            fault.iter().for_each(|_| signals::breakpoint());
            // Only a tree search rests on the body's being deterministic.
            let history = Some(cx.replace_history(DeterminismCheck::default()))
                .filter(|_| worker.job().reads_steps());
            let (history, seen) = (history.unwrap_or_default(), cx.take_observations());
            let sender = self.sender.get().expect("a schedule runs in its own process");
            // SAFETY: each part is a clone, and Owned.
            #[expect(unsafe_code, reason = "cloning the strategy twice would be slow")]
            unsafe {
                sender.send_with(|| ScheduleEnd {
                    strategy: worker.job().clone(),
                    seen: seen.clone(),
                    fault: fault.clone(),
                    history: history.clone(),
                })
            }
        })
    }
}
