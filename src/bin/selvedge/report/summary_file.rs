//! The file that `--summary` names.
//!
//! - Current: from the start of a run it never shows an earlier run's verdict.
//! - Harmless: it is never a baseline.

use std::fs;
use std::path::{Path, PathBuf};

use super::markup::render_error;

pub struct SummaryFile<'a>(&'a Path);

impl<'a> SummaryFile<'a> {
    /// Runs a command, and leaves its error in the file, if there is one of each.
    pub fn around<T>(
        path: Option<&'a Path>,
        baseline: Option<&Path>,
        command: impl FnOnce(Option<&Self>) -> Result<T, String>,
    ) -> Result<T, String> {
        let file = path.map(|path| Self::begin(path, baseline)).transpose()?;
        let result = command(file.as_ref());
        if let (Err(message), Some(file)) = (&result, file) {
            // The first error is the one to report.
            let _ = file.write(&render_error(message));
        }
        result
    }

    fn begin(path: &'a Path, baseline: Option<&Path>) -> Result<Self, String> {
        // A device or a pipe holds nothing old, and reading it could block.
        let is_stored =
            fs::metadata(path).map_or(true, |metadata| metadata.is_file() || metadata.is_dir());
        if baseline.is_some_and(|baseline| resolved(baseline) == resolved(path))
            || (is_stored && is_baseline(path))
        {
            return Err(format!(
                "the summary would overwrite the baseline {}; give --summary a file of its own",
                path.display()
            ));
        }
        let file = Self(path);
        if is_stored {
            file.write(&render_error("the run was ended before it had a result"))?;
        }
        Ok(file)
    }

    pub fn write(&self, page: &str) -> Result<(), String> {
        fs::write(self.0, page)
            .map_err(|error| format!("cannot write the summary {}: {error}", self.0.display()))
    }
}

/// The path without links, even if the file does not exist yet.
fn resolved(path: &Path) -> PathBuf {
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
