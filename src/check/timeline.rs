//! Lays a fault out as text tables.

use crate::backend::Site;
use crate::format::text::{padded, safe, width};
use crate::world::Fault;

/// Shared out among the columns. A wider cell runs on over those to its right.
const TABLE_WIDTH: usize = 180;
/// With more threads than this, each row names its thread instead.
const MOST_COLUMNS: usize = 6;

pub(super) fn source_line(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}

/// Lines of text, each with its source line in a column at the right.
fn with_sources(lines: &[(String, Option<Site>)]) -> String {
    let sourced = lines.iter().filter(|(_, site)| site.is_some());
    let margin = sourced.map(|(text, _)| width(text)).max().unwrap_or(0);
    let render = |(text, site): &(String, Option<Site>)| match site {
        Some(site) => format!("  {}  {}\n", padded(text, margin), source_line(site)),
        None => format!("  {}\n", text.trim_end()),
    };
    lines.iter().map(render).collect()
}

/// Each unfinished thread, and what it waits for.
pub(super) fn waiting(fault: &Fault) -> String {
    let name = |thread: usize| safe(&fault.threads[thread]);
    let margin = fault.waiting.iter().map(|wait| width(&name(wait.thread))).max().unwrap_or(0);
    let lines = fault.waiting.iter().map(|wait| {
        let what = if wait.what.is_empty() { "is ready to run" } else { &wait.what };
        (format!("{}  {}", padded(&name(wait.thread), margin), safe(what)), Some(wait.site))
    });
    with_sources(&lines.collect::<Vec<_>>())
}

/// The failing schedule, one column per thread.
pub(super) fn columns(fault: &Fault) -> String {
    let mut threads: Vec<usize> = fault.timeline.iter().filter_map(|row| row.thread).collect();
    threads.sort_unstable();
    threads.dedup();
    if threads.is_empty() {
        return String::new();
    }
    let name = |thread: usize| safe(&fault.threads[thread]);
    let mut lines = Vec::new();
    // A row with every column empty, to finish each line with.
    let mut blank = String::new();
    let mut prefixes = vec![String::new(); fault.threads.len()];
    if threads.len() > MOST_COLUMNS {
        let margin = threads.iter().map(|&thread| width(&name(thread))).max().unwrap_or(0);
        threads
            .iter()
            .for_each(|&thread| prefixes[thread] = format!("{} | ", padded(&name(thread), margin)));
    } else {
        let (mut header, mut rule) = (String::new(), String::new());
        for &thread in &threads {
            // Panics and other notes have no source line, so they may run on.
            let own = fault
                .timeline
                .iter()
                .filter(|row| row.thread == Some(thread) && row.site.is_some());
            let widest = own.map(|row| width(&safe(&row.what))).max().unwrap_or(0);
            let column = widest.min(TABLE_WIDTH / threads.len().max(2)).max(width(&name(thread)));
            header += &format!("{} | ", padded(&name(thread), column));
            rule += &format!("{:-<column$}-+-", "");
            prefixes[thread].clone_from(&blank);
            blank += &format!("{:column$} | ", "");
        }
        lines.push((header + "source", None));
        lines.push((rule + "------", None));
    }
    lines.extend(fault.timeline.iter().map(|row| match row.thread {
        Some(thread) if blank.is_empty() => {
            (format!("{}{}", prefixes[thread], safe(&row.what)), row.site)
        }
        Some(thread) => {
            let cell = format!("{}{} ", prefixes[thread], safe(&row.what));
            let rest = blank.get(width(&cell)..).unwrap_or_default();
            (format!("{cell}{rest}{}", row.site.map(source_line).unwrap_or_default()), None)
        }
        None => (format!("... {} ...", row.what), None),
    }));
    with_sources(&lines)
}
