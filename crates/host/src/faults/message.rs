//! What the message of a panic says about the fault before it.

use std::io;

use selvedge_engine::exec::Mishap;

/// A message that has one of these shows an error, as that of `assert!(result.is_ok())` does.
const SIGNS_OF_ERROR: [&str; 8] =
    ["Err(", "is_ok()", "unwrap_err()", "Ok(_)", "Error", "Elapsed", "Timeout", "TimedOut"];
/// These show one even in a string that an assertion compares.
const TEXTS_OF_ERRORS: [&str; 3] = ["os error", "timed out", "deadline has elapsed"];
/// One that has one of these only passes on the panic of another thread or task.
const SIGNS_OF_RELAY: [&str; 3] = ["a scoped thread panicked", "Any { .. }", "JoinError::Panic"];
/// `ENOENT`, which is never injected. After a failed call it means that a file was lost on the way.
const SIGNS_OF_MISSING_FILE: [&str; 2] = ["Os { code: 2,", "(os error 2)"];

fn has(message: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| message.contains(sign))
}

pub(super) fn is_relay(message: &str) -> bool {
    has(message, &SIGNS_OF_RELAY)
}

/// `is_unwrap` if it is that of a method of `Result`.
pub(super) fn shows_error(message: &str, is_unwrap: bool, mishap: Mishap) -> bool {
    // The strings that an assertion compares are data.
    let unquoted = match message.split_once("\n  left: ") {
        Some((words, sides)) => {
            [words, " "].into_iter().chain(sides.split('"').step_by(2)).collect()
        }
        None => message.to_owned(),
    };
    let numbers: &[i32] = match &mishap {
        Mishap::Error(number) => std::slice::from_ref(number),
        Mishap::Reset => &[libc::ECONNRESET, libc::EPIPE],
        Mishap::Interruption => &[libc::EINTR],
        _ => &[],
    };
    let shows_own = numbers.iter().any(|&number| {
        unquoted.contains(&format!("{:?}", io::Error::from_raw_os_error(number).kind()))
    });
    let shows_some = (is_unwrap && !message.contains("on an `Ok` value"))
        || has(&unquoted, &SIGNS_OF_ERROR)
        || has(message, &TEXTS_OF_ERRORS);
    let is_missing_file =
        matches!(mishap, Mishap::Error(_)) && has(message, &SIGNS_OF_MISSING_FILE);
    shows_own || (shows_some && !is_missing_file)
}
