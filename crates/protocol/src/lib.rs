//! The library's `protocol` as a crate. It runs once for each test, so it is not optimised.

#[path = "../../../src/protocol/mod.rs"]
pub mod protocol;
