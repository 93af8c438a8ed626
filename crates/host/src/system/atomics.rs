//! The atomic instructions of std's own generic code, such as `Arc`'s.
//!
//! Each crate is built with LLVM's thread sanitizer pass. No function asks to be
//! sanitized, so all that the pass does is to turn such instructions into these calls.
//! They are no steps, and only tell the model what they order.

use std::panic::Location;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{self, AtomicU16, AtomicU32, AtomicU64, AtomicU8};
use std::sync::Mutex;

use selvedge_engine::exec::{mix, Context};

/// By the numbers of C's `memory_order`.
const ORDERINGS: [Ordering; 6] = [Relaxed, Acquire, Acquire, Release, AcqRel, SeqCst];

/// Counts are words. The smaller atomics are std's `Once` and locks, which models never share.
fn tell<A>(atomic: &A, order: u32, writes: bool) {
    if size_of::<A>() == size_of::<usize>() {
        if let Some(cx) = Context::of_caller() {
            cx.unscheduled_access(
                std::ptr::from_ref(atomic).addr(),
                ORDERINGS[order as usize],
                writes,
            );
        }
    }
}

macro_rules! instructions {
    ($($bits:literal: $atomic:ty, $value:ty;)*) => {$(
        const _: () = {
            #[export_name = concat!("__tsan_atomic", $bits, "_load")]
            extern "C" fn load(atomic: &$atomic, order: u32) -> $value {
                tell(atomic, order, false);
                atomic.load(SeqCst)
            }

            #[export_name = concat!("__tsan_atomic", $bits, "_store")]
            extern "C" fn store(atomic: &$atomic, value: $value, order: u32) {
                tell(atomic, order, true);
                atomic.store(value, ORDERINGS[order as usize]);
            }

            #[export_name = concat!("__tsan_atomic", $bits, "_compare_exchange_val")]
            extern "C" fn compare_exchange(atomic: &$atomic, expected: $value, new: $value, success: u32, failure: u32) -> $value {
                let result = atomic.compare_exchange(expected, new, SeqCst, SeqCst);
                tell(atomic, if result.is_ok() { success } else { failure }, result.is_ok());
                result.unwrap_or_else(|found| found)
            }
        };
        instructions!(
            @updates $bits, $atomic, $value: "exchange" swap, "fetch_add" fetch_add, "fetch_sub" fetch_sub,
            "fetch_and" fetch_and, "fetch_or" fetch_or, "fetch_xor" fetch_xor, "fetch_nand" fetch_nand
        );
    )*};
    (@updates $bits:literal, $atomic:ty, $value:ty: $($name:literal $method:ident),*) => {$(
        const _: () = {
            #[export_name = concat!("__tsan_atomic", $bits, "_", $name)]
            extern "C" fn update(atomic: &$atomic, value: $value, order: u32) -> $value {
                tell(atomic, order, true);
                atomic.$method(value, SeqCst)
            }
        };
    )*};
}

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
    Context::of_caller().inspect(|cx| cx.fence(ORDERINGS[order as usize]));
    atomic::fence(ORDERINGS[order as usize]);
}

#[no_mangle]
extern "C" fn __tsan_atomic_signal_fence(order: u32) {
    if ORDERINGS[order as usize] == SeqCst {
        Context::of_caller().inspect(|cx| cx.compiler_fence());
    }
}

/// Precedes a call of `ptr::read_volatile`.
pub fn note_volatile_read() {
    Context::of_caller().inspect(|cx| cx.volatile_read());
}
