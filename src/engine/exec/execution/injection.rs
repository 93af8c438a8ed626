//! Giving a schedule its fault.

use std::time::Duration;

use super::Execution;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::injection::{Injected, Injection, Mishap, LATER_TIMERS};
use crate::engine::exec::op::{Firing, OpKind, PendingOp};

/// A test that has waited twice as long as it usually takes, and this much more, was hung.
const LEAST_HANG: Duration = Duration::from_millis(10);

impl Execution {
    pub fn injected(&self) -> Option<&Injected> {
        self.injected.as_ref()
    }

    /// Counts a chance of the current thread's, and returns its name. `None` if the schedule can have no fault now.
    pub(in crate::engine::exec) fn count_chance(
        &mut self,
        mishaps: &[Mishap],
    ) -> Option<Injection> {
        if !self.semantics.rules.sees_std()
            || self.injected.is_some()
            || self.has_ended()
            || self.me().spins().is_alone()
        {
            return None;
        }
        mishaps.iter().for_each(|mishap| self.observations.chances.include(mishap.kind()));
        Some(Injection {
            thread: (self.me().key() >> u32::BITS) as u32,
            chance: self.me().count_chance(),
            ..Injection::default()
        })
    }

    pub(in crate::engine::exec) fn inject(
        &mut self,
        injection: Injection,
        mishap: Mishap,
        call: Option<&'static &'static str>,
    ) {
        self.semantics.injection = Some(injection);
        self.note(EventKind::Injection, None);
        let (thread, stack) = (self.current, self.capture_stack());
        self.injected = Some(Injected {
            mishap,
            call,
            thread,
            stack,
            is_dropping_closure: false,
            leap: Duration::ZERO,
            has_hung: false,
        });
    }

    pub(in crate::engine::exec) fn set_dropping_closure(&mut self, is_dropping: bool) {
        self.injected.iter_mut().for_each(|injected| injected.is_dropping_closure = is_dropping);
    }

    /// The timeout of a wait that would block, if it is too long for the ordinary search to race.
    pub(in crate::engine::exec) fn long_timeout(&self, pending: &PendingOp) -> Option<Duration> {
        let [timer] = &pending.timers[..] else { return None };
        let is_long =
            matches!(timer.firing, Firing::Budgeted { .. }) && !self.time.is_near(timer.deadline);
        let is_wait = !matches!(
            pending.op.kind,
            OpKind::Sleep | OpKind::PollTimer | OpKind::AwaitWake { .. }
        );
        (is_long && is_wait && !self.objects.allow(&pending.ready))
            .then(|| timer.deadline.saturating_sub(self.time.now()))
    }

    /// Moves the clock past the timeout of the wait that is about to begin. Every other thread is held up as
    /// long, so its wait has as long to go as before.
    pub(in crate::engine::exec) fn leap(
        &mut self,
        pending: &mut PendingOp,
        timeout: Duration,
        mishap: Mishap,
    ) {
        // A runtime's wait may end at only half of its timer's time, to sort its timers anew.
        let leap = (timeout * 2).max(if mishap == Mishap::Timeouts {
            LATER_TIMERS
        } else {
            Duration::ZERO
        });
        self.time.skip(leap);
        self.time.renew_horizon();
        self.threads.each_pending(|other| {
            other
                .timers
                .iter_mut()
                .filter(|timer| timer.firing != Firing::Due)
                .for_each(|timer| timer.deadline += leap)
        });
        for timer in &mut pending.timers {
            timer.needs_waking = false;
            timer.pass_deadline();
        }
        self.injected.iter_mut().for_each(|injected| injected.leap = leap);
    }

    /// Follows the passing of time while nothing could run.
    pub(super) fn look_for_hang(&mut self) {
        let Some((injected, injection)) = self.injected.as_mut().zip(self.semantics.injection)
        else {
            return;
        };
        let usual = Duration::from_millis(injection.usual_millis.into());
        let has_timed_out = |pending: &PendingOp| {
            pending.op.kind != OpKind::Sleep
                && pending.timers.iter().any(|timer| timer.firing == Firing::Due)
        };
        let waited = self.time.now() - injected.leap;
        // The thread that timed out may back off, for less than that timeout.
        let backing_off = (waited < injected.leap / 2).then_some(injected.thread);
        injected.has_hung |= !injected.leap.is_zero()
            && waited > usual * 2 + LEAST_HANG
            && self
                .threads
                .waiting()
                .any(|(thread, _, pending)| Some(thread) != backing_off && has_timed_out(pending));
    }
}
