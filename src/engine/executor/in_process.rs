//! Schedules one after another in this process. Each is unwound when it ends.

use std::cell::RefCell;
use std::io;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;

use corosensei::stack::DefaultStack;

use super::coroutines::Coroutines;
use super::hook::adopt_this_thread;
use super::isolation::{Isolation, Job};
use super::stack::new_stack;
use super::worker::Worker;
use crate::engine::exec::{
    Cause, Choice, Context, Divergence, Execution, Executor, Next, SpinEnd, ThreadId,
};
use crate::engine::strategy::Strategy;
use crate::site::Site;

pub struct InProcess {
    /// What the body's own thread is called.
    pub main_name: Option<&'static str>,
}

impl Isolation for InProcess {
    fn serve(&self, worker: Worker<Job>) {
        serve(worker, self.main_name, |job| job());
    }
}

struct OnCoroutines<S: ?Sized> {
    worker: RefCell<Worker<Box<S>>>,
    coroutines: Coroutines<DefaultStack>,
    main_name: Option<&'static str>,
}

/// Runs a worker's requests, until there are no more. `around` is to call each job once.
pub fn serve<S: Strategy + ?Sized + 'static>(
    mut worker: Worker<Box<S>>,
    main_name: Option<&'static str>,
    around: fn(Rc<dyn Fn()>),
) {
    adopt_this_thread();
    if !worker.can_start() {
        return;
    }
    let (worker, coroutines) = (RefCell::new(worker), Coroutines::new(new_stack));
    let executor = Rc::new(OnCoroutines { worker, coroutines, main_name });
    let cx = executor.worker.borrow().context(executor.clone());
    Context::set_current(Some(cx.clone()));
    let shared = executor.clone();
    let job: Rc<dyn Fn()> = Rc::new(move || Context::unpause(|| shared.run_job(&cx)));
    let result = catch_unwind(AssertUnwindSafe(|| {
        while executor.worker.borrow_mut().has_work() {
            around(job.clone());
        }
    }));
    if let Err(payload) = result {
        executor.worker.borrow_mut().deliver_crash(&*payload);
    }
    Context::set_current(None);
    executor.worker.borrow_mut().leave();
}

impl<S: Strategy + ?Sized> OnCoroutines<S> {
    fn run_job(&self, cx: &Rc<Context>) {
        let mut worker = self.worker.borrow_mut();
        while let Some(semantics) = worker.may_continue().then(|| worker.job().begin()).flatten() {
            let (body, shared) = (worker.body(), cx.clone());
            let main = move |_| shared.run_main(&*body);
            if let Err(error) = self.coroutines.spawn(worker.stack_size(None), main) {
                return worker.fail_and_deliver(Cause::NoStack(error.to_string()));
            }
            worker.begin_schedule();
            cx.begin(semantics, worker.job().reads_steps());
            drop(worker);
            self.coroutines.run(|| self.next(cx));
            worker = self.worker.borrow_mut();
            worker.end_strategy(cx);
            worker.end_schedule(cx);
        }
        worker.deliver(cx.take_observations());
    }

    /// Has the schedule take its next step. `None` once all its threads have finished.
    #[inline]
    fn next(&self, cx: &Context) -> Option<ThreadId> {
        match cx.advance(|execution| self.worker.borrow_mut().job().pick(execution)) {
            Next::Run(thread) => Some(thread),
            Next::AllFinished => None,
            Next::Stuck => cx.abandon(),
        }
    }
}

impl<S: Strategy + ?Sized> Executor for OnCoroutines<S> {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        self.coroutines.switch(me, self.next(cx).expect("the caller has not finished"));
    }

    fn spawn(
        &self,
        _: &Context,
        _: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()> {
        let stack_size = self.worker.borrow().stack_size(stack_size);
        self.coroutines.spawn(stack_size, |_| body())
    }

    fn choose(&self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        self.worker.borrow_mut().job().choose(execution, choice)
    }

    fn spin_ended(&self, execution: &Execution, site: Site, end: SpinEnd) {
        self.worker.borrow_mut().job().spin_ended(execution, site, end);
    }

    fn give_up(&self, cx: &Context) {
        let mut worker = self.worker.borrow_mut();
        worker.end_strategy(cx);
        worker.give_up(cx);
    }

    fn main_name(&self) -> Option<&'static str> {
        self.main_name
    }
}
