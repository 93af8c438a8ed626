//! `records cat`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use selvedge::example::{Error, Example, Feature, SequenceExample};
use selvedge::protocol::text::{counted, safe};

use super::json::{self, write_line};
use super::message::Message;
use super::scan::{Flow, Input, Scan};
use crate::terminal::complain;

const VALUES_SHOWN: usize = 12;
const BYTES_SHOWN: usize = 60;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Example,
    SequenceExample,
    Base64,
}

pub fn run(
    input: &Input,
    path: &Path,
    format: Option<Format>,
    out: &mut impl Write,
) -> (Scan, io::Result<()>) {
    let (mut printed, mut incomplete) = (Ok(()), 0);
    // On a terminal, the records themselves are the progress.
    let scan = input.scan(path, !io::stdout().is_terminal(), |record, number| {
        let written = match format {
            Some(format) => encode(record, format, &mut incomplete, out),
            None => Ok(write_readable(record, path, number, out)),
        };
        match written.map(|written| printed = written) {
            Err(error) => Flow::Break(Some(format!("{error}; try without --as"))),
            Ok(()) if printed.is_err() => Flow::Break(None),
            Ok(()) => Flow::Continue(()),
        }
    });
    if incomplete > 0 && printed.is_ok() {
        printed = out.flush();
        let count = counted(incomplete, "record");
        complain(
            "warning",
            &safe(&format!(
                "{}: unknown fields were left out of {count}; this may be another kind of message",
                path.display()
            )),
        );
    }
    (scan, printed)
}

/// The outer error is the record's, and comes before anything is written.
fn encode(
    record: &[u8],
    format: Format,
    incomplete: &mut u64,
    out: &mut impl Write,
) -> Result<io::Result<()>, Error> {
    Ok(match format {
        Format::Base64 => writeln!(out, "{}", Base64Display::new(record, &BASE64_STANDARD)),
        Format::Example => {
            let parsed = Example::parse(record)?;
            *incomplete += u64::from(parsed.has_unknown_fields());
            let message = json::example(&parsed);
            write_line(out, &message)
        }
        Format::SequenceExample => {
            let parsed = SequenceExample::parse(record)?;
            *incomplete += u64::from(parsed.has_unknown_fields());
            let message = json::sequence_example(&parsed);
            write_line(out, &message)
        }
    })
}

fn write_readable(record: &[u8], path: &Path, number: u64, out: &mut impl Write) -> io::Result<()> {
    let mut line = |text: String| writeln!(out, "{}", safe(&text));
    let Message { kind, content } = Message::identify(record);
    let size = counted(record.len() as u64, "byte");
    line(format!("{} record {number}, {size}: {kind}", path.display()))?;
    let Some(sequence) = content else { return line(format!("  {}", quoted(record))) };
    for (name, feature) in sequence.context().iter() {
        line(format!("  {name}: {}", values(feature)))?;
    }
    for (name, steps) in sequence.iter() {
        line(format!("  {name}: {}", counted(steps.len() as u64, "step")))?;
        for step in steps.iter().take(VALUES_SHOWN) {
            line(format!("    {}", values(step)))?;
        }
        if steps.len() > VALUES_SHOWN {
            line("    ...".to_owned())?;
        }
    }
    Ok(())
}

fn values(feature: &Feature<'_>) -> String {
    let Some(kind) = feature.kind() else { return "no kind".to_owned() };
    let bytes = feature.values().into_iter().flatten().map(quoted);
    let floats = feature.values::<f32>().into_iter().flatten().map(|value| format!("{value:?}"));
    let integers = feature.values::<i64>().into_iter().flatten().map(|value| value.to_string());
    let mut shown: Vec<_> = bytes.chain(floats).chain(integers).take(VALUES_SHOWN).collect();
    shown.extend((feature.len() > VALUES_SHOWN).then(|| format!("... {} in all", feature.len())));
    format!("{kind} [{}]", shown.join(", "))
}

fn quoted(bytes: &[u8]) -> String {
    let (shown, is_cut) = match std::str::from_utf8(bytes) {
        Ok(text) => {
            let start = &text[..text.floor_char_boundary(BYTES_SHOWN)];
            (format!("{start:?}"), start.len() < text.len())
        }
        Err(_) => (
            format!("\"{}\"", bytes[..bytes.len().min(BYTES_SHOWN / 3)].escape_ascii()),
            bytes.len() > BYTES_SHOWN / 3,
        ),
    };
    if is_cut {
        format!("{shown}... ({})", counted(bytes.len() as u64, "byte"))
    } else {
        shown
    }
}
