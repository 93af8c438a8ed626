//! Queue runners: threads that move a source's items into a queue.
//!
//! - Cause first: a runner keeps its sender until its error is on record, so
//!   receivers get the real cause and never `Abandoned` or a clean end.
//! - Counted: items that the queue refuses are counted as discarded.

use std::sync::Arc;

use super::Coordinator;
use crate::pipeline::backend::Backend;
use crate::pipeline::context::Context;
use crate::pipeline::error::BoxError;
use crate::pipeline::queue::{EnqueueError, Sender};
use crate::site::{Op, Site, Verb};

/// Enough to get past a whole group of records that an adaptor has flattened.
const MOST_REFUSALS: usize = 1024;

/// What a source's error does, once it is on record.
#[derive(Clone, Copy)]
pub(crate) enum OnError {
    Stop,
    /// It ends only the runner's own queue, so that later stages deliver what came before it.
    EndQueue,
}

/// The items of a refused enqueue. The runner shows the reason to nobody.
fn unsent<P>(refused: EnqueueError<P>) -> P {
    refused.reason().passed_back();
    refused.into_unsent()
}

fn has_deferred_error<B: Backend>() -> bool {
    Context::<B>::current().is_some_and(|context| context.has_deferred_error())
}

impl<B: Backend> Coordinator<B> {
    /// Starts a thread that enqueues each item of `source`, then finishes
    /// `sender`.
    ///
    /// The source's first error or panic stops the pipeline, and receivers get
    /// it as the cause. If the queue ends first, the thread simply exits.
    ///
    /// ```
    /// use selvedge::{Coordinator, QueueConfig};
    ///
    /// let run = Coordinator::run(|c| {
    ///     let (tx, rx) = c.queue(QueueConfig::fifo("numbers", 4))?;
    ///     c.feed("parser", tx, ["1", "x"].into_iter().map(str::parse::<u8>));
    ///     assert_eq!(rx.dequeue()?, Some(1));
    ///     rx.dequeue()?;
    ///     Ok(())
    /// });
    /// let error = run.unwrap_err().to_string();
    /// assert_eq!(error, r#""parser" failed: invalid digit found in string"#);
    /// ```
    #[track_caller]
    #[doc(alias = "QueueRunner", alias = "start_queue_runners")]
    pub fn feed<T, E, S>(&self, name: &str, sender: Sender<T, B>, source: S)
    where
        T: Send + 'static,
        E: Into<BoxError>,
        S: IntoIterator<Item = Result<T, E>> + Send + 'static,
    {
        self.feed_until(OnError::Stop, name, sender, source);
    }

    #[track_caller]
    pub(crate) fn feed_until<T: Send + 'static, E: Into<BoxError>>(
        &self,
        on_error: OnError,
        name: &str,
        sender: Sender<T, B>,
        source: impl IntoIterator<Item = Result<T, E>> + Send + 'static,
    ) {
        let op = Op::here(Verb::Enqueue);
        self.run_queue(on_error, name, sender, source, op.site, move |sender, item| {
            sender.send_one(item, None, op).map_err(|refused| vec![unsent(refused)])
        });
    }

    /// [`feed`](Self::feed), for a source that hands over many items at once.
    #[track_caller]
    #[doc(alias = "enqueue_many")]
    pub fn feed_many<T, E, S>(&self, name: &str, sender: Sender<T, B>, source: S)
    where
        T: Send + 'static,
        E: Into<BoxError>,
        S: IntoIterator<Item = Result<Vec<T>, E>> + Send + 'static,
    {
        let op = Op::here(Verb::Enqueue);
        self.run_queue(
            OnError::Stop,
            name,
            sender,
            source,
            op.site,
            move |sender, items: Vec<T>| {
                // An empty enqueue always succeeds, so an endless source of empty
                // groups would never notice a stop.
                if items.is_empty() && sender.is_closed() {
                    return Err(items);
                }
                sender.send_many(items, None, op).map_err(unsent)
            },
        );
    }

    fn run_queue<T, I, E>(
        &self,
        on_error: OnError,
        name: &str,
        sender: Sender<T, B>,
        source: impl IntoIterator<Item = Result<I, E>> + Send + 'static,
        site: Site,
        send: impl Fn(&Sender<T, B>, I) -> Result<(), Vec<T>> + Send + 'static,
    ) where
        T: Send + 'static,
        E: Into<BoxError>,
    {
        let name: Arc<str> = name.into();
        let own_name = name.clone();
        // If the thread cannot start, that is on record or the run is over,
        // and dropping the sender keeps the queue from ending cleanly.
        let _ = self.start(&name, site, move |coordinator| {
            let ending = coordinator.supervise(&own_name, site, Some(sender.output()), || {
                let mut refusals = 0;
                for item in source {
                    let item = match (item.map_err(Into::into), on_error) {
                        (Ok(item), _) => item,
                        (Err(error), OnError::Stop) => return Err(error),
                        (Err(error), OnError::EndQueue) => {
                            return Ok(Some(coordinator.record(Some(&own_name), error, site)))
                        }
                    };
                    if let Err(unsent) = send(&sender, item) {
                        coordinator.discards.discard(unsent);
                        // An error that follows the refused items gets its turn,
                        // since the user's adaptors may skip it or add to it.
                        refusals += 1;
                        if refusals > MOST_REFUSALS || !has_deferred_error::<B>() {
                            break;
                        }
                    }
                }
                Ok(None)
            });
            sender.retire(ending.unwrap_or_else(Some).as_ref(), site);
        });
    }
}
