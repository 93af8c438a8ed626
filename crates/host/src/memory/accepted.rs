//! The functions whose accesses the user has asked not to be checked for races.
//!
//! An access belongs to the innermost function on its stack that is not of std or of the stand-ins.

use std::iter::successors;
use std::ops::Range;
use std::sync::OnceLock;

use super::regions;
use crate::process::frames;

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

/// Each function that is not std's, in order of address, and whether it is accepted. It is set only if any is.
static FUNCTIONS: OnceLock<Vec<(Range<usize>, bool)>> = OnceLock::new();

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn functions() -> Vec<(Range<usize>, String)> {
    let is_std =
        |path: &str| path.starts_with("__tsan_") || STD.iter().any(|name| is_within(path, name));
    frames::names().into_iter().filter(|(_, path)| !is_std(path)).collect()
}

/// What the `functions` have for the first of these return addresses that is in one of them.
fn innermost<T>(
    functions: &[(Range<usize>, T)],
    mut stack: impl Iterator<Item = usize>,
) -> Option<&T> {
    stack.find_map(|address| {
        let (code, value) =
            functions[..functions.partition_point(|(code, _)| code.start < address)].last()?;
        (address <= code.end).then_some(value)
    })
}

pub(super) fn prepare(paths: &[String]) {
    let is_accepted = |path: &str| paths.iter().any(|parent| is_within(path, parent));
    let functions = if paths.is_empty() { Vec::new() } else { functions() };
    let functions =
        Vec::from_iter(functions.into_iter().map(|(code, path)| (code, is_accepted(&path))));
    if functions.iter().any(|(_, is_accepted)| *is_accepted) {
        FUNCTIONS.get_or_init(|| functions);
    }
}

/// The function that an access with this stack belongs to.
pub(crate) fn accessor(stack: &[usize]) -> Option<String> {
    innermost(&functions(), stack.iter().copied()).cloned()
}

pub(super) fn has_any() -> bool {
    FUNCTIONS.get().is_some()
}

/// Whether the access that the caller is checking belongs to such a function.
#[inline(never)]
pub(super) fn is_caller() -> bool {
    let Some(functions) = FUNCTIONS.get() else { return false };
    let own: usize;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rbp", out(reg) own, options(nomem, nostack)) };
    let Some(top) = regions::top_of_stack(own) else { return false };
    // Every crate is built with frame pointers. C code may have none, and then the walk ends early.
    // SAFETY: each frame is aligned, and lies between the caller's and the top of its stack.
    let words = |frame: usize| unsafe { (frame as *const [usize; 2]).read() };
    let is_frame =
        |inner: usize, outer: usize| inner < outer && outer <= top - 16 && outer.is_multiple_of(8);
    let frames = successors(Some(own), |&frame| {
        Some(words(frame)[0]).filter(|&outer| is_frame(frame, outer))
    });
    innermost(functions, frames.map(|frame| words(frame)[1])) == Some(&true)
}
