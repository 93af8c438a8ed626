//! Compares a schedule with the one before. For as long as the same decisions are
//! made, a deterministic body must arrive at the same operations.

use super::semantics::Semantics;
use crate::engine::wire::wire;

/// Only this many events are compared, which bounds the memory of a long schedule.
const MOST_EVENTS: usize = 1 << 18;

#[derive(Default)]
pub struct DeterminismCheck {
    events: Vec<u64>,
    position: usize,
    /// Of the schedule that had those events.
    semantics: Semantics,
}

wire!(struct DeterminismCheck { events, position, semantics });

impl DeterminismCheck {
    pub(super) fn rewind(&mut self, semantics: Semantics) {
        let is_comparable = std::mem::replace(&mut self.semantics, semantics) == semantics;
        self.events.truncate(if is_comparable { self.position } else { 0 });
        self.position = 0;
    }

    /// Records an event. Returns whether the previous schedule had another here.
    #[inline]
    pub(super) fn differs(&mut self, event: u64) -> bool {
        if self.position == MOST_EVENTS {
            return false;
        }
        let previous = self.events.get(self.position).copied();
        if previous != Some(event) {
            self.events.truncate(self.position);
            self.events.push(event);
        }
        self.position += 1;
        previous.is_some_and(|previous| previous != event)
    }
}
