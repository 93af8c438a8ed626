//! Deciding that a thread is only waiting. Nothing here schedules: `context` and `execution` carry
//! out what it decides, and tokens depend on every constant.
//!
//! A thread can wait without blocking, and is found out in these ways:
//!
//! | Sign | What follows | Where |
//! |---|---|---|
//! | It yields, and its loop's turns repeat one another | It waits until nothing else can run, or repeats its turn alone | `loops`, `alone` |
//! | It waits so briefly that any thread could be held up for as long | The wait counts as a yield | [`is_brief`] |
//! | It has run for a whole time slice | It waits until nothing else can run | `slice` |
//! | Nothing else has been able to run for many rounds | Time leaps | `idle` |
//!
//! A thread that goes on waiting may be watching the clock, so its time passes ever faster, by the
//! one rule of [`doubled`].

mod alone;
mod idle;
mod loops;
mod slice;
mod turn;

use std::time::Duration;

pub use alone::SpinEnd;
pub(super) use alone::{Purpose, WAITS_BEFORE_RUNNING_OUT};
pub(super) use idle::{IdleAction, Idling};
pub(super) use loops::{Spins, Yield};
pub(super) use slice::{Effect, Slice};

use super::semantics::Semantics;

/// A loop that has not ended after this many turns alone is taken to be endless.
pub const MOST_TURNS: usize = 10_000;
/// A shorter wait is a kind of yield: any thread can be held up for that long.
pub(super) const BRIEF: Duration = Duration::from_millis(1);
/// So is a shorter sleep or park that repeats one: it is a turn of a back-off.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(1);
/// No stretch of time doubles past this.
pub(super) const LONGEST_STRETCH: Duration = Duration::from_secs(60 * 60);

/// The time that a round of waiting takes, if it began as `first` and has doubled so many times.
fn doubled(first: Duration, times: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(LONGEST_STRETCH)
}

/// Whether a wait counts as a yield. `is_back_off` says that it is a sleep or a park which repeats one.
pub(super) fn is_brief(timeout: Duration, is_back_off: bool, semantics: &Semantics) -> bool {
    timeout < if is_back_off { LONGEST_BACK_OFF } else { BRIEF }
        && semantics.early_timeouts > 0
        && semantics.max_delay.is_none_or(|delay| timeout <= delay)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_doubles_up_to_an_hour() {
        let times = [0, 1, 10, 22, u32::MAX].map(|times| doubled(BRIEF, times).as_millis());
        assert_eq!(times, [1, 2, 1_024, 3_600_000, 3_600_000]);
    }

    #[test]
    fn a_wait_is_brief_only_if_the_settings_let_it_end_early() {
        let usual = Semantics { early_timeouts: 1, ..Semantics::default() };
        let (under, over) = (BRIEF - Duration::from_nanos(1), BRIEF);
        assert!(is_brief(under, false, &usual) && !is_brief(over, false, &usual));
        assert!(is_brief(over, true, &usual) && !is_brief(LONGEST_BACK_OFF, true, &usual));
        assert!(!is_brief(under, false, &Semantics { early_timeouts: 0, ..usual }));
        assert!(!is_brief(under, false, &Semantics { max_delay: Some(under / 2), ..usual }));
    }
}
