//! Generated files and settings, loaded on real threads.

use std::io::{self, Cursor};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;

use proptest::prelude::*;
use selvedge::input::{Batch, Epochs, LoaderConfig, Position};
use selvedge::record::{Compression, Writer};
use selvedge::{Coordinator, LastBatch, QueueConfig};

use crate::runner::for_all;

#[derive(Clone, Debug)]
struct Case {
    /// The number of records in each file. The first is never empty.
    files: Vec<u16>,
    size: usize,
    skips_last: bool,
    epochs: u64,
    splits_epochs: bool,
    /// A seed, and the buffer.
    shuffle: Option<(u64, usize)>,
    interleave: usize,
}

fn cases() -> impl Strategy<Value = Case> {
    let files = (1..12u16, prop::collection::vec(0..12u16, 0..7));
    let shuffle = prop::option::weighted(0.7, (any::<u64>(), 1..6usize));
    (files, 1..7usize, prop::bool::weighted(0.2), 1..4u64, any::<bool>(), shuffle, 1..5usize)
        .prop_map(
            |((first, rest), size, skips_last, epochs, splits_epochs, shuffle, interleave)| {
                let files = [vec![first], rest].concat();
                Case { files, size, skips_last, epochs, splits_epochs, shuffle, interleave }
            },
        )
}

impl Case {
    fn ids(&self) -> Vec<u16> {
        (0..).zip(&self.files).flat_map(|(file, &count)| file * 100..file * 100 + count).collect()
    }

    fn config(&self) -> LoaderConfig {
        let (files, epochs) = (self.files.clone(), Epochs::count(self.epochs));
        let names = (0..files.len()).map(|file| file.to_string());
        let last = if self.skips_last { LastBatch::Skip } else { LastBatch::Allow };
        let config =
            LoaderConfig::new(names, self.size, last).open_with(move |path| -> io::Result<_> {
                let file: u16 = path.to_str().unwrap().parse().unwrap();
                let mut writer = Writer::new(Vec::new(), Compression::None);
                for id in file * 100..file * 100 + files[usize::from(file)] {
                    writer.write(&id.to_le_bytes()).unwrap();
                }
                Ok(Cursor::new(writer.finish().unwrap()))
            });
        let config = config.split_epochs(self.splits_epochs).interleave(self.interleave);
        match self.shuffle {
            Some((seed, buffer)) => config.epochs(epochs.shuffled(seed)).shuffle_buffer(buffer),
            None => config.epochs(epochs),
        }
    }
}

/// The batches, and how many items were discarded. Every parsed item is one or the other.
fn load(config: &LoaderConfig) -> (Vec<Batch<u16>>, usize) {
    let parsed = Arc::new(AtomicUsize::new(0));
    let count = parsed.clone();
    let run = Coordinator::run(|c| {
        let loader = config.start(c, move |record| {
            count.fetch_add(1, Relaxed);
            Ok(u16::from_le_bytes(record.try_into()?))
        })?;
        Ok(loader.collect::<Result<Vec<_>, _>>()?)
    });
    let (batches, discarded) = run.map(|run| (run.value, run.discarded as usize)).unwrap();
    assert_eq!(items(&batches).len() + discarded, parsed.load(Relaxed));
    (batches, discarded)
}

fn items(batches: &[Batch<u16>]) -> Vec<u16> {
    batches.iter().flat_map(|batch| batch.items.clone()).collect()
}

fn sorted(items: &[u16]) -> Vec<u16> {
    let mut items = items.to_vec();
    items.sort_unstable();
    items
}

#[test]
fn each_epoch_has_each_record_once_in_whole_batches() {
    for_all(150, cases(), |case| {
        let (ids, (batches, discarded)) = (case.ids(), load(&case.config()));
        let (stretch, stretches) = match case.splits_epochs {
            true => (ids.len(), case.epochs as usize),
            false => (ids.len() * case.epochs as usize, 1),
        };
        let rest = Some(stretch % case.size).filter(|&rest| rest > 0 && !case.skips_last);
        let sizes = Vec::from_iter(std::iter::repeat_n(case.size, stretch / case.size).chain(rest));
        assert_eq!(
            Vec::from_iter(batches.iter().map(|own| own.items.len())),
            sizes.repeat(stretches)
        );
        if case.skips_last {
            return assert_eq!(discarded, stretch % case.size * stretches);
        }
        for epoch in items(&batches).chunks(ids.len()) {
            let is_in_file_order = case.shuffle.is_none() && case.interleave == 1;
            assert_eq!(if is_in_file_order { epoch.to_vec() } else { sorted(epoch) }, ids);
        }
        for (index, batch) in batches.iter().enumerate() {
            assert_eq!(batch.epoch as usize, items(&batches[..index]).len() / ids.len());
        }
    });
}

#[test]
fn any_readers_give_the_same_batches_from_any_position() {
    for_all(
        100,
        (cases(), 1..6usize, 4..30usize, 0..3usize),
        |(case, readers, read_ahead, shard)| {
            let config = if shard == 0 { case.config() } else { case.config().shard(shard, 3) };
            let (expected, _) = load(&config.clone().readers(1));
            let config = config.readers(readers).read_ahead(read_ahead);
            assert_eq!(load(&config).0, expected);
            for (index, batch) in expected.iter().enumerate().step_by(expected.len() / 8 + 1) {
                let position: Position = batch.position.to_string().parse().unwrap();
                let (rest, discarded) = load(&config.clone().resume(position));
                assert_eq!(rest, expected[index + 1..]);
                assert!(discarded == 0 || case.skips_last, "it parsed what it skipped");
            }
        },
    );
}

#[test]
fn shards_are_disjoint_and_complete() {
    for_all(100, (cases(), 1..10usize), |(case, hosts)| {
        let case = Case { epochs: 1, skips_last: false, ..case };
        let share = |host| {
            let own_seed = case.shuffle.map(|(seed, buffer)| (seed ^ host as u64, buffer));
            items(&load(&Case { shuffle: own_seed, ..case.clone() }.config().shard(host, hosts)).0)
        };
        assert_eq!(sorted(&Vec::from_iter((0..hosts).flat_map(share))), case.ids());
    });
}

#[test]
fn shards_of_equal_files_differ_by_less_than_a_record_for_each_shared_file() {
    for_all(50, (cases(), 1..9usize, 1..10usize), |(case, files, hosts)| {
        let case = Case { files: vec![case.files[0]; files], epochs: 1, skips_last: false, ..case };
        let sizes = Vec::from_iter(
            (0..hosts).map(|host| items(&load(&case.config().shard(host, hosts)).0).len()),
        );
        assert!(
            sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= files % hosts,
            "{sizes:?}"
        );
    });
}

#[test]
fn a_map_keeps_the_batches_and_their_positions() {
    for_all(50, (cases(), 1..5usize, 1..4usize), |(case, workers, capacity)| {
        let run = Coordinator::run(|c| {
            let loader =
                case.config().start(c, |record| Ok(u16::from_le_bytes(record.try_into()?)))?;
            let mapped = c.map(QueueConfig::fifo("mapped", capacity), workers, loader, Ok)?;
            Ok(mapped.into_iter().collect::<Result<Vec<_>, _>>()?)
        });
        assert_eq!(run.unwrap().value, load(&case.config()).0);
    });
}
