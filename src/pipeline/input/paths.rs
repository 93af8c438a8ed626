//! Finding the files to read, before any is read.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::pipeline::error::Error;

/// The files that these paths and patterns name, each checked now.
///
/// A pattern has `*`, `?`, `[..]` or `**`, and gives its files in sorted order. As in a shell, a
/// wildcard does not match a leading dot. A name that exists is never taken as a pattern.
///
/// # Errors
/// [`InvalidConfig`](crate::ErrorKind::InvalidConfig), naming the path, if one is missing, is a
/// folder or cannot be opened, or if a pattern is malformed or matches no file.
///
/// ```
/// use selvedge::input::paths;
///
/// assert_eq!(paths(["tests/data/records/ids-*-of-00003.tfrecord"])?.len(), 3);
/// assert!(paths(["tests/data/records/ids-*-of-00004.tfrecord"]).is_err());
/// # Ok::<(), selvedge::Error>(())
/// ```
#[doc(alias = "list_files", alias = "match_filenames_once", alias = "glob")]
pub fn paths(patterns: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for pattern in patterns {
        let path = pattern.as_ref();
        let is_pattern = |text: &&str| text.contains(['*', '?', '[']) && !path.exists();
        match path.to_str().filter(is_pattern) {
            Some(pattern) => paths.extend(expand(pattern)?),
            None => paths.push(path.to_owned()),
        }
    }
    for path in &paths {
        check(path).map_err(|error| unreadable(path, error))?;
    }
    Ok(paths)
}

pub(super) fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::invalid_because(format!("cannot read {}", path.display()), error.into())
}

fn expand(pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let refuse = |cause| Error::invalid_because(format!("cannot expand {pattern:?}"), cause);
    let matches = glob::glob_with(pattern, options).map_err(|error| refuse(error.into()))?;
    let mut files: Vec<_> =
        matches.collect::<Result<_, _>>().map_err(|error| refuse(error.into()))?;
    files.retain(|path| !path.is_dir());
    files.sort();
    match files.is_empty() {
        true => Err(Error::invalid(format!("the pattern {pattern:?} matches no file"))),
        false => Ok(files),
    }
}

fn check(path: &Path) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        let advice = format!("it is a folder; {:?} names the files in it", path.join("*"));
        return Err(io::Error::new(io::ErrorKind::IsADirectory, advice));
    }
    // Opening a pipe would wait for its writer, and closing it would end that.
    if metadata.is_file() {
        File::open(path)?;
    }
    Ok(())
}
