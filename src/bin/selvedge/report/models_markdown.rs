//! The gate's results as Markdown, for a CI job page.
//!
//! - Inert: text from the user's code never acts as Markdown, HTML or Mermaid.

use selvedge::protocol::text::clipped;
use selvedge::report_format::{Event, Failure};

use super::markup::{entities, fenced, markdown, table};
use super::models_text::{conclusion, remarks, rows, NUMERIC};
use crate::results::run::{Judgement, Run};

/// GitHub refuses to draw much longer diagrams.
const LONGEST_NOTE: usize = 100;

fn mermaid(text: &str) -> String {
    let text = entities(clipped(text, LONGEST_NOTE).trim(), "#", |c| " ,._-".contains(c));
    // Mermaid's own entity for a space, since it needs some text.
    Some(text).filter(|text| !text.is_empty()).unwrap_or("#32;".to_owned())
}

fn diagram(failure: &Failure) -> Option<String> {
    let mut threads: Vec<_> =
        failure.timeline.iter().chain(&failure.waiting).filter_map(|event| event.thread).collect();
    threads.sort_unstable();
    threads.dedup();
    let everyone = format!("t{},t{}", threads.first()?, threads.last()?);
    let name = |thread: usize| mermaid(failure.threads.get(thread).map_or("", String::as_str));
    let mut lines = vec!["sequenceDiagram".to_owned()];
    lines.extend(
        threads.iter().map(|&thread| format!("    participant t{thread} as {}", name(thread))),
    );
    let note = |event: &Event| {
        let place = event.thread.map_or(everyone.clone(), |thread| format!("t{thread}"));
        let site =
            event.site.as_deref().map(|site| format!("<br/>{}", mermaid(site))).unwrap_or_default();
        format!("    Note over {place}: {}{site}", mermaid(&event.what))
    };
    lines.extend(failure.timeline.iter().map(note));
    if !failure.waiting.is_empty() {
        lines.push(format!("    critical {}, still waiting", mermaid(&failure.kind)));
        lines.extend(failure.waiting.iter().map(note));
        lines.push("    end".to_owned());
    }
    Some(fenced("mermaid", &lines.join("\n")))
}

pub fn render(run: &Run, judgement: &Judgement) -> String {
    let mut page = format!("## selvedge\n\n**{}**\n\n", markdown(&conclusion(run, judgement)));
    let remarks = remarks(judgement);
    page.extend(
        remarks
            .iter()
            .rev()
            .map(|(severity, remark)| format!("- **{severity}:** {}\n", markdown(remark))),
    );
    page += if remarks.is_empty() { "" } else { "\n" };
    for (model, failure) in
        run.models.iter().filter_map(|model| Some((model, model.unexpected_failure()?)))
    {
        page +=
            &format!("### {} in {}\n\n", markdown(&failure.kind), markdown(&run.name_of(model)));
        page += &fenced("text", &failure.message);
        page.extend(diagram(failure));
        page.extend(failure.replay.iter().map(|command| fenced("sh", command)));
    }
    if !run.models.is_empty() {
        page += &table(&rows(run), &NUMERIC);
    }
    page
}
