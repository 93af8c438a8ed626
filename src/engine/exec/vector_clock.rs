//! Vector clocks: for each thread, how much of its history is known to have happened.

use super::ids::ThreadId;

/// Nearly every step copies or joins several clocks. With a fixed length that takes no loop and no call.
const INLINE: usize = 8;

#[derive(Clone, Debug)]
enum Times {
    Inline([u32; INLINE]),
    Spilled(Vec<u32>),
}

#[derive(Clone, Debug)]
pub(crate) struct VectorClock(Times);

impl Default for VectorClock {
    #[inline]
    fn default() -> Self {
        Self(Times::Inline([0; INLINE]))
    }
}

#[inline(always)]
fn raise(own: &mut [u32], other: &[u32]) {
    own.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl VectorClock {
    #[inline]
    pub fn get(&self, thread: ThreadId) -> u32 {
        self.times().get(thread.index()).copied().unwrap_or(0)
    }

    #[inline]
    pub fn set(&mut self, thread: ThreadId, time: u32) {
        match &mut self.0 {
            Times::Inline(own) if thread.index() < INLINE => own[thread.index()] = time,
            _ => self.spill(thread.index() + 1)[thread.index()] = time,
        }
    }

    /// Learns all that `other` knows.
    #[inline]
    pub fn join(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (Times::Inline(own), Times::Inline(other)) => raise(own, other),
            _ => self.join_spilled(other.times()),
        }
    }

    #[cold]
    fn join_spilled(&mut self, other: &[u32]) {
        raise(self.spill(other.len()), other);
    }

    /// Whether `other` knows all that this does.
    #[inline]
    pub fn is_within(&self, other: &Self) -> bool {
        let known = other.times().iter().chain(std::iter::repeat(&0));
        self.times().iter().zip(known).all(|(own, known)| own <= known)
    }

    /// Becomes `other`, or zero, and keeps its allocation.
    #[inline]
    pub fn assign(&mut self, other: Option<&Self>) {
        match (&mut self.0, other.map(|other| &other.0)) {
            (Times::Inline(own), Some(Times::Inline(other))) => *own = *other,
            (Times::Inline(own), None) => *own = [0; INLINE],
            _ => self.assign_spilled(other.map_or(&[], Self::times)),
        }
    }

    #[cold]
    fn assign_spilled(&mut self, other: &[u32]) {
        let times = self.spill(0);
        times.clear();
        times.extend_from_slice(other);
    }

    /// Each thread's time, by the thread's index. Any thread beyond the end has zero.
    #[inline]
    pub fn times(&self) -> &[u32] {
        match &self.0 {
            Times::Inline(times) => times,
            Times::Spilled(times) => times,
        }
    }

    /// Moves the times to the heap, with room for so many threads.
    fn spill(&mut self, threads: usize) -> &mut Vec<u32> {
        if let Times::Inline(times) = &self.0 {
            self.0 = Times::Spilled(times.to_vec());
        }
        let Times::Spilled(times) = &mut self.0 else { unreachable!("it has just spilled") };
        times.resize(times.len().max(threads), 0);
        times
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(times: &[(usize, u32)]) -> VectorClock {
        let mut clock = VectorClock::default();
        times.iter().for_each(|&(thread, time)| clock.set(ThreadId::from_index(thread), time));
        clock
    }

    fn is_same(a: &VectorClock, b: &VectorClock) -> bool {
        a.is_within(b) && b.is_within(a)
    }

    #[test]
    fn short_and_long_clocks_mix() {
        let (short, long) = (clock(&[(0, 2), (7, 1)]), clock(&[(0, 1), (7, 3), (8, 4)]));
        for (mut own, other) in [(short.clone(), &long), (long.clone(), &short)] {
            assert!(!own.is_within(other));
            own.join(other);
            assert!(is_same(&own, &clock(&[(0, 2), (7, 3), (8, 4)])));
            own.assign(Some(other));
            assert!(is_same(&own, other));
            own.assign(None);
            assert!(is_same(&own, &VectorClock::default()));
        }
    }
}
