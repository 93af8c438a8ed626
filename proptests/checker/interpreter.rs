//! Runs a generated program on the harness, on unwrapped shuttle, or for real.

/// What each thread observed, in order. One that ran to its end closes with -1.
pub type Outcome = Vec<Vec<i64>>;

macro_rules! interpreter {
    () => {
        use std::panic::{resume_unwind, AssertUnwindSafe};
        use std::sync::atomic::Ordering::SeqCst;
        use std::sync::{Arc, PoisonError};
        use std::time::Duration;

        use super::super::program::{Op, Program, BACK_OFF};
        use super::Outcome;

        thread_local!(static VISITS: std::cell::Cell<i64> = std::cell::Cell::default());

        type Handle = Arc<std::sync::RwLock<Option<thread::JoinHandle<()>>>>;

        struct Shared {
            atomics: [sync::atomic::AtomicI64; 2],
            mutexes: [sync::Mutex<i64>; 2],
            condvar: sync::Condvar,
            lot: (lot::Mutex<i64>, lot::Condvar),
            rwlock: sync::RwLock<i64>,
            lot_rwlock: lot::RwLock<i64>,
            once: sync::Once,
            barrier: sync::Barrier,
            hidden: std::sync::atomic::AtomicI64,
            tick: Duration,
            /// Only a program that needs it reads the clock, since that changes the search.
            start: Option<time::Instant>,
            threads: std::sync::OnceLock<Vec<(thread::Thread, Handle)>>,
            /// Each thread writes only its own, so order cannot matter.
            logs: std::sync::Mutex<Outcome>,
        }

        #[derive(Clone)]
        enum Sender {
            Unbounded(sync::mpsc::Sender<i64>),
            Bounded(sync::mpsc::SyncSender<i64>),
        }

        struct Actor {
            id: usize,
            /// What it writes and sends, which identical threads share.
            own: i64,
            shared: Arc<Shared>,
            sender: Option<Sender>,
            receiver: Option<sync::mpsc::Receiver<i64>>,
        }

        fn visit(count: &mut i64) -> i64 {
            *count += 1;
            *count
        }

        impl Actor {
            fn log(&self, value: impl Into<i64>) {
                self.shared.logs.lock().unwrap()[self.id].push(value.into());
            }

            fn lock(&self, mutex: usize) -> sync::MutexGuard<'_, i64> {
                self.shared.mutexes[mutex].lock().unwrap_or_else(|poison| {
                    self.log(-2);
                    poison.into_inner()
                })
            }

            fn peer(&self, number: usize) -> &(thread::Thread, Handle) {
                loop {
                    match self.shared.threads.get() {
                        Some(threads) => return &threads[number % threads.len()],
                        None => thread::yield_now(),
                    }
                }
            }

            fn run_inner(&self, op: &Option<Box<Op>>) {
                op.iter().for_each(|op| self.run(op));
            }

            fn run(&self, op: &Op) {
                let (shared, own, tick) = (&*self.shared, self.own + 1, self.shared.tick);
                match op {
                    Op::Load(atomic) => self.log(shared.atomics[*atomic].load(SeqCst)),
                    Op::Store(atomic) => shared.atomics[*atomic].store(own, SeqCst),
                    Op::FetchAdd(atomic) => self.log(shared.atomics[*atomic].fetch_add(1, SeqCst)),
                    Op::Exchange(atomic) => self.log(shared.atomics[*atomic].compare_exchange(0, own, SeqCst, SeqCst).is_ok()),
                    Op::Locked(mutex, inner) => {
                        let mut count = self.lock(*mutex);
                        self.log(visit(&mut count));
                        self.run_inner(inner);
                    }
                    Op::TryLocked(mutex) => self.log(shared.mutexes[*mutex].try_lock().map_or(0, |mut count| visit(&mut count))),
                    Op::TimedLock(inner) => {
                        let mut count = shared.lot.0.try_lock_for(tick);
                        self.log(count.as_deref_mut().map_or(0, visit));
                        self.run_inner(inner);
                    }
                    Op::LockUntil => self.log(shared.lot.0.try_lock_until(time::Instant::now() + tick).as_deref_mut().map_or(0, visit)),
                    Op::PanicHolding(mutex) => {
                        let count = self.lock(*mutex);
                        let panic = AssertUnwindSafe(move || {
                            let _count = count;
                            resume_unwind(Box::new(()))
                        });
                        let _ = catch_unwind(panic);
                    }
                    Op::ClearPoison(mutex) => {
                        self.log(shared.mutexes[*mutex].is_poisoned());
                        shared.mutexes[*mutex].clear_poison();
                    }
                    Op::Wait { timed } => {
                        let mut count = self.lock(0);
                        if *count % 2 == 0 && *timed {
                            let result;
                            (count, result) = shared.condvar.wait_timeout(count, tick).unwrap_or_else(PoisonError::into_inner);
                            self.log(result.timed_out());
                        } else if *count % 2 == 0 {
                            count = shared.condvar.wait(count).unwrap_or_else(PoisonError::into_inner);
                        }
                        self.log(*count);
                    }
                    Op::Notify { all, locked } => {
                        let _count = locked.then(|| self.lock(0)).map(|mut count| (visit(&mut count), count));
                        if *all {
                            shared.condvar.notify_all();
                        } else {
                            shared.condvar.notify_one();
                        }
                    }
                    Op::WaitBlindly => {
                        let mut count = self.lock(0);
                        if *count % 2 == 0 {
                            count = shared.condvar.wait_timeout(count, tick).unwrap_or_else(PoisonError::into_inner).0;
                        }
                        self.log(visit(&mut count));
                    }
                    Op::WaitWhile => {
                        let waited = shared.condvar.wait_timeout_while(self.lock(0), tick, |count| *count % 2 == 0);
                        self.log(*waited.unwrap_or_else(PoisonError::into_inner).0);
                    }
                    Op::LotWaitUntil => {
                        let deadline = time::Instant::now() + tick;
                        self.log(shared.lot.1.wait_until(&mut shared.lot.0.lock(), deadline).timed_out());
                    }
                    Op::LotWait => {
                        let mut count = shared.lot.0.lock();
                        self.log(shared.lot.1.wait_for(&mut count, tick * 2).timed_out());
                        self.log(visit(&mut count));
                    }
                    Op::LotNotify => self.log(shared.lot.1.notify_one()),
                    Op::Read(inner) => {
                        let count = shared.rwlock.read().unwrap();
                        self.log(*count);
                        self.run_inner(inner);
                    }
                    Op::Write => self.log(visit(&mut shared.rwlock.write().unwrap())),
                    Op::TryRead => self.log(shared.rwlock.try_read().map_or(-3, |count| *count)),
                    Op::TryWrite => self.log(shared.rwlock.try_write().map_or(0, |mut count| visit(&mut count))),
                    Op::Downgrade => self.log(downgraded(&shared.rwlock, visit)),
                    Op::TimedRead(inner) => {
                        let count = shared.lot_rwlock.try_read_for(tick);
                        self.log(count.as_deref().map_or(-3, |count| *count));
                        self.run_inner(inner);
                    }
                    Op::TimedWrite(inner) => {
                        let mut count = shared.lot_rwlock.try_write_for(tick * 2);
                        self.log(count.as_deref_mut().map_or(0, visit));
                        self.run_inner(inner);
                    }
                    Op::Send | Op::TrySend | Op::Receive { .. } | Op::TryReceive => self.use_channel(op),
                    Op::Park { timed: true } => thread::park_timeout(tick),
                    Op::Park { timed: false } => thread::park(),
                    Op::Unpark(peer) => self.peer(*peer).0.unpark(),
                    Op::IsFinished(peer) => self.log(is_finished(self.peer(*peer).1.read().unwrap().as_ref().unwrap())),
                    Op::Sleep(ticks) => thread::sleep(tick * *ticks as u32),
                    Op::Now => self.log(shared.start.unwrap().elapsed().as_micros() as i64),
                    Op::Yield => thread::yield_now(),
                    Op::BackOff { sleeps } => self.log((0..BACK_OFF).any(|_| {
                        if *sleeps {
                            thread::sleep(tick / 25);
                        } else {
                            thread::yield_now();
                        }
                        shared.atomics[0].load(SeqCst) != 0
                    })),
                    Op::SpinWait => {
                        while shared.atomics[1].load(SeqCst) == 0 {
                            thread::yield_now();
                        }
                    }
                    Op::Once => shared.once.call_once(|| self.log(shared.atomics[0].fetch_add(1, SeqCst))),
                    Op::Barrier => _ = shared.barrier.wait(),
                    Op::Choose => self.log(choose(2) as i64),
                    Op::Local => self.log(VISITS.with(|visits| visits.replace(own))),
                    Op::Spawn(op) => {
                        let child = Actor { id: self.id, own: self.own, shared: self.shared.clone(), sender: None, receiver: None };
                        thread::scope(|scope| drop(scope.spawn(move || child.run(op))));
                    }
                    Op::Hidden => {
                        shared.atomics[self.id % 2].load(SeqCst);
                        self.log(shared.hidden.fetch_add(1, SeqCst));
                    }
                }
            }

            /// The receiving thread receives, and the others send.
            fn use_channel(&self, op: &Op) {
                let (own, at_once) = (self.own, matches!(op, Op::TrySend | Op::TryReceive));
                let text = match (&self.receiver, &self.sender, op) {
                    (Some(receiver), ..) if at_once => format!("{:?}", receiver.try_recv()),
                    (Some(receiver), _, Op::Receive { timed: true }) => format!("{:?}", receiver.recv_timeout(self.shared.tick)),
                    (Some(receiver), ..) => format!("{:?}", receiver.recv()),
                    (_, Some(Sender::Unbounded(sender)), _) => format!("{:?}", sender.send(own)),
                    (_, Some(Sender::Bounded(sender)), _) if at_once => format!("{:?}", sender.try_send(own)),
                    (_, Some(Sender::Bounded(sender)), _) => format!("{:?}", sender.send(own)),
                    (None, None, _) => return,
                };
                self.log(text.bytes().map(i64::from).sum::<i64>());
            }
        }

        /// Starts the threads, lets `settle` wait for them, and returns the logs.
        pub fn run(program: &Program, settle: impl FnOnce(&dyn Fn())) -> Outcome {
            let shared = Arc::new(Shared {
                atomics: Default::default(),
                mutexes: Default::default(),
                condvar: sync::Condvar::new(),
                lot: Default::default(),
                rwlock: Default::default(),
                lot_rwlock: Default::default(),
                once: sync::Once::new(),
                barrier: sync::Barrier::new(2),
                hidden: Default::default(),
                tick: program.tick,
                start: program.uses(&|op| *op == Op::Now).then(time::Instant::now),
                threads: Default::default(),
                logs: vec![Vec::new(); program.threads.len()].into(),
            });
            let uses_channel = program.uses(&|op| matches!(op, Op::Send | Op::TrySend | Op::Receive { .. } | Op::TryReceive));
            let ends = uses_channel.then(|| match program.channel_bound.map(sync::mpsc::sync_channel) {
                Some((sender, receiver)) => (Sender::Bounded(sender), receiver),
                None => {
                    let (sender, receiver) = sync::mpsc::channel();
                    (Sender::Unbounded(sender), receiver)
                }
            });
            let (sender, mut receiver) = ends.unzip();
            let mut senders = vec![sender; program.threads.len() - 1];
            senders.push(None);
            let mut handles: Vec<(thread::Thread, Handle)> = Vec::new();
            let distinct = program.threads.len() - program.identical;
            let mut spawn = |id: usize| {
                let (sender, ops) = (senders.pop().flatten(), program.threads[id].clone());
                let actor = Actor { id, own: id.min(distinct) as i64, shared: shared.clone(), sender, receiver: receiver.take() };
                let handle = thread::spawn(move || {
                    ops.iter().for_each(|op| actor.run(op));
                    actor.log(-1);
                });
                handles.push((handle.thread().clone(), Arc::new(Some(handle).into())));
            };
            (0..distinct).for_each(&mut spawn);
            identical_threads(|| (distinct..program.threads.len()).for_each(spawn));
            let handles = shared.threads.get_or_init(|| handles);
            settle(&|| {
                for (_, handle) in handles {
                    let handle = handle.write().unwrap().take();
                    handle.unwrap().join().unwrap();
                }
            });
            let mut logs = shared.logs.lock().unwrap().clone();
            logs[distinct..].sort();
            logs
        }
    };
}

macro_rules! with_downgrade {
    () => {
        fn downgraded(lock: &sync::RwLock<i64>, change: fn(&mut i64) -> i64) -> i64 {
            let mut count = lock.write().unwrap();
            change(&mut count);
            *sync::RwLockWriteGuard::downgrade(count)
        }
    };
}

pub mod harness {
    use selvedge::sim::{
        choose, identical_threads, panic::catch_unwind, parking_lot as lot, sync, thread,
        thread_local, time,
    };

    with_downgrade!();

    fn is_finished(handle: &thread::JoinHandle<()>) -> bool {
        handle.is_finished()
    }

    interpreter!();
}

/// What has no counterpart outside the harness; programs that use it are skipped.
macro_rules! without_choice_or_polling {
    () => {
        fn choose(_: usize) -> usize {
            unreachable!()
        }

        fn is_finished(_: &thread::JoinHandle<()>) -> bool {
            unreachable!()
        }

        fn identical_threads(spawn: impl FnOnce()) {
            spawn()
        }
    };
}

pub mod real {
    use parking_lot as lot;
    use std::{panic::catch_unwind, sync, thread, time};

    with_downgrade!();
    without_choice_or_polling!();
    interpreter!();
}

pub mod stock_shuttle {
    use parking_lot as lot;
    use shuttle::{sync, thread, thread_local};
    use std::{panic::catch_unwind, time};

    fn downgraded(_: &sync::RwLock<i64>, _: fn(&mut i64) -> i64) -> i64 {
        unreachable!()
    }

    without_choice_or_polling!();
    interpreter!();
}
