//! Writes the tokens of a release. Run it at that release:
//!
//!     SELVEDGE_RECORD=$PWD/tests/data/vN cargo test --all-features --test stored --test unmodified record -- --ignored

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use selvedge::check::{Check, Failure, FailureKind};
use serde_json::{json, Value};

use crate::program::Program;
use crate::{pipeline, program};

const TOKENS: usize = 900;
pub const SEARCHES: [&str; 5] = ["exhaustive", "unreduced", "loom", "pct", "random"];
/// The words that can run another inside them.
const NESTING: &str = "lock0 lock1 try_lock guard_on_drop lot_lock lot_lock_for read write \
                       lot_read lot_write now scope spawn";

/// Programs that reach the constants of idling, a choice among waiters, or every flag.
const RARE: [&str; 11] = [
    "join | poll | sleep_long store",
    "join | now/poll | sleep_long store",
    "join | spin | sleep_long store",
    "join spin | spin load | sleep_long store",
    "leave watch store | spin load",
    "leave watch store | poll load",
    "join spin_on_clock | sleep_long",
    "join watch notify_one watch notify_all | wait add | wait add | wait add",
    "join notify_one | wait_timeout | wait_timeout",
    "join is_finished now/sleep is_finished | local",
    "join now/try_lock | lock0/sleep",
];

/// What a replay must reproduce.
pub fn describe(failure: &Failure) -> Value {
    json!({
        "kind": format!("{:?}", failure.kind()),
        "preemptions": failure.preemptions(),
        "is_forbidden_outcome": failure.to_string().contains("the forbidden outcome"),
    })
}

fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

fn generate(rng: &mut Rng) -> String {
    let is_pipeline = rng.u8(..5) == 0;
    let groups = if is_pipeline { pipeline::WORDS } else { program::WORDS };
    let words: Vec<_> = (0..rng.u8(1..=2)).flat_map(|_| pick(rng, groups).split(' ')).collect();
    let ending =
        if is_pipeline { "pipeline" } else { pick(rng, &["join", "join", "watch", "leave"]) };
    let mut text = ending.to_owned();
    for thread in 0..rng.u8(2..=4) {
        text += if thread > 0 { " |" } else { "" };
        for _ in 0..rng.u8(u8::from(thread > 0)..=3) {
            let word = pick(rng, &words);
            text += &format!(" {word}");
            if NESTING.split(' ').any(|nesting| nesting == word) && rng.bool() {
                text += &format!("/{}", pick(rng, &words));
            }
        }
    }
    text
}

fn record(rng: &mut Rng, text: &str, search: &str, max_steps: u32) -> Option<Value> {
    let check = match search {
        "exhaustive" => Check::exhaustive(),
        "unreduced" => Check::unreduced(),
        "loom" => Check::loom(),
        "pct" => Check::pct(1),
        _ => Check::random(1),
    };
    let mut check = check
        .max_schedules(300)
        .max_steps(max_steps)
        .early_timeouts(pick(rng, &[0, 1, 1, 2]))
        .spurious_wakeups(pick(rng, &[0, 1, 1, 2]))
        .yields(pick(rng, &[0, 2, 2, 5]));
    if rng.bool() {
        check = check.allow_blocked_threads();
    }
    let settings: [fn(Check) -> Check; 6] = [
        Check::allow_detached_panics,
        Check::deny_lost_wakeups,
        Check::sequential_consistency,
        |check| check.max_delay(program::TICK * 2),
        |check| check.stale_reads(2),
        |check| check.weak_failures(0),
    ];
    for setting in settings {
        if rng.u8(..5) == 0 {
            check = setting(check);
        }
    }

    let outcomes = Arc::new(Mutex::new(Vec::new()));
    let (program, sink) = (Program::new(text, ""), outcomes.clone());
    let _ = check.clone().shrink_limit(Duration::ZERO).run(move || {
        let outcome = program.outcome();
        let mut outcomes = sink.lock().unwrap();
        if !outcomes.contains(&outcome) {
            outcomes.push(outcome);
        }
    });
    // The last outcome to be found tends to have the most unusual schedule.
    let forbidden = outcomes.lock().unwrap().pop().unwrap_or("none".to_owned());

    let program = Program::new(text, &forbidden);
    let shrink_limit = Duration::from_millis(pick(rng, &[0, 0, 20]));
    let own = program.clone();
    let failure = check.shrink_limit(shrink_limit).run(move || own.run()).err()?;
    use FailureKind::{Deadlock, Livelock, Panic, Unsettled};
    if !matches!(failure.kind(), Deadlock | Livelock | Panic | Unsettled) {
        return None;
    }
    let replayed = Check::replay(&failure.token()).run(move || program.run()).err()?;
    if describe(&replayed) != describe(&failure) {
        println!("this release cannot replay its own token for {text:?}:\n{failure}\n{replayed}");
        return None;
    }
    Some(json!({
        "program": text,
        "forbidden": forbidden,
        "search": search,
        "token": failure.token(),
        "failure": describe(&failure),
    }))
}

#[test]
#[ignore = "run once for each release"]
fn record_tokens() {
    let mut rng = Rng::with_seed(1);
    let mut entries = Vec::new();
    for (text, search) in
        RARE.repeat(3).iter().flat_map(|text| SEARCHES.map(|search| (text, search)))
    {
        entries.extend(record(&mut rng, text, search, 8_000));
    }
    while entries.len() < TOKENS {
        let (text, search) = (generate(&mut rng), SEARCHES[entries.len() % SEARCHES.len()]);
        entries.extend(record(&mut rng, &text, search, 600));
    }
    write("tokens.jsonl", &entries);
}

pub fn write(file: &str, entries: &[Value]) {
    let folder = std::env::var_os("SELVEDGE_RECORD").expect("SELVEDGE_RECORD names the folder");
    let lines = String::from_iter(entries.iter().map(|entry| format!("{entry}\n")));
    std::fs::write(std::path::Path::new(&folder).join(file), lines).unwrap();
}
