//! Going over the same items several times.

use std::convert::Infallible;
use std::ops::Range;

use crate::pipeline::error::Error;

/// How many passes to make over the input, and in what order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[doc(alias = "num_epochs")]
pub struct Epochs {
    count: Option<u64>,
    seed: Option<u64>,
}

impl Epochs {
    /// One pass.
    pub fn once() -> Self {
        Self::count(1)
    }

    /// This many passes. A source refuses 0.
    pub fn count(passes: u64) -> Self {
        Self { count: Some(passes), seed: None }
    }

    /// Passes until the pipeline stops.
    pub fn forever() -> Self {
        Self { count: None, seed: None }
    }

    /// Each pass takes a fresh random order. Passes do not mix. The order is
    /// held in memory, at 8 bytes for each item, or each file.
    pub fn shuffled(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    pub(super) fn count_and_seed(self) -> (Option<u64>, Option<u64>) {
        (self.count, self.seed)
    }

    /// The indices of `len` items, pass after pass.
    pub(super) fn indices(
        self,
        len: u64,
        what: &str,
    ) -> Result<impl Iterator<Item = u64> + Send + use<>, Error> {
        if len == 0 {
            return Err(Error::invalid(format!("there are no {what} to read; give at least 1")));
        }
        if self.count == Some(0) {
            return Err(Error::invalid("the number of epochs is 0; it must be at least 1"));
        }
        let mut order: Vec<u64> = Vec::new();
        if self.seed.is_some() {
            let reserved =
                usize::try_from(len).ok().and_then(|len| order.try_reserve_exact(len).ok());
            reserved.ok_or_else(|| {
                Error::invalid(format!("{len} {what} are too many to shuffle in memory"))
            })?;
            order.extend(0..len);
        }
        let mut mixer = self.seed.map(fastrand::Rng::with_seed);
        let passes = (0..).take_while(move |&pass| self.count.is_none_or(|count| pass < count));
        Ok(passes.flat_map(move |_| 0..len).map(move |place| match &mut mixer {
            // One step of a Fisher-Yates shuffle.
            Some(mixer) => {
                order.swap(place as usize, mixer.u64(place..len) as usize);
                order[place as usize]
            }
            None => place,
        }))
    }
}

/// The numbers in `range`, for each epoch.
///
/// # Errors
/// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the range is empty or
/// there are 0 epochs.
///
/// ```
/// use selvedge::input::{range, Epochs};
///
/// let numbers: Vec<u64> = range(5..7, Epochs::count(2))?.flatten().collect();
/// assert_eq!(numbers, [5, 6, 5, 6]);
/// # Ok::<(), selvedge::Error>(())
/// ```
#[doc(alias = "range_input_producer")]
pub fn range(
    range: Range<u64>,
    epochs: Epochs,
) -> Result<impl Iterator<Item = Result<u64, Infallible>> + Send + 'static, Error> {
    let indices = epochs.indices(range.end.saturating_sub(range.start), "numbers in the range")?;
    Ok(indices.map(move |index| Ok(range.start + index)))
}

/// A clone of each item, for each epoch. Use tuples to keep columns aligned.
///
/// # Errors
/// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if there are no items or
/// 0 epochs.
///
/// ```
/// use selvedge::input::{slice, Epochs};
///
/// let rows = slice(vec![("cat.png", 0), ("dog.png", 1)], Epochs::count(3).shuffled(7))?;
/// assert_eq!(rows.count(), 6);
/// # Ok::<(), selvedge::Error>(())
/// ```
#[doc(alias = "slice_input_producer")]
pub fn slice<T: Clone + Send + 'static>(
    items: Vec<T>,
    epochs: Epochs,
) -> Result<impl Iterator<Item = Result<T, Infallible>> + Send + 'static, Error> {
    let indices = epochs.indices(items.len() as u64, "items")?;
    Ok(indices.map(move |index| Ok(items[index as usize].clone())))
}
