//! Atomics.

programs! {
    use {
        lib::panic::catch_unwind,
        lib::sync::atomic::{self, AtomicBool, AtomicPtr, AtomicU8, Ordering::*},
        lib::thread,
    };

    an_update_is_never_lost: [2] {
        let count = AtomicU8::new(0);
        let add = || count.fetch_update(SeqCst, SeqCst, |count| Some(count + 1));
        thread::scope(|s| {
            s.spawn(add);
            s.spawn(add);
        });
        count.into_inner()
    }

    arithmetic_wraps: [[255, 0, 0, 255, 3, 9]] {
        let x = AtomicU8::new(255);
        let (add, nand) = (x.fetch_add(1, SeqCst), x.fetch_max(0, SeqCst));
        let before = [x.fetch_nand(1, SeqCst), x.fetch_min(3, SeqCst)];
        [add, nand, before[0], before[1], x.compare_and_swap(3, 9, SeqCst), x.load(SeqCst)]
    }

    a_pointer_can_be_updated: [2] {
        let mut bytes = [0u16; 4];
        let pointer = AtomicPtr::new(bytes.as_mut_ptr());
        pointer.fetch_ptr_add(2, SeqCst);
        pointer.fetch_byte_sub(2, SeqCst);
        pointer.fetch_or(1, SeqCst);
        pointer.fetch_and(!1, SeqCst);
        pointer.load(SeqCst).addr() - bytes.as_ptr().addr()
    }

    impossible_orderings_panic: [[true; 4]] {
        let flag = AtomicBool::new(false);
        let [release, acquire, relaxed] = std::hint::black_box([Release, Acquire, Relaxed]);
        [
            catch_unwind(|| flag.load(release)).is_err(),
            catch_unwind(|| flag.store(true, acquire)).is_err(),
            catch_unwind(|| flag.compare_exchange(true, true, SeqCst, release)).is_err(),
            catch_unwind(|| atomic::fence(relaxed)).is_err(),
        ]
    }
}
