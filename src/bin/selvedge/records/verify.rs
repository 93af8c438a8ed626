//! `records verify`.

use std::io::{self, Write};
use std::path::Path;

use selvedge::protocol::text::{counted, safe};
use selvedge::record::{Error, ErrorKind};
use serde_json::{json, Value};

use super::json::write_line;
use super::scan::{Flow, Input, Scan};

pub fn run(
    input: &Input,
    path: &Path,
    as_json: bool,
    out: &mut impl Write,
) -> (Scan, io::Result<()>) {
    let scan = input.scan(path, true, |_, _| Flow::Continue(()));
    let printed = match scan.problem() {
        _ if as_json => write_line(out, &describe(&scan)),
        Some(problem) => {
            writeln!(out, "BAD  {} ({})", safe(&problem), counted(scan.records, "good record"))
        }
        None => writeln!(out, "ok   {}: {}", safe(&path.to_string_lossy()), scan.contents()),
    };
    (scan, printed)
}

fn describe(scan: &Scan) -> Value {
    let mut line = json!({
        "path": scan.path.to_string_lossy(),
        "compression": scan.compression.to_string(),
        "records": scan.records,
        "error": scan.error.as_ref().map(describe_error),
    });
    if scan.skipped.regions > 0 {
        line["skipped"] = json!({ "regions": scan.skipped.regions, "bytes": scan.skipped.bytes });
    }
    line
}

fn describe_error(error: &Error) -> Value {
    let kind = match error.kind() {
        ErrorKind::NotARecordFile => "not_a_record_file",
        ErrorKind::Truncated => "truncated",
        ErrorKind::Corrupt => "corrupt",
        ErrorKind::TooLarge => "too_large",
        _ => "io",
    };
    let position = error.position().unwrap_or_default();
    json!({ "kind": kind, "record": position.record, "offset": position.offset, "message": error.to_string() })
}
