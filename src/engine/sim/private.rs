//! Memory that the facades share among threads for their own purposes.

use std::sync::Arc;

use crate::engine::exec::Context;

/// Under `selvedge test` the race detector ignores the value, and its counts neither are steps nor
/// order memory. So the facade must itself order whatever of the user's passes through it.
pub(super) fn share<T>(value: T) -> Arc<T> {
    Context::pause(|| Arc::new(value))
}
