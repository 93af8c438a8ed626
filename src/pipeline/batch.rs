//! `batch_join`: many sources into one stream of batches.
//!
//! - All senders first: every source has its sender before any runner starts,
//!   so a quick source cannot close the queue on a slow one.
//! - Short only when clean: a smaller batch is always the true end of the data.

use std::fmt;
use std::iter::FusedIterator;
use std::time::Duration;

use crate::pipeline::backend::{Backend, Native};
use crate::pipeline::coordinator::Coordinator;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::queue::{QueueConfig, Receiver, Sender};

/// What to do when the data ends short of a whole batch. There is no default,
/// because dropping items should be a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "allow_smaller_final_batch")]
pub enum LastBatch {
    /// Deliver the smaller batch.
    Allow,
    /// Throw its items away, and count them as discarded.
    #[doc(alias = "drop_remainder")]
    Skip,
    /// Return [`ShortBatch`](crate::ErrorKind::ShortBatch), and leave its items
    /// for [`Batches::drain`].
    Fail,
}

impl<B: Backend> Coordinator<B> {
    /// Runs each source on its own thread, and groups their items into batches
    /// of `size`. With a shuffle queue, this is `shuffle_batch_join`.
    ///
    /// The batches end cleanly when every source has. A source's error or panic
    /// stops the pipeline, and follows the whole batches already buffered.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if `size` is 0, there
    /// are no sources, or the queue's settings are invalid.
    ///
    /// ```
    /// use selvedge::input::{range, Epochs};
    /// use selvedge::{Coordinator, LastBatch, QueueConfig};
    ///
    /// Coordinator::run(|c| {
    ///     let sources = [range(0..100, Epochs::once())?, range(100..123, Epochs::once())?];
    ///     let mut sizes = Vec::new();
    ///     for batch in c.batch_join(QueueConfig::fifo("batches", 256), 64, LastBatch::Allow, sources)? {
    ///         sizes.push(batch?.len());
    ///     }
    ///     assert_eq!(sizes, [64, 59]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), selvedge::RunError>(())
    /// ```
    #[track_caller]
    #[doc(alias = "batch", alias = "shuffle_batch_join")]
    pub fn batch_join<T, E, S>(
        &self,
        config: QueueConfig,
        size: usize,
        last: LastBatch,
        sources: impl IntoIterator<Item = S>,
    ) -> Result<Batches<T, B>, Error>
    where
        T: Send + 'static,
        E: Into<BoxError>,
        S: IntoIterator<Item = Result<T, E>> + Send + 'static,
    {
        let (batches, runners) = self.plan_batches(config, size, last, sources)?;
        for Runner { name, sender, source } in runners {
            self.feed(&name, sender, source);
        }
        Ok(batches)
    }

    /// [`batch_join`](Self::batch_join), for sources that hand over many items
    /// at once. The items are regrouped, whatever the size of each hand-over.
    #[track_caller]
    pub fn batch_join_many<T, E, S>(
        &self,
        config: QueueConfig,
        size: usize,
        last: LastBatch,
        sources: impl IntoIterator<Item = S>,
    ) -> Result<Batches<T, B>, Error>
    where
        T: Send + 'static,
        E: Into<BoxError>,
        S: IntoIterator<Item = Result<Vec<T>, E>> + Send + 'static,
    {
        let (batches, runners) = self.plan_batches(config, size, last, sources)?;
        for Runner { name, sender, source } in runners {
            self.feed_many(&name, sender, source);
        }
        Ok(batches)
    }

    #[track_caller]
    fn plan_batches<T: Send + 'static, S>(
        &self,
        config: QueueConfig,
        size: usize,
        last: LastBatch,
        sources: impl IntoIterator<Item = S>,
    ) -> Result<Plan<T, B, S>, Error> {
        let name = config.name().to_owned();
        if size == 0 {
            return Err(Error::invalid(format!(
                "{name:?} has batch size 0; it must be at least 1"
            )));
        }
        let sources: Vec<S> = sources.into_iter().collect();
        if sources.is_empty() {
            return Err(Error::invalid(format!("{name:?} has no sources; it needs at least 1")));
        }
        let (sender, receiver) = self.queue(config)?;
        let senders = vec![sender; sources.len()];
        let runners = senders.into_iter().zip(sources).enumerate();
        let runners = runners.map(|(index, (sender, source))| Runner {
            name: format!("{name}, source {index}"),
            sender,
            source,
        });
        Ok((Batches { receiver, size, last, ended: false }, runners.collect()))
    }
}

type Plan<T, B, S> = (Batches<T, B>, Vec<Runner<T, B, S>>);

struct Runner<T: Send + 'static, B: Backend, S> {
    name: String,
    sender: Sender<T, B>,
    source: S,
}

/// The batches of a [`batch_join`](Coordinator::batch_join).
///
/// As an iterator it yields an error once, as its last item. Several threads
/// may share it and call [`next_batch`](Self::next_batch). Dropping it stops
/// its sources.
#[must_use = "dropping it stops its sources"]
pub struct Batches<T: Send + 'static, B: Backend = Native> {
    receiver: Receiver<T, B>,
    size: usize,
    last: LastBatch,
    /// The iterator has yielded its end or its error.
    ended: bool,
}

impl<T: Send + 'static, B: Backend> Batches<T, B> {
    /// Waits for the next batch. `Ok(None)` is the clean end of the data.
    ///
    /// # Errors
    /// The cause of a failure or a stop, or `ShortBatch` under
    /// [`LastBatch::Fail`].
    #[track_caller]
    pub fn next_batch(&self) -> Result<Option<Vec<T>>, Error> {
        let batch = match self.last {
            LastBatch::Fail => self.receiver.dequeue_many(self.size),
            LastBatch::Allow | LastBatch::Skip => self.receiver.dequeue_up_to(self.size),
        };
        Ok(batch?.and_then(|batch| self.unless_skipped(batch)))
    }

    /// [`next_batch`](Self::next_batch), waiting at most `timeout`. A call that
    /// times out has taken nothing. Zero never waits.
    #[track_caller]
    pub fn next_batch_timeout(&self, timeout: Duration) -> Result<Option<Vec<T>>, Error> {
        let batch = match self.last {
            LastBatch::Fail => self.receiver.dequeue_many_timeout(self.size, timeout),
            LastBatch::Allow | LastBatch::Skip => {
                self.receiver.dequeue_up_to_timeout(self.size, timeout)
            }
        };
        Ok(batch?.and_then(|batch| self.unless_skipped(batch)))
    }

    /// Removes the items that are buffered now, such as those short of a batch
    /// after an error.
    #[track_caller]
    pub fn drain(&self) -> Vec<T> {
        self.receiver.drain()
    }

    fn unless_skipped(&self, batch: Vec<T>) -> Option<Vec<T>> {
        if self.last == LastBatch::Skip && batch.len() < self.size {
            self.receiver.discard(batch);
            return None;
        }
        Some(batch)
    }
}

impl<T: Send + 'static, B: Backend> Iterator for Batches<T, B> {
    type Item = Result<Vec<T>, Error>;

    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let next = self.next_batch().transpose();
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}

impl<T: Send + 'static, B: Backend> FusedIterator for Batches<T, B> {}

impl<T: Send + 'static, B: Backend> fmt::Debug for Batches<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches")
            .field("receiver", &self.receiver)
            .field("size", &self.size)
            .field("last", &self.last)
            .finish()
    }
}
