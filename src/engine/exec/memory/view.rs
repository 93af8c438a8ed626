//! What happens before a thread's next operation.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Release, SeqCst};

use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::vector_clock::VectorClock;

/// One of a thread's events, counted from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::engine::exec) struct Moment {
    /// The thread's place in the clocks: see [`super::places`].
    pub thread: ThreadId,
    pub time: u32,
}

impl Moment {
    #[inline]
    pub fn is_within(self, clock: &VectorClock) -> bool {
        self.time <= clock.get(self.thread)
    }
}

pub(super) fn releases(order: Ordering) -> bool {
    matches!(order, Release | AcqRel | SeqCst)
}

pub(super) fn acquires(order: Ordering) -> bool {
    matches!(order, Acquire | AcqRel | SeqCst)
}

#[derive(Default)]
pub(super) struct View {
    place: ThreadId,
    clock: VectorClock,
    /// The clock at the latest release fence.
    fenced: VectorClock,
    /// What its relaxed reads leave to the next acquire fence.
    unacquired: VectorClock,
    /// Each earlier value of `fenced`, where volatile reads may need them.
    earlier_fenced: Vec<VectorClock>,
    /// The round in which a loop of this thread's last found that an atomic had changed while it waited.
    polled_in: Option<u32>,
    /// The time at which its closure had gone, unless it may have used plain memory since.
    returned: Option<u32>,
    latest_spawn: u32,
    latest_seq_cst_update: Option<u32>,
}

impl View {
    #[inline]
    pub fn clock(&self) -> &VectorClock {
        &self.clock
    }

    /// Begins an event of the view's own thread.
    #[inline]
    pub fn tick(&mut self) -> Moment {
        let thread = self.place;
        let time = self.clock.get(thread) + 1;
        self.clock.set(thread, time);
        Moment { thread, time }
    }

    /// Its thread's latest event.
    #[inline]
    pub fn now(&self) -> Moment {
        Moment { thread: self.place, time: self.clock.get(self.place) }
    }

    /// The view of a child whose events follow `start`, and whether the latest event was a spawn too.
    pub fn spawn(&mut self, start: Moment) -> (Self, bool) {
        let time = self.tick().time;
        let follows_spawn = std::mem::replace(&mut self.latest_spawn, time) + 1 == time;
        let mut child = Self { place: start.thread, ..self.for_trial() };
        if start.time > 0 {
            child.clock.set(start.thread, start.time);
        }
        (child, follows_spawn)
    }

    /// Enough of it to try an operation on.
    pub fn for_trial(&self) -> Self {
        Self { place: self.place, clock: self.clock.clone(), ..Self::default() }
    }

    pub fn note_return(&mut self) {
        self.returned = Some(self.now().time);
    }

    pub fn note_plain_access(&mut self) {
        self.returned = None;
    }

    /// Of a finished thread: its end, or its return if nothing but its end has followed that. A scope waits
    /// only for the return.
    pub fn latest_use(&self) -> u32 {
        let end = self.now().time;
        self.returned.filter(|returned| returned + 1 == end).unwrap_or(end)
    }

    pub fn note_poll(&mut self, round: u32) {
        self.polled_in = Some(round);
    }

    pub fn has_polled_in(&self, round: u32) -> bool {
        self.polled_in == Some(round)
    }

    /// Precedes a fence.
    pub fn keep_fenced(&mut self) {
        self.earlier_fenced.push(self.fenced.clone());
    }

    /// What a relaxed store would have released at this moment of the view's own thread.
    pub fn fenced_before(&self, moment: Moment) -> Option<&VectorClock> {
        let is_before = |fenced: &VectorClock| !moment.is_within(fenced);
        let earlier = &self.earlier_fenced[..self.earlier_fenced.partition_point(is_before)];
        Some(&self.fenced).filter(|fenced| is_before(fenced)).or(earlier.last())
    }

    pub fn note_seq_cst_update(&mut self, moment: Moment) {
        self.latest_seq_cst_update = Some(moment.time);
    }

    pub fn follows_seq_cst_update(&self) -> bool {
        self.latest_seq_cst_update == Some(self.now().time)
    }

    pub fn read(&mut self, released: &VectorClock, order: Ordering) {
        let own = if acquires(order) { &mut self.clock } else { &mut self.unacquired };
        own.join(released);
    }

    /// What a store passes to whoever acquires it.
    pub fn released(&self, is_release: bool) -> &VectorClock {
        if is_release {
            &self.clock
        } else {
            &self.fenced
        }
    }

    pub fn fence(&mut self, order: Ordering) {
        if acquires(order) {
            self.clock.join(&self.unacquired);
        }
        if releases(order) {
            self.fenced.assign(Some(&self.clock));
        }
    }
}
