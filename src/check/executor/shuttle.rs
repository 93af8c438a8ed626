//! Model threads on shuttle's runtime.
//!
//! Each model thread runs on a shuttle task, its coroutine. Coroutines are reused
//! from one schedule to the next, and a thread that is picked to go on does so
//! without calling shuttle at all: starting executions and switching tasks is
//! most of what a schedule costs, above all in a debug build.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use shuttle::scheduler::{DfsScheduler, Schedule, Scheduler, Task, TaskId};

use super::stack;
use super::worker::WorkerState;
use crate::check::search::Strategy;
use crate::rt::{Choice, Context, Divergence, Execution, Executor, Next, SpinEnd, ThreadId};
use crate::site::Site;

/// shuttle logs every switch of an execution, so executions are kept short.
const SWITCHES_PER_EXECUTION: usize = 50_000;
/// The task that runs the search, and each schedule's main thread.
const DRIVER: usize = 0;

type TaskBody = Rc<dyn Fn(usize)>;

thread_local! {
    /// The task that shuttle is to run. `None` lets every task run to its end.
    static CHOSEN: Cell<Option<usize>> = const { Cell::new(None) };
    static HAS_WORK: Cell<bool> = const { Cell::new(true) };
    /// What a task does. shuttle wants `Send` closures, so they find it here.
    static TASK_BODY: RefCell<Option<TaskBody>> = const { RefCell::new(None) };
}

/// Has shuttle run whichever task the strategy picked.
struct ForcedScheduler;

impl Scheduler for ForcedScheduler {
    fn new_execution(&mut self) -> Option<Schedule> {
        CHOSEN.set(Some(DRIVER));
        HAS_WORK.get().then(|| Schedule::new(0))
    }

    fn next_task(&mut self, runnable: &[&Task], _: Option<TaskId>, _: bool) -> Option<TaskId> {
        CHOSEN.get().map(TaskId::from).or(runnable.first().map(|task| task.id()))
    }

    fn next_u64(&mut self) -> u64 {
        0
    }
}

fn config(stack_size: usize) -> shuttle::Config {
    let mut config = shuttle::Config::new();
    config.stack_size = stack_size;
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.max_steps = shuttle::MaxSteps::None;
    config
}

/// Makes shuttle install its panic hook now.
pub(crate) fn provoke_hook() {
    shuttle::Runner::new(DfsScheduler::new(Some(1), false), config(1 << 16)).run(|| {});
}

fn run_task(task: usize) {
    if let Some(body) = TASK_BODY.with_borrow(Option::clone) {
        body(task);
    }
}

struct Coroutine {
    stack_size: usize,
    is_free: bool,
    next_body: Option<Box<dyn FnOnce()>>,
}

struct OnShuttle<J> {
    worker: RefCell<WorkerState<J>>,
    /// Indexed by shuttle's task id.
    coroutines: RefCell<Vec<Coroutine>>,
    /// Each thread's task.
    tasks: RefCell<Vec<usize>>,
    switches: Cell<usize>,
}

/// Runs a worker's requests, until there are no more.
pub(crate) fn serve<J: Strategy + 'static>(mut worker: WorkerState<J>) {
    if !worker.can_start() {
        return;
    }
    let config = config(worker.stack_size(None));
    let executor = Rc::new(OnShuttle {
        worker: RefCell::new(worker),
        coroutines: RefCell::default(),
        tasks: RefCell::default(),
        switches: Cell::new(0),
    });
    let cx = executor.worker.borrow().context(executor.clone());
    Context::set_current(Some(cx.clone()));
    let shared = executor.clone();
    TASK_BODY.set(Some(Rc::new(move |task| match task {
        DRIVER => shared.drive(&cx),
        task => shared.run_threads(&cx, task),
    })));
    let run = || shuttle::Runner::new(ForcedScheduler, config).run(|| run_task(DRIVER));
    if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
        executor.worker.borrow_mut().deliver_crash(&*payload);
    }
    TASK_BODY.set(None);
    Context::set_current(None);
    executor.worker.borrow_mut().leave();
}

impl<J: Strategy> OnShuttle<J> {
    /// One shuttle execution: as many schedules as fit.
    fn drive(&self, cx: &Rc<Context>) {
        let body = self.worker.borrow().body();
        *self.coroutines.borrow_mut() =
            vec![Coroutine { stack_size: 0, is_free: false, next_body: None }];
        self.switches.set(0);
        while self.switches.get() < SWITCHES_PER_EXECUTION {
            let mut worker = self.worker.borrow_mut();
            if !worker.has_work() {
                HAS_WORK.set(false);
                break;
            }
            let Some(semantics) = worker.may_continue().then(|| worker.job().begin()).flatten()
            else {
                worker.deliver(cx.take_observations());
                continue;
            };
            worker.begin_schedule();
            cx.begin(semantics, worker.job().reads_steps());
            drop(worker);

            self.tasks.borrow_mut().splice(.., [DRIVER]);
            cx.run_main(&*body);
            self.switch_from(cx, DRIVER);

            self.end_strategy(cx);
            self.worker.borrow_mut().end_schedule(cx);
        }
        CHOSEN.set(None);
    }

    fn end_strategy(&self, cx: &Context) {
        let result = self.worker.borrow_mut().job().end(&cx.view());
        if let Err(cause) = result {
            cx.fail_afterwards(cause);
        }
    }

    fn run_threads(&self, cx: &Context, task: usize) {
        loop {
            // Resumed with nothing to run, the execution is ending.
            let Some(body) = self.coroutines.borrow_mut()[task].next_body.take() else { return };
            body();
            self.coroutines.borrow_mut()[task].is_free = true;
            self.switch_from(cx, task);
        }
    }

    /// Has the schedule take its next step, and suspends `task` unless that step
    /// is its own. When the schedule is over, the driver resumes.
    fn switch_from(&self, cx: &Context, task: usize) {
        let next = match cx.advance(|execution| self.worker.borrow_mut().job().pick(execution)) {
            Next::Run(thread) => self.tasks.borrow()[thread.index()],
            Next::AllFinished => DRIVER,
            Next::Stuck => cx.abandon(),
        };
        if next != task {
            self.switches.set(self.switches.get() + 1);
            CHOSEN.set(Some(next));
            // shuttle's sleep is a bare scheduling point.
            shuttle::thread::sleep(Duration::ZERO);
        }
    }

    /// A free coroutine whose stack is large enough, made now if need be.
    fn free_coroutine(&self, stack_size: usize) -> io::Result<usize> {
        let fits = |coroutine: &Coroutine| coroutine.is_free && coroutine.stack_size >= stack_size;
        if let Some(task) = self.coroutines.borrow().iter().position(fits) {
            return Ok(task);
        }
        // shuttle panics if it cannot map a stack.
        stack::ensure_room(stack_size)?;
        let task = self.coroutines.borrow().len();
        // Dropping the handle detaches the task.
        shuttle::thread::Builder::new().stack_size(stack_size).spawn(move || run_task(task))?;
        self.coroutines.borrow_mut().push(Coroutine { stack_size, is_free: true, next_body: None });
        Ok(task)
    }
}

impl<J: Strategy> Executor for OnShuttle<J> {
    fn suspend(&self, cx: &Context, me: ThreadId) {
        let task = self.tasks.borrow()[me.index()];
        self.switch_from(cx, task);
    }

    fn spawn(
        &self,
        _: &Context,
        _: ThreadId,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce()>,
    ) -> io::Result<()> {
        let stack_size = self.worker.borrow().stack_size(stack_size);
        let task = self.free_coroutine(stack_size)?;
        let coroutine = &mut self.coroutines.borrow_mut()[task];
        coroutine.is_free = false;
        coroutine.next_body = Some(body);
        self.tasks.borrow_mut().push(task);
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
