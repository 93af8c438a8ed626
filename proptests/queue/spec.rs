//! The queue's rules as a sequential specification. It shares no code with the
//! queue: one list of calls, advanced an item at a time.

use selvedge::ErrorKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    /// One item, or two through `enqueue_many`.
    Enqueue {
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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    Done,
    Refused(ErrorKind, Vec<u8>),
    Items(Vec<u8>),
    End,
    Error(ErrorKind),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Wait {
    ToSend(Vec<u8>),
    ToReceive { count: usize, up_to: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    capacity: usize,
    pub buffer: Vec<u8>,
    /// Threads, oldest call first.
    waiting: Vec<(usize, Wait)>,
    /// By thread: the reply that its current call is to return.
    pub replies: Vec<Option<Reply>>,
    closed: bool,
    cause: Option<ErrorKind>,
    has_stopped: bool,
    senders: usize,
    receivers: usize,
}

impl Spec {
    pub fn new(capacity: usize, threads: usize, senders: usize, receivers: usize) -> Self {
        let (buffer, waiting, replies) = (Vec::new(), Vec::new(), vec![None; threads]);
        Self {
            capacity,
            buffer,
            waiting,
            replies,
            closed: false,
            cause: None,
            has_stopped: false,
            senders,
            receivers,
        }
    }

    /// The moment at which a call takes effect, or joins its line.
    pub fn begin(&mut self, thread: usize, op: Op, items: Vec<u8>) {
        self.replies[thread] = None;
        match op {
            Op::Enqueue { .. } => self.waiting.push((thread, Wait::ToSend(items))),
            Op::Dequeue { count, up_to, .. } => {
                self.waiting.push((thread, Wait::ToReceive { count: count.into(), up_to }))
            }
            _ => self.replies[thread] = Some(Reply::Done),
        }
        match op {
            Op::Enqueue { .. } if self.closed => {
                self.remove(thread, self.cause.unwrap_or(ErrorKind::Closed))
            }
            Op::Close => self.closed = true,
            Op::Cancel => self.refuse_all(ErrorKind::Closed),
            Op::Finish => {
                self.senders -= 1;
                self.closed |= self.senders == 0;
            }
            Op::DropSender if !self.closed => self.end_badly(ErrorKind::Abandoned),
            Op::DropReceiver => {
                self.receivers -= 1;
                if self.receivers == 0 {
                    self.end_badly(ErrorKind::Stopped);
                    self.buffer.clear();
                }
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

    pub fn is_waiting(&self, thread: usize) -> bool {
        self.waiting.iter().any(|(waiter, _)| *waiter == thread)
    }

    pub fn time_out(&mut self, thread: usize) {
        self.remove(thread, ErrorKind::TimedOut);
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
