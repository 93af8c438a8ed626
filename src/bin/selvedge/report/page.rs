//! A failure as one HTML page: a lane for each thread or task, and the source beside it.
//!
//! - Inert: all that comes from the user's code is escaped, and the page has no script and loads nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use selvedge::protocol::test_run::Step;

use super::markup::entities;
use crate::results::Checked;

/// The lines of source that are shown on either side of one that is used.
const CONTEXT: usize = 8;
/// With more lanes than this, the blank cells before a step are joined.
const MOST_RULED_LANES: usize = 12;

/// By file, the lines that are used.
type Lines<'a> = BTreeMap<&'a str, BTreeSet<usize>>;

fn escaped(text: &str) -> String {
    let line = |line: &str| {
        entities(&line.replace('\t', "    "), "&#", |letter| !"<>&\"'".contains(letter))
    };
    Vec::from_iter(text.lines().map(line)).join("\n")
}

/// The user's own files are relative to the workspace.
fn users_line(site: &str) -> Option<(&str, usize)> {
    let (file, line) = site.rsplit_once(':')?;
    Some((file, line.parse().ok()?)).filter(|_| Path::new(file).is_relative())
}

fn anchor(lines: &Lines<'_>, file: &str, line: usize) -> String {
    format!("f{}-{line}", lines.range(..file).count())
}

fn link(site: &str, lines: &Lines<'_>) -> String {
    match users_line(site) {
        Some((file, line)) => {
            format!("<a href=\"#{}\">{}</a>", anchor(lines, file, line), escaped(site))
        }
        None => escaped(site.rsplit('/').next().unwrap_or_default()),
    }
}

fn section(title: &str, text: &str) -> String {
    match text.trim().is_empty() {
        true => String::new(),
        false => format!("<h2>{title}</h2>\n<pre>{}</pre>\n", escaped(text)),
    }
}

fn table(steps: &[Step], names: &[String], lines: &Lines<'_>) -> String {
    let mut lanes = Vec::from_iter(BTreeSet::from_iter(steps.iter().filter_map(|step| step.lane)));
    // A runtime's own threads come last.
    let is_users = |step: &&Step| step.is_key || users_line(&step.site).is_some();
    lanes.sort_by_cached_key(|&lane| {
        steps.iter().filter(is_users).filter(|step| step.lane == Some(lane)).count() < 2
    });
    let blanks = |count: usize| match count {
        1.. if lanes.len() > MOST_RULED_LANES => format!("<td colspan={count}>"),
        _ => "<td>".repeat(count),
    };
    let row = |Step { lane, what, site, is_key }: &Step| {
        let Some(place) = lanes.iter().position(|own| Some(*own) == *lane) else {
            return format!("<tr class=gap><td colspan={}>{}\n", lanes.len() + 2, escaped(what));
        };
        let class = [
            if *is_key { "key" } else { "" },
            if users_line(site).is_some() { "" } else { "foreign" },
        ]
        .join(" ");
        // The text begins in its lane, and runs on over those to its right.
        let (before, rest) = (blanks(place), lanes.len() - place + 1);
        format!(
            "<tr class=\"{class}\"><td class=site>{}{before}<td class=step colspan={rest}>{}\n",
            link(site, lines),
            escaped(what)
        )
    };
    let head =
        String::from_iter(lanes.iter().map(|&lane| format!("<th>{}", escaped(&names[lane]))));
    let views = [
        ("all", "All steps", " checked"),
        ("own", "Only those in your code", ""),
        ("key", "Only the highlighted ones", ""),
    ];
    let views = views.map(|(id, label, state)| {
        format!("<input type=radio name=view id={id}{state}><label for={id}>{label}</label>\n")
    });
    format!(
        "<h2>Timeline</h2>\n{}<table>\n<thead><tr><th>source{head}<th>\n<tbody>\n{}</table>\n",
        views.concat(),
        String::from_iter(steps.iter().map(row))
    )
}

fn source(root: &Path, file: &str, lines: &Lines<'_>) -> Option<String> {
    let (bytes, used) = (fs::read(root.join(file)).ok()?, &lines[file]);
    let is_shown = |number: usize| {
        used.range(number.saturating_sub(CONTEXT)..=number + CONTEXT).next().is_some()
    };
    let mut page = format!("<h2>{}</h2>\n<pre>", escaped(file));
    for (number, text) in (1..).zip(String::from_utf8_lossy(&bytes).lines()) {
        if is_shown(number) {
            let class = if used.contains(&number) { " class=used" } else { "" };
            page += &format!(
                "<span id={}{class}><b>{number:>4}</b>  {}</span>",
                anchor(lines, file, number),
                escaped(text)
            );
        } else if number > 1 && is_shown(number - 1) {
            page += "<span><b>   ⋮</b></span>";
        }
    }
    Some(page + "</pre>\n")
}

pub fn render(failure: &Checked) -> String {
    let (answer, root) = (&failure.outcome.answer, Path::new(&failure.request.root));
    let mut lines = Lines::new();
    for (file, line) in answer
        .steps
        .iter()
        .map(|step| &step.site)
        .chain([&answer.site])
        .filter_map(|site| users_line(site))
    {
        lines.entry(file).or_default().insert(line);
    }
    let title = escaped(&format!("{} in {}", answer.kind, failure.name));
    let place = users_line(&answer.site)
        .map(|_| format!("<p>Look first at {}.</p>\n", link(&answer.site, &lines)));
    let main = [
        format!("<h1>{title}</h1>\n<pre>{}</pre>\n", escaped(&answer.opening)),
        place.unwrap_or_default(),
        section("Replay", failure.kept.replay.as_deref().unwrap_or_default()),
        table(&answer.steps, &answer.lanes, &lines),
        section("Names", &answer.legend),
        section("Output", &failure.outcome.output),
    ];
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=viewport content=\"width=device-width\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n<main>\n{}</main>\n<aside>\n{}</aside>\n</html>\n",
        include_str!("page.css"),
        main.concat(),
        String::from_iter(lines.keys().filter_map(|file| source(root, file, &lines)))
    )
}
