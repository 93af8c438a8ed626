//! What the engine and the `selvedge` command must agree on. It is public only
//! because the command is a crate of its own: it is not part of the API.

pub mod progress;
pub mod test_run;
pub mod text;

/// The default budget of stale reads, which tokens, reports and baselines may leave out.
pub const STALE_READS: u32 = 4;
/// Likewise, of weak exchanges that fail spuriously.
pub const WEAK_FAILURES: u32 = 1;

/// The version and the digits of a schedule's token.
pub fn split_token(text: &str) -> Option<(u32, &str)> {
    let (version, digits) = text.trim().strip_prefix('s')?.split_once('-')?;
    Some((version.parse().ok()?, digits))
}

/// What every pass of a model leaves out.
pub const ONLY_SIM: &str =
    "a model sees only `sim`'s types, so no race on std's atomics, locks or `Arc` counts is covered";
