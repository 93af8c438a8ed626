//! Timeouts racing completion, close and stop.

use std::time::Duration;

use selvedge::sim::{self, time::Instant};
use selvedge::{ErrorKind, Pending};

use crate::support::*;

#[test]
fn a_timed_out_dequeue_has_taken_nothing() {
    prove(&["timed out", "completed", "completed after its deadline"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let producer = c.spawn("producer", move |_| {
                tx.enqueue_many(items(&[1]))?;
                tx.enqueue_many(items(&[2]))?;
                tx.finish();
                Ok(())
            });
            let start = Instant::now();
            let first = rx.dequeue_many_timeout(2, TIMEOUT).map(|batch| settle(batch.unwrap()));
            match (&first, start.elapsed() >= TIMEOUT) {
                (Ok(_), is_late) => {
                    reach_either(is_late, "completed after its deadline", "completed")
                }
                (Err(error), is_late) => {
                    assert!(is_late && error.kind() == ErrorKind::TimedOut);
                    sim::reach("timed out");
                }
            }
            let (rest, error) = receive_all(&rx);
            assert!(error.is_none(), "a timeout must leave the queue open");
            assert_eq!([first.unwrap_or_default(), rest].concat(), [1, 2]);
            Ok(producer.join()?)
        })
    });
}

#[test]
fn a_timed_out_enqueue_hands_back_its_tail() {
    prove(&["0 unsent", "1 unsent", "2 unsent"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let consumer = c.spawn("consumer", move |_| Ok(receive_all(&rx)));

            let (kind, unsent) = refusal(tx.enqueue_many_timeout(items(&[1, 2, 3]), TIMEOUT));
            assert_eq!(kind, (!unsent.is_empty()).then_some(ErrorKind::TimedOut));
            assert!(!tx.is_closed());
            sim::reach(&format!("{} unsent", unsent.len()));
            tx.finish();

            assert_eq!([consumer.join()?.0, unsent].concat(), [1, 2, 3]);
            Ok(())
        })
    });
}

#[test]
fn single_item_timeouts_race_each_other() {
    prove(&["both timed out", "neither timed out"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let closer = tx.clone();
            let producer = c.spawn("producer", move |_| {
                let unsent = items(&[1, 2])
                    .into_iter()
                    .filter_map(|item| tx.enqueue_timeout(item, TIMEOUT).err());
                let unsent = settle(unsent.map(|refused| refused.into_unsent()));
                tx.finish();
                Ok(unsent)
            });
            let first = rx.dequeue_timeout(TIMEOUT).map(settle);
            let unsent = producer.join()?;
            match (first.is_err(), unsent.is_empty()) {
                (true, false) => sim::reach("both timed out"),
                (false, true) => sim::reach("neither timed out"),
                _ => {}
            }
            closer.finish();
            assert_eq!([first.unwrap_or_default(), receive_all(&rx).0, unsent].concat(), [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn a_timed_out_head_passes_its_turn_on() {
    prove(&["the head timed out first", "the other was served first"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            tx.enqueue_many(items(&[1]))?;
            let greedy = rx.clone();
            let first = First::default();
            let theirs = first.clone();
            let head = c.spawn("head", move |_| {
                let result = greedy.dequeue_many_timeout(2, TIMEOUT);
                theirs.reach("the head timed out first");
                Ok(result.unwrap_err().kind())
            });

            assert_eq!(settle(rx.dequeue()?), [1]);
            first.reach("the other was served first");

            assert_eq!(head.join()?, ErrorKind::TimedOut);
            Ok(())
        })
    });
}

#[test]
fn the_last_waiting_enqueue_ends_a_closed_queue_by_timing_out() {
    prove(&["timed out", "refused"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let closer = tx.clone();
            let producer = c.spawn("producer", move |_| {
                Ok((refusal(tx.enqueue_many_timeout(items(&[1, 2]), TIMEOUT)), tx))
            });
            closer.close(Pending::Complete);

            let ((kind, unsent), _tx) = producer.join()?;
            reach_either(kind == Some(ErrorKind::TimedOut), "timed out", "refused");
            let received = rx.dequeue_up_to(2)?.map(settle).unwrap_or_default();
            assert_eq!([received, unsent].concat(), [1, 2]);
            Ok(())
        })
    });
}

/// The ways for another thread to end a queue.
const ENDS: [(&str, ErrorKind); 3] =
    [("close", ErrorKind::Closed), ("cancel", ErrorKind::Closed), ("stop", ErrorKind::Stopped)];

#[test]
fn timed_calls_race_close_and_stop() {
    for (end, refused_as) in ENDS {
        let points = [
            "enqueue timed out",
            "enqueue refused",
            "enqueue done",
            "dequeue timed out",
            "dequeue answered",
        ];
        prove_case(Some(end.to_owned()), &points, move || {
            run(|c| {
                let (tx, rx) = rows(c, 1);
                let (closer, keeper) = (tx.clone(), rx.clone());
                let producer = c.spawn("producer", move |_| {
                    Ok((refusal(tx.enqueue_many_timeout(items(&[1, 2, 3]), TIMEOUT)), tx))
                });
                let consumer =
                    c.spawn("consumer", move |_| Ok((rx.dequeue_up_to_timeout(2, TIMEOUT), rx)));

                match end {
                    "close" => closer.close(Pending::Complete),
                    "cancel" => closer.close(Pending::Cancel),
                    _ => c.request_stop(),
                }

                let (((kind, unsent), _tx), (batch, _rx)) = (producer.join()?, consumer.join()?);
                match kind {
                    Some(ErrorKind::TimedOut) => sim::reach("enqueue timed out"),
                    Some(kind) => {
                        assert_eq!(kind, refused_as);
                        sim::reach("enqueue refused");
                    }
                    None => sim::reach("enqueue done"),
                }
                let kind = batch.as_ref().err().map(|error| error.kind());
                reach_either(
                    kind == Some(ErrorKind::TimedOut),
                    "dequeue timed out",
                    "dequeue answered",
                );
                assert!(kind.is_none_or(
                    |kind| kind == ErrorKind::TimedOut || (kind, end) == (refused_as, "stop")
                ));
                let batch = batch.ok().flatten().map(settle);
                assert!(
                    end != "stop" || batch.as_ref().is_none_or(|batch| batch.len() == 2),
                    "a stop gave a short batch"
                );
                assert_eq!(
                    [batch.unwrap_or_default(), settle(keeper.drain()), unsent].concat(),
                    [1, 2, 3]
                );
                Ok(())
            })
        });
    }
}

#[test]
fn a_timeout_withdraws_only_its_own_call() {
    prove(&["timed out", "completed"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let other = rx.clone();
            let patient = c.spawn("patient", move |_| Ok(settle(other.dequeue()?)));
            let keeper = rx.clone();
            let hasty = c.spawn("hasty", move |_| Ok(rx.dequeue_timeout(TIMEOUT).map(settle).ok()));
            tx.enqueue_many(items(&[1, 2]))?;

            let (patient, hasty) = (patient.join()?, hasty.join()?);
            reach_either(hasty.is_none(), "timed out", "completed");
            assert_eq!(
                sorted([patient, hasty.unwrap_or_default(), settle(keeper.drain())].concat()),
                [1, 2]
            );
            Ok(())
        })
    });
}

#[test]
fn a_zero_timeout_never_waits() {
    prove(&["a dequeue gave up", "an enqueue gave up"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let start = Instant::now();
            assert_eq!(rx.dequeue_timeout(Duration::ZERO).unwrap_err().kind(), ErrorKind::TimedOut);
            sim::reach("a dequeue gave up");
            assert_eq!(
                refusal(tx.enqueue_many_timeout(items(&[1, 2]), Duration::ZERO)),
                (Some(ErrorKind::TimedOut), vec![2])
            );
            sim::reach("an enqueue gave up");
            assert_eq!(rx.dequeue_many_timeout(1, Duration::ZERO)?.map(settle), Some(vec![1]));
            assert!(!c.wait_for_stop_timeout(Duration::ZERO));
            assert_eq!(start.elapsed(), Duration::ZERO);
            Ok(())
        })
    });
}

#[test]
fn polling_with_a_zero_timeout_ends() {
    let zero = std::time::Duration::ZERO;
    prove(&["polled for room", "polled for an item", "polled for the stop"], move || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            match sim::choose(3) {
                0 => {
                    c.spawn("consumer", move |_| Ok(receive_all(&rx)));
                    let mut unsent = items(&[1, 2, 3]);
                    while let Err(refused) = tx.enqueue_many_timeout(unsent, zero) {
                        sim::reach("polled for room");
                        unsent = refused.into_unsent();
                    }
                    tx.finish();
                }
                1 => {
                    c.feed(
                        "producer",
                        tx,
                        items(&[1]).into_iter().map(Ok::<_, selvedge::BoxError>),
                    );
                    while rx.dequeue_timeout(zero).map(settle).is_err() {
                        sim::reach("polled for an item");
                    }
                }
                _ => {
                    c.spawn("stopper", |c| {
                        c.request_stop();
                        Ok(())
                    });
                    while !c.wait_for_stop_timeout(zero) {
                        sim::reach("polled for the stop");
                    }
                }
            }
            Ok(())
        })
    });
}
