//! The process of one job, and its fork for each schedule.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use selvedge_confinement::calls;
use selvedge_engine::exec::{Cause, Context, Fault};
use selvedge_engine::executor::{Job, JobResult, Worker};

use super::cannot_fork;
use super::hang::Limits;
use super::message::{self, ScheduleEnd};
use super::schedule::{Keeping, Schedule, Supervisor};
use crate::process;
use crate::process::child::{Channel, Child, Ending, Forked, Sender};
use crate::process::standard::Flags;
use crate::system;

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

pub(super) fn run(mut worker: Worker<Job>, sender: Sender) -> ! {
    // A panic must not unwind into this process's copy of the worker's loop.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        if let Err(error) = run_schedules(&mut worker) {
            worker.in_hand().fault = Some(Fault::bare(cannot_fork(error)));
        }
        sender.send(|output| message::put_job(worker.in_hand(), output));
    }));
    calls::exit(101)
}

fn run_schedules(worker: &mut Worker<Job>) -> io::Result<()> {
    if worker.in_hand().request.allowance >= MANY_SCHEDULES {
        process::stay_on_this_cpu();
    }
    let config = worker.config();
    let (limits, keeping) = (
        Limits::new(config.expected, config.stall_limit),
        Keeping { is_shown: config.is_shown, watch: config.watch },
    );
    let (schedule, cx) =
        Schedule::prepare(worker.body(), worker.stack_size(None), limits, keeping)?;
    let (mut channel, flags) = (Channel::new()?, Flags::read());
    while let Some(semantics) = worker.may_continue().then(|| worker.job().begin()).flatten() {
        cx.begin(semantics, worker.job().reads_steps());
        loop {
            // SAFETY: a job's process is a fork, and starts no thread. Under a debugger nothing forks.
            #[expect(unsafe_code, reason = "the C library's fork would halve the rate")]
            match unsafe { channel.fork_alone() }? {
                Forked::Parent(child) => {
                    let next = await_schedule(child, worker, &cx, limits);
                    flags.put_back();
                    match next {
                        Next::Schedule => break,
                        Next::Repeat => {}
                        Next::Stop => return Ok(()),
                    }
                }
                Forked::Child(sender) => schedule.run(&cx, worker.take_job(), Rc::new(sender)),
            }
        }
    }
    Ok(())
}

impl Supervisor for Sender {
    #[inline]
    fn beat(&self) -> (Duration, bool) {
        Sender::beat(self)
    }

    fn finish(&self, strategy: &Job, end: Option<ScheduleEnd>) -> ! {
        self.send(|output| message::put_schedule(strategy, end.as_ref(), output))
    }
}

fn await_schedule(
    child: Child<'_>,
    worker: &mut Worker<Job>,
    cx: &Context,
    limits: Limits,
) -> Next {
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
        watch(child, limits, is_late).map(Some)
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
            if !limits.can_tell_stuck() && fault.as_ref().is_some_and(Fault::ends_computing) {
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

/// Looks at a schedule from outside. Returns its fault, if it has to be killed.
fn watch(child: &Child<'_>, limits: Limits, is_late: bool) -> Option<Cause> {
    let usage = child.usage();
    if is_late {
        child.hurry();
    }
    if let Some(call) = (usage.blocked >= LONGEST_BLOCKED).then(|| child.system_call()).flatten() {
        let name = system::name_of(call);
        let call = format!("{name}, in which the test waits for something outside the checker");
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
