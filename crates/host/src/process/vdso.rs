//! The kernel's functions that read a clock with no system call, which the filter would not see.

use std::ffi::{c_long, CStr};
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::PAGE;

const FUNCTIONS: [(&CStr, c_long); 5] = [
    (c"__vdso_clock_gettime", libc::SYS_clock_gettime),
    (c"__vdso_gettimeofday", libc::SYS_gettimeofday),
    (c"__vdso_time", libc::SYS_time),
    (c"__vdso_getcpu", libc::SYS_getcpu),
    (c"__vdso_getrandom", libc::SYS_getrandom),
];
const MOST_PAGES: usize = 4;

/// Has each make its system call instead, in this process and its forks. Where the kernel forbids
/// that, a test that reads a clock this way is refused at its `rdtsc`.
pub(super) fn redirect() {
    // SAFETY: the name ends in a NUL, and nothing is loaded.
    let library =
        unsafe { libc::dlopen(c"linux-vdso.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let memory = File::options().write(true).open("/proc/self/mem");
    let Some(memory) = memory.ok().filter(|_| !library.is_null()) else { return };
    for (name, number) in FUNCTIONS {
        // SAFETY: the library is open, and the name ends in a NUL.
        let address = unsafe { libc::dlsym(library, name.as_ptr()) }.addr();
        // mov eax, number; syscall; ret. Functions there are aligned to 16 bytes, so it fits.
        let code = [&[0xb8], &(number as u32).to_le_bytes()[..], &[0x0f, 0x05, 0xc3]].concat();
        if address != 0 && address.is_multiple_of(code.len()) {
            let _ = memory.write_at(&code, address as u64);
        }
    }
}

pub(super) fn contains(address: usize) -> bool {
    // SAFETY: no pointer is passed.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    (start..start + MOST_PAGES * PAGE).contains(&address)
}
