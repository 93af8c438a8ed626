//! Tests on weak orderings. Those in `passed` rely on something that is no atomic of theirs.

#![cfg(test)]

use std::sync::atomic::{compiler_fence, fence, AtomicU32, AtomicUsize, Ordering, Ordering::*};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// Far longer than a thread is ever held up.
const LONG: Duration = Duration::from_millis(20);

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

fn polled(store: Ordering, load: Ordering) {
    let (data, ready) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let wait = || {
        while ready.load(load) == 0 {
            thread::sleep(LONG);
        }
        assert_eq!(data.load(Relaxed), 7);
    };
    both(|| (thread::sleep(LONG * 5 / 2), data.store(7, Relaxed), ready.store(1, store)), wait);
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
    fn a_futex_that_has_seen_the_new_value() {
        let word = AtomicU32::new(0);
        let futex = |command: i32, value: u32| unsafe { libc::syscall(libc::SYS_futex, &word, command, value, 0usize) };
        let is_refused = || futex(libc::FUTEX_WAIT, 0) == -1;
        both(
            || (word.store(1, Release), futex(libc::FUTEX_WAKE, 1)),
            || assert!(!is_refused() || word.load(Acquire) == 1),
        );
    }

    #[test]
    fn two_mappings_of_one_page() {
        let file = unsafe { libc::memfd_create(c"page".as_ptr(), 0) };
        unsafe { libc::ftruncate(file, 4096) };
        let [written, read] = [(); 2].map(|()| unsafe {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            AtomicU32::from_ptr(libc::mmap(std::ptr::null_mut(), 4096, access, libc::MAP_SHARED, file, 0).cast())
        });
        message(|| written.store(1, Release), || read.load(Acquire) == 1);
    }

    #[test]
    fn a_flag_that_is_polled_with_acquire() {
        polled(Release, Acquire);
    }

    #[test]
    fn an_mfence() {
        handshake(|_| unsafe { std::arch::x86_64::_mm_mfence() });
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

/// What they could find lies past a limit of the model.
mod unproved {
    use super::*;

    #[test]
    fn a_store_that_only_a_sleep_makes_visible() {
        let flag = AtomicUsize::new(0);
        both(|| flag.store(1, Relaxed), || (thread::sleep(LONG), assert_eq!(flag.load(Relaxed), 1)));
    }

    #[test]
    fn a_value_that_is_forty_stores_old() {
        let (count, is_done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        both(
            || ((0..40).for_each(|_| _ = count.fetch_add(1, Relaxed)), is_done.store(1, Relaxed)),
            || assert!(is_done.load(Relaxed) == 0 || count.load(Relaxed) > 0),
        );
    }

    #[test]
    fn an_atomic_in_assembly() {
        let count = AtomicU32::new(0);
        let add = || unsafe { std::arch::asm!("lock inc dword ptr [{}]", in(reg) &count) };
        both(|| (count.load(SeqCst), add()), || count.fetch_add(1, SeqCst));
    }
}

mod failed {
    use super::*;

    #[test]
    fn a_flag_that_is_polled_between_sleeps() {
        polled(Relaxed, Relaxed);
    }

    #[test]
    fn the_word_lock_in_assembly() {
        handshake(|lock| unsafe { std::arch::asm!("prefetcht0 [{lock}] // no lock", lock = in(reg) lock) });
    }

    #[test]
    fn two_readers_of_one_lock() {
        let lock = std::sync::RwLock::new(());
        message(|| drop(lock.read()), || lock.read().is_ok());
    }

    #[test]
    fn a_volatile_read_of_something_else() {
        static UNRELATED: u8 = 0;
        static mut ALSO: u8 = 0;
        let is_published = || {
            unsafe { (std::ptr::read_volatile(&raw const ALSO), std::ptr::read_volatile(&UNRELATED)) };
            fence(Acquire);
            true
        };
        let (data, relay, ready) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicUsize::new(0));
        both(
            || (data.store(7, Relaxed), fence(Release), relay.store(1, Relaxed)),
            || both(
                || ready.store(relay.load(Relaxed), Relaxed),
                || assert!(ready.load(Relaxed) == 0 || !is_published() || data.load(Relaxed) == 7),
            ),
        );
    }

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
