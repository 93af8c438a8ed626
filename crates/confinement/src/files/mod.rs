//! A private copy-on-write view of the machine's files.
//!
//! - Harmless: real files are only ever read. Names and attributes change in this process's
//!   memory, and contents in anonymous memory files, so every change ends with the process,
//!   however that ends.
//! - Lazy: a real file becomes a node at its first lookup, and is copied at its first change.
//! - Real descriptors: an open file is a descriptor of the real file or of its copy, so the
//!   kernel does reads, writes, offsets, locks and mappings. A descriptor's node is found by
//!   its inode, and no table has to follow `dup` and `close`.

mod attributes;
mod copies;
mod keep;
#[expect(unsafe_code, reason = "it makes the system calls that std has no function for")]
mod kernel;
mod listing;
mod names;
mod node;
mod open;
mod resolve;
mod view;

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use selvedge_protocol::protocol::test_run::Request;

pub use attributes::NewTime;
pub use node::NodeId;
pub use resolve::Location;
pub use view::View;

#[derive(Debug)]
pub enum Error {
    /// What a real disk would give.
    Number(i32),
    /// What the view cannot do, worded to follow "cannot simulate".
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Number(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Number(number) => Self::from_raw_os_error(number),
            Error::Refused(what) => Self::other(format!("cannot simulate {what}")),
        }
    }
}

fn fail<T>(number: i32) -> Result<T> {
    Err(Error::Number(number))
}

static VIEW: OnceLock<Mutex<View>> = OnceLock::new();

thread_local! {
    /// The thread runs the harness, or the view's own code.
    static SEES_REAL_FILES: Cell<bool> = const { Cell::new(false) };
}

/// Puts every thread of this process in the view. `clock` gives the time since 1970.
pub fn begin(clock: fn() -> Duration) -> io::Result<()> {
    let view = View::new(clock)?;
    VIEW.get_or_init(|| Mutex::new(view));
    Ok(())
}

#[inline]
pub fn is_in_view() -> bool {
    !SEES_REAL_FILES.get() && VIEW.get().is_some()
}

/// Gives each fork its own copy of any shared memory that is no file's. A test cannot start a process to share it with.
pub fn make_memory_private() -> io::Result<()> {
    let mappings = outside_view(kernel::Mapping::all)?;
    mappings
        .iter()
        .filter(|mapping| mapping.is_anonymous())
        .try_for_each(kernel::Mapping::make_private)
}

/// For a thread that runs only the harness from now on.
pub fn leave_view() {
    SEES_REAL_FILES.set(true);
}

/// For a process whose forks are to run the test's code.
pub fn prepare_for_forks() -> io::Result<()> {
    Ok(with_view(View::note_open_files)?)
}

/// For a new fork that is to run the test's code. It shares no copy and no offset with its parent afterwards.
pub fn enter_view() -> io::Result<()> {
    SEES_REAL_FILES.set(false);
    Ok(with_view(View::separate_from_parent)?)
}

pub fn outside_view<R>(work: impl FnOnce() -> R) -> R {
    let before = SEES_REAL_FILES.replace(true);
    let result = work();
    SEES_REAL_FILES.set(before);
    result
}

/// `work` must neither take a step nor wait.
pub fn with_view<R>(work: impl FnOnce(&mut View) -> R) -> R {
    let view = VIEW.get().expect("the view begins before any code of the test's");
    outside_view(|| work(&mut view.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Writes the files that the view has changed to the real folder that the request names.
pub fn keep(request: &Request) {
    let (folder, workspace) = (Path::new(&request.kept_folder), Path::new(&request.root));
    // A crash may have interrupted the view's own code.
    let view = VIEW.get().and_then(|view| view.try_lock().ok());
    if let Some(Err(error)) = outside_view(|| view.map(|view| view.keep(folder, workspace))) {
        // It goes into the report, with the schedule's output.
        eprintln!("selvedge could not keep all the files that this schedule wrote: {error}");
    }
}
