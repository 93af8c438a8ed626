//! The ordered loader, over files in memory. What it should give comes from a run with one
//! reader, on real threads.

use std::io::{self, Cursor};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::Arc;

use selvedge::input::{Batch, Epochs, Loader, LoaderConfig};
use selvedge::record::{Compression, Writer};
use selvedge::sim::sync::atomic::AtomicU8;
use selvedge::sim::{self, Sim};
use selvedge::{Backend, BoxError, Coordinator, ErrorKind, LastBatch};

use crate::support::*;

/// Each chunk then has one record, so that there are many hand-overs.
const READ_AHEAD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Damage,
    ParserError,
    ParserPanic,
}

/// A file's name has its one-byte records. The counts are read after the join.
#[derive(Clone, Default)]
struct Disk {
    fault: Option<(Fault, u8)>,
    parsed: Arc<AtomicU64>,
    /// Which of the records `a` and `z` was parsed first, in sight of the search.
    first: Arc<AtomicU8>,
}

impl Disk {
    fn config(&self, files: &[&str], size: usize) -> LoaderConfig {
        let fault = self.fault;
        let config = LoaderConfig::new(files, size, LastBatch::Allow).read_ahead(READ_AHEAD);
        config.open_with(move |path| -> io::Result<_> {
            let frame = |id: u8| {
                let mut writer = Writer::new(Vec::new(), Compression::None);
                writer.write(&[id]).unwrap();
                let mut frame = writer.finish().unwrap();
                *frame.last_mut().unwrap() ^= u8::from(fault == Some((Fault::Damage, id)));
                frame
            };
            Ok(Cursor::new(Vec::from_iter(path.to_str().unwrap().bytes().flat_map(frame))))
        })
    }

    fn start<B: Backend>(&self, c: &Coordinator<B>, config: &LoaderConfig) -> Loader<u8, B> {
        let disk = self.clone();
        let parse = move |record: &[u8]| -> Result<u8, BoxError> {
            if let Some((fault, _)) = disk.fault.filter(|(_, id)| *id == record[0]) {
                match fault {
                    Fault::ParserPanic => {
                        std::panic::resume_unwind(Box::new("the disk is on fire"))
                    }
                    _ => return Err("the disk is on fire".into()),
                }
            }
            if matches!(record, b"a" | b"z") {
                _ = disk.first.compare_exchange(0, record[0], SeqCst, SeqCst);
            }
            disk.parsed.fetch_add(1, Relaxed);
            Ok(record[0])
        };
        config.start(c, parse).unwrap()
    }

    #[track_caller]
    fn assert_accounted(&self, seen: &[Batch<u8>], discarded: u64) {
        assert_eq!(items_in(seen) + discarded, self.parsed.load(Relaxed), "saw {seen:?}");
    }
}

fn items_in(batches: &[Batch<u8>]) -> u64 {
    batches.iter().map(|batch| batch.items.len() as u64).sum()
}

/// The batches up to the end, or to the error.
fn on_one_reader(disk: &Disk, config: &LoaderConfig) -> Vec<Batch<u8>> {
    let mut batches = Vec::new();
    _ = Coordinator::run(|c| {
        batches.extend(disk.start(c, &config.clone().readers(1)).flatten());
        Ok(())
    });
    batches
}

fn shuffled(config: LoaderConfig, epochs: u64) -> LoaderConfig {
    config.epochs(Epochs::count(epochs).shuffled(1)).shuffle_buffer(2)
}

fn plain(files: &[&str], size: usize) -> LoaderConfig {
    Disk::default().config(files, size)
}

#[derive(Clone, Copy, PartialEq)]
enum Consumer {
    Races,
    /// It begins once the readers, racing each other, have read as far ahead as they may.
    Lags,
}

#[track_caller]
fn prove_same_batches(label: &str, config: LoaderConfig, all: &str, consumer: Consumer) {
    let expected = on_one_reader(&Disk::default(), &config);
    let items = expected.iter().flat_map(|batch| batch.items.clone());
    assert_eq!(sorted(items.collect()), all.as_bytes());
    prove_case(Some(label.to_owned()), &["a came first", "z came first"], move || {
        let disk = Disk::default();
        let run = Coordinator::run_in(Sim, |c| {
            let loader = disk.start(c, &config);
            if consumer == Consumer::Lags {
                sim::wait_until_blocked();
            }
            Ok(loader.collect::<Result<Vec<_>, _>>()?)
        });
        assert_eq!(run.map(|run| (run.value, run.discarded)).unwrap(), (expected.clone(), 0));
        sim::reach(&format!("{} came first", char::from(disk.first.load(SeqCst))));
    });
}

#[test]
fn every_schedule_gives_the_same_batches() {
    for (label, config, all) in [
        ("shuffled", shuffled(plain(&["abc", "z"], 2), 1).readers(2), "abcz"),
        ("two files for a reader", shuffled(plain(&["ab", "z", ""], 2), 1).readers(2), "abz"),
        ("three readers", plain(&["a", "b", "z"], 2).interleave(3).readers(3), "abz"),
    ] {
        prove_same_batches(label, config, all, Consumer::Races);
    }
}

fn prove_a_shared_file_and_two_epochs(consumer: Consumer) {
    let shared = plain(&["abz"], 2).read_ahead(8).readers(2);
    prove_same_batches("two readers for a file", shared, "abz", consumer);
    let epochs = shuffled(plain(&["a", "z"], 3), 2).split_epochs(true).readers(2);
    prove_same_batches("two epochs", epochs, "aazz", consumer);
}

#[test]
fn every_schedule_of_a_shared_file_or_two_epochs_gives_the_same_batches() {
    prove_a_shared_file_and_two_epochs(Consumer::Lags);
}

#[test]
#[ignore = "deep tier"]
fn every_schedule_does_so_with_the_consumer_racing_too() {
    prove_a_shared_file_and_two_epochs(Consumer::Races);
}

fn two_epochs() -> LoaderConfig {
    shuffled(plain(&["ab", "c"], 2), 2)
}

#[test]
fn a_stop_leaves_the_position_of_the_last_batch() {
    let cases = [
        ("shuffled", shuffled(plain(&["a", "b"], 1), 1).readers(2), "read to the end"),
        ("inside a batch", plain(&["abcd"], 2).readers(1), "stopped after 1"),
    ];
    for (label, config, point) in cases {
        let expected = on_one_reader(&Disk::default(), &config);
        prove_case(Some(label.to_owned()), &["stopped after 0", point], move || {
            let (disk, mut seen) = (Disk::default(), Vec::new());
            let run = Coordinator::run_in(Sim, |c| {
                let mut loader = disk.start(c, &config);
                let start = loader.position().clone();
                seen.extend(loader.by_ref().take(sim::choose(2)).flatten());
                c.request_stop();
                let stop =
                    loader.by_ref().find_map(|batch| batch.map(|batch| seen.push(batch)).err());
                assert_eq!(seen, expected[..seen.len()]);
                match stop {
                    Some(stop) => {
                        assert_eq!(stop.kind(), ErrorKind::Stopped);
                        assert_eq!(
                            loader.position(),
                            seen.last().map_or(&start, |last| &last.position)
                        );
                        sim::reach(&format!("stopped after {}", seen.len()));
                    }
                    None => {
                        assert_eq!(seen, expected);
                        sim::reach("read to the end");
                    }
                }
                Ok(())
            });
            disk.assert_accounted(&seen, run.unwrap().discarded);
        });
    }
}

#[test]
fn resuming_at_any_batch_gives_the_rest_and_parses_nothing_else() {
    let expected = on_one_reader(&Disk::default(), &two_epochs());
    assert_eq!(expected.len(), 3);
    prove(&["after 1 on 1", "after 1 on 2", "after 2 on 2", "after 3 on 2"], move || {
        let (taken, readers, disk) = (sim::choose(3) + 1, sim::choose(2) + 1, Disk::default());
        let position = expected[taken - 1].position.to_string().parse().ok();
        let config = two_epochs().readers(readers).resume(position);
        let run = Coordinator::run_in(Sim, |c| {
            Ok(disk.start(c, &config).collect::<Result<Vec<_>, _>>()?)
        });
        assert_eq!(run.unwrap().value, expected[taken..]);
        disk.assert_accounted(&expected[taken..], 0);
        sim::reach(&format!("after {taken} on {readers}"));
    });
}

#[test]
fn a_fault_at_any_record_follows_the_same_batches_or_else_reaches_the_join() {
    let faults = [Fault::Damage, Fault::ParserError, Fault::ParserPanic];
    // A file for each reader, or one that they share. Each record comes with its number in its file.
    let layouts: [(&[&str], &[_]); 2] =
        [(&["ab", "c"], &[(b'a', 0), (b'c', 0), (b'b', 1)]), (&["bc"], &[(b'b', 0), (b'c', 1)])];
    for (fault, (files, records)) in
        faults.into_iter().flat_map(|own| layouts.map(|all| (own, all)))
    {
        let disk = move |id| Disk { fault: Some((fault, id)), ..Disk::default() };
        let config = move |disk: &Disk| disk.config(files, 1).interleave(2).readers(2);
        let expected: Vec<_> =
            records.iter().map(|&(id, _)| on_one_reader(&disk(id), &config(&disk(id)))).collect();
        let points = ["got it at 0", "got it at 1", "only the join got it"];
        prove_case(Some(format!("{fault:?}, {files:?}")), &points, move || {
            let (place, leaves_early) = (sim::choose(records.len()), sim::choose(2) == 1);
            let (disk, mut seen, mut got) = (disk(records[place].0), Vec::new(), None);
            let run = Coordinator::run_in(Sim, |c| {
                let loader = disk.start(c, &config(&disk));
                if files.len() == 1 {
                    sim::wait_until_blocked();
                }
                for batch in loader.take(if leaves_early { 1 } else { 9 }) {
                    got = batch.map(|batch| seen.push(batch)).err();
                }
                Ok(())
            });
            let Err(run) = run.inspect(|run| disk.assert_accounted(&seen, run.discarded)) else {
                return assert!(leaves_early && got.is_none() && disk.parsed.load(Relaxed) == 1);
            };
            let [error] = run.errors() else { panic!("the join gave {run:?}") };
            let cause = if fault == Fault::Damage { "checksum" } else { "the disk is on fire" };
            let record = format!("record {} at offset", records[place].1);
            assert!(
                error.to_string().contains(cause) && error.to_string().contains(&record),
                "{error}"
            );
            disk.assert_accounted(&seen, run.discarded());
            match got {
                Some(got) => {
                    assert_eq!((got.to_string(), &seen), (error.to_string(), &expected[place]));
                    assert_eq!(seen.len(), place);
                    sim::reach(&format!("got it at {place}"));
                }
                None => {
                    assert!(leaves_early, "a fault looked like the end");
                    sim::reach("only the join got it");
                }
            }
        });
    }
}

#[test]
fn read_ahead_is_bounded() {
    prove(&["the reader was blocked"], || {
        let disk = Disk::default();
        let run = Coordinator::run_in(Sim, |c| {
            let _loader = disk.start(c, &disk.config(&["abcdefgh"], 1).readers(1));
            sim::wait_until_blocked();
            assert_eq!(c.snapshot().running, ["reader 0"]);
            assert!(disk.parsed.load(Relaxed) <= READ_AHEAD as u64);
            sim::reach("the reader was blocked");
            Ok(())
        });
        disk.assert_accounted(&[], run.unwrap().discarded);
    });
}

/// Any item with a destructor may own a whole image.
#[test]
fn by_default_a_reader_holds_four_batches() {
    prove(&["the reader was blocked"], || {
        let parsed = Arc::new(AtomicU64::new(0));
        let (count, mut writer) = (parsed.clone(), Writer::new(Vec::new(), Compression::None));
        (0..40).for_each(|id| writer.write(&[id]).unwrap());
        let file = writer.finish().unwrap();
        let config = LoaderConfig::new(["a"], 4, LastBatch::Allow).readers(1);
        let config = config.open_with(move |_| Ok(Cursor::new(file.clone())));
        let run = Coordinator::run_in(Sim, |c| {
            let mut loader = config.start(c, move |record| {
                count.fetch_add(1, Relaxed);
                Ok(record.to_vec())
            })?;
            // Chunks start small, so a reader that could hold more shows it only after a batch.
            sim::wait_until_blocked();
            assert_eq!(loader.next().unwrap()?.items.len(), 4);
            sim::wait_until_blocked();
            assert_eq!(c.snapshot().running, ["reader 0"]);
            assert!(parsed.load(Relaxed) - 4 <= 4 * 4);
            sim::reach("the reader was blocked");
            Ok(())
        });
        assert_eq!(run.unwrap().discarded, parsed.load(Relaxed) - 4);
    });
}
