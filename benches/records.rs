//! Reading and parsing, against `cat`, the `tfrecord` crate and tf.data.
//!
//! tf.data is run only if `SELVEDGE_TF_PYTHON` names a Python with TensorFlow.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use selvedge::example::{Example, ExampleBuilder};
use selvedge::input::{Epochs, Files};
use selvedge::record::{Compression, FileWriter, Reader};
use selvedge::{BoxError, Coordinator, LastBatch, QueueConfig};

use crate::table::{medians, row, Target};

const SHARDS: usize = 4;
pub const IMAGES: usize = 5_120;
pub const SMALL: usize = 1_000_000;
const WORDS: [&str; 8] = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath"];

/// Writes the data set, unless an earlier run did.
pub fn shards(name: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-data");
    std::fs::create_dir_all(&folder).unwrap();
    let paths: Vec<_> =
        (0..SHARDS).map(|shard| folder.join(format!("{name}-{shard}.tfrecord"))).collect();
    let mut rng = fastrand::Rng::with_seed(0);
    for path in paths.iter().filter(|path| !path.exists()) {
        let mut writer = FileWriter::create(path, Compression::None).unwrap();
        for index in 0..if name == "images" { IMAGES } else { SMALL } / SHARDS {
            let example = ExampleBuilder::new().int64s("label", [index as i64 % 10]);
            let example = if name == "images" {
                let mut pixels = vec![0; 128 * 128 * 3];
                rng.fill(&mut pixels);
                example.bytes("img_row", [pixels])
            } else {
                let text = [(); 5].map(|()| WORDS[rng.usize(..WORDS.len())]).join(" ");
                example
                    .int64s("id", [rng.u32(..).into()])
                    .floats("score", [rng.f32()])
                    .bytes("text", [text])
            };
            writer.write(&example.encode()).unwrap();
        }
        writer.finish().unwrap();
    }
    paths
}

fn image(record: &[u8]) -> Result<(i64, &[u8]), BoxError> {
    let example = Example::parse(record)?;
    Ok((example.one("label")?, example.one("img_row")?))
}

fn small(record: &[u8]) -> Result<(i64, i64, f32, &[u8]), BoxError> {
    let example = Example::parse(record)?;
    Ok((example.one("label")?, example.one("id")?, example.one("score")?, example.one("text")?))
}

/// Owns its text, as a batch must.
pub fn small_row(record: &[u8]) -> Result<(i64, i64, f32, Vec<u8>), BoxError> {
    small(record).map(|(label, id, score, text)| (label, id, score, text.to_vec()))
}

pub fn image_row(record: &[u8]) -> Result<(i64, Vec<u8>), BoxError> {
    image(record).map(|(label, pixels)| (label, pixels.to_vec()))
}

fn read_all(paths: &[PathBuf], visit: impl Fn(&[u8])) {
    for path in paths {
        let mut reader = Reader::open(path).unwrap();
        while let Some(record) = reader.read().unwrap() {
            visit(record);
        }
    }
}

/// Files to parsed batches of 64. Returns how many records there were.
pub fn pipeline<T: Send + 'static>(
    paths: &[PathBuf],
    epochs: u64,
    capacity: usize,
    parse: fn(&[u8]) -> Result<T, BoxError>,
) -> usize {
    let run = Coordinator::run(|c| {
        let files = Files::start(c, paths, Epochs::count(epochs))?;
        let readers = (0..2).map(|_| files.parse(parse));
        let batches = c.batch_join_many(
            QueueConfig::fifo("batches", capacity),
            64,
            LastBatch::Allow,
            readers,
        )?;
        batches.map(|batch| Ok(black_box(batch?).len())).sum()
    });
    run.unwrap().value
}

/// Builds the program that runs the `tfrecord` crate.
fn tfrecord_peer() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peer");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/tools/tfrecord_peer"));
    assert!(cargo
        .args(["build", "--release", "--quiet", "--target-dir"])
        .arg(&target)
        .status()
        .unwrap()
        .success());
    target.join("release/tfrecord_peer")
}

/// The seconds that tuned tf.data takes for one pass.
pub fn tf_data(name: &str, paths: &[PathBuf], flags: &[&str]) -> Option<f64> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/tools/tfdata_baseline.py");
    let mut python = Command::new(std::env::var_os("SELVEDGE_TF_PYTHON")?);
    let output = python.arg(script).arg(paths[0].parent()?).arg(name).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().last()?.split(' ').next()?.parse().ok()
}

pub fn compare(work: &str, records: usize, [ours, peer]: [f64; 2], target: f64) {
    let rate = |time: f64| records as f64 / time / 1e3;
    row(
        work,
        peer / ours,
        Target::AtLeast(target),
        &format!("{:.0}k records/s; peer {:.0}k", rate(ours), rate(peer)),
    );
}

pub fn run() {
    let (images, smalls) = (shards("images"), shards("small"));
    let cat = || {
        assert!(Command::new("cat").args(&images).stdout(Stdio::null()).status().unwrap().success())
    };
    let times =
        medians(9, [&|| read_all(&images, |record| _ = black_box(image(record).unwrap())), &cat]);
    compare("One reader, images: over cat", IMAGES, times, 0.6);

    let peer = tfrecord_peer();
    let peer = || {
        assert_eq!(
            Command::new(&peer).args(&smalls).output().unwrap().stdout,
            format!("{SMALL}\n").as_bytes()
        )
    };
    let times =
        medians(5, [&|| read_all(&smalls, |record| _ = black_box(small(record).unwrap())), &peer]);
    compare("One reader, small records: over the tfrecord crate", SMALL, times, 7.0);

    let sets: [(_, _, _, _, &dyn Fn()); 2] = [
        ("images", &images, IMAGES, 2.0, &|| {
            assert_eq!(pipeline(&images, 1, 64, image_row), IMAGES)
        }),
        ("small", &smalls, SMALL, 5.0, &|| {
            assert_eq!(pipeline(&smalls, 1, 4096, small_row), SMALL)
        }),
    ];
    for (name, paths, records, target, ours) in sets {
        let ([ours], work) =
            (medians(9, [ours]), format!("Files to batches of 64, {name}: over tuned tf.data"));
        match tf_data(name, paths, &[]) {
            Some(peer) => compare(&work, records, [ours, peer], target),
            None => println!(
                "{work:<58} needs SELVEDGE_TF_PYTHON; ours is {:.0}k records/s",
                records as f64 / ours / 1e3
            ),
        }
    }
}
