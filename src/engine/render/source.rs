//! The text of a line of the user's code.

use std::path::PathBuf;
use std::{env, fs};

use crate::site::Site;

/// A path from rustc is relative to the workspace's root, which is at or above
/// the folder in which cargo runs a test.
pub(super) fn text_of(site: Site) -> Option<String> {
    let starts = [env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from), env::current_dir().ok()];
    let mut folders = starts.iter().flatten().flat_map(|start| start.ancestors());
    let source = folders.find_map(|folder| fs::read_to_string(folder.join(site.file())).ok())?;
    Some(source.lines().nth((site.line() as usize).checked_sub(1)?)?.trim().to_owned())
}
