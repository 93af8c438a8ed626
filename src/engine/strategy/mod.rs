//! Which schedules to run. A [`Search`] splits its work into jobs. A job is a [`Strategy`], and
//! makes every decision of its schedules.

mod around;
mod bounds;
mod conflicts;
mod estimate;
mod frontier;
mod holds;
mod injector;
mod landmarks;
mod length;
mod node;
mod novelty;
mod order;
mod preemptions;
mod priorities;
mod races;
mod replay;
mod sample;
mod tree;
mod walks;

pub use around::Around;
pub use bounds::RisingBound;
pub use estimate::Estimator;
pub use frontier::Frontier;
pub use injector::Injector;
pub use landmarks::{ByLandmarks, Landmark, Survey};
pub use replay::{LenientReplay, Once, Replay};
pub use sample::{Sampler, Sampling};
pub use tree::Pruning;

use crate::engine::exec::{Cause, Choice, Divergence, Execution, Observations, Semantics, SpinEnd};
use crate::site::Site;

pub trait Search {
    type Job;

    /// A job, and how many of the `available` schedules it may run. `None` if
    /// there is nothing to do until an earlier job comes back.
    fn next_job(&mut self, available: u64) -> Option<(Self::Job, u64)>;
    /// Takes back a job, in the order they were issued.
    fn absorb(&mut self, job: Self::Job, seen: &Observations);
}

pub trait Strategy {
    /// The semantics of the next schedule, if there is one.
    fn begin(&mut self) -> Option<Semantics>;

    /// Whether it needs the steps of the execution's trace, which take memory.
    fn reads_steps(&self) -> bool {
        false
    }

    /// An index into the execution's options.
    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence>;

    fn choose(&mut self, execution: &Execution, choice: Choice) -> Result<usize, Divergence>;

    /// Says how the turns ended for which [`Choice::Turns`] got 0.
    fn spin_ended(&mut self, _: &Execution, _: Site, _: SpinEnd) {}

    /// Whether the schedule is to get its fault here. A place is a number for a call stack and a mishap.
    fn injects(&mut self, _place: u64) -> bool {
        false
    }

    /// Asks it to take the first option for the rest of this schedule. Only a sample is free to.
    fn finish_plainly(&mut self) {}

    /// The schedule is over. An error is its fault, if it has no other.
    fn end(&mut self, _: &Execution) -> Result<(), Cause> {
        Ok(())
    }
}
