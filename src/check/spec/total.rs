//! The passes of many programs, as one report.

use std::time::Duration;

use crate::check::render::UNSHARED_OBJECT;
use crate::check::{Coverage, Report};
use crate::format::text::counted;

#[derive(Default)]
pub(super) struct Total {
    sum: Option<Report>,
    programs: u64,
    proved: u64,
}

impl Total {
    pub fn schedules(&self) -> u64 {
        self.sum.as_ref().map_or(0, Report::schedules)
    }

    pub fn add(&mut self, mut report: Report) {
        self.programs += 1;
        self.proved += u64::from(report.coverage == Coverage::Exhaustive);
        report.drop_vacuity_warning();
        let Some(sum) = &mut self.sum else { return self.sum = Some(report) };
        sum.schedules += report.schedules;
        sum.scouted += report.scouted;
        sum.is_timed |= report.is_timed;
        sum.is_contended |= report.is_contended;
        for (all, own) in [
            (&mut sum.reached, report.reached),
            (&mut sum.warnings, report.warnings),
            (&mut sum.notes, report.notes),
        ] {
            all.extend(own);
            all.sort();
            all.dedup();
        }
    }

    /// `None` if no program ran.
    pub fn finish(self, seed: u64, is_out_of_time: bool, elapsed: Duration) -> Option<Report> {
        let Self { sum, programs, proved } = self;
        let sum = sum?;
        let is_timed = is_out_of_time || sum.is_timed;
        let mut report = Report {
            coverage: if is_timed { Coverage::Bounded } else { Coverage::Sampled },
            bound: Some(format!(
                "{}{}, with every schedule of {proved}; seed {seed}",
                if is_timed { "time limit; " } else { "" },
                counted(programs, "program"),
            )),
            preemption_bound: None,
            estimate: None,
            best_saving: None,
            elapsed,
            is_timed,
            ..sum
        };
        warn_if_unshared(&mut report);
        Some(report)
    }
}

/// The order of calls gives any program many schedules, so their number shows nothing.
pub(super) fn warn_if_unshared(report: &mut Report) {
    report.drop_vacuity_warning();
    report.is_vacuous = !report.is_contended;
    if report.is_vacuous {
        report.warnings.insert(0, UNSHARED_OBJECT.to_owned());
    }
}
