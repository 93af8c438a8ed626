//! `records cat`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use base64::prelude::{Engine, BASE64_STANDARD};
use selvedge::example::{Error, Example, Feature, SequenceExample};

use super::json::{self, escape_unsafe};
use super::message::Message;
use super::scan::{Flow, Input, Scan};
use crate::terminal::{complain, counted, safe};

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
        let text = match format {
            Some(format) => encode(record, format, &mut incomplete),
            None => Ok(readable(record, path, number)),
        };
        match text.map(|text| printed = writeln!(out, "{text}")) {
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

fn encode(record: &[u8], format: Format, incomplete: &mut u64) -> Result<String, Error> {
    let (json, has_unknown_fields) = match format {
        Format::Base64 => return Ok(BASE64_STANDARD.encode(record)),
        Format::Example => Example::parse(record)
            .map(|parsed| (json::example(&parsed), parsed.has_unknown_fields()))?,
        Format::SequenceExample => SequenceExample::parse(record)
            .map(|parsed| (json::sequence_example(&parsed), parsed.has_unknown_fields()))?,
    };
    *incomplete += u64::from(has_unknown_fields);
    Ok(escape_unsafe(&json.to_string()))
}

fn readable(record: &[u8], path: &Path, number: u64) -> String {
    let Message { kind, content } = Message::identify(record);
    let mut lines = vec![format!(
        "{} record {number}, {}: {kind}",
        path.display(),
        counted(record.len() as u64, "byte")
    )];
    match content {
        None => lines.push(format!("  {}", quoted(record))),
        Some(sequence) => {
            lines.extend(
                sequence
                    .context()
                    .iter()
                    .map(|(name, feature)| format!("  {name}: {}", values(feature))),
            );
            for (name, steps) in sequence.iter() {
                lines.push(format!("  {name}: {}", counted(steps.len() as u64, "step")));
                lines.extend(
                    steps.iter().take(VALUES_SHOWN).map(|step| format!("    {}", values(step))),
                );
                lines.extend((steps.len() > VALUES_SHOWN).then(|| "    ...".to_owned()));
            }
        }
    }
    lines.iter().map(|line| safe(line)).collect::<Vec<_>>().join("\n")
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
