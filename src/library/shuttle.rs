//! `Check::shuttle`: shuttle's own PCT scheduler picks the threads, under the engine's rules.
//!
//! That scheduler picks among shuttle's tasks, which exist only within an execution of shuttle's. So
//! each job runs in one, where two idle tasks stand for each model thread: one for its ordinary
//! steps, and one for its early timeouts and spurious wake-ups. At each decision the job comes to a
//! scheduling point, and the scheduler is shown the tasks of the options.

use std::cell::{Cell, RefCell};
use std::panic;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use shuttle::scheduler::{PctScheduler, Schedule, Scheduler, Task, TaskId};

use super::host::MAIN_NAME;
use crate::engine::check::{Check, Method, Peer};
use crate::engine::exec::{
    mix, Cause, Choice, Divergence, Execution, Observations, Semantics, Transition,
};
use crate::engine::executor::{explore_on, serve, Plan};
use crate::engine::search::Findings;
use crate::engine::strategy::{Search, Strategy};

/// Schedules take turns among depths from 1 to this, each with a scheduler of its own. A depth is
/// one more than PCT's change points, and a short model has room for few of those.
const DEPTHS: usize = 3;
/// shuttle logs every decision of an execution, so jobs are kept short.
const SCHEDULES_PER_JOB: u64 = 100;
/// One choice in this many may take a value other than the ordinary one.
const UNUSUAL_SHARE: u64 = 3;
const SEED_VARIABLE: &str = "SHUTTLE_RANDOM_SEED";
/// The task that runs the job.
const DRIVER: usize = 0;
const DRIVER_STACK: usize = 1 << 20;
const IDLE_STACK: usize = 64 << 10;

static SHUTTLE: Peer =
    Peer { name: "shuttle", is_sampled: true, most_steps: u32::MAX, objection, search };

impl Check {
    /// A second opinion, in which shuttle's own PCT scheduler picks the threads of so many schedules.
    ///
    /// A timeout or a spurious wake-up is offered to it as a task of its own, so it finds what
    /// shuttle alone cannot. A failure is shrunk and replayed like any other.
    ///
    /// ```
    /// use selvedge::check::Check;
    /// use selvedge::sim::{sync::mpsc, thread, time::Duration};
    ///
    /// let result = Check::shuttle(100).run(|| {
    ///     let (tx, rx) = mpsc::channel();
    ///     thread::spawn(move || tx.send(1));
    ///     assert_eq!(rx.recv_timeout(Duration::from_secs(60)), Ok(1));
    /// });
    /// assert!(result.unwrap_err().to_string().contains("TIMEOUT"));
    /// ```
    pub fn shuttle(schedules: u64) -> Self {
        Self::new(Method::Peer(&SHUTTLE), Some(schedules)).hidden_switches(0)
    }
}

fn objection(_: &Semantics) -> Option<String> {
    let why = "shuttle would use it in place of this check's seed; unset it, and use SELVEDGE_SEED";
    std::env::var_os(SEED_VARIABLE).map(|_| format!("{SEED_VARIABLE} is set, and {why}"))
}

fn search(semantics: Semantics, seed: u64, plan: &Plan<'_>) -> Findings {
    let mut jobs = Jobs { semantics: semantics.with_distinct_threads(), seed, issued: 0 };
    let outcome =
        explore_on(&mut jobs, plan, Arc::new(|worker| serve(worker, MAIN_NAME, within_shuttle)));
    Findings::of_sample(outcome, plan, seed)
}

/// A decision that the job has put to the scheduler.
struct Question {
    scheduler: Box<PctScheduler>,
    tasks: Vec<usize>,
    /// The task that was picked last, and then the answer.
    picked: usize,
}

thread_local! {
    /// shuttle wants a `Send` closure, so it finds the job here.
    static JOB: Cell<Option<Rc<dyn Fn()>>> = const { Cell::new(None) };
    static QUESTION: RefCell<Option<Question>> = const { RefCell::new(None) };
}

/// Answers the job's questions, and lets no other task run until the job has returned.
struct Relay {
    has_begun: bool,
}

impl Scheduler for Relay {
    fn new_execution(&mut self) -> Option<Schedule> {
        (!std::mem::replace(&mut self.has_begun, true)).then(|| Schedule::new(0))
    }

    fn next_task(&mut self, runnable: &[&Task], _: Option<TaskId>, _: bool) -> Option<TaskId> {
        QUESTION.with_borrow_mut(|question| {
            if let Some(Question { scheduler, tasks, picked }) = question {
                let offered = Vec::from_iter(tasks.iter().map(|&task| runnable[task]));
                *picked = scheduler.next_task(&offered, Some((*picked).into()), false)?.into();
            }
            Some(runnable[DRIVER].id())
        })
    }

    fn next_u64(&mut self) -> u64 {
        0
    }
}

fn within_shuttle(job: Rc<dyn Fn()>) {
    let mut config = shuttle::Config::new();
    config.stack_size = DRIVER_STACK;
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.max_steps = shuttle::MaxSteps::None;
    JOB.set(Some(job));
    let run = || JOB.take().into_iter().for_each(|job| job());
    shuttle::Runner::new(Relay { has_begun: false }, config).run(run);
}

/// Has shuttle set its panic hook now, and discards that: it adds two lines to every panic.
pub(super) fn settle_hook() {
    let outer: Arc<dyn Fn(&panic::PanicHookInfo<'_>) + Send + Sync> = panic::take_hook().into();
    let meanwhile = outer.clone();
    panic::set_hook(Box::new(move |info| meanwhile(info)));
    within_shuttle(Rc::new(|| {}));
    panic::set_hook(Box::new(move |info| outer(info)));
}

struct Jobs {
    semantics: Semantics,
    seed: u64,
    issued: u64,
}

impl Search for Jobs {
    type Job = Box<Pct>;

    fn next_job(&mut self, available: u64) -> Option<(Box<Pct>, u64)> {
        self.issued += 1;
        let (semantics, seed) = (self.semantics, mix(mix(3, self.seed), self.issued));
        let (schedulers, has_decided) = Default::default();
        let job =
            Pct { semantics, seed, schedulers, has_decided, turn: 0, tasks: 1, picked: 1, salt: 0 };
        Some((Box::new(job), available.min(SCHEDULES_PER_JOB)))
    }

    fn absorb(&mut self, _: Box<Pct>, _: &Observations) {}
}

struct Pct {
    semantics: Semantics,
    seed: u64,
    schedulers: [Option<Box<PctScheduler>>; DEPTHS],
    /// A scheduler refuses to go on from a first schedule that had no decision.
    has_decided: [bool; DEPTHS],
    /// The one that has this schedule.
    turn: usize,
    /// How many shuttle has.
    tasks: usize,
    picked: usize,
    /// Picks the waits that may end early in this schedule. Otherwise the first would spend the budget.
    salt: u64,
}

impl Pct {
    fn below(&mut self, bound: u64) -> u64 {
        self.schedulers[self.turn].as_mut().expect("a schedule has begun").next_u64() % bound
    }

    /// `None` for an option that is not offered.
    fn task_of(&self, execution: &Execution, option: Transition) -> Option<usize> {
        let (thread, is_optional) = (option.thread.index(), execution.is_optional(option));
        let wait = mix(mix(self.salt, thread as u64), execution.serial(option.thread).into());
        (!is_optional || wait >> 63 == 0).then_some(1 + 2 * thread + usize::from(is_optional))
    }

    fn ask(&mut self, tasks: Vec<usize>) -> usize {
        while tasks.iter().any(|&task| task >= self.tasks) {
            let idle = shuttle::thread::Builder::new().stack_size(IDLE_STACK).spawn(|| {});
            drop(idle.expect("shuttle starts a task, or panics"));
            self.tasks += 1;
        }
        self.has_decided[self.turn] |= tasks.len() > 1;
        let scheduler = self.schedulers[self.turn].take().expect("a schedule has begun");
        QUESTION.set(Some(Question { scheduler, tasks, picked: self.picked }));
        // shuttle's sleep is a bare scheduling point.
        shuttle::thread::sleep(Duration::ZERO);
        let Question { scheduler, picked, .. } = QUESTION.take().expect("the relay leaves it");
        (self.schedulers[self.turn], self.picked) = (Some(scheduler), picked);
        picked
    }
}

impl Strategy for Pct {
    fn begin(&mut self) -> Option<Semantics> {
        self.turn = (self.turn + 1) % DEPTHS;
        if !self.has_decided[self.turn] {
            self.seed = mix(self.seed, 1);
            let scheduler = PctScheduler::new_from_seed(self.seed, self.turn + 1, usize::MAX);
            self.schedulers[self.turn] = Some(Box::new(scheduler));
        }
        self.schedulers[self.turn].as_mut()?.new_execution()?;
        (self.picked, self.salt) = (1, self.below(u64::MAX));
        Some(self.semantics)
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let options = execution.options().iter();
        let offers = Vec::from_iter(options.map(|&option| self.task_of(execution, option)));
        let mut tasks = Vec::from_iter(offers.iter().flatten().copied());
        tasks.sort_unstable();
        tasks.dedup();
        let task = Some(self.ask(tasks));
        let ways = Vec::from_iter((0..offers.len()).filter(|&option| offers[option] == task));
        Ok(ways[self.below(ways.len() as u64) as usize])
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        let is_ordinary = match choice {
            Choice::Value(_) => false,
            Choice::Turns(_) => true,
            Choice::Spin(_) | Choice::Delay | Choice::Weak { .. } => self.below(UNUSUAL_SHARE) > 0,
        };
        Ok(if is_ordinary { 0 } else { self.below(choice.values() as u64) as usize })
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        self.semantics.refinements = execution.needed_semantics().refinements;
        Ok(())
    }
}
