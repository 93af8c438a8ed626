//! What is known of each return address, for questions that are asked while schedules run.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use selvedge_engine::exec::Context;
use selvedge_symbols::Executable;

use super::{frames, map};

/// No answer has this bit.
const IS_KNOWN: u8 = 128;

// The linker defines it.
unsafe extern "C" {
    static _end: u8;
}

/// A function at an address.
pub(crate) struct Function {
    pub path: String,
    /// It is std's or a stand-in's.
    pub is_of_std: bool,
}

/// The functions at a return address, innermost first, and the address. Returns seven bits about them.
type Question = Box<dyn Fn(&[Function], usize) -> u8 + Send + Sync>;

/// A lookup is slow, so all the test's processes have the same memory for the answers.
pub(crate) struct Lookups {
    bytes: &'static [u8],
    /// Most processes look nothing up, so it is parsed at the first need.
    executable: Mutex<Option<Executable<'static>>>,
    question: Question,
    answers: &'static [AtomicU8],
}

/// Whether a path is that of the `parent`, or of something in it.
pub(crate) fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// Empty where there is no debug information.
pub(crate) fn functions_at(executable: &Executable<'_>, address: usize) -> Vec<Function> {
    let symbols = executable.symbols_at(address.saturating_sub(1)).into_iter();
    symbols
        .map(|symbol| Function {
            is_of_std: frames::is_of_std(Path::new(&symbol.file)),
            path: symbol.function,
        })
        .collect()
}

impl Lookups {
    pub fn new(question: Question) -> io::Result<Self> {
        let size = (&raw const _end).addr();
        // SAFETY: the mapping is zeroed and that long, and is never unmapped.
        let answers =
            unsafe { std::slice::from_raw_parts(map(0, size, libc::MAP_SHARED)?.cast(), size) };
        Ok(Self {
            bytes: frames::mapped_executable()?,
            executable: Mutex::new(None),
            question,
            answers,
        })
    }

    /// An address of a shared library has no bits.
    pub fn get(&self, address: usize) -> u8 {
        let Some(answer) = self.answers.get(address) else { return 0 };
        if answer.load(Relaxed) == 0 {
            answer.store(self.look_up(address) | IS_KNOWN, Relaxed);
        }
        answer.load(Relaxed) & !IS_KNOWN
    }

    #[cold]
    fn look_up(&self, address: usize) -> u8 {
        Context::pause(|| {
            let mut executable = self.executable.lock().unwrap_or_else(PoisonError::into_inner);
            *executable = executable.take().or_else(|| Executable::parse(self.bytes));
            let functions = executable.as_ref().map(|executable| functions_at(executable, address));
            (self.question)(&functions.unwrap_or_default(), address)
        })
    }
}
