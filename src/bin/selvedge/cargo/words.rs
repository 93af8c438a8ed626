//! Picking apart the words that are passed on to cargo, and reading times.

use std::time::Duration;

/// The words for cargo, and those after `--`, for the tests.
pub fn split(words: &[String]) -> (&[String], &[String]) {
    match words.iter().position(|word| word == "--") {
        Some(place) => (&words[..place], &words[place + 1..]),
        None => (words, &[]),
    }
}

/// Each value of an option, whether it follows a space or an `=`.
pub fn values_of<'a>(option: &str, words: &'a [String]) -> Vec<&'a str> {
    let value = |(place, word): (usize, &'a String)| match word.strip_prefix(option)? {
        "" => words.get(place + 1).map(String::as_str),
        rest if option.starts_with("--") => rest.strip_prefix('='),
        rest => Some(rest.trim_start_matches('=')),
    };
    words.iter().enumerate().filter_map(value).collect()
}

/// `words`, less the `flags`, and less the `options` and their values.
pub fn without(words: &[String], flags: &[&str], options: &[&str]) -> Vec<String> {
    let (mut words, mut kept) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        if options.contains(&word.as_str()) {
            words.next();
        } else if !flags.contains(&word.as_str())
            && !word.split_once('=').is_some_and(|(name, _)| options.contains(&name))
        {
            kept.push(word.clone());
        }
    }
    kept
}

pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a time above zero, such as 90, 90s or 5m")
}

/// Tests that must not run side by side under cargo must not here.
pub fn test_threads(for_tests: &[String]) -> Option<usize> {
    let given = values_of("--test-threads", for_tests).pop().map(str::to_owned);
    let count =
        given.or(std::env::var("RUST_TEST_THREADS").ok()).and_then(|count| count.parse().ok());
    count.map(|count: usize| count.max(1))
}
