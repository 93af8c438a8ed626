//! Model threads as shuttle's tasks.
//!
//! Coroutines are reused from one thread to the next, and a thread that is picked to
//! go on does so without calling shuttle at all: starting executions and switching
//! tasks is most of what a schedule costs, above all in a debug build.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use shuttle::scheduler::{Schedule, Scheduler, Task, TaskId};

use super::stack;
use crate::rt::ThreadId;

/// The task that runs the search, and each schedule's main thread.
pub(super) const DRIVER: usize = 0;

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
#[cfg(not(selvedge_runtime))]
pub(crate) fn provoke_hook() {
    shuttle::Runner::new(shuttle::scheduler::DfsScheduler::new(Some(1), false), config(1 << 16))
        .run(|| {});
}

/// Runs executions until one says that it is the last. Each task runs `body` with its number.
pub(super) fn run(stack_size: usize, body: impl Fn(usize) + 'static) -> std::thread::Result<()> {
    TASK_BODY.set(Some(Rc::new(body)));
    let run = || shuttle::Runner::new(ForcedScheduler, config(stack_size)).run(|| run_task(DRIVER));
    let result = catch_unwind(AssertUnwindSafe(run));
    TASK_BODY.set(None);
    result.map(drop)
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

#[derive(Default)]
pub(super) struct Coroutines {
    /// Indexed by shuttle's task id.
    all: RefCell<Vec<Coroutine>>,
    /// Each thread's task.
    tasks: RefCell<Vec<usize>>,
    switches: Cell<usize>,
}

impl Coroutines {
    pub fn begin_execution(&self) {
        *self.all.borrow_mut() = vec![Coroutine { stack_size: 0, is_free: false, next_body: None }];
        self.switches.set(0);
    }

    pub fn end_execution(&self, is_last: bool) {
        HAS_WORK.set(!is_last);
        CHOSEN.set(None);
    }

    pub fn switches(&self) -> usize {
        self.switches.get()
    }

    pub fn begin_schedule(&self) {
        self.tasks.borrow_mut().splice(.., [DRIVER]);
    }

    #[inline]
    pub fn task_of(&self, thread: ThreadId) -> usize {
        self.tasks.borrow()[thread.index()]
    }

    /// What a task other than the driver does. `leave` switches away from it.
    pub fn run_threads(&self, task: usize, run: impl Fn(Box<dyn FnOnce()>), leave: impl Fn()) {
        loop {
            // Resumed with nothing to run, the execution is ending.
            let Some(body) = self.all.borrow_mut()[task].next_body.take() else { return };
            run(body);
            self.all.borrow_mut()[task].is_free = true;
            leave();
        }
    }

    #[inline]
    pub fn switch(&self, from: usize, to: usize) {
        if from != to {
            self.switches.set(self.switches.get() + 1);
            CHOSEN.set(Some(to));
            // shuttle's sleep is a bare scheduling point.
            shuttle::thread::sleep(Duration::ZERO);
        }
    }

    /// A free task whose stack is large enough.
    pub fn find_free(&self, stack_size: usize) -> Option<usize> {
        let fits = |coroutine: &Coroutine| coroutine.is_free && coroutine.stack_size >= stack_size;
        self.all.borrow().iter().position(fits)
    }

    /// Adds a free task, for threads that need `stack_size`. shuttle gives it a stack of `mapped`.
    pub fn add(&self, stack_size: usize, mapped: usize) -> io::Result<usize> {
        // shuttle panics if it cannot map a stack.
        stack::ensure_room(mapped)?;
        let task = self.all.borrow().len();
        // Dropping the handle detaches the task.
        shuttle::thread::Builder::new().stack_size(mapped).spawn(move || run_task(task))?;
        self.all.borrow_mut().push(Coroutine { stack_size, is_free: true, next_body: None });
        Ok(task)
    }

    /// Gives a free task to the schedule's next thread.
    pub fn assign(&self, task: usize, body: Box<dyn FnOnce()>) {
        let coroutine = &mut self.all.borrow_mut()[task];
        coroutine.is_free = false;
        coroutine.next_body = Some(body);
        self.tasks.borrow_mut().push(task);
    }
}
