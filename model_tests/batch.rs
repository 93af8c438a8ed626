//! `batch_join`: final batches, failing sources, timeouts and stops.

use selvedge::check::{Check, Coverage};
use selvedge::sim::{self, Sim};
use selvedge::{Batches, BoxError, Coordinator, Error, ErrorKind, LastBatch, QueueConfig};

use crate::support::*;

const CHOICES: [LastBatch; 3] = [LastBatch::Allow, LastBatch::Skip, LastBatch::Fail];

fn config() -> QueueConfig {
    QueueConfig::fifo("batches", 1)
}

/// Every batch, and the error that ended them.
fn collect(batches: &mut Batches<u8, Sim>) -> (Vec<Vec<u8>>, Option<Error>) {
    let (good, bad): (Vec<_>, Vec<_>) = batches.partition(Result::is_ok);
    assert!(bad.len() <= 1 && batches.next().is_none());
    (good.into_iter().flatten().collect(), bad.into_iter().find_map(Result::err))
}

#[test]
fn the_final_batch_follows_the_choice() {
    for last in CHOICES {
        prove_case(Some(format!("{last:?}")), &["2 is last", "3 is last"], move || {
            let ledger = Ledger::default();
            let run = Coordinator::run_in(Sim, |c| {
                let sources =
                    [vec![1, 2], vec![3]].map(|values| ledger.source(values, Ending::Clean));
                let mut batches = c.batch_join(config(), 2, last, sources)?;
                let (received, error) = collect(&mut batches);
                let (sizes, left): (Vec<_>, _) =
                    (received.iter().map(Vec::len).collect(), batches.drain());
                let shortfall = error.map(|error| (error.kind(), error.shortfall()));
                match last {
                    LastBatch::Allow => {
                        assert_eq!((sizes, left.len(), shortfall), (vec![2, 1], 0, None))
                    }
                    LastBatch::Skip => {
                        assert_eq!((sizes, left.len(), shortfall), (vec![2], 0, None))
                    }
                    _ => assert_eq!(
                        (sizes, left.len(), shortfall),
                        (vec![2], 1, Some((ErrorKind::ShortBatch, Some((2, 1)))))
                    ),
                }
                reach_either(received[0].contains(&3), "2 is last", "3 is last");
                Ok([received.concat(), left].concat())
            })
            .unwrap();
            assert_eq!(run.discarded, u64::from(last == LastBatch::Skip));
            ledger.assert_balanced(&run.value, run.discarded);
        });
    }
}

#[test]
fn a_source_that_fails_or_panics_anywhere_reaches_the_consumer() {
    let points = [
        "Error at 0",
        "Error at 1",
        "Error at 2",
        "Panic at 0",
        "Panic at 1",
        "Panic at 2",
        "a batch came first",
        "an item was left",
    ];
    for last in CHOICES {
        prove_case(Some(format!("{last:?}")), &points, move || {
            let (ending, position) =
                ([Ending::Error, Ending::Panic][sim::choose(2)], sim::choose(3) as u8);
            sim::reach(&format!("{ending:?} at {position}"));
            let (ledger, mut seen) = (Ledger::default(), Vec::new());
            let error = Coordinator::run_in(Sim, |c| {
                let sources =
                    [ledger.source(0..position, ending), ledger.source(9..10, Ending::Clean)];
                let mut batches = c.batch_join(config(), 2, last, sources)?;
                let (received, error) = collect(&mut batches);
                assert_is_the_fire(&error.expect("a failure looked like the end of the data"));
                assert!(
                    received.iter().all(|batch| batch.len() == 2),
                    "a failure gave a short batch"
                );
                let left = batches.drain();
                reach_either(received.is_empty(), "no batch came", "a batch came first");
                reach_either(left.is_empty(), "nothing was left", "an item was left");
                seen = [received.concat(), left].concat();
                Ok(())
            })
            .unwrap_err();
            assert_eq!(error.errors().len(), 1);
            assert_is_the_fire(error.first());
            ledger.assert_balanced(&seen, error.discarded());
        });
    }
}

#[test]
fn groups_are_regrouped_and_never_interleaved() {
    prove(&["1 first", "4 first"], || {
        run(|c| {
            let sources = [vec![vec![1, 2, 3]], vec![vec![], vec![4, 5]]];
            let sources = sources.map(|groups| groups.into_iter().map(Ok::<_, BoxError>));
            let (received, error) =
                collect(&mut c.batch_join_many(config(), 2, LastBatch::Allow, sources)?);
            assert!(error.is_none());
            sim::reach(&format!("{} first", received[0][0]));
            assert!(
                received == [&[1, 2][..], &[3, 4], &[5]]
                    || received == [&[4, 5][..], &[1, 2], &[3]],
                "{received:?}"
            );
            Ok(())
        })
    });
}

#[test]
fn leaving_early_stops_an_endless_source() {
    prove(&["the source got far ahead", "it was stopped soon"], || {
        let ledger = Ledger::default();
        let run = Coordinator::run_in(Sim, |c| {
            let batches =
                c.batch_join(config(), 2, LastBatch::Fail, [ledger.source(0.., Ending::Clean)])?;
            Ok(batches.next_batch()?.unwrap())
        })
        .unwrap();
        assert_eq!(run.value, [0, 1]);
        reach_either(run.discarded > 1, "the source got far ahead", "it was stopped soon");
        ledger.assert_balanced(&run.value, run.discarded);
    });
}

const TIMED_POINTS: [&str; 4] = ["timed out", "stopped", "clean end", "some discarded"];

/// Two sources, a consumer that times out and retries, and a stop at any time.
fn timed_consumer_and_a_stop(items_per_source: u8, last: LastBatch) {
    let ledger = Ledger::default();
    let run = Coordinator::run_in(Sim, |c| {
        let sources =
            [0, 10].map(|first| ledger.source(first..first + items_per_source, Ending::Clean));
        let batches = c.batch_join(QueueConfig::fifo("batches", 2), 2, last, sources)?;
        c.spawn("stopper", |c| {
            c.request_stop();
            Ok(())
        });
        let mut seen = Vec::new();
        loop {
            match batches.next_batch_timeout(TIMEOUT).map_err(|error| error.kind()) {
                Ok(Some(batch)) => {
                    assert_eq!(batch.len(), 2);
                    seen.extend(batch);
                }
                Ok(None) => {
                    assert_eq!(seen.len(), 2 * usize::from(items_per_source));
                    sim::reach("clean end");
                    return Ok(seen);
                }
                Err(ErrorKind::TimedOut) => sim::reach("timed out"),
                Err(kind) => {
                    assert_eq!(kind, ErrorKind::Stopped);
                    sim::reach("stopped");
                    return Ok(seen);
                }
            }
        }
    })
    .unwrap();
    reach_either(run.discarded > 0, "some discarded", "none discarded");
    ledger.assert_balanced(&run.value, run.discarded);
}

#[test]
fn a_timed_consumer_races_the_sources_and_a_stop() {
    for last in [LastBatch::Allow, LastBatch::Fail] {
        prove_case(Some(format!("{last:?}")), &TIMED_POINTS, move || {
            timed_consumer_and_a_stop(1, last)
        });
    }
}

#[test]
#[ignore = "deep tier"]
fn a_timed_consumer_races_two_sources_of_two_and_a_stop() {
    let check = TIMED_POINTS.into_iter().fold(Check::exhaustive().workers(2), Check::must_reach);
    let report = check.assert(|| timed_consumer_and_a_stop(2, LastBatch::Allow));
    assert_eq!(report.coverage(), Coverage::Exhaustive);
    println!("{report}");
}
