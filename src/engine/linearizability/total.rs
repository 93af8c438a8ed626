//! The passes of many programs, as one report.

use std::time::Duration;

use crate::engine::check::{Coverage, Report};
use crate::engine::render::UNSHARED_OBJECT;
use crate::engine::search::coverage::Gap;
use crate::engine::search::{Extent, Limit};
use crate::protocol::text::counted;

#[derive(Default)]
pub(super) struct Total {
    sum: Option<Report>,
    programs: u64,
    proved: u64,
    is_timed: bool,
}

impl Total {
    pub fn schedules(&self) -> u64 {
        self.sum.as_ref().map_or(0, Report::schedules)
    }

    pub fn add(&mut self, mut report: Report) {
        self.programs += 1;
        forget_unshared(&mut report);
        self.proved += u64::from(report.coverage() == Coverage::Exhaustive);
        self.is_timed |= report.is_timed();
        let Some(sum) = &mut self.sum else { return self.sum = Some(report) };
        sum.schedules += report.schedules;
        sum.scouted += report.scouted;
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
        let Self { sum, programs, proved, is_timed } = self;
        let sum = sum?;
        let mut report = Report {
            extent: if is_timed || is_out_of_time {
                Extent::Part(Limit::Time)
            } else {
                Extent::Sample
            },
            gaps: Vec::new(),
            detail: Some(format!(
                "{}, with every schedule of {proved}; seed {seed}",
                counted(programs, "program"),
            )),
            preemption_bound: None,
            estimate: None,
            elapsed,
            ..sum
        };
        warn_if_unshared(&mut report);
        Some(report)
    }
}

/// The order of calls gives any program many schedules, so their number shows nothing.
pub(super) fn warn_if_unshared(report: &mut Report) {
    forget_unshared(report);
    if !report.is_contended {
        report.gaps.insert(0, Gap::Unshared(2));
        report.warnings.insert(0, UNSHARED_OBJECT.to_owned());
    }
}

fn forget_unshared(report: &mut Report) {
    if report.is_unshared() {
        report.gaps.remove(0);
        report.warnings.remove(0);
    }
}
