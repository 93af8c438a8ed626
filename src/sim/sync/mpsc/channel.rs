//! A channel inside a check.
//!
//! A rendezvous send leaves its message in the queue as an offer, and waits
//! until the receiver takes it, or goes away and leaves it to be taken back.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::mpsc::{RecvTimeoutError, TrySendError};

use parking_lot::Mutex;

use crate::backend::Op;
use crate::sim::origin::Origin;
use crate::sim::waits::{wait_for, Patience};
use crate::world::{Access, Gate, Model, ObjectId, ThreadId, Value, World};

const CAN_SEND: u8 = 4;
const CAN_RECEIVE: u8 = 8;

pub(super) struct Channel<T> {
    origin: Origin,
    bound: Option<usize>,
    /// Never held across a gate.
    state: Mutex<State<T>>,
}

struct State<T> {
    /// Each with the rendezvous sender that waits for it to be taken.
    messages: VecDeque<(T, Option<ThreadId>)>,
    senders: usize,
    has_receiver: bool,
    /// The receiver of a rendezvous channel is waiting, and has no message yet.
    receiver_waits: bool,
}

impl<T> Channel<T> {
    #[track_caller]
    pub fn new(bound: Option<usize>) -> Self {
        let state = State {
            messages: VecDeque::new(),
            senders: 1,
            has_receiver: true,
            receiver_waits: false,
        };
        let channel = Self { origin: Origin::new("channel"), bound, state: Mutex::new(state) };
        channel.find();
        channel
    }

    fn find(&self) -> (Rc<Model>, ObjectId) {
        self.origin
            .find_or_begin_as(CAN_SEND)
            .expect("a channel made inside a check was used outside it")
    }

    fn refresh(&self, state: &State<T>, world: &mut World, channel: ObjectId) {
        let is_full = self.bound.is_some_and(|bound| bound > 0 && state.messages.len() >= bound);
        let can_send = if !is_full || !state.has_receiver { CAN_SEND } else { 0 };
        let can_receive =
            if !state.messages.is_empty() || state.senders == 0 { CAN_RECEIVE } else { 0 };
        world.set_state(channel, can_send | can_receive);
    }

    pub fn send(&self, message: T, patience: Patience, op: Op) -> Result<(), TrySendError<T>> {
        let (model, channel) = self.find();
        if !wait_for(&model, op, channel, CAN_SEND, patience) {
            return Err(TrySendError::Full(message));
        }
        let (mut state, mut world) = (self.state.lock(), model.world());
        if !state.has_receiver {
            world.note_result(Value::Word("disconnected"));
            return Err(TrySendError::Disconnected(message));
        }
        let must_wait = self.bound == Some(0) && !std::mem::take(&mut state.receiver_waits);
        if must_wait && patience == Patience::Never {
            world.note_result(Value::Word("would block"));
            return Err(TrySendError::Full(message));
        }
        let me = world.current;
        state.messages.push_back((message, must_wait.then_some(me)));
        self.refresh(&state, &mut world, channel);
        if !must_wait {
            return Ok(());
        }
        let wake = world.prepare_wait();
        drop((state, world));
        model.pass(
            Gate::signal(Op { verb: "waits for a receiver on", ..op }, wake).about(Some(channel)),
        );
        let mut state = self.state.lock();
        let place = state.messages.iter().position(|(_, sender)| *sender == Some(me));
        match place.and_then(|place| state.messages.remove(place)) {
            Some((message, _)) => Err(TrySendError::Disconnected(message)),
            None => Ok(()),
        }
    }

    pub fn receive(&self, patience: Patience, op: Op) -> Result<T, RecvTimeoutError> {
        let (model, channel) = self.find();
        let mut is_ready = false;
        if self.bound == Some(0) && patience != Patience::Never {
            // `try_send` succeeds only on a waiting receiver, so arriving is a step.
            model.pass(Gate::on(
                Op { verb: "arrives to receive from", ..op },
                Access::write(channel),
            ));
            is_ready = model.world().is(channel, CAN_RECEIVE);
            self.state.lock().receiver_waits = !is_ready;
        }
        is_ready = is_ready || wait_for(&model, op, channel, CAN_RECEIVE, patience);
        let (mut state, mut world) = (self.state.lock(), model.world());
        state.receiver_waits = false;
        if !is_ready {
            return Err(RecvTimeoutError::Timeout);
        }
        let Some((message, sender)) = state.messages.pop_front() else {
            world.note_result(Value::Word("disconnected"));
            return Err(RecvTimeoutError::Disconnected);
        };
        sender.into_iter().for_each(|sender| world.wake(sender));
        self.refresh(&state, &mut world, channel);
        Ok(message)
    }

    /// Not a step: while the cloning thread holds a sender, nobody can tell.
    pub fn add_sender(&self) {
        self.state.lock().senders += 1;
    }

    pub fn drop_sender(&self) {
        self.disconnect("drops a sender of", |state, _| state.senders -= 1);
    }

    pub fn drop_receiver(&self) {
        let mut unread = VecDeque::new();
        self.disconnect("drops the receiver of", |state, world| {
            state.has_receiver = false;
            (state.messages, unread) =
                state.messages.drain(..).partition(|(_, sender)| sender.is_some());
            state
                .messages
                .iter()
                .filter_map(|(_, sender)| *sender)
                .for_each(|sender| world.wake(sender));
        });
    }

    fn disconnect(&self, verb: &'static str, change: impl FnOnce(&mut State<T>, &mut World)) {
        if let Some((model, channel)) = self.origin.find_if_current() {
            model.pass_in_destructor(Gate::on(
                Op { verb, site: self.origin.created },
                Access::write(channel),
            ));
            let (mut state, mut world) = (self.state.lock(), model.world());
            change(&mut state, &mut world);
            self.refresh(&state, &mut world, channel);
        }
    }
}
