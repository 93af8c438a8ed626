//! A [`Loader`] whose runs can be repeated and resumed; and sources for [`feed`](crate::Coordinator::feed) and
//! [`batch_join`](crate::Coordinator::batch_join): ranges, slices and record
//! files, over epochs.

mod epochs;
mod files;
mod loader;
mod paths;
mod record_file;
mod records;
mod working_folder;

pub use epochs::{range, slice, Epochs};
pub use files::Files;
pub use loader::{Batch, Loader, LoaderConfig, Position};
pub use paths::paths;
