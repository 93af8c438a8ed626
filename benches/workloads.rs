//! `selvedge test` on an ordinary crate's tests: its rates beside the last release, and what the race detector costs.

use std::mem::MaybeUninit;
use std::path::Path;
use std::process::Command;
use std::thread;

use crate::release;
use crate::subject::{manifest, source, Run, Subject};
use crate::table::{medians_of, row, Target};

const ROUNDS: usize = 5;
const TRIVIAL_TESTS: u32 = 2_000;

/// The workload `atomics`, for plain `cargo test`.
const ON_SHUTTLE: &str = r#"
use shuttle::sync::{atomic::{AtomicU64, Ordering::SeqCst}, Arc};

#[test]
fn nothing() {}

#[test]
fn atomics() {
    let test = || {
        let total = Arc::new(AtomicU64::new(0));
        let add = |total: Arc<AtomicU64>| shuttle::thread::spawn(move || (0..10).for_each(|_| _ = total.fetch_add(1, SeqCst)));
        [total.clone(), total.clone()].map(add).into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(total.load(SeqCst), 20);
    };
    shuttle::check_random(test, 20_000);
}
"#;

fn subject() -> Subject {
    let dependencies = "crossbeam-channel = '0.5.15'\ntokio = { version = '1', features = ['rt-multi-thread', 'sync'] }\n[workspace]";
    let code = source("benches/subjects/workloads.rs");
    Subject::new(
        "workloads",
        &[("Cargo.toml", &manifest("workloads", dependencies)), ("src/lib.rs", &code)],
    )
}

/// In seconds, of all the processes that this one has waited for.
fn cpu_time_of_children() -> f64 {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: the call fills the value.
    #[expect(unsafe_code, reason = "std cannot tell CPU time")]
    let usage: libc::rusage = unsafe {
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr()), 0);
        usage.assume_init()
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum()
}

fn cpu_time(mut command: Command) -> f64 {
    let before = cpu_time_of_children();
    let run = Run::of(&mut command);
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    cpu_time_of_children() - before
}

/// Each contestant's median CPU time for a test, less what it takes to run one that does nothing.
fn costs<const N: usize>(test: &str, contestants: [&dyn Fn(&str) -> Command; N]) -> [f64; N] {
    // Once each, to build.
    contestants.iter().for_each(|command| _ = cpu_time(command("nothing")));
    let costs =
        contestants.map(|command| move || cpu_time(command(test)) - cpu_time(command("nothing")));
    medians_of(ROUNDS, costs.each_ref().map(|cost| cost as &dyn Fn() -> f64))
}

fn words(flags: &str, schedules: u32, test: &str) -> String {
    format!("--json --jobs 1 --schedules {schedules} {flags} -- -- --exact {test}")
}

/// Each version of the command has a target folder of its own.
fn command(program: &Path, subject: &Subject, words: &str) -> Command {
    let mut command = subject.command(program.to_str().unwrap());
    command.arg("test").args(words.split_whitespace());
    command.env("CARGO_TARGET_DIR", program.with_file_name("subjects"));
    command
}

pub fn rates() {
    let (subject, release) = (subject(), release::build());
    // The release gets fewer schedules where it would take minutes.
    for (test, schedules, of_release, least) in [
        ("atomics", 10_000, 2_500, 10.0),
        ("crossbeam", 2_000, 1_000, 3.0),
        ("tokio_mpsc", 1_000, 1_000, 1.5),
        ("long", 20, 20, 1.5),
        ("prefix", 10_000, 30, 100.0),
        ("memory", 300, 300, 0.5),
    ] {
        let ours = |test: &str| subject.test(&words("", schedules, test));
        let theirs = |test: &str| command(&release, &subject, &words("", of_release, test));
        let [ours, theirs] = costs(test, [&ours, &theirs]);
        // By default some more schedules follow the search, to fire the timeouts of background threads.
        let result = Run::of(&mut subject.test(&words("", schedules, test))).tests(0).remove(0);
        let schedules = f64::from(schedules) + result["fault_schedules"].as_f64().unwrap();
        let (ours, theirs) = (schedules / ours, f64::from(of_release) / theirs);
        let work = format!("{test}: schedules per CPU-second over the release");
        row(&work, ours / theirs, Target::AtLeast(least), &format!("{ours:.0}, {theirs:.0}"));
    }
    beside_shuttle(&subject);
    on_two_cores(&subject, "atomics", 100_000);
    on_two_cores(&subject, "tokio_mpsc", 8_000);
    trivial_tests(&release);
}

/// Two separate searches at once show the most that this machine's second core can give.
fn on_two_cores(subject: &Subject, test: &str, schedules: u32) {
    let search = |cores: u32| {
        let words = format!("--json --jobs {cores} --schedules {schedules} -- -- --exact {test}");
        Run::of(&mut subject.test(&words)).tests(0)[0]["seconds"].as_f64().unwrap()
    };
    let apart = || {
        thread::scope(|scope| {
            let other = scope.spawn(|| search(1));
            search(1).midpoint(other.join().unwrap())
        })
    };
    let [one, two, apart] = medians_of(ROUNDS, [&|| search(1), &|| search(2), &apart]);
    let figures =
        format!("{one:.2} s, {two:.2} s; two separate searches give {:.2}", 2.0 * one / apart);
    row(&format!("{test}: two cores over one"), one / two, Target::AtLeast(1.7), &figures);
}

fn beside_shuttle(subject: &Subject) {
    let manifest = manifest("on_shuttle", "shuttle = '0.9.12'\n[workspace]");
    let peer = Subject::new("on_shuttle", &[("Cargo.toml", &manifest), ("src/lib.rs", ON_SHUTTLE)]);
    let on_shuttle = |test: &str| {
        let mut command = peer.command("cargo");
        command.args(["test", "--lib", test]);
        command
    };
    let [ours, theirs] =
        costs("atomics", [&|test| subject.test(&words("", 20_000, test)), &on_shuttle]);
    let figures = format!("{ours:.2} s, {theirs:.2} s");
    row(
        "atomics: schedules per CPU-second over shuttle",
        theirs / ours,
        Target::AtLeast(3.0),
        &figures,
    );
}

fn trivial_tests(release: &Path) {
    let tests = (0..TRIVIAL_TESTS).map(|number| format!("#[test]\nfn trivial_{number}() {{}}\n"));
    let code = String::from_iter(tests) + "#[test]\nfn nothing() {}\n";
    let manifest = manifest("trivial", "[workspace]");
    let subject = Subject::new("trivial", &[("Cargo.toml", &manifest), ("src/lib.rs", &code)]);
    let ours = |filter: &str| subject.test(&format!("-- {filter}"));
    let theirs = |filter: &str| command(release, &subject, &format!("-- {filter}"));
    let [ours, theirs] =
        costs("trivial", [&ours, &theirs]).map(|time| time * 1e3 / f64::from(TRIVIAL_TESTS));
    let figures = format!("{ours:.2} ms, {theirs:.2} ms");
    row(
        "a trivial test: CPU time over the release's",
        ours / theirs,
        Target::AtMost(1.5 / 5.5),
        &figures,
    );
}

pub fn races() {
    let subject = subject();
    for (test, schedules, most) in [
        ("atomics", 20_000, 1.5),
        ("crossbeam", 3_000, 1.5),
        ("tokio_mpsc", 800, 1.5),
        ("memory", 300, 4.0),
        ("one_thread", 1, 1.5),
    ] {
        let with = |flags| {
            let subject = &subject;
            move |test: &str| subject.test(&words(flags, schedules, test))
        };
        let [on, off] = costs(test, [&with(""), &with("--no-races")]);
        row(
            &format!("{test}: CPU time over --no-races"),
            on / off,
            Target::AtMost(most),
            &format!("{on:.2} s, {off:.2} s"),
        );
    }
    for megabytes in [20, 200] {
        let peak = |flags| {
            let mut command = subject.test(&words(flags, 1, "tells_its_peak_memory"));
            let test = Run::of(command.env("MEGABYTES", megabytes.to_string())).tests(1).remove(0);
            let kibibytes = test["message"]
                .as_str()
                .and_then(|message| message.rsplit(' ').next()?.parse::<f64>().ok());
            kibibytes.unwrap() * 1024.0 / 1e6
        };
        let shadow = peak("") - peak("--no-races");
        let work = format!("shadow memory over the {megabytes} MB that two threads touch");
        row(&work, shadow / f64::from(megabytes), Target::AtMost(2.5), &format!("{shadow:.0} MB"));
    }
}
