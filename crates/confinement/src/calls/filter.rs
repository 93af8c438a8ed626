//! The seccomp filter, and the handler of its signal.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::sync::OnceLock;
use std::{io, mem, ptr};

use super::lifetime::changes_user;
use super::raw::{self, Call};
use super::table::{subject, LAST_KNOWN};

/// `AUDIT_ARCH_X86_64`.
const ARCHITECTURE: u32 = 0xc000_003e;
/// The `si_code` of a signal from the filter.
const FROM_SECCOMP: c_int = 1;

/// Is given each trapped call, and returns its result.
type Handler = unsafe fn(Call) -> isize;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// For this process and its forks.
pub(super) fn install(on_call: Handler) -> io::Result<()> {
    HANDLER.get_or_init(|| on_call);
    let mut filter = filter();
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

fn filter() -> Vec<libc::sock_filter> {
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

    let listed =
        (0..=LAST_KNOWN).filter(|&number| number != libc::SYS_mmap && subject(number).is_some());
    let listed = Vec::from_iter(listed.chain((0..=LAST_KNOWN).filter(|&own| changes_user(own))));
    // Counted from the first test of a listed number, to the test of where the call came from.
    let to_place = u8::try_from(listed.len() + 5).expect("a jump can skip the list") - 5;
    let mut filter = vec![
        load(offset_of!(libc::seccomp_data, arch)),
        test(libc::BPF_JEQ, ARCHITECTURE, 1, 0),
        end(libc::SECCOMP_RET_KILL_PROCESS),
        load(offset_of!(libc::seccomp_data, nr)),
        test(libc::BPF_JGT, LAST_KNOWN as u32, to_place + 4, 0),
        test(libc::BPF_JEQ, libc::SYS_mmap as u32, 0, 2),
        // Its flags. Memory allocators map memory that is no file's.
        load(offset_of!(libc::seccomp_data, args) + 3 * size_of::<u64>()),
        test(libc::BPF_JSET, libc::MAP_ANONYMOUS as u32, to_place, to_place + 1),
    ];
    let tests = listed.iter().zip((1..=to_place).rev());
    filter.extend(tests.map(|(&number, left)| test(libc::BPF_JEQ, number as u32, left, 0)));
    filter.extend([
        allow,
        load(place),
        test(libc::BPF_JEQ, own_place as u32, 0, 3),
        load(place + size_of::<u32>()),
        test(libc::BPF_JEQ, (own_place >> 32) as u32, 0, 1),
        allow,
        trap,
    ]);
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
        registers[libc::REG_RAX as usize] = handler(call) as i64;
    }
}
