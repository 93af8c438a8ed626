//! The tokens of generated programs. The objects and the strategy here are frozen.

use proptest::prelude::*;
use selvedge::check::Check;
use selvedge::sim::parking_lot::{Condvar, Mutex};
use selvedge::sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
use selvedge::spec::{Model, Spec};
use serde_json::json;

use crate::{parsed, record, text};

const BUGS: [&str; 4] = ["lost update", "lost wake-up", "check then take", "lock order"];

#[derive(Clone, Debug)]
enum Op {
    Add(u32),
    /// Waits until the count is above zero.
    Take,
    Read,
}

#[derive(Clone, PartialEq)]
struct Count(u32);

impl Model for Count {
    type Op = Op;
    type Reply = u32;

    fn call(&mut self, _: usize, op: &Op) -> Option<u32> {
        self.0 = match op {
            Op::Add(amount) => self.0 + amount,
            Op::Take => self.0.checked_sub(1)?,
            Op::Read => self.0,
        };
        Some(self.0)
    }
}

#[derive(Default)]
struct Semaphore {
    count: AtomicU32,
    lock: Mutex<()>,
    audit: Mutex<()>,
    changed: Condvar,
}

impl Semaphore {
    fn add(&self, amount: u32, bug: &str) -> u32 {
        let early = self.count.load(SeqCst);
        let _guard = self.lock.lock();
        drop(self.audit.lock());
        let count = if bug == "lost update" { early } else { self.count.load(SeqCst) } + amount;
        self.count.store(count, SeqCst);
        if bug != "lost wake-up" || early == 0 {
            self.changed.notify_all();
        }
        count
    }

    fn take(&self, bug: &str) -> u32 {
        let mut guard = self.lock.lock();
        while self.count.load(SeqCst) == 0 {
            self.changed.wait(&mut guard);
        }
        if bug == "check then take" {
            drop(guard);
            guard = self.lock.lock();
        }
        let count = self.count.load(SeqCst).checked_sub(1).expect("the count was taken");
        self.count.store(count, SeqCst);
        drop(guard);
        count
    }

    fn read(&self, bug: &str) -> u32 {
        let _audit = (bug == "lock order").then(|| self.audit.lock());
        let _guard = self.lock.lock();
        self.count.load(SeqCst)
    }
}

fn spec(bug: &str) -> Spec<Count> {
    let bug = bug.to_owned();
    let perform = move |semaphore: &Semaphore, _, op: &Op| match op {
        Op::Add(amount) => semaphore.add(*amount, &bug),
        Op::Take => semaphore.take(&bug),
        Op::Read => semaphore.read(&bug),
    };
    let operations = prop_oneof![(1..3_u32).prop_map(Op::Add), Just(Op::Take), Just(Op::Read)];
    Spec::new(operations, Semaphore::default, perform, Count(0))
}

#[test]
fn every_stored_token_leads_to_its_failure_and_a_repair_ends_it() {
    for entry in parsed(include_str!("../data/v2/spec-tokens.jsonl")) {
        let replay = |bug, token| spec(bug).check(Check::replay(token)).run();
        let failure = replay(text(&entry, "bug"), text(&entry, "token")).unwrap_err();
        assert_eq!(format!("{:?}", failure.kind()), text(&entry, "kind"), "{entry}");
        let (program, schedule) = text(&entry, "token").split_once('.').unwrap();
        assert!(
            schedule.starts_with("s2-") && failure.token().starts_with(&format!("{program}.s3-"))
        );
        let again = spec(text(&entry, "bug")).check(Check::replay(&failure.token())).run();
        assert_eq!(record::describe(&again.unwrap_err()), record::describe(&failure));
    }
    let entry = &parsed(include_str!("../data/v2/spec-tokens.jsonl"))[0];
    let report = spec("none").check(Check::replay(text(entry, "token"))).run().unwrap();
    assert!(report.warnings()[0].starts_with("the failure is gone"), "{report}");
}

#[test]
#[ignore = "run once for each release"]
fn record_tokens() {
    let mut entries = Vec::new();
    for (bug, seed) in BUGS.into_iter().flat_map(|bug| (0..12).map(move |seed| (bug, seed))) {
        let check = [Check::exhaustive(), Check::pct(200), Check::random(200)][seed % 3].clone();
        let check = check.seed(seed as u64);
        // Half keep the calls as they were generated.
        let check = if seed % 2 == 0 { check.shrink_limit(Default::default()) } else { check };
        if let Err(failure) = spec(bug).check(check).run() {
            let kind = format!("{:?}", failure.kind());
            entries.push(json!({ "bug": bug, "token": failure.token(), "kind": kind }));
        }
    }
    record::write("spec-tokens.jsonl", &entries);
}
