//! Models of the shipping pipeline. `cargo prove` runs them and tabulates the
//! results; `docs/pipeline/guarantees.md` says which promise each one proves.

mod batch;
mod close;
mod coordinator;
mod field;
mod field_async;
mod files;
mod incidents;
mod input;
mod loader;
mod map;
mod native_slot;
mod shuffle;
mod support;
mod timeouts;
mod traces;
mod workers;
