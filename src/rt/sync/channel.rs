//! An mpsc channel. The facade keeps the messages, in step with this machine.
//!
//! A rendezvous send leaves its message in the queue as an offer, and waits until
//! the receiver takes it, or goes away and leaves it to be taken back.

use std::collections::VecDeque;
use std::sync::mpsc::RecvTimeoutError;

use crate::rt::context::Context;
use crate::rt::event::Value;
use crate::rt::handle::Primitive;
use crate::rt::ids::ThreadId;
use crate::rt::objects::{Machine, ObjectKind, Ref};
use crate::rt::op::{Access, Conditions, Op, OpKind, PendingOp, WaitLimit};
use crate::site::Site;

const CAN_SEND: Conditions = Conditions(4);
const CAN_RECEIVE: Conditions = Conditions(8);

pub(crate) struct Channel {
    bound: Option<usize>,
    /// For each message, the rendezvous sender that waits for it to be taken.
    messages: VecDeque<Option<ThreadId>>,
    /// Messages sent and received, so that each is new to a polling loop.
    traffic: u64,
    senders: usize,
    has_receiver: bool,
    /// The receiver of a rendezvous channel is waiting, and has no message yet.
    receiver_waits: bool,
}

/// A send that may put its message in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sent {
    Delivered,
    /// The sender must now call [`Context::channel_await_receiver`].
    Offered,
}

pub(crate) enum Refusal {
    Full,
    Disconnected,
}

impl Default for Channel {
    fn default() -> Self {
        Self {
            bound: None,
            messages: VecDeque::new(),
            traffic: 0,
            senders: 1,
            has_receiver: true,
            receiver_waits: false,
        }
    }
}

impl Primitive for Channel {
    const KIND: ObjectKind = ObjectKind::Channel;
}

impl Machine for Channel {
    fn conditions(&self) -> Conditions {
        let is_full = self.bound.is_some_and(|bound| bound > 0 && self.messages.len() >= bound);
        Conditions::NONE
            .with(CAN_SEND, !is_full || !self.has_receiver)
            .with(CAN_RECEIVE, !self.messages.is_empty() || self.senders == 0)
    }
}

impl Channel {
    fn send(&mut self, sender: ThreadId, may_wait: bool) -> Result<Sent, Refusal> {
        if !self.has_receiver {
            return Err(Refusal::Disconnected);
        }
        let must_wait = self.bound == Some(0) && !std::mem::take(&mut self.receiver_waits);
        if must_wait && !may_wait {
            return Err(Refusal::Full);
        }
        self.messages.push_back(must_wait.then_some(sender));
        self.traffic += 1;
        Ok(if must_wait { Sent::Offered } else { Sent::Delivered })
    }
}

impl Context {
    pub fn channel_set_bound(&self, channel: Ref<Channel>, bound: Option<usize>) {
        self.execution().update_unobservably(channel, |channel| channel.bound = bound);
    }

    /// After `Ok`, the caller must add its message before its next operation.
    pub fn channel_send(
        &self,
        channel: Ref<Channel>,
        limit: WaitLimit,
        op: Op,
    ) -> Result<Sent, Refusal> {
        if !self.wait_for(op, channel.into(), CAN_SEND, limit) {
            return Err(Refusal::Full);
        }
        let mut execution = self.execution();
        let me = execution.current();
        let sent = execution.update(channel, |channel| channel.send(me, limit != WaitLimit::Never));
        match sent {
            Ok(_) => {
                let traffic = execution.objects().get(channel).traffic;
                execution.observe(traffic);
            }
            Err(Refusal::Full) => execution.show(Value::WouldBlock),
            Err(Refusal::Disconnected) => {
                execution.observe(u64::MAX);
                execution.show(Value::Disconnected);
            }
        }
        sent
    }

    /// Waits for an offer to be taken. If it was not, returns its place in the queue.
    pub fn channel_await_receiver(&self, channel: Ref<Channel>, site: Site) -> Option<usize> {
        let wake = self.execution().prepare_wait();
        self.step(PendingOp::signal(Op::at(OpKind::AwaitReceiver, site), wake).about(channel));
        let mut execution = self.execution();
        let me = Some(execution.current());
        // With the receiver gone, nobody else looks at the queue.
        execution.update_unobservably(channel, |channel| {
            let place = channel.messages.iter().position(|&sender| sender == me)?;
            channel.messages.remove(place).map(|_| place)
        })
    }

    /// After `Ok`, the caller must take the first message before its next operation.
    pub fn channel_receive(
        &self,
        channel: Ref<Channel>,
        limit: WaitLimit,
        op: Op,
    ) -> Result<(), RecvTimeoutError> {
        let mut is_ready = false;
        if self.execution().objects().get(channel).bound == Some(0) && limit != WaitLimit::Never {
            // `try_send` succeeds only on a waiting receiver, so arriving is a step.
            self.step(PendingOp::on(
                Op::at(OpKind::ArriveToReceive, op.site),
                Access::write(channel),
            ));
            is_ready = self.execution().update(channel, |channel| {
                channel.receiver_waits = !channel.conditions().contains(CAN_RECEIVE);
                !channel.receiver_waits
            });
        }
        is_ready = is_ready || self.wait_for(op, channel.into(), CAN_RECEIVE, limit);
        let mut execution = self.execution();
        let (message, traffic) = execution.update(channel, |channel| {
            channel.receiver_waits = false;
            let message = channel.messages.pop_front();
            channel.traffic += u64::from(message.is_some());
            (message, channel.traffic)
        });
        match message {
            Some(sender) => {
                execution.observe(traffic);
                sender.into_iter().for_each(|sender| execution.wake(sender));
                Ok(())
            }
            None if is_ready => {
                execution.observe(u64::MAX);
                execution.show(Value::Disconnected);
                Err(RecvTimeoutError::Disconnected)
            }
            None => Err(RecvTimeoutError::Timeout),
        }
    }

    /// Not a step: while the cloning thread holds a sender, nobody can tell.
    pub fn channel_add_sender(&self, channel: Ref<Channel>) {
        self.execution().update_unobservably(channel, |channel| channel.senders += 1);
    }

    pub fn channel_drop_sender(&self, channel: Ref<Channel>, site: Site) {
        self.step_in_destructor(PendingOp::on(
            Op::at(OpKind::DropSender, site),
            Access::write(channel),
        ));
        self.execution().update(channel, |channel| channel.senders -= 1);
        self.hidden_switch(site);
    }

    /// Only offers stay in the queue. The caller must take out the other messages
    /// before its next operation.
    pub fn channel_drop_receiver(&self, channel: Ref<Channel>, site: Site) {
        self.step_in_destructor(PendingOp::on(
            Op::at(OpKind::DropReceiver, site),
            Access::write(channel),
        ));
        let mut execution = self.execution();
        let waiting = execution.update(channel, |channel| {
            channel.has_receiver = false;
            channel.messages.retain(Option::is_some);
            channel.messages.clone()
        });
        waiting.into_iter().flatten().for_each(|sender| execution.wake(sender));
    }
}
