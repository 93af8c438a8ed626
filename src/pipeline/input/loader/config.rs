//! How a loader is set up, and starting it.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::batches::{Batching, Loader};
use super::catalog::Catalog;
use super::checksum::{Checksum, Checksums};
use super::dealing::{check_earlier_runs, deal};
use super::lane::{Reading, FEWEST_CHUNKS};
use super::part_file::Parse;
use super::plan::{Order, Plan};
use super::position::Position;
use super::reader;
use super::resume::catch_up;
use crate::pipeline::backend::Backend;
use crate::pipeline::batch::LastBatch;
use crate::pipeline::coordinator::Coordinator;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::record_file::{is_plain, Open, Opener, Stream};
use crate::pipeline::input::Epochs;
use crate::pipeline::map::MOST_WORKERS;
use crate::tfrecord::record::ReadOptions;

/// Stored positions hold these two, so a change would refuse them.
const SHUFFLED_INTERLEAVE: usize = 16;
const SHUFFLE_BUFFER: usize = 1024;
/// By default a reader holds this many batches, since an item may own any amount of memory,
const BATCHES_AHEAD: usize = 4;
const FEWEST_AHEAD: usize = 16;
/// and this many items if they own none.
const PLAIN_ITEMS_AHEAD: usize = 1024;
const MOST_DEFAULT_READERS: usize = 8;

/// The settings of a [`Loader`].
///
/// The batches depend on the files and on every setting but the readers, the read-ahead and
/// how files are opened and read.
///
/// ```
/// use selvedge::example::Example;
/// use selvedge::input::{Epochs, LoaderConfig};
/// use selvedge::{Coordinator, LastBatch};
///
/// let config = LoaderConfig::new(["tests/data/records/ids-*.tfrecord"], 100, LastBatch::Allow)
///     .epochs(Epochs::count(2).shuffled(7))
///     .split_epochs(true);
/// Coordinator::run(|c| {
///     let mut sizes = Vec::new();
///     for batch in config.start(c, |record| Ok(Example::parse(record)?.one::<i64>("id")?))? {
///         sizes.push(batch?.items.len());
///     }
///     assert_eq!(sizes, [100, 23, 100, 23]);
///     Ok(())
/// })?;
/// # Ok::<(), selvedge::RunError>(())
/// ```
#[derive(Clone)]
#[must_use = "a loader does nothing until `start` is called"]
pub struct LoaderConfig {
    paths: Vec<PathBuf>,
    batching: Batching,
    epochs: Epochs,
    interleave: Option<usize>,
    shuffle_buffer: Option<usize>,
    shard: (usize, usize),
    has_equal_shards: bool,
    readers: Option<usize>,
    read_ahead: Option<usize>,
    position: Option<Position>,
    options: ReadOptions,
    open: Option<Arc<Open>>,
}

impl LoaderConfig {
    /// Batches of `size` items from TFRecord files, which are given as for
    /// [`paths`](crate::input::paths). By default it makes one pass, in the order of the files.
    pub fn new(paths: impl IntoIterator<Item: AsRef<Path>>, size: usize, last: LastBatch) -> Self {
        Self {
            paths: paths.into_iter().map(|path| path.as_ref().to_owned()).collect(),
            batching: Batching { size, last, splits_epochs: false },
            epochs: Epochs::once(),
            interleave: None,
            shuffle_buffer: None,
            shard: (0, 1),
            has_equal_shards: false,
            readers: None,
            read_ahead: None,
            position: None,
            options: ReadOptions::new(),
            open: None,
        }
    }

    /// How many passes to make. If they are [shuffled](Epochs::shuffled), each takes the files
    /// in a fresh order, and mixes their records. A pass begins only when the last has ended.
    pub fn epochs(self, epochs: Epochs) -> Self {
        Self { epochs, ..self }
    }

    /// Whether each epoch ends its batch, as the last one does. By default a batch may have the
    /// end of one epoch and the start of the next.
    pub fn split_epochs(self, splits_epochs: bool) -> Self {
        Self { batching: Batching { splits_epochs, ..self.batching }, ..self }
    }

    /// How many files take turns, record by record. The default is 16 when shuffling, and
    /// otherwise 1. Readers beyond that number share a file: they take turns to read it, and
    /// parse side by side. Unlike in tf.data, a file that ends is not replaced until its whole
    /// group has ended.
    #[doc(alias = "cycle_length", alias = "num_parallel_reads")]
    pub fn interleave(self, files: usize) -> Self {
        Self { interleave: Some(files), ..self }
    }

    /// When shuffling, each item is drawn from among this many. The default is 1,024.
    pub fn shuffle_buffer(self, items: usize) -> Self {
        Self { shuffle_buffer: Some(items), ..self }
    }

    /// Reads only share `index` of `count`, counted from 0. Hosts that list the same files, in
    /// any order, get each record once between them. [`Loader::shard_checksum`] shows whether they do.
    ///
    /// Each gets an equal number of whole files. All read those that are left over, and each
    /// parses only its own records of them.
    pub fn shard(self, index: usize, count: usize) -> Self {
        Self { shard: (index, count), ..self }
    }

    /// Whether every host gets the same number of records, and so of batches, as hosts that step
    /// together need. By default files of unequal length give them unequal numbers.
    ///
    /// [`start`](Self::start) then reads every file once, to count its records. If their number
    /// does not divide by that of the hosts, the few that are left over are never read.
    pub fn equal_shards(self, has_equal_shards: bool) -> Self {
        Self { has_equal_shards, ..self }
    }

    /// How many threads read and parse. The default is one for each core, up to 8.
    pub fn readers(self, threads: usize) -> Self {
        Self { readers: Some(threads), ..self }
    }

    /// The most parsed items that each reader holds, from 4 up. The default is four batches, but
    /// at least 16 items, or at least 1,024 if an item has at most 64 bytes and no destructor.
    /// For other small items, such as short strings, a few thousand is faster.
    ///
    /// With large records it holds fewer: 4 MiB of them, one batch or 16 records, whichever is most.
    #[doc(alias = "prefetch")]
    pub fn read_ahead(self, items: usize) -> Self {
        Self { read_ahead: Some(items), ..self }
    }

    /// Begins with the batch that followed this position, or with the first if it is `None`.
    pub fn resume(self, position: impl Into<Option<Position>>) -> Self {
        Self { position: position.into(), ..self }
    }

    /// How files are read.
    pub fn options(self, options: ReadOptions) -> Self {
        Self { options, ..self }
    }

    /// How to get a path's bytes, in place of [`File::open`](std::fs::File::open). No path is
    /// then taken as a pattern. It must give the same bytes each time.
    pub fn open_with<R, F>(self, open: F) -> Self
    where
        R: Read + Send + Sync + 'static,
        F: Fn(&Path) -> io::Result<R> + Send + Sync + 'static,
    {
        Self { open: Some(Arc::new(move |path| Ok(Box::new(open(path)?) as Stream))), ..self }
    }

    /// Checks every file, catches up with the position if there is one, and starts the readers.
    /// They call `parse` on each record.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if a setting makes no sense, a file
    /// cannot be read or is of another format, or the position belongs to other files or settings.
    /// [`Failed`](crate::ErrorKind::Failed) if catching up, or counting records, meets a bad record.
    #[track_caller]
    pub fn start<T, B, F>(
        &self,
        coordinator: &Coordinator<B>,
        parse: F,
    ) -> Result<Loader<T, B>, Error>
    where
        T: Send + 'static,
        B: Backend,
        F: Fn(&[u8]) -> Result<T, BoxError> + Send + Sync + 'static,
    {
        let order = self.order()?;
        let opener = Opener::new(self.open.clone(), self.options.clone());
        let mut catalog = Catalog::of(&self.paths, &opener)?;
        let start = Position::start(catalog.files.len(), catalog.checksum, &self.settings(order));
        let place = self.position.as_ref().unwrap_or(&start).place_after(&start, &catalog)?;
        if self.has_equal_shards && order.shards > 1 {
            catalog.count_records(&opener)?;
        }
        let each = catalog.checksum_of_each();
        let shards = deal(&mut catalog.files, order.shards, self.position.as_ref(), &opener)?;
        let checksums = Checksums { each, shards: shards.checksum(), read: Checksum::default() };
        let parts = shards.parts(order.shard);
        if parts.is_empty() {
            return Err(Error::invalid(format!(
                "the files have fewer records than there are shards, {}, so equal shards would be empty",
                order.shards
            )));
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let readers = self.readers.unwrap_or_else(|| cores().min(MOST_DEFAULT_READERS));
        let plan = Arc::new(Plan::new(parts, checksums, order, readers));
        if place.group >= plan.groups_per_epoch() {
            return Err(Error::invalid("the position is damaged: it lies beyond the last file"));
        }
        let saved = self.position.as_ref().and_then(Position::checksums);
        if saved.is_some_and(|saved| saved.shards != checksums.shards) {
            check_earlier_runs(&plan, place)?;
        }

        let (parse, read) = (Arc::new(parse) as Parse<T>, saved.map(|saved| saved.read));
        let (sequence, open_files) = catch_up::<T, B>(&plan, place, read, &opener, &parse)?;
        let batch_size = self.batching.size;
        let least = if is_plain::<T>() { PLAIN_ITEMS_AHEAD } else { FEWEST_AHEAD };
        let read_ahead =
            self.read_ahead.unwrap_or(batch_size.saturating_mul(BATCHES_AHEAD).max(least));
        let reading =
            Reading::new(coordinator.clone(), plan.clone(), opener.clone(), read_ahead, batch_size);
        let streams = reader::start(reading, readers, &parse, &sequence, open_files)?;
        Ok(Loader::new(coordinator.clone(), plan, self.batching, sequence, streams, start, opener))
    }

    fn order(&self) -> Result<Order, Error> {
        let ((epochs, seed), (shard, shards)) = (self.epochs.count_and_seed(), self.shard);
        let counts = [
            ("the batch size", Some(self.batching.size), 1),
            ("the number of files", Some(self.paths.len()), 1),
            ("the number of epochs", epochs.map(|count| count.min(1) as usize), 1),
            ("the number of shards", Some(shards), 1),
            ("the number of readers", self.readers, 1),
            ("`interleave`", self.interleave, 1),
            ("`shuffle_buffer`", self.shuffle_buffer, 1),
            ("`read_ahead`", self.read_ahead, FEWEST_CHUNKS),
        ];
        for (name, count, least) in counts {
            if let Some(count) = count.filter(|&count| count < least) {
                return Err(Error::invalid(format!(
                    "{name} is {count}; it must be at least {least}"
                )));
            }
        }
        if let Some(readers) = self.readers.filter(|&readers| readers > MOST_WORKERS) {
            return Err(Error::invalid(format!(
                "the number of readers is {readers}; it must be at most {MOST_WORKERS}"
            )));
        }
        if shard >= shards {
            return Err(Error::invalid(format!(
                "there is no shard {shard} of {shards}: they are numbered from 0 to {}",
                shards - 1
            )));
        }
        if seed.is_none() && self.shuffle_buffer.is_some() {
            return Err(Error::invalid("`shuffle_buffer` needs a seed, from `Epochs::shuffled`"));
        }
        let (interleave, shuffle_buffer) =
            seed.map_or((1, 1), |_| (SHUFFLED_INTERLEAVE, SHUFFLE_BUFFER));
        let interleave = self.interleave.unwrap_or(interleave);
        let shuffle_buffer = self.shuffle_buffer.unwrap_or(shuffle_buffer);
        Ok(Order { epochs, seed, interleave, shuffle_buffer, shard, shards })
    }

    /// As a position holds them.
    fn settings(&self, order: Order) -> [(&'static str, String); 8] {
        let or =
            |number: Option<u64>, word: &str| number.map_or(word.to_owned(), |own| own.to_string());
        let last = match self.batching.last {
            LastBatch::Allow => "allow",
            LastBatch::Skip => "skip",
            LastBatch::Fail => "fail",
        };
        let equal = if self.has_equal_shards { ",equal" } else { "" };
        [
            ("size", self.batching.size.to_string()),
            ("last", last.to_owned()),
            ("epochs", or(order.epochs, "forever")),
            ("split_epochs", self.batching.splits_epochs.to_string()),
            ("seed", or(order.seed, "none")),
            ("interleave", order.interleave.to_string()),
            ("shuffle_buffer", order.shuffle_buffer.to_string()),
            ("shard", format!("{}/{}{equal}", order.shard, order.shards)),
        ]
    }
}

impl fmt::Debug for LoaderConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = f.debug_struct("LoaderConfig");
        own.field("paths", &self.paths).field("size", &self.batching.size);
        own.field("epochs", &self.epochs).field("shard", &self.shard).finish_non_exhaustive()
    }
}
