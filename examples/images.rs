//! The classic image pipeline: read, decode to 128×128×3, shuffle, and batch.
//!
//!     cargo run --example images -- tests/data/records/images.tfrecord

use selvedge::example::Example;
use selvedge::input::{Epochs, Files};
use selvedge::{BoxError, Coordinator, LastBatch, QueueConfig, RunError};

const SHAPE: [usize; 3] = [128, 128, 3];
const SEED: u64 = 1;

struct Image {
    label: i64,
    pixels: Vec<u8>,
}

fn decode(record: &[u8]) -> Result<Image, BoxError> {
    let example = Example::parse(record)?;
    Ok(Image { label: example.one("label")?, pixels: example.decode_raw("img_row", &SHAPE)? })
}

fn main() -> Result<(), RunError> {
    Coordinator::run(|c| {
        let files = Files::start(c, std::env::args_os().skip(1), Epochs::count(4).shuffled(SEED))?;
        let readers = [files.parse(decode), files.parse(decode)];
        let queue = QueueConfig::shuffle("images", 32, 8, SEED);
        for batch in c.batch_join_many(queue, 5, LastBatch::Allow, readers)? {
            let batch = batch?;
            let labels: Vec<_> = batch.iter().map(|image| image.label).collect();
            let bytes: usize = batch.iter().map(|image| image.pixels.len()).sum();
            println!("{} images of {SHAPE:?}, {bytes} bytes, labels {labels:?}", batch.len());
        }
        Ok(())
    })?;
    Ok(())
}
