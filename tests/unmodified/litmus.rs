//! Generated programs on plain memory have a data race exactly if the axioms allow one.

#[path = "../../proptests/litmus/axioms.rs"]
mod axioms;
#[path = "../../proptests/litmus/program.rs"]
#[expect(dead_code, reason = "only races are compared here")]
mod program;

use std::sync::atomic::Ordering::Relaxed;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, text};
use program::{programs_with_a_cell, Op, Program};

/// The statement that performs an operation, in `subjects/litmus.rs`.
fn statement(op: Op, value: u32) -> String {
    match op {
        Op::Load(at, order) => format!("last = Some(at[{at}].load({order:?}));"),
        Op::Store(at, order) => format!("at[{at}].store({value}, {order:?});"),
        Op::Swap(at, order) => format!("last = Some(at[{at}].swap({value}, {order:?}));"),
        Op::Add(at, order) => format!("last = Some(at[{at}].fetch_add({value}, {order:?}));"),
        Op::Exchange { atomic, expected, success, failure, is_weak } => {
            let method = if is_weak { "compare_exchange_weak" } else { "compare_exchange" };
            format!("last = Some(found(at[{atomic}].{method}({expected}, {value}, {success:?}, {failure:?})));")
        }
        Op::Fence(order) => format!("fence({order:?});"),
        Op::Plain { writes, after } => format!("cell.touch({writes}, last, {after});"),
        Op::Sleep(_) => unreachable!("these programs have none"),
    }
}

fn test_of(number: usize, program: &Program) -> String {
    let closure = |(thread, ops): (usize, &Vec<Op>)| {
        let statements = ops
            .iter()
            .enumerate()
            .map(|(index, &op)| statement(op, program::operand(thread, index)));
        format!("|at, cell| {{ let mut last = None::<u32>; {} }},", String::from_iter(statements))
    };
    let threads = String::from_iter(program.0.iter().enumerate().map(closure));
    format!("#[test] fn p{number}() {{ run({number}, &[{threads}]) }}\n")
}

/// Whether it has no race only thanks to its orderings.
fn needs_orderings(program: &Program) -> bool {
    let weakened = |op: &Op| match *op {
        Op::Load(at, _) => Op::Load(at, Relaxed),
        Op::Swap(at, _) => Op::Swap(at, Relaxed),
        Op::Add(at, _) => Op::Add(at, Relaxed),
        other => other,
    };
    let relaxed = Program(program.0.iter().map(|ops| ops.iter().map(weakened).collect()).collect());
    axioms::allowed(&relaxed, 1).has_race && !axioms::allowed(program, 1).has_race
}

#[test]
fn a_race_on_plain_memory_is_reported_exactly_if_the_axioms_allow_one() {
    let count = std::env::var("SELVEDGE_CASES").map_or(36, |cases| cases.parse().unwrap());
    let (mut runner, strategy) = (TestRunner::deterministic(), programs_with_a_cell());
    let mut draws = std::iter::repeat_with(|| strategy.new_tree(&mut runner).unwrap().current());
    // By chance few would need their orderings, so every third is one that does.
    let programs = (0..count)
        .map(|number| draws.find(|program| number % 3 > 0 || needs_orderings(program)).unwrap());
    let programs = Vec::from_iter(programs);
    let tests = programs.iter().enumerate().map(|(number, program)| test_of(number, program));
    let code = source("tests/unmodified/subjects/litmus.rs") + &String::from_iter(tests);
    let subject = Subject::new(
        "litmus",
        &[("Cargo.toml", &manifest("litmus", "[workspace]")), ("src/lib.rs", &code)],
    );

    let results = Run::of(&mut subject.test("--json --schedules 20000")).tests(1);
    let (mut racy, mut proved) = (0, 0);
    for (number, program) in programs.iter().enumerate() {
        let (result, has_race) =
            (named(&results, &format!("p{number}")), axioms::allowed(program, 1).has_race);
        let expected = if has_race { ("failed", "data race") } else { ("passed", "") };
        assert_eq!((text(result, "verdict"), text(result, "kind")), expected, "{program:?}");
        racy += usize::from(has_race);
        proved += usize::from(result["coverage"] == "exhaustive");
    }
    println!("plain memory: {count} programs, {racy} with a race, {proved} proved to have none");
    assert!(racy * 10 >= count && proved * 2 >= count);
}
