//! The shuffle queue keeps its minimum while open, and gives it up when it ends.

use selvedge::sim::{self, Sim};
use selvedge::{ErrorKind, Pending, QueueConfig, Receiver, Sender};

use crate::support::*;

fn shuffled(c: &Pipeline) -> (Sender<Item, Sim>, Receiver<Item, Sim>) {
    c.queue(QueueConfig::shuffle("pool", 2, 1, 7)).unwrap()
}

#[test]
fn an_open_queue_keeps_its_minimum() {
    prove(&["served", "timed out"], || {
        run(|c| {
            let (tx, rx) = shuffled(c);
            let _open = tx.clone();
            let producer = c.spawn("producer", move |_| {
                tx.enqueue_many(items(&[1]))?;
                tx.enqueue_many(items(&[2]))?;
                tx.finish();
                Ok(())
            });
            let attempts =
                [(); 2].map(|()| rx.dequeue_timeout(TIMEOUT).map(settle).unwrap_or_default());
            let received = attempts.concat();
            assert!(received.len() <= 1, "the minimum was not kept");
            reach_either(attempts[0].is_empty(), "timed out", "served");
            producer.join()?;
            assert_eq!(sorted([received, settle(rx.drain())].concat()), [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn a_batch_plus_the_minimum_may_exceed_the_capacity() {
    prove(&["the consumer came first", "the producer came first"], || {
        run(|c| {
            let (tx, rx) = shuffled(c);
            let keeper = rx.clone();
            let consumer = c.spawn("consumer", move |_| {
                reach_either(rx.size() == 0, "the consumer came first", "the producer came first");
                Ok(rx.dequeue_many(2)?.map(settle))
            });
            tx.enqueue_many(items(&[1, 2, 3]))?;
            assert_eq!(
                sorted([consumer.join()?.unwrap(), settle(keeper.drain())].concat()),
                [1, 2, 3]
            );
            Ok(())
        })
    });
}

#[test]
fn every_end_lifts_the_minimum() {
    prove(&["end 0", "end 1", "end 2", "end 3", "end 4"], || {
        run(|c| {
            let (tx, rx) = shuffled(c);
            let consumer = c.spawn("consumer", move |_| Ok(receive_all(&rx)));
            tx.enqueue_many(items(&[1, 2, 3]))?;
            let end = sim::choose(5);
            match end {
                0 => tx.finish(),
                1 => tx.close(Pending::Complete),
                2 => tx.close(Pending::Cancel),
                3 => c.request_stop(),
                _ => drop(tx),
            }
            let (received, error) = consumer.join()?;
            let expected = [None, None, None, Some(ErrorKind::Stopped), Some(ErrorKind::Abandoned)];
            assert_eq!(
                (sorted(received), error.map(|error| error.kind())),
                (vec![1, 2, 3], expected[end])
            );
            sim::reach(&format!("end {end}"));
            Ok(())
        })
    });
}
