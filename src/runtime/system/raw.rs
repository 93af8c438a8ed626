//! System calls that bypass the C library, whose functions we define.

use std::ffi::{c_int, c_long};

#[derive(Clone, Copy)]
pub(super) struct Call {
    number: c_long,
    arguments: [usize; 6],
}

/// What the kernel returns for an error.
pub(super) fn error(number: c_int) -> isize {
    -(number as isize)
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
        let ([a, b, c, d, e, f], mut result) = (self.arguments, self.number as isize);
        // SAFETY: this is x86-64 Linux's convention, and the caller promises the rest.
        unsafe {
            std::arch::asm!(
                "syscall",
                inout("rax") result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
                lateout("rcx") _, lateout("r11") _, options(nostack),
            );
        }
        result
    }
}
