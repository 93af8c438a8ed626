//! A thread's latest dealings with timers and the clock.

use std::time::Duration;

use crate::engine::exec::op::{OpKind, Timer};
use crate::site::Site;

#[derive(Default)]
pub(in crate::engine::exec) struct Timeouts {
    /// Where it last took the step of a timeout, and the steps that it has taken since.
    latest: Option<(Site, u32)>,
    count: u32,
    /// The timer that fired last, with a step or without.
    fired: Option<Timer>,
    /// Of a task's next timer, while it yields.
    watched_deadline: Option<Duration>,
    /// It has taken no step since it read the clock for a deadline of its own.
    has_just_read_clock: bool,
}

impl Timeouts {
    /// A hidden switch is not counted. Only some searches have those, and all must agree on which
    /// waits repeat one, since that decides what spends a budget.
    #[inline]
    pub fn count_step(&mut self, kind: OpKind) {
        if let Some((_, steps)) = self.latest.as_mut().filter(|_| kind != OpKind::HiddenSwitch) {
            *steps += 1;
        }
        self.has_just_read_clock = false;
    }

    /// Says that the latest step was this timer's. One that ends its wait stands for the next too,
    /// and so does one that passes as it is polled: a task's timer is repeated however it fired.
    pub fn note_step(&mut self, timer: &Timer, kind: OpKind) {
        self.latest = Some((timer.site, (timer.ends_wait || kind == OpKind::PollTimer).into()));
    }

    /// The steps taken since it timed out at `site`, if that was its latest timeout.
    pub fn steps_since_timeout_at(&self, site: Site) -> Option<u32> {
        self.latest.filter(|(latest, _)| *latest == site).map(|(_, steps)| steps)
    }

    pub fn note_fired(&mut self, timer: &Timer) {
        self.count += 1;
        self.fired = Some(timer.clone());
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn fired(&self) -> Option<&Timer> {
        self.fired.as_ref()
    }

    pub fn watch_deadline(&mut self, deadline: Option<Duration>) {
        self.watched_deadline = deadline;
    }

    pub fn watched_deadline(&self) -> Option<Duration> {
        self.watched_deadline
    }

    pub fn note_own_reading(&mut self) {
        self.has_just_read_clock = true;
    }

    pub fn has_just_read_clock(&self) -> bool {
        self.has_just_read_clock
    }
}
