use std::io::Read;
use std::path::Path;

use selvedge::record::{Compression, Error, ErrorKind, ReadOptions, Reader};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{data, file};

fn read_all(reader: &mut Reader<impl Read>) -> (Vec<Vec<u8>>, Option<Error>) {
    let mut records = Vec::new();
    let error = reader.find_map(|record| record.map(|record| records.push(record)).err());
    (records, error)
}

/// Checks every file that `folder/expected.json` lists, and returns how many.
fn check_folder(folder: &Path) -> usize {
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    for (name, theirs) in &expected {
        let mut reader = Reader::open(folder.join(name)).unwrap();
        let (records, error) = read_all(&mut reader);
        // The deliberate differences from TensorFlow, then its own verdict.
        let (theirs, compression, kind) = match name.split('.').next().unwrap() {
            "gzip-read-as-plain" => (&expected["intact.tfrecord"], "gzip", None),
            "plain-read-as-gzip" => (&expected["intact.tfrecord"], "none", None),
            "bit-flip-trailer" => (&expected["intact.tfrecord"], "gzip", Some(ErrorKind::Corrupt)),
            "empty-file" => (theirs, "none", None),
            stem => {
                let kind = match stem {
                    "huge-length" => Some(ErrorKind::TooLarge),
                    "mistake" => Some(ErrorKind::NotARecordFile),
                    _ if stem.starts_with("truncated") && stem != "truncated-at-boundary" => {
                        Some(ErrorKind::Truncated)
                    }
                    _ => theirs["error"].as_str().map(|_| ErrorKind::Corrupt),
                };
                (theirs, theirs["compression"].as_str().unwrap(), kind)
            }
        };
        let hash = format!("{:x}", Sha256::digest(records.concat()));
        assert_eq!(theirs["records"], records.len(), "{name}");
        assert_eq!(*theirs.get("sha256").unwrap_or(&theirs["payload_sha256"]), hash, "{name}");
        assert_eq!(
            (&*reader.compression().to_string(), error.as_ref().map(Error::kind)),
            (compression, kind),
            "{name}"
        );
        if let Some(error) = error {
            let offset: usize = records.iter().map(|record| record.len() + 16).sum();
            assert!(
                error
                    .to_string()
                    .contains(&format!("{name}: record {} at offset {offset}: ", records.len())),
                "{error}"
            );
        }
    }
    expected.len()
}

#[test]
fn files_written_by_tensorflow_read_as_recorded() {
    assert_eq!(check_folder(&data("")), 49);
}

#[test]
#[ignore = "needs SELVEDGE_RECORDS, a folder of record files with an expected.json"]
fn other_files_read_as_recorded() {
    let count = check_folder(Path::new(&std::env::var_os("SELVEDGE_RECORDS").unwrap()));
    assert!(count > 0);
    println!("{count} files");
}

#[test]
fn other_formats_are_called_what_they_are() {
    let gzip = |bytes: &[u8]| {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(bytes, flate2::Compression::fast())
            .read_to_end(&mut packed)
            .unwrap();
        packed
    };
    let cases = [
        (std::fs::read(data("mistake.png")).unwrap(), "it looks like a PNG image"),
        (b"a,b\n1,2\n".to_vec(), "it looks like text"),
        (b"x^2,y\n1,1\n2,4\n3,9\n".to_vec(), "not a record file: it looks like text"),
        (gzip(b"label,pixel\n1,2\n"), "inside its gzip stream, it looks like text"),
        (
            gzip(&[0; 100]),
            "not a record file: it is a gzip file, but what it holds does not begin with a record",
        ),
        (vec![0; 100], "not a record file, or its first header is corrupt"),
    ];
    for ((bytes, phrase), salvage) in cases.iter().flat_map(|case| [(case, false), (case, true)]) {
        let error = ReadOptions::new()
            .salvage(salvage)
            .read_from(&bytes[..], "input")
            .unwrap()
            .read()
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::NotARecordFile && error.to_string().contains(phrase),
            "{error}"
        );
    }
}

#[test]
fn bytes_after_a_compressed_stream_are_not_ignored() {
    for compression in [Compression::Gzip, Compression::Zlib] {
        let member = file(&[b"one"], compression);
        let (records, error) = read_all(
            &mut Reader::new(&[&member[..], &member, b"garbage"].concat()[..], "input").unwrap(),
        );
        assert_eq!((records.len(), error.unwrap().kind()), (2, ErrorKind::Corrupt));
    }
}

fn header(length: u64) -> Vec<u8> {
    let crc = crc32c::crc32c(&length.to_le_bytes()).rotate_right(15).wrapping_add(0xa282_ead8);
    [&length.to_le_bytes()[..], &crc.to_le_bytes()].concat()
}

#[test]
fn a_claimed_length_costs_no_memory() {
    let options = |limit| ReadOptions::new().max_record_size(limit);
    let kind = |limit, length| {
        options(limit)
            .read_from(&[header(length), vec![0; 50]].concat()[..], "input")
            .unwrap()
            .read()
            .unwrap_err()
            .kind()
    };
    // No machine could allocate this.
    assert_eq!(kind(u64::MAX, 1 << 60), ErrorKind::Truncated);
    assert_eq!(
        (kind(u64::MAX, u64::MAX), kind(9, 10), kind(10, 10)),
        (ErrorKind::TooLarge, ErrorKind::TooLarge, ErrorKind::Corrupt)
    );
}

#[test]
fn records_of_every_size_cross_the_buffers_edge() {
    let records =
        Vec::from_iter((0..23).flat_map(|power| [vec![power as u8; (1 << power) - 1], vec![1; 3]]));
    let bytes = file(&Vec::from_iter(records.iter().map(Vec::as_slice)), Compression::None);
    assert!(read_all(&mut Reader::new(&bytes[..], "input").unwrap()).0 == records);
}

/// Checksumming each false claim would take 100,000 × 8 MB: the test would not end.
#[test]
fn salvage_gets_through_a_file_of_false_claims() {
    let good = file(&[b"good"], Compression::None);
    let bytes = [[header(8_000_001), good].concat().repeat(100_000), vec![0; 8 << 20]].concat();
    let mut reader = ReadOptions::new().salvage(true).read_from(&bytes[..], "input").unwrap();
    let (records, error) = read_all(&mut reader);
    assert!(error.is_none() && records.len() == 100_000);
    assert_eq!(
        (reader.skipped().regions, reader.skipped().bytes),
        (100_001, 1_200_000 + (8 << 20))
    );
}

#[test]
fn salvage_does_not_revive_records_nested_in_a_damaged_one() {
    let mut bytes = file(
        &[b"first", &[b"x", &file(&[b"nested"], Compression::None)[..]].concat(), b"last"],
        Compression::None,
    );
    bytes[21 + 12] ^= 1;
    let (records, _) =
        read_all(&mut ReadOptions::new().salvage(true).read_from(&bytes[..], "input").unwrap());
    assert_eq!(records, [&b"first"[..], b"last"]);
}

#[test]
fn a_small_file_gets_a_small_buffer() {
    /// Keeps the size of the largest buffer that it is asked to fill.
    struct Measured<'a>(&'a [u8], &'a mut usize);

    impl Read for Measured<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            *self.1 = buffer.len().max(*self.1);
            self.0.read(buffer)
        }
    }

    for (records, expected) in [(1, 120..=1024), (10_000, 128 << 10..=256 << 10)] {
        let mut writer = selvedge::record::Writer::new(Vec::new(), Compression::None);
        (0..records).for_each(|_| writer.write(&[7; 104]).unwrap());
        let (bytes, mut largest) = (writer.finish().unwrap(), 0);
        assert_eq!(Reader::new(Measured(&bytes, &mut largest), "file").unwrap().count(), records);
        assert!(expected.contains(&largest), "{largest}");
    }
}
