//! A failed check, and how it reads.

use std::fmt;

use super::report::Budgets;
use crate::engine::render::{kind_name, table, Explanation, FailureKind};
use crate::protocol::text::{counted, safe};

/// A check that failed. Print it for the full report: who waits for what, a
/// timeline of the failing schedule, and a command that replays it.
#[derive(Clone)]
pub struct Failure(pub(crate) Box<Details>);

#[derive(Clone)]
pub(crate) struct Details {
    pub explanation: Explanation,
    pub model: String,
    pub engine: &'static str,
    /// How many schedules ran, the failing one included.
    pub schedules: u64,
    pub seed: Option<u64>,
    pub preemptions: usize,
    /// `None`, and an empty token, if no single schedule is at fault.
    pub budgets: Option<Budgets>,
    pub token: String,
    pub replay_command: Option<String>,
    pub remark: Option<&'static str>,
    /// The other failures that were found around a token of an earlier version, with their tokens.
    pub alternatives: Vec<(FailureKind, String)>,
    /// Which of a specification's programs this was shrunk from, or what a first schedule's failure may come from.
    pub origin: Option<String>,
    /// The call that could not be modelled.
    pub unsupported: Option<String>,
}

impl Failure {
    /// What kind of failure it is.
    pub fn kind(&self) -> FailureKind {
        self.0.explanation.kind
    }

    /// Names the failing schedule, for [`Check::replay`](crate::check::Check::replay)
    /// and `SELVEDGE_REPLAY`. It is empty if no single schedule is at fault, as
    /// with [`FailureKind::Unreached`].
    pub fn token(&self) -> String {
        self.0.token.clone()
    }

    /// How often the reported schedule interrupts a thread that could go on.
    pub fn preemptions(&self) -> usize {
        self.0.preemptions
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { budgets, token, replay_command, .. } = &*self.0;
        self.0.fmt(f)?;
        match (budgets, replay_command) {
            (None, _) => Ok(()),
            (_, Some(command)) => write!(f, "\nreplay: SELVEDGE_REPLAY={token} {command}"),
            (_, None) => write!(f, "\nreplay: Check::replay({token:?})"),
        }
    }
}

/// All but how to replay it.
impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { explanation, model, engine, schedules, seed, preemptions, .. } = self;
        let Details { budgets, remark, origin, .. } = self;
        write!(f, "{} in {} ({engine}", kind_name(explanation.kind), safe(model))?;
        if let Some(seed) = seed {
            write!(f, ", seed {seed}")?;
        }
        if !explanation.timeline.is_empty() {
            write!(f, ", schedule {schedules}, {}", counted(*preemptions as u64, "preemption"))?;
        }
        writeln!(f, ")\n")?;
        for line in explanation.message.lines() {
            writeln!(f, "  {}", safe(line))?;
        }
        for table in
            [table::history, table::pending, table::waiting, table::timeline, table::legend]
                .map(|table| table(explanation))
        {
            if !table.is_empty() {
                write!(f, "\n{table}")?;
            }
        }
        for note in origin.as_deref().into_iter().chain(*remark) {
            write!(f, "\nnote: {note}")?;
        }
        for (kind, token) in &self.alternatives {
            write!(
                f,
                "\nnote: it may instead have meant this {}, which is also near it: {token}",
                kind_name(*kind)
            )?;
        }
        if let Some(budgets) = budgets {
            write!(f, "\nbudgets per thread: {budgets}")?;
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
