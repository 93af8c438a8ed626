//! Which object of the running schedule a primitive is.
//!
//! Constructors are `const`, as std's are, so a primitive joins a schedule on its
//! first use.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::context::Context;
use super::execution::next_epoch;
use super::fault::Cause;
use super::heartbeat::Heartbeat;
use super::ids::ObjectId;
use super::objects::{Machine, ObjectKind, Ref};
use super::op::OpKind;
use super::waiting::Effect;
use crate::site::Site;

const INDEX_BITS: u32 = 24;
/// Marks a primitive that only threads outside any model have used.
const OUTSIDE: u64 = 1 << 63;

/// The state that a kind of primitive starts with.
#[expect(private_bounds, reason = "only the runtime may read a state machine")]
pub trait Primitive: Machine + Default {
    const KIND: ObjectKind;
}

pub struct Handle<M> {
    /// Zero if unused. Otherwise its schedule's epoch and its object's index, or
    /// [`OUTSIDE`] and the epoch that was next at its latest use.
    cached: AtomicU64,
    created: Site,
    machine: PhantomData<fn() -> M>,
}

impl<M> Handle<M> {
    #[track_caller]
    pub const fn new() -> Self {
        Self::at(Location::caller())
    }

    pub const fn at(created: Site) -> Self {
        Self { cached: AtomicU64::new(0), created, machine: PhantomData }
    }

    pub fn created(&self) -> Site {
        self.created
    }
}

impl<M> Default for Handle<M> {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Primitive> Handle<M> {
    /// The running model and this primitive's object; `None` outside a check.
    #[inline]
    pub fn find(&self) -> Option<(Rc<Context>, Ref<M>)> {
        self.find_with(Effect::Changes)
    }

    /// The same, for an operation that may only read.
    #[inline]
    pub fn find_for(&self, kind: OpKind) -> Option<(Rc<Context>, Ref<M>)> {
        self.find_with(Effect::of(kind))
    }

    #[inline]
    fn find_with(&self, effect: Effect) -> Option<(Rc<Context>, Ref<M>)> {
        let cached = self.cached.load(Relaxed);
        let Some(cx) = Context::current() else {
            self.note_outside_use(cached);
            return None;
        };
        cx.count_in_slice(effect, self.created);
        let is_known = cached >> INDEX_BITS == cx.execution().epoch();
        let object = if is_known { Self::object_in(cached) } else { self.join(&cx, cached) };
        Some((cx, object))
    }

    /// [`find`](Self::find) for a destructor, which may run after its schedule.
    pub fn find_if_current(&self) -> Option<(Rc<Context>, Ref<M>)> {
        let cached = self.cached.load(Relaxed);
        let Some(cx) = Context::current() else {
            self.note_outside_use(cached);
            return None;
        };
        let is_known = cached >> INDEX_BITS == cx.execution().epoch();
        is_known.then(|| (cx, Self::object_in(cached)))
    }

    fn object_in(cached: u64) -> Ref<M> {
        Ref::new(ObjectId::from_index((cached & ((1 << INDEX_BITS) - 1)) as usize))
    }

    fn join(&self, cx: &Context, cached: u64) -> Ref<M> {
        let mut execution = cx.execution();
        let (epoch, kind, created) = (execution.epoch(), M::KIND, self.created);
        let object = execution.add_object(kind, created, M::default());
        // Swapped, so that of two first uses, one inside and one outside, one sees the other.
        let stamp = epoch << INDEX_BITS | ObjectId::from(object).index() as u64;
        let previous = self.cached.swap(stamp, Relaxed).max(cached);
        if cx.has_own_process() {
            // Any earlier use came before the fork.
        } else if previous & OUTSIDE == 0 && previous != 0 {
            execution.fail(Cause::CarriedOver { kind, created });
        } else if previous & !OUTSIDE > epoch {
            Heartbeat::report_foreign_use(epoch, kind, created);
        }
        object
    }

    fn note_outside_use(&self, mut cached: u64) {
        let mark = OUTSIDE | next_epoch();
        while cached == 0 || (cached & OUTSIDE != 0 && cached < mark) {
            match self.cached.compare_exchange(cached, mark, Relaxed, Relaxed) {
                Ok(_) => return,
                Err(changed) => cached = changed,
            }
        }
        if cached & OUTSIDE == 0 {
            Heartbeat::report_foreign_use(cached >> INDEX_BITS, M::KIND, self.created);
        }
    }
}

impl<M> fmt::Debug for Handle<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.created).finish()
    }
}
