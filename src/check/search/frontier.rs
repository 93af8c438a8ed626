//! Splits a depth-first search into jobs, by schedule prefix.
//!
//! A job explores the subtree below one branch, up to its allowance. It comes
//! back with the branches it left unexplored, and those it came to want higher
//! up. Each becomes a job once: DPOR needs every wanted branch explored, and
//! its earlier siblings in its sleep set, but in no particular order of time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::tree::{Mark, Node, Pruning, Subtree};
use super::Search;
use crate::world::{Observations, Rules};

const SCHEDULES_PER_JOB: u64 = 2_000;

/// The branches of one node that have been explored or queued, in that order.
type Claims = Rc<RefCell<Vec<usize>>>;

/// The decisions that led a job to its last schedule.
#[derive(Default)]
struct Path {
    nodes: Vec<Node>,
    claims: Vec<Claims>,
}

/// A branch to explore: the `claim`-th of the node at `length - 1`.
struct Task {
    path: Rc<Path>,
    length: usize,
    claim: usize,
}

pub(crate) struct Frontier {
    rules: Rules,
    pruning: Pruning,
    /// Deepest last, and taken from the end, which keeps the list short.
    pending: Vec<Task>,
    issued: VecDeque<Task>,
}

impl Frontier {
    pub fn new(rules: Rules, pruning: Pruning) -> Self {
        Self { rules, pruning, pending: vec![Task::root()], issued: VecDeque::new() }
    }

    pub fn is_exhausted(&self) -> bool {
        self.pending.is_empty() && self.issued.is_empty()
    }
}

impl Task {
    fn root() -> Self {
        Self { path: Rc::default(), length: 0, claim: 0 }
    }

    fn prefix(&self) -> Vec<Node> {
        let mut nodes = self.path.nodes[..self.length].to_vec();
        for (node, claims) in nodes.iter_mut().zip(&self.path.claims) {
            claims.borrow().iter().for_each(|&claimed| node.branches[claimed].want());
        }
        if let Some(last) = nodes.last_mut() {
            let claims = self.path.claims[self.length - 1].borrow();
            claims[..=self.claim].iter().for_each(|&claimed| last.take(claimed));
        }
        nodes
    }
}

impl Search for Frontier {
    type Job = Subtree;

    fn next_job(&mut self, available: u64) -> Option<(Subtree, u64)> {
        let task = self.pending.pop()?;
        let job = Subtree::below(task.prefix(), self.rules, self.pruning);
        self.issued.push_back(task);
        Some((job, available.min(SCHEDULES_PER_JOB)))
    }

    fn absorb(&mut self, job: Subtree, seen: &Observations) {
        let task = self.issued.pop_front().expect("jobs come back in order");
        if job.rules() != self.rules {
            return;
        }
        if self.rules.detail.include(seen.needs) {
            // There are more scheduling points than the tree has, so start over.
            self.pending = vec![Task::root()];
            return;
        }
        if !job.has_run() {
            return self.pending.push(task);
        }
        let marked = |node: &Node, mark| -> Vec<usize> {
            (0..node.branches.len()).filter(|&branch| node.branches[branch].mark == mark).collect()
        };
        let mut claims = task.path.claims[..task.length].to_vec();
        claims.extend(
            job.nodes[job.floor..]
                .iter()
                .map(|node| Rc::new(RefCell::new(marked(node, Mark::Taken)))),
        );
        let path = Rc::new(Path { nodes: job.nodes, claims });
        for (depth, (node, claims)) in path.nodes.iter().zip(&path.claims).enumerate() {
            let mut claims = claims.borrow_mut();
            for branch in marked(node, Mark::Wanted) {
                if !claims.contains(&branch) {
                    self.pending.push(Task {
                        path: path.clone(),
                        length: depth + 1,
                        claim: claims.len(),
                    });
                    claims.push(branch);
                }
            }
        }
    }
}
