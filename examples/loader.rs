//! Reads record files into batches that can be repeated and resumed, and prints their `id`s.
//!
//!     cargo run --example loader -- --size 8 --seed 7 'tests/data/records/ids-*.tfrecord'

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use selvedge::example::Example;
use selvedge::input::{Epochs, LoaderConfig, Position};
use selvedge::{BoxError, Coordinator, LastBatch};

/// Reads record files into batches, and prints the `id`s of each on one line
#[derive(Parser)]
struct Arguments {
    /// Records in a batch. The last batch of each epoch may be smaller
    #[arg(long, value_name = "N", default_value_t = 64)]
    size: usize,
    /// Passes over the files
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u64,
    /// Shuffle, with this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Threads that read. They change no batch
    #[arg(long, value_name = "N", default_value_t = 4)]
    readers: usize,
    /// Read only share I of N, counted from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = shard)]
    shard: (usize, usize),
    /// Resume from this file if it exists, and write it on stopping
    #[arg(long, value_name = "FILE")]
    position: Option<PathBuf>,
    /// Stop after this many batches
    #[arg(long, value_name = "BATCHES")]
    stop_after: Option<usize>,
    /// TFRecord files, plain or compressed, or patterns
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    numbers.ok_or("expected two numbers, such as 0/4")
}

fn load(arguments: &Arguments, c: &Coordinator) -> Result<(), BoxError> {
    let (epochs, (index, count)) = (Epochs::count(arguments.epochs), arguments.shard);
    let mut loader = LoaderConfig::new(&arguments.files, arguments.size, LastBatch::Allow)
        .epochs(arguments.seed.map_or(epochs, |seed| epochs.shuffled(seed)))
        .split_epochs(true)
        .readers(arguments.readers)
        .shard(index, count)
        .resume(arguments.position.as_ref().map(Position::load).transpose()?.flatten())
        .start(c, |record| Ok(Example::parse(record)?.one::<i64>("id")?))?;

    let save = |position: &Position| arguments.position.iter().try_for_each(|to| position.save(to));
    // A file that cannot be written should not come to light only after the run.
    save(loader.position())?;

    let (mut output, mut ending) = (BufWriter::new(io::stdout().lock()), Ok(()));
    for batch in loader.by_ref().take(arguments.stop_after.unwrap_or(usize::MAX)) {
        match batch {
            Ok(batch) => {
                let ids: Vec<_> = batch.items.iter().map(i64::to_string).collect();
                writeln!(output, "{}", ids.join(" "))?;
            }
            Err(error) => ending = Err(error.into()),
        }
    }
    // The position must not get ahead of what has been printed.
    output.flush()?;
    save(loader.position())?;
    ending
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let Err(error) = Coordinator::run(|c| load(&arguments, c)) else { return ExitCode::SUCCESS };
    let cause = error.first().find::<io::Error>().map(io::Error::kind);
    if cause == Some(io::ErrorKind::BrokenPipe) && arguments.position.is_none() {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
