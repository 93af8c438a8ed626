//! Output for people: complaints, columns and progress.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use selvedge::protocol::text::{padded, padding, safe, safe_lines, width};

/// A wider cell pushes the rest of its row along, and does not widen its column.
const WIDEST_COLUMN: usize = 120;

/// Writes to stderr. If that is closed, there is nobody left to tell.
pub fn complain(severity: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{severity}: {}", safe_lines(message));
}

/// Rows in aligned columns; those in `numeric` are aligned to the right.
pub fn columns<const N: usize>(rows: &[[String; N]], numeric: &[usize]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| safe(cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| width(&row[column]));
        widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if numeric.contains(&column) {
                padding(cell, width) + cell
            } else {
                padded(cell, width)
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// One line on stderr that rewrites itself. It appears only on a terminal, and
/// only once the work has taken a moment.
pub struct Progress {
    bar: ProgressBar,
    next_at: Instant,
}

impl Progress {
    const INTERVAL: Duration = Duration::from_millis(200);

    pub fn new(is_wanted: bool) -> Self {
        let bar = if is_wanted { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        Self { bar: bar.with_style(style), next_at: Instant::now() + Self::INTERVAL }
    }

    /// Whether there is no terminal to show it on.
    pub fn is_log(&self) -> bool {
        self.bar.is_hidden()
    }

    /// Prints a line that stays, as in a CI log.
    pub fn leave(&self, line: &str) {
        self.bar.suspend(|| complain("still running", line));
    }

    /// Takes the line away while `write` prints.
    pub fn suspend(&self, write: impl FnOnce()) {
        self.bar.suspend(write);
    }

    pub fn show(&mut self, line: impl FnOnce() -> String) {
        if !self.bar.is_hidden() && Instant::now() >= self.next_at {
            self.bar.set_message(safe(&line()));
            self.next_at = Instant::now() + Self::INTERVAL;
        }
    }
}
