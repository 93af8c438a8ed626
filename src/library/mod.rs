//! What the library adds to the engine: its host, the searches by loom and shuttle, and the
//! pipeline's backend.

mod backend;
pub mod check;
mod host;
#[cfg(feature = "loom")]
mod loom;
mod report_file;
mod shuttle;
pub mod sim;
mod status_line;
mod target;

pub(crate) use host::host;
