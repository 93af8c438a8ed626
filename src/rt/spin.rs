//! Telling a loop that waits from one that gets somewhere. No scheduling here.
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

use super::decision_log::{fingerprint, mix};
use super::ids::ObjectId;
use super::op::{Access, Conditions, Footprint};
use super::semantics::Semantics;
use crate::site::Site;

/// A loop that has not ended after this many turns alone is taken to be endless.
pub(crate) const MOST_TURNS: usize = if cfg!(selvedge_loom) { 100 } else { 10_000 };
/// So is one that has yielded this often alone, with no operation in between.
const MOST_EMPTY_YIELDS: usize = 100 * MOST_TURNS;
/// A loop with no operation at all may be a delay, so it waits only at every so many yields.
const EMPTY_YIELDS_PER_WAIT: usize = 64;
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
    /// The loop did something else, after this many yields that each ended a turn.
    Bounded(usize),
    /// It read another thread's change, which it could as well have read a turn earlier.
    Changed,
    Endless,
}

impl SpinEnd {
    /// The numbers of turns that are worth running alone, longest first.
    pub fn lengths(self) -> Vec<usize> {
        let Self::Bounded(turns) = self else { return Vec::new() };
        let mut lengths = vec![turns, (turns - 1).max(1), (turns / 2).max(1)];
        lengths.dedup();
        lengths
    }
}

/// Why turns are run alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To find out whether the loop ends, and when.
    Probe,
    /// The search asked for this many.
    Turns(usize),
    /// Nothing else can run, and a back-off must end before a deadline passes.
    BeforeDeadline,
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
    /// It borrowed a lock's data mutably, and so may have changed anything.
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
    /// Times that it has waited since then.
    waits: u32,
    /// With the reads of earlier turns, since a loop need not make each in every turn.
    previous: Option<Turn>,
    present: Turn,
}

/// Turns that are being run alone.
pub(super) struct Alone {
    site: Site,
    purpose: Purpose,
    turn: Turn,
    /// The loop is past its budget of new turns, so what it sees is ignored.
    is_capped: bool,
    turns: usize,
    empty_yields: usize,
    has_operated: bool,
    /// How much longer the turns may take, if they watch the clock.
    time_left: Duration,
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

impl Operation {
    fn only_reads(&self) -> bool {
        self.footprint.accesses().iter().all(|access| !access.writes)
    }
}

impl Turn {
    fn has_key(&self, key: u64) -> bool {
        self.operations.iter().any(|operation| operation.key == key)
    }

    /// Takes over the reads of `earlier` that this turn did not repeat.
    fn keep_reads_of(&mut self, earlier: Self) {
        let is_kept =
            |operation: &Operation| operation.only_reads() && !self.has_key(operation.key);
        let kept: Vec<_> = earlier.operations.into_iter().filter(is_kept).collect();
        if self.operations.len() + kept.len() < MOST_OPERATIONS {
            self.operations.extend(kept);
        }
    }

    /// Whether it reads the clock, and has no timed wait that would move it.
    fn watches_clock(&self) -> bool {
        let is_on_clock = |access: &&Access| access.object == ObjectId::CLOCK;
        let operations = self.operations.iter().map(|operation| operation.footprint.accesses());
        let mut on_clock =
            operations.filter_map(|accesses| accesses.iter().find(is_on_clock)).peekable();
        on_clock.peek().is_some() && on_clock.all(|first| !first.writes)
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

    /// Changes whenever a turn of any loop is new.
    pub fn new_turns(&self) -> u32 {
        self.loops.iter().fold(0, |sum, own| sum.wrapping_add(own.new_turns))
    }

    pub fn record(&mut self, site: Site, footprint: &Footprint) {
        self.file_latest();
        self.alone.iter_mut().for_each(|alone| alone.has_operated = true);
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
        own.yields += 1;
        if own.yields > 1 && own.present.operations.is_empty() {
            // Nothing that the harness can see happened, so going on costs nothing.
            own.empty_turns += 1;
            return match own.empty_turns {
                turns if turns < semantics.yields as usize => Yield::Free,
                turns if turns >= MOST_TURNS && turns % EMPTY_YIELDS_PER_WAIT == 0 => {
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
                is_cut = turn.operations.iter().any(|operation| !previous.has_key(operation.key));
            }
        }
        turn.keep_reads_of(own.previous.take().unwrap_or_default());
        // Nothing was recorded before the first yield.
        own.previous = (own.yields > 1).then_some(turn);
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
        let turn = self.loop_at(site).previous.iter().flat_map(|turn| &turn.operations);
        let (mut footprint, mut can_block) = (Footprint::default(), false);
        for access in turn.flat_map(|operation| operation.footprint.accesses()) {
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
        self.alone = Some(Alone {
            site,
            purpose,
            is_capped: own.new_turns > semantics.new_turns,
            turns: 1,
            empty_yields: 0,
            has_operated: false,
            time_left: if turn.watches_clock() { most_time } else { Duration::ZERO },
            turn,
        });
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
        let (alone, latest) = (self.alone.as_ref()?, self.latest.as_ref()?);
        if alone.is_capped || alone.turn.operations.contains(latest) {
            return None;
        }
        let is_anothers = alone.turns == 1 && latest.only_reads();
        Some(if is_anothers { SpinEnd::Changed } else { SpinEnd::Bounded(alone.turns) })
    }

    pub fn end_alone(&mut self) -> Option<Alone> {
        self.alone.take()
    }
}

impl Alone {
    pub fn repeats(&self, site: Site, footprint: &Footprint) -> bool {
        self.turn.has_key(key(site, footprint))
    }

    pub fn site(&self) -> Site {
        self.site
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    pub fn turns(&self) -> usize {
        self.turns
    }

    /// Counts a yield. Returns the time that has passed, which doubles with each turn.
    pub fn count_yield(&mut self) -> Duration {
        if !std::mem::take(&mut self.has_operated) {
            self.empty_yields += 1;
            return Duration::ZERO;
        }
        let time = Duration::from_micros(1 << (self.turns - 1).min(40)).min(self.time_left);
        self.turns += 1;
        self.time_left -= time;
        time
    }

    pub fn is_over(&self) -> bool {
        let has_run_its_turns = match self.purpose {
            Purpose::Turns(turns) => self.turns >= turns,
            Purpose::Probe | Purpose::BeforeDeadline => self.turns >= MOST_TURNS,
        };
        has_run_its_turns || self.empty_yields >= MOST_EMPTY_YIELDS
    }

    /// Whether other threads could have told these turns from a single one. Polling
    /// a queue borrows it mutably, so that is not held against an endless loop.
    pub fn may_have_effects(&self, end: SpinEnd) -> bool {
        self.is_capped || (self.turn.has_hidden_effects && end != SpinEnd::Endless)
    }
}
