//! The reduction loses no outcome of the operations that only `selvedge test` has.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::Arc;
use std::time::{Duration, Instant};

use selvedge::check::{Check, Coverage};

const TICK: Duration = Duration::from_millis(2);
const OPERATIONS: u8 = 10;

struct Shared {
    word: AtomicU32,
    reader: PipeReader,
    writer: PipeWriter,
    start: Instant,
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
    let fd = std::os::fd::AsRawFd::as_raw_fd(&shared.reader);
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
        _ => {
            std::thread::sleep(TICK);
            0
        }
    }
}

/// The outcomes, and whether they are all. Schedules are processes with files of their own, so
/// they report in a memory file, which has no path.
fn search(check: Check, program: &[Vec<u8>]) -> (BTreeSet<String>, bool) {
    let mut file = unsafe { File::from_raw_fd(libc::memfd_create(c"outcomes".as_ptr(), 0)) };
    let (program, sink) = (program.to_vec(), file.try_clone().unwrap());
    let report = check.max_delay(TICK * 3 / 2).allow_blocked_threads().assert(move || {
        let (reader, writer) = std::io::pipe().unwrap();
        let shared =
            Arc::new(Shared { word: AtomicU32::new(0), reader, writer, start: Instant::now() });
        // Plain cells, so that logging adds no step. Only one thread runs at a time.
        let logs: &[Log] = Vec::leak(program.iter().map(|_| Log::default()).collect());
        for ((operations, log), thread) in program.clone().into_iter().zip(logs).zip(1..) {
            let shared = shared.clone();
            std::thread::spawn(move || {
                operations
                    .into_iter()
                    .for_each(|operation| log.add(perform(operation, thread, &shared)))
            });
        }
        selvedge::sim::wait_until_blocked();
        (&sink).write_all(format!("{logs:?}\n").as_bytes()).unwrap();
    });
    file.rewind().unwrap();
    let outcomes = std::io::read_to_string(file).unwrap();
    // Threads that only use the clock are searched to the end too, though that is called bounded.
    let text = report.to_string();
    let is_unshared = text.contains("share nothing") && !text.contains("schedule limit");
    let is_complete = report.coverage() == Coverage::Exhaustive || is_unshared;
    (outcomes.lines().map(str::to_owned).collect(), is_complete)
}

#[test]
fn the_reduction_loses_no_outcome() {
    let programs = std::env::var("SELVEDGE_CASES").map_or(25, |cases| cases.parse().unwrap());
    let (mut random, mut in_full) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..programs {
        let thread = |length| (0..length).map(|_| random.u8(..OPERATIONS)).collect();
        let program: [Vec<u8>; 2] = [2, 2].map(thread);
        let (reduced, is_proof) = search(Check::exhaustive().without_scouts(), &program);
        let (found, is_complete) =
            search(Check::unreduced().without_scouts().hidden_switches(0).max_schedules(400), &program);
        assert!(is_proof && found.is_subset(&reduced), "{program:?}: {found:?} beside {reduced:?}");
        assert!(!is_complete || found == reduced, "{program:?}: {found:?} beside {reduced:?}");
        in_full += u32::from(is_complete && found.len() > 1);
    }
    assert!(in_full * 3 > programs, "only {in_full} programs raced and were compared in full");
}
