//! A model thread's call stack, and whose code each frame is.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{fs, io};

use selvedge_confinement::calls::Call;
use selvedge_engine::render::Frame;
use selvedge_symbols::{Executable, Symbol};

use super::{request, stack};

/// Of a deeper stack, only the innermost frames are kept.
const DEEPEST: usize = 400;

/// Is given a frame, and returns 0 to be given the next.
type Visit = extern "C" fn(*mut c_void, &mut Vec<usize>) -> c_int;

// std links the unwinder that has these.
unsafe extern "C" {
    #[expect(improper_ctypes, reason = "it only passes the reference on")]
    fn _Unwind_Backtrace(visit: Visit, addresses: &mut Vec<usize>) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Return addresses, innermost first.
pub(crate) fn capture() -> Box<[usize]> {
    extern "C" fn visit(frame: *mut c_void, addresses: &mut Vec<usize>) -> c_int {
        // SAFETY: the unwinder passes a frame that is valid until this returns.
        let (address, place) = unsafe { (_Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
        addresses.extend(stack::addresses().contains(&place).then_some(address));
        (addresses.len() >= DEEPEST).into()
    }
    let mut addresses = Vec::new();
    // SAFETY: it only passes the reference on to `visit`.
    unsafe { _Unwind_Backtrace(visit, &mut addresses) };
    addresses.into()
}

/// The functions at each address, innermost first, less those of std and of the stand-ins.
pub(crate) fn resolve(addresses: &[usize]) -> Vec<Vec<Frame>> {
    let bytes = fs::read("/proc/self/exe").unwrap_or_default();
    let executable = Executable::parse(&bytes);
    // The executable is not relocated, and a call ends just before its return address.
    let symbols = |address: &usize| Some(executable.as_ref()?.symbols_at(address.checked_sub(1)?));
    let frames = |address| symbols(address).into_iter().flatten().filter_map(frame).collect();
    addresses.iter().map(frames).collect()
}

/// The executable, for lookups while schedules run. It is mapped, so a snapshot has nothing of it to copy.
pub(crate) fn mapped_executable() -> io::Result<&'static [u8]> {
    let file = fs::File::open("/proc/self/exe")?;
    let (size, number) = (file.metadata()?.len() as usize, file.as_raw_fd() as usize);
    let arguments = [0, size, libc::PROT_READ as usize, libc::MAP_PRIVATE as usize, number];
    // SAFETY: the mapping is new, and is never unmapped. Linux lets nobody write to a running executable.
    unsafe {
        let result = Call::new(libc::SYS_mmap, arguments).make();
        let start =
            usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))?;
        Ok(std::slice::from_raw_parts(start as *const u8, size))
    }
}

/// Whether a file is one of std's. The command builds the stand-ins with their paths below `/rustc` too.
pub(crate) fn is_of_std(file: &Path) -> bool {
    file.starts_with("/rustc") || file.starts_with("/rust/deps") || file.is_relative()
}

/// The executable's functions and statics, in order of address, each with its plain path.
pub(crate) fn names() -> Vec<(Range<usize>, String)> {
    selvedge_symbols::names(&fs::read("/proc/self/exe").unwrap_or_default())
}

pub(crate) fn name_at(address: usize) -> Option<String> {
    names().into_iter().find(|(addresses, _)| addresses.contains(&address)).map(|(_, name)| name)
}

fn frame(Symbol { function, file, line }: Symbol) -> Option<Frame> {
    let file = Path::new(&file);
    if is_of_std(file) {
        return None;
    }
    // The attribute's closure, by which the host calls a test's function.
    if function.ends_with("::__SELVEDGE_TEST") {
        return None;
    }
    let own = users_path(file);
    let line = format!("{}:{line}", own.unwrap_or(file).display());
    Some(Frame { function, line, is_users: own.is_some() })
}

pub(crate) fn users_path(file: &Path) -> Option<&Path> {
    let request = request()?;
    let is_foreign = request.foreign.iter().any(|folder| file.starts_with(folder));
    file.strip_prefix(&request.root).ok().filter(|_| !is_foreign)
}
