//! The ordered loader.
//!
//! `shards`, `plan` and `sequence` define the order, with no thread in sight. Each `lane` produces its
//! own part of that order into a queue of its own, and `batches` takes each item from the queue
//! that must have it. So neither the schedule nor the number of readers can change a batch.

mod batches;
mod catalog;
mod checksum;
mod chunk;
mod config;
mod damage;
mod dealing;
mod lane;
mod part_file;
mod plan;
mod position;
mod position_file;
mod random;
mod reader;
mod resume;
mod sequence;
mod shards;

pub use batches::{Batch, Loader};
pub use config::LoaderConfig;
pub use position::Position;
