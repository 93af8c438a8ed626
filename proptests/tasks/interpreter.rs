//! Runs a generated program on `sim::future`, with a thread for each timer, or on shuttle.

use std::collections::BTreeMap;

/// What each task or thread observed, by its place in the program.
pub type Outcome = BTreeMap<Vec<usize>, Vec<i64>>;

/// Ends the log of one that ran to its end.
pub const FINISHED: i64 = -1;

macro_rules! interpreter {
    () => {
        use std::future::{poll_fn, Future};
        use std::pin::{pin, Pin};
        use std::sync::atomic::Ordering::SeqCst;
        use std::sync::Arc;
        use std::task::{Context, Poll, Wake, Waker};
        use std::time::Duration;

        use super::super::program::{Op, Program, Then};
        use super::{Outcome, FINISHED};

        type Boxed<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

        #[derive(Default)]
        struct Event(sync::Mutex<(bool, Vec<Waker>)>);

        impl Event {
            fn wake(&self, sets: bool) {
                let mut state = self.0.lock().unwrap();
                state.0 |= sets;
                let wakers = std::mem::take(&mut state.1);
                drop(state);
                wakers.into_iter().for_each(Waker::wake);
            }

            fn poll(&self, context: &Context<'_>) -> Poll<()> {
                let mut state = self.0.lock().unwrap();
                if state.0 {
                    return Poll::Ready(());
                }
                state.1.push(context.waker().clone());
                Poll::Pending
            }
        }

        struct Side {
            is_woken: sync::atomic::AtomicBool,
            task: Waker,
        }

        impl Wake for Side {
            fn wake(self: Arc<Self>) {
                self.is_woken.store(true, SeqCst);
                self.task.wake_by_ref();
            }
        }

        struct Shared {
            atomic: sync::atomic::AtomicI64,
            events: [Event; 2],
            tick: Duration,
            start: Option<time::Instant>,
            /// Each task writes only its own, so order cannot matter.
            logs: std::sync::Mutex<Outcome>,
        }

        struct Actor {
            place: Vec<usize>,
            shared: Arc<Shared>,
        }

        /// Whether `first` won.
        async fn select(first: impl Future, second: impl Future) -> bool {
            let (mut first, mut second) = (pin!(first), pin!(second));
            poll_fn(|context| match first.as_mut().poll(context) {
                Poll::Ready(_) => Poll::Ready(true),
                Poll::Pending => second.as_mut().poll(context).map(|_| false),
            })
            .await
        }

        async fn join(sides: [Boxed<'_>; 2], has_own_wakers: bool) {
            let task = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
            let side = |future| {
                Some((future, Arc::new(Side { is_woken: true.into(), task: task.clone() })))
            };
            let mut sides = sides.map(side);
            poll_fn(|context| {
                for slot in &mut sides {
                    slot.take_if(|(future, side)| match has_own_wakers {
                        false => future.as_mut().poll(context).is_ready(),
                        true => {
                            side.is_woken.swap(false, SeqCst)
                                && future
                                    .as_mut()
                                    .poll(&mut Context::from_waker(&side.clone().into()))
                                    .is_ready()
                        }
                    });
                }
                if sides.iter().all(Option::is_none) {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            })
            .await
        }

        impl Actor {
            /// Returns the length of its log.
            fn log(&self, value: impl Into<i64>) -> usize {
                let mut logs = self.shared.logs.lock().unwrap();
                let log = logs.entry(self.place.clone()).or_default();
                log.push(value.into());
                log.len()
            }

            fn run_all<'a>(&'a self, ops: &'a [Op]) -> Boxed<'a> {
                Box::pin(async move {
                    for op in ops {
                        self.run(op).await;
                    }
                })
            }

            async fn run_to_end(self, ops: Vec<Op>) {
                self.run_all(&ops).await;
                self.log(FINISHED);
            }

            async fn run(&self, op: &Op) {
                let (shared, tick) = (&*self.shared, self.shared.tick);
                let observed = match op {
                    Op::Load => shared.atomic.load(SeqCst),
                    Op::FetchAdd => shared.atomic.fetch_add(1, SeqCst),
                    Op::Wait(event) => {
                        poll_fn(|context| shared.events[*event].poll(context)).await;
                        10
                    }
                    Op::Set(event) => return shared.events[*event].wake(true),
                    Op::Pend => {
                        let mut was_polled = false;
                        let first_poll = |context: &mut Context<'_>| match std::mem::replace(
                            &mut was_polled,
                            true,
                        ) {
                            true => Poll::Ready(()),
                            false => shared.events[0].poll(context),
                        };
                        poll_fn(first_poll).await;
                        11
                    }
                    Op::Wake => return shared.events[0].wake(false),
                    Op::Yield => return future::yield_now().await,
                    Op::Sleep(ticks) => {
                        sleep(tick * *ticks).await;
                        20 + i64::from(*ticks)
                    }
                    Op::Now => shared.start.unwrap().elapsed().as_micros() as i64,
                    Op::Timeout(ticks, ops) => {
                        timeout(tick * *ticks, self.run_all(ops)).await.is_ok().into()
                    }
                    Op::Cancellable(ops) => cancellable(self.run_all(ops)).await.is_some().into(),
                    Op::Select(first, second) => {
                        select(self.run_all(first), self.run_all(second)).await.into()
                    }
                    Op::Join { sides, has_own_wakers } => {
                        return join(
                            sides.each_ref().map(|ops| self.run_all(ops)),
                            *has_own_wakers,
                        )
                        .await;
                    }
                    Op::Spawn(ops, then) => {
                        let place = [&self.place[..], &[self.log(30)]].concat();
                        let child = Actor { place, shared: self.shared.clone() };
                        let body: Boxed<'static> = Box::pin(child.run_to_end(ops.clone()));
                        let handle = future::spawn(body);
                        match then {
                            Then::Await => {}
                            Then::Abort => handle.abort(),
                            Then::AskIfFinished => _ = self.log(handle.is_finished()),
                            Then::Detach => return,
                        }
                        handle.await.is_ok().into()
                    }
                };
                self.log(observed);
            }
        }

        /// Starts the workers, lets `settle` wait for them, and returns the logs.
        pub fn run(program: &Program, settle: impl FnOnce(&mut dyn FnMut())) -> Outcome {
            let shared = Arc::new(Shared {
                atomic: Default::default(),
                events: Default::default(),
                tick: program.tick,
                start: program.uses(|op| *op == Op::Now).then(time::Instant::now),
                logs: Default::default(),
            });
            let (mut tasks, mut threads) = (Vec::new(), Vec::new());
            for (index, worker) in program.workers.iter().cloned().enumerate() {
                let actor = Actor { place: vec![index], shared: shared.clone() };
                shared.logs.lock().unwrap().insert(vec![index], Vec::new());
                if worker.is_task {
                    tasks.push(future::spawn(actor.run_to_end(worker.ops)));
                } else {
                    threads.push(thread::spawn(move || {
                        worker.ops.iter().for_each(|op| future::block_on(actor.run(op)));
                        actor.log(FINISHED);
                    }));
                }
            }
            settle(&mut || {
                threads.drain(..).for_each(|thread| thread.join().unwrap());
                tasks.drain(..).for_each(|task| future::block_on(task).unwrap());
            });
            let logs = shared.logs.lock().unwrap().clone();
            logs
        }
    };
}

macro_rules! timeout_by_select {
    () => {
        async fn timeout(duration: Duration, work: impl Future) -> Result<(), ()> {
            select(work, sleep(duration)).await.then_some(()).ok_or(())
        }
    };
}

/// Outside a check, this runs on real threads.
pub mod harness {
    use selvedge::sim::future::{self, cancellable, sleep, timeout};
    use selvedge::sim::{sync, thread, time};

    interpreter!();
}

pub mod timer_threads {
    use selvedge::sim::future::{self, cancellable};
    use selvedge::sim::{sync, thread, time};

    async fn sleep(duration: Duration) {
        let passed = Arc::new(Event::default());
        let theirs = passed.clone();
        thread::spawn(move || {
            thread::sleep(duration);
            theirs.wake(true);
        });
        poll_fn(|context| passed.poll(context)).await;
    }

    timeout_by_select!();
    interpreter!();
}

pub mod stock_shuttle {
    use shuttle::{future, sync, thread};
    use std::time;

    async fn sleep(_: Duration) {
        unreachable!()
    }

    async fn cancellable(_: impl Future) -> Option<()> {
        unreachable!()
    }

    timeout_by_select!();
    interpreter!();
}
