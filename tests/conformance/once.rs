//! `Once`, `OnceLock` and `LazyLock`.

programs! {
    use {
        lib::panic::{catch_unwind, resume_unwind},
        lib::sync::{LazyLock, Once, OnceLock, ONCE_INIT},
        lib::thread,
    };

    one_initialiser_wins: [(1, 1), (2, 2)] {
        let cell = OnceLock::new();
        thread::scope(|s| {
            let other = s.spawn(|| *cell.get_or_init(|| 1));
            (*cell.get_or_init(|| 2), other.join().unwrap())
        })
    }

    get_does_not_wait_and_wait_does: [(None::<u8>, 1), (Some(1), 1)] {
        let cell = OnceLock::new();
        thread::scope(|s| {
            s.spawn(|| cell.set(1));
            (cell.get().copied(), *cell.wait())
        })
    }

    a_waiter_learns_of_poison: [true] {
        let once = Once::new();
        thread::scope(|s| {
            let waiter = s.spawn(|| once.wait());
            let _ = catch_unwind(|| once.call_once(|| resume_unwind(Box::new(()))));
            waiter.join().is_err()
        })
    }

    force_recovers_from_poison: [(true, true)] {
        let (once, mut was_poisoned) = (ONCE_INIT, false);
        let _ = catch_unwind(|| once.call_once(|| resume_unwind(Box::new(()))));
        once.call_once_force(|state| was_poisoned = state.is_poisoned());
        (was_poisoned, once.is_completed())
    }

    a_once_lock_can_be_tried_again_and_taken: [(2, Some(2), Ok::<(), u8>(()))] {
        let mut cell = OnceLock::new();
        let _ = catch_unwind(|| *cell.get_or_init(|| resume_unwind(Box::new(()))));
        (*cell.get_or_init(|| 2), cell.take(), cell.set(3))
    }

    a_lazy_lock_is_forced_once: [(None::<u8>, Some(1))] {
        let mut lazy = LazyLock::<u8>::default();
        let before = LazyLock::get(&lazy).copied();
        *LazyLock::force_mut(&mut lazy) += 1;
        (before, LazyLock::get(&lazy).copied())
    }

    a_lazy_lock_stays_poisoned: [[true, true]] {
        let lazy = LazyLock::<u8>::new(|| resume_unwind(Box::new(())));
        [(); 2].map(|()| catch_unwind(|| *lazy).is_err())
    }
}
