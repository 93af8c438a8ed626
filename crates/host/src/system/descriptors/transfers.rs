//! Reading and writing.

use std::borrow::Cow;
use std::ffi::c_int;
use std::time::Duration;
use std::{ptr, slice};

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;
use selvedge_kernel::{downcast, fail, Descriptor, Error, PipeEnd, Read, Result};

use super::real::{self, Real, RealKind};
use super::sockets::{plan_for_address, socket_of};
use super::steps::{self, Attempt, Plan};
use super::{addresses, files, table};
use crate::system::{make, random, refuse, signals};

const RECEIVE_FLAGS: c_int = libc::MSG_DONTWAIT
    | libc::MSG_PEEK
    | libc::MSG_WAITALL
    | libc::MSG_TRUNC
    | libc::MSG_CMSG_CLOEXEC
    | libc::MSG_NOSIGNAL;
const SEND_FLAGS: c_int =
    libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL | libc::MSG_EOR | libc::MSG_CONFIRM;
/// What one call of `splice` or `sendfile` moves at most.
const LONGEST_RELAY: usize = 64 << 10;

/// The arguments of any of the calls that read or write.
struct Transfer {
    parts: Vec<libc::iovec>,
    /// `None` for a call that is not only for sockets.
    flags: Option<c_int>,
    address: *mut u8,
    /// Of `sendmsg` or `recvmsg`.
    message: *mut libc::msghdr,
}

impl Transfer {
    /// # Safety
    /// The arguments must be valid for the call, for as long as the result lasts.
    unsafe fn of(call: Call) -> Result<Self> {
        let list = |start: *const libc::iovec, count: usize| match count {
            0 => Ok(Vec::new()),
            _ if count > libc::UIO_MAXIOV as usize => fail(libc::EINVAL),
            // SAFETY: the caller makes the same promise.
            _ => Ok(unsafe { slice::from_raw_parts(start, count) }.to_vec()),
        };
        let whole = vec![libc::iovec { iov_base: call.pointer(1), iov_len: call.word(2) }];
        let plain =
            Self { parts: whole, flags: None, address: ptr::null_mut(), message: ptr::null_mut() };
        let mut transfer = match call.number() {
            libc::SYS_read | libc::SYS_write => plain,
            libc::SYS_readv | libc::SYS_writev => {
                Self { parts: list(call.pointer(1), call.int(2) as usize)?, ..plain }
            }
            libc::SYS_recvfrom | libc::SYS_sendto => {
                Self { flags: Some(call.int(3)), address: call.pointer(4), ..plain }
            }
            _ => {
                // SAFETY: the caller makes the same promise.
                let message = unsafe { call.pointer::<libc::msghdr>(1).as_ref() }
                    .ok_or(Error::Number(libc::EFAULT))?;
                let parts = list(message.msg_iov, message.msg_iovlen)?;
                Self {
                    parts,
                    flags: Some(call.int(2)),
                    address: message.msg_name.cast(),
                    message: call.pointer(1),
                }
            }
        };
        transfer.parts.retain(|part| part.iov_len > 0);
        match transfer.parts.iter().any(|part| part.iov_base.is_null()) {
            true => fail(libc::EFAULT),
            false => Ok(transfer),
        }
    }

    fn has(&self, flag: c_int) -> bool {
        self.flags.is_some_and(|flags| flags & flag != 0)
    }

    fn length(&self) -> usize {
        self.parts.iter().map(|part| part.iov_len).sum()
    }

    fn gather(&self) -> Cow<'_, [u8]> {
        // SAFETY: each part is a buffer of the caller's.
        let bytes = |part: &libc::iovec| unsafe {
            slice::from_raw_parts(part.iov_base.cast::<u8>(), part.iov_len)
        };
        match &self.parts[..] {
            [only] => bytes(only).into(),
            parts => Vec::from_iter(parts.iter().map(bytes)).concat().into(),
        }
    }

    /// Copies `bytes` to the buffers, after the first `skipped` of those.
    fn scatter(&self, mut skipped: usize, mut bytes: &[u8]) {
        for part in &self.parts {
            let start = skipped.min(part.iov_len);
            let own;
            (own, bytes) = bytes.split_at(bytes.len().min(part.iov_len - start));
            // SAFETY: the part is a buffer of the caller's, with room for them.
            unsafe { part.iov_base.cast::<u8>().add(start).copy_from(own.as_ptr(), own.len()) };
            skipped -= start;
        }
    }

    fn plan_wait(&self, own: &dyn Descriptor, timeout: c_int, plan: &mut Plan) {
        if !self.has(libc::MSG_DONTWAIT) {
            plan.wait_as(own, timeout);
        }
    }

    fn may_wait(&self, own: &dyn Descriptor) -> bool {
        !self.has(libc::MSG_DONTWAIT) && !own.common().is_nonblocking()
    }
}

fn is_stream(own: &dyn Descriptor) -> bool {
    own.as_socket().is_some_and(|socket| socket.state().kind().style == libc::SOCK_STREAM)
}

/// Whether it writes to the test's own stdout or stderr, which no thread can see.
pub(in crate::system) fn is_printing(cx: &Context, call: Call) -> bool {
    matches!(call.number(), libc::SYS_write | libc::SYS_writev)
        && (libc::STDOUT_FILENO..=libc::STDERR_FILENO).contains(&call.int(0))
        && !table::is_output_redirected(cx)
}

/// TCP leaves such an error for the next call, if this one has moved some bytes.
fn has_error(own: &dyn Descriptor) -> bool {
    own.as_socket()
        .is_some_and(|own| own.state().kind().family != libc::AF_UNIX && own.state().has_error())
}

/// A call that has moved some bytes returns their number, whatever ended it.
fn unless_moved(moved: usize, result: Result<isize>) -> Result<isize> {
    match result {
        Err(Error::Number(_)) if moved > 0 => Ok(moved as isize),
        result => result,
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn receive(cx: &Context, call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    let (transfer, mut moved) = (unsafe { Transfer::of(call) }?, 0);
    let (flags, wanted) = (transfer.flags.unwrap_or(0), transfer.length());
    if flags & !RECEIVE_FLAGS != 0
        || (transfer.has(libc::MSG_WAITALL) && transfer.has(libc::MSG_PEEK))
    {
        return refuse(format!("recv, with flags {flags:#x}"));
    }
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan.add(own);
        own.add_watched(&mut plan.footprint);
        transfer.plan_wait(own, libc::SO_RCVTIMEO, plan);
    };
    let name = if transfer.flags.is_some() { &"recv" } else { &"read" };
    let result = steps::on(cx, name, call.int(0), &plan, &mut |own, now| {
        if moved > 0 && has_error(&**own) && own.unread()? == 0 {
            return Ok(Attempt::Changed(moved as isize));
        }
        let read = Read {
            most: wanted - moved,
            peeks: transfer.has(libc::MSG_PEEK),
            may_wait: transfer.may_wait(&**own),
            now,
        };
        let received = match real::kind_of(&**own) {
            Some(RealKind::Random) if transfer.flags.is_none() => random::draw(cx, wanted).into(),
            // SAFETY: the caller makes the same promise.
            Some(_) => return unsafe { make(call) }.map(Attempt::Changed),
            None if transfer.flags.is_some() => socket_of(&**own)?.read(read)?,
            None if wanted == 0 && own.as_socket().is_some() => return Ok(Attempt::Looked(0)),
            None => own.read(read)?,
        };
        transfer.scatter(moved, &received.bytes);
        moved += received.bytes.len();
        let sender = own.as_socket().zip(received.sender.as_ref());
        let sender =
            sender.map(|(socket, sender)| addresses::encode(socket.state().kind(), Some(sender)));
        // SAFETY: the caller makes the same promise.
        unsafe {
            let length = match transfer.message.as_mut() {
                Some(message) => {
                    message.msg_controllen = 0;
                    message.msg_flags = if received.cut > 0 { libc::MSG_TRUNC } else { 0 };
                    &raw mut message.msg_namelen
                }
                None => call.pointer(5),
            };
            if !transfer.address.is_null() && moved == received.bytes.len() {
                addresses::put(&sender.unwrap_or_default(), transfer.address, length);
            }
        }
        if transfer.has(libc::MSG_WAITALL)
            && is_stream(&**own)
            && moved < wanted
            && !received.bytes.is_empty()
        {
            return Ok(Attempt::Advanced);
        }
        let result =
            (moved + if transfer.has(libc::MSG_TRUNC) { received.cut } else { 0 }) as isize;
        Ok(if read.peeks { Attempt::Looked(result) } else { Attempt::Changed(result) })
    });
    unless_moved(moved, result)
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn send(cx: &Context, call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    let (transfer, message) = unsafe {
        if is_printing(cx, call) {
            return make(call);
        }
        let transfer = Transfer::of(call)?;
        let message = transfer.message.as_ref();
        (transfer, message)
    };
    if message.is_some_and(|message| message.msg_controllen > 0) {
        return refuse("sendmsg, with ancillary data such as a descriptor");
    }
    let length = message.map_or(call.int(5), |message| message.msg_namelen as c_int);
    let address = |own: &dyn Descriptor| {
        let kind =
            own.as_socket().filter(|_| !transfer.address.is_null() && length != 0)?.state().kind();
        // SAFETY: the caller makes the same promise.
        Some(unsafe { addresses::read(kind, transfer.address, length) })
    };
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        match address(own) {
            Some(address) => plan_for_address(own, address, plan),
            None => plan.add(own),
        }
        transfer.plan_wait(own, libc::SO_SNDTIMEO, plan);
    };
    let (bytes, mut moved, mut raises) = (transfer.gather(), 0, false);
    let name = if transfer.flags.is_some() { &"send" } else { &"write" };
    let result = steps::on(cx, name, call.int(0), &plan, &mut |own, _| {
        if moved > 0 && has_error(&**own) {
            return Ok(Attempt::Changed(moved as isize));
        }
        let flags =
            transfer.flags.unwrap_or(0) & if is_stream(&**own) { !libc::MSG_MORE } else { !0 };
        raises =
            !transfer.has(libc::MSG_NOSIGNAL) && (is_stream(&**own) || own.as_socket().is_none());
        moved += match address(&**own) {
            // SAFETY: the caller makes the same promise.
            _ if real::kind_of(&**own).is_some() => {
                return unsafe { make(call) }.map(Attempt::Changed)
            }
            _ if bytes.is_empty()
                && call.number() == libc::SYS_writev
                && own.as_socket().is_some() =>
            {
                0
            }
            _ if flags & !SEND_FLAGS != 0 => return refuse(format!("send, with flags {flags:#x}")),
            Some(address) => {
                let (socket, address) = (socket_of(&**own)?, addresses::located(&address?)?);
                addresses::expect_private("sendto", &table::network(cx), socket.state(), &address)?;
                socket.send_to(&bytes[moved..], address)?
            }
            None if transfer.flags.is_some() => socket_of(&**own)?.write(&bytes[moved..])?,
            None => own.write(&bytes[moved..])?,
        };
        let goes_on = moved < bytes.len() && transfer.may_wait(&**own);
        Ok(if goes_on { Attempt::Advanced } else { Attempt::Changed(moved as isize) })
    });
    if raises && matches!(result, Err(Error::Number(libc::EPIPE))) {
        signals::send(cx, libc::SIGPIPE, signals::Target::Thread)?;
    }
    unless_moved(moved, result)
}

/// `splice` or `sendfile`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn relay(cx: &Context, call: Call) -> Result<isize> {
    let is_splice = call.number() == libc::SYS_splice;
    let (name, [source, offset, sink, length]) =
        if is_splice { (&"splice", [0, 1, 2, 4]) } else { (&"sendfile", [1, 2, 0, 3]) };
    let (source, sink) = (call.int(source), call.int(sink));
    if table::get(cx, source).or(table::get(cx, sink)).is_none() {
        // SAFETY: the caller makes the same promise.
        return unsafe { files::on_all_files(cx, name, call, false) };
    }
    if is_splice && call.word(3) != 0 {
        return refuse("splice, to an offset");
    }
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan.add(own);
        let Ok(sink) = real::resolve(cx, sink) else { return plan.add_numbers() };
        plan.add(&*sink);
        let never_waits = is_splice && call.int(5) as u32 & libc::SPLICE_F_NONBLOCK != 0;
        if !never_waits && !own.common().is_nonblocking() && !sink.common().is_nonblocking() {
            plan.wait_as(&*sink, libc::SO_SNDTIMEO);
            if own.as_socket().is_some() || sink.as_socket().is_none() {
                plan.wait_as(own, libc::SO_RCVTIMEO);
            }
        }
    };
    steps::on(cx, name, source, &plan, &mut |source, _| {
        let (sink, file) = (real::resolve(cx, sink)?, downcast::<Real>(source.clone()));
        let has_pipe =
            [source, &sink].iter().any(|&own| downcast::<PipeEnd>(own.clone()).is_some());
        // SAFETY: the offset is valid or null.
        let offset = unsafe { call.pointer::<i64>(offset).as_mut() };
        let is_random = real::kind_of(&**source) == Some(RealKind::Random);
        if (if is_splice { !has_pipe } else { file.is_none() })
            || is_random
            || (offset.is_some() && file.is_none())
        {
            return fail(libc::EINVAL);
        }
        // Only what the sink takes may leave the source.
        let look = Read {
            most: call.word(length).min(LONGEST_RELAY),
            peeks: true,
            may_wait: true,
            now: Duration::ZERO,
        };
        let found = file.map_or_else(
            || source.read(look),
            |file| file.read_at(look, offset.as_deref().copied()),
        )?;
        let moved = if found.bytes.is_empty() { 0 } else { sink.write(&found.bytes)? };
        match offset {
            Some(offset) => *offset += moved as i64,
            None if moved > 0 => _ = source.read(Read { most: moved, peeks: false, ..look })?,
            None => {}
        }
        Ok(Attempt::Changed(moved as isize))
    })
}
