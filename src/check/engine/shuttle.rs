//! Model threads on shuttle's runtime.
//!
//! Each model thread rides a shuttle task, its *carrier*. Carriers are reused
//! from one schedule to the next, and a thread that is picked to go on does so
//! without calling shuttle at all: starting executions and switching tasks is
//! most of what a schedule costs, above all in a debug build.

use std::cell::{Cell, RefCell};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use shuttle::scheduler::{DfsScheduler, Schedule, Scheduler, Task, TaskId};

use super::Desk;
use crate::check::search::Strategy;
use crate::world::{Engine, Model, Next, ThreadId, World};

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

/// Has shuttle run whichever task the world picked.
struct Obedient;

impl Scheduler for Obedient {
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

struct Carrier {
    stack_size: usize,
    is_free: bool,
    load: Option<Box<dyn FnOnce()>>,
}

struct Runtime<J> {
    desk: RefCell<Desk<J>>,
    /// Indexed by shuttle's task id.
    carriers: RefCell<Vec<Carrier>>,
    carrier_of: RefCell<Vec<usize>>,
    switches: Cell<usize>,
}

/// Runs a worker's orders, until there are no more.
pub(crate) fn serve<J: Strategy + 'static>(desk: Desk<J>) {
    let config = config(desk.brief.stack_size);
    let runtime = Rc::new(Runtime {
        desk: RefCell::new(desk),
        carriers: RefCell::default(),
        carrier_of: RefCell::default(),
        switches: Cell::new(0),
    });
    let model = runtime.desk.borrow().model(runtime.clone());
    Model::set_current(Some(model.clone()));
    let shared = runtime.clone();
    TASK_BODY.set(Some(Rc::new(move |task| match task {
        DRIVER => shared.drive(&model),
        carrier => shared.carry(&model, carrier),
    })));
    let run = || shuttle::Runner::new(Obedient, config).run(|| run_task(DRIVER));
    if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
        runtime.desk.borrow_mut().deliver_crash(&*payload);
    }
    TASK_BODY.set(None);
    Model::set_current(None);
    runtime.desk.borrow_mut().leave();
}

impl<J: Strategy> Runtime<J> {
    /// One shuttle execution: as many schedules as fit.
    fn drive(&self, model: &Rc<Model>) {
        let body = self.desk.borrow().brief.body.clone();
        *self.carriers.borrow_mut() = vec![Carrier { stack_size: 0, is_free: false, load: None }];
        self.switches.set(0);
        while self.switches.get() < SWITCHES_PER_EXECUTION {
            let mut desk = self.desk.borrow_mut();
            if !desk.has_work() {
                HAS_WORK.set(false);
                break;
            }
            let Some(rules) = desk.may_continue().then(|| desk.job().begin()).flatten() else {
                desk.deliver(&mut model.world());
                continue;
            };
            desk.begin_schedule();
            drop(desk);

            model.world().reset(rules);
            self.carrier_of.borrow_mut().splice(.., [DRIVER]);
            model.run_main(&*body);
            self.hand_on(model, DRIVER);

            let mut desk = self.desk.borrow_mut();
            desk.job().end(&mut model.world());
            desk.end_schedule(model);
        }
        CHOSEN.set(None);
    }

    fn carry(&self, model: &Model, carrier: usize) {
        loop {
            // Resumed with nothing to run, the execution is ending.
            let Some(load) = self.carriers.borrow_mut()[carrier].load.take() else { return };
            load();
            self.carriers.borrow_mut()[carrier].is_free = true;
            self.hand_on(model, carrier);
        }
    }

    /// Has the world take its next step, and suspends `carrier` unless that
    /// step is its own. When the schedule is over, the driver resumes.
    fn hand_on(&self, model: &Model, carrier: usize) {
        let mut world = model.world();
        let next = loop {
            match world.next() {
                Next::Run(thread) => break self.carrier_of.borrow()[thread],
                Next::AllFinished => break DRIVER,
                Next::Stuck => {
                    drop(world);
                    model.abandon();
                }
                Next::Decide => {
                    let option = self.desk.borrow_mut().job().pick(&mut world);
                    if let Some(thread) = option.and_then(|option| world.take(option)) {
                        break self.carrier_of.borrow()[thread];
                    }
                    drop(world);
                    model.start_due_alarms();
                    world = model.world();
                }
            }
        };
        drop(world);
        if next != carrier {
            self.switches.set(self.switches.get() + 1);
            CHOSEN.set(Some(next));
            // shuttle's sleep is a bare scheduling point.
            shuttle::thread::sleep(Duration::ZERO);
        }
    }
}

impl<J: Strategy> Engine for Runtime<J> {
    fn pass(&self, model: &Model, me: ThreadId) {
        let carrier = self.carrier_of.borrow()[me];
        self.hand_on(model, carrier);
    }

    fn spawn(&self, _: &Model, _: ThreadId, stack_size: Option<usize>, body: Box<dyn FnOnce()>) {
        let stack_size = stack_size.unwrap_or(0).max(self.desk.borrow().brief.stack_size);
        let mut carriers = self.carriers.borrow_mut();
        let free =
            carriers.iter().position(|carrier| carrier.is_free && carrier.stack_size >= stack_size);
        let task = free.unwrap_or(carriers.len());
        self.carrier_of.borrow_mut().push(task);
        if let Some(carrier) = carriers.get_mut(task) {
            (carrier.is_free, carrier.load) = (false, Some(body));
            return;
        }
        carriers.push(Carrier { stack_size, is_free: false, load: Some(body) });
        drop(carriers);
        // Dropping the handle detaches the task; shuttle's spawn cannot fail.
        let _ =
            shuttle::thread::Builder::new().stack_size(stack_size).spawn(move || run_task(task));
    }

    fn choose(&self, world: &mut World, values: usize) -> usize {
        self.desk.borrow_mut().job().choose(world, values)
    }

    fn give_up(&self, model: &Model) {
        self.desk.borrow_mut().give_up(&mut model.world());
    }
}
