//! Stands in for loom 0.7, under `selvedge test --loom`: its API, on the harness.
//!
//! This is the root of a crate that the command builds, with `--cfg selvedge_loom`.
//! Where a type of `sim` has all of the methods of loom's, it is used as it is.

#![deny(unsafe_code)]

#[path = "../check/mod.rs"]
#[expect(dead_code, unused_imports, reason = "some of it is for other searches")]
mod check;
#[path = "../runtime/confinement/mod.rs"]
#[expect(unsafe_code, reason = "it handles system calls")]
#[expect(dead_code, unused_imports, reason = "some of it is for calls that are steps")]
mod confinement;
#[path = "../runtime/files/mod.rs"]
#[expect(dead_code, reason = "some of it is for schedules that are forked")]
mod files;
#[path = "../format/mod.rs"]
#[expect(dead_code, reason = "some of it is for the command")]
mod format;
#[path = "../rt/mod.rs"]
#[expect(dead_code, unused_imports, reason = "some of it is for the pipeline alone")]
mod rt;
#[doc(hidden)]
#[path = "../sim/mod.rs"]
#[expect(dead_code, reason = "some of it is for the pipeline alone")]
pub mod sim;
#[path = "../site.rs"]
#[expect(dead_code, reason = "some of it is for the pipeline alone")]
mod site;

pub mod alloc;
pub mod cell;
pub mod future;
pub mod lazy_static;
pub mod model;
mod notify;
pub mod thread;

use std::rc::Rc;

pub use model::model;

use rt::{Context, Exploring};

/// All the schedules of a test run in one process, so they share one private view of the files.
#[used]
#[expect(unsafe_code, reason = "it is a constructor, which runs before the others")]
#[link_section = ".preinit_array"]
static AT_START: confinement::Constructor = confine;

extern "C" fn confine(_: std::ffi::c_int, _: confinement::Words, environment: confinement::Words) {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    confinement::begin(
        environment,
        confinement::Hooks { now, on_trap: confinement::make, on_refusal: |_| {} },
    );
}

/// loom's limit. There is none here.
pub const MAX_THREADS: usize = 5;

pub mod hint {
    pub use crate::sim::hint::spin_loop;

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
    pub use crate::sim::sync::counted::Arc;
    pub use crate::sim::sync::{
        Barrier, Condvar, LockResult, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
        TryLockResult, WaitTimeoutResult,
    };

    pub mod atomic {
        pub use crate::sim::hint::spin_loop as spin_loop_hint;
        pub use crate::sim::sync::atomic::{
            fence, AtomicBool, AtomicI16, AtomicI32, AtomicI64, AtomicI8, AtomicIsize, AtomicPtr,
            AtomicU16, AtomicU32, AtomicU64, AtomicU8, AtomicUsize, Ordering,
        };
    }

    pub mod mpsc {
        pub use crate::sim::sync::mpsc::{channel, Receiver, Sender};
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
