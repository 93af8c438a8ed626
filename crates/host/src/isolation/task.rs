//! A job as a worker and its runner pass it to and fro, in memory that both share.

#![expect(unsafe_code, reason = "it is memory that two processes share")]

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{io, ptr, slice};

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::{DeterminismCheck, Observations};
use selvedge_engine::executor::{Expected, Job, JobReader};
use selvedge_engine::wire::{Reader, Wire, Writer};

use crate::process::map;
use crate::test::Test;

const COPY_SIZE: usize = 1 << 28;

/// It is a constant, so it has one address in a process and in its forks.
impl Wire for &'static Test {
    fn put(&self, output: &mut Writer<'_>) {
        ptr::from_ref(*self).expose_provenance().put(output);
    }

    unsafe fn take(input: &mut Reader<'_>) -> Self {
        // SAFETY: the caller promises that `put` wrote it.
        unsafe { &*ptr::with_exposed_provenance(usize::take(input)) }
    }
}

/// All of a job but its strategy.
pub(super) struct Task {
    /// If it is a trial, the runner may have been started for another test. The request is encoded.
    pub trial: Option<(String, &'static Test)>,
    pub expected: Expected,
    pub stall_limit: Duration,
    /// No schedule begins after it.
    pub deadline: Option<Instant>,
    pub allowance: u64,
    /// Of the schedules so far, which have all passed.
    pub schedules: u64,
    pub seen: Observations,
    pub history: DeterminismCheck,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The task is the worker's. Either it has run all that it may, or there has been none yet.
    Done,
    /// The task is the runner's.
    Running,
    /// The task is the worker's, and a fork must run its next schedule.
    Stopped,
    /// The task is the worker's, and its next schedule needs another set-up than this runner's.
    Unsuited,
    /// The runner has ended.
    Gone,
}

/// Two copies of the task follow it. A new one counts only once it is whole, so the runner may end at any moment.
pub(super) struct Mailbox {
    state: AtomicU32,
    /// How many copies have been written.
    copies: AtomicUsize,
    /// The running schedule is to end soon.
    pub is_late: AtomicBool,
    /// No other is to begin.
    pub is_cancelled: AtomicBool,
}

impl Mailbox {
    pub fn new() -> io::Result<&'static Self> {
        // SAFETY: zeroed memory is a valid value, and it is never unmapped.
        Ok(unsafe { &*map(0, size_of::<Self>() + 2 * COPY_SIZE, libc::MAP_SHARED)?.cast() })
    }

    fn copy(&self, number: usize) -> *mut MaybeUninit<u8> {
        (ptr::from_ref(self).addr() + size_of::<Self>() + number % 2 * COPY_SIZE) as *mut _
    }

    pub fn copies(&self) -> usize {
        self.copies.load(SeqCst)
    }

    /// For whoever has the task.
    pub fn put(&self, strategy: &Job, task: &Task) {
        let number = self.copies.load(Relaxed) + 1;
        // SAFETY: nobody reads this copy until it is counted.
        let output =
            &mut Writer(unsafe { slice::from_raw_parts_mut(self.copy(number), COPY_SIZE) });
        strategy.reader().put(output);
        strategy.put(output);
        let Task { trial, expected, stall_limit, deadline, allowance, schedules, seen, history } =
            task;
        trial.put(output);
        ((*expected, *stall_limit), (*deadline, (*allowance, *schedules))).put(output);
        seen.put(output);
        history.put(output);
        self.copies.store(number, SeqCst);
    }

    /// For whoever has the task.
    pub fn take(&self) -> (Job, Task) {
        assert!(self.copies() > 0, "a task is put before it is taken");
        // SAFETY: `put` has written these same types there, in this process or in one with the same
        // executable. Only whoever has the task writes.
        unsafe {
            let input = &mut Reader(slice::from_raw_parts(self.copy(self.copies()), COPY_SIZE));
            let strategy = JobReader::take(input)(input);
            let trial = Wire::take(input);
            let ((expected, stall_limit), (deadline, (allowance, schedules))) = Wire::take(input);
            let (seen, history) = Wire::take(input);
            (
                strategy,
                Task {
                    trial,
                    expected,
                    stall_limit,
                    deadline,
                    allowance,
                    schedules,
                    seen,
                    history,
                },
            )
        }
    }

    pub fn state(&self) -> State {
        [State::Done, State::Running, State::Stopped, State::Unsuited, State::Gone]
            [self.state.load(SeqCst) as usize]
    }

    /// Nothing follows [`State::Gone`].
    pub fn set(&self, state: State) {
        let _ = self.state.fetch_update(SeqCst, SeqCst, |old| {
            (old != State::Gone as u32).then_some(state as u32)
        });
        // SAFETY: the word is valid.
        unsafe {
            Call::new(libc::SYS_futex, [self.state.as_ptr().addr(), libc::FUTEX_WAKE as usize, 2])
                .make()
        };
    }

    /// Waits for the state to be another, for at most the `limit`. It may return early.
    pub fn wait_while(&self, state: State, limit: Option<Duration>) {
        let time = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos().into(),
        });
        let time = time.as_ref().map_or(0, |time| ptr::from_ref(time).addr());
        let arguments =
            [self.state.as_ptr().addr(), libc::FUTEX_WAIT as usize, state as usize, time];
        // SAFETY: the word and the time are valid.
        unsafe { Call::new(libc::SYS_futex, arguments).make() };
    }
}
