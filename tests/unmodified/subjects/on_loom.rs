//! Tests that were written for loom. Each module is named for what it should say.

#![cfg(all(test, loom))]

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use loom::alloc::Track;
use loom::cell::UnsafeCell;
use loom::future::{block_on, AtomicWaker};
use loom::model::Builder;
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use loom::sync::{Arc, Condvar, Mutex, Notify};
use loom::{model, thread};

fn lost_update() {
    let count = Arc::new(AtomicUsize::new(0));
    let add = |count: &AtomicUsize| count.store(count.load(SeqCst) + 1, SeqCst);
    let other = count.clone();
    let other = thread::spawn(move || add(&other));
    add(&count);
    other.join().unwrap();
    assert_eq!(count.load(SeqCst), 2, "an update was lost");
}

fn await_flag(registers_first: bool) {
    let shared = Arc::new((AtomicBool::new(false), AtomicWaker::new()));
    let theirs = shared.clone();
    thread::spawn(move || (theirs.0.store(true, Release), theirs.1.wake()));
    block_on(poll_fn(|cx| {
        registers_first.then(|| shared.1.register_by_ref(cx.waker()));
        let is_set = shared.0.load(Acquire);
        shared.1.register_by_ref(cx.waker());
        if is_set { Poll::Ready(()) } else { Poll::Pending }
    }));
}

mod proved {
    use super::*;

    #[test]
    fn eight_threads_with_no_send() {
        model(|| {
            let value = Rc::new(AtomicUsize::new(7));
            let spawn = |value: Rc<AtomicUsize>| thread::spawn(move || value.load(SeqCst));
            let threads = [(); 8].map(|()| spawn(value.clone()));
            assert_eq!(threads.map(|thread| thread.join().unwrap()), [7; 8]);
        });
    }

    #[test]
    fn statics_start_afresh_and_are_dropped() {
        loom::lazy_static! {
            static ref OWNERS: Mutex<Vec<Arc<()>>> = Mutex::default();
        }
        loom::thread_local!(static OWN: Track<()> = Track::new(()));
        model(|| {
            let add = || OWN.with(|_| OWNERS.lock().unwrap().push(Arc::new(())));
            thread::spawn(add);
            add();
            assert!(OWNERS.lock().unwrap().len() <= 2);
        });
    }

    #[test]
    fn a_waker_that_is_registered_first() {
        model(|| await_flag(true));
    }

    #[test]
    fn a_spin_and_then_a_plain_load() {
        model(|| {
            let flag = Arc::new(AtomicUsize::new(0));
            let theirs = flag.clone();
            thread::spawn(move || theirs.store(1, Release));
            while flag.load(Acquire) == 0 {
                loom::hint::spin_loop();
            }
            assert_eq!(unsafe { flag.unsync_load() }, 1);
        });
    }
}

mod bounded {
    use super::*;

    #[test]
    fn by_preemptions() {
        let mut builder = Builder::new();
        builder.preemption_bound = Some(0);
        builder.check(lost_update);
        model(|| await_flag(true));
    }

    #[test]
    fn by_permutations() {
        let mut builder = Builder::new();
        builder.max_permutations = Some(1);
        builder.check(|| await_flag(true));
    }

    #[test]
    fn by_not_exploring() {
        let mut builder = Builder::new();
        builder.expect_explicit_explore = true;
        builder.check(lost_update);
    }
}

mod uncovered {
    #[test]
    #[should_panic = "an update was lost"]
    fn an_expected_failure() {
        loom::model(super::lost_update);
    }

    #[test]
    fn no_model() {}
}

mod failed {
    use super::*;

    #[test]
    fn deadlock_of_a_lost_wake_up() {
        model(|| await_flag(false));
    }

    #[test]
    fn data_race_through_a_guard() {
        model(|| {
            let cell = Rc::new(UnsafeCell::new(0));
            let theirs = cell.clone();
            thread::spawn(move || drop(theirs.get_mut()));
            cell.with(drop);
        });
    }

    #[test]
    fn data_race_of_a_plain_load() {
        model(|| {
            let flag = Rc::new(AtomicUsize::new(0));
            let theirs = flag.clone();
            thread::spawn(move || theirs.store(1, SeqCst));
            unsafe { flag.unsync_load() };
        });
    }

    #[test]
    fn leak_of_a_waker() {
        model(|| block_on(poll_fn(|cx| Poll::Ready(std::mem::forget(cx.waker().clone())))));
    }

    #[test]
    fn leak_of_a_message() {
        model(|| {
            let (sender, receiver) = loom::sync::mpsc::channel();
            sender.send(1).unwrap();
            std::mem::forget(receiver);
        });
    }

    #[test]
    fn panic_after_a_spurious_notification() {
        model(|| {
            let shared = Arc::new((Notify::new(), AtomicBool::new(false)));
            let theirs = shared.clone();
            thread::spawn(move || (theirs.1.store(true, Relaxed), theirs.0.notify()));
            shared.0.wait();
            assert!(shared.1.load(Relaxed));
        });
    }

    #[test]
    fn livelock() {
        model(|| loop {
            thread::yield_now();
        });
    }

    #[test]
    fn panic_in_a_second_model() {
        model(|| ());
        model(|| (loom::stop_exploring(), loom::explore(), lost_update()).2);
    }

    #[test]
    fn panic_that_a_join_ignores() {
        model(|| drop(std::panic::catch_unwind(|| thread::spawn(|| panic!()).join())));
    }

    #[test]
    fn panic_at_a_yield_with_no_preemption() {
        let mut builder = Builder::new();
        builder.preemption_bound = Some(0);
        builder.check(|| {
            let flag = Rc::new(AtomicBool::new(false));
            let theirs = flag.clone();
            thread::spawn(move || theirs.store(true, SeqCst));
            thread::yield_now();
            assert!(!flag.load(SeqCst));
        });
    }

    #[test]
    fn panic_after_a_loop_that_yields() {
        model(|| {
            let (turns, flag) = (Mutex::new(0), Rc::new(AtomicBool::new(false)));
            let theirs = flag.clone();
            thread::spawn(move || {
                for _ in 0..5 {
                    *turns.lock().unwrap() += 1;
                    thread::yield_now();
                }
                theirs.store(true, SeqCst);
            });
            assert!(!flag.load(SeqCst));
        });
    }

    #[test]
    fn data_race_in_a_statics_destructor() {
        struct Reads(loom::cell::Cell<u8>);
        impl Drop for Reads {
            fn drop(&mut self) {
                self.0.get();
            }
        }
        loom::lazy_static! {
            static ref SHARED: Reads = Reads(0.into());
        }
        model(|| drop((SHARED.0.get(), thread::spawn(|| SHARED.0.set(1)))));
    }

    #[test]
    fn panic_in_a_spurious_poll() {
        model(|| {
            let mut polls = 0;
            block_on(poll_fn(|cx| {
                polls += 1;
                if polls > 1 {
                    return Poll::Ready(assert!(polls > 2 || flagged::WOKEN.load(SeqCst)));
                }
                let waker = cx.waker().clone();
                thread::spawn(move || (flagged::WOKEN.store(true, SeqCst), waker.wake()));
                Poll::Pending
            }));
        });
    }
}

/// Each fails under the flag of its name alone.
mod flagged {
    use super::*;

    loom::lazy_static! {
        pub static ref WOKEN: AtomicBool = AtomicBool::new(false);
    }

    #[test]
    fn early_timeouts() {
        model(|| {
            let pair = Arc::new((Mutex::new(false), Condvar::new()));
            let (theirs, guard) = (pair.clone(), pair.0.lock().unwrap());
            thread::spawn(move || (*theirs.0.lock().unwrap() = true, theirs.1.notify_one()));
            let wait = pair.1.wait_timeout(guard, Duration::from_secs(1));
            assert!(!wait.unwrap().1.timed_out());
        });
    }

    #[test]
    fn spurious_wakeups() {
        model(|| {
            let waiter = thread::current();
            thread::spawn(move || (WOKEN.store(true, Relaxed), waiter.unpark()));
            thread::park();
            assert!(WOKEN.load(Relaxed));
        });
    }

    #[test]
    fn weak_failures() {
        model(|| assert!(WOKEN.compare_exchange_weak(false, true, SeqCst, SeqCst).is_ok()));
    }
}

mod with_files {
    use super::*;

    #[test]
    fn writes_and_fails() {
        model(|| {
            std::fs::write("written", "by a model").unwrap();
            lost_update();
        });
    }

    #[test]
    fn starts_a_process() {
        std::process::Command::new("touch").arg("written").status().unwrap();
    }
}
