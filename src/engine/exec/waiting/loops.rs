//! Telling a loop that waits from one that gets somewhere.
//!
//! A *turn* is what a thread does between two yields at one line. A turn that
//! does or sees something that the previous one did not is new. After
//! `Semantics::yields` turns with nothing new, the loop is repeating itself, and
//! more turns between other threads' steps would add no outcome. Two futures remain:
//!
//! - It waits, until nothing else can run.
//! - It is a bounded back-off, and runs out before anything changes. The thread
//!   repeats its turn alone, as one step, until it does something else. The
//!   search also stops it short, so that a change can come in its middle or last turn.

use std::time::Duration;

use super::alone::{most_turns, Alone, Purpose, SpinEnd};
use super::turn::{Operation, Turn};
use crate::engine::exec::ids::ObjectId;
use crate::engine::exec::op::{Access, Conditions, Footprint};
use crate::engine::exec::semantics::Semantics;
use crate::site::Site;

/// A loop with no operation at all may be a delay, so it waits only at every so many yields.
const EMPTY_YIELDS_PER_WAIT: usize = 64;

/// What a thread is to do at a yield.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::engine::exec) enum Yield {
    /// Go on. Another thread may get in first.
    Free,
    /// Go on, in the midst of turns that are not worth interleaving.
    Skip,
    /// Either wait, or repeat the turn alone.
    Repeating,
    /// Wait. `is_cut` says that this may hide something new.
    Wait { is_cut: bool },
}

struct Loop {
    site: Site,
    has_yielded: bool,
    /// Yields since the latest new turn, that one's included.
    repeats: u32,
    empty_turns: usize,
    new_turns: u32,
    was_offered: bool,
    /// Times that it has waited since then.
    waits: u32,
    /// With the reads of earlier turns, since a loop need not make each in every turn.
    previous: Option<Turn>,
    present: Turn,
}

/// One thread's loops. It records nothing until the thread has yielded.
#[derive(Default)]
pub(in crate::engine::exec) struct Spins {
    loops: Vec<Loop>,
    latest: Option<Operation>,
    alone: Option<Alone>,
}

impl Spins {
    #[inline]
    pub fn is_recording(&self) -> bool {
        !self.loops.is_empty()
    }

    /// Changes whenever a turn of any loop is new.
    pub fn new_turns(&self) -> u32 {
        self.loops.iter().fold(0, |sum, own| sum.wrapping_add(own.new_turns))
    }

    pub fn record(&mut self, site: Site, footprint: &Footprint) {
        self.file_latest();
        self.alone.iter_mut().for_each(Alone::note_operation);
        self.latest = Some(Operation::new(site, footprint));
    }

    /// Adds to what the latest operation saw.
    pub fn observe(&mut self, value: u64) {
        if let Some(operation) = &mut self.latest {
            operation.observe(value);
        }
    }

    pub fn note_hidden_effects(&mut self) {
        self.loops.iter_mut().for_each(|own| own.present.note_hidden_effects());
    }

    fn file_latest(&mut self) {
        let Some(operation) = self.latest.take() else { return };
        self.loops.iter_mut().for_each(|own| own.present.add(&operation));
    }

    fn loop_at(&mut self, site: Site) -> &mut Loop {
        let place = self.loops.iter().position(|own| own.site == site).unwrap_or_else(|| {
            self.loops.push(Loop {
                site,
                has_yielded: false,
                repeats: 0,
                empty_turns: 0,
                new_turns: 0,
                was_offered: false,
                waits: 0,
                previous: None,
                present: Turn::default(),
            });
            self.loops.len() - 1
        });
        &mut self.loops[place]
    }

    pub fn end_turn(&mut self, site: Site, semantics: &Semantics) -> Yield {
        self.file_latest();
        let own = self.loop_at(site);
        let is_first = !std::mem::replace(&mut own.has_yielded, true);
        if !is_first && own.present.is_empty() {
            // Nothing that the harness can see happened, so going on costs nothing.
            own.empty_turns += 1;
            return match own.empty_turns {
                turns if turns < semantics.yields as usize => Yield::Free,
                turns
                    if turns >= most_turns(semantics.rules)
                        && turns % EMPTY_YIELDS_PER_WAIT == 0 =>
                {
                    Yield::Wait { is_cut: true }
                }
                _ => Yield::Skip,
            };
        }
        own.empty_turns = 0;
        let mut turn = std::mem::take(&mut own.present);
        let mut is_cut = false;
        if let Some(previous) = own.previous.as_ref().filter(|previous| !turn.is_within(previous)) {
            own.new_turns = own.new_turns.saturating_add(1);
            if own.new_turns <= semantics.new_turns {
                own.repeats = 0;
                own.was_offered = false;
            } else {
                is_cut = turn.does_more_than(previous);
            }
        }
        turn.keep_reads_of(own.previous.take().unwrap_or_default());
        // Nothing was recorded before the first yield.
        own.previous = (!is_first).then_some(turn);
        own.repeats = own.repeats.saturating_add(1);
        if own.repeats <= semantics.yields || own.previous.is_none() {
            Yield::Free
        } else if std::mem::replace(&mut own.was_offered, true) {
            Yield::Wait { is_cut }
        } else {
            own.waits = 0;
            Yield::Repeating
        }
    }

    /// Counts a wait of the loop, and returns their number. `None` if its turns
    /// cannot be repeated without changing something.
    pub fn count_wait(&mut self, site: Site, semantics: &Semantics) -> Option<u32> {
        let own = self.loop_at(site);
        own.waits += 1;
        (own.empty_turns == 0 && own.new_turns <= semantics.new_turns).then_some(own.waits)
    }

    /// Everything that the repeated turn touches, and whether any of it can block.
    pub fn footprint_of_turn(&mut self, site: Site) -> (Footprint, bool) {
        let accesses = self.loop_at(site).previous.iter().flat_map(Turn::accesses);
        let (mut footprint, mut can_block) = (Footprint::default(), false);
        for access in accesses {
            can_block |= access.writes && access.needs != Conditions::NONE;
            // Turns take time, if anything looks.
            let writes = access.writes || access.object == ObjectId::CLOCK;
            let access = Access { writes, ..access.when(Conditions::NONE) };
            if !footprint.accesses().contains(&access) {
                footprint = footprint.and(access);
            }
        }
        (footprint, can_block)
    }

    /// Begins to repeat the turn. The present yield counts as the first.
    pub fn begin_alone(
        &mut self,
        site: Site,
        purpose: Purpose,
        most_time: Duration,
        semantics: &Semantics,
    ) {
        let own = self.loop_at(site);
        let turn = own.previous.clone().unwrap_or_default();
        let is_capped = own.new_turns > semantics.new_turns;
        self.alone = Some(Alone::new(site, purpose, turn, is_capped, most_time, semantics.rules));
    }

    #[inline]
    pub fn alone(&mut self) -> Option<&mut Alone> {
        self.alone.as_mut()
    }

    #[inline]
    pub fn is_alone(&self) -> bool {
        self.alone.is_some()
    }

    /// How the turns end, if the latest operation saw what its turn had not. Nobody
    /// else is running, so any change but one that is read at once is the loop's own.
    pub fn end_by_change(&self) -> Option<SpinEnd> {
        self.alone.as_ref()?.end_by(self.latest.as_ref()?)
    }

    pub fn end_alone(&mut self) -> Option<Alone> {
        self.alone.take()
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::engine::exec::semantics::Rules;

    fn semantics(rules: Rules) -> Semantics {
        Semantics { rules, yields: 2, new_turns: 3, ..Semantics::default() }
    }

    /// A loop that reads one object in each turn, and then yields.
    struct Poller(Spins, Site, Semantics);

    impl Poller {
        fn new(rules: Rules) -> Self {
            Self(Spins::default(), Location::caller(), semantics(rules))
        }

        fn read(&mut self, object: usize, value: u64) {
            if self.0.is_recording() {
                self.0.record(self.1, &Footprint::of(Access::read(ObjectId::from_index(object))));
                self.0.observe(value);
            }
        }

        fn turn(&mut self, object: usize, value: u64) -> Yield {
            self.read(object, value);
            self.0.end_turn(self.1, &self.2)
        }
    }

    #[test]
    fn a_loop_that_sees_nothing_new_is_offered_its_two_futures_once() {
        let mut poller = Poller::new(Rules::Model);
        let wait = Yield::Wait { is_cut: false };
        assert_eq!(
            [0; 4].map(|_| poller.turn(1, 0)),
            [Yield::Free, Yield::Free, Yield::Repeating, wait]
        );
    }

    #[test]
    fn a_new_value_starts_the_count_again_within_a_limit() {
        let mut poller = Poller::new(Rules::Model);
        for value in [0, 0, 1, 1, 2, 2, 3, 3] {
            assert_eq!(poller.turn(1, value), Yield::Free, "at {value}");
        }
        assert_eq!(poller.turn(1, 4), Yield::Repeating);
        assert_eq!(poller.turn(1, 5), Yield::Wait { is_cut: false });
        assert_eq!(poller.turn(2, 5), Yield::Wait { is_cut: true }, "it reads another object");
    }

    #[test]
    fn a_loop_with_no_operations_is_a_delay_until_it_is_very_long() {
        for (rules, expected) in [(Rules::Model, 10_048), (Rules::Loom, 128)] {
            let (mut spins, site) = (Spins::default(), Location::caller());
            let waits =
                |_: &usize| matches!(spins.end_turn(site, &semantics(rules)), Yield::Wait { .. });
            assert_eq!((0..20_000).find(waits), Some(expected));
        }
    }

    #[test]
    fn a_change_that_is_read_at_once_is_anothers_and_a_later_one_ends_a_back_off() {
        for (turns_alone, end) in [(0, SpinEnd::Changed), (4, SpinEnd::Bounded(5))] {
            let mut poller = Poller::new(Rules::Model);
            while poller.turn(1, 0) != Yield::Repeating {}
            poller.0.begin_alone(poller.1, Purpose::Probe, Duration::ZERO, &poller.2);
            for _ in 0..turns_alone {
                poller.read(1, 0);
                assert_eq!(poller.0.end_by_change(), None);
                poller.0.alone().unwrap().count_yield();
            }
            poller.read(1, 1);
            assert_eq!(poller.0.end_by_change(), Some(end));
        }
    }
}
