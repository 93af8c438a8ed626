//! Record files and examples, through the library.

mod features;
mod reading;
mod writing;

use std::path::PathBuf;

use selvedge::record::{Compression, Writer};

fn data(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/data/records", name].iter().collect()
}

fn file(records: &[&[u8]], compression: Compression) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), compression);
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap()
}
