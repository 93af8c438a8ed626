//! Under each setting that changes what a search covers, the reduced one must still find what
//! the unreduced one does.

use std::cell::Cell;

use proptest::prelude::*;
use selvedge::check::Check;
use selvedge::engine::exec::Rules;

use super::program::{programs, Op, Program};
use super::{limited, proof, reduced, search, unreduced, within_budgets};
use crate::runner::for_all;

/// What a setting did to the outcomes of some program.
#[derive(Clone, Copy, Debug, Default)]
struct Effect {
    took_one: bool,
    added_one: bool,
}

fn compare_under(
    name: &str,
    quick_cases: u32,
    programs: impl Strategy<Value = (Program, usize)>,
    setting: fn(Check, &Program, usize) -> Check,
) -> Effect {
    let (compared, complete, effect) = (Cell::new(0), Cell::new(0), Cell::<Effect>::default());
    for_all(quick_cases, programs, |(program, number)| {
        let under =
            |check| search(limited(setting(check, &program, number), 3_000, &program), &program);
        let (expected, true) = under(proof()) else { return };
        let (found, is_complete) = under(unreduced().hidden_switches(0));
        assert!(
            if is_complete { found == expected } else { found.is_subset(&expected) },
            "the unreduced search found {found:?}, and the reduced one {expected:?}"
        );
        compared.set(compared.get() + 1);
        complete.set(complete.get() + u32::from(is_complete));
        let Some(usual) = reduced(&program) else { return };
        effect.set(Effect {
            took_one: effect.get().took_one || !usual.is_subset(&expected),
            added_one: effect.get().added_one || !expected.is_subset(&usual),
        });
    });
    println!("{name}: {} programs compared, {} of them in full", compared.get(), complete.get());
    assert!(compared.get() * 4 >= quick_cases * 3 && complete.get() * 2 >= compared.get());
    effect.get()
}

#[test]
fn a_bound_on_delays_loses_no_outcome_to_the_reduction() {
    // One wait then fits in the delay, and two in a row do not.
    let bounded = |check: Check, program: &Program, _| check.max_delay(program.tick * 3 / 2);
    assert!(compare_under("a bound on delays", 200, (programs(), Just(0)), bounded).took_one);
}

#[test]
fn a_bound_on_preemptions_loses_no_outcome_to_the_reduction() {
    let bounded = |check: Check, _: &Program, bound| check.preemption_bound(bound);
    let effect = compare_under("a bound on preemptions", 400, (programs(), 0..=2usize), bounded);
    assert!(effect.took_one && !effect.added_one, "{effect:?}");
}

#[test]
fn denying_lost_wakeups_loses_no_outcome_to_the_reduction() {
    let denying = |check: Check, _: &Program, _| check.deny_lost_wakeups();
    let effect = compare_under("lost wake-ups", 150, (programs(), Just(0)), denying);
    assert!(effect.added_one && !effect.took_one, "{effect:?}");
}

#[test]
fn the_rules_for_loom_lose_no_outcome_to_the_reduction() {
    let bounded = |check: Check, _: &Program, bound| match bound {
        0..=2 => check.rules(Rules::Loom).preemption_bound(bound),
        _ => check.rules(Rules::Loom),
    };
    assert!(compare_under("the rules for loom", 200, (programs(), 0..=4usize), bounded).took_one);
}

#[test]
fn the_rules_for_unmodified_code_lose_no_outcome_to_the_reduction() {
    let unmodified = |check: Check, program: &Program, _| {
        check.rules(Rules::Unmodified).max_delay(program.tick * 3 / 2)
    };
    assert!(
        compare_under("the rules for unmodified code", 200, (programs(), Just(0)), unmodified)
            .took_one
    );
}

/// The last thread is repeated, and its outcomes are compared in any order.
fn programs_with_identical_threads() -> impl Strategy<Value = Program> {
    // Handles tell threads apart. Several spin-waits are slow, and back-offs test the same rule.
    let is_unfit = |op: &Op| matches!(op, Op::Unpark(_) | Op::IsFinished(_) | Op::SpinWait);
    let programs = programs().prop_filter("unfit", move |program| !program.uses(&is_unfit));
    programs.prop_map(|program| {
        let last = program.threads.last().unwrap();
        let identical = if last.len() == 1 { 3 } else { 2 };
        let threads = [vec![program.threads[0].clone()], vec![last.clone(); identical]].concat();
        Program { threads, identical, ..program }
    })
}

#[test]
fn identical_threads_lose_no_outcome() {
    let (compared, fewer) = (Cell::new(0), Cell::new(0));
    for_all(200, programs_with_identical_threads(), |program| {
        let (expected, true) = search(limited(proof(), 2_000, &program), &program) else { return };
        // Neither of these follows the declaration.
        for other in [limited(unreduced().hidden_switches(0), 2_000, &program), Check::random(200)]
        {
            let (found, is_complete) = search(other, &program);
            assert!(
                if is_complete { found == expected } else { found.is_subset(&expected) },
                "{found:?} and {expected:?}"
            );
        }
        let own = program.clone();
        let report = within_budgets(proof(), &program).run(move || _ = super::run_in_harness(&own));
        fewer.set(
            fewer.get() + u32::from(report.unwrap().to_string().contains("declared identical")),
        );
        compared.set(compared.get() + 1);
    });
    println!(
        "identical threads: {} programs compared, {} of them in fewer orders",
        compared.get(),
        fewer.get()
    );
    assert!(compared.get() >= 150 && fewer.get() * 2 >= compared.get());
}
