//! The atomic instructions that are not the stand-ins': those of std's own generic code, such as
//! `Arc`'s, and those that a crate writes for itself.
//!
//! LLVM's thread sanitizer pass turns each of std's into one of these calls.

use std::panic::Location;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{self, AtomicU16, AtomicU32, AtomicU64, AtomicU8};
use std::sync::Mutex;

use selvedge_engine::exec::{mix, Context, CountAccess, CountUse, OpKind, UseKind};

use crate::memory;

/// By the numbers of C's `memory_order`.
const ORDERINGS: [Ordering; 6] = [Relaxed, Acquire, Acquire, Release, AcqRel, SeqCst];

/// What an instruction found, and its ordering, and whether it wrote.
type Performed<T> = (T, u32, bool);

/// A word on the test's heap is a count of an `Arc`. The smaller atomics are the real locks inside the
/// stand-ins, which order nothing that the model does not.
#[inline(always)]
fn tell<A, T: Copy + Default + Into<u64>>(
    atomic: &A,
    kind: OpKind,
    perform: impl FnOnce() -> Performed<T>,
) -> T {
    let address = std::ptr::from_ref(atomic).addr();
    let is_count = size_of::<A>() == size_of::<usize>();
    let Some(cx) =
        is_count.then(Context::of_caller).flatten().filter(|_| memory::is_on_heap(address))
    else {
        return perform().0;
    };
    let usage = match kind {
        OpKind::AddOwner if memory::is_strong_count(address) => CountUse::Joins,
        OpKind::DropOwner if memory::is_strong_count(address) => CountUse::Leaves,
        OpKind::AddOwner | OpKind::DropOwner => CountUse::Blind,
        _ => CountUse::Inspects,
    };
    let (mut result, mut has_written) = (T::default(), false);
    cx.use_std_count(address, (kind, usage), || {
        memory::expect_live(
            address,
            if kind == OpKind::Load { UseKind::AtomicRead } else { UseKind::AtomicWrite },
        );
        let (found, order, writes) = perform();
        (result, has_written) = (found, writes);
        // Whoever takes a count of one goes on to an acquire fence. It is meant for this count alone.
        let order = match ORDERINGS[order as usize] {
            Release if writes && found.into() == 1 && kind != OpKind::Store => AcqRel,
            Relaxed if writes && found.into() == 1 && usage == CountUse::Inspects => Acquire,
            order => order,
        };
        CountAccess { usage, order, found: found.into(), writes }
    });
    memory::after_atomic_access(address, size_of::<A>(), has_written);
    result
}

macro_rules! instructions {
    ($($bits:literal: $atomic:ty, $value:ty;)*) => {$(
        const _: () = {
            #[export_name = concat!("__tsan_atomic", $bits, "_load")]
            extern "C" fn load(atomic: &$atomic, order: u32) -> $value {
                tell(atomic, OpKind::Load, || (atomic.load(SeqCst), order, false))
            }

            #[export_name = concat!("__tsan_atomic", $bits, "_store")]
            extern "C" fn store(atomic: &$atomic, value: $value, order: u32) {
                tell(atomic, OpKind::Store, || {
                    atomic.store(value, ORDERINGS[order as usize]);
                    (value, order, true)
                });
            }

            #[export_name = concat!("__tsan_atomic", $bits, "_compare_exchange_val")]
            extern "C" fn compare_exchange(atomic: &$atomic, expected: $value, new: $value, success: u32, failure: u32) -> $value {
                tell(atomic, OpKind::Update(&"compare_exchange"), || {
                    match atomic.compare_exchange(expected, new, SeqCst, SeqCst) {
                        Ok(found) => (found, success, true),
                        Err(found) => (found, failure, false),
                    }
                })
            }
        };
        instructions!(
            @updates $bits, $atomic, $value: "fetch_add" fetch_add OpKind::AddOwner, "fetch_sub" fetch_sub OpKind::DropOwner,
            "exchange" swap OTHER, "fetch_and" fetch_and OTHER, "fetch_or" fetch_or OTHER, "fetch_xor" fetch_xor OTHER,
            "fetch_nand" fetch_nand OTHER
        );
    )*};
    (@updates $bits:literal, $atomic:ty, $value:ty: $($name:literal $method:ident $kind:expr),*) => {$(
        const _: () = {
            #[export_name = concat!("__tsan_atomic", $bits, "_", $name)]
            extern "C" fn update(atomic: &$atomic, value: $value, order: u32) -> $value {
                tell(atomic, $kind, || (atomic.$method(value, SeqCst), order, true))
            }
        };
    )*};
}

/// `Arc` has none of these.
const OTHER: OpKind = OpKind::Update(&"updates");

instructions! {
    8: AtomicU8, u8;
    16: AtomicU16, u16;
    32: AtomicU32, u32;
    64: AtomicU64, u64;
}

/// Only a crate's own call of `cmpxchg16b` leads here, so it is a step.
#[no_mangle]
unsafe extern "C-unwind" fn __tsan_atomic128_compare_exchange_val(
    atomic: *mut u128,
    expected: u128,
    new: u128,
    _success: u32,
    _failure: u32,
) -> u128 {
    /// For real threads. A model thread never holds it across a step.
    static LOCK: Mutex<()> = Mutex::new(());
    let cx = Context::of_caller();
    if let Some(cx) = &cx {
        Context::pause(|| cx.call_on_word(&"cmpxchg16b", atomic.addr(), None, Location::caller()));
        cx.unscheduled_access(atomic.addr(), SeqCst, true);
        memory::expect_live(atomic.addr(), UseKind::AtomicWrite);
        memory::after_atomic_access(atomic.addr(), size_of::<u128>(), true);
    }
    let _held = LOCK.lock();
    // SAFETY: the caller passes an aligned value, which is only ever used atomically.
    let found = unsafe { atomic.read() };
    if found == expected {
        // SAFETY: as above.
        unsafe { atomic.write(new) };
    }
    cx.inspect(|cx| cx.system_result(mix(found as u64, (found >> 64) as u64) as i64));
    found
}

#[no_mangle]
extern "C" fn __tsan_atomic_thread_fence(order: u32) {
    // `tell` has seen to the acquire fences, which are `Arc`'s.
    if ORDERINGS[order as usize] != Acquire {
        Context::of_caller().inspect(|cx| cx.fence(ORDERINGS[order as usize]));
    }
    atomic::fence(ORDERINGS[order as usize]);
}

#[no_mangle]
extern "C" fn __tsan_atomic_signal_fence(order: u32) {
    if ORDERINGS[order as usize] == SeqCst {
        Context::of_caller().inspect(|cx| cx.compiler_fence());
    }
}

/// Comes before and after an `asm!` with a locked instruction. Which atomic that uses is not known, so
/// it orders memory with every thread, and the search is no proof.
#[track_caller]
pub fn around_locked_instruction() {
    Context::of_caller().inspect(|cx| cx.unknown_atomic_access(Location::caller()));
}
