//! What a queue's users see when a spawned worker lets go of its sender.

use selvedge::sim::{self, sync::mpsc, Sim};
use selvedge::{BoxError, Coordinator, ErrorKind, OwnedCoordinator, Pending};

use crate::support::*;

#[test]
fn a_consumer_gets_a_spawned_producers_failure_and_never_abandoned() {
    prove(&["Error", "Panic", "timed out first", "waited"], || {
        let ending = [Ending::Error, Ending::Panic][sim::choose(2)];
        sim::reach(&format!("{ending:?}"));
        let error = Coordinator::run_in(Sim, |c| {
            let (tx, rx) = rows(c, 1);
            c.spawn("producer", move |_| -> Result<(), BoxError> {
                tx.enqueue_many(items(&[1]))?;
                assert!(ending == Ending::Error, "the disk is on fire");
                Err("the disk is on fire".into())
            });
            assert_eq!(settle(rx.dequeue()?), [1]);
            let error = rx.dequeue_timeout(TIMEOUT * 60).unwrap_err();
            let has_timed_out = error.kind() == ErrorKind::TimedOut;
            reach_either(has_timed_out, "timed out first", "waited");
            assert_is_the_fire(&if has_timed_out { rx.dequeue().unwrap_err() } else { error });
            Ok(())
        })
        .unwrap_err();
        assert_eq!(error.errors().len(), 1);
        assert_is_the_fire(error.first());
    });
}

#[test]
fn a_close_after_the_drop_does_not_hide_the_failure() {
    prove(&["closed before the failure was known"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let ((tx, rx), (has_dropped, dropped)) = (rows(c, 1), mpsc::channel());
            let closer = tx.clone();
            c.spawn("producer", move |_| -> Result<(), BoxError> {
                drop(tx);
                has_dropped.send(())?;
                Err("the disk is on fire".into())
            });
            dropped.recv()?;
            closer.close(Pending::Complete);
            reach_either(c.should_stop(), "closed later", "closed before the failure was known");
            assert_is_the_fire(&rx.dequeue().unwrap_err());
            Ok(())
        });
        assert_is_the_fire(run.unwrap_err().first());
    });
}

#[test]
fn the_failure_reaches_a_queue_of_another_coordinator() {
    prove(&["the consumer was first", "the worker was first"], || {
        run(|c| {
            let ((tx, rx), other) = (rows(c, 1), OwnedCoordinator::new_in(Sim));
            other.spawn("producer", move |_| -> Result<(), BoxError> {
                let _tx = tx;
                Err("the disk is on fire".into())
            });
            reach_either(rx.is_closed(), "the worker was first", "the consumer was first");
            assert_is_the_fire(&rx.dequeue().unwrap_err());
            assert_is_the_fire(other.join().unwrap_err().first());
            Ok(())
        })
    });
}

#[test]
fn a_worker_that_drops_its_sender_and_does_not_fail_abandons_the_queue() {
    prove(&["it ended", "it waited for the consumer"], || {
        let waits = sim::choose(2) == 1;
        reach_either(waits, "it waited for the consumer", "it ended");
        run(|c| {
            let ((tx, rx), (release, foreign_io)) = (rows(c, 1), mpsc::channel::<()>());
            c.spawn("producer", move |_| {
                drop(tx);
                Ok(waits.then(|| foreign_io.recv()))
            });
            assert_eq!(rx.dequeue().unwrap_err().kind(), ErrorKind::Abandoned);
            drop(release);
            Ok(())
        })
    });
}

#[test]
fn a_failure_outranks_an_abandonment_that_came_first() {
    prove(&["the symptom was on record first"], || {
        let error = Coordinator::run_in(Sim, |c| {
            let (tx, rx) = rows(c, 1);
            let keeper = rx.clone();
            let consumer = c.spawn("consumer", move |_| Ok(rx.dequeue().map(settle)?));
            let worker = c.spawn("worker", move |c| -> Result<(), BoxError> {
                drop(tx);
                c.wait_for_stop();
                Err("the disk is on fire".into())
            });
            assert_eq!(consumer.join().unwrap_err().kind(), ErrorKind::Abandoned);
            sim::reach("the symptom was on record first");
            assert_is_the_fire(&worker.join().unwrap_err());
            assert_is_the_fire(&keeper.dequeue().unwrap_err());
            Ok(())
        })
        .unwrap_err();
        assert_is_the_fire(error.first());
    });
}
