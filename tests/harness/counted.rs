//! `counted::Arc`.

use selvedge::check::FailureKind;
use selvedge::sim::panic::catch_unwind;
use selvedge::sim::sync::atomic::{AtomicBool, Ordering::Relaxed};
use selvedge::sim::sync::counted::{Arc, Weak};
use selvedge::sim::sync::{mpsc, Mutex};
use selvedge::sim::thread;

use crate::memory::{assert_proved, Plain};
use crate::{assert_fails, assert_outcomes, race};

fn two<T>(value: T) -> (Arc<T>, Arc<T>) {
    let first = Arc::new(value);
    (first.clone(), first)
}

/// gfx-rs/wgpu#5018.
#[test]
fn both_of_two_try_unwraps_can_lose() {
    fn winners(release: fn(Arc<u8>) -> Option<u8>) -> usize {
        let (a, b) = two(1);
        let (a, b) = race(|| release(a), || release(b));
        a.into_iter().chain(b).count()
    }
    assert_outcomes(&[0, 1], || winners(|arc| Arc::try_unwrap(arc).ok()));
    assert_outcomes(&[1], || winners(Arc::into_inner));
}

/// databendlabs/databend#20103.
#[test]
fn the_last_owner_can_be_the_worker_that_its_destructor_awaits() {
    struct Pool(Option<thread::ThreadId>, Mutex<mpsc::Receiver<()>>);

    impl Drop for Pool {
        fn drop(&mut self) {
            if self.0 != Some(thread::current().id()) {
                self.1.lock().unwrap().recv().unwrap_err();
            }
        }
    }

    let model = |knows_worker: bool| {
        move || {
            let ((jobs, queue), (running, exit)) = (mpsc::channel(), mpsc::channel());
            let worker = thread::spawn(move || (drop(queue.recv()), drop(running)));
            let (mine, job) = two(Pool(knows_worker.then(|| worker.thread().id()), exit.into()));
            jobs.send(job).unwrap();
            drop(mine);
            worker.join().unwrap();
        }
    };
    assert_fails(FailureKind::Deadlock, "the last", model(false));
    assert_proved(model(true));
}

#[test]
fn counts_and_upgrades_race_with_clones_and_drops() {
    assert_outcomes(&[1, 2, 3], || {
        let (a, b) = two(());
        race(move || drop(a.clone()), || Arc::strong_count(&b)).1
    });
    assert_outcomes(&[None, Some(7)], || {
        let owner = Arc::new(7);
        let weak = Arc::downgrade(&owner);
        race(|| drop(owner), || weak.upgrade().map(|owner| *owner)).1
    });
    assert_outcomes(&[false, true], || {
        let mut owner = Arc::new(7);
        let weak = Arc::downgrade(&owner);
        race(|| drop(weak), || Arc::get_mut(&mut owner).is_some()).1
    });
    assert_outcomes(&[(1, 2)], || {
        let (a, mut b) = two(1);
        race(move || *a, || (*Arc::make_mut(&mut b) += 1, *b).1)
    });
}

#[test]
fn being_the_only_owner_orders_memory_and_reading_the_count_does_not() {
    struct AddsWhenDropped(Plain);

    impl Drop for AddsWhenDropped {
        fn drop(&mut self) {
            self.0.add();
        }
    }

    assert_proved(|| {
        let (a, b) = two(AddsWhenDropped(Plain::default()));
        race(move || a.0.add(), || drop(b));
    });
    let after = |is_alone: fn(&mut Arc<Plain>) -> bool| {
        move || {
            let (a, mut b) = two(Plain::default());
            race(move || a.add(), || is_alone(&mut b).then(|| b.add()));
        }
    };
    assert_proved(after(|arc| Arc::get_mut(arc).is_some()));
    assert_fails(FailureKind::DataRace, "cell@", after(|arc| Arc::strong_count(arc) == 1));
}

#[test]
fn dropping_a_weak_orders_only_get_mut() {
    let after = |is_alone: fn(&mut Arc<()>) -> bool| {
        move || {
            let (mut owner, data) = (Arc::new(()), Plain::default());
            let (weak, is_done) = (Arc::downgrade(&owner), AtomicBool::new(false));
            race(
                || (data.add(), drop(weak), is_done.store(true, Relaxed)),
                || (is_done.load(Relaxed) && is_alone(&mut owner)).then(|| data.add()),
            );
        }
    };
    assert_proved(after(|owner| Arc::get_mut(owner).is_some()));
    let upgrades = after(|owner| Arc::downgrade(owner).upgrade().is_some());
    assert_fails(FailureKind::DataRace, "cell@", upgrades);
}

#[test]
fn a_cycle_is_a_leak_and_a_weak_one_is_not() {
    struct Node(Mutex<Option<Arc<Node>>>);
    assert_fails(FailureKind::Leak, "arc@counted.rs", || {
        let (a, b) = two(Node(Mutex::new(None)));
        *a.0.lock().unwrap() = Some(b);
    });
    struct Own(Weak<Own>);
    assert_proved(|| assert!(Arc::new_cyclic(|own| Own(own.clone())).0.upgrade().is_some()));
    assert_proved(|| assert!(catch_unwind(|| Arc::<()>::new_cyclic(|_| panic!())).is_err()));
}

#[test]
fn outside_a_check_it_is_an_ordinary_arc() {
    let (a, b) = two(String::from("kept"));
    assert_eq!(thread::spawn(move || a.len()).join().unwrap(), 4);
    assert_eq!(Arc::try_unwrap(b).unwrap(), "kept");
    let shown = Arc::<dyn ToString>::from_std(std::sync::Arc::new(7));
    assert_eq!(ToString::to_string(&*shown), "7");
}
