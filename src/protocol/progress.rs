//! How far a search has got, in words.

use std::time::Duration;

use super::text::{counted, grouped};

const FIRST_LOG_LINE: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// The state of a search that is running.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Those run so far.
    pub schedules: u64,
    /// Of the total.
    pub estimate: Option<u64>,
}

impl Progress {
    /// Such as "4,100 of about 90,000 schedules, 2,000 a second; about 43 s to go".
    pub fn describe(self, elapsed: Duration) -> String {
        let Self { schedules, estimate } = self;
        let rate = schedules as f64 / elapsed.as_secs_f64().max(0.001);
        let pace = format!("{} a second", grouped(rounded(rate.round() as u64)));
        match estimate.filter(|&estimate| estimate > schedules && schedules > 0) {
            Some(estimate) => format!(
                "{} of {} schedules, {pace}; {} to go",
                grouped(schedules),
                about(estimate),
                about_as_long_as((estimate - schedules) as f64 / rate)
            ),
            None => format!("{}, {pace}", counted(schedules, "schedule")),
        }
    }
}

/// When a log next gets a line, if it last got one at `elapsed`. The gaps grow.
pub fn next_log_line(elapsed: Duration) -> Duration {
    (elapsed * 5).clamp(FIRST_LOG_LINE, elapsed + LONGEST_SILENCE)
}

/// An estimated count, such as "about 190,000".
pub fn about(count: u64) -> String {
    match count.checked_ilog10() {
        Some(19) => "over 10^19".to_owned(),
        Some(digits @ 12..) => format!("about 10^{digits}"),
        _ => format!("about {}", grouped(rounded(count))),
    }
}

/// To two significant digits.
fn rounded(count: u64) -> u64 {
    let unit = 10u64.pow(count.checked_ilog10().unwrap_or(0).saturating_sub(1));
    count.saturating_add(unit / 2) / unit * unit
}

fn about_as_long_as(seconds: f64) -> String {
    let units =
        [(1.0, 120.0, "s"), (60.0, 120.0, "min"), (3_600.0, 48.0, "h"), (86_400.0, 730.0, "days")];
    let unit = units.into_iter().find(|(length, most, _)| seconds / length < *most);
    unit.map_or("years".to_owned(), |(length, _, name)| {
        format!("about {} {name}", (seconds / length).ceil())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_has_a_count_a_rate_and_what_is_left() {
        let describe =
            |estimate| Progress { schedules: 4_100, estimate }.describe(Duration::from_secs(2));
        assert_eq!(
            describe(Some(90_210)),
            "4,100 of about 90,000 schedules, 2,100 a second; about 43 s to go"
        );
        assert_eq!(
            describe(Some(u64::MAX)),
            "4,100 of over 10^19 schedules, 2,100 a second; years to go"
        );
        for passed in [None, Some(4_000)] {
            assert_eq!(describe(passed), "4,100 schedules, 2,100 a second");
        }
    }

    #[test]
    fn a_log_gets_ever_fewer_lines() {
        let lines = std::iter::successors(Some(Duration::ZERO), |&last| Some(next_log_line(last)));
        assert_eq!(Vec::from_iter(lines.take(6).map(|at| at.as_secs())), [0, 3, 15, 75, 375, 675]);
    }
}
