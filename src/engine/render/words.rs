//! The words for each kind of operation, value, object and failure.

use super::FailureKind;
use crate::engine::exec::{ObjectKind, OpKind};
use crate::site::Verb;

/// What a thread that is at this operation does.
pub(super) fn doing(kind: OpKind) -> &'static str {
    match kind {
        OpKind::Silent | OpKind::HiddenSwitch | OpKind::SliceEnd => "is ready to run",
        OpKind::Spawn => "spawns",
        OpKind::Join => "joins",
        OpKind::PollThread => "polls",
        OpKind::DropHandle => "drops the handle of",
        OpKind::Lock => "locks",
        OpKind::TryLock => "tries",
        OpKind::Relock => "relocks",
        OpKind::Unlock => "drops the guard of",
        OpKind::ReadLock => "read-locks",
        OpKind::AskToWrite => "asks to write",
        OpKind::WriteLock => "write-locks",
        OpKind::Downgrade => "downgrades",
        OpKind::Inspect => "inspects",
        OpKind::BeginWait => "unlocks, to wait on",
        OpKind::Wait => "waits on",
        OpKind::Leave => "leaves",
        OpKind::NotifyOne => "notifies one on",
        OpKind::NotifyAll => "notifies all on",
        OpKind::Send => "sends on",
        OpKind::TrySend => "tries to send on",
        OpKind::AwaitReceiver => "waits for a receiver on",
        OpKind::ArriveToReceive => "arrives to receive from",
        OpKind::Receive => "receives from",
        OpKind::TryReceive => "tries to receive from",
        OpKind::DropSender => "drops a sender of",
        OpKind::DropReceiver => "drops the receiver of",
        OpKind::Arrive => "arrives at",
        OpKind::Park => "waits for an unpark",
        OpKind::Unpark => "unparks",
        OpKind::AwaitWake { .. } => "is pending",
        OpKind::PollTimer => "polls a timer",
        OpKind::Wake => "wakes",
        OpKind::Abort => "aborts",
        OpKind::Finish => "finishes",
        OpKind::History => "is between two calls",
        OpKind::Sleep => "sleeps",
        OpKind::Spin => "spins",
        OpKind::AwaitOthers => "waits until the others block",
        OpKind::ReadClock => "reads the clock",
        OpKind::Load => "loads",
        OpKind::Store => "stores",
        OpKind::Create => "creates",
        OpKind::Read => "reads",
        OpKind::Write => "writes",
        OpKind::AddOwner => "clones",
        OpKind::GiveWay => "yields",
        OpKind::DropOwner => "drops",
        OpKind::CheckPoison => "looks for poison in",
        OpKind::Poison => "poisons",
        OpKind::ClearPoison => "clears the poison of",
        OpKind::Update(name) | OpKind::System(name) => name,
        OpKind::SystemWait(_) => "waits in",
        OpKind::Pipeline(verb) => doing_in_pipeline(verb),
    }
}

/// The same once it has happened: a wait's step is its end.
pub(super) fn done(kind: OpKind) -> &'static str {
    match kind {
        OpKind::Wait => "wakes from",
        OpKind::AwaitReceiver => "gets a receiver on",
        OpKind::Park => "gets an unpark",
        OpKind::AwaitWake { .. } => "is polled again",
        OpKind::SystemWait(_) => "wakes in",
        OpKind::Pipeline(Verb::AwaitAnswer) => "gets an answer",
        OpKind::Pipeline(Verb::AwaitStop) => "gets a stop",
        kind => doing(kind),
    }
}

fn doing_in_pipeline(verb: Verb) -> &'static str {
    match verb {
        Verb::Silent => doing(OpKind::Silent),
        Verb::AddQueue => "adds a queue to",
        Verb::AddReceiver => "adds a receiver to",
        Verb::AddSender => "adds a sender to",
        Verb::AnnounceStop => "announces the stop",
        Verb::Answer => "answers a blocked call",
        Verb::AwaitAnswer => "waits for an answer",
        Verb::AwaitStop => "waits for a stop",
        Verb::Close => "closes",
        Verb::Configure => "configures",
        Verb::CountEmptyFile => "counts an empty file in",
        Verb::Dequeue => "dequeues from",
        Verb::Drain => "drains",
        Verb::DropReceiver => "drops a receiver of",
        Verb::DropSender => "drops a sender of",
        Verb::End => "ends",
        Verb::Enqueue => "enqueues on",
        Verb::Finish => "finishes",
        Verb::Inspect => "inspects",
        Verb::JoinWorker => "joins a worker",
        Verb::LookForStop => "looks for a stop of",
        Verb::Poll => "polls",
        Verb::Reorder => "puts in order",
        Verb::Report => "reports an error to",
        Verb::RequestStop => "requests a stop of",
        Verb::RetireSender => "retires a sender of",
        Verb::Stop => "stops",
        Verb::StopAndJoin => "stops and joins",
        Verb::TakeItem => "takes an item from",
        Verb::Withdraw => "withdraws from",
    }
}

pub(super) fn noun(kind: ObjectKind) -> &'static str {
    match kind {
        ObjectKind::Clock => "the clock",
        ObjectKind::Thread(_) | ObjectKind::ParkToken => "thread",
        ObjectKind::Mutex => "mutex",
        ObjectKind::RwLock => "rwlock",
        ObjectKind::PoisonFlag => "lock",
        ObjectKind::Condvar => "condvar",
        ObjectKind::Channel => "channel",
        ObjectKind::Barrier => "barrier",
        ObjectKind::Atomic => "atomic",
        ObjectKind::Cell => "cell",
        ObjectKind::Arc | ObjectKind::StdArc => "arc",
        ObjectKind::Allocation => "allocation",
        ObjectKind::Notify => "notify",
        ObjectKind::Slot => "slot",
        ObjectKind::Task => "task",
        ObjectKind::History => "history",
        ObjectKind::Descriptor => "descriptor",
    }
}

pub fn kind_name(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Deadlock => "deadlock",
        FailureKind::Panic => "panic",
        FailureKind::Livelock => "livelock",
        FailureKind::Unsettled => "unsettled value",
        FailureKind::Unreached => "unreached point",
        FailureKind::Nondeterministic => "nondeterminism",
        FailureKind::CarriedOver => "carried-over primitive",
        FailureKind::TooManyThreads => "too many threads",
        FailureKind::Stalled => "stall",
        FailureKind::StaleToken => "stale token",
        FailureKind::InvalidConfig => "invalid setting",
        FailureKind::Engine => "engine error",
        FailureKind::ForeignThread => "foreign thread",
        FailureKind::Warning => "denied warning",
        FailureKind::DataRace => "data race",
        FailureKind::NotLinearizable => "history not linearizable",
        FailureKind::Leak => "leak",
        FailureKind::UseAfterFree => "use after free",
        FailureKind::LostError => "lost error",
        FailureKind::Crash => "crash",
        FailureKind::Unsupported => "unsupported call",
    }
}
