//! Models that are too large to prove, each with a shallow bug that a flag repairs. The
//! benchmarks count the schedules that it takes to find them.

use std::collections::VecDeque;
use std::time::Duration;

use selvedge::sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
use selvedge::sim::sync::{mpsc, Condvar, Mutex};
use selvedge::sim::thread;

/// What the threads beside a model's writer and reader do.
#[derive(Clone, Copy, Debug)]
pub enum Crowd {
    /// The same as the writer, so any of them can mend what it left half done.
    Writers(usize),
    /// Unrelated work, on a lock and a counter that they share.
    Bystanders(usize),
}

fn among(crowd: Crowd, write: impl Fn() + Sync, read: impl Fn() + Sync) {
    let (lock, count) = (Mutex::new(()), AtomicU32::new(0));
    let work = || {
        for _ in 0..3 {
            count.fetch_add(1, SeqCst);
            drop(lock.lock());
        }
    };
    thread::scope(|scope| {
        scope.spawn(&write);
        match crowd {
            Crowd::Writers(threads) => (2..threads).for_each(|_| _ = scope.spawn(&write)),
            Crowd::Bystanders(threads) => (2..threads).for_each(|_| _ = scope.spawn(work)),
        }
        scope.spawn(&read);
    });
}

/// A reader sees one half of a pair that is written in two steps.
pub fn torn_pair(crowd: Crowd) {
    let (ready, value) = (AtomicU32::new(0), AtomicU32::new(0));
    let write = || {
        ready.store(1, SeqCst);
        value.store(7, SeqCst);
    };
    among(crowd, write, || assert!(ready.load(SeqCst) == 0 || value.load(SeqCst) == 7));
}

/// A reader sees the first of two locked stages, and assumes the second.
pub fn skipped_stage(crowd: Crowd) {
    let stages = [Mutex::new(false), Mutex::new(false)];
    let write = || stages.iter().for_each(|stage| *stage.lock().unwrap() = true);
    let is_done = |stage: usize| *stages[stage].lock().unwrap();
    among(crowd, write, || assert!(!is_done(0) || is_done(1)));
}

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

#[derive(Default)]
struct Backlog<'a> {
    jobs: VecDeque<Job<'a>>,
    /// Workers that wait, and have not been promised a job.
    spare: usize,
    promised: usize,
    is_closed: bool,
}

/// Starts a worker whenever none is spare, and lets one go after a while with no job.
#[derive(Default)]
struct ElasticPool<'a> {
    backlog: Mutex<Backlog<'a>>,
    changed: Condvar,
    /// The bug of tokio 1.52.0: a worker stays spare until it has woken.
    counts_late: bool,
}

impl<'a> ElasticPool<'a> {
    /// Returns whether the job needs a new worker.
    fn submit(&self, job: Job<'a>) -> bool {
        let mut backlog = self.backlog.lock().unwrap();
        backlog.jobs.push_back(job);
        if backlog.spare == 0 {
            return true;
        }
        backlog.spare -= usize::from(!self.counts_late);
        backlog.promised += 1;
        self.changed.notify_one();
        false
    }

    fn work(&self) {
        loop {
            let mut backlog = self.backlog.lock().unwrap();
            if let Some(job) = backlog.jobs.pop_front() {
                drop(backlog);
                job();
                continue;
            }
            backlog.spare += 1;
            let mut has_timed_out = false;
            while backlog.promised == 0 && !backlog.is_closed && !has_timed_out {
                let result;
                (backlog, result) =
                    self.changed.wait_timeout(backlog, Duration::from_secs(10)).unwrap();
                has_timed_out = result.timed_out();
            }
            if backlog.promised == 0 {
                backlog.spare -= 1;
                return;
            }
            backlog.promised -= 1;
            backlog.spare -= usize::from(self.counts_late);
        }
    }
}

/// The second of three jobs waits for the third, which so needs a worker of its own.
pub fn elastic_pool(counts_late: bool) {
    let ((give, given), (finish, finished)) = (mpsc::channel(), mpsc::channel());
    let pool = ElasticPool { counts_late, ..ElasticPool::default() };
    let jobs: [Job<'_>; 3] = [
        Box::new(|| ()),
        Box::new(move || finish.send(given.recv().unwrap()).unwrap()),
        Box::new(move || give.send(1).unwrap()),
    ];
    thread::scope(|scope| {
        for job in jobs {
            if pool.submit(job) {
                scope.spawn(|| pool.work());
            }
        }
        finished.recv().unwrap();
        pool.backlog.lock().unwrap().is_closed = true;
        pool.changed.notify_all();
    });
}
