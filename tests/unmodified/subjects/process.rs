//! Tests of what Linux and std keep for a process, and for each of its threads. Each module is named
//! for what `selvedge test` should say. Those of `passed` pass under `cargo test` too.

use std::ffi::{c_int, CStr};
use std::io::{self, Write};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, AtomicU32};
use std::thread::{self, spawn};
use std::{fs, mem, panic};

fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (a, b) = (scope.spawn(a), b());
        (a.join().unwrap(), b)
    })
}

/// Each of two threads stores, passes its barrier and loads. Returns whether either saw the other.
fn is_ordered(barriers: [fn(); 2]) -> bool {
    let flags = [AtomicU32::new(0), AtomicU32::new(0)];
    let side = |own: usize| {
        flags[own].store(1, Relaxed);
        barriers[own]();
        flags[1 - own].load(Relaxed)
    };
    both(|| side(0), || side(1)) != (0, 0)
}

/// Returns whether it was blocked before.
fn change_mask(how: c_int, signal: c_int) -> bool {
    unsafe {
        let (mut new, mut old) = mem::zeroed();
        libc::sigaddset(&mut new, signal);
        assert_eq!(libc::pthread_sigmask(how, &new, &mut old), 0);
        libc::sigismember(&old, signal) == 1
    }
}

fn handle(signal: c_int, handler: extern "C" fn(c_int)) -> libc::sighandler_t {
    unsafe { libc::signal(signal, handler as libc::sighandler_t) }
}

fn read_counter() {
    unsafe { std::arch::asm!("rdtsc", out("eax") _, out("edx") _) };
}

/// Returns the places of two counters, in the order in which an epoll reports them after `signal`.
fn order_of_events(signal: impl FnOnce([c_int; 2])) -> [u64; 2] {
    unsafe {
        let (epoll, counters) = (libc::epoll_create1(0), [0; 2].map(|_| libc::eventfd(0, 0)));
        let mut events = [0, 1].map(|u64| libc::epoll_event { events: libc::EPOLLIN as _, u64 });
        for (counter, event) in counters.into_iter().zip(&mut events) {
            libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, counter, event);
        }
        signal(counters);
        assert_eq!(libc::epoll_wait(epoll, events.as_mut_ptr(), 2, 0), 2);
        events.map(|event| event.u64)
    }
}

mod passed {
    use super::*;

    #[test]
    fn a_mask_is_inherited_and_then_a_threads_own() {
        change_mask(libc::SIG_BLOCK, libc::SIGUSR1);
        assert!(spawn(|| change_mask(libc::SIG_UNBLOCK, libc::SIGUSR1)).join().unwrap());
        assert!(change_mask(libc::SIG_UNBLOCK, libc::SIGUSR1));
    }

    #[test]
    fn a_blocked_signal_waits() {
        static TAKEN: AtomicU32 = AtomicU32::new(0);
        extern "C" fn take(_: c_int) {
            TAKEN.fetch_add(1, SeqCst);
        }
        handle(libc::SIGUSR2, take);
        change_mask(libc::SIG_BLOCK, libc::SIGUSR2);
        unsafe {
            libc::raise(libc::SIGUSR2);
            let mut pending = mem::zeroed();
            libc::sigpending(&mut pending);
            assert_eq!((libc::sigismember(&pending, libc::SIGUSR2), TAKEN.load(SeqCst)), (1, 0));
        }
        change_mask(libc::SIG_UNBLOCK, libc::SIGUSR2);
        assert_eq!(TAKEN.load(SeqCst), 1);
    }

    #[test]
    fn the_counter_is_read_whatever_becomes_of_faults() {
        extern "C" fn abort(_: c_int) {
            std::process::abort();
        }
        change_mask(libc::SIG_BLOCK, libc::SIGSEGV);
        read_counter();
        handle(libc::SIGSEGV, abort);
        read_counter();
        unsafe { libc::signal(libc::SIGSEGV, libc::SIG_DFL) };
        read_counter();
    }

    #[test]
    fn each_thread_has_its_own_attributes() {
        let attributes = || unsafe {
            let (mut name, mut stack, mut cpus) = ([0; 16], mem::zeroed(), mem::zeroed());
            libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr(), name.len());
            libc::sigaltstack(null(), &mut stack);
            libc::sched_getaffinity(0, size_of_val(&cpus), &mut cpus);
            let name = CStr::from_ptr(name.as_ptr()).to_owned();
            (name, stack.ss_size, libc::CPU_COUNT(&cpus), libc::getpriority(libc::PRIO_PROCESS, 0))
        };
        let before = attributes();
        let worker = move || unsafe {
            assert_eq!(attributes().0, c"worker".to_owned());
            let (memory, mut cpus) = (vec![0_u8; 70_000].leak(), mem::zeroed());
            let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: 70_000 };
            libc::sched_getaffinity(0, size_of_val(&cpus), &mut cpus);
            let last = (0..libc::CPU_SETSIZE).rfind(|&cpu| libc::CPU_ISSET(cpu as usize, &cpus)).unwrap();
            libc::CPU_ZERO(&mut cpus);
            libc::CPU_SET(last as usize, &mut cpus);
            libc::pthread_setname_np(libc::pthread_self(), c"other".as_ptr());
            libc::sigaltstack(&stack, null_mut());
            libc::sched_setaffinity(0, size_of_val(&cpus), &cpus);
            libc::setpriority(libc::PRIO_PROCESS, 0, 19);
            assert_eq!(attributes(), (c"other".to_owned(), 70_000, 1, 19));
            assert_eq!(libc::sched_getcpu(), last);
        };
        thread::Builder::new().name("worker".into()).spawn(worker).unwrap().join().unwrap();
        assert_eq!(attributes(), before);
    }

    #[test]
    fn the_process_id_leads_to_the_process() {
        let id = std::process::id();
        assert_eq!(fs::read_link(format!("/proc/{id}/exe")).unwrap(), std::env::current_exe().unwrap());
        assert_eq!(unsafe { libc::kill(id as c_int, 0) }, 0);
    }

    #[test]
    fn an_epoll_reports_in_the_order_of_readiness() {
        let signal = |[a, b]: [c_int; 2]| _ = [b, a].map(|own| unsafe { libc::eventfd_write(own, 1) });
        assert_eq!(order_of_events(signal), [1, 0]);
    }

    #[test]
    fn pthread_once_orders_memory() {
        static VALUE: AtomicU32 = AtomicU32::new(0);
        static mut ONCE: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
        extern "C" fn set() {
            VALUE.store(1, Relaxed);
        }
        let get = || (unsafe { libc::pthread_once(&raw mut ONCE, set) }, VALUE.load(Relaxed));
        assert_eq!(both(get, get), ((0, 1), (0, 1)));
    }

    #[test]
    fn the_lock_of_a_stream_orders_memory() {
        let values = [AtomicU32::new(0), AtomicU32::new(0)];
        let (output, input) = (io::stdout().lock(), io::stdin().lock());
        let look = || {
            io::stdout().flush().unwrap();
            let first = values[0].load(Relaxed);
            drop(io::stdin().lock());
            [first, values[1].load(Relaxed)]
        };
        let set = || {
            values[0].store(1, Relaxed);
            drop(output);
            values[1].store(1, Relaxed);
            drop(input);
        };
        assert_eq!(both(look, set).0, [1, 1]);
    }

    #[test]
    fn membarrier_and_mfence_are_fences() {
        fn barrier(command: c_int) {
            assert_eq!(unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }, 0);
        }
        barrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        assert!(is_ordered([|| compiler_fence(SeqCst), || barrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)]));
        assert!(is_ordered([|| unsafe { std::arch::x86_64::_mm_mfence() }; 2]));
    }

    #[test]
    fn the_expectation_may_stand_inside() {
        #![should_panic = "inside"]
        panic!("inside");
    }
}

mod failed {
    use super::*;

    /// Two threads each save a setting, change it and put it back.
    fn assert_restored<T: PartialEq + Copy + Sync>(temporary: T, replace: impl Fn(T) -> T + Sync) {
        let original = replace(temporary);
        replace(original);
        let borrow = || _ = replace(replace(temporary));
        both(borrow, borrow);
        assert!(replace(original) == original, "it was not restored");
    }

    #[test]
    fn a_signals_action_is_restored() {
        assert_restored(libc::SIG_IGN, |new| unsafe { libc::signal(libc::SIGUSR1, new) });
    }

    #[test]
    fn a_limit_is_restored() {
        assert_restored(500, |new| unsafe {
            let mut old = mem::zeroed();
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut old);
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: new, ..old });
            old.rlim_cur
        });
    }

    #[test]
    fn a_files_flags_are_restored() {
        let file = std::os::fd::IntoRawFd::into_raw_fd(fs::File::open("Cargo.toml").unwrap());
        assert_restored(libc::O_NONBLOCK, |new| unsafe {
            (libc::fcntl(file, libc::F_GETFL), libc::fcntl(file, libc::F_SETFL, new)).0
        });
    }

    #[test]
    fn the_panic_hook_is_restored() {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        panic::set_hook(Box::new(|_| _ = CALLS.fetch_add(1, SeqCst)));
        let borrow = || panic::set_hook(panic::take_hook());
        both(borrow, borrow);
        let _ = panic::catch_unwind(|| panic!());
        assert!(CALLS.load(SeqCst) == 1, "it was not restored");
    }

    #[test]
    fn a_page_is_opened_for_each_write() {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = unsafe { libc::mmap(null_mut(), 1, libc::PROT_READ, flags, -1, 0) } as usize;
        let write = |offset| unsafe {
            libc::mprotect(page as _, 1, libc::PROT_WRITE);
            (page as *mut u8).add(offset).write_volatile(1);
            libc::mprotect(page as _, 1, libc::PROT_READ);
        };
        both(|| write(0), || write(1));
    }

    #[test]
    fn a_mutex_is_destroyed_in_use() {
        static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
        let lock = || unsafe {
            libc::pthread_mutex_lock(&raw mut MUTEX) == 0 && libc::pthread_mutex_unlock(&raw mut MUTEX) == 0
        };
        both(lock, || assert_eq!(unsafe { libc::pthread_mutex_destroy(&raw mut MUTEX) }, 0));
    }

    #[test]
    fn two_streams_are_taken_in_both_orders() {
        both(|| _ = (io::stdout().lock(), io::stdin().lock()), || _ = (io::stdin().lock(), io::stdout().lock()));
    }

    #[test]
    fn an_epoll_reports_in_either_order() {
        let signal = |counter| unsafe { libc::eventfd_write(counter, 1) };
        assert_eq!(order_of_events(|[a, b]| _ = both(|| signal(b), || signal(a))), [0, 1]);
    }

    #[test]
    fn an_operand_is_no_locked_instruction() {
        let barrier = || {
            let lock = 0_usize;
            unsafe { std::arch::asm!("/* {0} */", in(reg) lock) };
        };
        assert!(is_ordered([barrier; 2]));
    }

    #[test]
    fn the_process_id_and_the_random_device_replay() {
        let (device, mut bytes) = (fs::File::open("/dev/urandom").unwrap(), [0; 8]);
        std::os::unix::fs::FileExt::read_exact_at(&device, &mut bytes, 0).unwrap();
        panic!("{} drew {bytes:?}", std::process::id());
    }
}

mod unsupported {
    use super::*;

    #[test]
    fn getifaddrs() {
        unsafe { libc::getifaddrs(&mut null_mut()) };
    }

    #[test]
    fn task() {
        let _ = fs::read_dir("/proc/self/task");
    }

    #[test]
    fn another() {
        let (_sender, receiver) = std::sync::mpsc::channel::<()>();
        spawn(move || receiver.recv());
        change_mask(libc::SIG_BLOCK, libc::SIGWINCH);
        unsafe { libc::kill(libc::getpid(), libc::SIGWINCH) };
    }
}
