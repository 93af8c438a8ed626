//! System calls that bypass the C library, whose functions we define.

use std::ffi::{c_int, c_long};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct Call {
    number: c_long,
    arguments: [usize; 6],
}

/// Sees each call before it is made, and may answer in the kernel's place.
type Guard = fn(Call) -> Option<isize>;

static GUARD: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

pub fn set_guard(guard: Option<Guard>) {
    GUARD.store(guard.map_or(std::ptr::null_mut(), |guard| guard as *mut ()), Relaxed);
}

/// What the kernel returns for an error.
pub fn error(number: c_int) -> isize {
    -(number as isize)
}

/// Model threads and the harness share one `errno`, so a thread keeps its own across their work.
#[inline]
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let own = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
    let result = work();
    // SAFETY: the pointer is this OS thread's own.
    unsafe { *libc::__errno_location() = own };
    result
}

/// The only instruction from which the kernel takes a call about files.
#[unsafe(naked)]
unsafe extern "C" fn enter_kernel() {
    std::arch::naked_asm!("syscall", "ret")
}

/// Where the kernel sees the calls of [`Call::make`] come from.
pub(super) fn return_address() -> usize {
    const INSTRUCTION_SIZE: usize = 2;
    (enter_kernel as *const ()).addr() + INSTRUCTION_SIZE
}

impl Call {
    pub fn new<const N: usize>(number: c_long, given: [usize; N]) -> Self {
        Self {
            number,
            arguments: std::array::from_fn(|index| given.get(index).copied().unwrap_or(0)),
        }
    }

    pub fn number(self) -> c_long {
        self.number
    }

    pub fn word(self, index: usize) -> usize {
        self.arguments[index]
    }

    /// The upper half of its register is undefined.
    pub fn int(self, index: usize) -> c_int {
        self.arguments[index] as c_int
    }

    pub fn pointer<T>(self, index: usize) -> *mut T {
        self.arguments[index] as *mut T
    }

    pub fn with(mut self, index: usize, value: usize) -> Self {
        self.arguments[index] = value;
        self
    }

    /// # Safety
    /// The arguments must be valid for the call.
    pub unsafe fn make(self) -> isize {
        // SAFETY: the word is null or a guard, and the caller promises the rest.
        unsafe {
            let guard = std::mem::transmute::<*mut (), Option<Guard>>(GUARD.load(Relaxed));
            guard.and_then(|guard| guard(self)).unwrap_or_else(|| self.make_unguarded())
        }
    }

    /// # Safety
    /// As for [`make`](Self::make).
    pub unsafe fn make_unguarded(self) -> isize {
        let ([a, b, c, d, e, f], mut result) = (self.arguments, self.number as isize);
        // SAFETY: this is x86-64 Linux's convention, and the caller promises the rest.
        unsafe {
            std::arch::asm!(
                "call {}", sym enter_kernel,
                inout("rax") result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
                lateout("rcx") _, lateout("r11") _,
            );
        }
        result
    }
}
