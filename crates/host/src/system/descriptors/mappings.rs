//! Shared mappings of files.
//!
//! - One atomic: the same bytes of a file are the same atomic to the search, through any mapping.
//! - Unmapping is a step, since it may release the file's lock.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_confinement::calls::Call;
use selvedge_confinement::files::{with_view, NodeId};
use selvedge_engine::exec::Context;

/// Each file's bytes stand at an address of their own, above any that a process can have.
const FIRST_FILE: usize = 1 << 63;
const BITS_OF_OFFSET: u32 = 40;
/// Its address leaves free the bits by which the engine tells kinds of object apart.
const LAST_FILE: usize = (1 << 17) - 1;

#[derive(Clone)]
struct Mapping {
    addresses: Range<usize>,
    /// The address that the search has for its first byte.
    known_as: usize,
    /// The file, if the mapping can write to it.
    written: Option<NodeId>,
}

fn mappings() -> MutexGuard<'static, Vec<Mapping>> {
    static MAPPINGS: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pages(start: usize, size: usize) -> Range<usize> {
    start..start.saturating_add(size.saturating_add(4095) & !4095)
}

impl Mapping {
    /// `None` if nothing of it lies within `bounds`.
    fn within(&self, bounds: Range<usize>) -> Option<Self> {
        let addresses = self.addresses.start.max(bounds.start)..self.addresses.end.min(bounds.end);
        let known_as = self.known_as.wrapping_add(addresses.start - self.addresses.start);
        (!addresses.is_empty()).then_some(Self { addresses, known_as, ..*self })
    }
}

fn touched_by(call: Call) -> Vec<Mapping> {
    let addresses = pages(call.word(0), call.word(1));
    mappings().iter().filter_map(|mapping| mapping.within(addresses.clone())).collect()
}

/// The name of a call that syncs, moves or ends a mapping of a file.
pub(super) fn name_of_step(call: Call) -> Option<&'static &'static str> {
    let name = match call.number() {
        libc::SYS_msync => &"msync",
        libc::SYS_mremap => &"mremap",
        libc::SYS_munmap => &"munmap",
        _ => return None,
    };
    (!touched_by(call).is_empty()).then_some(name)
}

/// For a file that is no part of the view, as `memfd_create` makes. They count down from the highest number.
fn number_in_memory(descriptor: RawFd) -> usize {
    static INODES: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    // SAFETY: all zeros is a valid status, and the call fills it.
    let inode = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        libc::fstat(descriptor, &mut status);
        status.st_ino
    };
    let mut inodes = INODES.lock().unwrap_or_else(PoisonError::into_inner);
    if !inodes.contains(&inode) {
        inodes.push(inode);
    }
    LAST_FILE - inodes.iter().take_while(|&&known| known != inode).count()
}

/// Follows any call on files that has succeeded with this result.
pub(super) fn note(cx: &Context, call: Call, result: usize) {
    match call.number() {
        libc::SYS_mmap if call.int(3) & libc::MAP_SHARED != 0 => {
            let node = with_view(|view| view.node_of(call.int(4)));
            let number = node.map_or_else(|| number_in_memory(call.int(4)), |node| node.index());
            let known_as = (FIRST_FILE | number << BITS_OF_OFFSET).wrapping_add(call.word(5));
            let written = node.filter(|_| call.int(2) & libc::PROT_WRITE != 0);
            let addresses = pages(result, call.word(1));
            replace(cx, addresses.clone(), Some(Mapping { addresses, known_as, written }));
        }
        number @ (libc::SYS_msync | libc::SYS_mremap | libc::SYS_munmap) => {
            let touched = touched_by(call);
            // Writes through a mapping are not seen, so any that could have been made are assumed.
            for node in touched.iter().filter_map(|mapping| mapping.written) {
                let _ = with_view(|view| view.note_write(node, 0));
            }
            let moved = touched.first().filter(|_| number == libc::SYS_mremap);
            let moved = moved.map(|old| Mapping { addresses: pages(result, call.word(2)), ..*old });
            if number != libc::SYS_msync {
                replace(cx, pages(call.word(0), call.word(1)), moved);
            }
        }
        _ => {}
    }
}

fn replace(cx: &Context, gone: Range<usize>, new: Option<Mapping>) {
    let mut mappings = mappings();
    let sides = |old: &Mapping| [old.within(0..gone.start), old.within(gone.end..usize::MAX)];
    *mappings = mappings.iter().flat_map(sides).chain([new]).flatten().collect();
    cx.set_aliases(mappings.iter().map(|own| (own.addresses.clone(), own.known_as)).collect());
}
