//! `map` and `map_unordered`, on two workers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

use selvedge::sim::{self, Sim};
use selvedge::{BoxError, Coordinator, Error, ErrorKind, QueueConfig, Receiver};

use crate::support::*;

const WORKERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Ordered,
    Unordered,
}

/// The counts are read after the join.
#[derive(Clone, Default)]
struct Stage {
    /// Of the function, at this item.
    fault: Option<(Ending, u8)>,
    made: Arc<AtomicU64>,
    faults_met: Arc<AtomicU64>,
}

impl Stage {
    fn start(
        &self,
        c: &Pipeline,
        mode: Mode,
        items: u8,
        ending: Ending,
        capacity: usize,
    ) -> Receiver<u8, Sim> {
        let (stage, source) = (self.clone(), Ledger::default().source(0..items, ending));
        let function = move |item| -> Result<u8, BoxError> {
            let Some((fault, _)) = stage.fault.filter(|(_, at)| *at == item) else {
                stage.made.fetch_add(1, Relaxed);
                return Ok(item);
            };
            stage.faults_met.fetch_add(1, Relaxed);
            assert!(fault == Ending::Error, "the disk is on fire");
            Err("the disk is on fire".into())
        };
        let config = QueueConfig::fifo("results", capacity);
        match mode {
            Mode::Ordered => c.map(config, WORKERS, source, function).unwrap(),
            Mode::Unordered => c.map_unordered(config, WORKERS, source, function).unwrap(),
        }
    }

    #[track_caller]
    fn assert_accounted(&self, seen: &[u8], discarded: u64) {
        assert_eq!(seen.len() as u64 + discarded, self.made.load(Relaxed), "saw {seen:?}");
    }
}

/// Up to the end, or to the error.
fn results_of(results: Receiver<u8, Sim>) -> (Vec<u8>, Option<Error>) {
    let mut seen = Vec::new();
    let error = results.into_iter().find_map(|result| result.map(|item| seen.push(item)).err());
    (seen, error)
}

#[test]
fn results_keep_their_order_only_if_asked() {
    for (mode, points) in
        [(Mode::Ordered, &["in order"][..]), (Mode::Unordered, &["in order", "overtaken"])]
    {
        // The consumer races the workers for two items, and waits for three.
        for (items, capacity) in [(2, 1), (3, 3)] {
            prove_case(Some(format!("{mode:?}, {items} items")), points, move || {
                run(|c| {
                    let results = Stage::default().start(c, mode, items, Ending::Clean, capacity);
                    if items == 3 {
                        sim::wait_until_blocked();
                    }
                    let (seen, error) = results_of(results);
                    assert!(error.is_none(), "{error:?}");
                    assert_eq!(sorted(seen.clone()), Vec::from_iter(0..items));
                    assert!(mode == Mode::Unordered || seen.is_sorted(), "{seen:?}");
                    reach_either(seen.is_sorted(), "in order", "overtaken");
                    Ok(())
                });
            });
        }
    }
}

#[test]
fn a_fault_of_the_source_or_the_function_reaches_the_consumer() {
    for mode in [Mode::Ordered, Mode::Unordered] {
        for fault in [Ending::Error, Ending::Panic] {
            let points = ["function at 0", "function at 1", "source at 0", "source at 1"];
            prove_case(Some(format!("{mode:?}, {fault:?}")), &points, move || {
                let (place, is_source) = (sim::choose(2) as u8, sim::choose(2) == 1);
                let stage =
                    Stage { fault: (!is_source).then_some((fault, place)), ..Stage::default() };
                let (items, ending) = if is_source { (place, fault) } else { (2, Ending::Clean) };
                let mut seen = Vec::new();
                let run = Coordinator::run_in(Sim, |c| {
                    let results = stage.start(c, mode, items, ending, 2);
                    sim::wait_until_blocked();
                    let error;
                    (seen, error) = results_of(results);
                    assert_is_the_fire(&error.expect("a fault looked like the end of the data"));
                    Ok(())
                });
                let run = run.unwrap_err();
                assert!(
                    matches!(run.errors(), [only] if only.kind() == ErrorKind::Failed),
                    "{run:?}"
                );
                assert!(mode == Mode::Unordered || seen == Vec::from_iter(0..place), "{seen:?}");
                stage.assert_accounted(&seen, run.discarded());
                sim::reach(&format!(
                    "{} at {place}",
                    if is_source { "source" } else { "function" }
                ));
            });
        }
    }
}

#[test]
fn a_fault_keeps_its_place_through_a_second_map() {
    prove(&["got the item, then the fault"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let source = Ledger::default().source(0..1, Ending::Error);
            let first = c.map(QueueConfig::fifo("first", 1), 1, source, Ok)?;
            let (seen, error) = results_of(c.map(QueueConfig::fifo("second", 1), 1, first, Ok)?);
            assert_eq!(seen, [0]);
            assert_is_the_fire(&error.expect("a fault looked like the end of the data"));
            sim::reach("got the item, then the fault");
            Ok(())
        });
        assert_eq!(run.unwrap_err().errors().len(), 1);
    });
}

#[test]
fn the_join_returns_a_fault_that_never_had_its_turn() {
    prove(&["met", "never met"], || {
        let stage = Stage { fault: Some((Ending::Error, 1)), ..Stage::default() };
        let run = Coordinator::run_in(Sim, |c| {
            drop(stage.start(c, Mode::Ordered, 2, Ending::Clean, 1));
            Ok(())
        });
        assert_eq!(run.is_err(), stage.faults_met.load(Relaxed) == 1, "{run:?}");
        reach_either(run.is_err(), "met", "never met");
        stage.assert_accounted(&[], run.map_or_else(|run| run.discarded(), |run| run.discarded));
    });
}

#[test]
fn work_under_way_is_bounded_and_ends_when_the_consumer_leaves() {
    prove(&["a worker waited for a permit"], || {
        let stage = Stage::default();
        let run = Coordinator::run_in(Sim, |c| {
            let results = stage.start(c, Mode::Ordered, 9, Ending::Clean, 1);
            sim::wait_until_blocked();
            assert_eq!(stage.made.load(Relaxed), 1 + (1 + WORKERS as u64));
            sim::reach("a worker waited for a permit");
            drop(results);
            sim::wait_until_blocked();
            assert!(c.snapshot().running.is_empty(), "{}", c.snapshot());
            Ok(())
        });
        stage.assert_accounted(&[], run.unwrap().discarded);
    });
}
