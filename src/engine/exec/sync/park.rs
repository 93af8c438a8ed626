//! A thread's token for `park` and `unpark`.

use std::time::Duration;

use crate::engine::exec::context::Context;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Conditions, Footprint, Op, OpKind, PendingOp, WakeReason};
use crate::site::Site;

#[derive(Default)]
pub(crate) struct ParkToken {
    is_present: bool,
    /// Its owner's count of inner parks, when it was last given.
    inner_parks: u32,
}

impl Primitive for ParkToken {
    const KIND: ObjectKind = ObjectKind::ParkToken;
}

impl Machine for ParkToken {
    fn conditions(&self) -> Conditions {
        Conditions::ready_if(self.is_present)
    }
}

impl Context {
    pub(crate) fn park(&self, token: Ref<ParkToken>, timeout: Option<Duration>, site: Site) {
        let absent = Footprint::of(Access::write(token).when(Conditions::BLOCKED));
        let timer = self.pause_timer(timeout, site);
        let timer = timer.map(|timer| self.ending_wait(timer, absent.clone()));
        let present = Footprint::of(Access::write(token).when(Conditions::READY));
        let mut wait = PendingOp::new(Op::at(OpKind::Park, site), present).until(timer);
        wait.spurious = Some(absent);
        if matches!(self.step(wait), WakeReason::Timeout(_)) && !self.has_timeout_ended_wait() {
            // A token that came late is used up all the same.
            self.step(PendingOp::on(Op::at(OpKind::Silent, site), Access::write(token)));
        }
        let mut execution = self.execution();
        if execution.update(token, |token| std::mem::take(&mut token.is_present)) {
            execution.acquire(token, Part::Whole);
            let is_old = execution.objects().get(token).inner_parks != execution.me().inner_parks();
            if is_old && execution.semantics().rules.waits_may_park() {
                execution.observations().cuts.note(Cut::StolenToken, site);
            }
        }
    }

    pub(crate) fn unpark(&self, token: Ref<ParkToken>, owner: ThreadId, site: Site) {
        let mut unpark =
            PendingOp::new(Op::at(OpKind::Unpark, site), Footprint::of(Access::write(token)));
        let execution = self.execution();
        unpark.subject = execution
            .threads()
            .iter()
            .nth(owner.index())
            .map(|(_, thread)| thread.signals().exited.into());
        drop(execution);
        self.step(unpark);
        let mut execution = self.execution();
        let owner = execution.threads().iter().nth(owner.index());
        let inner_parks = owner.map_or(0, |(_, thread)| thread.inner_parks());
        execution.update(token, |token| *token = ParkToken { is_present: true, inner_parks });
        drop(execution);
        self.execution().release(token, Part::Whole);
        self.hidden_switch(site);
    }
}
