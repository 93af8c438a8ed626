//! Ending a process with its parent, so that no test outlives a command that is killed.

use super::raw::Call;

pub fn own_id() -> isize {
    // SAFETY: it has no arguments.
    unsafe { Call::new(libc::SYS_getpid, []).make() }
}

pub(super) fn parent_id() -> isize {
    // SAFETY: it has no arguments.
    unsafe { Call::new(libc::SYS_getppid, []).make() }
}

/// Has this process killed when its parent ends, or now if `parent` has already ended.
pub fn end_with(parent: isize) {
    let signal = libc::SIGKILL as usize;
    // SAFETY: no pointer is passed.
    unsafe {
        Call::new(libc::SYS_prctl, [libc::PR_SET_PDEATHSIG as usize, signal]).make();
        if parent_id() != parent {
            Call::new(libc::SYS_kill, [own_id() as usize, signal]).make();
        }
    }
}

/// Makes a call that changes the user, at which the kernel forgets the request of [`end_with`].
pub(super) fn change_user(call: Call) -> isize {
    let parent = parent_id();
    // SAFETY: none of these calls takes a pointer.
    let result = unsafe { call.make() };
    end_with(parent);
    result
}
