//! The functions whose accesses the user has asked not to be checked for races.
//!
//! An access belongs to the innermost function on its stack that is not of std or of the stand-ins, whether
//! or not that was inlined.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use selvedge_symbols::Executable;

use super::regions;
use crate::process::frames;
use crate::process::lookups::{functions_at, is_within, Function, Lookups};

/// `hashbrown` is std's `HashMap`, and the last is the compiler's own.
const STD: [&str; 9] = [
    "core",
    "alloc",
    "std",
    "hashbrown",
    "selvedge_core",
    "selvedge_exec",
    "selvedge_host",
    "selvedge_std",
    "__rustc",
];

/// What a return address is in, unless that is std.
const ACCEPTED: u8 = 1;
const CHECKED: u8 = 2;

/// It is set only if some path is accepted.
static OWNERS: OnceLock<Lookups> = OnceLock::new();

/// The innermost of the `functions` at a return address that is not std's. The executable's `symbols` name the code
/// that has no debug information, such as C's.
fn owner(
    functions: &[Function],
    address: usize,
    symbols: &[(Range<usize>, String)],
) -> Option<String> {
    if !functions.is_empty() {
        return functions
            .iter()
            .find(|function| !function.is_of_std)
            .map(|function| function.path.clone());
    }
    let (code, path) =
        symbols[..symbols.partition_point(|(code, _)| code.start < address)].last()?;
    let is_std = path.starts_with("__tsan_") || STD.iter().any(|name| is_within(path, name));
    (address <= code.end && !is_std).then(|| path.clone())
}

pub(super) fn prepare(paths: &[String]) -> io::Result<()> {
    if !paths.is_empty() {
        let (paths, symbols) = (paths.to_vec(), frames::names());
        let owners = Lookups::new(Box::new(move |functions, address| {
            match owner(functions, address, &symbols) {
                Some(path) if paths.iter().any(|parent| is_within(&path, parent)) => ACCEPTED,
                Some(_) => CHECKED,
                None => 0,
            }
        }))?;
        OWNERS.get_or_init(|| owners);
    }
    Ok(())
}

/// The function that an access with this stack belongs to.
pub(crate) fn accessor(stack: &[usize]) -> Option<String> {
    let (executable, symbols) =
        (Executable::parse(frames::mapped_executable().ok()?)?, frames::names());
    stack.iter().find_map(|&address| owner(&functions_at(&executable, address), address, &symbols))
}

pub(super) fn has_any() -> bool {
    OWNERS.get().is_some()
}

/// Whether the access that the caller is checking belongs to such a function.
#[inline(never)]
pub(super) fn is_caller() -> bool {
    let Some(owners) = OWNERS.get() else { return false };
    regions::callers().map(|address| owners.get(address)).find(|&owner| owner != 0)
        == Some(ACCEPTED)
}
