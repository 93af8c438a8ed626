//! How a pipeline ended.

use std::collections::HashSet;
use std::fmt;

use crate::pipeline::error::{Error, ErrorKind};

/// A pipeline that ended without error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished<T = ()> {
    /// What the pipeline's body returned.
    pub value: T,
    /// Items thrown away: refused from a runner because its queue had ended,
    /// left in a queue whose receivers were dropped, or skipped by
    /// [`LastBatch::Skip`](crate::LastBatch::Skip). File names are not items.
    pub discarded: u64,
}

/// Every error of a pipeline, first cause first.
#[derive(Clone)]
pub struct RunError {
    /// Never empty.
    pub(super) errors: Vec<Error>,
    pub(super) discarded: u64,
}

impl RunError {
    /// The first cause.
    pub fn first(&self) -> &Error {
        &self.errors[0]
    }

    /// The kind of the first cause.
    pub fn kind(&self) -> ErrorKind {
        self.first().kind()
    }

    /// Every distinct error, first cause first.
    pub fn errors(&self) -> &[Error] {
        &self.errors
    }

    /// Items thrown away, as in [`Finished::discarded`].
    pub fn discarded(&self) -> u64 {
        self.discarded
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.first())?;
        // Parallel readers often fail alike, and saying so once is enough.
        let cause =
            |error: &Error| error.cause().map_or_else(|| error.to_string(), ToString::to_string);
        let mut said = HashSet::from([cause(self.first())]);
        let mut news = self.errors.iter().filter(|error| said.insert(cause(error)));
        news.try_for_each(|later| write!(f, "\nalso: {later}"))
    }
}

/// Readable, because `unwrap` and an error returned from `main` print it.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for RunError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.first())
    }
}
