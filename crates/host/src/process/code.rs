//! Moving the executable's code to huge pages.
//!
//! A fork copies no page tables for a mapped file, so each schedule would take a fault
//! for every 64 KiB of code that it runs. A huge page is one entry to copy instead.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use super::{map, PAGE};

const HUGE: usize = 2 << 20;
/// Of a larger executable, a test is likely to use only a small part.
const LARGEST: usize = 64 << 20;

/// If the system refuses, forks are only slower.
pub(super) fn move_to_huge_pages() {
    // SAFETY: the callback has the signature that this calls for, and ignores its data.
    unsafe { libc::dl_iterate_phdr(Some(move_executable), ptr::null_mut()) };
}

/// The executable comes first, and returning 1 ends the list.
unsafe extern "C" fn move_executable(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid description.
    let (base, headers) = unsafe {
        (
            (*object).dlpi_addr,
            slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()),
        )
    };
    let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    let ranges = loaded
        .map(|header| (header.p_flags, (base + header.p_vaddr) as usize, header.p_memsz as usize));
    let constant: Vec<_> =
        ranges.clone().take_while(|(flags, ..)| flags & libc::PF_W == 0).collect();
    let (Some(&(_, start, _)), Some(&(_, last, last_size)), Some((_, data, _))) =
        (constant.first(), constant.last(), ranges.clone().nth(constant.len()))
    else {
        return 1;
    };
    let (start, end) =
        (start / PAGE * PAGE, (last + last_size).next_multiple_of(HUGE).min(data / PAGE * PAGE));
    // At a fixed, low address, nothing else is mapped between the segments.
    let Some(Ok(room)) = (base == 0 && end - start <= LARGEST)
        .then(|| map(0, end - start + HUGE, libc::MAP_PRIVATE))
    else {
        return 1;
    };
    // SAFETY: the copy lies within `room`, placed as the original is within a huge page. It
    // takes the original's place in one step, with the same bytes, and stops short of the data.
    unsafe {
        let copy = room.add(start.wrapping_sub(room.addr()) % HUGE);
        libc::madvise(copy.cast(), end - start, libc::MADV_HUGEPAGE);
        for (_, from, size) in constant {
            copy.add(from - start).copy_from_nonoverlapping(from as *const u8, size);
        }
        if libc::mprotect(copy.cast(), end - start, libc::PROT_READ | libc::PROT_EXEC) == 0 {
            libc::mremap(
                copy.cast(),
                end - start,
                end - start,
                libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
                start,
            );
        }
        libc::munmap(room.cast(), end - start + HUGE);
    }
    1
}
