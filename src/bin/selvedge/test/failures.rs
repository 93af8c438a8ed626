//! What a failure leaves in the target folder: its page, its token and the files that it wrote.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::selection::Built;
use crate::report::page;
use crate::results::{nearby, Checked};

/// Of a test's name, as part of a file's.
const LONGEST_NAME: usize = 50;
/// A longer token is left in a file, which the replay command names.
const LONGEST_TOKEN: usize = 100;
/// So it is for another machine too, which has to be given that file.
const LONGEST_PORTABLE_TOKEN: usize = 4_000;

/// A name for a file about a test, which differs with the `contents`. It has no extension.
pub fn file_name(test: &str, contents: &str) -> String {
    let letters = test.rsplit("::").next().unwrap_or_default().chars().take(LONGEST_NAME);
    let name = String::from_iter(
        letters.map(|letter| if letter.is_alphanumeric() { letter } else { '_' }),
    );
    format!("{name}-{:08x}", crc32c::crc32c([test, contents].concat().as_bytes()))
}

fn path(suite: &Built, test: &str, token: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(suite.failures())?;
    Ok(suite.failures().join(file_name(test, token)))
}

/// Moves a failing schedule's files to a folder that is named for that schedule.
pub fn keep_files(suite: &Built, test: &str, token: &str, files: &Path) -> io::Result<PathBuf> {
    let folder = path(suite, test, token)?;
    let _ = fs::remove_dir_all(&folder);
    match fs::rename(files, &folder) {
        // Another run may have kept the same schedule's files meanwhile.
        Err(error) if !folder.exists() => Err(error),
        _ => Ok(folder),
    }
}

/// Gives a failure that has a token its replay commands and its page. The report can do without a file that
/// cannot be written.
pub fn keep(suite: &Built, failure: &mut Checked) {
    let token = &failure.outcome.answer.token;
    let write = |extension: &str, text: &str| {
        let path = path(suite, &failure.test, token).ok()?.with_added_extension(extension);
        fs::write(&path, text).ok().map(|()| path)
    };
    let in_file = (token.len() > LONGEST_TOKEN).then(|| write("token", token)).flatten();
    let in_file = in_file.and_then(|path| {
        Some(shlex::try_quote(&format!("@{}", nearby(&path).display())).ok()?.into_owned())
    });
    let command = |token: &str| {
        format!("selvedge test --replay {token} {}", suite.arguments_for(&failure.request))
    };
    let short = command(in_file.as_ref().unwrap_or(token));
    let portable =
        if token.len() <= LONGEST_PORTABLE_TOKEN { command(token) } else { short.clone() };
    (failure.kept.replay, failure.kept.portable_replay) = (Some(short), Some(portable));
    failure.kept.page = write("html", &page::render(failure));
}
