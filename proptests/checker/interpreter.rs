//! Runs a generated program on the harness, on unwrapped shuttle, or for real.

/// What each thread observed, in order. One that ran to its end closes with -1.
pub type Outcome = Vec<Vec<i64>>;

macro_rules! interpreter {
    () => {
        use std::panic::{resume_unwind, AssertUnwindSafe};
        use std::sync::atomic::Ordering::SeqCst;
        use std::sync::{Arc, PoisonError};
        use std::time::Duration;

        use super::super::program::{Op, Program};
        use super::Outcome;

        const TICK: Duration = Duration::from_micros(50);

        thread_local!(static VISITS: std::cell::Cell<i64> = std::cell::Cell::default());

        type Handle = Arc<std::sync::RwLock<Option<thread::JoinHandle<()>>>>;

        struct Shared {
            atomics: [sync::atomic::AtomicI64; 2],
            mutexes: [sync::Mutex<i64>; 2],
            condvar: sync::Condvar,
            lot: (lot::Mutex<i64>, lot::Condvar),
            rwlock: sync::RwLock<i64>,
            once: sync::Once,
            barrier: sync::Barrier,
            hidden: std::sync::atomic::AtomicI64,
            clock: Box<dyn Fn() -> i64 + Send + Sync>,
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
            shared: Arc<Shared>,
            sender: Option<Sender>,
            receiver: Option<sync::mpsc::Receiver<i64>>,
            previous: Option<(thread::Thread, Handle)>,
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

            fn run_inner(&self, op: &Option<Box<Op>>) {
                op.iter().for_each(|op| self.run(op));
            }

            fn run(&self, op: &Op) {
                let (shared, own) = (&*self.shared, self.id as i64 + 1);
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
                        let mut count = shared.lot.0.try_lock_for(TICK);
                        self.log(count.as_deref_mut().map_or(0, visit));
                        self.run_inner(inner);
                    }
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
                            (count, result) = shared.condvar.wait_timeout(count, TICK).unwrap_or_else(PoisonError::into_inner);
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
                    Op::LotWait => {
                        let mut count = shared.lot.0.lock();
                        self.log(shared.lot.1.wait_for(&mut count, TICK * 2).timed_out());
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
                    Op::Send | Op::TrySend | Op::Receive { .. } | Op::TryReceive => self.use_channel(op),
                    Op::Park { timed: true } => thread::park_timeout(TICK),
                    Op::Park { timed: false } => thread::park(),
                    Op::Unpark => self.previous.iter().for_each(|(thread, _)| thread.unpark()),
                    Op::IsFinished => self.previous.iter().for_each(|(_, handle)| self.log(is_finished(handle.read().unwrap().as_ref().unwrap()))),
                    Op::Sleep(ticks) => thread::sleep(TICK * *ticks as u32),
                    Op::Now => self.log((shared.clock)()),
                    Op::Yield => thread::yield_now(),
                    Op::Once => shared.once.call_once(|| self.log(shared.atomics[0].fetch_add(1, SeqCst))),
                    Op::Barrier => _ = shared.barrier.wait(),
                    Op::Choose => self.log(choose(2) as i64),
                    Op::Local => self.log(VISITS.with(|visits| visits.replace(own))),
                    Op::Spawn(op) => {
                        let child = Actor { id: self.id, shared: self.shared.clone(), sender: None, receiver: None, previous: None };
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
                let (own, at_once) = (self.id as i64, matches!(op, Op::TrySend | Op::TryReceive));
                let text = match (&self.receiver, &self.sender, op) {
                    (Some(receiver), ..) if at_once => format!("{:?}", receiver.try_recv()),
                    (Some(receiver), _, Op::Receive { timed: true }) => format!("{:?}", receiver.recv_timeout(TICK)),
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
                once: sync::Once::new(),
                barrier: sync::Barrier::new(2),
                hidden: Default::default(),
                clock: clock(),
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
            for (id, ops) in program.threads.iter().cloned().enumerate() {
                let (sender, previous) = (senders.pop().flatten(), handles.last().cloned());
                let actor = Actor { id, shared: shared.clone(), sender, receiver: receiver.take(), previous };
                let handle = thread::spawn(move || {
                    ops.iter().for_each(|op| actor.run(op));
                    actor.log(-1);
                });
                handles.push((handle.thread().clone(), Arc::new(Some(handle).into())));
            }
            // Last first, so that no thread's handle is taken while its successor runs.
            settle(&|| {
                for (_, handle) in handles.iter().rev() {
                    let handle = handle.write().unwrap().take();
                    handle.unwrap().join().unwrap();
                }
            });
            let logs = shared.logs.lock().unwrap();
            logs.clone()
        }
    };
}

pub mod harness {
    use selvedge::sim::{
        choose, panic::catch_unwind, parking_lot as lot, sync, thread, thread_local, time,
    };

    fn clock() -> Box<dyn Fn() -> i64 + Send + Sync> {
        let start = time::Instant::now();
        Box::new(move || start.elapsed().as_micros() as i64)
    }

    fn is_finished(handle: &thread::JoinHandle<()>) -> bool {
        handle.is_finished()
    }

    interpreter!();
}

/// What has no counterpart outside the harness; programs that use it are skipped.
macro_rules! without_clock_or_choice {
    () => {
        fn clock() -> Box<dyn Fn() -> i64 + Send + Sync> {
            Box::new(|| unreachable!())
        }

        fn choose(_: usize) -> usize {
            unreachable!()
        }

        fn is_finished(_: &thread::JoinHandle<()>) -> bool {
            unreachable!()
        }
    };
}

pub mod real {
    use parking_lot as lot;
    use std::{panic::catch_unwind, sync, thread};

    without_clock_or_choice!();
    interpreter!();
}

pub mod stock_shuttle {
    use parking_lot as lot;
    use shuttle::{sync, thread, thread_local};
    use std::panic::catch_unwind;

    without_clock_or_choice!();
    interpreter!();
}
