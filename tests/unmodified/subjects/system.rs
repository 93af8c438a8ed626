//! Tests that use the C library and the kernel. Each module is named for what `selvedge test` should
//! say. Those of `passed` pass under `cargo test` too.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::hint::black_box;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{mpsc, Condvar, Mutex};
use std::thread::{self, sleep, spawn};
use std::time::{Duration, Instant};
use std::{env, mem, ptr};

const MS: Duration = Duration::from_millis(1);

fn both(a: impl FnOnce() + Send, b: impl FnOnce()) {
    thread::scope(|scope| {
        scope.spawn(a);
        b();
    });
}

/// Two threads each add one, between `lock` and `unlock`.
fn assert_excludes(lock: fn() -> c_int, unlock: fn() -> c_int) {
    let count = AtomicU32::new(0);
    let add = || {
        assert_eq!(lock(), 0);
        count.store(count.load(Relaxed) + 1, Relaxed);
        assert_eq!(unlock(), 0);
    };
    both(add, add);
    assert_eq!(count.into_inner(), 2);
}

fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

fn read_clock(clock: c_int) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn deadline_in(clock: c_int, time: Duration) -> libc::timespec {
    let end = read_clock(clock) + time;
    libc::timespec { tv_sec: end.as_secs() as _, tv_nsec: end.subsec_nanos().into() }
}

/// A system call that the C library knows nothing of.
unsafe fn raw_call(number: i64, [a, b, c]: [usize; 3]) -> i64 {
    let mut result = number;
    std::arch::asm!("syscall", inout("rax") result, in("rdi") a, in("rsi") b, in("rdx") c, out("rcx") _, out("r11") _);
    result
}

fn futex(word: &AtomicU32, command: c_int, value: u32, mask: u32) -> i64 {
    unsafe { libc::syscall(libc::SYS_futex, word, command, value, 0_usize, 0_usize, mask) }
}

mod passed {
    use super::*;

    #[test]
    fn a_clone_of_a_socket_keeps_it_open_through_a_half_close() {
        let (mut client, mut server) = connection();
        drop(client.try_clone().unwrap());
        spawn(move || {
            let request = io::read_to_string(&server).unwrap();
            server.write_all(request.to_uppercase().as_bytes())
        });
        client.write_all(b"ping").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
        assert_eq!(io::read_to_string(client).unwrap(), "PING");
    }

    #[test]
    fn a_blocking_write_writes_everything() {
        let (mut client, mut server) = connection();
        let write = move || assert_eq!(client.write(&vec![7; 6 << 20]).unwrap(), 6 << 20);
        both(write, || server.read_exact(&mut vec![0; 6 << 20]).unwrap());
    }

    #[test]
    fn a_write_that_times_out_says_how_much_it_wrote() {
        let (mut client, _server) = UnixStream::pair().unwrap();
        client.set_write_timeout(Some(10 * MS)).unwrap();
        let (start, bytes) = (Instant::now(), vec![0; 4 << 20]);
        assert!((1..bytes.len()).contains(&client.write(&bytes).unwrap()));
        assert_eq!(client.write(&bytes).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert!(start.elapsed() >= 10 * MS);
    }

    #[test]
    fn a_fixed_port_is_the_schedules_own() {
        let listener = TcpListener::bind("127.83.69.77:47311").unwrap();
        assert_eq!(TcpListener::bind("0.0.0.0:47311").unwrap_err().kind(), ErrorKind::AddrInUse);
        both(
            || drop(TcpStream::connect("127.83.69.77:47311").unwrap()),
            || drop(listener.accept().unwrap()),
        );
    }

    #[test]
    fn localhost_has_an_address() {
        let listener = TcpListener::bind("localhost:0").unwrap();
        TcpStream::connect(("localhost", listener.local_addr().unwrap().port())).unwrap();
    }

    #[test]
    fn a_shutdown_ends_a_blocked_accept() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shut = || assert_eq!(unsafe { libc::shutdown(listener.as_raw_fd(), libc::SHUT_RD) }, 0);
        both(shut, || assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::InvalidInput));
    }

    #[test]
    fn io_copy_wakes_its_reader() {
        let ((mut from, mut input), (mut output, mut to)) =
            (io::pipe().unwrap(), UnixStream::pair().unwrap());
        spawn(move || input.write_all(b"ping"));
        spawn(move || io::copy(&mut from, &mut to));
        assert_eq!(io::read_to_string(&mut output).unwrap(), "ping");
    }

    #[test]
    fn a_raw_call_is_modelled() {
        let (mut reader, writer) = io::pipe().unwrap();
        let arguments = [writer.as_raw_fd() as usize, b"x".as_ptr().addr(), 1];
        let mut wanted = libc::pollfd { fd: reader.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let wait = || {
            assert_eq!(
                unsafe { raw_call(libc::SYS_poll, [(&raw mut wanted).addr(), 1, 60_000]) },
                1
            )
        };
        both(|| assert_eq!(unsafe { raw_call(libc::SYS_write, arguments) }, 1), wait);
        reader.read_exact(&mut [0]).unwrap();
    }

    #[test]
    fn a_timer_outlives_its_first_descriptor() {
        let mut setting: libc::itimerspec = unsafe { mem::zeroed() };
        setting.it_value.tv_nsec = 10_000_000;
        let first = unsafe { File::from_raw_fd(libc::timerfd_create(libc::CLOCK_MONOTONIC, 0)) };
        let mut second = first.try_clone().unwrap();
        let set = move || unsafe {
            libc::timerfd_settime(first.as_raw_fd(), 0, &setting, ptr::null_mut())
        };
        both(|| assert_eq!(set(), 0), || second.read_exact(&mut [0; 8]).unwrap());
    }

    #[test]
    fn each_thread_is_a_thread_to_c() {
        static DESTROYED: AtomicU32 = AtomicU32::new(0);
        unsafe extern "C" fn destroy(_: *mut c_void) {
            DESTROYED.fetch_add(1, SeqCst);
        }
        let mut key = 0;
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destroy)) }, 0);
        let identify = move || unsafe {
            assert!(libc::pthread_getspecific(key).is_null() && libc::isalpha(b'a'.into()) != 0);
            libc::pthread_setspecific(key, ptr::dangling());
            [
                libc::pthread_self() as usize,
                libc::gettid() as usize,
                libc::__errno_location().addr(),
            ]
        };
        let (own, others) = (identify(), spawn(identify).join().unwrap());
        assert!(own.iter().zip(others).all(|(own, others)| *own != others));
        assert_eq!(DESTROYED.load(SeqCst), 1);
    }

    #[test]
    fn many_threads_each_start_afresh() {
        thread_local!(static OWN: Cell<Option<Box<u8>>> = const { Cell::new(None) });
        (0..400).for_each(|_| {
            assert_eq!(spawn(|| OWN.replace(Some(Box::new(1)))).join().unwrap(), None)
        });
    }

    #[test]
    fn a_recursive_mutex_excludes() {
        static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
        assert_excludes(
            || unsafe {
                libc::pthread_mutex_lock(&raw mut MUTEX)
                    | libc::pthread_mutex_trylock(&raw mut MUTEX)
            },
            || unsafe {
                libc::pthread_mutex_unlock(&raw mut MUTEX)
                    | libc::pthread_mutex_unlock(&raw mut MUTEX)
            },
        );
    }

    #[test]
    fn a_checked_mutex_knows_its_owner() {
        static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
        let lock = || unsafe { libc::pthread_mutex_lock(&raw mut MUTEX) };
        assert_eq!([lock(), lock()], [0, libc::EDEADLK]);
        let other = || unsafe {
            let soon = deadline_in(libc::CLOCK_REALTIME, 10 * MS);
            let timed = libc::pthread_mutex_timedlock(&raw mut MUTEX, &soon);
            [
                libc::pthread_mutex_trylock(&raw mut MUTEX),
                timed,
                libc::pthread_mutex_unlock(&raw mut MUTEX),
            ]
        };
        assert_eq!(spawn(other).join().unwrap(), [libc::EBUSY, libc::ETIMEDOUT, libc::EPERM]);
    }

    #[test]
    fn a_read_write_lock_and_a_semaphore_exclude() {
        static mut LOCK: libc::pthread_rwlock_t = libc::PTHREAD_RWLOCK_INITIALIZER;
        static mut SEMAPHORE: libc::sem_t = unsafe { mem::zeroed() };
        assert_excludes(
            || unsafe { libc::pthread_rwlock_wrlock(&raw mut LOCK) },
            || unsafe { libc::pthread_rwlock_unlock(&raw mut LOCK) },
        );
        assert_eq!(unsafe { libc::sem_init(&raw mut SEMAPHORE, 0, 1) }, 0);
        assert_excludes(
            || unsafe { libc::sem_wait(&raw mut SEMAPHORE) },
            || unsafe { libc::sem_post(&raw mut SEMAPHORE) },
        );
    }

    #[test]
    fn a_condition_variable_times_out_on_its_own_clock() {
        let (start, mut mutex) = (Instant::now(), libc::PTHREAD_MUTEX_INITIALIZER);
        unsafe {
            let (mut attributes, mut condvar) = mem::zeroed();
            libc::pthread_condattr_setclock(&mut attributes, libc::CLOCK_MONOTONIC);
            libc::pthread_cond_init(&mut condvar, &attributes);
            libc::pthread_mutex_lock(&mut mutex);
            let end = deadline_in(libc::CLOCK_MONOTONIC, 20 * MS);
            while libc::pthread_cond_timedwait(&mut condvar, &mut mutex, &end) != libc::ETIMEDOUT {}
        }
        assert!(start.elapsed() >= 20 * MS);
    }

    #[test]
    fn a_futex_wakes_only_its_mask() {
        let word = AtomicU32::new(0);
        let wake = || {
            assert_eq!(futex(&word, libc::FUTEX_WAKE_BITSET, 1, 0b10), 0);
            word.store(1, SeqCst);
            futex(&word, libc::FUTEX_WAKE_BITSET, 1, 0b11);
        };
        both(wake, || _ = futex(&word, libc::FUTEX_WAIT_BITSET, 0, 0b01));
    }

    #[test]
    fn every_clock_agrees() {
        let counters = || unsafe {
            let (low, high): (u32, u32);
            std::arch::asm!("rdtsc", out("eax") low, out("edx") high);
            let vdso = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
            let nanoseconds = vdso.tv_sec as u64 * 1_000_000_000 + vdso.tv_nsec as u64;
            [u64::from(high) << 32 | u64::from(low), std::arch::x86_64::_rdtsc(), nanoseconds]
        };
        let (before, computed) = (counters(), read_clock(libc::CLOCK_THREAD_CPUTIME_ID));
        sleep(500 * MS);
        assert!(before.iter().zip(counters()).all(|(before, after)| after - before >= 400_000_000));
        assert!(read_clock(libc::CLOCK_THREAD_CPUTIME_ID) - computed < 100 * MS);
    }

    #[test]
    fn work_takes_some_time() {
        let start = Instant::now();
        black_box((0..100_000_u64).map(black_box).sum::<u64>());
        assert!(start.elapsed().as_micros() > 0);
    }

    #[test]
    fn a_signal_to_the_caller_runs_its_handler() {
        static HEARD: AtomicBool = AtomicBool::new(false);
        extern "C" fn hear(_: c_int) {
            HEARD.store(true, SeqCst);
        }
        unsafe {
            libc::signal(libc::SIGUSR1, hear as *const () as usize);
            libc::raise(libc::SIGUSR1);
        }
        assert!(HEARD.load(SeqCst));
    }

    #[test]
    fn a_proof_says_that_it_fixed_its_draws() {
        let set = Mutex::new(HashSet::new());
        both(|| _ = set.lock().unwrap().insert(1), || _ = set.lock().unwrap().insert(2));
    }

    #[test]
    fn one_thread_that_draws_is_sampled() {
        assert_eq!(HashSet::from([1, 2]).len(), 2);
    }

    #[test]
    fn calls_on_other_descriptors_commute() {
        let ([first, second], count) = ([(); 2].map(|()| io::pipe().unwrap()), AtomicU32::new(0));
        let echo = |(reader, writer): &(io::PipeReader, io::PipeWriter)| {
            (0..5).for_each(|_| {
                { writer }.write_all(b"x").and_then(|()| { reader }.read_exact(&mut [0])).unwrap()
            });
            println!("{}", count.fetch_add(1, SeqCst));
        };
        both(|| echo(&first), || echo(&second));
    }

    #[test]
    fn spinners_that_hand_work_over_do_not_let_time_leap() {
        let (turn, start) = (AtomicU32::new(0), Instant::now());
        let play = |side| {
            for _ in 0..500 {
                while turn.load(SeqCst) != side {
                    thread::yield_now();
                }
                turn.swap(1 - side, SeqCst);
            }
        };
        both(|| play(1), || play(0));
        // Only the model's two CPUs are sure to be free.
        assert!(start.elapsed() < 500 * MS || env::var_os("IS_CONTROL").is_some());
    }
}

mod failed {
    use super::*;

    #[test]
    fn a_close_does_not_end_a_blocked_accept() {
        let (listener, (sender, receiver)) =
            (TcpListener::bind("127.0.0.1:0").unwrap().into_raw_fd(), mpsc::channel());
        spawn(move || {
            sender.send(unsafe { libc::accept(listener, ptr::null_mut(), ptr::null_mut()) })
        });
        sleep(50 * MS);
        unsafe { libc::close(listener) };
        receiver.recv().unwrap();
    }

    #[test]
    fn a_connect_races_with_its_listener() {
        both(
            || drop(TcpListener::bind("127.0.0.1:47312").unwrap().accept()),
            || drop(TcpStream::connect("127.0.0.1:47312").unwrap()),
        );
    }

    #[test]
    fn a_number_is_used_after_its_close() {
        let (_reader, writer) = io::pipe().unwrap();
        let number = writer.as_raw_fd();
        both(
            move || drop(writer),
            || assert_eq!(unsafe { libc::write(number, b"x".as_ptr().cast(), 1) }, 1),
        );
    }

    #[test]
    fn datagrams_come_in_either_order() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (send, mut first) = (
            |byte| {
                _ = UdpSocket::bind("127.0.0.1:0")
                    .unwrap()
                    .send_to(&[byte], socket.local_addr().unwrap())
            },
            [0],
        );
        both(|| send(1), || send(2));
        socket.recv(&mut first).unwrap();
        assert_eq!(first, [2]);
    }

    #[test]
    fn a_condvar_wakes_spuriously() {
        let (is_ready, changed) = (Mutex::new(false), Condvar::new());
        let guard = is_ready.lock().unwrap();
        both(
            || (*is_ready.lock().unwrap() = true, changed.notify_one()).1,
            || assert!(*changed.wait(guard).unwrap()),
        );
    }

    #[test]
    fn a_signal_in_c_is_lost() {
        static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
        static mut CONDVAR: libc::pthread_cond_t = libc::PTHREAD_COND_INITIALIZER;
        both(
            || _ = unsafe { libc::pthread_cond_signal(&raw mut CONDVAR) },
            || {
                _ = unsafe {
                    (
                        libc::pthread_mutex_lock(&raw mut MUTEX),
                        libc::pthread_cond_wait(&raw mut CONDVAR, &raw mut MUTEX),
                    )
                }
            },
        );
    }

    #[test]
    fn stdout_and_a_mutex_are_taken_in_both_orders() {
        let state = Mutex::new(0);
        both(
            || drop((io::stdout().lock(), state.lock())),
            || println!("{}", state.lock().unwrap()),
        );
    }

    #[test]
    fn two_threads_set_one_variable() {
        let with = |mode| {
            env::set_var("MODE", mode);
            assert_eq!(env::var("MODE").unwrap(), mode);
        };
        both(|| with("a"), || with("b"));
    }

    #[test]
    fn formatting_holds_a_mutex() {
        let state = Mutex::new(0);
        both(|| drop(format!("{state:?}")), || assert!(state.try_lock().is_ok()));
    }

    #[test]
    fn two_panic_hooks_race() {
        static PANICS: AtomicU32 = AtomicU32::new(0);
        std::panic::set_hook(Box::new(|_| PANICS.store(PANICS.load(SeqCst) + 1, SeqCst)));
        [(); 2].map(|()| spawn(|| panic!())).into_iter().for_each(|thread| drop(thread.join()));
        assert_eq!(PANICS.load(SeqCst), 2);
    }

    #[test]
    fn a_set_begins_with_any_item() {
        assert_ne!(HashSet::<u32>::from_iter(0..20).iter().next(), Some(&0));
    }

    #[test]
    fn the_random_device_varies_after_a_proof() {
        let (mut byte, count) = ([0], AtomicU32::new(0));
        both(|| _ = count.fetch_add(1, SeqCst), || _ = count.fetch_add(1, SeqCst));
        File::open("/dev/urandom").unwrap().read_exact(&mut byte).unwrap();
        assert_ne!(byte[0] % 32, 0);
    }

    #[test]
    fn a_stack_has_its_real_size() {
        let small = thread::Builder::new().stack_size(64 << 10);
        small.spawn(|| _ = black_box(&[0_u8; 512 << 10].map(black_box))).unwrap().join().unwrap();
    }

    #[test]
    fn a_first_schedule_gets_a_hint() {
        let year = 1970 + read_clock(libc::CLOCK_REALTIME).as_secs() / (365 * 24 * 3_600);
        assert!(spawn(move || year < 2035).join().unwrap());
    }
}

/// Each is named for a word of its message.
mod unsupported {
    use super::*;

    #[test]
    fn timer_create() {
        unsafe { libc::timer_create(libc::CLOCK_MONOTONIC, ptr::null_mut(), &mut ptr::null_mut()) };
    }

    #[test]
    fn shmget() {
        unsafe { raw_call(libc::SYS_shmget, [0, 0, 0]) };
    }

    #[test]
    fn kill() {
        unsafe { libc::kill(libc::getppid(), libc::SIGWINCH) };
    }

    #[test]
    fn another() {
        let main = unsafe { libc::pthread_self() };
        spawn(move || unsafe { libc::pthread_kill(main, libc::SIGWINCH) }).join().unwrap();
    }

    #[test]
    fn setsockopt() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        unsafe {
            libc::setsockopt(
                socket.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_TIMESTAMP,
                [1].as_ptr().cast(),
                4,
            )
        };
    }

    #[test]
    fn exit() {
        unsafe { libc::_exit(0) };
    }
}
