//! Runs a program on the real queue, and judges what happened by the
//! specification.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use selvedge::sim::sync::atomic::{AtomicU8, Ordering::SeqCst};
use selvedge::sim::{self, Sim};
use selvedge::{Coordinator, Error, OwnedCoordinator, Pending, QueueConfig, Receiver, Sender};

use super::spec::{Op, Reply, Spec};

const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Program {
    pub capacity: usize,
    pub threads: Vec<Vec<Op>>,
}

impl Op {
    fn uses_sender(self) -> bool {
        matches!(self, Op::Enqueue { .. } | Op::Close | Op::Cancel | Op::Finish | Op::DropSender)
    }

    fn uses_receiver(self) -> bool {
        matches!(self, Op::Dequeue { .. } | Op::DropReceiver)
    }

    /// Whether ownership allows `next` later in the same thread.
    pub fn may_precede(self, next: Op) -> bool {
        match self {
            Op::Finish | Op::DropSender => !next.uses_sender(),
            Op::DropReceiver => !next.uses_receiver(),
            _ => true,
        }
    }
}

impl Program {
    /// Which threads hold an end; main holds it if none does.
    fn holders(&self, uses: fn(Op) -> bool) -> Vec<bool> {
        self.threads.iter().map(|ops| ops.iter().copied().any(uses)).collect()
    }
}

fn items(thread: usize, call: usize, op: Op) -> Vec<u8> {
    let Op::Enqueue { count, .. } = op else { return Vec::new() };
    (0..count).map(|item| (thread * 50 + call * 2) as u8 + item).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Call {
    /// How many calls of each thread had returned when this one began.
    after: Vec<usize>,
    reply: Option<Reply>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct History {
    calls: Vec<Vec<Call>>,
    size: usize,
    /// The buffered items, if a receiver was left to drain them.
    left: Option<Vec<u8>>,
}

struct Ends {
    sender: Option<Sender<u8, Sim>>,
    receiver: Option<Receiver<u8, Sim>>,
}

impl Ends {
    fn perform(&mut self, c: &Coordinator<Sim>, op: Op, items: Vec<u8>) -> Reply {
        let (tx, rx) = (self.sender.as_ref(), self.receiver.as_ref());
        let received = |result: Result<Option<Vec<u8>>, Error>| match result {
            Ok(items) => items.map_or(Reply::End, Reply::Items),
            Err(error) => Reply::Error(error.kind()),
        };
        match op {
            Op::Enqueue { count: 1, timed } => {
                let sent = if timed {
                    tx.unwrap().enqueue_timeout(items[0], TIMEOUT)
                } else {
                    tx.unwrap().enqueue(items[0])
                };
                return sent.map_or_else(
                    |refused| Reply::Refused(refused.kind(), vec![refused.into_unsent()]),
                    |()| Reply::Done,
                );
            }
            Op::Enqueue { timed, .. } => {
                let sent = if timed {
                    tx.unwrap().enqueue_many_timeout(items, TIMEOUT)
                } else {
                    tx.unwrap().enqueue_many(items)
                };
                return sent.map_or_else(
                    |refused| Reply::Refused(refused.kind(), refused.into_unsent()),
                    |()| Reply::Done,
                );
            }
            Op::Dequeue { count, up_to, timed } => {
                let (rx, count) = (rx.unwrap(), count.into());
                return received(match (count, up_to, timed) {
                    (1, _, false) => rx.dequeue().map(|item| Some(vec![item?])),
                    (1, _, true) => rx.dequeue_timeout(TIMEOUT).map(|item| Some(vec![item?])),
                    (_, false, false) => rx.dequeue_many(count),
                    (_, false, true) => rx.dequeue_many_timeout(count, TIMEOUT),
                    (_, true, false) => rx.dequeue_up_to(count),
                    (_, true, true) => rx.dequeue_up_to_timeout(count, TIMEOUT),
                });
            }
            Op::Close => tx.unwrap().close(Pending::Complete),
            Op::Cancel => tx.unwrap().close(Pending::Cancel),
            Op::Finish => self.sender.take().unwrap().finish(),
            Op::DropSender => self.sender = None,
            Op::DropReceiver => self.receiver = None,
            Op::Stop => c.request_stop(),
            Op::Fail => {
                assert!(c.spawn("failing", |_| Err::<(), _>("planned".into())).join().is_err())
            }
        }
        Reply::Done
    }
}

/// One end for each thread that uses it, and main's if none does.
fn share<E: Clone>(end: E, holders: &[bool]) -> (Vec<Option<E>>, Option<E>) {
    let mut ends = vec![end; holders.iter().filter(|&&holds| holds).count().max(1)];
    (holders.iter().map(|&holds| holds.then(|| ends.pop().unwrap())).collect(), ends.pop())
}

/// The body of a check.
pub fn run(program: &Program) -> History {
    let count = program.threads.len();
    let calls = Arc::new(Mutex::new(vec![Vec::<Call>::new(); count]));
    // A return writes it and a call reads it, so the search tries both orders of
    // each such pair, and no needless ones.
    let order = Arc::new(AtomicU8::new(0));
    let idle_ends = Arc::new(Mutex::new(Vec::new()));
    let pipeline = OwnedCoordinator::new_in(Sim);
    let (tx, rx) = pipeline.queue(QueueConfig::fifo("queue", program.capacity)).unwrap();
    let (senders, _own_sender) = share(tx, &program.holders(Op::uses_sender));
    let (receivers, own_receiver) = share(rx, &program.holders(Op::uses_receiver));
    let is_over = Arc::new(std::sync::atomic::AtomicBool::new(false));
    for (thread, (sender, receiver)) in senders.into_iter().zip(receivers).enumerate() {
        let (ops, c) = (program.threads[thread].clone(), Coordinator::clone(&pipeline));
        let (calls, order, idle_ends, is_over) =
            (calls.clone(), order.clone(), idle_ends.clone(), is_over.clone());
        sim::thread::spawn(move || {
            let mut ends = Ends { sender, receiver };
            for (index, op) in ops.into_iter().enumerate() {
                order.load(SeqCst);
                let returned =
                    |calls: &Vec<Call>| calls.iter().filter(|call| call.reply.is_some()).count();
                let after = calls.lock().unwrap().iter().map(returned).collect();
                calls.lock().unwrap()[thread].push(Call { after, reply: None });
                let reply = ends.perform(&c, op, items(thread, index, op));
                if is_over.load(SeqCst) {
                    break;
                }
                order.store(0, SeqCst);
                calls.lock().unwrap()[thread][index].reply = Some(reply);
            }
            idle_ends.lock().unwrap().push((thread, ends));
        });
    }
    sim::wait_until_blocked();
    is_over.store(true, SeqCst);

    let calls = calls.lock().unwrap().clone();
    let size = pipeline.snapshot().queues.first().map_or(0, |queue| queue.size);
    let mut ends = std::mem::take(&mut *idle_ends.lock().unwrap());
    ends.sort_by_key(|(thread, _)| *thread);
    let receiver =
        own_receiver.as_ref().or(ends.iter().find_map(|(_, ends)| ends.receiver.as_ref()));
    let left = receiver.map(Receiver::drain);

    // The stop must free whoever is still blocked, or the check deadlocks.
    let has_failed = calls
        .iter()
        .zip(&program.threads)
        .any(|(calls, ops)| ops[..calls.len()].contains(&Op::Fail));
    assert_eq!(pipeline.join().is_err(), has_failed);
    sim::wait_until_blocked();
    History { calls, size, left }
}

/// Whether the specification can give this history, in some order consistent
/// with which calls had returned before others began.
pub fn is_allowed(program: &Program, history: &History) -> bool {
    let count = |uses| program.holders(uses).into_iter().filter(|&holds| holds).count().max(1);
    let threads = program.threads.len();
    let start =
        Spec::new(program.capacity, threads, count(Op::uses_sender), count(Op::uses_receiver));
    let (mut stack, mut seen) = (vec![(start, vec![0usize; threads])], HashSet::new());
    while let Some((spec, begun)) = stack.pop() {
        let current = |thread: usize| {
            begun[thread].checked_sub(1).map(|index: usize| &history.calls[thread][index])
        };
        let is_true = |thread| {
            spec.is_waiting(thread)
                || current(thread).is_none_or(|call| call.reply == spec.replies[thread])
        };
        if !(0..threads).all(is_true) || !seen.insert((spec.clone(), begun.clone())) {
            continue;
        }
        let returned = |thread: usize| begun[thread] - usize::from(spec.is_waiting(thread));
        let mut is_over = true;
        for thread in 0..threads {
            let (index, mut next) = (begun[thread], (spec.clone(), begun.clone()));
            if spec.is_waiting(thread) {
                // A call may stay blocked only if it is untimed and blocks here too.
                let is_timed = matches!(
                    program.threads[thread][index - 1],
                    Op::Enqueue { timed: true, .. } | Op::Dequeue { timed: true, .. }
                );
                is_over &= !is_timed && current(thread).is_some_and(|call| call.reply.is_none());
                if is_timed {
                    next.0.time_out(thread);
                    stack.push(next);
                }
            } else if let Some(call) = history.calls[thread].get(index) {
                is_over = false;
                if (0..threads).all(|other| returned(other) >= call.after[other]) {
                    let op = program.threads[thread][index];
                    next.0.begin(thread, op, items(thread, index, op));
                    next.1[thread] += 1;
                    stack.push(next);
                }
            }
        }
        if is_over
            && spec.buffer.len() == history.size
            && history.left.as_ref().is_none_or(|left| *left == spec.buffer)
        {
            return true;
        }
    }
    false
}

impl History {
    /// The same history with the first reply that delivered an item turned into
    /// a clean end: the negative control.
    pub fn with_an_item_lost(mut self) -> Option<Self> {
        let mut replies = self.calls.iter_mut().flatten().map(|call| &mut call.reply);
        *replies.find(|reply| matches!(reply, Some(Reply::Items(_))))? = Some(Reply::End);
        Some(self)
    }

    /// The same history with its last call never returning.
    pub fn with_a_call_stuck(mut self) -> Self {
        self.calls.last_mut().unwrap().last_mut().unwrap().reply = None;
        self
    }
}
