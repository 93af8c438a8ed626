//! A barrier.

use crate::engine::exec::context::Context;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Op, OpKind, PendingOp};
use crate::site::Site;

#[derive(Default)]
pub(crate) struct Barrier {
    waiters: Vec<ThreadId>,
    rounds: u64,
}

impl Primitive for Barrier {
    const KIND: ObjectKind = ObjectKind::Barrier;
}

impl Machine for Barrier {}

impl Context {
    /// Returns whether the current thread was the last of `threads` to arrive.
    pub(crate) fn barrier_wait(&self, barrier: Ref<Barrier>, threads: usize, site: Site) -> bool {
        self.step(PendingOp::on(Op::at(OpKind::Arrive, site), Access::write(barrier)));
        let mut execution = self.execution();
        let (me, round) = (execution.current(), execution.objects().get(barrier).rounds);
        execution.observe(round);
        execution.release(barrier, Part::Round(round));
        let released = execution.update(barrier, |barrier| {
            if barrier.waiters.len() + 1 < threads {
                barrier.waiters.push(me);
                return None;
            }
            barrier.rounds += 1;
            Some(std::mem::take(&mut barrier.waiters))
        });
        let Some(released) = released else {
            let wake = execution.prepare_wait();
            drop(execution);
            self.step(PendingOp::signal(Op::at(OpKind::Wait, site), wake).about(barrier));
            self.execution().acquire(barrier, Part::Round(round));
            return false;
        };
        execution.acquire(barrier, Part::Round(round));
        released.into_iter().for_each(|waiter| execution.wake(waiter));
        drop(execution);
        self.hidden_switch(site);
        true
    }
}
