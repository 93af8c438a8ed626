//! Running a program, in the harness and on loom.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::program::{operand, Op, Outcome, Program, ATOMICS};

macro_rules! interpreter {
    ($name:ident, $($root:ident)::+, $sleep:expr) => {
        pub fn $name(program: &Program) -> Outcome {
            use $($root)::+::sync::atomic::{fence, AtomicU32};
            use $($root)::+::{cell::UnsafeCell, thread};

            struct Shared([AtomicU32; ATOMICS], UnsafeCell<()>);
            // SAFETY: the cell has no bytes.
            #[expect(unsafe_code, reason = "a cell is shared so that it can be raced on")]
            unsafe impl Sync for Shared {}

            let atomics = std::array::from_fn(|_| AtomicU32::new(0));
            let shared = std::sync::Arc::new(Shared(atomics, UnsafeCell::new(())));
            let start = |(thread, ops): (usize, Vec<Op>)| {
                let shared = shared.clone();
                thread::spawn(move || {
                    let (Shared(atomics, cell), mut log) = (&*shared, Vec::new());
                    for (index, op) in ops.into_iter().enumerate() {
                        let value = operand(thread, index);
                        match op {
                            Op::Load(at, order) => log.push(Err(atomics[at].load(order))),
                            Op::Store(at, order) => atomics[at].store(value, order),
                            Op::Swap(at, order) => log.push(Ok(atomics[at].swap(value, order))),
                            Op::Add(at, order) => log.push(Ok(atomics[at].fetch_add(value, order))),
                            Op::Exchange { atomic, expected, success, failure, is_weak } => {
                                let exchange = match is_weak {
                                    true => AtomicU32::compare_exchange_weak,
                                    false => AtomicU32::compare_exchange,
                                };
                                log.push(exchange(&atomics[atomic], expected, value, success, failure));
                            }
                            Op::Fence(order) => fence(order),
                            Op::Sleep(seconds) => $sleep(Duration::from_secs(seconds)),
                            Op::Plain { after, .. }
                                if log.last().is_some_and(|&(Ok(read) | Err(read))| read != after) => {}
                            Op::Plain { writes: true, .. } => cell.with_mut(drop),
                            Op::Plain { writes: false, .. } => cell.with(drop),
                        }
                    }
                    log
                })
            };
            let threads: Vec<_> = program.0.iter().cloned().enumerate().map(start).collect();
            let mut outcome: Outcome = threads.into_iter().map(|own| own.join().unwrap()).collect();
            outcome.push(shared.0.iter().map(|atomic| Err(atomic.load(SeqCst))).collect());
            outcome
        }
    };
}

interpreter!(run_in_harness, selvedge::sim, selvedge::sim::thread::sleep);
interpreter!(run_on_loom, loom, drop);
