//! A check: its settings, its run, and its report or failure.

mod config;
mod environment;
mod failure;
mod host;
mod identity;
mod method;
mod report;
mod run;

pub use config::Check;
pub use failure::Failure;
pub use host::{Host, WholeSearch};
pub use identity::Identity;
pub use method::{Method, Peer};
pub use report::{Budgets, Report};

pub use crate::engine::render::FailureKind;
pub use crate::engine::search::coverage::Coverage;
