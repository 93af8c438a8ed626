//! Where schedules run: in this process, or each in one of its own.

use std::any::Any;
use std::time::Duration;

use super::plan::{Body, Expected};
use super::worker::Worker;
use crate::engine::strategy::Strategy;
use crate::engine::wire::{wire, Reader, Wire, Writer};

pub trait Isolation: Sync {
    /// Runs a worker's requests on the calling thread, until there are no more.
    fn serve(&self, worker: Worker<Job>);

    /// Whether each schedule is a fork. One that is repeated can then keep its stacks and its output.
    fn is_forked(&self) -> bool {
        false
    }

    /// The most schedules of one job.
    fn schedules_per_job(&self) -> u64 {
        u64::MAX
    }

    /// The step at which a schedule that has no limit of its own is a livelock.
    fn most_steps(&self, _expected: Expected, _stall_limit: Duration) -> u32 {
        u32::MAX
    }

    /// Whether `body` is seen to pass on real threads, within `limit`.
    fn passes_outside_model(&self, _body: &Body, _limit: Duration) -> bool {
        false
    }
}

pub type Job = Box<dyn Portable>;

wire!(plain JobReader, Expected, std::time::Instant);

/// A strategy that a fork can send back, as it stands after a schedule.
pub trait Portable: Strategy + Send + Any {
    fn put(&self, output: &mut Writer<'_>);

    /// Becomes what a fork's copy of it had become.
    ///
    /// # Safety
    /// As for [`Wire::take`].
    #[expect(unsafe_code, reason = "the bytes are trusted")]
    unsafe fn take_over(&mut self, input: &mut Reader<'_>);

    /// What reads one of its type, in a process that has none.
    fn reader(&self) -> JobReader;
}

/// It has the contract of [`Wire::take`].
pub type JobReader = unsafe fn(&mut Reader<'_>) -> Job;

impl<S: Strategy + Wire + Send + 'static> Portable for S {
    fn put(&self, output: &mut Writer<'_>) {
        Wire::put(self, output);
    }

    #[expect(unsafe_code, reason = "the bytes are trusted")]
    unsafe fn take_over(&mut self, input: &mut Reader<'_>) {
        // SAFETY: the caller makes the same promise.
        *self = unsafe { Self::take(input) };
    }

    #[expect(unsafe_code, reason = "the bytes are trusted")]
    fn reader(&self) -> JobReader {
        // SAFETY: the reader's caller makes the same promise.
        |input| Box::new(unsafe { Self::take(input) })
    }
}
