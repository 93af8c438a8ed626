//! Copying the private, writable memory of the process, and putting back the pages that have been written.
//!
//! An idle fork shares every page, so the first write to each is a fault, after which the page is this
//! process's alone. The kernel's page map says which those are. It is read again only after a new fault.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::{fs, io, ptr, slice};

use selvedge_confinement::calls::{end_with, own_id};

use super::{call, give_up};
use crate::memory::heap;
use crate::process::{map, reserve, stack, PAGE};

/// Of the model's heap, and of any other mapping. A schedule that uses more is not slowed much by a fork.
const LARGEST: usize = 256 << 20;
/// One long schedule would make all later ones put back its pages. To start afresh costs about as much as
/// putting back this many bytes.
const MOST_EXCESS: usize = 64 << 20;
const MOST_REGIONS: usize = 512;
const MOST_RUNS: usize = 4_096;

const IS_PRESENT: u64 = 1 << 63;
const IS_SWAPPED: u64 = 1 << 62;
const IS_EXCLUSIVE: u64 = 1 << 56;

#[derive(Clone, Copy, Default)]
struct Region {
    start: usize,
    length: usize,
    /// The address of its copy. With none it was all zeros.
    copy: usize,
    /// A page of a file has contents even if it is not present.
    is_of_file: bool,
}

impl Region {
    fn part(self, addresses: Range<usize>) -> Self {
        let copy = if self.copy == 0 { 0 } else { self.copy + (addresses.start - self.start) };
        Self { start: addresses.start, length: addresses.len(), copy, ..self }
    }
}

/// It allocates nothing.
struct List<const N: usize> {
    items: [MaybeUninit<Region>; N],
    length: usize,
}

impl<const N: usize> List<N> {
    fn new() -> Self {
        Self { items: [MaybeUninit::uninit(); N], length: 0 }
    }

    fn push(&mut self, region: Region) {
        self.items.get_mut(self.length).unwrap_or_else(|| give_up()).write(region);
        self.length += 1;
    }

    fn as_slice(&self) -> &[Region] {
        // SAFETY: so many items have been written.
        unsafe { slice::from_raw_parts(self.items.as_ptr().cast(), self.length) }
    }
}

pub(super) struct Pages {
    regions: List<MOST_REGIONS>,
    /// Runs of pages that any schedule so far has written.
    written: List<MOST_RUNS>,
    /// The process's count when those were listed.
    faults: i64,
    /// No schedule has used the model's heap beyond this.
    heap_end: usize,
    idle_fork: usize,
    /// In bytes, since that fork: what the first schedule wrote, and all that has been put back beyond twice that.
    fewest_written: usize,
    excess: usize,
}

fn faults() -> i64 {
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the call fills the value.
    let usage = unsafe {
        call(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, usage.as_mut_ptr().addr()]);
        usage.assume_init()
    };
    usage.ru_minflt + usage.ru_majflt
}

/// Calls `visit` with each run of pages whose entry in the page map passes the test.
fn runs_of(region: Region, is_wanted: fn(u64) -> bool, mut visit: impl FnMut(Region)) {
    let (mut entries, mut run) = ([0u64; 4_096], region.start..region.start);
    // SAFETY: the path ends in a NUL, and no more is read than the array holds.
    unsafe {
        let file =
            call(libc::SYS_open, [c"/proc/self/pagemap".as_ptr().addr(), libc::O_RDONLY as usize]);
        let (mut page, end) = (region.start / PAGE, (region.start + region.length) / PAGE);
        while page < end {
            let wanted = (end - page).min(entries.len()) * size_of::<u64>();
            let read = call(
                libc::SYS_pread64,
                [file, entries.as_mut_ptr().addr(), wanted, page * size_of::<u64>()],
            );
            if read != wanted {
                give_up();
            }
            for &entry in &entries[..read / size_of::<u64>()] {
                page += 1;
                if is_wanted(entry) {
                    run.end = page * PAGE;
                } else {
                    let ended = std::mem::replace(&mut run, page * PAGE..page * PAGE);
                    (!ended.is_empty()).then(|| visit(region.part(ended)));
                }
            }
        }
        call(libc::SYS_close, [file]);
    }
    (!run.is_empty()).then(|| visit(region.part(run)));
}

impl Pages {
    /// Anything that is mapped after this is not put back, unless it is a model thread's.
    pub fn list() -> io::Result<Self> {
        let (maps, mut regions) =
            (fs::read_to_string("/proc/self/maps")?, List::<MOST_REGIONS>::new());
        for line in maps.lines() {
            let fields = Vec::from_iter(line.split_whitespace());
            let number = |text| usize::from_str_radix(text, 16).ok();
            let ends =
                fields[0].split_once('-').and_then(|(start, end)| number(start).zip(number(end)));
            let (start, end) = ends.ok_or(io::ErrorKind::InvalidData)?;
            if !(fields[1].starts_with("rw") && fields[1].ends_with('p')) {
                continue;
            }
            // The kernel joins mappings that touch. A crash is the only use of the reserve.
            let (heap, reserve) = (heap::ADDRESSES, reserve::addresses());
            let mut edges = [
                start,
                end,
                heap.start,
                heap.start + LARGEST,
                heap.end,
                reserve.start,
                reserve.end,
            ]
            .map(|edge| edge.clamp(start, end));
            edges.sort_unstable();
            for pair in edges.windows(2).filter(|pair| pair[0] < pair[1]) {
                if !reserve.contains(&pair[0])
                    && !(heap.start + LARGEST..heap.end).contains(&pair[0])
                {
                    let length = Some(pair[1] - pair[0]).filter(|&length| length <= LARGEST);
                    let length = length.ok_or(io::ErrorKind::OutOfMemory)?;
                    regions.push(Region {
                        start: pair[0],
                        length,
                        copy: 0,
                        is_of_file: fields[4] != "0",
                    });
                }
            }
        }
        let mut copy =
            map(0, regions.as_slice().iter().map(|region| region.length).sum(), libc::MAP_PRIVATE)?
                .addr();
        let mut placed = List::new();
        for &region in regions.as_slice() {
            placed.push(Region { copy, ..region });
            copy += region.length;
        }
        Ok(Self {
            regions: placed,
            written: List::new(),
            faults: 0,
            heap_end: 0,
            idle_fork: 0,
            fewest_written: 0,
            excess: 0,
        })
    }

    /// Says that a model thread's stack or control block is about to be mapped. Returns whether an earlier
    /// schedule has left just that mapping.
    pub fn add_mapping(&mut self, start: usize, length: usize) -> bool {
        let overlaps = |region: &&Region| {
            region.start < start + length && start < region.start + region.length
        };
        match self.regions.as_slice().iter().find(overlaps) {
            Some(region) if (region.start, region.length, region.copy) == (start, length, 0) => {
                return true
            }
            None if stack::addresses().contains(&start) => {
                self.regions.push(Region { start, length, ..Region::default() })
            }
            _ => give_up(),
        }
        false
    }

    fn used(&self) -> impl Iterator<Item = Region> + '_ {
        self.regions.as_slice().iter().map(|&region| {
            match heap::ADDRESSES.contains(&region.start) {
                true if self.heap_end > heap::ADDRESSES.start + LARGEST => give_up(),
                true => region.part(region.start..self.heap_end.next_multiple_of(PAGE)),
                false => region,
            }
        })
    }

    pub fn copy(&mut self) {
        self.heap_end = heap::end();
        // SAFETY: each run is mapped, and has a copy of its size.
        let copy = |run: Region| unsafe {
            ptr::copy(run.start as *const u8, run.copy as *mut u8, run.length)
        };
        for region in self.used() {
            match region.is_of_file {
                true => copy(region),
                false => runs_of(region, |entry| entry & (IS_PRESENT | IS_SWAPPED) != 0, copy),
            }
        }
        self.share_again();
    }

    /// Makes no page count as written.
    fn share_again(&mut self) {
        let parent = own_id();
        (self.fewest_written, self.excess, self.faults) = (usize::MAX, 0, 0);
        // SAFETY: with no new stack this is a fork. The child only waits, and ends with its parent.
        unsafe {
            if self.idle_fork != 0 {
                call(libc::SYS_kill, [self.idle_fork, libc::SIGKILL as usize]);
                call(libc::SYS_wait4, [self.idle_fork]);
            }
            self.idle_fork = call(libc::SYS_clone, [libc::SIGCHLD as usize]);
            if self.idle_fork == 0 {
                super::calls::unguard();
                end_with(parent);
                loop {
                    call(libc::SYS_pause, []);
                }
            }
        }
    }

    pub fn put_back(&mut self) {
        let has_new_pages = faults() != self.faults;
        if has_new_pages {
            self.heap_end = self.heap_end.max(heap::end());
            let mut written = List::new();
            let is_written = |entry| {
                entry & IS_SWAPPED != 0
                    || entry & (IS_PRESENT | IS_EXCLUSIVE) == IS_PRESENT | IS_EXCLUSIVE
            };
            self.used().for_each(|region| runs_of(region, is_written, |run| written.push(run)));
            self.written = written;
        }
        for run in self.written.as_slice() {
            // SAFETY: the run is mapped, and nothing that this function uses lies in it.
            unsafe {
                match run.copy {
                    0 => ptr::write_bytes(run.start as *mut u8, 0, run.length),
                    copy => ptr::copy(copy as *const u8, run.start as *mut u8, run.length),
                }
            }
        }
        if has_new_pages {
            self.faults = faults();
        }
        let written = self.written.as_slice().iter().map(|run| run.length).sum();
        self.fewest_written = self.fewest_written.min(written);
        self.excess += written.saturating_sub(self.fewest_written * 2);
        if self.excess > MOST_EXCESS {
            self.share_again();
        }
    }
}
