//! A model thread's call stack, and whose code each frame is.

use std::path::Path;

use selvedge_engine::render::Frame;

use super::{request, stack};

/// Of a deeper stack, only the innermost frames are kept.
const DEEPEST: usize = 400;

/// Return addresses, innermost first.
pub(crate) fn capture() -> Box<[usize]> {
    let mut addresses = Vec::new();
    backtrace::trace(|frame| {
        if stack::addresses().contains(&frame.sp().addr()) {
            addresses.push(frame.ip().addr());
        }
        addresses.len() < DEEPEST
    });
    addresses.into()
}

/// The functions at an address, innermost first, less those of std and of the stand-ins.
pub(crate) fn resolve(address: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve(address as _, |symbol| {
        let Some((file, line)) = symbol.filename().zip(symbol.lineno()) else { return };
        // The command builds the stand-ins with their paths below `/rustc` too.
        if file.starts_with("/rustc") || file.starts_with("/rust/deps") || file.is_relative() {
            return;
        }
        let own = users_path(file);
        frames.push(Frame {
            function: symbol.name().map(|name| format!("{name:#}")).unwrap_or_default(),
            line: format!("{}:{line}", own.unwrap_or(file).display()),
            is_users: own.is_some(),
        });
    });
    frames
}

fn users_path(file: &Path) -> Option<&Path> {
    let request = request()?;
    let is_foreign = request.foreign.iter().any(|folder| file.starts_with(folder));
    file.strip_prefix(&request.root).ok().filter(|_| !is_foreign)
}
