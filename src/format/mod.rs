//! What the library and the `selvedge` command must agree on. It is public only
//! because the command is a crate of its own: it is not part of the API.

pub mod report;
pub mod text;
