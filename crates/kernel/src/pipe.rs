//! A pipe: a ring of pages, as in `fs/pipe.c`. So a write of up to a page is whole or not at all.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::descriptor::{events, fail, Common, Descriptor, Edge, Object, Read, Received};
use crate::descriptor::{ERROR, HANG_UP, IN, OUT};
use crate::queue::Queue;
use crate::Result;

const PAGE: usize = 4096;
const DEFAULT_PAGES: usize = 16;

struct Pipe {
    pages: RefCell<Queue>,
    most_pages: Cell<usize>,
    /// The reader and the writer.
    ends: RefCell<[Weak<PipeEnd>; 2]>,
}

pub struct PipeEnd {
    common: Common,
    pipe: Rc<Pipe>,
    writes: bool,
}

impl PipeEnd {
    /// The reader and the writer. They are one object.
    pub fn pair(object: Object) -> [Rc<Self>; 2] {
        let (pages, ends) = Default::default();
        let pipe = Rc::new(Pipe { pages, most_pages: Cell::new(DEFAULT_PAGES), ends });
        let end =
            |writes| Rc::new(Self { common: Common::new(object), pipe: pipe.clone(), writes });
        let ends = [false, true].map(end);
        pipe.ends.replace(ends.each_ref().map(Rc::downgrade));
        ends
    }

    /// `size` is a whole number of pages.
    pub fn resize(&self, size: usize) -> Result<()> {
        if size / PAGE < self.pipe.pages.borrow().messages() {
            return fail(libc::EBUSY);
        }
        self.pipe.most_pages.set(size / PAGE);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.pipe.most_pages.get() * PAGE
    }

    fn other(&self) -> Option<Rc<Self>> {
        self.pipe.ends.borrow()[usize::from(!self.writes)].upgrade()
    }

    fn is_full(&self) -> bool {
        self.pipe.pages.borrow().messages() >= self.pipe.most_pages.get()
    }
}

impl Descriptor for PipeEnd {
    fn common(&self) -> &Common {
        &self.common
    }

    fn events(&self, _: Duration) -> u32 {
        let is_alone = self.other().is_none();
        match self.writes {
            true => events([(OUT, !self.is_full()), (ERROR, is_alone)]),
            false => events([(IN, !self.pipe.pages.borrow().is_empty()), (HANG_UP, is_alone)]),
        }
    }

    fn read(&self, read: Read) -> Result<Received> {
        if self.writes {
            return fail(libc::EBADF);
        }
        let (was_full, writer) = (self.is_full(), self.other());
        let received = self.pipe.pages.borrow_mut().read_stream(read);
        if received.bytes.is_empty() && read.most > 0 && writer.is_some() {
            return fail(libc::EAGAIN);
        }
        writer.filter(|_| was_full).inspect(|writer| writer.common.signal(Edge::Room));
        Ok(received)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        let reader = match self.other() {
            _ if !self.writes => return fail(libc::EBADF),
            _ if bytes.is_empty() => return Ok(0),
            None => return fail(libc::EPIPE),
            Some(reader) => reader,
        };
        let odd = &bytes[..bytes.len() % PAGE];
        let mut taken =
            if self.pipe.pages.borrow_mut().extend_last(odd, PAGE) { odd.len() } else { 0 };
        for page in bytes[taken..].chunks(PAGE).take_while(|_| !self.is_full()) {
            self.pipe.pages.borrow_mut().push(page, None);
            taken += page.len();
        }
        if taken == 0 {
            return fail(libc::EAGAIN);
        }
        reader.common.signal(Edge::Data);
        Ok(taken)
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.pipe.pages.borrow().unread())
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.other().inspect(|other| other.common.signal(Edge::State));
    }
}
