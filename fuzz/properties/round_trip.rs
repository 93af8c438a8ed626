//! Write, read back, then damage the file and read again.

use selvedge::example::{Example, ExampleBuilder};
use selvedge::record::Compression;

use super::framing::{self, read, write};

pub const COMPRESSIONS: [Compression; 3] =
    [Compression::None, Compression::Gzip, Compression::Zlib];

/// A cut gives an error, unless it leaves a complete shorter file.
pub fn check_cut(records: &[Vec<u8>], compression: Compression, cut: &[u8]) {
    let (found, error, _) = read(cut, false, usize::MAX);
    assert!(records.starts_with(&found));
    let is_complete =
        cut.is_empty() || (compression == Compression::None && cut == write(&found, compression));
    assert_eq!(error.is_none(), is_complete, "{compression}, cut to {} bytes", cut.len());
}

/// A flipped bit gives an error, or the unchanged records.
pub fn check_flip(records: &[Vec<u8>], file: &[u8], bit: usize) -> Vec<u8> {
    let mut damaged = file.to_vec();
    damaged[bit / 8] ^= 1 << (bit % 8);
    let (found, error, _) = read(&damaged, false, usize::MAX);
    assert!(error.is_some() || found == records, "bit {bit}");
    damaged
}

pub fn check(input: &[u8]) {
    let Some((&[format, separator, low, high], content)) = input.split_first_chunk() else {
        return;
    };
    let compression = COMPRESSIONS[usize::from(format) % 3];
    let records: Vec<_> = content.split(|&byte| byte == separator).map(<[u8]>::to_vec).collect();
    let file = write(&records, compression);
    assert_eq!(read(&file, false, usize::from(low) + 1), (records.clone(), None, 0));

    let place = usize::from(u16::from_le_bytes([low, high]));
    check_cut(&records, compression, &file[..place % file.len()]);
    framing::check(&check_flip(&records, &file, place % (file.len() * 8)));

    let numbers: Vec<_> =
        content.as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect();
    let name = String::from_utf8_lossy(&records[0]) + "!";
    let encoded =
        ExampleBuilder::new().bytes("", &records).int64s(&*name, numbers.clone()).encode();
    let example = Example::parse(&encoded).unwrap();
    assert_eq!(example.fixed::<&[u8]>("", records.len()).unwrap(), records);
    assert_eq!(example.fixed::<i64>(&name, numbers.len()).unwrap(), numbers);
    super::example::check(&encoded);
}
