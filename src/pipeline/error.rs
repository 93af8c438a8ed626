//! The pipeline's error: a kind to match on, a message to read, and the cause.

use std::error::Error as StdError;
use std::fmt;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Weak};

/// Any error. Workers and sources fail with one, so `?` works on everything.
pub type BoxError = Box<dyn StdError + Send + Sync + 'static>;

/// Why a pipeline call did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The queue was closed, so it refused or cancelled this enqueue.
    #[doc(alias = "CancelledError")]
    Closed,
    /// A stop was requested, or every receiver of the queue is gone.
    Stopped,
    /// This call's own timeout passed. The queue is still open.
    #[doc(alias = "DeadlineExceededError")]
    TimedOut,
    /// The data ended cleanly, with fewer items left than a whole batch.
    #[doc(alias = "OutOfRangeError")]
    ShortBatch,
    /// A sender was dropped without `finish` or `close`.
    Abandoned,
    /// A worker, a source or the pipeline's body failed or panicked.
    Failed,
    /// Workers were still running when the grace period ended.
    StillRunning,
    /// A setting makes no sense, such as a capacity of 0.
    InvalidConfig,
}

/// An error from a queue, a coordinator or a batcher.
///
/// Clones are cheap and stand for the same failure. The message includes the
/// cause; [`find`](Self::find) gives the cause as a value.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    cause: Option<BoxError>,
    shortfall: Option<(usize, usize)>,
    /// Times handed to a caller, less times a worker merely passed it back.
    /// Read only after every worker is joined, so the order never matters.
    sightings: AtomicIsize,
    signature: Signature,
}

/// The source of a stop or an abandonment, which have no cause.
///
/// `anyhow`, `eyre`, `io::Error` and `#[error(transparent)]` hide the error that
/// they wrap, but pass on its source. So an error is recognised by its source.
struct Signature(Weak<Inner>);

impl Error {
    fn from_parts(
        kind: ErrorKind,
        message: String,
        cause: Option<BoxError>,
        shortfall: Option<(usize, usize)>,
    ) -> Self {
        Self(Arc::new_cyclic(|own| Inner {
            kind,
            message,
            cause,
            shortfall,
            sightings: AtomicIsize::new(0),
            signature: Signature(own.clone()),
        }))
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::from_parts(kind, message.into(), None, None)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "the pipeline was stopped")
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidConfig, message)
    }

    pub(crate) fn invalid_because(what: String, cause: BoxError) -> Self {
        Self::from_parts(ErrorKind::InvalidConfig, format!("{what}: {cause}"), Some(cause), None)
    }

    /// A failure of the named worker, or of the pipeline's body.
    pub(crate) fn failed(worker: Option<&str>, cause: BoxError) -> Self {
        let message = match worker {
            Some(name) => format!("{name:?} failed: {cause}"),
            None => cause.to_string(),
        };
        Self::from_parts(ErrorKind::Failed, message, Some(cause), None)
    }

    pub(crate) fn short_batch(queue: &str, requested: usize, available: usize) -> Self {
        let message = format!(
            "queue {queue:?} ended short of a batch: requested {requested}, current size {available}"
        );
        let counts = Some((requested, available));
        Self::from_parts(ErrorKind::ShortBatch, message, None, counts)
    }

    pub(crate) fn short_last_batch(size: usize, left: usize) -> Self {
        let message =
            format!("the data ended short of a batch: {size} are needed, and it has {left}");
        Self::from_parts(ErrorKind::ShortBatch, message, None, Some((size, left)))
    }

    /// What went wrong, for matching.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// For [`ErrorKind::ShortBatch`]: the items requested, and the items left.
    pub fn shortfall(&self) -> Option<(usize, usize)> {
        self.0.shortfall
    }

    /// The first error of type `E` among the causes of this one.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        chain(self.cause()?).find_map(|cause| cause.downcast_ref())
    }

    pub(crate) fn cause(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.cause.as_deref()?)
    }

    /// The outermost pipeline error that can be seen in `error`.
    pub(crate) fn within(error: &(dyn StdError + 'static)) -> Option<Self> {
        chain(error).find_map(|link| match link.downcast_ref::<Signature>() {
            Some(signature) => signature.0.upgrade().map(Self),
            None => link.downcast_ref().cloned(),
        })
    }

    /// Whether `error` is this very error, however it has been wrapped.
    pub(crate) fn is_within(&self, error: &(dyn StdError + 'static)) -> bool {
        // Only a cause that takes up memory has an address of its own.
        let source = self.source().filter(|source| size_of_val(*source) > 0);
        chain(error).any(|link| {
            link.downcast_ref::<Self>().is_some_and(|other| Arc::ptr_eq(&self.0, &other.0))
                || source.is_some_and(|source| std::ptr::addr_eq(source, link))
        })
    }

    /// Notes that a caller is about to receive this error.
    pub(crate) fn shown(self) -> Self {
        self.0.sightings.fetch_add(1, Ordering::Relaxed);
        self
    }

    /// Notes that the caller was a worker that only returned it.
    pub(crate) fn passed_back(&self) {
        self.0.sightings.fetch_sub(1, Ordering::Relaxed);
    }

    pub(crate) fn was_seen(&self) -> bool {
        self.0.sightings.load(Ordering::Relaxed) > 0
    }
}

/// `error`, then each of its causes.
fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self.0.kind {
            ErrorKind::Stopped | ErrorKind::Abandoned => Some(&self.0.signature),
            _ => self.cause(),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call was cut short")
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Signature {}
