//! A thread's life: its start, its result, its thread-locals and its exit.
//!
//! As in std, a thread first lets go of its result, which `is_finished` sees. Then
//! its closure is gone, which a scope waits for. Last, its thread-locals are
//! destroyed, which `join` waits for.

use std::any::Any;
use std::io;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use super::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::fault::{Cause, Sequel};
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::injection::Mishap;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{ObjectKind, Ref, Signal};
use crate::engine::exec::op::{Access, Op, OpKind, PendingOp};
use crate::engine::exec::threads::Signals;
use crate::site::Site;

/// Linux's `EAGAIN`, which is what it gives when it cannot start a thread.
const NO_RESOURCES: i32 = 11;

/// A thread of one schedule, as its spawner knows it.
#[derive(Clone, Copy, Debug)]
pub struct Child {
    epoch: u64,
    thread: ThreadId,
    spawned: Site,
}

impl Child {
    pub fn thread(self) -> ThreadId {
        self.thread
    }
}

impl Context {
    /// Starts a model thread. It never switches, so the child runs only after the
    /// caller has recorded it. After an error, `body` has been dropped.
    pub fn spawn(
        self: &Rc<Self>,
        name: Option<Arc<str>>,
        stack_size: Option<usize>,
        site: Site,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<Child> {
        self.unwind_if_ended();
        self.leave_loop();
        if self.inject(None, &[Mishap::NoThread]).is_some() {
            self.execution().set_dropping_closure(true);
            drop(body);
            self.execution().set_dropping_closure(false);
            return Err(io::Error::from_raw_os_error(NO_RESOURCES));
        }
        self.add_thread(name, stack_size, site, body)
    }

    pub(super) fn add_thread(
        self: &Rc<Self>,
        name: Option<Arc<str>>,
        stack_size: Option<usize>,
        site: Site,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<Child> {
        let (cx, next) = (self.clone(), self.execution().threads().next_id());
        self.executor.spawn(self, next, stack_size, Box::new(move || cx.run_thread(site, body)))?;
        let mut execution = self.execution();
        let thread = execution.add_child(name, Op::at(OpKind::Spawn, site));
        Ok(Child { epoch: execution.epoch(), thread, spawned: site })
    }

    /// Runs the main thread of a schedule.
    pub fn run_main(&self, body: &dyn Fn()) {
        // Holding timeouts back changes a model's timing, so the usual timing is checked too.
        let semantics = *self.execution().semantics();
        if semantics.refinements.usual_timing && self.choose_among(2) == 1 {
            self.execution().time().allow_lost_wakeups();
        }
        self.run_thread(Location::caller(), body);
    }

    fn run_thread(&self, site: Site, body: impl FnOnce()) {
        let me = self.current_thread();
        let Signals { published, returned, exited, .. } = self.execution().me().signals();
        let has_panicked = self.survive(move || {
            self.hidden_switch(site);
            self.unwind_if_ended();
            body();
        });
        // Any other thread catches its own panic, so this one is from its result's destructor.
        if has_panicked {
            self.execution().fail_panic((me != ThreadId::MAIN).then_some(Sequel::AtThreadExit));
        }
        self.leave_loop();
        let mut execution = self.execution();
        if !execution.is_raised(published) {
            execution.set_signal(published, true);
        }
        execution.set_signal(returned, true);
        execution.release(returned, Part::Whole);
        execution.memory().into_iter().for_each(|memory| memory.note_return(me));
        drop(execution);
        self.destroy_locals(site);
        self.leave_loop();

        let mut execution = self.execution();
        execution.expect_as_before(u64::MAX, None);
        execution.set_signal(exited, true);
        execution.release(exited, Part::Whole);
        execution.memory().into_iter().for_each(|memory| memory.finish(me));
        execution.finish_current();
    }

    /// Has the current thread run `action` with the destructors of its thread-locals, latest first.
    pub fn at_thread_exit(&self, action: impl FnOnce() + 'static) {
        struct RunOnDrop<F: FnOnce()>(Option<F>);

        impl<F: FnOnce()> Drop for RunOnDrop<F> {
            fn drop(&mut self) {
                self.0.take().into_iter().for_each(|action| action());
            }
        }

        // No key is at this address.
        self.set_local(self.current_thread(), usize::MAX, Rc::new(RunOnDrop(Some(action))), true);
    }

    fn destroy_locals(&self, site: Site) {
        loop {
            let Some(local) = self.execution().me().locals().take_next() else { return };
            self.hidden_switch(site);
            if self.survive(|| drop(local)) {
                self.execution().fail_panic(Some(Sequel::AtThreadExit));
            }
        }
    }

    /// Precedes the current thread's letting go of its result.
    pub(crate) fn publish_result(&self, site: Site) {
        let published = self.execution().me().signals().published;
        self.leave_loop();
        self.before_release(Op::at(OpKind::Silent, site), published.into());
        let mut execution = self.execution();
        execution.set_signal(published, true);
        execution.release(published, Part::Whole);
    }

    /// Precedes the dropping of a handle whose result has a destructor, which
    /// whoever lets go last runs.
    pub(crate) fn drop_handle(&self, child: Child) {
        if child.epoch == self.execution().epoch() {
            self.need_release_steps();
            let published = self.execution().threads()[child.thread].signals().published;
            self.step_in_destructor(PendingOp::on(
                Op::at(OpKind::DropHandle, child.spawned),
                Access::read(published),
            ));
            self.acquire_result(child);
        }
    }

    /// If the thread has let go of its result, that happens before what the current one does next.
    pub(crate) fn acquire_result(&self, child: Child) {
        let mut execution = self.execution();
        if child.epoch == execution.epoch() {
            let published = execution.threads()[child.thread].signals().published;
            execution.acquire(published, Part::Whole);
        }
    }

    /// `None`, after failing the check, for a thread of an earlier schedule.
    fn signals_of(&self, child: Child) -> Option<Signals> {
        let mut execution = self.execution();
        if child.epoch == execution.epoch() {
            return Some(execution.threads()[child.thread].signals());
        }
        execution.fail(Cause::CarriedOver {
            kind: ObjectKind::Thread(child.thread),
            created: child.spawned,
        });
        drop(execution);
        self.unwind_if_ended();
        None
    }

    /// Returns only once the thread has exited, though it may unwind instead.
    pub(crate) fn join(&self, child: Child, site: Site) {
        if let Some(signals) = self.signals_of(child) {
            let is_own = child.thread == self.current_thread();
            assert!(!is_own, "failed to join thread: Resource deadlock avoided");
            self.wait_for_thread(child.thread, signals.exited, site);
        }
    }

    /// Returns only once the thread's closure is gone, though it may unwind instead.
    pub(crate) fn join_scoped(&self, child: Child, site: Site) {
        if let Some(signals) = self.signals_of(child) {
            self.wait_for_thread(child.thread, signals.returned, site);
            self.execution().me().count_inner_park();
        }
    }

    fn wait_for_thread(&self, thread: ThreadId, signal: Ref<Signal>, site: Site) {
        self.step(PendingOp::signal(Op::at(OpKind::Join, site), signal).about(signal));
        if !self.execution().is_raised(signal) {
            // A scope's borrows would end too soon, so this thread must never go on.
            self.abandon();
        }
        let mut execution = self.execution();
        if execution.semantics().rules.joins_receive_panics() {
            execution.thread_mut(thread).panics_mut().mark_joined();
        }
        execution.acquire(signal, Part::Whole);
        let me = execution.current();
        execution.symmetry().join(me, thread);
    }

    pub(crate) fn is_finished(&self, child: Child, site: Site) -> bool {
        let Some(Signals { published, .. }) = self.signals_of(child) else { return true };
        self.need_release_steps();
        self.step(PendingOp::on(Op::at(OpKind::PollThread, site), Access::read(published)));
        let mut execution = self.execution();
        let is_finished = execution.is_raised(published);
        execution.observe(is_finished.into());
        execution.show(Value::Finished(is_finished));
        is_finished
    }

    pub fn current_thread(&self) -> ThreadId {
        self.execution().current()
    }

    /// What the body's own thread is called.
    pub(crate) fn main_name(&self) -> Option<&'static str> {
        self.executor.main_name()
    }

    /// A number that stands for the thread in every schedule, and the name that it was given.
    pub(crate) fn identity_of(&self, thread: ThreadId) -> (u64, Option<Arc<str>>) {
        let execution = self.execution();
        (execution.threads()[thread].key(), execution.threads()[thread].name().cloned())
    }

    /// A thread's value of the thread-local at `key`: `None` if it was never
    /// made, and `Some(None)` if it has been destroyed.
    pub(crate) fn local(&self, thread: ThreadId, key: usize) -> Option<Option<Rc<dyn Any>>> {
        self.execution().thread_mut(thread).locals().get(key)
    }

    pub(crate) fn set_local(
        &self,
        thread: ThreadId,
        key: usize,
        value: Rc<dyn Any>,
        is_destroyed_at_exit: bool,
    ) {
        self.execution().thread_mut(thread).locals().insert(key, value, is_destroyed_at_exit);
    }
}
