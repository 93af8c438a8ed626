//! The order of calls and returns, for a check of linearizability.
//!
//! - Explored: a return writes its caller's object, and a call reads the others'. So the search
//!   tries both orders of each such pair, and of no other.
//! - No synchronisation: these steps release and acquire nothing.

use crate::engine::exec::context::Context;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::fault::Cause;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Footprint, Op, OpKind, PendingOp};
use crate::site::Site;

struct Returns;

impl Machine for Returns {}

pub struct CallOrder {
    callers: Vec<Ref<Returns>>,
    site: Site,
}

impl CallOrder {
    pub fn site(&self) -> Site {
        self.site
    }
}

impl Context {
    pub fn begin_history(&self, callers: usize, site: Site) -> CallOrder {
        let add = |_| self.execution().add_object(ObjectKind::History, site, Returns);
        CallOrder { callers: (0..callers).map(add).collect(), site }
    }

    /// Returns the time, in steps. `number` tells the caller's calls apart.
    pub fn begin_call(&self, order: &CallOrder, caller: usize, number: usize, text: &str) -> u32 {
        let others = order.callers.iter().enumerate().filter(|(other, _)| *other != caller);
        let reads = others.fold(Footprint::default(), |all, (_, &own)| all.and(Access::read(own)));
        self.step(PendingOp::new(Op::at(OpKind::History, order.site), reads));
        let mut execution = self.execution();
        execution.observe(number as u64);
        execution.note(EventKind::Call(text.into()), None);
        execution.steps()
    }

    /// Returns the time.
    pub fn end_call(&self, order: &CallOrder, caller: usize, text: String) -> u32 {
        let own = Footprint::of(Access::write(order.callers[caller]));
        self.step(PendingOp::new(Op::at(OpKind::History, order.site), own));
        let mut execution = self.execution();
        execution.note(EventKind::Return(text.into()), None);
        execution.steps()
    }

    /// The time of the earliest store that any thread has missed.
    pub fn earliest_miss(&self) -> Option<u32> {
        self.execution().memory()?.earliest_miss()
    }

    /// Whether a timed wait that nothing wakes stays blocked in this schedule.
    pub fn holds_timeouts_back(&self) -> bool {
        self.execution().time().denies_lost_wakeups()
    }

    /// Whether some thread is only spinning, or waiting for a deadline.
    pub fn could_time_pass(&self) -> bool {
        self.execution().can_idle()
    }

    pub fn is_deadline_pending(&self) -> bool {
        self.execution().time_to_next_deadline().is_some()
    }

    pub fn has_half_its_steps_left(&self) -> bool {
        let execution = self.execution();
        execution.steps() < execution.semantics().max_steps / 2
    }

    /// `has_open_call` says that some call has not returned.
    pub fn end_history(&self, verdict: Result<(), String>, has_open_call: bool) {
        let mut execution = self.execution();
        let is_polling = has_open_call && execution.can_idle();
        match verdict {
            Ok(()) if is_polling => execution.observations().cuts.note(Cut::Polling, None),
            Ok(()) => {}
            Err(closest) => {
                execution.fail_unless_panicked(Cause::NotLinearizable { closest, is_polling })
            }
        }
        drop(execution);
        self.unwind_if_ended();
    }
}
