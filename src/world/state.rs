//! The data of a schedule, and its plain updates.

use std::any::Any;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{mix, Access, Fault, Gate, Move, ObjectId, Pulse, ThreadId, OPEN, SHUT};
use crate::backend::{Op, Site};

/// Everything besides the body that decides which schedules exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rules {
    pub version: Version,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
    pub yields: u32,
    pub max_steps: u32,
    pub allow_blocked: bool,
    pub detail: Detail,
    /// Steps that conflict with nothing run at once, without a decision.
    pub eager: bool,
}

/// Which rules a schedule runs under. Only a stored token asks for old ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    #[default]
    V2,
}

/// What costs schedules to model, and is left out until a model shows that it
/// could tell. The search then starts over with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Detail {
    /// Unlocks and thread exits are gates: `try_lock` or `is_finished` can see
    /// them early.
    pub gated_releases: bool,
    /// A timeout moves the clock for every thread: `Instant` can read it.
    /// Otherwise each thread keeps its own time, and timeouts commute.
    pub shared_clock: bool,
}

impl Detail {
    /// Returns whether `needed` added anything.
    pub fn include(&mut self, needed: Self) -> bool {
        let before = *self;
        self.gated_releases |= needed.gated_releases;
        self.shared_clock |= needed.shared_clock;
        *self != before
    }
}

/// What a search has seen, over all its schedules.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observations {
    pub reached: BTreeSet<String>,
    pub weak_ordering: Option<Site>,
    pub yields_ran_out: Option<Site>,
    pub most_threads: usize,
    /// Two threads each took a step that could have conflicted.
    pub contended: bool,
    pub needs: Detail,
}

impl Observations {
    pub fn absorb(&mut self, other: Self) {
        self.reached.extend(other.reached);
        self.weak_ordering = self.weak_ordering.or(other.weak_ordering);
        self.yields_ran_out = self.yields_ran_out.or(other.yields_ran_out);
        self.most_threads = self.most_threads.max(other.most_threads);
        self.contended |= other.contended;
        self.needs.include(other.needs);
    }
}

pub(crate) struct Panic {
    pub message: String,
    pub location: String,
}

pub(crate) struct Thread {
    pub name: Option<Arc<str>>,
    /// The same in every schedule, even if threads spawn concurrently.
    pub key: u64,
    children: u64,
    /// `None` while the thread runs, and once it has finished.
    pub gate: Option<Gate>,
    /// How it passed its last gate.
    pub way: super::Way,
    /// Gates passed, which tells one wait from the next.
    pub serial: u32,
    pub finished: bool,
    /// Opens when the thread has finished.
    pub exit: ObjectId,
    /// Opened by whoever ends the thread's current wait.
    pub wake: ObjectId,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
    pub yields: Vec<(Site, u32)>,
    pub held_spins: u32,
    /// The deadline of its latest timeout.
    pub own_time: Duration,
    /// The mutex that a condvar wait will retake.
    pub relocks: Option<ObjectId>,
    /// It was the one of several waiters that a `notify_one` woke.
    pub singled_out: bool,
    pub unwinding: bool,
    /// The panics that the hook saw since the thread last began to unwind.
    pub panics: Vec<Panic>,
    /// The panic that ended the thread.
    pub died_of: Option<Panic>,
    pub joined: bool,
    pub handle: Option<Rc<dyn Any>>,
    pub locals: Vec<(usize, Option<Rc<dyn Any>>)>,
}

pub(crate) struct Object {
    pub state: u8,
    pub kind: &'static str,
    pub created: Option<Site>,
    pub name: Option<Arc<str>>,
    /// A lock's holders, or the waiters of a condvar or barrier.
    pub members: Vec<ThreadId>,
}

pub(crate) struct Step {
    pub by: Move,
    pub op: Op,
    pub subject: Option<ObjectId>,
    /// Where this step's accesses begin in `World::touches`.
    pub first_touch: usize,
    /// It ruled out a spurious wake-up that a third thread's lock was hiding,
    /// which no race between executed steps reveals.
    pub hides_a_wakeup: bool,
}

pub(crate) struct Touch {
    pub access: Access,
    /// The object's state before the step.
    pub before: u8,
    /// Part of the gate, as opposed to a release on the way to the next one.
    pub declared: bool,
}

/// A value for the timeline, formatted only if the schedule fails.
#[derive(Clone, Copy)]
pub(crate) enum Value {
    Int(i128),
    Bool(bool),
    Word(&'static str),
    Time(Duration),
    Thread(ThreadId),
}

pub(crate) enum Note {
    /// The result of the latest step.
    Result(Value),
    Op(Op, Option<ObjectId>),
    Text(String, Option<Site>),
}

#[derive(Default)]
pub(crate) struct World {
    pub rules: Rules,
    /// Differs between any two schedules in the process.
    pub epoch: u64,
    pub threads: Vec<Thread>,
    /// Kept between schedules for their allocations; `object_count` are in use.
    pub objects: Vec<Object>,
    pub object_count: usize,
    pub current: ThreadId,
    pub clock: Duration,
    pub(super) is_clock_observed: bool,
    pub(super) idling: super::idle::Idling,
    pub(super) alarms: Vec<Option<super::alarm::Alarm>>,
    pub options: Vec<Move>,
    pub steps: Vec<Step>,
    pub touches: Vec<Touch>,
    /// Each with the number of steps before it.
    pub notes: Vec<(usize, Note)>,
    /// The moves and values that a strategy picked.
    pub moves: Vec<Move>,
    pub choices: Vec<usize>,
    pub preemptions: usize,
    /// The thread that made the latest picked move.
    pub last_mover: Option<ThreadId>,
    /// The first thread to take a step that could conflict.
    pub(super) first_contender: Option<ThreadId>,
    pub unsettled: Vec<Option<(String, Site)>>,
    /// The first tracked value that a panic dropped.
    pub lost_in_unwinding: Option<(String, Site)>,
    pub statics: Vec<(usize, Arc<dyn Any + Send + Sync>)>,
    /// The schedule is over and its threads are being unwound.
    pub ending: bool,
    pub(super) teardown_steps: u32,
    pub fault: Option<Fault>,
    pub seen: Observations,
    pub(super) echo: super::moves::Echo,
    pub pulse: Arc<Mutex<Pulse>>,
}

impl World {
    pub fn watched_through(pulse: Arc<Mutex<Pulse>>) -> Self {
        Self { pulse, ..Self::default() }
    }

    /// Begins a schedule, with only the main thread.
    pub fn reset(&mut self, rules: Rules) {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        self.echo.rewind(self.rules == rules);
        self.rules = rules;
        self.epoch = EPOCHS.fetch_add(1, Ordering::Relaxed);
        self.threads.clear();
        self.steps.clear();
        self.touches.clear();
        self.notes.clear();
        self.moves.clear();
        self.choices.clear();
        self.unsettled.clear();
        self.alarms.clear();
        (self.lost_in_unwinding, self.first_contender) = (None, None);
        self.is_clock_observed = rules.detail.shared_clock;
        (self.object_count, self.current, self.preemptions, self.teardown_steps) = (0, 0, 0, 0);
        (self.clock, self.idling) = Default::default();
        (self.last_mover, self.ending, self.fault) = (None, false, None);
        let mut pulse = self.pulse.lock();
        pulse.trail.clear();
        pulse.names.clear();
        (pulse.beats, pulse.busy, pulse.rules, pulse.last) = (pulse.beats + 1, true, rules, None);
        drop(pulse);

        self.add_object("the clock", None, OPEN);
        self.add_thread(None, 0);
    }

    pub fn add_object(&mut self, kind: &'static str, created: Option<Site>, state: u8) -> ObjectId {
        let index = self.object_count;
        self.object_count += 1;
        match self.objects.get_mut(index) {
            Some(object) => {
                (object.state, object.kind, object.created, object.name) =
                    (state, kind, created, None);
                object.members.clear();
            }
            None => {
                self.objects.push(Object { state, kind, created, name: None, members: Vec::new() })
            }
        }
        ObjectId(index as u32)
    }

    /// Adds a child of the current thread. Its first step follows this one.
    pub fn add_child(&mut self, name: Option<Arc<str>>) -> ThreadId {
        let parent = self.me();
        parent.children += 1;
        let key = mix(parent.key, parent.children);
        let child = self.add_thread(name, key);
        self.set_state(self.threads[child].wake, OPEN);
        child
    }

    fn add_thread(&mut self, name: Option<Arc<str>>, key: u64) -> ThreadId {
        let id = self.threads.len();
        if let Some(name) = &name {
            self.pulse.lock().names.push((id, name.clone()));
        }
        let (exit, wake) = (self.add_object("thread", None, SHUT), self.add_object("", None, SHUT));
        self.threads.push(Thread {
            name,
            key,
            children: 0,
            gate: None,
            way: super::Way::Ready,
            serial: 0,
            finished: false,
            exit,
            wake,
            early_timeouts: self.rules.early_timeouts,
            spurious_wakeups: self.rules.spurious_wakeups,
            yields: Vec::new(),
            held_spins: 0,
            own_time: Duration::ZERO,
            relocks: None,
            singled_out: false,
            unwinding: false,
            panics: Vec::new(),
            died_of: None,
            joined: false,
            handle: None,
            locals: Vec::new(),
        });
        self.seen.most_threads = self.seen.most_threads.max(id + 1);
        id
    }

    pub fn me(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    pub fn object(&mut self, object: ObjectId) -> &mut Object {
        &mut self.objects[object.index()]
    }

    pub fn is(&self, object: ObjectId, conditions: u8) -> bool {
        self.objects[object.index()].state & conditions == conditions
    }

    /// Changes an object's conditions, as part of the current step.
    pub fn set_state(&mut self, object: ObjectId, state: u8) {
        let before = std::mem::replace(&mut self.object(object).state, state);
        let first = self.steps.last().map_or(0, |step| step.first_touch);
        let mut own = self.touches[first..].iter();
        if !own.any(|touch| touch.access.object == object && touch.access.writes) {
            self.touches.push(Touch { access: Access::write(object), before, declared: false });
        }
    }

    pub fn touches_of(&self, step: usize) -> &[Touch] {
        let end = self.steps.get(step + 1).map_or(self.touches.len(), |next| next.first_touch);
        &self.touches[self.steps[step].first_touch..end]
    }

    /// Shuts the current thread's wake signal, ready for a wait.
    pub fn prepare_wait(&mut self) -> ObjectId {
        let wake = self.me().wake;
        self.set_state(wake, SHUT);
        wake
    }

    pub fn wake(&mut self, thread: ThreadId) {
        self.set_state(self.threads[thread].wake, OPEN);
    }

    pub fn leave(&mut self, object: ObjectId) {
        let me = self.current;
        let members = &mut self.object(object).members;
        if let Some(place) = members.iter().position(|&member| member == me) {
            members.remove(place);
        }
    }

    pub fn note_result(&mut self, value: Value) {
        self.notes.push((self.steps.len(), Note::Result(value)));
    }

    pub fn note_op(&mut self, op: Op, subject: Option<ObjectId>) {
        self.notes.push((self.steps.len(), Note::Op(op, subject)));
    }

    pub fn note_text(&mut self, text: String, site: Option<Site>) {
        self.notes.push((self.steps.len(), Note::Text(text, site)));
    }

    /// From now on all threads agree on the time, even if this schedule began
    /// without that detail: its readings must never run backwards.
    pub fn observe_clock(&mut self) {
        self.seen.needs.shared_clock = true;
        if !std::mem::replace(&mut self.is_clock_observed, true) {
            self.clock =
                self.threads.iter().map(|thread| thread.own_time).fold(self.clock, Duration::max);
        }
    }

    pub fn lacks_detail(&self) -> bool {
        let mut detail = self.rules.detail;
        detail.include(self.seen.needs)
    }

    pub fn all_finished(&self) -> bool {
        self.threads.iter().all(|thread| thread.finished)
    }

    /// Whether the current model thread is unwinding.
    ///
    /// std keeps one count for all coroutines of an OS thread. It is exact while
    /// no other model thread is suspended in a destructor; otherwise the answer
    /// is the flag that the panic hook sets and our own catches clear.
    pub fn is_unwinding(&mut self) -> bool {
        let me = self.current;
        if !std::thread::panicking() {
            self.threads[me].unwinding = false;
        } else if !self.threads.iter().enumerate().any(|(id, other)| id != me && other.unwinding) {
            self.threads[me].unwinding = true;
        }
        self.threads[me].unwinding
    }
}
