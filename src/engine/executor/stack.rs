//! Finding out whether a model thread can have its stack, before anything relies on it.

use std::cell::Cell;
use std::io;

use corosensei::stack::DefaultStack;

/// What must be left over, so that the heap does not run out in the report.
const HEADROOM: usize = 128 << 20;

pub(super) fn ensure_room(size: usize) -> io::Result<()> {
    // A size near the top of the address space would overflow when it is rounded up.
    let trial = size.checked_add(HEADROOM).filter(|&size| size <= usize::MAX / 2);
    let mapped = trial.ok_or(io::ErrorKind::OutOfMemory.into()).and_then(DefaultStack::new);
    mapped.map(drop).map_err(|error| {
        let message = format!("cannot map a stack of {size} bytes: {error}. Lower `Check::stack_size`, or use fewer threads");
        io::Error::new(error.kind(), message)
    })
}

/// For a worker that has found room for its first stack. Each trial takes three system calls, so
/// there is another only once the new stacks have taken a part of what was left over.
pub fn new_stack(size: usize) -> io::Result<DefaultStack> {
    thread_local! {
        static SINCE_TRIAL: Cell<usize> = const { Cell::new(0) };
    }
    let mut taken = SINCE_TRIAL.get().saturating_add(size);
    if taken > HEADROOM / 8 {
        ensure_room(size)?;
        taken = 0;
    }
    SINCE_TRIAL.set(taken);
    DefaultStack::new(size)
}
