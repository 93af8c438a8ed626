//! The processor's time-stamp counter, in virtual time.

use std::arch::x86_64 as real;
use std::panic::Location;
use std::time::Duration;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::{Context, Simulated};

const TICKS_PER_NANOSECOND: u64 = 3;
/// The machine has been up for some days.
const START: u64 = 1 << 50;
const RDTSC: [u8; 2] = [0x0f, 0x31];
const RDTSCP: [u8; 3] = [0x0f, 0x01, 0xf9];

fn ticks(cx: &Context, elapsed: Duration) -> u64 {
    cx.note_use(Simulated::Time);
    START.wrapping_add((elapsed.as_nanos() as u64).wrapping_mul(TICKS_PER_NANOSECOND))
}

/// # Safety
/// As for core's.
pub unsafe fn _rdtsc() -> u64 {
    match Context::of_caller() {
        Some(cx) => Context::pause(|| ticks(&cx, cx.elapsed(Location::caller()))),
        // SAFETY: every x86-64 processor has the instruction.
        None => unsafe { real::_rdtsc() },
    }
}

/// # Safety
/// As for core's.
pub unsafe fn __rdtscp(processor: *mut u32) -> u64 {
    // SAFETY: the caller makes the same promise.
    unsafe {
        processor.write(0);
        _rdtsc()
    }
}

/// Says whether the instructions raise `SIGSEGV`, in this thread and its forks.
pub(super) fn set_trap(is_on: bool) {
    let mode = if is_on { libc::PR_TSC_SIGSEGV } else { libc::PR_TSC_ENABLE };
    let arguments = [libc::PR_SET_TSC as usize, mode as usize];
    // SAFETY: no pointer is passed.
    unsafe { Call::new(libc::SYS_prctl, arguments).make() };
}

/// Does the work of the instruction that has raised `SIGSEGV`, if it is one of the two. The handler
/// has one stack for all threads, so it can take no step.
///
/// # Safety
/// The kernel must have refused an instruction at that address, which can then be read.
pub(super) unsafe fn emulate(registers: &mut [libc::greg_t]) -> bool {
    let place = registers[libc::REG_RIP as usize] as *const u8;
    // SAFETY: a byte is read only if those before it begin an instruction that long.
    let is_at =
        |code: &[u8]| code.iter().enumerate().all(|(at, byte)| unsafe { *place.add(at) == *byte });
    let Some(code) = [&RDTSC[..], &RDTSCP].into_iter().find(|code| is_at(code)) else {
        return false;
    };
    let ticks = Context::of_caller().map_or(START, |cx| {
        if super::vdso::contains(place.addr()) {
            cx.unsupported(
                "a clock that is read through the vDSO, which this kernel does not let us change",
            );
        }
        cx.note_forced_order();
        ticks(&cx, cx.elapsed_without_step())
    });
    registers[libc::REG_RAX as usize] = (ticks as u32).into();
    registers[libc::REG_RDX as usize] = (ticks >> 32) as i64;
    if code == RDTSCP {
        registers[libc::REG_RCX as usize] = 0;
    }
    registers[libc::REG_RIP as usize] += code.len() as i64;
    true
}
