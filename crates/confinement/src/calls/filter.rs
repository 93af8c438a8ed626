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

fn filter(traps: fn(c_long) -> bool) -> Vec<libc::sock_filter> {
    let instruction = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| {
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0)
    };
    // The last two say how many instructions to skip if the test holds, and if it does not.
    let test = |test: u32, value: u32, yes, no| {
        instruction(libc::BPF_JMP | test | libc::BPF_K, value, yes, no)
    };
    let end = |action| instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    let (allow, trap) = (end(libc::SECCOMP_RET_ALLOW), end(libc::SECCOMP_RET_TRAP));
    let (place, own_place) =
        (offset_of!(libc::seccomp_data, instruction_pointer), raw::return_address());

    let argument = |index: usize| offset_of!(libc::seccomp_data, args) + index * size_of::<u64>();
    const UPPER: usize = size_of::<u32>();

    let mut filter = vec![
        load(offset_of!(libc::seccomp_data, arch)),
        test(libc::BPF_JEQ, ARCHITECTURE, 1, 0),
        end(libc::SECCOMP_RET_KILL_PROCESS),
        load(place),
        test(libc::BPF_JEQ, own_place as u32, 0, 3),
        load(place + UPPER),
        test(libc::BPF_JEQ, (own_place >> 32) as u32, 0, 1),
        allow,
        load(offset_of!(libc::seccomp_data, nr)),
        // Memory allocators map memory that is no file's.
        test(libc::BPF_JEQ, libc::SYS_mmap as u32, 0, 4),
        load(argument(3)),
        test(libc::BPF_JSET, libc::MAP_ANONYMOUS as u32, 0, 1),
        allow,
        trap,
    ];
    if traps(libc::SYS_clone) {
        // A signal handler cannot start a thread, so the C library starts the harness's own.
        filter.extend([
            test(libc::BPF_JEQ, libc::SYS_clone as u32, 0, 8),
            load(argument(0)),
            test(libc::BPF_JSET, libc::CLONE_THREAD as u32, 0, 5),
            load(place + UPPER),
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
