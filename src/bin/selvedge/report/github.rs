//! Workflow commands, by which GitHub shows each failure at its line.
//!
//! - Inert: commands are off while the tests' own text is printed, since that could look like one.

use std::env;
use std::path::{Path, PathBuf};

use selvedge::protocol::text::{safe, safe_lines, shortened};

use super::Event;
use crate::results::Checked;

/// GitHub cuts a longer one.
const LONGEST_MESSAGE: usize = 4_000;

pub(super) struct Annotations {
    /// The cargo workspace's root, from the repository's.
    root: PathBuf,
    /// It turns commands on again, so no test may know it.
    password: String,
}

fn message(text: &str) -> String {
    safe_lines(&shortened(text, LONGEST_MESSAGE)).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    message(&safe(text)).replace(':', "%3A").replace(',', "%2C")
}

impl Annotations {
    pub fn if_on_github(root: &Path) -> Option<Self> {
        env::var("GITHUB_ACTIONS").ok().filter(|value| value == "true")?;
        let repository = env::var_os("GITHUB_WORKSPACE")
            .and_then(|folder| Path::new(&folder).canonicalize().ok());
        let root =
            root.canonicalize().ok().zip(repository).and_then(|(root, repository)| {
                Some(root.strip_prefix(repository).ok()?.to_owned())
            });
        Some(Self {
            root: root.unwrap_or_default(),
            password: format!("{:032x}", fastrand::u128(..)),
        })
    }

    pub fn commands(&self, event: &Event<'_>) -> Option<String> {
        match event {
            Event::Began(_) => Some(format!("::stop-commands::{}\n", self.password)),
            Event::Concluded(conclusion) => {
                let failures = conclusion.failures().map(|failure| self.annotation(failure));
                let regressions = conclusion
                    .regressions
                    .iter()
                    .map(|words| format!("::error title=baseline::{}\n", message(words)));
                Some(
                    [format!("::{}::\n", self.password)]
                        .into_iter()
                        .chain(failures)
                        .chain(regressions)
                        .collect(),
                )
            }
            _ => None,
        }
    }

    fn annotation(&self, failure: &Checked) -> String {
        let answer = &failure.outcome.answer;
        let place = answer.site.rsplit_once(':').map(|(file, line)| {
            format!(
                "file={},line={},",
                property(&self.root.join(file).to_string_lossy()),
                property(line)
            )
        });
        let title = property(&format!(
            "{} in {}",
            if answer.kind.is_empty() { "failure" } else { &answer.kind },
            failure.name
        ));
        format!(
            "::error {}title={title}::{}\n",
            place.unwrap_or_default(),
            message(&failure.explanation())
        )
    }
}
