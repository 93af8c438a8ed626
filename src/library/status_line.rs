//! A long search's progress on stderr: one line that rewrites itself on a terminal, and
//! ever rarer lines in a log.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::protocol::progress::{next_log_line, Progress};
use crate::protocol::text::safe;

const TERMINAL_INTERVAL: Duration = Duration::from_millis(500);
const CLEAR_LINE: &str = "\x1b[K";
/// The line neither wraps nor moves the cursor, which the test harness is using.
const BEGIN_IN_PLACE: &str = "\x1b7\x1b[?7l";
const END_IN_PLACE: &str = "\x1b[?7h\x1b8";

pub(super) struct StatusLine {
    name: String,
    started: Instant,
    next_at: Cell<Duration>,
    is_on_screen: Cell<bool>,
}

impl StatusLine {
    pub fn new(name: String) -> Self {
        let next_at = Cell::new(next_log_line(Duration::ZERO));
        Self { name, started: Instant::now(), next_at, is_on_screen: Cell::new(false) }
    }

    pub fn show(&self, progress: Progress) {
        let elapsed = self.started.elapsed();
        if elapsed < self.next_at.get() {
            return;
        }
        let (name, progress) = (safe(&self.name), progress.describe(elapsed));
        if io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
        {
            self.next_at.set(elapsed + TERMINAL_INTERVAL);
            self.is_on_screen.set(true);
            write(&format!("{BEGIN_IN_PLACE}{progress}: {name}{CLEAR_LINE}{END_IN_PLACE}"));
        } else {
            self.next_at.set(next_log_line(elapsed));
            write(&format!("still running: {name}: {progress}\n"));
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.is_on_screen.get() {
            write(CLEAR_LINE);
        }
    }
}

/// Written directly, since only the printing macros are captured.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
