//! A page for a CI job.

use selvedge::protocol::text::shortened;

use super::markup::{fenced, markdown, table};
use crate::results::{Checked, Conclusion};

const LONGEST_RESULT: usize = 1_000;
/// GitHub refuses a job page of over 1 MiB. In bytes, the parts of ours come to 2.75 times this.
const PAGE_PART: usize = 350 << 10;
const SHORTEST_REPORT: usize = 4 << 10;

pub(super) fn page(conclusion: &Conclusion<'_>) -> String {
    let mut page = format!("## selvedge\n\n**{}**\n\n", markdown(&conclusion.counts()));
    let remarks = conclusion.remarks().join("\n");
    page.extend((!remarks.is_empty()).then(|| fenced("text", &shortened(&remarks, PAGE_PART / 4))));
    let share = (PAGE_PART / conclusion.failures().count().max(1)).max(SHORTEST_REPORT);
    let sections = conclusion.failures().map(|failure| {
        let (name, report) = (markdown(&failure.name), failure.report());
        let replay = failure.kept.portable_replay.as_ref().map(|command| fenced("sh", command));
        format!(
            "### {name}\n\n{}{}",
            fenced("text", &shortened(&report, share)),
            replay.unwrap_or_default()
        )
    });
    page += &within(sections.collect(), PAGE_PART * 3 / 2, "failures");

    let row = |checked: &Checked| {
        let answer = &checked.outcome.answer;
        let remarks = shortened(&checked.result_with_remarks("; "), LONGEST_RESULT).into_owned();
        [checked.name.clone(), answer.verdict.name().to_owned(), remarks]
    };
    let mut rows: Vec<_> = conclusion.results.iter().map(row).collect();
    rows.sort_unstable();
    rows.insert(0, ["test", "verdict", "result"].map(str::to_owned));
    let lines = table(&rows, &[]).split_inclusive('\n').map(str::to_owned).collect();
    page + &within(lines, PAGE_PART, "rows")
}

/// As many of the `parts` as fit in so many bytes, and a line for the rest.
fn within(parts: Vec<String>, bytes: usize, noun: &str) -> String {
    let mut used = 0;
    let fitting = parts.iter().take_while(|part| {
        used += part.len();
        used <= bytes
    });
    let (kept, rest) = parts.split_at(fitting.count());
    let note = (!rest.is_empty())
        .then(|| format!("\n{} more {noun} are in the job's log.\n\n", rest.len()));
    kept.concat() + &note.unwrap_or_default()
}
