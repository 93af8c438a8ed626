//! A failed check, and how it reads.

use std::fmt;

use super::report::Budgets;
use super::{timeline, FailureKind};
use crate::format::text::{counted, safe};
use crate::world::Fault;

/// A check that failed. Print it for the full report: who waits for what, a
/// timeline of the failing schedule, and a command that replays it.
#[derive(Clone)]
pub struct Failure(pub(super) Box<Details>);

#[derive(Clone)]
pub(super) struct Details {
    pub fault: Fault,
    pub model: String,
    pub engine: &'static str,
    /// How many schedules ran, the failing one included.
    pub schedules: u64,
    pub seed: Option<u64>,
    pub token: String,
    pub replay_command: Option<String>,
    pub remarks: Vec<String>,
}

impl Failure {
    /// What kind of failure it is.
    pub fn kind(&self) -> FailureKind {
        self.0.fault.kind
    }

    /// Names the failing schedule, for [`Check::replay`](super::Check::replay)
    /// and `SELVEDGE_REPLAY`. It is empty if no single schedule is at fault, as
    /// with [`FailureKind::Unreached`].
    pub fn token(&self) -> String {
        self.0.token.clone()
    }

    /// How often the reported schedule interrupts a thread that could go on.
    pub fn preemptions(&self) -> usize {
        self.0.fault.preemptions
    }
}

pub(super) fn kind_name(kind: FailureKind) -> &'static str {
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
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { fault, model, engine, schedules, seed, replay_command, remarks, token } =
            &*self.0;
        write!(f, "{} in {} ({engine}", kind_name(fault.kind), safe(model))?;
        if let Some(seed) = seed {
            write!(f, ", seed {seed}")?;
        }
        if !fault.timeline.is_empty() {
            write!(
                f,
                ", schedule {schedules}, {}",
                counted(fault.preemptions as u64, "preemption")
            )?;
        }
        writeln!(f, ")\n")?;
        for line in fault.message.lines() {
            writeln!(f, "  {}", safe(line))?;
        }
        for table in [timeline::waiting(fault), timeline::columns(fault)] {
            if !table.is_empty() {
                write!(f, "\n{table}")?;
            }
        }
        for remark in remarks {
            write!(f, "\nnote: {remark}")?;
        }
        if let Some((rules, _)) = &fault.schedule {
            write!(f, "\nbudgets per thread: {}", Budgets::of(rules))?;
            match replay_command {
                Some(command) => write!(f, "\nreplay: SELVEDGE_REPLAY={token} {command}")?,
                None => write!(f, "\nreplay: Check::replay({token:?})")?,
            }
        }
        Ok(())
    }
}

/// The same text as `Display`, so that `unwrap` prints the report.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
