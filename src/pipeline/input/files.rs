//! A queue of file names, shared by any number of readers.
//!
//! - Tallied: an epoch in which no file yields anything is an error. The tally
//!   is shared, since one reader may draw only empty shards.

use std::convert::Infallible;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::record_file::{every_file_is_empty, Opener};
use super::Epochs;
use crate::pipeline::backend::{Backend, Lock, LockOf, Native};
use crate::pipeline::coordinator::Coordinator;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::queue::{QueueConfig, Receiver};
use crate::site::{Op, Verb};
use crate::tfrecord::record::ReadOptions;

/// A running queue of file names. Each source made from it takes the next file
/// when it has finished the last, so sources share the work.
///
/// ```no_run
/// use selvedge::example::Example;
/// use selvedge::input::{Epochs, Files};
/// use selvedge::{Coordinator, LastBatch, QueueConfig};
///
/// Coordinator::run(|c| {
///     let files = Files::start(c, ["a.tfrecord", "b.tfrecord.gz"], Epochs::count(2))?;
///     let readers = (0..2).map(|_| files.parse(|record| Ok(Example::parse(record)?.one::<i64>("label")?)));
///     for batch in c.batch_join_many(QueueConfig::fifo("batches", 256), 64, LastBatch::Allow, readers)? {
///         println!("{:?}", batch?);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), selvedge::RunError>(())
/// ```
#[doc(alias = "string_input_producer")]
pub struct Files<B: Backend = Native> {
    names: Receiver<Visit<B>, B>,
    pub(super) coordinator: Coordinator<B>,
    pub(super) opener: Opener,
}

/// One file, in one epoch.
struct Visit<B: Backend> {
    index: usize,
    epoch: Arc<Epoch<B>>,
}

struct Epoch<B: Backend> {
    paths: Arc<[PathBuf]>,
    empty_files: LockOf<B, usize>,
}

impl<B: Backend> Files<B> {
    /// Checks the files, and starts a runner that queues them for each epoch. They are given as
    /// for [`paths`](super::paths), so patterns are expanded.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if there are no paths or 0 epochs, or
    /// naming a path that cannot be read.
    #[track_caller]
    pub fn start(
        coordinator: &Coordinator<B>,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        epochs: Epochs,
    ) -> Result<Self, Error> {
        Self::of_names(coordinator, super::paths(paths)?, epochs)
    }

    /// [`start`](Self::start), for names that are no files on disk, such as keys in an object store.
    /// They are queued as they are, for [`open_with`](Self::open_with) or [`read_with`](Self::read_with).
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if there are no names or 0 epochs.
    #[track_caller]
    pub fn of_names(
        coordinator: &Coordinator<B>,
        names: impl IntoIterator<Item: AsRef<Path>>,
        epochs: Epochs,
    ) -> Result<Self, Error> {
        let paths: Arc<[PathBuf]> =
            names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let count = paths.len();
        let indices = epochs.indices(count as u64, "files")?;
        let new_epoch = move || {
            let empty_files = Lock::new(0, || "an epoch's tally".to_owned());
            Arc::new(Epoch { paths: paths.clone(), empty_files })
        };
        let epoch_of_each = std::iter::repeat_with(new_epoch)
            .flat_map(move |epoch| std::iter::repeat_n(epoch, count));
        let visits = indices
            .zip(epoch_of_each)
            .map(|(index, epoch)| Ok::<_, Infallible>(Visit { index: index as usize, epoch }));
        // File names are not items, so those left at a stop are not counted.
        let uncounted = coordinator.without_counting_discards();
        let (sender, names) = uncounted.queue(QueueConfig::fifo("files", count.min(32)))?;
        uncounted.feed("files", sender, visits);
        Ok(Self {
            names,
            coordinator: coordinator.clone(),
            opener: Opener::new(None, ReadOptions::new()),
        })
    }

    /// A source of whatever `open` reads from each file: the way to read a
    /// format other than TFRecord. Its errors should name the file.
    #[track_caller]
    pub fn read_with<T, E, S, F>(
        &self,
        mut open: F,
    ) -> impl Iterator<Item = Result<T, BoxError>> + Send + use<B, T, E, S, F>
    where
        E: Into<BoxError>,
        S: Iterator<Item = Result<T, E>> + Send,
        F: FnMut(&Path) -> Result<S, E> + Send,
    {
        let (mut visits, op) = (self.names.clone().into_iter(), Op::here(Verb::CountEmptyFile));
        let mut current: Option<S> = None;
        std::iter::from_fn(move || loop {
            if let Some(item) = current.as_mut().and_then(Iterator::next) {
                return Some(item.map_err(Into::into));
            }
            current = None;
            let begin = |Visit { index, epoch }: Visit<B>| -> Result<_, BoxError> {
                let mut items = open(&epoch.paths[index]).map_err(Into::into)?;
                let Some(first) = items.next() else {
                    return epoch.count_empty_file(op).map(|()| None);
                };
                current = Some(items);
                first.map(Some).map_err(Into::into)
            };
            if let Some(first) = visits.next()?.map_err(BoxError::from).and_then(begin).transpose()
            {
                return Some(first);
            }
        })
    }
}

impl<B: Backend> Epoch<B> {
    fn count_empty_file(&self, op: Op) -> Result<(), BoxError> {
        let mut empty_files = self.empty_files.lock(op);
        *empty_files += 1;
        if *empty_files < self.paths.len() {
            return Ok(());
        }
        Err(every_file_is_empty(self.paths.iter()))
    }
}

impl<B: Backend> fmt::Debug for Files<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files").field("options", &self.opener.options).finish_non_exhaustive()
    }
}
