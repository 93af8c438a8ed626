//! Opening, duplicating and closing descriptors, and changing their flags.

use std::ffi::c_int;
use std::rc::Rc;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;
use selvedge_kernel::{downcast, Descriptor, PipeEnd, Result};

use super::steps::{self, Attempt, Plan};
use super::{table, Name};
use crate::system::{make, refuse};

/// Gives a new object the number of a real descriptor. `flags` are those of the call that made it.
pub(super) fn adopt(cx: &Context, number: c_int, flags: c_int, descriptor: Rc<dyn Descriptor>) {
    descriptor.common().set_nonblocking(flags & libc::O_NONBLOCK != 0);
    table::set(cx, number, Some(descriptor));
    table::note_change(cx);
}

/// A call that returns a new descriptor, for which `create` gives the object.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn open(
    cx: &Context,
    name: Name,
    call: Call,
    flags: c_int,
    create: impl Fn() -> Result<Rc<dyn Descriptor>>,
) -> Result<isize> {
    steps::run(cx, name, &Plan::add_numbers, &mut |_| {
        // SAFETY: the caller makes the same promise.
        let number = unsafe { make(call) }?;
        adopt(cx, number as c_int, flags, create()?);
        Ok(Attempt::Changed(number))
    })
}

/// The same for a call that puts two at the argument with this `index`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn open_pair(
    cx: &Context,
    name: Name,
    call: Call,
    (index, flags): (usize, c_int),
    create: impl Fn() -> [Rc<dyn Descriptor>; 2],
) -> Result<isize> {
    steps::run(cx, name, &Plan::add_numbers, &mut |_| {
        // SAFETY: the caller makes the same promise, and the call has written both numbers.
        let numbers = unsafe { make(call).map(|_| call.pointer::<[c_int; 2]>(index).read()) }?;
        numbers.into_iter().zip(create()).for_each(|(number, own)| adopt(cx, number, flags, own));
        Ok(Attempt::Changed(0))
    })
}

/// `close`, `close_range`, and each way to duplicate a descriptor.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn renumber(cx: &Context, call: Call) -> Result<isize> {
    let (first, second) = (call.int(0), call.int(1));
    let (closed, duplicates) = match call.number() {
        libc::SYS_close => (Some(first..=first), false),
        libc::SYS_close_range => {
            let closes = call.int(2) as u32 & libc::CLOSE_RANGE_CLOEXEC == 0;
            (closes.then_some(first..=if second < 0 { c_int::MAX } else { second }), false)
        }
        libc::SYS_dup2 | libc::SYS_dup3 => ((first != second).then_some(second..=second), true),
        _ => (None, true),
    };
    let modelled =
        || closed.clone().map_or_else(Vec::new, |closed| table::modelled_among(cx, closed));
    let plan = |plan: &mut Plan| {
        let modelled = modelled();
        modelled.iter().flat_map(|&number| table::get(cx, number)).for_each(|own| plan.add(&*own));
        // Closing a file may release its lock.
        if closed
            .as_ref()
            .is_some_and(|closed| modelled != [*closed.start()] || closed.start() != closed.end())
        {
            plan.add_files();
        }
        plan.add_numbers();
    };
    steps::run(cx, if duplicates { &"dup" } else { &"close" }, &plan, &mut |_| {
        // SAFETY: the caller makes the same promise.
        let result = unsafe { make(call) }?;
        table::note_change(cx);
        let (modelled, original) = (modelled(), table::get(cx, first).filter(|_| duplicates));
        let mut ends_any = modelled.is_empty();
        for old in modelled.into_iter().flat_map(|number| table::set(cx, number, None)) {
            ends_any |= Rc::strong_count(&old) == 1;
        }
        if duplicates {
            table::set(cx, result as c_int, original);
        }
        // A thread that waits on a descriptor does not notice that one of its numbers has gone.
        Ok(if ends_any { Attempt::Changed(result) } else { Attempt::Looked(result) })
    })
}

/// `fcntl` or `ioctl`, on a modelled descriptor.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn configure(cx: &Context, call: Call) -> Result<isize> {
    let (is_fcntl, command) = (call.number() == libc::SYS_fcntl, call.int(1));
    let name = if is_fcntl { &"fcntl" } else { &"ioctl" };
    let is_about_number = match is_fcntl {
        true => command == libc::F_GETFD,
        false => [libc::FIOCLEX, libc::FIONCLEX, libc::TCGETS, libc::TCGETS2, libc::TIOCGWINSZ]
            .contains(&(command as u32).into()),
    };
    // SAFETY: the caller makes the same promise.
    unsafe {
        if is_about_number {
            return make(call);
        }
        steps::on(cx, name, call.int(0), &|own, plan| plan.add(own), &mut |own, _| {
            let (common, pipe) = (own.common(), downcast::<PipeEnd>(own.clone()));
            match (is_fcntl, command) {
                (true, libc::F_GETFL | libc::F_GETPIPE_SZ) => {
                    return make(call).map(Attempt::Looked)
                }
                (true, libc::F_SETFL) if call.int(2) & (libc::O_ASYNC | libc::O_DIRECT) == 0 => {
                    make(call)?;
                    common.set_nonblocking(call.int(2) & libc::O_NONBLOCK != 0);
                }
                (true, libc::F_SETPIPE_SZ) => {
                    let size = make(call)?;
                    if let Some((pipe, Err(error))) =
                        pipe.map(|pipe| (pipe.size(), pipe.resize(size as usize)))
                    {
                        return make(call.with(2, pipe)).and(Err(error));
                    }
                    return Ok(Attempt::Changed(size));
                }
                (false, _) if command == libc::FIONBIO as c_int => {
                    make(call)?;
                    common.set_nonblocking(*call.pointer::<c_int>(2) != 0);
                }
                (false, _) if command == libc::FIONREAD as c_int => {
                    let unread = own.unread()? as c_int;
                    cx.system_result(unread.into());
                    call.pointer::<c_int>(2).write(unread);
                }
                _ => {
                    return refuse(format!(
                        "{name}, with command {command:#x} on a pipe or a socket"
                    ))
                }
            }
            Ok(Attempt::Looked(0))
        })
    }
}
