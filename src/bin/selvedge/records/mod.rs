//! `selvedge records`: verifying, printing and summarising record files.

mod cat;
mod json;
mod message;
mod scan;
mod stats;
mod verify;

use std::io::{self, BufWriter, Write};

use selvedge::protocol::text::{counted, grouped, safe};

use crate::results::Status;
use crate::terminal::complain;
use scan::Input;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check every record's checksums; exits 1 if any file is bad
    Verify {
        /// Print a JSON line for each file
        #[arg(long)]
        json: bool,
        /// Exit 1 unless the files have this many records in all. Nothing else shows a cut between two records
        #[arg(long, value_name = "N")]
        expect_records: Option<u64>,
        #[command(flatten)]
        input: Input,
    },
    /// Print the records
    Cat {
        /// Print a line of canonical JSON, or of base64, for each record
        #[arg(long = "as", value_name = "FORMAT")]
        format: Option<cat::Format>,
        #[command(flatten)]
        input: Input,
    },
    /// Count the records, and list their sizes and features
    Stats {
        #[command(flatten)]
        input: Input,
    },
}

pub fn run(command: &Command) -> Status {
    let (Command::Verify { input, .. } | Command::Cat { input, .. } | Command::Stats { input }) =
        command;
    let (mut out, mut status) = (BufWriter::new(io::stdout().lock()), Status::Good);
    let mut records = 0;
    for path in &input.files {
        let (scan, printed) = match command {
            Command::Verify { json, .. } => verify::run(input, path, *json, &mut out),
            Command::Cat { format, .. } => cat::run(input, path, *format, &mut out),
            Command::Stats { .. } => stats::run(input, path, &mut out),
        };
        records += scan.records;
        // Flushed first, so that an error follows the good records before it.
        let printed = printed.and_then(|()| out.flush());
        if let Some(problem) = scan.problem() {
            status = Status::Bad;
            if printed.is_err() || !matches!(command, Command::Verify { .. }) {
                complain("error", &safe(&problem));
            }
        }
        match printed {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                complain("error", &format!("cannot write the output: {error}"));
                return Status::Bad;
            }
            // `cat` was only asked for what its reader wanted. The others go on,
            // since their exit code speaks for every file.
            Err(_) if matches!(command, Command::Cat { .. }) => break,
            _ => {}
        }
    }
    match *command {
        Command::Verify { expect_records: Some(expected), .. } if expected != records => {
            complain(
                "error",
                &format!(
                    "expected {}, and found {}",
                    counted(expected, "record"),
                    grouped(records)
                ),
            );
            Status::Bad
        }
        _ => status,
    }
}
