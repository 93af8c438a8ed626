//! Ordinary tests, for `selvedge test` to run. Each module is named for what it should say.

#![deny(warnings)]

use std::collections::HashMap;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{mpsc, Arc, Barrier, LazyLock, Mutex};
use std::thread::{self, sleep, spawn};
use std::time::{Duration, Instant, SystemTime};

const MS: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3_600);

fn both(a: impl FnOnce() + Send, b: impl FnOnce()) {
    thread::scope(|scope| {
        scope.spawn(a);
        b();
    });
}

/// Runs `act` in the schedules in which a flag is read after it is set.
fn in_a_race(act: impl FnOnce()) {
    let flag = AtomicBool::new(false);
    both(|| flag.store(true, SeqCst), || _ = flag.load(SeqCst).then(act));
}

mod single {
    use super::*;

    #[test]
    fn result() -> Result<(), String> {
        Ok(())
    }

    #[test]
    #[rustfmt::skip]
    #[should_panic(expected = "as it should",)]
    fn should_panic() {
        panic!("it panics, as it should")
    }

    #[should_panic = "before"]
    #[test]
    fn should_panic_first() {
        panic!("before the attribute")
    }

    #[test]
    fn calls_another() -> Result<(), String> {
        result()
    }

    #[test]
    fn time_is_virtual() {
        let (instant, wall) = (Instant::now(), SystemTime::now());
        assert!(Instant::now() > instant);
        sleep(HOUR);
        assert!((HOUR..HOUR + MS).contains(&instant.elapsed()));
        assert!((HOUR..HOUR + MS).contains(&wall.elapsed().unwrap()));
    }

    #[test]
    fn watches_the_clock() {
        let start = Instant::now();
        while start.elapsed() < 500 * MS {}
        assert!(start.elapsed() < 502 * MS);
    }

    #[test]
    fn has_cargos_environment() {
        assert_eq!(std::env::var("CARGO_PKG_NAME").unwrap(), "plain");
        assert!(std::path::Path::new("Cargo.toml").exists());
        assert_eq!(thread::current().name(), Some("single::has_cargos_environment"));
    }

    #[test]
    fn has_stds_layouts() {
        assert_eq!((size_of::<AtomicUsize>(), size_of::<thread::ThreadId>()), (8, 8));
    }

    #[test]
    fn frees_more_than_is_held_back() {
        for size in (0..3_000).map(|turn| 50_000 + turn * 40) {
            let mut block = std::hint::black_box(vec![0u8; size]);
            assert_eq!((block[0], block[size / 2], block[size - 1]), (0, 0, 0));
            (block[0], block[size / 2], block[size - 1]) = (1, 1, 1);
        }
    }

    #[test]
    fn rustix_waits_for_a_timer() {
        use rustix::time::*;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::empty()).unwrap();
        let (hour, start) = (Timespec { tv_sec: 3_600, tv_nsec: 0 }, Instant::now());
        timerfd_settime(
            &timer,
            TimerfdTimerFlags::empty(),
            &Itimerspec { it_interval: hour, it_value: hour },
        )
        .unwrap();
        let expirations = || {
            let mut count = [0; 8];
            rustix::io::read(&timer, &mut count).unwrap();
            u64::from_ne_bytes(count)
        };
        assert_eq!(expirations(), 1);
        sleep(2 * HOUR);
        assert_eq!((expirations(), expirations(), start.elapsed().as_secs()), (2, 1, 4 * 3_600));
    }

    #[tokio::test]
    async fn tokio_moves_a_thread_local_key() {
        tokio::task_local!(static NUMBER: u32);
        assert_eq!(NUMBER.scope(7, async { NUMBER.get() }).await, 7);
    }

    #[tokio::test]
    async fn tokio_sleeps() {
        tokio::time::sleep(HOUR).await;
    }
}

mod proved {
    use super::*;

    #[test]
    fn files_start_afresh() {
        fs::create_dir("made").unwrap();
        fs::File::create_new("made/first").unwrap();
        both(
            || fs::rename("made/first", "made/second").unwrap(),
            || _ = fs::metadata("made/second"),
        );
    }

    #[test]
    fn errno_is_each_threads_own() {
        both(
            || _ = fs::create_dir("."),
            || {
                let (error, count) = (fs::File::open("missing").unwrap_err(), AtomicUsize::new(0));
                count.fetch_add(1, SeqCst);
                assert_eq!(std::io::Error::last_os_error().kind(), error.kind());
            },
        );
    }

    #[test]
    fn tcp() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        spawn(move || {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(b"a").and_then(|()| stream.write_all(b"b"))
        });
        assert_eq!(std::io::read_to_string(listener.accept().unwrap().0).unwrap(), "ab");
    }

    #[test]
    fn udp_times_out() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(HOUR)).unwrap();
        both(
            || _ = socket.send_to(b"x", socket.local_addr().unwrap()),
            || assert_eq!(socket.recv(&mut [0]).unwrap(), 1),
        );
        assert!(socket.recv(&mut [0]).is_err());
    }

    #[test]
    fn starts_afresh() {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        static LIST: LazyLock<Mutex<Vec<u8>>> = LazyLock::new(Mutex::default);
        thread_local!(static OWN: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });
        let add = || {
            LIST.lock().unwrap().push(OWN.replace(1));
            COUNT.fetch_add(1, SeqCst);
        };
        both(add, add);
        assert_eq!((COUNT.load(SeqCst), &**LIST.lock().unwrap()), (2, &[0, 0][..]));
    }

    #[test]
    fn sleeps_keep_their_order() {
        let order = Mutex::new(Vec::new());
        let after = |millis| {
            sleep(millis * MS);
            order.lock().unwrap().push(millis);
        };
        both(|| after(20), || after(10));
        assert_eq!(*order.lock().unwrap(), [10, 20]);
    }

    #[test]
    fn a_long_timeout_does_not_race() {
        let (tx, rx) = mpsc::channel();
        spawn(move || tx.send(1));
        assert_eq!(rx.recv_timeout(100 * MS), Ok(1));
    }
}

mod vacuous {
    use super::*;

    #[test]
    fn leaves_a_thread_idle() {
        spawn(thread::park);
    }

    #[test]
    fn detaches_a_panic() {
        spawn(|| panic!("nobody hears this"));
    }
}

mod long {
    use super::*;

    #[test]
    fn spins_without_a_hint() {
        let flag = AtomicBool::new(false);
        let set = || {
            sleep(HOUR);
            flag.store(true, SeqCst);
        };
        both(set, || while !flag.load(SeqCst) {});
    }

    /// Its turn has four operations, so slices of one length would all end within the lock.
    #[test]
    fn polls_under_a_lock() {
        let (flag, other) = (Mutex::new(false), AtomicUsize::new(0));
        let set = || {
            sleep(MS);
            while flag.try_lock().map(|mut flag| *flag = true).is_err() {}
        };
        both(set, || loop {
            let flag = flag.lock().unwrap();
            if *flag {
                break;
            }
            (0..3).for_each(|_| _ = other.load(SeqCst));
        });
    }

    #[test]
    fn works_on_within_a_timeout() {
        let ((tx, rx), count) = (mpsc::channel(), Mutex::new(0));
        let work = || {
            (0..50_000).for_each(|_| *count.lock().unwrap() += 1);
            tx.send(()).unwrap();
        };
        both(work, move || rx.recv_timeout(1_000 * MS).unwrap());
    }
}

mod sampled {
    use super::*;

    #[test]
    fn pipe() {
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        spawn(move || writer.write_all(&[7; 100_000]));
        assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 100_000);
    }

    #[test]
    fn parking_lot() {
        let count = parking_lot::Mutex::new(0);
        both(|| *count.lock() += 1, || *count.lock() += 1);
        assert_eq!(count.into_inner(), 2);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn tokio_sockets() {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let connect = tokio::net::TcpStream::connect(listener.local_addr().unwrap());
        tokio::spawn(async { connect.await.unwrap().write_u8(7).await });
        assert_eq!(listener.accept().await.unwrap().0.read_u8().await.unwrap(), 7);
    }
}

mod failed {
    use super::*;

    #[test]
    fn behind_a_c_mutex() {
        extern "C" {
            fn pthread_mutex_lock(mutex: *mut [u64; 5]) -> i32;
            fn pthread_mutex_unlock(mutex: *mut [u64; 5]) -> i32;
        }
        static mut MUTEX: [u64; 5] = [0; 5];
        static mut LAST: u8 = 0;
        let set = |value| unsafe {
            pthread_mutex_lock(&raw mut MUTEX);
            LAST = value;
            pthread_mutex_unlock(&raw mut MUTEX);
        };
        both(|| set(1), || set(2));
        assert_eq!(unsafe { LAST }, 1);
    }

    #[test]
    fn a_lease_runs_out() {
        let granted = Instant::now();
        spawn(move || assert!(granted.elapsed() < MS)).join().unwrap();
    }

    #[test]
    fn skips_its_clean_up() {
        fs::create_dir("skipped").unwrap();
        in_a_race(|| panic!("before the clean-up"));
        fs::remove_dir("skipped").unwrap();
    }

    #[test]
    #[should_panic(expected = "payload")]
    fn should_panic_with_text() {
        std::panic::panic_any(3)
    }

    #[test]
    fn lost_update() {
        let count = parking_lot::Mutex::new(0);
        let add = || {
            let seen = *count.lock();
            println!("saw {seen}");
            *count.lock() = seen + 1;
        };
        both(add, add);
        assert_eq!(count.into_inner(), 2);
    }

    #[test]
    fn deadlock() {
        let (a, b) = (parking_lot::Mutex::new(()), parking_lot::Mutex::new(()));
        both(
            || drop((a.lock(), b.lock())), // one waits here
            || drop((b.lock(), a.lock())), // and the other here
        );
    }

    #[test]
    fn a_close_timeout_races() {
        let (tx, rx) = mpsc::channel();
        spawn(move || tx.send(1));
        assert_eq!(rx.recv_timeout(2 * MS), Ok(1));
    }

    #[test]
    fn race_on_an_arcs_count() {
        let (value, barrier) = (Arc::new(1), Barrier::new(2));
        let (other, flag) = (value.clone(), AtomicBool::new(false));
        let release = || {
            barrier.wait();
            flag.store(true, SeqCst);
            drop(other);
        };
        both(release, || {
            barrier.wait();
            assert!(!flag.load(SeqCst) || Arc::strong_count(&value) == 1);
        });
    }

    #[test]
    fn shows_addresses() {
        let (boxed, local, keys) = (Box::new(1), 1, HashMap::<_, _>::from_iter((0..20).zip(0..)));
        in_a_race(|| {
            panic!("{boxed:p} {:p} {:p} {:?} {:?}", &local, &MS, keys.keys(), SystemTime::now())
        });
    }

    #[test]
    fn abort() {
        in_a_race(|| std::process::abort());
    }

    #[test]
    fn exit() {
        in_a_race(|| std::process::exit(3));
    }

    #[test]
    fn segfault() {
        in_a_race(|| unsafe { (8 as *mut u64).write_volatile(1) });
    }

    #[test]
    fn stack_overflow() {
        fn down(count: &AtomicUsize) -> usize {
            let frame = std::hint::black_box([count.fetch_add(1, SeqCst); 500]);
            if frame[0] == usize::MAX {
                0
            } else {
                down(count) + frame[1]
            }
        }
        in_a_race(|| _ = down(&AtomicUsize::new(0)));
    }

    #[test]
    fn double_free() {
        let slot = AtomicPtr::new(Box::into_raw(Box::new(1)));
        let take = || {
            let block = slot.load(SeqCst);
            slot.store(std::ptr::null_mut(), SeqCst);
            drop((!block.is_null()).then(|| unsafe { Box::from_raw(block) }));
        };
        both(take, take);
    }

    #[test]
    fn use_after_free() {
        let block = Box::into_raw(Box::new([AtomicBool::new(false), AtomicBool::new(false)]));
        let flags = unsafe { &*block };
        let finish = || flags.iter().for_each(|flag| flag.store(true, SeqCst));
        both(finish, || drop(flags[0].load(SeqCst).then(|| unsafe { Box::from_raw(block) })));
    }

    #[test]
    fn double_panic() {
        struct Bomb;
        impl Drop for Bomb {
            fn drop(&mut self) {
                panic!("second")
            }
        }
        in_a_race(|| {
            let _bomb = Bomb;
            panic!("first")
        });
    }

    #[test]
    fn livelock() {
        let never = AtomicBool::new(false);
        in_a_race(|| {
            while !never.load(SeqCst) {
                sleep(10 * MS);
            }
        });
    }

    #[test]
    fn result() -> Result<(), String> {
        Err("the cause".to_owned())
    }

    #[test]
    #[should_panic]
    fn should_panic_but_does_not() {}

    #[test]
    #[should_panic(expected = "one thing")]
    fn should_panic_otherwise() {
        panic!("another")
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn tokio_tasks_race() {
        let count = Arc::new(AtomicUsize::new(0));
        let add = |count: Arc<AtomicUsize>| {
            tokio::spawn(async move { count.store(count.load(SeqCst) + 1, SeqCst) })
        };
        tokio::try_join!(add(count.clone()), add(count.clone())).unwrap();
        assert_eq!(count.load(SeqCst), 2);
    }
}

mod unfinished {
    use super::*;

    #[test]
    fn counts_for_ever() {
        let count = AtomicUsize::new(0);
        while count.fetch_add(1, SeqCst) < usize::MAX {}
    }

    #[test]
    fn computes_for_ever() {
        while std::hint::black_box(true) {}
    }
}

mod unsupported {
    extern "C" {
        fn pause() -> i32;
        fn pthread_create(
            id: *mut usize,
            _: usize,
            run: extern "C" fn(usize) -> usize,
            _: usize,
        ) -> i32;
    }

    #[test]
    fn posix_spawn() {
        std::process::Command::new("true").status().unwrap();
    }

    #[test]
    fn pthread_create_() {
        extern "C" fn run(_: usize) -> usize {
            0
        }
        unsafe { pthread_create(&mut 0, 0, run, 0) };
    }

    #[test]
    fn real_() {
        let modified =
            std::fs::metadata(std::env::current_exe().unwrap()).unwrap().modified().unwrap();
        assert!(modified.elapsed().unwrap().as_secs() < 365 * 24 * 3_600);
    }

    #[test]
    fn pause_() {
        unsafe { pause() };
    }

    /// The port is one on which the test's runner listens.
    #[test]
    fn connect() {
        std::net::TcpStream::connect(std::env::var("RUNNERS_ADDRESS").unwrap()).unwrap();
    }
}

mod ignored {
    #[test]
    #[ignore = "it is slow"]
    fn fails() {
        panic!()
    }
}

/// Each is run by a test of one flag.
mod flagged {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::sync::{Condvar, Mutex};
    use std::{thread, time::Duration};

    #[test]
    fn a_timeout_hides_a_lost_wakeup() {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        thread::scope(|scope| {
            scope.spawn(|| condvar.notify_one());
            drop(condvar.wait_timeout(mutex.lock().unwrap(), Duration::from_secs(30)));
        });
    }

    /// A depth-first search takes thousands of schedules to get back to the first steps.
    #[test]
    fn races_before_much_else() {
        let (count, other) = (AtomicU32::new(0), AtomicU32::new(0));
        let add = || {
            count.store(count.load(SeqCst) + 1, SeqCst);
            (0..10).for_each(|_| _ = other.fetch_add(1, SeqCst));
        };
        thread::scope(|scope| (scope.spawn(add), add()).1);
        assert_eq!(count.into_inner(), 2);
    }

    #[test]
    fn compares_huge_values() {
        assert_eq!(vec![0_u8; 350_000], vec![1_u8; 350_000]);
    }

    #[test]
    fn twenty_additions() {
        let count = AtomicU32::new(0);
        let add = || (0..10).for_each(|_| _ = count.fetch_add(1, SeqCst));
        thread::scope(|scope| (scope.spawn(add), add()).1);
        assert_eq!(count.into_inner(), 20);
    }

    /// Far too many orders to prove, and all of two conflicts.
    #[test]
    fn forty_additions() {
        let count = AtomicU32::new(0);
        let add = || (0..20).for_each(|_| _ = count.fetch_add(1, SeqCst));
        thread::scope(|scope| (scope.spawn(add), add()).1);
    }
}
