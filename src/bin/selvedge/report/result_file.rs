//! A file that `--summary` or `--junit` names.
//!
//! - Current: from the start of a run it never shows an earlier run's verdict.
//! - Harmless: it is never a baseline, a Rust source file or a manifest.

use std::fs;
use std::path::{Path, PathBuf};

use super::{junit, markdown, markup, models_markdown, Event};

#[derive(Clone, Copy)]
pub enum Format {
    Summary,
    Junit,
}

pub struct ResultFile<'a> {
    format: Format,
    path: &'a Path,
}

impl Format {
    /// Its name in messages, and its flag.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Summary => ("summary", "--summary"),
            Self::Junit => ("JUnit file", "--junit"),
        }
    }
}

impl<'a> ResultFile<'a> {
    /// Runs a command, and leaves its error in the file, if there is one of each.
    pub fn around<T>(
        format: Format,
        path: Option<&'a Path>,
        baseline: Option<&Path>,
        command: impl FnOnce(Option<&Self>) -> Result<T, String>,
    ) -> Result<T, String> {
        let file = path.map(|path| Self::begin(format, path, baseline)).transpose()?;
        let result = command(file.as_ref());
        if let (Err(message), Some(file)) = (&result, file) {
            // The first error is the one to report.
            let _ = file.write_error(message);
        }
        result
    }

    fn begin(format: Format, path: &'a Path, baseline: Option<&Path>) -> Result<Self, String> {
        // A device or a pipe holds nothing old, and reading it could block.
        let is_stored =
            fs::metadata(path).map_or(true, |metadata| metadata.is_file() || metadata.is_dir());
        let is_baseline = baseline.is_some_and(|baseline| resolved(baseline) == resolved(path))
            || (is_stored && is_baseline(path));
        let is_source = path.is_file()
            && resolved(path).extension().is_some_and(|own| own == "rs" || own == "toml");
        if is_baseline || is_source {
            let (name, flag) = format.words();
            return Err(format!(
                "the {name} would overwrite the {} {}; give {flag} a file of its own",
                if is_baseline { "baseline" } else { "source file" },
                path.display()
            ));
        }
        let file = Self { format, path };
        if let (Format::Junit, Some(folder)) = (format, path.parent()) {
            // If this fails, so does the writing, which says why.
            let _ = fs::create_dir_all(folder);
        }
        if is_stored {
            file.write_error("the run was ended before it had a result")?;
        }
        Ok(file)
    }

    pub(super) fn report(&self, event: &Event<'_>) -> Result<(), String> {
        self.write(&match (self.format, event) {
            (Format::Summary, Event::Concluded(conclusion)) => markdown::page(conclusion),
            (Format::Summary, Event::Judged(run, judgement)) => {
                models_markdown::render(run, judgement)
            }
            (Format::Junit, Event::Concluded(conclusion)) => junit::render(conclusion)?,
            _ => return Ok(()),
        })
    }

    fn write_error(&self, message: &str) -> Result<(), String> {
        self.write(&match self.format {
            Format::Summary => markup::render_error(message),
            Format::Junit => junit::render_error(message)?,
        })
    }

    fn write(&self, text: &str) -> Result<(), String> {
        fs::write(self.path, text).map_err(|error| {
            format!("cannot write the {} {}: {error}", self.format.words().0, self.path.display())
        })
    }
}

/// The path without links, even if the file does not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let through_folder = || {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(through_folder).unwrap_or_else(|| path.to_owned())
}

/// Whether the file holds a baseline of any version, even a damaged one.
fn is_baseline(path: &Path) -> bool {
    let is_marked = |bytes: Vec<u8>| {
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        text.trim_start().starts_with('{') && text.contains("\"selvedge_baseline\"")
    };
    fs::read(path).is_ok_and(is_marked)
}
