//! parking_lot's reader-writer lock, with none of its functions inlined. A copy in an instrumented crate
//! would pass for the use of an `Arc`'s count, and would order one reader before the next.

#![expect(unsafe_code, reason = "a raw lock's traits are unsafe")]

use std::time::{Duration, Instant};

use parking_lot::lock_api::{self, RawRwLockDowngrade, RawRwLockTimed};

pub(super) type RwLock<T> = lock_api::RwLock<Raw, T>;
pub(super) type ReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, Raw, T>;
pub(super) type MappedReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, Raw, T>;
pub(super) type WriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, Raw, T>;

pub(super) struct Raw(parking_lot::RawRwLock);

type Guard = <parking_lot::RawRwLock as lock_api::RawRwLock>::SharedGuard;

macro_rules! forward {
    (unsafe $($name:ident $(-> $result:ty)?),*) => {$(
        #[inline(never)]
        unsafe fn $name(&self, guard: Guard) $(-> $result)? {
            // SAFETY: the caller makes the same promise.
            unsafe { self.0.$name(guard) }
        }
    )*};
    ($($name:ident($($limit:ident: $type:ty)?)),* -> $result:ty) => {$(
        #[inline(never)]
        fn $name(&self $(, $limit: $type)?) -> $result {
            self.0.$name($($limit)?)
        }
    )*};
}

// SAFETY: every function is that of parking_lot's lock.
unsafe impl lock_api::RawRwLock for Raw {
    const INIT: Self = Self(parking_lot::RawRwLock::INIT);
    type SharedGuard = Guard;
    type ExclusiveGuard = Guard;

    forward!(lock_shared(), lock_exclusive() -> Guard);
    forward!(try_lock_shared(), try_lock_exclusive() -> Option<Guard>);
    forward!(is_locked(), is_locked_exclusive() -> bool);
    forward!(unsafe unlock_shared, unlock_exclusive);
}

// SAFETY: as above.
unsafe impl RawRwLockDowngrade for Raw {
    forward!(unsafe downgrade -> Guard);
}

// SAFETY: as above.
unsafe impl RawRwLockTimed for Raw {
    type Duration = Duration;
    type Instant = Instant;

    forward!(try_lock_shared_for(limit: Duration), try_lock_exclusive_for(limit: Duration) -> Option<Guard>);
    forward!(try_lock_shared_until(limit: Instant), try_lock_exclusive_until(limit: Instant) -> Option<Guard>);
}
