//! The language of the stored programs.
//!
//! A program is `ENDING | THREAD | THREAD…`, and a thread is a list of words.
//! `a/b` runs `b` inside `a`, such as while its lock is held. The ending says how
//! main waits; its other words are main's own. Each thread logs what it observes,
//! and main panics if the logs equal the forbidden outcome.

use std::cell::{Cell, RefCell};
use std::fmt::Debug;
use std::sync::Arc;

use selvedge::sim::panic::{catch_unwind, AssertUnwindSafe};
use selvedge::sim::sync::atomic::{fence, AtomicBool, AtomicPtr, AtomicU32, Ordering::*};
use selvedge::sim::sync::{self, mpsc, PoisonError};
use selvedge::sim::time::{Duration, Instant};
use selvedge::sim::{self, parking_lot as lot, thread, PerSchedule, Tracked};

/// Words that interact, in groups.
pub const WORDS: &[&str] = &[
    "load store add exchange update flag pointer fence yield static",
    "lock0 lock1 try_lock poison clear_poison guard_on_drop",
    "lock0 wait wait_timeout wait_while wait_timeout_while notify_one notify_all",
    "wait wait_timeout wait_timeout notify_one notify_one lock0",
    "lot_lock lot_try_lock lot_lock_for lot_lock_until lot_wait lot_wait_for lot_wait_while_for lot_notify_one lot_notify_all",
    "read write try_read try_write read write",
    "lot_read lot_write lot_read_for lot_write_for",
    "send send try_send recv recv_timeout recv_zero try_recv hang_up",
    "park park_timeout unpark unpark is_finished",
    "sleep sleep_long sleep_zero now store load",
    "spin poll spin_on_clock store sleep_long watch",
    "once once_force once_panics once_wait once_lock once_lock_get lazy",
    "barrier barrier choose choose_wide local scope spawn",
    "panic track lose leak busy store guard_on_drop",
];

pub const TICK: Duration = Duration::from_millis(1);

/// What each thread has observed. A thread writes only its own.
#[derive(Clone)]
pub struct Logs(Arc<std::sync::Mutex<Vec<String>>>);

impl Logs {
    pub fn add(&self, thread: usize, value: impl Debug) {
        self.0.lock().unwrap()[thread] += &format!("{value:?},");
    }
}

#[derive(Clone)]
pub struct Program {
    pub threads: Vec<Vec<String>>,
    forbidden: String,
}

impl Program {
    pub fn new(text: &str, forbidden: &str) -> Self {
        let words = |thread: &str| thread.split_whitespace().map(str::to_owned).collect();
        Self { threads: text.split('|').map(words).collect(), forbidden: forbidden.to_owned() }
    }

    pub fn run(&self) {
        let outcome = self.outcome();
        assert!(outcome != self.forbidden, "the forbidden outcome");
    }

    pub fn outcome(&self) -> String {
        let logs = Logs(Arc::new(vec![String::new(); self.threads.len()].into()));
        match &*self.threads[0][0] {
            "pipeline" => crate::pipeline::run(self, &logs),
            ending => self.run_threads(ending, &logs),
        }
        let outcome = logs.0.lock().unwrap().join("|");
        outcome
    }

    fn run_threads(&self, ending: &str, logs: &Logs) {
        let shared = Arc::new(Shared::new());
        let mut actors = self.actors(&shared, logs);
        let main = actors.remove(0);
        shared.threads.lock().unwrap().push(thread::current());
        let mut handles = Vec::new();
        for (actor, words) in actors.into_iter().zip(self.threads[1..].to_vec()) {
            let handle = thread::spawn(move || actor.run_all(&words));
            shared.threads.lock().unwrap().push(handle.thread().clone());
            handles.push(handle);
        }
        *main.children.borrow_mut() = handles;
        main.run_all(&self.threads[0][1..]);
        let handles = main.children.take();
        drop(main);
        match ending {
            "join" => handles.into_iter().for_each(|handle| logs.add(0, handle.join().is_ok())),
            "watch" => sim::wait_until_blocked(),
            "leave" => {}
            _ => unreachable!("{ending}"),
        }
    }

    /// Thread 1 receives, and the others send. The word counts set the bound.
    fn actors(&self, shared: &Arc<Shared>, logs: &Logs) -> Vec<Actor> {
        let actor = |id| Actor::new(id, shared, logs);
        let actors: Vec<_> = (0..self.threads.len()).map(actor).collect();
        let words = || self.threads.iter().flatten();
        if words().any(|word| word.contains("send") || word.contains("recv")) {
            let (sender, receiver) = match words().count() % 3 {
                2 => {
                    let (sender, receiver) = mpsc::channel();
                    (End::Sender(sender), receiver)
                }
                bound => {
                    let (sender, receiver) = mpsc::sync_channel(bound);
                    (End::SyncSender(sender), receiver)
                }
            };
            actors[1].end.replace(End::Receiver(receiver));
            for actor in actors.iter().filter(|actor| actor.id != 1) {
                actor.end.replace(match &sender {
                    End::Sender(sender) => End::Sender(sender.clone()),
                    End::SyncSender(sender) => End::SyncSender(sender.clone()),
                    _ => unreachable!(),
                });
            }
        }
        actors
    }
}

struct Shared {
    atomic: AtomicU32,
    flag: AtomicBool,
    pointer: AtomicPtr<u8>,
    mutexes: [sync::Mutex<u32>; 2],
    condvar: sync::Condvar,
    rwlock: sync::RwLock<u32>,
    lot_mutex: lot::Mutex<u32>,
    lot_condvar: lot::Condvar,
    lot_rwlock: lot::RwLock<u32>,
    once: sync::Once,
    once_lock: sync::OnceLock<usize>,
    lazy: sync::LazyLock<u32>,
    barrier: sync::Barrier,
    /// Complete before any spawned thread runs, since spawning never switches.
    threads: std::sync::Mutex<Vec<thread::Thread>>,
}

impl Shared {
    fn new() -> Self {
        Self {
            atomic: Default::default(),
            flag: Default::default(),
            pointer: Default::default(),
            mutexes: Default::default(),
            condvar: Default::default(),
            rwlock: Default::default(),
            lot_mutex: Default::default(),
            lot_condvar: Default::default(),
            lot_rwlock: Default::default(),
            once: sync::Once::new(),
            once_lock: Default::default(),
            lazy: sync::LazyLock::new(|| 7),
            barrier: sync::Barrier::new(2),
            threads: Default::default(),
        }
    }
}

enum End {
    None,
    Sender(mpsc::Sender<usize>),
    SyncSender(mpsc::SyncSender<usize>),
    Receiver(mpsc::Receiver<usize>),
}

/// Takes a mutex when it is dropped.
struct LocksOnDrop(Arc<Shared>);

impl Drop for LocksOnDrop {
    fn drop(&mut self) {
        drop(self.0.mutexes[1].lock());
    }
}

sim::thread_local! {
    static VISITS: Cell<u32> = const { Cell::new(0) };
    static AT_EXIT: RefCell<Option<LocksOnDrop>> = const { RefCell::new(None) };
}

static COUNT: PerSchedule<AtomicU32> = PerSchedule::new(|| AtomicU32::new(0));

struct Actor {
    id: usize,
    shared: Arc<Shared>,
    logs: Logs,
    end: RefCell<End>,
    children: RefCell<Vec<thread::JoinHandle<()>>>,
}

fn visit(count: &mut u32) -> u32 {
    *count += 1;
    *count
}

impl Actor {
    fn new(id: usize, shared: &Arc<Shared>, logs: &Logs) -> Self {
        let (shared, logs) = (shared.clone(), logs.clone());
        Self { id, shared, logs, end: End::None.into(), children: RefCell::default() }
    }

    fn log(&self, value: impl Debug) {
        self.logs.add(self.id, value);
    }

    fn run_all(&self, words: &[String]) {
        words.iter().for_each(|word| self.run(word));
    }

    fn lock(&self, mutex: usize) -> sync::MutexGuard<'_, u32> {
        self.shared.mutexes[mutex].lock().unwrap_or_else(|poison| {
            self.log("poisoned");
            poison.into_inner()
        })
    }

    /// Logs what a guard protects, and runs `inner` while holding it.
    fn hold(&self, guard: Option<impl std::ops::Deref<Target = u32>>, inner: &str) {
        self.log(guard.as_deref());
        self.run(inner);
    }

    fn change(&self, mut guard: Option<impl std::ops::DerefMut<Target = u32>>, inner: &str) {
        guard.as_deref_mut().map(visit);
        self.hold(guard, inner);
    }

    fn run(&self, word: &str) {
        let (word, inner) = word.split_once('/').unwrap_or((word, ""));
        let s = &*self.shared;
        let is_zero = |count: &mut u32| *count == 0;
        match word {
            "" => {}
            "load" => self.log(s.atomic.load(SeqCst)),
            "store" => s.atomic.store(self.id as u32 + 1, Release),
            "add" => self.log(s.atomic.fetch_add(1, SeqCst)),
            "exchange" => self.log(s.atomic.compare_exchange_weak(0, 9, SeqCst, Relaxed)),
            "update" => self.log(s.atomic.fetch_update(SeqCst, SeqCst, |old| Some(old + 2))),
            "flag" => self.log(s.flag.fetch_not(SeqCst)),
            "pointer" => self.log(s.pointer.swap(std::ptr::dangling_mut(), AcqRel).is_null()),
            "fence" => fence(SeqCst),
            "yield" => (0..3).for_each(|_| thread::yield_now()),
            "static" => self.log(COUNT.get().fetch_add(1, SeqCst)),

            "lock0" => self.change(Some(self.lock(0)), inner),
            "lock1" => self.change(Some(self.lock(1)), inner),
            "try_lock" => self.change(s.mutexes[0].try_lock().ok(), inner),
            "poison" => self.log(
                catch_unwind(AssertUnwindSafe(|| {
                    let _guard = self.lock(0);
                    panic!("planned");
                }))
                .is_err(),
            ),
            "clear_poison" => {
                self.log(s.mutexes[0].is_poisoned());
                s.mutexes[0].clear_poison();
            }
            "guard_on_drop" => {
                let _guard = LocksOnDrop(self.shared.clone());
                self.run(inner);
            }

            "wait" => self.hold(s.condvar.wait(self.lock(0)).ok(), inner),
            "wait_while" => self.hold(s.condvar.wait_while(self.lock(0), is_zero).ok(), inner),
            "wait_timeout" | "wait_timeout_while" => {
                let result = match word {
                    "wait_timeout" => s.condvar.wait_timeout(self.lock(0), TICK),
                    _ => s.condvar.wait_timeout_while(self.lock(0), TICK * 3, is_zero),
                };
                let (count, result) = result.unwrap_or_else(PoisonError::into_inner);
                self.log((*count, result.timed_out()));
            }
            "notify_one" => s.condvar.notify_one(),
            "notify_all" => s.condvar.notify_all(),

            "lot_lock" => self.change(Some(s.lot_mutex.lock()), inner),
            "lot_try_lock" => self.change(s.lot_mutex.try_lock(), inner),
            "lot_lock_for" => self.change(s.lot_mutex.try_lock_for(TICK), inner),
            "lot_lock_until" => {
                self.change(s.lot_mutex.try_lock_until(Instant::now() + TICK), inner)
            }
            "lot_wait" => s.lot_condvar.wait(&mut s.lot_mutex.lock()),
            "lot_wait_for" => {
                self.log(s.lot_condvar.wait_for(&mut s.lot_mutex.lock(), TICK * 2).timed_out())
            }
            "lot_wait_while_for" => self.log(
                s.lot_condvar.wait_while_for(&mut s.lot_mutex.lock(), is_zero, TICK).timed_out(),
            ),
            "lot_notify_one" => self.log(s.lot_condvar.notify_one()),
            "lot_notify_all" => self.log(s.lot_condvar.notify_all()),

            "read" => self.hold(s.rwlock.read().ok(), inner),
            "write" => self.change(s.rwlock.write().ok(), inner),
            "try_read" => self.hold(s.rwlock.try_read().ok(), inner),
            "try_write" => self.change(s.rwlock.try_write().ok(), inner),
            "lot_read" => self.hold(Some(s.lot_rwlock.read()), inner),
            "lot_write" => self.change(Some(s.lot_rwlock.write()), inner),
            "lot_read_for" => self.hold(s.lot_rwlock.try_read_for(TICK), inner),
            "lot_write_for" => self.change(s.lot_rwlock.try_write_for(TICK), inner),

            "send" | "try_send" | "recv" | "recv_timeout" | "recv_zero" | "try_recv" => {
                self.use_channel(word)
            }
            "hang_up" => drop(self.end.replace(End::None)),

            "park" => thread::park(),
            "park_timeout" => thread::park_timeout(TICK),
            "unpark" => {
                let threads = s.threads.lock().unwrap().clone();
                threads[(self.id + 1) % threads.len()].unpark();
            }
            "is_finished" => {
                self.children.borrow().iter().for_each(|child| self.log(child.is_finished()))
            }

            "sleep" => thread::sleep(TICK * (self.id as u32 + 1)),
            "sleep_long" => thread::sleep(TICK * 1_500),
            "sleep_zero" => (0..3).for_each(|_| thread::sleep(Duration::ZERO)),
            "now" => {
                let start = Instant::now();
                self.run(inner);
                self.log(start.elapsed());
            }
            "spin" | "poll" => {
                while s.atomic.load(SeqCst) == 0 {
                    match word {
                        "spin" => sim::hint::spin_loop(),
                        _ => thread::sleep(TICK),
                    }
                }
            }
            "spin_on_clock" => {
                let start = Instant::now();
                while start.elapsed() < TICK * 100 {
                    thread::yield_now();
                }
                self.log(start.elapsed());
            }
            "watch" => sim::wait_until_blocked(),

            "once" | "once_panics" | "once_wait" => {
                let call = || match word {
                    "once" => s.once.call_once(|| self.run("add")),
                    "once_panics" => s.once.call_once(|| panic!("planned")),
                    _ => s.once.wait(),
                };
                self.log(catch_unwind(AssertUnwindSafe(call)).is_ok());
            }
            "once_force" => s.once.call_once_force(|state| self.log(state.is_poisoned())),
            "once_lock" => self.log(s.once_lock.get_or_init(|| self.id)),
            "once_lock_get" => self.log(s.once_lock.get()),
            "lazy" => self.log(*s.lazy),

            "barrier" => self.log(s.barrier.wait().is_leader()),
            "choose" => self.log(sim::choose(3)),
            "choose_wide" => self.log(sim::choose(300) / 100),
            "local" => {
                self.log(VISITS.replace(VISITS.get() + 1));
                AT_EXIT.set(Some(LocksOnDrop(self.shared.clone())));
            }
            "scope" | "spawn" => {
                let (child, inner) =
                    (Actor::new(self.id, &self.shared, &self.logs), inner.to_owned());
                let work = move || child.run(&inner);
                match word {
                    "scope" => thread::scope(|scope| drop(scope.spawn(work))),
                    _ => self.log(thread::spawn(work).join().is_ok()),
                }
            }

            "panic" => assert!(s.atomic.load(SeqCst) == 0, "planned"),
            "track" => self.log(Tracked::new(self.id).settle()),
            "lose" | "leak" => match (Tracked::new(self.id), s.atomic.load(SeqCst), word) {
                (value, 0, _) => drop(value.settle()),
                (value, _, "lose") => drop(value),
                (value, ..) => std::mem::forget(value),
            },
            "busy" => while s.atomic.load(SeqCst) == 0 {},
            _ => unreachable!("{word}"),
        }
    }

    fn use_channel(&self, word: &str) {
        let at_once = word.starts_with("try");
        match (&*self.end.borrow(), word) {
            (End::None, _) => {}
            (End::Receiver(end), _) if at_once => self.log(end.try_recv()),
            (End::Receiver(end), "recv_timeout") => self.log(end.recv_timeout(TICK)),
            (End::Receiver(end), "recv_zero") => self.log(end.recv_timeout(Duration::ZERO)),
            (End::Receiver(end), _) => self.log(end.recv()),
            (End::Sender(end), _) => self.log(end.send(self.id).is_ok()),
            (End::SyncSender(end), _) if at_once => self.log(end.try_send(self.id).is_ok()),
            (End::SyncSender(end), _) => self.log(end.send(self.id).is_ok()),
        }
    }
}
