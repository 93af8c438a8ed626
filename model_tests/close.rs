//! Every way to end a queue, against blocked producers and consumers. Nothing
//! here is timed, since a timeout would hide a lost wake-up.

use selvedge::sim::{self, Sim};
use selvedge::{Coordinator, ErrorKind, Pending, QueueConfig};

use crate::support::*;

#[test]
fn cancel_returns_what_it_did_not_deliver() {
    prove(&["refused whole", "cancelled midway"], || {
        run(|c| {
            // One slot, two items: the enqueue cannot complete.
            let (tx, rx) = rows(c, 1);
            let closer = tx.clone();
            let producer =
                c.spawn("producer", move |_| Ok(refusal(tx.enqueue_many(items(&[1, 2])))));

            closer.close(Pending::Cancel);

            let (kind, unsent) = producer.join()?;
            assert_eq!(kind, Some(ErrorKind::Closed));
            reach_either(unsent.len() == 2, "refused whole", "cancelled midway");
            let (received, error) = receive_all(&rx);
            assert!(error.is_none());
            assert_eq!([received, unsent].concat(), [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn cancel_reaches_every_waiting_enqueue() {
    prove(&["both waited"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            tx.enqueue_many(items(&[1]))?;
            let producers = [2, 3].map(|value| {
                let tx = tx.clone();
                c.spawn("producer", move |_| Ok(refusal(tx.enqueue_many(items(&[value]))).1))
            });
            if c.snapshot().queues[0].blocked.len() == 2 {
                sim::reach("both waited");
            }

            tx.close(Pending::Cancel);

            assert_eq!(producers.map(|producer| producer.join().unwrap()), [[2], [3]]);
            assert_eq!(settle(rx.drain()), [1]);
            Ok(())
        })
    });
}

#[test]
fn plain_close_lets_waiting_enqueues_complete() {
    prove(&["0 got in", "1 got in", "2 got in"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let producers = [[1, 2], [3, 4]].map(|values| {
                let tx = tx.clone();
                c.spawn("producer", move |_| Ok(refusal(tx.enqueue_many(items(&values))).1))
            });

            tx.close(Pending::Complete);
            assert!(tx.is_closed() && rx.is_closed());

            let (received, error) = receive_all(&rx);
            assert!(error.is_none());
            sim::reach(&format!("{} got in", received.len() / 2));
            assert!(
                received.chunks(2).all(|pair| pair == [1, 2] || pair == [3, 4]),
                "{received:?}"
            );
            let [first, second] = producers.map(|producer| producer.join().unwrap());
            assert_eq!(sorted([received, first, second].concat()), [1, 2, 3, 4]);
            Ok(())
        })
    });
}

#[test]
fn either_close_wakes_every_blocked_consumer() {
    for pending in [Pending::Complete, Pending::Cancel] {
        prove_case(Some(format!("{pending:?}")), &["single won", "batch won"], move || {
            run(|c| {
                let (tx, rx) = rows(c, 1);
                let other = rx.clone();
                let single = c.spawn("single", move |_| Ok(settle(other.dequeue()?)));
                let batch = c.spawn("batch", move |_| Ok(rx.dequeue_up_to(2)?.map(settle)));

                tx.enqueue_many(items(&[1]))?;
                tx.close(pending);

                let (single, batch) = (single.join()?, batch.join()?);
                reach_either(batch.is_none(), "single won", "batch won");
                assert_ne!(batch, Some(vec![]));
                assert_eq!([single, batch.unwrap_or_default()].concat(), [1]);
                Ok(())
            })
        });
    }
}

#[test]
fn close_races_a_producer_and_a_consumer() {
    for pending in [Pending::Complete, Pending::Cancel] {
        prove_case(Some(format!("{pending:?}")), &["all sent", "some refused"], move || {
            run(|c| {
                let (tx, rx) = rows(c, 1);
                let closer = tx.clone();
                let producer = c.spawn("producer", move |_| {
                    let unsent = [items(&[1]), items(&[2, 3])]
                        .map(|items| refusal(tx.enqueue_many(items)).1);
                    tx.finish();
                    Ok(unsent.concat())
                });
                let consumer = c.spawn("consumer", move |_| Ok(receive_all(&rx)));

                closer.close(pending);
                closer.close(pending);

                let (unsent, (received, error)) = (producer.join()?, consumer.join()?);
                assert!(error.is_none());
                reach_either(unsent.is_empty(), "all sent", "some refused");
                assert_eq!([received, unsent].concat(), [1, 2, 3]);
                Ok(())
            })
        });
    }
}

#[test]
fn the_queue_ends_when_the_last_sender_finishes() {
    prove(&["1 first", "2 first"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            for (tx, value) in [(tx.clone(), 1), (tx, 2)] {
                c.spawn("producer", move |_| {
                    tx.enqueue(sim::Tracked::new(value))?;
                    tx.finish();
                    Ok(())
                });
            }
            let (received, error) = receive_all(&rx);
            assert!(error.is_none());
            sim::reach(&format!("{} first", received[0]));
            assert_eq!(sorted(received), [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn a_dropped_sender_is_never_a_clean_end() {
    prove(&["the drop came first", "the finish came first"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            let other = tx.clone();
            c.spawn("quitter", move |_| Ok(tx.enqueue_many(items(&[1]))?));
            other.finish();
            reach_either(rx.is_closed(), "the drop came first", "the finish came first");

            assert_eq!(rx.dequeue_up_to(2).unwrap_err().kind(), ErrorKind::Abandoned);
            assert_eq!(settle(rx.drain()), [1]);
            Ok(())
        })
    });
}

#[test]
fn dropping_the_last_receiver_frees_a_blocked_producer() {
    prove(&["refused whole", "cancelled midway"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let (tx, rx) = c.queue(QueueConfig::fifo("rows", 1))?;
            let producer =
                c.spawn("producer", move |_| Ok(tx.enqueue_many(vec![1, 2]).unwrap_err()));
            drop(rx.clone());
            drop(rx);
            let refused = producer.join()?;
            assert_eq!(refused.kind(), ErrorKind::Stopped);
            Ok(refused.into_unsent().len() as u64)
        })
        .unwrap();
        reach_either(run.value == 2, "refused whole", "cancelled midway");
        assert_eq!(run.value + run.discarded, 2);
    });
}

#[test]
fn drain_makes_room_for_a_blocked_producer() {
    prove(&["it was blocked"], || {
        run(|c| {
            let (tx, rx) = rows(c, 1);
            tx.enqueue_many(items(&[1]))?;
            let sender = tx.clone();
            let producer = c.spawn("producer", move |_| {
                sender.enqueue(sim::Tracked::new(2))?;
                sender.finish();
                Ok(())
            });
            if !c.snapshot().queues[0].blocked.is_empty() {
                sim::reach("it was blocked");
            }
            assert_eq!(settle(rx.drain()), [1]);
            producer.join()?;
            assert_eq!((tx.size(), rx.size()), (1, 1));
            assert_eq!(settle(rx.drain()), [2]);
            Ok(())
        })
    });
}

#[test]
fn a_later_call_never_overtakes_a_waiting_one() {
    prove(&["the later call waited", "it came afterwards"], || {
        run(|c| {
            let (tx, rx) = rows(c, 2);
            let early = rx.clone();
            let batch = c.spawn("batch", move |_| Ok(early.dequeue_many(2)?.map(settle)));
            sim::wait_until_blocked();
            tx.enqueue(sim::Tracked::new(1))?;
            let late = rx.clone();
            let single = c.spawn("single", move |_| Ok(settle(late.dequeue()?)));
            let is_waiting = c.snapshot().queues[0].blocked.len() == 2;
            reach_either(is_waiting, "the later call waited", "it came afterwards");
            tx.enqueue(sim::Tracked::new(2))?;
            assert_eq!(batch.join()?, Some(vec![1, 2]));
            tx.enqueue(sim::Tracked::new(3))?;
            assert_eq!(single.join()?, [3]);
            Ok(())
        })
    });
}

#[test]
fn a_later_batch_never_overtakes_a_waiting_one() {
    prove(&["the later batch waited", "it came afterwards"], || {
        run(|c| {
            let (tx, rx) = rows(c, 2);
            let take = |name, count| {
                let rx = rx.clone();
                c.spawn(name, move |_| Ok(rx.dequeue_many(count)?.map(settle)))
            };
            let early = take("early", 2);
            sim::wait_until_blocked();
            tx.enqueue_many(vec![sim::Tracked::new(1)])?;
            let late = take("late", 1);
            let is_waiting = c.snapshot().queues[0].blocked.len() == 2;
            reach_either(is_waiting, "the later batch waited", "it came afterwards");
            tx.enqueue_many(vec![sim::Tracked::new(2)])?;
            assert_eq!(early.join()?, Some(vec![1, 2]));
            tx.enqueue_many(vec![sim::Tracked::new(3)])?;
            assert_eq!(late.join()?, Some(vec![3]));
            Ok(())
        })
    });
}

#[test]
fn an_item_may_use_its_own_queue_when_dropped() {
    struct Curious(selvedge::Sender<Curious, Sim>);

    impl Drop for Curious {
        fn drop(&mut self) {
            assert!(self.0.is_closed());
            sim::reach("dropped");
        }
    }

    prove(&["dropped"], || {
        let run = Coordinator::run_in(Sim, |c| {
            let (tx, rx) = c.queue(QueueConfig::fifo("rows", 1))?;
            assert!(tx.enqueue(Curious(tx.clone())).is_ok());
            drop(rx);
            Ok(())
        });
        assert_eq!(run.unwrap().discarded, 1);
    });
}
