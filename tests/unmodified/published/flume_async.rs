use std::future::Future;
use std::task::{Context, Poll, Waker};

#[test]
fn a_queued_message_comes_before_disconnection() {
    let (tx, rx) = flume::unbounded();
    let mut receive = Box::pin(rx.recv_async());
    let mut poll = || receive.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll().is_pending());
    let sender = std::thread::spawn(move || tx.send(1).unwrap());
    let second = poll();
    sender.join().unwrap();
    assert!(!matches!(second, Poll::Ready(Err(_))), "the message was skipped");
}
