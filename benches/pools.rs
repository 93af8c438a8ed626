//! Two common kinds of thread pool, each with two workers, three jobs and timed waits.

use std::time::Duration;

use selvedge::sim::sync::{mpsc, Condvar, Mutex};
use selvedge::sim::{self, thread};

const JOBS: usize = 3;
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Runs two workers beside `submit`, and checks that they did every job.
fn run(are_identical: bool, work: impl Fn() -> usize + Sync, submit: impl FnOnce()) {
    thread::scope(|scope| {
        let spawn = || [(); 2].map(|()| scope.spawn(&work));
        let workers = if are_identical { sim::identical_threads(spawn) } else { spawn() };
        submit();
        assert_eq!(workers.map(|worker| worker.join().unwrap()).iter().sum::<usize>(), JOBS);
    });
}

/// The workers share a receiver, and send each result back.
pub fn on_channels(are_identical: bool) {
    let ((submit, jobs), (finish, results)) = (mpsc::channel(), mpsc::channel());
    let jobs = Mutex::new(jobs);
    let work = || {
        let mut done = 0;
        loop {
            let job = jobs.lock().unwrap().recv_timeout(KEEP_ALIVE);
            match job {
                Ok(job) => done += usize::from(finish.send(job).is_ok()),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return done,
            }
        }
    };
    run(are_identical, work, || {
        (0..JOBS).for_each(|job| submit.send(job).unwrap());
        drop(submit);
        assert_eq!(results.iter().take(JOBS).count(), JOBS);
    });
}

/// The workers wait on a condvar, and look again after each timeout.
pub fn on_a_condvar(are_identical: bool) {
    let (backlog, changed) = (Mutex::new((0, false)), Condvar::new());
    let work = || {
        let mut done = 0;
        loop {
            let mut guard = backlog.lock().unwrap();
            while *guard == (0, false) {
                guard = changed.wait_timeout(guard, KEEP_ALIVE).unwrap().0;
            }
            match &mut *guard {
                (0, _) => return done,
                (jobs, _) => *jobs -= 1,
            }
            done += 1;
        }
    };
    run(are_identical, work, || {
        for _ in 0..JOBS {
            let mut guard = backlog.lock().unwrap();
            guard.0 += 1;
            changed.notify_one();
        }
        let mut guard = backlog.lock().unwrap();
        guard.1 = true;
        changed.notify_all();
    });
}
