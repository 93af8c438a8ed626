//! Lays an explanation out as text tables that fit a terminal.

use std::collections::BTreeSet;

use super::{Explanation, Pending, Row};
use crate::protocol::text::{clipped, padded, safe, width};

/// Of a line, less its indent.
const WIDTH: usize = 98;
const LONGEST_NAME: usize = 20;
const LONGEST_SOURCE: usize = 34;
/// With more threads than this, each row names its thread instead.
const MOST_COLUMNS: usize = 4;
/// Every column but the last gives up its room until the last has this much.
const LAST_COLUMN: usize = 30;
const SEPARATOR: &str = " | ";

/// A long name keeps its end too, which is where a number would be.
fn name(explanation: &Explanation, thread: usize) -> String {
    let name = safe(&explanation.threads[thread]);
    if width(&name) <= LONGEST_NAME {
        return name;
    }
    let end = ending(&name, LONGEST_NAME / 3);
    format!("{}{end}", clipped(&name, LONGEST_NAME - width(end)))
}

/// The longest end of `text` that is within `columns`.
fn ending(text: &str, columns: usize) -> &str {
    let starts = text.char_indices().rev().map(|(start, _)| start);
    starts
        .take_while(|&start| width(&text[start..]) <= columns)
        .last()
        .map_or("", |start| &text[start..])
}

fn source(row: &Row) -> String {
    let line = row.site.as_deref().map(safe).unwrap_or_default();
    if width(&line) <= LONGEST_SOURCE {
        line
    } else {
        format!("…{}", ending(&line, LONGEST_SOURCE - 1))
    }
}

fn widest(texts: impl Iterator<Item = String>) -> usize {
    texts.map(|text| width(&text)).max().unwrap_or(0)
}

fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(columns).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&safe(text), options).into_iter().map(String::from).collect()
}

fn finish(lines: Vec<String>) -> String {
    lines.iter().map(|line| format!("  {}\n", line.trim_end())).collect()
}

/// Each task that is pending, and the text of its `.await`.
pub(crate) fn pending(explanation: &Explanation) -> String {
    let lines = |Pending { words, source }: &Pending| {
        let source = source.as_ref().map(|text| {
            clipped(&format!("    {}", safe(&text.replace('\t', " "))), WIDTH).into_owned()
        });
        [safe(words)].into_iter().chain(source)
    };
    finish(explanation.pending.iter().flat_map(lines).collect())
}

/// Each unfinished thread, and what it waits for.
pub(crate) fn waiting(explanation: &Explanation) -> String {
    list(explanation, &explanation.waiting, "  ")
}

/// One row to a line, after its thread's name.
fn list(explanation: &Explanation, rows: &[Row], separator: &str) -> String {
    let name_width = widest(rows.iter().filter_map(|row| Some(name(explanation, row.thread?))));
    let room = WIDTH - name_width - separator.len() - 2 - widest(rows.iter().map(source));
    let what_width = widest(
        rows.iter().filter(|row| row.site.is_some()).flat_map(|row| wrapped(&row.what, room)),
    );
    let mut lines = Vec::new();
    for row in rows {
        let Some(thread) = row.thread else {
            lines.push(format!("... {} ...", row.what));
            continue;
        };
        let parts = wrapped(&row.what, room);
        for (index, part) in parts.iter().enumerate() {
            let name = if index == 0 { name(explanation, thread) } else { String::new() };
            let source = if index + 1 == parts.len() { source(row) } else { String::new() };
            lines.push(format!(
                "{}{separator}{}  {source}",
                padded(&name, name_width),
                padded(part, what_width)
            ));
        }
    }
    finish(lines)
}

/// A column of calls and results for each thread.
pub(crate) fn history(explanation: &Explanation) -> String {
    let rows = &explanation.history;
    let threads = BTreeSet::from_iter(rows.iter().filter_map(|row| row.thread));
    if threads.is_empty() {
        return String::new();
    }
    let room = (WIDTH / threads.len()).max(LONGEST_NAME) - SEPARATOR.len();
    let column = |&thread: &usize| {
        let own = rows.iter().filter(|row| row.thread == Some(thread));
        let cells = own.flat_map(|row| wrapped(&row.what, room));
        (thread, widest(cells.chain([name(explanation, thread)])))
    };
    let columns: Vec<_> = threads.iter().map(column).collect();
    let across = |cell: &dyn Fn(usize, usize) -> String, separator: &str| {
        Vec::from_iter(columns.iter().map(|&(thread, width)| cell(thread, width))).join(separator)
    };
    let mut lines = vec![
        across(&|thread, width| padded(&name(explanation, thread), width), SEPARATOR),
        across(&|_, width| "-".repeat(width), "-+-"),
    ];
    for row in rows {
        for part in wrapped(&row.what, room) {
            let cell =
                |thread, width| padded(if row.thread == Some(thread) { &part } else { "" }, width);
            lines.push(across(&cell, SEPARATOR));
        }
    }
    finish(lines)
}

/// The failing schedule, with one column per thread if there are few.
pub(crate) fn timeline(explanation: &Explanation) -> String {
    let rows = &explanation.timeline;
    let threads = Vec::from_iter(BTreeSet::from_iter(rows.iter().filter_map(|row| row.thread)));
    let room = WIDTH - widest(rows.iter().map(source)).max("source".len()) - SEPARATOR.len();
    let Some(widths) = column_widths(explanation, &threads, room) else {
        return list(explanation, rows, SEPARATOR);
    };
    let across = |cell: &dyn Fn(usize, usize) -> String, separator: &str| -> String {
        threads
            .iter()
            .zip(&widths)
            .map(|(&thread, &width)| cell(thread, width) + separator)
            .collect()
    };
    let blank = across(&|_, width| " ".repeat(width), SEPARATOR);
    let mut lines = vec![
        across(&|thread, width| padded(&name(explanation, thread), width), SEPARATOR) + "source",
        across(&|_, width| "-".repeat(width), "-+-") + "------",
    ];
    for row in rows {
        let Some(column) = threads.iter().position(|&thread| Some(thread) == row.thread) else {
            lines.push(format!("... {} ...", row.what));
            continue;
        };
        // A cell that is too wide runs on over the columns to its right.
        let indent: usize = widths[..column].iter().map(|width| width + SEPARATOR.len()).sum();
        let end = if row.site.is_some() { blank.len() - SEPARATOR.len() } else { WIDTH };
        let parts = wrapped(&row.what, end - indent);
        for (index, part) in parts.iter().enumerate() {
            let cell = format!("{}{part} ", &blank[..indent]);
            let source = if index + 1 == parts.len() { source(row) } else { String::new() };
            lines.push(format!("{cell}{}{source}", blank.get(width(&cell)..).unwrap_or_default()));
        }
    }
    finish(lines)
}

/// `None` if the threads do not fit side by side in `room`.
fn column_widths(explanation: &Explanation, threads: &[usize], room: usize) -> Option<Vec<usize>> {
    if threads.is_empty() || threads.len() > MOST_COLUMNS {
        return None;
    }
    let least: Vec<_> = threads.iter().map(|&thread| width(&name(explanation, thread))).collect();
    let wanted = threads.iter().zip(&least).map(|(&thread, &least)| {
        // Panics and other notes have no source line, so they may run on.
        let own = explanation
            .timeline
            .iter()
            .filter(|row| row.thread == Some(thread) && row.site.is_some());
        widest(own.map(|row| safe(&row.what))).clamp(least, room)
    });
    let mut widths: Vec<_> = wanted.collect();
    let last = widths.len() - 1;
    while widths.iter().sum::<usize>() + last * SEPARATOR.len() > room {
        let can_shrink = |&column: &usize| widths[column] > least[column];
        let column = (0..last).filter(can_shrink).max_by_key(|&column| widths[column]);
        let column = column.or((widths[last] > LAST_COLUMN).then_some(last))?;
        widths[column] -= 1;
    }
    Some(widths)
}

/// The source line that each name stands for.
pub(crate) fn legend(explanation: &Explanation) -> String {
    let name_width = widest(explanation.legend.iter().map(|(name, _)| safe(name))).min(WIDTH / 2);
    let line = |(name, text): &(String, String)| {
        clipped(
            &format!("{}  {}", padded(&safe(name), name_width), safe(&text.replace('\t', " "))),
            WIDTH,
        )
        .into_owned()
    };
    finish(explanation.legend.iter().map(line).collect())
}
