//! Async bugs from public reports, reduced. Each model takes whether to have the bug, and
//! where its timers come from.

use std::collections::VecDeque;
use std::future::{poll_fn, Future};
use std::pin::{pin, Pin};
use std::task::{Context, Poll, Waker};

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::future::{block_on, cancellable, sleep};
use selvedge::sim::sync::{Arc, Mutex};
use selvedge::sim::{self, thread, Tracked};

use crate::support::TIMEOUT;

type Timers = fn() -> Pin<Box<dyn Future<Output = ()>>>;

fn light_timer() -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(sleep(TIMEOUT))
}

fn timer_on_a_thread() -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(async {
        let passed = Arc::new(Latch::default());
        let theirs = passed.clone();
        thread::spawn(move || (thread::sleep(TIMEOUT), theirs.open()));
        passed.opened().await;
    })
}

macro_rules! pairs {
    ($($model:ident: $kind:ident),* $(,)?) => {$(
        mod $model {
            use super::*;

            #[test]
            fn is_found() {
                for check in [Check::exhaustive(), Check::loom(), Check::pct(2_000)] {
                    let failure = check.run(|| $model(true, light_timer)).unwrap_err();
                    assert_eq!(failure.kind(), FailureKind::$kind, "{failure}");
                }
            }

            #[test]
            fn is_repaired_in_fewer_schedules_than_with_a_thread_for_each_timer() {
                let timers: [(_, Timers); 2] = [("light", light_timer), ("threads", timer_on_a_thread)];
                let [light, threads] = timers.map(|(label, timers)| {
                    let check = Check::exhaustive().label(label).must_reach("the race");
                    let report = check.assert(move || $model(false, timers));
                    assert_eq!(report.coverage(), Coverage::Exhaustive);
                    report.schedules()
                });
                assert!(light < threads, "{light} and {threads}");
            }
        }
    )*};
}

pairs! {
    select_drops_a_handed_item: Unsettled,
    listener_remade_each_tick: Deadlock,
}

#[derive(Default)]
struct Latch(Mutex<LatchState>);

#[derive(Default)]
struct LatchState {
    is_open: bool,
    waiter: Option<Waker>,
}

impl Latch {
    fn open(&self) {
        let open = LatchState { is_open: true, waiter: None };
        let before = std::mem::replace(&mut *self.0.lock().unwrap(), open);
        before.waiter.inspect(|waiter| waiter.wake_by_ref());
    }

    fn opened(&self) -> impl Future<Output = ()> + '_ {
        poll_fn(|context| match &mut *self.0.lock().unwrap() {
            LatchState { is_open: true, .. } => Poll::Ready(()),
            LatchState { waiter, .. } => (*waiter = Some(context.waker().clone()), Poll::Pending).1,
        })
    }
}

/// A `select` of `work` and a timer.
async fn until<F: Future>(mut timer: impl Future + Unpin, work: F) -> Option<F::Output> {
    let mut work = pin!(work);
    poll_fn(|context| {
        if let Poll::Ready(output) = work.as_mut().poll(context) {
            return Poll::Ready(Some(output));
        }
        Pin::new(&mut timer).poll(context).map(|_| None)
    })
    .await
}

/// fereidani/kanal#50: a sender writes into the waiting receive, which is then dropped.
#[derive(Default)]
struct Handoff {
    queue: VecDeque<Tracked<u8>>,
    receiver: Option<Waker>,
    written: Option<Tracked<u8>>,
}

struct Receive<'a> {
    channel: &'a Mutex<Handoff>,
    bug: bool,
}

impl Future for Receive<'_> {
    type Output = Tracked<u8>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut channel = self.channel.lock().unwrap();
        let item = channel.written.take().or_else(|| channel.queue.pop_front());
        channel.receiver = item.is_none().then(|| context.waker().clone());
        item.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Receive<'_> {
    fn drop(&mut self) {
        let mut channel = self.channel.lock().unwrap();
        channel.receiver = None;
        let unread = channel.written.take().inspect(|_| sim::reach("the race"));
        channel.queue.extend(unread.filter(|_| !self.bug));
    }
}

/// One send, beside a receive that may give up.
fn hand_over(bug: bool, receive: impl FnOnce(Receive<'_>) -> Option<Tracked<u8>>) {
    let channel = Mutex::new(Handoff::default());
    let received = thread::scope(|scope| {
        scope.spawn(|| {
            let mut state = channel.lock().unwrap();
            let receiver = state.receiver.take();
            match receiver {
                Some(_) => state.written = Some(Tracked::new(1)),
                None => state.queue.push_back(Tracked::new(1)),
            }
            drop(state);
            receiver.inspect(|receiver| receiver.wake_by_ref());
        });
        receive(Receive { channel: &channel, bug })
    });
    received.or(channel.into_inner().unwrap().queue.pop_front()).map(Tracked::settle);
}

fn select_drops_a_handed_item(bug: bool, timer: Timers) {
    hand_over(bug, |receive| block_on(until(timer(), receive)));
}

#[test]
fn cancellation_finds_the_handed_item_with_no_timer() {
    let cancelled = |bug| move || hand_over(bug, |receive| block_on(cancellable(receive)));
    let failure = Check::exhaustive().run(cancelled(true)).unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Unsettled, "{failure}");
    let report = Check::exhaustive().must_reach("the race").assert(cancelled(false));
    assert_eq!(report.coverage(), Coverage::Exhaustive);
}

/// xline-kv/Xline#339: each turn of a `select` loop subscribes anew, and a stop goes only to
/// those that have subscribed.
fn listener_remade_each_tick(bug: bool, timer: Timers) {
    let mut listener = Arc::new(Latch::default());
    let subscribed = Mutex::new(Some(listener.clone()));
    thread::scope(|scope| {
        scope.spawn(|| {
            let heard_by = subscribed.lock().unwrap().take();
            heard_by.inspect(|listener| listener.open());
        });
        if block_on(until(timer(), listener.opened())).is_some() {
            return;
        }
        sim::reach("the race");
        if bug {
            listener = Arc::default();
            *subscribed.lock().unwrap() = Some(listener.clone());
        }
        block_on(listener.opened());
    });
}
