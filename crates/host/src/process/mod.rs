//! The process in which one schedule runs.
//!
//! - Fresh: it is forked from one in which no code of the test has run, or restored to that state.
//! - Placed: the model's heap and stacks are at fixed addresses, apart from the
//!   harness's own, so an address depends on nothing but the schedule.

mod arguments;
pub(crate) mod child;
mod code;
pub(crate) mod counter;
pub(crate) mod frames;
pub(crate) mod hook;
pub(crate) mod lookups;
pub(crate) mod reserve;
pub(crate) mod signals;
pub(crate) mod stack;
pub(crate) mod standard;
pub(crate) mod thread;
mod vdso;

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, ptr};

use selvedge_confinement::calls::Call;
use selvedge_confinement::files;
use selvedge_engine::protocol::test_run::Request;

use crate::test::Test;

/// The heap grows up from here and the stacks down, so the first of each share a page table.
pub(crate) const MIDDLE: usize = 0x1000_2010_0000;
const _: () = assert!(MIDDLE <= selvedge_confinement::calls::LAST_MODEL_ADDRESS);
pub(crate) const PAGE: usize = 4096;

/// The test that is being checked.
struct Subject {
    request: Request,
    test: &'static Test,
    number: u64,
}

static SUBJECT: AtomicPtr<Subject> = AtomicPtr::new(ptr::null_mut());

fn subject() -> Option<&'static Subject> {
    // SAFETY: it is null or has been leaked.
    unsafe { SUBJECT.load(Acquire).as_ref() }
}

/// Does once what each schedule would otherwise do.
pub(crate) fn prepare(request: &Request) -> io::Result<()> {
    if !request.is_trial && !request.is_debugging {
        code::move_to_huge_pages();
    }
    vdso::redirect();
    // The unwinder sets itself up at its first use.
    frames::capture();
    arguments::keep_only_first();
    files::make_memory_private()
}

/// Makes this process the one that checks a test.
pub(crate) fn begin(request: Request, test: &'static Test) -> &'static Request {
    let name = request.target.bytes().chain(request.test.bytes());
    let number = name.fold(0, |hash, byte| selvedge_engine::exec::mix(hash, byte.into())) >> 32;
    let subject = &*Box::leak(Box::new(Subject { request, test, number }));
    SUBJECT.store(ptr::from_ref(subject).cast_mut(), Release);
    &subject.request
}

pub(crate) fn request() -> Option<&'static Request> {
    subject().map(|subject| &subject.request)
}

pub(crate) fn test() -> &'static Test {
    subject().expect("a request has come").test
}

/// Tests run side by side, so they must not make the same "unique" names from the clock or by chance.
pub(crate) fn test_number() -> u64 {
    subject().map_or(0, |subject| subject.number)
}

pub(crate) fn is_debugging() -> bool {
    request().is_some_and(|request| request.is_debugging)
}

/// Keeps this process and its forks on the CPU that it is on. A child that starts on
/// another finds every cache cold, and that CPU asleep.
pub(crate) fn stay_on_this_cpu() {
    // SAFETY: all zeros is an empty set, which has that size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        if let Ok(cpu @ ..1024) = usize::try_from(libc::sched_getcpu()) {
            libc::CPU_SET(cpu, &mut set);
            libc::sched_setaffinity(0, size_of_val(&set), &set);
        }
    }
}

/// Maps zeroed memory, at `address` unless that is 0. It costs nothing until it is touched.
pub(crate) fn map(address: usize, size: usize, sharing: i32) -> io::Result<*mut u8> {
    let place = if address == 0 { 0 } else { libc::MAP_FIXED_NOREPLACE };
    let flags = libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | sharing | place;
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: no existing mapping is replaced, and the advice is for the new one.
    unsafe {
        let result =
            Call::new(libc::SYS_mmap, [address, size, access, flags as usize, usize::MAX]).make();
        let start =
            usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))?;
        Call::new(libc::SYS_madvise, [start, size, libc::MADV_NOHUGEPAGE as usize]).make();
        Ok(start as *mut u8)
    }
}
