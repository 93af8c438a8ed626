//! Timers.

use std::fmt;
use std::future::{poll_fn, Future, IntoFuture};
use std::panic::Location;
use std::pin::{pin, Pin};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::driver::Registration;
use super::real;
use crate::engine::exec::{Context, Deadline, TaskTimer, TimerUse};

/// The future of [`sleep`]. Once ready, it stays ready.
#[must_use = "a future does nothing until it is awaited"]
pub struct Sleep(State);

enum State {
    Real(real::Timer),
    Unpolled(Deadline, TimerUse),
    Pending(TaskTimer, Option<Registration>),
    Passed,
    Never,
}

/// The error of a [`timeout`] whose time ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elapsed(());

/// Is ready once `duration` has passed since this call.
///
/// Inside a check that is virtual time. Within
/// [`Check::early_timeouts`](crate::check::Check::early_timeouts) the deadline may pass at
/// any poll and during any wait, so the timer can win or lose any `select`.
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    Sleep::new(duration, TimerUse::Sleep)
}

/// Polls `future` until it is ready or `duration` has passed since this call. It polls the
/// future first, so a late result is still given.
///
/// # Errors
/// If the time ran out. The future has then been dropped.
#[track_caller]
pub fn timeout<F: IntoFuture>(
    duration: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output, Elapsed>> {
    let (limit, future) = (Sleep::new(duration, TimerUse::Timeout), future.into_future());
    async move {
        let (mut future, mut limit) = (pin!(future), limit);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => Pin::new(&mut limit).poll(context).map(|()| Err(Elapsed(()))),
        })
        .await
    }
}

impl Sleep {
    #[track_caller]
    fn new(duration: Duration, usage: TimerUse) -> Self {
        let Some(cx) = Context::current() else {
            return Self(State::Real(real::Timer::new(duration)));
        };
        let deadline = cx.deadline_in(duration, Location::caller());
        Self(deadline.map_or(State::Never, |deadline| State::Unpolled(deadline, usage)))
    }

    fn poll_in_model(&mut self, cx: &Context, waker: &Waker) -> Poll<()> {
        if let State::Unpolled(deadline, usage) = self.0 {
            self.0 = State::Pending(cx.start_task_timer(deadline, usage), None);
        }
        let State::Pending(timer, registration) = &mut self.0 else { return Poll::Pending };
        let has_passed = match registration.as_ref().map_or(Some(false), Registration::has_fired) {
            Some(has_fired) => has_fired || cx.has_passed(timer, &mut None),
            None => cx.is_clock_past(timer),
        };
        if has_passed || cx.passes_at_poll(timer) {
            registration.take().map(Registration::withdraw);
            self.0 = State::Passed;
            return Poll::Ready(());
        }
        if !registration.as_ref().is_some_and(|own| own.will_wake(waker)) {
            registration.take().map(Registration::withdraw);
            *registration = Some(Registration::new(timer, waker));
        }
        Poll::Pending
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<()> {
        match (&self.0, Context::current()) {
            (State::Real(timer), _) => timer.poll(context.waker()),
            (State::Never, _) => Poll::Pending,
            // Virtual time ended with its check.
            (State::Passed, _) | (_, None) => Poll::Ready(()),
            (_, Some(cx)) => self.poll_in_model(&cx, context.waker()),
        }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let State::Pending(timer, registration) = &mut self.0 {
            if registration.take().is_some_and(Registration::withdraw) {
                Context::current().inspect(|cx| cx.note_unused_timer(timer));
            }
        }
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").finish_non_exhaustive()
    }
}

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the deadline has passed")
    }
}

impl std::error::Error for Elapsed {}
