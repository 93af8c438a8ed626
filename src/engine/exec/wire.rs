//! What a forked schedule sends back of its execution.

use super::event::{Event, EventKind, Miss};
use super::fault::{Cause, Crash, Divergence, Fault, Panic, Scene, Sequel, Waiting};
use super::ids::{ObjectId, ThreadId};
use super::memory::{Link, Misuse, Region, Touch, Use, UseKind, Watch};
use super::objects::{ObjectInfo, ObjectKind};
use super::observations::{
    InnerCheck, Length, LongTimeout, Observations, Pardon, Runtime, Simulated,
};
use super::op::{Access, Op, OpKind, Transition, WakeReason};
use super::semantics::{Refinements, Semantics};
use super::stacks::{CaughtPanic, Stack, Task};
use super::{Injected, SpinEnd, StackId, Untaken, Value};
use crate::engine::wire::wire;
use crate::protocol::test_run::FaultKinds;

wire!(plain
    [bool; Simulated::ALL.len()], Access, Crash, Divergence, Length, Miss, ObjectId, ObjectKind, Op, OpKind, Refinements, Semantics,
    Sequel, SpinEnd, StackId, ThreadId, Touch, Transition, Value, WakeReason, FaultKinds, Injected, Link, LongTimeout, Region, Runtime, Use, UseKind, Watch
);
wire!(struct Event { thread, site, stack, kind });
wire!(struct Fault { cause, scene });
wire!(struct InnerCheck { schedules, is_exhaustive, is_sampled, warnings });
wire!(struct Misuse { watch, region, allocation, earlier, later, chains });
wire!(struct ObjectInfo { kind, created, name });
wire!(struct Observations {
    reached, needs, most_threads, is_active, is_contended, cuts, detached_panic, simulated,
    has_searched, has_choices, pardon, longest,
    inner_checks, caught_panics, runtime, chances, long_timeouts
});
wire!(struct Pardon { is_doubtful, ending });
wire!(struct Panic { thread, order, message, location });
wire!(struct Scene {
    semantics, log, has_reached_step_limit, threads, objects, waiting, events, stacks, tasks, injected, preemptions,
    transitions, choices
});
wire!(struct CaughtPanic { panic, catcher, dropper });
wire!(struct Stack { addresses, task, file });
wire!(struct Task { function, is_block, is_spawned, allocation, first_poll, awaits });
wire!(struct Untaken { before, by, footprint, racing });
wire!(struct Waiting { thread, op, stack, subject, description, lock });
wire!(enum Cause {
    Deadlock { has_main_returned }, LostWakeup { threads }, Panic { panics, sequel },
    Livelock { was_idle, steps }, Unsettled { value, created, dropped_by },
    DataRace { object, earlier, later }, PlainRace(misuse), UseAfterFree(misuse),
    Leak(object), NotLinearizable { closest, is_polling },
    Nondeterministic(divergence), CarriedOver { kind, created }, ForeignThread { kind, created },
    TooManyThreads { most }, Stalled { thread, since }, Overran { thread, since },
    Computing { thread, stack }, StaleToken, Crash { crash, thread, stack }, Vanished(status),
    Unsupported { call, stack }, OutOfTime, NoStack(why), Engine(why),
});
wire!(enum EventKind {
    Op { kind, reason, subject, writes, result }, Choice { value, values }, Cancelled { polls },
    Call(text), Return(text), Stale(miss), SpunAlone(turns), HeldUp(delay), Log(text), Print(text),
    Panic(text), Memory(kind), Injection, Crash, Dropped(text), Preempted, Folded(steps), Omitted(events),
});
