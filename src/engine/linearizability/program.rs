//! Running one program on the object, as the body of a check.
//!
//! The main thread makes no call, so it can judge a history in which any caller stays blocked.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::judge::{judge, Call};
use super::{Model, Object, Subject};
use crate::engine::exec::sync::CallOrder;
use crate::engine::exec::Context;
use crate::engine::executor::Body;

/// A wait for the others gives up on one that polls. In this many, time starts to leap, and
/// passes any deadline of up to some days.
const WAITS_FOR_A_DEADLINE: usize = 11;

/// Who makes a call, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    /// Thread 0, before the others start.
    First,
    Thread(usize),
    /// One more thread, once the others have finished or are blocked.
    Last,
}

pub(super) struct Program<Op> {
    /// With the `Debug` form of each.
    calls: Vec<(Place, Op, String)>,
    /// Not counting the last.
    threads: usize,
}

/// One schedule's run of a program.
struct Run<M: Model> {
    program: Arc<Program<M::Op>>,
    object: Object<M>,
    order: CallOrder,
    /// No step is taken under this lock.
    history: Mutex<Vec<Vec<Call<M>>>>,
}

impl<Op: Clone + std::fmt::Debug> Program<Op> {
    pub fn new(threads: usize, calls: impl IntoIterator<Item = (Place, Op)>) -> Self {
        let with_text = |(place, op)| (place, Op::clone(&op), format!("{op:?}"));
        Self { calls: calls.into_iter().map(with_text).collect(), threads }
    }

    /// Equal for programs that make the same calls.
    pub fn key(&self) -> Vec<(Place, String)> {
        let mut key: Vec<_> =
            self.calls.iter().map(|(place, _, text)| (*place, text.clone())).collect();
        key.sort_by_key(|(place, _)| *place);
        key
    }

    /// If a call that comes first had to wait, no other thread would start. A model that panics
    /// here will do so again in the check, which can report it.
    pub fn can_start(&self, model: &impl Model<Op = Op>) -> bool {
        let mut model = model.clone();
        let answers = || self.calls_at(Place::First).all(|(op, _)| model.call(0, op).is_some());
        catch_unwind(AssertUnwindSafe(answers)).unwrap_or(true)
    }

    fn calls_at(&self, wanted: Place) -> impl Iterator<Item = (&Op, &str)> {
        let own = self.calls.iter().filter(move |(place, ..)| *place == wanted);
        own.map(|(_, op, text)| (op, &text[..]))
    }

    fn has_calls_at(&self, place: Place) -> bool {
        self.calls_at(place).next().is_some()
    }
}

pub(super) fn body<M: Model>(subject: &Subject<M>, program: Program<M::Op>) -> Body {
    let (subject, program) = (subject.clone(), Arc::new(program));
    Arc::new(move || {
        let (cx, callers) = (context(), program.threads + 1);
        let run = Arc::new(Run::<M> {
            program: program.clone(),
            object: (subject.make)(),
            order: cx.begin_history(callers, subject.site),
            history: Mutex::new((0..callers).map(|_| Vec::new()).collect()),
        });
        run.start(Place::First);
        cx.wait_until_blocked(subject.site);
        if program.has_calls_at(Place::Last) {
            run.start(Place::Last);
            cx.wait_until_blocked(subject.site);
        }
        for waits in 1.. {
            let mut history = run.history.lock();
            // Nothing tells a caller that another has returned. So from the first store that is
            // missed, the order of the steps says nothing about that of the calls.
            let missed = cx.earliest_miss().unwrap_or(u32::MAX);
            let concurrent = history[..program.threads].iter_mut().flatten();
            concurrent.for_each(|call| call.begun = call.begun.min(missed));
            let verdict = judge(&subject.model, &history, cx.holds_timeouts_back());
            let may_return = history.iter().flatten().any(|call| call.end.is_none());
            drop(history);
            let is_patient = match verdict {
                Ok(()) => waits < WAITS_FOR_A_DEADLINE && cx.is_deadline_pending(),
                Err(_) => cx.could_time_pass() && cx.has_half_its_steps_left(),
            };
            match verdict {
                _ if may_return && is_patient => cx.wait_until_blocked(subject.site),
                verdict => return cx.end_history(verdict, may_return),
            }
        }
    })
}

fn context() -> Rc<Context> {
    Context::current().expect("a program runs in a check")
}

impl<M: Model> Run<M> {
    fn start(self: &Arc<Self>, place: Place) {
        let caller = match place {
            Place::First => 0,
            Place::Thread(thread) => thread,
            Place::Last => self.program.threads,
        };
        let run = self.clone();
        let call_all = move || {
            run.call_all(caller, place);
            if place == Place::First {
                let others = (1..run.program.threads).map(Place::Thread);
                others.filter(|&own| run.program.has_calls_at(own)).for_each(|own| run.start(own));
                run.call_all(caller, Place::Thread(0));
            }
        };
        let life = move || {
            let cx = context();
            _ = cx.catch(call_all).inspect_err(|payload| cx.die_of(&**payload));
        };
        let (cx, name, site) = (context(), format!("caller {caller}"), self.order.site());
        cx.spawn(Some(name.into()), None, site, Box::new(life)).expect("failed to spawn a caller");
        cx.hidden_switch(site);
    }

    fn call_all(&self, caller: usize, place: Place) {
        let cx = context();
        for (op, text) in self.program.calls_at(place) {
            let number = self.history.lock()[caller].len();
            let mut call = Call { op: op.clone(), begun: 0, end: None };
            call.begun = cx.begin_call(&self.order, caller, number, text);
            self.history.lock()[caller].push(call);
            let reply = (self.object)(caller, op);
            let time = cx.end_call(&self.order, caller, format!("{reply:?}"));
            self.history.lock()[caller][number].end = Some((time, reply));
        }
    }
}
