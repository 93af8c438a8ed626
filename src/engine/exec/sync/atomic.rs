//! An atomic. The facade keeps its latest value, and `exec::memory` the earlier ones.

use std::sync::atomic::Ordering;

use crate::engine::exec::context::{Choice, Context};
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::{EventKind, Miss, Value};
use crate::engine::exec::execution::Execution;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::memory::{Action, History, Origin, Outcome, PlainAccesses, Request};
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Op, OpKind, PendingOp};
use crate::engine::exec::vector_clock::VectorClock;
use crate::engine::exec::waiting::Effect;

#[derive(Default)]
pub struct Atomic {
    first_user: Option<ThreadId>,
    is_shared: bool,
    has_weak_ordering: bool,
    last_writer: Option<ThreadId>,
    /// Stores that replaced what another thread wrote.
    overwrites: u64,
    /// No other thread has loaded the value that its last writer changed it to.
    has_news: bool,
    history: History,
    /// Where it has no history, what an acquiring read of its latest store learns.
    released: VectorClock,
    /// Only loom's atomics also have accesses that are not atomic.
    accesses: Option<Box<PlainAccesses>>,
    /// Those in a system call that waits on it, earliest first, each with its mask.
    pub(super) waiters: Vec<(ThreadId, u32)>,
}

impl Primitive for Atomic {
    const KIND: ObjectKind = ObjectKind::Atomic;
}

impl Machine for Atomic {}

impl Atomic {
    /// Says that another atomic may be at its address from now on.
    pub(in crate::engine::exec) fn forget(&mut self) {
        (self.history, self.released) = Default::default();
    }

    fn accesses(&mut self) -> &mut PlainAccesses {
        self.accesses.get_or_insert_default()
    }
}

pub(crate) struct AtomicOp<'a> {
    pub op: Op,
    pub action: Action<'a>,
    pub order: Ordering,
    /// Turns bits into what a report shows.
    pub show: fn(u64) -> Value,
    /// It can race with an access that is not atomic.
    pub is_watched: bool,
    /// Is told whether it wrote, before any other thread can run.
    pub after: &'a dyn Fn(bool),
}

impl AtomicOp<'_> {
    fn is_seq_cst(&self) -> bool {
        let is_weak = |order| order != Ordering::SeqCst;
        !is_weak(self.order)
            && !matches!(self.action, Action::Exchange { failure, .. } if is_weak(failure))
    }
}

impl Context {
    /// The atomic at `address`, which the current thread is about to use.
    pub fn atomic_at(&self, address: usize, op: Op) -> Ref<Atomic> {
        self.count_in_slice(Effect::of(op.kind), op.site);
        let mut execution = self.execution();
        let address = execution.unaliased(address);
        execution.object_at(address, ObjectKind::Atomic, op.site)
    }

    /// Takes the step of one operation.
    #[inline]
    pub fn begin_atomic_access(&self, atomic: Ref<Atomic>, op: Op) {
        let writes = op.kind != OpKind::Load;
        self.step(PendingOp::on(
            op,
            if writes { Access::write(atomic) } else { Access::read(atomic) },
        ));
    }

    /// Performs the operation on an atomic that holds `latest`, and calls `keep` if that changes.
    /// Returns the value that it read: as `Ok`, if it wrote too.
    pub(crate) fn end_atomic_access(
        &self,
        atomic: Ref<Atomic>,
        access: &AtomicOp<'_>,
        latest: u64,
        keep: &dyn Fn(u64),
    ) -> Result<u64, u64> {
        let mut execution = self.execution();
        let may_fail = access.action.is_weak_exchange() && execution.may_fail_exchange();
        execution.observations().needs.weak_memory |= may_fail;
        let (Outcome { found, written, .. }, miss) =
            if execution.memory().is_some_and(|memory| memory.is_weak()) {
                drop(execution);
                let chosen = self.choose_outcome(atomic, access, latest, may_fail);
                execution = self.execution();
                chosen
            } else {
                (find_latest(&mut execution, atomic, access, latest), None)
            };
        note_use(&mut execution, atomic, access, found, written.is_some());
        note_news(&mut execution, atomic, access.op.kind, written.is_some_and(|new| new != latest));
        execution.show(match access.action {
            Action::Store(value) => (access.show)(value),
            _ if written.is_none() && access.action.can_fail_spuriously(found) => {
                Value::FailedSpuriously
            }
            Action::Exchange { .. } => Value::Exchanged(written.is_some()),
            Action::Load | Action::Update(_) => (access.show)(found),
        });
        let new = written.filter(|_| miss.is_none());
        if let Some(miss) = miss {
            execution.note(EventKind::Stale(miss), Some(access.op.site));
        }
        drop(execution);
        new.into_iter().for_each(keep);
        (access.after)(written.is_some());
        if access.is_watched {
            self.watch_access(atomic, Atomic::accesses, access.op, (written.is_some(), true));
        }
        if access.op.kind != OpKind::Load {
            self.hidden_switch(access.op.site);
        }
        written.map(|_| found).ok_or(found)
    }

    fn choose_outcome(
        &self,
        atomic: Ref<Atomic>,
        access: &AtomicOp<'_>,
        latest: u64,
        may_fail: bool,
    ) -> (Outcome, Option<Box<Miss>>) {
        let mut execution = self.execution();
        let origin @ Origin { thread, site, .. } =
            origin_of(&mut execution, access.op, access.order);
        // Turns that repeat one another take no decisions.
        let is_repeat = matches!(access.action, Action::Load)
            && execution.me().spins().alone().is_some_and(|alone| alone.turns() > 2);
        let is_ordinary = execution.me().spins().is_alone() || execution.has_ended();
        let request =
            Request { object: atomic.into(), action: access.action, origin, may_fail, is_repeat };
        let options = execution.with_memory(atomic, |atomic, memory| {
            atomic.history.expect(latest);
            memory.options(&atomic.history, &request)
        });
        if let Some(cut) = options.cut {
            execution.observations().cuts.note(cut, site);
        }
        drop(execution);
        let outcome = match options.outcomes.len() {
            count if count == 1 || is_ordinary => options.outcomes[0],
            values => options.outcomes[self.decide(Choice::Weak { values, free: options.free })],
        };

        let mut execution = self.execution();
        if outcome.written.is_none() && access.action.can_fail_spuriously(outcome.found) {
            execution.me().budgets_mut().spend_weak_failure();
        }
        let (rank, miss) = execution.with_memory(atomic, |Atomic { history, .. }, memory| {
            let miss = (outcome.position < history.latest()).then(|| {
                Box::new(Miss {
                    object: request.object,
                    order: request.ordering(outcome),
                    read: request.reads().then(|| (access.show)(outcome.found)),
                    newer: (access.show)(history.value_at(outcome.position + 1)),
                    origin: history.origin_at(outcome.position + 1),
                })
            });
            let rank = history.rank_after(outcome.position, false);
            memory.perform(history, &request, outcome);
            (rank, miss)
        });
        if let Some(miss) = &miss {
            let time = miss.origin.map_or(0, |origin| origin.time);
            execution.memory().into_iter().for_each(|memory| memory.note_miss(time));
        }
        // Equal values from different stores leave two threads knowing different things.
        execution.symmetry().observe(thread, rank);
        (outcome, miss)
    }

    /// Says that the latest step has read the latest store, as a relaxed load that cannot be stale.
    pub(super) fn load_latest(&self, atomic: Ref<Atomic>, op: Op) {
        let mut execution = self.execution();
        let origin = origin_of(&mut execution, op, Ordering::Relaxed);
        let request = Request {
            object: atomic.into(),
            action: Action::Load,
            origin,
            may_fail: false,
            is_repeat: false,
        };
        execution.with_memory(atomic, |Atomic { history, released, .. }, memory| {
            let outcome = Outcome { position: 0, found: 0, written: None };
            if !memory.is_weak() {
                memory.perform_on_latest(released, &request, outcome);
            } else if !history.is_empty() {
                memory.perform(
                    history,
                    &request,
                    Outcome { position: history.latest(), ..outcome },
                );
            }
        });
    }

    /// Says that the current thread has the atomic to itself, and so sees its latest value.
    pub(crate) fn own_atomic(&self, atomic: Ref<Atomic>) {
        self.execution().update_unobservably(atomic, |atomic| atomic.history.keep_latest());
    }

    /// Records an access that is not atomic, and fails the schedule if it is a data race.
    pub fn access_plainly(&self, atomic: Ref<Atomic>, op: Op) {
        let writes = op.kind != OpKind::Read;
        if op.kind != OpKind::Create {
            self.execution().note_op(op, atomic.into());
        }
        self.watch_access(atomic, Atomic::accesses, op, (writes, false));
        if writes {
            self.own_atomic(atomic);
        }
    }

    pub fn fence(&self, order: Ordering) {
        let mut execution = self.execution();
        let me = execution.current();
        execution.me().relaxed_reads().clear();
        execution.memory().into_iter().for_each(|memory| memory.fence(me, order));
    }
}

fn origin_of(execution: &mut Execution, op: Op, order: Ordering) -> Origin {
    let (thread, stack) = (execution.current(), execution.me().stack());
    Origin { thread, site: op.site, stack, order, time: execution.steps() }
}

/// Performs an operation where atomics have no histories.
#[inline]
fn find_latest(
    execution: &mut Execution,
    atomic: Ref<Atomic>,
    access: &AtomicOp<'_>,
    latest: u64,
) -> Outcome {
    let outcome = Outcome { position: 0, found: latest, written: access.action.written(latest) };
    if execution.memory().is_some() {
        let origin = origin_of(execution, access.op, access.order);
        let request = Request {
            object: atomic.into(),
            action: access.action,
            origin,
            may_fail: false,
            is_repeat: false,
        };
        execution.with_memory(atomic, |atomic, memory| {
            memory.perform_on_latest(&mut atomic.released, &request, outcome)
        });
    }
    outcome
}

/// Notes whether weak memory could matter, and what a loop has seen.
fn note_use(
    execution: &mut Execution,
    atomic: Ref<Atomic>,
    access: &AtomicOp<'_>,
    found: u64,
    writes: bool,
) {
    let (me, Op { kind, site }) = (execution.current(), access.op);
    let (is_shared, is_weak, overwrites) = execution.update_unobservably(atomic, |atomic| {
        atomic.is_shared |= *atomic.first_user.get_or_insert(me) != me;
        atomic.has_weak_ordering |= !access.is_seq_cst();
        if kind != OpKind::Load && atomic.last_writer.replace(me) != Some(me) {
            atomic.overwrites += u64::from(kind == OpKind::Store);
        }
        (atomic.is_shared, atomic.has_weak_ordering && atomic.is_shared, atomic.overwrites)
    });
    if is_weak && execution.semantics().is_sequential {
        execution.observations().cuts.note(Cut::WeakOrdering, site);
    } else {
        execution.observations().needs.weak_memory |= is_weak;
    }
    if is_shared && !execution.semantics().is_sequential {
        note_load_buffering(execution, atomic.into(), access, writes);
    }
    if let Action::Store(value) = access.action {
        execution.observe(value);
        execution.observe(overwrites);
    } else {
        execution.observe(found);
    }
}

/// Notes a write that a compiler or a processor could move before one of its thread's reads.
#[inline]
fn note_load_buffering(
    execution: &mut Execution,
    atomic: ObjectId,
    access: &AtomicOp<'_>,
    writes: bool,
) {
    let Op { kind, site } = access.op;
    let order = access.action.ordering(access.order, writes);
    if writes && matches!(order, Ordering::Relaxed | Ordering::Acquire) {
        if let Some(read) = execution.me().relaxed_reads().of_other_than(atomic) {
            execution.observations().cuts.note(Cut::LoadBuffering, read);
        }
    }
    if kind != OpKind::Store && matches!(order, Ordering::Relaxed | Ordering::Release) {
        execution.me().relaxed_reads().add(atomic, site);
    }
}

/// Notes whether one thread has handed something to another.
#[inline]
fn note_news(execution: &mut Execution, atomic: Ref<Atomic>, kind: OpKind, changes: bool) {
    let me = execution.current();
    let is_news = execution.update_unobservably(atomic, |atomic| {
        let is_news = atomic.has_news && kind == OpKind::Load && atomic.last_writer != Some(me);
        atomic.has_news = changes || (atomic.has_news && !is_news);
        is_news
    });
    if is_news {
        execution.note_hand_over();
    }
}
