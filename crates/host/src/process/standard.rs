//! The descriptors of stdin, stdout and stderr. A fork shares their flags with its parent.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use selvedge_confinement::calls::Call;

const ALL: [c_int; 3] = [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];

/// Empties the file that stdout and stderr go to.
pub(crate) fn forget_output() {
    // SAFETY: no pointer is passed. On a terminal the call fails, and does no harm.
    unsafe { libc::ftruncate(libc::STDOUT_FILENO, 0) };
}

/// Gives this process three of its own, with nothing to read and no reader. If a test has redirected
/// its stdin before it runs a check, that stays.
pub(crate) fn detach() -> io::Result<()> {
    let is_redirected = !fs::read_link("/proc/self/fd/0").is_ok_and(|path| path == *"/dev/null");
    for number in ALL.into_iter().skip(is_redirected.into()) {
        let is_input = number == libc::STDIN_FILENO;
        let null = File::options().read(is_input).write(!is_input).open("/dev/null")?;
        // SAFETY: both descriptors are open, and stay so.
        unsafe { libc::dup2(null.as_raw_fd(), number) };
    }
    Ok(())
}

pub(crate) struct Flags([usize; ALL.len()]);

fn control(number: c_int, command: c_int, flags: usize) -> usize {
    // SAFETY: no pointer is passed. On a closed descriptor the call fails, and does no harm.
    unsafe {
        Call::new(libc::SYS_fcntl, [number as usize, command as usize, flags]).make() as usize
    }
}

impl Flags {
    pub fn read() -> Self {
        Self(ALL.map(|number| control(number, libc::F_GETFL, 0)))
    }

    pub fn put_back(&self) {
        for (number, flags) in ALL.into_iter().zip(self.0) {
            control(number, libc::F_SETFL, flags);
        }
    }
}
