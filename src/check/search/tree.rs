//! Depth-first search of one subtree of decisions.
//!
//! With [`Pruning::Reduced`] it is source-set DPOR with sleep sets (Abdulla,
//! Aronis, Jonsson and Sagonas, POPL 2014). A node's first branch is explored
//! by default, and another only when something calls for it:
//!
//! - Raced: reversing a race begins with it (see `races`).
//! - Disabled: the step taken made it impossible, so it would never be seen to
//!   race. This is how timeouts and spurious wake-ups enter the search.
//! - Unordinary: the first branch idles or times out, which ends waits that
//!   other orders might have satisfied.

use super::races::{Blocked, Races};
use super::Strategy;
use crate::world::{Footprint, Move, Rules, Way, World};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pruning {
    /// One schedule of each class of equivalent ones.
    Reduced,
    /// Every schedule with at most this many preemptions.
    Preemptions(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Unwanted,
    Wanted,
    /// Being explored, or explored.
    Taken,
    /// Everything that begins with it is covered elsewhere.
    Asleep,
}

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub by: Move,
    footprint: Footprint,
    /// Which of its thread's gates it passes.
    serial: u32,
    pub mark: Mark,
}

impl Branch {
    pub fn want(&mut self) {
        if self.mark == Mark::Unwanted {
            self.mark = Mark::Wanted;
        }
    }

    fn commutes_with(&self, other: &Self) -> bool {
        let idles = self.by.way == Way::Idle || other.by.way == Way::Idle;
        !idles
            && self.by.thread != other.by.thread
            && !self.footprint.conflicts_with(&other.footprint)
    }
}

#[derive(Clone)]
pub(super) struct Node {
    pub branches: Vec<Branch>,
    pub taken: usize,
    /// The step that this node picks, or within which it picks a value.
    pub step: usize,
    pub picks_value: bool,
}

impl Node {
    pub fn want_all(&mut self) {
        self.branches.iter_mut().for_each(Branch::want);
    }

    pub fn take(&mut self, branch: usize) {
        self.taken = branch;
        self.branches[branch].mark = Mark::Taken;
    }
}

pub(crate) struct Subtree {
    rules: Rules,
    pruning: Pruning,
    /// The decisions of the latest schedule.
    pub(super) nodes: Vec<Node>,
    /// Nodes above this depth belong to other jobs: they are marked, not explored.
    pub(super) floor: usize,
    depth: usize,
    has_run: bool,
    /// The search is going to start over.
    lacks_detail: bool,
    /// The first step in which this schedule differs from those before.
    first_new_step: usize,
    /// The step at which every option was asleep. The rest is a repeat.
    redundant_from: Option<usize>,
    blocked: Vec<Blocked>,
    races: Races,
    spare_branches: Vec<Vec<Branch>>,
}

impl Subtree {
    /// The schedules that begin with the decisions of `nodes`.
    pub(super) fn below(nodes: Vec<Node>, rules: Rules, pruning: Pruning) -> Self {
        Self {
            rules,
            pruning,
            floor: nodes.len(),
            nodes,
            depth: 0,
            has_run: false,
            lacks_detail: false,
            first_new_step: 0,
            redundant_from: None,
            blocked: Vec::new(),
            races: Races::default(),
            spare_branches: Vec::new(),
        }
    }

    pub(super) fn rules(&self) -> Rules {
        self.rules
    }

    pub(super) fn has_run(&self) -> bool {
        self.has_run
    }

    /// Moves to the deepest wanted branch. False if there is none.
    fn backtrack(&mut self) -> bool {
        while self.nodes.len() > self.floor {
            let node = self.nodes.last_mut().expect("the stack is above its floor");
            if let Some(wanted) =
                node.branches.iter().position(|branch| branch.mark == Mark::Wanted)
            {
                node.take(wanted);
                return true;
            }
            self.spare_branches.extend(self.nodes.pop().map(|node| node.branches));
        }
        false
    }

    fn new_branches(&mut self) -> Vec<Branch> {
        let mut branches = self.spare_branches.pop().unwrap_or_default();
        branches.clear();
        branches
    }

    /// Follows the decision on record at this depth.
    fn repeat(&mut self, world: &mut World, picks_value: bool, options: usize) -> Option<usize> {
        let node = &self.nodes[self.depth];
        self.depth += 1;
        let fits = node.picks_value == picks_value
            && node.branches.len() == options
            && (picks_value || node.branches[node.taken].by == world.options[node.taken]);
        if !fits {
            world.fail_nondeterministic("other threads were ready than last time");
        }
        fits.then_some(node.taken)
    }

    fn grow(&mut self, world: &World) -> usize {
        let mut branches = self.new_branches();
        branches.extend(world.options.iter().map(|&by| Branch {
            by,
            footprint: world.footprint_of(by),
            serial: world.threads[by.thread].serial,
            mark: Mark::Unwanted,
        }));
        let mut node = Node { branches, taken: 0, step: world.steps.len(), picks_value: false };
        match self.pruning {
            Pruning::Preemptions(bound) => {
                let affordable =
                    |branch: &&mut Branch| world.preemptions < bound || !world.preempts(branch.by);
                node.branches.iter_mut().filter(affordable).for_each(Branch::want);
                node.take(0);
            }
            Pruning::Reduced => {
                self.inherit(&mut node.branches);
                let Some(awake) =
                    node.branches.iter().position(|branch| branch.mark != Mark::Asleep)
                else {
                    self.redundant_from = Some(node.step);
                    self.note_blocked(world, None);
                    self.spare_branches.push(node.branches);
                    return 0;
                };
                node.take(awake);
                if node.branches[awake].by.way != Way::Ready {
                    node.want_all();
                }
            }
        }
        self.depth += 1;
        self.nodes.push(node);
        self.nodes[self.depth - 1].taken
    }

    /// Carries the sleep set down from the previous step's node, and wants
    /// there whatever that step disabled.
    fn inherit(&mut self, branches: &mut [Branch]) {
        let Some(parent) = self.nodes.iter_mut().rfind(|node| !node.picks_value) else { return };
        let taken = parent.branches[parent.taken];
        for earlier in &mut parent.branches {
            let same =
                |branch: &&mut Branch| branch.by == earlier.by && branch.serial == earlier.serial;
            match branches.iter_mut().find(same) {
                None => earlier.want(),
                Some(branch) => {
                    let is_covered = matches!(earlier.mark, Mark::Taken | Mark::Asleep);
                    if is_covered && earlier.commutes_with(&taken) {
                        branch.mark = Mark::Asleep;
                    }
                }
            }
        }
    }

    /// Notes the steps that are blocked now and may never run, since they race
    /// all the same: those of one thread, or of all.
    fn note_blocked(&mut self, world: &World, only: Option<usize>) {
        for (thread, state) in world.threads.iter().enumerate() {
            let gate = state.gate.as_ref().filter(|_| only.is_none_or(|only| only == thread));
            if let Some(gate) = gate.filter(|gate| !world.allows(&gate.ready)) {
                let mut accesses = gate.ready.accesses().iter();
                if accesses.all(|access| access.writes || world.is(access.object, access.needs)) {
                    self.blocked.push(Blocked {
                        before: world.steps.len(),
                        thread,
                        footprint: gate.ready,
                    });
                }
            }
        }
    }
}

impl Strategy for Subtree {
    fn begin(&mut self) -> Option<Rules> {
        if std::mem::replace(&mut self.has_run, true) && (self.lacks_detail || !self.backtrack()) {
            return None;
        }
        self.first_new_step = self.nodes.last().map_or(0, |node| node.step);
        (self.depth, self.redundant_from) = (0, None);
        self.blocked.clear();
        Some(self.rules)
    }

    fn pick(&mut self, world: &mut World) -> Option<usize> {
        if self.redundant_from.is_some() {
            return Some(0);
        }
        let option = if self.depth < self.nodes.len() {
            self.repeat(world, false, world.options.len())?
        } else {
            self.grow(world)
        };
        let by = world.options[option];
        if by.way != Way::Ready
            && self.redundant_from.is_none()
            && world.steps.len() >= self.first_new_step
        {
            self.note_blocked(world, (by.way != Way::Idle).then_some(by.thread));
        }
        Some(option)
    }

    fn choose(&mut self, world: &mut World, values: usize) -> usize {
        if self.redundant_from.is_some() {
            return 0;
        }
        if self.depth == self.nodes.len() {
            let mut branches = self.new_branches();
            branches.resize(
                values,
                Branch {
                    by: Move::IDLE,
                    footprint: Footprint::EMPTY,
                    serial: 0,
                    mark: Mark::Wanted,
                },
            );
            let mut node = Node {
                branches,
                taken: 0,
                step: world.steps.len().saturating_sub(1),
                picks_value: true,
            };
            node.take(0);
            self.nodes.push(node);
        }
        self.repeat(world, true, values).unwrap_or(0)
    }

    fn end(&mut self, world: &mut World) {
        self.lacks_detail = world.lacks_detail();
        if world.fault.is_none() && self.depth < self.nodes.len() {
            world.ending = false;
            world.fail_nondeterministic("the schedule ended sooner than last time");
        }
        if !matches!(self.pruning, Pruning::Reduced) || world.fault.is_some() {
            return;
        }
        if self.redundant_from.is_none() {
            self.inherit(&mut []);
        }
        let steps = self.redundant_from.unwrap_or(world.steps_before_teardown());
        self.races.reverse_all(world, self.first_new_step..steps, &self.blocked, &mut self.nodes);
    }
}
