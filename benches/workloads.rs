//! `selvedge test` on an ordinary crate's tests: what the race detector costs.

use std::mem::MaybeUninit;
use std::process::Command;

use crate::subject::{manifest, source, Run, Subject};
use crate::table::{row, Target};

const ROUNDS: usize = 5;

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
    Run::of(&mut command).tests(0);
    cpu_time_of_children() - before
}

/// Each contestant's median CPU time for a test, less what it takes to run one that does nothing.
fn costs<const N: usize>(test: &str, contestants: [&dyn Fn(&str) -> Command; N]) -> [f64; N] {
    // Once each, to build.
    contestants.iter().for_each(|command| _ = cpu_time(command("nothing")));
    let round =
        |_| contestants.map(|command| cpu_time(command(test)) - cpu_time(command("nothing")));
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    std::array::from_fn(|contestant| {
        let mut own = Vec::from_iter(rounds.iter().map(|round| round[contestant]));
        own.sort_by(f64::total_cmp);
        own[ROUNDS / 2]
    })
}

fn words(flags: &str, schedules: u32, test: &str) -> String {
    format!("--json --jobs 1 --schedules {schedules} {flags} -- -- --exact {test}")
}

pub fn races() {
    let subject = subject();
    for (test, schedules, most) in [
        ("atomics", 4_000, 1.5),
        ("crossbeam", 1_500, 1.5),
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
