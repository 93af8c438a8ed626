//! Model threads as coroutines on one OS thread.
//!
//! A thread that is picked to go on does so with no switch. Any other switch goes through
//! [`Coroutines::run`]. A new thread gets the first free stack of its size, so its
//! addresses depend only on the schedule.

use std::cell::{Cell, RefCell};
use std::io;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use corosensei::stack::Stack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::engine::exec::ThreadId;

/// A thread leaves by naming the next.
type Exit = Yielder<(), ThreadId>;

pub struct Coroutines<S: Stack + 'static> {
    new_stack: fn(usize) -> io::Result<S>,
    /// Each with the size that it was made for. `None` while a thread has it.
    stacks: RefCell<Vec<(usize, Option<S>)>>,
    threads: RefCell<Vec<Thread<S>>>,
    /// Of the thread that is running. It points into that thread's own stack.
    exit: Rc<Cell<Option<NonNull<Exit>>>>,
    /// The lowest address of that stack.
    limit: Cell<usize>,
}

struct Thread<S: Stack + 'static> {
    /// `None` while it runs, and once it has returned. To drop one would unwind it, which only
    /// its schedule may do.
    coroutine: Option<ManuallyDrop<Coroutine<(), ThreadId, (), S>>>,
    stack: usize,
    limit: usize,
}

impl<S: Stack + 'static> Coroutines<S> {
    pub fn new(new_stack: fn(usize) -> io::Result<S>) -> Self {
        let (stacks, threads, exit, limit) = Default::default();
        Self { new_stack, stacks, threads, exit, limit }
    }

    /// Makes a stack before any thread needs it.
    pub fn add_stack(&self, size: usize) -> io::Result<usize> {
        let mut stacks = self.stacks.borrow_mut();
        stacks.push((size, Some((self.new_stack)(size)?)));
        Ok(stacks.len() - 1)
    }

    /// Adds the schedule's next thread, which is told the lowest address of its stack. After an error
    /// nothing has changed.
    pub fn spawn(&self, size: usize, body: impl FnOnce(usize) + 'static) -> io::Result<()> {
        let fits = |(own, stack): &(usize, Option<S>)| stack.is_some() && *own == size;
        let free = self.stacks.borrow().iter().position(fits);
        let index = free.map_or_else(|| self.add_stack(size), Ok)?;
        let stack = self.stacks.borrow_mut()[index].1.take().expect("the stack is free");
        let (limit, exit) = (stack.limit().get(), self.exit.clone());
        let coroutine = Coroutine::with_stack(stack, move |own: &Exit, ()| {
            exit.set(Some(own.into()));
            body(limit);
            exit.set(None);
        });
        let coroutine = Some(ManuallyDrop::new(coroutine));
        self.threads.borrow_mut().push(Thread { coroutine, stack: index, limit });
        Ok(())
    }

    /// Runs a schedule from its main thread. Whenever a thread returns, `next` gives the one to
    /// resume, until all have returned.
    pub fn run(&self, mut next: impl FnMut() -> Option<ThreadId>) {
        let mut chosen = Some(ThreadId::MAIN);
        while let Some(index) = chosen.map(ThreadId::index) {
            let mut threads = self.threads.borrow_mut();
            let Thread { coroutine, stack, limit } = &mut threads[index];
            let (mut coroutine, stack) = (coroutine.take().expect("it has not returned"), *stack);
            self.limit.set(*limit);
            drop(threads);
            chosen = match coroutine.resume(()) {
                CoroutineResult::Yield(other) => {
                    self.threads.borrow_mut()[index].coroutine = Some(coroutine);
                    Some(other)
                }
                CoroutineResult::Return(()) => {
                    let free = ManuallyDrop::into_inner(coroutine).into_stack();
                    self.stacks.borrow_mut()[stack].1 = Some(free);
                    next()
                }
            };
        }
        self.threads.borrow_mut().clear();
    }

    /// Suspends `me`, which is the running thread, unless it is also the `next`.
    #[inline]
    pub fn switch(&self, me: ThreadId, next: ThreadId) {
        if me != next {
            let exit = self.exit.take().expect("a thread is running");
            // SAFETY: `exit` is set only while its thread runs, and a reference to it lasts for all
            // of that thread's body. A panic out of a body ends `run`, and so the executor.
            #[expect(
                unsafe_code,
                reason = "a step is taken far below the coroutine's own function"
            )]
            unsafe { exit.as_ref() }.suspend(next);
            self.exit.set(Some(exit));
        }
    }

    /// The bytes of its stack that the running thread has not used, with the guard's.
    #[inline]
    pub fn room_left(&self) -> usize {
        let marker = 0u8;
        ptr::from_ref(&marker).addr().wrapping_sub(self.limit.get())
    }
}
