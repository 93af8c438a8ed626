//! Vector clocks: for each thread, how much of its history is known to have happened.

use smallvec::SmallVec;

use super::ids::ThreadId;

#[derive(Debug, Default)]
pub(crate) struct VectorClock(SmallVec<[u32; 6]>);

impl Clone for VectorClock {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl VectorClock {
    #[inline]
    pub fn get(&self, thread: ThreadId) -> u32 {
        self.0.get(thread.index()).copied().unwrap_or(0)
    }

    #[inline]
    pub fn set(&mut self, thread: ThreadId, time: u32) {
        self.widen(thread.index() + 1);
        self.0[thread.index()] = time;
    }

    /// Learns all that `other` knows.
    #[inline]
    pub fn join(&mut self, other: &Self) {
        self.widen(other.0.len());
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = (*own).max(*other);
        }
    }

    /// Whether `other` knows all that this does.
    #[inline]
    pub fn is_within(&self, other: &Self) -> bool {
        let known = other.0.iter().chain(std::iter::repeat(&0));
        self.0.iter().zip(known).all(|(own, known)| own <= known)
    }

    /// Becomes `other`, or zero, and keeps its allocation.
    #[inline]
    pub fn assign(&mut self, other: Option<&Self>) {
        self.0.clear();
        self.0.extend_from_slice(other.map_or(&[], Self::times));
    }

    /// Each thread's time, by the thread's index.
    pub fn times(&self) -> &[u32] {
        &self.0
    }

    #[inline]
    fn widen(&mut self, threads: usize) {
        if self.0.len() < threads {
            self.0.resize(threads, 0);
        }
    }
}
