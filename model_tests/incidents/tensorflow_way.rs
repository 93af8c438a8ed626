//! The three incidents, written as TensorFlow's input pipeline works: a close
//! that waits its turn, a stop that reaches only queues with a runner, and a
//! runner that closes its queue whatever happened.

use std::collections::VecDeque;
use std::time::Duration;

use selvedge::sim;
use selvedge::sim::sync::{Arc, Condvar, Mutex};
use selvedge::sim::thread::{Builder, JoinHandle};

struct Queue {
    name: &'static str,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    items: VecDeque<u8>,
    waiting_enqueues: usize,
    closed: bool,
}

const CAPACITY: usize = 1;

impl Queue {
    fn new(name: &'static str) -> Arc<Self> {
        Arc::new(Self { name, state: Mutex::default(), changed: Condvar::new() })
    }

    /// False if the queue closed or the timeout passed.
    #[track_caller]
    fn enqueue(&self, item: u8, timeout: Duration) -> bool {
        sim::log(format_args!("enqueue on {}", self.name));
        let mut state = self.state.lock().unwrap();
        state.waiting_enqueues += 1;
        let is_full = |state: &mut State| state.items.len() == CAPACITY && !state.closed;
        let (mut state, wait) = self.changed.wait_timeout_while(state, timeout, is_full).unwrap();
        state.waiting_enqueues -= 1;
        let fits = !wait.timed_out() && !state.closed;
        state.items.extend(fits.then_some(item));
        self.changed.notify_all();
        fits
    }

    /// `None` is TensorFlow's `OutOfRangeError`.
    #[track_caller]
    fn dequeue(&self) -> Option<u8> {
        sim::log(format_args!("dequeue from {}", self.name));
        let is_empty = |state: &mut State| state.items.is_empty() && !state.closed;
        let mut state = self.changed.wait_while(self.state.lock().unwrap(), is_empty).unwrap();
        self.changed.notify_all();
        state.items.pop_front()
    }

    #[track_caller]
    fn close(&self, cancel_pending_enqueues: bool) {
        sim::log(format_args!("close {}", self.name));
        let must_wait = |state: &mut State| state.waiting_enqueues > 0 && !cancel_pending_enqueues;
        let mut state = self.changed.wait_while(self.state.lock().unwrap(), must_wait).unwrap();
        state.closed = true;
        self.changed.notify_all();
    }
}

#[track_caller]
fn runner(name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    Builder::new().name(name.to_owned()).spawn(body).unwrap()
}

/// Incident 1: the graph is built, and `start_queue_runners` is forgotten.
pub fn runners_never_started() {
    Queue::new("filenames").dequeue();
}

/// Incident 1: the reader finds no record in its file, and asks for the next.
pub fn empty_file_with_endless_epochs() {
    let filenames = Queue::new("filenames");
    let output = filenames.clone();
    runner("input_producer", move || while output.enqueue(0, Duration::MAX) {});
    while filenames.dequeue().is_some() {}
}

/// Incident 2: the stop closes the batch queue, but not the one fed by hand.
pub fn stop_misses_the_upstream_queue() {
    let (examples, batches) = (Queue::new("examples"), Queue::new("batches"));
    let (input, output) = (examples.clone(), batches.clone());
    let batcher = runner("batch_runner", move || {
        while input.dequeue().is_some_and(|item| output.enqueue(item, Duration::MAX)) {}
    });
    examples.enqueue(1, Duration::MAX);
    batches.dequeue();
    batches.close(true);
    batcher.join().unwrap();
}

/// Incident 2: the usual advice, a plain close, waits behind a blocked producer.
pub fn plain_close_waits_behind_a_producer() {
    let examples = Queue::new("examples");
    let output = examples.clone();
    let feeder = runner("feeder", move || while output.enqueue(1, Duration::MAX) {});
    examples.close(false);
    feeder.join().unwrap();
}

/// Incident 3: a background enqueue times out, and its runner closes the queue.
pub fn a_timeout_looks_like_the_end() {
    let batches = Queue::new("batches");
    let output = batches.clone();
    runner("batch_runner", move || {
        let _swallowed = (1..=2).all(|item| output.enqueue(item, Duration::from_secs(5)));
        output.close(false);
    });
    let received = std::iter::from_fn(|| batches.dequeue()).count();
    assert!(received == 2, "a normal end, after {received} of 2 items");
}
