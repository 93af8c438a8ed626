//! Stands in for `core::sync::atomic`.
//!
//! Code that was not written for us may rely on std's layout, so an atomic is known by its address.

use std::rc::Rc;
use std::sync::atomic as real;

use selvedge_engine::atomics::Locate;
use selvedge_engine::exec::sync::Atomic;
use selvedge_engine::exec::{Context, Op, OpKind, Ref, UseKind};
#[expect(deprecated, reason = "std still has it")]
pub use selvedge_engine::sim::sync::atomic::spin_loop_hint;
pub use selvedge_engine::sim::sync::atomic::{compiler_fence, fence, Ordering};

struct ByAddress;

impl Locate for ByAddress {
    fn step(&self, address: usize, op: Op) -> Option<(Rc<Context>, Ref<Atomic>)> {
        let cx = Context::current()?;
        let atomic = cx.atomic_at(address, op);
        cx.begin_atomic_access(atomic, op);
        let kind = if op.kind == OpKind::Load { UseKind::AtomicRead } else { UseKind::AtomicWrite };
        selvedge_host::expect_live(address, kind);
        Some((cx, atomic))
    }

    fn after(address: usize, size: usize, writes: bool) {
        selvedge_host::after_atomic_access(address, size, writes);
    }
}

macro_rules! by_address {
    ($name:ident $(<$generic:ident>)?, $value:ty) => {
        #[repr(transparent)]
        pub struct $name $(<$generic>)? {
            identity: ByAddress,
            real: real::$name $(<$generic>)?,
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            pub const fn new(value: $value) -> Self {
                Self { identity: ByAddress, real: real::$name::new(value) }
            }

            /// # Safety
            /// As for std's.
            #[expect(unsafe_code, reason = "std's is unsafe")]
            pub const unsafe fn from_ptr<'a>(pointer: *mut $value) -> &'a Self {
                // SAFETY: the type is transparent, and the caller promises the rest.
                unsafe { &*pointer.cast() }
            }
        }
    };
}

selvedge_engine::__selvedge_atomics!(by_address, inline(never));
selvedge_engine::__selvedge_atomic_constants!();
