//! The items in a queue, and the order in which they leave.

use std::collections::VecDeque;

use super::config::Shuffle;

#[repr(C)]
pub(super) struct Buffer<T> {
    items: VecDeque<T>,
    mixer: Option<fastrand::Rng>,
}

impl<T> Buffer<T> {
    pub fn new(shuffle: Option<Shuffle>) -> Self {
        Self {
            items: VecDeque::new(),
            mixer: shuffle.map(|shuffle| fastrand::Rng::with_seed(shuffle.seed)),
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn push(&mut self, item: T) {
        self.items.push_back(item);
    }

    /// Moves in the first `count` of `items`, or all if there are fewer.
    pub fn push_from(&mut self, items: &mut std::vec::IntoIter<T>, count: usize) {
        if count >= items.len() {
            // Passed whole, the iterator is copied as one block.
            self.items.extend(std::mem::take(items));
        } else {
            self.items.extend(items.take(count));
        }
    }

    /// Removes one item, which must be there.
    pub fn pop(&mut self) -> Option<T> {
        match &mut self.mixer {
            Some(mixer) => {
                // Drawn as a u64, so that every platform draws alike.
                let index = mixer.u64(..self.items.len() as u64);
                self.items.swap_remove_back(index as usize)
            }
            None => self.items.pop_front(),
        }
    }

    /// Removes `count` items, which must be there.
    pub fn pop_many(&mut self, count: usize) -> Vec<T> {
        if self.mixer.is_some() {
            return (0..count).filter_map(|_| self.pop()).collect();
        }
        // Two block copies of `count` items, where `drain` would move them one by one.
        self.items.rotate_left(count);
        self.items.split_off(self.items.len() - count).into()
    }

    /// Removes every item and gives up the memory.
    pub fn take_all(&mut self) -> Vec<T> {
        std::mem::take(&mut self.items).into()
    }
}
