//! `selvedge test` on a test that writes a temporary file: its rate beside the last release, which
//! wrote real files, and its memory and disk over a long run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::release;
use crate::subject::{manifest, Run, Subject};
use crate::table::{medians, row, Target};

const SCHEDULES: u32 = 10_000;
const LONG_RUN: u32 = 100_000;

/// The additions make it too large to prove.
const TEST: &str = r#"
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

#[test]
fn writes_a_temporary_file() {
    let (folder, count) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
    let path = folder.path().join("data");
    std::fs::write(&path, [7; 1_000]).unwrap();
    let add = || (0..12).for_each(|_| _ = count.fetch_add(1, SeqCst));
    std::thread::scope(|scope| (scope.spawn(add), add()).1);
    assert_eq!(std::fs::read(path).unwrap().len(), 1_000);
}
"#;

/// The number after `key` in a file of `/proc`.
fn kibibytes(file: &Path, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}

/// In KiB: the test's largest process, and the machine's memory files.
fn memory() -> (u64, u64) {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let is_test = |process: &PathBuf| {
        fs::read_link(process.join("exe"))
            .is_ok_and(|path| path.to_string_lossy().contains("/temporary-"))
    };
    let sizes = processes
        .filter(is_test)
        .filter_map(|process| kibibytes(&process.join("status"), "VmRSS:"));
    (sizes.max().unwrap_or(0), kibibytes("/proc/meminfo".as_ref(), "Shmem:").unwrap())
}

fn bytes_below(path: &Path) -> u64 {
    let own = path.symlink_metadata().map_or(0, |status| status.len());
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    own + entries.map(|entry| bytes_below(&entry.path())).sum::<u64>()
}

pub fn run() {
    let manifest = manifest("temporary", "tempfile = '3'\n[workspace]");
    let subject = Subject::new(
        "temporary",
        &[("Cargo.toml", &manifest), ("src/lib.rs", TEST), ("tmp/kept", "")],
    );
    let (ours, release) = (PathBuf::from(env!("CARGO_BIN_EXE_selvedge")), release::build());
    let command = |program: &Path, cores: u32, schedules: u32| {
        let mut command = subject.command(program.to_str().unwrap());
        command.args(format!("test --json -j {cores} --schedules {schedules}").split(' '));
        command.env("TMPDIR", subject.folder.join("tmp")).env("CARGO_TARGET_DIR", "target");
        command
    };
    let search = |program: &Path, cores| {
        assert_eq!(
            Run::of(&mut command(program, cores, SCHEDULES)).tests(0)[0]["schedules"],
            SCHEDULES
        );
    };
    // Once each, to build.
    search(&release, 2);
    search(&ours, 2);
    let [before, one, two] =
        medians(5, [&|| search(&release, 1), &|| search(&ours, 1), &|| search(&ours, 2)]);
    let rate = |time: f64| format!("{:.0}/s", f64::from(SCHEDULES) / time);
    let figures = format!("{}, {}", rate(one), rate(before));
    row(
        "a temporary file, one core: rate over the release",
        before / one,
        Target::AtLeast(0.7),
        &figures,
    );
    row("a temporary file: two cores over one", one / two, Target::AtLeast(1.4), &rate(two));

    let mut child =
        command(&ours, 2, LONG_RUN).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut samples = Vec::new();
    while child.try_wait().unwrap().is_none() {
        let (process, shared) = memory();
        samples
            .extend((process > 0).then(|| [process, shared, bytes_below(&subject.folder) >> 10]));
        std::thread::sleep(Duration::from_millis(200));
    }
    assert!(child.wait().unwrap().success());
    let tenth = samples.len() / 10;
    for (place, what) in ["its largest process", "memory files", "disk"].into_iter().enumerate() {
        let peak = |part: &[[u64; 3]]| part.iter().map(|sample| sample[place]).max().unwrap();
        let (first, last) = (peak(&samples[..tenth]), peak(&samples[samples.len() - tenth..]));
        let work = format!("{LONG_RUN} schedules, last tenth over first: {what}");
        row(
            &work,
            last as f64 / first as f64,
            Target::AtMost(1.2),
            &format!("{first} KiB, {last} KiB"),
        );
    }
}
