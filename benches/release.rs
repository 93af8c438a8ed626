//! The last release's command, as a peer.

use std::path::PathBuf;
use std::process::Command;

use crate::subject::scratch;

const RELEASE: &str = "439b91e";

pub fn build() -> PathBuf {
    let folder = scratch().join("release");
    let script = format!(
        "mkdir -p \"$0\" && git archive {RELEASE} | tar -x -C \"$0\" && cd \"$0\" && \
         cargo build --quiet --locked --features cli --bin selvedge --target-dir target"
    );
    assert!(Command::new("sh").args(["-c", &script]).arg(&folder).status().unwrap().success());
    folder.join("target/debug/selvedge")
}
