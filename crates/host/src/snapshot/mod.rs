//! Putting a process back as it was: its private memory, its registers, its descriptors and its signal mask.
//!
//! - Whole: all writable memory goes back together, the C library's too. So to the code that took the
//!   snapshot it is as if [`take`] returned again, in a fork.
//! - Guarded: any system call whose effect could not be undone ends the process instead.
//!
//! The work is done on a stack of its own, and allocates nothing. The process must have one thread.

mod calls;
mod pages;

use std::io;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use selvedge_confinement::calls::{exit, Call};

use crate::process::{map, thread};
use calls::Changes;
use pages::Pages;

const OWN_STACK: usize = 1 << 20;
/// `malloc` must find all that a schedule needs without asking the kernel.
const MALLOC_SLACK: usize = 96 << 20;

/// What outlives a restoring. It is in memory that is not put back, just above this module's stack.
#[repr(C, align(16))]
struct State {
    /// Where [`save_and_call`] left the registers. The assembly relies on its coming first.
    stack_pointer: usize,
    control_block: usize,
    other_segment: usize,
    pages: Pages,
    changes: Changes,
}

static STATE: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

/// From now on the process's system calls are guarded, so it starts no thread.
pub(crate) fn prepare() -> io::Result<()> {
    // SAFETY: no pointer is passed but the block's own. The state's memory is new, aligned and large enough.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        // One write would otherwise make 2 MiB to put back.
        libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
        crate::memory::scratch::open();
        libc::free(std::hint::black_box(libc::malloc(MALLOC_SLACK)));
        let (changes, pages) = (Changes::begin()?, Pages::list()?);
        let state = map(0, OWN_STACK + size_of::<State>(), libc::MAP_PRIVATE)?
            .add(OWN_STACK)
            .cast::<State>();
        state.write(State { stack_pointer: 0, control_block: 0, other_segment: 0, pages, changes });
        STATE.store(state, Relaxed);
    }
    calls::guard()
}

/// Returns once now, and again after each [`restore`]. It fails if a descriptor has been opened since
/// [`prepare`], since the file behind it could change.
pub(crate) fn take() -> io::Result<()> {
    calls::expect_no_new_descriptor()?;
    let state = STATE.load(Relaxed);
    // SAFETY: `prepare` has set the state, and nothing else is using it.
    unsafe {
        (*state).changes.start_from_here();
        (*state).control_block = thread::register();
        (*state).other_segment = thread::other_register();
        save_and_call(state, copy);
    }
    Ok(())
}

pub(crate) fn is_taken() -> bool {
    // SAFETY: as above.
    unsafe { (*STATE.load(Relaxed)).control_block != 0 }
}

pub(crate) fn restore() -> ! {
    if !is_taken() {
        give_up();
    }
    // SAFETY: `take` has set the state, and nothing that is running now will go on.
    unsafe { call_and_resume(STATE.load(Relaxed), put_back) }
}

/// Ends a process that cannot be restored. Its parent does the work again on forks.
fn give_up() -> ! {
    exit(1)
}

/// Makes a call of this module's own, which the guard does not see.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn call<const N: usize>(number: libc::c_long, arguments: [usize; N]) -> usize {
    // SAFETY: the caller makes the same promise.
    usize::try_from(unsafe { Call::new(number, arguments).make_unguarded() })
        .unwrap_or_else(|_| give_up())
}

extern "C" fn copy(state: &mut State) {
    state.pages.copy();
}

extern "C" fn put_back(state: &mut State) {
    thread::set_register(state.control_block);
    thread::set_other_register(state.other_segment);
    state.changes.undo();
    state.pages.put_back();
}

/// Leaves the registers that a call must keep on the caller's stack, with the modes and the flags of floating
/// point, and goes on as [`call_and_resume`].
#[unsafe(naked)]
unsafe extern "C" fn save_and_call(state: *mut State, work: extern "C" fn(&mut State)) {
    std::arch::naked_asm!(
        "push rbp", "push rbx", "push r12", "push r13", "push r14", "push r15",
        "sub rsp, 40", "stmxcsr [rsp]", "fnstenv [rsp + 4]",
        "mov [rdi], rsp",
        "jmp {}", sym call_and_resume,
    )
}

/// Runs `work` on the stack below the `state`, and then returns from [`save_and_call`].
#[unsafe(naked)]
unsafe extern "C" fn call_and_resume(state: *mut State, work: extern "C" fn(&mut State)) -> ! {
    std::arch::naked_asm!(
        "mov rbx, rdi",
        "mov rsp, rdi",
        "call rsi",
        "mov rsp, [rbx]",
        "ldmxcsr [rsp]",
        "fldenv [rsp + 4]",
        "add rsp, 40",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbx",
        "pop rbp",
        "ret",
    )
}
