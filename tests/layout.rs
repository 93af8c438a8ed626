//! The direction of imports, and what `selvedge test` carries.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module may import only those before it in its list.
const ENGINE: [&str; 11] = [
    "wire",
    "exec",
    "atomics",
    "sim",
    "strategy",
    "executor",
    "search",
    "render",
    "check",
    "linearizability",
    "whole_test",
];
const LIBRARY: [&str; 8] =
    ["site", "protocol", "report_format", "tfrecord", "pipeline", "engine", "library", "spec"];
const COMMAND: [&str; 11] = [
    "terminal", "process", "cargo", "results", "baseline", "settings", "report", "runner",
    "records", "gate", "test",
];
const HOST: [&str; 11] = [
    "constructors",
    "test",
    "process",
    "runtime",
    "memory",
    "faults",
    "snapshot",
    "system",
    "isolation",
    "host",
    "requests",
];

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// Each of the `names` that `text` has after `prefix`, outside comments.
fn named<'a>(text: &str, prefix: &str, names: &[&'a str]) -> Vec<&'a str> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let after = code.flat_map(|line| line.split(prefix).skip(1));
    let word = |rest: &str| {
        rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().map(str::to_owned)
    };
    let words = Vec::from_iter(after.filter_map(word));
    names.iter().copied().filter(|name| words.iter().any(|word| word == name)).collect()
}

#[test]
fn an_import_is_seen_and_a_comment_is_not() {
    let text = "use crate::b::B;\n// crate::c\nfn f() { crate::a_b::g(crate::d()) }";
    assert_eq!(named(text, "crate::", &["a", "b", "c", "d"]), ["b", "d"]);
}

#[test]
fn imports_run_one_way() {
    for (folder, prefix, layers) in [
        ("src/engine", "crate::engine::", &ENGINE[..]),
        ("src", "crate::", &LIBRARY),
        ("src/bin/selvedge", "crate::", &COMMAND),
        ("crates/host/src", "crate::", &HOST),
    ] {
        for (place, layer) in layers.iter().enumerate() {
            let root = path(folder).join(layer);
            for file in sources(&root) {
                let text = fs::read_to_string(&file).unwrap();
                // From a module's own root, `super` is its parent too.
                let is_root = file == root.join("mod.rs") || file == root.with_extension("rs");
                let parent = if is_root { "super::" } else { "super::super::" };
                for prefix in [prefix, parent] {
                    let later = named(&text, prefix, &layers[place + 1..]);
                    assert!(later.is_empty(), "{} imports {later:?}", file.display());
                }
            }
        }
    }
}

#[test]
fn every_module_of_the_engine_has_a_place_and_no_fork() {
    for file in sources(&path("src/engine")) {
        let layer = file.strip_prefix(path("src/engine")).unwrap().iter().next().unwrap();
        let layer = layer.to_str().unwrap().trim_end_matches(".rs");
        assert!(layer == "mod" || ENGINE.contains(&layer), "{layer} has no place");
        let text = fs::read_to_string(&file).unwrap();
        let text = ["test", "unix", "not(unix)"]
            .iter()
            .fold(text, |text, allowed| text.replace(&format!("cfg({allowed})"), ""));
        assert!(
            !["cfg(", "cfg!(", "cfg_attr("].iter().any(|fork| text.contains(fork)),
            "{}",
            file.display()
        );
    }
}

#[cfg(unix)]
#[test]
fn the_command_carries_every_member() {
    let same = |link: String, target: String| {
        assert_eq!(path(&link).canonicalize().ok(), path(&target).canonicalize().ok(), "{link}");
    };
    for member in fs::read_dir(path("crates")).unwrap() {
        let name = member.unwrap().file_name().into_string().unwrap();
        same(format!("carried/manifests/{name}.toml"), format!("crates/{name}/Cargo.toml"));
        same(format!("carried/sources/{name}"), format!("crates/{name}/src"));
    }
}
