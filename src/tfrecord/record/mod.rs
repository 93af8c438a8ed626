//! TFRecord files: reading and writing, plain or compressed.
//!
//! A damaged file never reads as a shorter one. Every truncation and every bad
//! checksum is an [`Error`] with the file, the record and the offset, after the
//! good records before it.
//!
//! ```
//! use selvedge::record::{Compression, Reader, Writer};
//!
//! let mut writer = Writer::new(Vec::new(), Compression::Gzip);
//! writer.write(b"first")?;
//! let file = writer.finish()?;
//!
//! let mut reader = Reader::new(&file[..], "example")?;
//! assert_eq!(reader.read()?, Some(&b"first"[..]));
//! assert_eq!(reader.read()?, None);
//! # Ok::<(), selvedge::record::Error>(())
//! ```

mod compression;
mod defect;
mod error;
mod file_writer;
mod frame;
mod reader;
mod salvage;
mod unread;
mod window;
mod writer;

pub use compression::Compression;
pub use error::{Error, ErrorKind, Position};
pub use file_writer::FileWriter;
pub use reader::{ReadOptions, Reader, Skipped};
pub(crate) use unread::Unread;
pub use writer::Writer;
