//! The seccomp filter, and the handler of its signal.

use std::ffi::{c_int, c_long, c_void};
use std::mem::offset_of;
use std::sync::OnceLock;
use std::{io, mem, ptr};

use super::raw::{self, Call};
use super::table::{subject, LAST_KNOWN};
use super::Origin;

/// `AUDIT_ARCH_X86_64`.
const ARCHITECTURE: u32 = 0xc000_003e;
/// The `si_code` of a signal from the filter.
const FROM_SECCOMP: c_int = 1;
/// The `si_errno` of one that is to end the process.
const ENDS: u32 = 1;
const PLACE: usize = offset_of!(libc::seccomp_data, instruction_pointer);
/// The offset of a word's upper half.
const UPPER: usize = size_of::<u32>();
/// The thread-locals of a model thread lie below this, and those of a real one above.
pub const LAST_MODEL_ADDRESS: usize = 0x1000_ffff_ffff;

/// Is given each trapped call, and returns its result.
type Handler = unsafe fn(Call, Origin) -> isize;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// For this process and its forks.
pub(super) fn install(traps: fn(c_long) -> bool, on_call: Handler) -> io::Result<()> {
    HANDLER.get_or_init(|| on_call);
    let mut filter = filter(traps);
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = on_trap;
    // SAFETY: all zeros is a valid `sigaction`, the handler has the signature that SA_SIGINFO
    // calls for, and the program outlives the call that copies it.
    let has_failed = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        // The handler may switch to another model thread, which may trap too.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
        // Some kernels would otherwise slow all of a filtered process's code, against Spectre.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | libc::SECCOMP_FILTER_FLAG_TSYNC;
        libc::sigaction(libc::SIGSYS, &action, ptr::null_mut()) != 0
            || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
            || libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) != 0
    };
    if has_failed {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// From now on this process ends, with status 1, at any of these calls that is not made by [`Call::make`].
pub fn end_at(numbers: &[c_long]) -> io::Result<()> {
    let mut filter = allowing_own_calls();
    let ending = end(libc::SECCOMP_RET_TRAP | ENDS);
    filter.extend(
        numbers.iter().flat_map(|&number| [test(libc::BPF_JEQ, number as u32, 0, 1), ending]),
    );
    filter.push(end(libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let arguments = [
        libc::SECCOMP_SET_MODE_FILTER as usize,
        libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW as usize,
        (&raw const program).addr(),
    ];
    // SAFETY: the program outlives the call that copies it.
    match unsafe { Call::new(libc::SYS_seccomp, arguments).make() } {
        0 => Ok(()),
        number => Err(io::Error::from_raw_os_error(-number as i32)),
    }
}

fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt, jf, k }
}

fn load(offset: usize) -> libc::sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0)
}

/// The last two say how many instructions to skip if the test holds, and if it does not.
fn test(test: u32, value: u32, yes: u8, no: u8) -> libc::sock_filter {
    instruction(libc::BPF_JMP | test | libc::BPF_K, value, yes, no)
}

fn end(action: u32) -> libc::sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0)
}

/// The start of a filter. For any other call, it goes on with the number loaded.
fn allowing_own_calls() -> Vec<libc::sock_filter> {
    let (allow, own_place) = (end(libc::SECCOMP_RET_ALLOW), raw::return_address());
    vec![
        load(offset_of!(libc::seccomp_data, arch)),
        test(libc::BPF_JEQ, ARCHITECTURE, 1, 0),
        end(libc::SECCOMP_RET_KILL_PROCESS),
        load(PLACE),
        test(libc::BPF_JEQ, own_place as u32, 0, 3),
        load(PLACE + UPPER),
        test(libc::BPF_JEQ, (own_place >> 32) as u32, 0, 1),
        allow,
        load(offset_of!(libc::seccomp_data, nr)),
    ]
}

fn filter(traps: fn(c_long) -> bool) -> Vec<libc::sock_filter> {
    let (allow, trap) = (end(libc::SECCOMP_RET_ALLOW), end(libc::SECCOMP_RET_TRAP));

    let argument = |index: usize| offset_of!(libc::seccomp_data, args) + index * size_of::<u64>();

    let mut filter = allowing_own_calls();
    filter.extend([
        // Memory allocators map memory that is no file's.
        test(libc::BPF_JEQ, libc::SYS_mmap as u32, 0, 4),
        load(argument(3)),
        test(libc::BPF_JSET, libc::MAP_ANONYMOUS as u32, 0, 1),
        allow,
        trap,
    ]);
    if traps(libc::SYS_clone) {
        // A signal handler cannot start a thread, so the C library starts the harness's own.
        filter.extend([
            test(libc::BPF_JEQ, libc::SYS_clone as u32, 0, 8),
            load(argument(0)),
            test(libc::BPF_JSET, libc::CLONE_THREAD as u32, 0, 5),
            load(PLACE + UPPER),
            test(libc::BPF_JEQ, 0, 3, 0),
            load(argument(4) + UPPER),
            test(libc::BPF_JGT, (LAST_MODEL_ADDRESS >> 32) as u32, 0, 1),
            allow,
            trap,
        ]);
    }
    let allowed =
        Vec::from_iter((0..=LAST_KNOWN).filter(|&own| subject(own).is_none() && !traps(own)));
    for run in allowed.chunk_by(|before, after| before + 1 == *after) {
        let (first, last) = (run[0] as u32, run[run.len() - 1] as u32);
        filter.extend([
            test(libc::BPF_JGT, last, 3, 0),
            test(libc::BPF_JGE, first, 0, 1),
            allow,
            trap,
        ]);
    }
    filter.push(trap);
    filter
}

extern "C" fn on_trap(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO both pointers are valid until the handler returns. The registers
    // hold a call that its caller was about to make, so its arguments are valid for it.
    unsafe {
        let Some(handler) = HANDLER.get().filter(|_| (*info).si_code == FROM_SECCOMP) else {
            return;
        };
        if (*info).si_errno == ENDS as c_int {
            super::exit(1);
        }
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let places = [
            libc::REG_RDI,
            libc::REG_RSI,
            libc::REG_RDX,
            libc::REG_R10,
            libc::REG_R8,
            libc::REG_R9,
        ];
        let call = Call::new(
            registers[libc::REG_RAX as usize],
            places.map(|place| registers[place as usize] as usize),
        );
        // The executable is at a low address.
        let is_low = registers[libc::REG_RIP as usize] >> 32 == 0;
        let origin = if is_low { Origin::Executable } else { Origin::SharedLibrary };
        registers[libc::REG_RAX as usize] = handler(call, origin) as i64;
        if call.number() == libc::SYS_rt_sigprocmask {
            // Returning from here restores this set.
            let saved = &raw mut (*context.cast::<libc::ucontext_t>()).uc_sigmask;
            Call::new(call.number(), [0, 0, saved.addr(), size_of::<u64>()]).make();
        }
    }
}
