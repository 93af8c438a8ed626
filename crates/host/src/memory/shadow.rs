//! For each word of memory, the accesses that a later one could race with.
//!
//! An access is dropped once a later one stands for it: one that it happens before, and that conflicts
//! with all that it does. So no race is lost, however many threads read.
//!
//! A word's cell is twice its size. Cells are made a chunk at a time, when a chunk is first touched.

use std::ops::Range;

use selvedge_engine::exec::{Context, Map};

pub(super) const WORD: usize = 8;
/// In bytes of the memory that it describes. Small chunks lie close together, and so cost few pages.
pub(super) const CHUNK: usize = 512;

/// From the top: a time, its thread's place in the vector clocks, its kind, and a bit for each byte of the word.
/// With no byte it is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Access(pub u64);

pub(super) const WRITES: u64 = 1 << 8;
pub(super) const ATOMIC: u64 = 1 << 9;
/// In a cell's second place: it is no access, and its time is the index of a list of them.
const LISTED: u64 = 1 << 10;
const BYTES: u64 = 0xff;
const THREAD_SHIFT: u32 = 11;

/// The latest access, and then the others.
pub(super) type Cell = [Access; 2];
pub(super) type Chunk = [Cell; CHUNK / WORD];

/// The earlier access of a race, with only the bytes that both have.
pub(super) type Rival = Access;

impl Access {
    /// A plain read of no bytes. It is never 0 or 1.
    pub fn at(thread: usize, time: u32) -> Self {
        Self(u64::from(time) << 32 | (thread as u64) << THREAD_SHIFT)
    }

    pub fn thread(self) -> usize {
        (self.0 as u32 >> THREAD_SHIFT) as usize
    }

    pub fn time(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn has(self, kind: u64) -> bool {
        self.0 & kind != 0
    }

    pub fn is_within(self, clock: &[u32]) -> bool {
        self.time() <= clock.get(self.thread()).copied().unwrap_or(0)
    }

    pub fn first_byte(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    /// Whether it has the moment and the bytes of a plain access, and writes if that does.
    #[inline(always)]
    pub fn covers(self, plain: Self) -> bool {
        (self.0 ^ plain.0) & (!(BYTES | WRITES) | plain.0) == 0
    }

    /// What is left of it after `new`, which takes over its bytes if they differ in nothing else.
    /// The `clock` is that of the new one's thread.
    #[inline(always)]
    fn after(self, new: &mut Self, own_bytes: u64, clock: &[u32]) -> Result<Self, Rival> {
        if (self.0 ^ new.0) & !BYTES == 0 {
            new.0 |= self.0;
            return Ok(Self(0));
        }
        let shared = self.0 & own_bytes;
        if shared == 0 {
            return Ok(self);
        }
        if self.thread() != new.thread() && !self.is_within(clock) {
            let conflicts = (self.0 | new.0) & WRITES != 0 && self.0 & new.0 & ATOMIC == 0;
            return if conflicts { Err(Self(self.0 & !BYTES | shared)) } else { Ok(self) };
        }
        let is_weaker = (self.0 & !new.0 & WRITES) | (new.0 & !self.0 & ATOMIC) != 0;
        let left = if is_weaker { self.0 } else { self.0 & !shared };
        Ok(Self(if left & BYTES == 0 { 0 } else { left }))
    }
}

/// Each word that `addresses` touch, by its address, with the bits of the bytes that they have.
#[inline(always)]
pub(super) fn words(addresses: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (addresses.start / WORD..addresses.end.div_ceil(WORD)).map(move |index| {
        let word = index * WORD;
        let (skipped, cut) =
            (addresses.start.saturating_sub(word), (word + WORD).saturating_sub(addresses.end));
        (word, BYTES << skipped & BYTES >> cut)
    })
}

/// The accesses of the words that have more than two.
#[derive(Default)]
pub(super) struct Lists {
    lists: Vec<Vec<Access>>,
    unused: Vec<u32>,
}

impl Lists {
    #[inline(always)]
    pub fn add(&mut self, cell: &mut Cell, mut new: Access, clock: &[u32]) -> Result<(), Rival> {
        let bytes = new.0 & BYTES;
        let latest = cell[0].after(&mut new, bytes, clock)?;
        if cell[1].has(LISTED) {
            return self.add_to_list(cell, latest, (new, bytes), clock);
        }
        let other = cell[1].after(&mut new, bytes, clock)?;
        *cell = [
            new,
            if latest.0 == 0 || other.0 == 0 {
                Access(latest.0 | other.0)
            } else {
                self.begin([other, latest])
            },
        ];
        Ok(())
    }

    #[inline(never)]
    fn begin(&mut self, accesses: [Access; 2]) -> Access {
        Context::pause(|| {
            let index = self.unused.pop().unwrap_or_else(|| {
                self.lists.push(Vec::new());
                self.lists.len() as u32 - 1
            });
            self.lists[index as usize].extend(accesses);
            Access(u64::from(index) << 32 | LISTED)
        })
    }

    #[inline(never)]
    fn add_to_list(
        &mut self,
        cell: &mut Cell,
        latest: Access,
        (mut new, bytes): (Access, u64),
        clock: &[u32],
    ) -> Result<(), Rival> {
        let list = &mut self.lists[cell[1].time() as usize];
        for old in list.iter_mut() {
            *old = old.after(&mut new, bytes, clock)?;
        }
        list.retain(|old| old.0 != 0);
        if latest.0 != 0 {
            Context::pause(|| list.push(latest));
        }
        if list.len() < 2 {
            let other = list.pop().unwrap_or_default();
            self.end(std::mem::replace(&mut cell[1], other));
        }
        cell[0] = new;
        Ok(())
    }

    fn end(&mut self, listed: Access) {
        self.lists[listed.time() as usize].clear();
        Context::pause(|| self.unused.push(listed.time()));
    }

    pub fn accesses<'a>(&'a self, cell: &'a Cell) -> impl Iterator<Item = Access> + 'a {
        let others =
            if cell[1].has(LISTED) { &self.lists[cell[1].time() as usize][..] } else { &cell[1..] };
        cell[..1].iter().chain(others).copied()
    }

    pub fn clear(&mut self, cell: &mut Cell) {
        let [_, other] = std::mem::take(cell);
        if other.has(LISTED) {
            self.end(other);
        }
    }
}

/// By number. They are raw pointers since the hooks keep copies.
#[derive(Default)]
pub(super) struct Chunks(Map<u64, *mut Chunk>);

impl Chunks {
    pub fn get_or_add(&mut self, number: usize) -> *mut Chunk {
        *self
            .0
            .entry(number as u64)
            .or_insert_with(|| Box::into_raw(Box::new([Cell::default(); CHUNK / WORD])))
    }

    /// The numbers of those that `addresses` touch, in order.
    pub fn within(&self, addresses: &Range<usize>) -> Vec<usize> {
        let numbers = addresses.start / CHUNK..addresses.end.div_ceil(CHUNK);
        if numbers.len() <= self.0.len() {
            return numbers.filter(|&number| self.0.contains_key(&(number as u64))).collect();
        }
        let known = self.0.keys().map(|&number| number as usize);
        let mut known = Vec::from_iter(known.filter(|number| numbers.contains(number)));
        known.sort_unstable();
        known
    }

    /// # Safety
    /// No copy of its pointer may be used afterwards.
    pub unsafe fn remove(&mut self, number: usize) {
        if let Some(chunk) = self.0.remove(&(number as u64)) {
            // SAFETY: it came from a box, and the caller promises the rest.
            drop(unsafe { Box::from_raw(chunk) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random accesses and synchronisations, beside a list that forgets nothing.
    #[test]
    fn dropping_accesses_loses_no_race_and_invents_none() {
        const THREADS: usize = 4;
        let (mut rng, mut races, mut longest) = (fastrand::Rng::with_seed(1), 0, 0);
        for _ in 0..20_000 {
            let (mut lists, mut cell, mut all) =
                (Lists::default(), Cell::default(), Vec::<Access>::new());
            let mut clocks = [[0; THREADS]; THREADS];
            for _ in 0..30 {
                let (me, other) = (rng.usize(..THREADS), rng.usize(..THREADS));
                for from in (0..THREADS).filter(|&from| from == other || rng.u8(..3) > 0) {
                    clocks[from][from] += u32::from(from != me);
                    clocks[me] =
                        std::array::from_fn(|thread| clocks[me][thread].max(clocks[from][thread]));
                }
                let kind = [0, 0, 0, 0, ATOMIC, ATOMIC, ATOMIC | WRITES, WRITES][rng.usize(..8)];
                let bytes = [0xff, 0x0f, 0xf0, 1, 2, 0x80][rng.usize(..6)];
                let new = Access(Access::at(me, clocks[me][me] + 1).0 | kind | bytes);
                let mut clock = clocks[me];
                clock[me] = u32::MAX;
                let expected = all.iter().any(|old| {
                    old.has(bytes)
                        && old.time() > clock[old.thread()]
                        && (old.has(WRITES) || new.has(WRITES))
                        && !(old.has(ATOMIC) && new.has(ATOMIC))
                });
                assert_eq!(
                    lists.add(&mut cell, new, &clock).is_err(),
                    expected,
                    "{new:x?} after {all:x?}"
                );
                if expected {
                    races += 1;
                    break;
                }
                all.push(new);
                longest = lists.accesses(&cell).count().max(longest);
            }
        }
        assert!(
            (2_000..19_900).contains(&races) && longest > 6,
            "{races} races, {longest} accesses"
        );
    }

    #[test]
    fn a_range_is_cut_into_words() {
        assert_eq!(Vec::from_iter(words(14..25)), [(8, 0xc0), (16, 0xff), (24, 1)]);
        assert_eq!(Vec::from_iter(words(10..12)), [(8, 0x0c)]);
    }
}
