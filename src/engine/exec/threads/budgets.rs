//! What a thread has left to spend on events that need never happen.

use crate::engine::exec::semantics::Semantics;
use crate::site::Site;

pub(in crate::engine::exec) struct Budgets {
    early_timeouts: u32,
    spurious_wakeups: u32,
    weak_failures: u32,
    was_held_up: bool,
    /// The line of each future that the search has dropped.
    cancellations: Vec<Site>,
}

impl Budgets {
    pub fn new(semantics: &Semantics) -> Self {
        let &Semantics { early_timeouts, spurious_wakeups, weak_failures, .. } = semantics;
        let cancellations = Vec::new();
        Self { early_timeouts, spurious_wakeups, weak_failures, was_held_up: false, cancellations }
    }

    pub fn may_time_out_early(&self) -> bool {
        self.early_timeouts > 0
    }

    pub fn spend_early_timeout(&mut self) {
        self.early_timeouts = self.early_timeouts.saturating_sub(1);
    }

    pub fn may_wake_spuriously(&self) -> bool {
        self.spurious_wakeups > 0
    }

    pub fn spend_spurious_wakeup(&mut self) {
        self.spurious_wakeups -= 1;
    }

    pub fn may_fail_exchange(&self) -> bool {
        self.weak_failures > 0
    }

    pub fn spend_weak_failure(&mut self) {
        self.weak_failures -= 1;
    }

    pub fn was_held_up(&self) -> bool {
        self.was_held_up
    }

    pub fn mark_held_up(&mut self) {
        self.was_held_up = true;
    }

    pub fn cancellations_at(&self, site: Site) -> usize {
        self.cancellations.iter().filter(|&&earlier| earlier == site).count()
    }

    pub fn count_cancellation(&mut self, site: Site) {
        self.cancellations.push(site);
    }
}
