//! Threads that a model declares identical.
//!
//! While two of them have read the same values and done nothing else, their futures can
//! be swapped. So the later one takes each step only after the earlier one has, up to
//! and including the first step that is not a read. That is one more signal for the step
//! to wait on, which the search handles like any other.

use super::decision_log::{fingerprint, mix};
use super::ids::{ObjectId, ThreadId};
use super::objects::{Ref, Signal};
use super::op::{OpKind, PendingOp};

/// Each takes a signal, so a thread that only reads is ordered for no longer.
const MOST_STEPS: usize = 16;

#[derive(Default)]
pub(super) struct Symmetry {
    /// Each thread that is declaring its children identical, and the latest of them.
    groups: Vec<(ThreadId, Option<ThreadId>)>,
    members: Vec<Member>,
}

struct Member {
    thread: ThreadId,
    /// The first thread of its group.
    first: ThreadId,
    joined_by: Option<ThreadId>,
    /// The thread that it follows, for as long as the two have been alike.
    previous: Option<ThreadId>,
    /// A hash of its operations, and of all that it has read.
    history: u64,
    /// Its history on arriving at each step, and the signal that the step raises.
    steps: Vec<(u64, Ref<Signal>)>,
    to_raise: Option<Ref<Signal>>,
    has_only_read: bool,
}

impl Symmetry {
    pub fn clear(&mut self) {
        self.groups.clear();
        self.members.clear();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn begin_group(&mut self, parent: ThreadId) {
        self.groups.push((parent, None));
    }

    pub fn end_group(&mut self, parent: ThreadId) {
        if let Some(innermost) = self.groups.iter().rposition(|group| group.0 == parent) {
            self.groups.remove(innermost);
        }
    }

    /// The parent's later children are not identical to its earlier ones.
    pub fn restart_group(&mut self, parent: ThreadId) {
        if let Some((_, latest)) = self.groups.iter_mut().rfind(|group| group.0 == parent) {
            *latest = None;
        }
    }

    pub fn add_child(&mut self, parent: ThreadId, thread: ThreadId) {
        self.set_apart(parent);
        if let Some((_, latest)) = self.groups.iter_mut().rfind(|group| group.0 == parent) {
            let previous = latest.replace(thread);
            let first = previous.and_then(|previous| self.member(previous)).map(|own| own.first);
            self.members.push(Member {
                thread,
                first: first.unwrap_or(thread),
                joined_by: None,
                previous,
                history: 0,
                steps: Vec::new(),
                to_raise: None,
                has_only_read: true,
            });
        }
    }

    pub fn join(&mut self, joiner: ThreadId, thread: ThreadId) {
        if let Some(member) = self.member(thread) {
            member.joined_by = Some(joiner);
        }
    }

    /// Whether it has joined a part of some group.
    pub fn has_joined_some(&self, joiner: ThreadId) -> bool {
        // Comparing each member with its group's first one covers every pair.
        self.members.iter().any(|member| {
            let first = self.members.iter().find(|first| first.thread == member.first);
            let is_joined = |member: &Member| member.joined_by == Some(joiner);
            first.is_some_and(|first| is_joined(first) != is_joined(member))
        })
    }

    /// Says that a thread has done something that its history does not show.
    #[inline]
    pub fn set_apart(&mut self, thread: ThreadId) {
        if let Some(member) = self.member(thread) {
            member.has_only_read = false;
        }
    }

    #[inline]
    pub fn observe(&mut self, thread: ThreadId, value: u64) {
        if let Some(member) = self.member(thread) {
            member.history = mix(member.history, value) ^ 1;
        }
    }

    /// The signal that a thread's next operation must wait for, if any.
    pub fn arrive(
        &mut self,
        thread: ThreadId,
        pending: &PendingOp,
        add_signal: impl FnOnce() -> Ref<Signal>,
    ) -> Option<Ref<Signal>> {
        let member = self.member(thread).filter(|member| member.has_only_read)?;
        let (accesses, position) = (pending.ready.accesses(), member.steps.len());
        // Holding up a wait would change when it times out.
        if pending.has_other_ways() || pending.is_eager || position == MOST_STEPS {
            member.has_only_read = false;
            return None;
        }
        member.has_only_read = pending.op.kind == OpKind::Load
            || matches!(accesses, [only] if only.object == ObjectId::CLOCK);
        let site = std::ptr::from_ref(pending.op.site) as u64;
        member.history = mix(mix(member.history, site), fingerprint(accesses));
        let (history, signal) = (member.history, add_signal());
        member.steps.push((history, signal));
        member.to_raise = Some(signal);

        let previous = member.previous.take()?;
        let &(_, awaited) =
            self.member(previous)?.steps.get(position).filter(|step| step.0 == history)?;
        self.member(thread)?.previous = Some(previous);
        Some(awaited)
    }

    /// The signal that a thread raises with the step that it is taking.
    #[inline]
    pub fn take_signal(&mut self, thread: ThreadId) -> Option<Ref<Signal>> {
        self.member(thread)?.to_raise.take()
    }

    #[inline]
    fn member(&mut self, thread: ThreadId) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.thread == thread)
    }
}
