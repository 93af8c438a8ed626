//! Finding the files to read, before any is read.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::pipeline::error::{BoxError, Error};

/// The files that these paths and patterns name, each checked now.
///
/// A pattern has `*`, `?`, `[..]` or `**`, and gives its files in sorted order. As in a shell, a
/// wildcard does not match a leading dot. Nor does it match a name that is not UTF-8. A name that
/// exists is never taken as a pattern, and a file that two of them name is listed twice.
///
/// # Errors
/// [`InvalidConfig`](crate::ErrorKind::InvalidConfig), naming the path, if one is missing, is a
/// folder or cannot be opened, or if a pattern is malformed, matches no file, or reaches a folder
/// twice through a symbolic link.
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
            Some(pattern) => paths.extend(expand(pattern).map_err(|cause| {
                Error::invalid_because(format!("cannot expand {pattern:?}"), cause)
            })?),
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

fn expand(pattern: &str) -> Result<Vec<PathBuf>, BoxError> {
    // The library's own rule for leading dots panics on a name that is not UTF-8.
    let is_hidden = |name: &&OsStr| name.as_encoded_bytes().starts_with(b".");
    let dotted = Path::new(pattern).iter().filter(is_hidden);
    let dotted = dotted.map(|name| Pattern::new(&name.to_string_lossy()));
    let dotted: Vec<_> = dotted.collect::<Result<_, _>>()?;
    let is_named = |name: &OsStr| dotted.iter().any(|own| own.matches_path(name.as_ref()));

    let (mut files, mut folders) = (Vec::new(), HashMap::new());
    let last = if pattern.ends_with("**") { "/*" } else { "" };
    for path in glob::glob(&format!("{pattern}{last}"))? {
        let path = path?;
        if path.is_dir() || !path.iter().filter(is_hidden).all(is_named) {
            continue;
        }
        // A link to a folder would repeat its files, and a loop of links would never end.
        let folder = path.with_file_name(".");
        let first = folders.entry(fs::canonicalize(&folder)?).or_insert_with(|| path.clone());
        if first.parent() != path.parent() {
            let (first, second) = (first.display(), path.display());
            return Err(format!("it reaches one folder by two ways: {first} and {second}").into());
        }
        files.push(path);
    }
    files.sort();
    match (files.is_empty(), pattern.contains('[')) {
        (false, _) => Ok(files),
        (true, false) => Err("it matches no file".into()),
        (true, true) => Err("it matches no file; a literal `[` is written `[[]`".into()),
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
