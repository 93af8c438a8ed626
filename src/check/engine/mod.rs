//! The worker's side of a search: shuttle or loom runs the model threads.

#[cfg(feature = "loom")]
pub(super) mod loom;
pub(super) mod shuttle;

mod desk;

pub(super) use desk::{Body, Brief, Desk, Done, Order};
