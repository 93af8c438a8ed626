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

pub use crate::engine::check::{Budgets, Check, Coverage, Failure, FailureKind, Report};
