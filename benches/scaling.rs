//! Time, memory and idle CPU as the work grows. Each figure comes from a fresh
//! process, and from Linux's `/proc`.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use selvedge::check::Check;
use selvedge::{Coordinator, QueueConfig};

use crate::table::{row, seconds, Target};
use crate::{loader, records, search};

const WORK: &str = "SELVEDGE_BENCH_WORK";

/// If this process was started to do one piece of work, does it and prints its
/// time and peak memory.
pub fn serve_child() -> bool {
    let Ok(work) = env::var(WORK) else { return false };
    let (work, size) = work.split_once(' ').unwrap();
    let size: u64 = size.parse().unwrap();
    let time = seconds(|| match work {
        "records" => {
            _ = records::pipeline(&records::shards("small"), size, 4096, records::small_row)
        }
        "loader" => loader::load_times(size),
        "items" => loader::load_large_items(size),
        "exhaustive" => {
            _ = search::untimed(Check::exhaustive())
                .max_schedules(size)
                .assert(|| search::on_harness(4))
        }
        _ => _ = Check::pct(size).assert(|| search::on_harness(2)),
    });
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    println!("{time} {}", peak.trim_end_matches("kB").trim());
    true
}

fn measure(work: &str, size: u64) -> (f64, f64) {
    let output = Command::new(env::current_exe().unwrap())
        .env(WORK, format!("{work} {size}"))
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let (time, kilobytes) = text.trim().split_once(' ').unwrap();
    (time.parse().unwrap(), kilobytes.parse::<f64>().unwrap() / 1024.0)
}

fn cpu_seconds() -> f64 {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    threads.filter_map(nanoseconds).sum::<f64>() / 1e9
}

pub fn run() {
    if !cfg!(target_os = "linux") {
        return println!("scaling needs Linux");
    }
    records::shards("small");
    for (work, size) in
        [("records", 3), ("loader", 1), ("items", 2_000), ("exhaustive", 50_000), ("pct", 10_000)]
    {
        let (small, large) = (measure(work, size), measure(work, 10 * size));
        if work == "records" {
            row(
                "Ten times the records: time",
                large.0 / small.0,
                Target::AtMost(12.0),
                &format!("{:.2} s to {:.2} s", small.0, large.0),
            );
        }
        let title = match work {
            "records" => "records".to_owned(),
            "items" => "items of 600 KB".to_owned(),
            "loader" => "files, shuffled in order".to_owned(),
            engine => format!("schedules, {engine}"),
        };
        row(
            &format!("Ten times the {title}: peak memory"),
            large.1 / small.1,
            Target::AtMost(1.25),
            &format!("{:.1} to {:.1} MiB", small.1, large.1),
        );
    }
    let idle = Coordinator::run(|c| {
        let ((full, _kept), (_idle, empty)) =
            (c.queue(QueueConfig::fifo("full", 1))?, c.queue::<u8>(QueueConfig::fifo("empty", 1))?);
        c.spawn("producer", move |_| Ok(full.enqueue_many(vec![1, 2])?));
        c.spawn("consumer", move |_| Ok(empty.dequeue()?));
        let before = cpu_seconds();
        std::thread::sleep(Duration::from_secs(1));
        let used = cpu_seconds() - before;
        c.request_stop();
        Ok(used)
    });
    let used = idle.unwrap().value;
    row(
        "A blocked pipeline: share of one core",
        used,
        Target::AtMost(0.01),
        &format!("{:.2} ms in 1 s", used * 1e3),
    );
}
