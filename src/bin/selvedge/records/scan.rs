//! Going through one file's records, with progress.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use selvedge::protocol::text::counted;
use selvedge::record::{Compression, Error, ReadOptions, Reader, Skipped};

use crate::terminal::Progress;

#[derive(clap::Args)]
pub struct Input {
    /// Skip damage in a plain file, and resume at the next valid record
    #[arg(long)]
    salvage: bool,
    /// Refuse larger records [default: 1 GiB]
    #[arg(long, value_name = "BYTES")]
    max_record_size: Option<u64>,
    /// Plain, gzip or zlib, whatever their names; - is standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
}

/// A visitor that stops may give a reason why it cannot use the record.
pub type Flow = ControlFlow<Option<String>>;

/// What was found in a file.
#[derive(Default)]
pub struct Scan {
    pub path: PathBuf,
    pub compression: Compression,
    pub records: u64,
    pub skipped: Skipped,
    pub error: Option<Error>,
    /// Why the command could not use a record.
    pub refusal: Option<String>,
}

impl Scan {
    pub fn problem(&self) -> Option<String> {
        let Skipped { regions, bytes, .. } = self.skipped;
        let skipped = || {
            format!(
                "{}: skipped {} of damage in {}",
                self.path.display(),
                counted(bytes, "byte"),
                counted(regions, "place")
            )
        };
        self.error
            .as_ref()
            .map(Error::to_string)
            .or(self.refusal.clone())
            .or_else(|| (regions > 0).then(skipped))
    }

    pub fn contents(&self) -> String {
        let compression = if self.compression == Compression::None {
            "plain".to_owned()
        } else {
            self.compression.to_string()
        };
        format!("{}, {compression}", counted(self.records, "record"))
    }
}

impl Input {
    /// Calls `visit` with each record and its number.
    pub fn scan(
        &self,
        path: &Path,
        shows_progress: bool,
        visit: impl FnMut(&[u8], u64) -> Flow,
    ) -> Scan {
        let options = self
            .max_record_size
            .into_iter()
            .fold(ReadOptions::new(), ReadOptions::max_record_size)
            .salvage(self.salvage);
        let (mut scan, progress) =
            (Scan { path: path.to_owned(), ..Scan::default() }, Progress::new(shows_progress));
        let result = if path == Path::new("-") {
            options
                .read_from(io::stdin().lock(), path)
                .and_then(|reader| read(reader, &mut scan, progress, visit))
        } else {
            options.open(path).and_then(|reader| read(reader, &mut scan, progress, visit))
        };
        Scan { error: result.err(), ..scan }
    }
}

fn read(
    mut reader: Reader<impl Read>,
    scan: &mut Scan,
    mut progress: Progress,
    mut visit: impl FnMut(&[u8], u64) -> Flow,
) -> Result<(), Error> {
    scan.compression = reader.compression();
    let mut last_shown = 0;
    while let Some(record) = reader.read()? {
        let flow = visit(record, scan.records);
        scan.records += 1;
        if let ControlFlow::Break(refusal) = flow {
            scan.refusal =
                refusal.map(|why| format!("{}: {}: {why}", scan.path.display(), reader.position()));
            break;
        }
        let megabytes = reader.position().offset / 1_000_000;
        if std::mem::replace(&mut last_shown, megabytes) != megabytes {
            let records = counted(scan.records, "record");
            progress.show(|| format!("{records}, {megabytes} MB: {}", scan.path.display()));
        }
    }
    scan.skipped = reader.skipped();
    Ok(())
}
