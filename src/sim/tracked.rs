//! Values that must not go missing.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use crate::world::{FailureKind, Model};

/// A value that fails the check as [`Unsettled`](FailureKind::Unsettled) if it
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

/// A schedule's epoch, and a place in its list of unsettled values.
struct Entry(Option<(u64, usize)>);

impl<T: fmt::Debug> Tracked<T> {
    /// Starts tracking `value`. Reports name it by its `Debug` form.
    #[track_caller]
    pub fn new(value: T) -> Self {
        let site = Location::caller();
        let entry = Model::current().map(|model| {
            let name = format!("the tracked value {value:?}");
            let mut world = model.world();
            world.unsettled.push(Some((name, site)));
            (world.epoch, world.unsettled.len() - 1)
        });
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
        let (Some((epoch, place)), Some(model)) = (self.0.take(), Model::current()) else { return };
        let mut world = model.world();
        let Some((name, site)) =
            (world.epoch == epoch).then(|| world.unsettled[place].take()).flatten()
        else {
            return;
        };
        if is_settled {
            return;
        }
        let message = format!(
            "{} dropped {name}, created at {site}, without settling it",
            world.thread_name(world.current)
        );
        world.note_text(format!("DROPS {name}"), None);
        if world.is_unwinding() {
            // The panic is the better explanation, if it ends up failing the check.
            world.lost_in_unwinding.get_or_insert((message, site));
        } else {
            world.fail_from(FailureKind::Unsettled, message, site.to_string());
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
