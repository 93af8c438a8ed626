#[test]
fn a_closed_channel_delivers_nothing() {
    let (tx, mut rx) = tokio::sync::oneshot::channel();
    rx.close();
    let sender = std::thread::spawn(move || tx.send(1));
    let received = rx.try_recv().ok();
    assert_eq!((sender.join().unwrap(), received), (Err(1), None));
}
