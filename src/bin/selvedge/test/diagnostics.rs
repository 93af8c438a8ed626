//! The errors of rustc's that come from building on the stand-ins, and what to say of each.

use std::io::{self, BufRead, BufReader, Read, Write};

use cargo_metadata::diagnostic::Diagnostic;

/// rustc's codes for a constant that does not evaluate, and for a `transmute` between sizes.
const ABOUT_SIZES: [&str; 2] = ["E0080", "E0512"];
const SIZES: &str =
    "under `selvedge test`, std's locks, channels, `Once` and `Thread` are larger than \
                     the real ones, so a check of a size that includes one cannot hold";
/// What lld and GNU ld say before the symbol's name.
const DUPLICATE: [&str; 2] = ["duplicate symbol: ", "multiple definition of `"];

#[derive(Default)]
pub struct Found {
    /// A macro gives a crate this name, which rustc allows only if no `--extern` has it. Its
    /// errors were then not passed on.
    pub renamed: Option<&'static str>,
    pub notes: Vec<String>,
}

/// Copies rustc's messages to stderr, each as it comes, since cargo acts on some at once.
pub fn pass_on(messages: impl Read) -> io::Result<Found> {
    let mut found = Found::default();
    for line in BufReader::new(messages).split(b'\n') {
        let line = line?;
        if let Ok(diagnostic) = serde_json::from_slice(&line) {
            found.consider(&diagnostic);
        }
        if found.renamed.is_none() {
            io::stderr().write_all(&[&line[..], b"\n"].concat())?;
        }
    }
    found.notes.dedup();
    Ok(found)
}

impl Found {
    fn consider(&mut self, diagnostic: &Diagnostic) {
        let text = diagnostic.rendered.as_deref().unwrap_or_default();
        if diagnostic.message.contains("cannot shadow names passed with `--extern`") {
            let name =
                ["std", "core"].into_iter().find(|name| text.contains(&format!("as {name};")));
            self.renamed = self.renamed.or(name);
        }
        if diagnostic.code.as_ref().is_some_and(|code| ABOUT_SIZES.contains(&&*code.code)) {
            self.notes.push(SIZES.to_owned());
        }
        let after = DUPLICATE.iter().find_map(|words| Some(text.split_once(words)?.1));
        let symbol = after.and_then(|after| after.split(['\n', '\'']).next());
        self.notes.extend(symbol.filter(|_| text.contains("selvedge_host") || text.contains("selvedge_confinement")).map(|symbol| {
            format!("`selvedge test` cannot check a crate that defines the C function `{symbol}`, since it defines that itself")
        }));
    }
}
