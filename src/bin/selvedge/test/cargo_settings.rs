//! Those of cargo's settings that building on the stand-ins would otherwise lose.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use cargo_config2::Config;

use super::stand_ins::PLATFORM;
use crate::cargo::words::values_of;

pub struct CargoSettings {
    wrapper: Option<PathBuf>,
    host_flags: Vec<String>,
}

impl CargoSettings {
    /// Fails for a setting that cannot hold.
    pub fn load(for_cargo: &[String]) -> Result<Self, String> {
        let unreadable = |error| format!("cannot read cargo's settings: {error}");
        let config = Config::load().map_err(unreadable)?;
        // Each is a setting, or the path of a file of them.
        let text_of = |value: &str| fs::read_to_string(value).unwrap_or_else(|_| value.to_owned());
        let given = Vec::from_iter(values_of("--config", for_cargo).into_iter().map(text_of));
        if given.iter().any(|setting| setting.contains("rustc-wrapper")) {
            return Err("a wrapper cannot be given with --config; set it in .cargo/config.toml, or in RUSTC_WRAPPER".to_owned());
        }
        let flags = config.rustflags(PLATFORM).map_err(unreadable)?.unwrap_or_default().flags;
        // To rustc, no later `-crt-static` cancels it.
        if flags.iter().chain(&given).any(|flag| flag.contains("+crt-static")) {
            return Err("`selvedge test` cannot build with +crt-static, since it stands in for functions of the shared C library".to_owned());
        }
        let targets =
            config.build_target_for_cli(values_of("--target", for_cargo)).map_err(unreadable)?;
        let host_flags = if targets.is_empty() { flags } else { Vec::new() };
        Ok(Self { wrapper: config.build.rustc_wrapper, host_flags })
    }

    pub fn wrapper(&self) -> Option<&Path> {
        self.wrapper.as_deref()
    }

    /// What `cargo test` would pass for build scripts and procedural macros. Cargo passes them nothing
    /// once it is given a `--target`, as it is here.
    pub fn host_flags(&self) -> &[String] {
        &self.host_flags
    }

    /// Cargo cannot tell when those change, so they are in the name of the build's folder.
    pub fn folder_suffix(&self) -> String {
        match self.host_flags.is_empty() {
            true => String::new(),
            false => format!(
                "-{:08x}",
                BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.host_flags) as u32
            ),
        }
    }
}
