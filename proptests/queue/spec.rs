//! The queue's rules as a sequential specification. It shares no code with the
//! queue: one list of calls, advanced an item at a time.

use selvedge::spec::Model;
use selvedge::ErrorKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// One item, or it and the next through `enqueue_many`.
    Enqueue {
        item: u8,
        count: u8,
        timed: bool,
    },
    /// One item, or two through `dequeue_many` or `dequeue_up_to`.
    Dequeue {
        count: u8,
        up_to: bool,
        timed: bool,
    },
    Close,
    Cancel,
    Finish,
    DropSender,
    DropReceiver,
    Stop,
    /// A worker fails, and the thread waits until it has.
    Fail,
    Size,
    /// Through any receiver whose thread is not waiting.
    Drain,
}

impl Op {
    pub fn uses_sender(self) -> bool {
        matches!(self, Op::Enqueue { .. } | Op::Close | Op::Cancel | Op::Finish | Op::DropSender)
    }

    pub fn uses_receiver(self) -> bool {
        matches!(self, Op::Dequeue { .. } | Op::DropReceiver)
    }

    pub fn items(self) -> Vec<u8> {
        let Op::Enqueue { item, count, .. } = self else { return Vec::new() };
        (item..item + count).collect()
    }
}

/// By thread, whether it has each end. The thread of the last calls has those that no other has.
#[derive(Clone, Debug, PartialEq)]
pub struct Holders {
    pub senders: Vec<bool>,
    pub receivers: Vec<bool>,
}

impl Holders {
    /// Each thread has the ends that its operations use.
    pub fn of(threads: &[Vec<Op>]) -> Self {
        let holders = |uses: fn(Op) -> bool| {
            let mut own = Vec::from_iter(threads.iter().map(|ops| ops.iter().copied().any(uses)));
            own.push(!own.contains(&true));
            own
        };
        Self { senders: holders(Op::uses_sender), receivers: holders(Op::uses_receiver) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    Refused(ErrorKind, Vec<u8>),
    Items(Vec<u8>),
    End,
    Error(ErrorKind),
    Size(usize),
    /// The thread has given up the end that the operation needs.
    NoEnd,
}

#[derive(Clone, Debug, PartialEq)]
enum Wait {
    ToSend(Vec<u8>),
    ToReceive { count: usize, up_to: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    capacity: usize,
    buffer: Vec<u8>,
    /// Threads, oldest call first.
    waiting: Vec<(usize, Wait)>,
    /// By thread: the reply that its current call is to return.
    replies: Vec<Option<Reply>>,
    closed: bool,
    cause: Option<ErrorKind>,
    has_stopped: bool,
    holders: Holders,
}

impl Model for Rules {
    type Op = Op;
    type Reply = Reply;

    fn call(&mut self, thread: usize, &op: &Op) -> Option<Reply> {
        let Holders { senders, receivers } = &self.holders;
        let is_idle = |own: usize| self.waiting.iter().all(|(waiter, _)| *waiter != own);
        let has_end = match op {
            Op::Drain => (0..receivers.len()).any(|own| receivers[own] && is_idle(own)),
            _ => {
                (senders[thread] || !op.uses_sender()) && (receivers[thread] || !op.uses_receiver())
            }
        };
        if !has_end {
            return Some(Reply::NoEnd);
        }
        self.begin(thread, op);
        self.replies[thread].take()
    }

    fn resume(&mut self, thread: usize, _: &Op) -> Option<Reply> {
        self.replies[thread].take()
    }

    fn time_out(&mut self, thread: usize, op: &Op) -> Option<Reply> {
        if matches!(op, Op::Enqueue { timed: true, .. } | Op::Dequeue { timed: true, .. }) {
            self.remove(thread, ErrorKind::TimedOut);
            while self.advance() {}
        }
        self.replies[thread].take()
    }
}

impl Rules {
    pub fn new(capacity: usize, holders: Holders) -> Self {
        let (buffer, waiting, replies) =
            (Vec::new(), Vec::new(), vec![None; holders.senders.len()]);
        Self {
            capacity,
            buffer,
            waiting,
            replies,
            closed: false,
            cause: None,
            has_stopped: false,
            holders,
        }
    }

    /// The moment at which a call takes effect, or joins its line.
    fn begin(&mut self, thread: usize, op: Op) {
        match op {
            Op::Enqueue { .. } => self.waiting.push((thread, Wait::ToSend(op.items()))),
            Op::Dequeue { count, up_to, .. } => {
                self.waiting.push((thread, Wait::ToReceive { count: count.into(), up_to }))
            }
            Op::Size => self.replies[thread] = Some(Reply::Size(self.buffer.len())),
            Op::Drain => self.replies[thread] = Some(Reply::Items(self.buffer.split_off(0))),
            _ => self.replies[thread] = Some(Reply::Done),
        }
        self.holders.senders[thread] &= !matches!(op, Op::Finish | Op::DropSender);
        self.holders.receivers[thread] &= op != Op::DropReceiver;
        match op {
            Op::Enqueue { .. } if self.closed => {
                self.remove(thread, self.cause.unwrap_or(ErrorKind::Closed))
            }
            Op::Close => self.closed = true,
            Op::Cancel => self.refuse_all(ErrorKind::Closed),
            Op::Finish => self.closed |= !self.holders.senders.contains(&true),
            Op::DropSender if !self.closed => self.end_badly(ErrorKind::Abandoned),
            Op::DropReceiver if !self.holders.receivers.contains(&true) => {
                self.end_badly(ErrorKind::Stopped);
                self.buffer.clear();
            }
            Op::Stop if !std::mem::replace(&mut self.has_stopped, true) => {
                self.end_badly(ErrorKind::Stopped)
            }
            Op::Fail => {
                self.has_stopped = true;
                self.end_badly(ErrorKind::Failed);
                self.cause = self.cause.map(|cause| {
                    if cause == ErrorKind::Abandoned {
                        ErrorKind::Failed
                    } else {
                        cause
                    }
                });
            }
            _ => {}
        }
        while self.advance() {}
    }

    fn remove(&mut self, thread: usize, why: ErrorKind) {
        let place = self.waiting.iter().position(|(waiter, _)| *waiter == thread).unwrap();
        self.replies[thread] = Some(match self.waiting.remove(place).1 {
            Wait::ToSend(items) => Reply::Refused(why, items),
            Wait::ToReceive { .. } => Reply::Error(why),
        });
    }

    fn first_sender(&self) -> Option<usize> {
        self.waiting.iter().position(|(_, wait)| matches!(wait, Wait::ToSend(_)))
    }

    fn has_ended(&self) -> bool {
        self.closed && self.first_sender().is_none()
    }

    fn refuse_all(&mut self, why: ErrorKind) {
        self.closed = true;
        while let Some(place) = self.first_sender() {
            self.remove(self.waiting[place].0, why);
        }
    }

    fn end_badly(&mut self, cause: ErrorKind) {
        if !self.has_ended() {
            self.cause = Some(cause);
            self.refuse_all(cause);
        }
    }

    /// Moves one item in, or answers one dequeue.
    fn advance(&mut self) -> bool {
        let first_receiver =
            self.waiting.iter().enumerate().find_map(|(place, (_, wait))| match *wait {
                Wait::ToReceive { count, up_to } => Some((place, count, up_to)),
                Wait::ToSend(_) => None,
            });
        let room = self.capacity.max(first_receiver.map_or(0, |(_, count, _)| count));
        if let Some(place) = self.first_sender().filter(|_| self.buffer.len() < room) {
            let (thread, Wait::ToSend(items)) = &mut self.waiting[place] else { unreachable!() };
            self.buffer.push(items.remove(0));
            if items.is_empty() {
                self.replies[*thread] = Some(Reply::Done);
                self.waiting.remove(place);
            }
            return true;
        }
        let Some((place, count, up_to)) = first_receiver else { return false };
        let reply = match self.cause {
            _ if self.buffer.len() >= count => Reply::Items(self.buffer.drain(..count).collect()),
            _ if !self.has_ended() => return false,
            Some(cause) => Reply::Error(cause),
            None if self.buffer.is_empty() => Reply::End,
            None if up_to => Reply::Items(std::mem::take(&mut self.buffer)),
            None => Reply::Error(ErrorKind::ShortBatch),
        };
        self.replies[self.waiting.remove(place).0] = Some(reply);
        true
    }
}
