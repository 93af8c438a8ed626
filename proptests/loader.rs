//! Generated files and settings, loaded on real threads.

use std::cell::Cell;
use std::io::{self, Cursor};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use selvedge::input::{Batch, Epochs, Loader, LoaderConfig, Position};
use selvedge::record::{Compression, Writer};
use selvedge::{BoxError, Coordinator, LastBatch, QueueConfig};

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
        self.contents().concat()
    }

    /// The ids in each file.
    fn contents(&self) -> Vec<Vec<u16>> {
        (0..)
            .zip(&self.files)
            .map(|(file, &count)| (file * 100..file * 100 + count).collect())
            .collect()
    }

    fn config(&self) -> LoaderConfig {
        self.config_of(self.contents(), 0..self.files.len())
    }

    /// Each file begins with a long record, so that the others are beyond what the start checks.
    fn config_of(
        &self,
        contents: Vec<Vec<u16>>,
        listed: impl IntoIterator<Item = usize>,
    ) -> LoaderConfig {
        let names = listed.into_iter().map(|file| format!("file-{file}"));
        let config = LoaderConfig::new(names, self.size, self.last()).open_with(
            move |path| -> io::Result<_> {
                let file: usize = path.to_str().unwrap()["file-".len()..].parse().unwrap();
                Ok(Cursor::new(file_of(
                    &contents[file],
                    |place| if place == 0 { 4_100 } else { 2 },
                )))
            },
        );
        self.with_settings(config)
    }

    fn last(&self) -> LastBatch {
        if self.skips_last {
            LastBatch::Skip
        } else {
            LastBatch::Allow
        }
    }

    fn with_settings(&self, config: LoaderConfig) -> LoaderConfig {
        let epochs = Epochs::count(self.epochs);
        let config = config.split_epochs(self.splits_epochs).interleave(self.interleave);
        match self.shuffle {
            Some((seed, buffer)) => config.epochs(epochs.shuffled(seed)).shuffle_buffer(buffer),
            None => config.epochs(epochs),
        }
    }
}

/// Each record is an id, and zeros up to its size.
fn file_of(ids: &[u16], size: impl Fn(usize) -> usize) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), Compression::None);
    for (place, id) in ids.iter().enumerate() {
        let mut record = id.to_le_bytes().to_vec();
        record.resize(size(place), 0);
        writer.write(&record).unwrap();
    }
    writer.finish().unwrap()
}

fn id(record: &[u8]) -> Result<u16, BoxError> {
    Ok(u16::from_le_bytes(record[..2].try_into()?))
}

/// The batches, and the error that follows them.
fn try_load(config: &LoaderConfig) -> (Vec<Batch<u16>>, Option<String>) {
    let (mut batches, mut error) = (Vec::new(), None);
    let _ = Coordinator::run(|c| {
        let each =
            |mut loader: Loader<u16>| loader.try_for_each(|own| own.map(|own| batches.push(own)));
        error = config.start(c, id).and_then(each).err();
        Ok(())
    });
    (batches, error.map(|error| error.to_string()))
}

/// The batches, and how many items were discarded. Every parsed item is one or the other.
fn load(config: &LoaderConfig) -> (Vec<Batch<u16>>, usize) {
    let parsed = Arc::new(AtomicUsize::new(0));
    let count = parsed.clone();
    let run = Coordinator::run(|c| {
        let loader = config.start(c, move |record| {
            count.fetch_add(1, Relaxed);
            id(record)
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
            let loader = case.config().start(c, id)?;
            let mapped = c.map(QueueConfig::fifo("mapped", capacity), workers, loader, Ok)?;
            Ok(mapped.into_iter().collect::<Result<Vec<_>, _>>()?)
        });
        assert_eq!(run.unwrap().value, load(&case.config()).0);
    });
}

#[test]
fn a_resume_on_a_changed_file_is_exact_or_refused_by_its_name() {
    let (accepted, refused) = (Cell::new(0), Cell::new(0));
    for_all(300, (cases(), any::<[Index; 3]>(), 0..4u8), |(case, [file, record, batch], edit)| {
        // With one run, catching up reads everything that came before.
        let files = Vec::from_iter(case.files.iter().map(|count| count + 3));
        let case = Case { files, epochs: 1, interleave: 8, skips_last: false, ..case };
        let (mut contents, file) = (case.contents(), file.index(case.files.len()));
        let place = 1 + record.index(contents[file].len() - 2);
        match edit {
            0 => contents[file][place] = 9_999,
            1 => contents[file].swap(place, place + 1),
            2 => _ = contents[file].remove(place),
            _ => contents[file].truncate(place),
        }
        let (before, changed) =
            (load(&case.config()).0, case.config_of(contents, 0..case.files.len()));
        if before.len() == 1 {
            return;
        }
        let taken = 1 + batch.index(before.len() - 1);
        let position: Position = before[taken - 1].position.to_string().parse().unwrap();
        match try_load(&changed.clone().resume(position)) {
            (rest, None) => {
                assert_eq!(items(&[&before[..taken], &rest].concat()), items(&load(&changed).0));
                accepted.set(accepted.get() + 1);
            }
            (rest, Some(error)) => {
                assert!(rest.is_empty() && error.contains(&format!("file-{file}")), "{error}");
                assert!(edit > 1 || error.matches("file-").count() == 1, "{error}");
                refused.set(refused.get() + 1);
            }
        }
    });
    assert!(accepted.get() > 20 && refused.get() > 20, "{accepted:?}, {refused:?}");
}

fn shard_checksum(config: &LoaderConfig) -> u32 {
    Coordinator::run(|c| Ok(config.start(c, id)?.shard_checksum())).unwrap().value
}

#[test]
fn hosts_may_list_the_files_in_any_order() {
    for_all(60, (cases(), 2..6usize, any::<u64>()), |(case, hosts, seed)| {
        let (case, mut rng) =
            (Case { epochs: 1, skips_last: false, ..case }, fastrand::Rng::with_seed(seed));
        let configs = Vec::from_iter((0..hosts).map(|host| {
            let mut listed = Vec::from_iter(0..case.files.len());
            rng.shuffle(&mut listed);
            case.config_of(case.contents(), listed).shard(host, hosts)
        }));
        let shares = configs.iter().flat_map(|config| items(&load(config).0));
        assert_eq!(sorted(&Vec::from_iter(shares)), case.ids());
        let shared = shard_checksum(&configs[0]);
        assert!(configs.iter().all(|config| shard_checksum(config) == shared));
        let with_another_file = case.config_of(case.contents(), (0..case.files.len()).chain([0]));
        assert_ne!(shard_checksum(&with_another_file.shard(0, hosts)), shared);
        assert_ne!(shard_checksum(&case.config().shard(0, hosts + 1)), shared);
    });
}

#[test]
fn equal_shards_are_disjoint_and_have_equal_numbers_of_batches() {
    for_all(80, (cases(), 2..6usize), |(case, hosts)| {
        let (ids, case) = (case.ids(), Case { skips_last: false, ..case });
        let config = |host| case.config().shard(host, hosts).equal_shards(true);
        if ids.len() < hosts {
            return assert!(try_load(&config(0))
                .1
                .unwrap()
                .contains("fewer records than there are shards"));
        }
        let shares = Vec::from_iter((0..hosts).map(|host| load(&config(host)).0));
        assert!(shares.iter().all(|share| share.len() == shares[0].len()));
        let kept = ids[..ids.len() - ids.len() % hosts].repeat(case.epochs as usize);
        assert_eq!(sorted(&items(&shares.concat())), sorted(&kept));
        let (last, rest) = shares[hosts - 1].split_at(shares[0].len().div_ceil(2));
        assert_eq!(load(&config(hosts - 1).resume(last[last.len() - 1].position.clone())).0, rest);
    });
}

/// Readers that share a file on disk read its large records side by side.
#[test]
fn large_records_on_disk_give_the_batches_and_the_error_of_one_reader() {
    let errors = Cell::new(0);
    for_all(
        60,
        (cases(), 2..5usize, any::<[Index; 2]>(), 0..4u8),
        |(case, readers, [file, byte], harm)| {
            let (case, folder) =
                (Case { interleave: case.interleave.min(2), ..case }, tempfile::tempdir().unwrap());
            let size = |place| [40_000, 20_000, 2, 33_333][place % 4];
            let mut files = Vec::from_iter(case.contents().iter().map(|ids| file_of(ids, size)));
            let harmed = file.get_mut(&mut files);
            let place = byte.index(harmed.len().max(1));
            match harm {
                0 if !harmed.is_empty() => harmed[place] ^= 1,
                1 => harmed.truncate(place),
                _ => {}
            }
            let paths =
                Vec::from_iter((0..files.len()).map(|file| folder.path().join(file.to_string())));
            paths.iter().zip(files).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
            let config = case.with_settings(LoaderConfig::new(&paths, case.size, case.last()));
            let expected = try_load(&config.clone().readers(1));
            assert_eq!(try_load(&config.clone().readers(readers)), expected);
            if let Some((first, rest)) = expected.0.split_first() {
                let resumed = try_load(&config.readers(readers).resume(first.position.clone()));
                assert_eq!((&resumed.0[..], &resumed.1), (rest, &expected.1));
            }
            errors.set(errors.get() + u32::from(expected.1.is_some()));
        },
    );
    assert!(errors.get() > 10, "{errors:?}");
}
