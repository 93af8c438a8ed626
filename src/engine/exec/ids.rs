//! Threads and objects are numbered in order of creation. Tokens depend on it.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(u32);

impl ThreadId {
    pub const MAIN: Self = Self(0);

    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(u32);

impl ObjectId {
    pub const CLOCK: Self = Self(0);

    pub(super) fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a thread is called if it was given no name.
impl std::fmt::Display for ThreadId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            0 => f.write_str("main"),
            index => write!(f, "thread {index}"),
        }
    }
}

/// As much of a set of threads as it takes to tell whether two differ.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Who {
    #[default]
    Nobody,
    One(ThreadId),
    Several,
}

impl Who {
    pub fn has_other_than(self, thread: ThreadId) -> bool {
        self != Self::Nobody && self != Self::One(thread)
    }

    pub fn add(&mut self, thread: ThreadId) {
        *self = if self.has_other_than(thread) { Self::Several } else { Self::One(thread) };
    }
}
