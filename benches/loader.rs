//! The ordered loader, against the unordered pipeline and deterministic tf.data.

use std::hint::black_box;
use std::io::Cursor;
use std::path::PathBuf;
use std::time::Duration;

use selvedge::input::{Epochs, Files, LoaderConfig, Position};
use selvedge::record::{Compression, Writer};
use selvedge::{BoxError, Coordinator, LastBatch, QueueConfig};

use crate::records::{compare, image_row, shards, small_row, tf_data, IMAGES, SMALL};
use crate::table::{medians, row, Target};

const READERS: usize = 2;
const SHUFFLE_BUFFER: usize = 1024;
const ROUNDS: usize = 15;

type Parse<T> = fn(&[u8]) -> Result<T, BoxError>;

fn config(paths: &[PathBuf], shuffles: bool) -> LoaderConfig {
    let config = LoaderConfig::new(paths, 64, LastBatch::Allow).readers(READERS);
    match shuffles {
        true => config.epochs(Epochs::once().shuffled(1)).shuffle_buffer(SHUFFLE_BUFFER),
        false => config.interleave(4),
    }
}

/// Takes this many batches. Returns the number of records, and the position after them.
fn ordered<T: Send + 'static>(
    config: &LoaderConfig,
    parse: Parse<T>,
    batches: usize,
) -> (usize, Position) {
    let run = Coordinator::run(|c| {
        let mut loader = config.start(c, parse)?;
        let sizes = loader.by_ref().take(batches).map(|batch| Ok(black_box(batch?).items.len()));
        Ok((sizes.sum::<Result<_, BoxError>>()?, loader.position().clone()))
    });
    run.unwrap().value
}

fn unordered<T: Send + 'static>(
    paths: &[PathBuf],
    parse: Parse<T>,
    capacity: usize,
    shuffles: bool,
) -> usize {
    let queue = match shuffles {
        true => QueueConfig::shuffle("batches", SHUFFLE_BUFFER + capacity, SHUFFLE_BUFFER, 1),
        false => QueueConfig::fifo("batches", capacity),
    };
    let run = Coordinator::run(|c| {
        let files = Files::start(c, paths, Epochs::once())?;
        let readers = (0..READERS).map(|_| files.parse(parse));
        let batches = c.batch_join_many(queue, 64, LastBatch::Allow, readers)?;
        batches.map(|batch| Ok(black_box(batch?).len())).sum()
    });
    run.unwrap().value
}

/// One shuffled epoch over the small records, listed this many times.
pub fn load_times(times: u64) {
    let paths = vec![shards("small"); 4 * times as usize].concat();
    assert_eq!(ordered(&config(&paths, true), small_row, usize::MAX).0, 4 * times as usize * SMALL);
}

/// One shuffled epoch of small records that each parse into 600 KB, with the default read-ahead.
pub fn load_large_items(records: u64) {
    let mut writer = Writer::new(Vec::new(), Compression::None);
    (0..records / 4).for_each(|id| writer.write(&id.to_le_bytes()).unwrap());
    let file = writer.finish().unwrap();
    let config = LoaderConfig::new(["a", "b", "c", "d"], 32, LastBatch::Allow).readers(READERS);
    let config = config.open_with(move |_| Ok(Cursor::new(file.clone())));
    let config = config.epochs(Epochs::once().shuffled(1)).shuffle_buffer(256);
    let run = Coordinator::run(|c| {
        // The consumer is the slower, so the readers get as far ahead as they may.
        for batch in config.start(c, |_| Ok(vec![1_u8; 600_000]))? {
            black_box(batch?);
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    });
    run.unwrap();
}

fn against_unordered<T: Send + 'static>(
    name: &str,
    records: usize,
    capacity: usize,
    parse: Parse<T>,
) {
    let paths = shards(name);
    for (order, config, shuffles) in [
        ("shuffled", config(&paths, true), true),
        ("interleaved", config(&paths, false), false),
        ("in file order", config(&paths, false).interleave(1), false),
    ] {
        let config = config.read_ahead(capacity / READERS);
        let times = medians(
            ROUNDS,
            [&|| assert_eq!(ordered(&config, parse, usize::MAX).0, records), &|| {
                assert_eq!(unordered(&paths, parse, capacity, shuffles), records)
            }],
        );
        compare(&format!("Loader, {name}, {order}: over unordered"), records, times, 0.8);
    }
}

pub fn run() {
    against_unordered("small", SMALL, 4096, small_row);
    against_unordered("images", IMAGES, 64, image_row);

    let paths = shards("small");
    let interleaved = config(&paths, false);
    let tuned = interleaved.clone().read_ahead(8192);
    let [by_default, ours] = medians(
        ROUNDS,
        [&|| _ = ordered(&interleaved, small_row, usize::MAX), &|| {
            _ = ordered(&tuned, small_row, usize::MAX)
        }],
    );
    compare("Loader, small: default read-ahead over 8,192", SMALL, [by_default, ours], 0.5);
    let work = "Loader, small: over deterministic tf.data";
    match tf_data("small", &paths, &["--deterministic"]) {
        Some(peer) => compare(work, SMALL, [ours, peer], 5.0),
        None => println!("{work:<58} needs SELVEDGE_TF_PYTHON"),
    }

    let (shuffled, batches) = (config(&paths, true), SMALL / 64 * 9 / 10);
    let resumed = shuffled.clone().resume(ordered(&shuffled, small_row, batches).1);
    let [resuming, loading] = medians(
        ROUNDS,
        [&|| _ = ordered(&resumed, small_row, 1), &|| {
            _ = ordered(&shuffled, small_row, batches + 1)
        }],
    );
    let figures = format!("{:.0} ms; peer {:.0} ms", resuming * 1e3, loading * 1e3);
    row(
        "Resuming at nine tenths: speed over loading up to there",
        loading / resuming,
        Target::AtLeast(1.0),
        &figures,
    );
}
