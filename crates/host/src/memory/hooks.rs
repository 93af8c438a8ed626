//! What instrumented code calls before each access to plain memory.
//!
//! The pass gives no call to a load or a store of any other size than these.

use std::ffi::c_int;

use selvedge_engine::exec::UseKind::{self, AtomicRead, AtomicWrite, Read, Write};

use super::misuse::expect_live;
use super::races::{self, access_in_word};
use super::{private_frames, tasks};

macro_rules! hook {
    ($name:expr, |$address:ident| $body:expr) => {
        const _: () = {
            #[export_name = $name]
            extern "C" fn hook($address: usize) {
                $body
            }
        };
    };
}

macro_rules! hooks {
    ($alignment:literal, $check:path: $($size:literal)*) => {$(
        hook!(concat!("__tsan_", $alignment, "read", $size), |address| $check(address, $size, Read));
        hook!(concat!("__tsan_", $alignment, "write", $size), |address| $check(address, $size, Write));
        hook!(concat!("__tsan_", $alignment, "volatile_write", $size), |address| $check(address, $size, Write));
        hook!(concat!("__tsan_", $alignment, "volatile_read", $size), |address| races::volatile_read(address, $size));
    )*};
}

/// It may be the state of a coroutine.
#[inline(always)]
fn access_byte(address: usize, _: usize, kind: UseKind) {
    if tasks::is_on() {
        tasks::note_byte(address, kind);
    }
    access_in_word(address, 1, kind);
}

hooks!("", access_byte: 1);
hooks!("", access_in_word: 2 4 8);
hooks!("", races::access_range: 16);
hooks!("unaligned_", races::access_range: 2 4 8 16);

/// Copies two pieces, which may overlap, that cover `size` bytes between them.
///
/// # Safety
/// As for `memmove`, and `size` must be from one to two times that of `T`.
#[inline(always)]
unsafe fn copy_ends<T>(to: *mut u8, from: *const u8, size: usize) {
    let last = size - size_of::<T>();
    // SAFETY: both pieces lie within the `size` bytes.
    unsafe {
        let pieces =
            (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
        to.cast::<T>().write_unaligned(pieces.0);
        to.add(last).cast::<T>().write_unaligned(pieces.1);
    }
}

/// # Safety
/// As for `memmove`.
#[inline(always)]
unsafe fn copy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match size {
            16..=32 => copy_ends::<[u8; 16]>(to, from, size),
            8..16 => copy_ends::<[u8; 8]>(to, from, size),
            _ => return libc::memmove(to.cast(), from.cast(), size).cast(),
        }
    }
    to
}

/// # Safety
/// As for `memmove`.
#[inline(never)]
unsafe extern "C" fn check_and_copy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    races::access_range(from.addr(), size, Read);
    races::access_range(to.addr(), size, Write);
    // SAFETY: the caller makes the same promise.
    unsafe { copy(to, from, size) }
}

/// The pass sends here even the smallest moves, which the compiler would have made inline.
#[no_mangle]
unsafe extern "C" fn __tsan_memcpy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    // SAFETY: the caller keeps the contract of `memmove`.
    unsafe {
        match private_frames::has(to.addr(), size) && private_frames::has(from.addr(), size) {
            true => copy(to, from, size),
            false => check_and_copy(to, from, size),
        }
    }
}

#[no_mangle]
unsafe extern "C" fn __tsan_memmove(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    // SAFETY: that function allows an overlap.
    unsafe { __tsan_memcpy(to, from, size) }
}

#[no_mangle]
unsafe extern "C" fn __tsan_memset(to: *mut u8, byte: c_int, size: usize) -> *mut u8 {
    races::access_range(to.addr(), size, Write);
    // SAFETY: the caller keeps the contract of `memset`.
    unsafe { to.write_bytes(byte as u8, size) };
    to
}

/// The linker sends every call of these functions here, even from std's own code and from C. What orders
/// the writes of such code to its own buffers may be out of sight, so those are not recorded.
macro_rules! wrapped {
    ($($name:literal: |$first:ident, $size:pat_param| $check_first:expr),*) => {$(
        const _: () = {
            unsafe extern "C" {
                #[link_name = concat!("__real_", $name)]
                fn real(first: usize, second: usize, size: usize) -> usize;
            }

            #[export_name = concat!("__wrap_", $name)]
            unsafe extern "C" fn wrapper(first: usize, second: usize, size: usize) -> usize {
                if size > 0 {
                    let ($first, $size) = (first, size);
                    races::foreign_read(second, size);
                    $check_first;
                }
                // SAFETY: the arguments are passed on unchanged.
                unsafe { real(first, second, size) }
            }
        };
    )*};
}

wrapped!(
    "bcmp": |first, size| races::foreign_read(first, size),
    "memcmp": |first, size| races::foreign_read(first, size),
    "memcpy": |to, _| expect_live(to, Write)
);

/// Precedes a call of `ptr::read_volatile`, which the pass reports only for some sizes.
pub fn note_volatile_read(address: usize, size: usize) {
    races::volatile_read(address, size);
}

pub fn after_atomic_access(address: usize, size: usize, writes: bool) {
    races::access_range(address, size, if writes { AtomicWrite } else { AtomicRead });
}

/// A loop of partial writes passes all that is left each time, so only the start of a buffer is checked.
pub(crate) fn note_kernel_access(address: usize, size: usize, kind: UseKind) {
    races::access_range(address, size.min(64 << 10), kind);
}

/// It counts as a read, so it races only with the making of the primitive, a move and a free.
pub(crate) fn before_use_of_primitive(address: usize) {
    access_in_word(address, 1, Read);
}
