//! The library's `protocol` as a crate.

#[path = "../../../src/protocol/mod.rs"]
pub mod protocol;
