//! Which steps come before a thread's next one in every equivalent schedule.
//!
//! If the store that ran last is not among them, a search that reverses races also runs
//! the thread before that store. There it finds the older values fresh, so here it need
//! not be offered them. A program that cannot tell weak memory then costs no more schedules.
//! Any other search is offered them, each at the cost of a preemption.
//!
//! This order must include that of the search, in which two steps conflict if one writes
//! an object that the other uses. More would only offer more.

use super::view::Moment;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::op::Access;
use crate::engine::exec::vector_clock::VectorClock;

#[derive(Clone, Default)]
struct Uses {
    writes: VectorClock,
    all: VectorClock,
}

/// It is cleared when the schedule idles, which puts every earlier store out of question.
#[derive(Default)]
pub(in crate::engine::exec) struct Causes {
    threads: Vec<VectorClock>,
    objects: Vec<Uses>,
    present: Moment,
    before_step: VectorClock,
}

impl Causes {
    pub(super) fn clear(&mut self) {
        self.threads.clear();
        self.objects.clear();
    }

    pub fn step(&mut self, thread: ThreadId, accesses: &[Access]) {
        self.present.thread = thread;
        self.present.time = self.own().get(thread) + 1;
        let time = self.present.time;
        self.own().set(thread, time);
        let signals = accesses.iter().filter(|access| access.awaits_signal());
        signals.for_each(|&access| self.follow(access));
        self.before_step.assign(Some(&self.threads[thread.index()]));
        accesses.iter().for_each(|&access| self.follow(access));
        accesses.iter().for_each(|&access| self.precede(access));
    }

    /// Adds an access that the present step did not declare.
    pub fn add(&mut self, access: Access) {
        self.follow(access);
        self.precede(access);
    }

    pub(super) fn before_step(&self) -> &VectorClock {
        &self.before_step
    }

    pub(super) fn present_step(&self) -> Moment {
        self.present
    }

    fn own(&mut self) -> &mut VectorClock {
        grown(&mut self.threads, self.present.thread.index())
    }

    fn follow(&mut self, access: Access) {
        let uses = grown(&mut self.objects, access.object.index());
        let own = grown(&mut self.threads, self.present.thread.index());
        own.join(if access.writes { &uses.all } else { &uses.writes });
    }

    fn precede(&mut self, access: Access) {
        let (uses, own) =
            (&mut self.objects[access.object.index()], &self.threads[self.present.thread.index()]);
        uses.all.join(own);
        if access.writes {
            uses.writes.join(own);
        }
    }
}

fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
