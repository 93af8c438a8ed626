//! What to pass to `cargo test`: from the command line, or from the manifest.

use cargo_metadata::{Metadata, Package};

use crate::cargo::words::{split, values_of, without};
use crate::cargo::workspace;
use crate::settings::{current_package, Settings};

/// The features that turn a crate's checks on, best first.
const ENGINES: [&str; 2] = ["loom", "shuttle"];

pub struct Plan {
    pub for_cargo: Vec<String>,
    pub for_tests: Vec<String>,
    pub workspace: Metadata,
    /// There is no package at the root, so a test is not clear without its own.
    pub is_virtual: bool,
}

impl Plan {
    pub fn new(given: &[String]) -> Result<Self, String> {
        let workspace = workspace(split(given).0)?;
        let here = current_package(&workspace, split(given).0);

        let settings = Settings::read(&workspace, here, None)?;
        let configured = settings.cargo_test_args().filter(|_| given.is_empty());
        let (for_cargo, for_tests) = split(configured.unwrap_or(given));
        if for_tests.iter().any(|word| word == "--list") {
            return Err(
                "--list would run no model; `cargo test -- --list` lists the tests".to_owned()
            );
        }
        let mut for_cargo = without(for_cargo, &[], &["--message-format"]);
        let chooses = |flags: &[&str]| {
            for_cargo.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)))
        };
        let features = match here {
            _ if chooses(&["--features", "-F", "--all-features", "--no-default-features"]) => {
                Vec::new()
            }
            None => members_engines(&workspace, &for_cargo),
            Some(_) if configured.is_some() || chooses(&["-p", "--package"]) => Vec::new(),
            Some(package) => Vec::from_iter(engine(package).map(str::to_owned)),
        };
        for_cargo.extend(features.iter().map(|feature| format!("--features={feature}")));
        Ok(Self {
            for_cargo,
            for_tests: without(for_tests, &["-q", "--quiet"], &["--color", "--format"]),
            is_virtual: here.is_none(),
            workspace,
        })
    }
}

fn engine(package: &Package) -> Option<&'static str> {
    ENGINES.into_iter().find(|&engine| package.features.contains_key(engine))
}

/// The engine of each member of a virtual workspace that cargo will test.
fn members_engines(workspace: &Metadata, for_cargo: &[String]) -> Vec<String> {
    let named = [values_of("-p", for_cargo), values_of("--package", for_cargo)].concat();
    let excluded = values_of("--exclude", for_cargo);
    let is_among = |patterns: &[&str], name: &str| {
        patterns
            .iter()
            .flat_map(|pattern| glob::Pattern::new(pattern))
            .any(|pattern| pattern.matches(name))
    };
    let is_whole = for_cargo.iter().any(|word| word == "--workspace" || word == "--all");
    let is_tested = |package: &&Package| match package.name.as_str() {
        name if is_whole => !is_among(&excluded, name),
        name if !named.is_empty() => is_among(&named, name),
        _ => workspace.workspace_default_members.contains(&package.id),
    };
    let feature = |package: &Package| Some(format!("{}/{}", package.name, engine(package)?));
    workspace.packages.iter().filter(is_tested).filter_map(feature).collect()
}
