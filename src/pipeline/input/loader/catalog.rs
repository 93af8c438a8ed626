//! The loader's files as they are at the start, and how to tell them from others.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::paths::{paths, unreadable};
use crate::pipeline::input::record_file::Open;

/// This much of each end of a file goes into the checksum.
const SAMPLE: u64 = 4096;

#[derive(Clone)]
pub(super) struct Entry {
    pub path: PathBuf,
    /// Of a file from a custom opener, no more than [`SAMPLE`].
    pub size: u64,
    /// The checksum of its ends. A custom opener may be slow, so its files are not sampled again.
    ends: Option<u32>,
}

pub(super) struct Catalog {
    pub files: Vec<Entry>,
    /// Of each file's name, size and ends. It leaves out folders, so the files may be moved.
    pub checksum: u32,
}

impl Catalog {
    /// With `open`, the names are its own affair, so none is a pattern.
    pub fn of(names: &[PathBuf], open: Option<&Open>) -> Result<Self, Error> {
        let names = if open.is_some() { names.to_vec() } else { paths(names)? };
        let (mut files, mut checksum) = (Vec::new(), 0);
        for path in names {
            let (size, ends) = sample(&path, open).map_err(|error| unreadable(&path, error))?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let parts = [name.as_bytes(), &size.to_le_bytes(), &ends];
            checksum = parts.into_iter().fold(checksum, crc32c::crc32c_append);
            files.push(Entry { path, size, ends: open.is_none().then(|| crc32c::crc32c(&ends)) });
        }
        Ok(Self { files, checksum })
    }
}

impl Entry {
    pub fn check_is_unchanged(&self) -> Result<(), BoxError> {
        let Some(ends) = self.ends else { return Ok(()) };
        let change = match sample(&self.path, None) {
            Err(error) => format!("it cannot be read: {error}"),
            Ok((size, _)) if size != self.size => {
                format!("it had {} bytes, and has {size}", self.size)
            }
            Ok((_, now)) if crc32c::crc32c(&now) != ends => "its contents differ".to_owned(),
            Ok(_) => return Ok(()),
        };
        Err(format!("{} has changed since the loader started: {change}", self.path.display())
            .into())
    }
}

fn sample(path: &Path, open: Option<&Open>) -> io::Result<(u64, Vec<u8>)> {
    let mut ends = Vec::new();
    if let Some(open) = open {
        open(path)?.take(SAMPLE).read_to_end(&mut ends)?;
        return Ok((ends.len() as u64, ends));
    }
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file, so it cannot be read again"));
    }
    let mut file = File::open(path)?;
    (&file).take(SAMPLE).read_to_end(&mut ends)?;
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(SAMPLE).max(SAMPLE)))?;
    file.take(SAMPLE).read_to_end(&mut ends)?;
    Ok((metadata.len(), ends))
}
