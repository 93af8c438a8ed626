//! Whether a test target is built on libtest. Only its manifest says.

use std::fs;

use cargo_metadata::Artifact;

/// `kind` is the name of the target's table.
pub fn has_libtest(artifact: &Artifact, kind: &str) -> Result<bool, String> {
    let path = &artifact.manifest_path;
    let unreadable = |error: &dyn std::fmt::Display| format!("cannot read {path}: {error}");
    let text = fs::read_to_string(path).map_err(|error| unreadable(&error))?;
    let manifest: toml::Table = text.parse().map_err(|error| unreadable(&error))?;
    let is_named = |table: &&toml::Value| {
        table.get("name").and_then(toml::Value::as_str) == Some(&artifact.target.name)
    };
    let table = match manifest.get(kind) {
        Some(toml::Value::Array(tables)) => tables.iter().find(is_named),
        library => library,
    };
    Ok(table.and_then(|table| table.get("harness")?.as_bool()).unwrap_or(true))
}
