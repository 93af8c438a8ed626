//! Text for people: made safe, laid out in columns, or shown as progress.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Characters that a terminal acts on, or that reorder the text around them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with unsafe characters spelled out.
pub fn safe(text: &str) -> String {
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// [`safe`], keeping the line breaks.
pub fn safe_lines(text: &str) -> String {
    text.lines().map(safe).collect::<Vec<_>>().join("\n")
}

/// Writes to stderr. If that is closed, there is nobody left to tell.
pub fn complain(severity: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{severity}: {}", safe_lines(message));
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// With a comma between thousands.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// Rows in aligned columns; those in `numeric` are aligned to the right.
pub fn columns<const N: usize>(rows: &[[String; N]], numeric: &[usize]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| safe(cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if numeric.contains(&column) {
                padding + cell
            } else {
                format!("{cell}{padding}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// One line on stderr that rewrites itself. It appears only on a terminal, and
/// only once the work has taken a moment.
pub struct Progress {
    next_at: Option<Instant>,
    is_shown: bool,
}

impl Progress {
    const INTERVAL: Duration = Duration::from_millis(200);
    /// A line that wrapped could not be erased.
    const WIDTH: usize = 78;

    pub fn new(is_wanted: bool) -> Self {
        let next_at =
            (is_wanted && io::stderr().is_terminal()).then(|| Instant::now() + Self::INTERVAL);
        Self { next_at, is_shown: false }
    }

    /// Prints a line that stays, as in a CI log.
    pub fn leave(&mut self, line: &str) {
        self.erase();
        complain("still running", line);
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }

    pub fn show(&mut self, line: impl FnOnce() -> String) {
        if self.next_at.is_some_and(|at| Instant::now() >= at) {
            let line: String = safe(&line()).chars().take(Self::WIDTH).collect();
            let _ = write!(io::stderr(), "\r\x1b[K{line}");
            (self.next_at, self.is_shown) = (Some(Instant::now() + Self::INTERVAL), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
