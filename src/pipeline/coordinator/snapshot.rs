//! A running pipeline as it stood at one moment.

use std::fmt;

use super::Coordinator;
use crate::pipeline::backend::{Backend, Lock, Slot};
use crate::pipeline::queue::QueueSnapshot;
use crate::site::{Op, Verb};

/// Each queue's fill and who is waiting on it. Print it to see why a pipeline
/// has stalled: a running worker that waits on no queue is busy in its own code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Whether a stop was requested, or something failed.
    pub stopping: bool,
    /// The names of the workers that have not finished.
    pub running: Vec<String>,
    /// The queues still in use, in order of creation.
    pub queues: Vec<QueueSnapshot>,
}

impl<B: Backend> Coordinator<B> {
    /// Looks at each queue in turn. It never waits for the pipeline, so a
    /// watchdog thread can call it on a clone of the coordinator.
    ///
    /// ```
    /// use selvedge::{Coordinator, QueueConfig};
    ///
    /// Coordinator::run(|c| {
    ///     let (tx, _rx) = c.queue(QueueConfig::fifo("rows", 4))?;
    ///     tx.enqueue("row")?;
    ///     assert_eq!(c.snapshot().queues[0].size, 1);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), selvedge::RunError>(())
    /// ```
    #[track_caller]
    pub fn snapshot(&self) -> Snapshot {
        let op = Op::here(Verb::Inspect);
        let state = self.state.lock(op);
        let running = state.workers.iter().filter(|worker| !worker.done.was_filled(op));
        let queues = state.queues.iter().map(|queue| queue.snapshot(op.site));
        Snapshot {
            stopping: state.stop.is_some(),
            running: running.map(|worker| worker.name.to_string()).collect(),
            queues: queues.filter(QueueSnapshot::is_in_use).collect(),
        }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.stopping { "stopping" } else { "running" };
        write!(f, "{state}, with workers {:?}", self.running)?;
        self.queues.iter().try_for_each(|queue| write!(f, "\n{queue}"))
    }
}
