//! Schedules on shuttle's runtime, one after another in this process.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use super::coroutines::{self, Coroutines, DRIVER};
use super::worker::WorkerState;
use crate::check::search::Strategy;
use crate::rt::{Choice, Context, Divergence, Execution, Executor, Next, SpinEnd, ThreadId};
use crate::site::Site;

/// shuttle logs every switch of an execution, so executions are kept short.
const SWITCHES_PER_EXECUTION: usize = 50_000;

struct OnShuttle<J> {
    worker: RefCell<WorkerState<J>>,
    coroutines: Coroutines,
}

/// Runs a worker's requests, until there are no more.
pub(crate) fn serve<J: Strategy + 'static>(mut worker: WorkerState<J>) {
    if !worker.can_start() {
        return;
    }
    let stack_size = worker.stack_size(None);
    let executor =
        Rc::new(OnShuttle { worker: RefCell::new(worker), coroutines: Coroutines::default() });
    let cx = executor.worker.borrow().context(executor.clone());
    Context::set_current(Some(cx.clone()));
    let shared = executor.clone();
    let result = coroutines::run(stack_size, move |task| match task {
        DRIVER => shared.drive(&cx),
        task => {
            shared.coroutines.run_threads(task, |body| body(), || shared.switch_from(&cx, task))
        }
    });
    if let Err(payload) = result {
        executor.worker.borrow_mut().deliver_crash(&*payload);
    }
    Context::set_current(None);
    executor.worker.borrow_mut().leave();
}

impl<J: Strategy> OnShuttle<J> {
    /// One shuttle execution: as many schedules as fit.
    fn drive(&self, cx: &Rc<Context>) {
        let body = self.worker.borrow().body();
        self.coroutines.begin_execution();
        while self.coroutines.switches() < SWITCHES_PER_EXECUTION {
            let mut worker = self.worker.borrow_mut();
            if !worker.has_work() {
                return self.coroutines.end_execution(true);
            }
            let Some(semantics) = worker.may_continue().then(|| worker.job().begin()).flatten()
            else {
                worker.deliver(cx.take_observations());
                continue;
            };
            worker.begin_schedule();
            cx.begin(semantics, worker.job().reads_steps());
            drop(worker);

            self.coroutines.begin_schedule();
            cx.run_main(&*body);
            self.switch_from(cx, DRIVER);

            self.end_strategy(cx);
            self.worker.borrow_mut().end_schedule(cx);
        }
        self.coroutines.end_execution(false);
    }

    fn end_strategy(&self, cx: &Context) {
        let result = self.worker.borrow_mut().job().end(&cx.view());
        if let Err(cause) = result {
            cx.fail_afterwards(cause);
        }
    }

    /// Has the schedule take its next step, and suspends `task` unless that step
    /// is its own. When the schedule is over, the driver resumes.
    fn switch_from(&self, cx: &Context, task: usize) {
        let next = match cx.advance(|execution| self.worker.borrow_mut().job().pick(execution)) {
            Next::Run(thread) => self.coroutines.task_of(thread),
            Next::AllFinished => DRIVER,
            Next::Stuck => cx.abandon(),
        };
        self.coroutines.switch(task, next);
    }
}

impl<J: Strategy> Executor for OnShuttle<J> {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        self.switch_from(cx, self.coroutines.task_of(me));
    }

    fn spawn(
        &self,
        _: &Context,
        _: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()> {
        let stack_size = self.worker.borrow().stack_size(stack_size);
        let free = self.coroutines.find_free(stack_size);
        self.coroutines
            .assign(free.map_or_else(|| self.coroutines.add(stack_size, stack_size), Ok)?, body);
        Ok(())
    }

    fn choose(&self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        self.worker.borrow_mut().job().choose(execution, choice)
    }

    fn spin_ended(&self, execution: &Execution, site: Site, end: SpinEnd) {
        self.worker.borrow_mut().job().spin_ended(execution, site, end);
    }

    fn give_up(&self, cx: &Context) {
        self.end_strategy(cx);
        self.worker.borrow_mut().give_up(cx);
    }
}
