//! The chances of a fault, as a model thread comes to them.

use super::Context;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::injection::{Injection, Mishap, LATER_TIMERS};
use crate::engine::exec::observations::LongTimeout;
use crate::engine::exec::op::{OpKind, PendingOp};
use crate::protocol::test_run::FaultKinds;

impl Context {
    /// A chance of a fault, in a system `call` or elsewhere. The caller is to carry out the one that this returns.
    /// Tokens index into the `mishaps`.
    pub fn inject(
        &self,
        call: Option<&'static &'static str>,
        mishaps: &[Mishap],
    ) -> Option<Mishap> {
        let chance = self.execution().count_chance(mishaps)?;
        let semantics = *self.execution().semantics();
        let injection = match semantics.injection {
            Some(given) => Some(given)
                .filter(|given| (given.thread, given.chance) == (chance.thread, chance.chance))?,
            None => {
                let mut wanted =
                    (0..).zip(mishaps).filter(|(_, mishap)| semantics.injects.has(mishap.kind()));
                let (mishap, usual) = wanted
                    .find_map(|(index, &mishap)| Some((index, self.executor.injects(mishap)?)))?;
                Injection {
                    mishap,
                    usual_millis: usual.as_millis().try_into().unwrap_or(u32::MAX),
                    ..chance
                }
            }
        };
        let mishap = *mishaps.get(injection.mishap as usize)?;
        self.execution().inject(injection, mishap, call);
        Some(mishap)
    }

    /// Whether this schedule could get a fault. If not, a chance that takes work to describe can be left out.
    pub fn may_inject(&self) -> bool {
        let execution = self.execution();
        let semantics = execution.semantics();
        execution.injected().is_none()
            && (semantics.injection.is_some() || !semantics.injects.is_empty())
    }

    /// Whether the search may still give this schedule a fault of these kinds.
    pub fn is_offered(&self, kinds: FaultKinds) -> bool {
        self.may_inject() && self.execution().semantics().injects.has(kinds)
    }

    /// Says that a system call may have been a chance of a fault.
    pub fn note_possible_chance(&self) {
        let mut execution = self.execution();
        let chances = &mut execution.observations().chances;
        [FaultKinds::ERRORS, FaultKinds::SHORT, FaultKinds::INTERRUPTS]
            .into_iter()
            .for_each(|kind| chances.include(kind));
    }

    /// Precedes a wait that has a timer.
    #[inline(never)]
    pub(super) fn consider_timeout(&self, pending: &mut PendingOp) {
        let mut execution = self.execution();
        let Some(timeout) = execution
            .semantics()
            .rules
            .sees_std()
            .then(|| execution.long_timeout(pending))
            .flatten()
        else {
            return;
        };
        let call = match pending.op.kind {
            OpKind::SystemWait(name) => Some(name),
            _ => None,
        };
        let is_in_background = execution.current() != ThreadId::MAIN;
        let long =
            LongTimeout { site: pending.timers[0].site, call, is_in_background, has_fired: false };
        execution.observations().add_long_timeout(long);
        drop(execution);
        let mishaps: &[Mishap] = match timeout * 2 < LATER_TIMERS {
            true => &[Mishap::Timeout, Mishap::Timeouts],
            false => &[Mishap::Timeout],
        };
        if let Some(mishap) = self.inject(call, mishaps) {
            self.execution()
                .observations()
                .add_long_timeout(LongTimeout { has_fired: true, ..long });
            self.execution().leap(pending, timeout, mishap);
        }
    }
}
