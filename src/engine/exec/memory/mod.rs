//! The C++20 memory model, as in RC11 (Lahav, Vafeiadis, Kang, Hur and Dreyer, PLDI 2017).
//! No scheduling here.
//!
//! A load reads a store that has already run, so there is no load buffering. It may read a
//! stale one, and a store may take its place before stores that ran earlier, so long as:
//!
//! - Coherent: it misses no store that was made, or read, by something that happens before it.
//! - Atomic: nothing comes between a read-modify-write and the store that it read.
//! - Ordered: the `SeqCst` operations still have a total order (see `seq_cst`).
//! - Timely: it misses no store from before the schedule last idled, and none too often.
//!
//! The latest store always qualifies, so no operation waits.

mod access;
mod causes;
mod history;
mod plain;
mod seq_cst;
mod unscheduled;
mod view;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

pub use access::Action;
pub use access::Origin;
pub(crate) use access::{Outcome, Request};
pub(super) use history::History;
pub(super) use plain::PlainAccesses;
pub use plain::Touch;

use self::causes::Causes;
use self::history::{Limits, Store};
use self::seq_cst::{Event, Place, SeqCstOrder};
use self::view::{releases, View};
use super::ids::{ObjectId, ThreadId};
use super::semantics::Semantics;
use super::vector_clock::VectorClock;

/// What a primitive releases and acquires, if it has more than one such thing.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Part {
    Whole,
    Readers,
    Receiver,
    Weaks,
    /// By its number.
    Message(usize),
    /// The room that the message with this number left.
    Room(usize),
    Round(u64),
}

/// Every method but [`is_tracked`](Self::is_tracked) is for a schedule in which that holds.
#[derive(Default)]
pub(super) struct Memory {
    is_tracked: bool,
    is_sequential: bool,
    stale_reads: u32,
    /// By thread.
    views: Vec<View>,
    released: super::Map<(ObjectId, Part), VectorClock>,
    /// What has been released at each address, by operations that are no steps.
    unscheduled: BTreeMap<usize, VectorClock>,
    causes: Causes,
    offers_every_stale_read: bool,
    order: SeqCstOrder,
    /// How often the schedule has idled.
    idlings: u32,
    /// The time of the earliest store that a thread has missed.
    earliest_miss: Option<u32>,
}

/// The ways in which an operation can go, the ordinary one first.
#[derive(Default)]
pub(super) struct Options {
    pub outcomes: smallvec::SmallVec<[Outcome; 4]>,
    /// The outcomes after this many are those that another order of the same steps finds fresh.
    pub free: usize,
    /// A budget kept older stores out.
    pub is_cut: bool,
}

impl Memory {
    pub fn reset(&mut self, semantics: &Semantics) {
        self.is_tracked = semantics.refinements.weak_memory;
        if !self.is_tracked {
            return;
        }
        (self.is_sequential, self.stale_reads) = (semantics.is_sequential, semantics.stale_reads);
        self.views.clear();
        self.views.push(View::default());
        self.released.clear();
        self.unscheduled.clear();
        self.causes.clear();
        self.offers_every_stale_read = semantics.refinements.every_stale_read;
        self.order.clear();
        self.idlings = 0;
        self.earliest_miss = None;
    }

    pub fn note_miss(&mut self, time: u32) {
        self.earliest_miss = Some(self.earliest_miss.map_or(time, |earliest| earliest.min(time)));
    }

    pub fn earliest_miss(&self) -> Option<u32> {
        self.earliest_miss
    }

    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.is_tracked
    }

    #[inline]
    pub fn causes(&mut self) -> Option<&mut Causes> {
        self.is_tracked.then_some(&mut self.causes)
    }

    /// Returns whether the parent has done nothing else to memory since its previous spawn.
    pub fn spawn(&mut self, parent: ThreadId) -> bool {
        let (child, is_alike) = self.views[parent.index()].spawn(parent);
        self.views.push(child);
        is_alike
    }

    pub fn idle(&mut self) {
        self.idlings += 1;
        // No later operation can come before an earlier one any more.
        self.order.clear();
        self.causes.clear();
    }

    pub fn release(&mut self, thread: ThreadId, object: ObjectId, part: Part) {
        let view = &mut self.views[thread.index()];
        view.tick(thread);
        self.released.entry((object, part)).or_default().join(view.clock());
    }

    pub fn acquire(&mut self, thread: ThreadId, object: ObjectId, part: Part, order: Ordering) {
        let view = &mut self.views[thread.index()];
        view.tick(thread);
        if let Some(released) = self.released.get(&(object, part)) {
            view.read(released, if self.is_sequential { Ordering::Acquire } else { order });
        }
        if matches!(part, Part::Message(_) | Part::Room(_)) {
            self.released.remove(&(object, part));
        }
    }

    /// All that any thread has done happens before what `thread` does next.
    pub fn acquire_all(&mut self, thread: ThreadId) {
        self.views[thread.index()].tick(thread);
        let mut all = VectorClock::default();
        self.views.iter().for_each(|view| all.join(view.clock()));
        self.views[thread.index()].read(&all, Ordering::Acquire);
    }

    pub fn fence(&mut self, thread: ThreadId, order: Ordering) {
        let view = &mut self.views[thread.index()];
        let moment = view.tick(thread);
        view.fence(order);
        if order == Ordering::SeqCst {
            self.order.push(Event::fence(moment, view.clock().clone()));
        }
    }

    /// Adds an access to `accesses`, and returns one that it races with. An atomic one has just been performed.
    pub fn touch(&mut self, accesses: &mut PlainAccesses, touch: Touch) -> Option<Touch> {
        let view = &mut self.views[touch.thread.index()];
        if !touch.is_atomic {
            view.tick(touch.thread);
        }
        accesses.add(touch, view.clock())
    }

    pub fn options(&mut self, history: &History, request: &Request<'_>) -> Options {
        let thread = request.origin.thread;
        let limits = Limits {
            thread,
            clock: self.views[thread.index()].clock(),
            idlings: self.idlings,
            stale_reads: self.stale_reads,
        };
        let (oldest, is_cut) =
            if self.is_sequential { (history.latest(), false) } else { history.oldest(&limits) };
        let oldest_free = history.last_run_outside(self.causes.before_step()).max(oldest);
        let is_cut = is_cut && oldest_free == oldest;
        let oldest = if self.offers_every_stale_read { oldest } else { oldest_free };
        let mut options = Options { is_cut, ..Options::default() };
        for position in (oldest..=history.latest()).rev() {
            for outcome in request.outcomes(position, history.value_at(position)) {
                let fits = outcome.written.is_none() || history.has_room_after(position);
                let is_latest = position == history.latest();
                if fits && (is_latest || self.keeps_order(history, request, outcome)) {
                    options.outcomes.push(outcome);
                    options.free += usize::from(position >= oldest_free);
                }
            }
        }
        options
    }

    fn keeps_order(&mut self, history: &History, request: &Request<'_>, outcome: Outcome) -> bool {
        let mut view = self.views[request.origin.thread.index()].clone();
        let event = self.event(&mut view, history, request, outcome);
        self.order.admits(event)
    }

    /// Moves `view` past the operation.
    fn event(
        &self,
        view: &mut View,
        history: &History,
        request: &Request<'_>,
        outcome: Outcome,
    ) -> Event {
        let order = self.ordering(request, outcome);
        let before = (order == Ordering::SeqCst).then(|| view.clock().clone());
        let moment = view.tick(request.origin.thread);
        if request.reads() {
            view.read(history.released_at(outcome.position), order);
        }
        let writes = outcome.written.is_some();
        let rank = history.rank_after(outcome.position, writes);
        let place = Place { object: request.object, rank, writes };
        Event::access(moment, view.clock().clone(), place, before)
    }

    fn ordering(&self, request: &Request<'_>, outcome: Outcome) -> Ordering {
        if self.is_sequential {
            Ordering::SeqCst
        } else {
            request.ordering(outcome)
        }
    }

    pub fn perform(&mut self, history: &mut History, request: &Request<'_>, outcome: Outcome) {
        let (thread, order) = (request.origin.thread, self.ordering(request, outcome));
        let mut view = std::mem::take(&mut self.views[thread.index()]);
        let event = self.event(&mut view, history, request, outcome);
        history.visit(outcome.position, event.moment(), request.reads());
        if let Some(value) = outcome.written {
            let mut released = view.released(releases(order)).clone();
            if request.reads() {
                // A read-modify-write continues every release sequence that it reads from.
                released.join(history.released_at(outcome.position));
            }
            let store = Store {
                value,
                origin: Some(request.origin),
                released,
                is_update: request.reads(),
                idlings: self.idlings,
            };
            let step = self.causes.present_step();
            history.insert_after(outcome.position, store, event.moment(), step);
        }
        if order == Ordering::SeqCst
            && matches!(request.action, Action::Update(_) | Action::Exchange { .. })
        {
            view.note_seq_cst_update(event.moment());
        }
        self.views[thread.index()] = view;
        if !self.is_sequential {
            self.order.push(event);
        }
    }
}
