//! The part of a running schedule that can be read from outside it. The decision
//! log is here so that a schedule that never comes back still has a token.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::decision_log::DecisionLog;
use super::fault::{Cause, Fault, Scene};
use super::ids::ThreadId;
use super::objects::ObjectKind;
use super::op::{Access, Transition};
use super::semantics::Semantics;
use crate::site::Site;

/// Every worker's, so that a thread outside a model can find a primitive's schedule.
static ALL: Mutex<Vec<Weak<Heartbeat>>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(crate) struct Heartbeat(Mutex<State>);

#[derive(Default)]
struct State {
    /// Grows with every step of every schedule.
    beats: u64,
    /// Of the schedule that is running, if one is.
    epoch: Option<u64>,
    is_busy: bool,
    semantics: Semantics,
    log: DecisionLog,
    last_step: Option<(ThreadId, Site)>,
    names: Vec<Option<Arc<str>>>,
    foreign_use: Option<(ObjectKind, Site)>,
}

impl Heartbeat {
    /// Lets a thread outside the model tell its schedules that it has used one of their primitives.
    pub fn register(self: &Arc<Self>) {
        let mut all = ALL.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(self));
    }

    /// `None` while the worker waits for work.
    pub fn beats(&self) -> Option<u64> {
        let state = self.0.lock();
        state.is_busy.then_some(state.beats)
    }

    pub fn rest(&self) {
        self.0.lock().is_busy = false;
    }

    /// The fault of a schedule that is not going to report one. `cause` gets the
    /// thread that took the last step, and where.
    pub fn diagnose(&self, cause: impl FnOnce(ThreadId, Option<Site>) -> Cause) -> Fault {
        let state = self.0.lock();
        let (thread, site) = state.last_step.unzip();
        let scene = Scene {
            semantics: state.semantics,
            log: state.log.clone(),
            threads: state.names.iter().map(|name| name.as_deref().map(Box::from)).collect(),
            ..Scene::default()
        };
        Fault { cause: cause(thread.unwrap_or_default(), site), scene: Some(Box::new(scene)) }
    }

    pub(super) fn begin(&self, epoch: u64, semantics: Semantics) {
        let mut state = self.0.lock();
        state.beats += 1;
        state.epoch = Some(epoch);
        state.is_busy = true;
        state.semantics = semantics;
        state.log.clear();
        state.last_step = None;
        state.names.clear();
        state.foreign_use = None;
    }

    /// Returns a primitive that a thread outside the model has used.
    pub(super) fn end(&self) -> Option<(ObjectKind, Site)> {
        let mut state = self.0.lock();
        state.epoch = None;
        state.foreign_use
    }

    pub(super) fn beat(&self) {
        self.0.lock().beats += 1;
    }

    /// The `decision` is the option that picked this step, if there were several.
    #[inline]
    pub(super) fn step(
        &self,
        by: Transition,
        site: Option<Site>,
        accesses: &[Access],
        decision: Option<usize>,
    ) {
        let mut state = self.0.lock();
        if let Some(option) = decision {
            state.log.decide(option);
        }
        state.beats += 1;
        state.last_step = site.map(|site| (by.thread, site));
        state.log.step(by, accesses);
    }

    #[inline]
    pub(super) fn decide(&self, option: usize) {
        self.0.lock().log.decide(option);
    }

    pub(super) fn name_thread(&self, thread: ThreadId, name: Arc<str>) {
        let mut state = self.0.lock();
        state.names.resize(thread.index(), None);
        state.names.push(Some(name));
    }

    pub(super) fn logged_steps(&self) -> u32 {
        self.0.lock().log.steps()
    }

    pub(super) fn log(&self) -> DecisionLog {
        self.0.lock().log.clone()
    }

    /// Tells the schedule with this epoch, if it is running, of a use from outside.
    pub(super) fn report_foreign_use(epoch: u64, kind: ObjectKind, created: Site) {
        for heartbeat in ALL.lock().iter().filter_map(Weak::upgrade) {
            let mut state = heartbeat.0.lock();
            if state.epoch == Some(epoch) {
                state.foreign_use.get_or_insert((kind, created));
            }
        }
    }
}
