//! Whole generated pipelines: under PCT, and with the same accounting on real
//! threads with real timeouts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use selvedge::check::Check;
use selvedge::sim::{self, Sim};
use selvedge::{Backend, BoxError, Coordinator, ErrorKind, LastBatch, Native, QueueConfig};

use crate::runner::for_all;

const TIMEOUT: Duration = Duration::from_micros(20);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Error,
    Panic,
    /// The source waits, with a timeout, on something that never comes.
    Timeout,
}

#[derive(Clone, Debug)]
struct Plan {
    /// Each source's length, and its own relay stages.
    sources: Vec<(u32, usize)>,
    capacity: usize,
    batch: usize,
    last: LastBatch,
    is_shuffled: bool,
    is_timed: bool,
    /// In the first source, before this many items.
    fault: Option<(Fault, u32)>,
    has_stopper: bool,
}

fn plans(longest: u32) -> impl Strategy<Value = Plan> {
    let fault =
        (prop::sample::select(vec![Fault::Error, Fault::Panic, Fault::Timeout]), 0..=longest);
    let last = prop::sample::select(vec![LastBatch::Allow, LastBatch::Skip, LastBatch::Fail]);
    let sources = prop::collection::vec((0..=longest, 0..3usize), 1..4);
    (
        sources,
        1..5usize,
        1..6usize,
        last,
        any::<[bool; 2]>(),
        prop::option::weighted(0.4, fault),
        prop::bool::weighted(0.3),
    )
        .prop_map(
            |(sources, capacity, batch, last, [is_shuffled, is_timed], fault, has_stopper)| {
                let fault = fault.map(|(fault, at)| (fault, at.min(sources[0].0)));
                Plan { sources, capacity, batch, last, is_shuffled, is_timed, fault, has_stopper }
            },
        )
}

type Item = (usize, u32);
type Source = Box<dyn Iterator<Item = Result<Item, BoxError>> + Send>;

#[derive(Default)]
struct Counts {
    produced: AtomicU64,
    faults: AtomicU64,
}

fn source<B: Backend>(
    c: &Coordinator<B>,
    plan: &Plan,
    id: usize,
    counts: &Arc<Counts>,
) -> Result<Source, BoxError> {
    let ((length, stages), fault, counts) =
        (plan.sources[id], plan.fault.filter(|_| id == 0), counts.clone());
    let own = c.clone();
    let mut source: Source = Box::new((0..=length).map_while(move |index| {
        let Some((fault, _)) = fault.filter(|&(_, at)| at == index) else {
            counts.produced.fetch_add((index < length).into(), Relaxed);
            return (index < length).then_some(Ok((id, index)));
        };
        if fault == Fault::Timeout {
            let (_silent, rx) = own.queue::<Item>(QueueConfig::fifo("silent", 1)).unwrap();
            let error = rx.dequeue_timeout(TIMEOUT).unwrap_err();
            counts.faults.fetch_add((error.kind() == ErrorKind::TimedOut).into(), Relaxed);
            return Some(Err(error.into()));
        }
        counts.faults.fetch_add(1, Relaxed);
        if fault == Fault::Panic {
            std::panic::resume_unwind(Box::new("planned"));
        }
        Some(Err("planned".into()))
    }));
    for _ in 0..stages {
        let (tx, rx) = c.queue(QueueConfig::fifo("stage", plan.capacity))?;
        c.feed("relay", tx, source);
        source = Box::new(rx.into_iter().map(|item| Ok(item?)));
    }
    Ok(source)
}

fn run_and_account<B: Backend>(backend: B, plan: &Plan) {
    let (counts, mut batches, mut left, mut ending) =
        (Arc::default(), Vec::new(), Vec::new(), None);
    let run = Coordinator::run_in(backend, |c| {
        let sources = (0..plan.sources.len())
            .map(|id| source(c, plan, id, &counts))
            .collect::<Result<Vec<_>, _>>()?;
        let config = match plan.is_shuffled {
            true => QueueConfig::shuffle("batches", plan.capacity, plan.capacity - 1, 1),
            false => QueueConfig::fifo("batches", plan.capacity),
        };
        let output = c.batch_join(config, plan.batch, plan.last, sources)?;
        if plan.has_stopper {
            c.spawn("stopper", |c| {
                c.wait_for_stop_timeout(TIMEOUT);
                c.request_stop();
                Ok(())
            });
        }
        loop {
            match if plan.is_timed {
                output.next_batch_timeout(TIMEOUT)
            } else {
                output.next_batch()
            } {
                Ok(Some(batch)) => batches.push(batch),
                Err(error) if error.kind() == ErrorKind::TimedOut => sim::reach("timed out"),
                end => break ending = end.err().map(|error| error.kind()),
            }
        }
        left = output.drain();
        Ok(())
    });

    let (errors, discarded) = run
        .map_or_else(|error| (error.errors().len(), error.discarded()), |run| (0, run.discarded));
    assert_eq!(errors as u64, counts.faults.load(Relaxed), "every error is reported, once");
    let mut seen = [batches.concat(), left].concat();
    assert_eq!(
        seen.len() as u64 + discarded,
        counts.produced.load(Relaxed),
        "every item is accounted for"
    );
    let is_in_order = |id| seen.iter().filter(|item| item.0 == id).is_sorted();
    assert!(plan.is_shuffled || (0..plan.sources.len()).all(is_in_order));
    seen.sort_unstable();
    assert!(seen.is_sorted_by(|a, b| a < b), "an item came twice");

    let total: usize = plan.sources.iter().map(|&(length, _)| length as usize).sum();
    let mut expected = vec![plan.batch; batches.len()];
    match ending {
        None | Some(ErrorKind::ShortBatch) => {
            assert!(plan.fault.is_none(), "a failure looked like the end of the data");
            assert_eq!(
                ending.is_some(),
                plan.last == LastBatch::Fail && !total.is_multiple_of(plan.batch)
            );
            expected = vec![plan.batch; total / plan.batch];
            expected.extend(
                Some(total % plan.batch).filter(|&rest| rest > 0 && plan.last == LastBatch::Allow),
            );
        }
        Some(ErrorKind::Stopped) => assert!(plan.has_stopper),
        Some(kind) => assert_eq!((kind, errors), (ErrorKind::Failed, 1)),
    }
    assert_eq!(Vec::from_iter(batches.iter().map(Vec::len)), expected);
}

#[test]
fn generated_pipelines_account_for_every_item_and_error() {
    for_all(150, plans(4), |plan| _ = Check::pct(150).assert(move || run_and_account(Sim, &plan)));
}

#[test]
fn real_threads_with_real_timeouts_do_too() {
    for_all(150, plans(300), |plan| run_and_account(Native, &plan));
}
