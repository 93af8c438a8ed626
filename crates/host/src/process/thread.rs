//! A thread control block for each model thread, so that it is a thread to C and to std.
//!
//! The C library finds all that a thread has to itself through the `fs` register: `pthread_self`,
//! `errno`, keys and thread-locals. It makes a block in `pthread_create`, and the call of `clone` that
//! follows is answered here, with no thread started. A switch between model threads sets the register.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, mem, ptr};

use selvedge_confinement::calls::{error, Call};
use selvedge_engine::exec::ThreadId;

use super::stack;

/// What `getpid` gives in every schedule. It is above any id that Linux gives out.
pub(crate) const PROCESS_ID: i32 = 1 << 22;
const FIRST_ID: i32 = PROCESS_ID + 1;
/// Made before the fork, so that most schedules need make none.
const READY: usize = 8;
/// A thread's `pthread_t` is used again only after this many more threads have ended.
const LEAST_ENDED: usize = 256;
pub(crate) const ARCH_SET_FS: usize = 0x1002;
/// In `AT_HWCAP2`: a process may set the register by itself.
const HAS_FSGSBASE: u64 = 2;

/// It grows until it has room for the executable's thread-locals.
static SIZE: AtomicUsize = AtomicUsize::new(libc::PTHREAD_STACK_MIN);
static CAN_WRITE_REGISTER: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// `Some` while a block is made. It is then given the address of the block's id.
    static ID_ADDRESS: Cell<Option<usize>> = const { Cell::new(None) };
    static IS_MODEL_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_model_thread() -> bool {
    IS_MODEL_THREAD.get()
}

pub(crate) struct ControlBlock {
    handle: libc::pthread_t,
    id_address: usize,
    memory: Range<usize>,
}

struct Spare {
    ready: Vec<ControlBlock>,
    ended: VecDeque<ControlBlock>,
}

fn spare() -> MutexGuard<'static, Spare> {
    static SPARE: Mutex<Spare> = Mutex::new(Spare { ready: Vec::new(), ended: VecDeque::new() });
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `gettid` gives in a model thread.
pub(crate) fn id_of(thread: ThreadId) -> i32 {
    FIRST_ID + thread.index() as i32
}

pub(crate) fn with_id(id: i32) -> Option<ThreadId> {
    usize::try_from(id.checked_sub(FIRST_ID)?).ok().map(ThreadId::from_index)
}

/// For a job's process. The C library has forgotten any blocks of the process that it was forked from.
pub(crate) fn prepare() -> io::Result<()> {
    // SAFETY: no pointer is passed.
    CAN_WRITE_REGISTER
        .store(unsafe { libc::getauxval(libc::AT_HWCAP2) } & HAS_FSGSBASE != 0, Relaxed);
    let ready = (0..READY).map(|_| ControlBlock::new()).collect::<io::Result<_>>()?;
    *spare() = Spare { ready, ended: VecDeque::new() };
    Ok(())
}

/// Answers the C library when the harness has it start a thread. `None` for any other call.
pub(crate) fn intercept(call: Call) -> Option<isize> {
    match call.number() {
        // The filter cannot see this one's arguments. The C library then uses the other.
        libc::SYS_clone3 => Some(error(libc::ENOSYS)),
        libc::SYS_clone if ID_ADDRESS.get().is_some() => {
            ID_ADDRESS.set(Some(call.word(2)));
            Some(FIRST_ID as isize)
        }
        _ => None,
    }
}

impl ControlBlock {
    pub fn for_thread(thread: ThreadId) -> io::Result<Self> {
        let mut spare = spare();
        let oldest = (spare.ended.len() > LEAST_ENDED).then(|| spare.ended.pop_front()).flatten();
        let block = match oldest {
            Some(oldest) => oldest.renewed()?,
            None => spare.ready.pop().map_or_else(Self::new, Ok)?,
        };
        block.set_id(id_of(thread));
        Ok(block)
    }

    fn new() -> io::Result<Self> {
        match Self::within(stack::map_below(SIZE.load(Relaxed), 0)?) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                SIZE.store(2 * SIZE.load(Relaxed), Relaxed);
                Self::new()
            }
            block => block,
        }
    }

    fn within(memory: Range<usize>) -> io::Result<Self> {
        extern "C" fn never_runs(_: *mut c_void) -> *mut c_void {
            ptr::null_mut()
        }
        let mut handle = 0;
        ID_ADDRESS.set(Some(0));
        // SAFETY: the attributes are initialised, and nothing else uses the memory. The filter traps
        // a `clone` for a block at this address, so no thread starts.
        let number = unsafe {
            let mut attributes = mem::zeroed();
            libc::pthread_attr_init(&mut attributes);
            match libc::pthread_attr_setstack(&mut attributes, memory.start as _, memory.len()) {
                0 => libc::pthread_create(&mut handle, &attributes, never_runs, ptr::null_mut()),
                number => number,
            }
        };
        let id_address =
            ID_ADDRESS.take().filter(|address| number == 0 && memory.contains(address));
        let id_address = id_address.ok_or(io::Error::from_raw_os_error(number))?;
        Ok(Self { handle, id_address, memory })
    }

    /// The same memory, for a new thread.
    fn renewed(self) -> io::Result<Self> {
        self.set_id(0);
        // SAFETY: to the C library a thread whose id is 0 has ended, so this only frees its block.
        unsafe { libc::pthread_join(self.handle, ptr::null_mut()) };
        Self::within(self.memory)
    }

    fn set_id(&self, id: i32) {
        // SAFETY: the kernel would write a thread's id there.
        unsafe { (self.id_address as *mut i32).write(id) };
    }

    /// Runs a thread's whole life on this block. It is given the addresses of its thread-locals.
    pub fn run(self, life: impl FnOnce(Range<usize>)) {
        /// The compiler takes the register to be constant within a function.
        #[inline(never)]
        fn apart(work: impl FnOnce()) {
            work();
        }
        set_register(self.handle as usize);
        apart(|| {
            // SAFETY: this is `LC_GLOBAL_LOCALE`. It sets the tables of `isalpha`, as a thread's start does.
            unsafe { libc::uselocale(-1_isize as libc::locale_t) };
            IS_MODEL_THREAD.set(true);
            life(self.memory.clone());
            spare().ended.push_back(self);
        });
    }
}

/// Runs `switch`, in which other model threads run, and then gives this one its block back.
#[inline]
pub(crate) fn coming_back(switch: impl FnOnce()) {
    let own = register();
    switch();
    set_register(own);
}

#[inline]
pub(crate) fn register() -> usize {
    let own: usize;
    // SAFETY: a block begins with its own address.
    unsafe { std::arch::asm!("mov {}, fs:0", out(reg) own, options(nostack)) };
    own
}

#[inline]
pub(crate) fn set_register(block: usize) {
    // SAFETY: it is a whole block of the C library's, which no other thread is using.
    unsafe {
        if CAN_WRITE_REGISTER.load(Relaxed) {
            std::arch::asm!("wrfsbase {}", in(reg) block, options(nostack));
        } else {
            Call::new(libc::SYS_arch_prctl, [ARCH_SET_FS, block]).make();
        }
    }
}

/// The base of `gs`, which only a test would use. It is 0 where only a system call could set it.
pub(crate) fn other_register() -> usize {
    let mut base = 0;
    if CAN_WRITE_REGISTER.load(Relaxed) {
        // SAFETY: the kernel allows this instruction.
        unsafe { std::arch::asm!("rdgsbase {}", out(reg) base, options(nostack)) };
    }
    base
}

pub(crate) fn set_other_register(base: usize) {
    if CAN_WRITE_REGISTER.load(Relaxed) {
        // SAFETY: the kernel allows this instruction, and neither Rust nor the C library uses the register.
        unsafe { std::arch::asm!("wrgsbase {}", in(reg) base, options(nostack)) };
    }
}
