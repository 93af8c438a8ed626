//! Dropping a future at each of its await points.

use std::future::{poll_fn, Future, IntoFuture};
use std::panic::Location;
use std::pin::pin;
use std::task::Poll;

use crate::engine::exec::Context;

/// Has the search drop `future` wherever a `select` or an abort could: before each poll, and
/// after each one that is pending. It then gives `None`. The search also lets it finish.
///
/// So that a loop of retries ends, one task drops only [`yields`](crate::check::Check::yields)
/// futures at each call of this, and at least one. Outside a check it drops none.
///
/// ```
/// use selvedge::check::{Check, FailureKind};
/// use selvedge::sim::future::{block_on, cancellable, yield_now};
/// use selvedge::sim::Tracked;
///
/// async fn receive(queue: &mut Vec<Tracked<u8>>) -> u8 {
///     let item = queue.pop().unwrap();
///     yield_now().await;
///     item.settle()
/// }
///
/// let lost = Check::exhaustive().run(|| {
///     let mut queue = vec![Tracked::new(7)];
///     while block_on(cancellable(receive(&mut queue))).is_none() {}
/// });
/// assert_eq!(lost.unwrap_err().kind(), FailureKind::Unsettled);
/// ```
#[track_caller]
pub fn cancellable<F: IntoFuture>(future: F) -> impl Future<Output = Option<F::Output>> {
    let (site, future) = (Location::caller(), future.into_future());
    let cancels = move |polls| Context::current().is_some_and(|cx| cx.cancels(polls, site));
    async move {
        let (mut future, mut polls) = (pin!(future), 0);
        poll_fn(|context| {
            if cancels(polls) {
                return Poll::Ready(None);
            }
            polls += 1;
            match future.as_mut().poll(context) {
                Poll::Ready(output) => Poll::Ready(Some(output)),
                Poll::Pending if cancels(polls) => Poll::Ready(None),
                Poll::Pending => Poll::Pending,
            }
        })
        .await
    }
}
