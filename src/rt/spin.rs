//! Telling a loop that waits from one that gets somewhere. No scheduling here.
//!
//! A *turn* is what a thread does between two yields at one line. A turn that
//! does or sees something that the previous one did not is new. After
//! `Semantics::yields` turns with nothing new, the loop is repeating itself, and
//! more turns between other threads' steps would add no outcome. Two futures remain:
//!
//! - It waits, until nothing else can run.
//! - It is a bounded back-off, and runs out before anything changes. The thread
//!   repeats its turn alone, as one step, until it does something else.

use super::decision_log::{fingerprint, mix};
use super::op::{Access, Conditions, Footprint};
use super::semantics::Semantics;
use crate::site::Site;

/// A loop that has not ended after this many turns alone is taken to be endless.
pub(crate) const MOST_TURNS: usize = 10_000;
/// A turn with more distinct operations than this always counts as new.
const MOST_OPERATIONS: usize = 128;

/// What a thread is to do at a yield.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Yield {
    /// Go on. Another thread may get in first.
    Free,
    /// Go on, in the midst of turns that are not worth interleaving.
    Skip,
    /// Either wait, or repeat the turn alone.
    Repeating,
    /// Wait. `is_cut` says that this may hide something new.
    Wait { is_cut: bool },
}

/// How turns that were run alone came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SpinEnd {
    /// The loop ran out, after this many yields.
    Bounded(usize),
    /// It saw a change, which it could as well have seen in its first turn.
    Changed,
    Endless,
}

#[derive(Clone, PartialEq)]
struct Operation {
    /// Of its line and accesses.
    key: u64,
    /// Of what it saw.
    seen: u64,
    footprint: Footprint,
}

#[derive(Clone, Default)]
struct Turn {
    operations: Vec<Operation>,
    /// It took a lock, under which it may have changed anything.
    has_hidden_effects: bool,
}

struct Loop {
    site: Site,
    /// All its yields, which is all that version 1 counted.
    yields: u32,
    /// Yields since the latest new turn, that one's included.
    repeats: u32,
    empty_turns: usize,
    new_turns: u32,
    was_offered: bool,
    previous: Option<Turn>,
    present: Turn,
}

/// Turns that are being run alone.
pub(super) struct Alone {
    pub site: Site,
    turn: Turn,
    /// The loop is past its budget of new turns, so what it sees is ignored.
    is_capped: bool,
    pub yields: usize,
    most_yields: usize,
}

/// One thread's loops. It records nothing until the thread has yielded.
#[derive(Default)]
pub(super) struct Spins {
    loops: Vec<Loop>,
    latest: Option<Operation>,
    alone: Option<Alone>,
}

fn key(site: Site, footprint: &Footprint) -> u64 {
    mix(std::ptr::from_ref(site) as u64, fingerprint(footprint.accesses()))
}

impl Turn {
    fn has_key(&self, key: u64) -> bool {
        self.operations.iter().any(|operation| operation.key == key)
    }

    fn is_within(&self, other: &Self) -> bool {
        self.operations.len() < MOST_OPERATIONS
            && self.operations.iter().all(|operation| other.operations.contains(operation))
    }
}

impl Spins {
    #[inline]
    pub fn is_recording(&self) -> bool {
        !self.loops.is_empty()
    }

    pub fn record(&mut self, site: Site, footprint: &Footprint) {
        self.file_latest();
        self.latest =
            Some(Operation { key: key(site, footprint), seen: 0, footprint: footprint.clone() });
    }

    /// Adds to what the latest operation saw.
    pub fn observe(&mut self, value: u64) {
        if let Some(operation) = &mut self.latest {
            operation.seen = mix(operation.seen, value) ^ 1;
        }
    }

    pub fn note_hidden_effects(&mut self) {
        self.loops.iter_mut().for_each(|own| own.present.has_hidden_effects = true);
    }

    fn file_latest(&mut self) {
        let Some(operation) = self.latest.take() else { return };
        for own in &mut self.loops {
            let operations = &mut own.present.operations;
            if operations.len() < MOST_OPERATIONS && !operations.contains(&operation) {
                operations.push(operation.clone());
            }
        }
    }

    fn loop_at(&mut self, site: Site) -> &mut Loop {
        let place = self.loops.iter().position(|own| own.site == site).unwrap_or_else(|| {
            self.loops.push(Loop {
                site,
                yields: 0,
                repeats: 0,
                empty_turns: 0,
                new_turns: 0,
                was_offered: false,
                previous: None,
                present: Turn::default(),
            });
            self.loops.len() - 1
        });
        &mut self.loops[place]
    }

    /// Version 1's rule: a fixed number of yields at each line.
    pub fn count_yield(&mut self, site: Site, semantics: &Semantics) -> Yield {
        let own = self.loop_at(site);
        own.yields += 1;
        if own.yields <= semantics.yields {
            Yield::Free
        } else {
            Yield::Wait { is_cut: false }
        }
    }

    pub fn end_turn(&mut self, site: Site, semantics: &Semantics) -> Yield {
        self.file_latest();
        let own = self.loop_at(site);
        own.yields += 1;
        if own.yields > 1 && own.present.operations.is_empty() {
            // Nothing that the harness can see happened, so going on costs nothing.
            own.empty_turns += 1;
            return match own.empty_turns {
                turns if turns >= MOST_TURNS => Yield::Wait { is_cut: false },
                turns if turns < semantics.yields as usize => Yield::Free,
                _ => Yield::Skip,
            };
        }
        own.empty_turns = 0;
        let turn = std::mem::take(&mut own.present);
        let mut is_cut = false;
        if let Some(previous) = own.previous.as_ref().filter(|previous| !turn.is_within(previous)) {
            own.new_turns = own.new_turns.saturating_add(1);
            if own.new_turns <= semantics.new_turns {
                own.repeats = 0;
                own.was_offered = false;
            } else {
                is_cut = turn.operations.iter().any(|operation| !previous.has_key(operation.key));
            }
        }
        // Nothing was recorded before the first yield.
        own.previous = (own.yields > 1).then_some(turn);
        own.repeats = own.repeats.saturating_add(1);
        if own.repeats <= semantics.yields || own.previous.is_none() {
            Yield::Free
        } else if std::mem::replace(&mut own.was_offered, true) {
            Yield::Wait { is_cut }
        } else {
            Yield::Repeating
        }
    }

    /// Everything that the repeated turn touches, and whether any of it can block.
    pub fn footprint_of_turn(&mut self, site: Site) -> (Footprint, bool) {
        let turn = self.loop_at(site).previous.iter().flat_map(|turn| &turn.operations);
        let (mut footprint, mut can_block) = (Footprint::default(), false);
        for access in turn.flat_map(|operation| operation.footprint.accesses()) {
            can_block |= access.writes && access.needs != Conditions::NONE;
            let access: Access = access.when(Conditions::NONE);
            if !footprint.accesses().contains(&access) {
                footprint = footprint.and(access);
            }
        }
        (footprint, can_block)
    }

    /// Repeats the turn until `most_yields` yields have passed, this one included.
    pub fn begin_alone(&mut self, site: Site, most_yields: usize, semantics: &Semantics) {
        let own = self.loop_at(site);
        let (turn, is_capped) =
            (own.previous.clone().unwrap_or_default(), own.new_turns > semantics.new_turns);
        self.alone = Some(Alone { site, turn, is_capped, yields: 1, most_yields });
    }

    #[inline]
    pub fn alone(&mut self) -> Option<&mut Alone> {
        self.alone.as_mut()
    }

    #[inline]
    pub fn is_alone(&self) -> bool {
        self.alone.is_some()
    }

    /// Whether the latest operation, run alone, saw what its turn had not.
    pub fn has_seen_change(&self) -> bool {
        let (Some(alone), Some(latest)) = (&self.alone, &self.latest) else { return false };
        !alone.is_capped && !alone.turn.operations.contains(latest)
    }

    pub fn end_alone(&mut self) -> Option<Alone> {
        self.alone.take()
    }
}

impl Alone {
    pub fn repeats(&self, site: Site, footprint: &Footprint) -> bool {
        self.turn.has_key(key(site, footprint))
    }

    pub fn has_used_its_yields(&self) -> bool {
        self.yields >= self.most_yields
    }

    /// Whether the number of turns was left open, to find out if the loop ends.
    pub fn is_probe(&self) -> bool {
        self.most_yields == MOST_TURNS
    }

    /// Whether other threads could have told these turns from a single one.
    pub fn may_have_effects(&self) -> bool {
        self.is_capped || self.turn.has_hidden_effects
    }
}
