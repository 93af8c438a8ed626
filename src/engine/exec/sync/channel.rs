//! An mpsc channel. The facade keeps the messages, in step with this machine.
//!
//! A rendezvous send leaves its message in the queue as an offer, and waits until
//! the receiver takes it, or goes away and leaves it to be taken back.
//!
//! On an unbounded channel fewer orders matter. A receive that waits depends only on the
//! send of its own message, and a sender's drop commutes with the other senders. So sends and
//! drops only read the channel, and whatever can find it empty or close it is a write.

use std::collections::VecDeque;
use std::sync::mpsc::RecvTimeoutError;

use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::execution::Execution;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref, Signal};
use crate::engine::exec::op::{
    Access, Conditions, Footprint, Op, OpKind, PendingOp, WaitLimit, WakeReason,
};
use crate::site::Site;

const CAN_SEND: Conditions = Conditions(4);
const CAN_RECEIVE: Conditions = Conditions(8);
/// Each takes memory, so later receives wait on the channel itself.
const MOST_ARRIVALS: usize = 1_024;

pub(crate) struct Channel {
    bound: Option<usize>,
    /// For each message, the rendezvous sender that waits for it to be taken.
    messages: VecDeque<Option<ThreadId>>,
    sent: usize,
    received: usize,
    /// If it is unbounded: what each send writes, since their order matters.
    send_order: Option<Ref<Signal>>,
    /// By message: raised once it has been sent, or never will be.
    arrivals: Vec<Ref<Signal>>,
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
            sent: 0,
            received: 0,
            send_order: None,
            arrivals: Vec::new(),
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
        self.sent += 1;
        Ok(if must_wait { Sent::Offered } else { Sent::Delivered })
    }
}

/// The signal for the message with this number, if it has one.
fn arrival(execution: &mut Execution, channel: Ref<Channel>, number: usize) -> Option<Ref<Signal>> {
    let Channel { send_order, arrivals, .. } = execution.objects().get(channel);
    if send_order.is_some() && number == arrivals.len() && number < MOST_ARRIVALS {
        let signal = execution.add_signal(ObjectKind::Channel);
        execution.update_unobservably(channel, |channel| channel.arrivals.push(signal));
    }
    execution.objects().get(channel).arrivals.get(number).copied()
}

fn announce(execution: &mut Execution, channel: Ref<Channel>, number: usize) {
    if let Some(signal) = arrival(execution, channel, number) {
        execution.set_signal(signal, true);
    }
}

/// Follows a change to the queue.
fn account_for_messages(execution: &mut Execution, channel: Ref<Channel>) {
    if execution.semantics().rules.messages_can_leak() {
        execution.mark_freed(channel.into());
        let Channel { has_receiver, messages, .. } = execution.objects().get(channel);
        if *has_receiver && !messages.is_empty() {
            execution.expect_freed(channel.into());
        }
    }
}

impl Context {
    pub(crate) fn channel_set_bound(&self, channel: Ref<Channel>, bound: Option<usize>) {
        let mut execution = self.execution();
        let send_order = bound.is_none().then(|| execution.add_signal(ObjectKind::Channel));
        execution.update_unobservably(channel, |channel| {
            channel.bound = bound;
            channel.send_order = send_order;
        });
    }

    /// After `Ok`, the caller must add its message before its next operation.
    pub(crate) fn channel_send(
        &self,
        channel: Ref<Channel>,
        limit: WaitLimit,
        op: Op,
    ) -> Result<Sent, Refusal> {
        let send_order = self.execution().objects().get(channel).send_order;
        if let Some(order) = send_order {
            let accesses = Footprint::of(Access::read(channel)).and(Access::write(order));
            self.step(PendingOp::new(op, accesses).about(channel));
        } else if !self.wait_for(op, channel.into(), CAN_SEND, limit) {
            return Err(Refusal::Full);
        }
        let mut execution = self.execution();
        if send_order.is_none() && limit != WaitLimit::Never {
            execution.me().count_inner_park();
        }
        let (me, number) = (execution.current(), execution.objects().get(channel).sent);
        let sent = execution
            .update_unobservably(channel, |channel| channel.send(me, limit != WaitLimit::Never));
        match sent {
            Ok(sent) => {
                let bound = execution.objects().get(channel).bound;
                let room = bound.and_then(|bound| number.checked_sub(bound));
                if let Some(room) = room.filter(|_| sent == Sent::Delivered) {
                    execution.acquire(channel, Part::Room(room));
                }
                execution.release(channel, Part::Message(number));
                announce(&mut execution, channel, number);
                account_for_messages(&mut execution, channel);
                execution.observe(number as u64 + 1);
            }
            Err(Refusal::Full) => execution.show(Value::WouldBlock),
            Err(Refusal::Disconnected) => {
                execution.acquire(channel, Part::Receiver);
                execution.observe(u64::MAX);
                execution.show(Value::Disconnected);
            }
        }
        sent
    }

    /// Waits for an offer to be taken. If it was not, returns its place in the queue.
    pub(crate) fn channel_await_receiver(
        &self,
        channel: Ref<Channel>,
        site: Site,
    ) -> Option<usize> {
        let wake = self.execution().prepare_wait();
        self.step(PendingOp::signal(Op::at(OpKind::AwaitReceiver, site), wake).about(channel));
        let mut execution = self.execution();
        execution.acquire(wake, Part::Whole);
        execution.me().count_inner_park();
        let me = Some(execution.current());
        // With the receiver gone, nobody else looks at the queue.
        execution.update_unobservably(channel, |channel| {
            let place = channel.messages.iter().position(|&sender| sender == me)?;
            channel.messages.remove(place).map(|_| place)
        })
    }

    /// After `Ok`, the caller must take the first message before its next operation.
    pub(crate) fn channel_receive(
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
            let mut execution = self.execution();
            let next = execution.objects().get(channel).received;
            execution.release(channel, Part::Room(next));
            is_ready = execution.update(channel, |channel| {
                channel.receiver_waits = !channel.conditions().meet(CAN_RECEIVE);
                !channel.receiver_waits
            });
        }
        is_ready = is_ready || self.wait_for_message(channel, limit, op);
        let mut execution = self.execution();
        let (message, received) = execution.update_unobservably(channel, |channel| {
            channel.receiver_waits = false;
            let message = channel.messages.pop_front();
            channel.received += usize::from(message.is_some());
            (message, channel.received)
        });
        if limit != WaitLimit::Never {
            execution.me().count_inner_park();
        }
        account_for_messages(&mut execution, channel);
        match message {
            Some(sender) => {
                execution.observe(received as u64 + 1);
                execution.acquire(channel, Part::Message(received - 1));
                if execution.objects().get(channel).bound.is_some_and(|bound| bound > 0) {
                    execution.release(channel, Part::Room(received - 1));
                }
                sender.into_iter().for_each(|sender| execution.hand_over(sender));
                Ok(())
            }
            None if is_ready => {
                // It follows the drop of every sender, and not just of the last.
                execution.update(channel, |_| ());
                execution.acquire(channel, Part::Whole);
                execution.observe(u64::MAX);
                execution.show(Value::Disconnected);
                Err(RecvTimeoutError::Disconnected)
            }
            None => Err(RecvTimeoutError::Timeout),
        }
    }

    /// Returns whether there is a message, or no sender.
    fn wait_for_message(&self, channel: Ref<Channel>, limit: WaitLimit, op: Op) -> bool {
        let number = self.execution().objects().get(channel).received;
        let arrival = arrival(&mut self.execution(), channel, number);
        let Some(arrival) = arrival.filter(|_| limit != WaitLimit::Never) else {
            return self.wait_for(op, channel.into(), CAN_RECEIVE, limit);
        };
        let in_vain = || {
            Footprint::of(Access::read(arrival).when(Conditions::BLOCKED))
                .and(Access::write(channel))
        };
        let timer = self.timer(limit.timeout(), op.site);
        let timer = timer.map(|timer| self.ending_wait(timer, in_vain()));
        self.step(PendingOp::signal(op, arrival).about(channel).until(timer)) == WakeReason::Ready
            || self.look_after_timeout(op, channel.into(), CAN_RECEIVE)
    }

    /// Not a step: while the cloning thread holds a sender, nobody can tell.
    pub(crate) fn channel_add_sender(&self, channel: Ref<Channel>) {
        self.execution().update_unobservably(channel, |channel| channel.senders += 1);
    }

    pub(crate) fn channel_drop_sender(&self, channel: Ref<Channel>, site: Site) {
        let writes = self.execution().objects().get(channel).send_order.is_none();
        let access = Access { writes, ..Access::read(channel) };
        self.step_in_destructor(PendingOp::on(Op::at(OpKind::DropSender, site), access));
        let mut execution = self.execution();
        let (senders, sent) = execution.update_unobservably(channel, |channel| {
            channel.senders -= 1;
            (channel.senders, channel.sent)
        });
        execution.release(channel, Part::Whole);
        if senders == 0 {
            announce(&mut execution, channel, sent);
        }
        drop(execution);
        self.hidden_switch(site);
    }

    /// Only offers stay in the queue. The caller must take out the other messages
    /// before its next operation.
    pub(crate) fn channel_drop_receiver(&self, channel: Ref<Channel>, site: Site) {
        self.step_in_destructor(PendingOp::on(
            Op::at(OpKind::DropReceiver, site),
            Access::write(channel),
        ));
        let mut execution = self.execution();
        let &Channel { received, sent, .. } = execution.objects().get(channel);
        (received..sent).for_each(|number| execution.acquire(channel, Part::Message(number)));
        execution.release(channel, Part::Receiver);
        let waiting = execution.update(channel, |channel| {
            channel.has_receiver = false;
            channel.messages.retain(Option::is_some);
            channel.messages.clone()
        });
        account_for_messages(&mut execution, channel);
        waiting.into_iter().flatten().for_each(|sender| execution.hand_over(sender));
    }
}
