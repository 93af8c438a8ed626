//! The objects of a schedule. Each primitive keeps a typed state machine here.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use super::ids::{ObjectId, ThreadId};
use super::op::{Access, Conditions, Footprint};
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Clock,
    /// One of a thread's own signals.
    Thread(ThreadId),
    ParkToken,
    Mutex,
    RwLock,
    PoisonFlag,
    Condvar,
    Channel,
    Barrier,
    Atomic,
    Cell,
    Arc,
    /// One count of std's own.
    StdArc,
    Allocation,
    Notify,
    Slot,
    Task,
    History,
    /// A file, a pipe, a socket, or anything else that the kernel keeps.
    Descriptor,
}

/// A primitive's state. The scheduler knows only the conditions derived from it.
pub(super) trait Machine: Any {
    fn conditions(&self) -> Conditions {
        Conditions::READY
    }

    /// For a lock, the threads that hold it.
    fn holders(&self) -> Option<&[ThreadId]> {
        None
    }
}

/// An object whose state is an `M`.
pub struct Ref<M>(ObjectId, PhantomData<fn() -> M>);

impl<M> Ref<M> {
    pub(super) fn new(id: ObjectId) -> Self {
        Self(id, PhantomData)
    }
}

impl<M> Clone for Ref<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Ref<M> {}

impl<M> From<Ref<M>> for ObjectId {
    fn from(object: Ref<M>) -> Self {
        object.0
    }
}

/// The state of an object that is only raised or not.
pub(super) enum Signal {}

/// What reports need to name an object.
#[derive(Clone, Debug)]
pub struct ObjectInfo {
    pub kind: ObjectKind,
    pub created: Option<Site>,
    pub name: Option<Box<str>>,
}

struct Object {
    conditions: Conditions,
    info: ObjectInfo,
    machine: Option<Box<dyn Machine>>,
}

#[derive(Default)]
pub(super) struct Objects(Vec<Object>);

impl Objects {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add<M: Machine>(&mut self, kind: ObjectKind, created: Site, machine: M) -> Ref<M> {
        let info = ObjectInfo { kind, created: Some(created), name: None };
        self.0.push(Object {
            conditions: machine.conditions(),
            info,
            machine: Some(Box::new(machine)),
        });
        Ref::new(ObjectId::from_index(self.0.len() - 1))
    }

    pub fn add_signal(&mut self, kind: ObjectKind, is_raised: bool) -> Ref<Signal> {
        let info = ObjectInfo { kind, created: None, name: None };
        self.0.push(Object { conditions: Conditions::ready_if(is_raised), info, machine: None });
        Ref::new(ObjectId::from_index(self.0.len() - 1))
    }

    pub fn get<M: Machine>(&self, object: Ref<M>) -> &M {
        let machine = self.0[object.0.index()].machine.as_deref();
        machine
            .and_then(|machine| (machine as &dyn Any).downcast_ref())
            .expect("a reference has its object's type")
    }

    /// Returns the result, and the conditions before the change.
    #[inline]
    pub fn update<M: Machine, R>(
        &mut self,
        object: Ref<M>,
        change: impl FnOnce(&mut M) -> R,
    ) -> (R, Conditions) {
        let Object { conditions, machine, .. } = &mut self.0[object.0.index()];
        let machine = machine
            .as_deref_mut()
            .and_then(|machine| (machine as &mut dyn Any).downcast_mut::<M>());
        let machine = machine.expect("a reference has its object's type");
        let result = change(machine);
        (result, std::mem::replace(conditions, machine.conditions()))
    }

    /// Returns the conditions before the change.
    pub fn set_signal(&mut self, signal: Ref<Signal>, is_raised: bool) -> Conditions {
        std::mem::replace(&mut self.0[signal.0.index()].conditions, Conditions::ready_if(is_raised))
    }

    #[inline]
    pub fn conditions(&self, object: ObjectId) -> Conditions {
        self.0[object.index()].conditions
    }

    #[inline]
    pub fn permits(&self, access: Access) -> bool {
        self.conditions(access.object).meet(access.needs)
    }

    #[inline]
    pub fn allow(&self, footprint: &Footprint) -> bool {
        footprint.accesses().iter().all(|&access| self.permits(access))
    }

    pub fn kind(&self, object: ObjectId) -> ObjectKind {
        self.0[object.index()].info.kind
    }

    pub fn holders(&self, object: ObjectId) -> Option<&[ThreadId]> {
        self.0[object.index()].machine.as_ref()?.holders()
    }

    pub fn set_name(&mut self, object: ObjectId, name: Arc<str>) {
        self.0[object.index()].info.name = Some(name[..].into());
    }

    pub fn infos(&self) -> Vec<ObjectInfo> {
        self.0.iter().map(|object| object.info.clone()).collect()
    }
}
