//! Reads record files into batches, and prints each batch's length.
//!
//!     cargo run --example batches -- --size 64 tests/data/records/ids-*-of-00003.tfrecord

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use selvedge::input::{Epochs, Files};
use selvedge::{Coordinator, LastBatch, QueueConfig};

const READERS: usize = 4;

/// Reads record files into batches, and prints each batch's length
#[derive(Parser)]
struct Arguments {
    /// Records in a batch
    #[arg(long)]
    size: usize,
    /// Passes over the files: a number, or "forever"
    #[arg(long, default_value = "1", value_parser = epochs)]
    epochs: Epochs,
    /// TFRecord files, plain or compressed, or patterns
    files: Vec<PathBuf>,
}

fn epochs(text: &str) -> Result<Epochs, &'static str> {
    match text {
        "forever" => Ok(Epochs::forever()),
        number => number.parse().map(Epochs::count).or(Err("expected a number, or \"forever\"")),
    }
}

fn main() -> ExitCode {
    let Arguments { size, epochs, files } = Arguments::parse();
    let run = Coordinator::run(|c| {
        let files = Files::start(c, files, epochs)?;
        let readers = (0..READERS).map(|_| files.records());
        for batch in
            c.batch_join(QueueConfig::fifo("batches", 256), size, LastBatch::Allow, readers)?
        {
            match writeln!(io::stdout(), "{}", batch?.len()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                printed => printed?,
            }
        }
        Ok(())
    });
    run.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |_| ExitCode::SUCCESS,
    )
}
