//! Answering the requests of `selvedge test`, for tests that were not written as models.

mod answer;
mod faults;
mod first;
mod loom;
mod unmodified;

pub use loom::{both, LoomTest};
pub use unmodified::answer;

use crate::engine::check::Check;
use crate::protocol::test_run::Request;

/// A proof under the settings that every request has.
fn check_for(request: &Request) -> Check {
    let mut check = Check::exhaustive()
        .stale_reads(request.stale_reads)
        .seed(request.seed)
        .max_schedules(request.schedules)
        .stall_limit(request.schedule_limit);
    check.semantics.deny_lost_wakeups = request.deny_lost_wakeups;
    check.time_limit = Some(request.time_limit).filter(|limit| !limit.is_zero());
    if request.is_sequential {
        check.sequential_consistency()
    } else {
        check
    }
}
