//! `std::sync::mpsc`. A channel made outside a check is a real one.

mod channel;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{mpsc as real, Arc};
use std::time::Duration;

pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

use crate::engine::exec::{Context, Op, OpKind, WaitLimit};
use crate::engine::sim::private::share;
use channel::Channel;

enum End<R, M> {
    Real(R),
    Model(M),
}

/// One counted sender of a modelled channel.
struct Sending<T>(Arc<Channel<T>>);

struct Receiving<T>(Arc<Channel<T>>);

/// [`std::sync::mpsc::Sender`].
pub struct Sender<T>(End<real::Sender<T>, Sending<T>>);

/// [`std::sync::mpsc::SyncSender`].
pub struct SyncSender<T>(End<real::SyncSender<T>, Sending<T>>);

/// [`std::sync::mpsc::Receiver`].
pub struct Receiver<T>(End<real::Receiver<T>, Receiving<T>>);

#[track_caller]
fn pair<T, R>(
    bound: Option<usize>,
    real: impl FnOnce() -> (R, real::Receiver<T>),
) -> (End<R, Sending<T>>, Receiver<T>) {
    if Context::current().is_none() {
        let (sender, receiver) = real();
        return (End::Real(sender), Receiver(End::Real(receiver)));
    }
    let channel = share(Channel::new(bound));
    (End::Model(Sending(channel.clone())), Receiver(End::Model(Receiving(channel))))
}

/// An unbounded channel.
#[track_caller]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = pair(None, real::channel);
    (Sender(sender), receiver)
}

/// A channel that buffers `bound` messages. With 0, each send meets a receive.
#[track_caller]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let (sender, receiver) = pair(Some(bound), || real::sync_channel(bound));
    (SyncSender(sender), receiver)
}

impl<T> Sending<T> {
    #[track_caller]
    fn send(&self, message: T) -> Result<(), SendError<T>> {
        let sent = self.0.send(message, WaitLimit::Unlimited, Op::here(OpKind::Send));
        sent.map_err(|(TrySendError::Full(message) | TrySendError::Disconnected(message))| {
            SendError(message)
        })
    }
}

impl<T> Sender<T> {
    /// Sends without waiting. Fails if the receiver is gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        match &self.0 {
            End::Real(sender) => sender.send(message),
            End::Model(sender) => sender.send(message),
        }
    }
}

impl<T> SyncSender<T> {
    /// Sends, waiting for room. Fails if the receiver is gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        match &self.0 {
            End::Real(sender) => sender.send(message),
            End::Model(sender) => sender.send(message),
        }
    }

    /// Sends if that needs no waiting.
    #[track_caller]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        match &self.0 {
            End::Real(sender) => sender.try_send(message),
            End::Model(sender) => {
                sender.0.send(message, WaitLimit::Never, Op::here(OpKind::TrySend))
            }
        }
    }
}

impl<T> Receiver<T> {
    /// Waits for a message. Fails once none is left and every sender is gone.
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        match &self.0 {
            End::Real(receiver) => receiver.recv(),
            End::Model(receiver) => receiver
                .0
                .receive(WaitLimit::Unlimited, Op::here(OpKind::Receive))
                .or(Err(RecvError)),
        }
    }

    /// [`recv`](Self::recv), waiting at most `timeout`.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        match &self.0 {
            End::Real(receiver) => receiver.recv_timeout(timeout),
            End::Model(receiver) => {
                receiver.0.receive(WaitLimit::For(timeout), Op::here(OpKind::Receive))
            }
        }
    }

    /// Takes a message if that needs no waiting.
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        let received = match &self.0 {
            End::Real(receiver) => return receiver.try_recv(),
            End::Model(receiver) => {
                receiver.0.receive(WaitLimit::Never, Op::here(OpKind::TryReceive))
            }
        };
        received.map_err(|error| match error {
            RecvTimeoutError::Timeout => TryRecvError::Empty,
            RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
        })
    }

    /// Waits for each message in turn, until every sender is gone.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// The messages that need no waiting.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }
}

/// See [`Receiver::iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Receiver<T>);

/// See [`Receiver::try_iter`].
#[derive(Debug)]
pub struct TryIter<'a, T>(&'a Receiver<T>);

/// [`Iter`], owning its receiver.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

macro_rules! iterators {
    ($($iterator:ty => $receive:ident),*) => {$(
        impl<T> Iterator for $iterator {
            type Item = T;

            #[track_caller]
            fn next(&mut self) -> Option<T> {
                self.0.$receive().ok()
            }
        }
    )*};
}

iterators!(Iter<'_, T> => recv, TryIter<'_, T> => try_recv, IntoIter<T> => recv);

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}

impl<R: Clone, T> Clone for End<R, Sending<T>> {
    fn clone(&self) -> Self {
        match self {
            Self::Real(sender) => Self::Real(sender.clone()),
            Self::Model(Sending(channel)) => {
                channel.add_sender();
                Self::Model(Sending(channel.clone()))
            }
        }
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Sending<T> {
    fn drop(&mut self) {
        self.0.drop_sender();
    }
}

impl<T> Drop for Receiving<T> {
    fn drop(&mut self) {
        self.0.drop_receiver();
    }
}

macro_rules! end_traits {
    ($($end:ident),*) => {$(
        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end)).finish_non_exhaustive()
            }
        }

        impl<T> UnwindSafe for $end<T> {}
        impl<T> RefUnwindSafe for $end<T> {}
    )*};
}

end_traits!(Sender, SyncSender, Receiver);
