//! What every model shares: both engines, and the accounting of items.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::Duration;

use selvedge::check::{Check, Coverage};
use selvedge::sim::{self, Sim, Tracked};
use selvedge::{
    BoxError, Coordinator, EnqueueError, Error, ErrorKind, QueueConfig, Receiver, Sender,
};

/// Virtual time, so its length costs nothing.
pub const TIMEOUT: Duration = Duration::from_secs(1);
const LOOM_SCHEDULES: u64 = 3_000;

pub type Item = Tracked<u8>;
pub type Pipeline = Coordinator<Sim>;

/// Proves `body` exhaustively, having reached every one of `points`, and then
/// asks loom for a second opinion.
#[track_caller]
pub fn prove(points: &[&str], body: impl Fn() + Clone + Send + Sync + 'static) {
    prove_case(None, points, body);
}

#[track_caller]
pub fn prove_case(
    label: Option<String>,
    points: &[&str],
    body: impl Fn() + Clone + Send + Sync + 'static,
) {
    let labelled = |check| label.iter().fold(check, Check::label);
    let exhaustive = points.iter().copied().fold(Check::exhaustive(), Check::must_reach);
    assert_eq!(labelled(exhaustive).assert(body.clone()).coverage(), Coverage::Exhaustive);
    // Mutation testing runs every model hundreds of times, and needs no second opinion.
    if std::env::var_os("SELVEDGE_SKIP_LOOM").is_none() {
        labelled(Check::loom().max_schedules(LOOM_SCHEDULES)).assert(body);
    }
}

/// Runs a pipeline that must end with no error and nothing discarded.
#[track_caller]
pub fn run(body: impl FnOnce(&Pipeline) -> Result<(), BoxError>) {
    assert_eq!(Coordinator::run_in(Sim, body).unwrap().discarded, 0);
}

#[track_caller]
pub fn rows(c: &Pipeline, capacity: usize) -> (Sender<Item, Sim>, Receiver<Item, Sim>) {
    c.queue(QueueConfig::fifo("rows", capacity)).unwrap()
}

#[track_caller]
pub fn items(values: &[u8]) -> Vec<Item> {
    values.iter().map(|&value| Tracked::new(value)).collect()
}

pub fn settle(items: impl IntoIterator<Item = Item>) -> Vec<u8> {
    items.into_iter().map(Tracked::settle).collect()
}

pub fn sorted(mut values: Vec<u8>) -> Vec<u8> {
    values.sort_unstable();
    values
}

/// Why an enqueue was refused, if it was, and what came back.
pub fn refusal(result: Result<(), EnqueueError<Vec<Item>>>) -> (Option<ErrorKind>, Vec<u8>) {
    result.map_or_else(
        |refused| (Some(refused.kind()), settle(refused.into_unsent())),
        |()| (None, Vec::new()),
    )
}

/// Receives items one by one up to the end, and returns the error if there is one.
#[track_caller]
pub fn receive_all(rx: &Receiver<Item, Sim>) -> (Vec<u8>, Option<Error>) {
    let mut received = Vec::new();
    loop {
        match rx.dequeue() {
            Ok(Some(item)) => received.push(item.settle()),
            end => return (received, end.err()),
        }
    }
}

pub fn reach_either(condition: bool, then: &str, otherwise: &str) {
    sim::reach(if condition { then } else { otherwise });
}

/// How a source ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Clean,
    Error,
    Panic,
}

/// Counts what sources hand to a runner, which may rightly discard it. The sum
/// is read after the join, so the search need not see it.
#[derive(Clone, Default)]
pub struct Ledger(Arc<AtomicU64>);

impl Ledger {
    pub fn source(
        &self,
        values: impl IntoIterator<Item = u8>,
        ending: Ending,
    ) -> impl Iterator<Item = Result<u8, BoxError>> {
        let produced = self.0.clone();
        let values = values.into_iter().inspect(move |_| _ = produced.fetch_add(1, Relaxed));
        values.map(Ok).chain(std::iter::from_fn(move || match ending {
            Ending::Clean => None,
            Ending::Error => Some(Err("the disk is on fire".into())),
            Ending::Panic => panic!("the disk is on fire"),
        }))
    }

    /// Every item produced was seen once, or is counted as discarded.
    #[track_caller]
    pub fn assert_balanced(&self, seen: &[u8], discarded: u64) {
        assert!(sorted(seen.to_vec()).is_sorted_by(|a, b| a < b), "an item came twice: {seen:?}");
        assert_eq!(
            seen.len() as u64 + discarded,
            self.0.load(Relaxed),
            "saw {seen:?}, discarded {discarded}"
        );
    }
}

#[track_caller]
pub fn assert_is_the_fire(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Failed, "{error}");
    assert!(error.to_string().contains("the disk is on fire"), "{error}");
}
