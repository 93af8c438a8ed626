//! A whole run of the gate, with a verdict for each check.

use std::collections::BTreeMap;
use std::time::Duration;

use super::model::Model;
use crate::cargo::Scope;

/// A test target, and a test in it.
pub type TestId = (String, String);

#[derive(Default)]
pub struct Run {
    /// In order of identity.
    pub models: Vec<Model>,
    pub tests: BTreeMap<TestId, TestEnd>,
    /// The signal that ended the run early.
    pub interrupted: Option<u8>,
    pub is_virtual: bool,
    pub seconds: f64,
}

pub struct TestEnd {
    pub scope: Scope,
    pub ending: Ending,
    pub output: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Passed,
    Failed,
    Ignored,
    Died { signal: Option<i32> },
    Hung(Duration),
    Interrupted,
}

#[derive(Default)]
pub struct Judgement {
    /// Wrong whatever the baseline says.
    pub failures: Vec<String>,
    /// Wrong until it is blessed.
    pub regressions: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// The output of each test whose trouble no model's report explains.
    pub unexplained: Vec<String>,
}

impl Judgement {
    pub fn holds(&self) -> bool {
        self.failures.is_empty() && self.regressions.is_empty()
    }
}

impl Run {
    /// `name`, after as much of its target as it takes to tell which is meant.
    pub fn qualified(&self, target: &str, name: &str) -> String {
        let parts = |target: &str| {
            Some((target.split_once('/')?.0.to_owned(), target.rsplit_once('/')?.1.to_owned()))
        };
        let Some((package, short)) = parts(target) else { return name.to_owned() };
        let mut others = self.models.iter().filter(|model| model.target != target).peekable();
        let is_alone = others.peek().is_none();
        if self.is_virtual || others.any(|model| model.target.split('/').next() != Some(&package)) {
            format!("{package}/{short}: {name}")
        } else if is_alone {
            name.to_owned()
        } else {
            format!("{short}: {name}")
        }
    }

    pub fn name_of(&self, model: &Model) -> String {
        self.qualified(&model.target, &model.name())
    }
}
