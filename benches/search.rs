//! The checker against the unwrapped engines.

use selvedge::check::{Check, Coverage};

use crate::table::{medians, row, Target};

/// "BJ k": capacity 2, two producers of k items each, a consumer of batches of
/// up to 2, and main closing the queue, on one mutex and one condvar.
macro_rules! batch_join {
    ($name:ident, $($root:ident)::+) => {
        pub fn $name(items: usize) {
            use $($root)::+::{sync::{Condvar, Mutex}, thread};

            #[derive(Default)]
            struct Queue {
                size: usize,
                closed: bool,
            }

            let shared = std::sync::Arc::new((Mutex::new(Queue::default()), Condvar::new()));
            let producers = [shared.clone(), shared.clone()].map(|shared| {
                thread::spawn(move || {
                    let push = |_: &usize| {
                        let mut queue = shared.0.lock().unwrap();
                        while queue.size == 2 && !queue.closed {
                            queue = shared.1.wait(queue).unwrap();
                        }
                        if !queue.closed {
                            queue.size += 1;
                            shared.1.notify_all();
                        }
                        !queue.closed
                    };
                    (0..items).take_while(push).count()
                })
            });
            let own = shared.clone();
            let consumer = thread::spawn(move || {
                let mut received = 0;
                loop {
                    let mut queue = own.0.lock().unwrap();
                    while queue.size < 2 && !queue.closed {
                        queue = own.1.wait(queue).unwrap();
                    }
                    let batch = std::mem::take(&mut queue.size);
                    own.1.notify_all();
                    received += batch;
                    if batch < 2 {
                        return received;
                    }
                }
            });
            let mut queue = shared.0.lock().unwrap();
            queue.closed = true;
            shared.1.notify_all();
            drop(queue);
            let sent: usize = producers.map(|producer| producer.join().unwrap()).iter().sum();
            assert_eq!(sent, consumer.join().unwrap());
        }
    };
}

batch_join!(on_harness, selvedge::sim);
batch_join!(on_loom, loom);
batch_join!(on_shuttle, shuttle);

/// The orders of BJ 3's critical sections: the floor for a stateless search.
const FLOOR: f64 = 193_340.0;
/// The proof of BJ 1 takes milliseconds, so each round has this many.
const REPEATS: u32 = 200;
const SAMPLES: u64 = 100_000;

/// Timeouts and spurious wake-ups are off, as in the stock engines.
pub fn untimed(check: Check) -> Check {
    check.early_timeouts(0).spurious_wakeups(0)
}

fn prove(items: usize, workers: usize) -> u64 {
    let report = untimed(Check::exhaustive()).workers(workers).assert(move || on_harness(items));
    assert_eq!(report.coverage(), Coverage::Exhaustive);
    report.schedules()
}

pub fn run() {
    let on_loom = || {
        let mut unbounded = loom::model::Builder::new();
        unbounded.preemption_bound = None;
        unbounded.check(|| on_loom(1));
    };
    let small = || (0..REPEATS).for_each(|_| _ = prove(1, 1));
    let [loom, small, one, two] =
        medians(3, [&on_loom, &small, &|| _ = prove(3, 1), &|| _ = prove(3, 2)]);
    let small = small / f64::from(REPEATS);
    let figures = format!("{:.2} ms for {} schedules; loom {loom:.1} s", small * 1e3, prove(1, 1));
    row(
        "BJ 1, exhaustive: speed over unbounded loom",
        loom / small,
        Target::AtLeast(3000.0),
        &figures,
    );

    let schedules = prove(3, 1);
    assert_eq!(schedules, prove(3, 2));
    row(
        "BJ 3: schedules over the floor",
        schedules as f64 / FLOOR,
        Target::AtMost(1.1),
        &format!("{schedules} schedules"),
    );
    row(
        "BJ 3, one core: time over loom's for BJ 1",
        one / loom,
        Target::AtMost(0.33),
        &format!("{one:.2} s"),
    );
    row("BJ 3: two cores over one", one / two, Target::AtLeast(1.6), &format!("{two:.2} s"));

    let sample =
        |workers| _ = untimed(Check::random(SAMPLES)).workers(workers).assert(|| on_harness(2));
    let stock = || {
        let scheduler = shuttle::scheduler::RandomScheduler::new_from_seed(0, SAMPLES as usize);
        shuttle::Runner::new(scheduler, shuttle::Config::new()).run(|| on_shuttle(2));
    };
    let [one, two, stock] = medians(3, [&|| sample(1), &|| sample(2), &stock]);
    let rate = |time: f64| format!("{:.0}k schedules/s", SAMPLES as f64 / time / 1e3);
    row(
        "BJ 2, random: rate over unwrapped shuttle",
        stock / one,
        Target::AtLeast(0.8),
        &format!("{}; shuttle {}", rate(one), rate(stock)),
    );
    row("BJ 2, random: two cores over one", one / two, Target::AtLeast(1.6), &rate(two));
}
