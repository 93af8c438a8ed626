//! What an object is compared with.

use std::fmt::Debug;

/// An object's sequential specification: what each operation gives, if they run one at a time.
///
/// `thread` counts from 0, and matters only to an object that tells its callers apart. The
/// methods must be deterministic, and use no `sim` primitive.
pub trait Model: Clone + PartialEq + Send + Sync + 'static {
    /// An operation, with its arguments. Reports show its `Debug` form.
    type Op: Clone + Debug + Send + Sync + 'static;
    /// What an operation gives.
    type Reply: Debug + PartialEq + Send + 'static;

    /// Performs the operation, or returns `None` if it must wait. A change made before it
    /// waits is kept, so a model can put its callers in a line.
    fn call(&mut self, thread: usize, op: &Self::Op) -> Option<Self::Reply>;

    /// Ends an operation that has waited, or returns `None` if it must go on waiting. Any change
    /// is then undone. By default it is [`call`](Self::call) again.
    fn resume(&mut self, thread: usize, op: &Self::Op) -> Option<Self::Reply> {
        self.call(thread, op)
    }

    /// Ends a waiting operation as its timeout would, or returns `None` if it has none. By
    /// default none has.
    fn time_out(&mut self, thread: usize, op: &Self::Op) -> Option<Self::Reply> {
        let _ = (thread, op);
        None
    }
}
