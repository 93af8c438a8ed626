//! What the pipeline and the harness share: where and what an operation is.

use std::any::Any;
use std::panic::Location;

/// A line of the user's code.
pub type Site = &'static Location<'static>;

/// Tells a failure report what a blocked thread waits for, as of the failure.
pub(crate) type Describe = Box<dyn Fn() -> String>;

/// What a thread is doing in the pipeline, and where, for failure reports.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub verb: Verb,
    pub site: Site,
}

impl Op {
    #[track_caller]
    pub fn here(verb: Verb) -> Self {
        Self { verb, site: Location::caller() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Bookkeeping, which reports leave out.
    Silent,
    AddQueue,
    AddReceiver,
    AddSender,
    AnnounceStop,
    Answer,
    AwaitAnswer,
    AwaitStop,
    Close,
    Configure,
    CountEmptyFile,
    Dequeue,
    Drain,
    DropReceiver,
    DropSender,
    End,
    Enqueue,
    Finish,
    Inspect,
    JoinWorker,
    LookForStop,
    Poll,
    Reorder,
    Report,
    RequestStop,
    RetireSender,
    Stop,
    StopAndJoin,
    TakeItem,
    Withdraw,
}

/// The text of a panic.
pub fn panic_text(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(the payload is not text)")
}
