//! Plans loom's searches.
//!
//! loom orders threads but cannot pick values, so it is run once for each
//! *script*: the points at which a thread departs from the first value. Each
//! run shows which further points exist. Scripts are counted per thread, since
//! the order between threads is loom's to vary.

use std::collections::{BTreeSet, HashSet};

use crate::engine::exec::{Observations, Semantics, MOST_TURNS};
use crate::engine::strategy::Search;

/// loom's vector clocks have 16 bits.
pub(super) const MAX_STEPS: u32 = 10_000;
/// The bounds that each script goes through, before it is run unbounded.
const BOUNDS: [usize; 3] = [1, 2, 3];

/// A thread's key, the number of its choice, and the value it takes there.
type Departure = (u64, u32, usize);
type Script = BTreeSet<Departure>;

/// Ordered so that shallow work comes first, and all bounded work before any
/// unbounded, which may never end.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    is_unbounded: bool,
    depth: usize,
    script: Script,
    level: usize,
}

impl Run {
    fn new(script: Script, level: usize) -> Self {
        Self { is_unbounded: level == BOUNDS.len(), depth: script.len() + level, script, level }
    }
}

pub(super) struct LoomSearch {
    semantics: Semantics,
    queue: BTreeSet<Run>,
    known: HashSet<Script>,
}

impl LoomSearch {
    pub fn new(semantics: Semantics) -> Self {
        let semantics = Semantics {
            eager: false,
            max_steps: semantics.max_steps.min(MAX_STEPS),
            ..semantics.unreduced()
        };
        Self { semantics, queue: [Run::new(Script::new(), 0)].into(), known: HashSet::new() }
    }

    /// `None` if the search is complete; otherwise how far it got.
    pub fn shortfall(&self) -> Option<String> {
        let level = self.queue.iter().map(|run| run.level).min()?;
        Some(match level.checked_sub(1) {
            Some(done) => format!("loom finished preemption bound {}", BOUNDS[done]),
            None => format!("loom did not finish preemption bound {}", BOUNDS[0]),
        })
    }
}

impl Search for LoomSearch {
    type Job = LoomJob;

    fn next_job(&mut self, available: u64) -> Option<(LoomJob, u64)> {
        // A run cannot be paused, so it gets the whole allowance.
        let run = self.queue.pop_first()?;
        let job = LoomJob {
            semantics: self.semantics,
            run,
            is_complete: false,
            choices_made: Vec::new(),
            departures_made: 0,
            open_turns: None,
            offered: Vec::new(),
            further: BTreeSet::new(),
        };
        Some((job, available))
    }

    fn absorb(&mut self, job: LoomJob, seen: &Observations) {
        if self.semantics.refinements.include(seen.needs) {
            *self = Self::new(self.semantics);
            return;
        }
        for departure in job.further {
            let mut script = job.run.script.clone();
            script.insert(departure);
            if self.known.insert(script.clone()) {
                self.queue.insert(Run::new(script, 0));
            }
        }
        if !job.is_complete {
            self.queue.insert(job.run);
        } else if !job.run.is_unbounded {
            self.queue.insert(Run::new(job.run.script, job.run.level + 1));
        }
    }
}

/// One search by loom, under one script and one bound.
pub(super) struct LoomJob {
    semantics: Semantics,
    run: Run,
    is_complete: bool,
    /// By thread key, in this schedule.
    choices_made: Vec<(u64, u32)>,
    departures_made: usize,
    /// The number of the choice whose turns are running now.
    open_turns: Option<u32>,
    /// What this schedule could have done past the end of the script.
    offered: Vec<Departure>,
    further: BTreeSet<Departure>,
}

impl LoomJob {
    pub fn preemption_bound(&self) -> Option<usize> {
        BOUNDS.get(self.run.level).copied()
    }

    pub fn mark_complete(&mut self) {
        self.is_complete = true;
    }

    pub fn begin(&mut self) -> Semantics {
        self.choices_made.clear();
        self.offered.clear();
        self.departures_made = 0;
        self.semantics
    }

    pub fn choose(&mut self, thread: u64, values: usize) -> usize {
        if values < 2 {
            return 0;
        }
        self.scripted(thread, values).unwrap_or_else(|number| {
            self.offered.extend(
                number
                    .into_iter()
                    .flat_map(|number| (1..values).map(move |value| (thread, number, value))),
            );
            0
        })
    }

    /// How many yields a loop runs alone. Only what the loop is then found to take is offered.
    pub fn choose_turns(&mut self, thread: u64) -> usize {
        let scripted = self.scripted(thread, MOST_TURNS);
        self.open_turns = scripted.err().flatten();
        scripted.unwrap_or(0)
    }

    pub fn offer_turns(&mut self, thread: u64, lengths: &[usize]) {
        if let Some(number) = self.open_turns.take() {
            self.offered.extend(lengths.iter().map(|&turns| (thread, number, turns)));
        }
    }

    /// The script's value for the thread's next choice. Otherwise that choice's
    /// number, if it lies past the end of the script.
    fn scripted(&mut self, thread: u64, values: usize) -> Result<usize, Option<u32>> {
        let place =
            self.choices_made.iter().position(|(key, _)| *key == thread).unwrap_or_else(|| {
                self.choices_made.push((thread, 0));
                self.choices_made.len() - 1
            });
        let number = self.choices_made[place].1;
        self.choices_made[place].1 += 1;
        match self.run.script.range((thread, number, 0)..=(thread, u32::MAX, usize::MAX)).next() {
            Some(&(_, at, value)) if at == number && value < values => {
                self.departures_made += 1;
                Ok(value)
            }
            Some(_) => Err(None),
            None => Err(Some(number)),
        }
    }

    /// A schedule that skipped part of the script is a shorter script's, and
    /// has nothing to add.
    pub fn end(&mut self) {
        if self.departures_made == self.run.script.len() {
            self.further.extend(&self.offered);
        }
    }
}
