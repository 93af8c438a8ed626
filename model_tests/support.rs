//! What every model shares: the three searches, and the accounting of items.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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
const SHUTTLE_SCHEDULES: u64 = 500;

pub type Item = Tracked<u8>;
pub type Pipeline = Coordinator<Sim>;

/// Proves `body` exhaustively, having reached every one of `points`, and then
/// asks loom and shuttle for second opinions.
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
    // Planted bugs are tried on one search at a time.
    let only = std::env::var("SELVEDGE_ONLY").ok();
    let run = |name: &str, check| {
        let check: Check = label.iter().fold(check, Check::label);
        only.as_ref().is_none_or(|only| only == name).then(|| check.assert(body.clone()))
    };
    let exhaustive = points.iter().copied().fold(Check::exhaustive(), Check::must_reach);
    if let Some(report) = run("exhaustive", exhaustive) {
        assert_eq!(report.coverage(), Coverage::Exhaustive, "{report}");
    }
    run("loom", Check::loom().max_schedules(LOOM_SCHEDULES));
    run("shuttle", Check::shuttle(SHUTTLE_SCHEDULES));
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

/// Tells which of several threads got somewhere first. It takes no step, so the order that it
/// shows is that of their latest operations.
#[derive(Clone, Default)]
pub struct First(Arc<AtomicBool>);

impl First {
    pub fn reach(&self, point: &str) {
        if !self.0.swap(true, Relaxed) {
            sim::reach(point);
        }
    }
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
