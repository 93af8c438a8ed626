//! Keeping a test from changing real files. Nothing here knows of schedules, so the stand-ins for
//! std and for loom both use it.

#[expect(unsafe_code, reason = "it handles system calls")]
pub mod calls;
pub mod files;
