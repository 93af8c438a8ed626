//! The faults that a call on a file, a socket or a pipe can really have.
//!
//! Tokens index into each list here.

use selvedge_confinement::calls::{subject, Call};
use selvedge_engine::exec::{Context, Mishap};
use selvedge_kernel::{downcast, fail, Descriptor, PipeEnd, Result};

use super::real::{self, RealKind};
use super::steps::{self, Attempt};
use super::{files, Name};

/// A call's name, and its mishaps.
///
/// # Safety
/// The arguments must be valid for the call.
#[expect(non_upper_case_globals, reason = "they are the kernel's names")]
unsafe fn chance(cx: &Context, call: Call) -> Option<(Name, Vec<Mishap>)> {
    use libc::*;
    let (name, error): (Name, _) = match call.number() {
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_recvfrom | SYS_recvmsg => {
            return transfer(cx, call, false)
        }
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_sendto | SYS_sendmsg => {
            return transfer(cx, call, true)
        }
        SYS_socket => (&"socket", EMFILE),
        SYS_accept | SYS_accept4 => (&"accept", EMFILE),
        SYS_bind => (&"bind", EADDRINUSE),
        SYS_connect => {
            let kind = real::resolve(cx, call.int(0)).ok()?.as_socket()?.state().kind();
            let errors: &[i32] = match (kind.family, kind.style) {
                (AF_UNIX, _) => &[ENOMEM],
                (_, SOCK_STREAM) => &[EADDRNOTAVAIL, ETIMEDOUT],
                _ => &[EADDRNOTAVAIL],
            };
            return Some((&"connect", errors.iter().copied().map(Mishap::Error).collect()));
        }
        SYS_fsync | SYS_fdatasync => (&"fsync", EIO),
        // SAFETY: the caller makes the same promise.
        _ if unsafe { files::is_on_system_file(call) } => return None,
        number => (
            subject(number)?.0,
            match number {
                SYS_open | SYS_openat | SYS_openat2 | SYS_creat => EMFILE,
                SYS_mkdir | SYS_mkdirat | SYS_rename | SYS_renameat | SYS_renameat2 | SYS_link
                | SYS_linkat | SYS_symlink | SYS_symlinkat | SYS_fallocate => ENOSPC,
                SYS_unlink | SYS_unlinkat | SYS_rmdir | SYS_truncate | SYS_ftruncate
                | SYS_getdents64 | SYS_copy_file_range => EIO,
                _ => return None,
            },
        ),
    };
    Some((name, vec![Mishap::Error(error)]))
}

/// Whether its third argument is its length.
fn has_one_buffer(call: Call) -> bool {
    use libc::*;
    [SYS_read, SYS_pread64, SYS_write, SYS_pwrite64, SYS_sendto].contains(&call.number())
        || (call.number() == SYS_recvfrom && call.int(3) & MSG_WAITALL == 0)
}

fn transfer(cx: &Context, call: Call, writes: bool) -> Option<(Name, Vec<Mishap>)> {
    let own = Some(call.int(0))
        .filter(|&number| number > libc::STDERR_FILENO)
        .and_then(|number| real::resolve(cx, number).ok())?;
    let may_wait = !own.common().is_nonblocking();
    let (error, is_stream) =
        match (real::kind_of(&*own), own.as_socket().map(|socket| socket.state().kind())) {
            // SAFETY: the call names a descriptor, and no path.
            (Some(RealKind::File), _) if !unsafe { files::is_on_system_file(call) } => {
                (Some(Mishap::Error(if writes { libc::ENOSPC } else { libc::EIO })), true)
            }
            (_, Some(kind)) if kind.style == libc::SOCK_STREAM && kind.family != libc::AF_UNIX => {
                (Some(Mishap::Reset), true)
            }
            (_, Some(kind)) => (
                Some(Mishap::Error(if writes { libc::ENOBUFS } else { libc::ENOMEM })),
                kind.style == libc::SOCK_STREAM,
            ),
            // Linux never splits a small write to a pipe.
            _ => downcast::<PipeEnd>(own.clone())
                .map(|_| (None, !writes || call.word(2) > libc::PIPE_BUF))?,
        };
    let has_bytes = writes || may_wait || own.unread().is_ok_and(|bytes| bytes > 1);
    let short = (is_stream && has_one_buffer(call) && call.word(2) > 1 && has_bytes)
        .then_some(Mishap::Short);
    let mishaps = [error, may_wait.then_some(Mishap::Interruption), short];
    Some((if writes { &"write" } else { &"read" }, mishaps.into_iter().flatten().collect()))
}

/// A step in which something outside the test changes a descriptor.
fn change(cx: &Context, name: Name, call: Call, change: fn(&dyn Descriptor)) -> Result<isize> {
    steps::on(cx, name, call.int(0), &|own, plan| plan.add(own), &mut |own, _| {
        change(&**own);
        Ok(Attempt::Changed(0))
    })
}

/// Has `perform` make the call, unless it is to fail.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn around(
    cx: &Context,
    call: Call,
    perform: &dyn Fn(Call) -> Result<isize>,
) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    let chance = cx.may_inject().then(|| unsafe { chance(cx, call) }).flatten();
    let Some((name, mishap)) =
        chance.and_then(|(name, mishaps)| Some((name, cx.inject(Some(name), &mishaps)?)))
    else {
        return perform(call);
    };
    match mishap {
        Mishap::Error(number) => fail(number),
        Mishap::Reset => {
            change(cx, name, call, |own| {
                own.as_socket().into_iter().for_each(|socket| socket.reset())
            })?;
            perform(call)
        }
        Mishap::Short => {
            let result = perform(call.with(2, if *name == "read" { 1 } else { call.word(2) / 2 }));
            // An edge-triggered reader takes a short transfer to mean that it must wait for the next edge.
            change(cx, name, call, |own| own.common().signal_progress())?;
            result
        }
        _ => fail(libc::EINTR),
    }
}
