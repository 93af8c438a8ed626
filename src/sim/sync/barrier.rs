//! A barrier.

use crate::backend::Op;
use crate::sim::origin::Origin;
use crate::world::{Access, Gate};

/// [`std::sync::Barrier`]. The last thread to arrive is the leader.
#[derive(Debug)]
pub struct Barrier {
    origin: Origin,
    threads: usize,
    real: std::sync::Barrier,
}

/// Tells one thread of each round that it leads.
#[derive(Debug)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// True for exactly one thread of each round.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

impl Barrier {
    /// A barrier that opens each time `threads` threads wait at it.
    #[track_caller]
    pub const fn new(threads: usize) -> Self {
        Self { origin: Origin::new("barrier"), threads, real: std::sync::Barrier::new(threads) }
    }

    /// Waits for the rest of this round's threads.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        let Some((model, barrier)) = self.origin.find() else {
            return BarrierWaitResult(self.real.wait().is_leader());
        };
        model.pass(Gate::on(Op::here("arrives at"), Access::write(barrier)));
        let mut world = model.world();
        if world.object(barrier).members.len() + 1 >= self.threads {
            while let Some(waiter) = world.object(barrier).members.pop() {
                world.wake(waiter);
            }
            return BarrierWaitResult(true);
        }
        let (me, wake) = (world.current, world.prepare_wait());
        world.object(barrier).members.push(me);
        drop(world);
        model.pass(Gate::signal(Op::here("waits on"), wake).about(Some(barrier)));
        BarrierWaitResult(false)
    }
}
