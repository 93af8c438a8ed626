//! Writing records to a stream.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::{GzEncoder, ZlibEncoder};

use super::compression::Compression;
use super::error::{Error, Position};
use super::frame::{self, FOOTER, HEADER};

const BUFFER: usize = 64 << 10;

/// Writes records to any stream. For a file, use [`FileWriter`](super::FileWriter).
///
/// Call [`finish`](Self::finish). A writer that is only dropped writes nothing
/// more, so a compressed stream is left without its end and reads as truncated.
#[must_use = "records are complete only after `finish`"]
pub struct Writer<W: Write> {
    output: BufWriter<Encoder<W>>,
    path: PathBuf,
    next: Position,
    failure: Option<Error>,
}

enum Encoder<W: Write> {
    Plain(Detachable<W>),
    Gzip(GzEncoder<Detachable<W>>),
    Zlib(ZlibEncoder<Detachable<W>>),
}

/// The encoders finish their stream when dropped, which would make an abandoned
/// file look complete. Detaching the output prevents that.
struct Detachable<W>(Option<W>);

impl<W: Write> Writer<W> {
    /// A writer that has written nothing yet.
    pub fn new(output: W, compression: Compression) -> Self {
        Self::named(output, compression, Path::new(""))
    }

    pub(super) fn named(output: W, compression: Compression, path: &Path) -> Self {
        let (output, level) = (Detachable(Some(output)), flate2::Compression::default());
        let encoder = match compression {
            Compression::None => Encoder::Plain(output),
            Compression::Gzip => Encoder::Gzip(GzEncoder::new(output, level)),
            Compression::Zlib => Encoder::Zlib(ZlibEncoder::new(output, level)),
        };
        let output = BufWriter::with_capacity(BUFFER, encoder);
        Self { output, path: path.to_owned(), next: Position::default(), failure: None }
    }

    /// Adds a record.
    ///
    /// # Errors
    /// The stream failed. It may hold part of a record, so every later call
    /// fails too.
    pub fn write(&mut self, payload: &[u8]) -> Result<(), Error> {
        let parts = [&frame::header(payload.len())[..], payload, &frame::checksum(payload)];
        self.attempt(Some(self.next), |output| {
            parts.iter().try_for_each(|part| output.write_all(part))
        })?;
        self.next.record += 1;
        self.next.offset += (HEADER + payload.len() + FOOTER) as u64;
        Ok(())
    }

    /// Ends the stream, flushes it, and hands it back.
    ///
    /// # Errors
    /// This or any earlier write failed.
    pub fn finish(mut self) -> Result<W, Error> {
        self.attempt(None, |output| {
            output.flush()?;
            match output.get_mut() {
                Encoder::Plain(_) => Ok(()),
                Encoder::Gzip(encoder) => encoder.try_finish(),
                Encoder::Zlib(encoder) => encoder.try_finish(),
            }?;
            output
                .get_mut()
                .stream()
                .0
                .as_mut()
                .map_or(Ok(()), |stream| uninterrupted(|| stream.flush()))
        })?;
        Ok(self
            .output
            .get_mut()
            .stream()
            .0
            .take()
            .expect("the stream is detached only here and on drop"))
    }

    fn attempt(
        &mut self,
        at: Option<Position>,
        action: impl FnOnce(&mut BufWriter<Encoder<W>>) -> io::Result<()>,
    ) -> Result<(), Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.repeated());
        }
        let result =
            action(&mut self.output).map_err(|error| Error::io("write", &self.path, at, error));
        result.inspect_err(|error| self.failure = Some(error.repeated()))
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        self.output.get_mut().stream().0 = None;
    }
}

impl<W: Write> Encoder<W> {
    fn stream(&mut self) -> &mut Detachable<W> {
        match self {
            Self::Plain(stream) => stream,
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Zlib(encoder) => encoder.get_mut(),
        }
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
            Self::Zlib(encoder) => encoder.write(bytes),
        }
    }

    /// Only `finish` flushes, and it goes on to end the stream.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Retries an interrupted call, which the encoders do not when they finish.
fn uninterrupted<R>(mut call: impl FnMut() -> io::Result<R>) -> io::Result<R> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

impl<W: Write> Write for Detachable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(bytes.len()), |stream| uninterrupted(|| stream.write(bytes)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("records", &self.next.record).finish_non_exhaustive()
    }
}
