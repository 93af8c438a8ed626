//! What to pass to `cargo test`: from the command line, or from the manifest.

use std::path::PathBuf;

use cargo_metadata::{Metadata, Package};
use serde::Deserialize;

use crate::cargo::words::{split, values_of, without};
use crate::cargo::workspace;

/// The features that turn a crate's checks on, best first.
const ENGINES: [&str; 2] = ["loom", "shuttle"];

pub struct Plan {
    pub for_cargo: Vec<String>,
    pub for_tests: Vec<String>,
    pub workspace: Metadata,
    /// There is no package at the root, so a test is not clear without its own.
    pub is_virtual: bool,
}

/// `[package.metadata.selvedge]`, or the same under `workspace`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
struct Settings {
    cargo_test_args: Option<Vec<String>>,
}

impl Settings {
    fn read(metadata: &serde_json::Value, table: &str, manifest: &str) -> Result<Self, String> {
        let settings = Option::deserialize(&metadata["selvedge"]).map_err(|error| {
            format!(
                "[{table}.metadata.selvedge] in {manifest}: {error}. Its one key is \
                 `cargo-test-args`, which must be a list of strings"
            )
        });
        settings.map(Option::unwrap_or_default)
    }
}

impl Plan {
    pub fn new(given: &[String]) -> Result<Self, String> {
        let manifest = values_of("--manifest-path", split(given).0).pop();
        let workspace = workspace(split(given).0)?;
        let here = current_package(&workspace, manifest);

        let configured = configured_arguments(&workspace, here)?.filter(|_| given.is_empty());
        let (for_cargo, for_tests) = split(configured.as_deref().unwrap_or(given));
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

/// The package whose manifest cargo starts from. A virtual manifest has none.
fn current_package<'a>(workspace: &'a Metadata, manifest: Option<&str>) -> Option<&'a Package> {
    let nearest = || {
        let folder = std::env::current_dir().ok()?;
        folder.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.exists())
    };
    let manifest = manifest.map(PathBuf::from).or_else(nearest)?.canonicalize().ok()?;
    let is_here = |package: &&Package| {
        package.manifest_path.canonicalize().is_ok_and(|path| path == manifest)
    };
    workspace.packages.iter().find(is_here)
}

/// Every table is read, so that a mistake in any of them is found.
fn configured_arguments(
    workspace: &Metadata,
    here: Option<&Package>,
) -> Result<Option<Vec<String>>, String> {
    let root = workspace.workspace_root.join("Cargo.toml");
    let shared = Settings::read(&workspace.workspace_metadata, "workspace", root.as_str())?;
    let is_at_root = here.is_none_or(|package| package.manifest_path == root);
    let mut arguments = shared.cargo_test_args.filter(|_| is_at_root);
    for package in &workspace.packages {
        let own = Settings::read(&package.metadata, "package", package.manifest_path.as_str())?;
        if here.is_some_and(|here| here.id == package.id) {
            arguments = own.cargo_test_args.or(arguments);
        }
    }
    Ok(arguments)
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
