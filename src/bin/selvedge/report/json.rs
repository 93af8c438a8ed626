//! One JSON object on stdout for each test, or for each of the gate's models.

use std::io::{self, Write};
use std::path::PathBuf;

use selvedge::protocol::test_run::Verdict;
use serde_json::{json, Value};

use super::{Event, Reporter};
use crate::results::model::{self, Model};
use crate::results::{Checked, Outcome};

pub(super) struct Json;

impl Reporter for Json {
    fn report(&mut self, event: &Event<'_>) {
        let objects = match event {
            Event::Listed(test, _) => {
                vec![
                    json!({ "test": test.name, "target": test.target(), "ignored": test.is_ignored }),
                ]
            }
            Event::Checked(checked) => vec![of_test(checked)],
            Event::Judged(run, _) => run.models.iter().map(of_model).collect(),
            Event::Began(_) | Event::Running(_) | Event::Ran | Event::Concluded(_) => Vec::new(),
        };
        // The exit code must tell the truth even if nobody is reading.
        objects.iter().for_each(|object| _ = writeln!(io::stdout(), "{object}"));
    }
}

fn of_model(Model { target, report, verdict, .. }: &Model) -> Value {
    json!({ "target": target, "holds": *verdict == model::Verdict::Holds, "report": report })
}

fn of_test(checked: &Checked) -> Value {
    let Outcome { answer, output, files, elapsed } = &checked.outcome;
    let some = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let accepted_races = checked.accepted_races();
    let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let mut object = json!({
        "test": checked.test,
        "target": checked.target,
        "verdict": answer.verdict.name(),
        "coverage": some(&answer.coverage),
        "schedules": answer.schedules,
        "scouted": answer.scouted,
        "preemption_bound": answer.preemption_bound,
        "estimate": answer.estimate,
        "ended_early": answer.samples_without_news.is_some(),
        "threads": answer.threads,
        "seconds": elapsed.as_secs_f64(),
        "warnings": answer.warnings,
        "notes": ([&answer.notes[..], &answer.limits].concat()),
        "reached": answer.reached,
        "races_checked": accepted_races.is_some(),
        "accepted_races": accepted_races.unwrap_or(&[]),
        "fault_places": answer.places,
        "fault_places_tried": answer.places_tried,
        "fault_schedules": answer.fault_schedules,
        "long_timeouts": answer.long_timeouts,
        "unchecked_memory": answer.has_unchecked_memory,
        "multi_thread": answer.is_on_workers,
        "tasks_on_one_thread": answer.has_one_order_of_tasks,
    });
    let if_failed = |text: &str| {
        some(text).filter(|_| matches!(answer.verdict, Verdict::Failed | Verdict::Known))
    };
    let rest = [
        ("message", some(&answer.message)),
        ("token", some(&answer.token)),
        ("replay", checked.kept.replay.clone()),
        ("kind", if_failed(&answer.kind)),
        ("report", if_failed(&checked.explanation())),
        ("output", if_failed(output)),
        ("files", path(files)),
        ("line", if_failed(&answer.site)),
        ("page", path(&checked.kept.page)),
        ("recorded", path(&checked.kept.record)),
        ("regression", some(&answer.regression)),
        ("known_failure", checked.known_failure.clone()),
    ];
    for (key, text) in rest.into_iter().filter_map(|(key, text)| Some((key, text?))) {
        object[key] = text.into();
    }
    object
}
