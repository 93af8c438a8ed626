//! Cargo's settings hold under `selvedge test`, or are refused in a sentence.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::subject::{manifest, Run, Subject};

const SETTINGS: &str = r#"
[build]
rustc-wrapper = "./wrapper"
rustflags = ["--cfg", "flagged", "-Ctarget-feature=+cmpxchg16b"]
[env]
RUST_MIN_STACK = "33554432"
[target."cfg(unix)"]
runner = "env FROM_RUNNER=1"
"#;

const NEEDS_THEM: &str = r#"
#[test]
fn has_its_settings() {
    assert!(cfg!(wrapped) && env!("SCRIPT_IS_FLAGGED") == "true" && std::env::var("FROM_RUNNER").is_ok());
    let large = [0_u8; 12 << 20];
    std::hint::black_box(&large);
    assert_eq!(core::answer() + renames::answer(), 84);
    let order = std::sync::atomic::Ordering::SeqCst;
    assert_eq!(unsafe { std::arch::x86_64::cmpxchg16b(&mut 5, 5, 1, order, order) }, 5);
}
"#;

const RENAMES: &str =
    "#![no_std]\nmacro_rules! rename { () => { extern crate core as std; }; }\nrename!();\n";
const ANSWER: &str = "pub fn answer() -> u8 { 42 }";

#[test]
fn a_wrapper_a_runner_flags_variables_and_odd_names_of_crates_hold() {
    let dependencies = "core = { path = 'core' }\nrenames = { path = 'renames' }\n[workspace]";
    let subject = Subject::new(
        "settings",
        &[
            ("Cargo.toml", &manifest("settings", dependencies)),
            (".cargo/config.toml", SETTINGS),
            ("wrapper", "#!/bin/sh\nexec \"$@\" --cfg wrapped\n"),
            (
                "build.rs",
                r#"fn main() { println!("cargo:rustc-env=SCRIPT_IS_FLAGGED={}", cfg!(flagged)) }"#,
            ),
            ("src/lib.rs", NEEDS_THEM),
            ("core/Cargo.toml", &manifest("core", "")),
            ("core/src/lib.rs", ANSWER),
            ("renames/Cargo.toml", &manifest("renames", "")),
            ("renames/src/lib.rs", &[RENAMES, ANSWER].concat()),
        ],
    );
    fs::set_permissions(subject.folder.join("wrapper"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(Run::of(&mut subject.test("--json")).tests(0).len(), 1);
}

#[test]
fn what_cannot_hold_is_named() {
    let subject = Subject::new(
        "refused",
        &[
            ("Cargo.toml", &manifest("refused", "[workspace]")),
            ("more.toml", "build.rustc-wrapper = 'env'"),
            ("tests/sizes.rs", "const _: () = assert!(size_of::<std::sync::Mutex<u32>>() <= 16);"),
            (
                "tests/defines.rs",
                "#[no_mangle] extern \"C\" fn sched_yield() -> i32 { 0 }\n#[test] fn passes() {}",
            ),
        ],
    );
    for (words, flags, phrase) in [
        ("-- --test sizes", "", "are larger than the real ones"),
        ("-- --test defines", "", "defines the C function `sched_yield`"),
        ("", "-Ctarget-feature=+crt-static", "cannot build with +crt-static"),
        ("-- --config more.toml", "", "a wrapper cannot be given with --config"),
        ("-- --config build.rustc-wrapper='env'", "", "a wrapper cannot be given with --config"),
    ] {
        let run = Run::of(subject.test(words).env("RUSTFLAGS", flags));
        assert!(run.status == 2 && run.stderr.contains(phrase), "{}", run.stderr);
    }
}
