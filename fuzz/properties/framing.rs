//! Any bytes, read as a record file.

use std::io::{self, Read};

use selvedge::record::{Compression, ErrorKind, ReadOptions, Writer};

const LIMIT: u64 = 1 << 20;

/// Gives a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = buffer.len().min(self.1);
        self.0.read(&mut buffer[..count])
    }
}

pub fn write(records: &[Vec<u8>], compression: Compression) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), compression);
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap()
}

/// The good records, how they ended, and the bytes that salvage skipped.
pub fn read(file: &[u8], salvage: bool, chunk: usize) -> (Vec<Vec<u8>>, Option<ErrorKind>, u64) {
    let options = ReadOptions::new().max_record_size(LIMIT).salvage(salvage);
    let mut reader = options.read_from(Trickle(file, chunk), "input").unwrap();
    let mut records = Vec::new();
    let error = reader.by_ref().find_map(|record| record.map(|record| records.push(record)).err());
    if let Some(error) = &error {
        assert_eq!(error.position().unwrap().record, records.len() as u64);
        assert_eq!(reader.read().unwrap_err().to_string(), error.to_string());
    }
    (records, error.map(|error| error.kind()), reader.skipped().bytes)
}

pub fn check(file: &[u8]) {
    let (records, error, _) = read(file, false, usize::MAX);
    let (trickled, trickled_error, _) = read(file, false, 7);
    assert_eq!(error.is_some(), trickled_error.is_some());
    assert!(trickled.starts_with(&records) || (error.is_some() && records.starts_with(&trickled)));
    assert!(error.is_some() || trickled.len() == records.len());

    if ReadOptions::new().read_from(file, "input").unwrap().compression() == Compression::None {
        // Framing is canonical, so the good records are the file's own bytes.
        let good = write(&records, Compression::None);
        assert!(file.starts_with(&good) && error.is_some() == (good.len() < file.len()));

        let (salvaged, error, skipped) = read(file, true, usize::MAX);
        assert!(salvaged.starts_with(&records) && (error.is_none() || salvaged.is_empty()));
        assert_eq!(write(&salvaged, Compression::None).len() as u64 + skipped, file.len() as u64);
    }
}
