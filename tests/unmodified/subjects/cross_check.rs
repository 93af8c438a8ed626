//! The reduction loses no outcome of the operations that only `selvedge test` has.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, Seek, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use selvedge::check::{Check, Coverage};

const TICK: Duration = Duration::from_millis(2);
/// A program draws from one of these, so that its operations meet.
const OPERATIONS: [&[u8]; 6] = [
    &[0, 1, 2, 3, 4, 8, 9],
    &[5, 6, 7, 8, 9, 10, 11, 12],
    &[5, 6, 10, 11, 13, 14, 15, 16],
    &[12, 17, 18, 19, 20],
    &[21, 22, 23, 24, 25],
    &[0, 1, 26, 27, 28, 29, 30, 31],
];

struct Shared {
    word: AtomicU32,
    reader: PipeReader,
    writer: PipeWriter,
    start: Instant,
    /// Numbers, which a program may close.
    sockets: [i32; 2],
    listener: i32,
    address: SocketAddr,
    epoll: i32,
    files: [File; 2],
    semaphore: *mut libc::sem_t,
    mutex: *mut libc::pthread_mutex_t,
}

unsafe impl Send for Shared {}
unsafe impl Sync for Shared {}

impl Shared {
    fn new() -> Self {
        let ((reader, writer), (first, second)) =
            (std::io::pipe().unwrap(), UnixStream::pair().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let open = |name| {
            File::options().read(true).write(true).create(true).truncate(true).open(name).unwrap()
        };
        let (address, epoll) = (listener.local_addr().unwrap(), unsafe { libc::epoll_create1(0) });
        let (semaphore, mutex) = unsafe {
            (Box::into_raw(Box::new(mem::zeroed())), Box::into_raw(Box::new(mem::zeroed())))
        };
        unsafe { libc::sem_init(semaphore, 0, 0) };
        let (sockets, listener) =
            ([first.into_raw_fd(), second.into_raw_fd()], listener.into_raw_fd());
        let (word, start, files) =
            (AtomicU32::new(0), Instant::now(), ["first", "second"].map(open));
        Self {
            word,
            reader,
            writer,
            start,
            sockets,
            listener,
            address,
            epoll,
            files,
            semaphore,
            mutex,
        }
    }
}

/// The operations on more than one object, and on those of the C library.
unsafe fn perform_in_c(operation: u8, thread: u8, shared: &Shared) -> i64 {
    let (&Shared { sockets: [near, far], listener, epoll, .. }, mut byte) = (shared, [thread]);
    let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
    let mut watch = |number| libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, number, &mut event);
    let own_file = &shared.files[usize::from(thread) - 1];
    let result: i64 = match operation {
        10 => watch(shared.reader.as_raw_fd()).into(),
        11 => libc::epoll_wait(epoll, [event; 2].as_mut_ptr(), 2, 2).into(),
        12 => libc::close(near).into(),
        13 => watch(far).into(),
        14 => libc::write(near, byte.as_ptr().cast(), 1) as _,
        15 => libc::read(far, byte.as_mut_ptr().cast(), 1) as _,
        16 => libc::shutdown(near, libc::SHUT_WR).into(),
        17 => TcpStream::connect(shared.address).map_or(-1, |stream| stream.into_raw_fd().into()),
        18 => libc::accept(listener, ptr::null_mut(), ptr::null_mut()).into(),
        19 => libc::close(listener).into(),
        20 => libc::send(near, byte.as_ptr().cast(), 1, 0) as _,
        21 => { own_file }.write(&byte).unwrap() as _,
        22 => (&shared.files[0]).write(&byte).unwrap() as _,
        23 => shared.files[0].read_at(&mut byte, 0).unwrap() as _,
        24 => std::fs::metadata("first").unwrap().len() as _,
        25 => File::create("first").map_or(-1, |_| 0),
        26 => libc::sem_post(shared.semaphore).into(),
        27 => libc::sem_wait(shared.semaphore).into(),
        28 => libc::pthread_mutex_trylock(shared.mutex).into(),
        29 => libc::pthread_mutex_lock(shared.mutex)
            .max(libc::pthread_mutex_unlock(shared.mutex))
            .into(),
        30 => (std::env::set_var("SHARED", thread.to_string()), 0).1,
        _ => std::env::var("SHARED").map_or(0, |value| value.parse().unwrap()),
    };
    match result {
        -1 => -i64::from(*libc::__errno_location()),
        result => result << 8 | i64::from(byte[0]),
    }
}

#[derive(Debug, Default)]
struct Log(RefCell<Vec<i64>>);

unsafe impl Sync for Log {}

impl Log {
    fn add(&self, result: i64) {
        self.0.borrow_mut().push(result);
    }
}

fn perform(operation: u8, thread: u8, shared: &Shared) -> i64 {
    let tick = libc::timespec { tv_sec: 0, tv_nsec: TICK.as_nanos() as _ };
    let futex = |command: i32, value: u32, timeout: *const libc::timespec| unsafe {
        match libc::syscall(libc::SYS_futex, &shared.word, command, value, timeout) {
            -1 => -i64::from(*libc::__errno_location()),
            result => result,
        }
    };
    let fd = shared.reader.as_raw_fd();
    let mut byte = [0];
    match operation {
        0 => shared.word.load(SeqCst).into(),
        1 => shared.word.fetch_xor(1, SeqCst).into(),
        2 => futex(libc::FUTEX_WAIT, 0, std::ptr::null()),
        3 => futex(libc::FUTEX_WAIT, 0, &tick),
        4 => futex(libc::FUTEX_WAKE, 1, std::ptr::null()),
        5 => (&shared.writer).write(&[thread]).unwrap() as i64,
        6 => (&shared.reader).read(&mut byte).map(|_| byte[0].into()).unwrap(),
        7 => {
            unsafe { libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, 2) }
                .into()
        }
        8 => shared.start.elapsed().as_nanos() as i64,
        9 => {
            std::thread::sleep(TICK);
            0
        }
        _ => unsafe { perform_in_c(operation, thread, shared) },
    }
}

/// The outcomes, and whether they are all. Schedules are processes with files of their own, so
/// they report in a memory file, which has no path.
fn outcomes(check: Check, body: impl Fn() -> String + Send + Sync + 'static) -> (BTreeSet<String>, bool) {
    let mut file = unsafe { File::from_raw_fd(libc::memfd_create(c"outcomes".as_ptr(), 0)) };
    let sink = file.try_clone().unwrap();
    let report = check.max_delay(TICK * 3 / 2).allow_blocked_threads().assert(move || {
        (&sink).write_all((body() + "\n").as_bytes()).unwrap();
    });
    file.rewind().unwrap();
    let outcomes = std::io::read_to_string(file).unwrap();
    // Threads that only use the clock are searched to the end too, though that is called bounded.
    let text = report.to_string();
    let is_unshared = text.contains("share nothing") && !text.contains("schedule limit");
    let is_complete = report.coverage() == Coverage::Exhaustive || is_unshared;
    (outcomes.lines().map(str::to_owned).collect(), is_complete)
}

fn search(check: Check, program: &[Vec<u8>]) -> (BTreeSet<String>, bool) {
    let program = program.to_vec();
    outcomes(check, move || {
        let shared = &*Box::leak(Box::new(Shared::new()));
        // Plain cells, so that logging adds no step. Only one thread runs at a time.
        let logs: &[Log] = Vec::leak(program.iter().map(|_| Log::default()).collect());
        for ((operations, log), thread) in program.clone().into_iter().zip(logs).zip(1..) {
            std::thread::spawn(move || {
                operations
                    .into_iter()
                    .for_each(|operation| log.add(perform(operation, thread, shared)))
            });
        }
        selvedge::sim::wait_until_blocked();
        format!("{logs:?}")
    })
}

#[test]
fn the_reduction_loses_no_outcome() {
    let programs = std::env::var("SELVEDGE_CASES").map_or(48, |cases| cases.parse().unwrap());
    let (mut random, mut in_full) = (fastrand::Rng::with_seed(1), 0);
    for (_, operations) in (0..programs).zip(OPERATIONS.iter().cycle()) {
        let thread = |length| (0..length).map(|_| *random.choice(*operations).unwrap()).collect();
        let program: [Vec<u8>; 2] = [2, 2].map(thread);
        let (reduced, is_proof) = search(Check::exhaustive().without_scouts(), &program);
        let (found, is_complete) = search(
            Check::unreduced().without_scouts().hidden_switches(0).max_schedules(400),
            &program,
        );
        assert!(is_proof && found.is_subset(&reduced), "{program:?}: {found:?} beside {reduced:?}");
        assert!(!is_complete || found == reduced, "{program:?}: {found:?} beside {reduced:?}");
        in_full += u32::from(is_complete && found.len() > 1);
    }
    assert!(in_full * 3 > programs, "only {in_full} programs raced and were compared in full");
}

/// It says when it is dropped.
struct Value;

thread_local!(static DROPS: std::cell::Cell<i64> = const { std::cell::Cell::new(0) });

impl Drop for Value {
    fn drop(&mut self) {
        DROPS.set(DROPS.get() + 1);
    }
}

/// What one thread holds.
struct Pointers(Vec<Arc<Value>>, Weak<Value>);

impl Pointers {
    fn for_threads<const N: usize>() -> [Self; N] {
        let first = Arc::new(Value);
        [(); N].map(|()| Self(vec![first.clone()], Arc::downgrade(&first)))
    }

    /// Each is one atomic operation. The result also says whether it ran the destructor.
    fn perform(&mut self, operation: u8) -> i64 {
        let (Self(owners, weak), drops) = (self, DROPS.get());
        let result = match operation {
            0 => (owners.extend(owners.last().cloned()), 0).1,
            1 | 2 => (drop(owners.pop()), 0).1,
            3 => weak.strong_count() as i64,
            4 => weak.upgrade().map(|owner| owners.push(owner)).is_some().into(),
            _ => owners.pop().map_or(2, |owner| Arc::try_unwrap(owner).map_err(|owner| owners.push(owner)).is_ok().into()),
        };
        result * 2 + DROPS.get() - drops
    }
}

#[test]
fn an_arcs_counts_are_used_in_every_order_that_can_be_told() {
    let programs = std::env::var("SELVEDGE_CASES").map_or(60, |cases| cases.parse().unwrap());
    let (mut random, mut raced) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..programs {
        let program: [[u8; 3]; 2] = [(); 2].map(|()| [(); 3].map(|()| random.u8(..6)));
        // The oracle runs each interleaving on this one thread. A bit says whose turn it is.
        let in_order = |turns: u32| {
            let (mut pointers, mut logs) = (Pointers::for_threads::<2>(), [Vec::new(), Vec::new()]);
            for thread in (0..6).map(|turn| (turns >> turn & 1) as usize) {
                let operation = program[thread][logs[thread].len()];
                logs[thread].push(pointers[thread].perform(operation));
            }
            format!("{logs:?}")
        };
        let expected = BTreeSet::from_iter((0..64u32).filter(|turns| turns.count_ones() == 3).map(in_order));
        let (found, _) = outcomes(Check::exhaustive().without_scouts(), move || {
            let [mut first, mut second] = Pointers::for_threads();
            let run = |own: &mut Pointers, thread: usize| program[thread].map(|operation| own.perform(operation));
            let logs = std::thread::scope(|scope| {
                let (other, own) = (scope.spawn(|| run(&mut first, 0)), run(&mut second, 1));
                [other.join().unwrap(), own]
            });
            format!("{logs:?}")
        });
        assert_eq!(found, expected, "{program:?}");
        raced += u32::from(expected.len() > 1);
    }
    assert!(raced * 2 > programs, "only {raced} programs raced");
}
