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

use super::node::{Mark, Node};
use super::order::Order;
use super::preemptions::{can_go_on_plainly, want_before_opposed_steps};
use super::races::Races;
use super::Strategy;
use crate::engine::exec::{
    Cause, Choice, Divergence, Execution, Semantics, SpinEnd, Untaken, WakeReason,
};
use crate::engine::wire::wire;
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pruning {
    /// At least one schedule of each class of equivalent ones.
    Reduced,
    /// Every schedule with at most this many preemptions.
    Preemptions(usize),
    /// The same outcomes, without the preemptions that cannot matter (see `preemptions`).
    ReducedPreemptions(usize),
}

impl Pruning {
    /// The most preemptions of a schedule.
    pub fn bound(self) -> usize {
        match self {
            Self::Reduced => usize::MAX,
            Self::Preemptions(bound) | Self::ReducedPreemptions(bound) => bound,
        }
    }

    pub fn with_bound(self, bound: usize) -> Self {
        match self {
            Self::Preemptions(_) => Self::Preemptions(bound),
            Self::Reduced | Self::ReducedPreemptions(_) => Self::ReducedPreemptions(bound),
        }
    }
}

pub struct Subtree {
    semantics: Semantics,
    pruning: Pruning,
    /// The decisions of the latest schedule.
    nodes: Vec<Node>,
    /// Nodes above this depth belong to other jobs: they are marked, not explored.
    floor: usize,
    depth: usize,
    has_run: bool,
    /// The search is going to start over.
    lacks_refinement: bool,
    /// The first step in which this schedule differs from those before.
    first_new_step: usize,
    /// From this step on, the schedule only repeats what others cover.
    redundant_from: Option<usize>,
    /// What was impossible at that step, and so is never seen to run.
    left_waiting: Vec<Untaken>,
    schedules: u64,
    redundant_schedules: u64,
    order: Order,
    races: Races,
    spare_nodes: Vec<Node>,
}

wire!(plain Pruning);
wire!(struct Subtree {
    semantics, pruning, nodes, floor, depth, has_run, lacks_refinement, first_new_step, redundant_from,
    left_waiting, schedules, redundant_schedules; default order, races, spare_nodes
});

impl Subtree {
    /// The schedules that begin with the decisions of `nodes`.
    pub(super) fn below(nodes: Vec<Node>, semantics: Semantics, pruning: Pruning) -> Self {
        Self {
            semantics,
            pruning,
            floor: nodes.len(),
            nodes,
            depth: 0,
            has_run: false,
            lacks_refinement: false,
            first_new_step: 0,
            redundant_from: None,
            left_waiting: Vec::new(),
            schedules: 0,
            redundant_schedules: 0,
            order: Order::default(),
            races: Races::default(),
            spare_nodes: Vec::new(),
        }
    }

    pub(super) fn semantics(&self) -> Semantics {
        self.semantics
    }

    /// How many schedules it has run, and how many of them only repeated others.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.schedules, self.redundant_schedules)
    }

    /// The decisions of the latest schedule, if there has been one.
    pub(super) fn into_nodes(self) -> Option<Vec<Node>> {
        self.has_run.then_some(self.nodes)
    }

    /// Moves to the deepest wanted branch. False if there is none.
    fn backtrack(&mut self) -> bool {
        while self.nodes.len() > self.floor {
            let node = self.nodes.last_mut().expect("the stack is above its floor");
            let wanted = node.marked(Mark::Wanted).next();
            if let Some(wanted) = wanted {
                node.take(wanted);
                return true;
            }
            self.spare_nodes.extend(self.nodes.pop());
        }
        false
    }

    /// Adds the node for a new step, unless all that could follow is covered.
    fn grow(&mut self, execution: &Execution) {
        let mut node = self.spare_nodes.pop().unwrap_or_default();
        node.reuse_for_options(execution);
        match self.pruning {
            Pruning::Preemptions(bound) | Pruning::ReducedPreemptions(bound) => {
                for (branch, &option) in execution.options().iter().enumerate() {
                    if execution.preemptions() >= bound && execution.preempts(option) {
                        node.rule_out(branch);
                    }
                }
                node.take(0);
                let is_plain = self.reads_steps() && can_go_on_plainly(execution);
                if !is_plain {
                    node.want_all();
                }
                // An eager step between the two is part of what the first one does.
                if let Some(parent) =
                    self.latest_step().filter(|parent| !is_plain || parent.step() + 1 < node.step())
                {
                    parent.want_all();
                }
            }
            Pruning::Reduced => {
                self.hand_down(Some(&mut node));
                let Some(awake) = node.marked(Mark::Unwanted).next() else {
                    self.become_redundant(execution);
                    return self.spare_nodes.push(node);
                };
                node.take(awake);
                if execution.options()[awake].reason != WakeReason::Ready {
                    node.want_all();
                }
            }
        }
        self.nodes.push(node);
    }

    fn latest_step(&mut self) -> Option<&mut Node> {
        self.nodes.iter_mut().rfind(|node| !node.picks_value())
    }

    fn hand_down(&mut self, next: Option<&mut Node>) {
        if let Some(parent) = self.latest_step() {
            parent.hand_down(next);
        }
    }

    /// Marks the branches that the schedule which has just ended calls for.
    fn want_other_orders(&mut self, execution: &Execution) {
        let new =
            self.first_new_step..self.redundant_from.unwrap_or(execution.steps_before_ending());
        if self.pruning != Pruning::Reduced {
            self.latest_step().into_iter().for_each(Node::want_all);
            return want_before_opposed_steps(&mut self.order, execution, new, &mut self.nodes);
        }
        if self.redundant_from.is_none() {
            self.hand_down(None);
        }
        let passed_over =
            execution.trace().untaken().iter().filter(|untaken| new.contains(&untaken.before));
        let untaken = passed_over.chain(&self.left_waiting);
        self.races.reverse_all(&mut self.order, execution, new.clone(), untaken, &mut self.nodes);
    }

    fn become_redundant(&mut self, execution: &Execution) {
        self.redundant_from = Some(execution.trace().steps().len());
        self.left_waiting = execution.impossible_transitions(None);
    }
}

impl Strategy for Subtree {
    fn begin(&mut self) -> Option<Semantics> {
        if std::mem::replace(&mut self.has_run, true)
            && (self.lacks_refinement || !self.backtrack())
        {
            return None;
        }
        self.first_new_step = self.nodes.last().map_or(0, Node::step);
        self.depth = 0;
        self.redundant_from = None;
        self.left_waiting.clear();
        Some(self.semantics)
    }

    fn reads_steps(&self) -> bool {
        !matches!(self.pruning, Pruning::Preemptions(_))
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        if self.redundant_from.is_none() && self.depth == self.nodes.len() {
            self.grow(execution);
        }
        if self.redundant_from.is_some() {
            return Ok(0);
        }
        let (node, options) = (&self.nodes[self.depth], execution.options());
        self.depth += 1;
        let fits = !node.picks_value()
            && node.branches().len() == options.len()
            && node.branches()[node.decision()].by() == options[node.decision()];
        fits.then(|| node.decision()).ok_or(Divergence::OtherOptions)
    }

    fn choose(&mut self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        let is_skipped =
            self.semantics.skips_weak_outcomes && matches!(choice, Choice::Weak { .. });
        if self.redundant_from.is_some() || is_skipped {
            return Ok(0);
        }
        // The number of turns is not known until they have been tried.
        let is_open = matches!(choice, Choice::Turns(_));
        let values = choice.values_within(self.pruning.bound(), execution);
        if self.depth == self.nodes.len() {
            let mut node = self.spare_nodes.pop().unwrap_or_default();
            node.reuse_for_values(execution, if is_open { 1 } else { values });
            self.nodes.push(node);
        }
        let node = &self.nodes[self.depth];
        self.depth += 1;
        let fits = node.picks_value() && (is_open || node.branches().len() == values);
        fits.then(|| node.decision()).ok_or(Divergence::OtherOptions)
    }

    fn spin_ended(&mut self, execution: &Execution, _: Site, end: SpinEnd) {
        if self.redundant_from.is_none() {
            if let Some(node) = self.nodes.last_mut() {
                end.lengths().into_iter().for_each(|turns| node.add_value(turns));
            }
            self.become_redundant(execution);
        }
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        self.lacks_refinement = execution.lacks_refinement();
        if execution.fault().is_some() {
            return Ok(());
        }
        if self.depth < self.nodes.len() {
            return Err(Cause::Nondeterministic(Divergence::EndedSooner));
        }
        self.schedules += 1;
        self.redundant_schedules += u64::from(self.redundant_from.is_some());
        if self.reads_steps() {
            self.want_other_orders(execution);
        }
        Ok(())
    }
}
