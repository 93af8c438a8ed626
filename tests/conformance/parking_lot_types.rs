//! parking_lot's `Mutex`, `RwLock` and `Condvar`.

programs! {
    use {
        crate::TICK,
        lib::panic::{catch_unwind, resume_unwind, AssertUnwindSafe},
        lib::thread,
        lot::{Condvar, Mutex, MutexGuard, RwLock, RwLockWriteGuard},
    };

    a_panic_only_unlocks: [true] {
        let mutex = Mutex::new(());
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _held = mutex.lock();
            resume_unwind(Box::new(()))
        }));
        !mutex.is_locked()
    }

    a_timed_lock_may_give_up: [false, true] {
        let mutex = Mutex::new(());
        thread::scope(|s| {
            s.spawn(|| drop(mutex.lock()));
            mutex.try_lock_for(TICK).is_some()
        })
    }

    unlocked_lets_others_in: [0, 1] {
        let mutex = Mutex::new(0);
        thread::scope(|s| {
            let mut held = mutex.lock();
            s.spawn(|| *mutex.lock() = 1);
            MutexGuard::unlocked(&mut held, || ());
            *held
        })
    }

    a_notified_wait_did_not_time_out: [(false, true), (true, false)] {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        thread::scope(|s| {
            let notifier = s.spawn(|| condvar.notify_one());
            let timed_out = condvar.wait_for(&mut mutex.lock(), TICK).timed_out();
            (notifier.join().unwrap(), timed_out)
        })
    }

    a_timeout_counts_only_if_the_condition_still_holds: [(false, 2)] {
        let (looks, condvar) = (Mutex::new(0), Condvar::new());
        let is_first_look = |looks: &mut u32| {
            *looks += 1;
            *looks == 1
        };
        let timed_out = condvar.wait_while_for(&mut looks.lock(), is_first_look, TICK).timed_out();
        (timed_out, looks.into_inner())
    }

    a_writer_that_gives_up_lets_readers_in: [(false, true)] {
        let lock = RwLock::new(());
        let _reading = lock.read();
        let has_written = thread::scope(|s| s.spawn(|| lock.try_write_for(TICK).is_some()).join());
        let can_read = lock.try_read().is_some();
        (has_written.unwrap(), can_read)
    }

    no_writer_gets_into_a_downgrade: [1] {
        let lock = RwLock::new(0);
        thread::scope(|s| {
            let mut writing = lock.write();
            s.spawn(|| *lock.write() = 2);
            *writing = 1;
            *RwLockWriteGuard::downgrade(writing)
        })
    }
}
