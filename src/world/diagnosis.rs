//! Ending a schedule, and putting its fault into words.

use super::state::{Note, Step};
use super::{FailureKind, Fault, Gate, ObjectId, Row, ThreadId, Value, Waiting, Way, World};

/// Steps kept from each end of a long timeline.
const TIMELINE_ENDS: usize = 60;
/// The same for a livelock, whose middle only repeats.
const LIVELOCK_ENDS: usize = 16;
pub(super) const PANIC_MARK: &str = "PANIC: ";

impl World {
    /// Ends the schedule with a fault, unless it has ended already.
    pub fn fail(&mut self, kind: FailureKind, message: String) {
        self.fail_from(kind, message, String::new());
    }

    pub fn fail_from(&mut self, kind: FailureKind, message: String, origin: String) {
        if std::mem::replace(&mut self.ending, true) {
            return;
        }
        self.fault = Some(Fault {
            kind,
            message,
            origin,
            threads: (0..self.threads.len()).map(|thread| self.thread_name(thread)).collect(),
            waiting: self.waiting(),
            timeline: self.timeline(if kind == FailureKind::Livelock {
                LIVELOCK_ENDS
            } else {
                TIMELINE_ENDS
            }),
            preemptions: self.preemptions,
            schedule: Some((self.rules, self.pulse.lock().trail.clone())),
            moves: self.moves.clone(),
            choices: self.choices.clone(),
        });
    }

    /// Ends a schedule that ran to its end, and checks what it left behind.
    pub(super) fn conclude(&mut self) {
        if self.has_unhandled_panic() {
            self.fail_panic(None);
        }
        if let Some((message, site)) = self.lost_in_unwinding.take() {
            self.fail_from(FailureKind::Unsettled, message, site.to_string());
        }
        // A thread that stays blocked may rightly hold a value still.
        let leaked = self.unsettled.iter().flatten().next().filter(|_| self.all_finished());
        if let Some((name, site)) = leaked {
            let message = format!("{name}, created at {site}, was neither settled nor dropped");
            self.fail_from(FailureKind::Unsettled, message, site.to_string());
        }
        self.ending = true;
    }

    fn has_unhandled_panic(&self) -> bool {
        self.threads
            .iter()
            .any(|thread| thread.unwinding || (thread.died_of.is_some() && !thread.joined))
    }

    /// Fails with every panic that ended a thread, or is ending one.
    pub fn fail_panic(&mut self, consequence: Option<&str>) {
        let mut lines = Vec::new();
        let mut origin = String::new();
        // The main thread comes last: its panic is often the `unwrap` of a join.
        for id in (1..self.threads.len()).chain([0]) {
            let thread = &self.threads[id];
            let unwinding = thread.panics.iter().filter(|_| thread.unwinding);
            for panic in thread.died_of.iter().chain(unwinding) {
                lines.push(format!(
                    "{} panicked{}: {}",
                    self.thread_name(id),
                    panic.location,
                    panic.message
                ));
                origin.push_str(&panic.location);
            }
        }
        lines.extend(consequence.map(str::to_owned));
        let is_news = !self.ending;
        self.fail_from(FailureKind::Panic, lines.join("\n"), origin);
        if let Some(fault) = self.fault.as_mut().filter(|_| is_news && consequence.is_none()) {
            // What follows the last panic is only its unwinding.
            let last = fault.timeline.iter().rposition(|row| row.what.starts_with(PANIC_MARK));
            fault.timeline.truncate(last.map_or(usize::MAX, |last| last + 1));
            fault.waiting.clear();
        }
    }

    pub(super) fn fail_deadlock(&mut self) {
        if self.has_unhandled_panic() {
            return self.fail_panic(Some("after that, no thread could run"));
        }
        let hint = if self.threads[0].finished {
            "; main has returned, so join these threads or use `Check::allow_blocked_threads`"
        } else {
            ""
        };
        self.fail(
            FailureKind::Deadlock,
            format!("no thread can run, and no timeout is pending{hint}"),
        );
    }

    pub(super) fn fail_livelock(&mut self) {
        if self.has_unhandled_panic() {
            return self.fail_panic(Some("after that, the other threads never finished"));
        }
        let recent = &self.steps[self.steps.len() / 2..];
        let advice = if recent.iter().any(|step| step.by.way == Way::Idle) {
            "a loop keeps yielding, sleeping or timing out, and what it waits for never happens"
        } else {
            "a loop never blocks or yields; if it waits for another thread, call `yield_now` or \
             `spin_loop` in it, and if it is only long, raise `Check::max_steps`"
        };
        let message =
            format!("the schedule did not end within {} steps: {advice}", self.rules.max_steps);
        self.fail(FailureKind::Livelock, message);
    }

    pub fn thread_name(&self, thread: ThreadId) -> String {
        super::thread_name(thread, self.threads[thread].name.as_deref())
    }

    fn object_name(&self, id: ObjectId) -> String {
        if let Some(thread) = self.threads.iter().position(|thread| thread.exit == id) {
            return self.thread_name(thread);
        }
        let object = &self.objects[id.index()];
        if let Some(name) = &object.name {
            return name.to_string();
        }
        let Some(site) = object.created else {
            return object.kind.to_owned();
        };
        let file = site.file().rsplit(['/', '\\']).next().unwrap_or_default();
        let same_line = |other: &&super::state::Object| {
            other.kind == object.kind
                && other
                    .created
                    .is_some_and(|at| (at.file(), at.line()) == (site.file(), site.line()))
        };
        match self.objects[..id.index()].iter().filter(same_line).count() {
            0 => format!("{}@{file}:{}", object.kind, site.line()),
            earlier => format!("{}#{}@{file}:{}", object.kind, earlier + 1, site.line()),
        }
    }

    fn show(&self, value: Value) -> String {
        match value {
            Value::Int(value) => value.to_string(),
            Value::Bool(value) => value.to_string(),
            Value::Word(value) => value.to_owned(),
            Value::Time(value) => format!("{value:?}"),
            Value::Thread(thread) => self.thread_name(thread),
        }
    }

    fn phrase(&self, verb: &str, subject: Option<ObjectId>) -> String {
        match subject {
            Some(subject) => format!("{verb} {}", self.object_name(subject)),
            None => verb.to_owned(),
        }
    }

    fn waiting(&self) -> Vec<Waiting> {
        let gates = self.threads.iter().enumerate();
        let gates = gates.filter_map(|(thread, state)| Some((thread, state.gate.as_ref()?)));
        gates
            .map(|(thread, gate)| Waiting { thread, what: self.explain(gate), site: gate.op.site })
            .collect()
    }

    fn explain(&self, gate: &Gate) -> String {
        let mut what = match &gate.describe {
            Some(describe) => describe(),
            None => self.phrase(gate.op.verb, gate.subject),
        };
        let mut accesses = gate.ready.accesses().iter();
        let obstacle = accesses.find(|access| !self.is(access.object, access.needs));
        if let Some(lock) = obstacle.filter(|access| access.writes).map(|access| access.object) {
            let holders = self.objects[lock.index()].members.iter();
            let holders: Vec<_> = holders.map(|&holder| self.thread_name(holder)).collect();
            if gate.subject != Some(lock) {
                what = format!("{what}, and was woken but needs {}", self.object_name(lock));
            }
            if !holders.is_empty() {
                what = format!("{what}, held by {}", holders.join(" and "));
            }
        }
        what
    }

    fn timeline(&self, ends: usize) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        let mut notes = self.notes.iter().peekable();
        let skipped = ends..self.steps.len().saturating_sub(ends);
        for done in 0..=self.steps.len() {
            let step = done.checked_sub(1).map(|index| &self.steps[index]);
            let thread = Some(step.map_or(0, |step| step.by.thread));
            let shown = !skipped.contains(&done);
            if shown {
                rows.extend(step.and_then(|step| self.row(step)));
            } else if done == skipped.start {
                rows.push(Row {
                    thread: None,
                    what: format!("{} more steps", skipped.len()),
                    site: None,
                });
            }
            while let Some((_, note)) = notes.next_if(|(steps, _)| *steps == done) {
                match (note, rows.last_mut()) {
                    _ if !shown => {}
                    (Note::Result(value), Some(row)) => {
                        row.what = format!("{} -> {}", row.what, self.show(*value))
                    }
                    (Note::Result(_), None) => {}
                    (Note::Op(op, subject), _) => {
                        rows.push(Row {
                            thread,
                            what: self.phrase(op.verb, *subject),
                            site: Some(op.site),
                        });
                    }
                    (Note::Text(text, site), _) => {
                        rows.push(Row { thread, what: text.clone(), site: *site })
                    }
                }
            }
        }
        rows
    }

    /// Steps with no verb are the harness's own bookkeeping.
    fn row(&self, step: &Step) -> Option<Row> {
        let what = match step.by.way {
            Way::Idle => return None,
            Way::Ready if step.op.verb.is_empty() => return None,
            Way::Ready => self.phrase(&in_hindsight(step.op.verb), step.subject),
            Way::Timeout if step.op.verb == "sleeps" => "wakes from sleep".to_owned(),
            Way::Timeout => "TIMEOUT: its deadline passes".to_owned(),
            Way::Spurious => "SPURIOUS wake-up".to_owned(),
        };
        Some(Row { thread: Some(step.by.thread), what, site: Some(step.op.site) })
    }
}

/// A gate is named for the wait, but passing it is the end of the wait.
fn in_hindsight(verb: &str) -> String {
    match (verb.strip_prefix("waits on"), verb.strip_prefix("waits for")) {
        (Some(rest), _) => format!("wakes from{rest}"),
        (_, Some(rest)) => format!("gets{rest}"),
        _ => verb.to_owned(),
    }
}
