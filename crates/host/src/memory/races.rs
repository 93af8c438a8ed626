//! The race detector: it compares each access with the earlier ones, by the engine's vector clocks.
//!
//! A plain access has its thread's next time, which the next release is the first to pass on. An atomic
//! one has the time of its own operation.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

use selvedge_engine::exec::{Context, Simulated, Stamp, UseKind, Watch};

use super::shadow::{
    words, Access, Cell, Chunk, Chunks, Lists, Rival, ATOMIC, CHUNK, WORD, WRITES,
};
use super::{accepted, freed, heap, ledger, misuse, private_frames, regions};
use crate::process::{stack, thread};

/// The current thread and its next time, as an [`Access`] of no bytes. Or one of the two values below.
static STAMP: AtomicU64 = AtomicU64::new(ALONE);
/// The engine sets this when the thread or its clock changes.
const EXPIRED: u64 = 0;
/// Nothing need be recorded: detection is off, or every access so far happens before the only thread.
const ALONE: u64 = 1;

/// The chunks that were used lately. One that is never watched has no cells.
static RECENT: [Recent; 256] = [const { Recent::none() }; 256];

struct Recent {
    number: AtomicUsize,
    chunk: AtomicPtr<Chunk>,
}

impl Recent {
    const fn none() -> Self {
        Self { number: AtomicUsize::new(0), chunk: AtomicPtr::new(ptr::null_mut()) }
    }

    /// Stacks lie a round number apart, so the high bits count too.
    #[inline(always)]
    fn of(number: usize) -> &'static Self {
        &RECENT[(number ^ number >> 7) % RECENT.len()]
    }

    fn set(&self, number: usize, chunk: *mut Chunk) {
        self.number.store(number, Relaxed);
        self.chunk.store(chunk, Relaxed);
    }
}

/// The engine's own clock of the current thread. It is used only while [`STAMP`] is that of an access, and
/// the engine zeroes that before it changes or moves a clock.
#[derive(Clone, Copy)]
struct Clock(*const [u32]);

impl Default for Clock {
    fn default() -> Self {
        Self(std::ptr::slice_from_raw_parts(std::ptr::dangling(), 0))
    }
}

impl Clock {
    #[inline(always)]
    fn get<'a>(self) -> &'a [u32] {
        // SAFETY: see above.
        unsafe { &*self.0 }
    }
}

#[derive(Default)]
struct Detector {
    chunks: Chunks,
    lists: Lists,
    clock: Clock,
    /// What [`STAMP`] was, if an access has been recorded with it since.
    used_stamp: Option<Access>,
    /// By thread, the time of its latest access before that.
    latest: Vec<u32>,
    /// Something is accepted or watched.
    is_unusual: bool,
    watch: Option<Watch>,
}

struct Global(UnsafeCell<Option<Detector>>);

// SAFETY: see `with`.
unsafe impl Sync for Global {}

static DETECTOR: Global = Global(UnsafeCell::new(None));

/// `None` if detection is off. Only a model thread may call it, or its process before any has started.
#[inline(always)]
fn with<R>(work: impl FnOnce(&mut Detector) -> R) -> Option<R> {
    // SAFETY: one OS thread runs all model threads. `work` never switches to another, runs no
    // instrumented code, and frees no block of the model's, so it does not come back here.
    unsafe { &mut *DETECTOR.0.get() }.as_mut().map(work)
}

pub(super) fn begin(cx: &Context, watch: Option<Watch>) {
    let is_unusual = watch.is_some() || accepted::has_any();
    let new = cx.detects_races().then(|| Detector { watch, is_unusual, ..Detector::default() });
    if new.is_some() {
        cx.expire_with_clock(&STAMP);
    }
    STAMP.store(ALONE, Relaxed);
    // SAFETY: no model thread has started in this process.
    if std::mem::replace(unsafe { &mut *DETECTOR.0.get() }, new).is_some() {
        RECENT.iter().for_each(|recent| recent.set(0, ptr::null_mut()));
    }
}

pub(super) fn is_on() -> bool {
    with(|_| ()).is_some()
}

#[inline(always)]
fn cell_in(chunk: *mut Chunk, address: usize) -> *mut Cell {
    chunk.cast::<Cell>().wrapping_add(address % CHUNK / WORD)
}

/// Checks a plain access that lies within one word. Every load and store comes here, and most end at once.
#[inline(always)]
pub(super) fn access_in_word(address: usize, size: usize, kind: UseKind) {
    if private_frames::has(address, 1) {
        return;
    }
    let stamp = STAMP.load(Relaxed);
    if stamp == ALONE {
        return misuse::expect_live(address, kind);
    }
    let bytes = u64::from((((1u32 << size) - 1) << (address % WORD)) as u8);
    let (number, own) = (address / CHUNK, bits_of(kind) | bytes);
    let recent = Recent::of(number);
    if recent.number.load(Relaxed) == number {
        let chunk = recent.chunk.load(Relaxed);
        // SAFETY: a chunk leaves `RECENT` before it is freed. While a model thread runs, no other thread does.
        if chunk.is_null() || unsafe { (*cell_in(chunk, address))[0] }.covers(Access(stamp | own)) {
            return;
        }
        if stamp != EXPIRED {
            return add_in_word(address, Access(stamp | own), cell_in(chunk, address));
        }
    }
    access(address, size, kind);
}

/// Checks an access of any size, but no free. An atomic one has just been performed.
#[inline(always)]
pub(super) fn access_range(address: usize, size: usize, kind: UseKind) {
    if size == 0 || private_frames::has(address, size) {
        return;
    }
    match STAMP.load(Relaxed) {
        ALONE => misuse::expect_live(address, kind),
        _ => access(address, size, kind),
    }
}

/// Checks a read by code that is not instrumented. That may be the harness, or even the detector, copying
/// something on its own stack. So only the heap is checked.
#[inline(always)]
pub(super) fn foreign_read(address: usize, size: usize) {
    if heap::contains(address) {
        access_range(address, size, UseKind::Read);
    }
}

/// The usual way on from [`access_in_word`], for a cell that is at hand.
#[inline(never)]
#[expect(improper_ctypes_definitions, reason = "only Rust calls it, and it must not unwind")]
extern "C" fn add_in_word(address: usize, new: Access, cell: *mut Cell) {
    if Context::is_paused() {
        return;
    }
    let is_added = |detector: &mut Detector| {
        detector.used_stamp = Some(new);
        // SAFETY: the cell is that of a chunk in `RECENT`, and nothing else refers to it.
        !detector.is_unusual
            && detector.lists.add(unsafe { &mut *cell }, new, detector.clock.get()).is_ok()
    };
    if freed::contains(address) || with(is_added) == Some(false) {
        access(address, (new.0 as u8).count_ones() as usize, kind_of(new));
    }
}

/// The way on from both functions above, for any access.
#[inline(never)]
#[expect(improper_ctypes_definitions, reason = "only Rust calls it, and it must not unwind")]
extern "C" fn access(address: usize, size: usize, kind: UseKind) {
    if Context::is_paused() {
        return;
    }
    misuse::expect_live(address, kind);
    let Some(stamp) = stamp() else { return };
    let time = stamp.time() - u32::from(bits_of(kind) & ATOMIC != 0);
    let new = Access(Access::at(stamp.thread(), time).0 | bits_of(kind));
    let addresses = address..address.saturating_add(size);
    if let Some(Err((word, rival))) = with(|detector| detector.add(addresses, new)) {
        fail(word, rival, kind);
    }
}

/// Checks the free of a block, and forgets its accesses.
pub(super) fn free(block: Range<usize>) {
    if STAMP.load(Relaxed) == ALONE || !thread::is_model_thread() {
        return;
    }
    let stamp = (!Context::is_paused()).then(stamp).flatten().filter(|_| !accepted::is_caller());
    let check = stamp.map(|stamp| Access(stamp.0 | WRITES));
    if let Some(Err((word, rival))) =
        Context::pause(|| with(|detector| detector.clear(block, check)))
    {
        fail(word, rival, UseKind::Free);
    }
}

pub(super) fn forget(addresses: Range<usize>) {
    Context::pause(|| with(|detector| detector.clear(addresses, None)));
}

/// A volatile read is how Rust code says that it knows of a race, and will check what it has read. So it
/// races with nothing, and is a relaxed read of the writes that it finds.
pub(super) fn volatile_read(address: usize, size: usize) {
    let Some(cx) = Context::of_caller().filter(|_| size > 0 && !private_frames::has(address, size))
    else {
        return;
    };
    misuse::expect_live(address, UseKind::Read);
    cx.note_use(Simulated::VolatileRead);
    if !is_on() || !(regions::is_always_watched(address) || regions::is_on_heap(address)) {
        return cx.volatile_read_of_any();
    }
    if stamp().is_some() {
        Context::pause(|| {
            let writes = with(|detector| detector.unordered_writes(address..address + size));
            for write in writes.into_iter().flatten() {
                cx.volatile_read(stamp_of(write));
            }
        });
    }
}

/// For a caller that is not paused. `None` if nothing need be recorded, or if the engine is in use.
#[inline(always)]
fn stamp() -> Option<Access> {
    if STAMP.load(Relaxed) == EXPIRED {
        let cx = Context::of_caller()?;
        let renew =
            |me: usize, clock: &[u32], is_last| with(|detector| detector.renew(me, clock, is_last));
        STAMP.store(cx.with_clock(renew)??, Relaxed);
    }
    Some(Access(STAMP.load(Relaxed))).filter(|stamp| stamp.0 != ALONE)
}

#[inline(always)]
fn bits_of(kind: UseKind) -> u64 {
    match kind {
        UseKind::Read => 0,
        UseKind::AtomicRead => ATOMIC,
        UseKind::AtomicWrite => ATOMIC | WRITES,
        UseKind::Write | UseKind::Allocation | UseKind::Free => WRITES,
    }
}

fn stamp_of(access: Access) -> Stamp {
    Stamp { place: access.thread(), time: access.time() }
}

fn kind_of(access: Access) -> UseKind {
    match (access.has(ATOMIC), access.has(WRITES)) {
        (false, false) => UseKind::Read,
        (false, true) => UseKind::Write,
        (true, false) => UseKind::AtomicRead,
        (true, true) => UseKind::AtomicWrite,
    }
}

#[cold]
fn fail(word: usize, rival: Rival, later: UseKind) {
    if let Some(cx) = Context::of_caller() {
        let earlier = (stamp_of(rival), kind_of(rival));
        misuse::fail_race(&cx, word + rival.first_byte(), earlier, later);
    }
}

impl Detector {
    /// Returns the new value of [`STAMP`]. The engine is in use, so what it allocates is the harness's.
    fn renew(&mut self, me: usize, clock: &[u32], is_last: bool) -> u64 {
        if let Some(used) = self.used_stamp.take() {
            self.latest.resize(self.latest.len().max(used.thread() + 1), 0);
            self.latest[used.thread()] = self.latest[used.thread()].max(used.time());
        }
        self.clock = Clock(clock);
        let time_of = |place| clock.get(place).copied().unwrap_or(0);
        let (time, mut latest) = (time_of(me), self.latest.iter().enumerate());
        match is_last && latest.all(|(place, &latest)| place == me || latest <= time_of(place)) {
            true => ALONE,
            false => Access::at(me, time + 1).0,
        }
    }

    /// Null if the address is not watched.
    #[inline(always)]
    fn chunk_at(&mut self, address: usize) -> *mut Chunk {
        let (number, recent) = (address / CHUNK, Recent::of(address / CHUNK));
        if recent.number.load(Relaxed) == number {
            return recent.chunk.load(Relaxed);
        }
        let mut chunk = || Context::pause(|| self.chunks.get_or_add(number));
        if stack::addresses().contains(&address) && private_frames::note_recorded(address) {
            return ptr::null_mut();
        } else if regions::is_always_watched(address) {
            recent.set(number, chunk());
        } else if ledger::users_allocator().is_none() {
            recent.set(number, ptr::null_mut());
        } else {
            // That allocator's blocks may lie among the harness's own.
            return ledger::block_around(address).map_or(ptr::null_mut(), |_| chunk());
        }
        recent.chunk.load(Relaxed)
    }

    /// `new` has no bytes yet. An error has the word of a race.
    #[inline(always)]
    fn add(&mut self, addresses: Range<usize>, new: Access) -> Result<(), (usize, Rival)> {
        if self.is_unusual && accepted::is_caller() {
            return Ok(());
        }
        self.used_stamp = Some(Access(STAMP.load(Relaxed)));
        for (word, bytes) in words(addresses.clone()) {
            let chunk = self.chunk_at(word.max(addresses.start));
            if chunk.is_null() {
                continue;
            }
            // SAFETY: the chunk is one of `self.chunks`, and nothing else refers to the cell.
            let (cell, new) = (unsafe { &mut *cell_in(chunk, word) }, Access(new.0 | bytes));
            if new.has(ATOMIC) || !cell[0].covers(new) {
                self.lists.add(cell, new, self.clock.get()).map_err(|rival| (word, rival))?;
            }
        }
        if self.watch.is_some_and(|watch| watch.earlier == Some(stamp_of(new))) {
            Context::of_caller()
                .inspect(|cx| misuse::note_if_watched(cx, &addresses, kind_of(new)));
        }
        Ok(())
    }

    /// Forgets the accesses to these addresses, unless one races with `check`.
    fn clear(
        &mut self,
        addresses: Range<usize>,
        check: Option<Access>,
    ) -> Result<(), (usize, Rival)> {
        for number in self.chunks.within(&addresses) {
            let own = addresses.start.max(number * CHUNK)..addresses.end.min((number + 1) * CHUNK);
            let chunk = self.chunks.get_or_add(number);
            for (word, bytes) in words(own.clone()) {
                // SAFETY: the chunk is one of `self.chunks`, and nothing else refers to the cell.
                let cell = unsafe { &mut *cell_in(chunk, word) };
                if let Some(free) = check.filter(|_| cell[0] != Access::default()) {
                    self.lists
                        .add(cell, Access(free.0 | bytes), self.clock.get())
                        .map_err(|rival| (word, rival))?;
                }
                self.lists.clear(cell);
            }
            if own.len() == CHUNK {
                Recent::of(number).set(0, ptr::null_mut());
                // SAFETY: it has just left `RECENT`.
                unsafe { self.chunks.remove(number) };
            }
        }
        Ok(())
    }

    fn unordered_writes(&mut self, addresses: Range<usize>) -> Vec<Access> {
        let mut writes = Vec::new();
        for (word, bytes) in words(addresses) {
            let chunk = self.chunk_at(word);
            if chunk.is_null() {
                continue;
            }
            // SAFETY: the chunk is one of `self.chunks`, and nothing changes the cell.
            let cell = unsafe { &*cell_in(chunk, word) };
            let is_unordered = |old: &Access| !old.is_within(self.clock.get());
            writes.extend(
                self.lists
                    .accesses(cell)
                    .filter(|old| old.has(WRITES) && old.has(bytes))
                    .filter(is_unordered),
            );
        }
        writes
    }
}
