//! std's `Mutex`, `RwLock`, `Condvar` and `Barrier`.

programs! {
    use {
        crate::TICK,
        lib::panic::{catch_unwind, panic_any, resume_unwind, AssertUnwindSafe},
        lib::sync::{Barrier, Condvar, Mutex, RwLock, RwLockWriteGuard, TryLockError},
        lib::thread,
    };

    try_lock_may_meet_a_holder: [false, true] {
        let mutex = Mutex::new(());
        thread::scope(|s| {
            s.spawn(|| drop(mutex.lock()));
            mutex.try_lock().is_ok()
        })
    }

    any_payload_poisons: [[true, true]] {
        let unwinds: [fn(); 2] = [|| panic_any(7), || resume_unwind(Box::new(7))];
        unwinds.map(|unwind| {
            let mutex = Mutex::new(());
            let _ = catch_unwind(AssertUnwindSafe(|| (mutex.lock(), unwind())));
            mutex.is_poisoned()
        })
    }

    a_lock_taken_while_unwinding_is_not_poisoned: [false] {
        struct Locks<'a>(&'a Mutex<()>);
        impl Drop for Locks<'_> {
            fn drop(&mut self) {
                drop(self.0.lock());
            }
        }
        let mutex = Mutex::new(());
        let _ = catch_unwind(|| {
            let _locks = Locks(&mutex);
            resume_unwind(Box::new(()))
        });
        mutex.is_poisoned()
    }

    a_panic_caught_by_std_is_over: [(false, false)] {
        let _ = std::panic::catch_unwind(|| panic!("caught"));
        let mutex = Mutex::new(());
        drop(mutex.lock());
        (thread::panicking(), mutex.is_poisoned())
    }

    poison_shows_everywhere_until_cleared: [(true, true, true, false)] {
        let mut mutex = Mutex::new(());
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _held = mutex.lock();
            resume_unwind(Box::new(()))
        }));
        let tried = matches!(mutex.try_lock(), Err(TryLockError::Poisoned(_)));
        let (locked, borrowed) = ({ let lock = mutex.lock(); lock.is_err() }, mutex.get_mut().is_err());
        mutex.clear_poison();
        (tried, locked, borrowed, mutex.into_inner().is_err())
    }

    only_a_writer_poisons: [(false, true)] {
        let lock = RwLock::new(());
        let unwind: fn() = || resume_unwind(Box::new(()));
        let _ = catch_unwind(|| (lock.read(), unwind()));
        let after_read = lock.is_poisoned();
        let _ = catch_unwind(|| (lock.write(), unwind()));
        (after_read, lock.is_poisoned())
    }

    a_reader_may_pass_a_waiting_writer: [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let lock = RwLock::new(0);
        thread::scope(|s| {
            let reading = lock.read().unwrap();
            s.spawn(|| *lock.write().unwrap() = 1);
            let writer_waits = lock.try_read().is_err();
            drop(reading);
            (writer_waits, *lock.read().unwrap())
        })
    }

    no_writer_gets_into_a_downgrade: [1] {
        let lock = RwLock::new(0);
        thread::scope(|s| {
            let mut writing = lock.write().unwrap();
            s.spawn(|| *lock.write().unwrap() = 2);
            *writing = 1;
            *RwLockWriteGuard::downgrade(writing)
        })
    }

    readers_join_a_downgraded_lock: [(true, false)] {
        let lock = RwLock::new(());
        let _reading = RwLockWriteGuard::downgrade(lock.write().unwrap());
        let can_read = lock.try_read().is_ok();
        let can_write = lock.try_write().is_ok();
        (can_read, can_write)
    }

    a_wait_while_ends_with_its_condition_or_its_time: [(false, true), (true, false)] {
        let (flag, condvar) = (Mutex::new(false), Condvar::new());
        thread::scope(|s| {
            s.spawn(|| {
                *flag.lock().unwrap() = true;
                condvar.notify_one();
            });
            let held = flag.lock().unwrap();
            let (flag, wait) = condvar.wait_timeout_while(held, TICK, |flag| !*flag).unwrap();
            (*flag, wait.timed_out())
        })
    }

    a_wait_in_milliseconds_may_wake_spuriously: [false, true] {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        thread::scope(|s| {
            s.spawn(|| drop(mutex.lock()));
            condvar.wait_timeout_ms(mutex.lock().unwrap(), 1).unwrap().1
        })
    }

    a_barrier_has_one_leader: [(false, true), (true, false)] {
        let barrier = Barrier::new(2);
        thread::scope(|s| {
            let other = s.spawn(|| barrier.wait().is_leader());
            (barrier.wait().is_leader(), other.join().unwrap())
        })
    }

    a_barrier_of_none_lets_all_through: [true] { Barrier::new(0).wait().is_leader() }

    they_print_alike: [[
        "Mutex { data: 1, poisoned: false, .. }",
        "Mutex { data: \"<locked>\", poisoned: false, .. }",
        "RwLock { data: 2, poisoned: false, .. }",
        "Condvar { .. } Barrier { .. }"
    ]] {
        let (mutex, lock) = (Mutex::new(1), RwLock::new(2));
        let free = format!("{mutex:?}");
        let _held = mutex.lock();
        let others = format!("{:?} {:?}", Condvar::new(), Barrier::new(1));
        [free, format!("{mutex:?}"), format!("{lock:?}"), others]
    }
}
