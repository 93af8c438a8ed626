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
use super::execution::{next_epoch, Execution};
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
    raw: RawHandle,
    machine: PhantomData<fn() -> M>,
}

/// Its functions are neither generic nor inlined. A copy in an instrumented crate would pass for the use
/// of an `Arc`'s count.
struct RawHandle {
    /// Zero if unused. Otherwise its schedule's epoch and its object's index, or
    /// [`OUTSIDE`] and the epoch that was next at its latest use.
    cached: AtomicU64,
    created: Site,
}

impl<M> Handle<M> {
    #[track_caller]
    pub const fn new() -> Self {
        Self::at(Location::caller())
    }

    pub const fn at(created: Site) -> Self {
        Self { raw: RawHandle { cached: AtomicU64::new(0), created }, machine: PhantomData }
    }

    pub fn created(&self) -> Site {
        self.raw.created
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
        let add = |execution: &mut Execution, created| {
            execution.add_object(M::KIND, created, M::default()).into()
        };
        self.raw.find(effect, M::KIND, add).map(|(cx, object)| (cx, Ref::new(object)))
    }

    /// [`find`](Self::find) for a destructor, which may run after its schedule.
    pub fn find_if_current(&self) -> Option<(Rc<Context>, Ref<M>)> {
        self.raw.find_if_current(M::KIND).map(|(cx, object)| (cx, Ref::new(object)))
    }
}

type Add = fn(&mut Execution, Site) -> ObjectId;

impl RawHandle {
    #[inline(never)]
    fn find(&self, effect: Effect, kind: ObjectKind, add: Add) -> Option<(Rc<Context>, ObjectId)> {
        let Some(cx) = Context::current() else {
            self.note_outside_use(kind);
            return None;
        };
        cx.count_in_slice(effect, self.created);
        let object = self.object_in(&cx).unwrap_or_else(|| self.join(&cx, kind, add));
        Some((cx, object))
    }

    #[inline(never)]
    fn find_if_current(&self, kind: ObjectKind) -> Option<(Rc<Context>, ObjectId)> {
        let Some(cx) = Context::current() else {
            self.note_outside_use(kind);
            return None;
        };
        self.object_in(&cx).map(|object| (cx, object))
    }

    #[inline]
    fn object_in(&self, cx: &Context) -> Option<ObjectId> {
        cx.use_primitive(std::ptr::from_ref(&self.cached).addr());
        let cached = self.cached.load(Relaxed);
        (cached >> INDEX_BITS == cx.execution().epoch())
            .then(|| ObjectId::from_index((cached & ((1 << INDEX_BITS) - 1)) as usize))
    }

    fn join(&self, cx: &Context, kind: ObjectKind, add: Add) -> ObjectId {
        let mut execution = cx.execution();
        let (epoch, created) = (execution.epoch(), self.created);
        let object = add(&mut execution, created);
        // Swapped, so that of two first uses, one inside and one outside, one sees the other.
        let previous = self.cached.swap(epoch << INDEX_BITS | object.index() as u64, Relaxed);
        if cx.has_own_process() {
            // Any earlier use came before the fork.
        } else if previous & OUTSIDE == 0 && previous != 0 {
            execution.fail(Cause::CarriedOver { kind, created });
        } else if previous & !OUTSIDE > epoch {
            Heartbeat::report_foreign_use(epoch, kind, created);
        }
        object
    }

    fn note_outside_use(&self, kind: ObjectKind) {
        let (mut cached, mark) = (self.cached.load(Relaxed), OUTSIDE | next_epoch());
        while cached == 0 || (cached & OUTSIDE != 0 && cached < mark) {
            match self.cached.compare_exchange(cached, mark, Relaxed, Relaxed) {
                Ok(_) => return,
                Err(changed) => cached = changed,
            }
        }
        if cached & OUTSIDE == 0 {
            Heartbeat::report_foreign_use(cached >> INDEX_BITS, kind, self.created);
        }
    }
}

impl<M> fmt::Debug for Handle<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.raw.created).finish()
    }
}
