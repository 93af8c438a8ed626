//! Polling a future inside a check, with the timers that it has started.
//!
//! A waker is the user's code. So none is called, cloned or dropped while the list of timers
//! is borrowed.

use std::cell::{Cell, RefCell};
use std::future::Future;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};

use crate::engine::exec::sorted_by;
use crate::engine::exec::sync::{Task, TaskWait};
use crate::engine::exec::{Child, Context, Handle, Ref, TaskTimer};
use crate::engine::sim::private::share;
use crate::site::Site;

/// Where a task's wake-ups and aborts go.
pub(super) type Inbox = Arc<Handle<Task>>;

/// A model thread keeps its innermost driver among its thread-locals, under this one's address.
static CURRENT: u8 = 0;
type Current = RefCell<Option<Rc<Driver>>>;

/// Its count of owners says whether the task's waker is still held.
struct TaskWaker(Inbox);

pub(super) struct Driver {
    cx: Rc<Context>,
    inbox: Inbox,
    task: Ref<Task>,
    is_spawned: bool,
    own_waker: Weak<TaskWaker>,
    timers: RefCell<Vec<Entry>>,
    timers_added: Cell<u32>,
    /// What the latest poll did.
    yielded_at: Cell<Option<Site>>,
    awaited: Cell<Option<Child>>,
}

struct Entry {
    number: u32,
    timer: TaskTimer,
    waker: Waker,
    /// Its waker is not the task's own, so polling the task may not poll the timer.
    is_indirect: bool,
    has_waited: bool,
}

/// A timer's place in a driver's list. It stays there until it fires or is withdrawn.
#[derive(Debug)]
pub(super) struct Registration {
    inbox: Inbox,
    number: u32,
    waker: Waker,
    site: Site,
}

/// Makes a driver its thread's innermost one, until it is dropped.
struct Scope {
    current: Rc<Current>,
    outer: Option<Rc<Driver>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some((cx, task)) = self.0.find_if_current() {
            cx.task_wake(task, self.0.created());
        }
    }
}

/// `None` if the task was aborted.
pub(super) fn run<F: Future>(inbox: Inbox, is_spawned: bool, future: F) -> Option<F::Output> {
    let own_waker = share(TaskWaker(inbox.clone()));
    let driver = Rc::new(Driver::new(inbox, is_spawned, Arc::downgrade(&own_waker)));
    driver.cx.task_begin(driver.task);
    let scope = Scope::enter(driver.clone());
    let output = driver.poll_to_end(future, &own_waker.into());
    drop(scope);
    driver.hand_over();
    output
}

impl Driver {
    fn new(inbox: Inbox, is_spawned: bool, own_waker: Weak<TaskWaker>) -> Self {
        let (cx, task) = inbox.find().expect("a model's task runs in the model");
        Self {
            cx,
            inbox,
            task,
            is_spawned,
            own_waker,
            timers: RefCell::default(),
            timers_added: Cell::new(0),
            yielded_at: Cell::new(None),
            awaited: Cell::new(None),
        }
    }

    /// The one that is polling, if this is a model thread.
    pub fn current() -> Option<Rc<Self>> {
        current_of(&*Context::current()?).borrow().clone()
    }

    pub fn note_yield(&self, site: Site) {
        self.yielded_at.set(Some(site));
    }

    /// Says that the handle of `task`, which was spawned at `site`, has kept `waker`.
    pub fn note_awaited(&self, task: Child, waker: &Waker, site: Site) {
        self.awaited.set(Some(task));
        self.is_indirect(waker, site);
    }

    fn is_indirect(&self, waker: &Waker, site: Site) -> bool {
        let is_indirect = waker.data() != self.own_waker.as_ptr().cast();
        if is_indirect && self.own_waker.strong_count() > 0 {
            self.cx.note_foreign_waker(site);
        }
        is_indirect
    }

    fn poll_to_end<F: Future>(&self, future: F, waker: &Waker) -> Option<F::Output> {
        let mut future = pin!(future);
        let mut is_aborted =
            self.is_spawned && self.cx.task_is_aborted(self.task, self.inbox.created());
        while !is_aborted {
            self.yielded_at.set(None);
            self.awaited.set(None);
            let mut context = std::task::Context::from_waker(waker);
            if let Poll::Ready(output) = future.as_mut().poll(&mut context) {
                return Some(output);
            }
            is_aborted = self.wait_for_poll();
        }
        None
    }

    /// Returns whether the task was aborted.
    fn wait_for_poll(&self) -> bool {
        // However a task wakes itself, that is a yield: it may be spinning.
        if self.cx.task_has_woken_itself(self.task) {
            let next = self.timers.borrow().iter().filter_map(|own| own.timer.deadline()).min();
            self.cx.task_yield(next, self.yielded_at.get().unwrap_or(self.inbox.created()));
        }
        loop {
            let (needs_poll, is_aborted) = self.wait();
            if self.cx.task_take_own_wake(self.task) || needs_poll || is_aborted {
                return is_aborted;
            }
        }
    }

    /// One wait, with the timers that it fires. Returns whether the task is to be polled, and
    /// whether it was aborted.
    fn wait(&self) -> (bool, bool) {
        self.fire_passed();
        let is_ready = self.cx.task_has_woken_itself(self.task);
        let mut timers = self.timers.take();
        // The driver has one itself, and a direct timer has two.
        let (own_waker, ours) =
            (self.own_waker.clone(), 1 + 2 * timers.iter().filter(|own| !own.is_indirect).count());
        // The next poll comes at once, and gives the task's direct timers their chance.
        let pending = timers.iter_mut().filter(|own| own.is_indirect || !is_ready).map(|own| {
            own.has_waited = true;
            (own.number, &own.timer)
        });
        let end = self.cx.task_wait(
            self.task,
            TaskWait {
                site: self.inbox.created(),
                is_spawned: self.is_spawned,
                timers: pending.collect(),
                awaited: self.awaited.get(),
                describe_waker: Box::new(move || {
                    describe_waker(own_waker.strong_count() > ours).to_owned()
                }),
            },
        );
        self.timers.replace(timers);
        end.withdrawn.iter().for_each(|&number| drop(self.remove(number)));
        if let Some(fired) = end.fired.and_then(|number| self.remove(number)) {
            fired.waker.wake();
        }
        self.fire_passed();
        (end.needs_poll, end.is_aborted)
    }

    fn fire_passed(&self) {
        let (mut timers, mut now) = (self.timers.take(), None);
        let has_passed = |own: &mut Entry| self.cx.has_passed(&mut own.timer, &mut now);
        let passed: Vec<_> = timers.extract_if(.., has_passed).collect();
        self.timers.replace(timers);
        let passed = sorted_by(passed, |own| own.timer.deadline().unwrap_or_default().as_nanos());
        passed.into_iter().for_each(|own| own.waker.wake());
    }

    fn add(&self, timer: &TaskTimer, waker: &Waker) -> Registration {
        let number = self.timers_added.replace(self.timers_added.get() + 1);
        let is_indirect = self.is_indirect(waker, timer.site());
        let entry = Entry {
            number,
            timer: timer.clone(),
            waker: waker.clone(),
            is_indirect,
            has_waited: false,
        };
        self.timers.borrow_mut().push(entry);
        Registration { inbox: self.inbox.clone(), number, waker: waker.clone(), site: timer.site() }
    }

    fn remove(&self, number: u32) -> Option<Entry> {
        let mut timers = self.timers.borrow_mut();
        let place = timers.iter().position(|own| own.number == number)?;
        Some(timers.remove(place))
    }

    /// A timer that may wake something else must fire although no task waits for it here. Only
    /// then does it get a thread.
    fn hand_over(self: Rc<Self>) {
        let mut timers = self.timers.take();
        timers.retain(|own| own.is_indirect);
        let Some(site) = timers.first().map(|own| own.timer.site()) else { return };
        self.timers.replace(timers);
        self.cx.task_end(self.task);
        let cx = self.cx.clone();
        let fire = move || {
            while !self.timers.borrow().is_empty() {
                self.wait();
            }
        };
        cx.spawn(Some("timer".into()), None, site, Box::new(fire))
            .expect("failed to spawn a thread for a timer");
    }
}

fn describe_waker(is_held: bool) -> &'static str {
    match is_held {
        true => "its waker is still held",
        false => "its waker was dropped, or never kept",
    }
}

fn current_of(cx: &Context) -> Rc<Current> {
    let (me, key) = (cx.current_thread(), std::ptr::from_ref(&CURRENT).addr());
    cx.local(me, key).flatten().and_then(|known| known.downcast().ok()).unwrap_or_else(|| {
        let current = Rc::<Current>::default();
        cx.set_local(me, key, current.clone(), false);
        current
    })
}

impl Scope {
    fn enter(driver: Rc<Driver>) -> Self {
        let current = current_of(&driver.cx);
        Self { outer: current.replace(Some(driver)), current }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.current.replace(self.outer.take());
    }
}

impl Registration {
    /// Has `timer` wake `waker`. Under an executor that is not ours, that takes a thread.
    pub fn new(timer: &TaskTimer, waker: &Waker) -> Self {
        if let Some(driver) = Driver::current() {
            return driver.add(timer, waker);
        }
        let driver = Rc::new(Driver::new(share(Handle::at(timer.site())), false, Weak::new()));
        let registration = driver.add(timer, waker);
        driver.hand_over();
        registration
    }

    /// Its driver, if that is the one that is polling.
    fn driver(&self) -> Option<Rc<Driver>> {
        Driver::current().filter(|driver| Arc::ptr_eq(&driver.inbox, &self.inbox))
    }

    /// `None` anywhere but in its own task, since only the clock can tell there.
    pub fn has_fired(&self) -> Option<bool> {
        let is_listed =
            |driver: Rc<Driver>| driver.timers.borrow().iter().any(|own| own.number == self.number);
        self.driver().map(|driver| !is_listed(driver))
    }

    pub fn will_wake(&self, waker: &Waker) -> bool {
        self.waker.will_wake(waker) && (self.driver().is_some() || Driver::current().is_none())
    }

    /// Withdraws it. Returns whether no wait has had the chance to end by it.
    pub fn withdraw(self) -> bool {
        if let Some(driver) = self.driver() {
            return driver.remove(self.number).is_some_and(|own| !own.has_waited);
        }
        if let Some((cx, task)) = self.inbox.find_if_current() {
            cx.task_withdraw_timer(task, self.number, self.site);
        }
        false
    }
}
