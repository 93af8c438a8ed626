//! The reduction for `counted::Arc` loses no outcome, with a destructor or without.

use std::collections::BTreeSet;
use std::sync::Mutex;

use proptest::prelude::*;
use selvedge::check::Check;
use selvedge::sim::sync::counted::{Arc, Weak};
use selvedge::sim::thread;

use crate::runner::for_all;

#[derive(Clone, Copy, Debug)]
enum Op {
    Clone,
    Drop,
    DropWeak,
    Downgrade,
    Upgrade,
    TryUnwrap,
    IntoInner,
    GetMut,
    MakeMut,
    Counts,
}

#[derive(Clone, Default)]
struct NotesItsThread;

std::thread_local!(static DROPPERS: std::cell::RefCell<Vec<String>> = Default::default());

impl Drop for NotesItsThread {
    fn drop(&mut self) {
        DROPPERS.with_borrow_mut(|all| all.push(format!("{:?}", thread::current().id())));
    }
}

fn perform<T: Clone>(op: Op, owners: &mut Vec<Arc<T>>, weaks: &mut Vec<Weak<T>>) -> Option<usize> {
    let before = owners.len();
    match op {
        Op::Clone => owners.push(owners.last()?.clone()),
        Op::Drop => drop(owners.pop()),
        Op::DropWeak => drop(weaks.pop()),
        Op::Downgrade => weaks.push(Arc::downgrade(owners.last()?)),
        Op::Upgrade => owners.extend(weaks.last()?.upgrade()),
        Op::TryUnwrap => {
            let refused = Arc::try_unwrap(owners.pop()?).err();
            owners.extend(refused);
        }
        Op::IntoInner => return Arc::into_inner(owners.pop()?).map(|_| 1),
        Op::GetMut => return Arc::get_mut(owners.last_mut()?).map(|_| 1),
        Op::MakeMut => _ = Arc::make_mut(owners.last_mut()?),
        Op::Counts => {
            return Some(Arc::strong_count(owners.last()?) * 10 + Arc::weak_count(owners.last()?))
        }
    }
    Some(owners.len().abs_diff(before))
}

/// Each thread starts with an owner, or else with a `Weak`.
type Program = Vec<(bool, Vec<Op>)>;

fn outcomes<T: Clone + Default + Send + Sync + 'static>(
    check: Check,
    program: Program,
) -> (BTreeSet<String>, bool) {
    let found = std::sync::Arc::new(Mutex::new(BTreeSet::new()));
    let sink = found.clone();
    let report = check.without_scouts().max_schedules(3_000).run(move || {
        DROPPERS.take();
        let first = Arc::new(T::default());
        let start = |(is_owner, ops): (bool, Vec<Op>)| {
            let mut owners = Vec::from_iter(is_owner.then(|| first.clone()));
            let mut weaks = Vec::from_iter((!is_owner).then(|| Arc::downgrade(&first)));
            move || Vec::from_iter(ops.into_iter().map(|op| perform(op, &mut owners, &mut weaks)))
        };
        let bodies: Vec<_> = program.iter().cloned().map(start).collect();
        drop(first);
        let threads: Vec<_> = bodies.into_iter().map(thread::spawn).collect();
        let logs: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        let droppers = BTreeSet::from_iter(DROPPERS.take());
        sink.lock().unwrap().insert(format!("{logs:?} {droppers:?}"));
    });
    let is_complete = crate::runner::is_finished(&report.unwrap());
    let found = found.lock().unwrap().clone();
    (found, is_complete)
}

#[test]
fn the_reduction_loses_no_outcome() {
    use Op::*;
    let all =
        &[Clone, Drop, DropWeak, Downgrade, Upgrade, TryUnwrap, IntoInner, GetMut, MakeMut, Counts];
    let ops = proptest::collection::vec(proptest::sample::select(all), 0..=2);
    let programs = proptest::collection::vec((proptest::bool::weighted(0.75), ops), 2..=3);
    let racy = std::cell::Cell::new(0);
    for_all(300, (programs, any::<bool>()), |(program, has_destructor)| {
        let search = if has_destructor { outcomes::<NotesItsThread> } else { outcomes::<()> };
        let (expected, is_proved) = search(Check::exhaustive(), program.clone());
        let (found, is_complete) = search(Check::unreduced().hidden_switches(0), program);
        assert!(is_proved && (found == expected || (!is_complete && found.is_subset(&expected))));
        racy.set(racy.get() + u32::from(is_complete && found.len() > 1));
    });
    assert!(racy.get() >= 100, "{racy:?}");
}
