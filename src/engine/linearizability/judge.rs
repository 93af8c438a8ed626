//! Whether a history is linearizable.
//!
//! It is if the model gives every reply in some order of the calls in which none begins before
//! one that had returned by then has ended. A call that never returned must be waiting at the
//! end, with no way to go on.

use std::collections::BTreeMap;

use super::Model;

/// A call that was made. Times are in steps.
pub(super) struct Call<M: Model> {
    pub op: M::Op,
    pub begun: u32,
    pub end: Option<(u32, M::Reply)>,
}

/// How far one thread has got.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    ended: usize,
    is_waiting: bool,
}

struct Judge<'a, M: Model> {
    history: &'a [Vec<Call<M>>],
    /// A timed call may then stay blocked too.
    holds_timeouts_back: bool,
    positions: Vec<Position>,
    /// The thread of each call that has ended, in the order being tried.
    order: Vec<usize>,
    dead_ends: BTreeMap<Vec<Position>, Vec<M>>,
    closest: Option<Mismatch<M>>,
}

/// Where an order stopped fitting.
struct Mismatch<M: Model> {
    order: Vec<usize>,
    thread: usize,
    /// `None` if the model waits.
    expected: Option<M::Reply>,
}

/// `history` has each thread's calls. The error says how close the best order came.
pub(super) fn judge<M: Model>(
    model: &M,
    history: &[Vec<Call<M>>],
    holds_timeouts_back: bool,
) -> Result<(), String> {
    let mut judge = Judge {
        history,
        holds_timeouts_back,
        positions: vec![Position::default(); history.len()],
        order: Vec::new(),
        dead_ends: BTreeMap::new(),
        closest: None,
    };
    match judge.can_finish(model.clone()) {
        true => Ok(()),
        false => Err(judge.closest.map(|closest| closest.describe(history)).unwrap_or_default()),
    }
}

impl<'a, M: Model> Judge<'a, M> {
    fn current(&self, thread: usize) -> Option<&'a Call<M>> {
        self.history[thread].get(self.positions[thread].ended)
    }

    fn can_finish(&mut self, model: M) -> bool {
        if self.dead_ends.get(&self.positions).is_some_and(|models| models.contains(&model)) {
            return false;
        }
        if self.is_finished(&model) || (0..self.history.len()).any(|own| self.can_move(own, &model))
        {
            return true;
        }
        self.dead_ends.entry(self.positions.clone()).or_default().push(model);
        false
    }

    fn is_finished(&mut self, model: &M) -> bool {
        let left = (0..self.history.len()).filter_map(|own| Some((own, self.current(own)?)));
        let is_blocked = |(own, call): (usize, &Call<M>)| {
            call.end.is_none()
                && self.positions[own].is_waiting
                && model.clone().resume(own, &call.op).is_none()
                && (self.holds_timeouts_back || model.clone().time_out(own, &call.op).is_none())
        };
        left.into_iter().all(is_blocked)
    }

    /// Whether there is an order in which this thread moves next.
    fn can_move(&mut self, thread: usize, before: &M) -> bool {
        let Some(call) = self.current(thread) else { return false };
        let (position, mut model) = (self.positions[thread], before.clone());
        let reply = if position.is_waiting {
            model.resume(thread, &call.op).or_else(|| {
                model = before.clone();
                model.time_out(thread, &call.op)
            })
        } else if self.may_begin(call) {
            model.call(thread, &call.op)
        } else {
            return false;
        };
        let next = match reply {
            None if !position.is_waiting => Position { is_waiting: true, ..position },
            Some(reply) if call.end.as_ref().is_some_and(|(_, actual)| *actual == reply) => {
                self.order.push(thread);
                Position { ended: position.ended + 1, is_waiting: false }
            }
            None if call.end.is_none() => return false,
            expected => {
                self.note_mismatch(thread, expected);
                return false;
            }
        };
        self.positions[thread] = next;
        let can_finish = self.can_finish(model);
        self.positions[thread] = position;
        self.order.truncate(self.order.len() - (next.ended - position.ended));
        can_finish
    }

    fn may_begin(&self, call: &Call<M>) -> bool {
        let returns = (0..self.history.len()).filter_map(|own| self.current(own)?.end.as_ref());
        returns.into_iter().all(|(returned, _)| *returned >= call.begun)
    }

    fn note_mismatch(&mut self, thread: usize, expected: Option<M::Reply>) {
        if self.closest.as_ref().is_none_or(|closest| closest.order.len() < self.order.len()) {
            self.closest = Some(Mismatch { order: self.order.clone(), thread, expected });
        }
    }
}

impl<M: Model> Mismatch<M> {
    fn describe(&self, history: &[Vec<Call<M>>]) -> String {
        let mut threads: Vec<_> = history.iter().map(|calls| calls.iter()).collect();
        let mut next = |thread: usize| threads[thread].next().expect("the order has its calls");
        let order: Vec<_> = self.order.iter().map(|&own| format!("{:?}", next(own).op)).collect();
        let Call { op, end, .. } = next(self.thread);
        let when = match order.is_empty() {
            true => "at the start".to_owned(),
            false => format!("after {}", order.join(", ")),
        };
        let expected = match &self.expected {
            Some(reply) => format!("gives {reply:?}"),
            None => "waits".to_owned(),
        };
        let actual = match end {
            Some((_, reply)) => format!("gave {reply:?}"),
            None => "never returned".to_owned(),
        };
        format!("{when}, the model's {op:?} {expected}, but caller {}'s {actual}", self.thread)
    }
}
