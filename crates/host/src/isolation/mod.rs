//! Schedules that each start from the same state of the process.
//!
//! There are two ways, which give the same decisions and verdicts:
//!
//! - Restoring: a runner runs one schedule after another, and puts its memory back after each.
//! - Forking: a worker forks a process for the job, and that one forks for each schedule. A schedule's
//!   process exits as soon as the schedule ends, and sends back the strategy as bytes.
//!
//! Forks run a search's first schedule, each one that fails or is slow in a runner, and all of a test that does
//! something which cannot be restored. Either way nothing is unwound, and workers share no address space.

mod hang;
mod job;
mod message;
mod restoring;
mod runner;
mod schedule;
mod task;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use selvedge_confinement::files;
use selvedge_engine::exec::{Cause, Cut, Fault};
use selvedge_engine::executor::{Body, Expected, Isolation, Job, JobResult, Worker};

use crate::process::child::{succeeds, Channel, Child, Ending, Forked};
use hang::Limits;
use restoring::Reached;
pub(crate) use restoring::{end_runners, prepare_for_another_test};

pub(crate) struct Processes;

impl Isolation for Processes {
    fn serve(&self, mut worker: Worker<Job>) {
        files::leave_view();
        let mut channel = Channel::new();
        while worker.has_work() {
            while worker.may_continue() {
                let reached = restoring::run(&mut worker);
                if !worker.may_continue() {
                    break;
                }
                let is_owed = worker.owes_schedule();
                let JobResult { request, schedules, .. } = worker.in_hand();
                let (allowance, before) = (request.allowance, *schedules);
                match reached {
                    // Its time may have run out before it had any schedule.
                    Reached::End if !is_owed && (request.number, before) != (0, 0) => break,
                    Reached::Fault => request.allowance = before + 1,
                    Reached::End | Reached::Obstacle => {}
                }
                let channel = channel.as_mut().map_err(|error| error.kind().into());
                match channel.and_then(Channel::fork) {
                    Ok(Forked::Child(sender)) => job::run(worker, sender),
                    Ok(Forked::Parent(child)) => await_job(child, &mut worker),
                    Err(error) => worker.in_hand().fault = Some(Fault::bare(cannot_fork(error))),
                }
                worker.in_hand().request.allowance = allowance;
                if reached != Reached::Fault || worker.in_hand().schedules == before {
                    break;
                }
                // The two runs differed in something that is not controlled, such as an address from `malloc`.
                if worker.in_hand().fault.is_none() && worker.config().wanted.is_none() {
                    worker.in_hand().seen.cuts.note(Cut::Divergence, None);
                }
            }
            let seen = std::mem::take(&mut worker.in_hand().seen);
            worker.deliver(seen);
        }
        worker.leave();
    }

    fn is_forked(&self) -> bool {
        true
    }

    /// A schedule may be slow, so the work is shared out soon.
    fn schedules_per_job(&self) -> u64 {
        400
    }

    fn most_steps(&self, expected: Expected, stall_limit: Duration) -> u32 {
        Limits::new(expected, stall_limit).steps()
    }

    fn passes_outside_model(&self, body: &Body, limit: Duration) -> bool {
        succeeds(|| body(), limit)
    }
}

fn await_job(child: Child<'_>, worker: &mut Worker<Job>) {
    let config = worker.config();
    // A job that is past the time limit is about to end, and may have a fault to tell of.
    let is_unwanted = |_: &Child<'_>| {
        let is_late = config.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        (config.cancelled.load(Relaxed) && !is_late).then_some(())
    };
    match child.wait(is_unwanted) {
        // SAFETY: the child is a fork with this request in hand, and `job::run` sends its result.
        #[expect(unsafe_code, reason = "the bytes are trusted")]
        Ending::Sent(bytes) => unsafe { message::take_job(bytes, worker.in_hand()) },
        Ending::Killed(()) => {}
        Ending::Died(status) => {
            let cause = Cause::Engine(format!("a worker's process ended ({status})"));
            worker.in_hand().fault = Some(Fault::bare(cause));
        }
    }
}

fn cannot_fork(error: io::Error) -> Cause {
    Cause::Engine(format!("cannot start a process for a schedule: {error}"))
}
