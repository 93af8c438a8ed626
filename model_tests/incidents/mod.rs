//! Each incident twice: found in code written TensorFlow's way, and proved gone
//! on our API.

mod tensorflow_way;

use std::path::Path;

use selvedge::check::{Check, FailureKind};
use selvedge::input::{Epochs, Files};
use selvedge::sim::{self, Sim};
use selvedge::{BoxError, Coordinator, Error, ErrorKind, LastBatch, Pending, QueueConfig};

use crate::support::*;

#[track_caller]
fn assert_found(model: fn(), kind: FailureKind, names: &[&str]) {
    for check in [Check::exhaustive(), Check::loom(), Check::shuttle(1_000)] {
        let failure = check.max_steps(500).run(model).unwrap_err();
        assert_eq!(failure.kind(), kind, "{failure}");
        let text = failure.to_string();
        assert!(names.iter().all(|name| text.contains(name)), "{names:?} are not all in {text}");
        assert_eq!(Check::replay(&failure.token()).run(model).unwrap_err().kind(), kind);
    }
}

#[test]
fn first_is_found_runners_never_started() {
    assert_found(
        tensorflow_way::runners_never_started,
        FailureKind::Deadlock,
        &["main  waits on condvar", "dequeue from filenames"],
    );
}

#[test]
fn first_is_found_empty_file() {
    assert_found(
        tensorflow_way::empty_file_with_endless_epochs,
        FailureKind::Livelock,
        &["input_producer", "dequeue from filenames"],
    );
}

#[test]
fn second_is_found_stop_misses_upstream() {
    let names = [
        "joins batch_runner",
        "batch_runner  waits on condvar",
        "dequeue from examples",
        "tensorflow_way.rs:",
    ];
    assert_found(tensorflow_way::stop_misses_the_upstream_queue, FailureKind::Deadlock, &names);
}

#[test]
fn second_is_found_plain_close_hangs() {
    assert_found(
        tensorflow_way::plain_close_waits_behind_a_producer,
        FailureKind::Deadlock,
        &["feeder  waits on condvar", "close examples"],
    );
}

#[test]
fn third_is_found_swallowed_timeout() {
    let model = tensorflow_way::a_timeout_looks_like_the_end;
    assert_found(
        model,
        FailureKind::Panic,
        &["batch_runner", "TIMEOUT", "a normal end, after 1 of 2 items"],
    );
    // This is the vacuous pass that an engine without timeouts gives.
    Check::exhaustive().early_timeouts(0).assert(model);
}

/// A runner cannot be left unstarted: `Files::start` and `batch_join` start theirs.
#[test]
fn first_is_gone() {
    prove(&["the error came first", "the consumer came first"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let files = Files::of_names(c, ["train.tfrecord"], Epochs::forever())?;
            let reader = files.read_with(|_: &Path| Ok(std::iter::empty::<Result<u8, BoxError>>()));
            let batches =
                c.batch_join(QueueConfig::fifo("batches", 1), 1, LastBatch::Allow, [reader])?;
            reach_either(c.should_stop(), "the error came first", "the consumer came first");
            Ok(batches.next_batch()?)
        });
        assert!(run.unwrap_err().to_string().ends_with("every file is empty: train.tfrecord"));
    });
}

/// The nearest thing that can be written: holding the only sender, and not using it.
#[test]
fn an_unfed_queue_is_a_deadlock_with_its_name_and_fill() {
    let model = || {
        run(|c| {
            let (tx, rx) = c.queue(QueueConfig::fifo("rows", 4))?;
            tx.enqueue(1)?;
            rx.dequeue_many(2)?;
            Ok(())
        })
    };
    assert_found(
        model,
        FailureKind::Deadlock,
        &[r#"main  dequeues 2 from "rows" (1/4, open, 1 sender)  model_tests/incidents/mod.rs:"#],
    );
}

#[test]
fn second_is_gone() {
    prove(&["stopped", "closed first"], || {
        let ledger = Ledger::default();
        let run = Coordinator::run_in(Sim, |c| {
            let (by_hand, examples) = c.queue(QueueConfig::fifo("examples", 1))?;
            let batches =
                c.batch_join(QueueConfig::fifo("batches", 1), 1, LastBatch::Allow, [examples])?;
            c.feed("feeder", by_hand.clone(), ledger.source(0.., Ending::Clean));
            let first = batches.next_batch()?.unwrap();
            if sim::choose(2) == 1 {
                by_hand.close(Pending::Complete);
                sim::reach("closed first");
            }
            c.request_stop();
            sim::reach("stopped");
            Ok(first)
        })
        .unwrap();
        ledger.assert_balanced(&run.value, run.discarded);
    });
}

#[test]
fn third_is_gone() {
    prove(&["all arrived", "the timeout was reported"], || {
        let mut received = Vec::new();
        let run = Coordinator::run_in(Sim, |c| {
            let (tx, rx) = c.queue(QueueConfig::fifo("batches", 1))?;
            c.spawn("batch_runner", move |_| {
                tx.enqueue_many_timeout(vec![1, 2, 3], TIMEOUT)?;
                tx.finish();
                Ok(())
            });
            while let Some(batch) = rx.dequeue_up_to(2)? {
                received.push(batch);
            }
            Ok(())
        });
        reach_either(run.is_ok(), "all arrived", "the timeout was reported");
        match run {
            Ok(_) => assert_eq!(received, [vec![1, 2], vec![3]]),
            Err(error) => {
                assert_eq!(
                    error.first().find::<Error>().map(Error::kind),
                    Some(ErrorKind::TimedOut)
                );
                assert!(received.iter().all(|batch| batch.len() == 2));
            }
        }
    });
}
