//! `mpsc`.

use std::sync::mpsc::{RecvTimeoutError, TrySendError};

programs! {
    use {crate::TICK, lib::sync::mpsc, lib::thread};

    messages_outlast_their_senders: [[Ok(1), Err(RecvTimeoutError::Disconnected)]] {
        let (tx, rx) = mpsc::channel();
        tx.send(1).unwrap();
        drop(tx);
        [rx.recv_timeout(TICK), rx.recv_timeout(TICK)]
    }

    a_timed_receive_may_miss: [Ok::<u8, ()>(1), Err::<u8, _>(RecvTimeoutError::Timeout)] {
        let (tx, rx) = mpsc::channel();
        thread::scope(|s| {
            s.spawn(|| tx.send(1));
            rx.recv_timeout(TICK)
        })
    }

    a_full_channel_hands_back: [[Ok(()), Err(TrySendError::Full(2)), Err(TrySendError::Disconnected(3))]] {
        let (tx, rx) = mpsc::sync_channel(1);
        let (first, second) = (tx.try_send(1), tx.try_send(2));
        drop(rx);
        [first, second, tx.try_send(3)]
    }

    a_rendezvous_needs_a_waiting_receiver: [(false, None::<u8>), (true, Some(1))] {
        let (tx, rx) = mpsc::sync_channel(0);
        let receiver = thread::spawn(move || rx.recv().ok());
        let is_sent = tx.try_send(1).is_ok();
        drop(tx);
        (is_sent, receiver.join().unwrap())
    }

    a_blocked_sender_gets_its_message_back: [1] {
        let (tx, rx) = mpsc::sync_channel(0);
        let sender = thread::spawn(move || tx.send(1));
        drop(rx);
        sender.join().unwrap().unwrap_err().0
    }

    dropping_the_receiver_drops_the_messages: [1] {
        let (message, (tx, rx)) = (std::sync::Arc::new(()), mpsc::channel());
        tx.send(message.clone()).unwrap();
        drop(rx);
        std::sync::Arc::strong_count(&message)
    }
}
