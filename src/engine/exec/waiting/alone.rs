//! The turns of a loop that repeats itself, run with no other thread between them.

use std::time::Duration;

use super::turn::{Operation, Turn};
use super::{doubled, MOST_TURNS};
use crate::engine::exec::op::Footprint;
use crate::engine::exec::semantics::Rules;
use crate::site::Site;

/// loom's tests yield in nearly every schedule, and have no long back-offs.
const MOST_TURNS_FOR_LOOM: usize = 100;
/// A turn may have this many yields with no operation between them.
const EMPTY_YIELDS_PER_TURN: usize = 100;
/// Of a loop that watches the clock.
const FIRST_TURN: Duration = Duration::from_micros(1);
/// The wait after which a loop runs on alone, if a deadline is about to pass.
pub(in crate::engine::exec) const WAITS_BEFORE_RUNNING_OUT: u32 = 16;

pub(super) fn most_turns(rules: Rules) -> usize {
    match rules {
        Rules::Model | Rules::Unmodified => MOST_TURNS,
        Rules::Loom => MOST_TURNS_FOR_LOOM,
    }
}

/// How turns that were run alone came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpinEnd {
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
pub(in crate::engine::exec) enum Purpose {
    /// To find out whether the loop ends, and when.
    Probe,
    /// The search asked for this many.
    Turns(usize),
    /// Nothing else can run, and a back-off must end before a deadline passes.
    BeforeDeadline,
}

pub(in crate::engine::exec) struct Alone {
    site: Site,
    purpose: Purpose,
    turn: Turn,
    /// The loop is past its budget of new turns, so what it sees is ignored.
    is_capped: bool,
    turns: usize,
    most_turns: usize,
    empty_yields: usize,
    has_operated: bool,
    /// How much longer the turns may take, if they watch the clock.
    time_left: Duration,
}

impl Alone {
    pub(super) fn new(
        site: Site,
        purpose: Purpose,
        turn: Turn,
        is_capped: bool,
        most_time: Duration,
        rules: Rules,
    ) -> Self {
        Self {
            site,
            purpose,
            is_capped,
            turns: 1,
            most_turns: most_turns(rules),
            empty_yields: 0,
            has_operated: false,
            time_left: if turn.watches_clock() { most_time } else { Duration::ZERO },
            turn,
        }
    }

    pub(super) fn note_operation(&mut self) {
        self.has_operated = true;
    }

    pub(super) fn end_by(&self, latest: &Operation) -> Option<SpinEnd> {
        let is_anothers = self.turns == 1 && latest.only_reads();
        let end = if is_anothers { SpinEnd::Changed } else { SpinEnd::Bounded(self.turns) };
        (!self.is_capped && !self.turn.contains(latest)).then_some(end)
    }

    pub fn repeats(&self, site: Site, footprint: &Footprint) -> bool {
        self.turn.does(site, footprint)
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
        let time = match self.time_left.is_zero() {
            true => Duration::ZERO,
            false => doubled(FIRST_TURN, self.turns as u32 - 1).min(self.time_left),
        };
        self.turns += 1;
        self.time_left -= time;
        time
    }

    pub fn is_over(&self) -> bool {
        let most = match self.purpose {
            Purpose::Turns(turns) => turns,
            Purpose::Probe | Purpose::BeforeDeadline => self.most_turns,
        };
        self.turns >= most || self.empty_yields >= self.most_turns * EMPTY_YIELDS_PER_TURN
    }

    /// Whether other threads could have told these turns from a single one. Polling
    /// a queue borrows it mutably, so that is not held against an endless loop.
    pub fn may_have_effects(&self, end: SpinEnd) -> bool {
        self.is_capped || (self.turn.has_hidden_effects() && end != SpinEnd::Endless)
    }
}
