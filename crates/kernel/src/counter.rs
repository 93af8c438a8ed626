//! An eventfd.

use std::cell::Cell;
use std::time::Duration;

use crate::descriptor::{events, fail, Common, Descriptor, Edge, Object, Read, Received};
use crate::Result;

const MOST: u64 = u64::MAX - 1;

pub struct Counter {
    common: Common,
    count: Cell<u64>,
    /// A read takes one, and not all.
    is_semaphore: bool,
}

impl Counter {
    pub fn new(object: Object, count: u32, is_semaphore: bool) -> Self {
        Self { common: Common::new(object), count: Cell::new(count.into()), is_semaphore }
    }
}

impl Descriptor for Counter {
    fn common(&self) -> &Common {
        &self.common
    }

    fn events(&self, _: Duration) -> u32 {
        let count = self.count.get();
        events([(libc::EPOLLIN as u32, count > 0), (libc::EPOLLOUT as u32, count < MOST)])
    }

    fn read(&self, read: Read) -> Result<Received> {
        let taken = match self.count.get() {
            _ if read.most < size_of::<u64>() => return fail(libc::EINVAL),
            0 => return fail(libc::EAGAIN),
            _ if self.is_semaphore => 1,
            count => count,
        };
        self.count.update(|count| count - taken);
        self.common.signal(Edge::Room);
        Ok(taken.to_ne_bytes().to_vec().into())
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        match bytes.try_into().map(u64::from_ne_bytes) {
            Err(_) | Ok(u64::MAX) => fail(libc::EINVAL),
            Ok(added) if added > MOST - self.count.get() => fail(libc::EAGAIN),
            Ok(added) => {
                self.count.update(|count| count + added);
                self.common.signal(Edge::Data);
                Ok(bytes.len())
            }
        }
    }
}
