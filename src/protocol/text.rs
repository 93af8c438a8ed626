//! Text for people: escaped, measured, padded and counted.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal acts on `c`, or reorders the text around it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with unsafe characters spelled out.
pub fn safe(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// [`safe`], keeping the line breaks.
pub fn safe_lines(text: &str) -> String {
    text.lines().map(safe).collect::<Vec<_>>().join("\n")
}

/// The terminal columns that `text` takes.
pub fn width(text: &str) -> usize {
    text.width()
}

/// The spaces that bring `text` to `columns`.
pub fn padding(text: &str, columns: usize) -> String {
    " ".repeat(columns.saturating_sub(width(text)))
}

/// `text`, and then spaces up to `columns`.
pub fn padded(text: &str, columns: usize) -> String {
    format!("{text}{}", padding(text, columns))
}

/// `text` within `columns`, ending in an ellipsis if it had to be cut.
pub fn clipped(text: &str, columns: usize) -> Cow<'_, str> {
    if width(text) <= columns {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(1);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect::<String>().into()
}

/// `text`, less its middle if it has more than `most` bytes.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let (end, start) =
        (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    let left_out = counted((start - end) as u64, "byte");
    format!("{} [{left_out} left out] {}", &text[..end], &text[start..]).into()
}

/// A number and its noun, such as "1,024 records".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A number with a comma between thousands.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}
