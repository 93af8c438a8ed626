//! Tests that each leave something behind in their process, and fail if they find it there.
//!
//! Each schedule writes a line to descriptor 9: its test, its process's parent, and the order that it took.

#![cfg(test)]

use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{mpsc, Mutex};
use std::{env, fs, ptr, thread};

/// Ends each test. The line depends on the order of the threads, on stale reads, on an address and on random bytes.
fn interleave() {
    let (order, last) = (Mutex::new(String::new()), AtomicU64::new(0));
    let work = |own: u64| {
        for _ in 0..6 {
            let seen = last.load(Relaxed);
            last.store(own, Relaxed);
            *order.lock().unwrap() += &format!("{own}{seen}");
        }
    };
    thread::scope(|scope| (scope.spawn(|| work(1)), scope.spawn(|| work(2)), work(3)).2);
    let (test, order) = (thread::current(), order.into_inner().unwrap());
    let (parent, hash) = (unsafe { libc::getppid() }, RandomState::new().hash_one(order.as_ptr()));
    let line = format!("{} {parent} {order} {hash}\n", test.name().unwrap());
    assert_eq!(unsafe { libc::write(9, line.as_ptr().cast(), line.len()) }, line.len() as isize);
}

/// Does `act` only if another thread has lost a race, so most likely not in the first schedule.
fn sometimes(act: impl FnOnce()) {
    let is_set = AtomicU64::new(0);
    thread::scope(|scope| {
        scope.spawn(|| is_set.store(1, Relaxed));
        if is_set.load(Relaxed) == 1 {
            act();
        }
    });
}

mod restored {
    use super::*;

    #[test]
    fn pages_of_a_static() {
        static PAGES: [[AtomicU64; 512]; 64] = [const { [const { AtomicU64::new(0) }; 512] }; 64];
        let page = RandomState::new().hash_one(0) as usize % PAGES.len();
        assert_eq!(PAGES[page][7].swap(1, Relaxed), 0);
        interleave();
    }

    #[test]
    fn the_c_librarys_state() {
        assert_eq!(env::var_os("LEFT_BEHIND"), None);
        env::set_var("LEFT_BEHIND", "1");
        let [first, seeded] = unsafe { [libc::rand(), (libc::srand(1), libc::rand()).1] };
        assert_eq!(first, seeded);
        let block = unsafe { libc::calloc(1, 3 << 20).cast::<u8>() };
        assert_eq!(unsafe { block.add(2 << 20).replace(1) }, 0);
        interleave();
    }

    #[test]
    fn a_descriptor() {
        assert!(fs::File::open("/dev/zero").unwrap().into_raw_fd() < 40);
        interleave();
    }

    #[test]
    fn a_file() {
        fs::File::create_new("left-behind").unwrap().write_all(b"1").unwrap();
        interleave();
        assert_eq!(fs::read("left-behind").unwrap(), b"1");
    }

    #[test]
    fn a_socket() {
        let listener = std::net::TcpListener::bind("127.0.0.1:7001").unwrap();
        std::net::TcpStream::connect("127.0.0.1:7001").unwrap().write_all(b"1").unwrap();
        assert_eq!(listener.accept().unwrap().0.read(&mut [0; 9]).unwrap(), 1);
        std::mem::forget(listener);
        interleave();
    }

    #[test]
    fn the_masks() {
        assert_ne!(unsafe { libc::umask(0o137) }, 0o137);
        unsafe {
            let [mut set, mut old]: [libc::sigset_t; 2] = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGUSR2);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, &mut old);
            assert_eq!(libc::sigismember(&old, libc::SIGUSR2), 0);
        }
        interleave();
    }

    #[test]
    fn a_flag_of_floating_point() {
        extern "C" {
            fn fetestexcept(flags: i32) -> i32;
            fn feraiseexcept(flags: i32) -> i32;
        }
        const OVERFLOW: i32 = 8;
        assert_eq!(unsafe { [fetestexcept(OVERFLOW), feraiseexcept(OVERFLOW)] }, [0, 0]);
        interleave();
    }

    #[test]
    fn a_panic_that_never_ends() {
        struct Waits(mpsc::SyncSender<()>);
        impl Drop for Waits {
            fn drop(&mut self) {
                while self.0.send(()).is_ok() {}
            }
        }
        assert!(!thread::panicking());
        let (sender, receiver) = mpsc::sync_channel(0);
        thread::spawn(|| (Waits(sender), std::panic::resume_unwind(Box::new(()))).0);
        receiver.recv().unwrap();
        std::mem::forget(receiver);
        interleave();
    }

    #[test]
    fn more_and_larger_stacks() {
        let spawn = |megabytes: usize| thread::Builder::new().stack_size(megabytes << 20).spawn(|| ());
        sometimes(|| Vec::from_iter((1..10).map(spawn)).into_iter().for_each(|thread| thread.unwrap().join().unwrap()));
        interleave();
    }

    #[test]
    fn what_a_long_set_up_made() {
        let mut table = std::collections::HashSet::<u64>::from_iter(0..70_000);
        interleave();
        assert!(table.remove(&7) && table.insert(u64::MAX));
    }
}

mod forked {
    use super::*;

    #[test]
    fn a_mapping() {
        let (place, flags) = (0x2800_0000_0000_usize, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE);
        sometimes(|| assert_eq!(unsafe { libc::mmap(place as _, 1, libc::PROT_READ, flags, -1, 0) }, place as _));
        interleave();
    }

    #[test]
    fn a_signals_action() {
        sometimes(|| assert_eq!(unsafe { libc::signal(libc::SIGUSR2, libc::SIG_IGN) }, libc::SIG_DFL));
        interleave();
    }

    #[test]
    fn a_descriptor_that_was_open() {
        sometimes(|| assert_eq!(unsafe { libc::close(libc::STDIN_FILENO) }, 0));
        interleave();
    }

    #[test]
    fn the_flags_of_stdin() {
        assert_eq!(unsafe { libc::fcntl(0, libc::F_GETFL) } & libc::O_NONBLOCK, 0);
        sometimes(|| assert_eq!(unsafe { libc::fcntl(libc::dup(0), libc::F_SETFL, libc::O_NONBLOCK) }, 0));
        interleave();
    }

    #[test]
    fn a_segment_register() {
        let ([set, get], mut base) = ([0x1001, 0x1004], 1usize);
        unsafe { libc::syscall(libc::SYS_arch_prctl, get, &raw mut base) };
        assert_eq!((base, unsafe { libc::syscall(libc::SYS_arch_prctl, set, 4096) }), (0, 0));
        interleave();
    }

    #[test]
    fn a_limit() {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        assert_ne!(std::mem::replace(&mut limit.rlim_cur, 321), 321);
        sometimes(|| assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, ptr::from_ref(&limit)) }, 0));
        interleave();
    }
}
