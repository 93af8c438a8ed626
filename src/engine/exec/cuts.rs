//! Where a search left schedules out.

use crate::engine::wire::wire;
use crate::site::Site;

/// A reason why some schedules were not run. `search::coverage` says what each means for a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// A wait that repeats one which timed out early could not, for want of budget.
    Retry,
    /// A wait could not wake spuriously, for want of budget.
    SpuriousWakeup,
    /// An access could not find an older store, for want of budget.
    StaleRead,
    /// A load could not miss a store, because every thread had waited since.
    Waited,
    /// An access could not find an older store, because its atomic remembers only so many.
    Forgotten,
    /// A volatile read of memory whose writes are not recorded was taken to follow all of them.
    GuessedOrder,
    /// A loop that had spent its yields ran turns without interleaving.
    Turns,
    /// A future could not be dropped, for want of budget.
    Cancellation,
    /// Threads did an operation in one order only, since they were declared identical.
    IdenticalThreads,
    /// A weak ordering on a shared atomic was taken as `SeqCst`.
    WeakOrdering,
    /// A relaxed load was never reordered with its thread's later store to another atomic.
    LoadBuffering,
    /// Only its timeout ended a wait, which is no failure unless lost wake-ups are denied.
    TimedOut,
    /// A sleep beside other threads was too long to end early.
    LongSleep,
    /// The clock was read again once there were several threads, and a real one could have shown any later time.
    Readings,
    /// A loop was taken never to end, after so many turns alone.
    Endless,
    /// A park found a token that one of std's own waits could have used up.
    StolenToken,
    /// A wait could not time out once notified, since that changes only a result which the model does not read.
    UnreadResult,
    /// Random bytes had one value, where they could have had any.
    Draws,
    /// A specification's call was taken as blocked while some thread was still polling.
    Polling,
    /// A loop whose turns may be new, or have effects, ran some without interleaving.
    Loop,
    /// A wait could not time out early, because its thread had spent the budget on another.
    Timeout,
    /// A combinator polled a timer, or a task's handle, with a waker of its own.
    ForeignWaker,
    /// A time slice, or a lock or an instruction that is no step, forced an order on threads.
    ForcedOrder,
    /// The model asked for only one order of some of its steps.
    SkippedOptions,
    /// The same decisions did not lead to the same steps.
    Divergence,
}

/// The first place of each kind of cut.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cuts([Option<(Cut, Option<Site>)>; Cut::Divergence as usize + 1]);

wire!(plain Cuts);

impl Cuts {
    #[inline]
    pub fn note(&mut self, cut: Cut, site: impl Into<Option<Site>>) {
        self.0[cut as usize].get_or_insert((cut, site.into()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cut, Option<Site>)> + '_ {
        self.0.iter().flatten().copied()
    }

    pub(crate) fn include(&mut self, other: Self) {
        other.iter().for_each(|(cut, site)| self.note(cut, site));
    }
}
