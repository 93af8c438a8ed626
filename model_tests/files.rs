//! `Files` over record files in memory: faults at each record, racing the
//! consumer's departure.

use std::io::{self, Cursor, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

use selvedge::input::{Epochs, Files};
use selvedge::record::{Compression, Writer};
use selvedge::sim::{self, Sim};
use selvedge::{BoxError, Coordinator, ErrorKind, LastBatch, QueueConfig, RunError};

use crate::support::*;

const RECORDS: u8 = 4;
const CAPACITY: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    ReadError,
    ParserError,
    ParserPanic,
}

/// How the consumer ends the pipeline.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Departure {
    ReadsAll,
    /// Another thread stops it, at any moment.
    Stop,
    /// It takes one batch, and drops the rest.
    EarlyLeave,
}

/// The files of one schedule, and what was done with them. A file named `n`
/// holds the one-byte records from `n`. The counts are read after the join.
#[derive(Clone, Default)]
struct Disk {
    fault: Option<(Fault, u8)>,
    parsed: Arc<AtomicU64>,
    faults_met: Arc<AtomicU64>,
}

struct BadSector(Arc<AtomicU64>);

impl Read for BadSector {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.fetch_add(1, Relaxed);
        Err(io::Error::other("the disk is on fire"))
    }
}

impl Disk {
    fn with_fault(fault: Fault, record: usize) -> Self {
        Self { fault: Some((fault, record as u8)), ..Self::default() }
    }

    fn files(&self, c: &Pipeline, names: &[&str], records: u8) -> Files<Sim> {
        let disk = self.clone();
        Files::of_names(c, names, Epochs::once()).unwrap().open_with(move |path| {
            let first: u8 = path.to_str().unwrap().parse().unwrap();
            let mut writer = Writer::new(Vec::new(), Compression::None);
            let mut tail: Box<dyn Read + Send + Sync> = Box::new(io::empty());
            for id in first..first + records {
                if disk.fault == Some((Fault::ReadError, id)) {
                    tail = Box::new(BadSector(disk.faults_met.clone()));
                    break;
                }
                writer.write(&[id]).unwrap();
            }
            Ok(Cursor::new(writer.finish().unwrap()).chain(tail))
        })
    }

    /// Its items own memory, so a group is at most the queue's capacity.
    fn parser(&self) -> impl Fn(&[u8]) -> Result<Box<u8>, BoxError> + Send + Sync {
        let disk = self.clone();
        move |record| {
            if let Some((fault, _)) = disk.fault.filter(|(_, id)| *id == record[0]) {
                disk.faults_met.fetch_add(1, Relaxed);
                assert!(fault == Fault::ParserError, "the disk is on fire");
                return Err("the disk is on fire".into());
            }
            disk.parsed.fetch_add(1, Relaxed);
            Ok(Box::new(record[0]))
        }
    }

    /// The join returned the fault if and only if it happened, and each parsed
    /// item was seen once or counted. Returns whether it happened.
    fn assert_accounted(&self, run: Result<u64, RunError>, seen: &[u8]) -> bool {
        let errors = run.as_ref().err().map_or(&[][..], RunError::errors);
        assert_eq!(errors.len() as u64, self.faults_met.load(Relaxed), "the join gave {run:?}");
        for (error, (fault, id)) in errors.iter().zip(self.fault) {
            assert_is_the_fire(error);
            // A file whose first bytes cannot be read has no record to name.
            let has_place = error.to_string().contains(&format!("0: record {id} at offset"));
            assert!(has_place || (fault, id) == (Fault::ReadError, 0), "{error}");
        }
        let discarded = run.as_ref().map_or_else(RunError::discarded, |&discarded| discarded);
        assert!(sorted(seen.to_vec()).is_sorted_by(|a, b| a < b), "an item came twice: {seen:?}");
        assert_eq!(seen.len() as u64 + discarded, self.parsed.load(Relaxed), "saw {seen:?}");
        run.is_err()
    }
}

fn config() -> QueueConfig {
    QueueConfig::fifo("batches", CAPACITY)
}

/// Returns the items that the consumer saw, whether it got the fault, and how the run ended.
fn load(disk: &Disk, departure: Departure) -> (Vec<u8>, bool, Result<u64, RunError>) {
    let (mut seen, mut got_fault) = (Vec::new(), false);
    let run = Coordinator::run_in(Sim, |c| {
        let source = disk.files(c, &["0"], RECORDS).parse(disk.parser());
        let batches = c.batch_join_many(config(), 1, LastBatch::Allow, [source])?;
        if departure == Departure::Stop {
            c.spawn("stopper", |c| {
                c.request_stop();
                Ok(())
            });
        }
        let mut is_clean_end = departure != Departure::EarlyLeave;
        for batch in batches.take(if is_clean_end { usize::MAX } else { 1 }) {
            match batch {
                Ok(batch) => seen.extend(batch.into_iter().map(|id| *id)),
                Err(error) => {
                    (is_clean_end, got_fault) = (false, error.kind() == ErrorKind::Failed)
                }
            }
        }
        assert!(!is_clean_end, "a fault looked like the end of the data");
        Ok(())
    });
    (seen, got_fault, run.map(|run| run.discarded))
}

#[test]
fn a_fault_at_any_record_reaches_the_join_however_the_consumer_leaves() {
    for fault in [Fault::ReadError, Fault::ParserError, Fault::ParserPanic] {
        for departure in [Departure::ReadsAll, Departure::Stop, Departure::EarlyLeave] {
            let mut points =
                vec!["met at 0", "met at 1", "met at 2", "met at 3", "the consumer got it"];
            if departure != Departure::ReadsAll {
                points.extend(["only the join got it", "never met"]);
            }
            prove_case(Some(format!("{fault:?}, {departure:?}")), &points, move || {
                let position = sim::choose(RECORDS.into());
                let disk = Disk::with_fault(fault, position);

                let (seen, got_fault, run) = load(&disk, departure);

                assert!(Vec::from_iter(0..position as u8).starts_with(&seen), "{seen:?}");
                assert!(!got_fault || seen.len() == position, "the fault overtook good records");
                if disk.assert_accounted(run, &seen) {
                    sim::reach(&format!("met at {position}"));
                    reach_either(got_fault, "the consumer got it", "only the join got it");
                } else {
                    sim::reach("never met");
                }
            });
        }
    }
}

#[test]
fn one_readers_fault_accounts_for_the_other_readers_items() {
    prove(&["the other's items came", "the other's items were discarded"], || {
        let (disk, mut seen) = (Disk::with_fault(Fault::ParserError, 1), Vec::new());
        let run = Coordinator::run_in(Sim, |c| {
            let files = disk.files(c, &["0", "10"], 2);
            let readers = [files.parse(disk.parser()), files.parse(disk.parser())];
            // The names are queued first, and the batches are taken last.
            sim::wait_until_blocked();
            let batches = c.batch_join_many(config(), 1, LastBatch::Allow, readers)?;
            sim::wait_until_blocked();
            seen.extend(batches.flatten().flatten().map(|id| *id));
            Ok(())
        });
        let run = run.map(|run| run.discarded);
        if seen.contains(&11) {
            sim::reach("the other's items came");
        } else if run.as_ref().is_err_and(|error| error.discarded() == 2) {
            sim::reach("the other's items were discarded");
        }
        assert!(disk.assert_accounted(run, &seen));
    });
}

#[test]
fn the_join_returns_an_error_that_its_source_was_never_asked_for() {
    prove(&["dropped", "still held"], || {
        let (disk, mut held) = (Disk::with_fault(Fault::ParserError, 1), None);
        let run = Coordinator::run_in(Sim, |c| {
            let mut source = disk.files(c, &["0"], RECORDS).parse(disk.parser());
            assert_eq!(source.next().unwrap()?, [Box::new(0)]);
            held = (sim::choose(2) == 1).then_some(source);
            reach_either(held.is_some(), "still held", "dropped");
            Ok(())
        });
        assert!(disk.assert_accounted(run.map(|run| run.discarded), &[0]));
    });
}

#[test]
fn a_source_that_skips_errors_skips_one_met_before_an_early_leave() {
    prove(&["met", "never met"], || {
        let disk = Disk::with_fault(Fault::ParserError, 3);
        let run = Coordinator::run_in(Sim, |c| {
            let source = disk.files(c, &["0"], 6).parse(disk.parser()).filter(Result::is_ok);
            Ok(c.batch_join_many(config(), 1, LastBatch::Allow, [source])?.next_batch()?)
        });
        assert_eq!(1 + run.unwrap().discarded, disk.parsed.load(Relaxed));
        reach_either(disk.faults_met.load(Relaxed) == 1, "met", "never met");
    });
}

#[test]
fn read_ahead_is_bounded_and_file_names_are_not_counted() {
    prove(&["the reader was blocked"], || {
        let disk = Disk::default();
        let run = Coordinator::run_in(Sim, |c| {
            let source = disk.files(c, &["0", "20", "40"], 20).parse(disk.parser());
            let _batches = c.batch_join_many(config(), 1, LastBatch::Allow, [source])?;
            sim::wait_until_blocked();
            assert_eq!(c.snapshot().running, ["batches, source 0"]);
            sim::reach("the reader was blocked");
            assert_eq!(
                disk.parsed.load(Relaxed),
                2 * CAPACITY as u64,
                "a full queue and one group"
            );
            Ok(())
        });
        disk.assert_accounted(run.map(|run| run.discarded), &[]);
    });
}

#[test]
fn a_stop_is_noticed_between_two_records() {
    prove(&["by a runner", "by hand"], || {
        let disk = Disk::default();
        let has_runner = sim::choose(2) == 1;
        reach_either(has_runner, "by a runner", "by hand");
        Coordinator::run_in(Sim, |c| {
            let (stopper, parse) = (c.clone(), disk.parser());
            let mut source = disk.files(c, &["0"], RECORDS).parse(move |record| {
                stopper.request_stop();
                parse(record)
            });
            if has_runner {
                let batches = c.batch_join_many(config(), 1, LastBatch::Allow, [source])?;
                assert_eq!(batches.next_batch().unwrap_err().kind(), ErrorKind::Stopped);
            } else {
                source.next().unwrap()?;
            }
            Ok(())
        })
        .unwrap();
        assert_eq!(disk.parsed.load(Relaxed), 1);
    });
}
