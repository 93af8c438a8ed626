//! Stands in for loom 0.7, under `selvedge test --loom`: its API, on the engine.
//!
//! Where a type of `sim` has all of the methods of loom's, it is used as it is.

pub mod alloc;
pub mod cell;
pub mod future;
mod host;
pub mod lazy_static;
pub mod model;
mod notify;
pub mod thread;

use std::rc::Rc;

pub use model::model;

use selvedge_engine::exec::{Context, Exploring};
#[doc(hidden)]
pub use selvedge_engine::sim;

/// loom's limit. There is none here.
pub const MAX_THREADS: usize = 5;

pub mod hint {
    pub use selvedge_engine::sim::hint::spin_loop;

    /// # Safety
    /// As for std's, though here it panics.
    #[track_caller]
    #[expect(unsafe_code, reason = "loom's is unsafe")]
    pub unsafe fn unreachable_unchecked() -> ! {
        unreachable!("unreachable_unchecked was reached!")
    }
}

pub mod sync {
    pub use crate::notify::Notify;
    pub use selvedge_engine::sim::sync::counted::Arc;
    pub use selvedge_engine::sim::sync::{
        Barrier, Condvar, LockResult, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
        TryLockResult, WaitTimeoutResult,
    };

    pub mod atomic;

    pub mod mpsc {
        pub use selvedge_engine::sim::sync::mpsc::{channel, Receiver, Sender};
    }
}

#[track_caller]
fn running_model() -> Rc<Context> {
    Context::current().expect("loom's API works only inside `loom::model`")
}

/// Has the search try other orders again, after [`stop_exploring`].
#[track_caller]
pub fn explore() {
    running_model().set_exploring(Exploring::Yes);
}

/// Has the search try only one order, until [`explore`].
#[track_caller]
pub fn stop_exploring() {
    running_model().set_exploring(Exploring::Paused);
}

/// Has the search try only one order, for the rest of this schedule.
#[track_caller]
pub fn skip_branch() {
    running_model().set_exploring(Exploring::Ended);
}

#[macro_export]
macro_rules! thread_local {
    ($($statics:tt)*) => {
        $crate::sim::thread_local! { $($statics)* }
    };
}
