//! Telling how a file is compressed, and decompressing it.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use flate2::{Decompress, FlushDecompress, Status};

use super::frame;

const INPUT_BUFFER: usize = 16 << 10;

/// How a record file is compressed, as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "TFRecordCompressionType")]
pub enum Compression {
    /// Not compressed.
    #[default]
    None,
    /// gzip, in one member or several.
    Gzip,
    /// zlib.
    Zlib,
}

impl Compression {
    /// Judges by a file's first bytes. The header checksum goes first, because a
    /// plain record's length can spell either magic number.
    pub(super) fn detect(start: &[u8]) -> Self {
        match *start {
            _ if frame::length(start).is_some() => Self::None,
            [0x1f, 0x8b, ..] => Self::Gzip,
            // Deflate, a window of at most 32 KiB, no preset dictionary, and the check bits.
            [method, flags, ..]
                if method & 0x8f == 8
                    && flags & 0x20 == 0
                    && u16::from_be_bytes([method, flags]) % 31 == 0 =>
            {
                Self::Zlib
            }
            _ => Self::None,
        }
    }

    fn inflater(self) -> Option<Decompress> {
        match self {
            Self::None => None,
            Self::Gzip => Some(Decompress::new_gzip(15)),
            Self::Zlib => Some(Decompress::new(true)),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
        })
    }
}

/// Why a source gave no more bytes, other than by ending properly.
pub(super) enum Interruption {
    Io(io::Error),
    StreamCut,
    StreamDamaged(String),
}

/// The bytes that were read to detect the compression, then the rest.
type Rejoined<R> = io::Chain<io::Cursor<Vec<u8>>, R>;

/// A file's bytes, decompressed.
pub(super) enum Source<R> {
    Plain(Rejoined<R>),
    Compressed(Box<Inflater<R>>),
}

/// flate2's readers drop the bytes that they decoded just before an error, and
/// ignore what follows a zlib stream. Both matter here.
pub(super) struct Inflater<R> {
    input: BufReader<Rejoined<R>>,
    compression: Compression,
    /// `None` between members.
    member: Option<Decompress>,
    damage: Option<String>,
}

impl<R: Read> Source<R> {
    pub fn new(start: Vec<u8>, rest: R, compression: Compression) -> Self {
        let input = io::Cursor::new(start).chain(rest);
        if compression == Compression::None {
            return Self::Plain(input);
        }
        let input = BufReader::with_capacity(INPUT_BUFFER, input);
        Self::Compressed(Box::new(Inflater { input, compression, member: None, damage: None }))
    }

    /// Reads into a buffer that is not empty. 0 means a proper end.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Interruption> {
        loop {
            let result = match self {
                Self::Plain(input) => input.read(buffer).map_err(Interruption::Io),
                Self::Compressed(inflater) => inflater.read(buffer),
            };
            if !matches!(&result, Err(Interruption::Io(error)) if error.kind() == io::ErrorKind::Interrupted)
            {
                return result;
            }
        }
    }
}

impl<R: Read> Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Interruption> {
        loop {
            if let Some(damage) = &self.damage {
                return Err(Interruption::StreamDamaged(damage.clone()));
            }
            let input = self.input.fill_buf().map_err(Interruption::Io)?;
            let is_exhausted = input.is_empty();
            if self.member.is_none() && !is_exhausted {
                self.member = self.compression.inflater();
            }
            let Some(member) = &mut self.member else { return Ok(0) };
            let before = (member.total_in(), member.total_out());
            let status = member.decompress(input, buffer, FlushDecompress::None);
            let produced = (member.total_out() - before.1) as usize;
            self.input.consume((member.total_in() - before.0) as usize);
            match status {
                Ok(Status::StreamEnd) => self.member = None,
                Ok(_) if is_exhausted && produced == 0 => return Err(Interruption::StreamCut),
                Ok(_) => {}
                Err(error) => {
                    self.damage =
                        Some(error.message().map_or_else(|| error.to_string(), str::to_owned))
                }
            }
            if produced > 0 {
                return Ok(produced);
            }
        }
    }
}
