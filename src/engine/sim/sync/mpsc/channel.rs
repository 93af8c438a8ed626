//! A channel inside a check: the messages, kept in step with the runtime's machine.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::mpsc::{RecvTimeoutError, TrySendError};

use parking_lot::Mutex;

use crate::engine::exec::sync::{self, Refusal, Sent};
use crate::engine::exec::{Context, Handle, Op, Ref, WaitLimit};

/// Each schedule makes its channels anew, so a huge bound must not cost it time.
const MOST_RESERVED: usize = 1 << 12;

pub(super) struct Channel<T> {
    handle: Handle<sync::Channel>,
    /// Never held across a step. It grows only in a pause, so that the race detector ignores it.
    messages: Mutex<VecDeque<(T, Sent)>>,
}

impl<T> Channel<T> {
    #[track_caller]
    pub fn new(bound: Option<usize>) -> Self {
        // As in std, a send within the bound allocates nothing.
        let capacity = bound.map_or(0, |bound| bound.min(MOST_RESERVED) + 1);
        let messages = Context::pause(|| VecDeque::with_capacity(capacity));
        let channel = Self { handle: Handle::new(), messages: Mutex::new(messages) };
        let (cx, object) = channel.find();
        cx.channel_set_bound(object, bound);
        channel
    }

    fn find(&self) -> (Rc<Context>, Ref<sync::Channel>) {
        self.handle.find().expect("a channel made inside a check was used outside it")
    }

    pub fn send(&self, message: T, limit: WaitLimit, op: Op) -> Result<(), TrySendError<T>> {
        let (cx, channel) = self.find();
        let sent = match cx.channel_send(channel, limit, op) {
            Ok(sent) => sent,
            Err(Refusal::Full) => return Err(TrySendError::Full(message)),
            Err(Refusal::Disconnected) => return Err(TrySendError::Disconnected(message)),
        };
        Context::pause(|| self.messages.lock().push_back((message, sent)));
        if sent == Sent::Delivered {
            cx.hidden_switch(op.site);
            return Ok(());
        }
        let place = cx.channel_await_receiver(channel, op.site);
        let returned = place.and_then(|place| self.messages.lock().remove(place));
        returned.map_or(Ok(()), |(message, _)| Err(TrySendError::Disconnected(message)))
    }

    pub fn receive(&self, limit: WaitLimit, op: Op) -> Result<T, RecvTimeoutError> {
        let (cx, channel) = self.find();
        cx.channel_receive(channel, limit, op)?;
        let (message, _) = self.messages.lock().pop_front().expect("the machine had a message");
        cx.hidden_switch(op.site);
        Ok(message)
    }

    pub fn add_sender(&self) {
        if let Some((cx, channel)) = self.handle.find_if_current() {
            cx.channel_add_sender(channel);
        }
    }

    pub fn drop_sender(&self) {
        if let Some((cx, channel)) = self.handle.find_if_current() {
            cx.channel_drop_sender(channel, self.handle.created());
        }
    }

    pub fn drop_receiver(&self) {
        if let Some((cx, channel)) = self.handle.find_if_current() {
            cx.channel_drop_receiver(channel, self.handle.created());
            let messages = std::mem::take(&mut *self.messages.lock());
            let (offers, unread) = Context::pause(|| {
                messages.into_iter().partition(|(_, sent)| *sent == Sent::Offered)
            });
            *self.messages.lock() = offers;
            cx.hidden_switch(self.handle.created());
            drop(unread);
        }
    }
}
