//! loom's `Notify`: a flag for one waiter, one of whose waits may end spuriously.

use crate::engine::exec::context::{Choice, Context};
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Conditions, Op, OpKind, PendingOp};
use crate::site::Site;

#[derive(Default)]
pub struct Notify {
    is_notified: bool,
    has_woken_spuriously: bool,
}

impl Primitive for Notify {
    const KIND: ObjectKind = ObjectKind::Notify;
}

impl Machine for Notify {
    fn conditions(&self) -> Conditions {
        Conditions::ready_if(self.is_notified)
    }
}

impl Context {
    /// Wakers are woken from destructors, so it never unwinds.
    pub fn notify(&self, notify: Ref<Notify>, site: Site) {
        let op = Op::at(OpKind::NotifyOne, site);
        self.step_in_destructor(PendingOp::on(op, Access::write(notify)));
        let mut execution = self.execution();
        execution.update(notify, |notify| notify.is_notified = true);
        execution.release(notify, Part::Whole);
    }

    pub fn await_notification(&self, notify: Ref<Notify>, site: Site) {
        self.leave_loop();
        let may_be_spurious = !self.execution().objects().get(notify).has_woken_spuriously;
        if may_be_spurious && self.decide(Choice::Weak { values: 2, free: 1 }) == 1 {
            let spend = |notify: &mut Notify| notify.has_woken_spuriously = true;
            self.execution().update_unobservably(notify, spend);
            self.log("wakes SPURIOUSLY".to_owned(), site);
            return self.give_way(site);
        }
        let access = Access::write(notify).when(Conditions::READY);
        self.step(PendingOp::on(Op::at(OpKind::Wait, site), access));
        let mut execution = self.execution();
        execution.update(notify, |notify| notify.is_notified = false);
        execution.acquire(notify, Part::Whole);
    }
}
