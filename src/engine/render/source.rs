//! The text of a line of the user's code.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::site::Site;

/// A path from rustc is relative to the workspace's root, which is at or above
/// the folder in which cargo runs a test.
pub(super) fn text_of(site: Site) -> Option<String> {
    let starts = [env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from), env::current_dir().ok()];
    let mut folders = starts.iter().flatten().flat_map(|start| start.ancestors());
    folders.find_map(|folder| text_in(folder, &super::source_line(site)))
}

/// The `line` is as `FILE:LINE`, and its file may be relative to the `folder`.
pub(super) fn text_in(folder: &Path, line: &str) -> Option<String> {
    let (file, number) = line.rsplit_once(':')?;
    let source = fs::read_to_string(folder.join(file)).ok()?;
    Some(source.lines().nth(number.parse::<usize>().ok()?.checked_sub(1)?)?.trim().to_owned())
}
