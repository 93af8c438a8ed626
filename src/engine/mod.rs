//! The model checker. It is built twice from this source: into the library, and as the crates
//! `selvedge-exec` and `selvedge-engine`, on which the stand-ins of `selvedge test` rest.
//!
//! It has no conditional compilation. From outside it takes only `site`, `protocol` and
//! `crate::host()`. Each module imports only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `wire` | Values as bytes |
//! | `exec` | One execution, with its threads, objects and clock |
//! | `atomics`, `sim` | The facades |
//! | `strategy` | Which schedules to run |
//! | `executor` | Running them |
//! | `search` | Proofs, replays, shrinking and coverage |
//! | `render` | All wording |
//! | `check` | `Check`, its report and its failure |
//! | `linearizability`, `whole_test` | Specifications, and the requests of `selvedge test` |
//!
//! What is `pub` here and not in `selvedge::check` or `selvedge::sim` is for the host and the
//! stand-ins, and is not part of the API.

pub mod atomics;
pub mod check;
pub mod exec;
pub mod executor;
pub mod linearizability;
pub mod render;
pub mod search;
pub mod sim;
pub mod strategy;
pub mod whole_test;
pub mod wire;
