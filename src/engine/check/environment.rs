//! A check's settings as the environment changes them, and whether they make sense.

use std::env::{self, VarError};

use super::{Check, Identity, Method};
use crate::engine::exec::Context;
use crate::engine::search::token::{split_program, Token};

/// Below this, the harness's own frames would overflow the stack.
const SMALLEST_STACK: usize = 64 << 10;

impl Check {
    /// Applies the environment, and refuses nonsense.
    pub(crate) fn validated(mut self, identity: &Identity) -> Result<Self, String> {
        let is_tree = matches!(self.method, Method::Exhaustive | Method::Unreduced);
        let is_replay = matches!(self.method, Method::Replay(_));
        if let Some(seed) = variable("SELVEDGE_SEED")? {
            let malformed = |_| {
                format!(
                    "SELVEDGE_SEED is {seed:?}; it must be a whole number from 0 to {}",
                    u64::MAX
                )
            };
            self.seed = seed.parse().map_err(malformed)?;
        }
        if let Some(text) = variable("SELVEDGE_REPLAY")? {
            let (_, schedule) = split_program(&text);
            let token: Token =
                schedule.parse().map_err(|error| format!("SELVEDGE_REPLAY: {error}"))?;
            if token.check == identity.hash() {
                self.method = Method::Replay(text);
            } else {
                let Identity { test, ordinal } = identity;
                eprintln!("SELVEDGE_REPLAY is another check's token, so check {ordinal} of {test} runs in full");
            }
        }
        let problems = [
            (Context::current().is_some(), "a check cannot run inside another check's body"),
            (
                self.max_schedules == Some(0),
                "a check of zero schedules proves nothing; ask for at least 1",
            ),
            (self.workers == 0, "`workers` is 0; a check needs at least 1"),
            (self.semantics.max_steps == 0, "`max_steps` is 0; a schedule needs at least 1"),
            (
                self.stall_limit.is_zero(),
                "`stall_limit` is zero; every model would count as stalled",
            ),
            (
                self.stack_size < SMALLEST_STACK,
                "`stack_size` is in bytes, and must be at least 65536",
            ),
            (
                self.preemption_bound.is_some() && !is_tree && !is_replay,
                "`preemption_bound` needs `Check::exhaustive` or `Check::unreduced`",
            ),
        ];
        match (problems.into_iter().find(|(applies, _)| *applies), &self.method) {
            (Some((_, problem)), _) => Err(problem.to_owned()),
            (None, Method::Peer(peer)) => (peer.objection)(&self.semantics).map_or(Ok(self), Err),
            (None, _) => Ok(self),
        }
    }
}

/// An empty variable counts as unset, as in a CI matrix with a blank entry.
fn variable(name: &str) -> Result<Option<String>, String> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(value)) => Err(format!("{name} is {value:?}, which is not text")),
    }
}
