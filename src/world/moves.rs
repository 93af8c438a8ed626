//! Which moves are possible, and taking one.
//!
//! Replay tokens index into the options, so their order is a stored format.

use std::panic::Location;

use super::state::{Step, Thread, Touch};
use super::{mix, FailureKind, Footprint, Gate, Hold, Move, ThreadId, Way, World};
use crate::backend::Op;

/// A destructor that takes this many steps after the schedule ended is given up on.
const TEARDOWN_STEP_LIMIT: u32 = 10_000;

/// What an engine does next.
pub(crate) enum Next {
    /// Resume this thread: it has taken its step, or is to unwind.
    Run(ThreadId),
    /// Pick one of `World::options`.
    Decide,
    AllFinished,
    /// A destructor waits for something that will never happen.
    Stuck,
}

/// Compares a schedule with the one before. For as long as the same decisions
/// are made, a deterministic body must arrive at the same gates.
#[derive(Default)]
pub(super) struct Echo {
    events: Vec<u64>,
    position: usize,
}

impl Echo {
    pub fn rewind(&mut self, comparable: bool) {
        self.events.truncate(if comparable { self.position } else { 0 });
        self.position = 0;
    }

    /// Returns whether the previous schedule had something else here.
    fn differs(&mut self, event: u64) -> bool {
        let previous = self.events.get(self.position).copied();
        if previous != Some(event) {
            self.events.truncate(self.position);
            self.events.push(event);
        }
        self.position += 1;
        previous.is_some_and(|previous| previous != event)
    }
}

impl World {
    /// The current thread stops at a gate.
    pub fn arrive(&mut self, gate: Gate) {
        self.is_unwinding();
        let site = std::ptr::from_ref(gate.op.site) as u64;
        self.expect_as_before(mix(site, fingerprint(&gate.ready)), Some(gate.op));
        self.me().gate = Some(gate);
    }

    /// Checks an event that the decisions so far should have determined.
    pub fn expect_as_before(&mut self, event: u64, op: Option<Op>) {
        if !self.ending && self.echo.differs(event) {
            let place = op.map_or("its end".to_owned(), |op| op.site.to_string());
            let thread = self.thread_name(self.current);
            self.fail_nondeterministic(&format!(
                "{thread} got to {place}, and last time it did not"
            ));
        }
    }

    pub fn fail_nondeterministic(&mut self, evidence: &str) {
        let message = format!(
            "the body is not deterministic: under the same decisions, {evidence}. Look for state \
             kept between schedules, randomness, real time, or the iteration order of a HashMap"
        );
        self.fail(FailureKind::Nondeterministic, message);
    }

    pub fn allows(&self, footprint: &Footprint) -> bool {
        let mut accesses = footprint.accesses().iter();
        accesses.all(|access| access.is_allowed_in(self.objects[access.object.index()].state))
    }

    /// Once a deadline has passed, the thread must notice before it goes on.
    fn is_ready(&self, gate: &Gate) -> bool {
        self.allows(&gate.ready) && !self.is_due(gate)
    }

    fn is_due(&self, gate: &Gate) -> bool {
        gate.timer.as_ref().is_some_and(|timer| timer.due && self.allows(&timer.footprint))
    }

    /// Finds what happens next: takes an eager step, or lists the options.
    pub fn next(&mut self) -> Next {
        if !self.ending {
            if let Some(thread) = self.survey() {
                self.step(Move { thread, way: Way::Ready });
                return Next::Run(thread);
            }
        }
        if self.ending {
            self.next_to_unwind()
        } else {
            Next::Decide
        }
    }

    /// Lists the options, or finds an eager step, or ends the schedule for want
    /// of either.
    pub fn survey(&mut self) -> Option<ThreadId> {
        if self.steps.len() >= self.rules.max_steps as usize {
            self.fail_livelock();
            return None;
        }
        let eager = self.list_options();
        if eager.is_none() && self.options.is_empty() {
            self.fail_deadlock();
        }
        eager
    }

    /// Lists the options: the last mover, other ready threads, timers that are
    /// due or else idling, early timeouts, spurious wake-ups. With nothing but
    /// the last two, there are none: they might never happen. Returns early
    /// with a thread that can take an eager step.
    fn list_options(&mut self) -> Option<ThreadId> {
        let mut options = std::mem::take(&mut self.options);
        options.clear();
        let mut has_other_ways = false;
        for (thread, state) in self.threads.iter().enumerate() {
            let Some(gate) = &state.gate else { continue };
            has_other_ways |= gate.timer.is_some() || gate.spurious.is_some();
            if !self.is_ready(gate) {
                continue;
            }
            if gate.eager && self.rules.eager {
                self.options = options;
                return Some(thread);
            }
            if gate.hold == Some(Hold::Watch) {
                // It must see the others as they were when it was woken.
                self.options = vec![Move { thread, way: Way::Ready }];
                return None;
            }
            let place = if self.last_mover == Some(thread) { 0 } else { options.len() };
            options.insert(place, Move { thread, way: Way::Ready });
        }
        if has_other_ways {
            self.add_options(&mut options, Way::Timeout, |_, gate| self.is_due(gate));
        }
        if options.is_empty() && self.can_idle() {
            options.push(Move::IDLE);
        }
        if has_other_ways && !options.is_empty() {
            self.add_options(&mut options, Way::Timeout, |thread, gate| {
                let early = gate.timer.filter(|timer| !timer.due && thread.early_timeouts > 0);
                early.is_some_and(|timer| self.allows(&timer.footprint))
            });
            self.add_options(&mut options, Way::Spurious, |thread, gate| {
                thread.spurious_wakeups > 0
                    && gate.spurious.as_ref().is_some_and(|way| self.allows(way))
            });
        }
        self.options = options;
        None
    }

    fn add_options(
        &self,
        options: &mut Vec<Move>,
        way: Way,
        is_possible: impl Fn(&Thread, &Gate) -> bool,
    ) {
        for (thread, state) in self.threads.iter().enumerate() {
            if state.gate.as_ref().is_some_and(|gate| is_possible(state, gate)) {
                options.push(Move { thread, way });
            }
        }
    }

    /// Whether taking this option interrupts a thread that could go on.
    pub fn preempts(&self, option: Move) -> bool {
        let first = self.options[0];
        first.way == Way::Ready
            && Some(first.thread) == self.last_mover
            && option.thread != first.thread
    }

    /// Whether this option spends a budget.
    pub fn is_optional(&self, option: Move) -> bool {
        let gate = self.threads[option.thread].gate.as_ref();
        match option.way {
            Way::Timeout => !gate.is_some_and(|gate| self.is_due(gate)),
            way => way == Way::Spurious,
        }
    }

    pub fn footprint_of(&self, option: Move) -> Footprint {
        let gate = self.threads[option.thread].gate.as_ref();
        gate.map_or(Footprint::EMPTY, |gate| gate.footprint(option.way))
    }

    /// Takes one of the options. Returns the thread to resume, unless it idled.
    pub fn take(&mut self, index: usize) -> Option<ThreadId> {
        let option = self.options[index];
        self.echo.differs(index as u64);
        if self.options.len() > 1 {
            self.pulse.lock().trail.decide(index, self.options.len());
        }
        self.preemptions += usize::from(self.preempts(option));
        self.moves.push(option);
        if option.way == Way::Idle {
            self.record(option, Op { verb: "", site: Location::caller() }, None, &Footprint::EMPTY);
            self.idle();
            return None;
        }
        if self.threads[option.thread].gate.as_ref().is_some_and(|gate| !gate.eager) {
            self.seen.contended |=
                *self.first_contender.get_or_insert(option.thread) != option.thread;
        }
        self.last_mover = Some(option.thread);
        self.step(option);
        Some(option.thread)
    }

    /// Records the value that the engine picked for a choice.
    pub fn take_choice(&mut self, value: usize, values: usize) {
        self.echo.differs(value as u64);
        self.pulse.lock().trail.decide(value, values);
        self.choices.push(value);
    }

    fn step(&mut self, by: Move) {
        self.current = by.thread;
        let thread = &mut self.threads[by.thread];
        let gate = thread.gate.take().expect("only a waiting thread can move");
        thread.way = by.way;
        thread.serial += 1;
        match (by.way, &gate.timer) {
            (Way::Timeout, Some(timer)) => {
                thread.early_timeouts = thread.early_timeouts.saturating_sub(u32::from(!timer.due));
                thread.own_time = timer.deadline;
                if self.is_clock_observed {
                    self.clock = self.clock.max(timer.deadline);
                }
            }
            (Way::Spurious, _) => thread.spurious_wakeups -= 1,
            _ => {}
        }
        self.record(by, gate.op, gate.subject, &gate.footprint(by.way));
    }

    fn record(
        &mut self,
        by: Move,
        op: Op,
        subject: Option<super::ObjectId>,
        footprint: &Footprint,
    ) {
        let first_touch = self.touches.len();
        self.steps.push(Step { by, op, subject, first_touch, hides_a_wakeup: false });
        for &access in footprint.accesses() {
            let before = self.objects[access.object.index()].state;
            self.touches.push(Touch { access, before, declared: true });
        }
        let mut pulse = self.pulse.lock();
        pulse.beats += 1;
        pulse.last = Some((by.thread, op));
        pulse.trail.steps += 1;
        let mover = (by.thread as u64) << 2 | by.way as u64;
        pulse.trail.hash = mix(mix(pulse.trail.hash, mover), fingerprint(footprint));
    }

    /// How a thread can go on once the schedule has ended. One that is not yet
    /// unwinding starts to; a destructor still has to wait its turn.
    pub fn way_to_unwind(&self, thread: ThreadId) -> Option<Way> {
        let state = &self.threads[thread];
        let gate = state.gate.as_ref()?;
        if self.teardown_steps > TEARDOWN_STEP_LIMIT {
            return None;
        }
        if !state.unwinding || self.allows(&gate.ready) {
            return Some(Way::Ready);
        }
        let mut others =
            self.threads.iter().filter_map(|other| Some((other, other.gate.as_ref()?)));
        let others_can_run =
            others.any(|(other, gate)| !other.unwinding || self.allows(&gate.ready));
        match (gate.timer, gate.hold) {
            _ if others_can_run => None,
            (Some(_), _) => Some(Way::Timeout),
            (None, hold) => hold.map(|_| Way::Ready),
        }
    }

    pub fn steps_before_teardown(&self) -> usize {
        self.steps.len() - self.teardown_steps as usize
    }

    pub fn unwind(&mut self, thread: ThreadId, way: Way) {
        self.teardown_steps += 1;
        self.step(Move { thread, way });
    }

    fn next_to_unwind(&mut self) -> Next {
        let mut order = std::iter::once(self.current).chain(0..self.threads.len());
        match order.find_map(|thread| Some((thread, self.way_to_unwind(thread)?))) {
            Some((thread, way)) => {
                self.unwind(thread, way);
                Next::Run(thread)
            }
            None if self.all_finished() => Next::AllFinished,
            None => Next::Stuck,
        }
    }
}

fn fingerprint(footprint: &Footprint) -> u64 {
    footprint.accesses().iter().fold(0, |hash, access| {
        let kind = u64::from(access.needs) << 1 | u64::from(access.writes);
        mix(hash, u64::from(access.object.0) << 9 | kind)
    })
}
