//! Values that must not go missing.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use crate::engine::exec::{Context, TrackedId};

/// A value that fails the check as [`Unsettled`](crate::check::FailureKind::Unsettled) if it
/// is dropped or leaked before [`settle`](Self::settle) is called.
///
/// Send these through a queue to prove that it loses nothing. It is not `Clone`,
/// so nothing can be delivered twice. Outside a check it is a plain wrapper.
///
/// ```
/// use selvedge::check::{Check, FailureKind};
/// use selvedge::sim::Tracked;
///
/// Check::exhaustive().assert(|| assert_eq!(Tracked::new(7).settle(), 7));
/// let lost = Check::exhaustive().run(|| drop(Tracked::new(7)));
/// assert_eq!(lost.unwrap_err().kind(), FailureKind::Unsettled);
/// ```
#[must_use = "a tracked value must be settled"]
pub struct Tracked<T> {
    value: T,
    entry: Entry,
}

/// `None` outside a check, and once the value is accounted for.
struct Entry(Option<TrackedId>);

impl<T: fmt::Debug> Tracked<T> {
    /// Starts tracking `value`. Reports name it by its `Debug` form.
    #[track_caller]
    pub fn new(value: T) -> Self {
        let site = Location::caller();
        let entry = Context::current().map(|cx| cx.track(format!("{value:?}"), site));
        Self { value, entry: Entry(entry) }
    }
}

impl<T> Tracked<T> {
    /// Accounts for the value, and unwraps it.
    pub fn settle(mut self) -> T {
        self.entry.close(true);
        self.value
    }
}

impl Entry {
    fn close(&mut self, is_settled: bool) {
        if let Some((id, cx)) = self.0.take().zip(Context::current()) {
            cx.untrack(id, is_settled);
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.close(false);
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Tracked<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Tracked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.value).finish()
    }
}
