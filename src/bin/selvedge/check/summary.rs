//! The results as Markdown, for a CI job page.
//!
//! - Inert: text from the user's code never acts as Markdown, HTML or Mermaid.

use selvedge::format::report::{Event, Failure};
use selvedge::format::text::{clipped, safe, safe_lines};

use super::gate::Judgement;
use super::run::Run;
use super::table::{conclusion, remarks, rows, NUMERIC};

/// GitHub refuses to draw much longer diagrams.
const LONGEST_NOTE: usize = 100;

/// Writes each character that `is_plain` rejects as a numeric entity.
fn entities(text: &str, prefix: &str, is_plain: impl Fn(char) -> bool) -> String {
    let encode = |c: char| {
        if c.is_alphanumeric() || is_plain(c) {
            c.to_string()
        } else {
            format!("{prefix}{};", u32::from(c))
        }
    };
    safe(text).chars().map(encode).collect()
}

fn markdown(text: &str) -> String {
    // Between letters, an underscore is only an underscore.
    let is_inner = |(index, _): (usize, &str)| {
        text[..index].ends_with(char::is_alphanumeric)
            && text[index + 1..].starts_with(char::is_alphanumeric)
    };
    let keeps_underscores = text.match_indices('_').all(is_inner);
    let is_link = text.contains("://") || text.contains("www.");
    entities(text, "&#", |c| {
        " ,-".contains(c) || (c == '_' && keeps_underscores) || (".:".contains(c) && !is_link)
    })
}

fn mermaid(text: &str) -> String {
    let text = entities(clipped(text, LONGEST_NOTE).trim(), "#", |c| " ,._-".contains(c));
    // Mermaid's own entity for a space, since it needs some text.
    Some(text).filter(|text| !text.is_empty()).unwrap_or("#32;".to_owned())
}

/// A code block whose fence is longer than any inside it.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}{language}\n{}\n{fence}\n\n", safe_lines(text.trim_end()))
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

/// The page of a run that has no results.
pub fn render_error(message: &str) -> String {
    format!("## selvedge\n\n**No result**\n\n{}", fenced("text", message))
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
    for (index, row) in rows(run).iter().enumerate().filter(|_| !run.models.is_empty()) {
        page += &format!("| {} |\n", row.each_ref().map(|cell| markdown(cell)).join(" | "));
        if index == 0 {
            page.extend((0..row.len()).map(|column| {
                if NUMERIC.contains(&column) {
                    "|--:"
                } else {
                    "|---"
                }
            }));
            page += "|\n";
        }
    }
    page
}
