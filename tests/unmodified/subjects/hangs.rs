//! Tests that never end, and long ones that do. Each module is named for what it should say.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

fn loses_an_update() -> bool {
    let count = AtomicUsize::new(0);
    let add = || count.store(count.load(SeqCst) + 1, SeqCst);
    thread::scope(|scope| (scope.spawn(add), add()).1);
    count.into_inner() == 1
}

fn compute(turns: u64) {
    (0..turns).for_each(|turn| _ = black_box(turn));
}

fn start_a_heartbeat(period: Duration) {
    thread::spawn(move || loop {
        sleep(period);
    });
}

fn wait_for_ever() {
    let (_sender, receiver) = mpsc::channel::<()>();
    receiver.recv().unwrap();
}

fn count_for_ever() {
    let tries = AtomicUsize::new(0);
    while tries.fetch_add(1, SeqCst) < usize::MAX {}
}

mod failed {
    use super::*;

    #[test]
    fn always_behind_a_heartbeat() {
        start_a_heartbeat(SECOND);
        wait_for_ever();
    }

    #[test]
    fn in_a_race_behind_a_heartbeat() {
        start_a_heartbeat(SECOND / 100);
        loses_an_update().then(wait_for_ever);
    }

    #[test]
    fn polls_slowly_behind_a_heartbeat() {
        start_a_heartbeat(SECOND / 10_000);
        let has_lost = loses_an_update();
        while black_box(has_lost) {
            sleep(SECOND * 30);
        }
    }

    #[test]
    fn spins_alone() {
        let never = AtomicUsize::new(0);
        while never.load(SeqCst) == 0 {}
    }

    #[test]
    fn counts_in_a_race() {
        loses_an_update().then(count_for_ever);
    }

    #[test]
    fn counts_in_the_first_schedule() {
        (!loses_an_update()).then(count_for_ever);
    }

    #[test]
    fn computes_after_a_long_set_up() {
        compute(2_000_000);
        if loses_an_update() {
            compute(u64::MAX);
        }
    }
}

mod unfinished {
    use super::*;

    #[test]
    fn computes_between_sleeps() {
        for _ in 0..900 {
            compute(10_000_000);
            sleep(SECOND * 10);
        }
    }
}

mod passed {
    use super::*;

    /// Only the thread that runs next after main finds the token.
    #[test]
    fn busy_threads_all_get_a_token() {
        let (token, served) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let take = |bit: usize| {
            while served.load(SeqCst) != 0b1111 {
                served.fetch_or(token.swap(0, SeqCst) << bit, SeqCst);
            }
        };
        thread::scope(|scope| {
            (0..4).for_each(|bit| _ = scope.spawn(move || take(bit)));
            while served.load(SeqCst) != 0b1111 {
                token.store(1, SeqCst);
            }
        });
    }

    #[test]
    fn sleeps_for_long_beside_a_heartbeat() {
        start_a_heartbeat(SECOND / 100);
        sleep(SECOND * 3_600);
    }

    #[test]
    fn a_race_takes_far_longer() {
        if loses_an_update() {
            let count = AtomicUsize::new(0);
            (0..200_000).for_each(|_| _ = count.fetch_add(1, SeqCst));
            sleep(SECOND * 3_600);
        }
    }
}

/// Its failing schedule begins in time, and ends long after the limit.
#[test]
fn fails_late() {
    let flag = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| flag.store(true, std::sync::atomic::Ordering::SeqCst));
        if flag.load(std::sync::atomic::Ordering::SeqCst) {
            let mut turns = 0u64;
            while turns < 300_000_000 {
                turns = std::hint::black_box(turns + 1);
            }
            std::process::abort();
        }
    });
}
