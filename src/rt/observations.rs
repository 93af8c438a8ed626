//! What a search has seen, over all its schedules.

use std::collections::BTreeSet;
use std::time::Duration;

use super::fault::Panic;
use super::op::{Firing, Timer};
use super::semantics::Refinements;
use crate::site::Site;

#[derive(Clone, Debug, Default)]
pub(crate) struct Observations {
    pub reached: BTreeSet<String>,
    pub needs: Refinements,
    pub most_threads: usize,
    /// The body used some part of `sim`.
    pub is_active: bool,
    /// Two threads used one object.
    pub is_contended: bool,
    /// A weak ordering on a shared atomic, which was taken as `SeqCst`.
    pub ignored_ordering: Option<Site>,
    /// An access that could not find an older store, for want of budget.
    pub stale_cut: Option<Site>,
    /// A loop whose turns may have effects ran some without interleaving.
    pub loop_cut: Option<Site>,
    /// Any loop that ran turns without interleaving.
    pub turns_cut: Option<Site>,
    /// A wait that could not time out early, for want of budget.
    pub timeout_cut: Option<Site>,
    /// The same, for a wait that only repeats one that did.
    pub retry_cut: Option<Site>,
    /// A wait that could not wake spuriously, for want of budget.
    pub spurious_cut: Option<Site>,
    /// A future that could not be dropped, for want of budget.
    pub cancel_cut: Option<Site>,
    /// A timer, or a task's handle, that a combinator polled with a waker of its own.
    pub foreign_waker: Option<Site>,
    /// A specification's call was taken as blocked while some thread was still polling.
    pub has_cut_polling: bool,
    /// An operation that threads did in one order only, since they were declared identical.
    pub identical_threads: Option<Site>,
    /// The end of a time slice, a panic hook or C's buffered I/O forced an order on threads.
    pub slice_cut: bool,
    /// The model asked for only one order of some of its steps.
    pub has_skipped_options: bool,
    /// The first panic that nobody received, where that is allowed.
    pub detached_panic: Option<Panic>,
    /// It took a fixed port, so two schedules at once could meet.
    pub has_outside_effects: bool,
    /// The body began a check of its own.
    pub has_searched: bool,
    /// The body called `choose`.
    pub has_choices: bool,
    /// Each part is the most of any one schedule.
    pub longest: Length,
    /// The checks that the body ran itself.
    pub inner_checks: Vec<InnerCheck>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Length {
    pub steps: u32,
    /// Virtual.
    pub time: Duration,
    /// Known only of a schedule that had a process to itself.
    pub cpu_time: Duration,
}

impl Length {
    pub fn include(&mut self, other: Self) {
        self.steps = self.steps.max(other.steps);
        self.time = self.time.max(other.time);
        self.cpu_time = self.cpu_time.max(other.cpu_time);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct InnerCheck {
    pub schedules: u64,
    pub is_exhaustive: bool,
    pub warnings: Vec<String>,
}

impl Observations {
    /// Notes a timer that could not fire early, for want of budget.
    pub(super) fn note_timer_cut(&mut self, timer: &Timer) {
        match timer.firing {
            Firing::Budgeted { is_retry: true } => _ = self.retry_cut.get_or_insert(timer.site),
            Firing::Budgeted { is_retry: false } => _ = self.timeout_cut.get_or_insert(timer.site),
            Firing::Due | Firing::Free => {}
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.reached.extend(other.reached);
        self.needs.include(other.needs);
        self.most_threads = self.most_threads.max(other.most_threads);
        self.is_active |= other.is_active;
        self.is_contended |= other.is_contended;
        self.ignored_ordering = self.ignored_ordering.or(other.ignored_ordering);
        self.stale_cut = self.stale_cut.or(other.stale_cut);
        self.loop_cut = self.loop_cut.or(other.loop_cut);
        self.turns_cut = self.turns_cut.or(other.turns_cut);
        self.timeout_cut = self.timeout_cut.or(other.timeout_cut);
        self.retry_cut = self.retry_cut.or(other.retry_cut);
        self.spurious_cut = self.spurious_cut.or(other.spurious_cut);
        self.cancel_cut = self.cancel_cut.or(other.cancel_cut);
        self.foreign_waker = self.foreign_waker.or(other.foreign_waker);
        self.has_cut_polling |= other.has_cut_polling;
        self.identical_threads = self.identical_threads.or(other.identical_threads);
        self.has_outside_effects |= other.has_outside_effects;
        self.has_searched |= other.has_searched;
        self.has_choices |= other.has_choices;
        self.slice_cut |= other.slice_cut;
        self.has_skipped_options |= other.has_skipped_options;
        self.detached_panic = self.detached_panic.take().or(other.detached_panic);
        self.longest.include(other.longest);
        self.inner_checks.extend(other.inner_checks);
    }
}
