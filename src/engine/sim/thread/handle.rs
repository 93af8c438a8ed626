//! A thread's identity, and parking.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU64;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::exec::sync::ParkToken;
use crate::engine::exec::{self, Context};
use crate::engine::sim::private::share;

/// Where a model thread keeps its own handle among its thread-locals. No key is at this address.
const OWN_HANDLE: usize = 0;

/// [`std::thread::Thread`].
#[derive(Clone)]
pub struct Thread(Handle);

#[derive(Clone)]
enum Handle {
    Real(std::thread::Thread),
    Model(Arc<ModelThread>),
}

struct ModelThread {
    number: NonZeroU64,
    name: Option<Arc<str>>,
    id: exec::ThreadId,
    token: exec::Handle<ParkToken>,
}

/// [`std::thread::ThreadId`]. It is one number, as std's is: some crates take it apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(NonZeroU64);

/// Marks the id of a model thread.
const IN_MODEL: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();

impl Thread {
    pub(super) fn real(thread: std::thread::Thread) -> Self {
        Self(Handle::Real(thread))
    }

    #[track_caller]
    pub(super) fn in_model(cx: &Context, id: exec::ThreadId) -> Self {
        if let Some(known) =
            cx.local(id, OWN_HANDLE).flatten().and_then(|known| known.downcast::<Self>().ok())
        {
            return Self::clone(&known);
        }
        let (key, name) = cx.identity_of(id);
        // std counts from the test runner's own thread. Any other number is the same in every schedule.
        let counted = NonZeroU64::MIN.saturating_add(1 + id.index() as u64);
        let number = if cx.rules().sees_std() { counted } else { IN_MODEL | key };
        let main_name = cx.main_name().filter(|_| id == exec::ThreadId::MAIN);
        let name = name.or_else(|| Context::pause(|| main_name.map(Arc::from)));
        let handle = Self(Handle::Model(share(ModelThread {
            number,
            name,
            id,
            token: exec::Handle::new(),
        })));
        cx.set_local(id, OWN_HANDLE, Context::pause(|| Rc::new(handle.clone())), false);
        handle
    }

    /// Tells this thread from all others.
    pub fn id(&self) -> ThreadId {
        ThreadId(match &self.0 {
            Handle::Real(thread) => {
                let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(thread.id());
                NonZeroU64::new(hash & !IN_MODEL.get()).unwrap_or(NonZeroU64::MIN)
            }
            Handle::Model(thread) => thread.number,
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
                if let Some((cx, token)) = thread.token.find() {
                    cx.unpark(token, thread.id, Location::caller());
                }
            }
        }
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut thread = f.debug_struct("Thread");
        thread.field("id", &self.id()).field("name", &self.name()).finish_non_exhaustive()
    }
}

/// The calling thread.
#[track_caller]
pub fn current() -> Thread {
    match Context::current() {
        Some(cx) => Thread::in_model(&cx, cx.current_thread()),
        None => Thread::real(std::thread::current()),
    }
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
    let Some((cx, token)) = me.token.find() else { return false };
    cx.park(token, timeout, Location::caller());
    true
}
