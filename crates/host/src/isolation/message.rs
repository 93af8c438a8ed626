//! What a schedule's process and a job's send back.

#![expect(unsafe_code, reason = "the bytes are trusted")]

use selvedge_engine::exec::{DeterminismCheck, Fault, Observations};
use selvedge_engine::executor::{Job, JobResult};
use selvedge_engine::wire::{Reader, Wire, Writer};

pub(super) struct ScheduleEnd {
    pub seen: Observations,
    pub fault: Option<Fault>,
    /// What the next schedule is compared with.
    pub history: DeterminismCheck,
}

/// With no `end`, the schedule has to be run again.
pub(super) fn put_schedule(strategy: &Job, end: Option<&ScheduleEnd>, output: &mut Writer<'_>) {
    end.is_some().put(output);
    if let Some(end) = end {
        strategy.put(output);
        end.seen.put(output);
        end.fault.put(output);
        end.history.put(output);
    }
}

/// # Safety
/// A fork must have written the bytes with [`put_schedule`], of its copy of `strategy`.
pub(super) unsafe fn take_schedule(
    mut bytes: Reader<'_>,
    strategy: &mut Job,
) -> Option<ScheduleEnd> {
    let input = &mut bytes;
    // SAFETY: these are the same types, in the same order.
    unsafe {
        bool::take(input).then(|| {
            strategy.take_over(input);
            ScheduleEnd {
                seen: Wire::take(input),
                fault: Wire::take(input),
                history: Wire::take(input),
            }
        })
    }
}

pub(super) fn put_job(result: &JobResult<Job>, output: &mut Writer<'_>) {
    let JobResult { request, schedules, seen, fault, out_of_time } = result;
    request.job.put(output);
    (*schedules, *out_of_time).put(output);
    seen.put(output);
    fault.put(output);
}

/// # Safety
/// A fork must have written the bytes with [`put_job`], of its copy of `result`.
pub(super) unsafe fn take_job(mut bytes: Reader<'_>, result: &mut JobResult<Job>) {
    let input = &mut bytes;
    // SAFETY: these are the same types, in the same order.
    unsafe {
        result.request.job.take_over(input);
        (result.schedules, result.out_of_time) = Wire::take(input);
        (result.seen, result.fault) = Wire::take(input);
    }
}
