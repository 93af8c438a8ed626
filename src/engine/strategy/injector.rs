//! Giving each schedule one fault, place by place.
//!
//! - In rounds: a place gets a fault once in each, so every one that is known is tried before any is tried again.
//!   A round ends when some schedules in a row have come to no place that is due.
//! - A place that a schedule comes to many times gets its first visit in the first round, then its last, and then
//!   the others in turn.
//! - The first round runs plain schedules for as long as they find a place, and all others are samples.

use super::sample::{Sampler, Samples, Sampling};
use super::{Search, Strategy};
use crate::engine::exec::{
    Cause, Choice, Divergence, Execution, Map, Observations, Semantics, SpinEnd,
};
use crate::engine::wire::wire;
use crate::protocol::test_run::FaultKinds;
use crate::site::Site;

/// So many samples in a row with no fault end the first round, and a later one.
const QUIET_AT_FIRST: u32 = 20;
const QUIET_LATER: u32 = 2;

#[derive(Clone, Copy, Default)]
struct Place {
    /// The most in one schedule.
    visits: u32,
    tries: u32,
    /// The first round in which it is due again.
    due: u32,
}

/// What the search has learnt, which passes from job to job.
#[derive(Clone, Default)]
struct Tally {
    places: Map<u64, Place>,
    schedules: u64,
    round: u32,
    /// The latest schedules that had no fault.
    quiet: u32,
    has_sampled: bool,
}

wire!(plain Place);
wire!(struct Tally { places, schedules, round, quiet, has_sampled });

pub struct Injector {
    plain: Semantics,
    kinds: FaultKinds,
    /// `None` for a test with one schedule.
    sampler: Option<Sampler>,
    rounds: u32,
    /// `None` while a job has it.
    tally: Option<Tally>,
}

pub struct Injecting {
    plain: Semantics,
    kinds: FaultKinds,
    samples: Option<Samples>,
    rounds: u32,
    tally: Tally,
    is_plain: bool,
    /// In this schedule.
    visits: Map<u64, u32>,
    has_injected: bool,
}

wire!(struct Injecting { plain, kinds, samples, rounds, tally, is_plain, has_injected; default visits });

impl Injector {
    /// `sampled` is `None` if the `plain` schedule is the only one.
    pub fn new(
        kinds: FaultKinds,
        plain: Semantics,
        sampled: Option<Semantics>,
        seed: u64,
        rounds: u32,
    ) -> Self {
        let sampler = sampled.map(|semantics| Sampler::new(semantics, Sampling::Mixed, seed));
        Self { plain, kinds, sampler, rounds, tally: Some(Tally::default()) }
    }

    /// How many places have had a fault, and how many are known.
    pub fn places(&self) -> (u64, u64) {
        let places = self.tally.iter().flat_map(|tally| tally.places.values());
        (places.clone().filter(|place| place.tries > 0).count() as u64, places.count() as u64)
    }
}

impl Tally {
    fn is_finished(&self, rounds: u32, has_samples: bool) -> bool {
        let is_exhausted =
            self.places.values().all(|place| !has_samples && place.tries >= place.visits);
        self.round >= rounds || (self.round > 0 && is_exhausted)
    }
}

impl Search for Injector {
    type Job = Injecting;

    fn next_job(&mut self, available: u64) -> Option<(Injecting, u64)> {
        let tally =
            self.tally.take_if(|tally| !tally.is_finished(self.rounds, self.sampler.is_some()))?;
        let (samples, count) =
            self.sampler.as_mut().and_then(|sampler| sampler.next_job(available)).unzip();
        let Self { plain, kinds, rounds, .. } = *self;
        let job = Injecting {
            plain,
            kinds,
            samples,
            rounds,
            tally,
            is_plain: true,
            visits: Map::default(),
            has_injected: false,
        };
        Some((job, count.unwrap_or(available)))
    }

    fn absorb(&mut self, job: Injecting, seen: &Observations) {
        if let Some((sampler, samples)) = self.sampler.as_mut().zip(job.samples) {
            sampler.absorb(samples, seen);
        }
        self.tally = Some(job.tally);
    }
}

impl Injecting {
    fn sampling(&mut self) -> Option<&mut Samples> {
        self.samples.as_mut().filter(|_| !self.is_plain)
    }
}

impl Place {
    /// Counted from 0.
    fn wanted_visit(self) -> u32 {
        match self.tries % self.visits.max(1) {
            0 => 0,
            1 => self.visits - 1,
            later => later - 1,
        }
    }
}

impl Strategy for Injecting {
    fn begin(&mut self) -> Option<Semantics> {
        if self.tally.is_finished(self.rounds, self.samples.is_some()) {
            return None;
        }
        (self.is_plain, self.has_injected) = (!self.tally.has_sampled, false);
        self.visits.clear();
        let plain = self.plain;
        let semantics = self.sampling().map_or(Some(plain), Samples::begin)?;
        Some(Semantics { injects: self.kinds, ..semantics })
    }

    fn injects(&mut self, place: u64) -> bool {
        let visits = self.visits.entry(place).or_default();
        *visits += 1;
        let (round, known) = (self.tally.round, self.tally.places.entry(place).or_default());
        known.visits = known.visits.max(*visits);
        // One that an earlier round has missed takes any visit. The very first schedule only counts.
        self.has_injected = self.tally.schedules > 0
            && known.due <= round
            && (known.due < round || known.wanted_visit() == *visits - 1)
            && (self.samples.is_some() || known.tries < known.visits);
        if self.has_injected {
            (known.tries, known.due) = (known.tries + 1, round + 1);
        }
        self.has_injected
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        self.sampling().map_or(Ok(0), |samples| samples.pick(execution))
    }

    fn choose(&mut self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        self.sampling().map_or(Ok(0), |samples| samples.choose(execution, choice))
    }

    fn spin_ended(&mut self, execution: &Execution, site: Site, end: SpinEnd) {
        self.sampling().into_iter().for_each(|samples| samples.spin_ended(execution, site, end));
    }

    fn finish_plainly(&mut self) {
        self.sampling().into_iter().for_each(Samples::finish_plainly);
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        self.sampling().map_or(Ok(()), |samples| samples.end(execution))?;
        let tally = &mut self.tally;
        tally.schedules += 1;
        tally.quiet = if self.has_injected || tally.schedules == 1 { 0 } else { tally.quiet + 1 };
        let is_done = tally.places.values().all(|place| place.due > tally.round);
        match (&self.samples, tally.round) {
            (Some(_), 0) if !tally.has_sampled => tally.has_sampled = tally.quiet > 0,
            (Some(_), 0) if tally.quiet < QUIET_AT_FIRST => {}
            (Some(_), 1..) if tally.quiet < QUIET_LATER && !is_done => {}
            (None, _) if tally.quiet == 0 && !is_done => {}
            _ => (tally.round, tally.quiet) = (tally.round + 1, 0),
        }
        Ok(())
    }
}
