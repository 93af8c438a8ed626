//! loom's atomics also have accesses that are not atomic, each of which can be a data race.

use std::rc::Rc;
use std::sync::atomic as real;

use selvedge_engine::atomics::Locate;
use selvedge_engine::exec::sync::Atomic;
use selvedge_engine::exec::{Context, Handle, Op, OpKind, Ref};
pub use selvedge_engine::sim::hint::spin_loop as spin_loop_hint;
pub use selvedge_engine::sim::sync::atomic::{fence, Ordering};

struct Watched(Handle<Atomic>);

impl Locate for Watched {
    const IS_WATCHED: bool = true;

    fn step(&self, address: usize, op: Op) -> Option<(Rc<Context>, Ref<Atomic>)> {
        self.0.step(address, op)
    }

    fn own(&self) {
        self.0.own();
    }
}

impl Watched {
    #[track_caller]
    fn access_plainly(&self, kind: OpKind) {
        if let Some((cx, atomic)) = self.0.find() {
            cx.access_plainly(atomic, Op::here(kind));
        }
    }
}

macro_rules! watched {
    ($name:ident $(<$generic:ident>)?, $value:ty) => {
        pub struct $name $(<$generic>)? {
            identity: Watched,
            real: real::$name $(<$generic>)?,
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            #[track_caller]
            pub fn new(value: $value) -> Self {
                let identity = Watched(Handle::new());
                identity.access_plainly(OpKind::Create);
                Self { identity, real: real::$name::new(value) }
            }

            #[track_caller]
            pub fn with_mut<R>(&mut self, access: impl FnOnce(&mut $value) -> R) -> R {
                self.identity.access_plainly(OpKind::Write);
                let result = access(self.real.get_mut());
                self.identity.access_plainly(OpKind::Write);
                result
            }

            /// # Safety
            /// Every store must happen before it.
            #[track_caller]
            #[expect(unsafe_code, reason = "loom's is unsafe")]
            pub unsafe fn unsync_load(&self) -> $value {
                self.identity.access_plainly(OpKind::Read);
                self.real.load(Ordering::Relaxed)
            }
        }
    };
}

selvedge_engine::__selvedge_atomics!(watched, inline);

impl<T> std::panic::UnwindSafe for AtomicPtr<T> {}
