//! The project's settings, in the `metadata.selvedge` tables of its manifests.
//!
//! Every table is read, so that a mistake in any of them is found.

mod table;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cargo_metadata::{Metadata, Package};

use crate::cargo::words::values_of;
use table::{suggestion, Profile, Table};
pub use values::{delay, fault_kinds, item_path, Values};

pub struct Settings {
    workspace: Table,
    /// By the package's name.
    packages: BTreeMap<String, Table>,
    /// The package that cargo starts from, and whether that is at the workspace's root.
    here: Option<String>,
    is_at_root: bool,
    profile: Option<String>,
}

/// The package whose manifest cargo starts from. A virtual manifest has none.
pub fn current_package<'a>(workspace: &'a Metadata, for_cargo: &[String]) -> Option<&'a Package> {
    let nearest = || {
        let folder = std::env::current_dir().ok()?;
        folder.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.exists())
    };
    let manifest = values_of("--manifest-path", for_cargo)
        .pop()
        .map(PathBuf::from)
        .or_else(nearest)?
        .canonicalize()
        .ok()?;
    let is_here = |package: &&Package| {
        package.manifest_path.canonicalize().is_ok_and(|path| path == manifest)
    };
    workspace.packages.iter().find(is_here)
}

impl Settings {
    pub fn read(
        workspace: &Metadata,
        here: Option<&Package>,
        profile: Option<&str>,
    ) -> Result<Self, String> {
        let root = workspace.workspace_root.join("Cargo.toml");
        let of_package = |package: &Package| match Table::read(&package.metadata, "package") {
            Ok(table) => Ok((package.name.to_string(), table)),
            Err(why) => Err(format!("in {}, {why}", package.manifest_path)),
        };
        let settings = Self {
            workspace: Table::read(&workspace.workspace_metadata, "workspace")
                .map_err(|why| format!("in {root}, {why}"))?,
            packages: workspace.packages.iter().map(of_package).collect::<Result<_, _>>()?,
            here: here.map(|package| package.name.to_string()),
            is_at_root: here.is_none_or(|package| package.manifest_path == root),
            profile: profile.map(str::to_owned),
        };
        let tables = settings.packages.values().chain([&settings.workspace]);
        let names = Vec::from_iter(BTreeSet::from_iter(
            tables.flat_map(|table| table.profiles.keys().map(String::as_str)),
        ));
        match profile.filter(|name| !names.contains(name)) {
            Some(name) => Err(format!(
                "there is no profile `{name}` under [package.metadata.selvedge.profiles], nor under the workspace's{}",
                suggestion(name, &names)
            )),
            None => Ok(settings),
        }
    }

    /// The gate's.
    pub fn cargo_test_args(&self) -> Option<&[String]> {
        let own =
            self.here.as_ref().and_then(|name| self.packages[name].cargo_test_args.as_deref());
        own.or(self.workspace.cargo_test_args.as_deref().filter(|_| self.is_at_root))
    }

    /// Those that hold in a package. A later one outweighs an earlier one.
    fn profiles(&self, package: Option<&str>) -> Vec<&Profile> {
        let tables = [Some(&self.workspace), package.and_then(|name| self.packages.get(name))]
            .into_iter()
            .flatten();
        let chosen = tables.clone().filter_map(|table| table.profiles.get(self.profile.as_ref()?));
        tables.map(|table| &table.defaults).chain(chosen).collect()
    }

    fn without_overrides(&self, package: Option<&str>) -> Values {
        self.profiles(package)
            .iter()
            .fold(Values::default(), |lower, profile| profile.values.over(lower))
    }

    /// They are those of the one package that is `named` to cargo, or else of the one that it starts from.
    pub fn for_run(&self, named: &[&str]) -> Values {
        match named {
            [only] if self.packages.contains_key(*only) => self.without_overrides(Some(only)),
            _ => self.without_overrides(self.here.as_deref()),
        }
    }

    pub fn for_test(&self, package: &str, test: &str) -> Values {
        self.overriding(package, test).over(self.without_overrides(Some(package)))
    }

    /// What the overrides alone say of a test.
    pub fn overriding(&self, package: &str, test: &str) -> Values {
        let overrides =
            self.profiles(Some(package)).into_iter().flat_map(|profile| &profile.overrides);
        overrides
            .filter(|(pattern, _)| pattern.matches(test))
            .fold(Values::default(), |lower, (_, values)| values.over(lower))
    }

    /// Each package, and `None` for the workspace.
    pub fn owners(&self) -> impl Iterator<Item = Option<&str>> {
        self.packages.keys().map(|name| Some(name.as_str())).chain([None])
    }

    /// The patterns of an owner's overrides that match none of its `tests`.
    pub fn unmatched(&self, owner: Option<&str>, tests: &[&str]) -> Vec<&str> {
        let table = owner.map_or(&self.workspace, |name| &self.packages[name]);
        let profiles = table.profiles.values().chain([&table.defaults]);
        let patterns = profiles.flat_map(|profile| &profile.overrides).map(|(pattern, _)| pattern);
        patterns
            .filter(|pattern| !tests.iter().any(|test| pattern.matches(test)))
            .map(glob::Pattern::as_str)
            .collect()
    }
}
