//! Tests on weak orderings. Those in `passed` rely on something that is no atomic of theirs.

#![cfg(test)]

use std::sync::atomic::{compiler_fence, fence, AtomicUsize, Ordering::*};
use std::sync::Arc;
use std::thread;

fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (a, b) = (scope.spawn(a), b());
        (a.join().unwrap(), b)
    })
}

fn handshake(between: fn(&AtomicUsize)) {
    let [flags, own] = [(); 2].map(|()| [0, 0].map(AtomicUsize::new));
    let enter = |me: usize| {
        flags[me].store(1, Relaxed);
        between(&own[me]);
        flags[1 - me].load(Relaxed)
    };
    assert_ne!(both(|| enter(0), || enter(1)), (0, 0));
}

/// `publish` and `is_published` must order a store before a load.
fn message(publish: impl FnOnce() + Send, is_published: impl FnOnce() -> bool) {
    let (data, is_late) = (AtomicUsize::new(0), AtomicUsize::new(0));
    both(
        || (data.store(7, Relaxed), publish(), is_late.store(1, Relaxed)),
        || assert!(is_late.load(Relaxed) == 0 || !is_published() || data.load(Relaxed) == 7),
    );
}

mod passed {
    use super::*;

    #[test]
    fn the_last_owner_of_an_arc() {
        let (mine, other) = (Arc::new(()), Arc::new(()));
        let (theirs, weak) = (mine.clone(), Arc::downgrade(&other));
        message(|| drop(theirs), || Arc::into_inner(mine).is_some());
        let mut other = other;
        message(|| drop(weak), || Arc::get_mut(&mut other).is_some());
    }

    #[test]
    fn the_destructor_behind_an_arc() {
        struct Count(AtomicUsize);
        impl Drop for Count {
            fn drop(&mut self) {
                assert_eq!(self.0.load(Relaxed), 2);
            }
        }
        let add = |count: Arc<Count>| {
            count.0.fetch_add(1, Relaxed);
            count.0.load(Relaxed)
        };
        let mine = Arc::new(Count(AtomicUsize::new(0)));
        let theirs = mine.clone();
        both(|| add(theirs), || add(mine));
    }

    #[test]
    fn a_c_mutex() {
        extern "C" {
            fn pthread_mutex_lock(mutex: &[AtomicUsize; 8]) -> i32;
            fn pthread_mutex_unlock(mutex: &[AtomicUsize; 8]) -> i32;
        }
        let mutex = Default::default();
        let pass = || unsafe { pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex) == 0 };
        message(|| _ = pass(), pass);
    }

    #[test]
    fn a_seqlock_on_volatile_data() {
        static mut DATA: [u8; 2] = [0; 2];
        let stamp = AtomicUsize::new(0);
        let write = || {
            stamp.swap(1, Acquire);
            fence(Release);
            unsafe { DATA = [7; 2] };
            stamp.store(2, Release);
        };
        let read = || {
            let before = stamp.load(Acquire);
            let data = unsafe { std::ptr::read_volatile(&raw const DATA) };
            fence(Acquire);
            assert!(before == 1 || stamp.load(Relaxed) != before || (data[0] == 7) == (before == 2));
        };
        both(write, read);
    }

    #[test]
    fn a_locked_instruction() {
        handshake(|own| unsafe { std::arch::asm!("lock not qword ptr [{0}]", in(reg) own) });
    }

    #[test]
    fn an_update_and_a_compiler_fence() {
        handshake(|own| (own.swap(1, SeqCst), compiler_fence(SeqCst)).1);
    }
}

mod failed {
    use super::*;

    #[test]
    fn a_compiler_fence_alone() {
        handshake(|_| compiler_fence(SeqCst));
    }

    #[test]
    fn an_arcs_count_alone() {
        let mine = Arc::new(());
        let theirs = mine.clone();
        message(|| drop(theirs), || Arc::strong_count(&mine) == 1);
    }

    #[test]
    fn in_a_dependency() {
        let latch = latch::Latch::default();
        message(|| latch.open(), || latch.is_open());
    }
}
