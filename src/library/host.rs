//! The library as the engine's host: schedules run in this process, and checks report to
//! `selvedge check`, or else on stderr.

use std::io::{self, Write};
use std::sync::Once;
use std::time::Instant;

use super::report_file::ReportFile;
use super::status_line::StatusLine;
use super::target;
use crate::engine::check::{Check, Failure, Host, Identity, Report, WholeSearch};
use crate::engine::exec::Rules;
use crate::engine::executor::{InProcess, Isolation};
use crate::report_format::FOLDER_VARIABLE;

pub(super) const MAIN_NAME: Option<&str> = Some("main");

pub(crate) fn host() -> &'static dyn Host {
    &Library
}

struct Library;

impl Host for Library {
    fn rules(&self) -> Rules {
        Rules::Model
    }

    fn isolation(&self) -> &'static dyn Isolation {
        // Each peer sets a panic hook when it first runs, which must not be while a model does.
        static PEERS: Once = Once::new();
        PEERS.call_once(|| {
            #[cfg(feature = "loom")]
            super::loom::settle_hook();
            super::shuttle::settle_hook();
        });
        &InProcess { main_name: MAIN_NAME }
    }

    fn target(&self) -> &str {
        target::name()
    }

    fn command(&self, test: &str) -> Option<String> {
        target::command(test)
    }

    fn run(
        &self,
        check: &Check,
        identity: &Identity,
        search: WholeSearch<'_>,
    ) -> Result<Report, Failure> {
        let (file, started) = (ReportFile::open(check, identity), Instant::now());
        let line = StatusLine::new(check.name(&identity.test));
        let result = search(&|progress| match &file {
            Some(file) => file.progress(progress, started.elapsed().as_secs_f64()),
            None => line.show(progress),
        });
        if let Some(file) = file {
            file.close(&result, started.elapsed().as_secs_f64());
        }
        result
    }

    fn accept(&self, check: &Check, report: &Report) {
        // `selvedge check` shows the warnings itself.
        if std::env::var_os(FOLDER_VARIABLE).is_none() {
            let name = check.name(std::thread::current().name().unwrap_or("a check"));
            let lines =
                report.warnings().iter().map(|warning| format!("warning: {name}: {warning}\n"));
            // Written directly, since only the printing macros are captured.
            let _ = io::stderr().write_all(lines.collect::<String>().as_bytes());
        }
    }
}
