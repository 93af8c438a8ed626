//! The loader on real files: its order, its positions, and bad input.

use std::fs;
use std::path::{Path, PathBuf};

use selvedge::example::Example;
use selvedge::input::{paths, Batch, Epochs, Files, LoaderConfig, Position};
use selvedge::record::{self, ReadOptions};
use selvedge::{BoxError, Coordinator, Error, ErrorKind, LastBatch, QueueConfig, RunError};

const SHARDS: &str = "tests/data/records/ids-*-of-00003.tfrecord";
const EMPTY: &str = "tests/data/records/empty.tfrecord";
const DAMAGED: &str = "tests/data/records/bit-flip-payload.tfrecord";

fn id(record: &[u8]) -> Result<i64, BoxError> {
    Ok(Example::parse(record)?.one("id")?)
}

fn config(files: impl IntoIterator<Item: AsRef<Path>>) -> LoaderConfig {
    LoaderConfig::new(files, 8, LastBatch::Allow)
}

fn shuffled(files: impl IntoIterator<Item: AsRef<Path>>) -> LoaderConfig {
    config(files).epochs(Epochs::count(2).shuffled(7))
}

fn load(config: &LoaderConfig) -> Result<Vec<Batch<i64>>, RunError> {
    Coordinator::run(|c| Ok(config.start(c, id)?.collect::<Result<_, _>>()?)).map(|run| run.value)
}

/// The error must come from `start`, before any batch.
#[track_caller]
fn assert_refused(config: LoaderConfig, cause: &str) {
    let refusal = Coordinator::run(|c| Ok(config.start(c, id).map(drop))).unwrap().value;
    assert_invalid(refusal, cause);
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidConfig && error.to_string().contains(cause),
        "{error}"
    );
}

/// The folder is removed when the first is dropped.
fn copy_of_shards() -> (tempfile::TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let copy = |path: PathBuf| {
        let copy = folder.path().join(path.file_name().unwrap());
        fs::copy(path, &copy).map(|_| copy).unwrap()
    };
    let copies = paths([SHARDS]).unwrap().into_iter().map(copy).collect();
    (folder, copies)
}

/// Each line has a position, and the items that must follow it.
#[test]
fn stored_positions_resume_in_the_same_order() {
    let mut unsorted = paths([SHARDS]).unwrap();
    unsorted.rotate_left(1);
    let configs = [
        config([SHARDS]),
        shuffled([SHARDS]),
        shuffled([SHARDS]).interleave(1).shuffle_buffer(3).split_epochs(true),
        shuffled([SHARDS]).shard(1, 2),
        shuffled(["tests/data/records/ids.tfrecord.gz"]).shard(2, 3),
        shuffled(unsorted).shard(1, 2),
    ];
    for version in [1, 2] {
        let stored = fs::read_to_string(format!("tests/data/positions-v{version}.tsv")).unwrap();
        assert_eq!(stored.lines().count(), configs.len());
        for (config, line) in configs.iter().zip(stored.lines()) {
            let (text, expected) = line.split_once('\t').unwrap();
            let position: Position = text.parse().unwrap();
            assert_eq!(position.to_string(), text);
            assert!(text.starts_with(&format!("selvedge-position {version} ")));
            let rest = load(&config.clone().resume(position)).unwrap();
            let items: Vec<_> = rest.iter().flat_map(|batch| &batch.items).collect();
            assert_eq!(format!("{items:?}"), expected);
            let later: Position = rest[0].position.to_string().parse().unwrap();
            assert_eq!(load(&config.clone().resume(later)).unwrap(), rest[1..]);
        }
    }
}

#[test]
fn seeds_and_epochs_each_have_their_own_order() {
    let first_batches = [7, 8].map(|seed| {
        let config = config([SHARDS]).epochs(Epochs::count(2).shuffled(seed)).split_epochs(true);
        let mut batches = load(&config).unwrap();
        batches.dedup_by_key(|batch| batch.epoch);
        batches
    });
    let orders = std::collections::BTreeSet::from_iter(
        first_batches.concat().into_iter().map(|own| own.items),
    );
    assert!(orders.len() == 4 && !orders.iter().any(|order| order.is_sorted()), "{orders:?}");
}

#[test]
fn a_position_is_refused_by_other_settings() {
    let own = shuffled([SHARDS]).resume(load(&shuffled([SHARDS])).unwrap().remove(0).position);
    let position = || load(&shuffled([SHARDS])).unwrap().remove(0).position;
    let with =
        |size, last| LoaderConfig::new([SHARDS], size, last).epochs(Epochs::count(2).shuffled(7));
    for (config, cause) in [
        (
            own.clone().epochs(Epochs::count(2).shuffled(8)),
            "with seed=7, and this loader has seed=8",
        ),
        (own.clone().epochs(Epochs::count(2)), "this loader has seed=none"),
        (own.clone().epochs(Epochs::forever().shuffled(7)), "epochs=forever"),
        (own.clone().shard(1, 2), "with shard=0/1, and this loader has shard=1/2"),
        (own.clone().split_epochs(true), "split_epochs=true"),
        (own.clone().interleave(2), "interleave=2"),
        (own.clone().shuffle_buffer(9), "shuffle_buffer=9"),
        (with(9, LastBatch::Allow).resume(position()), "size=9"),
        (with(8, LastBatch::Skip).resume(position()), "last=skip"),
    ] {
        assert_refused(config, cause);
    }
    load(&own.readers(7).read_ahead(4).options(ReadOptions::new().salvage(true))).unwrap();
}

#[test]
fn a_position_follows_its_files_to_another_folder_and_is_refused_by_others() {
    let mut expected = load(&shuffled([SHARDS])).unwrap();
    let (position, (folder, files)) = (expected.remove(0).position, copy_of_shards());
    let resumed = |files: &[&PathBuf]| shuffled(files).resume(position.clone());
    let [a, b, c] = &files[..] else { panic!("{files:?}") };
    assert_eq!(load(&resumed(&[a, b, c])).unwrap(), expected);

    let renamed = folder.path().join("other");
    fs::copy(c, &renamed).unwrap();
    assert_refused(resumed(&[a, b]), "other files: their number was 3, and this loader has 2");
    assert_refused(resumed(&[b, a, c]), "other files");
    assert_refused(resumed(&[a, b, &renamed]), "other files");
    let bytes = fs::read(c).unwrap();
    for edited in [bytes.repeat(2), [&bytes[..bytes.len() - 1], b"!"].concat()] {
        fs::write(c, edited).unwrap();
        assert_refused(resumed(&[a, b, c]), "other files");
    }
}

#[test]
fn any_damage_to_a_position_is_refused() {
    let text = load(&shuffled([SHARDS])).unwrap().remove(3).position.to_string();
    assert!(text.len() < 240, "{text}");
    for index in 0..text.len() {
        let mut changed = text.clone().into_bytes();
        changed[index] ^= 1;
        for damaged in [&text[..index], str::from_utf8(&changed).unwrap()] {
            assert_invalid(damaged.parse::<Position>(), "the position ");
        }
    }
    assert_invalid("".parse::<Position>(), "it is empty");
    assert_invalid(text.replace("position 2", "position 3").parse::<Position>(), "version \"3\"");
    assert_invalid(format!("{text}\n{text}").parse::<Position>(), "checksum");
    assert_eq!(format!(" {text}\r\n").parse::<Position>().unwrap().to_string(), text);
}

#[test]
fn a_position_is_saved_whole_and_loaded() {
    let (folder, batches) = (tempfile::tempdir().unwrap(), load(&config([SHARDS])).unwrap());
    let path = folder.path().join("position");
    assert_eq!(Position::load(&path).unwrap(), None);
    for Batch { position, .. } in &batches[..2] {
        position.save(&path).unwrap();
        assert_eq!(Position::load(&path).unwrap().as_ref(), Some(position));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    let lost = folder.path().join("missing/position");
    assert_invalid(Position::load(&lost), "its folder does not exist");
    assert_invalid(Position::load(folder.path()), "cannot resume from");
    assert_invalid(Position::load(DAMAGED), "does not begin with");
    for unfit in [&lost, folder.path()] {
        let error = batches[0].position.save(unfit).unwrap_err().to_string();
        assert!(error.contains(unfit.to_str().unwrap()), "{error}");
    }
}

#[test]
fn paths_are_checked_at_the_start() {
    for (last, cause) in [
        (
            "tests/data/records/ids-00003-of-00003.tfrecord",
            "cannot read tests/data/records/ids-00003",
        ),
        ("tests/data/records/*.tfrecords", "matches no file"),
        ("tests/data/rec*s", "matches no file"),
        ("tests/data/records/[", "cannot expand"),
        ("tests/data/records", "it is a folder"),
    ] {
        assert_invalid(paths([SHARDS, last]), cause);
        assert_refused(config([SHARDS, last]).shard(0, 2), cause);
        let files =
            Coordinator::run(|c| Ok(Files::start(c, [SHARDS, last], Epochs::once()).map(drop)));
        assert_invalid(files.unwrap().value, cause);
    }
    assert_refused(config(["/dev/null"]), "not a regular file");
    let refusing =
        config(["a"]).open_with(|_| Err::<std::io::Empty, _>(std::io::Error::other("no such key")));
    assert_refused(refusing, "cannot read a: no such key");
}

#[test]
fn a_pattern_gives_sorted_files_and_a_name_that_exists_is_no_pattern() {
    let folder = tempfile::tempdir().unwrap();
    let [hidden, first, second, bracketed] =
        [".a", "a", "b", "c[1]"].map(|name| folder.path().join(name));
    [&second, &hidden, &bracketed, &first].iter().for_each(|path| fs::write(path, "").unwrap());
    assert_eq!(paths([&bracketed]).unwrap(), std::slice::from_ref(&bracketed));
    assert_eq!(paths([folder.path().join("*")]).unwrap(), [first, second, bracketed]);
    assert_eq!(paths([folder.path().join(".*")]).unwrap(), [hidden]);
    assert_invalid(paths([folder.path().join("c[1]*")]), "`[[]`");
}

#[test]
#[cfg(target_os = "linux")]
fn a_pattern_passes_over_odd_names_and_repeats_no_folder() {
    use std::os::unix::{ffi::OsStrExt, fs::symlink};

    let folder = tempfile::tempdir().unwrap();
    let within = |name: &str| folder.path().join(name);
    ["sub", ".cache"].iter().for_each(|name| fs::create_dir(within(name)).unwrap());
    ["a", "sub/b", ".cache/c"].iter().for_each(|name| fs::write(within(name), "").unwrap());
    fs::write(folder.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    assert_eq!(paths([within("**")]).unwrap(), ["a", "sub/b"].map(within));
    symlink("sub", within("latest")).unwrap();
    symlink("..", within("sub/up")).unwrap();
    assert_eq!(paths([within("latest/*")]).unwrap(), [within("latest/b")]);
    assert_invalid(paths([within("**/b")]), "one folder by two ways");
}

#[test]
fn a_file_that_changes_under_a_loader_is_an_error() {
    // Long enough that a reader cannot have buffered it, and in frames of 20 bytes.
    let file_of = |first: u32| {
        let mut writer = record::Writer::new(Vec::new(), record::Compression::None);
        (first..first + 100_000).for_each(|id| writer.write(&id.to_le_bytes()).unwrap());
        writer.finish().unwrap()
    };
    let (whole, other) = (file_of(0), file_of(1));
    let folder = tempfile::tempdir().unwrap();
    let files = ["being read", "not yet opened"].map(|name| folder.path().join(name));
    for (changed, contents, cause) in [
        (0, &whole[..1_500_000], "it had 2000000 bytes, and has 1500000"),
        (1, &whole[..0], "it had 2000000 bytes, and has 0"),
        (1, &other[..], "its contents differ"),
    ] {
        files.iter().for_each(|path| fs::write(path, &whole).unwrap());
        let run = Coordinator::run(|c| {
            let mut loader = config(&files).start(c, |_| Ok(()))?;
            loader.next().transpose()?;
            let mut file = fs::File::options().write(true).open(&files[changed])?;
            std::io::Write::write_all(&mut file, contents)?;
            file.set_len(contents.len() as u64)?;
            Ok(loader.try_for_each(|batch| batch.map(drop))?)
        });
        let expected =
            format!("{} has changed since the loader started: {cause}", files[changed].display());
        assert_eq!(run.unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_parsers_panic_in_catching_up_names_its_record() {
    let position = load(&shuffled([SHARDS])).unwrap().remove(0).position;
    let run = Coordinator::run(|c| {
        let parse = |_: &[u8]| -> Result<(), BoxError> { panic!("on fire") };
        Ok(shuffled([SHARDS]).resume(position).start(c, parse).map(drop))
    });
    let error = run.unwrap().value.unwrap_err().to_string();
    assert!(error.starts_with("panicked: tests/data") && error.ends_with("on fire"), "{error}");
}

#[test]
fn bad_settings_are_refused() {
    let own = || config([SHARDS]);
    for (config, cause) in [
        (LoaderConfig::new([SHARDS], 0, LastBatch::Allow), "the batch size is 0"),
        (config([""; 0]), "the number of files is 0"),
        (own().epochs(Epochs::count(0)), "the number of epochs is 0"),
        (own().readers(0), "the number of readers is 0"),
        (own().readers(usize::MAX), "at most 4096"),
        (own().shard(0, 0), "the number of shards is 0"),
        (own().shard(2, 2), "numbered from 0 to 1"),
        (own().interleave(0), "`interleave` is 0"),
        (own().read_ahead(3), "at least 4"),
        (own().shuffle_buffer(9), "needs a seed"),
    ] {
        assert_refused(config, cause);
    }
    let huge = LoaderConfig::new([SHARDS], usize::MAX, LastBatch::Allow).interleave(usize::MAX);
    let huge = huge.epochs(Epochs::once().shuffled(u64::MAX)).shuffle_buffer(usize::MAX);
    assert_eq!(load(&huge).unwrap()[0].items.len(), 123);
    assert_eq!(load(&huge.shard(usize::MAX - 1, usize::MAX)).unwrap(), []);
    let no_workers = Coordinator::run(|c| {
        Ok(c.map(QueueConfig::fifo("m", 1), 0, [Ok::<_, Error>(1)], Ok).map(drop))
    });
    assert_invalid(no_workers.unwrap().value, "has 0 workers");
}

#[test]
fn epochs_that_give_nothing_are_an_error_unless_other_hosts_may_have_it_all() {
    let endless = Epochs::forever();
    let skipping = LoaderConfig::new([SHARDS], 124, LastBatch::Skip).split_epochs(true);
    for (config, cause) in [
        (config([EMPTY]), "every file is empty: tests/data/records/empty.tfrecord"),
        (config([EMPTY, EMPTY]).epochs(endless), "every file is empty"),
        (config([SHARDS]).shard(200, 300).epochs(endless), "no records for shard 200 of 300"),
        (skipping.epochs(endless), "every batch would be skipped"),
    ] {
        let error = load(&config).unwrap_err();
        assert!(error.errors().len() == 1 && error.to_string().contains(cause), "{error}");
    }
    let many = Epochs::count(u64::MAX);
    assert_eq!(load(&config([SHARDS]).shard(200, 300).epochs(many)).unwrap(), []);
}

#[test]
fn a_short_batch_can_be_an_error() {
    let error = load(&LoaderConfig::new([SHARDS], 100, LastBatch::Fail)).unwrap_err();
    let shortfall = error.first().find::<Error>().and_then(Error::shortfall);
    assert_eq!(shortfall, Some((100, 23)), "{error}");
    assert_eq!(error.discarded(), 23);
}

#[test]
fn a_map_passes_on_every_item_in_order() {
    let files = paths([SHARDS]).unwrap();
    let contents = files.clone().into_iter().map(fs::read);
    let run = Coordinator::run(|c| {
        let sizes =
            c.map(QueueConfig::fifo("sizes", 4), 3, contents, |bytes| Ok(bytes.len() as u64))?;
        Ok(sizes.into_iter().collect::<Result<Vec<_>, _>>()?)
    });
    let expected = files.iter().map(|path| path.metadata().unwrap().len());
    assert_eq!(run.unwrap().value, Vec::from_iter(expected));
}

#[test]
fn damage_follows_the_same_batches_through_a_map_and_can_be_resumed_past() {
    let config = LoaderConfig::new([SHARDS, DAMAGED, SHARDS], 1, LastBatch::Allow);
    let length = |record: &[u8]| Ok(record.len());
    let mut seen = Vec::new();
    let run = Coordinator::run(|c| {
        let mapped = c.map(QueueConfig::fifo("mapped", 4), 3, config.start(c, length)?, Ok)?;
        Ok(mapped.into_iter().try_for_each(|batch| batch.map(|batch| seen.push(batch)))?)
    });
    let error = run.unwrap_err();
    assert!(
        error.errors().len() == 1 && error.first().find::<record::Error>().is_some(),
        "{error}"
    );
    assert_eq!(seen.len(), 123 + 6, "{error}");

    let config =
        config.resume(seen.pop().unwrap().position).options(ReadOptions::new().salvage(true));
    let run = Coordinator::run(|c| {
        let mut loader = config.start(c, length)?;
        Ok((loader.by_ref().collect::<Result<Vec<_>, _>>()?.len(), loader.skipped().regions))
    });
    assert!(matches!(run.unwrap().value, (123.., 1)));
}

#[test]
fn salvaging_new_damage_behind_a_position_is_refused() {
    let (_folder, files) = numbered_files::<3>();
    let position = numbers(&shuffled(&files), 200).unwrap().pop().unwrap().position;
    flip_record(&files[1], 500);
    let cause =
        format!("this file has other records than were read before it: {}", files[1].display());
    assert_refused(salvaging(shuffled(&files).resume(position)), &cause);
}

fn file_of(records: impl Iterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut writer = record::Writer::new(Vec::new(), record::Compression::None);
    records.for_each(|record| writer.write(record.as_ref()).unwrap());
    writer.finish().unwrap()
}

/// Files of 1,000 records, each of which is a number and takes 24 bytes.
fn numbered_files<const N: usize>() -> (tempfile::TempDir, [PathBuf; N]) {
    let folder = tempfile::tempdir().unwrap();
    let files = std::array::from_fn(|file| {
        let (path, first) = (folder.path().join(file.to_string()), 1_000 * file as u64);
        fs::write(&path, file_of((first..first + 1_000).map(u64::to_le_bytes))).unwrap();
        path
    });
    (folder, files)
}

fn flip_record(path: &Path, record: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[24 * record + 14] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn number(record: &[u8]) -> Result<u64, BoxError> {
    Ok(u64::from_le_bytes(record[..8].try_into()?))
}

/// Up to this many batches of numbers.
fn numbers(config: &LoaderConfig, most: usize) -> Result<Vec<Batch<u64>>, String> {
    let run =
        Coordinator::run(|c| Ok(config.start(c, number)?.take(most).collect::<Result<_, _>>()?));
    run.map(|run| run.value).map_err(|error| error.to_string())
}

fn salvaging(config: LoaderConfig) -> LoaderConfig {
    config.options(ReadOptions::new().salvage(true))
}

#[test]
fn hosts_that_salvage_a_divided_file_agree_on_its_records_or_one_refuses() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..20 {
        let (_folder, files) = numbered_files::<3>();
        let config = config(&files).epochs(Epochs::once().shuffled(seed)).shuffle_buffer(16);
        let hosts = [0, 1].map(|host| config.clone().interleave(1).shard(host, 2));
        let before = hosts.clone().map(|host| numbers(&host, 20 + 5 * seed as usize).unwrap());
        flip_record(&files[2], 700);
        let resumed = hosts.iter().zip(&before).map(|(host, before)| {
            let position = before.last().unwrap().position.clone();
            numbers(&salvaging(host.clone().resume(position)), usize::MAX)
        });
        match resumed.collect::<Result<Vec<_>, _>>() {
            Ok(rest) => {
                let batches = [before.concat(), rest.concat()].concat();
                let mut all = Vec::from_iter(batches.into_iter().flat_map(|batch| batch.items));
                all.sort();
                assert!(all.into_iter().eq((0..3_000).filter(|&own| own != 2_700)), "{seed}");
                accepted += 1;
            }
            Err(error) => {
                assert!(error.contains(&format!(": {}", files[2].display())), "{error}");
                refused += 1;
            }
        }
    }
    assert!(accepted > 2 && refused > 2, "{accepted}, {refused}");
}

#[test]
fn damage_in_a_divided_file_is_part_of_the_shards() {
    for has_equal_shards in [false, true] {
        let (_folder, files) = numbered_files::<1>();
        let config = salvaging(config(&files).shard(1, 2).equal_shards(has_equal_shards));
        let checksum =
            || Coordinator::run(|c| Ok(config.start(c, number)?.shard_checksum())).unwrap().value;
        let whole = checksum();
        flip_record(&files[0], 700);
        let (damaged, batches) = (checksum(), numbers(&config, usize::MAX).unwrap());
        let resumed = config.clone().resume(batches[0].position.clone());
        assert_eq!(numbers(&resumed, usize::MAX).unwrap(), batches[1..]);

        [700, 701].into_iter().for_each(|record| flip_record(&files[0], record));
        assert!(whole != damaged && ![whole, damaged].contains(&checksum()));
        assert_refused(resumed, &format!("these have damage: {}", files[0].display()));
    }
}

#[test]
fn other_damage_in_a_divided_file_is_an_error_before_any_record_of_another_host() {
    for (is_repaired, has_equal_shards) in [(false, false), (true, false), (false, true)] {
        let (_folder, files) = numbered_files::<3>();
        is_repaired.then(|| flip_record(&files[2], 700));
        let config = config(&files).shard(1, 2).equal_shards(has_equal_shards);
        let mut last = 0;
        let run = Coordinator::run(|c| {
            let mut loader = salvaging(config).readers(1).read_ahead(4).start(c, number)?;
            flip_record(&files[2], 700);
            Ok(loader.try_for_each(|batch| batch.map(|batch| last = batch.items[7]))?)
        });
        assert!(run.unwrap_err().to_string().contains("it has other damage"));
        assert!((2_680..2_700).contains(&last), "{last}");
    }
}

#[test]
fn one_host_with_equal_shards_resumes_past_new_damage() {
    let (_folder, files) = numbered_files::<1>();
    let config = config(&files).equal_shards(true);
    let position = numbers(&config, 1).unwrap().remove(0).position;
    flip_record(&files[0], 700);
    let rest = numbers(&salvaging(config).resume(position), usize::MAX).unwrap();
    assert_eq!(rest.iter().map(|batch| batch.items.len()).sum::<usize>(), 991);
}

#[test]
fn a_file_that_is_cut_is_named() {
    let (_folder, files) = numbered_files::<5>();
    let position = numbers(&config(&files), 1).unwrap().remove(0).position;
    fs::File::options().write(true).open(&files[3]).unwrap().set_len(24 * 250).unwrap();
    assert_refused(config(&files).resume(position), &format!(", at {}", files[3].display()));
}

#[test]
fn payloads_that_end_with_their_own_checksum_are_told_apart() {
    let (_folder, files) = numbered_files::<1>();
    let write = |ids: &[u64]| {
        let payload = |id: [u8; 8]| [&id[..], &crc32c::crc32c(&id).to_le_bytes()].concat();
        fs::write(&files[0], file_of(ids.iter().map(|id| payload(id.to_le_bytes())))).unwrap();
    };
    let mut ids = Vec::from_iter(0..1_000);
    write(&ids);
    let position = numbers(&config(&files), 60).unwrap().pop().unwrap().position;
    ids[300..700].reverse();
    write(&ids);
    assert_refused(config(&files).resume(position), "other records than were read before it");
}

#[test]
fn a_file_of_another_format_is_refused_at_the_start() {
    for salvage in [false, true] {
        let config = config([SHARDS, "Cargo.toml"]).options(ReadOptions::new().salvage(salvage));
        assert_refused(config, "Cargo.toml: record 0 at offset 0: not a record file");
    }
    let (_folder, files) = copy_of_shards();
    let whole = fs::read(&files[0]).unwrap();
    fs::write(&files[0], [b"rubbish before the first record", &whole[..]].concat()).unwrap();
    let salvaged = load(&config(&files).options(ReadOptions::new().salvage(true))).unwrap();
    assert_eq!(salvaged.iter().map(|batch| batch.items.len()).sum::<usize>(), 123);
}

#[test]
#[cfg(unix)]
fn a_save_keeps_the_mode_and_removes_a_draft_that_a_kill_left() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let (folder, batches) = (tempfile::tempdir().unwrap(), load(&config([SHARDS])).unwrap());
    let path = folder.path().join("position");
    batches[0].position.save(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o400)).unwrap();
    let draft = format!(".selvedge-{:08x}-AbC123", crc32c::crc32c(b"position"));
    fs::write(folder.path().join(draft), "selvedge-pos").unwrap();
    std::thread::scope(|scope| {
        for Batch { position, .. } in &batches[..4] {
            let save_and_load =
                || position.save(&path).map(|()| Position::load(&path).unwrap().unwrap());
            scope.spawn(move || (0..10).for_each(|_| drop(save_and_load().unwrap())));
        }
    });
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o400);

    // Only root can give a file away.
    let owner = std::os::unix::fs::chown(&path, Some(1234), Some(4321)).map(|()| (1234, 4321));
    batches[0].position.save(&path).unwrap();
    let saved = fs::metadata(&path).unwrap();
    assert!(owner.is_err() || owner.is_ok_and(|owner| owner == (saved.uid(), saved.gid())));

    let error = batches[0].position.save(folder.path().join("missing/.")).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::NotFound);

    let link = folder.path().join("link");
    std::os::unix::fs::symlink("missing", &link).unwrap();
    let error = batches[0].position.save(&link).unwrap_err().to_string();
    assert!(error.contains("symbolic link") && link.is_symlink(), "{error}");
}

/// These change what the whole process has, so each gets one of its own.
#[cfg(target_os = "linux")]
mod alone {
    use std::process::Command;

    use super::*;

    #[test]
    fn each_passes() {
        let tests = [
            ("a_change_of_folder_moves_no_file", ""),
            ("the_working_folder_may_be_renamed", ""),
            ("running_out_of_descriptors_is_no_change_to_a_file", "ulimit -n 32;"),
            ("a_thread_that_cannot_start_is_named", "export RUST_MIN_STACK=1000000000000000;"),
        ];
        for (test, setting) in tests {
            let script =
                format!("{setting} exec \"$0\" --exact alone::{test} --ignored --test-threads 1");
            let output = Command::new("sh")
                .args(["-c", &script])
                .arg(std::env::current_exe().unwrap())
                .output();
            let printed = String::from_utf8(output.unwrap().stdout).unwrap();
            assert!(printed.contains("ok. 1 passed"), "{printed}");
        }
    }

    #[test]
    #[ignore = "run by `each_passes`"]
    fn a_change_of_folder_moves_no_file() {
        let run = Coordinator::run(|c| {
            let loader = config([SHARDS]).read_ahead(4).readers(1).start(c, id)?;
            let files = Files::start(c, [SHARDS], Epochs::once())?;
            std::env::set_current_dir("/")?;
            Ok((
                loader.collect::<Result<Vec<_>, _>>()?.len(),
                files.records().collect::<Result<Vec<_>, _>>()?.len(),
            ))
        });
        assert_eq!(run.unwrap().value, (16, 123));
    }

    #[test]
    #[ignore = "run by `each_passes`"]
    fn the_working_folder_may_be_renamed() {
        let ((folder, _), other) = (numbered_files::<2>(), tempfile::tempdir().unwrap());
        std::env::set_current_dir(&folder).unwrap();
        let run = Coordinator::run(|c| {
            let loader = config(["0", "1"]).read_ahead(4).readers(1).start(c, number)?;
            fs::rename(&folder, &other)?;
            Ok(loader.collect::<Result<Vec<_>, _>>()?.len())
        });
        assert_eq!(run.unwrap().value, 250);
    }

    #[test]
    #[ignore = "run by `each_passes`"]
    fn running_out_of_descriptors_is_no_change_to_a_file() {
        let error = load(&config([SHARDS; 20]).interleave(60).readers(1)).unwrap_err().to_string();
        assert!(error.contains("Too many open files") && !error.contains("has changed"), "{error}");
    }

    #[test]
    #[ignore = "run by `each_passes`"]
    fn a_thread_that_cannot_start_is_named() {
        let error = load(&config([SHARDS]).readers(1)).unwrap_err().to_string();
        assert!(error.starts_with("\"reader 0\" failed: cannot start its thread"), "{error}");
    }
}
