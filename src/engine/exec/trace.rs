//! The history of a schedule: its steps, for a search that looks for races, and
//! its events, for a report.

use std::ops::Range;

use super::event::{may_race, Event, EventKind, Value};
use super::op::{Access, Conditions, Footprint, Transition};
use super::stacks::{Stack, StackId, Stacks};

/// When there are this many events, those that matter least are dropped.
const MOST_EVENTS: usize = 60_000;
/// The first and last events always stay.
const KEPT_AT_EACH_END: usize = 500;

pub(crate) struct Step {
    pub by: Transition,
    first_access: usize,
    /// It ruled out a spurious wake-up that a third thread's lock was hiding,
    /// which no race between two steps reveals.
    pub hides_a_wakeup: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct StepAccess {
    pub access: Access,
    /// The object's conditions before the step.
    before: Conditions,
    /// Part of the pending operation, as opposed to a release on the way to the next.
    pub is_declared: bool,
}

impl StepAccess {
    /// Whether `other` could have happened in this access's place.
    pub fn left_room_for(&self, other: Access) -> bool {
        self.before.meet(other.needs)
    }
}

/// A transition that was not possible, and now never will be. It races with the
/// steps that kept it from being possible all the same.
#[derive(Clone)]
pub(crate) struct Untaken {
    /// The step before which it was waiting.
    pub before: usize,
    pub by: Transition,
    pub footprint: Footprint,
    /// The accesses whose races are to be reversed.
    pub racing: Footprint,
}

#[derive(Default)]
pub(crate) struct Trace {
    /// The strategy reads steps. They are kept once the set-up has ended.
    wants_steps: bool,
    keeps_steps: bool,
    steps: Vec<Step>,
    accesses: Vec<StepAccess>,
    untaken: Vec<Untaken>,
    events: Vec<Event>,
    /// No report will be made from this schedule.
    drops_events: bool,
    stacks: Option<Stacks>,
}

impl Trace {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn accesses_of(&self, step: usize) -> &[StepAccess] {
        let end = self.steps.get(step + 1).map_or(self.accesses.len(), |next| next.first_access);
        &self.accesses[self.steps[step].first_access..end]
    }

    pub fn untaken(&self) -> &[Untaken] {
        &self.untaken
    }

    pub(super) fn reset(&mut self, keeps_steps: bool) {
        (self.wants_steps, self.keeps_steps) = (keeps_steps, false);
        self.steps.clear();
        self.accesses.clear();
        self.untaken.clear();
        self.events.clear();
    }

    pub(super) fn want_steps(&mut self, wants_steps: bool) {
        self.wants_steps = wants_steps;
    }

    pub(super) fn begin_steps(&mut self) {
        self.keeps_steps = self.wants_steps;
    }

    pub(super) fn keeps_steps(&self) -> bool {
        self.keeps_steps
    }

    #[inline]
    pub(super) fn add_step(
        &mut self,
        by: Transition,
        accesses: impl Iterator<Item = (Access, Conditions)>,
    ) {
        if self.keeps_steps {
            self.steps.push(Step { by, first_access: self.accesses.len(), hides_a_wakeup: false });
            self.accesses.extend(accesses.map(|(access, before)| StepAccess {
                access,
                before,
                is_declared: true,
            }));
        }
    }

    /// Adds a write to the latest step, unless that has it already.
    #[inline]
    pub(super) fn add_write(&mut self, access: Access, before: Conditions) {
        let Some(step) = self.steps.last() else { return };
        let mut own = self.accesses[step.first_access..].iter();
        if !own.any(|own| own.access.object == access.object && own.access.writes) {
            self.accesses.push(StepAccess { access, before, is_declared: false });
        }
    }

    pub(super) fn add_untaken(&mut self, untaken: Vec<Untaken>) {
        self.untaken.extend(untaken);
    }

    pub(super) fn mark_hidden_wakeup(&mut self) {
        if let Some(step) = self.steps.last_mut() {
            step.hides_a_wakeup = true;
        }
    }

    #[inline]
    pub(super) fn add_event(&mut self, event: Event) {
        if self.drops_events {
            return;
        }
        if self.events.len() >= MOST_EVENTS {
            self.thin_events();
        }
        self.events.push(event);
    }

    /// Gives the latest operation its result.
    #[inline]
    pub(super) fn set_result(&mut self, value: Value) {
        if let Some(Event { kind: EventKind::Op { result, .. }, .. }) = self.events.last_mut() {
            *result = Some(value);
        }
    }

    /// Says which file the latest operation names, if that has a stack.
    pub(super) fn set_file(&mut self, name: &dyn Fn() -> Box<str>) {
        if let (Some(stacks), Some(Event { stack: Some(stack), kind: EventKind::Op { .. }, .. })) =
            (&mut self.stacks, self.events.last_mut())
        {
            *stack = stacks.capture_with(name());
        }
    }

    pub(super) fn drop_events(&mut self) {
        self.drops_events = true;
    }

    #[inline]
    pub(super) fn keeps_events(&self) -> bool {
        !self.drops_events
    }

    pub(super) fn keep_stacks(&mut self, stacks: Stacks) {
        self.stacks = Some(stacks);
    }

    #[inline]
    pub(super) fn keeps_stacks(&self) -> bool {
        self.stacks.is_some()
    }

    /// The calling thread's stack, if stacks are kept.
    #[inline]
    pub(super) fn capture_stack(&mut self, step: u32, is_needed: bool) -> Option<StackId> {
        self.stacks.as_mut()?.capture(step, is_needed)
    }

    pub(super) fn take_stacks(&mut self) -> Vec<Stack> {
        self.stacks.take().map(Stacks::into_list).unwrap_or_default()
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Keeps both ends and the latest possible races, at a third of the size or less.
    #[cold]
    fn thin_events(&mut self) {
        let middle: Range<usize> = KEPT_AT_EACH_END..self.events.len() - KEPT_AT_EACH_END;
        let mut races = may_race(&self.events);
        for older in races.iter_mut().rev().filter(|races| **races).skip(MOST_EVENTS / 6 + 1) {
            *older = false;
        }
        let mut kept: Vec<Event> = Vec::with_capacity(MOST_EVENTS);
        for (position, event) in std::mem::take(&mut self.events).into_iter().enumerate() {
            let omitted = match event.kind {
                _ if !middle.contains(&position) || races[position] => {
                    kept.push(event);
                    continue;
                }
                EventKind::Call(_) | EventKind::Return(_) => {
                    kept.push(event);
                    continue;
                }
                EventKind::Omitted(count) => count,
                EventKind::Preempted => continue,
                _ => 1,
            };
            match kept.last_mut() {
                Some(Event { kind: EventKind::Omitted(count), .. }) => *count += omitted,
                _ => kept.push(Event { kind: EventKind::Omitted(omitted), ..event }),
            }
        }
        self.events = kept;
    }
}
