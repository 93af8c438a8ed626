//! Runs operations on the real queue.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Mutex;
use std::time::Duration;

use selvedge::sim::{thread, Sim};
use selvedge::{Coordinator, Error, OwnedCoordinator, Pending, QueueConfig, Receiver, Sender};

use super::spec::{Holders, Op, Reply};

const TIMEOUT: Duration = Duration::from_secs(1);

pub struct Queue {
    pipeline: Option<OwnedCoordinator<Sim>>,
    /// By thread. Another's are used only for the drain, while no thread runs.
    ends: Vec<Mutex<Ends>>,
    has_failed: AtomicBool,
}

struct Ends {
    sender: Option<Sender<u8, Sim>>,
    receiver: Option<Receiver<u8, Sim>>,
}

impl Queue {
    pub fn new(capacity: usize, holders: &Holders) -> Self {
        let pipeline = OwnedCoordinator::new_in(Sim);
        let (tx, rx) = pipeline.queue(QueueConfig::fifo("queue", capacity)).unwrap();
        let ends = share(tx, &holders.senders).zip(share(rx, &holders.receivers));
        let ends = ends.map(|(sender, receiver)| Mutex::new(Ends { sender, receiver })).collect();
        Self { pipeline: Some(pipeline), ends, has_failed: AtomicBool::new(false) }
    }

    pub fn perform(&self, thread: usize, op: Op) -> Reply {
        self.has_failed.fetch_or(op == Op::Fail, Relaxed);
        let mut idle = self.ends.iter().filter_map(|ends| ends.try_lock().ok());
        let other = (op == Op::Drain).then(|| idle.find(|ends| ends.receiver.is_some())).flatten();
        let mut ends = other.unwrap_or_else(|| self.ends[thread].lock().unwrap());
        ends.perform(self.pipeline.as_ref().unwrap(), op)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(pipeline) = self.pipeline.take().filter(|_| !thread::panicking()) {
            assert_eq!(pipeline.join().is_err(), *self.has_failed.get_mut());
        }
    }
}

impl Ends {
    fn perform(&mut self, c: &Coordinator<Sim>, op: Op) -> Reply {
        let items = op.items();
        let (tx, rx) = (self.sender.as_ref(), self.receiver.as_ref());
        let received = |result: Result<Option<Vec<u8>>, Error>| match result {
            Ok(items) => items.map_or(Reply::End, Reply::Items),
            Err(error) => Reply::Error(error.kind()),
        };
        match op {
            _ if (op.uses_sender() && tx.is_none()) || (op.uses_receiver() && rx.is_none()) => {
                return Reply::NoEnd;
            }
            Op::Enqueue { count: 1, timed, .. } => {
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
            Op::Size => {
                return Reply::Size(c.snapshot().queues.first().map_or(0, |queue| queue.size));
            }
            Op::Drain => return rx.map_or(Reply::NoEnd, |rx| Reply::Items(rx.drain())),
            Op::Stop => c.request_stop(),
            Op::Fail => {
                assert!(c.spawn("failing", |_| Err::<(), _>("planned".into())).join().is_err())
            }
        }
        Reply::Done
    }
}

/// One end for each thread that holds it.
fn share<'a, E: Clone + 'a>(end: E, holders: &'a [bool]) -> impl Iterator<Item = Option<E>> + 'a {
    let mut ends = vec![end; holders.iter().filter(|&&holds| holds).count()];
    holders.iter().map(move |&holds| holds.then(|| ends.pop().unwrap()))
}
