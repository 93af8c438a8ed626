//! The C++20 memory model, as in RC11 (Lahav, Vafeiadis, Kang, Hur and Dreyer, PLDI 2017).
//! No scheduling here.
//!
//! A load reads a store that has already run, so there is no load buffering. It may read a
//! stale one, and a store may take its place before stores that ran earlier, so long as:
//!
//! - Coherent: it misses no store that was made, or read, by something that happens before it.
//! - Atomic: nothing comes between a read-modify-write and the store that it read.
//! - Ordered: the `SeqCst` operations still have a total order (see `seq_cst`).
//! - Timely: it misses no store too often, and none from an earlier round. A round ends when the
//!   schedule idles. A thread that has just learned something by polling does not rely on time, so
//!   its other loads may miss those too.
//!
//! The latest store always qualifies, so no operation waits.

mod access;
mod causes;
mod counts;
mod history;
mod links;
mod misuse;
mod places;
mod plain;
mod seq_cst;
mod unscheduled;
mod view;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

pub use access::Action;
pub use access::Origin;
pub(crate) use access::{Outcome, Request};
pub use counts::{CountAccess, CountUse};
pub(super) use history::History;
pub use links::Link;
pub use misuse::{Misuse, Region, Stamp, Use, UseKind, Watch};
pub(super) use plain::PlainAccesses;
pub use plain::Touch;

use self::causes::Causes;
use self::counts::Count;
use self::history::{Hidden, Limits, Store};
use self::links::{Links, Performed};
use self::places::Places;
use self::seq_cst::{Event, Place, SeqCstOrder};
use self::view::{releases, Moment, View};
use super::cuts::Cut;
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
    /// Atomics have histories. Without this, each operation finds the latest store.
    is_weak: bool,
    is_sequential: bool,
    /// The code was written for the real machine, and not for the rules of a model.
    is_unmodified: bool,
    stale_reads: u32,
    /// By thread.
    views: Vec<View>,
    places: Places,
    released: super::Map<(ObjectId, Part), VectorClock>,
    /// What has been released at each address, by operations that are no steps.
    unscheduled: BTreeMap<usize, VectorClock>,
    counts: super::Map<usize, Count>,
    causes: Causes,
    offers_every_stale_read: bool,
    order: SeqCstOrder,
    /// How often the schedule has idled.
    idlings: u32,
    /// The first round whose stores no `SeqCst` fence can follow.
    unfenced_from: u32,
    /// The host derives this from the current thread's clock. It is zeroed when that may have changed.
    derived: Option<&'static AtomicU64>,
    links: Option<Links>,
    /// The time of the earliest store that a thread has missed.
    earliest_miss: Option<u32>,
}

/// The ways in which an operation can go, the ordinary one first.
#[derive(Default)]
pub(super) struct Options {
    pub outcomes: smallvec::SmallVec<[Outcome; 4]>,
    /// The outcomes after this many are those that another order of the same steps finds fresh.
    pub free: usize,
    /// What kept older stores out.
    pub cut: Option<Cut>,
}

impl Memory {
    pub fn reset(&mut self, semantics: &Semantics) {
        (self.is_weak, self.is_unmodified) =
            (semantics.refinements.weak_memory, semantics.rules.sees_std());
        self.is_tracked = self.is_weak || self.is_unmodified;
        if !self.is_tracked {
            return;
        }
        (self.is_sequential, self.stale_reads) = (semantics.is_sequential, semantics.stale_reads);
        self.views.clear();
        self.views.push(View::default());
        self.places.reset();
        self.released.clear();
        self.unscheduled.clear();
        self.counts.clear();
        self.causes.clear();
        self.adopt(semantics);
        self.order.clear();
        (self.idlings, self.unfenced_from) = (0, 0);
        self.earliest_miss = None;
    }

    /// Takes what may differ between schedules that share a set-up.
    pub fn adopt(&mut self, semantics: &Semantics) {
        self.offers_every_stale_read = semantics.refinements.every_stale_read;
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
    pub fn is_weak(&self) -> bool {
        self.is_weak
    }

    /// Has each change of a clock, or of the current thread, zero `derived`.
    pub fn expire_with_clock(&mut self, derived: &'static AtomicU64) {
        self.derived = Some(derived);
    }

    #[inline]
    pub fn expire_clock(&self) {
        self.derived.inspect(|derived| derived.store(0, Ordering::Relaxed));
    }

    /// The thread's place, and its clock. Its next time may now be given to a plain access.
    pub fn lend_clock(&mut self, thread: ThreadId) -> (usize, &[u32]) {
        let view = &mut self.views[thread.index()];
        view.note_plain_access();
        (view.now().thread.index(), view.clock().times())
    }

    pub fn thread_at(&self, stamp: Stamp) -> ThreadId {
        self.places.thread_at(stamp.into())
    }

    fn clock_of(&self, thread: ThreadId) -> &VectorClock {
        self.views[thread.index()].clock()
    }

    #[inline]
    fn view(&mut self, thread: ThreadId) -> &mut View {
        self.expire_clock();
        &mut self.views[thread.index()]
    }

    /// From now on, follows the word of this access from thread to thread.
    pub fn trace_from(&mut self, earlier: Stamp) {
        self.links = Some(Links::new(earlier.into()));
    }

    pub fn is_tracing(&self) -> bool {
        self.links.is_some()
    }

    pub fn chains_to(&self, thread: ThreadId) -> Vec<Vec<Link>> {
        self.links.as_ref().map(|links| links.chains(self.clock_of(thread))).unwrap_or_default()
    }

    #[inline]
    pub fn causes(&mut self) -> Option<&mut Causes> {
        self.is_weak.then_some(&mut self.causes)
    }

    /// Returns whether the parent has done nothing else to memory since its previous spawn.
    pub fn spawn(&mut self, parent: ThreadId) -> bool {
        let child = ThreadId::from_index(self.views.len());
        let start = match self.is_unmodified {
            true => self.places.take(child, self.views[parent.index()].clock()),
            false => Moment { thread: child, time: 0 },
        };
        let (child, is_alike) = self.view(parent).spawn(start);
        self.views.push(child);
        is_alike || !self.is_weak
    }

    /// For a thread whose closure has gone. What it releases from now on, it has released already.
    pub fn note_return(&mut self, thread: ThreadId) {
        self.view(thread).note_return();
    }

    /// Follows a thread's last release.
    pub fn finish(&mut self, thread: ThreadId) {
        if self.is_unmodified {
            let view = &self.views[thread.index()];
            self.places.leave(view.latest_use(), view.now());
        }
    }

    pub fn idle(&mut self) {
        self.idlings += 1;
        // No later operation can come before an earlier one any more.
        self.order.clear();
        self.causes.clear();
    }

    pub fn release(&mut self, thread: ThreadId, object: ObjectId, part: Part) {
        self.expire_clock();
        let view = &mut self.views[thread.index()];
        view.tick();
        self.released.entry((object, part)).or_default().join(view.clock());
    }

    pub fn acquire(&mut self, thread: ThreadId, object: ObjectId, part: Part, order: Ordering) {
        self.expire_clock();
        let view = &mut self.views[thread.index()];
        view.tick();
        if let Some(released) = self.released.get(&(object, part)) {
            view.read(released, if self.is_sequential { Ordering::Acquire } else { order });
        }
        if matches!(part, Part::Message(_) | Part::Room(_)) {
            self.released.remove(&(object, part));
        }
    }

    /// All that any thread has done happens before what `thread` does next.
    pub fn acquire_all(&mut self, thread: ThreadId) {
        self.view(thread).tick();
        if self.is_unmodified {
            // A plain access has its thread's next time.
            self.views.iter_mut().for_each(|view| _ = view.tick());
        }
        let mut all = VectorClock::default();
        self.views.iter().for_each(|view| all.join(view.clock()));
        self.views[thread.index()].read(&all, Ordering::Acquire);
    }

    pub fn fence(&mut self, thread: ThreadId, order: Ordering) {
        self.expire_clock();
        let view = &mut self.views[thread.index()];
        let moment = view.tick();
        if self.is_unmodified && releases(order) {
            view.keep_fenced();
        }
        view.fence(order);
        if order == Ordering::SeqCst && self.is_weak {
            self.unfenced_from = self.idlings + 1;
            self.order.push(Event::fence(moment, view.clock().clone()));
        }
    }

    /// Adds an access to `accesses`, and returns one that it races with. An atomic one has just been performed.
    pub fn touch(&mut self, accesses: &mut PlainAccesses, touch: Touch) -> Option<Touch> {
        let view = self.view(touch.thread);
        if !touch.is_atomic {
            view.tick();
        }
        accesses.add(touch, view.now(), view.clock())
    }

    /// The position of the oldest store that an operation may find, and what that leaves out.
    fn reach(&self, history: &History, request: &Request<'_>) -> (usize, Option<Cut>) {
        if self.is_sequential {
            return (history.latest(), None);
        }
        let Origin { thread, order, .. } = request.origin;
        let view = &self.views[thread.index()];
        // The order of the `SeqCst` events of earlier rounds is not kept, so it must not matter.
        let may_be_late = self.idlings > 0
            && matches!(request.action, Action::Load)
            && order != Ordering::SeqCst
            && !history.is_polled_by(&request.origin);
        let round = match may_be_late && view.has_polled_in(self.idlings) {
            true => self.unfenced_from.min(self.idlings),
            false => self.idlings,
        };
        let limits = Limits {
            thread: view.now().thread,
            clock: view.clock(),
            round,
            stale_reads: self.stale_reads,
        };
        let (oldest, hidden) = history.oldest(&limits);
        let cut = match hidden.filter(|_| self.stale_reads > 0) {
            Some(Hidden::ByBudget) => Some(Cut::StaleRead),
            Some(Hidden::ByWaiting) if may_be_late && self.is_unmodified => Some(Cut::Waited),
            Some(Hidden::Forgotten) if !matches!(request.action, Action::Update(_)) => {
                Some(Cut::Forgotten)
            }
            _ => None,
        };
        (oldest, cut)
    }

    pub fn options(&mut self, history: &History, request: &Request<'_>) -> Options {
        let (oldest, cut) = self.reach(history, request);
        let oldest_free =
            history.last_run_outside(self.causes.before_step(), self.idlings).max(oldest);
        let cut = cut.filter(|_| oldest_free == oldest);
        let oldest = if self.offers_every_stale_read { oldest } else { oldest_free };
        let mut options = Options { cut, ..Options::default() };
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
        let mut view = self.views[request.origin.thread.index()].for_trial();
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
        let moment = view.tick();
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
        let mut view = std::mem::take(self.view(thread));
        let event = self.event(&mut view, history, request, outcome);
        history.visit(outcome.position, event.moment(), request.reads());
        if request.reads() && history.look(&request.origin, outcome.position, self.idlings) {
            view.note_poll(self.idlings);
        }
        if let Some(links) = &mut self.links {
            let ranks = [false, true].map(|writes| history.rank_after(outcome.position, writes));
            links.add(performed(request, outcome, order, [ranks[0], ranks[1] + 1], &view));
        }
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
        if order == Ordering::SeqCst && request.is_locked() {
            view.note_seq_cst_update(event.moment());
        }
        self.views[thread.index()] = view;
        if !self.is_sequential && !request.is_repeat {
            self.order.push(event);
        }
    }

    /// [`perform`](Self::perform), for an atomic with no history. `released` is its latest store's.
    pub fn perform_on_latest(
        &mut self,
        released: &mut VectorClock,
        request: &Request<'_>,
        outcome: Outcome,
    ) {
        self.expire_clock();
        let (thread, order) = (request.origin.thread, self.ordering(request, outcome));
        let view = &mut self.views[thread.index()];
        let moment = view.tick();
        if request.reads() {
            view.read(released, order);
        } else {
            released.assign(None);
        }
        if outcome.written.is_some() {
            released.join(view.released(releases(order)));
        }
        if order == Ordering::SeqCst && request.is_locked() {
            view.note_seq_cst_update(moment);
        }
        if let Some(links) = &mut self.links {
            links.add(performed(request, outcome, order, [0; 2], view));
        }
    }
}

/// `ranks` stand for the store that it reads, and for the one that it makes.
fn performed<'a>(
    request: &Request<'_>,
    outcome: Outcome,
    order: Ordering,
    ranks: [u64; 2],
    view: &'a View,
) -> Performed<'a> {
    Performed {
        object: request.object,
        origin: Origin { order, ..request.origin },
        read: request.reads().then_some(ranks[0]),
        written: outcome.written.map(|_| (ranks[1], view.released(releases(order)))),
        moment: view.now(),
        clock: view.clock(),
    }
}
