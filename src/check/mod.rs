//! Deterministic model checking, in which timeouts really fire.
//!
//! Write a test with the primitives of [`sim`](crate::sim), and hand it to a
//! [`Check`]. The check runs it once for each schedule.
//!
//! ```
//! use selvedge::check::{Check, FailureKind};
//! use selvedge::sim::{sync::mpsc, thread, time::Duration};
//!
//! let failure = Check::exhaustive()
//!     .run(|| {
//!         let (tx, rx) = mpsc::channel();
//!         thread::spawn(move || tx.send(1));
//!         assert_eq!(rx.recv_timeout(Duration::from_secs(60)), Ok(1));
//!     })
//!     .unwrap_err();
//! assert_eq!(failure.kind(), FailureKind::Panic);
//! ```

#[cfg(not(selvedge_runtime))]
mod abort;
mod config;
mod environment;
mod executor;
mod failure;
#[cfg(not(selvedge_runtime))]
mod hook;
mod identity;
mod kind;
#[cfg(selvedge_loom)]
pub(crate) mod loom_test;
mod outlook;
mod pool;
mod proof;
mod render;
mod replay;
mod report;
#[cfg(not(any(selvedge_runtime, selvedge_loom)))]
mod report_file;
mod run;
mod search;
mod shrink;
#[cfg(any(feature = "proptest", selvedge_runtime))]
#[doc(hidden)]
pub mod spec;
#[cfg(not(any(selvedge_runtime, selvedge_loom)))]
mod status_line;
#[cfg(not(any(selvedge_runtime, selvedge_loom)))]
mod target;
mod token;
#[cfg(selvedge_runtime)]
#[doc(hidden)]
pub mod whole_test;

pub use config::Check;
pub use failure::Failure;
pub use kind::FailureKind;
pub use report::{Budgets, Coverage, Report};
