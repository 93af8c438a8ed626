//! Splits a depth-first search into jobs, by schedule prefix.
//!
//! A job explores the subtree below one branch, up to its allowance. It comes
//! back with the branches it left unexplored, and those it came to want higher
//! up. Each becomes a job once: DPOR needs every wanted branch explored, and
//! its earlier siblings in its sleep set, but in no particular order of time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::node::{Mark, Node};
use super::tree::{Pruning, Subtree};
use super::Search;
use crate::engine::exec::{Observations, Semantics};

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

pub struct Frontier {
    semantics: Semantics,
    pruning: Pruning,
    per_job: u64,
    /// Deepest last, and taken from the end, which keeps the list short.
    pending: Vec<Task>,
    issued: VecDeque<Task>,
    schedules: u64,
    /// Those that turned out only to repeat others.
    redundant_schedules: u64,
}

impl Frontier {
    pub fn new(semantics: Semantics, pruning: Pruning) -> Self {
        Self {
            semantics,
            pruning,
            per_job: SCHEDULES_PER_JOB,
            pending: vec![Task::root()],
            issued: VecDeque::new(),
            schedules: 0,
            redundant_schedules: 0,
        }
    }

    /// Gives no job more schedules than this.
    pub fn with_jobs_of(self, most: u64) -> Self {
        Self { per_job: self.per_job.min(most), ..self }
    }

    /// With every refinement that it has needed.
    pub fn semantics(&self) -> Semantics {
        self.semantics
    }

    /// The fewest schedules that the whole search can take.
    pub fn least_total(&self) -> u64 {
        self.schedules + (self.pending.len() + self.issued.len()) as u64
    }

    /// How many schedules it has run for each one that was new.
    pub fn schedules_per_class(&self) -> f64 {
        (self.schedules + 1) as f64 / (self.schedules - self.redundant_schedules + 1) as f64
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
            claims.borrow().iter().for_each(|&claimed| node.want(claimed));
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
        let job = Subtree::below(task.prefix(), self.semantics, self.pruning);
        self.issued.push_back(task);
        Some((job, available.min(self.per_job)))
    }

    fn absorb(&mut self, job: Subtree, seen: &Observations) {
        let task = self.issued.pop_front().expect("jobs come back in order");
        let (schedules, redundant_schedules) = job.counts();
        self.schedules += schedules;
        self.redundant_schedules += redundant_schedules;
        if job.semantics() != self.semantics {
            return;
        }
        if self.semantics.refinements.include(seen.needs) {
            // There are more scheduling points than the tree has, so start over.
            self.pending = vec![Task::root()];
            return;
        }
        let Some(nodes) = job.into_nodes() else { return self.pending.push(task) };
        let mut claims = task.path.claims[..task.length].to_vec();
        let taken = |node: &Node| Rc::new(RefCell::new(node.marked(Mark::Taken).collect()));
        claims.extend(nodes[task.length..].iter().map(taken));
        let path = Rc::new(Path { nodes, claims });
        for (depth, (node, claims)) in path.nodes.iter().zip(&path.claims).enumerate() {
            let mut claims = claims.borrow_mut();
            for branch in node.marked(Mark::Wanted) {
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
