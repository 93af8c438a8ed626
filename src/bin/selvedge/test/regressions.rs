//! Regression files: a stored format.
//!
//! Each failure has a TOML file of its own, in a folder beside its package's manifest. The file is named for its
//! contents, and selvedge never changes it. So two branches cannot conflict over one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use cargo_metadata::Metadata;
use selvedge::protocol::split_token;
use selvedge::protocol::test_run::Recorded;
use serde::{Deserialize, Serialize};

use super::failures::file_name;
use super::selection::Built;
use crate::baseline::replace;
use crate::cargo::Test;
use crate::results::{nearby, Checked};

const FOLDER: &str = "selvedge-regressions";
const VERSION: i64 = 1;
const HEADING: &str = "# `selvedge test` tries this failure's schedule first. Commit the file, or delete it to forget the failure.\n";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Contents {
    version: i64,
    /// `KIND/NAME`, within the package.
    target: String,
    test: String,
    /// For people.
    #[serde(default)]
    failure: String,
    multi_thread: bool,
    token: String,
    landmarks: String,
}

pub struct Regression {
    path: PathBuf,
    package: String,
    contents: Contents,
}

pub struct Regressions(Vec<Regression>);

fn parse(bytes: &[u8]) -> Result<Contents, String> {
    let damaged = |why: &str| format!("is damaged: {}. Restore it, or delete it", why.trim_end());
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let table: toml::Table = toml::from_str(&text).map_err(|error| damaged(&error.to_string()))?;
    match table.get("version").and_then(toml::Value::as_integer) {
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => {
            return Err(format!("has format version {newer}, which is newer than this selvedge reads ({VERSION}); upgrade selvedge"))
        }
        _ => return Err(damaged("it has no valid `version`")),
    }
    let mut contents: Contents =
        table.try_into().map_err(|error: toml::de::Error| damaged(error.message()))?;
    for text in
        [&mut contents.target, &mut contents.test, &mut contents.token, &mut contents.landmarks]
    {
        *text = text.trim().to_owned();
    }
    split_token(&contents.token).ok_or_else(|| damaged("its `token` is not one"))?;
    Ok(contents)
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    // Editors and file managers leave hidden files.
    let is_hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !is_hidden(path)
    });
    paths.sort();
    Ok(paths)
}

fn within_package(target: &str) -> &str {
    target.split_once('/').map_or(target, |(_, rest)| rest)
}

/// Writes a failure to the folder of its `package`.
pub fn record(failure: &Checked, package: &Path) -> Result<PathBuf, String> {
    let answer = &failure.outcome.answer;
    let place = if answer.site.is_empty() { String::new() } else { format!(" at {}", answer.site) };
    let contents = Contents {
        version: VERSION,
        target: within_package(&failure.target).to_owned(),
        test: failure.test.clone(),
        failure: format!("{}{place}", answer.kind),
        multi_thread: answer.is_on_workers,
        token: answer.token.clone(),
        landmarks: answer.landmarks.clone(),
    };
    let text =
        HEADING.to_owned() + &toml::to_string(&contents).map_err(|error| error.to_string())?;
    let path = package.join(FOLDER).join(file_name(&failure.test, &text) + ".toml");
    replace(&path, &text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(path)
}

impl Regressions {
    pub fn read(workspace: &Metadata) -> Result<Self, String> {
        let mut all = Vec::new();
        for package in &workspace.packages {
            let folder = package.manifest_path.with_file_name(FOLDER).into_std_path_buf();
            for path in files_in(&folder)
                .map_err(|error| format!("cannot read {}: {error}", folder.display()))?
            {
                let name = nearby(&path).display();
                let bytes =
                    fs::read(&path).map_err(|error| format!("cannot read {name}: {error}"))?;
                let contents = parse(&bytes)
                    .map_err(|problem| format!("the regression file {name} {problem}"))?;
                all.push(Regression { path, package: package.name.to_string(), contents });
            }
        }
        Ok(Self(all))
    }

    pub fn of<'a>(&'a self, test: &'a Test) -> impl Iterator<Item = &'a Regression> {
        self.0.iter().filter(|own| own.is_of(test))
    }

    /// A line for each whose target has been listed whole, and has no such test.
    pub fn unused(&self, suite: &Built) -> Vec<String> {
        let is_unused = |own: &&Regression| {
            suite.would_have(&format!("{}/{}", own.package, own.contents.target))
                && !suite.tests().iter().any(|test| own.is_of(test))
        };
        let line =
            |Regression { path, contents: Contents { test, target, .. }, .. }: &Regression| {
                format!("warning: {} is for {test} in {target}, and there is no such test; if it was renamed, edit the file", nearby(path).display())
            };
        self.0.iter().filter(is_unused).map(line).collect()
    }
}

impl Regression {
    fn is_of(&self, test: &Test) -> bool {
        self.package == test.package()
            && self.contents.target == within_package(test.target())
            && self.contents.test == test.name
    }

    pub fn is_multi_thread(&self) -> bool {
        self.contents.multi_thread
    }

    pub fn schedule(&self) -> Recorded {
        let Contents { token, landmarks, .. } = &self.contents;
        Recorded {
            file: nearby(&self.path).display().to_string(),
            token: token.clone(),
            landmarks: landmarks.clone(),
        }
    }
}
