//! `selvedge test`: its proofs, and its time to a bug beside real threads.

use std::time::Duration;

use crate::subject::{manifest, Run, Subject, PUBLISHED};
use crate::table::{median_of_five_seeds, row, seconds, Target};

const CAP: Duration = Duration::from_secs(60);

/// Repeats the test until it fails, or has made no progress for two seconds.
const LOOP: &str = r#"
#[test]
#[ignore]
fn on_real_threads() {
    let (tx, rx) = std::sync::mpsc::channel();
    std::thread::spawn(move || loop { TEST(); tx.send(()).unwrap() });
    let started = std::time::Instant::now();
    while started.elapsed().as_secs() < CAP {
        let before = started.elapsed();
        if rx.recv_timeout(std::time::Duration::from_secs(2)).is_err() {
            println!("failed after {}", before.as_secs_f64());
            std::process::exit(1);
        }
    }
}
"#;

/// Items through crossbeam-channel's smallest buffer, to a receiver that tries again after a timeout.
const BOUNDED: &str = r#"
fn pass(items: u32) {
    let (tx, rx) = crossbeam_channel::bounded(1);
    let sender = std::thread::spawn(move || (0..items).for_each(|item| tx.send(item).unwrap()));
    for item in 0..items {
        let mut tries = std::iter::repeat_with(|| rx.recv_timeout(std::time::Duration::from_secs(1)));
        assert_eq!(tries.find_map(Result::ok), Some(item));
    }
    sender.join().unwrap();
}

#[test]
fn one_item() {
    pass(1);
}

#[test]
fn two_items() {
    pass(2);
}
"#;

pub fn proofs() {
    let manifest = manifest("bounded", "crossbeam-channel = '0.5.15'\n[workspace]");
    let subject = Subject::new("bounded", &[("Cargo.toml", &manifest), ("src/lib.rs", BOUNDED)]);
    let sequential = "--sequential-consistency";
    for (test, flag) in
        [("one_item", "--time-limit 40"), ("one_item", sequential), ("two_items", sequential)]
    {
        let result =
            Run::of(&mut subject.test(&format!("--json {flag} -- {test}"))).tests(0).remove(0);
        let figures = ["coverage", "schedules", "preemption_bound", "estimate"]
            .map(|key| format!("{key} {}", result[key]));
        let is_proved = result["coverage"] == "exhaustive";
        let seconds = if is_proved { result["seconds"].as_f64().unwrap() } else { f64::INFINITY };
        row(
            &format!("crossbeam bounded(1), {test} {flag}: seconds"),
            seconds,
            Target::AtMost(10.0),
            &figures.join(", "),
        );
    }
}

pub fn bugs() {
    for bug in PUBLISHED {
        let [faulty, fixed] = bug.3;
        let failure = Run::of(&mut bug.subject(faulty, "").test("--json")).tests(1).remove(0);
        Run::of(&mut bug.subject(fixed, "").test(&format!("--json {}", bug.flag_for_fix())))
            .tests(0);
        let subject = bug.subject(faulty, "");
        let (median, all) = median_of_five_seeds(|seed| {
            let words = format!("--json --schedules 100000 --seed {seed}");
            Run::of(&mut subject.test(&words)).tests(1)[0]["schedules"].as_u64().unwrap()
        });
        row(
            &format!("{} {faulty}: schedules to the failure", bug.1),
            median,
            Target::AtMost(2_000.0),
            &all,
        );

        let test = LOOP
            .replace("TEST", failure["test"].as_str().unwrap())
            .replace("CAP", &CAP.as_secs().to_string());
        let subject = bug.subject(faulty, &test);
        assert_eq!(Run::of(subject.command("cargo").args(["test", "--lib", "--no-run"])).status, 0);
        let mut run = None;
        let time = seconds(|| {
            run = Some(Run::of(subject.command("cargo").args([
                "test",
                "--lib",
                "--",
                "--ignored",
                "--nocapture",
            ])))
        });
        let Run { status, stdout, .. } = run.unwrap();
        let said =
            stdout.split_once("failed after ").and_then(|(_, time)| time.trim().parse().ok());
        let real = if status == 0 {
            "not in 60 s".to_owned()
        } else {
            format!("{:.2} s", said.unwrap_or(time))
        };
        let ours = failure["seconds"].as_f64().unwrap();
        let figures = format!("real threads: {real}");
        row(
            &format!("{} {faulty}: seconds to a shrunk report", bug.1),
            ours,
            Target::AtMost(60.0),
            &figures,
        );
    }
}
