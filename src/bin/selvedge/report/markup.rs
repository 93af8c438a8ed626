//! The pieces of Markdown.
//!
//! - Inert: text from the user's code never acts as Markdown or HTML.

use selvedge::protocol::text::{safe, safe_lines};

/// Writes each character that `is_plain` rejects as a numeric entity.
pub fn entities(text: &str, prefix: &str, is_plain: impl Fn(char) -> bool) -> String {
    let encode = |c: char| {
        if c.is_alphanumeric() || is_plain(c) {
            c.to_string()
        } else {
            format!("{prefix}{};", u32::from(c))
        }
    };
    safe(text).chars().map(encode).collect()
}

pub fn markdown(text: &str) -> String {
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

/// A code block whose fence is longer than any inside it.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}{language}\n{}\n{fence}\n\n", safe_lines(text.trim_end()))
}

/// The page of a run that has no results.
pub fn render_error(message: &str) -> String {
    format!("## selvedge\n\n**No result**\n\n{}", fenced("text", message))
}

/// The first row is the heading. The columns in `numeric` are aligned to the right.
pub fn table<const N: usize>(rows: &[[String; N]], numeric: &[usize]) -> String {
    let line = |row: &[String; N]| {
        format!("| {} |\n", row.each_ref().map(|cell| markdown(cell)).join(" | "))
    };
    let rule: String =
        (0..N).map(|column| if numeric.contains(&column) { "|--:" } else { "|---" }).collect();
    let mut lines = rows.iter().map(line);
    lines.next().into_iter().chain([rule + "|\n"]).chain(lines).collect()
}
