//! A thread's identity, and parking.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::Op;
use crate::sim::origin::Origin;
use crate::world::{self, Access, Footprint, Gate, Model, Way, OPEN, SHUT};

/// [`std::thread::Thread`].
#[derive(Clone, Debug)]
pub struct Thread(Handle);

#[derive(Clone, Debug)]
enum Handle {
    Real(std::thread::Thread),
    Model(Arc<ModelThread>),
}

#[derive(Debug)]
struct ModelThread {
    key: u64,
    name: Option<Arc<str>>,
    /// Open while the thread has an unpark token.
    token: Origin,
}

/// [`std::thread::ThreadId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(Id);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Id {
    Real(std::thread::ThreadId),
    Model(u64),
}

impl Thread {
    pub(super) fn real(thread: std::thread::Thread) -> Self {
        Self(Handle::Real(thread))
    }

    #[track_caller]
    pub(super) fn in_model(model: &Model, thread: world::ThreadId) -> Self {
        let mut world = model.world();
        let state = &mut world.threads[thread];
        if let Some(known) = state.handle.as_ref().and_then(|handle| handle.downcast_ref::<Self>())
        {
            return known.clone();
        }
        let name = state.name.clone().or((thread == 0).then(|| "main".into()));
        let token = Origin::new("the thread");
        let handle = Self(Handle::Model(Arc::new(ModelThread { key: state.key, name, token })));
        state.handle = Some(Rc::new(handle.clone()));
        handle
    }

    /// Tells this thread from all others.
    pub fn id(&self) -> ThreadId {
        ThreadId(match &self.0 {
            Handle::Real(thread) => Id::Real(thread.id()),
            Handle::Model(thread) => Id::Model(thread.key),
        })
    }

    /// The name that its [`Builder`](super::Builder) gave it.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Handle::Real(thread) => thread.name(),
            Handle::Model(thread) => thread.name.as_deref(),
        }
    }

    /// Ends the thread's current [`park`], or its next one.
    #[track_caller]
    pub fn unpark(&self) {
        match &self.0 {
            Handle::Real(thread) => thread.unpark(),
            Handle::Model(thread) => {
                if let Some((model, token)) = thread.token.find_or_begin_as(SHUT) {
                    let exit = model
                        .world()
                        .threads
                        .iter()
                        .find(|other| other.key == thread.key)
                        .map(|own| own.exit);
                    model.pass(Gate::on(Op::here("unparks"), Access::write(token)).about(exit));
                    model.world().set_state(token, OPEN);
                }
            }
        }
    }
}

/// The calling thread.
#[track_caller]
pub fn current() -> Thread {
    let Some(model) = Model::current() else {
        return Thread::real(std::thread::current());
    };
    let me = model.world().current;
    Thread::in_model(&model, me)
}

/// Waits for an [`unpark`](Thread::unpark). It may also return spuriously.
#[track_caller]
pub fn park() {
    if !park_in_model(None) {
        std::thread::park();
    }
}

/// [`park`], for at most `timeout`.
#[track_caller]
pub fn park_timeout(timeout: Duration) {
    if !park_in_model(Some(timeout)) {
        std::thread::park_timeout(timeout);
    }
}

/// False outside a check.
#[track_caller]
fn park_in_model(timeout: Option<Duration>) -> bool {
    let Handle::Model(me) = current().0 else { return false };
    let Some((model, token)) = me.token.find_or_begin_as(SHUT) else { return false };
    let op = Op::here("waits for an unpark");
    let timer = model.timer(timeout, op.site);
    let spurious = Some(Footprint::of(Access::write(token).when(SHUT)));
    let gate = Gate::on(op, Access::write(token).when(OPEN)).about(None).until(timer);
    if model.pass(Gate { spurious, ..gate }) == Way::Timeout {
        // A token that came late is used up all the same.
        model.pass(Gate::on(Op { verb: "", ..op }, Access::write(token)));
    }
    model.world().set_state(token, SHUT);
    true
}
