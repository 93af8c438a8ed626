//! Stop reaches everything, and no error is dropped.

use selvedge::sim::panic::{catch_unwind, AssertUnwindSafe};
use selvedge::sim::{self, sync::mpsc, Sim};
use selvedge::{
    BoxError, CallKind, Coordinator, ErrorKind, OwnedCoordinator, Pending, QueueConfig,
};

use crate::support::*;

fn fire<T>() -> Result<T, BoxError> {
    Err("the disk is on fire".into())
}

#[test]
fn stop_wakes_every_blocked_call_on_every_queue() {
    prove(&["refused whole", "cancelled midway"], || {
        run(|c| {
            let ((full, drain), (_idle, empty)) = (rows(c, 1), rows(c, 1));
            let producer =
                c.spawn("producer", move |_| Ok(refusal(full.enqueue_many(items(&[1, 2])))));
            let consumer = c.spawn("consumer", move |_| Ok(empty.dequeue().unwrap_err().kind()));
            let watcher = c.spawn("watcher", |c| {
                c.wait_for_stop();
                Ok(c.should_stop())
            });

            assert!(!c.should_stop());
            c.request_stop();

            let (kind, unsent) = producer.join()?;
            assert_eq!(
                (kind, consumer.join()?, watcher.join()?),
                (Some(ErrorKind::Stopped), ErrorKind::Stopped, true)
            );
            reach_either(unsent.len() == 2, "refused whole", "cancelled midway");
            assert_eq!([settle(drain.drain()), unsent].concat(), [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn stop_reaches_a_queue_made_later() {
    prove(&["made before", "made after"], || {
        run(|c| {
            c.spawn("late", |c| {
                let (tx, rx) = rows(c, 1);
                reach_either(tx.is_closed(), "made after", "made before");
                Ok(rx.dequeue().map(settle)?)
            });
            Ok(())
        })
    });
}

#[test]
fn stop_behind_a_plain_close_is_not_a_clean_end() {
    prove(&["cut short", "refused whole"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let closer = tx.clone();
            let producer =
                c.spawn("producer", move |_| Ok(refusal(tx.enqueue_many(items(&[1, 2]))).1));
            closer.close(Pending::Complete);
            c.request_stop();

            let (unsent, (received, error)) = (producer.join()?, receive_all(&rx));
            reach_either(unsent.len() == 1, "cut short", "refused whole");
            assert_eq!(
                error.map(|error| error.kind()),
                (unsent.len() == 1).then_some(ErrorKind::Stopped)
            );
            assert_eq!([received, unsent].concat(), [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn a_worker_that_sees_the_stop_cannot_end_a_later_queue_cleanly() {
    prove(&["the worker saw it first", "the consumer saw it first"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let ((_input, upstream), (output, rx)) = (rows(c, 1), rows(c, 1));
            let first = First::default();
            let theirs = first.clone();
            c.spawn("careless", move |_| {
                while let Ok(Some(_)) = upstream.dequeue_timeout(std::time::Duration::MAX) {}
                theirs.reach("the worker saw it first");
                output.finish();
                Ok(())
            });
            c.spawn("failing", |_| fire::<()>());
            assert_is_the_fire(&rx.dequeue().unwrap_err());
            first.reach("the consumer saw it first");
            Ok(())
        });
        assert_is_the_fire(run.unwrap_err().first());
    });
}

#[test]
fn stop_at_any_moment_of_a_two_stage_pipeline() {
    prove(
        &["0 delivered", "1 delivered", "2 delivered", "clean end", "stopped", "some discarded"],
        || {
            let ledger = Ledger::default();
            let run = Coordinator::run_in(Sim, |c| {
                let (to_parser, from_reader) = c.queue(QueueConfig::fifo("lines", 1))?;
                let (to_main, from_parser) = c.queue(QueueConfig::fifo("rows", 1))?;
                let (lines, source) =
                    (from_reader.into_iter(), ledger.source([1, 2], Ending::Clean));
                c.feed("reader", to_parser, source);
                c.feed("parser", to_main, lines);
                c.spawn("stopper", |c| {
                    c.request_stop();
                    Ok(())
                });

                let received: Vec<_> = from_parser.into_iter().collect();
                let error =
                    received.iter().find_map(|item| item.as_ref().err()).map(|error| error.kind());
                let received: Vec<u8> = received.into_iter().flatten().collect();
                assert!([1, 2].starts_with(&received));
                assert!(
                    error == Some(ErrorKind::Stopped) || (error, received.len()) == (None, 2),
                    "{error:?}"
                );
                reach_either(error.is_none(), "clean end", "stopped");
                sim::reach(&format!("{} delivered", received.len()));
                Ok(received)
            })
            .unwrap();
            reach_either(run.discarded > 0, "some discarded", "none discarded");
            ledger.assert_balanced(&run.value, run.discarded);
        },
    );
}

#[test]
fn a_failure_crosses_stages_as_itself_and_is_reported_once() {
    prove(&["Error", "Panic"], || {
        let (ledger, ending) = (Ledger::default(), [Ending::Error, Ending::Panic][sim::choose(2)]);
        let mut received = Vec::new();
        let error = Coordinator::run_in(Sim, |c| {
            let (to_parser, from_reader) = c.queue(QueueConfig::fifo("lines", 1))?;
            let (to_main, from_parser) = c.queue(QueueConfig::fifo("rows", 1))?;
            c.feed("reader", to_parser, ledger.source([1], ending));
            c.feed("parser", to_main, from_reader);
            for row in from_parser {
                received.push(row.inspect_err(assert_is_the_fire)?);
            }
            Ok(())
        })
        .unwrap_err();
        assert_eq!(error.errors().len(), 1, "{error:?}");
        assert!(error.to_string().starts_with("\"reader\" failed"), "{error}");
        ledger.assert_balanced(&received, error.discarded());
        sim::reach(&format!("{ending:?}"));
    });
}

#[test]
fn every_error_is_returned_first_cause_first() {
    prove(&["a first", "b first"], || {
        let mut cause = String::new();
        let error = Coordinator::run_in(Sim, |c| {
            let (_tx, rx) = rows(c, 1);
            c.spawn("a", |_| fire::<()>());
            c.spawn("b", |_| -> Result<(), _> { panic!("the disk is on fire") });
            cause = rx.dequeue().unwrap_err().to_string();
            Ok(())
        })
        .unwrap_err();
        assert_eq!(error.errors().len(), 2);
        error.errors().iter().for_each(assert_is_the_fire);
        assert_eq!(error.first().to_string(), cause);
        reach_either(cause.starts_with("\"a\""), "a first", "b first");
    });
}

#[test]
fn an_error_after_a_clean_stop_is_returned() {
    prove(&["the stop came first", "the parent came first"], || {
        let run = Coordinator::run_in(Sim, |c| {
            c.spawn("parent", |c| {
                reach_either(c.should_stop(), "the stop came first", "the parent came first");
                c.wait_for_stop();
                c.spawn("flusher", |_| fire::<()>());
                Ok(())
            });
            Ok(())
        });
        assert_is_the_fire(run.unwrap_err().first());
    });
}

#[test]
fn a_failure_outranks_the_abandonment_it_caused() {
    prove(&["the consumer waited", "the worker had failed"], || {
        let error = Coordinator::run_in(Sim, |c| {
            let (tx, rx) = rows(c, 1);
            let worker = c.spawn("worker", move |_| {
                let _tx = tx;
                fire::<()>()
            });
            let keeper = rx.clone();
            let consumer = c.spawn("consumer", move |_| {
                reach_either(rx.is_closed(), "the worker had failed", "the consumer waited");
                Ok(rx.dequeue().map(settle)?)
            });
            assert_is_the_fire(&consumer.join().unwrap_err());
            assert_is_the_fire(&worker.join().unwrap_err());
            assert_is_the_fire(&keeper.dequeue().unwrap_err());
            Ok(())
        })
        .unwrap_err();
        assert_is_the_fire(error.first());
    });
}

#[test]
fn a_panicking_body_still_stops_and_joins() {
    prove(&["the panic came first", "the worker came first"], || {
        let (tx, rx) = mpsc::channel();
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            Coordinator::run_in(Sim, |c| -> Result<(), _> {
                c.spawn("worker", move |c| {
                    reach_either(c.should_stop(), "the panic came first", "the worker came first");
                    c.wait_for_stop();
                    Ok(tx.send("stopped")?)
                });
                panic!("the disk is on fire")
            })
        }));
        assert!(panicked.is_err());
        assert_eq!(rx.try_recv(), Ok("stopped"));
    });
}

#[test]
fn the_grace_period_names_stragglers() {
    prove(&["only the stuck one", "a slow one too"], || {
        let (release, foreign_io) = mpsc::channel::<()>();
        let error = Coordinator::run_in(Sim, |c| {
            c.set_grace_period(TIMEOUT);
            c.spawn("prompt", |c| {
                c.wait_for_stop();
                Ok(())
            });
            c.spawn("stuck", move |_| Ok(foreign_io.recv().ok()));
            Ok(())
        })
        .unwrap_err();
        drop(release);
        assert_eq!(error.kind(), ErrorKind::StillRunning);
        assert!(error.to_string().ends_with("\"stuck\""), "{error}");
        reach_either(error.to_string().contains("prompt"), "a slow one too", "only the stuck one");
    });
}

#[test]
fn a_late_worker_is_a_straggler_or_its_error_is_returned() {
    prove(&["straggler", "joined"], || {
        let error = Coordinator::run_in(Sim, |c| {
            c.set_grace_period(TIMEOUT);
            c.spawn("late", |_| fire::<()>());
            Ok(())
        })
        .unwrap_err();
        let failed = error.kind() == ErrorKind::Failed;
        reach_either(
            error.errors().iter().any(|error| error.kind() == ErrorKind::StillRunning),
            "straggler",
            "joined",
        );
        assert!(failed || error.to_string().contains("late"), "{error}");
    });
}

#[test]
fn a_timed_wait_for_stop_tells_the_truth() {
    prove(&["stopped", "timed out"], || {
        run(|c| {
            let watcher = c.spawn("watcher", |c| {
                let has_stopped = c.wait_for_stop_timeout(TIMEOUT);
                assert!(!has_stopped || c.should_stop());
                reach_either(has_stopped, "stopped", "timed out");
                Ok(())
            });
            let patient = c.spawn("patient", |c| {
                c.wait_for_stop();
                Ok(())
            });
            c.request_stop();
            watcher.join()?;
            Ok(patient.join()?)
        })
    });
}

#[test]
fn dropping_an_owner_stops_joins_and_raises_unseen_errors() {
    prove(&["seen", "unseen"], || {
        let pipeline = OwnedCoordinator::new_in(Sim);
        let (to_parser, from_reader) = pipeline.queue(QueueConfig::fifo("lines", 1)).unwrap();
        let (to_main, rx) = pipeline.queue::<u8>(QueueConfig::fifo("rows", 1)).unwrap();
        pipeline.feed("reader", to_parser, [fire()]);
        pipeline.feed("parser", to_main, from_reader);
        let is_seen = sim::choose(2) == 1 && rx.dequeue().is_err();
        reach_either(is_seen, "seen", "unseen");

        let dropped = catch_unwind(AssertUnwindSafe(|| drop(pipeline)));

        let message = dropped.err().map(|payload| *payload.downcast::<String>().unwrap());
        assert_eq!(message.is_none(), is_seen);
        assert!(message.is_none_or(|message| message.contains("the disk is on fire")));
    });
}

#[test]
fn a_snapshot_shows_who_waits_on_what() {
    prove(&["blocked in Enqueue", "blocked in Dequeue"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let (tx, _rx) = c.queue(QueueConfig::fifo("full", 1))?;
            let (_tx, rx) = c.queue::<u8>(QueueConfig::shuffle("empty", 4, 1, 0))?;
            c.feed_many("producer", tx, [Ok::<_, BoxError>(vec![1, 2, 3])]);
            c.spawn("consumer", move |_| Ok(rx.dequeue_many(2)?));
            c.spawn("done", |_| Ok(()));
            drop(c.queue::<u8>(QueueConfig::fifo("dropped", 1))?);
            sim::wait_until_blocked();

            let snapshot = c.snapshot();
            for call in snapshot.queues.iter().flat_map(|queue| &queue.blocked) {
                sim::reach(&format!("blocked in {:?}", call.kind));
            }
            assert_eq!(snapshot.queues[0].blocked[0].kind, CallKind::Enqueue);
            let expected = r#"running, with workers ["producer", "consumer"]
queue "full" (1/1, open, 1 sender)
  "producer" waits to enqueue 2
queue "empty" (0/4, open, 1 sender)
  "consumer" waits to dequeue 2"#;
            assert_eq!(snapshot.to_string(), expected);
            c.request_stop();
            Ok(())
        });
        assert_eq!(run.unwrap().discarded, 3);
    });
}
