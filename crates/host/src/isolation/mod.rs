//! Schedules each in a process of its own.
//!
//! A worker forks a process for each job, and that one forks for each schedule, so workers share no
//! address space and fork side by side. A schedule's process exits as soon as the schedule ends:
//! nothing is unwound. It sends back the strategy, as bytes.

mod hang;
mod job;
mod message;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use selvedge_confinement::files;
use selvedge_engine::exec::{Cause, Fault};
use selvedge_engine::executor::{Body, Expected, Isolation, Job, Worker};

use crate::process::child::{succeeds, Channel, Child, Ending, Forked};
use hang::Limits;

pub(crate) struct Forks;

impl Isolation for Forks {
    fn serve(&self, mut worker: Worker<Job>) {
        files::leave_view();
        let mut channel = Channel::new();
        while worker.has_work() {
            if worker.may_continue() {
                let channel = channel.as_mut().map_err(|error| error.kind().into());
                match channel.and_then(Channel::fork) {
                    Ok(Forked::Child(sender)) => job::run(worker, sender),
                    Ok(Forked::Parent(child)) => await_job(child, &mut worker),
                    Err(error) => worker.in_hand().fault = Some(Fault::bare(cannot_fork(error))),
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

    /// A forked schedule is slow, so the work is shared out soon.
    fn schedules_per_job(&self) -> u64 {
        100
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
