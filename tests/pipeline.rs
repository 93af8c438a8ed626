//! The pipeline on real threads: its refusals, its messages, and the scenarios
//! of public TensorFlow reports.

use std::error::Error as _;
use std::time::Duration;

use selvedge::input::{range, slice, Epochs, Files};
use selvedge::record::{self, ReadOptions};
use selvedge::{
    BoxError, Coordinator, Error, ErrorKind, LastBatch, OwnedCoordinator, Pending, QueueConfig,
};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/records");

fn fifo(capacity: usize) -> QueueConfig {
    QueueConfig::fifo("rows", capacity)
}

fn numbers(count: u64) -> impl Iterator<Item = Result<u64, std::convert::Infallible>> {
    range(0..count, Epochs::once()).unwrap()
}

fn wait_until_a_call_blocks(c: &Coordinator) {
    while !c.should_stop() && c.snapshot().queues.iter().all(|queue| queue.blocked.is_empty()) {
        std::thread::yield_now();
    }
}

#[test]
fn nonsense_is_refused_up_front() {
    let c = OwnedCoordinator::new();
    let refusals = [
        (c.queue::<u8>(fifo(0)).err(), "queue \"rows\" has capacity 0"),
        (
            c.queue::<u8>(QueueConfig::shuffle("rows", 4, 4, 0)).err(),
            "must exceed min_after_dequeue (4)",
        ),
        (
            c.batch_join(fifo(1), 0, LastBatch::Allow, [numbers(1)]).err(),
            "\"rows\" has batch size 0",
        ),
        (c.batch_join(fifo(1), 1, LastBatch::Allow, None.map(numbers)).err(), "no sources"),
        (Files::start(&c, [""; 0], Epochs::once()).err(), "no files"),
        (Files::of_names(&c, ["a"], Epochs::count(0)).err(), "epochs is 0"),
        (range(3..3, Epochs::forever()).err(), "no numbers"),
        (range(0..u64::MAX, Epochs::once().shuffled(0)).err(), "too many to shuffle"),
        (slice(Vec::<u8>::new(), Epochs::forever()).err(), "no items"),
    ];
    for (error, expected) in refusals {
        let error = error.expect(expected);
        assert!(
            error.kind() == ErrorKind::InvalidConfig && error.to_string().contains(expected),
            "{error}"
        );
    }
    assert!(c.snapshot().running.is_empty());
}

#[test]
fn each_epoch_is_its_own_permutation() {
    let epochs =
        |seed| Vec::from_iter(range(0..20, Epochs::count(2).shuffled(seed)).unwrap().flatten());
    let order = epochs(1);
    assert!(order == epochs(1) && order != epochs(2) && order[..20] != order[20..]);
    for epoch in order.chunks(20) {
        assert_eq!(std::collections::BTreeSet::from_iter(epoch).len(), 20);
    }
}

#[test]
fn a_shuffle_queue_mixes_by_its_seed() {
    let order = |seed| {
        let c = OwnedCoordinator::new();
        let (tx, rx) = c.queue(QueueConfig::shuffle("rows", 50, 10, seed)).unwrap();
        tx.enqueue_many((0..50).collect()).unwrap();
        let first = rx.dequeue_many(20).unwrap().unwrap();
        tx.finish();
        [first, rx.into_iter().flatten().collect()].concat()
    };
    let mut mixed = order(1);
    assert!(
        mixed == order(1)
            && mixed != order(2)
            && !mixed[..20].is_sorted()
            && !mixed[20..].is_sorted()
    );
    mixed.sort_unstable();
    assert_eq!(mixed, Vec::from_iter(0..50));
}

#[test]
fn values_print_what_identifies_them() {
    let c = OwnedCoordinator::new();
    let (tx, rx) = c.queue(fifo(1)).unwrap();
    let batches = c.batch_join(fifo(1), 3, LastBatch::Skip, [numbers(1)]).unwrap();
    let refused = tx.enqueue_many_timeout(vec![1, 2], Duration::ZERO).unwrap_err();
    let timed_out = "timed out waiting for room in queue \"rows\" (1/1)";
    assert_eq!(
        (refused.to_string(), refused.source().unwrap().to_string()),
        (timed_out.into(), timed_out.into())
    );
    let worker = c.spawn("worker", |_| Err::<(), _>("first".into()));
    let debug = format!(
        "{tx:?} {rx:?} {:?} {batches:?} {refused:?} {worker:?} {c:?} {:?}",
        rx.clone().into_iter(),
        *c
    );
    let parts = [
        "Sender(\"rows\") Receiver(\"rows\") IntoIter(",
        "size: 3",
        "TimedOut: timed out",
        "Worker(\"worker\") OwnedCoordinator",
        " Coordinator",
    ];
    assert!(parts.iter().all(|part| debug.contains(part)), "{debug}");

    worker.join().unwrap_err();
    c.spawn("twin", |_| Err::<(), _>("first".into())).join().unwrap_err();
    c.spawn("later", |_| Err::<(), _>("second".into()));
    assert!(c.snapshot().to_string().starts_with("stopping"));
    let error = c.join().unwrap_err();
    assert_eq!(
        format!("{error:?}"),
        "Failed: \"worker\" failed: first\nalso: \"later\" failed: second"
    );
    assert_eq!(
        (error.errors().len(), error.source().unwrap().to_string()),
        (3, error.first().to_string())
    );
}

#[test]
fn a_long_lived_coordinator_forgets_only_what_is_dead() {
    let c = OwnedCoordinator::new();
    let (_tx, rx) = c.queue::<u8>(fifo(1)).unwrap();
    let (receiver_only, sender_only) =
        (c.queue::<u8>(fifo(1)).unwrap().1, c.queue::<u8>(fifo(1)).unwrap().0);
    c.spawn("old", move |_| Err::<(), _>(rx.dequeue().unwrap_err().to_string().into()));
    for _ in 0..200 {
        drop(c.queue::<u8>(fifo(1)).unwrap());
        c.spawn("brief", |_| Ok(())).join().unwrap();
    }
    assert_eq!(c.snapshot().queues.len(), 3);
    drop((receiver_only, sender_only));
    assert_eq!(c.join().unwrap_err().to_string(), "\"old\" failed: the pipeline was stopped");
}

#[test]
fn a_worker_spawned_after_the_join_never_runs() {
    let owner = OwnedCoordinator::new();
    let handle = Coordinator::clone(&owner);
    owner.join().unwrap();
    let error = handle.spawn("late", |_| -> Result<(), _> { unreachable!() }).join().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Stopped);
}

#[test]
fn returning_one_of_several_errors_drops_the_owner_without_a_panic() {
    let load = || {
        let c = OwnedCoordinator::new();
        let sources = ["x", "y"].map(|text| [text.parse::<u8>()]);
        c.batch_join(fifo(1), 1, LastBatch::Allow, sources)?.next_batch()
    };
    assert_eq!(load().unwrap_err().kind(), ErrorKind::Failed);
}

#[test]
fn a_stopped_body_reports_the_stop() {
    let run = Coordinator::run(|c| {
        let (_tx, rx) = c.queue::<u8>(fifo(1))?;
        c.request_stop();
        Ok(rx.dequeue()?)
    });
    assert_eq!(run.unwrap_err().kind(), ErrorKind::Stopped);
}

#[test]
fn an_endless_source_of_empty_groups_still_stops() {
    let run = Coordinator::run(|c| {
        let (tx, _rx) = c.queue(fifo(1))?;
        c.feed_many("nothing", tx, std::iter::repeat_with(|| Ok::<_, BoxError>(Vec::<u8>::new())));
        c.request_stop();
        Ok(())
    });
    assert_eq!(run.unwrap().discarded, 0);
}

#[test]
fn a_parse_error_follows_the_good_records_and_says_where() {
    let mut ids = Vec::new();
    let error = Coordinator::run(|c| {
        let files =
            Files::start(c, [format!("{DATA}/ids-00001-of-00003.tfrecord")], Epochs::once())?;
        let reader = files.parse(|record| {
            match selvedge::example::Example::parse(record)?.one::<i64>("id")? {
                79 => Err("an unlucky id".into()),
                id => Ok(id),
            }
        });
        for batch in c.batch_join_many(fifo(8), 1, LastBatch::Allow, [reader])? {
            ids.extend(batch?);
        }
        Ok(())
    })
    .unwrap_err();
    assert_eq!(ids, [77, 78], "{error}");
    assert!(
        error.to_string().ends_with("00003.tfrecord: record 2 at offset 62: an unlucky id"),
        "{error}"
    );
}

/// tensorflow/tensorflow#2130: a stop closes only the queues that have a runner.
#[test]
fn stop_reaches_a_hand_fed_queue() {
    let c = OwnedCoordinator::new();
    let (by_hand, upstream) = c.queue(fifo(4)).unwrap();
    by_hand.enqueue(1).unwrap();
    let batches = c.batch_join(fifo(4), 1, LastBatch::Allow, [upstream]).unwrap();
    assert_eq!(batches.next_batch().unwrap(), Some(vec![1]));
    wait_until_a_call_blocks(&c);
    assert_eq!(c.join().unwrap().discarded, 0);
}

/// TensorBox#25: feeders blocked at teardown die with tracebacks.
#[test]
fn a_feeder_blocked_at_teardown_exits_normally() {
    let c = OwnedCoordinator::new();
    let (tx, rx) = c.queue(fifo(1)).unwrap();
    c.spawn("feeder", move |_| Ok((0..).try_for_each(|item| tx.enqueue(item))?));
    wait_until_a_call_blocks(&c);
    c.join().unwrap();
    assert_eq!(rx.drain(), [0]);
}

/// tensorflow/tensorflow#6018: a plain close blocks behind producers.
#[test]
fn close_never_blocks() {
    for (pending, delivered) in [(Pending::Complete, vec![1, 2]), (Pending::Cancel, vec![1])] {
        let c = OwnedCoordinator::new();
        let (tx, rx) = c.queue(fifo(1)).unwrap();
        let closer = tx.clone();
        let producer = c.spawn("producer", move |_| Ok(tx.enqueue_many(vec![1, 2]).is_ok()));
        wait_until_a_call_blocks(&c);
        closer.close(pending);
        assert_eq!(rx.into_iter().collect::<Result<Vec<_>, _>>().unwrap(), delivered);
        assert_eq!(producer.join().unwrap(), pending == Pending::Complete);
    }
}

/// tensorflow/tensorflow#5115: a timeout breaks later calls, or destroys items.
#[test]
fn a_timeout_changes_nothing() {
    let c = OwnedCoordinator::new();
    let (tx, rx) = c.queue(fifo(4)).unwrap();
    let brief = Duration::from_millis(1);
    assert_eq!(
        rx.dequeue_timeout(brief).unwrap_err().to_string(),
        "timed out waiting for items from queue \"rows\" (0/4)"
    );
    tx.enqueue_many(vec![1, 2]).unwrap();
    assert_eq!(rx.dequeue_many_timeout(3, brief).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!((tx.size(), rx.size()), (2, 2));
    assert_eq!(rx.dequeue_many_timeout(2, Duration::MAX).unwrap(), Some(vec![1, 2]));
}

/// facenet#1018: a bad input looks like too few elements.
#[test]
fn the_consumer_gets_the_first_real_error() {
    let c = OwnedCoordinator::new();
    let batches = c
        .batch_join(fifo(4), 2, LastBatch::Allow, [["1", "x", "3"].map(str::parse::<u8>)])
        .unwrap();
    assert!(batches.next_batch().unwrap_err().find::<std::num::ParseIntError>().is_some());
    assert_eq!(batches.drain(), [1]);
}

/// facenet#75: a runner with no coordinator dies without closing its queue.
#[test]
fn a_producer_that_dies_on_any_thread_ends_the_queue() {
    let c = OwnedCoordinator::new();
    let (tx, rx) = c.queue::<u8>(fifo(1)).unwrap();
    let producer = std::thread::spawn(move || {
        let _tx = tx;
        std::panic::resume_unwind(Box::new(()))
    });
    assert_eq!(rx.dequeue().unwrap_err().kind(), ErrorKind::Abandoned);
    assert!(producer.join().is_err());
}

/// tensorflow/tensorflow#6679: failing before the first item looks like no input.
#[test]
fn failing_with_no_items_is_not_an_empty_input() {
    let c = OwnedCoordinator::new();
    let files = Files::of_names(&c, ["missing.tfrecord"], Epochs::once()).unwrap();
    let error = c
        .batch_join(fifo(1), 1, LastBatch::Allow, [files.records()])
        .unwrap()
        .next_batch()
        .unwrap_err();
    assert_eq!(error.find::<record::Error>().unwrap().path().to_str(), Some("missing.tfrecord"));
}

/// tensorflow/tensorflow#1401: a queue with no producer hangs in silence.
#[test]
fn a_queue_with_no_producer_says_so() {
    let c = OwnedCoordinator::new();
    let (_, rx) = c.queue::<u8>(fifo(1)).unwrap();
    assert!(rx.dequeue().unwrap_err().to_string().starts_with("queue \"rows\" was abandoned"));
}

/// tensorflow/tensorflow#5863: the last few examples never arrive.
#[test]
fn the_last_examples_arrive() {
    let c = OwnedCoordinator::new();
    let sizes = |last| {
        Vec::from_iter(
            c.batch_join(fifo(2), 3, last, [numbers(10)])
                .unwrap()
                .map(|batch| batch.map(|batch| batch.len()).map_err(|error| error.to_string())),
        )
    };
    assert_eq!(sizes(LastBatch::Allow), [Ok(3), Ok(3), Ok(3), Ok(1)]);
    let short = "queue \"rows\" ended short of a batch: requested 3, current size 1";
    assert_eq!(sizes(LastBatch::Fail), [Ok(3), Ok(3), Ok(3), Err(short.into())]);
}

/// tensorflow/tensorflow#8182: bucket queues are never closed, so never flush.
#[test]
fn a_close_moves_downstream_one_stage_at_a_time() {
    let run = Coordinator::run(|c| {
        let ((even, evens), (odd, odds)) = (c.queue(fifo(2))?, c.queue(fifo(2))?);
        c.spawn("router", move |_| {
            (0..2).try_for_each(|item| [&even, &odd][item % 2].enqueue(item))?;
            even.finish();
            odd.finish();
            Ok(())
        });
        let buckets = [evens, odds]
            .map(|bucket| std::iter::from_fn(move || bucket.dequeue_up_to(2).transpose()));
        Ok(c.batch_join(fifo(2), 1, LastBatch::Fail, buckets)?
            .collect::<Result<Vec<_>, Error>>()?
            .len())
    });
    assert_eq!(run.map(|run| (run.value, run.discarded)).unwrap(), (2, 0));
}

/// tensorflow/tensorflow#25700: skipping errors retries one file for ever.
#[test]
fn skipping_errors_terminates() {
    for (salvage, expected) in [(false, 6 + 8), (true, 7 + 8)] {
        let c = OwnedCoordinator::new();
        let paths = ["bit-flip-payload", "intact"].map(|name| format!("{DATA}/{name}.tfrecord"));
        let files = Files::start(&c, paths, Epochs::once())
            .unwrap()
            .options(ReadOptions::new().salvage(salvage));
        assert_eq!(files.records().flatten().count(), expected);
        assert_eq!(files.skipped().regions, u64::from(salvage));
    }
}

#[derive(Debug, thiserror::Error)]
enum Wrapper {
    #[error(transparent)]
    Transparent(Error),
    #[error("while reading")]
    Sourced(#[source] Error),
}

const WRAPPERS: [fn(Error) -> BoxError; 7] = [
    |error| anyhow::Error::new(error).into(),
    |error| anyhow::Error::new(error).context("while reading").into(),
    |error| eyre::Report::new(error).into(),
    |error| Wrapper::Transparent(error).into(),
    |error| Wrapper::Sourced(error).into(),
    |error| std::io::Error::other(error).into(),
    |error| anyhow::Error::new(Wrapper::Transparent(error)).into(),
];

#[test]
fn a_stop_or_a_known_failure_is_not_news_however_it_is_wrapped() {
    for (wrap, fails) in WRAPPERS.into_iter().flat_map(|wrap| [(wrap, false), (wrap, true)]) {
        let c = OwnedCoordinator::new();
        let (_tx, rx) = c.queue::<u8>(fifo(1)).unwrap();
        c.spawn("consumer", move |_| rx.dequeue().map_err(wrap));
        if fails {
            c.spawn("producer", |_| Err::<(), _>("the cause".into())).join().unwrap_err();
        }
        let result = c.join().map(drop);
        let errors = result.as_ref().map_or_else(|error| error.errors().len(), |()| 0);
        assert_eq!(errors, usize::from(fails), "{result:?}");
    }
}

#[test]
fn a_wrapped_abandonment_is_still_one_and_a_wrapped_timeout_is_a_failure() {
    for wrap in WRAPPERS {
        let run =
            Coordinator::run(|c| c.queue::<u8>(fifo(1)).map(|(_, rx)| rx)?.dequeue().map_err(wrap));
        assert_eq!(run.unwrap_err().kind(), ErrorKind::Abandoned);
        let run = Coordinator::run(|c| {
            let (_tx, rx) = c.queue::<u8>(fifo(1))?;
            rx.dequeue_timeout(Duration::ZERO).map_err(wrap)
        });
        assert_eq!(run.unwrap_err().kind(), ErrorKind::Failed);
    }
}

#[test]
fn two_errors_that_take_no_memory_are_not_taken_for_one() {
    let c = OwnedCoordinator::new();
    for name in ["a", "b"] {
        c.spawn(name, |_| Err::<(), _>(std::fmt::Error.into()));
    }
    assert_eq!(c.join().unwrap_err().errors().len(), 2);
}

#[test]
fn a_dropped_sender_waits_for_its_workers_result_but_not_for_ever() {
    let c = OwnedCoordinator::new();
    let ((tx, rx), (release, foreign_io)) =
        (c.queue::<u8>(fifo(1)).unwrap(), std::sync::mpsc::channel::<()>());
    c.spawn("runs on", move |_| {
        drop(tx);
        Ok(foreign_io.recv().ok())
    });
    let error = rx.dequeue().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Abandoned, "{error}");
    drop(release);

    let (tx, rx) = c.queue::<u8>(fifo(1)).unwrap();
    c.spawn("fails", move |c| {
        drop(tx);
        wait_until_a_call_blocks(c);
        Err::<(), _>("the cause".into())
    });
    assert_eq!(
        rx.dequeue().map_err(|error| error.to_string()),
        Err("\"fails\" failed: the cause".into())
    );
}

#[test]
fn groups_are_sized_by_the_queue_and_by_what_an_item_costs() {
    fn first_group<T: Send + 'static>(
        capacity: usize,
        parse: fn(&[u8]) -> Result<T, BoxError>,
    ) -> usize {
        let (c, (sizes, first)) = (OwnedCoordinator::new(), std::sync::mpsc::channel());
        let files = Files::start(&c, [format!("{DATA}/ids.tfrecord.gz")], Epochs::once()).unwrap();
        // A later group may be the stop.
        let source = files
            .parse(parse)
            .inspect(move |group| _ = sizes.send(group.as_ref().map_or(0, Vec::len)));
        let _batches = c.batch_join_many(fifo(capacity), 1, LastBatch::Allow, [source]).unwrap();
        first.recv().unwrap()
    }
    assert_eq!(first_group(4, |record| Ok(record.to_vec())), 4);
    assert_eq!(first_group(4, |_| Ok([0u8; 1000])), 4);
    assert_eq!(first_group(4, |record| Ok(record.len())), 40);
    assert_eq!(first_group(usize::MAX, |record| Ok(record.len())), 123);
}

#[test]
fn an_error_that_a_flattened_source_would_skip_is_skipped_after_an_early_leave() {
    let c = OwnedCoordinator::new();
    let files = Files::start(&c, [format!("{DATA}/ids.tfrecord.gz")], Epochs::once()).unwrap();
    let parsed = std::sync::atomic::AtomicU8::new(0);
    let source =
        files.parse(move |_| match parsed.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            20 => Err("a bad record".into()),
            place => Ok(place),
        });
    let source = source.flatten().flatten().map(Ok::<_, BoxError>);
    let batches = c.batch_join(fifo(4), 1, LastBatch::Allow, [source]).unwrap();
    assert_eq!(batches.next_batch().unwrap(), Some(vec![0]));
    c.join().unwrap();
}
