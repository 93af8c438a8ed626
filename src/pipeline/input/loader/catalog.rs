//! The loader's files as they are at the start, and how to tell them from others.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::checksum::Checksum;
use super::damage::Damage;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::paths::{paths, unreadable};
use crate::pipeline::input::record_file::Opener;
use crate::tfrecord::record::{ErrorKind, Reader};

/// This much of each end of a file goes into the checksum.
const SAMPLE: u64 = 4096;

#[derive(Clone)]
pub(super) struct Entry {
    pub path: PathBuf,
    /// Of a file from a custom opener, no more than [`SAMPLE`].
    pub size: u64,
    /// Of its name, size and ends.
    pub checksum: u32,
    /// How many it holds, if they were counted.
    pub records: Option<u64>,
    /// Known if it is salvaged, and has been read whole.
    pub damage: Option<Damage>,
    /// The checksum of its ends. A custom opener may be slow, so its files are not sampled again.
    ends: Option<u32>,
}

pub(super) struct Catalog {
    pub files: Vec<Entry>,
    /// Of each file's name, size and ends. It leaves out folders, so the files may be moved.
    pub checksum: u32,
}

impl Catalog {
    /// With a custom opener, the names are its own affair, so none is a pattern.
    pub fn of(names: &[PathBuf], opener: &Opener) -> Result<Self, Error> {
        let is_custom = opener.open.is_some();
        let names = if is_custom { names.to_vec() } else { paths(names)? };
        let (mut files, mut checksum) = (Vec::new(), 0);
        for path in names {
            let (size, ends) = sample(&path, opener).map_err(|error| unreadable(&path, error))?;
            expect_records(&path, &ends, opener)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let parts = [name.as_bytes(), &size.to_le_bytes(), &ends];
            let [own, all] =
                [0, checksum].map(|start| parts.into_iter().fold(start, crc32c::crc32c_append));
            checksum = all;
            let ends = (!is_custom).then(|| crc32c::crc32c(&ends));
            files.push(Entry { path, size, checksum: own, records: None, damage: None, ends });
        }
        Ok(Self { files, checksum })
    }

    pub fn checksum_of_each(&self) -> Checksum {
        let mut checksum = Checksum::default();
        self.files.iter().enumerate().for_each(|(place, own)| checksum.add(place, 0, own.checksum));
        checksum
    }

    /// `earlier` is a [`checksum_of_each`](Self::checksum_of_each), of as many files.
    pub fn only_change_since(&self, earlier: Checksum) -> Option<&Path> {
        let now = self.checksum_of_each();
        let mut places = (0..self.files.len()).filter(|&place| earlier.could_differ_by(now, place));
        places.next().filter(|_| places.next().is_none()).map(|place| &*self.files[place].path)
    }

    /// Reads every file to its end.
    pub fn count_records(&mut self, opener: &Opener) -> Result<(), Error> {
        let opener = opener.with_own_tally();
        let count = |entry: &mut Entry| -> Result<(), BoxError> {
            let (damage, count) = Damage::find(opener.open(&entry.path)?)?;
            (entry.damage, entry.records) =
                (opener.options.salvages().then_some(damage), Some(count));
            Ok(())
        };
        self.files.iter_mut().try_for_each(count).map_err(|cause| Error::failed(None, cause))
    }
}

/// Refuses a file of another format. Damage is left to be met in its turn.
fn expect_records(path: &Path, ends: &[u8], opener: &Opener) -> Result<(), Error> {
    let start = &ends[..ends.len().min(SAMPLE as usize)];
    let first = Reader::new(start, path).and_then(|mut reader| reader.read().map(drop));
    if !first.is_err_and(|error| error.kind() == ErrorKind::NotARecordFile) {
        return Ok(());
    }
    // Salvaging may find a record further on.
    let first = opener.with_own_tally().open(path).and_then(|mut file| file.read(|_| Ok(())));
    first.map(drop).map_err(|cause| Error::invalid_because("cannot load a file".to_owned(), cause))
}

impl Entry {
    /// Reads it whole, if salvaging could pass over any of it.
    pub fn find_damage(&mut self, opener: &Opener) -> Result<(), BoxError> {
        if self.damage.is_none() && opener.options.salvages() {
            let file = opener.with_own_tally().open(&self.path)?;
            if !file.is_compressed() {
                self.damage = Some(Damage::find(file)?.0);
            }
        }
        Ok(())
    }

    pub fn is_damaged(&self) -> bool {
        self.damage.as_ref().is_some_and(|damage| !damage.is_empty())
    }

    pub fn check_is_unchanged(&self, opener: &Opener) -> Result<(), BoxError> {
        let Some(ends) = self.ends else { return Ok(()) };
        let change = match sample(&self.path, opener) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => "it is gone".to_owned(),
            Err(error) => {
                return Err(
                    crate::tfrecord::record::Error::io("open", &self.path, None, error).into()
                )
            }
            Ok((size, _)) if size != self.size => {
                format!("it had {} bytes, and has {size}", self.size)
            }
            Ok((_, now)) if crc32c::crc32c(&now) != ends => "its contents differ".to_owned(),
            Ok(_) => return Ok(()),
        };
        Err(self.changed(&change))
    }

    pub fn changed(&self, how: &str) -> BoxError {
        format!("{} has changed since the loader started: {how}", self.path.display()).into()
    }
}

fn sample(path: &Path, opener: &Opener) -> io::Result<(u64, Vec<u8>)> {
    let mut ends = Vec::new();
    if let Some(open) = &opener.open {
        open(path)?.take(SAMPLE).read_to_end(&mut ends)?;
        return Ok((ends.len() as u64, ends));
    }
    let path = opener.locate(path);
    let metadata = fs::metadata(&path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file, so it cannot be read again"));
    }
    let mut file = File::open(path)?;
    (&file).take(SAMPLE).read_to_end(&mut ends)?;
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(SAMPLE).max(SAMPLE)))?;
    file.take(SAMPLE).read_to_end(&mut ends)?;
    Ok((metadata.len(), ends))
}
