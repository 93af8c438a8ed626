//! The gate's results, for a terminal.

use selvedge::protocol::text::{counted, grouped, safe, safe_lines};

use crate::results::model::{Model, Verdict};
use crate::results::run::{Judgement, Run};
use crate::terminal::columns;

pub const NUMERIC: [usize; 2] = [3, 4];

/// The heading, then a row for each model.
pub fn rows(run: &Run) -> Vec<[String; 6]> {
    let row = |model: &Model| {
        let report = &model.report;
        let verdict = match (model.verdict, &report.failure) {
            (Verdict::Holds, None) => "holds".to_owned(),
            (Verdict::Holds, Some(failure)) => format!("holds: finds its {}", failure.kind),
            (Verdict::Fails, Some(failure)) => format!("FAILS: {}", failure.kind),
            (Verdict::Died, _) => "DIED".to_owned(),
            (Verdict::Hung, _) => "HUNG".to_owned(),
            (Verdict::Unfinished, _) => "unfinished".to_owned(),
            _ => "its test FAILS".to_owned(),
        };
        [
            run.name_of(model),
            report.engine.clone(),
            report.coverage.map_or("-", |coverage| coverage.name()).to_owned(),
            grouped(report.schedules),
            format!("{:.2} s", report.seconds),
            verdict,
        ]
    };
    let heading =
        ["model", "search", "coverage", "schedules", "time", "verdict"].map(str::to_owned);
    [heading].into_iter().chain(run.models.iter().map(row)).collect()
}

/// Each remark on the run, with its severity, mildest first.
pub fn remarks(judgement: &Judgement) -> Vec<(&'static str, &str)> {
    let lists = [
        ("note", &judgement.notes),
        ("warning", &judgement.warnings),
        ("regression", &judgement.regressions),
        ("failure", &judgement.failures),
    ];
    let with_severity = |(severity, list)| std::iter::repeat(severity).zip(list);
    lists
        .into_iter()
        .flat_map(with_severity)
        .map(|(severity, remark): (_, &String)| (severity, &**remark))
        .collect()
}

pub fn conclusion(run: &Run, judgement: &Judgement) -> String {
    let schedules =
        counted(run.models.iter().map(|model| model.report.schedules).sum(), "schedule");
    let scope =
        format!("{}, {schedules}, {:.1} s", counted(run.models.len() as u64, "model"), run.seconds);
    let (failures, regressions) =
        (judgement.failures.len() as u64, judgement.regressions.len() as u64);
    match (failures, regressions) {
        _ if run.interrupted.is_some() => format!(
            "Interrupted before the end, with {} so far: {scope}",
            counted(failures, "failure")
        ),
        (0, 0) => format!("All hold: {scope}"),
        (0, _) => format!(
            "{}: {scope}. If that is intended, run again with --bless",
            counted(regressions, "regression")
        ),
        _ => format!(
            "{} and {}: {scope}",
            counted(failures, "failure"),
            counted(regressions, "regression")
        ),
    }
}

pub fn render(run: &Run, judgement: &Judgement) -> String {
    let table = (!run.models.is_empty()).then(|| columns(&rows(run), &NUMERIC));
    let reports =
        run.models.iter().filter_map(Model::unexpected_failure).map(|failure| &failure.text);
    let reports = reports.chain(&judgement.unexplained).map(|text| safe_lines(text.trim()) + "\n");
    let remarks = remarks(judgement)
        .into_iter()
        .map(|(severity, remark)| format!("{severity}: {}\n", safe(remark)));
    let ending = remarks.chain([conclusion(run, judgement) + "\n"]).collect();
    table.into_iter().chain(reports).chain([ending]).collect::<Vec<String>>().join("\n")
}
