//! `std::time`, on virtual time.
//!
//! Inside a check the clock moves only when a timeout fires or a sleep ends,
//! and then jumps to that deadline. Nothing waits in real time.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::OnceLock;

pub use std::time::{Duration, SystemTime, SystemTimeError, TryFromFloatSecsError, UNIX_EPOCH};

use crate::backend::Op;
use crate::world::{Model, Value};

/// [`std::time::Instant`], read from the virtual clock inside a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(std::time::Instant);

impl Instant {
    /// The present moment.
    #[track_caller]
    pub fn now() -> Self {
        let Some(model) = Model::current() else {
            return Self(std::time::Instant::now());
        };
        model.world().observe_clock();
        let elapsed = model.now(Op::here("reads the clock"));
        if model.world().rules.detail.shared_clock {
            model.note_result(Value::Time(elapsed));
        }
        Self::after(elapsed)
    }

    /// [`now`](Self::now), for an instant that no other thread will see.
    #[track_caller]
    pub(super) fn private_now() -> Self {
        let op = Op::here("");
        Model::current().map_or_else(Self::now, |model| Self::after(model.now(op)))
    }

    fn after(elapsed: Duration) -> Self {
        static START: OnceLock<std::time::Instant> = OnceLock::new();
        Self(*START.get_or_init(std::time::Instant::now) + elapsed)
    }

    /// The time since this instant.
    #[track_caller]
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// The time from `earlier` to this instant, or zero.
    pub fn duration_since(&self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0)
    }

    /// The time from `earlier` to this instant, or `None` if it is later.
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        self.0.checked_duration_since(earlier.0)
    }

    /// The time from `earlier` to this instant, or zero.
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }

    /// A later instant, if it can be represented.
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    /// An earlier instant, if it can be represented.
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }

    /// The time left until this deadline.
    #[track_caller]
    pub(super) fn remaining(self) -> Duration {
        self - Self::private_now()
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}
