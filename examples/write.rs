//! Writes examples in each compression, and a sequence example, to a folder.
//!
//!     cargo run --example write -- FOLDER

use std::path::PathBuf;

use selvedge::example::{ExampleBuilder, SequenceExampleBuilder};
use selvedge::record::{Compression, FileWriter};
use selvedge::BoxError;

fn main() -> Result<(), BoxError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("give a folder to write to")?);
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        let mut writer = FileWriter::create(
            folder.join(format!("examples-{compression}.tfrecord")),
            compression,
        )?;
        for index in 0..1000 {
            let example = ExampleBuilder::new()
                .int64s("id", [index, -index])
                .floats("score", [index as f32 / 4.0])
                .bytes("text", vec![format!("row {index}"); index as usize % 3]);
            writer.write(&example.encode())?;
        }
        writer.finish()?;
    }

    let context = ExampleBuilder::new().int64s("id", [7]);
    let sequence =
        SequenceExampleBuilder::new(context).float_steps("frames", [[0.5, 1.0], [1.5, 2.0]]);
    let mut writer = FileWriter::create(folder.join("sequence.tfrecord"), Compression::None)?;
    writer.write(&sequence.encode())?;
    Ok(writer.finish()?)
}
