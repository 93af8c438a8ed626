//! A timerfd. `now` is always the time since the schedule began.

use std::cell::Cell;
use std::time::Duration;

use crate::descriptor::{events, fail, Common, Descriptor, Footprint, Object, Read, Received};
use crate::Result;

pub struct Timer {
    common: Common,
    /// What its clock showed when the schedule began.
    start: Duration,
    /// Of the earliest expiry that has not been read, on its clock.
    deadline: Cell<Option<Duration>>,
    interval: Cell<Duration>,
    /// How many deadlines it has had.
    generation: Cell<u64>,
}

impl Timer {
    pub fn new(object: Object, start: Duration) -> Self {
        let (deadline, interval, generation) = Default::default();
        Self { common: Common::new(object), start, deadline, interval, generation }
    }

    /// What its clock shows.
    pub fn time(&self, now: Duration) -> Duration {
        self.start + now
    }

    /// It forgets any expiries that were not read.
    pub fn set(&self, deadline: Option<Duration>, interval: Duration) {
        self.deadline.set(deadline);
        self.interval.set(interval);
        self.generation.update(|generation| generation + 1);
    }

    /// The time until its next expiry, and its interval.
    pub fn setting(&self, now: Duration) -> (Duration, Duration) {
        (
            self.advanced(now).1.map_or(Duration::ZERO, |next| next - self.time(now)),
            self.interval.get(),
        )
    }

    /// The expiries that have not been read, and the deadline of the next.
    fn advanced(&self, now: Duration) -> (u64, Option<Duration>) {
        let now = self.time(now);
        let Some(late) = self.deadline.get().and_then(|deadline| now.checked_sub(deadline)) else {
            return (0, self.deadline.get());
        };
        let (late, interval) = (late.as_nanos(), self.interval.get().as_nanos());
        let next = |past| now.saturating_add(Duration::from_nanos_u128(interval - past));
        (1 + late.checked_div(interval).unwrap_or(0) as u64, late.checked_rem(interval).map(next))
    }
}

impl Descriptor for Timer {
    fn common(&self) -> &Common {
        &self.common
    }

    fn events(&self, now: Duration) -> u32 {
        events([(libc::EPOLLIN as u32, self.advanced(now).0 > 0)])
    }

    fn add_watched(&self, footprint: &mut Footprint) {
        footprint.add(self.common.object());
        footprint.deadlines.extend(self.deadline.get().map(|own| own.saturating_sub(self.start)));
    }

    /// Linux starts the next interval only at a read, so until then there is one edge.
    fn edges(&self, now: Duration) -> [u64; 3] {
        [2 * self.generation.get() + self.advanced(now).0.min(1), 0, 0]
    }

    fn read(&self, read: Read) -> Result<Received> {
        match self.advanced(read.now) {
            _ if read.most < size_of::<u64>() => fail(libc::EINVAL),
            (0, _) => fail(libc::EAGAIN),
            (expiries, next) => {
                self.set(next, self.interval.get());
                Ok(expiries.to_ne_bytes().to_vec().into())
            }
        }
    }
}
