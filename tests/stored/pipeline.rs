//! Stored programs that begin with `pipeline`: each thread is a worker with its
//! own sender and receiver of one queue.

use std::path::Path;
use std::time::Duration;

use selvedge::input::{Epochs, Files};
use selvedge::sim::{time::Instant, Sim};
use selvedge::{BoxError, Coordinator, Error, LastBatch, Pending, QueueConfig, Receiver, Sender};

use crate::program::{Logs, Program, TICK};

pub const WORDS: &[&str] = &[
    "enqueue enqueue_many enqueue_timeout dequeue dequeue_many dequeue_timeout dequeue_zero finish",
    "enqueue dequeue_up_to close cancel drain size finish drop_sender clock",
    "enqueue dequeue stop should_stop wait_for_stop wait_for_stop_timeout stop_zero fail grace snapshot",
    "feed batch_join files parse dequeue stop",
];

type Ends = (Option<Sender<usize, Sim>>, Receiver<usize, Sim>);

pub fn run(program: &Program, logs: &Logs) {
    let result = Coordinator::run_in(Sim, |c| {
        let (sender, receiver) = c.queue(QueueConfig::fifo("rows", 1))?;
        let mut workers = Vec::new();
        for (id, words) in program.threads.iter().cloned().enumerate().skip(1) {
            let (ends, logs) = ((Some(sender.clone()), receiver.clone()), logs.clone());
            workers.push(c.spawn("worker", move |c| work(c, id, &words, ends, &logs)));
        }
        work(c, 0, &program.threads[0][1..], (Some(sender), receiver), logs)?;
        workers.into_iter().for_each(|worker| logs.add(0, kind(worker.join())));
        Ok(())
    });
    logs.add(0, result.map(drop).map_err(|error| error.kind()));
}

fn kind<T>(result: Result<T, Error>) -> Result<T, selvedge::ErrorKind> {
    result.map_err(|error| error.kind())
}

fn work(
    c: &Coordinator<Sim>,
    id: usize,
    words: &[String],
    (mut sender, receiver): Ends,
    logs: &Logs,
) -> Result<(), BoxError> {
    let log = |value: &dyn std::fmt::Debug| logs.add(id, value);
    let batches = || QueueConfig::fifo("batches", 1);
    for word in words {
        match (&**word, &sender) {
            ("enqueue", Some(tx)) => log(&tx.enqueue(id).map_err(|refused| refused.kind())),
            ("enqueue_many", Some(tx)) => log(&tx.enqueue_many(vec![id, id]).is_ok()),
            ("enqueue_timeout", Some(tx)) => log(&tx.enqueue_timeout(id, TICK).is_ok()),
            ("close", Some(tx)) => tx.close(Pending::Complete),
            ("cancel", Some(tx)) => tx.close(Pending::Cancel),
            ("finish", _) => sender.take().into_iter().for_each(Sender::finish),
            ("drop_sender", _) => drop(sender.take()),
            ("feed", Some(tx)) => c.feed("feeder", tx.clone(), [Ok::<_, BoxError>(7), Ok(8)]),
            ("dequeue", _) => log(&kind(receiver.dequeue())),
            ("dequeue_many", _) => log(&kind(receiver.dequeue_many(2))),
            ("dequeue_up_to", _) => log(&kind(receiver.dequeue_up_to(2))),
            ("dequeue_timeout", _) => log(&kind(receiver.dequeue_timeout(TICK))),
            ("dequeue_zero", _) => {
                (0..4).for_each(|_| log(&kind(receiver.dequeue_timeout(Duration::ZERO))))
            }
            ("drain", _) => log(&receiver.drain()),
            ("size", _) => log(&receiver.size()),
            ("clock", _) => log(&Instant::now().elapsed()),
            ("stop", _) => c.request_stop(),
            ("should_stop", _) => log(&c.should_stop()),
            ("wait_for_stop", _) => c.wait_for_stop(),
            ("wait_for_stop_timeout", _) => log(&c.wait_for_stop_timeout(TICK)),
            ("stop_zero", _) => (0..4).for_each(|_| log(&c.wait_for_stop_timeout(Duration::ZERO))),
            ("fail", _) => return Err("planned".into()),
            ("grace", _) => c.set_grace_period(TICK),
            ("snapshot", _) => log(&c.snapshot().running.len()),
            ("batch_join", _) => {
                let source = ["1", "2", "x"].map(str::parse::<u8>);
                let batches = c.batch_join(batches(), 2, LastBatch::Allow, [source])?;
                batches.for_each(|batch| log(&kind(batch)));
            }
            ("files", _) => {
                let files = Files::of_names(c, ["a", "bb"], Epochs::once())?;
                let open = |path: &Path| Ok([Ok(path.as_os_str().len())].into_iter());
                files.read_with::<_, BoxError, _, _>(open).for_each(|item| log(&item.ok()));
            }
            ("parse", _) => {
                let path =
                    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/records/intact.tfrecord");
                let source =
                    Files::start(c, [path], Epochs::once())?.parse(|record| Ok(record.len()));
                let batches = c.batch_join_many(batches(), 5, LastBatch::Allow, [source])?;
                log(&kind(batches.next_batch()));
            }
            (_, None) => {}
            _ => unreachable!("{word}"),
        }
    }
    sender.into_iter().for_each(Sender::finish);
    Ok(())
}
