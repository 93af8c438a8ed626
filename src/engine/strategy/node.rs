//! One decision of a depth-first search, and what has been done with each branch.

use crate::engine::exec::{Access, Execution, Footprint, Transition, WakeReason};
use crate::engine::wire::wire;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Unwanted,
    Wanted,
    /// Being explored, or explored.
    Taken,
    /// Everything that begins with it is covered elsewhere, or is beyond the bound.
    Asleep,
}

#[derive(Clone)]
pub(super) struct Branch {
    by: Transition,
    footprint: Footprint,
    /// Which of its thread's waits it ends. For a choice, the value.
    serial: u32,
    mark: Mark,
}

impl Branch {
    pub fn by(&self) -> Transition {
        self.by
    }

    pub fn accesses(&self) -> &[Access] {
        self.footprint.accesses()
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    fn of_value(value: usize, mark: Mark) -> Self {
        Self { by: Transition::IDLE, footprint: Footprint::default(), serial: value as u32, mark }
    }

    fn want(&mut self) {
        if self.mark == Mark::Unwanted {
            self.mark = Mark::Wanted;
        }
    }

    fn commutes_with(&self, other: &Self) -> bool {
        let idles = self.by.reason == WakeReason::Idle || other.by.reason == WakeReason::Idle;
        !idles
            && self.by.thread != other.by.thread
            && !self.footprint.conflicts_with(&other.footprint)
    }
}

#[derive(Clone, Default)]
pub(super) struct Node {
    branches: Vec<Branch>,
    taken: usize,
    /// The step that this node picks, or within which it picks a value.
    step: usize,
    picks_value: bool,
}

wire!(plain Mark);
wire!(struct Branch { by, footprint, serial, mark });
wire!(struct Node { branches, taken, step, picks_value });

impl Node {
    /// Becomes the choice among the execution's options, with none of them wanted.
    pub fn reuse_for_options(&mut self, execution: &Execution) {
        self.branches.clear();
        self.branches.extend(execution.options().iter().map(|&by| Branch {
            by,
            footprint: execution.footprint_of(by).cloned().unwrap_or_default(),
            serial: execution.serial(by.thread),
            mark: Mark::Unwanted,
        }));
        self.step = execution.trace().steps().len();
        self.picks_value = false;
    }

    /// Becomes the choice among `0..values`, with the first taken and the rest wanted.
    pub fn reuse_for_values(&mut self, execution: &Execution, values: usize) {
        self.branches.clear();
        self.branches.extend((0..values).map(|value| Branch::of_value(value, Mark::Wanted)));
        self.step = execution.trace().steps().len().saturating_sub(1);
        self.picks_value = true;
        self.take(0);
    }

    /// Adds one more value to a choice, and wants it.
    pub fn add_value(&mut self, value: usize) {
        self.branches.push(Branch::of_value(value, Mark::Wanted));
    }

    pub fn branches(&self) -> &[Branch] {
        &self.branches
    }

    pub fn step(&self) -> usize {
        self.step
    }

    pub fn picks_value(&self) -> bool {
        self.picks_value
    }

    /// The index of the option, or the value, that is being explored.
    pub fn decision(&self) -> usize {
        if self.picks_value {
            self.branches[self.taken].serial as usize
        } else {
            self.taken
        }
    }

    pub fn marked(&self, mark: Mark) -> impl Iterator<Item = usize> + '_ {
        (0..self.branches.len()).filter(move |&branch| self.branches[branch].mark == mark)
    }

    pub fn want(&mut self, branch: usize) {
        self.branches[branch].want();
    }

    pub fn want_all(&mut self) {
        self.branches.iter_mut().for_each(Branch::want);
    }

    pub fn rule_out(&mut self, branch: usize) {
        self.branches[branch].mark = Mark::Asleep;
    }

    pub fn take(&mut self, branch: usize) {
        self.taken = branch;
        self.branches[branch].mark = Mark::Taken;
    }

    /// Hands this node's sleep set down to the `next` step's node, and wants
    /// whatever the step taken here disabled. At the end there is no next.
    pub fn hand_down(&mut self, next: Option<&mut Self>) {
        let later = next.map_or(&mut [][..], |next| &mut next.branches);
        for index in 0..self.branches.len() {
            let earlier = &self.branches[index];
            match later
                .iter_mut()
                .find(|branch| branch.by == earlier.by && branch.serial == earlier.serial)
            {
                None => self.branches[index].want(),
                Some(branch) => {
                    let is_covered = matches!(earlier.mark, Mark::Taken | Mark::Asleep);
                    if is_covered && earlier.commutes_with(&self.branches[self.taken]) {
                        branch.mark = Mark::Asleep;
                    }
                }
            }
        }
    }
}
