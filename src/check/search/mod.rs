//! Which schedules to run. A [`Search`] splits its work into jobs; a job that
//! runs on shuttle is a [`Strategy`], and makes every decision of its schedules.

mod frontier;
#[cfg(feature = "loom")]
pub(super) mod loom;
mod races;
mod replay;
mod sample;
mod tree;

pub(super) use frontier::Frontier;
pub(super) use replay::{Guide, Once, Replay};
pub(super) use sample::{Sampler, Sampling};
pub(super) use tree::Pruning;

use crate::world::{Observations, Rules, World};

pub(super) trait Search {
    type Job;

    /// A job, and how many of the `available` schedules it may run. `None` if
    /// there is nothing to do until an earlier job comes back.
    fn next_job(&mut self, available: u64) -> Option<(Self::Job, u64)>;
    /// Takes back a job, in the order they were issued.
    fn absorb(&mut self, job: Self::Job, seen: &Observations);
}

pub(crate) trait Strategy {
    /// The rules of the next schedule, if there is one.
    fn begin(&mut self) -> Option<Rules>;
    /// An index into `world.options`. `None` only after failing the world.
    fn pick(&mut self, world: &mut World) -> Option<usize>;
    /// One of `0..values`.
    fn choose(&mut self, world: &mut World, values: usize) -> usize;
    /// Every thread of the schedule has finished.
    fn end(&mut self, world: &mut World);
}
