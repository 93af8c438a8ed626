//! Sources that read the queued files as TFRecord.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::record_file::Stream;
use super::Files;
use crate::pipeline::backend::Backend;
use crate::pipeline::error::BoxError;
use crate::site::{Op, Verb};
use crate::tfrecord::record::{ReadOptions, Skipped};

impl<B: Backend> Files<B> {
    /// Sets how the sources made from now on read their files.
    #[must_use]
    pub fn options(mut self, options: ReadOptions) -> Self {
        self.opener.options = options;
        self
    }

    /// Sets how the record sources made from now on get a path's bytes: from
    /// memory, say, or an object store. The default is [`File::open`](std::fs::File::open).
    ///
    /// ```
    /// use selvedge::input::{Epochs, Files};
    /// use selvedge::record::{Compression, Writer};
    /// use selvedge::Coordinator;
    ///
    /// let mut writer = Writer::new(Vec::new(), Compression::None);
    /// writer.write(b"first")?;
    /// let bytes = writer.finish()?;
    ///
    /// Coordinator::run(|c| {
    ///     let files = Files::of_names(c, ["a"], Epochs::once())?
    ///         .open_with(move |_| Ok(std::io::Cursor::new(bytes.clone())));
    ///     assert_eq!(files.records().collect::<Result<Vec<_>, _>>()?, [b"first"]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), selvedge::BoxError>(())
    /// ```
    #[must_use]
    pub fn open_with<R, F>(mut self, open: F) -> Self
    where
        R: Read + Send + Sync + 'static,
        F: Fn(&Path) -> io::Result<R> + Send + Sync + 'static,
    {
        self.opener.open = Some(Arc::new(move |path| Ok(Box::new(open(path)?) as Stream)));
        self
    }

    /// What the sources have passed over under [`ReadOptions::salvage`], in the
    /// files that they have finished with.
    pub fn skipped(&self) -> Skipped {
        self.opener.skipped()
    }

    /// A source of records, one at a time, for
    /// [`batch_join`](crate::Coordinator::batch_join).
    #[track_caller]
    pub fn records(&self) -> impl Iterator<Item = Result<Vec<u8>, BoxError>> + Send + use<B> {
        let opener = self.opener.clone();
        self.read_with(move |path| {
            let mut file = opener.open(path)?;
            Ok::<_, BoxError>(std::iter::from_fn(move || {
                file.read(|record| Ok(record.to_vec())).transpose()
            }))
        })
    }

    /// A source of parsed records, many at a time, for
    /// [`batch_join_many`](crate::Coordinator::batch_join_many). This is the fast
    /// way: `parse` borrows each record from the read buffer.
    ///
    /// A source reads ahead by at most the capacity of the queue that it feeds,
    /// or by ten times that if `T` is at most 64 bytes and has no destructor. It
    /// notices a stop between any two records.
    ///
    /// An error or a panic from `parse` gains the file, record and offset, and
    /// follows the good records before it. If the pipeline ends sooner, the join
    /// returns it.
    #[track_caller]
    #[doc(alias = "read_up_to")]
    pub fn parse<T, F>(
        &self,
        parse: F,
    ) -> impl Iterator<Item = Result<Vec<T>, BoxError>> + Send + use<B, T, F>
    where
        F: Fn(&[u8]) -> Result<T, BoxError> + Send + Sync,
    {
        let (opener, parse) = (self.opener.clone(), Arc::new(parse));
        let (coordinator, op) = (self.coordinator.clone(), Op::here(Verb::LookForStop));
        self.read_with(move |path| {
            let (mut file, parse, coordinator) =
                (opener.open(path)?, parse.clone(), coordinator.clone());
            let read_group = move || file.read_group(&*parse, &coordinator, op).transpose();
            Ok::<_, BoxError>(std::iter::from_fn(read_group))
        })
    }
}
