//! JUnit XML, with a suite for each test target.

use std::collections::BTreeMap;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use selvedge::protocol::test_run::Verdict;
use selvedge::protocol::text::safe_lines;

use crate::results::{Checked, Conclusion, Gap};

const NAME: &str = "selvedge";

/// Characters that XML cannot hold are spelled out, where the library would drop them or let them through.
fn text(text: &str) -> String {
    safe_lines(text).replace('\u{fffe}', "\\u{fffe}").replace('\u{ffff}', "\\u{ffff}")
}

fn status(kind: Option<NonSuccessKind>, name: &str, message: &str) -> TestCaseStatus {
    let mut status = kind.map_or_else(TestCaseStatus::skipped, TestCaseStatus::non_success);
    status.set_message(text(message));
    if kind.is_some() {
        status.set_type(text(name));
    }
    status
}

fn case(checked: &Checked, allowed: &[Gap]) -> TestCase {
    let (answer, result) = (&checked.outcome.answer, checked.result());
    let unless_allowed = |gap| (!allowed.contains(&gap)).then_some(NonSuccessKind::Error);
    let verdict = answer.verdict.name();
    let status = match answer.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed => {
            let mut status = status(
                Some(NonSuccessKind::Failure),
                &answer.kind,
                answer.message.lines().next().unwrap_or_default(),
            );
            let replay =
                checked.kept.portable_replay.as_ref().map(|command| format!("replay: {command}"));
            status.set_description(text(&(checked.report() + &replay.unwrap_or_default())));
            status
        }
        Verdict::Ignored | Verdict::Known => {
            status(None, verdict, if result.is_empty() { verdict } else { &result })
        }
        Verdict::Unfinished => status(unless_allowed(Gap::Unfinished), verdict, &result),
        Verdict::Unsupported => status(unless_allowed(Gap::Unsupported), verdict, &result),
        _ => status(Some(NonSuccessKind::Error), verdict, &result),
    };
    let mut case = TestCase::new(text(&checked.test), status);
    case.set_classname(text(&checked.target)).set_time(checked.outcome.elapsed);
    match answer.verdict {
        Verdict::Passed => _ = case.set_system_out(text(&checked.result_with_remarks("\n"))),
        Verdict::Failed if !checked.outcome.output.is_empty() => {
            _ = case.set_system_out(text(&checked.outcome.output))
        }
        _ => {}
    }
    case
}

fn document<'a>(
    suites: impl IntoIterator<Item = (&'a str, Vec<TestCase>)>,
    report: &mut Report,
) -> Result<String, String> {
    for (name, cases) in suites {
        let mut suite = TestSuite::new(text(name));
        suite.set_time(cases.iter().filter_map(|case| case.time).sum()).add_test_cases(cases);
        report.add_test_suite(suite);
    }
    let xml = report.to_string().map_err(|error| format!("cannot make the JUnit file: {error}"))?;
    // The library counts skipped cases as `disabled`, which Jenkins' schema forbids. It escapes `<` and `"` in text,
    // so this matches none.
    let mend = |line: &str| match line.trim_start().starts_with("<testsuite ") {
        true => line.replace("\" disabled=\"", "\" skipped=\""),
        false => line.to_owned(),
    };
    Ok(xml.split_inclusive('\n').map(mend).collect())
}

/// A case for what is wrong with the run as a whole.
fn of_run(name: &str, kind: NonSuccessKind, message: &str) -> TestCase {
    let mut case = TestCase::new(name, status(Some(kind), name, message));
    case.set_classname(NAME);
    case
}

pub(super) fn render(conclusion: &Conclusion<'_>) -> Result<String, String> {
    let mut results = Vec::from_iter(conclusion.results);
    results.sort_by_key(|checked| &checked.test);
    let mut suites = BTreeMap::<&str, Vec<TestCase>>::new();
    for checked in results {
        suites.entry(&checked.target).or_default().push(case(checked, conclusion.allowed));
    }
    if !conclusion.regressions.is_empty() {
        suites.entry(NAME).or_default().push(of_run(
            "baseline",
            NonSuccessKind::Failure,
            &conclusion.regressions.join("; "),
        ));
    }
    if conclusion.results.len() < conclusion.expected {
        suites.entry(NAME).or_default().push(of_run(
            "run",
            NonSuccessKind::Error,
            &conclusion.counts(),
        ));
    }
    document(suites, Report::new(NAME).set_time(conclusion.elapsed))
}

pub(super) fn render_error(message: &str) -> Result<String, String> {
    document([(NAME, vec![of_run("run", NonSuccessKind::Error, message)])], &mut Report::new(NAME))
}
