//! The ways in which a check can search.

use crate::engine::exec::Semantics;
use crate::engine::executor::Plan;
use crate::engine::search::Findings;

#[derive(Clone, Debug)]
pub enum Method {
    Exhaustive,
    Unreduced,
    Pct,
    Random,
    Replay(String),
    Peer(&'static Peer),
}

/// A search in which another crate picks the threads.
#[derive(Debug)]
pub struct Peer {
    pub name: &'static str,
    pub is_sampled: bool,
    /// The steps that it allows in one schedule.
    pub most_steps: u32,
    /// Why it cannot run under these settings, or in this environment.
    pub objection: fn(&Semantics) -> Option<String>,
    /// It is given the seed.
    pub search: fn(Semantics, u64, &Plan<'_>) -> Findings,
}

impl Method {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Exhaustive => "exhaustive",
            Self::Unreduced => "unreduced",
            Self::Pct => "pct",
            Self::Random => "random",
            Self::Replay(_) => "replay",
            Self::Peer(peer) => peer.name,
        }
    }

    pub(crate) fn is_sampled(&self) -> bool {
        matches!(self, Self::Pct | Self::Random | Self::Peer(Peer { is_sampled: true, .. }))
    }
}
